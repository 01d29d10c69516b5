/* What limits a variant, by measuring it beside an empty launch, and probes that only read or multiply. */
#ifndef KW_TUNER_EXPLAIN_H
#define KW_TUNER_EXPLAIN_H

#include "tuner/ceiling.h"
#include "tuner/trials/job.h"

typedef struct kw_launch_facts {
    const char *function;
    int64_t blocks, registers, spill_bytes, smem_bytes;
    int threads, blocks_per_sm;
    double occupancy; /* the share of the GPU's thread slots that the launch can fill, given its resources and grid */
    double ns;        /* what it adds to the launches before it; 0 if those cannot run without the rest */
} kw_launch_facts;

typedef struct kw_explanation {
    kw_trial trial;
    double empty_ns, probe_ns;
    double bytes, flops;
    kw_ceiling ceiling;
    double ceiling_ns; /* that the tensor cores need for `flops`; 0 if there is no ceiling */
    int launch_count;
    kw_launch_facts launches[KW_MAX_STEPS]; /* their names belong to the trial's plan */
    const char *limit;                      /* "launch", "memory", "latency" or "compute" */
    kw_text verdict;
} kw_explanation;

/* Free `out` after a failure too. */
kw_status kw_explain(kw_session *session, const kw_job *job, json_t *variant, kw_explanation *out, kw_error *err);
void kw_explanation_free(kw_explanation *explanation);

/* Whether each launch's own time could be measured. */
bool kw_explanation_times_launches(const kw_explanation *explanation);

/* Sets `limit` and `verdict` from the measurements alone, by the rules in docs/tuning.md. */
void kw_explanation_judge(kw_explanation *explanation);

/*
 * Besides the fields in tuner/command/commands.h, it has these measurements:
 *
 *   spread_us, gb_per_s, tflop_per_s   of the variant; the last only if the script counts FLOPs
 *   launch_us                          an empty kernel
 *   probe, probe_us, probe_gb_per_s    "script" for the script's own, or "stream" for a plain read of as many bytes
 *   ceiling_tflop_per_s, ceiling_type  what the tensor cores give on random operands of the variant's fastest type
 *   launches                           each one's function, blocks, threads, registers, spill_bytes, smem_bytes,
 *                                      blocks_per_sm, occupancy and us, as in kw_launch_facts
 */
json_t *kw_explanation_to_json(const kw_session *session, const kw_job *job, const kw_explanation *explanation);

#endif
