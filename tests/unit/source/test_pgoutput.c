#include "check.h"

#include "model/print.h"
#include "source/postgres/pgoutput.h"
#include "wire.h"

#define TABLE 100

static const struct wire_column columns[] = {{"k", 25, -1}, {"v", 25, -1}};
static const struct wire_column swapped[] = {{"v", 25, -1}, {"k", 25, -1}};
static const struct wire_column retyped[] = {{"k", 25, -1}, {"v", 17, -1}};

static const struct wire_column renamed[] = {{"k", 25, -1}, {"w", 25, -1}};

struct fixture {
    struct pgoutput *output;
    struct schema *table;
    const struct schema *catalog; /* the table as it is by now, or NULL */
    struct buffer events;
    uint32_t transaction;
    bool refused;
};

static const uint8_t letters[] = {[OP_INSERT] = 'I', [OP_BEFORE] = 'B', [OP_UPDATE] = 'U', [OP_DELETE] = 'D'};

static void describe_rows(struct buffer *out, const struct batch *batch)
{
    for (uint32_t row = 0; row < batch->rows; row++) {
        buffer_u8(out, letters[batch->ops[row]]);
        for (uint32_t i = 0; i < batch->schema->field_count; i++) {
            buffer_puts(out, (const char *[]){"", "-", "?"}[batch->columns[i].cells[row]]);
            print_cell(out, &batch->columns[i], row);
        }
        buffer_u8(out, ' ');
    }
}

static void describe_event(struct buffer *out, const struct event *event)
{
    if (event->kind == EVENT_ROWS) {
        describe_rows(out, event->batch);
    } else if (event->kind == EVENT_BOUNDARY) {
        buffer_printf(out, "@%s ", event->text);
    } else if (event->kind == EVENT_SCHEMA) {
        buffer_puts(out, (const char *[]){"kept", "dropped", "rewritten"}[event->effect]);
        for (uint32_t i = 0; i < event->schema->field_count; i++)
            buffer_printf(out, ":%s%u%s", event->schema->fields[i].name, event->schema->fields[i].id,
                          schema_is_key(event->schema, i) ? "*" : "");
        buffer_u8(out, ' ');
    } else {
        buffer_puts(out, event->kind == EVENT_STALE ? "stale " : event->kind == EVENT_DROP ? "drop " : "truncate ");
    }
}

static void collect(struct fixture *self)
{
    struct error err;
    struct step step;
    for (enum step_kind kind; !self->refused && (kind = pgoutput_step(self->output, &step, &err)) != STEP_HUNGRY;) {
        self->refused = kind == STEP_FAILED;
        if (kind == STEP_EVENT) {
            describe_event(&self->events, &step.event);
            event_free(&step.event);
        } else if (!self->refused) {
            wire_answer(kind, &step, self->catalog, kind == STEP_ROOT && step.relation->oid == TABLE + 3 ? TABLE : 0);
        }
    }
}

/* A tuple has a character for each column: - is NULL, ? is unchanged, and any other is the value. */
static const char *append_tuple(struct buffer *out, char part, const char *cells)
{
    buffer_u8(out, (uint8_t)part);
    wire_number(out, 2, 2);
    for (size_t i = 0; i < 2; i++) {
        buffer_u8(out, cells[i] == '-' ? 'n' : cells[i] == '?' ? 'u' : 'b');
        if (cells[i] != '-' && cells[i] != '?') {
            wire_number(out, 1, 4);
            buffer_u8(out, (uint8_t)cells[i]);
        }
    }
    return cells + 2;
}

/*
 * One word of a script. ( and ) begin and commit; transaction n commits at the LSN 0xn0 and ends at 0xn8. Rn describes
 * relation n, followed by d or f for the replica identity, or by n for none, s for swapped columns, t for another type,
 * w for another name. In, Un and Dn change it, with tuples after a colon. T lists relations. F and G follow, H with old
 * rows, and X unfollows; c and C cut. A sets the catalog: v is dropped and added again, w renamed, or - gone. E expects
 * that by the LSN 0x20. The catalog has relation 3 as a partition.
 */
