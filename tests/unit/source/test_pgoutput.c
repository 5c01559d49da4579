#include "check.h"

#include "model/print.h"
#include "source/postgres/pgoutput.h"
#include "wire.h"

#define TABLE 100

static const struct wire_column columns[] = {{"k", 25, -1}, {"v", 25, -1}};
static const struct wire_column swapped[] = {{"v", 25, -1}, {"k", 25, -1}};
static const struct wire_column retyped[] = {{"k", 25, -1}, {"v", 17, -1}};

struct fixture {
    struct pgoutput *output;
    struct schema *table;
    struct buffer events;
    uint32_t transaction;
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

static void collect(struct fixture *self)
{
    struct event event;
    struct followed *table;
    while (pgoutput_next(self->output, &event, &table)) {
        if (event.kind == EVENT_ROWS)
            describe_rows(&self->events, event.batch);
        else if (event.kind == EVENT_BOUNDARY)
            buffer_printf(&self->events, "@%s ", event.text);
        else
            buffer_puts(&self->events, event.kind == EVENT_STALE ? "stale " : "truncate ");
        batch_destroy(event.batch);
        free(event.text);
        free(event.altering.items);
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
 * relation n, followed by d or f for the replica identity, or by n for none, s for swapped columns, t for another type.
 * In, Un and Dn change it, with tuples after a colon. T lists relations. F and G follow, X unfollows; c and C cut.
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

static void play(struct fixture *self, const char *script)
{
    struct error err;
    for (const char *word = script; *word; word += strcspn(word, " "), word += *word == ' ') {
        struct buffer message = {0};
        if (*word == 'F' || *word == 'G') {
            pgoutput_follow(self->output, self->table, *word == 'F' ? "1:0/0" : "1:0/18", 5);
        } else if (*word == 'X') {
            pgoutput_unfollow(self->output, self->table);
        } else if (*word == 'c' || *word == 'C') {
            pgoutput_cut(self->output, *word == 'c' ? NULL : "1:0/20");
        } else if (*word == 'k') {
            pgoutput_advance(self->output, 0x99, true);
        } else {
            build_message(self, word, &message);
            assert_ok(pgoutput_read(self->output, buffer_bytes(&message), &err));
        }
        buffer_free(&message);
        collect(self);
    }
}

static struct fixture start(uint32_t key_count, uint32_t partitions)
{
    return (struct fixture){pgoutput_create((struct position){1, 1}, 1),
                            wire_table(TABLE, columns, 2, key_count, partitions)};
}

static void stop(struct fixture *self)
{
    pgoutput_destroy(self->output);
    schema_release(self->table);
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
        {"a keyless table needs a full identity", 0, 0, "F ( R0d I0:ax ) c", "stale @1:0/18 "},
        {"a NULL key drops what is pending", 1, 0, "F ( R0d I0:ax D0:-x I0:bx ) c", "stale @1:0/18 "},
        {"an identity without the key", 1, 0, "F ( R0n I0:ax ) c", "stale @1:0/18 "},
        {"another type", 1, 0, "F ( R0d I0:ax R0t I0:bx ) c", "stale @1:0/18 "},
        {"swapped names", 1, 0, "F ( R0s I0:xa ) c", "stale @1:0/18 "},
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
        {"one partition truncated", 1, 2, "F ( T2 ) c", "stale @1:0/18 "},
        {"through the root, the leaf's identity counts", 0, 2, "F ( R0n R1f D0:ax ) c", "Dax @1:0/18 "},
        {"through the root, from a weak leaf", 0, 2, "F ( R0f R1d D0:a- ) c", "stale @1:0/18 "},
        {"through the root, from an unknown leaf", 1, 2, "F ( R0d R7d I0:ax ) c", "stale @1:0/18 "},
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
    const char *const words[] = {"I0:ax", "U0:a->bx", "D0:a-", "T0", ")"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        for (size_t size = 0, whole = 1; size < whole; size++) {
            struct error err;
            struct buffer message = {0};
            struct fixture self = start(1, 0);
            play(&self, "F ( R0d");
            build_message(&self, words[i], &message);
            whole = message.size;
            assert_false(pgoutput_read(self.output, bytes_of(message.data, size), &err));
            buffer_free(&message);
            stop(&self);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scripts),
        cmocka_unit_test(test_a_batch_never_parts_an_update_from_its_old_row),
        cmocka_unit_test(test_every_cut_message_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
