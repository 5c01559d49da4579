#include "target/kafka/view.h"

#include "target/kafka/record.h"
#include "target/kafka/rows.h"
#include "target/kafka/topic.h"

/* A topic has no snapshots, so its rows are set aside when the view opens. */
struct target_view {
    const struct schema *schema;
    struct spool *spool;
    struct spooled rows;
    pthread_mutex_t *lock;
};

static const char *text_in(const json_t *table, size_t index)
{
    return json_string_value(json_array_get(table, index));
}

static int by_name(const void *a, const void *b)
{
    const struct table_info *x = a;
    const struct table_info *y = b;
    return text_equal(x->space, y->space) ? strcmp(x->name, y->name) : strcmp(x->space, y->space);
}

bool kafka_list(struct target *target, const char *only, struct arena *arena, const struct table_info **tables,
                size_t *count, struct error *err)
{
    json_t *all;
    bool ok = record_gather(target, &all, err);
    struct table_info *infos = arena_alloc(arena, json_object_size(all), sizeof *infos);
    *tables = infos;
    *count = 0;
    for (void *at = json_object_iter(all); ok && at; at = json_object_iter_next(all, at)) {
        const json_t *table = json_object_iter_value(at);
        struct layout layout = {0};
        ok = layout_from_text(text_in(table, 1), &layout, err);
        if (ok && (!only || schema_has_name(layout.schema->space, layout.schema->name, only)))
            infos[(*count)++] =
                (struct table_info){arena_text(arena, layout.schema->space), arena_text(arena, layout.schema->name),
                                    arena_text(arena, text_in(table, 0)), -1};
        layout_free(&layout);
    }
    qsort(infos, *count, sizeof *infos, by_name);
    json_decref(all);
    return ok;
}

/* Free `posted` even after a failure. */
static bool find_table(struct target *target, const char *space, const char *name, struct posted *posted,
                       struct error *err)
{
    char *topic;
    json_t *all = NULL;
    bool ok = topic_name(target, &(struct schema){.space = space, .name = name}, &topic, err) &&
              (!target->home || target->producer || home_catch_up(target, HOME_RECORD, &target->record, err));
    const char *layout = ok ? record_get(target, KEY_LAYOUT, topic) : NULL;
    const char *mark = ok ? record_get(target, KEY_MARK, topic) : NULL;
    if (ok && !layout && (ok = record_gather(target, &all, err))) {
        layout = text_in(json_object_get(all, topic), 1);
        mark = text_in(json_object_get(all, topic), 2);
    }
    ok = ok && (layout || error_set(err, ERROR_NOT_FOUND, "the target has no table %s.%s of any task", space, name)) &&
         posted_read(layout, mark, posted, err);
    json_decref(all);
    free(topic);
    return ok;
}

bool kafka_describe(struct target *target, const char *space, const char *name, json_t **description, struct error *err)
{
    static const char *const titles[] = {[FORM_JSON] = "Kafka, JSON",
                                         [FORM_DEBEZIUM] = "Kafka, Debezium",
                                         [FORM_SCHEMALESS] = "Kafka, Debezium without schemas"};
    struct posted posted = {0};
    if (!find_table(target, space, name, &posted, err))
        return false;
    const struct schema *schema = posted.layout.schema;
    json_t *columns = json_array();
    json_t *key = json_array();
    for (const struct field *field = schema->fields; field < schema->fields + schema->field_count; field++)
        json_array_append_new(columns, json_pack("{ss ss sb}", "name", field->name, "type", type_name(field->type).text,
                                                 "required", field->required));
    const uint32_t *indexes;
    uint32_t room;
    for (uint32_t i = 0, count = layout_key(schema, &indexes, &room); i < count; i++)
        json_array_append_new(key, json_string(schema->fields[indexes[i]].name));
    *description = json_pack("{ss ss++ ss so so s[] s[]}", "format", titles[posted.layout.form], "location",
                             target->settings.brokers, "/", posted.layout.topic, "entry", posted.layout.topic,
                             "columns", columns, "key", key, "partition_by", "snapshots");
    posted_free(&posted);
    return true;
}

/* Without the names of rows, which are no part of the table. */
static const struct schema *shown_schema(const struct schema *schema)
{
    struct schema *shown = schema_copy(schema);
    shown->field_count -= schema_has_row_names(schema);
    return shown;
}

static bool read_rows(struct target *target, const struct posted *posted, size_t enough, struct projection projection,
                      struct error *err)
{
    struct sink sink = {rows_project, &projection};
    struct shelf *latest = NULL;
    bool ok = posted->layout.appends ? topic_read_history(target, posted, sink, err)
                                     : topic_compact_some(target, posted, enough ? enough : SIZE_MAX, &latest, err) &&
                                           topic_read_latest(&posted->layout, latest, sink, err);
    shelf_close(latest);
    if (!ok && err->kind == ERROR_STALE)
        err->kind = ERROR_NOT_FOUND;
    return ok;
}

bool kafka_scan(struct target *target, const char *space, const char *name, size_t enough, struct sink sink,
                struct error *err)
{
    struct posted posted = {0};
    if (!find_table(target, space, name, &posted, err))
        return false;
    const struct schema *schema = shown_schema(posted.layout.schema);
    struct batch *empty = batch_create(schema);
    bool ok =
        sink.put(sink.self, empty, err) && read_rows(target, &posted, enough, (struct projection){schema, sink}, err);
    batch_destroy(empty);
    schema_release(schema);
    posted_free(&posted);
    return ok;
}

static bool set_aside(void *self, const struct batch *rows, struct error *err)
{
    struct target_view *view = self;
    if (!view->schema)
        view->schema = schema_retain(rows->schema);
    return batch_spool(view->spool, rows, &view->rows, err);
}

bool kafka_view_open(struct target *target, const char *space, const char *name, struct target_view **opened,
                     const struct schema **schema, size_t *parts, struct error *err)
{
    struct target_view *view = memory_alloc(sizeof *view);
    *view = (struct target_view){.spool = memory_zeroed(1, sizeof *view->spool),
                                 .lock = memory_alloc(sizeof(pthread_mutex_t))};
    pthread_mutex_init(view->lock, NULL);
    if (!kafka_scan(target, space, name, 0, (struct sink){set_aside, view}, err)) {
        kafka_view_close(view);
        return false;
    }
    *opened = view;
    *schema = view->schema;
    *parts = 1;
    return true;
}

bool kafka_view_read(const struct target_view *view, size_t part, const struct schema *fields, struct sink sink,
                     struct error *err)
{
    (void)part;
    pthread_mutex_lock(view->lock);
    bool ok = batch_unspool(view->spool, view->rows, view->schema,
                            (struct sink){rows_project, &(struct projection){fields, sink}}, err);
    pthread_mutex_unlock(view->lock);
    return ok;
}

void kafka_view_close(struct target_view *view)
{
    spool_free(view->spool);
    free(view->spool);
    pthread_mutex_destroy(view->lock);
    free(view->lock);
    schema_release(view->schema);
    free(view);
}
