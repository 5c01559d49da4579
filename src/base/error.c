#include "base/error.h"

#include <errno.h>
#include <stdio.h>

#include "base/utf8.h"

/* Messages end up in JSON, so a cut or a foreign byte must not leave broken UTF-8 behind. */
static void store(struct error *err, char *message)
{
    snprintf(err->message, sizeof err->message, "%s", message);
    utf8_scrub(err->message);
    free(message);
}

void error_format(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    store(err, text_vformat(format, arguments));
    va_end(arguments);
    err->kind = kind;
}

void error_prefix(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *context = text_vformat(format, arguments);
    va_end(arguments);
    store(err, text_format("%s: %s", context, err->message));
    free(context);
}

static const char *usual_fix(int number)
{
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return ". Free some space there, then run the same command again";
    case EFBIG:
        return ". Raise the file size limit (ulimit -f), then run the same command again";
    case EACCES:
    case EPERM:
    case EROFS:
        return ". Give this user access to it, or choose another folder";
    case ENOTDIR:
        return ". A file is in the way; move it, or choose another folder";
    case EMFILE:
        return ". Raise the limit of open files (ulimit -n)";
    default:
        return "";
    }
}

void error_format_system(struct error *err, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *action = text_vformat(format, arguments);
    va_end(arguments);
    error_format(err, number == ENOENT ? ERROR_NOT_FOUND : ERROR_FAILED, "%s: %s%s", action, strerrordesc_np(number),
                 usual_fix(number));
    free(action);
}
