/* Reading Python's arrays through DLPack. Each function sets an exception when it fails. */
#ifndef KW_PYTHON_ARRAYS_H
#define KW_PYTHON_ARRAYS_H

#include <Python.h>

#include <stdbool.h>

enum {
    KW_PY_MAX_VALUES = 80,
    KW_PY_MAX_RANK = 6
};

/* What may differ between calls of one layout. */
typedef struct kw_py_array {
    const void *address;
    bool has_strides; /* false for a contiguous array that gives none */
    int rank;
    int64_t extents[KW_PY_MAX_RANK], strides[KW_PY_MAX_RANK];
} kw_py_array;

/*
 * The bytes that name a call's layout: whatever can change which key it has, but for its run-time dimensions, and the
 * current context. Each array goes to its own position in `arrays`. kernwright/_layout.py makes `kinds`.
 */
PyObject *kw_py_read_values(PyObject *kinds, PyObject *values, kw_py_array arrays[KW_PY_MAX_VALUES]);

bool kw_py_array_address(PyObject *array, const void **out);

/* kernwright/_native.pyi describes these. */
PyObject *kw_py_describe(PyObject *module, PyObject *array);
PyObject *kw_py_set_exporter(PyObject *module, PyObject *function);

/* A tuple of the numbers. */
PyObject *kw_py_integers(const int64_t *numbers, int count);

#endif
