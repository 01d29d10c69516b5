#include "tests/support/device.h"

#include <string.h>

static kw_error err;
static kw_runtime *runtime;
static const kw_kernel *kernel;
static pick p;

static int open_call(void **state)
{
    (void)state;
    pick_open(&p, kernel, 20, 3, 1);
    return 0;
}

static int close_call(void **state)
{
    (void)state;
    pick_close(&p);
    return 0;
}

static void expect_refusal(size_t position, kw_arg arg, const char *words)
{
    const kw_arg kept = p.args[position];
    const size_t count = p.call.arg_count;

    p.args[position] = arg;
    p.call.arg_count += position == count;
    expect_error(kw_call_launch(&p.call, NULL, &err), KW_ERROR_INPUT, words);
    assert_true(pick_is_right(&p, 0));
    p.args[position] = kept;
    p.call.arg_count = count;
}

static void one_handle_is_right_for_any_size(void **state)
{
    static const int sizes[] = {1, 17, 32, 33, 300};

    (void)state;
    for (size_t i = 0; i < KW_COUNT(sizes); i++) {
        pick other;
        pick_open(&other, kernel, sizes[i], 0.5f, 2);
        assert_int_equal(other.call.workspace_bytes, sizeof(float[PICK_COLS]) * sizes[i]);
        expect_ok(kw_call_launch(&other.call, NULL, &err));
        assert_true(pick_is_right(&other, 1));
        pick_close(&other);
    }
}

static void bad_arguments_are_refused_by_name(void **state)
{
    (void)state;
    expect_refusal(0, kw_tensor(NULL), "\"source\" is a null pointer");
    expect_refusal(3, kw_tensor((char *)p.out + 4), "\"out\" is not 16-byte aligned");
    expect_refusal(1, kw_float(1), "\"picks\" is a tensor");
    expect_refusal(2, kw_tensor(p.out), "\"scale\" is a scalar");
    expect_refusal(5, kw_named("rows", kw_int(-1)), "rows=-1 is outside its limits");
    expect_refusal(5, kw_named("rows", kw_float(20)), "\"rows\" is a dimension");
    expect_refusal(5, kw_named("row", kw_int(20)), "did you mean \"rows\"");
    expect_refusal(7, kw_named("rows", kw_int(20)), "\"rows\" is given twice");
    expect_refusal(7, kw_named("cols", kw_int(8)), "\"cols\" is compiled in");
    expect_refusal(7, kw_named("bias", kw_tensor(p.source)), "bias=true");
    expect_refusal(7, kw_tensor(p.source), "takes 5 unnamed arguments");
    expect_refusal(0, kw_strided(p.source, (int64_t[]){8}, 1), "\"source\" has 2 axes");
    expect_refusal(0, kw_strided(p.source, (int64_t[]){9, 1}, 2), "multiple of 4");
    expect_refusal(0, kw_strided(p.source, (int64_t[]){-8, 1}, 2), "stride -8");
    expect_refusal(0, kw_strided(p.source, (int64_t[]){16, 2}, 2), "stride 2 on axis 1");
    expect_refusal(3, kw_strided(p.out, (int64_t[]){16, 1}, 2), "must be contiguous");
}

static void missing_arguments_are_refused_by_name(void **state)
{
    (void)state;
    p.call.arg_count = 6;
    expect_error(kw_call_launch(&p.call, NULL, &err), KW_ERROR_INPUT, "run-time dimension \"pages\"");
    p.call.arg_count = 4;
    expect_error(kw_call_launch(&p.call, NULL, &err), KW_ERROR_INPUT, "lacks \"visits\"");
    p.call.args = NULL;
    expect_error(kw_call_launch(&p.call, NULL, &err), KW_ERROR_INPUT, "null");
    expect_error(kw_call_launch(NULL, NULL, &err), KW_ERROR_INPUT, "null");
    assert_int_equal(kw_call_launch(&(kw_call){0}, NULL, NULL), KW_ERROR_INPUT);
}

static void a_bad_workspace_is_refused(void **state)
{
    kw_call call = p.call;

    (void)state;
    call.workspace_bytes--;
    expect_error(kw_call_launch(&call, NULL, &err), KW_ERROR_INPUT, "has 639 bytes, and this call needs 640");
    call.workspace_bytes++;
    call.workspace = (char *)call.workspace + 8;
    expect_error(kw_call_launch(&call, NULL, &err), KW_ERROR_INPUT, "workspace is not 16-byte aligned");
    call.workspace = NULL;
    expect_error(kw_call_launch(&call, NULL, &err), KW_ERROR_INPUT, "workspace is null");
    assert_true(pick_is_right(&p, 0));
}

