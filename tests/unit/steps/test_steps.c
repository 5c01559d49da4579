#include "check.h"
#include "steps/trial.h"

#define PLAIN "id int key; n int; s string"
#define MONGO "_id string key; _document string document; age long @age; age__string string @age; user string @user"
#define KAFKA "__key__ string; __value__ string document; id long @id; email string @email"
#define HEADED "__key__ string; __value__ string document; __headers__ string; email string @email; pin long @pin"
#define HASH "`method`: `hash`, `secret`: `key`"
#define FOX "The quick brown fox jumps over the lazy dog"
#define FOX_HASH "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8"
#define FILTER "[{`filter`: `n > 0`}]"

/* With no rows, `wanted` is a part of the refusal. */
struct example {
    const char *columns, *steps, *rows, *wanted;
};

static void check_examples(const struct example *examples, size_t count, struct program_input input)
{
    size_t failures = 0;
    for (const struct example *example = examples; example < examples + count; example++) {
        struct trial trial = {.input = input};
        bool began = trial_begin(&trial, example->columns, example->steps);
        const char *got = began ? trial_run(&trial, example->rows ? example->rows : "") : trial.err.message;
        if (example->rows ? !text_equal(got, example->wanted)
                          : began || trial.err.kind != ERROR_USAGE || !strstr(got, example->wanted)) {
            print_error("%s\n  gave   %s\n  wanted %s\n", example->steps, got, example->wanted);
            failures++;
        }
        trial_end(&trial);
    }
    assert_int_equal(failures, 0);
}

#define CHECK_EXAMPLES(examples, ...) check_examples(examples, COUNT_OF(examples), (struct program_input){__VA_ARGS__})

static void test_each_step(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {PLAIN, "[{`mask`: {`column`: `s`, " HASH "}}]", "R|1|2|" FOX "; R|2|2|~",
         "id n s: R|1|2|" FOX_HASH "; R|2|2|~"},
        {PLAIN, "[{`mask`: {`columns`: [`n`, `s`], `method`: `redact`}}]", "R|1|2|~", "id n s: R|1|***|~"},
        {PLAIN, "[{`mask`: {`column`: `n`, `method`: `nullify`}}]", "U|1|?|a; R|2|!|b", "id n s: U|1|~|a; R|2|~|b"},
        {PLAIN, "[{`mask`: {`columns`: [`n`, `s`], `method`: `partial`}}]", "R|1|123456|日本語の名前; R|2|1234|",
         "id n s: R|1|**3456|**語の名前; R|2|****|"},
        {PLAIN, "[{`mask`: {`column`: `s`, `method`: `partial`, `keep_first`: `1`}}]", "R|1|1|ada",
         "id n s: R|1|1|a**"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `.É`, `with`: `$1`, `ignore_case`: `true`}}]", "R|1|1|aé.é.É",
         "id n s: R|1|1|aé$1$1"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `(a)(x)?`, `with`: `$2$$\\\\1`, `regex`: `true`}}]", "R|1|1|baxa",
         "id n s: R|1|1|bx$a$a"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `^(a+)+$`, `with`: ``, `regex`: `true`}}]",
         "R|1|1|aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!",
         "id n s: R|1|1|~ [s: step 1 (replace): the regular expression takes too long on this value. Simplify it]"},
        {PLAIN, "[{`rename`: {`n`: `s`, `s`: `n`}}]", "R|1|2|a", "id s n: R|1|2|a"},
        {PLAIN, "[{`assign`: {`a`: `n + 1`, `b`: `a`, `c`: `a`, `n`: `'x'`}}, {`keep`: [`id`, `b`, `c`, `n`]}]",
         "R|1|2|a; R|2|3|b", "id n b c: R|1|x|3|3; R|2|x|4|4"},
        {PLAIN, "[{`drop`: `s`}]", "R|1|!|!", "id n: R|1|~ [n: unreadable]"},
        {PLAIN, FILTER, "", "id n s"},
        {PLAIN, "[{`drop`: `s`}, {`drop`: `s`}]", NULL, "s is gone after step 1 (drop)"},
        {PLAIN, "[{`rename`: {`n`: `s`}}]", NULL, "two columns s"},
        {PLAIN, "[{`assign`: {`id`: `n`}}]", NULL, "id is part of the key"},
        {PLAIN, "[{`drop`: `id`}]", NULL, "id is part of the key"},
        {PLAIN, "[{`assign`: {`x`: `null`}}]", NULL, "cast(null as string)"},
        {PLAIN, "[{`replace`: {`column`: `n`, `find`: `1`, `with`: ``}}]", NULL, "not string"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `a(`, `with`: ``, `regex`: `true`}}]", NULL,
         "wrong at character 2"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `a`, `with`: `$1`, `regex`: `true`}}]", NULL, "names group 1"},
        {PLAIN, "[{`mask`: {`column`: `s`, `method`: `hash`}}]", NULL, "needs a secret"},
        {PLAIN, "[{`mask`: {`column`: `s`, `secret:abc`: null}}]", NULL, "unknown key 'secret'."},
        {PLAIN, "[{`fitler`: `true`}]", NULL, "nearest valid one is 'filter'"},
        {PLAIN, "[{`filter`: `true`, `drop`: `s`}]", NULL, "is one step"},
        {"a int", "[{`drop`: `a`}]", NULL, "no column"},
    };
    CHECK_EXAMPLES(examples, .has_old_rows = false);
}

