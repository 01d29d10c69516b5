/* NVRTC behind a cache of its results in the folder $NVRTC_CACHE, since most tests compile the same few variants.
 *
 * The harness names this library in KERNWRIGHT_NVRTC. It depends on the real one, so dlsym finds there whatever is not
 * defined here, and the product sees the real version, folder and headers. Every function that takes a program must be
 * defined here. A result is keyed by the real library, the source, its name, the name expressions and the options. */
#include <dlfcn.h>
#include <limits.h>
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum {
    LOG,
    PTX,
    CUBIN,
    SYMBOLS, /* one for each name expression, each followed by a zero byte */
    PARTS,
    MOST_NAMES = 1024
};

/* A file of the cache is this, and then the parts. */
typedef struct summary {
    size_t result;
    size_t sizes[PARTS];
} summary;

typedef struct program {
    nvrtcProgram real;
    XXH128_hash_t key;
    bool repeatable;
    summary summary;
    char *parts[PARTS];
    int name_count;
    char *names[MOST_NAMES];
} program;

static void add_bytes(XXH128_hash_t *key, const void *bytes, size_t size)
{
    XXH128_hash_t both[] = {*key, XXH3_128bits(bytes, size)};

    *key = XXH3_128bits(both, sizeof both);
}

static void add_library(XXH128_hash_t *key)
{
    struct stat file;
    Dl_info info;

    if (!dladdr((void *)REAL(nvrtcVersion), &info) || stat(info.dli_fname, &file) != 0)
        abort();
    add_bytes(key, &file.st_ino, sizeof file.st_ino);
    add_bytes(key, &file.st_size, sizeof file.st_size);
    add_bytes(key, &file.st_mtim, sizeof file.st_mtim);
}

/* The key cannot cover other files or the clock, so a compile that may read them is never cached. */
static void add_text(program *self, const char *text)
{
    static const char *const marks[] = {"__has_include", "__DATE__", "__TIME", "pre-include", "-pch"};

    add_bytes(&self->key, text, strlen(text));
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (strstr(text, marks[i]))
            self->repeatable = false;
    for (const char *at = text; (at = strchr(at, '#')); at++)
        if (strncmp(at + 1 + strspn(at + 1, " \t"), "include", strlen("include")) == 0)
            self->repeatable = false;
    if (strncmp(text, "-include", strlen("-include")) == 0)
        self->repeatable = false;
}

static char *make_room(program *self, int part)
{
    free(self->parts[part]);
    self->parts[part] = malloc(self->summary.sizes[part] + 1);
    if (!self->parts[part])
        abort();
    return self->parts[part];
}

static bool load(program *self, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;

    bool whole = fread(&self->summary, sizeof self->summary, 1, file) == 1;
    for (int i = 0; whole && i < PARTS; i++)
        whole = fread(make_room(self, i), 1, self->summary.sizes[i], file) == self->summary.sizes[i];
    fclose(file);
    return whole;
}

/* Tests run side by side, and some are killed, so a file gets its name only when it is whole. */
static void store(const program *self, const char *path)
{
    char temporary[PATH_MAX + 16];

    snprintf(temporary, sizeof temporary, "%s.%d", path, (int)gettid());
    FILE *file = fopen(temporary, "we");
    if (!file)
        return;
    bool whole = fwrite(&self->summary, sizeof self->summary, 1, file) == 1;
    for (int i = 0; whole && i < PARTS; i++)
        whole = fwrite(self->parts[i], 1, self->summary.sizes[i], file) == self->summary.sizes[i];
    if (fclose(file) != 0 || !whole || rename(temporary, path) != 0)
        unlink(temporary);
}

static void fetch(program *self, int part, __typeof__(nvrtcGetPTXSize) *get_size, __typeof__(nvrtcGetPTX) *get)
{
    size_t *size = &self->summary.sizes[part];

    if (get_size(self->real, size) != NVRTC_SUCCESS)
        *size = 0;
    char *room = make_room(self, part);
    if (*size > 0)
        get(self->real, room);
}

static void fetch_symbols(program *self)
{
    free(self->parts[SYMBOLS]);
    FILE *all = open_memstream(&self->parts[SYMBOLS], &self->summary.sizes[SYMBOLS]);

    for (int i = 0; i < self->name_count; i++) {
        const char *symbol = "";
        if (self->summary.result == NVRTC_SUCCESS)
            REAL(nvrtcGetLoweredName)(self->real, self->names[i], &symbol);
        fwrite(symbol, 1, strlen(symbol) + 1, all);
    }
    fclose(all);
}

