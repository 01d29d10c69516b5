/* The runtime object: one database, and the definitions, contexts and kernels that were resolved from it. */
#ifndef KW_RUNTIME_RUNTIME_H
#define KW_RUNTIME_RUNTIME_H

#include "runtime/definitions.h"
#include "runtime/kernel.h"
#include "runtime/miss_log.h"

enum {
    KW_MAX_CONTEXTS = 128,
    KW_MEMO_LISTS = 256
};

/* The choice for one key, context and set of options. */
typedef struct kw_memo {
    kw_hash question;
    const kw_kernel *kernel;
    kw_hash shape;   /* that made the choice */
    int64_t version; /* of the database then */
    uint64_t epoch;  /* of the runtime then */
    struct kw_memo *next;
} kw_memo;

/* No thread holds two of the three locks, or any of them during a compile. A launch takes none. */
struct kw_runtime {
    kw_database database;

    pthread_mutex_t misses_lock;
    kw_miss_log misses;

    pthread_mutex_t lock; /* over the rest; held only to look through it or to add to it */
    kw_definition *definitions;
    kw_definition *abandoned; /* by a fork, which may have caught a thread inside their scripts */
    kw_kernel *kernels;
    kw_memo *memos[KW_MEMO_LISTS];
    uint64_t epoch;
    CUcontext retained[KW_MAX_CONTEXTS]; /* primary contexts, by ordinal */

    kw_runtime *next; /* among all that are open */
};

#endif
