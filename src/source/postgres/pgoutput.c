#include "source/postgres/pgoutput.h"

#include "base/clock.h"
#include "base/cursor.h"

#define MAX_COLUMNS 1600
#define PENDING_BYTES (16 * MIB)
#define IDENTITY_FULL 'f'
#define IN_IDENTITY 1

/* A table or partition. The server describes it once, perhaps before we follow it, so every description is kept. */
struct relation {
    uint32_t oid;
    struct buffer description; /* the last Relation message, from the replica identity on */
    struct followed *table;    /* or NULL */
    bool leaf;
    uint16_t *fields; /* the field of each column; NULL until the description is checked against `table` */
};

struct queued {
    struct event event;
    struct followed *table; /* NULL for boundaries, and once the table is given up */
};

struct pgoutput {
    struct position position;
    uint64_t end_at_start;
    int64_t commit_time_us;
    bool idle;

    bool in_transaction;
    uint32_t transaction;
    uint64_t commit_lsn, begun;

    bool cut_next, cut_later;
    uint64_t cut_lsn;
    struct event boundary; /* collects `altering` */

    struct map relation_by_oid, table_by_oid;
    ARRAY(struct relation *) relations;
    ARRAY(struct followed *) tables;
    struct relation *recent;    /* spares most rows the map */
    struct relation *described; /* by the last message, if that was a Relation message */

    size_t pending_bytes;
    ARRAY(struct queued) queue;
    size_t delivered; /* of `queue` */

    struct wire_value old_row[MAX_COLUMNS], new_row[MAX_COLUMNS], key_row[MAX_COLUMNS];
};

static struct relation *find_relation(struct pgoutput *output, uint32_t oid)
{
    if (output->recent && output->recent->oid == oid)
        return output->recent;
    struct relation *relation = map_get(&output->relation_by_oid, MAP_KEY(oid));
    if (!relation) {
        relation = memory_zeroed(1, sizeof *relation);
        relation->oid = oid;
        map_put(&output->relation_by_oid, MAP_KEY(oid), relation);
        ARRAY_PUSH(output->relations, relation);
    }
    return output->recent = relation;
}

static void unbind(struct relation *relation)
{
    free(relation->fields);
    relation->fields = NULL;
}

static void free_event(struct event *event)
{
    batch_destroy(event->batch);
    free(event->text);
    free(event->altering.items);
    *event = (struct event){0};
}

/* ---- Following ---- */

static void release_relations(struct pgoutput *output, const struct followed *table, const id_list *oids)
{
    for (size_t i = 0; i < oids->count; i++) {
        struct relation *relation = find_relation(output, oids->items[i]);
        if (relation->table == table) {
            relation->table = NULL;
            unbind(relation);
        }
    }
}

static void forget(struct pgoutput *output, struct followed *table)
{
    for (size_t i = output->delivered; i < output->queue.count; i++) {
        struct queued *queued = &output->queue.items[i];
        if (queued->table == table) {
            free_event(&queued->event);
            queued->table = NULL;
        }
    }
    release_relations(output, table, &table->state.leaves);
    release_relations(output, table, &table->state.branches);
    map_put(&output->table_by_oid, MAP_KEY(table->schema->table), NULL);
    struct followed *last = output->tables.items[--output->tables.count];
    output->tables.items[table->slot] = last;
    last->slot = table->slot;
    output->pending_bytes -= table->decoder.size;

    decoder_free(&table->decoder);
    table_state_free(&table->state);
    schema_release(table->schema);
    free(table);
}

/* The event goes first, because a boundary that is already queued would claim the rows that are dropped. */
void pgoutput_give_up(struct pgoutput *output, struct followed *table, const char *reason)
{
    struct queued stale = {{.kind = EVENT_STALE, .tag = table->tag, .text = text_copy(reason)}};
    forget(output, table);
    ARRAY_PUSH(output->queue, stale);
    struct queued *first = output->queue.items + output->delivered;
    memmove(first + 1, first, (output->queue.count - output->delivered - 1) * sizeof *first);
    *first = stale;
}

