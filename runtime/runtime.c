/* Opening and closing a runtime, and keeping it usable in a forked child. */
#include "runtime/runtime.h"

#include "core/fork.h"
#include "runtime/options.h"

#include <stdlib.h>

static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;
static kw_runtime *open_runtimes;

const char *kw_version(void)
{
    return KW_VERSION;
}

/* So that the child starts with no list half changed, and no transaction open. */
static void before_fork(void)
{
    pthread_mutex_lock(&open_lock);
    for (kw_runtime *runtime = open_runtimes; runtime; runtime = runtime->next) {
        pthread_mutex_lock(&runtime->database.lock);
        pthread_mutex_lock(&runtime->misses_lock);
        pthread_mutex_lock(&runtime->lock);
    }
}

static void after_fork(void)
{
    for (kw_runtime *runtime = open_runtimes; runtime; runtime = runtime->next) {
        pthread_mutex_unlock(&runtime->lock);
        pthread_mutex_unlock(&runtime->misses_lock);
        pthread_mutex_unlock(&runtime->database.lock);
    }
    pthread_mutex_unlock(&open_lock);
}

/* The child has no thread to finish a script's call or a compile, and SQLite wants a connection for each process. */
static void after_fork_in_child(void)
{
    for (kw_runtime *runtime = open_runtimes; runtime; runtime = runtime->next) {
        kw_definition **end = &runtime->abandoned;
        while (*end)
            end = &(*end)->next;
        *end = runtime->definitions;
        runtime->definitions = NULL;
        runtime->database.should_reopen |= !runtime->database.store->is_copy;
    }
    after_fork();
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

kw_status kw_runtime_open(const kw_runtime_options *given, kw_runtime **out, kw_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    kw_runtime_options options;

    if (!out)
        return kw_fail(err, KW_ERROR_INPUT, "the place for the runtime is null");
    *out = NULL;
    KW_TRY(kw_options_copy(&options, sizeof options, given, err));
    kw_runtime *runtime = malloc(sizeof *runtime);
    if (!runtime)
        return kw_fail_memory(err);
    *runtime = (kw_runtime){.lock = PTHREAD_MUTEX_INITIALIZER, .misses_lock = PTHREAD_MUTEX_INITIALIZER};

    kw_access access = kw_can_compile && !options.read_only ? KW_ACCESS_WRITE : KW_ACCESS_READ;
    kw_fork_hold(); /* SQLite has locks for the whole process, and before_fork does not know this runtime yet */
    kw_status status = kw_database_open(options.database, access, &runtime->database, err);
    kw_fork_release();
    if (status == KW_OK)
        status = kw_miss_log_open(options.miss_folder, &runtime->misses, err);
    if (status != KW_OK) {
        kw_runtime_close(runtime);
        return status;
    }
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&open_lock);
    runtime->next = open_runtimes;
    open_runtimes = runtime;
    pthread_mutex_unlock(&open_lock);
    *out = runtime;
    return KW_OK;
}

static void forget(const kw_runtime *runtime)
{
    pthread_mutex_lock(&open_lock);
    kw_runtime **link = &open_runtimes;
    while (*link && *link != runtime)
        link = &(*link)->next;
    if (*link)
        *link = runtime->next;
    pthread_mutex_unlock(&open_lock);
}

void kw_runtime_close(kw_runtime *runtime)
{
    if (!runtime)
        return;
    forget(runtime);
    for (size_t i = 0; i < KW_MEMO_LISTS; i++) {
        for (kw_memo *memo = runtime->memos[i], *next; memo; memo = next) {
            next = memo->next;
            free(memo);
        }
    }
    for (kw_kernel *kernel = runtime->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        kw_kernel_unload(kernel);
    }
    for (kw_definition *definition = runtime->definitions, *next; definition; definition = next) {
        next = definition->next;
        kw_definition_free(definition);
    }
    for (int ordinal = 0; ordinal < KW_MAX_CONTEXTS; ordinal++) {
        CUdevice device;
        if (runtime->retained[ordinal] && kw_device_find(ordinal, &device, NULL) == KW_OK)
            kw_cu.DevicePrimaryCtxRelease(device);
    }
    kw_miss_log_close(&runtime->misses);
    kw_fork_hold();
    kw_database_close(&runtime->database);
    kw_fork_release();
    pthread_mutex_destroy(&runtime->misses_lock);
    pthread_mutex_destroy(&runtime->lock);
    free(runtime);
}

void kw_runtime_refresh(kw_runtime *runtime)
{
    if (!runtime)
        return;
    pthread_mutex_lock(&runtime->lock);
    runtime->epoch++;
    pthread_mutex_unlock(&runtime->lock);
}
