/* What the searches of the nearest buckets have found. They run the same code, so it is all compiled already. */
#ifndef KW_TUNER_TRIALS_NEIGHBOURS_H
#define KW_TUNER_TRIALS_NEIGHBOURS_H

#include "tuner/trials/job.h"

enum {
    KW_MAX_NEIGHBOURS = 3
};

typedef struct kw_neighbour {
    kw_shape shape;
    json_t *trials; /* as from kw_run_read_fastest */
} kw_neighbour;

typedef struct kw_neighbours {
    int count;
    kw_neighbour items[KW_MAX_NEIGHBOURS]; /* the nearest first */
} kw_neighbours;

/* Other keys of the job's series that were searched under the job's conditions. Free `out` after a failure too. */
kw_status kw_neighbours_read(const kw_session *session, const kw_job *job, kw_neighbours *out, kw_error *err);
void kw_neighbours_free(kw_neighbours *neighbours);

#endif
