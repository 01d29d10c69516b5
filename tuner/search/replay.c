#include "tuner/search/replay.h"

#include "core/random.h"
#include "tuner/search/recording.h"

#include <math.h>
#include <stdlib.h>

typedef struct replay {
    kw_recording recording;
    kw_search *search;
    int *tried; /* rows in the order proposed; those from `reported` on are outstanding */
    int proposed, reported;
} replay;

static bool has_row(void *user, const kw_point *point)
{
    const kw_recording *recording = user;
    return kw_points_find(&recording->rows, point) >= 0;
}

static void drive(replay *r)
{
    const kw_points *rows = &r->recording.rows;

    for (;;) {
        kw_point point;
        while (kw_search_next(r->search, &point) == KW_SEARCH_TRY)
            r->tried[r->proposed++] = kw_points_find(rows, &point);
        if (r->reported == r->proposed)
            return;
        int row = r->tried[r->reported++];
        kw_search_report(r->search, &rows->items[row], r->recording.times_us[row]);
    }
}

/* Rows can be too scarce in their grid for the search to come across. It is then handed them, shuffled, one by one. */
static kw_status hint_missed_rows(replay *r, uint64_t seed, int max_trials, kw_error *err)
{
    const kw_points *rows = &r->recording.rows;
    int *left = calloc(rows->count, sizeof *left);

    if (!left)
        return kw_fail_memory(err);
    for (int row = 0; row < rows->count; row++)
        left[row] = row;
    for (int count = rows->count; count > 0 && r->proposed < max_trials && r->proposed < rows->count; count--) {
        int *pick = &left[kw_random_below(&seed, count)];
        kw_search_hint(r->search, &rows->items[*pick]);
        *pick = left[count - 1];
        drive(r);
    }
    free(left);
    return KW_OK;
}

static kw_status summarize(const replay *r, kw_replay_result *out, kw_error *err)
{
    const kw_recording *recording = &r->recording;
    kw_replay_result result = {
        .trials = r->reported, .row_count = recording->rows.count, .best_us = INFINITY, .space_best_us = INFINITY};
    const kw_point *best = NULL;

    for (int row = 0; row < recording->rows.count; row++)
        result.space_best_us = fmin(result.space_best_us, recording->times_us[row]);
    for (int i = 0; i < r->reported; i++) {
        double time_us = recording->times_us[r->tried[i]];
        result.failed_trials += time_us == INFINITY;
        if (time_us < result.best_us) {
            result.best_us = time_us;
            best = &recording->rows.items[r->tried[i]];
        }
    }
    if (best && !(result.best_variant = kw_recording_describe(recording, best)))
        return kw_fail_memory(err);
    *out = result;
    return KW_OK;
}

kw_status kw_replay_run(const char *csv_path, kw_strategy strategy, uint64_t seed, int max_trials,
                        kw_replay_result *out, kw_error *err)
{
    replay r = {0};

    *out = (kw_replay_result){0};
    KW_TRY(kw_recording_read(csv_path, &r.recording, err));
    kw_search_options options = {.axis_count = r.recording.axis_count,
                                 .allows = has_row,
                                 .user = &r.recording,
                                 .strategy = strategy,
                                 .seed = seed,
                                 .max_trials = max_trials};
    memcpy(options.axes, r.recording.axes, sizeof options.axes);
    kw_status status = kw_search_create(&options, &r.search, err);
    if (status != KW_OK)
        goto done;
    if (!(r.tried = calloc(r.recording.rows.count, sizeof *r.tried))) {
        status = kw_fail_memory(err);
        goto done;
    }
    drive(&r);
    if ((status = hint_missed_rows(&r, seed, max_trials, err)) == KW_OK)
        status = summarize(&r, out, err);
done:
    free(r.tried);
    kw_search_free(r.search);
    kw_recording_free(&r.recording);
    return status;
}

void kw_replay_result_free(kw_replay_result *result)
{
    json_decref(result->best_variant);
    *result = (kw_replay_result){0};
}
