#include "target/sql/record.h"

#include "target/sql/session.h"
#include "target/sql/settle.h"

#define FORMAT_VERSION 1
#define PIECE_BYTES (1 * MIB) /* of a parcel, so that no statement is too long for a server */
#define MOST_COLUMNS 6

/* ---- The tables ---- */

enum book {
    BOOK_ENTRIES,
    BOOK_PARCELS,
    BOOK_TABLES,
    BOOK_TASKS, /* made last, so all exist if it does */
    BOOK_COUNT
};

/* Names are bytes, as they need not be in the database's encoding. */
static const struct book_design {
    const char *name;
    uint32_t key_count;
    struct {
        const char *name;
        enum type_kind kind;
    } columns[MOST_COLUMNS];
} designs[BOOK_COUNT] = {
    {"entries", 2, {{"task", TYPE_STRING}, {"name", TYPE_BINARY}, {"content", TYPE_BINARY}}},
    {"parcels", 3, {{"task", TYPE_STRING}, {"name", TYPE_STRING}, {"piece", TYPE_INT}, {"content", TYPE_BINARY}}},
    {"tables",
     2,
     {{"space", TYPE_STRING},
      {"name", TYPE_STRING},
      {"task", TYPE_STRING},
      {"mark", TYPE_STRING},
      {"layout", TYPE_STRING},
      {"chores", TYPE_STRING}}},
    {"tasks", 1, {{"task", TYPE_STRING}, {"format", TYPE_INT}, {"epoch", TYPE_LONG}, {"version", TYPE_LONG}}},
};

/* One of them, with a batch of its rows. */
struct page {
    struct relation relation;
    struct batch *rows;
    pick_list picks;
    const char *of_task; /* a condition */
};

static struct page page_open(const struct target *target, enum book book)
{
    const struct book_design *design = &designs[book];
    struct page page;
    char name[32];
    snprintf(name, sizeof name, TARGET_WORK_PREFIX "%s", design->name);
    relation_init(&page.relation, target->dialect, target->own_space, name);
    struct schema *schema = schema_create("", "", MOST_COLUMNS);
    for (schema->field_count = 0; schema->field_count < MOST_COLUMNS && design->columns[schema->field_count].name;) {
        uint32_t i = schema->field_count++;
        schema->fields[i] = (struct field){i + 1, .name = design->columns[i].name, .type = {design->columns[i].kind}};
        ARRAY_PUSH(page.relation.columns,
                   (struct sql_column){design->columns[i].name, .time_digits = FULL_TIME_DIGITS, .id = i + 1});
    }
    for (; schema->key_count < design->key_count; schema->key_count++)
        schema->key[schema->key_count] = schema->key_count;
    page.rows = batch_create(schema);
    page.picks = pick_fields(&page.relation, schema);
    struct arena *arena = &page.relation.arena;
    page.of_task = arena_format(arena, "task = %s",
                                target->dialect->quote_text(arena, target->config->task ? target->config->task : ""));
    schema_release(schema);
    return page;
}

static void page_close(struct page *page)
{
    batch_destroy(page->rows);
    free(page->picks.items);
    relation_free(&page->relation);
}

static void page_add(struct page *page, const char *const *texts)
{
    batch_add_row(page->rows, OP_INSERT, 0);
    for (uint32_t i = 0; i < page->rows->schema->field_count; i++)
        column_put_bytes(&page->rows->columns[i], bytes_of_text(texts[i] ? texts[i] : ""));
}

static bool page_insert(struct page *page, struct link *link, struct error *err)
{
    struct row_set set = {link, &page->relation, page->picks, page->rows, all_rows(page->rows)};
    bool ok = rows_insert(set, false, NULL, err);
    free(set.rows.items);
    return ok;
}

/* By the first `columns`. Empties the page. */
static bool page_delete(struct page *page, struct link *link, size_t columns, struct error *err)
{
    struct row_set set = {link, &page->relation, {page->picks.items, columns}, page->rows, all_rows(page->rows)};
    bool ok = rows_delete(set, err);
    free(set.rows.items);
    batch_clear(page->rows);
    return ok;
}

static bool collect(void *rows, const struct batch *batch, struct error *err)
{
    (void)err;
    batch_append(rows, batch, 0, batch->rows);
    return true;
}

