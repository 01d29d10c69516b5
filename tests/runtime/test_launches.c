/* Tensor maps, structs, constants and the rest of tests/kernels/filter.lua, through each way to launch.
 *
 * With the path of a library, it calls that one, and takes the kernel from the database by its name. */
#include "core/text.h"
#include "tests/support/device.h"

#include <dlfcn.h>
#include <stdlib.h>

#define BASE ((INT64_C(1) << 32) + 5)
#define API(name) (library ? (__typeof__(name) *)dlsym(library, #name) : (name))

static void *library;
static kw_error err;
static kw_runtime *runtime;
static const kw_kernel *kernel;

/* One call, with buffers of its own. The kernel adds 2 where `base` is BASE, and otherwise 1.5. */
typedef struct job {
    int rows, cols, salt;
    int64_t strides[2], base;
    void *x, *taps, *out, *count;
    kw_arg args[7];
    kw_call call;
} job;

static void open_job(job *j, int rows, int cols, int padding, int salt)
{
    const size_t elements = (size_t)rows * (size_t)(cols + padding);
    const float taps[] = {(float)salt, 1, 2, 3};
    float *x = malloc((elements + 1) * sizeof *x);

    for (size_t i = 0; i < elements; i++)
        x[i] = (float)((i + (size_t)salt) % 97);
    *j = (job){rows, cols, salt, {cols + padding, 1}, .base = salt % 2 ? BASE : 5};
    j->args[0] = kw_strided(j->x = device_copy(x, elements * sizeof *x), j->strides, 2);
    j->args[1] = kw_tensor(j->taps = device_copy(taps, sizeof taps));
    j->args[2] = kw_int(j->base);
    j->args[3] = kw_tensor(j->out = device_copy(NULL, elements * sizeof *x));
    j->args[4] = kw_tensor(j->count = device_copy(NULL, sizeof(int)));
    j->args[5] = kw_named("rows", kw_int(rows));
    j->args[6] = kw_named("cols", kw_int(cols));
    j->call = (kw_call){kernel, j->args, KW_COUNT(j->args), device_copy(NULL, 4), 4};
    free(x);
}

static void expect_right(const job *j)
{
    float *out = calloc((size_t)j->rows * (size_t)j->cols + 1, sizeof *out);
    int count, wrong = 0;

    device_read(&count, j->count, sizeof count);
    assert_int_equal(count, j->rows);
    if (j->rows > 0)
        device_read(out, j->out, (size_t)j->rows * (size_t)j->cols * sizeof *out);
    for (int i = 0; i < j->rows * j->cols; i++) {
        int64_t col = i % j->cols, x = (i / j->cols * j->strides[0] + col + j->salt) % 97;
        wrong += out[i] != (j->base == BASE ? 2 : 1.5) - (double)(x * (col % 4 ? col % 4 : j->salt) - 3) / 4;
    }
    free(out);
    assert_int_equal(wrong, 0);
}

static void close_job(job *j)
{
    void *all[] = {j->x, j->taps, j->out, j->count, j->call.workspace};

    for (size_t i = 0; i < KW_COUNT(all); i++)
        device_free(all[i]);
}

static void every_argument_arrives_at_every_size(void **state)
{
    static const int sizes[][3] = {{5, 40, 0}, {1, 4, 0}, {0, 8, 0}, {70, 100, 12}, {2, 20000, 0}};
    job j;

    (void)state;
    for (size_t i = 0; i < KW_COUNT(sizes); i++) {
        open_job(&j, sizes[i][0], sizes[i][1], sizes[i][2], (int)i);
        expect_ok(API(kw_call_launch)(&j.call, NULL, &err));
        expect_ok(API(kw_call_launch)(&j.call, NULL, &err)); /* on the workspace that the first left */
        expect_right(&j);
        close_job(&j);
    }
}

