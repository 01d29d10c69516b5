/*
 * Sampled variants of sparse attention against the host, on one batch that holds every hard row.
 *
 *     attention_hard_cases SETTINGS VARIANTS SHAPE...
 *
 * For each shape, the default with these settings, such as family=mma,schedule=fixed, and VARIANTS - 1 seeded others.
 */
#include "core/random.h"
#include "generator/nearest.h"
#include "generator/pool.h"
#include "runtime/jit/maker.h"
#include "runtime/kernel.h"
#include "tests/examples/host_attention.h"
#include "tests/support/device.h"

#include <limits.h>
#include <stdio.h>

enum {
    FULL_ROW,
    NAMES_NAN, /* which must not reach its neighbours */
    FIRST_TILE_MASKED,
    FIRST_HALF_MASKED,
    EVEN_CHUNKS_MASKED, /* whole splits, when they are interleaved */
    HOLES,
    NAN_QUERY,
    NO_VALID_SLOT,
    ONLY_THE_LAST,
    ONLY_THE_FIRST,
    REPEATS,
    HUGE_LOGITS,
    TOKENS
};

enum {
    SLOTS = 2048,
    MOST_VARIANTS = 256
};

#define SCALE 0.1352337788608801f

static kw_error err;
static kw_pool *pool;
static kw_problem problem;
static int variant_count;
static json_t *settings;

typedef struct batch {
    int heads, topk, rope, page_size, lengths[TOKENS];
    bool is_f16, has_lengths, has_sink, natural_log, full;
    float *cache, *queries, sinks[128];
    int *indices;
    double *want, *want_logs;
    void *memory[5];
    int64_t q_strides[3], kv_strides[3];
} batch;

static int dimension(const char *name)
{
    return (int)problem.shape.values[kw_symbols_find(&problem.script->signature->symbols, name)];
}

/* Every value here is a whole multiple of 1/32 with at most 8 significant bits, and so exact in both types. */
static uint16_t encode(const batch *b, float value)
{
    int exponent;
    float fraction = frexpf(fabsf(value), &exponent);

    if (!b->is_f16 || value == 0)
        return to_bf16(value);
    if (!isfinite(value))
        return isnan(value) ? 0x7E00 : 0x7C00;
    return (uint16_t)((value < 0) << 15 | (exponent + 14) << 10 | (int)(fraction * 2048 - 1024));
}