static bool find_books(struct link *link, const struct page *page, struct error *err)
{
    struct relation last;
    bool ok = relation_inspect(&last, link, page->relation.space, TARGET_WORK_PREFIX "tasks", err);
    link->sees_books = last.exists;
    relation_free(&last);
    return ok;
}

/* Before the first claim there are no tables, and so no rows. */
static bool page_read(struct page *page, struct link *link, const char *condition, struct error *err)
{
    struct reading reading = {page->rows->schema, page->picks, {collect, page->rows}};
    return (link->sees_books || find_books(link, page, err)) &&
           (!link->sees_books || rows_read(link, &page->relation, condition, reading, err));
}

static char *page_text(const struct page *page, uint32_t row, uint32_t column, struct arena *arena)
{
    return arena_copy(arena, column_bytes(&page->rows->columns[column], row));
}

static bool create_book(struct target *target, enum book book, struct error *err)
{
    const struct dialect *dialect = target->dialect;
    struct page page = page_open(target, book);
    const struct schema *schema = page.rows->schema;
    struct arena *arena = &page.relation.arena;
    struct buffer columns = {0};
    for (uint32_t i = 0; i < schema->field_count; i++) {
        enum type_kind kind = schema->fields[i].type.kind;
        const char *type = !schema_is_key(schema, i) || kind == TYPE_INT
                               ? dialect->type_for(arena, schema, i, false, false)
                           : kind == TYPE_STRING ? "varchar(200)"
                                                 : dialect->key_bytes_type;
        buffer_printf(&columns, "%s %s NOT NULL, ", dialect->quote(arena, schema->fields[i].name), type);
    }
    bool ok =
        link_run(&target->side, err, "CREATE TABLE IF NOT EXISTS %s (%sPRIMARY KEY (%s))%s", page.relation.quoted,
                 buffer_text(&columns), pick_names(dialect, (pick_list){page.picks.items, schema->key_count}, arena),
                 target->side.table_options);
    buffer_free(&columns);
    page_close(&page);
    /* Another task is making it at this moment. */
    err->kind = ok || target->side.refusal != REFUSAL_VALUE ? err->kind : ERROR_CONFLICT;
    return ok;
}

static bool create_books(struct target *target, struct error *err)
{
    struct link *side = &target->side;
    bool ok = side->sees_books || link_make_space(side, target->own_space, err);
    for (enum book book = 0; ok && !side->sees_books && book < BOOK_COUNT; book++)
        ok = create_book(target, book, err);
    return ok || error_wrap(err, "making the bookkeeping tables in %s", target->own_space);
}

/* ---- Tasks ---- */

struct standing {
    int64_t epoch, version; /* 0 if it has no record */
};

static bool read_standing(const struct target *target, struct link *link, bool locks, struct standing *standing,
                          struct error *err)
{
    struct page page = page_open(target, BOOK_TASKS);
    bool ok = page_read(&page, link,
                        arena_format(&page.relation.arena, "%s%s", page.of_task, locks ? " FOR UPDATE" : ""), err);
    const struct column *columns = page.rows->columns;
    *standing = page.rows->rows ? (struct standing){column_i64(&columns[2], 0), column_i64(&columns[3], 0)}
                                : (struct standing){0};
    if (ok && page.rows->rows && column_i32(&columns[1], 0) > FORMAT_VERSION)
        ok = error_set(err, ERROR_FAILED, "the task %s was written by a later version of Calve. Run that version",
                       target->config->task);
    page_close(&page);
    return ok;
}

static bool check_epoch(const struct target *target, struct standing standing, struct error *err)
{
    return standing.epoch == target->epoch ||
           error_set(err, target->claimed ? ERROR_FENCED : ERROR_CONFLICT, "another process has taken over the task %s",
                     target->config->task);
}

bool record_check_owner(const struct target *target, struct link *link, struct error *err)
{
    struct standing standing;
    return read_standing(target, link, false, &standing, err) && check_epoch(target, standing, err);
}

static bool check_unchanged(const struct target *target, struct link *link, bool locks, struct error *err)
{
    struct standing standing;
    return read_standing(target, link, locks, &standing, err) && check_epoch(target, standing, err) &&
           (standing.version == target->version ||
            error_set(err, ERROR_CONFLICT, "another process has changed the record of the task %s",
                      target->config->task));
}

