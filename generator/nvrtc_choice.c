#include "generator/nvrtc_choice.h"

#include "core/fork.h"
#include "core/target.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WAY_OUT                                                                                                        \
    "install a CUDA toolkit or the Python package nvidia-cuda-nvrtc (nvidia-cuda-nvrtc-cu12 with a driver for CUDA "   \
    "12), or set KERNWRIGHT_NVRTC to the path of libnvrtc.so"

typedef struct copy {
    kw_nvrtc nvrtc;
    struct copy *next;
} copy;

/* A GPU can take any code that it runs; a named architecture takes only itself. */
typedef struct demand {
    int sm;
    bool is_gpu;
    bool heeds_driver;
} demand;

/* The places are listed once, and each library is opened only when those before it will not do. */
static struct {
    pthread_mutex_t lock;
    bool is_listed, is_named;
    bool serves_gpu;
    int driver_version; /* such as 12040; 0 with no driver */
    kw_text folders;    /* in these two, each is followed by a zero byte */
    kw_text libraries;
    size_t next_library;
    copy *copies;     /* those that opened, in order */
    kw_text refusals; /* why the others did not */
} search = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Asking does not start CUDA, so a process may still fork and use the GPU in the child. */
static int read_driver_version(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    void *symbol = library ? dlsym(library, "cuDriverGetVersion") : NULL;
    int (*get_version)(int *), version;

    memcpy((void *)&get_version, (void *)&symbol, sizeof symbol);
    return symbol && get_version(&version) == 0 ? version : 0;
}

/* With no folder, the loader looks for the names on its own path. */
static void list_names(const char *folder, int length, const char *below)
{
    for (int major = 13; major >= 12; major--)
        kw_text_printf(&search.libraries, "%.*s%s%slibnvrtc.so.%d%c", length, folder, below, length ? "/" : "", major,
                       '\0');
}

static void list_folder(const char *folder, int length, const char *below)
{
    if (length == 0)
        return;
    kw_text_printf(&search.folders, "%.*s%s%c", length, folder, below, '\0');
    list_names(folder, length, below);
}

/* `folders` has colons between them, and may be NULL. */
static void list_folders(const char *folders, const char *below)
{
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");
        list_folder(folders, (int)length, below);
        folders += length + (folders[length] == ':');
    }
}

static void list_places(void)
{
    const char *named = getenv("KERNWRIGHT_NVRTC");
    glob_t toolkits = {0};

    list_folders(getenv("KERNWRIGHT_NVRTC_PATH"), "");
    list_names("", 0, "");
    list_folders(getenv("LD_LIBRARY_PATH"), ""); /* the loader stops at a name's first copy, or at one already loaded */
    list_folders(getenv("CUDA_HOME"), "/lib64");
    list_folders(getenv("CUDA_HOME"), "/lib");
    list_folders(KW_BUILT_WITH_NVRTC, "");
    list_folders("/usr/local/cuda", "/lib64");
    glob("/usr/local/cuda-*", 0, NULL, &toolkits);
    for (size_t i = toolkits.gl_pathc; i-- > 0;)
        list_folders(toolkits.gl_pathv[i], "/lib64");
    globfree(&toolkits);

    search.is_named = named && *named;
    if (search.is_named) {
        kw_text_free(&search.libraries);
        kw_text_append(&search.libraries, named, strlen(named) + 1);
    }
    search.driver_version = read_driver_version();
    search.is_listed = true;
}

static void add_reason(kw_text *reasons, const char *reason)
{
    if (!strstr(kw_text_string(reasons), reason)) /* one library can be reached by several paths */
        kw_text_printf(reasons, "%s; ", reason);
}

/* The next library that opens, or NULL. */
static copy *open_next(void)
{
    copy *opened = calloc(1, sizeof *opened);
    kw_error why;

    while (opened && search.next_library < search.libraries.size) {
        const char *name = search.libraries.data + search.next_library;
        search.next_library += strlen(name) + 1;
        kw_status status = kw_nvrtc_open(name, &search.folders, &opened->nvrtc, &why);
        if (status == KW_OK)
            return opened;
        if (status != KW_ERROR_NOT_FOUND || search.is_named)
            add_reason(&search.refusals, why.message);
    }
    free(opened);
    return NULL;
}