static float decode(const batch *b, uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;

    if (!b->is_f16)
        return from_bf16(bits);
    float magnitude = exponent == 31 ? NAN : ldexpf((float)(exponent ? 1024 + fraction : 2 * fraction), exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

static void *upload_values(const batch *b, const float *values, size_t count)
{
    uint16_t *narrow = malloc(count * sizeof *narrow);

    for (size_t i = 0; i < count; i++)
        narrow[i] = encode(b, values[i]);
    void *memory = device_copy(narrow, count * sizeof *narrow);
    free(narrow);
    return memory;
}

/* Rows name only odd slots. The even ones, slot 0 among them, hold NaN and infinity. */
static int make_index(const batch *b, int row, int position, uint64_t *seed)
{
    static const int outside[] = {-1, SLOTS, INT_MIN, INT_MAX, -64};
    const bool masked[TOKENS] = {
        [FIRST_TILE_MASKED] = position < 64,
        [FIRST_HALF_MASKED] = position < b->topk / 2,
        [EVEN_CHUNKS_MASKED] = position % 32 < 16,
        [HOLES] = kw_random_below(seed, 3) == 0,
        [NO_VALID_SLOT] = true,
        [ONLY_THE_LAST] = position < b->topk - 1,
        [ONLY_THE_FIRST] = position > 0,
    };

    if (b->has_lengths && position >= b->lengths[row])
        return 0;
    if (row == NAMES_NAN && position == b->topk / 2)
        return 2;
    if (masked[row] && !b->full)
        return outside[kw_random_below(seed, KW_COUNT(outside))];
    return 2 * (int)kw_random_below(seed, row == REPEATS ? 3 : SLOTS / 2) + 1;
}

static void make_inputs(batch *b)
{
    const int lengths[TOKENS] = {
        b->topk - b->topk / 3, b->topk, b->topk + 9, b->topk, b->topk - 1, 17, b->topk, 5, INT_MAX, -4, 0, b->topk};
    size_t query_count = (size_t)TOKENS * b->heads * WIDTH;
    uint64_t seed = 1;

    memcpy(b->lengths, lengths, sizeof lengths);
    b->cache = malloc(sizeof(float[SLOTS][WIDTH]));
    b->queries = malloc(query_count * sizeof *b->queries);
    b->indices = malloc(sizeof(int[TOKENS]) * b->topk);
    for (int i = 0; i < SLOTS * WIDTH; i++)
        b->cache[i] = i / WIDTH % 2 ? roundf(32 * random_normal(&seed)) / 32 : i % 2 ? NAN : INFINITY;
    for (size_t i = 0; i < query_count; i++)
        b->queries[i] = roundf(32 * random_normal(&seed)) * (i / WIDTH / b->heads == HUGE_LOGITS ? 32 : 1.0f / 32);
    for (int head = 0; head < b->heads; head++)
        b->queries[((size_t)NAN_QUERY * b->heads + head) * WIDTH + head] = NAN;
    for (int i = 0; i < TOKENS * b->topk; i++)
        b->indices[i] = make_index(b, i / b->topk, i % b->topk, &seed);
    for (int head = 0; head < b->heads; head++)
        b->sinks[head] = b->has_sink && head != 3 ? 8 * random_normal(&seed) : -INFINITY;

    b->memory[0] = upload_values(b, b->queries, query_count);
    b->memory[1] = upload_values(b, b->cache, (size_t)SLOTS * WIDTH);
    b->memory[2] = device_copy(b->indices, sizeof(int[TOKENS]) * b->topk);
    b->memory[3] = device_copy(b->lengths, sizeof b->lengths);
    b->memory[4] = device_copy(b->sinks, b->heads * sizeof *b->sinks);
}

static void open_batch(batch *b)
{
    *b = (batch){.heads = dimension("heads"),
                 .topk = dimension("topk"),
                 .rope = dimension("rope"),
                 .page_size = dimension("page_size"),
                 .is_f16 = dimension("dtype"),
                 .has_lengths = dimension("lengths"),
                 .has_sink = dimension("sink"),
                 .natural_log = dimension("log_base"),
                 .full = dimension("full"),
                 .q_strides = {(int64_t)dimension("heads") * WIDTH, WIDTH, 1},
                 .kv_strides = {(int64_t)dimension("page_size") * WIDTH, WIDTH, 1}};
    make_inputs(b);
    b->want = malloc(sizeof(double[TOKENS][LATENT]) * b->heads);
    b->want_logs = malloc(sizeof(double[TOKENS]) * b->heads);
    for (int i = 0; i < TOKENS * b->heads; i++) {
        int token = i / b->heads, length = b->has_lengths && b->lengths[token] < b->topk ? b->lengths[token] : b->topk;
        const host_row row = {b->queries + (size_t)i * WIDTH,       b->cache, SLOTS, LATENT + b->rope,
                              b->indices + (size_t)token * b->topk, length,   SCALE, b->sinks[i % b->heads]};
        b->want_logs[i] = host_attention(&row, b->want + (size_t)i * LATENT) * (b->natural_log ? log(2) : 1);
    }
}

static void close_batch(batch *b)
{
    for (size_t i = 0; i < KW_COUNT(b->memory); i++)
        device_free(b->memory[i]);
    free(b->cache);
    free(b->queries);
    free(b->indices);
    free(b->want);
    free(b->want_logs);
}

/* Outputs and workspace start as NaN. The second run finds what the first left, and must give the same bits. */
static void run_twice(const batch *b, const kw_kernel *kernel, uint16_t *out, float *logs)
{
    const uint16_t *q = b->memory[0], *kv = b->memory[1];
    size_t out_bytes = sizeof(uint16_t[TOKENS][LATENT]) * b->heads, log_bytes = sizeof(float[TOKENS]) * b->heads;
    void *device_out = device_copy(NULL, out_bytes), *device_logs = device_copy(NULL, log_bytes),
         *again = malloc(out_bytes);
    kw_arg args[12] = {kw_strided(q, b->q_strides, 3),
                       kw_strided(q + LATENT, b->q_strides, 3),
                       kw_strided(kv, b->kv_strides, 3),
                       kw_strided(kv + LATENT, b->kv_strides, 3),
                       kw_tensor(b->memory[2]),
                       kw_float(SCALE),
                       kw_tensor(device_out),
                       kw_tensor(device_logs),
                       kw_named("tokens", kw_int(TOKENS)),
                       kw_named("pages", kw_int(SLOTS / b->page_size))};
    kw_call call = {.kernel = kernel, .args = args, .arg_count = 10};

    if (b->has_lengths)
        args[call.arg_count++] = kw_named("lengths", kw_tensor(b->memory[3]));
    if (b->has_sink)
        args[call.arg_count++] = kw_named("sink", kw_tensor(b->memory[4]));
    expect_ok(kw_call_workspace_bytes(&call, &call.workspace_bytes, &err));
    call.workspace = device_copy(NULL, call.workspace_bytes);
    expect_ok(kw_call_launch(&call, NULL, &err));
    device_read(out, device_out, out_bytes);
    device_read(logs, device_logs, log_bytes);
    expect_ok(kw_call_launch(&call, NULL, &err));
    device_read(again, device_out, out_bytes);
    assert_true(memcmp(out, again, out_bytes) == 0);
    device_free(call.workspace);
    device_free(device_out);
    device_free(device_logs);
    free(again);
}

/* float16 cannot hold what a sink leaves of a row with few keys, so a row that small need only be as small. */
static bool row_is_right(const batch *b, const uint16_t *out, const double *want)
{
    float got[LATENT];
    double largest_gap = 0;
    int nan_count = 0;

    for (int i = 0; i < LATENT; i++) {
        got[i] = decode(b, out[i]);
        largest_gap = isnan(got[i]) ? INFINITY : fmax(largest_gap, fabs(got[i] - want[i]));
        nan_count += isnan(got[i]) != 0;
    }
    if (isnan(want[0]))
        return nan_count == LATENT;
    return row_error(got, want) <= 6e-3 || (b->has_sink && largest_gap <= (b->is_f16 ? 1e-6 : 1e-30));
}

static int count_wrong_rows(const batch *b, kw_choice *choice)
{
    const kw_key key = kw_problem_key(&problem);
    uint16_t *out = malloc(sizeof(uint16_t[TOKENS][LATENT]) * b->heads);
    float logs[TOKENS * 128];
    kw_kernel *kernel;
    int wrong = 0;

    expect_ok(kw_kernel_load(&key, choice, &kernel, &err));
    run_twice(b, kernel, out, logs);
    for (int i = 0; i < TOKENS * b->heads; i++)
        if (!(row_is_right(b, out + (size_t)i * LATENT, b->want + (size_t)i * LATENT) &&
              (isnan(b->want_logs[i]) ? isnan(logs[i]) : logs_agree(logs[i], b->want_logs[i]))) &&
            !wrong++)
            print_error("row %d, head %d is wrong with %s\n", i / b->heads, i % b->heads, kernel->info.variant);
    kw_kernel_unload(kernel);
    free(out);
    return wrong;
}

static json_t *sample_variant(uint64_t *seed)
{
    json_t *wish = json_object(), *variant;

    KW_FOR_EACH_PARAMETER (parameter, problem.script->space)
        kw_variant_set(wish, parameter,
                       kw_parameter_value(parameter, (int)kw_random_below(seed, parameter->value_count)));
    expect_ok(kw_problem_nearest(&problem, wish, settings, &variant, &err));
    json_decref(wish);
    return variant;
}

static void every_variant_is_right(void **state)
{
    static kw_compile_job jobs[MOST_VARIANTS];
    json_t *variants[MOST_VARIANTS];
    const char *shape = *state;
    uint64_t seed = strtoull(kw_hash_bytes(shape, strlen(shape)).hex + 16, NULL, 16);
    const int count = variant_count;
    int wrong = 0;
    batch b;

    expect_ok(kw_shape_parse(problem.script->signature, shape, KW_NEED_ALL, &problem.shape, &err));
    for (int i = 0; i < count; i++) {
        if (i == 0)
            expect_ok(kw_problem_nearest(&problem, NULL, settings, &variants[i], &err));
        else
            variants[i] = sample_variant(&seed);
        expect_ok(kw_problem_generate(&problem, variants[i], &jobs[i].unit, &err));
        kw_pool_submit(pool, &jobs[i]);
    }
    open_batch(&b);
    for (int i = 0; i < count; i++) {
        kw_pool_wait(pool, &jobs[i]);
        expect_status(jobs[i].status, KW_OK, "", &jobs[i].error, __FILE__, __LINE__);
        kw_choice choice = {.origin = KW_ORIGIN_COMPILED, .variant = variants[i], .cubin = jobs[i].cubin};
        wrong += count_wrong_rows(&b, &choice);
        kw_choice_free(&choice);
        kw_unit_free(&jobs[i].unit);
    }
    close_batch(&b);
    assert_int_equal(wrong, 0);
}

int main(int argc, char **argv)
{
    struct CMUnitTest tests[256];
    kw_device device;
    int count = 0;

    variant_count = argc > 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (variant_count < 1 || variant_count > MOST_VARIANTS)
        return 2;
    for (; count + 3 < argc && count < (int)KW_COUNT(tests); count++)
        tests[count] = (struct CMUnitTest){
            .name = argv[count + 3], .test_func = every_variant_is_right, .initial_state = argv[count + 3]};
    device_enter(0);
    expect_ok(kw_device_describe(0, &device, &err));
    expect_ok(kw_script_open("sparse_attention", &problem.script, &err));
    settings = json_object();
    expect_ok(kw_space_parse_settings(problem.script->space, argv[1], settings, &err));
    expect_ok(kw_pool_create(0, &pool, &err));
    problem.target = device.target;
    int failed = _cmocka_run_group_tests("attention", tests, (size_t)count, NULL, NULL);
    json_decref(settings);
    kw_pool_free(pool);
    kw_script_close(problem.script);
    return failed;
}