static void claim_relations(struct pgoutput *output, struct followed *table, const id_list *oids, bool leaves)
{
    for (size_t i = 0; i < oids->count; i++) {
        struct relation *relation = find_relation(output, oids->items[i]);
        if (relation->table && relation->table != table)
            pgoutput_give_up(output, relation->table, "a partition was attached or detached");
        relation->table = table;
        relation->leaf = leaves;
    }
}

void pgoutput_unfollow(struct pgoutput *output, uint64_t tag)
{
    for (size_t i = 0; i < output->tables.count; i++)
        if (output->tables.items[i]->tag == tag)
            forget(output, output->tables.items[i]);
}

void pgoutput_expect(struct pgoutput *output, uint64_t tag, const struct schema *now)
{
    for (size_t i = 0; i < output->tables.count; i++)
        if (output->tables.items[i]->tag == tag)
            pgoutput_give_up(output, output->tables.items[i], now ? "its definition changed" : "it is gone");
}

void pgoutput_follow(struct pgoutput *output, const struct schema *table, const struct follow *how)
{
    struct followed *followed = memory_alloc(sizeof *followed);
    *followed = (struct followed){.schema = schema_retain(table),
                                  .tag = how->tag,
                                  .after = position_parse(how->after).lsn,
                                  .begun = output->begun};
    struct followed *earlier = map_get(&output->table_by_oid, MAP_KEY(table->table));
    if (earlier)
        pgoutput_give_up(output, earlier, "it is followed anew");
    followed->slot = output->tables.count;
    ARRAY_PUSH(output->tables, followed);
    map_put(&output->table_by_oid, MAP_KEY(table->table), followed);

    struct error problem;
    if (!table_state_parse(table, &followed->state, &problem)) {
        pgoutput_give_up(output, followed, problem.message);
        return;
    }
    decoder_init(&followed->decoder, table, &followed->state, false);
    claim_relations(output, followed, &followed->state.leaves, true);
    claim_relations(output, followed, &followed->state.branches, false);
}

/* The table that wants this relation's changes in the current transaction, or NULL. */
static struct followed *taker(const struct pgoutput *output, const struct relation *relation)
{
    struct followed *table = relation->table;
    return table && output->begun > table->begun && output->commit_lsn >= table->after ? table : NULL;
}

/* ---- Events ---- */

static void hand_on(struct pgoutput *output, struct followed *table)
{
    output->pending_bytes -= table->decoder.size;
    struct batch *batch = decoder_take(&table->decoder);
    if (batch)
        ARRAY_PUSH(output->queue, (struct queued){{.kind = EVENT_ROWS, .tag = table->tag, .batch = batch}, table});
}

static void hand_on_all(struct pgoutput *output)
{
    for (size_t i = 0; i < output->tables.count; i++)
        hand_on(output, output->tables.items[i]);
}

void pgoutput_cut(struct pgoutput *output, const char *at_least)
{
    if (at_least) {
        output->cut_later = true;
        output->cut_lsn = position_parse(at_least).lsn;
    } else {
        output->cut_next = true;
    }
}

static void cut_if_due(struct pgoutput *output)
{
    bool reached = output->cut_later && output->position.lsn >= output->cut_lsn;
    if (!reached && !output->cut_next)
        return;
    output->cut_next = false;
    output->cut_later &= !reached;
    hand_on_all(output);
    output->boundary.kind = EVENT_BOUNDARY;
    output->boundary.text = position_text(output->position);
    output->boundary.behind_us = output->idle ? 0 : output->commit_time_us;
    ARRAY_PUSH(output->queue, (struct queued){output->boundary});
    output->boundary = (struct event){0};
}

bool pgoutput_next(struct pgoutput *output, struct event *event, struct followed **table)
{
    for (;;) {
        if (output->delivered == output->queue.count) {
            output->delivered = output->queue.count = 0;
            if (!output->in_transaction)
                cut_if_due(output);
            if (!output->queue.count)
                return false;
        }
        const struct queued *queued = &output->queue.items[output->delivered++];
        if (queued->event.kind != EVENT_IDLE) {
            *event = queued->event;
            *table = queued->table;
            return true;
        }
    }
}

void pgoutput_advance(struct pgoutput *output, uint64_t lsn, bool idle)
{
    if (output->in_transaction)
        return;
    output->position.lsn = MAX(output->position.lsn, lsn);
    output->idle |= idle && lsn >= output->end_at_start;
}

