#include "engine/record.h"

#include "base/map.h"

#define RECORD_VERSION 1
#define HEADER_KEY "task"
#define TABLE_KEY "table/%u"
#define POSITION_KEY TABLE_KEY "/position"
#define CHUNK_KEY TABLE_KEY "/chunk/%zu"
#define PARCEL_KEY TABLE_KEY "/held/%zu"

static const char *const state_names[] = {
    [TABLE_COPYING] = "copying", [TABLE_STREAMING] = "streaming", [TABLE_STALE] = "stale",
    [TABLE_BLOCKED] = "blocked", [TABLE_REMOVED] = "removed",     [TABLE_COPIED] = "copied",
};

const char *table_state_name(enum table_state state)
{
    return state_names[state];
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
             json_pack("{si ss ss ss ss* sb sb so sb sI sI sI ss* ss*}", "version", RECORD_VERSION, "id",
                       header->task_id, "source", header->source_url, "identity", header->source_identity, "position",
                       header->position, "enlisted", header->enlisted, "retired", header->retired, "owner",
                       owner_to_json(&header->owner), "running", header->running, "heartbeat_us",
                       (json_int_t)header->heartbeat_us, "behind_us", (json_int_t)header->lag.task_us,
                       "stream_behind_us", (json_int_t)header->lag.stream_us, "waiting_on", header->waiting_on,
                       "failure", header->failure));
}

static json_t *copy_to_json(const struct copy_record *copy)
{
    if (!copy->id)
        return NULL;
    json_t *ranges = json_array();
    for (size_t i = 0; i < copy->chunks.count; i++)
        json_array_append_new(ranges, json_string(copy->chunks.items[i].range));
    return json_pack("{ss ss* sb sb sI so}", "id", copy->id, "after", copy->after, "resumable", copy->resumable,
                     "empty", copy->empty, "stand_ins", (json_int_t)copy->stand_ins, "chunks", ranges);
}

void record_put_table(struct record_changes *changes, const struct table_record *table)
{
    put_json(changes, arena_format(&changes->arena, TABLE_KEY, table->number),
             json_pack("{ss ss* sI sb sI sI so so*}", "state", table_state_name(table->state), "reason", table->reason,
                       "since_us", (json_int_t)table->since_us, "partial", table->partial, "stand_ins",
                       (json_int_t)table->stand_ins, "copies", (json_int_t)table->copies, "schema",
                       schema_to_json(table->schema), "copy", copy_to_json(&table->copy)));
}

void record_put_position(struct record_changes *changes, const struct table_record *table)
{
    put(changes, arena_format(&changes->arena, POSITION_KEY, table->number), table->position);
}

void record_put_chunk(struct record_changes *changes, const struct table_record *table, size_t index)
{
    put(changes, arena_format(&changes->arena, CHUNK_KEY, table->number, index), table->copy.chunks.items[index].token);
}

void record_put_parcel(struct record_changes *changes, const struct table_record *table, size_t index)
{
    put(changes, arena_format(&changes->arena, PARCEL_KEY, table->number, index), table->copy.parcels.items[index]);
}

void record_drop_copy(struct record_changes *changes, const struct table_record *table)
{
    for (size_t i = 0; i < table->copy.chunks.count; i++)
        put(changes, arena_format(&changes->arena, CHUNK_KEY, table->number, i), NULL);
    for (size_t i = 0; i < table->copy.parcels.count; i++)
        put(changes, arena_format(&changes->arena, PARCEL_KEY, table->number, i), NULL);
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

static bool read_header(const char *text, struct record_header *header, struct error *err)
{
    json_t *json;
    if (!json_parse_stored(text, "the task's record", &json, err))
        return false;
    int64_t version = json_int_at(json, "version");
    *header = (struct record_header){
        .task_id = text_copy(json_text_at(json, "id")),
        .source_url = text_copy(json_text_at(json, "source")),
        .source_identity = text_copy(json_text_at(json, "identity")),
        .position = text_copy(json_text_at(json, "position")),
        .enlisted = flag_at(json, "enlisted"),
        .retired = flag_at(json, "retired"),
        .owner = owner_from_json(json_object_get(json, "owner")),
        .running = flag_at(json, "running"),
        .heartbeat_us = json_int_at(json, "heartbeat_us"),
        .lag = {json_int_at(json, "behind_us"), json_int_at(json, "stream_behind_us")},
        .waiting_on = text_copy(json_text_at(json, "waiting_on")),
        .failure = text_copy(json_text_at(json, "failure")),
    };
    json_decref(json);
    if (version > RECORD_VERSION)
        return error_set(err, ERROR_FAILED, "the task's record is from a newer Calve. Upgrade this one");
    return (header->task_id && header->source_url && header->source_identity) ||
           error_set(err, ERROR_FAILED, "the task's record is damaged: its header is incomplete");
}

static void read_copy(const json_t *json, const struct map *entries, struct table_record *table)
{
    struct copy_record *copy = &table->copy;
    copy->id = text_copy(json_text_at(json, "id"));
    copy->after = text_copy(json_text_at(json, "after"));
    copy->resumable = flag_at(json, "resumable");
    copy->empty = flag_at(json, "empty");
    copy->stand_ins = json_int_at(json, "stand_ins");
    const json_t *ranges = json_object_get(json, "chunks");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        char *token = text_copy(find(entries, CHUNK_KEY, table->number, i));
        ARRAY_PUSH(copy->chunks, (struct chunk_record){.range = text_copy(json_string_value(json_array_get(ranges, i))),
                                                       .token = token,
                                                       .recorded = token != NULL});
    }
    for (const char *name; (name = find(entries, PARCEL_KEY, table->number, copy->parcels.count));)
        ARRAY_PUSH(copy->parcels, text_copy(name));
}