static void test_steps_that_are_written_wrongly(void **state)
{
    (void)state;
#define PARSE_WITH(settings) "[{`parse_json`: {" settings "}}]"
    static const struct example examples[] = {
        {PLAIN, "[{`drop`: []}]", NULL, "it must name from 1 to 4000 columns"},
        {PLAIN, "[{`drop`: [`n`, ``]}]", NULL, "a column's name is missing"},
        {PLAIN, "[{`drop`: [[`n`]]}]", NULL, "or is a list or a map"},
        {PLAIN, "[{`drop`: [`n`, `s`, `n`]}]", NULL, "n is listed twice"},
        {PLAIN, "[{`rename`: {}}]", NULL, "it must name from 1 to 4000 columns"},
        {PLAIN, "[{`rename`: {`n`: null}}]", NULL, "n needs a new name"},
        {PLAIN, "[{`mask`: {`column`: `s`, `method`: `partial`, `keep_last`: `-1`}}]", NULL,
         "keep_last must be a number of characters"},
        {PLAIN, "[{`mask`: {`column`: `s`, `method`: `partial`, `keep_first`: `4294967297`}}]", NULL,
         "keep_first must be a number of characters"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: [`a`], `with`: `b`}}]", NULL, "find takes one value"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: ``, `with`: `b`}}]", NULL, "it needs a text to find"},
        {PLAIN, "[{`replace`: {`column`: `s`, `find`: `a`}}]", NULL, "and one to put there"},
        {"s string key", "[{`replace`: {`column`: `s`, `find`: `a`, `with`: `b`}}]", NULL, "s is part of the key"},
        {PLAIN, PARSE_WITH("`fields`: [`a`]"), NULL, "it needs the one column that holds the JSON"},
        {PLAIN, PARSE_WITH("`column`: `s`"), NULL, "it needs from 1 to 4000 fields"},
        {PLAIN, PARSE_WITH("`column`: `s`, `fields`: [{`path`: `a`}]"), NULL, "write a field as"},
        {PLAIN, PARSE_WITH("`column`: `s`, `fields`: {`a`: [`b`]}"), NULL, "a: write a field as"},
        {PLAIN, PARSE_WITH("`column`: `s`, `fields`: [`a`, `$.a`]"), NULL, "each field needs a name of its own"},
        {PLAIN, PARSE_WITH("`column`: `n`, `fields`: [`a`]"), NULL, "n is of type int, so it holds no JSON"},
        {"s string key", PARSE_WITH("`column`: `s`, `fields`: [`a`]"), NULL, "Add  keep: true"},
    };
    CHECK_EXAMPLES(examples, 0);
}

