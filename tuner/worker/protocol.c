/* A struct goes first. What its pointers lead to follows, and the receiver replaces each of them. */
#include "tuner/worker/protocol.h"

#include <signal.h>
#include <stdlib.h>

bool kw_signal_is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL || number == SIGTRAP ||
           number == SIGABRT || number == SIGSYS;
}

kw_shape kw_batch_shape(const kw_batch *batches, int number, const kw_shape *first)
{
    kw_shape shape = *first;

    for (int i = 0; number > 0 && i < KW_MAX_DIMS; i++)
        if (batches[number].shape.values[i] != batches[0].shape.values[i])
            shape.values[i] = batches[number].shape.values[i];
    return shape;
}

void kw_batches_free(kw_batch *batches, int count)
{
    for (int number = 0; number < count; number++)
        for (int i = 0; i < KW_MAX_ARGS; i++)
            kw_array_free(&batches[number].given[i]);
    free(batches);
}

static void send_batches(kw_wire *wire, const kw_workload_order *order)
{
    kw_wire_send_blob(wire, (kw_blob){order->batches, (size_t)order->batch_count * sizeof *order->batches});
    for (int number = 0; number < order->batch_count; number++) {
        const kw_array *given = order->batches[number].given;
        for (int i = 0; i < KW_MAX_ARGS; i++)
            kw_wire_send_blob(wire, (kw_blob){given[i].values, given[i].count * sizeof *given[i].values});
    }
}

static void receive_batches(kw_wire *wire, kw_workload_order *out)
{
    kw_blob all = kw_wire_receive_blob(wire);

    out->batches = all.data;
    out->batch_count = (int)(all.size / sizeof *out->batches);
    for (int number = 0; number < out->batch_count; number++)
        for (int i = 0; i < KW_MAX_ARGS; i++)
            out->batches[number].given[i].values = kw_wire_receive_blob(wire).data;
}

void kw_order_send(kw_wire *wire, const kw_order *order)
{
    kw_wire_send(wire, order, sizeof *order);
    kw_wire_send_blob(wire, order->cubin);
    kw_wire_send_json(wire, order->plan);
    if (order->kind != KW_ORDER_LOAD)
        return;
    kw_wire_send_json(wire, order->workload.signature);
    kw_wire_send_json(wire, order->workload.comparisons);
    kw_wire_send_json(wire, order->workload.generator);
    send_batches(wire, &order->workload);
}

void kw_order_receive(kw_wire *wire, kw_order *out)
{
    *out = (kw_order){0};
    kw_wire_receive(wire, out, sizeof *out);
    out->cubin = kw_wire_receive_blob(wire);
    out->plan = kw_wire_receive_json(wire);
    if (out->kind != KW_ORDER_LOAD) {
        out->workload = (kw_workload_order){0};
        return;
    }
    out->workload.signature = kw_wire_receive_json(wire);
    out->workload.comparisons = kw_wire_receive_json(wire);
    out->workload.generator = kw_wire_receive_json(wire);
    receive_batches(wire, &out->workload);
}

void kw_order_free(kw_order *order)
{
    free(order->cubin.data);
    json_decref(order->plan);
    json_decref(order->workload.signature);
    json_decref(order->workload.comparisons);
    json_decref(order->workload.generator);
    kw_batches_free(order->workload.batches, order->workload.batch_count);
    *order = (kw_order){0};
}

void kw_reply_send(kw_wire *wire, const kw_reply *reply)
{
    kw_wire_send(wire, reply, sizeof *reply);
    kw_wire_send_blob(wire, reply->values);
}

void kw_reply_receive(kw_wire *wire, kw_reply *out)
{
    kw_wire_receive(wire, out, sizeof *out);
    out->values = kw_wire_receive_blob(wire);
    if (wire->state != KW_WIRE_OK)
        *out = (kw_reply){0};
}