static void build_message(struct fixture *self, const char *word, struct buffer *out)
{
    uint32_t oid = TABLE + (uint32_t)(word[1] - '0');
    switch (*word) {
    case '(':
        self->transaction++;
        wire_begin(out, self->transaction, self->transaction * 0x10);
        break;
    case ')':
        buffer_append(out, "C", 2);
        wire_number(out, self->transaction * 0x10, 8);
        wire_number(out, self->transaction * 0x10 + 8, 8);
        wire_number(out, 0, 8);
        break;
    case 'R':
        wire_relation(out, oid, word[2] == 'f' ? 'f' : 'd',
                      word[2] == 's'   ? swapped
                      : word[2] == 'w' ? renamed
                      : word[2] == 't' ? retyped
                                       : columns,
                      2,
                      word[2] == 'n'   ? 0
                      : word[2] == 's' ? 2
                                       : 1);
        break;
    case 'T':
        buffer_u8(out, 'T');
        wire_number(out, strcspn(word + 1, " "), 4);
        buffer_u8(out, 0);
        for (word++; *word > ' '; word++)
            wire_number(out, TABLE + (uint32_t)(*word - '0'), 4);
        break;
    default:
        buffer_u8(out, (uint8_t)*word);
        wire_number(out, oid, 4);
        const char *rest = append_tuple(out, *word == 'D' || word[5] == '>' ? 'O' : 'N', word + 3);
        if (*rest == '>')
            append_tuple(out, 'N', rest + 1);
    }
}

static void set_catalog(struct fixture *self, char change)
{
    struct error err;
    struct definition old = {0};
    struct definition now;
    assert_ok(definition_open(&old, self->table, &err));
    struct schema *schema = definition_copy(&now, &old);
    now.state.columns.items[1].version = 9;
    if (change == 'v')
        schema->fields[1].id = now.state.facts.last_column = 3;
    else
        schema->fields[1].name = "w";
    definition_seal(&now);
    schema_release(self->catalog);
    self->catalog = change == '-' ? NULL : schema_retain(schema);
    definition_free(&old);
    definition_free(&now);
}

static void play(struct fixture *self, const char *script)
{
    struct error err;
    for (const char *word = script; *word; word += strcspn(word, " "), word += *word == ' ') {
        struct buffer message = {0};
        if (*word >= 'F' && *word <= 'H') {
            pgoutput_follow(self->output, self->table,
                            &(struct follow){*word == 'G' ? "1:0/18" : "1:0/0", 5, *word == 'H'});
        } else if (*word == 'A') {
            set_catalog(self, word[1]);
        } else if (*word == 'E') {
            pgoutput_expect(self->output, 5, self->table, self->catalog, "1:0/20");
        } else if (*word == 'X') {
            pgoutput_unfollow(self->output, 5);
        } else if (*word == 'c' || *word == 'C') {
            pgoutput_cut(self->output, *word == 'c' ? NULL : "1:0/20");
        } else if (*word == 'k') {
            pgoutput_advance(self->output, 0x99, true);
        } else {
            build_message(self, word, &message);
            assert_ok(pgoutput_read(self->output, buffer_bytes(&message), &err));
        }
        collect(self);
        assert_false(self->refused);
        buffer_free(&message);
    }
}

static struct fixture start(uint32_t key_count, uint32_t partitions)
{
    struct schema *table = wire_table(TABLE, columns, 2, key_count, partitions);
    return (struct fixture){pgoutput_create((struct position){1, 1}, 1), table, schema_retain(table)};
}

static void stop(struct fixture *self)
{
    pgoutput_destroy(self->output);
    schema_release(self->table);
    schema_release(self->catalog);
    buffer_free(&self->events);
}