static void test_rows_cross_filters(void **state)
{
    (void)state;
    static const struct example with_keys_alone[] = {
        {PLAIN, FILTER, "R|1|1|a; R|2|0|a; I|3|~|a; U|4|1|?; U|5|0|a; D|6|~|~",
         "id n s: R|1|1|a; U|4|1|?; D|5|?|?; D|6|?|?"},
        {PLAIN, FILTER, "B|1|~|~; U|2|1|a; B|3|~|~; U|4|0|a", "id n s: B|1|?|?; U|2|1|a; D|3|?|?"},
        {PLAIN, "[{`filter`: `id > 5`}]", "U|1|1|a; D|2; B|3; U|7|1|?; B|8; U|4|1|a", "id n s: I|7|1|?; D|8|?|?"},
        {PLAIN, "[{`assign`: {`s`: `coalesce(s, 'none')`}}]", "D|1; I|2", "id n s: D|1|~|?; I|2|~|none"},
        {PLAIN, FILTER, "U|1|?|a; R|2|!|a; R|3|0|!",
         "id n s: U|1|?|a [n: the change leaves out a value that a filter reads]; R|2|~|a [n: unreadable]"},
        {PLAIN, "[{`filter`: `n <> 0`}, {`filter`: `6 / n = 3`}]", "R|1|0; R|2|2; R|3|3", "id n s: R|2|2|~"},
        {PLAIN, "[{`filter`: `6 / n = 3`}, {`drop`: `n`}]", "R|1|0",
         "id s: R|1|~ [s: step 1 (filter): division by zero]"},
        {KAFKA, "[{`filter`: `id > 5 and __key__ <> 'k'`}, {`assign`: {`k`: `concat(id, email)`}}]", "D|k|~|1|?",
         "__key__ __value__ id email k: D|k|~|1|?|1"},
        {KAFKA, "[{`filter`: `id > 5`}, {`drop`: [`__value__`, `__key__`]}]", "I|k|!; I|k|{}",
         "id email: I|~|~ [id: unreadable]"},
    };
    static const struct example with_old_rows[] = {
        {PLAIN, FILTER, "B|1|1|a; U|1|2|b; B|2|1|a; U|2|0|b; B|3|~|a; U|3|1|b; B|4|0|a; U|4|0|b; D|5|0|a; D|6|?|?",
         "id n s: B|1|1|a; U|1|2|b; D|2|1|a; I|3|1|b; D|6|?|?"},
        {PLAIN, "[{`assign`: {`n`: `1 / n`}}]", "D|1|0|a", "id n s: D|1|~|a"},
        {"n int", "[{`assign`: {`n`: `1 / n`}}]", "D|0", "n: D|~ [n: step 1 (assign): division by zero]"},
    };
    static const struct example with_history[] = {
        {PLAIN, "[{`filter`: `1 / n > 0`}]", "D|1|0|a; B|2|0|a; U|2|1|a; B|3|?|?; U|3|1|a",
         "id n s: I|2|1|a; B|3|?|?; U|3|1|a"},
    };
    CHECK_EXAMPLES(with_history, .has_old_rows = true, .keeps_history = true);
    CHECK_EXAMPLES(with_keys_alone, .has_old_rows = false);
    CHECK_EXAMPLES(with_old_rows, .has_old_rows = true);
}

static void test_a_filter_keeps_the_right_rows_however_many(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (uint64_t one_out_in = 2; one_out_in < 1000; one_out_in *= 4) {
        struct buffer rows = {0};
        struct buffer wanted = {0};
        buffer_puts(&wanted, "id n s");
        for (int id = 0, kept = 0; id < 1000; id++) {
            bool passes = test_random(&seed) % one_out_in;
            buffer_printf(&rows, "%sR|%d|%d|%.*s", id ? ";" : "", id, passes, id % 4, "~bc");
            if (passes)
                buffer_printf(&wanted, "%c R|%d|1|%.*s", kept++ ? ';' : ':', id, id % 4, "~bc");
        }
        check_examples(&(struct example){PLAIN, FILTER, buffer_text(&rows), buffer_text(&wanted)}, 1,
                       (struct program_input){0});
        buffer_free(&rows);
        buffer_free(&wanted);
    }
}

#define PARSE(more) "{`parse_json`: {`column`: `s`, " more "}}"

