/* The few things that the package asks of the CUDA driver itself. The runtime does all the rest. */
#ifndef KW_PYTHON_DRIVER_H
#define KW_PYTHON_DRIVER_H

#include <Python.h>

/* Names this thread's current context, or is 0 with none. Unlike an address, an id is never used twice. */
unsigned long long kw_py_context_id(void);

/* Drops what kw_py_keep_for_graph kept for graphs that are now gone. */
void kw_py_free_released(void);

/* kernwright/_native.pyi describes these. */
PyObject *kw_py_context_device(PyObject *module, PyObject *unused);
PyObject *kw_py_keep_for_graph(PyObject *module, PyObject *args);

#endif
