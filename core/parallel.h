/* Doing independent pieces of work on all cores. */
#ifndef KW_CORE_PARALLEL_H
#define KW_CORE_PARALLEL_H

#include "core/error.h"

#include <stddef.h>

typedef kw_status kw_task(void *user, size_t number, kw_error *err);

/* The cores that this process may use. */
int kw_core_count(void);

/*
 * Runs the task for each number below `count`, on the calling thread and on others, `threads` in all; 0 means one for
 * each core. After a failure no more start, and the failure with the lowest number is returned.
 */
kw_status kw_parallel_run(size_t count, int threads, kw_task *task, void *user, kw_error *err);

#endif
