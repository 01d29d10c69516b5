#include "driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    GRAPH_USER_OBJECT_MOVE = 1
};

/* Each returns 0 for success, and is NULL where the driver lacks it. The GIL guards all that is static here. */
static struct {
    bool is_sought;
    int (*current_context)(void **context);
    int (*context_id)(void *context, unsigned long long *id);
    int (*context_device)(int *device);
    int (*capture_info)(void *stream, int *status, uint64_t *id, void **graph, void **nodes, void **edges,
                        size_t *count);
    int (*create_object)(void **object, void *user, void (*destroy)(void *user), unsigned count, unsigned flags);
    int (*give_object)(void *graph, void *object, unsigned count, unsigned flags);
} driver;

static void look_up(void *library, const char *name, void *slot)
{
    void *address = dlsym(library, name);

    memcpy(slot, (void *)&address, sizeof address);
}

static void seek_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);

    driver.is_sought = true;
    if (!library)
        return;
    look_up(library, "cuCtxGetCurrent", (void *)&driver.current_context);
    look_up(library, "cuCtxGetId", (void *)&driver.context_id);
    look_up(library, "cuCtxGetDevice", (void *)&driver.context_device);
    look_up(library, "cuStreamGetCaptureInfo_v3", (void *)&driver.capture_info);
    look_up(library, "cuUserObjectCreate", (void *)&driver.create_object);
    look_up(library, "cuGraphRetainUserObject", (void *)&driver.give_object);
}

unsigned long long kw_py_context_id(void)
{
    unsigned long long id;
    void *context;

    if (!driver.is_sought)
        seek_driver();
    /* Asking for the id where there is no context is an error, which compute-sanitizer would report to the user. */
    if (!driver.context_id || driver.current_context(&context) != 0 || !context)
        return 0;
    return driver.context_id(context, &id) == 0 ? id : 0;
}

PyObject *kw_py_context_device(PyObject *module, PyObject *unused)
{
    int device;

    (void)module;
    (void)unused;
    if (kw_py_context_id() == 0 || driver.context_device(&device) != 0)
        Py_RETURN_NONE;
    return PyLong_FromLong(device);
}

typedef struct kept {
    PyObject *object;
    struct kept *next;
} kept;

/* What graphs have let go of, and Python has yet to. */
static _Atomic(kept *) released;

/* The driver calls this on a thread of its own, which must neither wait for the GIL nor free GPU memory. */
static void release_later(void *user)
{
    kept *entry = user;

    entry->next = atomic_load(&released);
    while (!atomic_compare_exchange_weak(&released, &entry->next, entry))
        continue;
}

void kw_py_free_released(void)
{
    kept *entry = atomic_load(&released) ? atomic_exchange(&released, NULL) : NULL;

    while (entry) {
        kept *next = entry->next;
        Py_DECREF(entry->object);
        free(entry);
        entry = next;
    }
}

PyObject *kw_py_keep_for_graph(PyObject *module, PyObject *args)
{
    void *graph = NULL, *nodes, *edges, *owner;
    size_t node_count;
    unsigned long long stream;
    PyObject *object;
    int status;

    (void)module;
    if (!PyArg_ParseTuple(args, "KO", &stream, &object))
        return NULL;
    kept *entry = malloc(sizeof *entry);
    if (!entry)
        return PyErr_NoMemory();
    entry->object = Py_NewRef(object); /* for good, unless the graph takes it: a leak is the safe way to fail */
    if (driver.capture_info && driver.create_object && driver.give_object &&
        driver.capture_info((void *)(uintptr_t)stream, &status, NULL, &graph, &nodes, &edges, &node_count) == 0 &&
        graph && driver.create_object(&owner, entry, release_later, 1, USER_OBJECT_NO_DESTRUCTOR_SYNC) == 0)
        driver.give_object(graph, owner, 1, GRAPH_USER_OBJECT_MOVE);
    else
        free(entry);
    Py_RETURN_NONE;
}
