/* The result of tuning a job: its stored winner, and how the search went if there was one. */
#ifndef KW_TUNER_TUNING_H
#define KW_TUNER_TUNING_H

#include "tuner/trials/findings.h"
#include "tuner/trials/job.h"

typedef struct kw_finalist {
    json_t *variant;   /* in the script's order */
    json_t *resources; /* NULL once its cubin has been pruned */
    double median_ns, spread_ns;
} kw_finalist;

/* Starts as {0}, which is a job with no winner. */
typedef struct kw_tuning {
    kw_finalist winner;
    kw_finalist *finalists; /* fastest first; an exported database keeps none */
    size_t finalist_count;
    kw_text key;
    char timing[8]; /* the winner's, which may not be the job's */
    double bytes;

    bool searched; /* the rest is set only if so */
    kw_tally tally;
    double seconds;
    kw_spending spending;
    json_t *unchecked; /* the name of each test case that was too large to check */
} kw_tuning;

void kw_tuning_free(kw_tuning *tuning);

/*
 * tuner/command/commands.h lists its fields. `spent` says where the time went:
 *
 *   compiling_seconds               waiting for a compile, with nothing for the GPU to do
 *   checking_seconds                making inputs, running the reference, and loading and checking variants
 *   timing_seconds                  timing, with its rests
 *   compiles, compile_core_seconds  those that ended meanwhile, some for the next key, and their time on all cores
 */
json_t *kw_tuning_to_json(const kw_session *session, const kw_job *job, const kw_tuning *tuning);

#endif
