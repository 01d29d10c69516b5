#include "tuner/command/output.h"

#include "core/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static kw_status cannot_write(const kw_output *output, kw_error *err)
{
    return kw_fail(err, KW_ERROR_SYSTEM, "cannot write %s: %s", output->path, strerror(errno));
}

static bool is_sqlite(const char *path)
{
    char start[16];
    FILE *file = fopen(path, "rbe");
    bool found = file && fread(start, sizeof start, 1, file) == 1 && memcmp(start, "SQLite format 3", 16) == 0;

    if (file)
        fclose(file);
    return found;
}

kw_status kw_output_open(const char *path, const kw_store *source, bool is_database, kw_output *out, kw_error *err)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;

    *out = (kw_output){.path = path, .is_database = is_database};
    if (!*path || (exists && !S_ISREG(old.st_mode) && (is_database || S_ISDIR(old.st_mode))))
        return kw_fail(err, KW_ERROR_INPUT, "-o is \"%s\", which is not a file", path);
    if (exists && !S_ISREG(old.st_mode))
        return (out->file = fopen(path, "we")) ? KW_OK : cannot_write(out, err);
    /* An earlier export is known by being read-only. */
    if (kw_path_is_same_file(path, source->path) || (is_sqlite(path) && (!is_database || old.st_mode & 0222)))
        return kw_fail(err, KW_ERROR_INPUT, "%s is a database, and was left alone; name another file for -o", path);

    char *resolved = realpath(path, NULL);
    kw_text_printf(&out->target, "%s", resolved ? resolved : path);
    kw_text_printf(&out->temporary, "%s.XXXXXX", kw_text_string(&out->target));
    free(resolved);
    KW_TRY(kw_text_status(&out->target, err));
    KW_TRY(kw_text_status(&out->temporary, err));
    kw_path_make_folders(out->target.data);
    int descriptor = mkstemp(out->temporary.data);
    if (descriptor >= 0 && (out->file = fdopen(descriptor, "w")))
        return KW_OK;
    return cannot_write(out, err);
}

static bool settle(const kw_output *output)
{
    mode_t mask = umask(0);

    umask(mask);
    return fchmod(fileno(output->file), (output->is_database ? 0444 : 0666) & ~mask) == 0 &&
           fsync(fileno(output->file)) == 0 && rename(output->temporary.data, output->target.data) == 0;
}

kw_status kw_output_close(kw_output *output, kw_status status, kw_error *err)
{
    if (status == KW_OK &&
        (fflush(output->file) != 0 || ferror(output->file) || (output->temporary.data && !settle(output))))
        status = cannot_write(output, err);
    if (output->file)
        fclose(output->file);
    if (status != KW_OK && output->file && output->temporary.data)
        unlink(output->temporary.data);
    kw_text_free(&output->target);
    kw_text_free(&output->temporary);
    return status;
}
