/* Reading Python's arrays through DLPack. Each function sets an exception when it fails. */
#ifndef KW_PYTHON_ARRAYS_H
#define KW_PYTHON_ARRAYS_H

#include <Python.h>

#include <stdbool.h>

/* layout(kinds, values) -> bytes: all of the values that can change which kernel runs. kernwright/_layout.py decodes
 * it. */
PyObject *kw_py_layout(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* set_exporter(function): how to get a capsule from an array whose type has no exchange table. */
PyObject *kw_py_set_exporter(PyObject *module, PyObject *function);

bool kw_py_array_address(PyObject *array, const void **out);

#endif
