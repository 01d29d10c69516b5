/*
 * What is known against a variant: that on some device its code was wrong, crashed, or never ended. The fact outlives
 * the trial that found it. docs/tuning.md has the rules.
 */
#ifndef KW_CACHE_REFUTATIONS_H
#define KW_CACHE_REFUTATIONS_H

#include "cache/runs.h"

/* Starts the identity of checks that no revision covers, in place of its first digit. */
#define KW_OUTSIDE_CHECKS "x"

/* The identity of a script's `own` checks with an outside reference. Its first half stays, and the rest is the run's.
 */
kw_hash kw_checks_add_outside(kw_hash own, const char *run);

/* Whether `passed` is a script's `own` checks, alone or with any outside reference. */
bool kw_checks_cover(const char *passed, const kw_hash *own);

/* The variant that is asked about. */
typedef struct kw_suspect {
    const kw_key *key;
    const kw_device *device;
    const json_t *variant;
    const char *code_hash; /* "" if it is not compiled yet */
    bool is_judged_here;   /* by trials on this device, so a failure on another model does not count */
    const char *checks;    /* of a tuner that would try it again if those have changed; otherwise NULL */
} kw_suspect;

/* *outcome is KW_OUTCOME_OK if nothing stands against it. Otherwise `why` gains where and how it failed. */
kw_status kw_refutations_find(kw_store *store, const kw_suspect *suspect, kw_outcome *outcome, kw_text *why,
                              kw_error *err);

/* Whether anything stands against any code, of this kernel or another. */
kw_status kw_refutations_exist(kw_store *store, bool *out, kw_error *err);

/*
 * Learns from a trial, inside the transaction that records it. A harmful one is kept, and takes the winners with that
 * code off its device; *dropped counts them. One that passed may clear an earlier failure.
 */
kw_status kw_refutations_learn(kw_store *store, const kw_run *run, const char *stage, const kw_trial *trial,
                               int *dropped, kw_error *err);

/*
 * For a run that has a winner, inside the transaction that stores it. Its outside reference, if any, is then trusted,
 * so what that found wrong holds at other keys too. *dropped counts the winners that this removes.
 */
kw_status kw_refutations_confirm(kw_store *store, const kw_run *run, int *dropped, kw_error *err);

/* Deletes the refuted rows of `table`, which has the columns of the winners' table. Adds their number to *dropped. */
kw_status kw_refutations_apply(kw_store *store, const char *table, int *dropped, kw_error *err);

#endif
