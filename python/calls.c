#include "calls.h"

#include "driver.h"
#include "layout.h"

enum {
    /* Sizes add none, so only ever new contexts or classes of array come near it. Past it, the oldest one goes. */
    MOST_LAYOUTS = 4096
};

/* One call on its way to the launch. `made` is the outputs that it allocated, and then any workspace. */
typedef struct call {
    kw_py_layout *layout;
    PyObject *values;
    Py_ssize_t value_count;
    long long epoch;
    kw_py_array arrays[KW_PY_MAX_VALUES];
    int64_t sizes[KW_PY_MAX_SIZES];
    int made_count;
    PyObject *made[KW_PY_MAX_ARGS + 1];
    const void *made_addresses[KW_PY_MAX_ARGS + 1];
    kw_arg args[KW_PY_MAX_DIMS + KW_PY_MAX_ARGS];
    kw_call launch;
} call;

static bool remember(PyObject *layouts, PyObject *name, PyObject *capsule)
{
    Py_ssize_t position = 0;
    PyObject *oldest;

    if (PyDict_Size(layouts) >= MOST_LAYOUTS && PyDict_Next(layouts, &position, &oldest, NULL)) {
        Py_INCREF(oldest);
        int failed = PyDict_DelItem(layouts, oldest);
        Py_DECREF(oldest);
        if (failed)
            return false;
    }
    return PyDict_SetItem(layouts, name, capsule) == 0;
}

static bool measure(call *c, PyObject *capsule)
{
    c->layout = PyCapsule_GetPointer(capsule, NULL);
    return c->layout && kw_py_layout_measure(c->layout, c->values, c->arrays, c->sizes);
}

/* Python checks the call in full, and so says which argument was at fault if one could not be read or measured. */
static PyObject *learn_layout(call *c, PyObject *layouts, PyObject *name, PyObject *learn)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear();
    PyObject *recipe = PyObject_CallFunctionObjArgs(learn, c->values, NULL);
    PyObject *capsule = recipe ? kw_py_layout_make(recipe) : NULL;
    Py_XDECREF(recipe);
    if (capsule && name && measure(c, capsule) && remember(layouts, name, capsule))
        return capsule;
    Py_XDECREF(capsule);
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "the call's values are too long, or changed while they were read");
    return NULL;
}

/* Starts a call from the arguments of `run`. Returns the capsule that owns its layout. */
static PyObject *find_layout(call *c, PyObject *const *args, Py_ssize_t count)
{
    c->made_count = 0;
    if (count != 5 || !PyDict_CheckExact(args[0]) || !PyTuple_CheckExact(args[3]) || !PyLong_CheckExact(args[4])) {
        PyErr_SetString(PyExc_TypeError, "expected layouts, kinds, a function, values and an epoch");
        return NULL;
    }
    PyObject *layouts = args[0], *kinds = args[1], *learn = args[2];
    c->values = args[3];
    c->value_count = PyTuple_Size(c->values);
    c->epoch = PyLong_AsLongLong(args[4]);

    PyObject *name = kw_py_read_values(kinds, c->values, c->arrays);
    PyObject *capsule = name ? Py_XNewRef(PyDict_GetItem(layouts, name)) : NULL;

    if (!capsule || !measure(c, capsule)) {
        Py_XDECREF(capsule);
        capsule = learn_layout(c, layouts, name, learn);
    }
    Py_XDECREF(name);
    return capsule;
}

static bool allocate_one(call *c, PyObject *allocate, const int64_t *extents, int rank, PyObject *dtype)
{
    int64_t strides[KW_PY_MAX_RANK];
    uint64_t packed = 1;

    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = (int64_t)packed;
        packed *= (uint64_t)(extents[axis] > 1 ? extents[axis] : 1);
    }
    PyObject *shape = kw_py_integers(extents, rank);
    PyObject *steps = shape ? kw_py_integers(strides, rank) : NULL;
    PyObject *array = steps ? PyObject_CallFunctionObjArgs(allocate, shape, steps, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(steps);
    if (!array)
        return false;
    c->made[c->made_count++] = array;
    return kw_py_array_address(array, &c->made_addresses[c->made_count - 1]);
}

static bool allocate_all(call *c)
{
    const kw_py_layout *layout = c->layout;
    const int64_t workspace_bytes = (int64_t)c->launch.workspace_bytes;

    if (layout->output_count == 0 && workspace_bytes == 0)
        return true;
    PyObject *allocate = PyObject_CallNoArgs(layout->allocator);
    bool ok = allocate != NULL;
    for (const kw_py_output *output = layout->outputs; ok && output < layout->outputs + layout->output_count;
         output++) {
        int64_t extents[KW_PY_MAX_RANK];
        for (int axis = 0; axis < output->rank; axis++)
            extents[axis] = output->extents[axis] < 0 ? c->sizes[~output->extents[axis]] : output->extents[axis];
        ok = allocate_one(c, allocate, extents, output->rank, output->dtype);
    }
    if (ok && workspace_bytes > 0) {
        ok = allocate_one(c, allocate, &workspace_bytes, 1, layout->byte_type);
        c->launch.workspace = ok ? (void *)c->made_addresses[layout->output_count] : NULL;
    }
    Py_XDECREF(allocate);
    return ok;
}

