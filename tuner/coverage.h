/* The buckets of an export that have no entry of their own: what libkernwright_rt would run there, and filling them. */
#ifndef KW_TUNER_COVERAGE_H
#define KW_TUNER_COVERAGE_H

#include "runtime/maker.h"

enum {
    KW_MAX_COVERED_KEYS = 4096 /* in one series */
};

typedef struct kw_coverage {
    kw_store *store; /* a scratch copy */
    const kw_signature *signature;
    const char *revision;
    kw_maker *maker;         /* of that revision, or NULL */
    const json_t *shapes;    /* the texts of those to cover; if none, every bucket of each series that has an entry */
    const kw_device *device; /* at hand, for shapes whose kernel has no entry yet */
    int threads;
} kw_coverage;

/* The buckets of one series that one model of GPU would serve only from a far neighbour. */
typedef struct kw_far_buckets {
    const char *series, *device;
    const kw_shape *shapes; /* the largest of each, in order */
    size_t count;
} kw_far_buckets;

typedef void kw_far_visitor(void *user, const kw_coverage *coverage, const kw_far_buckets *far);
kw_status kw_coverage_find_far(const kw_coverage *coverage, kw_far_visitor *visit, void *user, kw_error *err);

/* Adds a build wherever libkernwright would choose other code than libkernwright_rt, and counts them. Needs a maker. */
kw_status kw_coverage_fill(const kw_coverage *coverage, int *filled, kw_error *err);

#endif
