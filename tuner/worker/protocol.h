/* What the tuner asks of its worker, and what it hears back. Both ends are one binary, so structs cross as they are. */
#ifndef KW_TUNER_WORKER_PROTOCOL_H
#define KW_TUNER_WORKER_PROTOCOL_H

#include "core/names.h"
#include "core/plan.h"
#include "core/shape.h"
#include "tuner/formats/array.h"
#include "tuner/trials/statistics.h"
#include "tuner/worker/wire.h"

#define KW_WORKER_FLAG "--internal-worker"

enum {
    KW_MAX_BATCHES = 64,
    KW_WORKER_SOCKET = 3,
    KW_WORKER_EXIT_SIGNALLED = 128 /* plus the number of a fault's signal, where another process sent that */
};

typedef enum kw_order_kind {
    KW_ORDER_START,    /* open `device`, with the tuner's own kernels as the cubin */
    KW_ORDER_LOAD,     /* make the workload, with the support module as the cubin and its reference as the plan */
    KW_ORDER_READ,     /* send back the values of the steering input `argument` */
    KW_ORDER_DOWNLOAD, /* send back the elements of the tensor `argument`, as they are now */
    KW_ORDER_DOWNLOAD_ORIGINAL, /* or as an inout was at first */
    KW_ORDER_DOWNLOAD_EXPECTED, /* or as the reference left them */
    KW_ORDER_TRIAL,             /* run the plan of the cubin, or with none of the support module */
    KW_ORDER_TIME_EMPTY,        /* time a kernel that does nothing */
    KW_ORDER_TIME_READING       /* time a plain read of timing.bytes */
} kw_order_kind;

/* One recorded call: its sizes, and the user's own values for steering inputs, by argument. */
typedef struct kw_batch {
    kw_shape shape;
    kw_array given[KW_MAX_ARGS];
} kw_batch;

typedef struct kw_workload_order {
    kw_shape shape;
    bool repeatable;
    bool hostile;
    bool padded; /* every declared stride is larger than it needs to be */
    json_t *signature, *comparisons;
    json_t *generator; /* a plan, or NULL where the random fill is all there is */
    int batch_count;   /* the sets take these in turn, so the first is checked; 0 where all inputs are generated */
    kw_batch *batches;
    char caller[KW_NAME_BYTES]; /* the socket of a program that has example inputs (caller.h), or "" */
} kw_workload_order;

typedef struct kw_timing_order {
    int samples;      /* 0: no timing */
    double cutoff_ns; /* one sample is enough for anything slower; 0 for no cutoff */
    bool cold;
    double bytes; /* that one call moves */
} kw_timing_order;

/* An order that is sent borrows what it points to, and one that was received owns it. */
typedef struct kw_order {
    kw_order_kind kind;
    kw_blob cubin;
    json_t *plan;
    int device;
    int argument;
    bool check; /* before a trial's timing */
    kw_timing_order timing;
    kw_workload_order workload;
} kw_order;

typedef struct kw_reply {
    kw_error error; /* unless its status is KW_OK, only `fatal` means anything beside it */
    bool fatal;     /* a fault has spoilt every later use of CUDA */

    size_t free_bytes;          /* of a start: the GPU's memory that is left beside the worker's context */
    int64_t valid[KW_MAX_ARGS]; /* of a load: the entries of 0 or more in each steering input */
    kw_blob values;             /* of a download, or of a read as int64_t; whoever holds the reply frees them */

    char fault[4096]; /* of a check: a line for each, and none when the variant is right */
    bool spoilt;      /* it wrote where it should not, so the workload cannot be trusted any more */
    bool is_hopeless; /* the reference gave a NaN that nothing can match */
    kw_samples samples;
    int blocks_per_sm[KW_MAX_STEPS];

    double seconds, timing_seconds; /* that the order took, and the part of that which was timing */
} kw_reply;

/* The shape of batch `number` where the first has the shape `first`, whose free dimensions may have been lowered. */
kw_shape kw_batch_shape(const kw_batch *batches, int number, const kw_shape *first);
void kw_batches_free(kw_batch *batches, int count);

/* Whether a process raises this signal by its own fault. Any other comes from outside. */
bool kw_signal_is_fault(int number);

void kw_order_send(kw_wire *wire, const kw_order *order);
/* Free `out` whatever the wire's state. */
void kw_order_receive(kw_wire *wire, kw_order *out);
void kw_order_free(kw_order *order);

void kw_reply_send(kw_wire *wire, const kw_reply *reply);
/* *out is zeroed unless the wire is still KW_WIRE_OK. */
void kw_reply_receive(kw_wire *wire, kw_reply *out);

#endif
