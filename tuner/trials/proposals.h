/* The search, in a script's terms: which variant of a job to try next. It needs no GPU. */
#ifndef KW_TUNER_TRIALS_PROPOSALS_H
#define KW_TUNER_TRIALS_PROPOSALS_H

#include "tuner/search/points.h"
#include "tuner/trials/effort.h"
#include "tuner/trials/job.h"

/* It is given to its search as a pointer, so it is never copied. */
typedef struct kw_proposals {
    const kw_session *session;
    const kw_job *job;
    const kw_space *space;
    kw_search *search;
    json_t *fallback_variant; /* what an untuned call would compile */
    kw_point start, fallback; /* the default variant and that one: tried even if the script prunes them */
    bool has_neighbours;      /* whose trials the search has borrowed */
    kw_text reason;
    kw_error script_error; /* the first from a question of the search's, which cannot take one */

    kw_points compiled;                     /* each with its launch-only parameters at 0 */
    bool is_launch_only[KW_MAX_PARAMETERS]; /* the parameter changes the plan, and not the source */
    double compile_price;                   /* of trying a variant that is not compiled, if one that is costs 1 */
} kw_proposals;

/* Sets up the search, with its hints and its neighbours' trials. Close `out` after a failure too. */
kw_status kw_proposals_open(const kw_session *session, const kw_job *job, const kw_effort *effort, kw_proposals *out,
                            kw_error *err);
void kw_proposals_close(kw_proposals *proposals);

/* The nearest point. What the variant lacks, or has a value for that no longer exists, comes from the default. */
kw_point kw_proposals_locate(const kw_proposals *p, const json_t *variant);

/* The default variant of the job's problem, or of the same kernel at another shape. */
kw_status kw_proposals_find_default(const kw_proposals *p, const kw_problem *problem, kw_point *out, kw_error *err);

/* Whether the search may try the point. */
bool kw_proposals_allows(kw_proposals *p, const kw_point *point);

/* Makes the point, and all that share its code, cheap. Returns whether that code is new. */
bool kw_proposals_note_compiled(kw_proposals *p, const kw_point *point);

/* Has a variant tried after the hints, and before the search's own choices. */
void kw_proposals_queue(kw_proposals *proposals, const json_t *variant);

/* *variant is NULL if there is none for now. *is_new says that no trial here or of a neighbour has had its code. */
kw_status kw_proposals_next(kw_proposals *proposals, json_t **variant, bool *is_new, kw_error *err);

/* As kw_search_report. Returns the variant as the search would have proposed it. */
json_t *kw_proposals_report(kw_proposals *proposals, const json_t *variant, double time);

#endif
