/* Damages sound files at random. Each must be read into a consistent array or refused in good order.
 * KERNWRIGHT_FUZZ_ROUNDS sets the rounds for each format; a round's number is its seed. */
#include "core/random.h"
#include "tests/unit/array_files.h"
#include "tuner/inspect/pattern.h"

enum {
    DEFAULT_ROUNDS = 20000,
    DATA_BYTES = 48
};

typedef struct sample {
    int npy_version; /* 0 for safetensors */
    const char *header;
    const char *tail; /* follows the path */
} sample;

/* clang-format off */
static const char *const tokens[] = {
    "0", "1", "-1", "12", "134217728", "4294967296", "9223372036854775807", "18446744073709551616", "1e9", "0,", "1,",
    "1,1,1,1,1,1,", ",", ":", "'", "\"", "(", ")", "[", "]", "{", "}", "[]", "null", "True", "L", " ", "\\u0000",
    "\\u001b", "\xc3\xa9", "<", ">", "u", "O", "U64", "F32", "'shape': (3,),", "\"__metadata__\"",
};
/* clang-format on */

static size_t pick(uint64_t *seed, size_t count)
{
    return (size_t)kw_random_below(seed, count);
}

static void splice(kw_text *text, size_t at, size_t removed, const char *inserted, size_t inserted_size)
{
    kw_text result = {0};
    size_t rest = at + removed < text->size ? at + removed : text->size;

    kw_text_append(&result, kw_text_string(text), at);
    kw_text_append(&result, inserted, inserted_size);
    kw_text_append(&result, kw_text_string(text) + rest, text->size - rest);
    kw_text_free(text);
    *text = result;
}

static void mutate(kw_text *text, uint64_t *seed)
{
    const char *bytes = kw_text_string(text), *token = tokens[pick(seed, KW_COUNT(tokens))];
    size_t at = pick(seed, text->size + 1), from = pick(seed, text->size + 1);
    char byte = (char)kw_random_next(seed);

    switch (pick(seed, 6)) {
    case 0:
        splice(text, at, 1, &byte, 1);
        break;
    case 1:
        splice(text, at, pick(seed, 4), token, strlen(token));
        break;
    case 2:
        splice(text, at, pick(seed, 2) ? 1 + pick(seed, 8) : text->size, "", 0);
        break;
    case 3:
        splice(text, at, 0, bytes + from, pick(seed, text->size - from + 1));
        break;
    default: /* changing a number keeps the syntax, and so reaches the checks behind the parser */
        at += strcspn(bytes + at, "0123456789");
        splice(text, at, strspn(bytes + at, "0123456789"), token, strlen(token));
    }
}

/* Damage to the header alone comes with a length field that matches it. */
static void write_damaged(const scratch_file *file, const sample *from, uint64_t *seed)
{
    kw_text header = {0}, bytes = {0};
    bool header_only = pick(seed, 3) > 0;
    size_t mutations = 1 + pick(seed, 3);

    kw_text_printf(&header, "%s", from->header);
    for (size_t i = 0; header_only && i < mutations; i++)
        mutate(&header, seed);
    if (from->npy_version > 0)
        append_npy_header(&bytes, from->npy_version, kw_text_string(&header));
    else
        append_safetensors_header(&bytes, kw_text_string(&header));
    for (int i = 0; i < DATA_BYTES / 8; i++)
        append_integer(&bytes, kw_random_next(seed) >> pick(seed, 64), 8, false);
    for (size_t i = 0; !header_only && i < mutations; i++)
        mutate(&bytes, seed);
    scratch_write(file, kw_text_string(&bytes), bytes.size);
    kw_text_free(&header);
    kw_text_free(&bytes);
}

static void check_accepted(const kw_array *array, const scratch_file *file)
{
    json_t *pattern;
    int64_t valid = 0;

    assert_true((off_t)array->count <= lseek(file->descriptor, 0, SEEK_END));
    for (size_t i = 0; i < array->count; i++)
        valid += array->values[i] >= 0;
    assert_int_equal(kw_pattern_describe(array, 64, &pattern, NULL), KW_OK); /* checks the extents against the count */
    assert_int_equal(json_integer_value(json_object_get(pattern, "valid")), valid);
    json_decref(pattern);
}

static void fuzz(const sample *samples, size_t count, const char *suffix)
{
    const char *setting = getenv("KERNWRIGHT_FUZZ_ROUNDS");
    uint64_t asked = setting ? strtoull(setting, NULL, 10) : 0, accepted = 0;
    uint64_t rounds = asked > DEFAULT_ROUNDS ? asked : DEFAULT_ROUNDS;
    scratch_file file = scratch_open(suffix); /* a failure leaves the file behind, to be looked at */

    for (uint64_t round = 0; round < rounds; round++) {
        uint64_t seed = round;
        const sample *from = &samples[pick(&seed, count)];
        char spec[1024];
        kw_array array;
        kw_error err;

        write_damaged(&file, from, &seed);
        snprintf(spec, sizeof spec, "%s%s", file.path, from->tail);
        kw_status status = kw_array_read(spec, &array, &err);
        if (status == KW_OK) {
            check_accepted(&array, &file);
            accepted++;
        } else {
            assert_refusal(status, &err, file.path);
            assert_null(array.values);
        }
        kw_array_free(&array);
    }
    scratch_close(&file);
    assert_in_range(accepted, rounds / 100, rounds / 2); /* or the damage is too heavy or too light to test much */
}

static void npy_survives_damage(void **state)
{
    static const sample samples[] = {
        {1, "{'descr': '<i4', 'fortran_order': False, 'shape': (3, 4), }    ", ""},
        {2, "{'descr': '>i8', 'fortran_order': True, 'shape': (1, 2, 3), }", ""},
        {3, "{'shape': (48,), 'descr': '|u1', 'fortran_order': False}", ""},
    };

    (void)state;
    fuzz(samples, KW_COUNT(samples), ".npy");
}

static void safetensors_survives_damage(void **state)
{
    static const sample samples[] = {
        {0, "{\"a\":{\"dtype\":\"I32\",\"shape\":[3,4],\"data_offsets\":[0,48]}}  ", ""},
        {0,
         "{\"__metadata__\":{\"format\":\"pt\"},\"w\":{\"dtype\":\"F32\",\"shape\":[4],\"data_offsets\":[0,16]},"
         "\"a:b\":{\"dtype\":\"I64\",\"shape\":[2,1,2],\"data_offsets\":[16,48]}}",
         ":a:b"},
    };

    (void)state;
    fuzz(samples, KW_COUNT(samples), ".safetensors");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_survives_damage),
        cmocka_unit_test(safetensors_survives_damage),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
