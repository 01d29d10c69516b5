#include "core/random.h"
#include "core/text.h"
#include "tests/unit/array_files.h"
#include "tuner/formats/array.h"
#include "tuner/formats/npy_writer.h"

#include <math.h>
#include <sys/stat.h>

#define NPY(descr, shape) "{'descr': " descr ", 'fortran_order': False, 'shape': " shape ", }"
#define TENSOR(name, dtype, shape, offsets)                                                                            \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

typedef struct bad_header {
    const char *header;
    int data_words;
    const char *complaint;
} bad_header;

/* Colons in the path, and no telling suffix, for every test. */
static int open_file(void **state)
{
    static scratch_file file;

    file = scratch_open(":a:b");
    *state = &file;
    return 0;
}

static int close_file(void **state)
{
    scratch_close(*state);
    return 0;
}

/* The data is the int32 values -1, 0, 1 and so on. Version 0 means safetensors. Returns the file's size. */
static size_t write_file(const scratch_file *file, int version, const char *header, int data_words)
{
    kw_text bytes = {0};

    if (version > 0)
        append_npy_header(&bytes, version, header);
    else
        append_safetensors_header(&bytes, header);
    for (int i = 0; i < data_words; i++)
        append_integer(&bytes, (uint64_t)(i - 1), 4, false);
    scratch_write(file, bytes.data, bytes.size);
    size_t size = bytes.size;
    kw_text_free(&bytes);
    return size;
}

static kw_status read_named(const scratch_file *file, const char *tail, kw_array *out, kw_error *err)
{
    char spec[1024];

    snprintf(spec, sizeof spec, "%s%s", file->path, tail);
    return kw_array_read(spec, out, err);
}

static void expect_counting(const scratch_file *file, const char *tail, int rank, size_t count, int64_t first)
{
    kw_array array;
    kw_error err;

    if (read_named(file, tail, &array, &err) != KW_OK)
        fail_msg("%s", err.message);
    assert_int_equal(array.rank, rank);
    assert_int_equal(array.count, count);
    for (size_t i = 0; i < array.count; i++)
        assert_int_equal(array.values[i], first + (int64_t)i);
    kw_array_free(&array);
}

static void expect_refused(const scratch_file *file, const char *tail, const char *complaint)
{
    kw_array array;
    kw_error err = {0};

    assert_refusal(read_named(file, tail, &array, &err), &err, file->path);
    if (!strstr(err.message, complaint))
        fail_msg("\"%s\" is not in: %s", complaint, err.message);
    assert_null(array.values);
    assert_int_equal(read_named(file, tail, &array, NULL), KW_ERROR_INPUT);
}

/* Large enough to span several of the loader's blocks. */
static void check_layout(const scratch_file *file, int version, char kind, int size, bool big_endian, bool fortran)
{
    enum {
        A = 7,
        B = 31,
        C = 53,
        COUNT = A * B * C
    };
    static int64_t want[COUNT];
    uint64_t seed = (uint64_t)size, top = UINT64_MAX >> (65 - 8 * size);
    kw_text bytes = {0};
    char header[128];
    kw_array array;

    for (int i = 0; i < COUNT; i++) {
        int64_t low = (int64_t)(kw_random_next(&seed) & top);
        want[i] = i % 2 ? low : kind == 'i' ? -low - 1 : size < 8 ? low + (int64_t)top + 1 : low;
    }
    snprintf(header, sizeof header, "{'descr': '%c%c%d', 'fortran_order': %s, 'shape': (%d, %d, %d), }  ",
             big_endian ? '>' : '<', kind, size, fortran ? "True" : "False", A, B, C);
    append_npy_header(&bytes, version, header);
    for (int i = 0; i < COUNT; i++)
        append_integer(&bytes, (uint64_t)want[fortran ? (i % A * B + i / A % B) * C + i / (A * B) : i], size,
                       big_endian);
    scratch_write(file, bytes.data, bytes.size);

    assert_int_equal(kw_array_read(file->path, &array, NULL), KW_OK);
    assert_true(array.rank == 3 && array.extents[0] == A && array.extents[1] == B && array.extents[2] == C);
    assert_int_equal(array.count, COUNT);
    assert_memory_equal(array.values, want, sizeof want);
    kw_array_free(&array);
    kw_text_free(&bytes);
}

