#include "generator/libnvrtc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_MAJOR = 12,
    LEAST_MINOR = 4
};

static void adopt_neighbours(kw_nvrtc *nvrtc, const kw_text *folders)
{
    char own[PATH_MAX], builtins[PATH_MAX + 64];
    kw_text libraries = {0};

    const char *slash = strrchr(nvrtc->path, '/');
    snprintf(own, sizeof own, "%.*s", slash ? (int)(slash - nvrtc->path) : 0, nvrtc->path);

    /* NVRTC opens its builtins by name, and a folder of Python packages is not on the loader's path. */
    snprintf(builtins, sizeof builtins, "%s/libnvrtc-builtins.so.%d.%d", own, nvrtc->major, nvrtc->minor);
    (void)dlopen(builtins, RTLD_NOW | RTLD_LOCAL);

    kw_text_append(&libraries, own, strlen(own) + 1);
    kw_text_append(&libraries, folders->data, folders->size);
    nvrtc->headers = kw_toolkit_headers_find(nvrtc->major, nvrtc->minor, &libraries);
    kw_text_free(&libraries);
}

static void bind(void *library, const char *name, void *slot, const char **missing)
{
    void *symbol = dlsym(library, name);

    memcpy(slot, (void *)&symbol, sizeof symbol);
    if (!symbol && !*missing)
        *missing = name;
}

static kw_status examine(void *library, const char *name, kw_nvrtc *out, kw_error *err)
{
    const char *missing = NULL;
    Dl_info info;

#define KW_BIND(function) bind(library, #function, (void *)&out->function, &missing);
    KW_NVRTC_FUNCTIONS(KW_BIND)
#undef KW_BIND
    if (!out->nvrtcVersion || out->nvrtcVersion(&out->major, &out->minor) != NVRTC_SUCCESS)
        return kw_fail(err, KW_ERROR_COMPILE, "%s is not NVRTC", name);
    if (!dladdr(dlsym(library, "nvrtcVersion"), &info) || !realpath(info.dli_fname, out->path))
        snprintf(out->path, sizeof out->path, "%s", name);
    if (100 * out->major + out->minor < 100 * LEAST_MAJOR + LEAST_MINOR)
        return kw_fail(err, KW_ERROR_COMPILE, "NVRTC %d.%d (%s) is older than %d.%d", out->major, out->minor, out->path,
                       LEAST_MAJOR, LEAST_MINOR);
    if (missing)
        return kw_fail(err, KW_ERROR_COMPILE, "NVRTC %d.%d (%s) has no %s", out->major, out->minor, out->path, missing);
    if (out->nvrtcGetNumSupportedArchs(&out->sm_count) != NVRTC_SUCCESS || out->sm_count > KW_NVRTC_MAX_ARCHS ||
        out->nvrtcGetSupportedArchs(out->sms) != NVRTC_SUCCESS)
        return kw_fail(err, KW_ERROR_COMPILE, "NVRTC %d.%d (%s) does not list its architectures", out->major,
                       out->minor, out->path);
    return KW_OK;
}

kw_status kw_nvrtc_open(const char *name, const kw_text *folders, kw_nvrtc *out, kw_error *err)
{
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

    *out = (kw_nvrtc){0};
    if (!library)
        return kw_fail(err, KW_ERROR_NOT_FOUND, "%s", dlerror());
    kw_status status = examine(library, name, out, err);
    if (status == KW_OK)
        adopt_neighbours(out, folders);
    else
        dlclose(library);
    return status;
}