static void test_parse_json(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {PLAIN, "[" PARSE("`fields`: [`a.b`, `$.l[1]`, `$['x.y']`, `l[*].k`, `a`]") "]",
         "R|1|1|{`a`: {`b`: 1.10000000000000000000001}, `l`: [{`k`: `v`}, `\\u00e9`], `x.y`: true}; R|2|1|[]; U|3|1|?",
         "id n a_b l_1 x.y l_k a: R|1|1|1.10000000000000000000001|é|true|[`v`]|{`b`: 1.10000000000000000000001}; "
         "R|2|1|~|~|~|~|~; U|3|1|?|?|?|?|?"},
        {PLAIN, "[" PARSE("`keep`: `true`, `fields`: {`n`: {`type`: `numeric(4,2)`, `default`: `9`}}") "]",
         "R|1|1|{`n`: `1.5`}; R|2|1|{`n`: null}; R|3|1|{`n`: 1.234}; R|4|1|{`n`:{`$numberInt`:`2`}}",
         "id n s: R|1|1.50|{`n`: `1.5`}; R|2|9.00|{`n`: null}; R|3|~|{`n`: 1.234} [n: step 1 (parse_json): `1.234` "
         "does not fit decimal(4,2) exactly]; R|4|2.00|{`n`:{`$numberInt`:`2`}}"},
        {PLAIN, "[" PARSE("`fields`: {`s`: {`type`: `list<int>`}}") "]",
         "R|1|1|{; R|2|1|{`s`: [1, null]}; R|3|1|{`s`: 1}",
         "id n s: R|1|1|~ [s: step 1 (parse_json): the text is not valid JSON]; R|2|1|[1,null]; R|3|1|~ [s: step 1 "
         "(parse_json): the value is no JSON array]"},
        {PLAIN, "[" PARSE("`on_error`: `default`, `fields`: {`a`: {`type`: `int`, `default`: `0`}, `b`: null}") "]",
         "R|1|1|{; R|2|1|{`a`: `x`}; R|3|1|!", "id n a b: R|1|1|0|~; R|2|1|0|~; R|3|1|0|~"},
        {PLAIN, "[{`assign`: {`s`: `'[5]'`}}, " PARSE("`fields`: {`a`: `[0]`}") "]", "R|1; R|2",
         "id n a: R|1|~|5; R|2|~|5"},
        {"n int; s string",
         "[{`filter`: `n > 0`}, " PARSE("`flatten`: `l`, `fields`: [`k`]") ", {`filter`: `k is distinct from '2'`}]",
         "I|0|{`l`: [{`k`: 1}]}; I|1|{`l`: [{`k`: 1}, {`k`: 2}, {`k`: 3}]}; I|2|{`l`: []}; I|3|{`l`: {`k`: 4}}; I|4|{; "
         "B|5|{}; U|6|{}",
         "n k: I|1|1; I|1|3; I|2|~; I|3|4; I|4|~ [n: step 2 (parse_json): the text is not valid JSON]; D|5|~; I|6|~"},
        {"s string", "[" PARSE("`flatten`: `true`, `fields`: {`k`: {`path`: `l[*].k`, `type`: `int`}, `o`: null}") "]",
         "I|{`o`: 7, `l`: [{`k`: 1}, {`k`: 2, `o`: 0}]}; I|{`o`: 8}", "o k: I|7|1; I|7|2; I|8|~"},
        {"s string", "[" PARSE("`flatten`: `true`, `fields`: [`a.k`]") "]",
         "I|[{`a`: {`k`: 1}}, {`a`: {`k`: 2}}]; I|{`a`: {`k`: 3}}", "a_k: I|1; I|2; I|3"},
        {"s string",
         "[" PARSE("`keep`: `true`, `flatten`: `true`, `fields`: [`l[*].k`, `o`]") ", {`drop`: [`l_k`, `o`]}]",
         "I|{`o`: 7, `l`: [{`k`: 1, `x`: 2}]}", "s: I|{`l`:[{`x`:2}]}"},
        {PLAIN, "[" PARSE("`flatten`: `false`, `fields`: [`l[*]`]") "]", "R|1|1|{`l`: [1, 2]}", "id n l: R|1|1|[1,2]"},
        {"s string", "[" PARSE("`flatten`: `true`, `fields`: [`l[*]`, `m[*]`]") "]", NULL, "flattens one array"},
        {"s string", "[" PARSE("`flatten`: `true`") "]", NULL, "flatten needs fields"},
        {PLAIN, "[" PARSE("`flatten`: `l`, `fields`: [`k`]") "]", NULL, "without a key"},
        {PLAIN, "[" PARSE("`fields`: [`$.a[`]") "]", NULL, "wrong at character 5"},
        {PLAIN, "[" PARSE("`fields`: {`a`: {`type`: `int`, `default`: `x`}}") "]", NULL, "the default is no int"},
        {PLAIN, "[" PARSE("`fields`: {`a`: {`path`: `l[*]`, `type`: `int`}}") "]", NULL, "list<int>"},
    };
    CHECK_EXAMPLES(examples, .has_old_rows = true);
}

