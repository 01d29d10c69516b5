/* Generated source with its plan, ready to compile. */
#ifndef KW_GENERATOR_UNIT_H
#define KW_GENERATOR_UNIT_H

#include "core/json.h"
#include "generator/headers.h"

typedef struct kw_unit {
    kw_text source;
    json_t *plan;
    json_t *uses;   /* what its launches, and any others from the same source, expect of the code (linkage.h) */
    json_t *places; /* where the script wrote each of those, for messages */
    char arch[16];

    /* Each of these is NULL where the script does not say. */
    json_t *options;       /* for NVRTC */
    json_t *macros;        /* those that the options set, each as it would follow #define */
    json_t *options_place; /* where the script wrote them */
    json_t *option_places; /* and each one, by its text up to any "=" */
    kw_headers *headers;   /* its include folders */

    json_t *header_copies; /* borrowed, and set only during a compile that needs them (header_copies.h) */
} kw_unit;

static inline void kw_unit_free(kw_unit *unit)
{
    kw_text_free(&unit->source);
    json_decref(unit->plan);
    json_decref(unit->uses);
    json_decref(unit->places);
    json_decref(unit->options);
    json_decref(unit->macros);
    json_decref(unit->options_place);
    json_decref(unit->option_places);
    kw_headers_release(unit->headers);
    *unit = (kw_unit){0};
}

#endif
