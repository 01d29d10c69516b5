#include "tuner/command/output.h"

#include "core/path.h"
#include "tuner/formats/whole_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_sqlite(const char *path)
{
    char start[16];
    FILE *file = fopen(path, "rbe");
    bool found = file && fread(start, sizeof start, 1, file) == 1 && memcmp(start, "SQLite format 3", 16) == 0;

    if (file)
        fclose(file);
    return found;
}

static bool is_export(const char *path)
{
    kw_store *store;
    bool found = kw_store_open(path, KW_ACCESS_READ, &store, NULL) == KW_OK && store->is_export;

    kw_store_close(store);
    return found;
}

kw_status kw_output_open(const char *path, const kw_store *source, bool is_database, kw_output *out, kw_error *err)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;

    *out = (kw_output){.path = path, .is_database = is_database};
    if (!*path || (exists && !S_ISREG(old.st_mode) && (is_database || S_ISDIR(old.st_mode))))
        return kw_fail(err, KW_ERROR_INPUT, "-o is \"%s\", which is not a file", path);
    if (exists && S_ISREG(old.st_mode) &&
        (kw_path_is_same_file(path, source->path) || (is_sqlite(path) && !(is_database && is_export(path)))))
        return kw_fail(err, KW_ERROR_INPUT, "%s is a database, and was left alone; name another file for -o", path);

    out->file = open_memstream(&out->bytes, &out->size);
    return out->file ? KW_OK : kw_fail_memory(err);
}

static kw_status put_in_place(const kw_output *output, kw_error *err)
{
    if (fflush(output->file) != 0 || ferror(output->file))
        return kw_fail_memory(err);
    char *path = strdup(output->path);
    if (path)
        kw_path_make_folders(path);
    free(path);
    return kw_whole_file_write(output->path, output->bytes, output->size, output->is_database ? 0444 : 0666, err);
}

kw_status kw_output_close(kw_output *output, kw_status status, kw_error *err)
{
    if (status == KW_OK)
        status = put_in_place(output, err);
    if (output->file)
        fclose(output->file);
    free(output->bytes);
    return status;
}
