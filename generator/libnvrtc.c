#include "generator/libnvrtc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LEAST_MAJOR = 12,
    LEAST_MINOR = 4,
    NO_MATCH = INT_MAX
};

/* CUDA_VERSION as the folder's cuda.h has it, such as 12080, or 0. */
static long read_headers_version(const char *folder)
{
    static const char definition[] = "#define CUDA_VERSION ";
    char path[PATH_MAX + 16], line[256];
    long version = 0;

    snprintf(path, sizeof path, "%s/cuda.h", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    while (!version && fgets(line, sizeof line, file))
        if (strncmp(line, definition, strlen(definition)) == 0)
            version = strtol(line + strlen(definition), NULL, 10);
    fclose(file);
    return version;
}

/* Lower is better. Newer headers may use instructions that this NVRTC lacks, so any older ones come before them. */
static int rank_headers(const kw_nvrtc *nvrtc, const char *folder)
{
    char path[PATH_MAX + 16];

    snprintf(path, sizeof path, "%s/cuda_bf16.h", folder);
    long version = access(path, R_OK) == 0 ? read_headers_version(folder) : 0;
    if (version / 1000 != nvrtc->major)
        return NO_MATCH;
    int minor = (int)(version % 1000 / 10);
    return minor <= nvrtc->minor ? nvrtc->minor - minor : minor;
}

/* The layouts are a toolkit's, that of the Python packages for CUDA 12, and a distribution's. */
static void look_for_headers(kw_nvrtc *nvrtc, const char *library_folder, int *best_rank)
{
    static const char *const includes[] = {"../include", "../../cuda_runtime/include", "../../include"};
    char folder[PATH_MAX];

    for (size_t i = 0; *best_rank > 0 && i < KW_COUNT(includes); i++) {
        if (snprintf(folder, sizeof folder, "%s/%s", library_folder, includes[i]) >= (int)sizeof folder)
            continue;
        int rank = rank_headers(nvrtc, folder);
        if (rank < *best_rank && realpath(folder, nvrtc->headers))
            *best_rank = rank;
    }
}

static void adopt_neighbours(kw_nvrtc *nvrtc, const kw_text *folders)
{
    char own[PATH_MAX], builtins[PATH_MAX + 64];
    int best_rank = NO_MATCH;

    const char *slash = strrchr(nvrtc->path, '/');
    snprintf(own, sizeof own, "%.*s", slash ? (int)(slash - nvrtc->path) : 0, nvrtc->path);

    /* NVRTC opens its builtins by name, and a folder of Python packages is not on the loader's path. */
    snprintf(builtins, sizeof builtins, "%s/libnvrtc-builtins.so.%d.%d", own, nvrtc->major, nvrtc->minor);
    (void)dlopen(builtins, RTLD_NOW | RTLD_LOCAL);

    look_for_headers(nvrtc, own, &best_rank);
    for (size_t at = 0; at < folders->size; at += strlen(folders->data + at) + 1)
        look_for_headers(nvrtc, folders->data + at, &best_rank);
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
