/* From a shape, or a range of them, to loaded kernels: chosen once for each key and context, and then remembered. */
#include "core/parallel.h"
#include "runtime/options.h"
#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PREPARED_KEYS = 4096
};

/* One key to resolve. */
typedef struct request {
    kw_runtime *runtime;
    kw_resolve_options options;
    CUcontext context;
    CUdevice device;
    const kw_definition *definition;
    kw_key key;
    const char *profile;
    bool is_preparing; /* nobody sees the handle yet, so it is no miss, and can carry no news */
    kw_kernel *loaded;
} request;

/* The driver starts a context with no lock of ours held, so a thread that comes second gives its reference back. */
static kw_status retain_primary_context(request *r, int ordinal, kw_error *err)
{
    kw_runtime *runtime = r->runtime;

    if (ordinal >= KW_MAX_CONTEXTS)
        return kw_fail(err, KW_ERROR_NO_GPU, "GPU %d is past the limit of %d", ordinal, KW_MAX_CONTEXTS);
    KW_TRY(kw_cuda(kw_cu.DevicePrimaryCtxRetain(&r->context, r->device), "start a context", err));
    pthread_mutex_lock(&runtime->lock);
    bool was_retained = runtime->retained[ordinal] != NULL;
    runtime->retained[ordinal] = r->context;
    pthread_mutex_unlock(&runtime->lock);
    if (was_retained)
        kw_cu.DevicePrimaryCtxRelease(r->device);
    return KW_OK;
}

static kw_status find_context(request *r, kw_error *err)
{
    int ordinal = r->options.has_device ? r->options.device : 0;
    CUdevice current_device;

    KW_TRY(kw_device_find(ordinal, &r->device, err));
    KW_TRY(kw_cuda(kw_cu.CtxGetCurrent(&r->context), "find the current context", err));
    if (r->context) {
        KW_TRY(kw_cuda(kw_cu.CtxGetDevice(&current_device), "find the current device", err));
        if (!r->options.has_device || current_device == r->device) {
            r->device = current_device;
            return KW_OK;
        }
    }
    return retain_primary_context(r, ordinal, err);
}

static kw_status set_definition(request *r, const kw_definition *definition, kw_error *err)
{
    r->definition = definition;
    r->key = (kw_key){.signature = definition->signature, .revision = definition->revision.hex};
    r->profile = kw_profile_stored_name(definition->signature, r->options.profile);
    if (r->options.variant && !*r->options.variant)
        r->options.variant = NULL;
    return kw_profile_check(r->profile, err);
}

static kw_status read_request(request *r, const kw_definition *definition, const char *shape, kw_error *err)
{
    KW_TRY(set_definition(r, definition, err));
    KW_TRY(kw_shape_parse(definition->signature, shape, KW_NEED_KEY, &r->key.shape, err));
    return find_context(r, err);
}

/* A memo for the request, with no answer yet. */
static kw_status pose(const request *r, kw_memo *out, kw_error *err)
{
    const kw_signature *signature = r->key.signature;
    kw_shape key = kw_shape_largest(signature, &r->key.shape);
    unsigned long long context_id; /* unlike its address, never used again after a context is destroyed */
    bool pushed;

    KW_TRY(kw_context_enter(r->context, &pushed, err));
    kw_status status = kw_cuda(kw_cu.CtxGetId(NULL, &context_id), "identify the context", err);
    kw_context_leave(pushed);
    KW_TRY(status);
    for (int i = 0; i < signature->dim_count; i++)
        if (signature->dims[i].kind == KW_DIM_FREE)
            key.values[i] = 0;
    const uint64_t parts[] = {(uintptr_t)r->definition, context_id, r->options.forbid,
                              r->options.max_borrowed_workspace_bytes};
    *out = (kw_memo){.question = kw_hash_bytes(parts, sizeof parts),
                     .shape = kw_hash_bytes(&r->key.shape, sizeof r->key.shape)};
    kw_hash_add(&out->question, &key, sizeof key);
    kw_hash_add_string(&out->question, r->profile);
    if (r->options.variant)
        kw_hash_add_string(&out->question, r->options.variant);
    return KW_OK;
}

