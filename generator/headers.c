#include "generator/headers.h"

#include "core/json.h"
#include "core/path.h"
#include "generator/directive.h"

#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

kw_status kw_headers_add_folder(kw_headers *headers, const char *base, const char *name, kw_error *err)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%s%s/", *name == '/' ? "" : base, name);
    char *folder = realpath(path, NULL);
    if (!folder)
        return kw_fail(err, KW_ERROR_SCRIPT, "cannot use the include folder \"%.300s\" (%.600s): %s", name, path,
                       strerror(errno));
    headers->folders[headers->folder_count++] = folder;
    return KW_OK;
}

static bool join(const char *folder, const char *name, char path[PATH_MAX], struct stat *file)
{
    int length = *name == '/' ? snprintf(path, PATH_MAX, "%s", name) : snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return length < PATH_MAX && stat(path, file) == 0 && S_ISREG(file->st_mode);
}

bool kw_headers_find(const kw_headers *headers, const char *name, char path[PATH_MAX])
{
    struct stat file;

    for (int i = 0; headers && i < headers->folder_count; i++)
        if (join(headers->folders[i], name, path, &file))
            return true;
    return false;
}

bool kw_headers_name(const kw_headers *headers, const char *path, char name[PATH_MAX])
{
    char real[PATH_MAX], found[PATH_MAX];

    if (!headers || !realpath(path, real))
        return false;
    for (const char *slash = strrchr(real, '/'); slash; slash = memrchr(real, '/', (size_t)(slash - real))) {
        if (kw_headers_find(headers, slash + 1, found) && kw_path_is_same_file(found, real)) {
            snprintf(name, PATH_MAX, "%s", slash + 1);
            return true;
        }
    }
    return false;
}

typedef struct follower {
    kw_headers *headers;
    json_t *seen;   /* the set of files in `headers`, by device and inode */
    bool needs_all; /* some name was computed */
} follower;

/* Adds the file to the list, where it waits to be read. */
static kw_status count_file(follower *f, const char *name, const char *path, const struct stat *file, kw_error *err)
{
    kw_headers *headers = f->headers;
    char identity[48];

    snprintf(identity, sizeof identity, "%lx:%lx", (unsigned long)file->st_dev, (unsigned long)file->st_ino);
    if (json_object_get(f->seen, identity))
        return KW_OK;
    if (headers->count == KW_MAX_HEADERS)
        return kw_fail(err, KW_ERROR_SCRIPT, "more than the limit of %d headers are included", KW_MAX_HEADERS);
    kw_header *files = reallocarray(headers->files, headers->count + 1, sizeof *files);
    if (!files)
        return kw_fail_memory(err);
    headers->files = files;
    if (json_object_set_new(f->seen, identity, json_true()) != 0 || !(files[headers->count].path = strdup(path)))
        return kw_fail_memory(err);
    headers->count++;
    kw_hash_add_string(&headers->hash, name);
    return KW_OK;
}

/* Every folder's file of this name counts, not only the first: #include_next reaches the others. */
static kw_status count_named(follower *f, const char *beside, const char *name, kw_error *err)
{
    char path[PATH_MAX];
    struct stat file;

    if (beside && join(beside, name, path, &file))
        KW_TRY(count_file(f, name, path, &file, err));
    for (int i = 0; i < f->headers->folder_count; i++)
        if (join(f->headers->folders[i], name, path, &file))
            KW_TRY(count_file(f, name, path, &file, err));
    return KW_OK;
}

/* `beside` is the folder of the file that holds `text`, or NULL where the compiler would not look there. */
static kw_status scan(follower *f, const char *beside, const char *text, kw_error *err)
{
    static const char probe[] = "__has_include";
    char name[PATH_MAX];

    for (const char *at = text; (at = strchr(at, '#')); at++) {
        const char *rest = kw_directive(at, "include"), *start = at;
        rest = rest ? rest : kw_directive(at, "include_next");
        while (rest && start > text && strchr(" \t", start[-1]))
            start--;
        if (rest && kw_directive_name(rest, name) && !strstr(name, "${"))
            KW_TRY(count_named(f, beside, name, err));
        else if (rest && (start == text || start[-1] == '\n'))
            f->needs_all = true;
    }
    for (const char *at = text; (at = strstr(at, probe)); at++)
        if (kw_directive_name(at + strlen(probe) + strspn(at + strlen(probe), " \t("), name))
            KW_TRY(count_named(f, beside, name, err));
    return KW_OK;
}

