/*
 * Work that a fork must not cut in two. A child has only the thread that forked, so a lock that another thread held
 * inside NVRTC or the driver would stay locked for ever. fork() therefore waits until no such work is under way.
 */
#ifndef KW_CORE_FORK_H
#define KW_CORE_FORK_H

/* Any number of threads may be between these two. They do not nest. */
void kw_fork_hold(void);
void kw_fork_release(void);

#endif
