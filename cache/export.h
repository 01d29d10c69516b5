/* Turning a scratch database into an export: a file for libkernwright_rt, which nothing writes again. */
#ifndef KW_CACHE_EXPORT_H
#define KW_CACHE_EXPORT_H

#include "cache/store.h"

/*
 * Keeps the sound winners and the builds of each kernel's latest revision, and all refutations. Fails if any of it is
 * damaged. *refuted counts the winners that are left out.
 */
kw_status kw_export_finish(kw_store *scratch, int *refuted, kw_error *err);

/* Appends the file's bytes. */
kw_status kw_export_append(kw_text *bytes, kw_store *scratch, kw_error *err);

#endif