static void npy_reads_every_layout(void **state)
{
    for (int version = 1; version <= 3; version++)
        for (int size = 1; size <= 8; size *= 2)
            for (int flags = 0; flags < 8; flags++)
                check_layout(*state, version, flags & 1 ? 'i' : 'u', size, flags & 2, flags & 4);
}

static void npy_reads_unusual_headers(void **state)
{
    write_file(*state, 1, NPY("'<i4'", "()"), 1);
    expect_counting(*state, "", 0, 1, -1);
    write_file(*state, 1, NPY("'<i4'", "(5, 0)"), 0);
    expect_counting(*state, "", 2, 0, 0);
    write_file(*state, 1, NPY("'<i4'", "(1, 1, 1, 1, 1, 1, 1, 3)"), 3);
    expect_counting(*state, "", 8, 3, -1);
    write_file(*state, 1, "{\"shape\":(2L,3L),\"fortran_order\":False,\"descr\":\"<i4\"}", 6);
    expect_counting(*state, "", 2, 6, -1);
    expect_refused(*state, ":indices", "leave out \":indices\"");
}

static void npy_refuses_bad_headers(void **state)
{
    static const bad_header cases[] = {
        {NPY("'<f4'", "(2,)"), 2, "floats"},
        {NPY("'|O'", "(2,)"), 2, "pickled"},
        {NPY("'|b1'", "(4,)"), 1, "not integers"},
        {NPY("'<i16'", "(1,)"), 4, "not integers"},
        {NPY("''", "(1,)"), 1, "not integers"},
        {NPY("'\x1b[2J\xff'", "(1,)"), 1, "\\x1b[2J\\xff"},
        {NPY("[('a', '<i4')]", "(1,)"), 1, "records"},
        {NPY("'<i4'", "(3,)"), 2, "truncated"},
        {NPY("'<i4'", "(3,)"), 4, "longer than its header says"},
        {NPY("'<i4'", "(134217728,)"), 1, "truncated"},
        {NPY("'<i4'", "(134217729,)"), 1, "limit of 134217728"},
        {NPY("'<i4'", "(4294967296, 4294967296)"), 0, "limit of 134217728"},
        {NPY("'<i4'", "(0, 99999999999999999999999)"), 0, "limit of 134217728"},
        {NPY("'<i4'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), 1, "limit of 8 axes"},
        {NPY("'<i4'", "(-1,)"), 1, "0 or more"},
        {NPY("'<i4'", "(1 1)"), 1, "a comma"},
        {NPY("'>u8'", "(1,)"), 2, "does not fit in int64"},
        {NPY("'<i4'", "(1,)") "x", 1, "only spaces"},
        {"{'descr': '<i4', 'shape': (1,)}", 1, "once"},
        {"{'descr': '<i4', 'shape': (1,), 'shape': (1,)}", 1, "once"},
        {"", 0, "a dictionary"},
    };

    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        write_file(*state, 1, cases[i].header, cases[i].data_words);
        expect_refused(*state, "", cases[i].complaint);
    }
    write_file(*state, 4, NPY("'<i4'", "(1,)"), 1);
    expect_refused(*state, "", "version 4.0");
}

static void safetensors_finds_the_tensor(void **state)
{
    write_file(*state, 0, "{\"__metadata__\":{\"k\":\"\\u0000\"}," TENSOR("only", "I32", "2,3", "0,24") "}  ", 6);
    expect_counting(*state, "", 2, 6, -1);
    expect_counting(*state, ":only", 2, 6, -1);
    expect_refused(*state, ":__metadata__", "(tensors: only)");

    write_file(*state, 0,
               "{" TENSOR("w", "BF16", "4", "0,8") "," TENSOR("top:k", "I32", "3",
                                                              "8,20") "," TENSOR("\\u001b", "I64", "0,4", "20,20") "}",
               5);
    expect_counting(*state, ":top:k", 1, 3, 1);
    expect_counting(*state, ":\x1b", 2, 0, 0);
    expect_refused(*state, "", "3 tensors; choose one with FILE:name (tensors: top:k, \\x1b, w)");
    expect_refused(*state, ":top", "no tensor \"top\"");
    expect_refused(*state, ":w", "floats");
}

static void safetensors_refuses_bad_headers(void **state)
{
    static const bad_header cases[] = {
        {"{}", 0, "no tensors"},
        {"{\"a\":\x1b}", 0, "damaged"},
        {"{\"a\":7}", 0, "no dtype"},
        {"{" TENSOR("a", "I32\\u0000", "1", "0,4") "}", 1, "not integers"},
        {"{" TENSOR("a", "I32", "2", "0,8") "}", 1, "truncated"},
        {"{" TENSOR("a", "I32", "1", "0,4") "}", 2, "longer than its header says"},
        {"{" TENSOR("a", "I64", "2", "0,8") "}", 2, "need 16 bytes"},
        {"{" TENSOR("a", "I32", "-1", "0,4") "}", 1, "0 or more"},
        {"{" TENSOR("a", "I32", "1.0", "0,4") "}", 1, "0 or more"},
        {"{" TENSOR("a", "I32", "4294967296,4294967296", "0,0") "}", 0, "limit of 134217728"},
        {"{" TENSOR("a", "I32", "1", "4,0") "}", 1, "data_offsets"},
        {"{" TENSOR("a", "I32", "1", "-4,0") "}", 1, "data_offsets"},
        {"{" TENSOR("a", "I32", "1", "0,4") "," TENSOR("a", "I32", "1", "4,8") "}", 2, "duplicate"},
        {"{" TENSOR("a", "I32", "1", "0,4") "," TENSOR("b", "I32", "1", "0,4") "}", 2, "same bytes"},
        {"{" TENSOR("a", "I32", "1", "0,4") "," TENSOR("b", "I32", "1", "4,8") "}", 1, "truncated"},
    };

    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        write_file(*state, 0, cases[i].header, cases[i].data_words);
        expect_refused(*state, ":a", cases[i].complaint);
    }
}

