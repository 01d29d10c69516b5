#include "layout.h"

#include <stdlib.h>

typedef struct kw_py_bucket {
    struct kw_py_bucket *next;
    const kw_kernel *kernel;
    int64_t least[KW_PY_MAX_DIMS], most[KW_PY_MAX_DIMS];
} bucket;

static void forget_buckets(kw_py_layout *layout)
{
    while (layout->buckets) {
        bucket *next = layout->buckets->next;
        free(layout->buckets);
        layout->buckets = next;
    }
}

static void free_layout(PyObject *capsule)
{
    kw_py_layout *layout = PyCapsule_GetPointer(capsule, NULL);

    forget_buckets(layout);
    Py_XDECREF(layout->recipe);
    free(layout);
}

static bool count_items(PyObject *tuple, int most, int *count)
{
    Py_ssize_t size = PyTuple_Size(tuple);

    if (size > most)
        PyErr_Format(PyExc_ValueError, "a list of %zd is past the limit of %d", size, most);
    *count = size < 0 || size > most ? 0 : (int)size;
    return !PyErr_Occurred();
}

/* Returns how many there are, or -1. */
static int read_integers(PyObject *tuple, int most, int64_t *out)
{
    int count;

    count_items(tuple, most, &count);
    for (int i = 0; i < count && !PyErr_Occurred(); i++)
        out[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? -1 : count;
}

static bool read_dims(kw_py_layout *layout, PyObject *dims, PyObject *checks)
{
    bool ok = count_items(dims, KW_PY_MAX_DIMS, &layout->dim_count) &&
              count_items(checks, KW_PY_MAX_EXTENTS, &layout->check_count);

    for (int i = 0; ok && i < layout->dim_count; i++) {
        kw_py_dim *dim = &layout->dims[i];
        ok =
            PyArg_ParseTuple(PyTuple_GetItem(dims, i), "siiL", &dim->name, &dim->position, &dim->axis, &dim->otherwise);
    }
    for (int i = 0; ok && i < layout->check_count; i++) {
        kw_py_check *check = &layout->checks[i];
        ok = PyArg_ParseTuple(PyTuple_GetItem(checks, i), "iii", &check->position, &check->axis, &check->size);
    }
    return ok;
}

static bool read_arguments(kw_py_layout *layout, PyObject *arguments, PyObject *outputs)
{
    bool ok = count_items(arguments, KW_PY_MAX_ARGS, &layout->argument_count) &&
              count_items(outputs, KW_PY_MAX_ARGS, &layout->output_count);

    for (int i = 0; ok && i < layout->argument_count; i++) {
        kw_py_argument *argument = &layout->arguments[i];
        ok = PyArg_ParseTuple(PyTuple_GetItem(arguments, i), "sii", &argument->name, &argument->kind,
                              &argument->position);
    }
    for (int i = 0; ok && i < layout->output_count; i++) {
        kw_py_output *output = &layout->outputs[i];
        PyObject *extents;
        if (!PyArg_ParseTuple(PyTuple_GetItem(outputs, i), "OO", &extents, &output->dtype))
            return false;
        output->rank = read_integers(extents, KW_PY_MAX_RANK, output->extents);
        ok = output->rank >= 0;
    }
    return ok;
}

static bool read_recipe(kw_py_layout *layout)
{
    PyObject *dims, *checks, *arguments, *outputs, *results;

    if (!PyArg_ParseTuple(layout->recipe, "OOOOOOOOOOO", &dims, &checks, &arguments, &outputs, &results,
                          &layout->byte_type, &layout->derive, &layout->choose, &layout->allocator, &layout->stream,
                          &layout->after))
        return false;
    layout->result_count = read_integers(results, KW_PY_MAX_ARGS, layout->results);
    return layout->result_count >= 0 && read_dims(layout, dims, checks) && read_arguments(layout, arguments, outputs);
}

PyObject *kw_py_layout_make(PyObject *recipe)
{
    kw_py_layout *layout = calloc(1, sizeof *layout);
    PyObject *capsule = layout ? PyCapsule_New(layout, NULL, free_layout) : NULL;

    if (!capsule) {
        free(layout);
        return PyErr_NoMemory();
    }
    layout->recipe = Py_NewRef(recipe);
    if (!read_recipe(layout))
        Py_CLEAR(capsule);
    return capsule;
}

static bool derive_sizes(const kw_py_layout *layout, int64_t *sizes)
{
    PyObject *dims = kw_py_integers(sizes, layout->dim_count);
    PyObject *derived = dims ? PyObject_CallFunctionObjArgs(layout->derive, dims, NULL) : NULL;
    bool ok = derived && read_integers(derived, KW_PY_MAX_SIZES, sizes) > 0;

    Py_XDECREF(derived);
    Py_XDECREF(dims);
    return ok;
}

bool kw_py_layout_measure(const kw_py_layout *layout, PyObject *values, const kw_py_array *arrays,
                          int64_t sizes[KW_PY_MAX_SIZES])
{
    for (int i = 0; i < layout->dim_count; i++) {
        const kw_py_dim *dim = &layout->dims[i];
        if (dim->position < 0)
            sizes[i] = dim->otherwise;
        else if (dim->axis >= 0)
            sizes[i] = arrays[dim->position].extents[dim->axis];
        else
            sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(values, dim->position));
        if (sizes[i] < 0)
            return false;
    }
    if (layout->derive != Py_None && !derive_sizes(layout, sizes))
        return false;
    for (const kw_py_check *check = layout->checks; check < layout->checks + layout->check_count; check++)
        if (arrays[check->position].extents[check->axis] != sizes[check->size])
            return false;
    return true;
}

