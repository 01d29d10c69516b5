/* The target as a script sees it, in its global `target`. */
#ifndef KW_GENERATOR_SCRIPT_TARGET_H
#define KW_GENERATOR_SCRIPT_TARGET_H

#include "core/json.h"
#include "core/target.h"
#include "generator/sources.h"

/* NULL when memory runs out. */
json_t *kw_script_target_to_json(const kw_sources *sources, const kw_target *target);

#endif
