#include "check.h"

#include "source/postgres/align.h"
#include "source/postgres/labels.h"
#include "wire.h"

#define MOST_COLUMNS 64

/* A table in the catalog. A column's index is its number, and one without a name is dropped. */
struct model {
    struct {
        char name;
        bool text;
        uint32_t version;
    } columns[MOST_COLUMNS];
    uint32_t last_column, clock, file;
};

static uint32_t find(const struct model *model, char name)
{
    uint32_t number = model->last_column;
    while (number && model->columns[number].name != name)
        number--;
    return number;
}

static struct definition define(const struct model *model)
{
    struct schema *schema = schema_create("public", "t", MOST_COLUMNS);
    struct definition definition = {schema, {{.last_column = model->last_column}}};
    ARRAY_PUSH(definition.state.relations, (struct relation_state){.file = model->file});
    schema->field_count = 0;
    for (uint32_t number = 1; number <= model->last_column; number++) {
        if (!model->columns[number].name)
            continue;
        uint32_t type = model->columns[number].text ? 25 : 23;
        struct pg_mapping mapping = pg_map_type(type, -1, 18);
        schema->fields[schema->field_count++] = (struct field){
            number, .name = arena_format(&schema->arena, "%c", model->columns[number].name), .type = mapping.type};
        struct column_state column = {mapping.codec, type, .base = type, .version = model->columns[number].version};
        ARRAY_PUSH(definition.state.columns, column);
    }
    return definition;
}

/* +a adds a text column and #a a number, -a drops, >ab renames, and ~a gives it the other type. It may do nothing. */
static void alter(struct model *model, const char *word)
{
    uint32_t number = find(model, word[1]);
    if (*word == '+' || *word == '#') {
        if (number)
            return;
        number = ++model->last_column;
        model->columns[number].name = word[1];
        model->columns[number].text = *word == '+';
    } else if (!number || (*word == '>' && find(model, word[2]))) {
        return;
    } else if (*word == '~') {
        model->columns[number].text ^= true;
        model->file++;
    } else {
        model->columns[number].name = *word == '>' ? word[2] : (char)0;
    }
    model->columns[number].version = ++model->clock;
}

struct outcome {
    bool proven; /* the history was followed to its end without a doubt */
    bool right;  /* each column that is left at the end was numbered as it really was */
};

static bool agrees(const struct schema *taken, const struct schema *truth, const struct schema *last)
{
    for (uint32_t i = 0; i < truth->field_count; i++) {
        uint32_t ids[] = {taken->fields[i].id, truth->fields[i].id};
        if (ids[0] != ids[1] && (schema_find_id(last, ids[0], 0) < last->field_count ||
                                 schema_find_id(last, ids[1], 0) < last->field_count))
            return false;
    }
    return true;
}

/* Follows a write under `then`. A column that is gone by `now` has lost its default, so a new such one means a copy. */
static void follow_write(struct definition *tracked, struct rivals *rivals, const struct model *then,
                         const struct definition *now, const struct definition *last, struct outcome *outcome)
{
    struct definition truth = define(then);
    struct logged_column columns[MOST_COLUMNS];
    struct relation relation = {.description = {"public", "t", true, columns, truth.schema->field_count}};
    for (uint32_t i = 0; i < truth.schema->field_count; i++)
        columns[i] = (struct logged_column){truth.schema->fields[i].name, truth.state.columns.items[i].declared};
    struct definition next;
    struct verdict verdict;
    struct revision revision = {tracked, now, &relation, &(struct type_catalog){0}, then->clock};
    revise_definition(&revision, rivals, &next, &verdict);
    outcome->proven &= verdict.effect == ROWS_KEPT;
    outcome->right &= agrees(next.schema, truth.schema, last->schema);
    for (uint32_t i = 0; i < next.schema->field_count; i++) {
        uint32_t id = next.schema->fields[i].id;
        outcome->proven &= schema_find_id(tracked->schema, id, 0) < tracked->schema->field_count ||
                           schema_find_id(now->schema, id, 0) < now->schema->field_count;
    }
    definition_free(tracked);
    definition_free(&truth);
    *tracked = next;
}