static bool put_entries(const struct target *target, struct link *link, struct entry_list entries, struct error *err)
{
    struct page page = page_open(target, BOOK_ENTRIES);
    struct map latest = {0};
    for (const struct entry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (!map_put(&latest, bytes_of_text(entry->key), (void *)entry))
            page_add(&page, (const char *[MOST_COLUMNS]){target->config->task, entry->key});
    bool ok = page_delete(&page, link, 2, err);
    for (const struct entry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (entry->value && map_get(&latest, bytes_of_text(entry->key)) == entry)
            page_add(&page, (const char *[MOST_COLUMNS]){target->config->task, entry->key, entry->value});
    ok = ok && page_insert(&page, link, err);
    map_free(&latest);
    page_close(&page);
    return ok;
}

static bool advance(const struct target *target, struct link *link, int64_t epoch, struct entry_list entries,
                    struct error *err)
{
    struct page page = page_open(target, BOOK_TASKS);
    const char *table = page.relation.quoted;
    bool ok = check_unchanged(target, link, true, err) &&
              (target->version ? link_run(link, err, "UPDATE %s SET epoch = %lld, version = version + 1 WHERE %s",
                                          table, (long long)epoch, page.of_task)
                               : link_run(link, err, "INSERT INTO %s VALUES (%s, %d, %lld, 1)", table,
                                          target->dialect->quote_text(&page.relation.arena, target->config->task),
                                          FORMAT_VERSION, (long long)epoch));
    if (!ok && link->refusal == REFUSAL_VALUE)
        error_format(err, ERROR_CONFLICT, "another process has just begun the task %s", target->config->task);
    page_close(&page);
    return ok && put_entries(target, link, entries, err);
}

bool record_advance(const struct target *target, struct link *link, struct entry_list entries, struct error *err)
{
    return advance(target, link, target->epoch, entries, err);
}

/* An owner that is frozen in its transaction would keep the claim waiting, so its sessions also end before that. */
bool sql_claim(struct target *target, struct entry_list entries, struct error *err)
{
    struct link *side = &target->side;
    uint32_t token = session_token(target);
    if (!session_side(target, err) || !create_books(target, err) || !check_unchanged(target, side, false, err) ||
        !target->dialect->evict(side, token, err) || !target->dialect->enlist(side, token, err) ||
        !link_run(side, err, "BEGIN") || !link_end(side, advance(target, side, target->epoch + 1, entries, err), err))
        return false;
    target->epoch++;
    target->version++;
    target->claimed = true;
    return target->dialect->evict(side, token, err) && settle_all(target, err);
}

bool sql_tasks(struct target *target, text_list *names, struct error *err)
{
    struct page page = page_open(target, BOOK_TASKS);
    bool ok = session_side(target, err) && page_read(&page, &target->side, "true ORDER BY task", err);
    for (uint32_t row = 0; ok && row < page.rows->rows; row++)
        ARRAY_PUSH(*names, text_copy(page_text(&page, row, 0, &page.relation.arena)));
    page_close(&page);
    return ok;
}

/* If a commit comes between the two reads, the version is the older one, and a claim on it fails. */
bool sql_load(struct target *target, struct arena *arena, struct entry_list *record, struct error *err)
{
    struct page page = page_open(target, BOOK_ENTRIES);
    struct standing standing;
    bool ok =
        session_side(target, err) && read_standing(target, &target->side, false, &standing, err) &&
        (!target->claimed || check_epoch(target, standing, err)) &&
        page_read(&page, &target->side, arena_format(&page.relation.arena, "%s ORDER BY name", page.of_task), err);
    if (ok && !target->claimed) {
        target->epoch = standing.epoch;
        target->version = standing.version;
    }
    struct entry *items = arena_alloc(arena, page.rows->rows, sizeof *items);
    for (uint32_t row = 0; row < page.rows->rows; row++)
        items[row] = (struct entry){page_text(&page, row, 1, arena), page_text(&page, row, 2, arena)};
    *record = (struct entry_list){items, page.rows->rows};
    page_close(&page);
    return ok;
}

/* ---- Parcels ---- */

static const char *of_parcel(const struct target *target, struct page *page, const char *name)
{
    struct arena *arena = &page->relation.arena;
    return arena_format(arena, "%s AND name = %s", page->of_task, target->dialect->quote_text(arena, name));
}

bool sql_parcel_remove(struct target *target, const char *name, struct error *err)
{
    struct page page = page_open(target, BOOK_PARCELS);
    bool ok = session_side(target, err) && link_run(&target->side, err, "DELETE FROM %s WHERE %s", page.relation.quoted,
                                                    of_parcel(target, &page, name));
    page_close(&page);
    return ok;
}

bool sql_parcel_put(struct target *target, const char *name, struct bytes content, struct error *err)
{
    struct page page = page_open(target, BOOK_PARCELS);
    struct column *columns = page.rows->columns;
    for (size_t at = 0; at == 0 || at < content.size; at += PIECE_BYTES) {
        batch_add_row(page.rows, OP_INSERT, 0);
        column_put_bytes(&columns[0], bytes_of_text(target->config->task));
        column_put_bytes(&columns[1], bytes_of_text(name));
        column_put_i32(&columns[2], (int32_t)(at / PIECE_BYTES));
        column_put_bytes(&columns[3], at ? bytes_of(content.data + at, MIN(content.size - at, PIECE_BYTES))
                                         : bytes_of(content.data, MIN(content.size, PIECE_BYTES)));
    }
    struct link *side = &target->side;
    bool ok = session_side(target, err) && link_run(side, err, "BEGIN") &&
              link_end(side, sql_parcel_remove(target, name, err) && page_insert(&page, side, err), err);
    page_close(&page);
    return ok;
}

bool sql_parcel_get(struct target *target, const char *name, struct buffer *content, struct error *err)
{
    struct page page = page_open(target, BOOK_PARCELS);
    const char *condition = arena_format(&page.relation.arena, "%s ORDER BY piece", of_parcel(target, &page, name));
    bool ok = session_side(target, err) && page_read(&page, &target->side, condition, err) &&
              (page.rows->rows || error_set(err, ERROR_NOT_FOUND, "%s has no %s", page.relation.quoted, name));
    content->size = 0;
    buffer_append(content, page.rows->columns[3].heap.data, page.rows->columns[3].heap.size);
    page_close(&page);
    return ok;
}

bool sql_parcel_list(struct target *target, const char *folder, text_list *names, struct error *err)
{
    struct page page = page_open(target, BOOK_PARCELS);
    struct arena *arena = &page.relation.arena;
    const char *start = arena_format(arena, "%s/", folder);
    page.picks.count = 2;
    bool ok = session_side(target, err) &&
              page_read(&page, &target->side,
                        arena_format(arena, "%s AND piece = 0 AND left(name, %zu) = %s ORDER BY name", page.of_task,
                                     strlen(start), target->dialect->quote_text(arena, start)),
                        err);
    for (uint32_t row = 0; ok && row < page.rows->rows; row++)
        ARRAY_PUSH(*names, text_copy(page_text(&page, row, 1, arena)));
    page_close(&page);
    return ok;
}

/* ---- Owned tables ---- */

bool record_find_tables(struct target *target, const char *space, const char *name, struct arena *arena,
                        listed_list *found, struct error *err)
{
    struct page page = page_open(target, BOOK_TABLES);
    const char *condition =
        space ? arena_format(arena, "space = %s AND name = %s", target->dialect->quote_text(arena, space),
                             target->dialect->quote_text(arena, name))
              : "true ORDER BY space, name";
    bool ok = session_side(target, err) && page_read(&page, &target->side, condition, err);
    for (uint32_t row = 0; ok && row < page.rows->rows; row++) {
        const char *texts[MOST_COLUMNS];
        for (uint32_t i = 0; i < MOST_COLUMNS; i++)
            texts[i] = page_text(&page, row, i, arena);
        ARRAY_PUSH(*found, (struct listed){texts[0], texts[1], texts[2], texts[3], texts[4], texts[5]});
    }
    page_close(&page);
    return ok;
}

static void add_listed(struct page *page, listed_list list)
{
    for (const struct listed *at = list.items; at < list.items + list.count; at++)
        page_add(page, (const char *[]){at->space, at->name, at->task, at->mark, at->layout, at->chores});
}

bool record_put_tables(const struct target *target, struct link *link, listed_list gone, listed_list added,
                       struct error *err)
{
    struct page page = page_open(target, BOOK_TABLES);
    add_listed(&page, gone);
    bool ok = page_delete(&page, link, 3, err);
    add_listed(&page, added);
    ok = ok && page_insert(&page, link, err);
    if (!ok && link->refusal == REFUSAL_VALUE)
        error_format(err, ERROR_CONFLICT, "another task has just taken the name of a table");
    page_close(&page);
    return ok;
}
