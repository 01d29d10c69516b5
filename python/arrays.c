#include "arrays.h"

#include "dlpack.h"
#include "driver.h"

#include <string.h>

enum {
    KIND_NONE,
    KIND_NUMBER,
    KIND_OPTION,
    KIND_ARRAY,
    KIND_BITS = 2, /* above them, a bit for each axis whose extent is a run-time matter */
    MAX_WORDS = 1024,
    CACHED_TYPES = 4
};

static PyObject *exporter;

/* Each holds a reference to its type, so that the address cannot come to mean another. */
static struct {
    PyObject *type;
    const dl_exchange *exchange;
} known[CACHED_TYPES];

PyObject *kw_py_set_exporter(PyObject *module, PyObject *function)
{
    (void)module;
    Py_XDECREF(exporter);
    exporter = Py_NewRef(function);
    Py_RETURN_NONE;
}

static const dl_exchange *exchange_of(PyObject *array)
{
    static int next;
    PyObject *type = (PyObject *)Py_TYPE(array);

    for (int i = 0; i < CACHED_TYPES; i++)
        if (known[i].type == type)
            return known[i].exchange;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const dl_exchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();

    next = (next + 1) % CACHED_TYPES;
    PyObject *evicted = known[next].type;
    known[next].type = Py_NewRef(type);
    known[next].exchange = exchange = exchange && exchange->major == 1 && exchange->view ? exchange : NULL;
    Py_XDECREF(evicted);
    return exchange;
}

/* The exporter gives a capsule, or a capsule and the type code that its tensor should have had. */
static bool read_export(PyObject *exported, dl_tensor *out)
{
    PyObject *capsule = exported;
    unsigned char code = 0;

    if (PyTuple_CheckExact(exported) && !PyArg_ParseTuple(exported, "Ob", &capsule, &code))
        return false;
    const dl_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor)
        return false;
    *out = *tensor;
    if (capsule != exported)
        out->type_code = code;
    return true;
}

/* *keeper owns the extents and strides, or is NULL when the array itself does. */
static bool view(PyObject *array, dl_tensor *out, PyObject **keeper)
{
    const dl_exchange *exchange = exchange_of(array);

    *keeper = NULL;
    if (exchange)
        return exchange->view(array, out) == 0;
    *keeper = PyObject_CallFunctionObjArgs(exporter, array, NULL);
    if (*keeper && read_export(*keeper, out))
        return true;
    Py_CLEAR(*keeper);
    return false;
}

static const void *address_of(const dl_tensor *tensor)
{
    return (const void *)((uintptr_t)tensor->data + tensor->byte_offset);
}

bool kw_py_array_address(PyObject *array, const void **out)
{
    PyObject *keeper;
    dl_tensor tensor;

    if (!view(array, &tensor, &keeper))
        return false;
    *out = address_of(&tensor);
    Py_XDECREF(keeper);
    return true;
}

PyObject *kw_py_integers(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);

    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *kw_py_describe(PyObject *module, PyObject *array)
{
    PyObject *keeper;
    dl_tensor t;

    (void)module;
    if (!view(array, &t, &keeper))
        return NULL;
    PyObject *description = Py_BuildValue("(iiiiN)", t.device_type, t.device_id, t.type_code,
                                          t.type_bits * t.type_lanes, kw_py_integers(t.extents, t.rank));
    Py_XDECREF(keeper);
    return description;
}

typedef struct words {
    int count;
    int64_t at[MAX_WORDS];
} words;

static bool has_room(const words *out, Py_ssize_t count)
{
    if (count >= 0 && count <= MAX_WORDS - out->count)
        return true;
    PyErr_SetString(PyExc_ValueError, "the call has too many arguments or axes");
    return false;
}

/* Axes past KW_PY_MAX_RANK are left out: no kernel has such a rank, so no layout is ever stored for one. */
static bool add_array(words *out, PyObject *value, unsigned run_time_axes, kw_py_array *array)
{
    enum {
        HEAD_WORDS = 4
    };
    PyObject *keeper;
    dl_tensor t;

    if (!has_room(out, HEAD_WORDS + KW_PY_MAX_RANK) || !view(value, &t, &keeper))
        return false;
    /* The type stands for the framework, whose stream and allocator a layout holds. */
    const int64_t head[HEAD_WORDS] = {KIND_ARRAY | (int64_t)t.rank << 8, (intptr_t)Py_TYPE(value),
                                      t.device_type | (int64_t)t.device_id << 32,
                                      t.type_code | t.type_bits << 8 | (int64_t)t.type_lanes << 16};
    memcpy(out->at + out->count, head, sizeof head);
    out->count += HEAD_WORDS;

    array->address = address_of(&t);
    array->has_strides = t.strides != NULL;
    array->rank = t.rank < KW_PY_MAX_RANK ? t.rank : KW_PY_MAX_RANK;
    for (int axis = 0; axis < array->rank; axis++) {
        array->extents[axis] = t.extents[axis];
        array->strides[axis] = t.strides ? t.strides[axis] : 0;
        if (!(run_time_axes >> axis & 1))
            out->at[out->count++] = t.extents[axis];
    }
    Py_XDECREF(keeper);
    return true;
}

/* An option picks the kernel, so its value is part of the layout. */
static bool add_option(words *out, PyObject *value)
{
    PyObject *text = PyObject_Str(value);
    Py_ssize_t size = 0;
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    Py_ssize_t count = size / 8 + 1;

    bool added = bytes && has_room(out, 2 + count);
    if (added) {
        out->at[out->count++] = KIND_OPTION;
        out->at[out->count++] = count;
        out->at[out->count + count - 1] = 0;
        memcpy(out->at + out->count, bytes, (size_t)size);
        out->count += (int)count;
    }
    Py_XDECREF(text);
    return added;
}

static bool add_value(words *out, PyObject *value, unsigned char kind, kw_py_array *array)
{
    if (value != Py_None && kind == KIND_OPTION)
        return add_option(out, value);
    if (value != Py_None && kind != KIND_NUMBER)
        return add_array(out, value, kind >> KIND_BITS, array);
    if (!has_room(out, 1))
        return false;
    out->at[out->count++] = value == Py_None ? KIND_NONE : KIND_NUMBER;
    return true;
}

PyObject *kw_py_read_values(PyObject *kinds, PyObject *values, kw_py_array arrays[KW_PY_MAX_VALUES])
{
    Py_ssize_t count = PyTuple_Size(values);
    words out;

    if (count < 0 || count > KW_PY_MAX_VALUES || PyBytes_Size(kinds) != count)
        return PyErr_Format(PyExc_TypeError, "expected a byte for each value, and a tuple of up to %d values",
                            KW_PY_MAX_VALUES);
    const unsigned char *kind = (const unsigned char *)PyBytes_AsString(kinds);
    out.at[0] = (int64_t)kw_py_context_id();
    out.count = 1;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!add_value(&out, PyTuple_GetItem(values, i), kind[i], &arrays[i]))
            return NULL;
    return PyBytes_FromStringAndSize((const char *)out.at, (Py_ssize_t)(out.count * sizeof *out.at));
}