static void a_graph_follows_pointers_extents_and_constants(void **state)
{
    static const int sizes[][3] = {{5, 40, 0}, {5, 40, 0}, {9, 16000, 4}, {2, 8, 0}};
    job jobs[KW_COUNT(sizes)][2];
    kw_graph *graph;

    (void)state;
    expect_ok(API(kw_graph_create)(NULL, &graph, &err));
    for (size_t i = 0; i < KW_COUNT(sizes); i++) {
        open_job(&jobs[i][0], sizes[i][0], sizes[i][1], sizes[i][2], (int)i);
        open_job(&jobs[i][1], 3, 12, 0, (int)i + 7);
        const kw_call calls[] = {jobs[i][0].call, jobs[i][1].call};
        for (int repeat = 0; repeat < 2; repeat++)
            expect_ok(API(kw_graph_launch)(graph, calls, 2, NULL, &err));
        expect_right(&jobs[i][0]);
        expect_right(&jobs[i][1]);
    }
    const kw_graph_counts *counts = API(kw_graph_count)(graph);
    assert_int_equal(counts->rebuilds, 1);
    assert_int_equal(counts->updates, KW_COUNT(sizes) - 1);
    assert_int_equal(counts->hits, KW_COUNT(sizes));
    API(kw_graph_destroy)(graph);
    for (size_t i = 0; i < 2 * KW_COUNT(sizes); i++)
        close_job(&jobs[i / 2][i % 2]);
}

static void spell_launch(void *user, const kw_launch *launch)
{
    const kw_transfer *transfer = &launch->transfer;

    if (launch->function)
        kw_text_printf(user, "launch %u%s, ", launch->smem_bytes, launch->cooperative ? " together" : "");
    else if (transfer->from)
        kw_text_printf(user, "copy %zu, ", transfer->bytes);
    else
        kw_text_printf(user, "set %zu to %u, ", transfer->bytes, transfer->word);
}

static void expanding_shows_transfers_and_needs_no_context(void **state)
{
    kw_text seen = {0};
    job j;

    (void)state;
    open_job(&j, 5, 40, 0, 1);
    device_leave();
    expect_ok(API(kw_call_expand)(&j.call, spell_launch, &seen, &err));
    device_enter(0);
    assert_string_equal(seen.data, "set 4 to 0, set 4 to 5, set 4 to 1, copy 16, launch 256, launch 0 together, ");
    kw_text_free(&seen);
    close_job(&j);
}

static void a_call_that_cannot_run_starts_nothing(void **state)
{
    int tickets;
    job j;

    (void)state;
    open_job(&j, 1, 8, 0, 1);
    j.args[0] = kw_tensor(j.x);
    j.args[6].as.integer = 1 << 20;
    expect_error(API(kw_call_launch)(&j.call, NULL, &err), KW_ERROR_INPUT,
                 "needs 4194304 bytes of dynamic shared memory");
    j.args[6].as.integer = 6;
    expect_error(API(kw_call_launch)(&j.call, NULL, &err), KW_ERROR_INPUT, "cols is a multiple of 4");
    j.args[0] = kw_strided(j.x, (int64_t[]){INT64_C(1) << 38, 1}, 2);
    j.args[5].as.integer = 2;
    j.args[6].as.integer = 8;
    expect_error(API(kw_call_launch)(&j.call, NULL, &err), KW_ERROR_INPUT,
                 "parameter 1 of demo::filter<32, float>: its stride");
    device_read(&tickets, j.call.workspace, sizeof tickets);
    assert_int_equal(tickets, -1);
    close_job(&j);
}

static int open_runtime(void **state)
{
    (void)state;
    device_enter(0);
    expect_ok(API(kw_runtime_open)(NULL, &runtime, &err));
    expect_ok(
        API(kw_kernel_resolve)(runtime, library ? "filter" : "tests/kernels/filter.lua", "5x40", NULL, &kernel, &err));
    return 0;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_argument_arrives_at_every_size),
        cmocka_unit_test(a_graph_follows_pointers_extents_and_constants),
        cmocka_unit_test(expanding_shows_transfers_and_needs_no_context),
        cmocka_unit_test(a_call_that_cannot_run_starts_nothing),
    };

    if (argc > 1 && !(library = dlopen(argv[1], RTLD_NOW)))
        return 1;
    int failed = cmocka_run_group_tests(tests, open_runtime, NULL);
    API(kw_runtime_close)(runtime);
    return failed;
}
