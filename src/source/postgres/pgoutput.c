#include "source/postgres/pgoutput.h"

#include "base/clock.h"
#include "source/postgres/changes.h"

#define PENDING_BYTES (16 * MIB)

struct pgoutput {
    struct following following;
    struct position position;
    uint64_t end_at_start;
    int64_t commit_time_us;
    bool idle;

    bool in_transaction;
    uint32_t transaction;
    uint64_t commit_lsn, begun;

    bool cut_next, cut_later;
    uint64_t cut_lsn;
    uint64_t first_expected; /* no expectation is due before this LSN, but for those in `due` */
    ARRAY(uint64_t) due;     /* tags */

    struct relation *recent;    /* spares most rows the map */
    struct relation *described; /* by the last message, if that was a Relation message */
    struct bytes stalled;       /* a change that waits for an answer; empty if none does */
    enum step_kind question;
    struct step asked;

    struct tuples tuples;
};

static struct relation *find_relation(struct pgoutput *output, uint32_t oid)
{
    if (!output->recent || output->recent->oid != oid)
        output->recent = following_relation(&output->following, oid);
    return output->recent;
}

static struct followed *find_tag(const struct pgoutput *output, uint64_t tag)
{
    return map_get(&output->following.table_by_tag, MAP_KEY(tag));
}

/* Whether the table wants the changes of the current transaction. */
static bool takes(const struct pgoutput *output, const struct followed *table)
{
    return output->begun > table->begun && output->commit_lsn >= table->after;
}

static void flush_all(struct pgoutput *output)
{
    for (size_t i = 0; i < output->following.tables.count; i++)
        following_flush(&output->following, output->following.tables.items[i]);
}

/* ---- Commands ---- */

void pgoutput_follow(struct pgoutput *output, const struct schema *table, const struct follow *how)
{
    struct followed *followed = following_add(&output->following, table, how->tag);
    if (followed) {
        followed->old_rows = how->old_rows;
        followed->after = position_parse(how->after).lsn;
        followed->begun = output->begun;
    }
}

void pgoutput_unfollow(struct pgoutput *output, uint64_t tag)
{
    struct followed *table = find_tag(output, tag);
    if (table)
        following_remove(&output->following, table);
}

/* An earlier expectation stays: it is met first, and its event then stands for this one's too. */
void pgoutput_expect(struct pgoutput *output, uint64_t tag, const struct schema *known, const struct schema *now,
                     const char *by)
{
    struct followed *table = find_tag(output, tag);
    if (!table || table->definition.schema != known || table->expected.pending)
        return;
    table->expected = (struct expectation){true, position_parse(by).lsn, now ? schema_retain(now) : NULL};
    output->first_expected = MIN(output->first_expected, table->expected.by);
}