static void safetensors_cuts_a_long_list_of_names(void **state)
{
    kw_text header = {0};

    kw_text_printf(&header, "{");
    for (int i = 0; i < 1000; i++)
        kw_text_printf(&header, TENSOR("%0300d", "F32", "0", "0,0") ",", i);
    kw_text_printf(&header, TENSOR("indices", "I32", "1", "0,4") "}");
    write_file(*state, 0, header.data, 1);
    expect_refused(*state, "", "(tensors: indices, 000");
    expect_refused(*state, "", " more)");
    kw_text_free(&header);
}

static void safetensors_limits_values_but_not_text(void **state)
{
    for (int quoted = 0; quoted <= 1; quoted++) {
        kw_text header = {0};
        kw_text_printf(&header, "{\"__metadata__\":{\"k\":%s", quoted ? "\"\\\"" : "[");
        for (int i = 0; i < 1 << 19; i++)
            kw_text_append(&header, "{},", 3);
        kw_text_printf(&header, "%s}," TENSOR("a", "I32", "1", "0,4") "}", quoted ? "\"" : "{}]");
        write_file(*state, 0, header.data, 1);
        if (quoted)
            expect_counting(*state, "", 1, 1, -1);
        else
            expect_refused(*state, "", "limit of 1048576 JSON values");
        kw_text_free(&header);
    }
}

/* A header of 640 bytes makes the file start as a pickle does. */
static void safetensors_is_not_taken_for_a_pickle(void **state)
{
    char header[641];

    snprintf(header, sizeof header, "%-640s", "{" TENSOR("a", "I32", "2", "0,8") "}");
    write_file(*state, 0, header, 2);
    expect_counting(*state, "", 1, 2, -1);
}

/* The first tensor is a hole in the file, so it takes no disk space. */
static void safetensors_reads_past_gigabytes(void **state)
{
    const scratch_file *file = *state;
    size_t start = write_file(
        file, 0,
        "{" TENSOR("w", "U8", "5000000000", "0,5000000000") "," TENSOR("a", "I64", "1", "5000000000,5000000008") "}",
        0);

    assert_int_equal(pwrite(file->descriptor, "\7\0\0\0\0\0\0\0", 8, (off_t)start + 5000000000), 8);
    expect_counting(file, ":a", 1, 1, 7);
    expect_refused(file, ":w", "limit of 134217728");
}

static void every_truncation_is_refused(void **state)
{
    const scratch_file *file = *state;

    for (int version = 0; version <= 2; version++) {
        size_t size =
            write_file(file, version, version ? NPY("'<i4'", "(3,)") : "{" TENSOR("a", "I32", "3", "0,12") "}", 3);
        while (size-- > 0) {
            assert_int_equal(ftruncate(file->descriptor, (off_t)size), 0);
            expect_refused(file, "", size == 0 ? "empty" : size > 8 ? "truncated" : "");
        }
    }
}

