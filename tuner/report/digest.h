/* One subject's trials, boiled down to what its plots show. */
#ifndef KW_TUNER_REPORT_DIGEST_H
#define KW_TUNER_REPORT_DIGEST_H

#include "cache/history.h"
#include "core/names.h"

enum {
    KW_DIGEST_DOTS = 256,
    KW_DIGEST_VALUES = 128 /* of one parameter */
};

typedef struct kw_dot {
    int number;
    double ns; /* 0 for a trial that failed */
} kw_dot;

/* The trials that had one value of one parameter. */
typedef struct kw_effect {
    json_t *value;
    double best_ns;
    int trials;
} kw_effect;

typedef struct kw_effects {
    char name[KW_NAME_BYTES];
    const kw_parameter *declared; /* NULL if the file does not say */
    int count;
    kw_effect values[KW_DIGEST_VALUES]; /* ascending */
} kw_effects;

typedef struct kw_digest {
    kw_signature *signature; /* may be NULL */
    int parameter_count;
    kw_effects parameters[KW_MAX_PARAMETERS]; /* in the script's order */
    kw_text records;                          /* a kw_dot for each trial of the search that was the fastest so far */
    int searched;
    kw_dot dots[KW_DIGEST_DOTS]; /* every `stride`th trial of the search */
    int dot_count, stride;
} kw_digest;

/* Free `out` after a failure too. */
kw_status kw_digest_read(kw_store *store, const kw_subject *subject, kw_digest *out, kw_error *err);
void kw_digest_free(kw_digest *digest);

static inline const kw_dot *kw_digest_records(const kw_digest *digest, size_t *count)
{
    *count = digest->records.size / sizeof(kw_dot);
    return (const kw_dot *)digest->records.data;
}

#endif
