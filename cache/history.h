/*
 * What was tried, for the report. A "subject" is one key on one device for one profile. Rows come one at a time, so
 * that memory does not grow with the file.
 */
#ifndef KW_CACHE_HISTORY_H
#define KW_CACHE_HISTORY_H

#include "cache/keys.h"

/*
 * Each subject of a kernel, or of all for NULL: kernel, revision, latest, key, device, sm_count, profile, trials and
 * failed; any winner's variant, median_ns and spread_ns; and the run, timing, shape and bytes of the winner, or else of
 * the last attempt, with any floor_ns that was measured under the same conditions.
 */
kw_status kw_history_each_subject(kw_store *store, const char *kernel, kw_row_visitor *visit, void *user,
                                  kw_error *err);

/*
 * The trials that can be compared with the subject's run, oldest first: stage, variant and median_ns. A variant that
 * failed any of the subject's trials has no time, since a wrong variant's means nothing.
 */
kw_status kw_history_each_trial(kw_store *store, const json_t *subject, kw_row_visitor *visit, void *user,
                                kw_error *err);

/* The subject's `most` commonest failures, the harmful first: outcome, message, count, and one variant. */
kw_status kw_history_each_failure(kw_store *store, const json_t *subject, int most, kw_row_visitor *visit, void *user,
                                  kw_error *err);

/* The parameters that the subject's revision declared, as in core/space.h; NULL if the file does not say. */
kw_status kw_history_read_parameters(kw_store *store, const json_t *subject, json_t **out, kw_error *err);

#endif