static void long_headers_are_refused(void **state)
{
    const scratch_file *file = *state;

    scratch_write(file, "\x93NUMPY\2\0\1\0\1\0{", 13);
    assert_int_equal(ftruncate(file->descriptor, 1 << 25), 0);
    expect_refused(file, "", "65537 bytes is past the limit of 65536");
    scratch_write(file, "\1\0\0\1\0\0\0\0{", 9);
    assert_int_equal(ftruncate(file->descriptor, 1 << 25), 0);
    expect_refused(file, "", "16777217 bytes is past the limit of 16777216");

    scratch_file named = scratch_open(".safetensors");
    scratch_write(&named, "\xff\xff\xff\xff\xff\xff\xff\xff{}", 10);
    expect_refused(&named, "", "claims 18446744073709551615 bytes");
    scratch_close(&named);
}

static void other_files_get_advice(void **state)
{
    static const char *const cases[][2] = {
        {"PK\3\4", ".npz"},        {"\x80\4\x95", "pickle"},
        {"\x1f\x8b\x08", "gzip"},  {"version https://git-lfs", "git lfs pull"},
        {"1,2,3\n", "1,2,3\\x0a"},
    };
    const scratch_file *file = *state;

    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        scratch_write(file, cases[i][0], strlen(cases[i][0]));
        expect_refused(file, "", cases[i][1]);
    }
    assert_int_equal(remove(file->path), 0);
    expect_refused(file, ":a", "cannot open");
    assert_int_equal(mkfifo(file->path, 0600), 0);
    expect_refused(file, "", "FIFO");
    assert_int_equal(remove(file->path), 0);
    assert_int_equal(mkdir(file->path, 0700), 0);
    expect_refused(file, "", "is a directory");
}

static void narrow_floats_are_written_with_their_values(void **state)
{
    static const struct {
        const char *type;
        uint16_t bits;
        float value;
    } cases[] = {
        {"bf16", 0xBFC0, -1.5f},  {"bf16", 0x0001, 0x1p-133f}, {"bf16", 0x7F80, INFINITY}, {"bf16", 0xFFFF, NAN},
        {"e4m3", 0x7E, 448},      {"e4m3", 0x78, 256},         {"e4m3", 0x81, -0x1p-9f},   {"e4m3", 0x7F, NAN},
        {"e4m3", 0, 0},           {"e5m2", 0x7B, 57344},       {"e5m2", 0xFC, -INFINITY},  {"e5m2", 0x7D, NAN},
        {"e5m2", 0x01, 0x1p-16f}, {"e8m0", 0, 0x1p-127f},      {"e8m0", 127, 1},           {"e8m0", 254, 0x1p127f},
        {"e8m0", 255, NAN},
    };
    const scratch_file *file = *state;

    for (size_t i = 0; i < KW_COUNT(cases); i++) {
        kw_text written = {0};
        float value;
        assert_int_equal(kw_npy_write(file->path, kw_dtype_find(cases[i].type), 0, NULL, &cases[i].bits, NULL), KW_OK);
        assert_int_equal(kw_text_read_file(&written, file->path, 1024, NULL), KW_OK);
        assert_int_equal(written.size % 64, sizeof value);
        memcpy(&value, written.data + written.size - sizeof value, sizeof value);
        assert_true(isnan(cases[i].value) ? isnan(value) : value == cases[i].value);
        kw_text_free(&written);
    }
}

#define FILE_TEST(name) cmocka_unit_test_setup_teardown(name, open_file, close_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FILE_TEST(npy_reads_every_layout),
        FILE_TEST(npy_reads_unusual_headers),
        FILE_TEST(npy_refuses_bad_headers),
        FILE_TEST(safetensors_finds_the_tensor),
        FILE_TEST(safetensors_refuses_bad_headers),
        FILE_TEST(safetensors_cuts_a_long_list_of_names),
        FILE_TEST(safetensors_limits_values_but_not_text),
        FILE_TEST(safetensors_is_not_taken_for_a_pickle),
        FILE_TEST(safetensors_reads_past_gigabytes),
        FILE_TEST(every_truncation_is_refused),
        FILE_TEST(long_headers_are_refused),
        FILE_TEST(other_files_get_advice),
        FILE_TEST(narrow_floats_are_written_with_their_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
