#include "tuner/trials/dump.h"

#include "tuner/formats/npy_writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DOWNLOAD_SECONDS 120.0

typedef struct dump {
    kw_session *session;
    const kw_signature *signature;
    const kw_shape *shape;
    const char *folder;
    char path[PATH_MAX + KW_NAME_BYTES + 32];
} dump;

static const char *name_file(dump *d, const kw_argument *arg, const char *suffix)
{
    snprintf(d->path, sizeof d->path, "%s/%s%s.npy", d->folder, arg->name, suffix);
    return d->path;
}

static kw_status write_tensor(dump *d, const kw_argument *arg, kw_order_kind which, const char *suffix, kw_error *err)
{
    const kw_order order = {.kind = which, .argument = (int)(arg - d->signature->args)};
    int64_t extents[KW_MAX_RANK], elements;
    kw_reply reply;

    KW_TRY(kw_argument_extents(arg, d->shape->values, extents, &elements, err));
    if (kw_session_ask(d->session, &order, DOWNLOAD_SECONDS, NULL, &reply) != KW_ANSWER_OK)
        return kw_fail(err, reply.error.status, "cannot read \"%s\": %s", arg->name, reply.error.message);
    kw_status status = kw_npy_write(name_file(d, arg, suffix), kw_argument_type(d->signature, arg, d->shape->values),
                                    arg->rank, extents, reply.values.data, err);
    free(reply.values.data);
    return status;
}

static kw_status write_as_loaded(dump *d, const kw_argument *arg, kw_error *err)
{
    uint64_t bits;

    if (arg->role == KW_ROLE_SCALAR) {
        kw_scalar_bits(arg->type, arg->scalar.integer, arg->scalar.real, &bits);
        return kw_npy_write(name_file(d, arg, ""), arg->type, 0, NULL, &bits, err);
    }
    if (!kw_argument_is_present(arg, d->shape->values))
        return KW_OK;
    if (arg->role != KW_ROLE_OUTPUT)
        KW_TRY(
            write_tensor(d, arg, arg->role == KW_ROLE_INOUT ? KW_ORDER_DOWNLOAD_ORIGINAL : KW_ORDER_DOWNLOAD, "", err));
    return kw_argument_is_written(arg) ? write_tensor(d, arg, KW_ORDER_DOWNLOAD_EXPECTED, ".reference", err) : KW_OK;
}

kw_status kw_dump_tensors(kw_runner *runner, const kw_test_case *test_case, bool has_results, const char *folder,
                          kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    dump d = {runner->session, problem->script->signature, test_case ? &test_case->shape : &problem->shape, folder, ""};
    const kw_argument *end = d.signature->args + d.signature->arg_count;

    for (const kw_argument *arg = d.signature->args; arg < end; arg++) {
        if (has_results && kw_argument_is_written(arg) && kw_argument_is_present(arg, d.shape->values))
            KW_TRY(write_tensor(&d, arg, KW_ORDER_DOWNLOAD, ".result", err));
        else if (kw_argument_is_written(arg))
            unlink(name_file(&d, arg, ".result"));
    }
    KW_TRY(kw_runner_load(runner, test_case, NULL, err)); /* makes them again, if the variant did harm */
    for (const kw_argument *arg = d.signature->args; arg < end; arg++)
        KW_TRY(write_as_loaded(&d, arg, err));
    return KW_OK;
}