static void arguments_can_be_named_and_defaults_left_out(void **state)
{
    const kw_arg args[] = {p.args[6], kw_named("visits", p.args[4]), p.args[0],
                           p.args[1], kw_named("out", p.args[3]),    p.args[5]};

    (void)state;
    p.call.args = args;
    p.call.arg_count = KW_COUNT(args);
    p.scale = 2;
    expect_ok(kw_call_launch(&p.call, NULL, &err));
    assert_true(pick_is_right(&p, 1));
}

static void strides_and_optional_arguments_reach_the_kernel(void **state)
{
    float out[2][PICK_COLS];

    (void)state;
    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20,bias=true", NULL, &p.call.kernel, &err));
    expect_error(kw_call_launch(&p.call, NULL, &err), KW_ERROR_INPUT, "lacks \"bias\"");
    p.args[0] = kw_strided(p.source, (int64_t[]){4, 1}, 2);
    p.args[p.call.arg_count++] = kw_named("bias", kw_tensor(p.source));
    expect_ok(kw_call_launch(&p.call, NULL, &err));
    device_read(out, p.out, sizeof out);
    assert_true(out[1][5] == 3 * (1000 + 6 * 4 + 5) + (1000 + 5)); /* row 1 picks page 6 */
}

static void keep(void *user, const kw_launch *launch)
{
    kw_launch *seen = user;

    seen += seen->function != NULL;
    *seen = *launch;
    seen->smem_bytes = *(unsigned *)launch->params[5]; /* rows, in both kernels */
}

static void the_raw_launches_can_be_read(void **state)
{
    const kw_kernel_info *info = kw_kernel_describe(kernel);
    kw_launch seen[2] = {{0}};

    (void)state;
    expect_ok(kw_call_expand(&p.call, keep, seen, &err));
    assert_int_equal(info->function_count, 2);
    assert_non_null(strstr(info->plan, "\"function\":\"pick_finish\""));
    for (int i = 0; i < 2; i++) {
        assert_ptr_equal(seen[i].function, info->functions[i]);
        assert_int_equal(seen[i].grid[0], 3);
        assert_int_equal(seen[i].block[0], 64);
        assert_int_equal(seen[i].smem_bytes, 20);
    }
    assert_true(pick_is_right(&p, 0));
}

static void zero_rows_launch_nothing(void **state)
{
    const kw_arg args[] = {p.args[0],       kw_tensor(NULL), p.args[2],
                           kw_tensor(NULL), kw_tensor(NULL), kw_named("rows", kw_int(0)),
                           p.args[6]};
    const kw_call call = {.kernel = kernel, .args = args, .arg_count = KW_COUNT(args)};
    kw_launch seen[2] = {{0}};

    (void)state;
    expect_ok(kw_call_launch(&call, NULL, &err));
    expect_ok(kw_call_expand(&call, keep, seen, &err));
    assert_null(seen[0].function);
}

static void a_launch_can_be_captured(void **state)
{
    CUgraphExec executable;
    CUstream stream;
    CUgraph graph;

    (void)state;
    assert_int_equal(kw_cu.StreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    expect_ok(kw_call_launch(&p.call, stream, &err));
    assert_int_equal(kw_cu.StreamEndCapture(stream, &graph), CUDA_SUCCESS);
    assert_true(pick_is_right(&p, 0));
    assert_int_equal(kw_cu.GraphInstantiateWithFlags(&executable, graph, 0), CUDA_SUCCESS);
    for (int i = 0; i < 3; i++)
        assert_int_equal(kw_cu.GraphLaunch(executable, stream), CUDA_SUCCESS);
    assert_true(pick_is_right(&p, 3));
    kw_cu.GraphExecDestroy(executable);
    kw_cu.GraphDestroy(graph);
    kw_cu.StreamDestroy(stream);
}

static int open_runtime(void **state)
{
    (void)state;
    device_enter(0);
    expect_ok(kw_runtime_open(NULL, &runtime, &err));
    return kw_kernel_resolve(runtime, PICK, "rows=20", NULL, &kernel, &err);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, open_call, close_call)
    const struct CMUnitTest tests[] = {
        TEST(one_handle_is_right_for_any_size),
        TEST(bad_arguments_are_refused_by_name),
        TEST(missing_arguments_are_refused_by_name),
        TEST(a_bad_workspace_is_refused),
        TEST(arguments_can_be_named_and_defaults_left_out),
        TEST(strides_and_optional_arguments_reach_the_kernel),
        TEST(the_raw_launches_can_be_read),
        TEST(zero_rows_launch_nothing),
        TEST(a_launch_can_be_captured),
    };

    int failed = cmocka_run_group_tests(tests, open_runtime, NULL);
    kw_runtime_close(runtime);
    return failed;
}
