#include "target/sql/stage.h"

#include "base/log.h"
#include "target/inplace/stage.h"
#include "target/sql/record.h"
#include "target/sql/session.h"

struct sql_shadow {
    struct shadow base;
    struct relation relation;
};

struct target_stage {
    struct inplace_stage base;
    const struct target_table *table;
    struct link *link; /* NULL until the first rows */
};

/* ---- Shadows ---- */

static char *purpose_of(const struct target_table *table, const struct schema *schema, struct bytes shard)
{
    char *columns = layout_columns(table, schema);
    char *purpose = shadow_purpose(schema, shard, columns);
    free(columns);
    return purpose;
}

static void drop_table(void *self, struct place place)
{
    struct link *link = self;
    struct relation relation;
    struct error err;
    relation_init(&relation, link->dialect, place.space, place.name);
    if (!link_run(link, &err, "DROP TABLE IF EXISTS %s", relation.quoted))
        log_warning("the unused table %s stays behind: %s", relation.quoted, err.message);
    relation_free(&relation);
}

bool stage_close_shadow(struct target *target, const struct share *share, const struct target_table *table)
{
    char *wanted = purpose_of(table, table->base.schema, bytes_of_text(""));
    bool is_whole = shadows_close(&target->shadows, share, wanted);
    free(wanted);
    return is_whole;
}

static void drop_on_side(void *self, struct place place)
{
    struct target *target = self;
    struct error ignored;
    if (session_side(target, &ignored))
        drop_table(&target->side, place);
}

void stage_drop_spent(struct target *target, const text_list *tokens)
{
    shadows_let_go(&target->shadows, tokens->items, tokens->count, (struct shadow_dropper){drop_on_side, target});
}

/* The transaction may have read it, for a step that is gone. */
void sql_stage_discard(struct target *target, const char *token)
{
    if (target->has_read_shadows)
        session_end(target, false, NULL);
    stage_drop_spent(target, &(text_list){(char *[]){(char *)token}, 1});
}

/* Its rows are committed, and it waits for its name. */
static bool has_chores(const listed_list *tables, const char *work_name)
{
    for (size_t i = 0; i < tables->count; i++)
        if (strstr(tables->items[i].chores, work_name))
            return true;
    return false;
}

/* All at once, since a table may have another name by now, or have left the record. */
bool sql_sweep(struct target *target, struct target_table *table, const text_list *tokens, struct error *err)
{
    (void)tokens;
    if (table)
        return true;
    struct arena arena = {0};
    struct texts found = {0};
    struct entry_list record;
    listed_list tables = {0};
    const char *query = target->dialect->tables_query(&arena, occupant_work_prefix(session_token(target), &arena));
    bool ok = session_side(target, err) && link_query(&target->side, &found, err, "%s", query) &&
              sql_load(target, &arena, &record, err) &&
              (!found.rows || record_find_tables(target, NULL, NULL, &arena, &tables, err));
    for (size_t i = 0; ok && i < found.rows; i++)
        if (!shadow_is_recorded(record, texts_at(&found, i, 1)) && !has_chores(&tables, texts_at(&found, i, 1)))
            drop_table(&target->side, (struct place){texts_at(&found, i, 0), texts_at(&found, i, 1)});
    free(tables.items);
    texts_free(&found);
    arena_free(&arena);
    return ok;
}

/* ---- Stages ---- */

struct target_stage *sql_stage_open(struct target_table *table)
{
    struct target_stage *stage = memory_zeroed(1, sizeof *stage);
    stage->table = table;
    return stage;
}

static void destroy_shadow(struct shadow *shadow)
{
    relation_free(&((struct sql_shadow *)shadow)->relation);
    free(shadow);
}

static struct shadow *make_shadow(void *self, struct error *err)
{
    const struct target_stage *stage = self;
    struct sql_shadow *shadow = memory_zeroed(1, sizeof *shadow);
    if (!layout_create(stage->table, stage->base.schema, stage->link, &shadow->relation, err)) {
        destroy_shadow(&shadow->base);
        return NULL;
    }
    shadow->base = (struct shadow){{shadow->relation.space, shadow->relation.name}, destroy_shadow};
    return &shadow->base;
}

/* Rows that an abandoned stage has committed do no harm, as no token names their chunk. */
static bool change_shadow(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    struct target *target = stage->table->target;
    if (!(stage->link ? link_run(stage->link, err, "COMMIT") : session_borrow(target, &stage->link, err)))
        return false;
    schema_release(stage->base.schema);
    stage->base.schema = schema_retain(batch->schema);
    char *purpose = purpose_of(stage->table, batch->schema, shadow_shard(batch, stage->table->base.shard_id));
    bool ok =
        shadows_join(&target->shadows, &stage->base.chunk, purpose, (struct shadow_maker){make_shadow, stage}, err);
    free(purpose);
    return ok && link_run(stage->link, err, "BEGIN");
}

bool sql_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    if (!batch->rows)
        return true;
    if (batch->schema != stage->base.schema && !change_shadow(stage, batch, err))
        return session_blame_table(stage->link, err);
    const struct relation *shadow = &((struct sql_shadow *)stage_shadow(&stage->base))->relation;
    batch_destroy(stage->base.refused);
    stage->base.refused = batch_create(batch->schema);
    char chunk[16];
    snprintf(chunk, sizeof chunk, "%d", stage->base.chunk.number);
    struct row_set set = {stage->link, shadow,          pick_fields(shadow, batch->schema),
                          batch,       all_rows(batch), {CHUNK_COLUMN, chunk}};
    bool ok = rows_insert(set, false, stage->base.refused, err) || session_blame_table(stage->link, err);
    free(set.picks.items);
    free(set.rows.items);
    return ok;
}

/* With no `token`, it is abandoned. */
static bool end_stage(struct target_stage *stage, char **token, struct error *err)
{
    struct target *target = stage->table->target;
    bool ok = (!stage->link || link_end(stage->link, token, err)) && token;
    stage_end(&stage->base, &target->shadows, ok ? token : NULL, (struct shadow_dropper){drop_table, stage->link});
    session_give_back(target, stage->link);
    free(stage);
    return ok;
}

bool sql_stage_seal(struct target_stage *stage, char **token, struct error *err)
{
    return end_stage(stage, token, err);
}

void sql_stage_abandon(struct target_stage *stage)
{
    end_stage(stage, NULL, NULL);
}
