/* kernwright._native: the public C API for Python. See _native.pyi. */
#include "arrays.h"
#include "calls.h"
#include "driver.h"

#include <string.h>

static PyObject *error_type;

PyObject *kw_py_raise(const kw_error *err)
{
    PyObject *message = PyUnicode_DecodeUTF8(err->message, (Py_ssize_t)strlen(err->message), "replace");

    if (message)
        PyErr_SetObject(err->status == KW_ERROR_INPUT ? PyExc_ValueError : error_type, message);
    Py_XDECREF(message);
    return NULL;
}

/* Never closed: a captured graph may replay its kernels until the process ends. */
static PyObject *open_runtime(PyObject *module, PyObject *unused)
{
    kw_runtime *runtime;
    kw_error err;

    (void)module, (void)unused;
    return kw_runtime_open(NULL, &runtime, &err) == KW_OK ? PyCapsule_New(runtime, "kw_runtime", NULL)
                                                          : kw_py_raise(&err);
}

static int to_runtime(PyObject *capsule, void *out)
{
    return (*(kw_runtime **)out = PyCapsule_GetPointer(capsule, "kw_runtime")) != NULL;
}

static PyObject *signature(PyObject *module, PyObject *args)
{
    const char *kernel, *json;
    kw_runtime *runtime;
    kw_error err;

    (void)module;
    if (!PyArg_ParseTuple(args, "O&y", to_runtime, &runtime, &kernel))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kw_status status = kw_runtime_signature(runtime, kernel, &json, &err);
    PyEval_RestoreThread(state);
    return status == KW_OK ? PyUnicode_FromString(json) : kw_py_raise(&err);
}

static PyObject *resolve(PyObject *module, PyObject *args)
{
    kw_resolve_options options = {.size = sizeof options, .has_device = 1};
    const char *name, *shape;
    const kw_kernel *kernel;
    kw_runtime *runtime;
    kw_error err;

    (void)module;
    if (!PyArg_ParseTuple(args, "O&yssiIs", to_runtime, &runtime, &name, &shape, &options.profile, &options.device,
                          &options.forbid, &options.variant))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kw_status status = kw_kernel_resolve(runtime, name, shape, &options, &kernel, &err);
    PyEval_RestoreThread(state);
    if (status == KW_ERROR_NOT_FOUND && options.forbid)
        Py_RETURN_NONE;
    if (status != KW_OK)
        return kw_py_raise(&err);
    const kw_kernel_info *info = kw_kernel_describe(kernel);
    return Py_BuildValue("(Nssisss)", PyCapsule_New((void *)kernel, "kw_kernel", NULL), info->revision, info->key,
                         (int)info->origin, info->profile, info->variant, info->passed_over);
}

static PyObject *prepare(PyObject *module, PyObject *args)
{
    kw_resolve_options options = {.size = sizeof options, .has_device = 1};
    const char *name, *shapes;
    kw_runtime *runtime;
    kw_error err;

    (void)module;
    if (!PyArg_ParseTuple(args, "O&yssi", to_runtime, &runtime, &name, &shapes, &options.profile, &options.device))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kw_status status = kw_runtime_prepare(runtime, name, shapes, &options, &err);
    PyEval_RestoreThread(state);
    return status == KW_OK ? Py_NewRef(Py_None) : kw_py_raise(&err);
}

static PyObject *refresh(PyObject *module, PyObject *capsule)
{
    kw_runtime *runtime;

    (void)module;
    if (!to_runtime(capsule, (void *)&runtime))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kw_runtime_refresh(runtime);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"open_runtime", open_runtime, METH_NOARGS, NULL},
    {"signature", signature, METH_VARARGS, NULL},
    {"resolve", resolve, METH_VARARGS, NULL},
    {"prepare", prepare, METH_VARARGS, NULL},
    {"refresh", refresh, METH_O, NULL},
    {"run", (PyCFunction)(void (*)(void))kw_py_run, METH_FASTCALL, NULL},
    {"rehearse", (PyCFunction)(void (*)(void))kw_py_rehearse, METH_FASTCALL, NULL},
    {"is_plain", (PyCFunction)(void (*)(void))kw_py_is_plain, METH_FASTCALL, NULL},
    {"describe", kw_py_describe, METH_O, NULL},
    {"context_device", kw_py_context_device, METH_NOARGS, NULL},
    {"keep_for_graph", kw_py_keep_for_graph, METH_VARARGS, NULL},
    {"set_exporter", kw_py_set_exporter, METH_O, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kernwright._native", .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);

    error_type = PyErr_NewExceptionWithDoc(
        "kernwright.Error", "A script, the compiler, the database or the GPU failed.", PyExc_RuntimeError, NULL);
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) != 0 ||
                   PyModule_AddStringConstant(module, "version", kw_version()) != 0))
        Py_CLEAR(module);
    return module;
}
