/* Working through many shapes on one or more GPUs. */
#ifndef KW_COMMAND_DEVICES_H
#define KW_COMMAND_DEVICES_H

#include "tuner/command/commands.h"

typedef kw_status kw_devices_check(kw_setup *setup, const kw_job *job, kw_error *err);
typedef kw_status kw_devices_work(kw_setup *setup, const kw_job *job, json_t **result, kw_error *err);

/*
 * Checks every shape's job, then does each once for each model among the request's GPUs. A GPU has its own thread,
 * setup and worker, and takes the next job that its model lacks. A job that fails does not stop the others, but fails
 * the whole at the end. The results are in the order of the shapes, and then of the models.
 */
kw_status kw_devices_run(kw_setup *first, kw_devices_check *check, kw_devices_work *work, json_t **results,
                         kw_error *err);

#endif
