#include "base/buffer.h"

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    buffer->capacity = MAX(MAX(needed, buffer->capacity * 2), 64);
    buffer->data = memory_resize(buffer->data, buffer->capacity, 1);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    buffer_puts(buffer, text);
    free(text);
}
