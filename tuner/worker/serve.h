/* The worker's own side of protocol.h. */
#ifndef KW_TUNER_WORKER_SERVE_H
#define KW_TUNER_WORKER_SERVE_H

/* The main function of a process that was started with KW_WORKER_FLAG. */
int kw_worker_serve(void);

#endif
