/*
 * A layout is what calls share when only their run-time dimensions, strides and addresses differ. Python checks it
 * once, and kernwright/_layout.py writes down how its sizes are found. So a new size needs no new entry anywhere.
 * The GIL guards a layout, and each function sets an exception when it fails.
 */
#ifndef KW_PYTHON_LAYOUT_H
#define KW_PYTHON_LAYOUT_H

#include "arrays.h"

#include <kernwright.h>

enum {
    KW_PY_MAX_DIMS = 24,
    KW_PY_MAX_ARGS = 24,
    KW_PY_MAX_EXTENTS = KW_PY_MAX_ARGS * KW_PY_MAX_RANK,
    KW_PY_MAX_SIZES = KW_PY_MAX_DIMS + KW_PY_MAX_EXTENTS
};

/* A call's sizes are its run-time dimensions, and then the extents that are expressions of them. */
typedef struct kw_py_dim {
    const char *name;
    int position; /* of the value that shows it, perhaps for `derive` to solve; or -1 for `otherwise` */
    int axis;     /* of that value, or -1 if the value is the number itself */
    long long otherwise;
} kw_py_dim;

typedef struct kw_py_check {
    int position, axis, size;
} kw_py_check;

enum {
    KW_PY_UNSIGNED = 4 /* beside the kinds of kw_arg: a u64, which goes as an integer with its bits */
};

/* Positions count the call's values, and then the outputs that it allocates. -1 is an array with no elements. */
typedef struct kw_py_argument {
    const char *name;
    int kind, position;
} kw_py_argument;

typedef struct kw_py_output {
    PyObject *dtype;
    int rank;
    int64_t extents[KW_PY_MAX_RANK]; /* a number, or ~i for size i */
} kw_py_output;

typedef struct kw_py_layout {
    PyObject *recipe; /* owns every name and object below */
    int dim_count, check_count, argument_count, output_count, result_count;
    kw_py_dim dims[KW_PY_MAX_DIMS];
    kw_py_check checks[KW_PY_MAX_EXTENTS];
    kw_py_argument arguments[KW_PY_MAX_ARGS];
    kw_py_output outputs[KW_PY_MAX_ARGS];
    int64_t results[KW_PY_MAX_ARGS];
    PyObject *byte_type, *derive, *choose, *allocator, *stream, *after;
    long long epoch; /* in which the buckets were resolved */
    struct kw_py_bucket *buckets;
} kw_py_layout;

/* A capsule that owns the layout of a kernwright._layout.Recipe. */
PyObject *kw_py_layout_make(PyObject *recipe);

/* Finds a call's sizes. False, perhaps with no exception, unless its values agree on them. */
bool kw_py_layout_measure(const kw_py_layout *layout, PyObject *values, const kw_py_array *arrays,
                          int64_t sizes[KW_PY_MAX_SIZES]);

/* Asks Python for the kernel of those sizes, and keeps it for their bucket. Returns its Resolution. */
PyObject *kw_py_layout_resolve(kw_py_layout *layout, PyObject *values, const int64_t *sizes, long long epoch,
                               const kw_kernel **out);

/* The same kernel, asking only once for each bucket and epoch. */
const kw_kernel *kw_py_layout_kernel(kw_py_layout *layout, PyObject *values, const int64_t *sizes, long long epoch);

#endif