/* ---- Relations ---- */

/* Columns of a partition can be in any order. `hint` is where the search starts. */
static uint32_t find_field(const struct schema *schema, const char *name, uint32_t hint)
{
    for (uint32_t i = 0; i < schema->field_count; i++) {
        uint32_t index = (hint + i) % schema->field_count;
        if (strcmp(schema->fields[index].name, name) == 0)
            return index;
    }
    return schema->field_count;
}

/* Maps the relation's columns to the table's fields. Returns why that cannot be done, or NULL. */
static const char *bind(struct relation *relation)
{
    static const char *const changed = "its columns changed";
    const struct schema *schema = relation->table->schema;
    struct cursor in = cursor_over(buffer_bytes(&relation->description));
    uint8_t identity = cursor_u8(&in);
    uint32_t count = cursor_be16(&in);
    if (count != schema->field_count || count > MAX_COLUMNS)
        return changed;

    relation->fields = memory_zeroed(count, sizeof *relation->fields);
    uint64_t types = 0;
    uint32_t logged_keys = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint8_t flags = cursor_u8(&in);
        const char *name = cursor_text(&in);
        uint32_t type = cursor_be32(&in);
        types += digest_logged_column(name, type, (int32_t)cursor_be32(&in));
        uint32_t field = find_field(schema, name, i);
        if (field == count || (field != i && relation->oid == schema->table))
            return changed;
        relation->fields[i] = (uint16_t)field;
        logged_keys += (flags & IN_IDENTITY) && schema_is_key(schema, field);
    }
    if (in.failed || types != relation->table->state.logged_types)
        return changed;
    /* What is logged of an old row depends on the leaf alone, even when it is published through its root. */
    if (relation->leaf && identity != IDENTITY_FULL && (!schema->key_count || logged_keys != schema->key_count))
        return "its replica identity changed";
    return NULL;
}

static void read_relation(struct pgoutput *output, struct cursor *in)
{
    struct relation *relation = find_relation(output, cursor_be32(in));
    cursor_text(in); /* the schema and the name, which may change freely */
    cursor_text(in);
    struct bytes description = cursor_bytes(in, cursor_left(in));
    relation->description.size = 0;
    buffer_append(&relation->description, description.data, description.size);
    unbind(relation);
    output->described = relation;

    size_t count = output->boundary.altering.count;
    if (taker(output, relation) && (!count || output->boundary.altering.items[count - 1] != output->transaction))
        ARRAY_PUSH(output->boundary.altering, output->transaction);
}

/* A change that is published through a root comes after descriptions of the root and, last, of its real partition. */
static const char *check_relation(struct relation *relation, struct relation *described)
{
    const char *problem = relation->fields ? NULL : bind(relation);
    if (problem || relation->leaf || !described)
        return problem;
    if (described->table != relation->table)
        return "its partitions changed";
    return described->fields ? NULL : bind(described);
}

/* ---- Rows ---- */

/* Returns why the values cannot be used, or NULL. A malformed tuple fails the cursor. */
static const char *read_tuple(struct cursor *cursor, const struct relation *relation, struct wire_value *row)
{
    struct cursor in = *cursor;
    const struct column_state *columns = relation->table->state.columns.items;
    const uint16_t *fields = relation->fields;
    size_t count = relation->table->schema->field_count;
    bool expected_form = true;
    if (cursor_be16(&in) != count)
        cursor_fail(&in);
    for (size_t i = 0; i < count; i++) {
        uint8_t form = cursor_u8(&in);
        if (form == 'b' || form == 't') {
            struct bytes value = cursor_bytes(&in, cursor_be32(&in));
            row[fields[i]] = (struct wire_value){value.data, (uint32_t)value.size, CELL_VALUE};
            expected_form &= (form == 't') == (columns[fields[i]].codec == PG_TEXT_ONLY);
        } else if (form == 'n' || form == 'u') {
            row[fields[i]] = (struct wire_value){.cell = form == 'n' ? CELL_NULL : CELL_ABSENT};
        } else {
            cursor_fail(&in);
            break;
        }
    }
    *cursor = in;
    return expected_form ? NULL : "a type gained or lost its binary form";
}

