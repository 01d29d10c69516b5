/*
 * The database as choosing uses it: from many threads, with writes that never wait, and doing without it where it is
 * optional. It is optional for a library that can compile, unless the user named it.
 */
#ifndef KW_RUNTIME_DATABASE_H
#define KW_RUNTIME_DATABASE_H

#include "cache/store.h"

#include <pthread.h>
#include <sys/stat.h>

#define KW_UNKNOWN_VERSION INT64_C(-1)

typedef struct kw_database {
    pthread_mutex_t lock; /* over the rest; never held during a compile */
    kw_store *store;      /* an empty one stands in for a file that cannot be used */
    kw_error trouble;     /* the first that was passed over */
    bool has_told;

    /* Of a file that this opened itself. */
    kw_text path;
    kw_access access;
    bool is_optional;
    int wait_ms;
    bool should_reopen; /* `store` is less than was asked for, for a reason that may pass */
    struct stat file;   /* as it was when `store` was opened, or found damaged */
    int64_t openings;
} kw_database;

/* Close `out` after a failure too. */
kw_status kw_database_open(const char *path, kw_access access, kw_database *out, kw_error *err);
void kw_database_close(kw_database *database);

/* For the command, whose writes wait as usual. The first that fails is left in `trouble`. It needs no closing. */
static inline kw_database kw_database_borrow(kw_store *store)
{
    return (kw_database){.lock = PTHREAD_MUTEX_INITIALIZER, .store = store};
}

/* Reads go between these two. A failure, which `why` describes, becomes KW_OK if the database is optional. */
kw_store *kw_database_begin_read(kw_database *database);
kw_status kw_database_end_read(kw_database *database, kw_status status, const kw_error *why, kw_error *err);

/* Writes go between these, unless the first gives NULL. They only save later work, so a failure fails nothing. */
kw_store *kw_database_begin_write(kw_database *database);
void kw_database_end_write(kw_database *database, kw_status status, const kw_error *why);

/* A number that changes with the file. It never waits, and gives KW_UNKNOWN_VERSION instead. */
int64_t kw_database_poll(kw_database *database);

/* Whether the database has trouble to tell. With `notes`, adds it there, which happens once. */
bool kw_database_tell_trouble(kw_database *database, kw_text *notes);

#endif
