/* Shapes as people type them, keys, buckets and signatures. */
#include "core/json.h"
#include "core/names.h"
#include "core/random.h"
#include "core/shape.h"
#include "tests/support/expect.h"

#include <string.h>

static const char signature_text[] =
    "{\"name\":\"attend\",\"dimensions\":["
    "{\"name\":\"tokens\",\"kind\":\"bucket\",\"min\":0,\"max\":1000,\"edges\":[1,2,3,6,12]},"
    "{\"name\":\"heads\",\"kind\":\"fixed\",\"min\":1,\"max\":128,\"default\":16},"
    "{\"name\":\"topk\",\"kind\":\"fixed\",\"min\":1,\"max\":65536,\"default\":2048},"
    "{\"name\":\"pages\",\"kind\":\"free\",\"min\":2,\"max\":2147483647},"
    "{\"name\":\"rope\",\"kind\":\"choice\",\"values\":[64,0]},"
    "{\"name\":\"dtype\",\"kind\":\"choice\",\"values\":[\"bf16\",\"f32\"]},"
    "{\"name\":\"sink\",\"kind\":\"choice\",\"values\":[false,true]}],\"arguments\":["
    "{\"name\":\"out\",\"role\":\"output\",\"type\":\"dtype\",\"align\":16,\"strides\":[\"out_row\"],"
    "\"shape\":[\"pages\",\"topk\",[\"+\",\"rope\",512]]},"
    "{\"name\":\"sink\",\"role\":\"input\",\"type\":\"f32\",\"align\":4,\"shape\":[\"heads\"],\"optional\":true}]}";

static kw_signature *signature;
static kw_error err;

static kw_status parse_edited(const char *old, const char *new, kw_signature **out)
{
    const char *at = strstr(signature_text, old);
    kw_text text = {0};

    assert_non_null(at);
    kw_text_printf(&text, "%.*s%s%s", (int)(at - signature_text), signature_text, new, at + strlen(old));
    json_t *json = json_loads(text.data, 0, NULL);
    assert_non_null(json);
    kw_status status = kw_signature_parse(json, out, &err);
    json_decref(json);
    kw_text_free(&text);
    return status;
}

static kw_shape shape_of(const char *text)
{
    kw_shape shape;

    expect_ok(kw_shape_parse(signature, text, KW_NEED_KEY, &shape, &err));
    return shape;
}

static void expect_form(const char *typed, kw_shape_form form, const char *wanted)
{
    kw_shape shape = shape_of(typed);
    kw_text text = {0};

    kw_shape_append(&text, signature, &shape, form);
    assert_string_equal(kw_text_string(&text), wanted);
    kw_text_free(&text);
}

static void every_spelling_gives_one_shape(void **state)
{
    static const char *const spellings[] = {
        "tokens=8,heads=32,topk=100",
        "topk=100,tokens=8,heads=32",
        "TOKENS=8,Heads=32,topK=100",
        "  tokens = 8 , heads =32,\ttopk= 100, ",
        "tokens=8 heads=32 topk=100\r\n",
        "tokens=+8,heads=032,topk=100,dtype=BF16,sink=False,rope=64",
        "8x32x100",
        "8X32X100",
        " 8 x 32 x 100 ",
        "8*32*100",
        "8\xC3\x97 32\xC3\x97 100",
        "8x32x100\r\n",
        "8x32x100x2x64xbf16xfalse",
    };

    (void)state;
    for (size_t i = 0; i < KW_COUNT(spellings); i++)
        expect_form(spellings[i], KW_FORM_SHAPE, "tokens=8,heads=32,topk=100,pages=2");
}

