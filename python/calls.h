/* What happens on every call. Beside two launches of a few microseconds, each line of Python would show. */
#ifndef KW_PYTHON_CALLS_H
#define KW_PYTHON_CALLS_H

#include <Python.h>

#include <kernwright.h>

/* kernwright/_native.pyi describes these. */
PyObject *kw_py_run(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *kw_py_rehearse(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *kw_py_is_plain(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* Raises ValueError for bad input, and otherwise kernwright.Error. Returns NULL. */
PyObject *kw_py_raise(const kw_error *err);

#endif