static bool has_absent(const struct schema *schema, const struct wire_value *row)
{
    bool absent = false;
    for (uint32_t i = 0; i < schema->field_count; i++)
        absent |= row[i].cell == CELL_ABSENT;
    return absent;
}

static bool identifies(const struct schema *schema, const struct wire_value *row)
{
    for (uint32_t i = 0; i < schema->key_count; i++)
        if (row[schema->key[i]].cell != CELL_VALUE)
            return false;
    return schema->key_count || !has_absent(schema, row);
}

static bool same_key(const struct schema *schema, const struct wire_value *a, const struct wire_value *b)
{
    for (uint32_t i = 0; i < schema->key_count; i++) {
        uint32_t key = schema->key[i];
        if (!bytes_equal(bytes_of(a[key].data, a[key].size), bytes_of(b[key].data, b[key].size)))
            return false;
    }
    return schema->key_count;
}

/* Of a row that has a key, only the key is decoded. */
static void add_old_row(struct pgoutput *output, struct followed *table, enum op op, size_t wire_size)
{
    const struct schema *schema = table->schema;
    if (schema->key_count) {
        wire_size = 0;
        for (uint32_t i = 0; i < schema->field_count; i++)
            output->key_row[i].cell = CELL_NULL;
        for (uint32_t i = 0; i < schema->key_count; i++) {
            output->key_row[schema->key[i]] = output->old_row[schema->key[i]];
            wire_size += output->old_row[schema->key[i]].size;
        }
    }
    decode_row(&table->decoder, op, output->transaction, schema->key_count ? output->key_row : output->old_row,
               wire_size);
}

/* Adds the rows of an Insert, Update or Delete message. Returns why the table must be copied again, or NULL. */
static const char *add_change(struct pgoutput *output, uint8_t action, const struct relation *relation,
                              struct cursor *in)
{
    static const char *const incomplete = "the log holds a change without the key or the values of its row";
    struct followed *table = relation->table;
    const struct schema *schema = table->schema;
    size_t wire_size = cursor_left(in);
    uint8_t part = cursor_u8(in);
    bool has_old = action != 'I' && (part == 'K' || part == 'O');
    const char *problem = has_old ? read_tuple(in, relation, output->old_row) : NULL;
    if (has_old && action == 'U')
        part = cursor_u8(in);
    if (action == 'D' ? !has_old : part != 'N')
        cursor_fail(in);
    if (!problem && action != 'D')
        problem = read_tuple(in, relation, output->new_row);
    if (problem || in->failed)
        return problem;
    if (has_old ? !identifies(schema, output->old_row) : action == 'U' && !schema->key_count)
        return incomplete;
    if (action == 'D') {
        add_old_row(output, table, OP_DELETE, wire_size);
        return NULL;
    }

    /* An unchanged value is never NULL, so a NULL in the old row only means that the column is not logged there. */
    for (uint32_t i = 0; has_old && i < schema->field_count; i++)
        if (output->new_row[i].cell == CELL_ABSENT && output->old_row[i].cell == CELL_VALUE)
            output->new_row[i] = output->old_row[i];
    if (!identifies(schema, output->new_row) || (action == 'I' && has_absent(schema, output->new_row)))
        return incomplete;
    if (has_old && !same_key(schema, output->old_row, output->new_row))
        add_old_row(output, table, OP_BEFORE, wire_size);
    decode_row(&table->decoder, action == 'I' ? OP_INSERT : OP_UPDATE, output->transaction, output->new_row, wire_size);
    return NULL;
}

static void read_change(struct pgoutput *output, uint8_t action, struct relation *described, struct cursor *in)
{
    struct relation *relation = find_relation(output, cursor_be32(in));
    struct followed *table = taker(output, relation);
    if (!table)
        return;
    size_t size_before = table->decoder.size;
    const char *problem = check_relation(relation, described);
    if (!problem)
        problem = add_change(output, action, relation, in);
    output->pending_bytes += table->decoder.size - size_before;

    if (problem)
        pgoutput_give_up(output, table, problem);
    else if (output->pending_bytes >= PENDING_BYTES)
        hand_on_all(output);
    else if (!in->failed && decoder_is_full(&table->decoder))
        hand_on(output, table);
}