static void mistakes_are_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        {"tokens=8,head=16", "attend has no dimension \"head\"; did you mean \"heads\"? (dimensions: tokens, heads,"},
        {"tokns=8", "did you mean \"tokens\"?"},
        {"num_tokens=8", "did you mean \"tokens\"?"},
        {"OTKP=8", "did you mean \"topk\"?"},
        {"zebra=8", "has no dimension \"zebra\" (dimensions:"},
        {"out_row=8", "has no dimension \"out_row\""},
        {"tokens=8,Tokens=8", "\"Tokens\" is given twice"},
        {"tokens=8,heads=0", "heads=0 is outside its limits: heads is from 1 to 128"},
        {"8x129", "heads=129 is outside its limits"},
        {"tokens=-1", "tokens=-1 is outside its limits"},
        {"tokens=18446744073709551624", "is outside its limits"},
        {"tokens=8.0", "tokens=8.0 is not a whole number"},
        {"tokens=0x8", "is not a whole number"},
        {"tokens=8,heads=1..2", "heads=1..2 is not a whole number"},
        {"tokens=5..8", "is not one bucket; give one value, or a bucket such as 7..12"},
        {"tokens=8,rope=1", "rope=1 is not allowed: rope is one of 64, 0"},
        {"tokens=8,dtype=0", "dtype is one of bf16, f32"},
        {"heads=16", "needs a value for \"tokens\""},
        {"", "needs a value for \"tokens\""},
        {"tokens=,heads=16", "\"tokens\" needs one value"},
        {"tokens= heads=16", "\"tokens\" needs one value"},
        {"tokens=8,16", "expected name=value at \"16\""},
        {"=8", "expected name=value"},
        {"8x", "cannot read the shape"},
        {"8xx16", "cannot read the shape"},
        {"8 16", "cannot read the shape"},
        {"8\xC3", "cannot read the shape"},
        {"1x1x1x2x0xf32xtruex1", "more values than the 7 dimensions"},
    };
    kw_shape shape;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(cases); i++)
        expect_error(kw_shape_parse(signature, cases[i][0], KW_NEED_KEY, &shape, &err), KW_ERROR_INPUT, cases[i][1]);
    expect_error(kw_shape_parse(signature, "8", KW_NEED_ALL, &shape, &err), KW_ERROR_INPUT, "add pages=N");
}

static void typed_text_has_a_limit(void **state)
{
    char text[KW_MAX_TYPED_BYTES + 2] = {0};
    kw_shape shape;

    (void)state;
    for (int named = 0; named < 2; named++) {
        memset(text, '0', KW_MAX_TYPED_BYTES + 1);
        memcpy(text, "tokens=", named ? 7 : 0);
        expect_error(kw_shape_parse(signature, text, KW_NEED_KEY, &shape, &err), KW_ERROR_INPUT, "limit of 4096");
        memcpy(text + KW_MAX_TYPED_BYTES - 1, "9", 2);
        assert_int_equal(shape_of(text).values[0], 9);
    }
}

static void keys_leave_out_what_may_be_added_later(void **state)
{
    (void)state;
    expect_form("tokens=8,pages=99,dtype=bf16", KW_FORM_KEY, "tokens=7..12,heads=16,topk=2048");
    expect_form("sink=true,rope=0,tokens=3,dtype=f32", KW_FORM_KEY,
                "tokens=3,heads=16,topk=2048,rope=0,dtype=f32,sink=true");
    expect_form("0", KW_FORM_KEY, "tokens=0..1,heads=16,topk=2048");
    expect_form("13", KW_FORM_KEY, "tokens=13..16,heads=16,topk=2048");
    expect_form("513", KW_FORM_KEY, "tokens=513..1000,heads=16,topk=2048");
    expect_form("tokens=8,rope=0", KW_FORM_SERIES, "heads=16,topk=2048,rope=0");
}

static void buckets_tile_the_range(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 500; round++) {
        uint64_t seed = round;
        json_t *edges = json_array();
        kw_dim dim = {
            .kind = KW_DIM_BUCKET, .multiple_of = 1, .min = (int64_t)kw_random_below(&seed, 20), .edges = edges};
        dim.max = round % 2 ? INT32_MAX : dim.min + (int64_t)kw_random_below(&seed, 300);
        for (int64_t edge = dim.min; edge <= dim.max && kw_random_below(&seed, 5);
             edge += 1 + (int64_t)kw_random_below(&seed, 40))
            json_array_append_new(edges, json_integer(edge));

        int64_t next = dim.min;
        for (size_t i = 0; next <= dim.max; i++) {
            kw_bounds bucket = kw_dim_bucket(&dim, next);
            assert_int_equal(bucket.min, next);
            assert_in_range(bucket.max, next, dim.max);
            if (i < json_array_size(edges))
                assert_int_equal(bucket.max, json_integer_value(json_array_get(edges, i)));
            else
                assert_true(bucket.max == dim.max ||
                            (!(bucket.max & (bucket.max - 1)) && bucket.max / 2 < next + !next));
            kw_bounds inner = kw_dim_bucket(&dim, next + (int64_t)kw_random_below(&seed, bucket.max - next + 1));
            kw_bounds last = kw_dim_bucket(&dim, bucket.max);
            assert_memory_equal(&inner, &bucket, sizeof bucket);
            assert_memory_equal(&last, &bucket, sizeof bucket);
            next = bucket.max + 1;
        }
        json_decref(edges);
    }
}

