/* Finding a variant that applies. */
#ifndef KW_GENERATOR_NEAREST_H
#define KW_GENERATOR_NEAREST_H

#include "generator/script.h"

/*
 * The variant nearest to `start` (NULL: the script's default) that keeps `settings` (may be NULL) and does not decline.
 * Nearest means fewest parameters changed, then fewest steps along their lists. With none, fails with KW_ERROR_INPUT
 * and the reason that the first variant gave.
 */
kw_status kw_problem_nearest(const kw_problem *problem, const json_t *start, const json_t *settings, json_t **out,
                             kw_error *err);

/* The same from the script's default, among the variants that are not in the array `avoided`. */
kw_status kw_problem_nearest_other(const kw_problem *problem, const json_t *avoided, json_t **out, kw_error *err);

#endif
