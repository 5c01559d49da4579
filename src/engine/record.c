#include "engine/record.h"

#include "base/clock.h"
#include "base/map.h"

#define RECORD_VERSION 2
#define HEADER_KEY "task"
#define CONNECTION_PREFIX "connection/"
#define TABLES_PREFIX "table/%s/"
#define TABLE_KEY TABLES_PREFIX "%u"
#define POSITION_KEY TABLE_KEY "/position"
#define CHUNK_KEY TABLE_KEY "/chunk/%zu"
#define PARCEL_KEY TABLE_KEY "/held/%zu"
#define OF(table) (table)->connection, (table)->number

static const char *const state_names[] = {
    [TABLE_COPYING] = "copying", [TABLE_STREAMING] = "streaming", [TABLE_STALE] = "stale",
    [TABLE_BLOCKED] = "blocked", [TABLE_REMOVED] = "removed",     [TABLE_COPIED] = "copied",
    [TABLE_IGNORED] = "ignored",
};

const char *table_state_name(enum table_state state)
{
    return state_names[state];
}

/* ---- In memory ---- */

struct connection_record *record_find_connection(const struct record *record, const char *label)
{
    for (size_t i = 0; i < record->connections.count; i++)
        if (text_equal(record->connections.items[i]->label, label))
            return record->connections.items[i];
    return NULL;
}

struct connection_record *record_connection(struct record *record, const char *label)
{
    struct connection_record *connection = record_find_connection(record, label);
    if (!connection) {
        connection = memory_alloc(sizeof *connection);
        *connection = (struct connection_record){.label = text_copy(label), .lag = UNKNOWN_LAG};
        ARRAY_PUSH(record->connections, connection);
    }
    return connection;
}

static struct table_record *add_blank_table(struct connection_record *connection)
{
    struct table_record *table = memory_zeroed(1, sizeof *table);
    table->connection = connection->label;
    table->number = connection->next_number++;
    ARRAY_PUSH(connection->tables, table);
    return table;
}

struct table_record *record_add_table(struct connection_record *connection, const struct schema *schema)
{
    struct table_record *table = add_blank_table(connection);
    table->space = text_copy(schema->space);
    table->name = text_copy(schema->name);
    table->rule_space = text_copy(schema->space);
    table->rule_name = text_copy(schema->name);
    table->schema = schema_retain(schema);
    table->since_us = clock_wall_us();
    return table;
}

static void free_texts(char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(texts[i]);
}

void copy_record_clear(struct copy_record *copy)
{
    for (size_t i = 0; i < copy->chunks.count; i++) {
        const struct chunk_record *chunk = &copy->chunks.items[i];
        free_texts((char *[]){chunk->range, chunk->token, chunk->seen_by}, 3);
    }
    free(copy->chunks.items);
    text_list_clear(&copy->parcels);
    shape_release(copy->shape);
    free(copy->id);
    free(copy->after);
    *copy = (struct copy_record){0};
}

void table_record_free(struct table_record *table)
{
    char *texts[] = {table->space,      table->name,   table->rule_space, table->rule_name, table->first_space,
                     table->first_name, table->reason, table->position,   table->owes_copy};
    free_texts(texts, COUNT_OF(texts));
    copy_record_clear(&table->copy);
    placement_clear(&table->placement);
    schema_release(table->schema);
    json_decref(table->events);
    json_decref(table->former_names);
    free(table);
}

void record_free_tables(struct connection_record *connection)
{
    while (connection->tables.count)
        table_record_free(connection->tables.items[--connection->tables.count]);
}

void record_free(struct record *record)
{
    for (size_t i = 0; i < record->connections.count; i++) {
        struct connection_record *connection = record->connections.items[i];
        char *texts[] = {connection->label,     connection->url,        connection->identity, connection->position,
                         connection->selection, connection->waiting_on, connection->failure};
        record_free_tables(connection);
        free_texts(texts, COUNT_OF(texts));
        free(connection->tables.items);
        free(connection);
    }
    free(record->connections.items);
    free(record->header.task_id);
    free(record->header.failure);
    free(record->header.whole);
    json_decref(record->header.division);
    *record = (struct record){0};
}

/* ---- Writing ---- */

static void put(struct record_changes *changes, const char *key, const char *value)
{
    ARRAY_PUSH(changes->entries, (struct entry){key, arena_text(&changes->arena, value)});
}

static void put_json(struct record_changes *changes, const char *key, json_t *value)
{
    char *text = json_take_text(value);
    if (!text)
        abort(); /* only broken UTF-8 does this, and storing nothing would remove the entry */
    put(changes, key, text);
    free(text);
}

