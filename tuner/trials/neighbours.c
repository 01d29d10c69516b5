#include "tuner/trials/neighbours.h"

#include "cache/runs.h"
#include "runtime/jit/maker.h"

#include <math.h>

enum {
    MOST_TRIALS = 128 /* of each neighbour */
};

#define MOST_DOUBLINGS 2.0 /* a bucket that is further away is another problem */

/* The position of the nearest run, or -1 if there is none. */
static int find_nearest(const kw_key *key, const json_t *runs, kw_shape *nearest)
{
    const kw_shape own = kw_shape_largest(key->signature, &key->shape);
    double least = INFINITY;
    const json_t *run;
    int found = -1;
    size_t i;

    json_array_foreach (runs, i, run) {
        kw_shape shape;
        if (kw_shape_parse(key->signature, kw_json_string(run, "shape"), KW_NEED_ALL, &shape, NULL) != KW_OK)
            continue;
        const kw_shape largest = kw_shape_largest(key->signature, &shape);
        double distance = kw_shape_distance(key->signature, &own, &largest);
        if (distance < least && distance <= MOST_DOUBLINGS) {
            least = distance;
            *nearest = shape;
            found = (int)i;
        }
    }
    return found;
}

kw_status kw_neighbours_read(const kw_session *session, const kw_job *job, kw_neighbours *out, kw_error *err)
{
    const kw_run run = {.key = kw_problem_key(&job->problem),
                        .device = &session->device,
                        .profile = job->profile,
                        .timing = kw_job_timing(job)};
    kw_status status = KW_OK;
    json_t *runs;

    *out = (kw_neighbours){0};
    KW_TRY(kw_run_list_neighbours(session->store, &run, &runs, err));
    while (status == KW_OK && out->count < KW_MAX_NEIGHBOURS) {
        kw_neighbour *neighbour = &out->items[out->count];
        int nearest = find_nearest(&run.key, runs, &neighbour->shape);
        if (nearest < 0)
            break;
        int64_t id = kw_json_integer(json_array_get(runs, (size_t)nearest), "id");
        status = kw_run_read_fastest(session->store, id, MOST_TRIALS, &neighbour->trials, err);
        out->count += status == KW_OK;
        json_array_remove(runs, (size_t)nearest);
    }
    json_decref(runs);
    return status;
}

void kw_neighbours_free(kw_neighbours *neighbours)
{
    for (int i = 0; i < neighbours->count; i++)
        json_decref(neighbours->items[i].trials);
    *neighbours = (kw_neighbours){0};
}