static bool holds(const bucket *known, const int64_t *sizes, int count)
{
    for (int i = 0; i < count; i++)
        if (sizes[i] < known->least[i] || sizes[i] > known->most[i])
            return false;
    return true;
}

static void put_first(kw_py_layout *layout, bucket *known)
{
    known->next = layout->buckets;
    layout->buckets = known;
}

/* The last one used is kept first, since a model's layers repeat one size. */
static const kw_kernel *find_bucket(kw_py_layout *layout, const int64_t *sizes)
{
    for (bucket **link = &layout->buckets; *link; link = &(*link)->next) {
        bucket *known = *link;
        if (holds(known, sizes, layout->dim_count)) {
            *link = known->next;
            put_first(layout, known);
            return known->kernel;
        }
    }
    return NULL;
}

/* Other threads run while Python chooses: one may resolve the same bucket, or begin another epoch. */
static void keep_bucket(kw_py_layout *layout, const bucket *found, const int64_t *sizes, long long epoch)
{
    if (layout->epoch != epoch)
        return;
    if (find_bucket(layout, sizes)) {
        layout->buckets->kernel = found->kernel;
        return;
    }
    bucket *kept = malloc(sizeof *kept);
    if (kept) {
        *kept = *found;
        put_first(layout, kept);
    }
}

static void enter_epoch(kw_py_layout *layout, long long epoch)
{
    if (layout->epoch != epoch)
        forget_buckets(layout);
    layout->epoch = epoch;
}

PyObject *kw_py_layout_resolve(kw_py_layout *layout, PyObject *values, const int64_t *sizes, long long epoch,
                               const kw_kernel **out)
{
    PyObject *resolution = NULL, *handle, *least, *most;
    bucket found = {0};
    int may_keep = 0;

    enter_epoch(layout, epoch);
    PyObject *dims = kw_py_integers(sizes, layout->dim_count);
    PyObject *choice = dims ? PyObject_CallFunctionObjArgs(layout->choose, values, dims, NULL) : NULL;
    if (choice && PyArg_ParseTuple(choice, "OOOOp", &resolution, &handle, &least, &most, &may_keep) &&
        read_integers(least, KW_PY_MAX_DIMS, found.least) >= 0 && read_integers(most, KW_PY_MAX_DIMS, found.most) >= 0)
        found.kernel = PyCapsule_GetPointer(handle, "kw_kernel");
    if (found.kernel && may_keep)
        keep_bucket(layout, &found, sizes, epoch);
    *out = found.kernel;
    resolution = found.kernel ? Py_NewRef(resolution) : NULL;
    Py_XDECREF(choice);
    Py_XDECREF(dims);
    return resolution;
}

const kw_kernel *kw_py_layout_kernel(kw_py_layout *layout, PyObject *values, const int64_t *sizes, long long epoch)
{
    enter_epoch(layout, epoch);
    const kw_kernel *kernel = find_bucket(layout, sizes);
    if (!kernel)
        Py_XDECREF(kw_py_layout_resolve(layout, values, sizes, epoch, &kernel));
    return kernel;
}
