#include "target/sql/stage.h"

#include "base/log.h"
#include "target/sql/session.h"

struct target_stage {
    const struct target_table *table;
    struct link *link; /* NULL until the first rows */
    int32_t chunk;
    const struct schema *schema;    /* of the last rows */
    ARRAY(struct shadow *) shadows; /* the last is for those */
    struct batch *refused;
};

/* ---- Tokens ---- */

static void add_piece(struct shares *shares, const char *space, const char *name, int chunk)
{
    struct share *share = shares->all.items;
    for (size_t i = 0; i < shares->all.count && !text_equal(share->place.name, name); i++)
        share++;
    if (!share || share == shares->all.items + shares->all.count) {
        ARRAY_PUSH(shares->all, (struct share){{arena_text(&shares->arena, space), arena_text(&shares->arena, name)}});
        share = &shares->all.items[shares->all.count - 1];
    }
    buffer_printf(&share->chunks, "%s%d", share->count++ ? "," : "", chunk);
}

bool shares_add(struct shares *shares, char *const *tokens, size_t count, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *pieces = json_loads(tokens[i], 0, NULL);
        ok = json_is_array(pieces);
        for (size_t k = 0; ok && k < json_array_size(pieces); k++) {
            const char *space, *name;
            int chunk;
            ok = json_unpack(json_array_get(pieces, k), "[ssi]", &space, &name, &chunk) == 0 &&
                 text_starts_with(name, TARGET_WORK_PREFIX "work_");
            if (ok)
                add_piece(shares, space, name, chunk);
        }
        json_decref(pieces);
    }
    return ok || error_set(err, ERROR_STALE, "the record of a copied chunk is damaged");
}

void shares_free(struct shares *shares)
{
    for (size_t i = 0; i < shares->all.count; i++)
        buffer_free(&shares->all.items[i].chunks);
    free(shares->all.items);
    arena_free(&shares->arena);
}

/* ---- Shadows ---- */

/* Each shard has shadows of its own, so that publishing one does not read the others' rows. */
static char *purpose_of(const struct target_table *table, const struct schema *schema, struct bytes shard)
{
    char *columns = layout_columns(table, schema);
    char *purpose = text_format("%llu %zu:%s%s %.*s %s", (unsigned long long)schema->table, strlen(schema->space),
                                schema->space, schema->name, (int)shard.size, shard.data, columns);
    free(columns);
    return purpose;
}

static void drop_table(struct link *link, struct place place)
{
    struct relation relation;
    struct error err;
    relation_init(&relation, link->dialect, place.space, place.name);
    if (!link_run(link, &err, "DROP TABLE IF EXISTS %s", relation.quoted))
        log_warning("the unused table %s stays behind: %s", relation.quoted, err.message);
    relation_free(&relation);
}

/* With the lock. The count of shadows if this handle has not made it. */
static size_t find_shadow(const struct target *target, const char *name)
{
    size_t at = 0;
    while (at < target->shadows.count && !text_equal(target->shadows.items[at]->relation.name, name))
        at++;
    return at;
}

/* Takes `users` from it. Returns whether it is of no more use, as is one that an earlier owner made. */
static bool leave_shadow(struct target *target, const char *name, unsigned users)
{
    pthread_mutex_lock(&target->pool_lock);
    size_t at = find_shadow(target, name);
    struct shadow *shadow = at < target->shadows.count ? target->shadows.items[at] : NULL;
    bool is_unused = !shadow || (shadow->users -= MIN(users, shadow->users)) == 0;
    if (shadow && is_unused) {
        target->shadows.items[at] = target->shadows.items[--target->shadows.count];
        relation_free(&shadow->relation);
        free(shadow->purpose);
        free(shadow);
    }
    pthread_mutex_unlock(&target->pool_lock);
    return is_unused;
}

bool stage_close_shadow(struct target *target, const struct share *share, const struct target_table *table)
{
    char *wanted = purpose_of(table, table->schema, bytes_of_text(""));
    pthread_mutex_lock(&target->pool_lock);
    size_t at = find_shadow(target, share->place.name);
    struct shadow *shadow = at < target->shadows.count ? target->shadows.items[at] : NULL;
    bool is_whole = shadow && text_equal(shadow->purpose, wanted) && shadow->chunks == share->count;
    if (shadow)
        text_replace(&shadow->purpose, NULL);
    pthread_mutex_unlock(&target->pool_lock);
    free(wanted);
    return is_whole;
}

static void let_go(struct target *target, char *const *tokens, size_t count)
{
    struct shares shares = {0};
    struct error ignored;
    shares_add(&shares, tokens, count, &ignored);
    for (const struct share *share = shares.all.items; share < shares.all.items + shares.all.count; share++)
        if (leave_shadow(target, share->place.name, share->count) && session_side(target, &ignored))
            drop_table(&target->side, share->place);
    shares_free(&shares);
}

void stage_drop_spent(struct target *target, const text_list *tokens)
{
    let_go(target, tokens->items, tokens->count);
}

/* The transaction may have read it, for a step that is gone. */
void sql_stage_discard(struct target *target, const char *token)
{
    if (target->has_read_shadows)
        session_end(target, false, NULL);
    let_go(target, (char *const[]){(char *)token}, 1);
}

