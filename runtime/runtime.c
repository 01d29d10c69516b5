/* The runtime object: one database, and the definitions, contexts and kernels that were resolved from it. */
#include "runtime/kernel.h"
#include "runtime/miss.h"
#include "runtime/miss_log.h"
#include "runtime/options.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MAX_DEVICES = 128
};

typedef struct known_definition {
    kw_definition definition;
    kw_text json;
    struct known_definition *next;
} known_definition;

struct kw_runtime {
    pthread_mutex_t lock; /* over everything below; a launch touches none of it */
    kw_store *store;
    kw_miss_log misses;
    known_definition *definitions;
    kw_kernel *kernels;
    CUcontext retained[MAX_DEVICES]; /* primary contexts, by ordinal */
};

const char *kw_version(void)
{
    return KW_VERSION;
}

kw_status kw_runtime_open(const kw_runtime_options *given, kw_runtime **out, kw_error *err)
{
    kw_runtime_options options;
    kw_store *store;

    if (!out)
        return kw_fail(err, KW_ERROR_INPUT, "the place for the runtime is null");
    *out = NULL;
    KW_TRY(kw_options_copy(&options, sizeof options, given, err));
    if (!kw_miss_can_compile || options.read_only)
        KW_TRY(kw_store_open(options.database, KW_ACCESS_READ, &store, err));
    else if (kw_store_open(options.database, KW_ACCESS_WRITE, &store, NULL) != KW_OK)
        KW_TRY(kw_store_open(options.database, KW_ACCESS_READ_OR_EMPTY, &store, err)); /* a read-only file system */

    if (!(*out = calloc(1, sizeof **out))) {
        kw_store_close(store);
        return kw_fail_memory(err);
    }
    pthread_mutex_init(&(*out)->lock, NULL);
    (*out)->store = store;
    kw_status status = kw_miss_log_open(options.miss_folder, &(*out)->misses, err);
    if (status != KW_OK) {
        kw_runtime_close(*out);
        *out = NULL;
    }
    return status;
}

static void close_definition(kw_definition *definition)
{
    kw_miss_close_script(definition->script);
    kw_signature_free(definition->stored);
}

void kw_runtime_close(kw_runtime *runtime)
{
    if (!runtime)
        return;
    for (kw_kernel *kernel = runtime->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        kw_kernel_unload(kernel);
    }
    for (known_definition *known = runtime->definitions, *next; known; known = next) {
        next = known->next;
        close_definition(&known->definition);
        kw_text_free(&known->json);
        free(known);
    }
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        CUdevice device;
        if (runtime->retained[ordinal] && kw_device_find(ordinal, &device, NULL) == KW_OK)
            kw_cu.DevicePrimaryCtxRelease(device);
    }
    kw_miss_log_close(&runtime->misses);
    kw_store_close(runtime->store);
    pthread_mutex_destroy(&runtime->lock);
    free(runtime);
}

static kw_status open_definition(kw_store *store, const char *kernel, kw_definition *out, kw_error *err)
{
    kw_error no_script, not_stored;

    *out = (kw_definition){0};
    kw_status status = kw_miss_open_script(kernel, out, &no_script);
    if (status != KW_ERROR_NOT_FOUND)
        return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", no_script.message);
    status = kw_keys_read_latest(store, kernel, &out->stored, &out->revision, &not_stored);
    out->signature = out->stored;
    if (status == KW_ERROR_NOT_FOUND && kw_miss_can_compile)
        return kw_fail(err, status, "%s; and %s", no_script.message, not_stored.message);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", not_stored.message);
}