static kw_status read_header(const char *path, kw_text *text, kw_hash *hash, kw_error *err)
{
    text->size = 0;
    KW_TRY(kw_text_read_file(text, path, KW_MAX_HEADER_BYTES, err));
    *hash = kw_hash_bytes(text->data, text->size);
    return KW_OK;
}

/* Reads the files from number `first` on, and those that they add. */
static kw_status read_from(follower *f, size_t first, kw_error *err)
{
    kw_status status = KW_OK;
    kw_text text = {0};
    char beside[PATH_MAX];

    for (size_t i = first; status == KW_OK && i < f->headers->count; i++) {
        kw_header *header = &f->headers->files[i];
        if ((status = read_header(header->path, &text, &header->hash, err)) != KW_OK)
            break;
        kw_hash_add_string(&f->headers->hash, header->hash.hex);
        snprintf(beside, sizeof beside, "%.*s", (int)(strrchr(header->path, '/') - header->path), header->path);
        status = scan(f, beside, kw_text_string(&text), err);
    }
    kw_text_free(&text);
    return status;
}

static bool is_header_name(const char *name)
{
    static const char *const suffixes[] = {".h",   ".hh",  ".hpp", ".hxx", ".cuh", ".cu",
                                           ".inc", ".inl", ".ipp", ".tcc", ".def"};

    for (size_t i = 0; i < KW_COUNT(suffixes); i++)
        if (kw_path_has_suffix(name, suffixes[i]))
            return true;
    return !strchr(name, '.');
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static kw_status count_folder(follower *f, char *folder, kw_error *err)
{
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    kw_status status = walk ? KW_OK : kw_fail_memory(err);
    int entries = 0;

    for (FTSENT *entry; status == KW_OK && (entry = fts_read(walk));) {
        if (++entries > KW_MAX_HEADERS)
            status = kw_fail(err, KW_ERROR_SCRIPT,
                             "an #include has a computed name, so every header in %.600s counts, and that has more "
                             "than the limit of %d entries; name a smaller folder",
                             folder, KW_MAX_HEADERS);
        else if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && is_header_name(entry->fts_name))
            status = count_file(f, entry->fts_path + strlen(folder), entry->fts_path, entry->fts_statp, err);
    }
    if (walk)
        fts_close(walk);
    return status;
}

kw_status kw_headers_follow(kw_headers *headers, const char *text, bool is_opaque, kw_error *err)
{
    follower f = {headers, json_object(), is_opaque};

    kw_status status = scan(&f, NULL, text, err);
    if (status == KW_OK)
        status = read_from(&f, 0, err);
    size_t reached = headers->count;
    for (int i = 0; status == KW_OK && f.needs_all && i < headers->folder_count; i++)
        status = count_folder(&f, headers->folders[i], err);
    if (status == KW_OK)
        status = read_from(&f, reached, err);
    json_decref(f.seen);
    return status;
}

kw_status kw_headers_check_unchanged(const kw_headers *headers, kw_error *err)
{
    kw_status status = KW_OK;
    kw_text text = {0};
    kw_hash hash;

    for (const kw_header *header = headers->files; status == KW_OK && header != headers->files + headers->count;
         header++)
        if (read_header(header->path, &text, &hash, NULL) != KW_OK || strcmp(hash.hex, header->hash.hex) != 0)
            status =
                kw_fail(err, KW_ERROR_COMPILE, "%s has changed since the script was loaded; start again", header->path);
    kw_text_free(&text);
    return status;
}

kw_headers *kw_headers_create(void)
{
    return kw_headers_hold(calloc(1, sizeof(kw_headers)));
}

kw_headers *kw_headers_hold(kw_headers *headers)
{
    if (headers)
        headers->holders++;
    return headers;
}

void kw_headers_release(kw_headers *headers)
{
    if (!headers || --headers->holders > 0)
        return;
    for (int i = 0; i < headers->folder_count; i++)
        free(headers->folders[i]);
    for (size_t i = 0; i < headers->count; i++)
        free(headers->files[i].path);
    free(headers->files);
    free(headers);
}
