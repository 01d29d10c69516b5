/*
 * The worker: this same program, started again with KW_WORKER_FLAG. All GPU work happens there, since a fault ruins a
 * process's use of CUDA for good, and a kernel that never ends can only be stopped by killing its process.
 */
#ifndef KW_TUNER_WORKER_CLIENT_H
#define KW_TUNER_WORKER_CLIENT_H

#include "tuner/worker/protocol.h"

#include <sys/types.h>

/* {0} is a worker that is not running. */
typedef struct kw_worker {
    pid_t pid;
    int socket;
} kw_worker;

typedef enum kw_answer {
    KW_ANSWER_OK,
    KW_ANSWER_REFUSED, /* the worker lives on */
    KW_ANSWER_CRASHED,
    KW_ANSWER_LATE,
    KW_ANSWER_DISTURBED /* a signal from outside ended it or held it up, which says nothing about the order */
} kw_answer;

/* Work for the tuner to do while the worker has an order. {0} is none. */
typedef struct kw_chore {
    void (*run)(void *user);
    void *user;
} kw_chore;

/* The worker is killed when the thread that started it ends. */
kw_status kw_worker_start(kw_worker *worker, kw_error *err);
void kw_worker_stop(kw_worker *worker);

/*
 * Anything but KW_ANSWER_OK fills in reply->error, and anything but that or a refusal leaves the worker stopped.
 * `meanwhile` may be NULL, and its time does not count towards `seconds`.
 */
kw_answer kw_worker_ask(kw_worker *worker, const kw_order *order, double seconds, const kw_chore *meanwhile,
                        kw_reply *reply);

#endif