static void test_scripts(void **state)
{
    (void)state;
    static const struct {
        const char *why;
        uint32_t key_count, partitions;
        const char *script, *events;
    } cases[] = {
        {"batches span transactions", 1, 0, "F ( R0d I0:ax ) ( U0:ay D0:a- ) c", "Iax Uay Da- @1:0/28 "},
        {"an unchanged value is absent", 1, 0, "F ( R0d U0:a? ) c", "Ua? @1:0/18 "},
        {"a new key brings the old one", 1, 0, "F ( R0d U0:a->b? ) c", "Ba- Ub? @1:0/18 "},
        {"an unchanged key comes from the old row", 1, 0, "F ( R0d U0:a->?y ) c", "Uay @1:0/18 "},
        {"a full old row fills the new one", 1, 0, "F ( R0f U0:ax>a? D0:ax ) c", "Uax Da- @1:0/18 "},
        {"keyless rows are whole", 0, 0, "F ( R0f U0:ax>b? D0:b- ) c", "Bax Ubx Db- @1:0/18 "},
        {"a keyless update needs its old row", 0, 0, "F ( R0f U0:ax ) c", "stale @1:0/18 "},
        {"a new identity is the key", 0, 0, "F ( R0d I0:ax ) c", "rewritten:k1*:v2 Iax @1:0/18 "},
        {"whole old rows", 1, 0, "H ( R0f U0:a->ay D0:ay ) c", "Ba- Uay Day @1:0/18 "},
        {"old rows that are not logged", 1, 0, "H ( R0d U0:ay U0:a->ay U0:a->by D0:b- ) c",
         "Uay Uay Ba? Uby Db? @1:0/18 "},
        {"a NULL key in a whole row", 1, 0, "F ( R0f I0:ax I0:-x ) c", "Iax rewritten:k1:v2 I-x @1:0/18 "},
        {"a rename among rows", 1, 0, "F Aw ( R0d I0:ax R0w I0:bx ) c", "Iax kept:k1*:w2 Ibx @1:0/18 "},
        {"an expectation waits for its position", 1, 0, "F Aw E ( ) c ( ) c", "@1:0/18 kept:k1*:w2 @1:0/28 "},
        {"it comes before a boundary", 1, 0, "F Av E C ( ) ( )", "kept:k1*:v3 @1:0/28 "},
        {"an event voids it", 1, 0, "F Aw E ( R0w I0:ax ) E ( ) c", "kept:k1*:w2 Iax @1:0/28 "},
        {"a drop comes after the rows", 1, 0, "F A- E ( R0d I0:ax ) ( I0:bx ) ( I0:cx )", "Iax Ibx drop "},
        {"a rename or a new column, before a drop", 1, 0, "F A- ( R0w I0:ax ) c", "rewritten:k1*:w1601 Iax @1:0/18 "},
        {"the same description, perhaps of a new column", 1, 0, "F Av ( R0d I0:ax ) c",
         "Iax rewritten:k1*:v2 @1:0/18 "},
        {"the column was new only afterwards", 1, 0, "F ( R0d I0:ax ) Av c", "Iax @1:0/18 "},
        {"a NULL key drops what is pending", 1, 0, "F ( R0d I0:ax D0:-x I0:bx ) c", "stale @1:0/18 "},
        {"an identity without the key", 1, 0, "F ( R0n I0:ax ) c", "rewritten:k1:v2 Iax @1:0/18 "},
        {"another type", 1, 0, "F ( R0d I0:ax R0t I0:bx ) c", "Iax rewritten:k1*:v2 Ib\\x78 @1:0/18 "},
        {"swapped names", 1, 0, "F ( R0s I0:xa ) c", "rewritten:v2:k1* Ixa @1:0/18 "},
        {"a mismatch that the copy covers", 1, 0, "G ( R0t I0:ax ) ( R0d I0:bx ) c", "Ibx @1:0/28 "},
        {"following starts with the next transaction", 1, 0, "( R0d F I0:ax ) ( I0:bx ) c", "Ibx @1:0/28 "},
        {"unfollowing drops rows", 1, 0, "F ( R0d I0:ax X I0:bx ) c", "@1:0/18 "},
        {"other tables are skipped", 1, 0, "F ( R7d I7:ax T7 ) c", "@1:0/18 "},
        {"a cut waits for the commit", 1, 0, "F ( R0d I0:ax c k I0:bx )", "Iax Ibx @1:0/18 "},
        {"both cuts are honoured", 1, 0, "C c ( ) ( ) ( )", "@1:0/1 @1:0/28 "},
        {"an idle stream advances", 1, 0, "C k", "@1:0/99 "},
        {"a truncate keeps its place", 1, 0, "F ( R0d I0:ax T70 I0:bx ) c", "Iax truncate Ibx @1:0/18 "},
        {"partitions order columns freely", 1, 2, "F ( R1d I1:ax R2s I2:yb ) c", "Iax Iby @1:0/18 "},
        {"all partitions truncated", 1, 2, "F ( T12 ) ( T0 ) c", "truncate truncate @1:0/28 "},
        {"one partition truncated", 1, 2, "F ( T2 ) c", "dropped:k1*:v2 @1:0/18 "},
        {"through the root, the leaf's identity counts", 0, 2, "F ( R0n R1f D0:ax ) c", "Dax @1:0/18 "},
        {"through the root, from a weak leaf", 0, 2, "H ( R0f R1d D0:a- ) c", "rewritten:k1*:v2 Da? @1:0/18 "},
        {"through the root, from an unknown leaf", 1, 2, "F ( R0d R7d I0:ax ) c", "kept:k1*:v2 Iax @1:0/18 "},
        {"a root and a leaf that disagree", 1, 2, "F ( R0d R1t I0:ax )",
         "rewritten:k1*:v2 rewritten:k1*:v2 rewritten:k1*:v2 stale "},
        {"a new partition and a stranger", 1, 2, "F ( R3d I3:ax R7d I7:bx ) c", "kept:k1*:v2 Iax @1:0/18 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct fixture self = start(cases[i].key_count, cases[i].partitions);
        play(&self, cases[i].script);
        if (!text_equal(buffer_text(&self.events), cases[i].events))
            fail_msg("%s: got '%s'", cases[i].why, buffer_text(&self.events));
        stop(&self);
    }
}

static void test_a_batch_never_parts_an_update_from_its_old_row(void **state)
{
    (void)state;
    struct fixture self = start(1, 0);
    play(&self, "F ( R0d I0:ax");
    while (!self.events.size)
        play(&self, "U0:a->bx");
    assert_in_range(self.events.size / strlen("Ubx "), BATCH_ROWS - 1, BATCH_ROWS);
    assert_string_equal(buffer_text(&self.events) + self.events.size - strlen("Ba- Ubx "), "Ba- Ubx ");
    stop(&self);
}

static void test_every_cut_message_is_refused(void **state)
{
    (void)state;
    const char *const words[] = {"I0:ax", "U0:a->bx", "D0:a-", "T0", "R0d", ")"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        for (size_t size = 0, whole = 1; size < whole; size++) {
            struct error err;
            struct buffer message = {0};
            struct fixture self = start(1, 0);
            play(&self, "F ( R0d I0:ax");
            build_message(&self, words[i], &message);
            whole = message.size;
            assert_false(pgoutput_read(self.output, bytes_of(message.data, size), &err));
            buffer_free(&message);
            stop(&self);
        }
    }
}

static void test_a_dropped_relation_is_forgotten_once_the_stream_is_past_it(void **state)
{
    (void)state;
    struct error err;
    struct step step;
    struct fixture self = start(1, 0);
    play(&self, "F ( R0d R1d R2d I1:ax )");
    pgoutput_cut(self.output, NULL);
    assert_int_equal(pgoutput_step(self.output, &step, &err), STEP_EVENT);
    event_free(&step.event);
    struct following *following = step.following;
    for (size_t i = 0; i < following->relations.count; i++)
        following->relations.items[i]->gone_by = 0x28;
    play(&self, "c ( I1:bx R2d )"); /* another relation has taken the last one's oid */
    assert_int_equal(following->relations.count, 3);
    play(&self, "c ( I0:cx I2:dx )");
    assert_int_equal(following->relations.count, 2);
    assert_null(map_get(&following->relation_by_oid, MAP_KEY((uint32_t){TABLE + 1})));
    stop(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scripts),
        cmocka_unit_test(test_a_batch_never_parts_an_update_from_its_old_row),
        cmocka_unit_test(test_a_dropped_relation_is_forgotten_once_the_stream_is_past_it),
        cmocka_unit_test(test_every_cut_message_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
