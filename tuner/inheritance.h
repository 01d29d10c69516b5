/* What a script takes over from the other revisions of its kernel, and what it displaces. */
#ifndef KW_TUNER_INHERITANCE_H
#define KW_TUNER_INHERITANCE_H

#include "cache/entry.h"
#include "tuner/trials/session.h"

/* Before work that makes the script its kernel's latest revision. Carries entries over, and warns of those it cannot.
 */
kw_status kw_inheritance_take(kw_session *session, kw_script *script, kw_error *err);

/* Appends "2 winners and 1 build (KEY; KEY; ...)". */
void kw_inheritance_append(kw_text *text, const kw_entries *entries);

#endif