void record_put_header(struct record_changes *changes, const struct record_header *header)
{
    put_json(changes, HEADER_KEY,
             json_pack("{si ss sb so sb sI ss* si si sI sO* ss*}", "version", RECORD_VERSION, "id", header->task_id,
                       "retired", header->retired, "owner", owner_to_json(&header->owner), "running", header->running,
                       "heartbeat_us", (json_int_t)header->heartbeat_us, "failure", header->failure, "part",
                       header->part.number, "parts", header->part.count, "started_us", (json_int_t)header->started_us,
                       "division", header->division, "whole", header->whole));
}

void record_put_connection(struct record_changes *changes, const struct connection_record *connection)
{
    put_json(changes, arena_format(&changes->arena, CONNECTION_PREFIX "%s", connection->label),
             json_pack("{ss ss ss* ss* sb sb sI sI ss* ss*}", "source", connection->url, "identity",
                       connection->identity, "position", connection->position, "selection", connection->selection,
                       "enlisted", connection->enlisted, "removed", connection->removed, "behind_us",
                       (json_int_t)connection->lag.task_us, "stream_behind_us", (json_int_t)connection->lag.stream_us,
                       "waiting_on", connection->waiting_on, "failure", connection->failure));
}

static json_t *copy_to_json(const struct copy_record *copy)
{
    if (!copy->id)
        return NULL;
    json_t *ranges = json_array();
    for (size_t i = 0; i < copy->chunks.count; i++)
        json_array_append_new(ranges, json_string(copy->chunks.items[i].range));
    return json_pack("{ss ss* so* sb sb sI so}", "id", copy->id, "after", copy->after, "shape",
                     shape_to_json(copy->shape), "resumable", copy->resumable, "empty", copy->empty, "stand_ins",
                     (json_int_t)copy->stand_ins, "chunks", ranges);
}

static json_t *placement_to_json(const struct placement *placement)
{
    if (!placement->name)
        return NULL;
    return json_pack("{ss ss ss ss sb sb sI so*}", "space", placement->space, "name", placement->name, "source",
                     placement->source, "form", placement->form, "merged", placement->merged, "company",
                     placement->company, "ordinal", (json_int_t)placement->ordinal, "shape",
                     shape_to_json(placement->shape));
}

char *record_table_key(const struct table_record *table)
{
    return text_format(TABLE_KEY, OF(table));
}

void record_put_table(struct record_changes *changes, const struct table_record *table)
{
    put_json(changes, arena_format(&changes->arena, TABLE_KEY, OF(table)),
             json_pack("{ss ss ss ss ss* ss* ss ss* sI ss* sI sb sb sb sb sI sI sI so so* sO* sO* so*}", "space",
                       table->space, "name", table->name, "rule_space", table->rule_space, "rule_name",
                       table->rule_name, "first_space", table->first_space, "first_name", table->first_name, "state",
                       table_state_name(table->state), "reason", table->reason, "since_us", (json_int_t)table->since_us,
                       "owes_copy", table->owes_copy, "whole_to", (json_int_t)table->whole_to, "partial",
                       table->partial, "keeps_rows", table->keeps_rows, "dropped", table->dropped, "accepts_gap",
                       table->accepts_gap, "stand_ins", (json_int_t)table->stand_ins, "copies",
                       (json_int_t)table->copies, "rejected", (json_int_t)table->rejected, "schema",
                       schema_to_json(table->schema), "target", placement_to_json(&table->placement), "events",
                       table->events, "former_names", table->former_names, "copy", copy_to_json(&table->copy)));
}

void record_put_position(struct record_changes *changes, const struct table_record *table)
{
    put_json(changes, arena_format(&changes->arena, POSITION_KEY, OF(table)),
             json_pack("{ss* sI sI}", "position", table->position, "commit", (json_int_t)table->placement.commit,
                       "sequence", (json_int_t)table->sequence));
}

void record_put_chunk(struct record_changes *changes, const struct table_record *table, size_t index)
{
    put(changes, arena_format(&changes->arena, CHUNK_KEY, OF(table), index), table->copy.chunks.items[index].token);
}

void record_put_parcel(struct record_changes *changes, const struct table_record *table, size_t index)
{
    put(changes, arena_format(&changes->arena, PARCEL_KEY, OF(table), index), table->copy.parcels.items[index]);
}

void record_drop_copy(struct record_changes *changes, const struct table_record *table)
{
    for (size_t i = 0; i < table->copy.chunks.count; i++)
        put(changes, arena_format(&changes->arena, CHUNK_KEY, OF(table), i), NULL);
    for (size_t i = 0; i < table->copy.parcels.count; i++)
        put(changes, arena_format(&changes->arena, PARCEL_KEY, OF(table), i), NULL);
}

void record_drop_table(struct record_changes *changes, const struct table_record *table)
{
    record_drop_copy(changes, table);
    put(changes, arena_format(&changes->arena, POSITION_KEY, OF(table)), NULL);
    put(changes, arena_format(&changes->arena, TABLE_KEY, OF(table)), NULL);
}

