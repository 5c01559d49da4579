/*
 * A record is its size, the number of its form, its lanes, and then the contents of its strings, binaries and lists. A
 * column has three lanes: its cell, the low and the high half of its slot; or for those types its cell and its length.
 * A form says how many bytes each lane takes, which is often none. Rows that do not fit the last form make a new one.
 */
#include "target/lake/packing.h"

#define HEADER_BYTES (sizeof(uint32_t) + 1)
#define MOST_FORMS 64 /* the last one fits every row */

enum lane {
    LANE_CELL,
    LANE_LOW,
    LANE_HIGH,
    LANE_COUNT,
};

struct form {
    uint8_t *widths;
    size_t size; /* up to the contents */
};

struct packing {
    const struct schema *schema;
    size_t lane_count;
    uint64_t *bases; /* each lane's first number, which the others are stored relative to */
    struct form forms[MOST_FORMS];
    size_t form_count;
    uint64_t numbers[PACKING_STEP_ROWS];
};

struct packing *packing_create(const struct schema *schema)
{
    struct packing *packing = memory_zeroed(1, sizeof *packing);
    packing->schema = schema;
    packing->lane_count = (size_t)schema->field_count * LANE_COUNT;
    packing->bases = memory_zeroed(packing->lane_count, sizeof *packing->bases);
    return packing;
}

void packing_free(struct packing *packing)
{
    if (!packing)
        return;
    for (size_t i = 0; i < packing->form_count; i++)
        free(packing->forms[i].widths);
    free(packing->bases);
    free(packing);
}

/* ---- Lanes ---- */

/* Where a lane's numbers lie in a column; `width` is 0 for lengths, and `start` NULL if they are all 0. */
struct strip {
    uint8_t *start;
    size_t width, stride;
};

static struct strip strip_of(const struct column *column, enum lane lane, size_t first)
{
    size_t width = column->width;
    if (lane == LANE_CELL)
        return (struct strip){column->cells + first, 1, 1};
    if (lane == LANE_HIGH && width <= sizeof(uint64_t))
        return (struct strip){0};
    if (!width)
        return (struct strip){(uint8_t *)(column->offsets + first), 0, sizeof *column->offsets};
    return (struct strip){column->slots + first * width + (lane == LANE_HIGH ? sizeof(uint64_t) : 0),
                          MIN(width, sizeof(uint64_t)), width};
}

static inline uint64_t load_number(const uint8_t *at, size_t width)
{
    return width == 8 ? load_le64(at) : width == 4 ? load_le32(at) : width == 2 ? load_le16(at) : width ? *at : 0;
}

/* Calls `function` with a last argument that the compiler knows, so that its loop moves whole numbers. */
#define WITH_WIDTH(width, function, ...)       \
    ((width) == 8   ? function(__VA_ARGS__, 8) \
     : (width) == 4 ? function(__VA_ARGS__, 4) \
     : (width) == 2 ? function(__VA_ARGS__, 2) \
     : (width) == 1 ? function(__VA_ARGS__, 1) \
                    : function(__VA_ARGS__, 0))

static inline void widen(uint64_t *restrict numbers, const uint8_t *from, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] =
            width ? load_number(from + i * width, width) : load_le32(from + i * 4 + 4) - load_le32(from + i * 4);
}

/* As 64-bit numbers, which are in the column itself or in `room`. */
static const uint8_t *read_strip(struct strip strip, size_t count, uint64_t *room)
{
    if (strip.stride == sizeof *room)
        return strip.start;
    if (strip.stride < sizeof *room)
        WITH_WIDTH(strip.width, widen, room, strip.start, count);
    else
        for (size_t i = 0; i < count; i++)
            room[i] = load_le64(strip.start + i * strip.stride);
    return (const uint8_t *)room;
}

static inline void narrow(uint8_t *restrict to, const uint64_t *numbers, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t end = width ? 0 : load_le32(to + i * 4) + (uint32_t)numbers[i];
        if (width)
            memcpy(to + i * width, &numbers[i], width);
        else
            memcpy(to + i * 4 + 4, &end, sizeof end);
    }
}

static void write_strip(struct strip strip, const uint64_t *numbers, size_t count)
{
    if (strip.stride <= sizeof *numbers)
        WITH_WIDTH(strip.width, narrow, strip.start, numbers, count);
    else
        for (size_t i = 0; i < count; i++)
            memcpy(strip.start + i * strip.stride, &numbers[i], sizeof *numbers);
}

