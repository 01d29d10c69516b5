/* Generated source with its plan, ready to compile. */
#ifndef KW_GENERATOR_UNIT_H
#define KW_GENERATOR_UNIT_H

#include "core/json.h"

typedef struct kw_unit {
    kw_text source;
    json_t *plan;
    json_t *places; /* where the script wrote each launch, for messages */
    char arch[16];
} kw_unit;

static inline void kw_unit_free(kw_unit *unit)
{
    kw_text_free(&unit->source);
    json_decref(unit->plan);
    json_decref(unit->places);
    *unit = (kw_unit){0};
}

#endif
