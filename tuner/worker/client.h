/*
 * The worker: this same program, started again with KW_WORKER_FLAG. All GPU work happens there, since a fault ruins a
 * process's use of CUDA for good, and a kernel that never ends can only be stopped by killing its process.
 */
#ifndef KW_TUNER_WORKER_CLIENT_H
#define KW_TUNER_WORKER_CLIENT_H

#include "tuner/worker/wire.h"

#include <sys/types.h>

#define KW_WORKER_FLAG "--internal-worker"

enum {
    KW_WORKER_SOCKET = 3
};

/* {0} is a worker that is not running. */
typedef struct kw_worker {
    pid_t pid;
    int socket;
} kw_worker;

typedef enum kw_answer {
    KW_ANSWER_OK,
    KW_ANSWER_REFUSED, /* the worker lives on */
    KW_ANSWER_CRASHED,
    KW_ANSWER_LATE
} kw_answer;

/* The worker is killed when the thread that started it ends. */
kw_status kw_worker_start(kw_worker *worker, kw_error *err);
void kw_worker_stop(kw_worker *worker);

/* Takes over `request`. Anything but KW_ANSWER_OK fills in `why`; after a crash or lateness the worker is stopped. */
kw_answer kw_worker_ask(kw_worker *worker, json_t *request, const kw_blob *blobs, int blob_count, double seconds,
                        kw_message *reply, kw_error *why);

/* The worker's own main function (serve.c). */
int kw_worker_serve(void);

#endif
