#include "tuner/worker/wire.h"

#include "core/clock.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <sys/socket.h>

typedef struct header {
    uint64_t blob_count;
    uint64_t body_size;
    uint64_t blob_sizes[KW_MAX_BLOBS];
} header;

/* Sends or receives all of `size` bytes. */
static kw_wire_result move(int socket, void *bytes, size_t size, bool sending, double deadline)
{
    for (char *at = bytes; size > 0;) {
        struct pollfd ready = {socket, sending ? POLLOUT : POLLIN, 0};
        double left_ms = fmin(1000, fmax(0, ceil(1000 * (deadline - kw_clock_seconds()))));
        if (poll(&ready, 1, (int)left_ms) == 0 && left_ms == 0)
            return KW_WIRE_LATE;

        ssize_t moved =
            sending ? send(socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(socket, at, size, MSG_DONTWAIT);
        if (moved < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (moved <= 0)
            return KW_WIRE_CLOSED;
        at += moved;
        size -= (size_t)moved;
    }
    return KW_WIRE_OK;
}

kw_wire_result kw_wire_send(int socket, const json_t *body, const kw_blob *blobs, int blob_count, double deadline)
{
    kw_text text = {0};

    kw_json_append(&text, body);
    header head = {.blob_count = (uint64_t)blob_count, .body_size = text.size};
    for (int i = 0; i < blob_count; i++)
        head.blob_sizes[i] = blobs[i].size;

    kw_wire_result result = text.failed ? KW_WIRE_CLOSED : move(socket, &head, sizeof head, true, deadline);
    if (result == KW_WIRE_OK)
        result = move(socket, text.data, text.size, true, deadline);
    for (int i = 0; result == KW_WIRE_OK && i < blob_count; i++)
        result = move(socket, (void *)blobs[i].data, blobs[i].size, true, deadline);
    kw_text_free(&text);
    return result;
}

static kw_wire_result receive_text(int socket, size_t size, kw_text *out, double deadline)
{
    char *room = kw_text_grow(out, size);
    return room ? move(socket, room, size, false, deadline) : KW_WIRE_CLOSED;
}

kw_wire_result kw_wire_receive(int socket, kw_message *out, double deadline)
{
    kw_text text = {0};
    header head = {0};

    *out = (kw_message){0};
    kw_wire_result result = move(socket, &head, sizeof head, false, deadline);
    if (result == KW_WIRE_OK)
        result =
            head.blob_count <= KW_MAX_BLOBS ? receive_text(socket, head.body_size, &text, deadline) : KW_WIRE_CLOSED;
    for (; result == KW_WIRE_OK && out->blob_count < (int)head.blob_count; out->blob_count++)
        result = receive_text(socket, head.blob_sizes[out->blob_count], &out->blobs[out->blob_count], deadline);
    if (result == KW_WIRE_OK && !(out->body = json_loadb(text.data, text.size, 0, NULL)))
        result = KW_WIRE_CLOSED;
    kw_text_free(&text);
    if (result != KW_WIRE_OK)
        kw_message_free(out);
    return result;
}

void kw_message_free(kw_message *message)
{
    json_decref(message->body);
    for (int i = 0; i < message->blob_count; i++)
        kw_text_free(&message->blobs[i]);
    *message = (kw_message){0};
}