static int64_t read_unsigned(PyObject *value)
{
    PyObject *whole = PyNumber_Index(value);
    unsigned long long bits = whole ? PyLong_AsUnsignedLongLong(whole) : 0;

    Py_XDECREF(whole);
    return (int64_t)bits;
}

static bool read_number(PyObject *value, bool is_unsigned, kw_arg *arg)
{
    if (arg->kind == KW_ARG_FLOAT)
        arg->as.real = PyFloat_AsDouble(value);
    else if (is_unsigned)
        arg->as.integer = read_unsigned(value);
    else
        arg->as.integer = PyLong_AsLongLong(value);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "\"%s\" must be %s, not %R", arg->name,
                 arg->kind == KW_ARG_FLOAT ? "a number"
                 : is_unsigned             ? "an unsigned 64-bit integer"
                                           : "a 64-bit integer",
                 value);
    return false;
}

/* The run-time dimensions are all that the workspace's size needs. */
static bool pass_dims(call *c, const kw_kernel *kernel)
{
    kw_error err;

    c->launch = (kw_call){.kernel = kernel, .args = c->args, .arg_count = (size_t)c->layout->dim_count};
    for (int i = 0; i < c->layout->dim_count; i++)
        c->args[i] = kw_named(c->layout->dims[i].name, kw_int(c->sizes[i]));
    return kw_call_workspace_bytes(&c->launch, &c->launch.workspace_bytes, &err) == KW_OK || kw_py_raise(&err) != NULL;
}

static bool pass_arguments(call *c)
{
    for (int i = 0; i < c->layout->argument_count; i++) {
        const kw_py_argument *argument = &c->layout->arguments[i];
        kw_arg *arg = &c->args[c->launch.arg_count++];
        bool is_unsigned = argument->kind == KW_PY_UNSIGNED;
        *arg = (kw_arg){.name = argument->name, .kind = is_unsigned ? KW_ARG_INT : (kw_arg_kind)argument->kind};
        if (argument->position >= c->value_count) {
            arg->as.data = c->made_addresses[argument->position - c->value_count];
        } else if (arg->kind != KW_ARG_TENSOR) {
            if (!read_number(PyTuple_GetItem(c->values, argument->position), is_unsigned, arg))
                return false;
        } else if (argument->position >= 0) {
            const kw_py_array *array = &c->arrays[argument->position];
            arg->as.data = array->address;
            arg->rank = array->rank;
            arg->strides = array->has_strides ? array->strides : NULL;
        }
    }
    return true;
}

static bool launch(const call *c)
{
    PyObject *number = PyObject_CallNoArgs(c->layout->stream);
    void *stream = number ? PyLong_AsVoidPtr(number) : NULL;
    kw_error err;

    Py_XDECREF(number);
    if (PyErr_Occurred())
        return false;
    PyThreadState *state = PyEval_SaveThread(); /* a launch blocks when the stream's queue is full */
    kw_status status = kw_call_launch(&c->launch, stream, &err);
    PyEval_RestoreThread(state);
    return status == KW_OK || kw_py_raise(&err) != NULL;
}

static bool tell_framework(const call *c)
{
    if (c->layout->after == Py_None)
        return true;
    PyObject *workspace = c->launch.workspace_bytes ? c->made[c->layout->output_count] : Py_None;
    PyObject *result = PyObject_CallFunctionObjArgs(c->layout->after, c->values, workspace, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *result_at(const call *c, int i)
{
    const Py_ssize_t position = (Py_ssize_t)c->layout->results[i];

    return Py_NewRef(position < c->value_count ? PyTuple_GetItem(c->values, position)
                                               : c->made[position - c->value_count]);
}

static PyObject *pick_results(const call *c)
{
    const int count = c->layout->result_count;

    if (count <= 1)
        return count ? result_at(c, 0) : Py_NewRef(Py_None);
    PyObject *results = PyTuple_New(count);
    for (int i = 0; results && i < count; i++)
        PyTuple_SetItem(results, i, result_at(c, i));
    return results;
}

PyObject *kw_py_run(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *results = NULL;
    call c; /* too large to clear on every call */

    (void)module;
    kw_py_free_released();
    PyObject *capsule = find_layout(&c, args, count);
    const kw_kernel *kernel = capsule ? kw_py_layout_kernel(c.layout, c.values, c.sizes, c.epoch) : NULL;
    if (kernel && pass_dims(&c, kernel) && allocate_all(&c) && pass_arguments(&c) && launch(&c) && tell_framework(&c))
        results = pick_results(&c);
    for (int i = 0; i < c.made_count; i++)
        Py_DECREF(c.made[i]);
    Py_XDECREF(capsule);
    return results;
}

PyObject *kw_py_rehearse(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    const kw_kernel *kernel;
    call c;

    (void)module;
    PyObject *capsule = find_layout(&c, args, count);
    PyObject *resolution = capsule ? kw_py_layout_resolve(c.layout, c.values, c.sizes, c.epoch, &kernel) : NULL;
    Py_XDECREF(capsule);
    return resolution;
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