static bool read_table(const char *text, const struct map *entries, struct table_record *table, struct error *err)
{
    json_t *json;
    if (!json_parse_stored(text, "the task's record", &json, err))
        return false;
    size_t state = 0;
    while (state < COUNT_OF(state_names) && !text_equal(state_names[state], json_text_at(json, "state")))
        state++;
    table->state = (enum table_state)state;
    table->reason = text_copy(json_text_at(json, "reason"));
    table->position = text_copy(find(entries, POSITION_KEY, table->number));
    table->since_us = json_int_at(json, "since_us");
    table->partial = flag_at(json, "partial");
    table->stand_ins = json_int_at(json, "stand_ins");
    table->copies = json_int_at(json, "copies");
    read_copy(json_object_get(json, "copy"), entries, table);
    bool ok = schema_from_json(json_object_get(json, "schema"), &table->schema, err);
    json_decref(json);
    return ok && (state < COUNT_OF(state_names) ||
                  error_set(err, ERROR_FAILED, "the task's record is damaged: a table has no known state"));
}

bool record_load(const struct target_driver *driver, struct target *target, struct record *record, struct error *err)
{
    struct arena arena = {0};
    struct entry_list list = {0};
    struct map entries = {0};
    bool ok = driver->load(target, &arena, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        map_put(&entries, bytes_of_text(list.items[i].key), (void *)list.items[i].value);

    const char *text = find(&entries, HEADER_KEY);
    record->exists = text != NULL;
    ok = ok && (!text || read_header(text, &record->header, err));
    for (uint32_t number = 0; ok && (text = find(&entries, TABLE_KEY, number)); number++) {
        struct table_record *table = memory_zeroed(1, sizeof *table);
        table->number = number;
        ARRAY_PUSH(record->tables, table);
        ok = read_table(text, &entries, table, err);
    }
    map_free(&entries);
    arena_free(&arena);
    return ok;
}

static bool find_table(const struct record *record, const char *name, table_record_list *tables, struct error *err)
{
    size_t first = tables->count;
    for (size_t i = 0; i < record->tables.count; i++) {
        const struct table_record *table = record->tables.items[i];
        if (table->state != TABLE_REMOVED &&
            (!name || schema_has_name(table->schema->space, table->schema->name, name)))
            ARRAY_PUSH(*tables, table);
    }
    if (name && tables->count == first)
        return error_set(err, ERROR_USAGE, "the task has no table %s. `calve status` lists its tables", name);
    return !name || tables->count == first + 1 ||
           error_set(err, ERROR_USAGE, "several tables are called %s. Give the schema too, as in %s.%s", name,
                     tables->items[first]->schema->space, name);
}

bool record_find_tables(const struct record *record, const text_list *names, table_record_list *tables,
                        struct error *err)
{
    bool ok = names->count || find_table(record, NULL, tables, err);
    for (size_t i = 0; ok && i < names->count; i++)
        ok = find_table(record, names->items[i], tables, err);
    return ok;
}

void copy_record_clear(struct copy_record *copy)
{
    for (size_t i = 0; i < copy->chunks.count; i++) {
        free(copy->chunks.items[i].range);
        free(copy->chunks.items[i].token);
        free(copy->chunks.items[i].seen_by);
    }
    free(copy->chunks.items);
    text_list_clear(&copy->parcels);
    free(copy->id);
    free(copy->after);
    *copy = (struct copy_record){0};
}

void record_free(struct record *record)
{
    for (size_t i = 0; i < record->tables.count; i++) {
        struct table_record *table = record->tables.items[i];
        copy_record_clear(&table->copy);
        schema_release(table->schema);
        free(table->reason);
        free(table->position);
        free(table);
    }
    free(record->tables.items);
    struct record_header *header = &record->header;
    char *texts[] = {header->task_id,  header->source_url, header->source_identity,
                     header->position, header->waiting_on, header->failure};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    *record = (struct record){0};
}
