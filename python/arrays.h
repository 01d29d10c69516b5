/* Reading Python's arrays through DLPack. Each function sets an exception when it fails. */
#ifndef KW_PYTHON_ARRAYS_H
#define KW_PYTHON_ARRAYS_H

#include <Python.h>

#include <stdbool.h>

/* layout(kinds, values) -> bytes: whatever can change which kernel runs. kernwright/_layout.py decodes it. */
PyObject *kw_py_layout(PyObject *module, PyObject *args);

/* set_exporter(function): how to get a capsule from an array whose type has no exchange table. */
PyObject *kw_py_set_exporter(PyObject *module, PyObject *function);

enum {
    KW_PY_MAX_VALUES = 80
};

/* The same bytes; each array's address goes to its own position in `addresses`. */
PyObject *kw_py_read_values(PyObject *kinds, PyObject *values, const void *addresses[KW_PY_MAX_VALUES]);

bool kw_py_array_address(PyObject *array, const void **out);

#endif