#define KEPT(fields) PARSE("`keep`: `true`, `fields`: " fields)
#define ADA "R|1|{`_id`: 1, `age`: 3, `user`: {`mail`: `m`, `id`: 2}, `new`: 1}|3|~|{`mail`: `m`, `id`: 2}"

static void test_hidden_values_appear_nowhere(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {MONGO, "[{`mask`: {`columns`: [`age`, `new`], `method`: `redact`}}, {`drop`: `user`}]",
         ADA "; R|2|{`a\\u0067e`: `x`, `age`: `x`}|~|x",
         "_id _document age age__string: R|1|{`_id`:1}|***|~; R|2|{}|~|***"},
        {MONGO, "[{`keep`: [`_id`, `_document`, `age`]}]", ADA,
         "_id _document age age__string: R|1|{`_id`:1,`age`:3}|3|~"},
        {MONGO,
         "[{`rename`: {`age`: `years`}}, {`assign`: {`copy`: `_document`, `user`: `upper(user)`}}, {`drop`: [`years`, "
         "`user`, `_document`]}]",
         ADA, "_id copy: R|1|{`_id`:1,`new`:1}"},
        {MONGO, "[{`mask`: {`column`: `_id`, " HASH "}}, {`keep`: [`_id`, `_document`]}]",
         "R|" FOX "|{`_id`: `" FOX "`}", "_id _document: R|" FOX_HASH "|{}"},
        {MONGO, "[{`parse_json`: {`column`: `user`, `keep`: `true`, `fields`: [`mail`]}}, {`drop`: [`mail`, `age`]}]",
         ADA, "_id _document user: R|1|{`_id`:1,`user`:{`id`:2},`new`:1}|{`id`:2}"},
        {MONGO,
         "[{`parse_json`: {`column`: `_document`, `fields`: {`m`: `user.mail`, `a`: `age`}}}, {`drop`: [`m`, `a`]}]",
         ADA, "_id user: R|1|{`id`:2}"},
        {MONGO, "[{`mask`: {`column`: `user`, `method`: `redact`}}, {`keep`: [`_id`, `age`]}]",
         "R|ada@example|{}|~|~|ada@example",
         "_id age age__string: R|~|~|~ [_id: step 1 (mask): the key repeats a field that this step hides. Mask the key "
         "too, with  method: hash]"},
        {KAFKA, "[{`drop`: [`email`, `__value__`]}]",
         "I|ada@example|{}|1|ada@example; I|{`email`: `e`, `id`: 1}|{}|1|e; I|e|{}|1|e",
         "__key__ id: I|~|1; I|{`id`:1}|1; I|e|1"},
        {HEADED, "[{`mask`: {`columns`: [`email`, `pin`], `method`: `redact`}}, {`drop`: `__value__`}]",
         "I|k|{}|{`EMAIL`:`e`,`to`:`<ada@example>`,`j`:`{\\`pin\\` : "
         "1}`,`n`:`1`,`pinned`:`pin`,`no`:null}|ada@example|1; "
         "I|k|{}|~|ada@example|1; I|k|{}|{`a`:`#123456`,`b`:`12345`}|~|123456",
         "__key__ __headers__ email pin: I|k|{`n`:`1`,`pinned`:`pin`,`no`:null}|***|***; I|k|~|***|***; "
         "I|k|{`b`:`12345`}|~|***"},
        {HEADED, "[{`mask`: {`column`: `__key__`, `method`: `redact`}}, {`keep`: [`__key__`, `__headers__`]}]",
         "I|ada@example|{}|{`key`:`ada@example`,`a`:`b`}", "__key__ __headers__: I|***|{`a`:`b`}"},
        {PLAIN, "[" KEPT("{`m`: `l[*].m`, `f`: `l[0]`}") ", {`drop`: [`m`, `f`]}]",
         "R|1|1|{`l`: [{`m`: 1}, {`m`: 2, `x`: 3}]}; R|2|1|{`l`: [{`m`: 1}",
         "id n s: R|1|1|{`l`:[null,{`x`:3}]}; R|2|1|~ [s: step 2 (drop): the value is not valid JSON, so what is "
         "hidden cannot be taken out of it]"},
        {PLAIN, "[" KEPT("[`a`]") ", {`parse_json`: {`column`: `a`, `fields`: [`m`]}}, {`drop`: `m`}]",
         "R|1|1|{`a`: `{\\`m\\`: 1, \\`x\\`: 2}`}", "id n s: R|1|1|{`a`:`{\\`x\\`:2}`}"},
        {PLAIN,
         "[{`assign`: {`j`: `coalesce(s, '{}')`}}, {`parse_json`: {`column`: `j`, `fields`: [`m`]}}, {`drop`: `m`}]",
         "R|1|1|{`m`: 1}", "id n s: R|1|1|{}"},
        {PLAIN, "[" KEPT("[`m`]") ", {`drop`: `s`}]", "R|1|1|{`m`: 1}", "id n m: R|1|1|1"},
        {PLAIN, "[{`assign`: {`n`: `trim(s)::int`}}, {`drop`: `s`}]", "R|1|1|hush; R|2|1|!",
         "id n: R|1|~ [n: step 1 (assign): a value, not shown as a step hides it, does not fit int exactly]; R|2|~ [n: "
         "the source gave a value that its type cannot hold, which is not shown as a step hides it]"},
        {PLAIN, "[{`assign`: {`loud`: `upper(s)`}}, " PARSE("`fields`: [`m`]") ", {`drop`: `m`}]", NULL,
         "drop: [loud]"},
        {"v binary document; a long @a", "[{`drop`: `a`}]", NULL, "drop: [v]"},
        {"v binary document; k int; a long @a", "[{`drop`: `a`}, {`drop`: `v`}]", "I|\\x00|1|2", "k: I|1"},
        {"_id string key; d string document; _shard_key string key =[\"a\"]; a long @a", "[{`drop`: `a`}]", NULL,
         "also in _shard_key"},
    };
    static const struct example under_a_key[] = {
        {KAFKA, "[{`mask`: {`column`: `email`, " HASH "}}]", "D|" FOX "|~|?|" FOX,
         "__key__ __value__ id email: D|" FOX_HASH "|~|?|" FOX_HASH},
        {KAFKA, "[{`mask`: {`column`: `email`, `method`: `redact`}}]", NULL, "email is part of the key"},
    };
    static const struct example after_renames[] = {
        {"id int key; mail string; email string", "[{`assign`: {`e`: `email`}}, {`drop`: `email`}]", "R|1|a|b",
         "id e: R|1|b"},
        {"id int key; mail string", "[{`filter`: `contact = 'a'`}, {`mask`: {`column`: `email`, `method`: `redact`}}]",
         "R|1|a; R|2|b", "id mail: R|1|***"},
    };
    CHECK_EXAMPLES(examples, .has_old_rows = false);
    CHECK_EXAMPLES(under_a_key, .key = (const char *[]){"email"}, .key_count = 1);
    json_t *former_names = json_pack("{s[ss]}", "mail", "email", "contact");
    CHECK_EXAMPLES(after_renames, .former_names = former_names);
    json_decref(former_names);
}

