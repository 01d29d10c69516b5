#include "generator/embedded.h"

#include <stdio.h>
#include <string.h>

const kw_embedded *kw_embedded_find(const char *folder, const char *name, const char *suffix)
{
    size_t folder_length = strlen(folder), name_length = strlen(name);

    for (size_t i = 0; i < kw_embedded_count; i++) {
        const char *path = kw_embedded_files[i].path;
        if (strncmp(path, folder, folder_length) == 0 && strncmp(path + folder_length, name, name_length) == 0 &&
            strcmp(path + folder_length + name_length, suffix) == 0)
            return &kw_embedded_files[i];
    }
    return NULL;
}

void kw_embedded_list(const char *folder, kw_built_in *out)
{
    out->count = 0;
    for (size_t i = 0; i < kw_embedded_count && out->count < KW_MAX_BUILT_IN; i++) {
        if (strncmp(kw_embedded_files[i].path, folder, strlen(folder)) != 0)
            continue;
        const char *name = kw_embedded_files[i].path + strlen(folder);
        int length = (int)strcspn(name, "./");
        if (strcmp(name + length, ".lua") != 0)
            continue;
        snprintf(out->storage[out->count], sizeof out->storage[0], "%.*s", length, name);
        out->names[out->count] = out->storage[out->count];
        out->count++;
    }
}