bool sql_sweep(struct target *target, struct target_table *table, const text_list *tokens, struct error *err)
{
    if (!table)
        return true;
    struct shares kept = {0};
    const char *prefix = layout_work_prefix(target, table->schema, &kept.arena);
    const char *query = target->dialect->tables_query(&kept.arena, layout_work_prefix(target, NULL, &kept.arena));
    bool ok = shares_add(&kept, tokens->items, tokens->count, err) && session_side(target, err) &&
              (target->has_leftovers || link_query(&target->side, &target->leftovers, err, "%s", query));
    target->has_leftovers |= ok;
    for (size_t i = 0; ok && i < target->leftovers.rows; i++) {
        struct place place = {texts_at(&target->leftovers, i, 0), texts_at(&target->leftovers, i, 1)};
        bool stays = !text_starts_with(place.name, prefix);
        for (size_t k = 0; k < kept.all.count; k++)
            stays = stays || text_equal(kept.all.items[k].place.name, place.name);
        if (!stays)
            drop_table(&target->side, place);
    }
    shares_free(&kept);
    return ok;
}

/* ---- Stages ---- */

struct target_stage *sql_stage_open(struct target_table *table)
{
    struct target_stage *stage = memory_zeroed(1, sizeof *stage);
    stage->table = table;
    return stage;
}

static bool find_or_make_shadow(struct target_stage *stage, const struct batch *batch, struct shadow **found,
                                struct error *err)
{
    struct target *target = stage->table->target;
    uint32_t shard_id = stage->table->shard_id;
    const struct column *shards = &batch->columns[schema_find_id(batch->schema, shard_id, 0)];
    char *purpose = purpose_of(stage->table, batch->schema, shard_id ? column_bytes(shards, 0) : bytes_of_text(""));
    for (size_t i = target->shadows.count; i-- > 0;) {
        if (text_equal((*found = target->shadows.items[i])->purpose, purpose)) {
            free(purpose);
            return true;
        }
    }
    struct shadow *shadow = *found = memory_zeroed(1, sizeof *shadow);
    if (!layout_create(stage->table, batch->schema, stage->link, &shadow->relation, err)) {
        relation_free(&shadow->relation);
        free(shadow);
        free(purpose);
        return false;
    }
    shadow->purpose = purpose;
    ARRAY_PUSH(target->shadows, shadow);
    return true;
}

/* Rows that an abandoned stage has committed do no harm, as no token names their chunk. */
static bool change_shadow(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    struct target *target = stage->table->target;
    if (!(stage->link ? link_run(stage->link, err, "COMMIT") : session_borrow(target, &stage->link, err)))
        return false;
    struct shadow *shadow;
    pthread_mutex_lock(&target->pool_lock);
    bool ok = find_or_make_shadow(stage, batch, &shadow, err);
    if (ok && (!stage->shadows.count || stage->shadows.items[stage->shadows.count - 1] != shadow)) {
        stage->chunk = stage->chunk ? stage->chunk : ++target->last_chunk;
        shadow->users++;
        shadow->chunks++;
        ARRAY_PUSH(stage->shadows, shadow);
    }
    pthread_mutex_unlock(&target->pool_lock);
    schema_release(stage->schema);
    stage->schema = schema_retain(batch->schema);
    return ok && link_run(stage->link, err, "BEGIN");
}

bool sql_stage_write(struct target_stage *stage, const struct batch *batch, struct error *err)
{
    if (!batch->rows)
        return true;
    if (batch->schema != stage->schema && !change_shadow(stage, batch, err))
        return session_blame_table(stage->link, err);
    const struct relation *shadow = &stage->shadows.items[stage->shadows.count - 1]->relation;
    batch_destroy(stage->refused);
    stage->refused = batch_create(batch->schema);
    char chunk[16];
    snprintf(chunk, sizeof chunk, "%d", stage->chunk);
    struct row_set set = {stage->link, shadow,          pick_fields(shadow, batch->schema),
                          batch,       all_rows(batch), {CHUNK_COLUMN, chunk}};
    bool ok = rows_insert(set, false, stage->refused, err) || session_blame_table(stage->link, err);
    free(set.picks.items);
    free(set.rows.items);
    return ok;
}

struct batch *sql_stage_refused(struct target_stage *stage)
{
    struct batch *refused = stage->refused && stage->refused->rows ? stage->refused : NULL;
    stage->refused = refused ? NULL : stage->refused;
    return refused;
}

/* With no `token`, it is abandoned. */
static bool end_stage(struct target_stage *stage, char **token, struct error *err)
{
    struct target *target = stage->table->target;
    bool ok = (!stage->link || link_end(stage->link, token, err)) && token;
    json_t *pieces = json_array();
    for (size_t i = 0; stage->link && i < stage->shadows.count; i++) {
        const struct relation *shadow = &stage->shadows.items[i]->relation;
        json_t *piece = json_pack("[ssi]", shadow->space, shadow->name, stage->chunk);
        struct place place = {json_string_value(json_array_get(piece, 0)), json_string_value(json_array_get(piece, 1))};
        json_array_append_new(pieces, piece);
        if (!ok && leave_shadow(target, place.name, 1) && stage->link->is_open)
            drop_table(stage->link, place);
    }
    if (ok)
        *token = json_dumps(pieces, JSON_COMPACT);
    json_decref(pieces);
    session_give_back(target, stage->link);
    schema_release(stage->schema);
    batch_destroy(stage->refused);
    free(stage->shadows.items);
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
