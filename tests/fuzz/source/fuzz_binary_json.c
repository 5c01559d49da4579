/* Any bytes as a binary JSON document and as edits to it: the text never outgrows them by much. */
#include "base/cursor.h"
#include "source/mysql/binary_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(bytes_of(data, size));
    struct bytes edits = cursor_bytes(&in, cursor_u8(&in));
    struct buffer text = {0};
    binary_json_print(&text, cursor_bytes(&in, cursor_left(&in)), edits, size & 1 ? 50700 : 80400);
    if (text.size > 64 * size + 256)
        abort();
    buffer_free(&text);
    return 0;
}
