/* Bytes between the tuner and its worker, over a socket. */
#ifndef KW_TUNER_WORKER_WIRE_H
#define KW_TUNER_WORKER_WIRE_H

#include "core/json.h"

typedef enum kw_wire_state {
    KW_WIRE_OK,
    KW_WIRE_CLOSED,
    KW_WIRE_LATE
} kw_wire_state;

/* One exchange. Once `state` is not KW_WIRE_OK nothing more moves, so one check at the end is enough. */
typedef struct kw_wire {
    int socket;
    double seconds_left; /* or INFINITY. Time for which this process is suspended does not count */
    kw_wire_state state;
} kw_wire;

/* Bytes that may be borrowed or owned, as their holder says. */
typedef struct kw_blob {
    void *data;
    size_t size;
} kw_blob;

/* Exactly `size` bytes. */
void kw_wire_send(kw_wire *wire, const void *bytes, size_t size);
void kw_wire_receive(kw_wire *wire, void *bytes, size_t size);

/* A received blob is from malloc, or {0} if it is empty. */
void kw_wire_send_blob(kw_wire *wire, kw_blob blob);
kw_blob kw_wire_receive_blob(kw_wire *wire);

/* An object, or NULL. */
void kw_wire_send_json(kw_wire *wire, const json_t *json);
json_t *kw_wire_receive_json(kw_wire *wire);

#endif
