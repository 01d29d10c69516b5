#include "generator/invocation.h"

#include "generator/directive.h"
#include "generator/embedded.h"

#include <stdlib.h>
#include <string.h>

#define FROM_LIBCUDACXX(name) "#pragma once\n#include <cuda/std/" name ">\n"
#define IN_STD(name) FROM_LIBCUDACXX(name) "namespace std { using namespace ::cuda::std; }\n"
#define OFFSETOF "#ifndef offsetof\n#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))\n#endif\n"

/*
 * NVRTC has no host library. It declares printf, assert, malloc, memcpy, size_t and the maths functions itself, and
 * libcu++ has the rest of what device code takes from these headers.
 */
static const struct {
    const char *name;
    const char *text; /* or NULL, for */
    const char *file; /* one in templates/host/ */
} host_headers[] = {
    {"assert.h", .text = ""},
    {"stdbool.h", .text = ""},
    {"stddef.h", .text = OFFSETOF},
    {"stdio.h", .text = ""},
    {"stdlib.h", .text = ""},
    {"string.h", .text = ""},
    {"cassert", .text = ""},
    {"cstdio", .text = "namespace std { using ::size_t; using ::printf; }\n"},
    {"cstdlib", .text = "namespace std { using ::size_t; using ::malloc; using ::free; }\n"},
    {"cstring", .text = "namespace std { using ::size_t; using ::memcpy; using ::memset; }\n"},
    {"float.h", .file = "float.h"},
    {"cfloat", .file = "float.h"},
    {"math.h", .file = "math.h"},
    {"algorithm", .file = "algorithm.cuh"},
    {"cub/cub.cuh", .file = "cub.cuh"},
    {"stdint.h", .text = FROM_LIBCUDACXX("cstdint")},
    {"limits.h", .text = FROM_LIBCUDACXX("climits")},
    {"climits", .text = FROM_LIBCUDACXX("climits")},
    {"cmath", .file = "cmath.cuh"},
    {"array", .text = IN_STD("array")},
    {"cstddef", .text = IN_STD("cstddef") OFFSETOF},
    {"cstdint", .text = IN_STD("cstdint")},
    {"limits", .text = IN_STD("limits")},
    {"type_traits", .text = IN_STD("type_traits")},
    {"utility", .text = IN_STD("utility")},
};

static bool includes_headers(const kw_unit *unit)
{
    for (const char *at = kw_text_string(&unit->source); (at = strchr(at, '#')); at++)
        if (kw_directive(at, "include"))
            return true;
    return false;
}

static bool has_option(const kw_unit *unit, const char *prefix)
{
    const json_t *word;
    size_t i;

    json_array_foreach (unit->options, i, word)
        if (strncmp(json_string_value(word), prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static void add_counted_options(const kw_unit *unit, json_t *options)
{
    if (!has_option(unit, "--std") && !has_option(unit, "-std"))
        json_array_append_new(options, json_string("--std=c++17"));
    /* Headers must find those beside them, and many declare functions that have no __device__. */
    json_array_append_new(options, json_string(includes_headers(unit) ? "-default-device" : "--no-source-include"));
    json_array_append_new(options, json_string("--ptxas-options=-v"));
    json_array_extend(options, unit->options);
}

void kw_invocation_append_identity(kw_text *text, const kw_unit *unit)
{
    json_t *options = json_array(), *word;
    size_t i;

    add_counted_options(unit, options);
    json_array_foreach (options, i, word)
        kw_text_printf(text, "%s%s ", json_string_value(word), strchr(json_string_value(word), ' ') ? "\n" : "");
    text->failed |= !options;
    json_decref(options);
}

nvrtcResult kw_invocation_create(const kw_nvrtc *nvrtc, const kw_unit *unit, nvrtcProgram *out)
{
    size_t most = KW_COUNT(host_headers) + json_object_size(unit->header_copies);
    const char **names = (const char **)calloc(2 * most, sizeof *names), *copy_name;
    const json_t *copy;
    char own[PATH_MAX];
    int count = 0;

    if (!names)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    const char **texts = names + most;
    json_object_foreach (unit->header_copies, copy_name, copy) {
        names[count] = copy_name;
        texts[count++] = json_string_value(copy);
    }
    for (size_t i = 0; i < KW_COUNT(host_headers); i++) {
        if (kw_headers_find(unit->headers, host_headers[i].name, own))
            continue;
        names[count] = host_headers[i].name;
        texts[count++] = host_headers[i].text ? host_headers[i].text
                                              : kw_embedded_find("templates/host/", host_headers[i].file, "")->text;
    }
    /* NVRTC looks beside the program too. A folder that does not exist keeps it out of the current one. */
    const char *name = includes_headers(unit) ? "/nonexistent/kernel.cu" : "kernel.cu";
    nvrtcResult result = nvrtc->nvrtcCreateProgram(out, kw_text_string(&unit->source), name, count, texts, names);
    free((void *)names);
    return result;
}

static void add_folder(json_t *options, const char *folder)
{
    kw_text option = {0};

    kw_text_printf(&option, "-I%s", folder);
    json_array_append_new(options, json_string_nocheck(option.data)); /* a path need not be UTF-8 */
    kw_text_free(&option);
}

nvrtcResult kw_invocation_compile(const kw_nvrtc *nvrtc, const kw_unit *unit, nvrtcProgram program)
{
    json_t *options = json_array();

    json_array_append_new(options, json_sprintf("--gpu-architecture=%s", unit->arch));
    if (nvrtc->major * 100 + nvrtc->minor >= 1209) /* its own cache starts CUDA, and a hit drops ptxas's report */
        json_array_append_new(options, json_string("--no-cache"));
    for (int i = 0; unit->headers && i < unit->headers->folder_count; i++)
        add_folder(options, unit->headers->folders[i]);
    for (const char *folder = nvrtc->headers.folders.data; folder && *folder; folder += strlen(folder) + 1)
        add_folder(options, folder);
    add_counted_options(unit, options); /* last, so that one which lacks its value cannot take another for it */

    size_t count = json_array_size(options);
    const char **words = (const char **)calloc(count + 1, sizeof *words);
    for (size_t i = 0; words && i < count; i++)
        words[i] = json_string_value(json_array_get(options, i));
    nvrtcResult result = words ? nvrtc->nvrtcCompileProgram(program, (int)count, words) : NVRTC_ERROR_OUT_OF_MEMORY;
    free((void *)words);
    json_decref(options);
    return result;
}
