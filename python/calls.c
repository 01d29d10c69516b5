#include "calls.h"

#include "arrays.h"

#include <stdlib.h>

enum {
    MAX_ARGS = 48,
    MAX_RANK = 8
};

/* Everything about a call that its layout decides. */
typedef struct prepared {
    const kw_kernel *kernel;
    long long epoch;
    size_t count, workspace_bytes;
    PyObject *entries, *hooks; /* own the names, and the three functions */
    PyObject *allocate, *stream, *pick_results;
    kw_arg args[MAX_ARGS];
    Py_ssize_t positions[MAX_ARGS];
    int64_t strides[MAX_ARGS][MAX_RANK];
} prepared;

static void free_prepared(PyObject *capsule)
{
    prepared *call = PyCapsule_GetPointer(capsule, NULL);

    Py_XDECREF(call->entries);
    Py_XDECREF(call->hooks);
    free(call);
}

static bool read_entry(PyObject *entry, prepared *call)
{
    size_t i = call->count++;
    kw_arg *arg = &call->args[i];
    PyObject *numbers;
    int kind;

    if (!PyArg_ParseTuple(entry, "sinO!", &arg->name, &kind, &call->positions[i], &PyTuple_Type, &numbers))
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

static bool fill(prepared *call, PyObject *args)
{
    PyObject *kernel, *entries, *finish;
    kw_error err;

    if (!PyArg_ParseTuple(args, "OO!LO", &kernel, &PyTuple_Type, &entries, &call->epoch, &finish) ||
        !(call->kernel = PyCapsule_GetPointer(kernel, "kw_kernel")))
        return false;
    call->entries = Py_NewRef(entries);
    for (Py_ssize_t i = 0; i < PyTuple_Size(entries) && i < MAX_ARGS; i++)
        if (!read_entry(PyTuple_GetItem(entries, i), call))
            return false;
    if (kw_call_workspace_bytes(&(kw_call){call->kernel, call->args, call->count, NULL, 0}, &call->workspace_bytes,
                                &err) != KW_OK)
        return kw_py_raise(&err) != NULL;
    call->hooks = PyObject_CallFunction(finish, "n", (Py_ssize_t)call->workspace_bytes);
    return call->hooks && PyArg_ParseTuple(call->hooks, "OOO", &call->allocate, &call->stream, &call->pick_results);
}

PyObject *kw_py_prepare(PyObject *module, PyObject *args)
{
    prepared *call = calloc(1, sizeof *call);
    PyObject *capsule = call ? PyCapsule_New(call, NULL, free_prepared) : NULL;

    (void)module;
    if (!capsule) {
        free(call);
        return PyErr_NoMemory();
    }
    if (!fill(call, args))
        Py_CLEAR(capsule);
    return capsule;
}

static bool read_number(PyObject *value, kw_arg *arg)
{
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

/* `all` is the values and then what was allocated; `addresses` holds those of the first `known` already. */
static bool launch(const prepared *ready, PyObject *all, const void **addresses, Py_ssize_t known)
{
    const Py_ssize_t count = PyTuple_Size(all);
    kw_arg filled[MAX_ARGS];
    kw_error err;

    if (count < 1 || count > KW_PY_MAX_VALUES)
        return PyErr_Format(PyExc_TypeError, "a call has 1 to %d values", KW_PY_MAX_VALUES) != NULL;
    for (Py_ssize_t i = known; i < count; i++)
        if (!kw_py_array_address(PyTuple_GetItem(all, i), &addresses[i]))
            return false;
    for (size_t i = 0; i < ready->count; i++) {
        const Py_ssize_t position = ready->positions[i];
        filled[i] = ready->args[i];
        if (position < 0 || position >= count)
            continue;
        if (filled[i].kind == KW_ARG_TENSOR)
            filled[i].as.data = addresses[position];
        else if (!read_number(PyTuple_GetItem(all, position), &filled[i]))
            return false;
    }
    PyObject *number = PyObject_CallNoArgs(ready->stream);
    void *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    if (PyErr_Occurred())
        return false;

    void *workspace = ready->workspace_bytes ? (void *)addresses[count - 1] : NULL;
    const kw_call call = {ready->kernel, filled, ready->count, workspace, ready->workspace_bytes};
    PyThreadState *state = PyEval_SaveThread(); /* a launch blocks when the stream's queue is full */
    kw_status status = kw_call_launch(&call, stream, &err);
    PyEval_RestoreThread(state);
    return status == KW_OK || kw_py_raise(&err) != NULL;
}

static PyObject *run(const prepared *ready, PyObject *values, const void **addresses)
{
    PyObject *made = PyObject_CallNoArgs(ready->allocate), *result = NULL;
    PyObject *all = made ? PySequence_Concat(values, made) : NULL;

    if (all && launch(ready, all, addresses, PyTuple_Size(values)))
        result = PyObject_CallFunctionObjArgs(ready->pick_results, all, NULL);
    Py_XDECREF(all);
    Py_XDECREF(made);
    return result;
}

PyObject *kw_py_run(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    const void *addresses[KW_PY_MAX_VALUES];

    (void)module;
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "run takes four arguments");
    PyObject *layout = kw_py_read_values(args[1], args[2], addresses);
    if (!layout && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear(); /* preparing meets that error again, and says which argument it was */
    PyObject *capsule = layout ? Py_XNewRef(PyDict_GetItem(args[0], layout)) : NULL;
    const prepared *ready = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    bool is_current = ready && ready->epoch == PyLong_AsLongLong(args[3]);
    PyObject *result = PyErr_Occurred() ? NULL
                       : is_current     ? run(ready, args[2], addresses)
                                        : Py_NewRef(Py_NotImplemented);
    Py_XDECREF(capsule);
    Py_XDECREF(layout);
    return result;
}

/* Takes over `object`. -1 on an error. */
static int is_true(PyObject *object)
{
    int truth = object ? PyObject_IsTrue(object) : -1;

    Py_XDECREF(object);
    return truth;
}

static bool is_one_of(PyObject *object, PyObject *tuple)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (PyTuple_GetItem(tuple, i) == object)
            return true;
    return false;
}

PyObject *kw_py_is_plain(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    int objection = 0;

    (void)module;
    if (count != 4 || !PyTuple_CheckExact(args[0]) || !PyTuple_CheckExact(args[1]) || !PyTuple_CheckExact(args[3]))
        return PyErr_Format(PyExc_TypeError, "is_plain takes values, types, a name and probes");
    for (Py_ssize_t i = PyTuple_Size(args[0]); !objection && i-- > 0;) {
        PyObject *value = PyTuple_GetItem(args[0], i);
        if (is_one_of((PyObject *)Py_TYPE(value), args[1]))
            objection = args[2] == Py_None ? 0 : is_true(PyObject_GetAttr(value, args[2]));
        else
            objection = !(value == Py_None || PyFloat_CheckExact(value) || PyBool_Check(value) ||
                          PyLong_CheckExact(value) || PyUnicode_CheckExact(value));
    }
    for (Py_ssize_t i = PyTuple_Size(args[3]); !objection && i-- > 0;)
        objection = is_true(PyObject_CallNoArgs(PyTuple_GetItem(args[3], i)));
    return objection < 0 ? NULL : PyBool_FromLong(!objection);
}
