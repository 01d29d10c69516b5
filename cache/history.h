/*
 * What was tried, for the report. Rows come one at a time, so that memory does not grow with the file. Each lasts until
 * its visitor returns, and a visitor's failure ends the walk.
 */
#ifndef KW_CACHE_HISTORY_H
#define KW_CACHE_HISTORY_H

#include "cache/keys.h"

/* One key on one device for one profile. */
typedef struct kw_subject {
    const char *kernel, *revision, *key, *device, *profile;
    bool is_latest;  /* its revision is the one last stored under the kernel's name */
    bool is_carried; /* its winner was carried over to a later revision, whose subject has it too */
    int sm_count;
    long long trials, failed;

    const json_t *variant; /* the winner's, or NULL with none */
    double median_ns, spread_ns;

    /* The winner's run, or else the last attempt. */
    int64_t run;
    const char *timing, *shape;
    double bytes;
    double floor_ns; /* measured under the same conditions, or 0 */
} kw_subject;

typedef struct kw_past_trial {
    bool is_first_round;
    json_t *variant;
    double median_ns; /* 0 if the variant failed any of the subject's trials, since a wrong one's time means nothing */
} kw_past_trial;

/* Trials that failed in the same way. */
typedef struct kw_failure {
    const char *outcome, *message;
    long long count;
    const json_t *variant; /* of one of them */
} kw_failure;

typedef kw_status kw_subject_visitor(void *user, const kw_subject *subject, kw_error *err);
typedef void kw_past_trial_visitor(void *user, const kw_past_trial *trial);
typedef void kw_failure_visitor(void *user, const kw_failure *failure);

/* Each subject of a kernel, or of all for NULL. */
kw_status kw_history_each_subject(kw_store *store, const char *kernel, kw_subject_visitor *visit, void *user,
                                  kw_error *err);

/* The trials that can be compared with the subject's run, oldest first. */
kw_status kw_history_each_trial(kw_store *store, const kw_subject *subject, kw_past_trial_visitor *visit, void *user,
                                kw_error *err);

/* The subject's `most` commonest failures, the harmful first. */
kw_status kw_history_each_failure(kw_store *store, const kw_subject *subject, int most, kw_failure_visitor *visit,
                                  void *user, kw_error *err);

/* Each way in which each variant failed, the harmful first. */
kw_status kw_history_each_failed_variant(kw_store *store, const kw_subject *subject, kw_failure_visitor *visit,
                                         void *user, kw_error *err);

/* The signature of the subject's revision; NULL if the file has none that can be read. */
kw_status kw_history_read_signature(kw_store *store, const kw_subject *subject, kw_signature **out, kw_error *err);

#endif