static inline void scatter(uint8_t *const *restrict places, size_t offset, const uint8_t *numbers, uint64_t base,
                           size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t difference = load_le64(numbers + i * sizeof base) ^ base;
        memcpy(places[i] + offset, &difference, width);
    }
}

static inline void gather(uint64_t *restrict numbers, const uint8_t *const *places, size_t offset, uint64_t base,
                          size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = load_number(places[i] + offset, width) ^ base;
}

/* ---- Contents. A list's are its elements: each a cell, a length and the bytes. ---- */

#define ELEMENT_HEADER_BYTES (1 + sizeof(uint32_t))

static void measure_contents(const struct column *column, uint32_t first, uint32_t count, size_t *sizes)
{
    const uint32_t *offsets = column->offsets + first;
    const struct column *child = column->child;
    size_t unit = child ? ELEMENT_HEADER_BYTES + child->width : 1;
    for (size_t i = 0; i < count; i++)
        sizes[i] += (offsets[i + 1] - offsets[i]) * unit;
    for (size_t i = 0; child && !child->width && i < count; i++)
        sizes[i] += child->offsets[offsets[i + 1]] - child->offsets[offsets[i]];
}

/* Most strings are short, and a call would cost more than moving them. */
static inline void copy_bytes(uint8_t *restrict to, const uint8_t *from, size_t size)
{
    if (size > 8) {
        memcpy(to, from, size);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

static void pack_contents(const struct column *column, uint32_t first, uint32_t count, uint8_t **places)
{
    const uint32_t *offsets = column->offsets + first;
    const uint8_t *heap = column->heap.data;
    for (size_t i = 0; !column->child && heap && i < count; i++) {
        uint32_t size = offsets[i + 1] - offsets[i];
        copy_bytes(places[i], heap + offsets[i], size);
        places[i] += size;
    }
    for (size_t i = 0; column->child && i < count; i++) {
        for (uint32_t element = offsets[i]; element < offsets[i + 1]; element++) {
            struct bytes value = column_bytes(column->child, element);
            *places[i] = column->child->cells[element];
            memcpy(places[i] + 1, &(uint32_t){(uint32_t)value.size}, sizeof(uint32_t));
            memcpy(places[i] + ELEMENT_HEADER_BYTES, value.data, value.size);
            places[i] += ELEMENT_HEADER_BYTES + value.size;
        }
    }
}

static void unpack_element(struct column *elements, const uint8_t **place)
{
    struct bytes value = bytes_of(*place + ELEMENT_HEADER_BYTES, load_le32(*place + 1));
    if (**place != CELL_VALUE)
        column_put_empty(elements, **place);
    else if (elements->width)
        column_put_fixed(elements, value.data, value.size);
    else
        column_put_bytes(elements, value);
    *place = value.data + value.size;
}

/* The column has the rows' offsets already. */
static void unpack_contents(struct column *column, uint32_t first, uint32_t count, const uint8_t **places)
{
    const uint32_t *offsets = column->offsets + first;
    if (column->child) {
        column_reserve(column->child, offsets[count] - offsets[0]);
        for (size_t i = 0; i < count; i++)
            for (uint32_t element = offsets[i]; element < offsets[i + 1]; element++)
                unpack_element(column->child, &places[i]);
        return;
    }
    buffer_reserve(&column->heap, offsets[count] - offsets[0]);
    column->heap.size = offsets[count];
    uint8_t *heap = column->heap.data;
    for (size_t i = 0; i < count; i++) {
        uint32_t size = offsets[i + 1] - offsets[i];
        copy_bytes(heap + offsets[i], places[i], size);
        places[i] += size;
    }
}

/* ---- Records ---- */

static uint8_t needed_width(struct packing *packing, size_t lane, const struct column *column, uint32_t first,
                            uint32_t count)
{
    struct strip strip = strip_of(column, lane % LANE_COUNT, first);
    bool is_cell = lane % LANE_COUNT == LANE_CELL;
    if (!strip.start || packing->form_count >= MOST_FORMS - 1)
        return strip.start ? sizeof(uint64_t) : 0;
    if (is_cell)
        return column->null_count || column->absent_count;
    const uint8_t *numbers = read_strip(strip, count, packing->numbers);
    if (!packing->form_count)
        packing->bases[lane] = load_le64(numbers);
    uint64_t base = packing->bases[lane];
    uint64_t varied = 0;
    for (size_t i = 0; i < count; i++)
        varied |= load_le64(numbers + i * sizeof base) ^ base;
    return varied > UINT32_MAX ? 8 : varied > UINT16_MAX ? 4 : varied > UINT8_MAX ? 2 : varied != 0;
}

static const struct form *fit_form(struct packing *packing, const struct batch *batch, uint32_t first, uint32_t count)
{
    const struct form *last = packing->form_count ? &packing->forms[packing->form_count - 1] : NULL;
    struct form form = {memory_alloc(packing->lane_count), HEADER_BYTES};
    for (size_t lane = 0; lane < packing->lane_count; lane++) {
        uint8_t width = needed_width(packing, lane, &batch->columns[lane / LANE_COUNT], first, count);
        form.widths[lane] = last && last->widths[lane] > width ? last->widths[lane] : width;
        form.size += form.widths[lane];
    }
    if (last && form.size == last->size)
        free(form.widths);
    else
        packing->forms[packing->form_count++] = form;
    return &packing->forms[packing->form_count - 1];
}

void packing_measure(struct packing *packing, const struct batch *batch, uint32_t first, uint32_t count, size_t *sizes)
{
    size_t size = fit_form(packing, batch, first, count)->size;
    for (size_t i = 0; i < count; i++)
        sizes[i] = size;
    for (uint32_t i = 0; i < packing->schema->field_count; i++)
        if (!batch->columns[i].width)
            measure_contents(&batch->columns[i], first, count, sizes);
}

void packing_pack(struct packing *packing, const struct batch *batch, uint32_t first, uint32_t count,
                  const size_t *sizes, uint8_t **places)
{
    size_t number = packing->form_count - 1;
    const struct form *form = &packing->forms[number];
    for (size_t i = 0; i < count; i++) {
        memcpy(places[i], &sizes[i], sizeof(uint32_t));
        places[i][sizeof(uint32_t)] = (uint8_t)number;
    }
    size_t offset = HEADER_BYTES;
    for (size_t lane = 0; lane < packing->lane_count; offset += form->widths[lane++]) {
        if (!form->widths[lane])
            continue;
        struct strip strip = strip_of(&batch->columns[lane / LANE_COUNT], lane % LANE_COUNT, first);
        const uint8_t *numbers = read_strip(strip, count, packing->numbers);
        WITH_WIDTH(form->widths[lane], scatter, places, offset, numbers, packing->bases[lane], count);
    }
    for (size_t i = 0; i < count; i++)
        places[i] += form->size;
    for (uint32_t i = 0; i < packing->schema->field_count; i++)
        if (!batch->columns[i].width)
            pack_contents(&batch->columns[i], first, count, places);
}

static void unpack_lane(struct packing *packing, size_t lane, size_t width, const uint8_t *const *places, size_t offset,
                        uint32_t count, struct column *column)
{
    struct strip strip = strip_of(column, lane % LANE_COUNT, column->count);
    bool is_cell = lane % LANE_COUNT == LANE_CELL;
    if (is_cell && !width) {
        memset(strip.start, CELL_VALUE, count);
    } else if (strip.start) {
        WITH_WIDTH(width, gather, packing->numbers, places, offset, packing->bases[lane], count);
        write_strip(strip, packing->numbers, count);
        uint32_t nulls = 0;
        for (size_t i = 0; is_cell && i < count; i++)
            nulls += strip.start[i] == CELL_NULL;
        column->null_count += nulls;
    }
}

void packing_unpack(struct packing *packing, struct bytes *records, struct batch *batch)
{
    const uint8_t *places[PACKING_STEP_ROWS];
    const uint8_t *at = records->data;
    const uint8_t *end = at + MIN(records->size, BATCH_BYTES / 4);
    uint8_t number = at[sizeof(uint32_t)];
    uint32_t count = 0;
    for (; count < PACKING_STEP_ROWS && at < end && at[sizeof(uint32_t)] == number; at += load_le32(at))
        places[count++] = at;
    *records = bytes_of(at, records->size - (size_t)(at - records->data));

    const struct form *form = &packing->forms[number];
    size_t offset = HEADER_BYTES;
    for (size_t lane = 0; lane < packing->lane_count; offset += form->widths[lane++]) {
        struct column *column = &batch->columns[lane / LANE_COUNT];
        column_reserve(column, count);
        unpack_lane(packing, lane, form->widths[lane], places, offset, count, column);
    }
    for (size_t i = 0; i < count; i++)
        places[i] += form->size;
    for (uint32_t i = 0; i < packing->schema->field_count; i++) {
        struct column *column = &batch->columns[i];
        if (!column->width)
            unpack_contents(column, column->count, count, places);
        column->count += count;
    }
    batch->rows += count;
}
