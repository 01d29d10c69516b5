/* One HTML page about a database. It has no scripts, and refers to nothing outside itself. */
#ifndef KW_TUNER_REPORT_REPORT_H
#define KW_TUNER_REPORT_REPORT_H

#include "cache/store.h"

#include <stdio.h>

/*
 * `kernel` may be NULL, and so may `keys`, an object whose names are the keys to show. The caller checks `file` for
 * errors. *counts is {keys, winners, trials, failed, plotted}.
 */
kw_status kw_report_write(kw_store *store, const char *kernel, const json_t *keys, FILE *file, json_t **counts,
                          kw_error *err);

#endif