static void a_key_parses_back_to_itself(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int64_t tokens = 0; tokens <= 1000; tokens++) {
        uint64_t bits = kw_random_next(&seed);
        kw_shape shape = {
            {tokens, 1 + bits % 128, 1 + (bits >> 8) % 65536, 2, bits >> 32 & 64, bits >> 40 & 1, bits >> 41 & 1}};
        kw_text key = {0};
        kw_shape_append(&key, signature, &shape, KW_FORM_KEY);
        expect_form(key.data, KW_FORM_KEY, key.data);
        kw_shape parsed = shape_of(key.data), largest = kw_shape_largest(signature, &shape);
        assert_memory_equal(&parsed, &largest, sizeof parsed);
        kw_text_free(&key);
    }
}

static void distance_counts_doublings_and_choices(void **state)
{
    kw_shape a = shape_of("tokens=2,pages=5"), b = shape_of("tokens=16,heads=8,pages=500,rope=0");

    (void)state;
    assert_float_equal(kw_shape_distance(signature, &a, &b), 3 + 1 + 1, 1e-6);
    assert_float_equal(kw_shape_distance(signature, &b, &a), 5, 1e-6);
}

static void arguments_follow_the_shape(void **state)
{
    const kw_argument *out = &signature->args[0], *sink = &signature->args[1];
    kw_shape plain = shape_of("tokens=1,topk=3"), other = shape_of("tokens=1,dtype=f32,sink=true,pages=2147483647");
    int64_t extents[KW_MAX_RANK], elements;

    (void)state;
    assert_string_equal(signature->symbols.names[out->first_stride], "out_row");
    assert_string_equal(kw_argument_type(signature, out, plain.values)->name, "bf16");
    assert_string_equal(kw_argument_type(signature, out, other.values)->name, "f32");
    assert_false(kw_argument_is_present(sink, plain.values));
    assert_true(kw_argument_is_present(sink, other.values));
    expect_ok(kw_argument_extents(out, plain.values, extents, &elements, &err));
    assert_int_equal(elements, 2 * 3 * 576);
    expect_error(kw_argument_extents(out, other.values, extents, &elements, &err), KW_ERROR_INPUT, "over 2^48");
}

static void damaged_signatures_are_refused(void **state)
{
    static const char *const edits[][3] = {
        {"\"bucket\"", "\"bouquet\"", "tokens"},
        {"\"max\":1000", "\"max\":4611686018427387903", "tokens"},
        {"[1,2,3,6,12]", "[1,3,2]", "tokens"},
        {"[1,2,3,6,12]", "[1,\"2\"]", "tokens"},
        {"\"default\":16", "\"default\":9223372036854775807", "heads"},
        {"\"name\":\"topk\"", "\"name\":\"heads\"", "heads"},
        {"[64,0]", "[]", "rope"},
        {"\"bf16\",", "\"bf17\",", "out"},
        {"\"align\":16", "\"align\":12", "out"},
        {"\"+\"", "\"^\"", "known operation"},
        {"[\"heads\"]", "[\"tails\"]", "tails"},
    };
    kw_signature *damaged;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(edits); i++) {
        expect_error(parse_edited(edits[i][0], edits[i][1], &damaged), KW_ERROR_SCRIPT, edits[i][2]);
        assert_null(damaged);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_one_shape),
        cmocka_unit_test(mistakes_are_refused_by_name),
        cmocka_unit_test(typed_text_has_a_limit),
        cmocka_unit_test(keys_leave_out_what_may_be_added_later),
        cmocka_unit_test(buckets_tile_the_range),
        cmocka_unit_test(a_key_parses_back_to_itself),
        cmocka_unit_test(distance_counts_doublings_and_choices),
        cmocka_unit_test(arguments_follow_the_shape),
        cmocka_unit_test(damaged_signatures_are_refused),
    };

    expect_ok(parse_edited("", "", &signature));
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    kw_signature_free(signature);
    return failed;
}
