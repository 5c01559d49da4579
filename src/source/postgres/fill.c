#include "source/postgres/fill.h"

#include "source/postgres/compare.h"
#include "source/postgres/decode.h"

#define ARRAY_HEAD_BYTES 20

enum {
    LEAF,
    FILE_ID,
    MISSING
};

/*
 * ADD COLUMN either rewrites the table, or keeps the default as what rows without the column read. Each leaf has its
 * own, in an array of one, until a rewrite puts it into the rows.
 */
static const char missing_query[] =
    "SELECT c.oid, relfilenode, CASE WHEN atthasmissing THEN array_send(attmissingval) END"
    " FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE c.oid = ANY ('%s'::oid[]) AND atttypid = '%u'"
    " AND attname = (SELECT attname FROM pg_attribute WHERE attrelid = '%u' AND attnum = %u)";

struct filling {
    struct pg *pg;
    const struct definition *old, *next, *now;
    id_list leaves; /* that had rows before, and are still there */
    struct arena arena;
};

static struct wire_value only_element(struct filling *self, const char *hex)
{
    size_t size = 0;
    uint8_t *array = PQunescapeBytea((const uint8_t *)hex, &size);
    struct cursor in = cursor_over(bytes_of(array, size));
    cursor_bytes(&in, ARRAY_HEAD_BYTES);
    struct bytes element = cursor_bytes(&in, cursor_be32(&in));
    struct wire_value value = {(const uint8_t *)arena_copy(&self->arena, element), (uint32_t)element.size,
                               in.failed ? CELL_ABSENT : CELL_VALUE};
    PQfreemem(array);
    return value;
}

static struct wire_value common_value(struct filling *self, const PGresult *rows)
{
    bool known = (size_t)PQntuples(rows) == self->leaves.count;
    for (int i = 0; known && i < PQntuples(rows); i++) {
        const struct relation_state *leaf = table_state_relation(&self->old->state, (uint32_t)pg_number(rows, i, LEAF));
        known = text_equal(pg_text(rows, i, MISSING), pg_text(rows, 0, MISSING)) &&
                (!PQgetisnull(rows, i, MISSING) || pg_number(rows, i, FILE_ID) == leaf->file);
    }
    if (!known || PQgetisnull(rows, 0, MISSING))
        return (struct wire_value){.cell = known ? CELL_NULL : CELL_ABSENT};
    return only_element(self, pg_text(rows, 0, MISSING));
}

static bool read_value(struct filling *self, uint32_t index, struct wire_value *value, struct error *err)
{
    const struct definition *now = self->now;
    const struct column_state *column = &self->next->state.columns.items[index];
    uint32_t number = self->next->schema->fields[index].id;
    *value = (struct wire_value){.cell = CELL_ABSENT};
    uint32_t at = schema_find_id(now->schema, number, index);
    if (at == now->schema->field_count || number <= self->old->state.facts.last_column ||
        !compare_keeps_values(self->next, index, now, at))
        return true;
    /* Nothing says that the parts of its type were the same when the log's values were written. */
    if (column->early && column->parts)
        return true;
    if (!self->leaves.count) {
        value->cell = CELL_NULL;
        return true;
    }
    if (!pg_run(self->pg, err, missing_query, id_list_array(&self->leaves, &self->arena),
                now->state.columns.items[at].declared, (uint32_t)now->schema->table, number))
        return err->kind == ERROR_FAILED; /* the value has no binary form */
    *value = common_value(self, self->pg->result);
    return true;
}

static struct batch *decode_values(const struct definition *next, const struct wire_value *values)
{
    struct decoder decoder;
    decoder_init(&decoder, next->schema, &next->state, false);
    decode_row(&decoder, OP_READ, 0, values, 0);
    struct batch *batch = decoder_take(&decoder);
    decoder_free(&decoder);
    return batch;
}

/* A default that its column cannot hold is left for a copy to report, row by row. */
static struct batch *make_batch(const struct definition *next, struct wire_value *values)
{
    struct batch *batch = decode_values(next, values);
    if (!batch->bad.count)
        return batch;
    for (size_t i = 0; i < batch->bad.count; i++)
        values[batch->bad.items[i].column].cell = CELL_ABSENT;
    batch_destroy(batch);
    return decode_values(next, values);
}

bool fill_read(struct pg *pg, const struct definition *old, const struct definition *next, const struct definition *now,
               struct batch **fill, struct error *err)
{
    struct filling self = {pg, old, next, now};
    for (size_t i = 0; now && i < old->state.relations.count; i++) {
        const struct relation_state *relation = &old->state.relations.items[i];
        if (!relation->partitioned && table_state_relation(&now->state, relation->oid))
            ARRAY_PUSH(self.leaves, relation->oid);
    }
    const struct schema *schema = next->schema;
    struct wire_value *values = arena_alloc(&self.arena, schema->field_count, sizeof *values);
    bool ok = true;
    bool all_null = true;
    for (uint32_t i = 0; ok && i < schema->field_count; i++) {
        values[i].cell = CELL_NULL;
        if (now && schema_find_id(old->schema, schema->fields[i].id, i) == old->schema->field_count)
            ok = read_value(&self, i, &values[i], err);
        all_null &= values[i].cell == CELL_NULL;
    }
    *fill = ok && !all_null ? make_batch(next, values) : NULL;
    free(self.leaves.items);
    arena_free(&self.arena);
    return ok;
}
