/* Reading what people type: names, whole numbers, and lists of name=value. */
#ifndef KW_CORE_NAMES_H
#define KW_CORE_NAMES_H

#include "core/text.h"

#include <stdint.h>

#define KW_SPACES " \t\r\n"

enum {
    KW_NAME_BYTES = 64, /* with the closing zero */
    KW_MAX_PAIRS = 64,
    KW_MAX_TYPED_BYTES = 4096
};

typedef struct kw_pairs {
    int count;
    const char *names[KW_MAX_PAIRS];
    const char *values[KW_MAX_PAIRS];
    char storage[KW_MAX_TYPED_BYTES + 1];
} kw_pairs;

/* Splits "a=1, b = 2 c=3". `what` names the list in messages. */
kw_status kw_pairs_parse(const char *text, const char *what, kw_pairs *out, kw_error *err);

/* Decimal digits with an optional sign, and nothing else. A number too large for 64 bits saturates. */
bool kw_integer_parse(const char *text, int64_t *out);

/* The position of `name` in any letter case, or -1. */
int kw_names_find(const char *name, const char *const *names, int count);

/* Fails with: OWNER has no NOUN "name"; did you mean "other"? (NOUNs: all, of, them) */
kw_status kw_names_unknown(const char *owner, const char *noun, const char *name, const char *const *names, int count,
                           kw_error *err);

#endif
