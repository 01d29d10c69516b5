/* Damages a template and its header at random. Each must expand the same way twice, or be refused with a place.
 * KERNWRIGHT_FUZZ_ROUNDS sets the rounds; a round's number is its seed. */
#include "core/random.h"
#include "tests/unit/small_script.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_ROUNDS = 500
};

static const char template[] = "#include \"part.cuh\"\n"
                               "#define LIST \\\n"
                               "//% for i = 1, v.count do\n"
                               "  r${i}, ${({ 'a}', \"b\" })[1]} \\\n"
                               "//% end\n"
                               "  0\n"
                               "#if ${v.count > 1} /* a\n"
                               "comment */\n"
                               "#include \"./part.cuh\"\n"
                               "#endif\n"
                               "const char* text = R\"x(${1 / 3}\n)x\";\n";
static const char header[] =
    "#pragma once\n#ifdef A\n#include \"common/prelude.cuh\"\n#else\n#include \"part.cuh\"\n#endif\n";

/* clang-format off */
static const char *const tokens[] = {
    "${", "}", "{", "${}", "${nil}", "${s.n}", "${'\\n'}", "${'\\0'}", "${0/0}", "\n", "\r", "\r\n", "\\", "\\\n", "\"", "'",
    "'\"'", "/*", "*/", "//", "//%", "\n//% end\n", "\n//% do\n", "\n//% return\n", "\n//% __emit(1 << 40)\n", "--", "[[",
    "R\"", "R\"(", ")\"", "R\"0123456789abcdef(", "#", "\n#endif\n", "\n#if 0\n", "\n#pragma once", "../", "/",
    "\n#include \"small.cu\"\n", "\n#include \"part.cuh\"", "\n#include \".\"\n", "\xEF\xBB\xBF", "\xFF", "%s",
};
/* clang-format on */

static void mutate(kw_text *text, uint64_t *seed)
{
    size_t at = kw_random_below(seed, text->size + 1), kind = kw_random_below(seed, 8);
    size_t removed = kind < 2 ? kw_random_below(seed, 12) : kind == 2 ? text->size : 0;
    kw_text result = {0};

    kw_text_append(&result, text->data, at);
    if (kind > 0)
        kw_text_printf(&result, "%s", tokens[kw_random_below(seed, KW_COUNT(tokens))]);
    kw_text_printf(&result, "%s", at + removed < text->size ? text->data + at + removed : "");
    kw_text_free(text);
    *text = result;
}

static bool names_a_place(const char *message)
{
    size_t length = strcspn(message, ":");
    return length == 8 && (!strncmp(message, "small.cu", 8) || !strncmp(message, "part.cuh", 8)) &&
           strtol(message + 9, NULL, 10) > 0;
}

static bool expands(const char *text, const json_t *variant, long round)
{
    kw_unit units[2] = {0};
    kw_problem problem;
    kw_error err;

    kw_status status = open_small("", text, &problem, &err);
    for (int i = 0; i < 2 && status == KW_OK; i++)
        status = kw_problem_generate(&problem, variant, &units[i], &err);
    if (status != KW_OK && (status != KW_ERROR_SCRIPT || !names_a_place(err.message)))
        fail_msg("round %ld: %s", round, err.message);
    if (status == KW_OK) {
        assert_string_equal(kw_text_string(&units[0].source), kw_text_string(&units[1].source));
        assert_int_equal(strlen(kw_text_string(&units[0].source)), units[0].source.size);
    }
    kw_unit_free(&units[0]);
    kw_unit_free(&units[1]);
    kw_script_close(problem.script);
    return status == KW_OK;
}

static void the_expander_survives_damage(void **state)
{
    const char *setting = getenv("KERNWRIGHT_FUZZ_ROUNDS");
    long rounds = setting ? strtol(setting, NULL, 10) : DEFAULT_ROUNDS, expanded = 0;
    json_t *variant = json_pack("{s:i}", "count", 3);

    (void)state;
    for (long round = 0; round < rounds; round++) {
        kw_text texts[2] = {0};
        uint64_t seed = (uint64_t)round;
        kw_text_printf(&texts[0], "%s", template);
        kw_text_printf(&texts[1], "%s", header);
        for (uint64_t count = 1 + kw_random_below(&seed, 5); count > 0; count--)
            mutate(&texts[kw_random_below(&seed, 3) == 0], &seed);
        scratch_write("part.cuh", kw_text_string(&texts[1]));
        expanded += expands(kw_text_string(&texts[0]), variant, round);
        kw_text_free(&texts[0]);
        kw_text_free(&texts[1]);
    }
    assert_in_range(expanded, rounds / 10, rounds - rounds / 10); /* both outcomes are well covered */
    json_decref(variant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_expander_survives_damage)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
