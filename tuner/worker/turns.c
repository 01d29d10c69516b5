#include "tuner/worker/turns.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

static kw_status take(kw_turns *turns, int kind, kw_error *err)
{
    const char *path = getenv(KW_TURNS_VARIABLE);

    if (!path)
        return KW_OK;
    if (!turns->is_open) {
        turns->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        turns->is_open = turns->file >= 0;
    }
    if (!turns->is_open || flock(turns->file, kind) != 0)
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot lock %s (" KW_TURNS_VARIABLE "): %s", path, strerror(errno));
    return KW_OK;
}

kw_status kw_turns_share(kw_turns *turns, kw_error *err)
{
    return take(turns, LOCK_SH, err);
}

kw_status kw_turns_be_alone(kw_turns *turns, kw_error *err)
{
    return take(turns, LOCK_EX, err);
}

void kw_turns_leave(const kw_turns *turns)
{
    if (turns->is_open)
        flock(turns->file, LOCK_UN);
}