/* The table starts as (k number, a text, b text). w writes; the stream catches up at each ! and at the end. */
static struct outcome follow(const char *script)
{
    struct model states[MOST_COLUMNS] = {{{{0}, {'k'}, {'a', true}, {'b', true}}, 3}};
    const char *words[MOST_COLUMNS];
    size_t count = 0;
    for (const char *word = script; *word; word += strcspn(word, " "), word += *word == ' ') {
        words[count++] = word;
        states[count] = states[count - 1];
        if (*word != 'w' && *word != '!')
            alter(&states[count], word);
    }
    struct outcome outcome = {true, true};
    struct rivals rivals = {0};
    struct definition tracked = define(&states[0]);
    struct definition last = define(&states[count]);
    for (size_t i = 0; outcome.proven && i < count; i++) {
        size_t ahead = i;
        while (ahead < count && *words[ahead] != '!')
            ahead++;
        struct definition now = define(&states[ahead]);
        if (*words[i] == 'w')
            follow_write(&tracked, &rivals, &states[i], &now, &last, &outcome);
        definition_free(&now);
    }
    outcome.proven &= !rivals_live(&rivals) && compare_definitions(&tracked, &last).effect == ROWS_KEPT;
    rivals_clear(&rivals);
    definition_free(&tracked);
    definition_free(&last);
    return outcome;
}

static void test_histories(void **state)
{
    (void)state;
    static const struct {
        const char *why, *script;
        bool proven;
    } cases[] = {
        {"one change after another", "w +c w >cd w -a w #e w", true},
        {"names that swap", "w >ac >ba >cb w", true},
        {"a later description rules out the rival", "w +c w -b w", true},
        {"a write between the drop and the add", "-b w +b w", true},
        {"another type tells them apart", "w -b #b w", true},
        {"a column that stays parts them", "w -a +a w", true},
        {"columns that are both dropped", "-a w -b w", true},
        {"no write meanwhile", "-b +b", true},
        {"the stream was there before the drop", "w ! -b +b", true},
        {"dropped and added under one name", "w -b +b w", false},
        {"renamed, dropped and added", ">bc w -c +c", false},
        {"dropped, added and renamed", "-b +b w >bc", false},
        {"a rewrite hides a type", "~b w -b #b", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = follow(cases[i].script);
        if (outcome.proven != cases[i].proven || (outcome.proven && !outcome.right))
            fail_msg("%s: proven %d, right %d", cases[i].why, outcome.proven, outcome.right);
    }
}

static uint32_t next_random(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*seed >> 33) % limit;
}

static void test_what_is_proven_is_right(void **state)
{
    (void)state;
    static const char actions[] = "wwwwww++++#--->>>!~";
    uint64_t seed = 1;
    unsigned proven = 0;
    unsigned misread = 0;
    for (unsigned round = 0; round < 10000; round++) {
        struct buffer script = {0};
        for (uint32_t left = 3 + next_random(&seed, 14); left; left--) {
            char action = actions[next_random(&seed, sizeof actions - 1)];
            char name = (char)('a' + next_random(&seed, 3));
            buffer_printf(&script, "%c%c%c ", action, name, 'a' + next_random(&seed, 3));
        }
        struct outcome outcome = follow(buffer_text(&script));
        if (outcome.proven && !outcome.right)
            fail_msg("misread: %s", buffer_text(&script));
        proven += outcome.proven;
        misread += !outcome.right;
        buffer_free(&script);
    }
    assert_in_range(proven, 5000, 9000);
    assert_in_range(misread, 100, 5000);
}

/* Each label is its text, its oid and its version; an oid of 0 is a text from the log. */
static struct table_state labels_of(const char *text)
{
    struct table_state state = {0};
    for (; *text; text += text[3] ? 4 : 3) {
        struct label_state label = {1, (uint32_t)text[0], (uint32_t)(text[1] - '0'), (uint32_t)(text[2] - '0')};
        ARRAY_PUSH(state.labels, label);
    }
    labels_sort(&state);
    return state;
}

static void test_labels(void **state)
{
    (void)state;
    static const struct {
        const char *why, *old, *now;
        bool hold;
    } cases[] = {
        {"new and unused", "a11", "a11 b22 c33", true},
        {"the only new one is used", "a11 b00", "a11 b22", true},
        {"no column has the enum any more", "a11 b00", "", true},
        {"renamed", "a11", "z12", false},
        {"renamed and back", "a11", "a13", false},
        {"used and renamed", "a11 b00", "a11 c23", false},
        {"two new ones may have swapped", "a11 b00", "a11 b22 c33", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct table_state old = labels_of(cases[i].old);
        struct table_state now = labels_of(cases[i].now);
        if (labels_hold(&old, &now) != cases[i].hold)
            fail_msg("%s", cases[i].why);
        table_state_free(&old);
        table_state_free(&now);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_histories),
        cmocka_unit_test(test_what_is_proven_is_right),
        cmocka_unit_test(test_labels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