void record_changes_clear(struct record_changes *changes)
{
    free(changes->entries.items);
    arena_free(&changes->arena);
    *changes = (struct record_changes){0};
}

/* ---- Reading ---- */

PRINTF_LIKE(2, 3) static const char *find(const struct map *entries, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *key = text_vformat(format, arguments);
    va_end(arguments);
    const char *value = map_get(entries, bytes_of_text(key));
    free(key);
    return value;
}

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static char *copy_at(const json_t *object, const char *key)
{
    return text_copy(json_text_at(object, key));
}

static bool parse(const char *text, json_t **json, struct error *err)
{
    return json_parse_stored(text, "the task's record", json, err);
}

static bool damaged(const char *part, struct error *err)
{
    return error_set(err, ERROR_FAILED, "the task's record is damaged: %s is incomplete", part);
}

static bool read_header(const char *text, struct record_header *header, struct error *err)
{
    json_t *json;
    if (!parse(text, &json, err))
        return false;
    *header = (struct record_header){
        .task_id = copy_at(json, "id"),
        .retired = flag_at(json, "retired"),
        .owner = owner_from_json(json_object_get(json, "owner")),
        .running = flag_at(json, "running"),
        .heartbeat_us = json_int_at(json, "heartbeat_us"),
        .failure = copy_at(json, "failure"),
        .part = {(unsigned)json_int_at(json, "part"), (unsigned)json_int_at(json, "parts")},
        .started_us = json_int_at(json, "started_us"),
        .division = json_incref(json_object_get(json, "division")),
        .whole = copy_at(json, "whole"),
    };
    json_decref(json);
    return header->task_id || damaged("its header", err);
}

static bool read_copy(const json_t *json, const struct map *entries, struct table_record *table, struct error *err)
{
    struct copy_record *copy = &table->copy;
    copy->id = copy_at(json, "id");
    copy->after = copy_at(json, "after");
    copy->resumable = flag_at(json, "resumable");
    copy->empty = flag_at(json, "empty");
    copy->stand_ins = json_int_at(json, "stand_ins");
    const json_t *ranges = json_object_get(json, "chunks");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        char *token = text_copy(find(entries, CHUNK_KEY, OF(table), i));
        ARRAY_PUSH(copy->chunks, (struct chunk_record){.range = text_copy(json_string_value(json_array_get(ranges, i))),
                                                       .token = token,
                                                       .recorded = token != NULL});
    }
    for (const char *name; (name = find(entries, PARCEL_KEY, OF(table), copy->parcels.count));)
        ARRAY_PUSH(copy->parcels, text_copy(name));
    return shape_from_json(json_object_get(json, "shape"), &copy->shape, err);
}

static bool read_placement(const json_t *json, struct placement *placement, struct error *err)
{
    *placement = (struct placement){copy_at(json, "space"),
                                    copy_at(json, "name"),
                                    copy_at(json, "source"),
                                    copy_at(json, "form"),
                                    flag_at(json, "merged"),
                                    flag_at(json, "company"),
                                    (uint32_t)json_int_at(json, "ordinal")};
    return (!json || (placement->space && placement->name && placement->source) || damaged("a table", err)) &&
           shape_from_json(json_object_get(json, "shape"), &placement->shape, err);
}

static bool read_position(const char *text, struct table_record *table, struct error *err)
{
    json_t *json = NULL;
    if (text && !parse(text, &json, err))
        return false;
    table->position = copy_at(json, "position");
    table->placement.commit = json_int_at(json, "commit");
    table->sequence = json_int_at(json, "sequence");
    json_decref(json);
    return true;
}

static bool read_table(const char *text, const struct map *entries, struct table_record *table, struct error *err)
{
    json_t *json;
    if (!parse(text, &json, err))
        return false;
    size_t state = 0;
    while (state < COUNT_OF(state_names) && !text_equal(state_names[state], json_text_at(json, "state")))
        state++;
    table->state = (enum table_state)state;
    table->space = copy_at(json, "space");
    table->name = copy_at(json, "name");
    table->rule_space = copy_at(json, "rule_space");
    table->rule_name = copy_at(json, "rule_name");
    table->first_space = copy_at(json, "first_space");
    table->first_name = copy_at(json, "first_name");
    table->reason = copy_at(json, "reason");
    table->since_us = json_int_at(json, "since_us");
    table->owes_copy = copy_at(json, "owes_copy");
    table->whole_to = (uint32_t)json_int_at(json, "whole_to");
    table->partial = flag_at(json, "partial");
    table->keeps_rows = flag_at(json, "keeps_rows");
    table->dropped = flag_at(json, "dropped");
    table->accepts_gap = flag_at(json, "accepts_gap");
    table->stand_ins = json_int_at(json, "stand_ins");
    table->copies = json_int_at(json, "copies");
    table->rejected = json_int_at(json, "rejected");
    table->events = json_incref(json_object_get(json, "events"));
    table->former_names = json_incref(json_object_get(json, "former_names"));
    bool ok = read_copy(json_object_get(json, "copy"), entries, table, err) &&
              read_placement(json_object_get(json, "target"), &table->placement, err) &&
              read_position(find(entries, POSITION_KEY, OF(table)), table, err) &&
              schema_from_json(json_object_get(json, "schema"), &table->schema, err);
    json_decref(json);
    bool is_whole = state < COUNT_OF(state_names) && table->space && table->name && table->rule_space &&
                    table->rule_name && (state != TABLE_STREAMING || table->placement.shape);
    return ok && (is_whole || damaged("a table", err));
}

