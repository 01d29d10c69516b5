#include "generator/toolkit_headers.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OTHER_MAJOR = 1000,
    NO_MATCH = INT_MAX
};

typedef struct part {
    const char *package; /* nvidia-cuda-PACKAGE */
    const char *package_for_12;
    const char *below;  /* a folder inside the include folder that is searched too, where there is one */
    const char *marker; /* one of its headers */
    bool spans_majors;
} part;

static const part parts[] = {
    {"runtime", "runtime", "", "cuda_bf16.h", false},
    {"cccl", "cccl", "/cccl", "cuda/std/type_traits", true},
    {"crt", "nvcc", "/crt", "mma.h", false},
};

typedef struct search {
    int major, minor;
    const part *part;
    int best_rank;
    char best[PATH_MAX];
} search;

static bool has_file(const char *folder, const char *below, const char *name)
{
    char path[PATH_MAX + 64];

    snprintf(path, sizeof path, "%s%s/%s", folder, below, name);
    return access(path, R_OK) == 0;
}

/* CUDA_VERSION as this cuda.h has it, such as 12080, or 0. */
static long read_version(const char *folder, const char *header)
{
    static const char definition[] = "#define CUDA_VERSION ";
    char path[PATH_MAX + 64], line[256];
    long version = 0;

    snprintf(path, sizeof path, "%s/%s", folder, header);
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
static int rank_folder(const search *s, const char *folder)
{
    const part *wanted = s->part;

    if (!has_file(folder, wanted->below, wanted->marker) &&
        !(wanted->spans_majors && has_file(folder, "", wanted->marker)))
        return NO_MATCH;
    long version = read_version(folder, "cuda.h");
    if (!version)
        version = read_version(folder, "../../cuda_runtime/include/cuda.h");
    if (version / 1000 != s->major)
        return wanted->spans_majors ? OTHER_MAJOR : NO_MATCH;
    int minor = (int)(version % 1000 / 10);
    return minor <= s->minor ? s->minor - minor : minor;
}

/* The layouts are a toolkit's, that of the Python packages for CUDA 12, and a distribution's. */
static void look_beside(search *s, const char *library_folder)
{
    char packaged[64], folder[PATH_MAX];
    const char *includes[] = {"../include", packaged, "../../include"};

    snprintf(packaged, sizeof packaged, "../../cuda_%s/include", s->part->package_for_12);
    for (size_t i = 0; s->best_rank > 0 && i < KW_COUNT(includes); i++) {
        if (snprintf(folder, sizeof folder, "%s/%s", library_folder, includes[i]) >= (int)sizeof folder)
            continue;
        int rank = rank_folder(s, folder);
        if (rank < s->best_rank && realpath(folder, s->best))
            s->best_rank = rank;
    }
}

static void add_folder(kw_text *folders, const char *folder, const char *below)
{
    char path[PATH_MAX + 16];

    snprintf(path, sizeof path, "%s%s", folder, below);
    for (size_t at = 0; at < folders->size; at += strlen(folders->data + at) + 1)
        if (strcmp(folders->data + at, path) == 0)
            return;
    if (access(path, R_OK) == 0)
        kw_text_append(folders, path, strlen(path) + 1);
}

kw_toolkit_headers kw_toolkit_headers_find(int major, int minor, const kw_text *libraries)
{
    kw_toolkit_headers found = {0};

    for (const part *wanted = parts; wanted < parts + KW_COUNT(parts); wanted++) {
        search s = {major, minor, wanted, NO_MATCH, ""};
        for (size_t at = 0; at < libraries->size; at += strlen(libraries->data + at) + 1)
            look_beside(&s, libraries->data + at);
        if (s.best_rank == NO_MATCH) {
            kw_text_printf(&found.missing, " nvidia-cuda-%s%s", major == 12 ? wanted->package_for_12 : wanted->package,
                           major == 12 ? "-cu12" : "");
            continue;
        }
        if (!wanted->spans_majors || !has_file(s.best, wanted->below, wanted->marker))
            add_folder(&found.folders, s.best, "");
        add_folder(&found.folders, s.best, wanted->below);
    }
    return found;
}