#define MIXED "v string document; a long @a; a__double double @a; a__string string @a"

static void test_attributes_come_late_and_in_several_types(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {KAFKA,
         "[{`assign`: {`a`: `late * 2`, `b`: `from_millis(late)`, `c`: `late is null`}}, {`rename`: {`later`: `d`}}, "
         "{`drop`: `__value__`}]",
         "I|k|{}|1", "__key__ id email b c: I|k|1|~|~|true"},
        {KAFKA, "[{`filter`: `late > 0`}]", "I|k|{}|1", "__key__ __value__ id email"},
        {KAFKA, "[{`rename`: {`__key__`: `id`}}]", "I|k|{}|1", "id __value__ id_2 email: I|k|{}|1|~"},
        {MIXED, "[{`filter`: `a > 1`}]", "I|{}|1; I|{}|2; I|{}|~|1.5; I|{}|~|~|3; I|{}|~|~|x",
         "v a a__double a__string: I|{}|2|~|~; I|{}|~|1.5|~; I|{}|~|~|3; I|{}|~|~|x [a: step 1 (filter): `x` does not "
         "fit double exactly]"},
        {KAFKA, "[{`assign`: {`EMAIL`: `1`}}]", "I|k|{}|1|e", "__key__ __value__ id email_2 EMAIL: I|k|{}|1|e|1"},
        {MIXED, "[{`filter`: `a = 'x'`}]", "I|{}|1; I|{}|~|~|x", "v a a__double a__string: I|{}|~|~|x"},
        {MIXED, "[{`assign`: {`b`: `a + 1`, `a`: `a::decimal(3,1)`}}]", "I|{}|1; I|{}|~|1.55",
         "v b a: I|{}|2|1.0; I|{}|2.55|1.6"},
        {"v string document; a string @a", "[{`filter`: `a > 9`}]", "I|{}|10; I|{}|2", "v a: I|{}|10"},
    };
    CHECK_EXAMPLES(examples, .has_old_rows = false);
}