static void compile(program *self, int count, const char *const *options)
{
    self->summary.result = REAL(nvrtcCompileProgram)(self->real, count, options);
    fetch(self, LOG, REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog));
    fetch(self, PTX, REAL(nvrtcGetPTXSize), REAL(nvrtcGetPTX));
    fetch(self, CUBIN, REAL(nvrtcGetCUBINSize), REAL(nvrtcGetCUBIN));
    fetch_symbols(self);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *prog, const char *src, const char *name, int numHeaders,
                               const char *const *headers, const char *const *includeNames)
{
    program *self = calloc(1, sizeof *self);
    if (!self)
        return NVRTC_ERROR_OUT_OF_MEMORY;

    nvrtcResult result = REAL(nvrtcCreateProgram)(&self->real, src, name, numHeaders, headers, includeNames);
    if (result != NVRTC_SUCCESS) {
        free(self);
        return result;
    }
    self->repeatable = true;
    self->key.low64 = PARTS;
    add_library(&self->key);
    add_text(self, src);
    add_text(self, name ? name : "");
    *prog = (nvrtcProgram)self;
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcAddNameExpression(nvrtcProgram prog, const char *const name_expression)
{
    program *self = (program *)prog;

    if (self->name_count == MOST_NAMES)
        abort();
    self->names[self->name_count++] = strdup(name_expression);
    add_text(self, name_expression);
    return REAL(nvrtcAddNameExpression)(self->real, name_expression);
}

nvrtcResult nvrtcGetLoweredName(nvrtcProgram prog, const char *const name_expression, const char **lowered_name)
{
    const program *self = (program *)prog;

    *lowered_name = self->parts[SYMBOLS];
    for (int i = 0; i < self->name_count; i++, *lowered_name += strlen(*lowered_name) + 1)
        if (strcmp(self->names[i], name_expression) == 0 && **lowered_name)
            return NVRTC_SUCCESS;
    return NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
}

/* With NVRTC_COUNT=FILE, each compile adds a byte to the file, and then waits for as long as FILE.hold exists. */
static void count_and_hold(void)
{
    const char *count = getenv("NVRTC_COUNT");
    FILE *file = count ? fopen(count, "ae") : NULL;
    char hold[PATH_MAX];

    if (!file)
        return;
    fputc('.', file);
    fclose(file);
    snprintf(hold, sizeof hold, "%s.hold", count);
    while (access(hold, F_OK) == 0)
        usleep(2000);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char *const *options)
{
    program *self = (program *)prog;
    const char *folder = getenv("NVRTC_CACHE");
    char path[PATH_MAX];

    count_and_hold();
    for (int i = 0; i < numOptions; i++)
        add_text(self, options[i]);
    if (!folder || !self->repeatable) {
        compile(self, numOptions, options);
        return (nvrtcResult)self->summary.result;
    }
    snprintf(path, sizeof path, "%s/%016llx%016llx", folder, (unsigned long long)self->key.high64,
             (unsigned long long)self->key.low64);
    if (!load(self, path)) {
        compile(self, numOptions, options);
        if (self->summary.result == NVRTC_SUCCESS) /* a failure may be the machine's, such as a limit on memory */
            store(self, path);
    }
    return (nvrtcResult)self->summary.result;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *prog)
{
    program *self = (program *)*prog;
    nvrtcResult result = REAL(nvrtcDestroyProgram)(&self->real);

    for (int i = 0; i < PARTS; i++)
        free(self->parts[i]);
    for (int i = 0; i < self->name_count; i++)
        free(self->names[i]);
    free(self);
    *prog = NULL;
    return result;
}

#define GETTERS(name, part)                                                                                            \
    nvrtcResult nvrtcGet##name##Size(nvrtcProgram prog, size_t *size)                                                  \
    {                                                                                                                  \
        *size = ((program *)prog)->summary.sizes[part];                                                                \
        return NVRTC_SUCCESS;                                                                                          \
    }                                                                                                                  \
    nvrtcResult nvrtcGet##name(nvrtcProgram prog, char *bytes)                                                         \
    {                                                                                                                  \
        memcpy(bytes, ((program *)prog)->parts[part], ((program *)prog)->summary.sizes[part]);                         \
        return NVRTC_SUCCESS;                                                                                          \
    }
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
GETTERS(ProgramLog, LOG)
GETTERS(PTX, PTX)
GETTERS(CUBIN, CUBIN)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