static bool read_connection(const char *text, struct connection_record *connection, struct error *err)
{
    json_t *json;
    if (!parse(text, &json, err))
        return false;
    connection->url = copy_at(json, "source");
    connection->identity = copy_at(json, "identity");
    connection->position = copy_at(json, "position");
    connection->selection = copy_at(json, "selection");
    connection->enlisted = flag_at(json, "enlisted");
    connection->removed = flag_at(json, "removed");
    connection->lag = (struct lag){json_int_at(json, "behind_us"), json_int_at(json, "stream_behind_us")};
    connection->waiting_on = copy_at(json, "waiting_on");
    connection->failure = copy_at(json, "failure");
    json_decref(json);
    return (connection->url && connection->identity) || damaged("a connection", err);
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static bool read_tables(struct entry_list list, const struct map *entries, struct connection_record *connection,
                        struct error *err)
{
    char *prefix = text_format(TABLES_PREFIX, connection->label);
    ARRAY(uint32_t) numbers = {0};
    for (size_t i = 0; i < list.count; i++) {
        const char *rest = text_starts_with(list.items[i].key, prefix) ? list.items[i].key + strlen(prefix) : "";
        if (*rest && !rest[strspn(rest, "0123456789")])
            ARRAY_PUSH(numbers, (uint32_t)strtoul(rest, NULL, 10));
    }
    if (numbers.count)
        qsort(numbers.items, numbers.count, sizeof *numbers.items, compare_numbers);
    bool ok = true;
    for (size_t i = 0; ok && i < numbers.count; i++) {
        const char *text = find(entries, TABLE_KEY, connection->label, numbers.items[i]);
        connection->next_number = numbers.items[i];
        ok = text ? read_table(text, entries, add_blank_table(connection), err) : damaged("a table", err);
    }
    free(numbers.items);
    free(prefix);
    return ok;
}

static bool read_entries(struct entry_list list, const struct map *entries, const char *only, struct record *record,
                         struct error *err)
{
    bool ok = !record->exists || read_header(find(entries, HEADER_KEY), &record->header, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        if (!text_starts_with(list.items[i].key, CONNECTION_PREFIX))
            continue;
        struct connection_record *connection = record_connection(record, list.items[i].key + strlen(CONNECTION_PREFIX));
        ok = read_connection(list.items[i].value, connection, err) &&
             ((only && !text_equal(only, connection->label)) || read_tables(list, entries, connection, err));
    }
    return ok;
}

static bool check_version(const char *header, struct error *err)
{
    json_t *json = json_loads(header, 0, NULL);
    int64_t version = json_int_at(json, "version");
    json_decref(json);
    return version <= RECORD_VERSION ||
           error_set(err, ERROR_FAILED, "the task's record is from a newer Calve. Upgrade this one");
}

bool record_load(const struct target_driver *driver, struct target *target, const char *only, struct record *record,
                 struct error *err)
{
    struct arena arena = {0};
    struct entry_list list = {0};
    struct map entries = {0};
    bool ok = driver->load(target, &arena, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        map_put(&entries, bytes_of_text(list.items[i].key), (void *)list.items[i].value);

    const char *header = find(&entries, HEADER_KEY);
    record->exists = header != NULL;
    struct error damage;
    ok = ok && (!header || check_version(header, err)) &&
         (read_entries(list, &entries, only, record, &damage) ||
          error_set(err, damage.kind,
                    "%s. Restore the target from a backup, or run `calve retire` and sync into a new one",
                    damage.message));
    map_free(&entries);
    arena_free(&arena);
    return ok;
}

static int claim_to_name(const struct table_record *table)
{
    if (!table_is_out(table))
        return 2;
    return table->placement.name && text_equal(table->rule_space, table->space) &&
           text_equal(table->rule_name, table->name);
}

bool table_outranks(const struct table_record *table, const struct table_record *namesake)
{
    return !namesake || !table_is_out(table) || claim_to_name(table) > claim_to_name(namesake);
}