/* The link to the question's memo, or the empty one at the end of its list. Needs the lock. */
static kw_memo **link_to_memo(kw_runtime *runtime, const kw_hash *question)
{
    kw_memo **link = &runtime->memos[strtoul(question->hex + sizeof question->hex - 5, NULL, 16) % KW_MEMO_LISTS];

    while (*link && strcmp((*link)->question.hex, question->hex) != 0)
        link = &(*link)->next;
    return link;
}

/* Notes the runtime's epoch in `asked`. Returns the kernel that was chosen before, if that choice stands. */
static const kw_kernel *recall(const request *r, kw_memo *asked)
{
    kw_runtime *runtime = r->runtime;

    pthread_mutex_lock(&runtime->lock);
    const kw_memo *found = *link_to_memo(runtime, &asked->question), known = found ? *found : (kw_memo){0};
    asked->epoch = runtime->epoch;
    pthread_mutex_unlock(&runtime->lock);

    if (!found || known.epoch != asked->epoch ||
        (!r->is_preparing && kw_database_tell_trouble(&runtime->database, NULL)))
        return NULL;
    if (strcmp(known.shape.hex, asked->shape.hex) != 0)
        return known.kernel;
    int64_t version = kw_database_poll(&runtime->database);
    return version == KW_UNKNOWN_VERSION || version == known.version ? known.kernel : NULL;
}

static void remember(kw_runtime *runtime, kw_memo memo)
{
    pthread_mutex_lock(&runtime->lock);
    kw_memo **link = link_to_memo(runtime, &memo.question);
    if (!*link)
        *link = calloc(1, sizeof **link);
    if (*link) {
        memo.next = (*link)->next;
        **link = memo;
    }
    pthread_mutex_unlock(&runtime->lock);
}

/* The runtime's kernel with this identity. If it has none, `fresh` becomes that, unless it is NULL. */
static kw_kernel *intern(kw_runtime *runtime, const kw_hash *identity, kw_kernel *fresh)
{
    pthread_mutex_lock(&runtime->lock);
    kw_kernel *kernel = runtime->kernels;
    while (kernel && strcmp(kernel->identity.hex, identity->hex) != 0)
        kernel = kernel->next;
    if (!kernel && fresh) {
        fresh->next = runtime->kernels;
        kernel = runtime->kernels = fresh;
    }
    pthread_mutex_unlock(&runtime->lock);
    return kernel;
}

static kw_status load_once(void *user, kw_choice *choice, kw_error *err)
{
    request *r = user;
    kw_kernel *fresh;
    kw_hash identity;

    if (!r->is_preparing)
        kw_database_tell_trouble(&r->runtime->database, &choice->passed_over);
    KW_TRY(kw_kernel_identify(&r->key, choice, &identity, err));
    if ((r->loaded = intern(r->runtime, &identity, NULL)))
        return KW_OK;
    KW_TRY(kw_kernel_load(&r->key, choice, &fresh, err));
    if ((r->loaded = intern(r->runtime, &identity, fresh)) != fresh)
        kw_kernel_unload(fresh);
    return KW_OK;
}

static kw_status choose_and_load(request *r, kw_error *err)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    kw_device device;
    kw_choice choice;
    bool pushed;
    const kw_wish wish = {
        .key = r->key,
        .device = &device,
        .is_as_driver_says = true,
        .profile = r->profile,
        .database = &r->runtime->database,
        .maker = r->definition->maker,
        .forbid = r->options.forbid,
        .named = r->options.variant,
        .max_borrowed_workspace_bytes = r->options.max_borrowed_workspace_bytes,
        .accept = load_once,
        .user = r,
    };

    KW_TRY(kw_device_describe(r->device, &device, err));
    KW_TRY(kw_context_enter(r->context, &pushed, err));
    kw_cu.ThreadExchangeStreamCaptureMode(&mode); /* loading a module must not spoil a capture in progress */
    kw_status status = kw_choose(&wish, &choice, err);
    kw_cu.ThreadExchangeStreamCaptureMode(&mode);
    kw_context_leave(pushed);
    kw_choice_free(&choice);
    return status;
}

static kw_status recall_or_choose(request *r, const kw_kernel **out, kw_error *err)
{
    kw_memo memo;

    KW_TRY(pose(r, &memo, err));
    if ((*out = recall(r, &memo)))
        return KW_OK;
    memo.version = kw_database_poll(&r->runtime->database);
    KW_TRY(choose_and_load(r, err));
    *out = memo.kernel = r->loaded;
    remember(r->runtime, memo);
    return KW_OK;
}

