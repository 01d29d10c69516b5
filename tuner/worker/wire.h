/* Messages between the tuner and its worker: a JSON object and some blobs, over a socket. Both ends are one binary. */
#ifndef KW_TUNER_WORKER_WIRE_H
#define KW_TUNER_WORKER_WIRE_H

#include "core/json.h"
#include "core/signature.h"

enum {
    KW_MAX_BLOBS = KW_MAX_ARGS + 1
};

typedef struct kw_blob {
    const void *data;
    size_t size;
} kw_blob;

/* A received message. Each blob is aligned as malloc aligns. */
typedef struct kw_message {
    json_t *body;
    int blob_count;
    kw_text blobs[KW_MAX_BLOBS];
} kw_message;

typedef enum kw_wire_result {
    KW_WIRE_OK,
    KW_WIRE_CLOSED,
    KW_WIRE_LATE
} kw_wire_result;

/* `deadline` is on kw_clock_seconds, or INFINITY. */
kw_wire_result kw_wire_send(int socket, const json_t *body, const kw_blob *blobs, int blob_count, double deadline);
kw_wire_result kw_wire_receive(int socket, kw_message *out, double deadline);
void kw_message_free(kw_message *message);

#endif
