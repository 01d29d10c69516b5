/*
 * A recorded search space, read from a table. Its header names the parameters, `outcome` and `time_us`. Each row is
 * one variant. A column of numbers is an ordered axis; any other column is an unordered one.
 */
#ifndef KW_TUNER_SEARCH_RECORDING_H
#define KW_TUNER_SEARCH_RECORDING_H

#include "tuner/search/points.h"

#include <jansson.h>

enum {
    KW_RECORDING_MAX_BYTES = 64 << 20,
    KW_RECORDING_MAX_ROWS = 1 << 20
};

typedef struct kw_recording {
    int axis_count;
    kw_axis axes[KW_SEARCH_MAX_AXES];
    json_t *names;                      /* an array of axis_count strings */
    json_t *values[KW_SEARCH_MAX_AXES]; /* for each axis, an array of its values by position */
    kw_points rows;
    double *times_us; /* for each row; INFINITY unless its outcome is ok */
} kw_recording;

/* On success there is at least one row. On failure *out holds nothing to free. */
kw_status kw_recording_read(const char *path, kw_recording *out, kw_error *err);
void kw_recording_free(kw_recording *recording);

/* A new object from parameter names to values, or NULL when memory runs out. */
json_t *kw_recording_describe(const kw_recording *recording, const kw_point *point);

#endif
