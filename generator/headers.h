/* A script's `include` folders, and the headers in them that its templates can reach. The compiler reads those itself.
 */
#ifndef KW_GENERATOR_HEADERS_H
#define KW_GENERATOR_HEADERS_H

#include "core/hash.h"
#include "core/text.h"

#include <limits.h>
#include <stdatomic.h>

enum {
    KW_MAX_INCLUDE_FOLDERS = 16,
    KW_MAX_HEADERS = 20000, /* entries of folders that are looked at, too */
    KW_MAX_HEADER_BYTES = 64 << 20
};

typedef struct kw_header {
    char *path;
    kw_hash hash;
} kw_header;

/* It does not change once the script has loaded, and a compile that is under way keeps it alive. */
typedef struct kw_headers {
    atomic_int holders;
    int folder_count;
    char *folders[KW_MAX_INCLUDE_FOLDERS]; /* with no links in them */
    size_t count;
    kw_header *files;
    kw_hash hash; /* of what the headers hold and how they are named, but not of where the folders are */
} kw_headers;

/* With no folders yet, or NULL when memory runs out. */
kw_headers *kw_headers_create(void);

/* These two, and the two that look for a file, take NULL for no folders. */
kw_headers *kw_headers_hold(kw_headers *headers);
void kw_headers_release(kw_headers *headers);

/* `base` ends in a slash or is empty, and is where a relative `name` starts. */
kw_status kw_headers_add_folder(kw_headers *headers, const char *base, const char *name, kw_error *err);

/* Whether `#include <name>` finds a file in the folders, and which. */
bool kw_headers_find(const kw_headers *headers, const char *name, char path[PATH_MAX]);

/* Whether `#include <name>` finds the file at `path`, for some name. */
bool kw_headers_name(const kw_headers *headers, const char *path, char name[PATH_MAX]);

/*
 * Counts every header that `text` includes from the folders, directly or not, in any branch of an #if. Where a name is
 * computed, or with `is_opaque`, any header could be meant, and so all of them count.
 */
kw_status kw_headers_follow(kw_headers *headers, const char *text, bool is_opaque, kw_error *err);

/* Fails if a header is no longer what was counted, so that no cubin is stored under another's identity. */
kw_status kw_headers_check_unchanged(const kw_headers *headers, kw_error *err);

#endif
