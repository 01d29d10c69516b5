#include "generator/libnvrtc.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static kw_nvrtc nvrtc;
static kw_error failure;

static bool is_new_enough(void *library)
{
    void *symbol = dlsym(library, "nvrtcVersion");
    nvrtcResult (*version)(int *, int *);
    int major, minor;

    memcpy((void *)&version, (void *)&symbol, sizeof symbol);
    return symbol && version(&major, &minor) == NVRTC_SUCCESS && 100 * major + minor >= 1204;
}

static void *open_in(const char *folder, const char *below)
{
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12"};
    void *library = NULL;
    char path[PATH_MAX];

    for (size_t i = 0; folder && !library && i < KW_COUNT(names); i++) {
        snprintf(path, sizeof path, "%s%s%s", folder, below, names[i]);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (library && !is_new_enough(library)) {
            dlclose(library);
            library = NULL;
        }
    }
    return library;
}

static void *open_library(void)
{
    const char *named = getenv("KERNWRIGHT_NVRTC");
    const char *const places[][2] = {
        {"", ""},
        {getenv("CUDA_HOME"), "/lib64/"},
        {KW_BUILT_WITH_NVRTC, "/"},
        {"/usr/local/cuda", "/lib64/"},
    };
    void *library = NULL;

    if (named && *named) {
        if (!(library = dlopen(named, RTLD_NOW | RTLD_LOCAL)))
            kw_error_set(&failure, KW_ERROR_COMPILE, "cannot load KERNWRIGHT_NVRTC: %s", dlerror());
        return library;
    }
    for (size_t i = 0; !library && i < KW_COUNT(places); i++)
        library = open_in(places[i][0], places[i][1]);
    if (!library)
        kw_error_set(
            &failure, KW_ERROR_COMPILE,
            "cannot find NVRTC 12.4 or later; install the CUDA toolkit or the Python package nvidia-cuda-nvrtc, or set "
            "KERNWRIGHT_NVRTC to the path of libnvrtc.so");
    return library;
}

/* NVRTC opens its builtins by name, and a folder of Python packages is not on the loader's path. */
static void adopt_neighbours(void *symbol)
{
    static const char *const includes[] = {"../include", "../../cuda_runtime/include", "../../include"};
    char path[PATH_MAX + 64];
    Dl_info info;

    const char *slash = dladdr(symbol, &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (!slash)
        return;
    int length = (int)(slash - info.dli_fname);
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", length, info.dli_fname, nvrtc.major, nvrtc.minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);

    for (size_t i = 0; i < KW_COUNT(includes); i++) {
        snprintf(nvrtc.headers, sizeof nvrtc.headers, "%.*s/%s", length, info.dli_fname, includes[i]);
        snprintf(path, sizeof path, "%s/cuda_bf16.h", nvrtc.headers);
        if (access(path, R_OK) == 0)
            return;
    }
    nvrtc.headers[0] = '\0';
}

static void bind(void *library, const char *name, void *slot)
{
    void *symbol = dlsym(library, name);

    memcpy(slot, (void *)&symbol, sizeof symbol);
    if (!symbol)
        kw_error_set(&failure, KW_ERROR_COMPILE, "this NVRTC has no %s; version 12.4 or later is needed", name);
}

static void load(void)
{
    void *library = open_library();
    if (!library)
        return;
#define KW_BIND(name) bind(library, #name, (void *)&nvrtc.name);
    KW_NVRTC_FUNCTIONS(KW_BIND)
#undef KW_BIND
    if (failure.status != KW_OK)
        return;
    nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor);
    adopt_neighbours(dlsym(library, "nvrtcVersion"));
}

kw_status kw_nvrtc_get(const kw_nvrtc **out, kw_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    *out = &nvrtc;
    return failure.status == KW_OK ? KW_OK : kw_fail(err, KW_ERROR_COMPILE, "%s", failure.message);
}
