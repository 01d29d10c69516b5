/* A kernel's script, modules, templates and headers, read once so that its revision describes what is generated. */
#ifndef KW_GENERATOR_SOURCES_H
#define KW_GENERATOR_SOURCES_H

#include "generator/headers.h"

enum {
    KW_MAX_SOURCES = 128,
    KW_MAX_SOURCE_BYTES = 1 << 20
};

typedef struct kw_source {
    char *name;    /* for messages and #line: relative to the script, so that hashes do not depend on where it lives */
    bool built_in; /* found among the built-in templates, not beside the script */
    kw_text text;
} kw_source;

typedef struct kw_sources {
    char *folder; /* the script's, with its last slash; NULL for a built-in script */
    int count;
    kw_source files[KW_MAX_SOURCES]; /* the script first */
    kw_headers *headers;             /* NULL with no include folders */
} kw_sources;

/* Whether KERNEL names a script's file rather than a built-in kernel. */
bool kw_sources_is_path(const char *kernel);

/* Reads the script. Free `out` after a failure too. */
kw_status kw_sources_open(const char *kernel, kw_sources *out, kw_error *err);
void kw_sources_free(kw_sources *sources);

/* Reads a template and every header that it includes in quotes. `place` is where the script names it. */
kw_status kw_sources_add_template(kw_sources *sources, const char *name, const char *place, const kw_source **out,
                                  kw_error *err);

/* Counts the headers that the compiler will read from the include folders. Call it once, after the last template. */
kw_status kw_sources_follow_headers(kw_sources *sources, kw_error *err);

/* Reads the Lua file `name`, whose path starts from the script's folder. */
kw_status kw_sources_add_module(kw_sources *sources, const char *name, const kw_source **out, kw_error *err);

/* The header that this line of `from` includes, or NULL when it includes none, or one left to the compiler. */
const kw_source *kw_sources_included(const kw_sources *sources, const kw_source *from, const char *line);

bool kw_sources_is_lua(const kw_sources *sources, const kw_source *file);

kw_hash kw_sources_hash(const kw_sources *sources);

#endif
