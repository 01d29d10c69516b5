/* One subject's trials (see cache/history.h), boiled down to what its plots show. */
#ifndef KW_TUNER_REPORT_DIGEST_H
#define KW_TUNER_REPORT_DIGEST_H

#include "cache/history.h"

enum {
    KW_DIGEST_DOTS = 256,
    KW_DIGEST_VALUES = 128 /* of one parameter */
};

typedef struct kw_dot {
    int number;
    double ns; /* 0 for a trial that failed */
} kw_dot;

typedef struct kw_digest {
    json_t *parameters; /* as declared; may be NULL */
    json_t *effects;    /* under each parameter's name, an array of {value, best_ns, trials}, with numbers ascending */
    json_t *records;    /* {number, ns} of each trial of the search that was the fastest so far */
    int searched;
    kw_dot dots[KW_DIGEST_DOTS]; /* every `stride`th trial of the search */
    int dot_count, stride;
} kw_digest;

/* Free `out` after a failure too. */
kw_status kw_digest_read(kw_store *store, const json_t *subject, kw_digest *out, kw_error *err);
void kw_digest_free(kw_digest *digest);

/* For a parameter that belongs to one family of variants, {name, value} of that family; otherwise NULL. */
const json_t *kw_digest_condition(const kw_digest *digest, const char *parameter);

#endif
