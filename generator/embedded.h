/* The scripts, templates and shipped winners that the build puts inside the binaries (cmake/Embed.cmake). */
#ifndef KW_GENERATOR_EMBEDDED_H
#define KW_GENERATOR_EMBEDDED_H

#include <stddef.h>

typedef struct kw_embedded {
    const char *path; /* from the project's root */
    const char *text; /* followed by a zero byte */
    size_t size;
} kw_embedded;

extern const kw_embedded kw_embedded_files[];
extern const size_t kw_embedded_count;

/* The file at `folder` + `name` + `suffix`, or NULL. */
const kw_embedded *kw_embedded_find(const char *folder, const char *name, const char *suffix);

enum {
    KW_MAX_BUILT_IN = 64
};

/* The Lua files directly in one folder, without their suffix. */
typedef struct kw_built_in {
    int count;
    const char *names[KW_MAX_BUILT_IN];
    char storage[KW_MAX_BUILT_IN][64];
} kw_built_in;

void kw_embedded_list(const char *folder, kw_built_in *out);

#endif
