/* A key's turn is a lock on one byte of an empty file beside the database. */
#include "tuner/command/guest.h"

#include "runtime/jit/maker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

static kw_status find_byte(const kw_setup *setup, const char *shape, int64_t *out, kw_error *err)
{
    const kw_signature *signature = setup->script->signature;
    const char *profile = kw_request_value(setup->request, KW_OPT_PROFILE, 0);
    kw_hash hash = setup->script->revision;
    kw_text key = {0};
    kw_shape parsed;

    KW_TRY(kw_shape_parse(signature, shape, KW_NEED_KEY, &parsed, err));
    kw_shape_append(&key, signature, &parsed, KW_FORM_KEY);
    kw_hash_add_string(&hash, kw_text_string(&key));
    kw_hash_add_string(&hash, kw_profile_stored_name(signature, profile));
    kw_text_free(&key);
    hash.hex[7] = '\0'; /* some file systems lock no byte past 2 GiB */
    *out = strtol(hash.hex, NULL, 16);
    return KW_OK;
}

static int ascending(const void *a, const void *b)
{
    return (int)(*(const int64_t *)a - *(const int64_t *)b);
}

static kw_status lock_byte(const kw_session *session, int file, int64_t byte, kw_error *err)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    if (fcntl(file, F_SETLK, &lock) == 0)
        return KW_OK;
    kw_session_tell(session, KW_NEWS_NOTE, "waiting for another process that is tuning the same key");
    while (fcntl(file, F_SETLKW, &lock) != 0)
        if (errno != EINTR)
            return kw_fail(err, KW_ERROR_DATABASE, "cannot lock %s.turns: %s", session->store->path, strerror(errno));
    return KW_OK;
}

/* In one order for all, so that two guests never wait for each other. */
static kw_status lock_keys(const kw_setup *setup, int file, int64_t *bytes, kw_error *err)
{
    size_t count = json_array_size(setup->shapes);

    for (size_t i = 0; i < count; i++)
        KW_TRY(find_byte(setup, json_string_value(json_array_get(setup->shapes, i)), &bytes[i], err));
    qsort(bytes, count, sizeof *bytes, ascending);
    for (size_t i = 0; i < count; i++)
        KW_TRY(lock_byte(&setup->session, file, bytes[i], err));
    return KW_OK;
}

kw_status kw_guest_wait_for_turn(const kw_setup *setup, int *turn, kw_error *err)
{
    const kw_store *store = setup->session.store;
    kw_text path = {0};

    *turn = -1;
    if (!store->writable) /* so there will be no search */
        return KW_OK;
    kw_text_printf(&path, "%s.turns", store->path);
    *turn = open(kw_text_string(&path), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    int reason = errno;
    kw_text_free(&path);
    if (*turn < 0)
        return kw_fail(err, KW_ERROR_DATABASE, "cannot open %s.turns: %s", store->path, strerror(reason));

    int64_t *bytes = calloc(json_array_size(setup->shapes) + 1, sizeof *bytes);
    kw_status status = bytes ? lock_keys(setup, *turn, bytes, err) : kw_fail_memory(err);
    free(bytes);
    return status;
}