/* A partitioned table is listed as its root or as its leaves, depending on the publication. */
static void read_truncate(struct pgoutput *output, struct cursor *in)
{
    size_t count = cursor_be32(in);
    cursor_u8(in); /* CASCADE and RESTART IDENTITY */
    struct bytes oids = cursor_bytes(in, count * 4);
    for (size_t at = 0; at < oids.size; at += 4) {
        const struct relation *relation = find_relation(output, load_be32(oids.data + at));
        struct followed *table = taker(output, relation);
        if (table)
            table->truncated += relation->oid == table->schema->table ? table->state.leaves.count + 1 : 1;
    }
    for (size_t at = 0; at < oids.size; at += 4) {
        const struct relation *relation = find_relation(output, load_be32(oids.data + at));
        struct followed *table = taker(output, relation);
        if (!table || !table->truncated)
            continue;
        if (table->truncated < table->state.leaves.count) {
            pgoutput_give_up(output, table, "some of its partitions were truncated");
            continue;
        }
        table->truncated = 0;
        hand_on(output, table);
        struct event event = {.kind = EVENT_TRUNCATE, .tag = table->tag, .transaction = output->transaction};
        ARRAY_PUSH(output->queue, (struct queued){event, table});
    }
}

/* ---- Messages ---- */

static void read_begin(struct pgoutput *output, struct cursor *in)
{
    output->commit_lsn = cursor_be64(in);
    cursor_be64(in); /* the time, which the Commit message repeats */
    output->transaction = cursor_be32(in);
    output->in_transaction = true;
    output->idle = false;
    output->begun++;
}

static void read_commit(struct pgoutput *output, struct cursor *in)
{
    cursor_bytes(in, 1 + 8); /* flags, and where the commit record starts */
    uint64_t end = cursor_be64(in);
    output->commit_time_us = (int64_t)(cursor_be64(in) + PG_EPOCH_US);
    output->in_transaction = false;
    output->position.lsn = MAX(output->position.lsn, end);
}

bool pgoutput_read(struct pgoutput *output, struct bytes message, struct error *err)
{
    struct cursor in = cursor_over(message);
    uint8_t kind = cursor_u8(&in);
    struct relation *described = output->described;
    output->described = NULL;
    if (kind == 'M') /* a logical message, which only serves to make its transaction arrive */
        return true;
    if (output->in_transaction == (kind == 'B'))
        return error_set(err, ERROR_FAILED, "PostgreSQL sent a change message of type 0x%02X out of order", kind);
    switch (kind) {
    case 'I':
    case 'U':
    case 'D':
        read_change(output, kind, described, &in);
        break;
    case 'B':
        read_begin(output, &in);
        break;
    case 'C':
        read_commit(output, &in);
        break;
    case 'R':
        read_relation(output, &in);
        break;
    case 'T':
        read_truncate(output, &in);
        break;
    case 'O': /* the origin of a replicated transaction */
    case 'Y': /* the name of a type */
        break;
    default:
        cursor_fail(&in);
    }
    return !in.failed ||
           error_set(err, ERROR_FAILED, "PostgreSQL sent a malformed change message of type 0x%02X", kind);
}

struct pgoutput *pgoutput_create(struct position from, uint64_t end)
{
    struct pgoutput *output = memory_zeroed(1, sizeof *output);
    output->position = from;
    output->end_at_start = end;
    output->idle = from.lsn >= end;
    output->commit_time_us = clock_wall_us();
    return output;
}

void pgoutput_destroy(struct pgoutput *output)
{
    if (!output)
        return;
    for (; output->delivered < output->queue.count; output->delivered++)
        free_event(&output->queue.items[output->delivered].event);
    while (output->tables.count)
        forget(output, output->tables.items[output->tables.count - 1]);
    for (size_t i = 0; i < output->relations.count; i++) {
        buffer_free(&output->relations.items[i]->description);
        free(output->relations.items[i]);
    }
    free_event(&output->boundary);
    map_free(&output->relation_by_oid);
    map_free(&output->table_by_oid);
    free(output->relations.items);
    free(output->tables.items);
    free(output->queue.items);
    free(output);
}
