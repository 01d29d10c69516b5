#include "arrays.h"

#include "dlpack.h"

#include <string.h>

enum {
    KIND_NONE,
    KIND_NUMBER,
    KIND_OPTION,
    KIND_ARRAY,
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

/* *keeper owns the extents and strides, or is NULL when the array itself does. */
static bool view(PyObject *array, dl_tensor *out, PyObject **keeper)
{
    const dl_exchange *exchange = exchange_of(array);

    *keeper = NULL;
    if (exchange)
        return exchange->view(array, out) == 0;
    *keeper = PyObject_CallFunctionObjArgs(exporter, array, NULL);
    const dl_tensor *tensor = *keeper ? PyCapsule_GetPointer(*keeper, "dltensor") : NULL;
    if (tensor)
        *out = *tensor;
    else
        Py_CLEAR(*keeper);
    return tensor != NULL;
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

static bool add_array(words *out, PyObject *array, const void **address)
{
    PyObject *keeper;
    dl_tensor t;

    if (!view(array, &t, &keeper))
        return false;
    *address = address_of(&t);
    /* The type stands for the framework, whose stream and allocator a prepared call holds. */
    const int64_t head[] = {KIND_ARRAY,  (intptr_t)Py_TYPE(array),   t.device_type, t.device_id,
                            t.type_code, t.type_bits * t.type_lanes, t.rank};
    bool fits = has_room(out, (Py_ssize_t)(sizeof head / sizeof *head) + 2 * (Py_ssize_t)t.rank);
    if (fits) {
        memcpy(out->at + out->count, head, sizeof head);
        out->count += sizeof head / sizeof *head;
        uint64_t packed = 1;
        for (int axis = t.rank - 1; axis >= 0; packed *= (uint64_t)t.extents[axis--]) {
            out->at[out->count + axis] = t.extents[axis];
            out->at[out->count + t.rank + axis] = t.strides ? t.strides[axis] : (int64_t)packed;
        }
        out->count += 2 * t.rank;
    }
    Py_XDECREF(keeper);
    return fits;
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

PyObject *kw_py_read_values(PyObject *kinds, PyObject *values, const void *addresses[KW_PY_MAX_VALUES])
{
    Py_ssize_t count = PyTuple_Size(values);
    words out;

    if (count < 0 || count > KW_PY_MAX_VALUES || PyBytes_Size(kinds) != count)
        return PyErr_Format(PyExc_TypeError, "expected a byte for each value, and a tuple of up to %d values",
                            KW_PY_MAX_VALUES);
    const char *kind = PyBytes_AsString(kinds);
    out.count = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        bool added = has_room(&out, 1);
        addresses[i] = NULL;
        if (added && (value == Py_None || kind[i] == KIND_NUMBER))
            out.at[out.count++] = value == Py_None ? KIND_NONE : KIND_NUMBER;
        else if (added)
            added = kind[i] == KIND_OPTION ? add_option(&out, value) : add_array(&out, value, &addresses[i]);
        if (!added)
            return NULL;
    }
    return PyBytes_FromStringAndSize((const char *)out.at, (Py_ssize_t)(out.count * sizeof *out.at));
}

PyObject *kw_py_layout(PyObject *module, PyObject *args)
{
    const void *addresses[KW_PY_MAX_VALUES];
    PyObject *kinds, *values;

    (void)module;
    return PyArg_ParseTuple(args, "SO!", &kinds, &PyTuple_Type, &values) ? kw_py_read_values(kinds, values, addresses)
                                                                         : NULL;
}
