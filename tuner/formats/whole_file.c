#include "tuner/formats/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct contents {
    const char *bytes;
    size_t size;
    mode_t mode;
} contents;

/* Each function here returns 0, or the errno of its failure. */
static int write_all(int file, contents left)
{
    while (left.size > 0) {
        ssize_t written = write(file, left.bytes, left.size);
        if (written < 0)
            return errno;
        left.bytes += written;
        left.size -= (size_t)written;
    }
    return 0;
}

static int write_and_sync(int file, contents all)
{
    int failure = write_all(file, all);
    return failure || fsync(file) == 0 ? failure : errno;
}

static int write_directly(const char *path, contents all)
{
    int file = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY);

    if (file < 0)
        return errno;
    int failure = write_all(file, all);
    close(file);
    return failure;
}

static int give_name(int unnamed, const char *name)
{
    char handle[32];

    snprintf(handle, sizeof handle, "/proc/self/fd/%d", unnamed);
    return linkat(AT_FDCWD, handle, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

static int create_named(const char *name, contents all)
{
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, all.mode);

    if (file < 0)
        return errno;
    int failure = write_and_sync(file, all);
    close(file);
    return failure;
}

/*
 * Only a file with a name can take another's place, so signals wait while that name exists. It is given to `unnamed`,
 * which is complete; or, for -1, to a file that is written now.
 */
static int rename_into_place(int unnamed, const char *folder, const char *target, contents all)
{
    char name[PATH_MAX + 32];
    sigset_t every, before;
    uint64_t tag;

    if (getrandom(&tag, sizeof tag, 0) < 0)
        return errno;
    snprintf(name, sizeof name, "%s/.kernwright-%016" PRIx64, folder, tag);
    sigfillset(&every);
    pthread_sigmask(SIG_BLOCK, &every, &before);
    int failure = unnamed >= 0 ? give_name(unnamed, name) : create_named(name, all);
    if (!failure && rename(name, target) != 0)
        failure = errno;
    if (failure)
        unlink(name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static int replace(const char *path, contents all)
{
    char resolved[PATH_MAX], copy[PATH_MAX];
    const char *target = realpath(path, resolved) ? resolved : path;

    if (snprintf(copy, sizeof copy, "%s", target) >= (int)sizeof copy)
        return ENAMETOOLONG;
    const char *folder = dirname(copy);
    int unnamed = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, all.mode);
    if (unnamed < 0) /* NFS and Lustre have no unnamed files */
        return rename_into_place(-1, folder, target, all);

    int failure = write_and_sync(unnamed, all);
    int unlinked = failure ? 0 : give_name(unnamed, target);
    if (unlinked) /* the target exists; or there is no /proc to link from, as in a chroot */
        failure = rename_into_place(unlinked == EEXIST ? unnamed : -1, folder, target, all);
    close(unnamed);
    return failure;
}

/* A descriptor may lead to a plain file, which its owner would lose sight of if that were replaced. */
static bool is_stream(const char *path)
{
    static const char *const descriptors[] = {"/dev/std", "/dev/fd/", "/proc/self/fd/"};
    struct stat found;

    for (size_t i = 0; i < KW_COUNT(descriptors); i++)
        if (strncmp(path, descriptors[i], strlen(descriptors[i])) == 0)
            return true;
    return stat(path, &found) == 0 && !S_ISREG(found.st_mode);
}

kw_status kw_whole_file_write(const char *path, const void *bytes, size_t size, mode_t mode, kw_error *err)
{
    const contents all = {bytes, size, mode};

    int failure = is_stream(path) ? write_directly(path, all) : replace(path, all);
    return failure ? kw_fail(err, KW_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(failure)) : KW_OK;
}
