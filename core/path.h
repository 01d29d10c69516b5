/* The names of files. */
#ifndef KW_CORE_PATH_H
#define KW_CORE_PATH_H

#include <stdbool.h>

/* In any letter case. */
bool kw_path_has_suffix(const char *path, const char *suffix);

/* Makes each folder that a slash in `path` ends. One that cannot be made shows when it is used. */
void kw_path_make_folders(char *path);

/* Whether both name one existing file, through any links. */
bool kw_path_is_same_file(const char *a, const char *b);

#endif
