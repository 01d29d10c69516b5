#include "tuner/worker/caller.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct exchange {
    kw_workload *workload;
    kw_wire wire;
    bool has_reference;
} exchange;

static kw_status broken_off(kw_error *err)
{
    return kw_fail(err, KW_ERROR_CUDA, "the program that has the examples stopped answering");
}

static kw_status ask(exchange *e, const char *what, kw_error *err)
{
    const kw_workload_order *order = &e->workload->order.workload;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", order->caller);

    e->wire = (kw_wire){socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), INFINITY, KW_WIRE_OK};
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    if (e->wire.socket < 0 || connect(e->wire.socket, (const struct sockaddr *)&address, size) != 0)
        return kw_fail(err, KW_ERROR_CUDA, "cannot reach the program that has the examples: %s", strerror(errno));
    json_t *question =
        json_pack("{s:s, s:o}", "ask", what, "shape", kw_shape_to_json(e->workload->signature, &order->shape));
    kw_wire_send_json(&e->wire, question);
    json_decref(question);
    return KW_OK;
}

static kw_status hear_answer(exchange *e, kw_error *err)
{
    json_t *answer = kw_wire_receive_json(&e->wire);
    kw_status status = answer ? KW_OK : broken_off(err);

    if (json_object_get(answer, "error")) {
        status = kw_json_flag(answer, "too_large") ? KW_ERROR_SYSTEM : KW_ERROR_SCRIPT;
        kw_error_set(err, status, "%s", kw_json_string(answer, "error"));
    }
    e->has_reference = kw_json_flag(answer, "has_reference");
    json_decref(answer);
    return status;
}

static kw_status receive_exactly(exchange *e, void *out, size_t bytes, kw_error *err)
{
    size_t size = 0;

    kw_wire_receive(&e->wire, &size, sizeof size);
    if (size == bytes)
        kw_wire_receive(&e->wire, out, bytes);
    return size == bytes && e->wire.state == KW_WIRE_OK ? KW_OK : broken_off(err);
}

/* Entries that point past a cache which is smaller than the caller's wrap around in it. */
static void wrap_pages(const kw_workload *workload, const kw_tensor_data *tensor, kw_blob example)
{
    const kw_argument_hints *hints = &tensor->arg->hints;
    int64_t unit = 0;

    if (hints->pages_dim < 0 || !kw_expr_evaluate(&hints->page_entries, workload->frame.symbols, &unit))
        return;
    int64_t entries = unit * workload->frame.symbols[hints->pages_dim];
    for (size_t i = 0; entries > 0 && i < example.size / (size_t)tensor->type->bytes; i++) {
        if (tensor->type->bytes == 8 && ((int64_t *)example.data)[i] > 0)
            ((int64_t *)example.data)[i] %= entries;
        else if (tensor->type->bytes == 4 && ((int32_t *)example.data)[i] > 0)
            ((int32_t *)example.data)[i] = (int32_t)(((int32_t *)example.data)[i] % entries);
    }
}

/* `extents` are those of the data that comes next. An empty one leaves the buffer as it is. */
static kw_status receive_tensor(exchange *e, const kw_tensor_data *tensor, const int64_t *extents,
                                const kw_buffer *buffer, kw_error *err)
{
    kw_blob data = kw_wire_receive_blob(&e->wire);
    double bytes = tensor->type->bytes;

    for (int axis = 0; axis < tensor->arg->rank; axis++)
        bytes *= extents[axis] < 0 ? NAN : (double)extents[axis];
    kw_status status = e->wire.state == KW_WIRE_OK && bytes == (double)data.size ? KW_OK : broken_off(err);
    if (status == KW_OK && data.size > 0) {
        wrap_pages(e->workload, tensor, data);
        status = kw_tensor_upload(e->workload->gpu, tensor, buffer, data.data, extents, err);
    }
    free(data.data);
    return status;
}

static kw_status receive_scalar(exchange *e, int position, kw_error *err)
{
    const kw_argument *arg = &e->workload->signature->args[position];
    union {
        int64_t integer;
        double real;
    } value;

    KW_TRY(receive_exactly(e, &value, sizeof value, err));
    if (!kw_scalar_bits(arg->type, value.integer, value.real, &e->workload->frame.args[position]))
        return kw_fail(err, KW_ERROR_SCRIPT, "the example of \"%s\" does not fit in %s", arg->name, arg->type->name);
    return KW_OK;
}

static kw_status exchange_inputs(exchange *e, kw_error *err)
{
    const kw_signature *signature = e->workload->signature;
    int64_t extents[KW_MAX_RANK];

    KW_TRY(ask(e, "inputs", err));
    KW_TRY(hear_answer(e, err));
    for (int i = 0; i < signature->arg_count; i++) {
        const kw_tensor_data *tensor = &e->workload->tensors[i];
        if (signature->args[i].role == KW_ROLE_SCALAR)
            KW_TRY(receive_scalar(e, i, err));
        if (!tensor->arg || tensor->arg->role == KW_ROLE_OUTPUT)
            continue;
        KW_TRY(receive_exactly(e, extents, (size_t)tensor->arg->rank * sizeof *extents, err));
        KW_TRY(receive_tensor(e, tensor, extents, &tensor->first, err));
    }
    return KW_OK;
}

static kw_status send_tensor(exchange *e, const kw_tensor_data *tensor, kw_error *err)
{
    kw_text packed = {0};

    kw_status status = kw_tensor_download(e->workload->gpu, tensor, &tensor->first, &packed, err);
    if (status == KW_OK)
        kw_wire_send_blob(&e->wire, (kw_blob){packed.data, packed.size});
    kw_text_free(&packed);
    return status;
}

static kw_status exchange_reference(exchange *e, kw_error *err)
{
    KW_TRY(ask(e, "reference", err));
    KW_FOR_EACH_TENSOR (tensor, e->workload) {
        if (tensor->arg->role != KW_ROLE_OUTPUT)
            KW_TRY(send_tensor(e, tensor, err));
    }
    KW_TRY(hear_answer(e, err));
    KW_FOR_EACH_TENSOR (tensor, e->workload) {
        if (kw_argument_is_written(tensor->arg))
            KW_TRY(receive_tensor(e, tensor, tensor->extents, &tensor->expected, err));
    }
    return KW_OK;
}

static kw_status hang_up(const exchange *e, kw_status status)
{
    if (e->wire.socket >= 0)
        close(e->wire.socket);
    return status;
}

kw_status kw_caller_ask_inputs(kw_workload *workload, bool *has_reference, kw_error *err)
{
    exchange e = {.workload = workload};

    kw_status status = exchange_inputs(&e, err);
    *has_reference = e.has_reference;
    return hang_up(&e, status);
}

kw_status kw_caller_ask_reference(kw_workload *workload, kw_error *err)
{
    exchange e = {.workload = workload};

    kw_status status = exchange_reference(&e, err);
    return hang_up(&e, status);
}