/* A user's script and a stored revision are read again each time, since either may have changed. */
static kw_status find_definition(kw_runtime *runtime, const char *kernel, known_definition **out, kw_error *err)
{
    kw_definition fresh;

    for (*out = runtime->definitions; *out; *out = (*out)->next)
        if ((*out)->definition.is_built_in && strcmp((*out)->definition.signature->name, kernel) == 0)
            return KW_OK;
    KW_TRY(open_definition(runtime->store, kernel, &fresh, err));
    for (*out = runtime->definitions; *out; *out = (*out)->next)
        if (strcmp((*out)->definition.revision.hex, fresh.revision.hex) == 0 &&
            !(*out)->definition.script == !fresh.script)
            break;
    if (*out || !(*out = calloc(1, sizeof **out))) {
        close_definition(&fresh);
        return *out ? KW_OK : kw_fail_memory(err);
    }
    **out = (known_definition){.definition = fresh, .next = runtime->definitions};
    runtime->definitions = *out;
    return KW_OK;
}

static kw_status spell_signature(known_definition *known, kw_error *err)
{
    if (!known->json.data) {
        json_t *json = json_copy(known->definition.signature->json);
        json_object_set_new(json, "revision", json_string(known->definition.revision.hex));
        kw_json_append(&known->json, json);
        json_decref(json);
    }
    return kw_text_status(&known->json, err);
}

kw_status kw_runtime_signature(kw_runtime *runtime, const char *kernel, const char **json, kw_error *err)
{
    known_definition *known;

    if (json)
        *json = NULL;
    if (!runtime || !kernel || !json)
        return kw_fail(err, KW_ERROR_INPUT, "the runtime, the kernel's name or the place for its signature is null");
    pthread_mutex_lock(&runtime->lock);
    kw_status status = find_definition(runtime, kernel, &known, err);
    if (status == KW_OK)
        status = spell_signature(known, err);
    if (status == KW_OK)
        *json = known->json.data;
    pthread_mutex_unlock(&runtime->lock);
    return status;
}

static kw_status choose_context(kw_runtime *runtime, const kw_resolve_options *options, CUcontext *context,
                                CUdevice *device, kw_error *err)
{
    int ordinal = options->has_device ? options->device : 0;
    CUdevice current_device;

    KW_TRY(kw_device_find(ordinal, device, err));
    KW_TRY(kw_cuda(kw_cu.CtxGetCurrent(context), "find the current context", err));
    if (*context) {
        KW_TRY(kw_cuda(kw_cu.CtxGetDevice(&current_device), "find the current device", err));
        if (!options->has_device || current_device == *device) {
            *device = current_device;
            return KW_OK;
        }
    }
    if (ordinal >= MAX_DEVICES)
        return kw_fail(err, KW_ERROR_NO_GPU, "GPU %d is past the limit of %d", ordinal, MAX_DEVICES);
    if (!runtime->retained[ordinal])
        KW_TRY(kw_cuda(kw_cu.DevicePrimaryCtxRetain(&runtime->retained[ordinal], *device), "start a context", err));
    *context = runtime->retained[ordinal];
    return KW_OK;
}

typedef struct resolution {
    kw_runtime *runtime;
    const kw_key *key;
    kw_kernel *kernel;
} resolution;

static kw_status load_once(void *user, const kw_choice *choice, kw_error *err)
{
    resolution *r = user;
    kw_hash identity;

    KW_TRY(kw_kernel_identify(r->key, choice, &identity, err));
    for (r->kernel = r->runtime->kernels; r->kernel; r->kernel = r->kernel->next)
        if (strcmp(r->kernel->identity.hex, identity.hex) == 0)
            return KW_OK;
    KW_TRY(kw_kernel_load(r->key, choice, &r->kernel, err));
    r->kernel->next = r->runtime->kernels;
    r->runtime->kernels = r->kernel;
    return KW_OK;
}