/* A stored kernel's name may have come to mean another revision, but only a key that needs the database asks it. */
static const kw_kernel *recall_by_stored_name(request *r, const char *kernel, const char *shape)
{
    const kw_definition *known = kw_definition_recall(r->runtime, kernel);
    kw_memo memo;

    if (!known || !known->stored || read_request(r, known, shape, NULL) != KW_OK || pose(r, &memo, NULL) != KW_OK)
        return NULL;
    return recall(r, &memo);
}

static kw_status resolve(request *r, const char *kernel, const char *shape, const kw_kernel **out, kw_error *err)
{
    kw_runtime *runtime = r->runtime;
    kw_status status = KW_OK;

    if (!(*out = recall_by_stored_name(r, kernel, shape))) {
        const kw_definition *definition;
        KW_TRY(kw_definition_find(runtime, kernel, &definition, err));
        KW_TRY(read_request(r, definition, shape, err));
        status = recall_or_choose(r, out, err);
    }
    if (!r->options.variant && (!*out || (*out)->info.origin != KW_ORIGIN_WINNER)) {
        pthread_mutex_lock(&runtime->misses_lock);
        kw_miss_log_add(&runtime->misses, &r->key, r->definition->maker && !r->definition->is_built_in ? kernel : NULL);
        pthread_mutex_unlock(&runtime->misses_lock);
    }
    return status;
}

kw_status kw_kernel_resolve(kw_runtime *runtime, const char *kernel, const char *shape, const kw_resolve_options *given,
                            const kw_kernel **out, kw_error *err)
{
    request r = {.runtime = runtime};
    kw_error why; /* what is passed over on the way is no failure, and must not show in `err` */

    if (out)
        *out = NULL;
    if (!runtime || !kernel || !shape || !out)
        return kw_fail(err, KW_ERROR_INPUT,
                       "the runtime, the kernel's name, the shape or the place for the kernel is null");
    KW_TRY(kw_options_copy(&r.options, sizeof r.options, given, err));
    kw_status status = resolve(&r, kernel, shape, out, &why);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

typedef struct preparation {
    request common;
    kw_shape *shapes;
    size_t count;
} preparation;

static kw_status list_shapes(preparation *p, const char *text, kw_error *err)
{
    const kw_signature *signature = p->common.key.signature;
    kw_span span;

    KW_TRY(kw_span_parse(signature, text, KW_NEED_KEY, &span, err));
    if (!(p->shapes = reallocarray(NULL, MAX_PREPARED_KEYS, sizeof *p->shapes)))
        return kw_fail_memory(err);
    kw_shape shape = kw_span_first(signature, &span);
    do {
        if (p->count == MAX_PREPARED_KEYS)
            return kw_fail(err, KW_ERROR_INPUT, "\"%.200s\" covers more keys than the limit of %d; narrow its ranges",
                           text, MAX_PREPARED_KEYS);
        p->shapes[p->count++] = shape;
    } while (kw_span_next(signature, &span, &shape));
    return KW_OK;
}

static kw_status prepare_one(void *user, size_t number, kw_error *err)
{
    const preparation *p = user;
    request r = p->common;
    const kw_kernel *kernel;

    r.key.shape = p->shapes[number];
    return recall_or_choose(&r, &kernel, err);
}

kw_status kw_runtime_prepare(kw_runtime *runtime, const char *kernel, const char *shapes,
                             const kw_resolve_options *given, kw_error *err)
{
    preparation p = {.common = {.runtime = runtime, .is_preparing = true}};
    const kw_definition *definition;

    if (!runtime || !kernel || !shapes)
        return kw_fail(err, KW_ERROR_INPUT, "the runtime, the kernel's name or the shapes are null");
    KW_TRY(kw_options_copy(&p.common.options, sizeof p.common.options, given, err));
    KW_TRY(kw_definition_find(runtime, kernel, &definition, err));
    KW_TRY(set_definition(&p.common, definition, err));
    kw_status status = list_shapes(&p, shapes, err);
    if (status == KW_OK)
        status = find_context(&p.common, err);
    /* Twice the cores, since a thread waits while another compiles the variant that its key has too. */
    if (status == KW_OK)
        status = kw_parallel_run(p.count, 2 * kw_core_count(), prepare_one, &p, err);
    free(p.shapes);
    return status;
}
