/* How the commands speak of a choice that follows a shipped winner. */
#ifndef KW_COMMAND_SHIPPED_H
#define KW_COMMAND_SHIPPED_H

#include "runtime/choose.h"

/* {key, device, profile, median_us, stale, adapted}; NULL for a choice with another source. */
json_t *kw_shipped_describe(const kw_choice *choice, const char *revision);

void kw_shipped_append_origin(kw_text *text, const kw_choice *choice, const char *revision);

#endif