bool pgoutput_holds_rows(const struct pgoutput *output)
{
    return output->following.pending_bytes;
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

void pgoutput_advance(struct pgoutput *output, uint64_t lsn, bool idle)
{
    if (output->in_transaction)
        return;
    output->position.lsn = MAX(output->position.lsn, lsn);
    output->idle |= idle && lsn >= output->end_at_start;
}

/* ---- Changes ---- */

/* Returns false. */
static bool ask(struct pgoutput *output, enum step_kind kind, struct followed *table, struct relation *relation)
{
    if (table)
        following_flush(&output->following, table);
    output->question = kind;
    output->asked = (struct step){.table = table, .relation = relation, .transaction = output->transaction};
    return false;
}

/* Even a description that fits is examined once: a column that is dropped and added again leaves it as it was. */
static bool is_bound(struct pgoutput *output, struct followed *table, struct relation *relation)
{
    struct claim *claim = relation_claim(relation, table);
    return (claim && claim->examined && claim_bind(claim, relation)) || ask(output, STEP_EXAMINE, table, relation);
}

/* A relation that no table claims may be a new partition. */
static bool is_foreign(struct pgoutput *output, struct relation *relation)
{
    if (!output->following.partitioned)
        return true;
    if (!relation->root_known)
        return ask(output, STEP_ROOT, NULL, relation);
    uint64_t root = relation->root;
    struct followed *table = root ? map_get(&output->following.table_by_oid, MAP_KEY(root)) : NULL;
    return !table || !takes(output, table) || ask(output, STEP_EXAMINE, table, relation);
}

/* A change that is published through a root comes after descriptions of the root and, last, of its real partition. */
static bool is_ready(struct pgoutput *output, struct relation *relation)
{
    if (!relation->claims.count)
        return is_foreign(output, relation);
    for (size_t i = 0; i < relation->claims.count; i++) {
        const struct claim *claim = &relation->claims.items[i];
        if (!takes(output, claim->table))
            continue;
        if (UNLIKELY(!claim->fields) && !is_bound(output, claim->table, relation))
            return false;
        if (!claim->leaf && output->described && !is_bound(output, claim->table, output->described))
            return false;
    }
    return true;
}

/* Under REPLICA IDENTITY FULL, nothing else in the log shows that a key was dropped. */
static bool lose_key(struct pgoutput *output, struct claim *claim, const struct relation *relation)
{
    following_flush(&output->following, claim->table);
    struct definition keyless;
    struct schema *schema = definition_copy(&keyless, &claim->table->definition);
    while (schema->key_count)
        schema->fields[schema->key[--schema->key_count]].required = false;
    definition_seal(&keyless);
    struct verdict verdict = {.effect = ROWS_REWRITTEN, .reason = "its key was dropped"};
    following_change(&output->following, claim->table, &keyless, verdict, NULL);
    return claim_bind(claim, relation);
}

static enum change_outcome add_rows(struct pgoutput *output, uint8_t action, const struct relation *relation,
                                    const struct claim *claim, struct cursor *in)
{
    struct decoder *decoder = &claim->table->decoder;
    size_t size_before = decoder->size;
    decoder->time_us = output->following.time_us;
    enum change_outcome outcome = change_add(&output->tuples, action, output->transaction, relation, claim, in);
    output->following.pending_bytes += decoder->size - size_before;
    return outcome;
}

/* Returns whether the message is well formed. */
static bool give_change(struct pgoutput *output, uint8_t action, const struct relation *relation, struct claim *claim,
                        struct cursor message)
{
    struct following *following = &output->following;
    struct followed *table = claim->table;
    struct cursor in = message;
    table->examinations = 0;
    enum change_outcome outcome = add_rows(output, action, relation, claim, &in);
    if (outcome == CHANGE_NULL_KEY && lose_key(output, claim, relation)) {
        in = message;
        outcome = add_rows(output, action, relation, claim, &in);
    }
    if (outcome == CHANGE_OTHER_FORM)
        following_end(following, table, EVENT_STALE, "a type gained or lost its binary form");
    else if (outcome != CHANGE_ADDED)
        following_end(following, table, EVENT_STALE, "the log holds a change without the key or the values of its row");
    else if (!in.failed && decoder_is_full(&table->decoder))
        following_flush(following, table);
    return !in.failed;
}

/* Returns false if the change must wait. Claims are taken from the last, because a table that ends gives up its own. */
static bool read_change(struct pgoutput *output, uint8_t action, struct cursor *in)
{
    struct relation *relation = find_relation(output, cursor_be32(in));
    if (!relation->description.name)
        cursor_fail(in);
    if (in->failed)
        return true;
    if (!is_ready(output, relation))
        return false;
    for (size_t i = relation->claims.count; i--;) {
        struct claim *claim = &relation->claims.items[i];
        if (takes(output, claim->table) && !give_change(output, action, relation, claim, *in))
            in->failed = true;
    }
    if (output->following.pending_bytes >= PENDING_BYTES)
        flush_all(output);
    return true;
}

/* ---- Other messages ---- */

static void give_truncate(struct pgoutput *output, struct followed *table)
{
    struct following *following = &output->following;
    id_list leaves = {0};
    table_state_leaves(&table->definition.state, &leaves);
    if (table->truncated < leaves.count) {
        following_restate(following, table, ROWS_DROPPED, "a partition was truncated");
    } else {
        following_flush(following, table);
        struct event event = {.kind = EVENT_TRUNCATE,
                              .tag = table->tag,
                              .transaction = output->transaction,
                              .time_us = following->time_us};
        ARRAY_PUSH(following->queue, (struct queued){event, table});
    }
    table->truncated = 0;
    free(leaves.items);
}

/* A partitioned table is listed as its root or as its leaves, depending on the publication. */
static void read_truncate(struct pgoutput *output, struct cursor *in)
{
    size_t count = cursor_be32(in);
    cursor_u8(in); /* CASCADE and RESTART IDENTITY */
    struct bytes oids = cursor_bytes(in, count * 4);
    ARRAY(struct followed *) tables = {0};
    for (size_t at = 0; at < oids.size; at += 4) {
        const struct relation *relation = find_relation(output, load_be32(oids.data + at));
        for (size_t i = 0; i < relation->claims.count; i++) {
            struct followed *table = relation->claims.items[i].table;
            if (!takes(output, table))
                continue;
            if (!table->truncated)
                ARRAY_PUSH(tables, table);
            bool is_root = relation->oid == table->definition.schema->table;
            table->truncated += is_root ? table->definition.state.relations.count : 1;
        }
    }
    for (size_t i = 0; i < tables.count; i++)
        give_truncate(output, tables.items[i]);
    free(tables.items);
}

static struct relation *read_relation(struct pgoutput *output, struct cursor *in)
{
    struct relation *relation = find_relation(output, cursor_be32(in));
    description_read(&relation->description, in);
    relation->described_by = output->transaction;
    relation->gone_by = 0;
    relation->root_known = false;
    for (size_t i = 0; i < relation->claims.count; i++) {
        struct claim *claim = &relation->claims.items[i];
        free(claim->fields);
        *claim = (struct claim){claim->table, claim->leaf};
    }
    return relation;
}

static void read_begin(struct pgoutput *output, struct cursor *in)
{
    output->commit_lsn = cursor_be64(in);
    output->following.time_us = (int64_t)(cursor_be64(in) + PG_EPOCH_US);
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
    output->following.time_us = 0;
    output->in_transaction = false;
    output->position.lsn = MAX(output->position.lsn, end);
}

bool pgoutput_read(struct pgoutput *output, struct bytes message, struct error *err)
{
    struct cursor in = cursor_over(message);
    uint8_t kind = cursor_u8(&in);
    struct relation *described = NULL;
    /* A logical message only serves to make its transaction arrive. */
    if (kind != 'M' && output->in_transaction == (kind == 'B'))
        return error_set(err, ERROR_FAILED, "PostgreSQL sent a change message of type 0x%02X out of order", kind);
    switch (kind) {
    case 'I':
    case 'U':
    case 'D':
        if (read_change(output, kind, &in))
            break;
        output->stalled = message;
        return true;
    case 'B':
        read_begin(output, &in);
        break;
    case 'C':
        read_commit(output, &in);
        break;
    case 'R':
        described = read_relation(output, &in);
        break;
    case 'T':
        read_truncate(output, &in);
        break;
    case 'M':
    case 'O': /* the origin of a replicated transaction */
    case 'Y': /* the name of a type */
        break;
    default:
        cursor_fail(&in);
    }
    output->described = described;
    return !in.failed ||
           error_set(err, ERROR_FAILED, "PostgreSQL sent a malformed change message of type 0x%02X", kind);
}

/* ---- Between transactions ---- */

static bool is_due(const struct pgoutput *output, const struct followed *table)
{
    return table && table->expected.pending && table->expected.by <= output->position.lsn;
}

static void gather_due(struct pgoutput *output)
{
    output->first_expected = UINT64_MAX;
    for (size_t i = 0; i < output->following.tables.count; i++) {
        const struct followed *table = output->following.tables.items[i];
        if (is_due(output, table))
            ARRAY_PUSH(output->due, table->tag);
        else if (table->expected.pending)
            output->first_expected = MIN(output->first_expected, table->expected.by);
    }
}

static bool ask_for_expected(struct pgoutput *output)
{
    if (output->first_expected <= output->position.lsn)
        gather_due(output);
    for (; output->due.count; output->due.count--) {
        struct followed *table = find_tag(output, output->due.items[output->due.count - 1]);
        if (is_due(output, table))
            return !ask(output, STEP_EXPECTED, table, NULL);
    }
    return false;
}

/* A checkpoint must not hold rows whose columns were only guessed. */
static void cut_if_due(struct pgoutput *output)
{
    struct following *following = &output->following;
    bool reached = output->cut_later && output->position.lsn >= output->cut_lsn;
    if (!reached && !output->cut_next)
        return;
    output->cut_next = false;
    output->cut_later &= !reached;
    flush_all(output);
    for (size_t i = 0; i < following->tables.count; i++)
        if (rivals_live(&following->tables.items[i]->rivals))
            following_restate(following, following->tables.items[i], ROWS_REWRITTEN, RIVALS_REASON);
    following_forget_gone(following, output->position.lsn);
    output->recent = output->described = NULL;
    struct event boundary = {.kind = EVENT_BOUNDARY,
                             .text = position_text(output->position),
                             .behind_us = output->idle ? 0 : output->commit_time_us};
    ARRAY_PUSH(following->queue, (struct queued){boundary});
}

/* Goes on with what does not need a new message, and may ask a question. */
static bool resume(struct pgoutput *output, struct error *err)
{
    struct bytes message = output->stalled;
    output->question = STEP_HUNGRY;
    output->stalled.size = 0;
    if (message.size)
        return pgoutput_read(output, message, err);
    if (!output->in_transaction && !ask_for_expected(output))
        cut_if_due(output);
    return true;
}

enum step_kind pgoutput_step(struct pgoutput *output, struct step *step, struct error *err)
{
    struct following *following = &output->following;
    if (output->in_transaction && !output->stalled.size && !following->queue.count)
        return STEP_HUNGRY;
    struct queued next;
    if (!following_next(following, &next)) {
        if (!resume(output, err))
            return STEP_FAILED;
        if (!following_next(following, &next)) {
            *step = output->asked;
            step->following = following;
            return output->question;
        }
    }
    *step = (struct step){next.event, following, next.table};
    return STEP_EVENT;
}

struct pgoutput *pgoutput_create(struct position from, uint64_t end)
{
    struct pgoutput *output = memory_zeroed(1, sizeof *output);
    output->position = from;
    output->end_at_start = end;
    output->idle = from.lsn >= end;
    output->commit_time_us = clock_wall_us();
    output->first_expected = UINT64_MAX;
    return output;
}

void pgoutput_destroy(struct pgoutput *output)
{
    if (!output)
        return;
    following_free(&output->following);
    free(output->due.items);
    free(output);
}