/* A database that cannot be written does not remember the cubin, so an earlier handle must. */
static kw_status compile_once(resolution *r, struct kw_script *script, const kw_wish *wish, kw_choice *choice,
                              kw_error *err)
{
    CUcontext context = NULL;
    kw_text variant = {0};

    KW_TRY(kw_miss_choose(r->runtime->store, script, wish, choice, err));
    json_t *key = kw_key_text(&wish->key, KW_FORM_KEY);
    kw_json_append_pairs(&variant, json_object_get(choice->entry, "variant"));
    kw_cu.CtxGetCurrent(&context);
    for (r->kernel = key && !choice->passed_over.size ? r->runtime->kernels : NULL; r->kernel;
         r->kernel = r->kernel->next) {
        const kw_kernel_info *info = &r->kernel->info;
        if (info->origin == KW_ORIGIN_COMPILED && r->kernel->context == context &&
            info->revision == wish->key.revision && !*info->passed_over &&
            strcmp(info->key, json_string_value(key)) == 0 && strcmp(info->variant, kw_text_string(&variant)) == 0)
            break;
    }
    json_decref(key);
    kw_text_free(&variant);
    if (r->kernel)
        return KW_OK;
    KW_TRY(kw_miss_compile(r->runtime->store, script, wish, choice, err));
    return load_once(r, choice, err);
}

static kw_status resolve_in_context(kw_runtime *runtime, const kw_definition *definition, kw_wish *wish,
                                    const kw_kernel **out, kw_error *err)
{
    resolution r = {runtime, &wish->key, NULL};
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    kw_choice choice;

    wish->accept = load_once;
    wish->user = &r;
    kw_cu.ThreadExchangeStreamCaptureMode(&mode); /* loading a module must not spoil a capture in progress */
    kw_status status = kw_choose(runtime->store, wish, &choice, err);
    if (status == KW_ERROR_NOT_FOUND || (status == KW_OK && choice.origin != KW_ORIGIN_WINNER))
        kw_miss_log_add(&runtime->misses, &wish->key);
    if (status == KW_ERROR_NOT_FOUND && wish->can_compile)
        status = compile_once(&r, definition->script, wish, &choice, err);
    kw_cu.ThreadExchangeStreamCaptureMode(&mode);
    kw_choice_free(&choice);
    *out = status == KW_OK ? r.kernel : NULL;
    return status;
}

static kw_status resolve(kw_runtime *runtime, const char *kernel, const char *shape, const kw_resolve_options *options,
                         const kw_kernel **out, kw_error *err)
{
    known_definition *known;
    CUcontext context;
    CUdevice handle;
    kw_device device;
    bool pushed;

    KW_TRY(find_definition(runtime, kernel, &known, err));
    kw_wish wish = {
        .key = {known->definition.signature, known->definition.revision.hex, {{0}}},
        .device = &device,
        .profile = kw_profile_stored_name(known->definition.signature, options->profile),
        .forbid = options->forbid,
        .can_compile = known->definition.script && !(options->forbid & KW_ORIGIN_COMPILED),
        .max_borrowed_workspace_bytes =
            options->max_borrowed_workspace_bytes ? options->max_borrowed_workspace_bytes : KW_BORROWED_WORKSPACE_BYTES,
    };
    KW_TRY(kw_profile_check(wish.profile, err));
    KW_TRY(kw_shape_parse(wish.key.signature, shape, KW_NEED_KEY, &wish.key.shape, err));
    KW_TRY(choose_context(runtime, options, &context, &handle, err));
    KW_TRY(kw_device_describe(handle, &device, err));
    KW_TRY(kw_context_enter(context, &pushed, err));
    kw_status status = resolve_in_context(runtime, &known->definition, &wish, out, err);
    kw_context_leave(pushed);
    return status;
}

kw_status kw_kernel_resolve(kw_runtime *runtime, const char *kernel, const char *shape, const kw_resolve_options *given,
                            const kw_kernel **out, kw_error *err)
{
    kw_resolve_options options;
    kw_error why; /* a miss on the way to a compile is no failure, and must not show in `err` */

    if (out)
        *out = NULL;
    if (!runtime || !kernel || !shape || !out)
        return kw_fail(err, KW_ERROR_INPUT,
                       "the runtime, the kernel's name, the shape or the place for the kernel is null");
    KW_TRY(kw_options_copy(&options, sizeof options, given, err));
    pthread_mutex_lock(&runtime->lock);
    kw_status status = resolve(runtime, kernel, shape, &options, out, &why);
    pthread_mutex_unlock(&runtime->lock);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}