/* Only a long batch remembers results. */
static void test_a_long_batch_gives_what_its_rows_give_alone(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        "~",
                                        "7",
                                        "07",
                                        "card",
                                        "cart",
                                        "fifteen bytes 1",
                                        "fifteen bytes 2",
                                        "sixteen bytes 01",
                                        "sixteen bytes 02"};
    struct trial trial = {0};
    assert_true(trial_begin(&trial, "id int key; s string",
                            "[{`assign`: {`a`: `s in ('', 'card')`, `b`: `s || 'x'`, `c`: `s::int`, `d`: `s || id`, "
                            "`e`: `s is distinct from ''`, `f`: `md5(s)`}}, "
                            "{`parse_json`: {`column`: `s`, `on_error`: `default`, `fields`: [`$`]}}]"));
    struct buffer rows = {0};
    struct buffer wanted = {0};
    uint64_t seed = 1;
    for (int id = 0; id < 600; id++) {
        size_t start = rows.size + (id ? 2 : 0);
        buffer_printf(&rows, "%sR|%d|%s", id ? "; " : "", id, texts[test_random(&seed) % COUNT_OF(texts)]);
        const char *alone = trial_run(&trial, buffer_text(&rows) + start);
        buffer_printf(&wanted, "%s%s", id ? ";" : "", id ? strchr(alone, ':') + 1 : alone);
    }
    assert_string_equal(trial_run(&trial, buffer_text(&rows)), buffer_text(&wanted));
    buffer_free(&rows);
    buffer_free(&wanted);
    trial_end(&trial);
}

static void test_ids_do_not_depend_on_which_attributes_there_are(void **state)
{
    (void)state;
    struct trial early = {0};
    struct trial late = {0};
    const char *steps = "[{`assign`: {`id`: `1`, `__key__`: `2`}}]";
    assert_true(trial_begin(&early, "__key__ string; __value__ string document", steps) &&
                trial_begin(&late, KAFKA, steps));
    const struct schema *a = program_output(early.program);
    const struct schema *b = program_output(late.program);
    assert_int_equal(a->fields[schema_find_name(a, "id")].id, b->fields[schema_find_name(b, "id")].id);
    assert_true(a->fields[schema_find_name(a, "id")].id > 1U << 30);
    assert_int_equal(b->fields[0].id, 1);
    trial_end(&early);
    trial_end(&late);
}

static void test_what_passes_and_what_is_lacking(void **state)
{
    (void)state;
    struct trial trial = {0};
    assert_true(
        trial_begin(&trial, "id int key; f int; a int; b int; c int; d int",
                    "[{`filter`: `f > 0`}, {`assign`: {`b`: `a + b`}}, {`drop`: `c`}, {`rename`: {`d`: `e`}}]"));
    static const enum passage passages[] = {PASSAGE_UNTOUCHED, PASSAGE_READ,    PASSAGE_READ,
                                            PASSAGE_ALTERED,   PASSAGE_ALTERED, PASSAGE_UNTOUCHED};
    for (uint32_t i = 0; i < COUNT_OF(passages); i++)
        assert_int_equal(program_passage(trial.program, i), passages[i]);
    struct batch *batch = trial_batch(trial.input.source, "U|1|1|?|?|?|?; U|1|?|1|1|1|1; U|1|1|?|1|1|1");
    for (uint32_t row = 0; row < batch->rows; row++)
        assert_int_equal(program_lacks(trial.program, batch, row), row > 0);

    struct batch_view view;
    program_run(trial.program, batch, false, &view);
    assert_string_equal(trial_print(&trial, &view.rows), "id f a b e: U|1|1|?|?|?; U|1|?|1|2|1; U|1|1|?|?|1");
    assert_ptr_equal(view.rows.columns[4].slots, batch->columns[5].slots);
    batch_view_free(&view);
    batch_destroy(batch);
    trial_end(&trial);
}

