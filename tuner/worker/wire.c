#include "tuner/worker/wire.h"

#include "core/clock.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SLICE_SECONDS 0.05

/* Waiting is in slices, and none counts for more than its length: Ctrl-Z or a suspended job uses up no time. */
static void wait_until_ready(kw_wire *wire, short event)
{
    struct pollfd wanted = {wire->socket, event, 0};
    double slice = fmax(0, fmin(SLICE_SECONDS, wire->seconds_left));
    double started = kw_clock_seconds();

    int ready = poll(&wanted, 1, isinf(wire->seconds_left) ? -1 : (int)ceil(1000 * slice));
    wire->seconds_left -= fmin(slice, kw_clock_seconds() - started);
    if (ready == 0 && slice == 0)
        wire->state = KW_WIRE_LATE;
}

static void move(kw_wire *wire, char *at, size_t size, bool sending)
{
    while (size > 0 && wire->state == KW_WIRE_OK) {
        ssize_t moved = sending ? send(wire->socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(wire->socket, at, size, MSG_DONTWAIT);
        if (moved > 0) {
            at += moved;
            size -= (size_t)moved;
        } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            wait_until_ready(wire, sending ? POLLOUT : POLLIN);
        } else {
            wire->state = KW_WIRE_CLOSED;
        }
    }
}

void kw_wire_send(kw_wire *wire, const void *bytes, size_t size)
{
    move(wire, (char *)bytes, size, true);
}

void kw_wire_receive(kw_wire *wire, void *bytes, size_t size)
{
    move(wire, bytes, size, false);
}

void kw_wire_send_blob(kw_wire *wire, kw_blob blob)
{
    kw_wire_send(wire, &blob.size, sizeof blob.size);
    kw_wire_send(wire, blob.data, blob.size);
}

kw_blob kw_wire_receive_blob(kw_wire *wire)
{
    kw_blob blob = {0};

    kw_wire_receive(wire, &blob.size, sizeof blob.size);
    if (wire->state == KW_WIRE_OK && blob.size > 0 && !(blob.data = malloc(blob.size)))
        wire->state = KW_WIRE_CLOSED;
    kw_wire_receive(wire, blob.data, blob.size);
    if (wire->state == KW_WIRE_OK)
        return blob;
    free(blob.data);
    return (kw_blob){0};
}

void kw_wire_send_json(kw_wire *wire, const json_t *json)
{
    kw_text text = {0};

    if (json)
        kw_json_append(&text, json);
    if (text.failed)
        wire->state = KW_WIRE_CLOSED;
    kw_wire_send_blob(wire, (kw_blob){text.data, text.size});
    kw_text_free(&text);
}

json_t *kw_wire_receive_json(kw_wire *wire)
{
    kw_blob text = kw_wire_receive_blob(wire);
    json_t *json = NULL;

    if (text.size > 0 && !(json = json_loadb(text.data, text.size, 0, NULL)))
        wire->state = KW_WIRE_CLOSED;
    free(text.data);
    return json;
}
