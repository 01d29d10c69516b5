/* From what the user typed to an open file and the reader for its format. */
#include "tuner/formats/array.h"

#include "tuner/formats/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct {
    const char *magic;
    const char *advice;
} foreign_formats[] = {
    {"PK", "a zip archive, such as .npz or PyTorch's .pt; load it in Python and write the one array with numpy.save"},
    {"\x80", "a Python pickle, which is never loaded; load it in Python and write the array with numpy.save"},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"version https://", "a Git LFS pointer, not the data; fetch that with git lfs pull"},
};

/* Paths and tensor names may both hold colons, so the file system decides: the file is the whole spec if that exists,
 * and otherwise the longest part before a colon that names something other than a directory. */
static const char *split_name(char *spec)
{
    struct stat info;

    if (stat(spec, &info) == 0)
        return NULL;
    for (size_t at = strlen(spec); at-- > 0;) {
        if (spec[at] != ':')
            continue;
        spec[at] = '\0';
        if (stat(spec, &info) == 0 && !S_ISDIR(info.st_mode))
            return spec + at + 1;
        spec[at] = ':';
    }
    return NULL;
}

static kw_status open_regular(const char *path, kw_array_file *file, kw_error *err)
{
    struct stat info;

    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->descriptor < 0 || fstat(file->descriptor, &info) != 0)
        return kw_fail(err, KW_ERROR_INPUT, "cannot open it: %s", strerror(errno));
    if (S_ISDIR(info.st_mode))
        return kw_fail(err, KW_ERROR_INPUT, "is a directory; name a .npy or .safetensors file inside it");
    if (!S_ISREG(info.st_mode))
        return kw_fail(err, KW_ERROR_INPUT, "is a %s; write the data to a regular file first",
                       S_ISFIFO(info.st_mode) ? "pipe (FIFO)" : "device");
    if (info.st_size == 0)
        return kw_fail(err, KW_ERROR_INPUT, "is empty; copy or save it again");
    file->size_bytes = (uint64_t)info.st_size;
    return KW_OK;
}

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static kw_status locate(const kw_array_file *file, const char *path, const char *name, kw_stored *out, kw_error *err)
{
    char head[32] = {0};
    size_t head_bytes = file->size_bytes < sizeof head ? file->size_bytes : sizeof head - 1;

    KW_TRY(kw_array_file_read(file, 0, head, head_bytes, err));
    if (starts_with(head, "\x93NUMPY"))
        return kw_npy_locate(file, name, out, err);
    /* Safetensors has no magic: it opens with a length, whose low bytes can spell another format's. */
    if (memcmp(head + 4, "\0\0\0\0{", 5) == 0)
        return kw_safetensors_locate(file, name, out, err);
    for (size_t i = 0; i < KW_COUNT(foreign_formats); i++)
        if (starts_with(head, foreign_formats[i].magic))
            return kw_fail(err, KW_ERROR_INPUT, "is %s", foreign_formats[i].advice);

    const char *suffix = strrchr(path, '.');
    if (suffix && strcmp(suffix, ".safetensors") == 0) /* its reader can say what is wrong */
        return kw_safetensors_locate(file, name, out, err);
    kw_printable shown = kw_printable_make(head, head_bytes < 12 ? head_bytes : 12);
    return kw_fail(err, KW_ERROR_INPUT,
                   "is neither .npy nor safetensors (it starts with \"%s\"); write the indices with numpy.save",
                   shown.text);
}

kw_status kw_array_read(const char *spec, kw_array *out, kw_error *err)
{
    kw_array_file file = {.descriptor = -1};
    kw_stored stored = {0};

    *out = (kw_array){0};
    if (!*spec)
        return kw_fail(err, KW_ERROR_INPUT, "the file name is empty; give FILE.npy or FILE.safetensors:name");
    char *path = strdup(spec);
    if (!path)
        return kw_fail_memory(err);
    const char *name = split_name(path);

    kw_status status = open_regular(path, &file, err);
    if (status == KW_OK)
        status = locate(&file, path, name, &stored, err);
    if (status == KW_OK)
        status = kw_stored_load(&stored, &file, out, err);
    if (status != KW_OK && err)
        kw_error_set(err, status, "%s: %s", path, err->message);
    if (file.descriptor >= 0)
        close(file.descriptor);
    free(path);
    return status;
}

void kw_array_free(kw_array *array)
{
    free(array->values);
    *array = (kw_array){0};
}