/* The highest compute capability that it knows and that meets the demand, or 0. */
static int best_sm(const kw_nvrtc *nvrtc, demand wanted)
{
    int best = 0;

    for (const int *sm = nvrtc->sms; sm < nvrtc->sms + nvrtc->sm_count; sm++)
        if (*sm > best && (wanted.is_gpu ? kw_target_runs_plain(wanted.sm, *sm) : *sm == wanted.sm))
            best = *sm;
    return best;
}

/* A driver loads the cubins of any NVRTC of its own major version, even of a later minor one. */
static kw_status check(const kw_nvrtc *nvrtc, demand wanted, kw_error *err)
{
    const int driver = search.driver_version;

    if (wanted.heeds_driver && driver && nvrtc->major > driver / 1000)
        return kw_fail(err, KW_ERROR_COMPILE, "NVRTC %d.%d (%s) is newer than the driver, which is for CUDA %d.%d",
                       nvrtc->major, nvrtc->minor, nvrtc->path, driver / 1000, driver % 1000 / 10);
    if (!best_sm(nvrtc, wanted))
        return kw_fail(err, KW_ERROR_COMPILE, "NVRTC %d.%d (%s) does not compile for sm_%d", nvrtc->major, nvrtc->minor,
                       nvrtc->path, wanted.sm);
    return KW_OK;
}

static const kw_nvrtc *find(demand wanted)
{
    for (copy **link = &search.copies;; link = &(*link)->next) {
        if (!*link)
            *link = open_next();
        if (!*link)
            return NULL;
        if (check(&(*link)->nvrtc, wanted, NULL) == KW_OK)
            return &(*link)->nvrtc;
    }
}

static kw_status report_failure(demand wanted, kw_error *err)
{
    kw_text reasons = {0};
    kw_error why;

    for (const copy *it = search.copies; it; it = it->next)
        if (check(&it->nvrtc, wanted, &why) != KW_OK)
            add_reason(&reasons, why.message);
    kw_text_printf(&reasons, "%s", kw_text_string(&search.refusals));
    if (search.is_named)
        kw_error_set(err, KW_ERROR_COMPILE, "cannot %s KERNWRIGHT_NVRTC: %sname another library, or unset it",
                     search.copies ? "use" : "load", kw_text_string(&reasons));
    else
        kw_error_set(err, KW_ERROR_COMPILE, "cannot find NVRTC 12.4 or later%s%.1500s" WAY_OUT,
                     reasons.size ? " that will do: " : "; ", kw_text_string(&reasons));
    kw_text_free(&reasons);
    return KW_ERROR_COMPILE;
}

static kw_status choose(demand wanted, const kw_nvrtc **out, kw_error *err)
{
    kw_fork_hold();
    pthread_mutex_lock(&search.lock);
    if (!search.is_listed)
        list_places();
    search.serves_gpu |= wanted.is_gpu;
    *out = find(wanted);
    if (!*out && !search.serves_gpu) {
        wanted.heeds_driver = false;
        *out = find(wanted);
    }
    kw_status status = *out ? KW_OK : report_failure(wanted, err);
    pthread_mutex_unlock(&search.lock);
    kw_fork_release();
    return status;
}

kw_status kw_nvrtc_for_arch(const char *arch, const kw_nvrtc **out, kw_error *err)
{
    return choose((demand){.sm = kw_target_sm(arch), .heeds_driver = true}, out, err);
}

kw_status kw_nvrtc_arch_for_gpu(int sm, char arch[16], kw_error *err)
{
    const demand wanted = {.sm = sm, .is_gpu = true, .heeds_driver = true};
    const kw_nvrtc *nvrtc;

    KW_TRY(choose(wanted, &nvrtc, err));
    int best = best_sm(nvrtc, wanted);
    if (best == sm)
        kw_target_name(sm, arch);
    else
        snprintf(arch, 16, "sm_%d", best);
    return KW_OK;
}
