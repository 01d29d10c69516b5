/* kernwright._native: the public C API for Python, with the least that must happen on every call. See _native.pyi. */
#include "arrays.h"

#include <kernwright.h>

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ARGS = 64,
    MAX_RANK = 8
};

/* Everything about a call that its layout decides. */
typedef struct prepared {
    const kw_kernel *kernel;
    size_t count, workspace_bytes;
    kw_arg args[MAX_ARGS];
    Py_ssize_t sources[MAX_ARGS]; /* where each one's value is among those of launch(), or -1 */
    int64_t strides[MAX_ARGS][MAX_RANK];
    PyObject *names; /* owns them */
} prepared;

static PyObject *error_type;

static PyObject *raise_error(const kw_error *err)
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
                                                          : raise_error(&err);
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
    return status == KW_OK ? PyUnicode_FromString(json) : raise_error(&err);
}

static PyObject *resolve(PyObject *module, PyObject *args)
{
    kw_resolve_options options = {.size = sizeof options, .has_device = 1};
    const char *name, *shape;
    const kw_kernel *kernel;
    kw_runtime *runtime;
    kw_error err;

    (void)module;
    if (!PyArg_ParseTuple(args, "O&yssiI", to_runtime, &runtime, &name, &shape, &options.profile, &options.device,
                          &options.forbid))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kw_status status = kw_kernel_resolve(runtime, name, shape, &options, &kernel, &err);
    PyEval_RestoreThread(state);
    if (status == KW_ERROR_NOT_FOUND && options.forbid)
        Py_RETURN_NONE;
    if (status != KW_OK)
        return raise_error(&err);
    const kw_kernel_info *info = kw_kernel_describe(kernel);
    return Py_BuildValue("(Nssisss)", PyCapsule_New((void *)kernel, "kw_kernel", NULL), info->revision, info->key,
                         (int)info->origin, info->profile, info->variant, info->passed_over);
}

static void free_prepared(PyObject *capsule)
{
    prepared *call = PyCapsule_GetPointer(capsule, "kw_call");

    Py_XDECREF(call->names);
    free(call);
}

/* An entry is (name, kind, source, numbers): a tensor's strides, or a dimension's one value. */
static bool read_entry(PyObject *entry, prepared *call)
{
    size_t i = call->count++;
    kw_arg *arg = &call->args[i];
    PyObject *numbers;
    int kind;

    if (!PyArg_ParseTuple(entry, "sinO!", &arg->name, &kind, &call->sources[i], &PyTuple_Type, &numbers))
        return false;
    arg->kind = (kw_arg_kind)kind;
    for (; arg->rank < PyTuple_Size(numbers) && arg->rank < MAX_RANK; arg->rank++)
        call->strides[i][arg->rank] = PyLong_AsLongLong(PyTuple_GetItem(numbers, arg->rank));
    if (kind == KW_ARG_TENSOR)
        arg->strides = arg->rank ? call->strides[i] : NULL;
    else
        arg->as.integer = call->strides[i][0];
    return !PyErr_Occurred();
}

static PyObject *prepare(PyObject *module, PyObject *args)
{
    PyObject *kernel, *entries, *capsule;
    kw_error err;

    (void)module;
    if (!PyArg_ParseTuple(args, "OO!", &kernel, &PyTuple_Type, &entries))
        return NULL;
    prepared *call = calloc(1, sizeof *call);
    if (!call || !(capsule = PyCapsule_New(call, "kw_call", free_prepared))) {
        free(call);
        return PyErr_NoMemory();
    }
    call->names = Py_NewRef(entries);
    bool ok = (call->kernel = PyCapsule_GetPointer(kernel, "kw_kernel")) != NULL;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(entries) && i < MAX_ARGS; i++)
        ok = read_entry(PyTuple_GetItem(entries, i), call);
    if (ok && kw_call_workspace_bytes(&(kw_call){call->kernel, call->args, call->count, NULL, 0},
                                      &call->workspace_bytes, &err) != KW_OK)
        ok = raise_error(&err) != NULL;
    if (ok)
        return Py_BuildValue("(Nn)", capsule, (Py_ssize_t)call->workspace_bytes);
    Py_DECREF(capsule);
    return NULL;
}

static bool read_value(PyObject *value, kw_arg *arg)
{
    if (arg->kind == KW_ARG_TENSOR)
        return kw_py_array_address(value, &arg->as.data);
    if (arg->kind == KW_ARG_FLOAT)
        arg->as.real = PyFloat_AsDouble(value);
    else
        arg->as.integer = PyLong_AsLongLong(value);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "\"%s\" must be %s, not %R", arg->name,
                 arg->kind == KW_ARG_FLOAT ? "a number" : "a 64-bit integer", value);
    return false;
}

/* launch(call, stream, *values); the last value is the workspace, if the call needs one. */
static PyObject *launch(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    const prepared *ready = count >= 2 ? PyCapsule_GetPointer(args[0], "kw_call") : NULL;
    kw_arg filled[MAX_ARGS];
    const void *workspace = NULL;
    kw_error err;

    (void)module;
    if (!ready)
        return PyErr_Format(PyExc_TypeError, "launch takes a prepared call and a stream");
    void *stream = PyLong_AsVoidPtr(args[1]);
    if (PyErr_Occurred() || (ready->workspace_bytes > 0 && !kw_py_array_address(args[count - 1], &workspace)))
        return NULL;
    for (size_t i = 0; i < ready->count; i++) {
        filled[i] = ready->args[i];
        if (ready->sources[i] >= count - 2)
            return PyErr_Format(PyExc_TypeError, "launch lacks a value for \"%s\"", filled[i].name);
        if (ready->sources[i] >= 0 && !read_value(args[2 + ready->sources[i]], &filled[i]))
            return NULL;
    }
    const kw_call call = {ready->kernel, filled, ready->count, (void *)workspace, ready->workspace_bytes};
    PyThreadState *state = PyEval_SaveThread(); /* a launch blocks when the stream's queue is full */
    kw_status status = kw_call_launch(&call, stream, &err);
    PyEval_RestoreThread(state);
    return status == KW_OK ? Py_NewRef(Py_None) : raise_error(&err);
}

static PyMethodDef methods[] = {
    {"open_runtime", open_runtime, METH_NOARGS, NULL},
    {"signature", signature, METH_VARARGS, NULL},
    {"resolve", resolve, METH_VARARGS, NULL},
    {"prepare", prepare, METH_VARARGS, NULL},
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {"layout", (PyCFunction)(void (*)(void))kw_py_layout, METH_FASTCALL, NULL},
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
