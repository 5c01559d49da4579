#include "format/parquet/layout.h"

#define DECIMAL_INT_DIGITS 9

/* The fewest bytes that hold every number of so many digits, with its sign. */
static uint32_t decimal_bytes(unsigned digits)
{
    uint128 largest = 0;
    while (digits--)
        largest = largest * 10 + 9;
    uint32_t bytes = 1;
    while (bytes < sizeof largest && largest >> (8 * bytes - 1))
        bytes++;
    return bytes;
}

struct leaf leaf_of_field(const struct field *field)
{
    struct leaf leaf = {.type = field->type, .value_level = !field->required};
    if (field->type.kind == TYPE_LIST) {
        leaf.type = type_of_element(field->type);
        leaf.is_list = true;
        leaf.element_level = leaf.value_level + 1;
        leaf.value_level = leaf.element_level + 1;
    }
    leaf.width = type_width(leaf.type);
    if (leaf.type.kind == TYPE_DECIMAL && leaf.type.precision <= DECIMAL_INT_DIGITS)
        leaf.width = 4;

    if (leaf.type.kind == TYPE_DECIMAL && leaf.type.precision > DECIMAL_LONG_DIGITS) {
        leaf.physical = PHYSICAL_FIXED;
        leaf.width = decimal_bytes(leaf.type.precision);
    } else if (leaf.type.kind == TYPE_BOOL) {
        leaf.physical = PHYSICAL_BOOLEAN;
    } else if (leaf.type.kind == TYPE_FLOAT) {
        leaf.physical = PHYSICAL_FLOAT;
    } else if (leaf.type.kind == TYPE_DOUBLE) {
        leaf.physical = PHYSICAL_DOUBLE;
    } else if (leaf.width) {
        leaf.physical = leaf.width == 4 ? PHYSICAL_INT32 : PHYSICAL_INT64;
    } else {
        leaf.physical = PHYSICAL_BYTE_ARRAY;
    }
    return leaf;
}
