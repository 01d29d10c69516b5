/* Makes each macro that the options set stand in for the source's own #define of it, by directives around its lines. */
#ifndef KW_GENERATOR_MACROS_H
#define KW_GENERATOR_MACROS_H

#include "core/json.h"
#include "generator/sources.h"

enum {
    KW_MAX_MACROS = 256 /* MAX_OPTIONS of lua/options.lua */
};

/* What the source has done with a macro so far, in any branch. */
typedef enum kw_macro_state {
    KW_MACRO_UNSEEN,
    KW_MACRO_HIDDEN, /* unseen, and kept from the header that is being included */
    KW_MACRO_DEFINED,
    KW_MACRO_UNDEFINED /* at least once */
} kw_macro_state;

/* For one expansion. Starts with `definitions` set, and the rest zero. */
typedef struct kw_macros {
    const json_t *definitions; /* each as it would follow #define; or NULL */
    bool in_default;           /* inside the #ifndef that was put around a #define */
    kw_macro_state states[KW_MAX_MACROS];
} kw_macros;

/* The position of the definition of the C name at `at`, or -1. */
int kw_macros_find(const json_t *definitions, const char *at);

/* Append what goes before a line of code, and after the last line that it runs on into. For most lines, nothing. */
void kw_macros_open(kw_macros *macros, const kw_sources *sources, const char *line, kw_text *out);
void kw_macros_close(kw_macros *macros, kw_text *out);

#endif