static void test_rows_stand_until_a_name_passes_to_another_column(void **state)
{
    (void)state;
    static const struct {
        const char *steps, *columns;
        bool continues;
    } cases[] = {
        {FILTER, "id int key; m long; s string; t int", true},
        {FILTER, "id int key; m int; s string; n int", false},
        {"[{`assign`: {`x`: `n + 1`}}]", "id int key; m int; s string; n int", false},
        {"[{`mask`: {`column`: `n`, `method`: `redact`}}]", "id int key; m int; s string; n int", true},
        {"[{`mask`: {`column`: `n`, `method`: `redact`}}]", "id int key; m int; n string", false},
    };
    json_t *former_names = json_pack("{s[s]}", "m", "n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial old = {0};
        struct trial now = {.input.former_names = former_names};
        assert_true(trial_begin(&old, PLAIN, cases[i].steps) && trial_begin(&now, cases[i].columns, cases[i].steps));
        assert_int_equal(program_continues(old.program, now.program), cases[i].continues);
        trial_end(&old);
        trial_end(&now);
    }
    json_decref(former_names);
}

static void test_a_preview_shows_nothing_that_a_later_step_hides(void **state)
{
    (void)state;
    static const char *const stages[] = {
        "id n s: R|1|2|(hidden)",
        "id n user age: R|1|2|(hidden)|3",
        "id n age mail: R|1|2|3|(hidden)",
        "id n age mail: R|1|2|3|***",
    };
    struct trial trial = {.input.previews = true};
    assert_true(
        trial_begin(&trial, PLAIN,
                    "[" PARSE("`fields`: [`user`, `age`]") ", {`parse_json`: {`column`: `user`, `fields`: [`mail`]}}, "
                                                           "{`mask`: {`column`: `mail`, `method`: `redact`}}]"));
    struct batch *batch = trial_batch(trial.input.source, "R|1|2|{`user`: {`mail`: `m`}, `age`: 3}");
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        struct batch_view view;
        program_preview(trial.program, i, batch, &view);
        assert_string_equal(trial_print(&trial, &view.rows), stages[i]);
        batch_view_free(&view);
    }
    batch_destroy(batch);
    trial_end(&trial);
}

static void test_the_digest_follows_the_meaning(void **state)
{
    (void)state;
    static const struct {
        int meaning;
        const char *steps;
    } cases[] = {
        {1, "[{`filter`: `n != 1 AND true`}]"},
        {1, "[{`filter`: `(n<>1) and TRUE`}]"},
        {2, "[{`filter`: `n <> 2 and true`}]"},
        {3, "[{`drop`: [`n`, `s`]}]"},
        {3, "[{`drop`: [`s`, `n`]}]"},
        {4, "[{`mask`: {`column`: `s`, " HASH "}}]"},
        {4, "[{`mask`: {" HASH ", `columns`: [`s`]}}]"},
        {5, "[{`mask`: {`column`: `s`, `method`: `hash`, `secret`: `other`}}]"},
        {6, "[" PARSE("`fields`: [`a`]") "]"},
        {6, "[" PARSE("`keep`: `false`, `fields`: {`a`: {`path`: `$.a`, `type`: `text`}}") "]"},
        {7, "[" KEPT("[`a`]") "]"},
    };
    uint64_t digests[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trial trial = {0};
        assert_true(trial_begin(&trial, PLAIN, cases[i].steps));
        digests[i] = steps_digest(trial.input.steps);
        for (size_t j = 0; j < i; j++)
            assert_int_equal(digests[i] == digests[j], cases[i].meaning == cases[j].meaning);
        trial_end(&trial);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_step),
        cmocka_unit_test(test_steps_that_are_written_wrongly),
        cmocka_unit_test(test_rows_cross_filters),
        cmocka_unit_test(test_a_filter_keeps_the_right_rows_however_many),
        cmocka_unit_test(test_parse_json),
        cmocka_unit_test(test_hidden_values_appear_nowhere),
        cmocka_unit_test(test_attributes_come_late_and_in_several_types),
        cmocka_unit_test(test_a_long_batch_gives_what_its_rows_give_alone),
        cmocka_unit_test(test_ids_do_not_depend_on_which_attributes_there_are),
        cmocka_unit_test(test_what_passes_and_what_is_lacking),
        cmocka_unit_test(test_rows_stand_until_a_name_passes_to_another_column),
        cmocka_unit_test(test_a_preview_shows_nothing_that_a_later_step_hides),
        cmocka_unit_test(test_the_digest_follows_the_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
