#include "tuner/trials/session.h"

#include "core/clock.h"
#include "generator/embedded.h"
#include "runtime/driver.h"
#include "runtime/jit/compile_cache.h"
#include "tuner/trials/gpu_users.h"
#include "tuner/worker/turns.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    START_SECONDS = 120,
    MOST_ATTEMPTS = 3
};

kw_status kw_session_open(const kw_session_options *options, kw_session *out, kw_error *err)
{
    CUdevice handle;

    *out = (kw_session){.options = *options, .compiler.threads = options->threads};
    out->options.target = NULL;
    if (options->access != KW_ACCESS_NONE)
        KW_TRY(kw_store_open(options->database, options->access, &out->store, err));
    snprintf(out->device.name, sizeof out->device.name, "no GPU");
    if (options->target) {
        out->device.target = *options->target;
        return KW_OK;
    }
    if (kw_driver_load(&out->no_gpu) != KW_OK) {
        return kw_target_parse(KW_DEFAULT_ARCH, &out->device.target, err);
    }
    KW_TRY(kw_device_find(options->ordinal, &handle, err));
    out->has_gpu = true;
    KW_TRY(kw_device_describe(handle, &out->device, err));
    kw_compile_fit_target(&out->device.target, NULL); /* a command that compiles nothing needs no NVRTC */
    return KW_OK;
}

void kw_session_close(kw_session *session)
{
    kw_worker_stop(&session->worker);
    kw_compiler_free(&session->compiler);
    json_decref(session->prepared);
    kw_cubin_free(&session->helpers);
    json_decref(session->warnings);
    kw_store_close(session->store);
    *session = (kw_session){0};
}

void kw_session_tell(const kw_session *session, kw_news kind, const char *format, ...)
{
    char line[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (session->options.tell)
        session->options.tell(kind, line);
}

kw_answer kw_session_ask(kw_session *session, const kw_order *order, double seconds, const kw_chore *meanwhile,
                         kw_reply *reply)
{
    double started = kw_clock_seconds();

    kw_answer answer = kw_worker_ask(&session->worker, order, seconds, meanwhile, reply);
    double spent = answer == KW_ANSWER_OK ? reply->seconds : kw_clock_seconds() - started;
    session->timing_seconds += reply->timing_seconds;
    session->checking_seconds += spent - reply->timing_seconds;
    return answer;
}

kw_spending kw_session_spending(const kw_session *session, const kw_spending *before)
{
    const kw_pool_state pool = kw_compiler_state(&session->compiler);
    const kw_spending earlier = before ? *before : (kw_spending){0};

    return (kw_spending){
        .compiling_seconds = session->compiler.waited_seconds - earlier.compiling_seconds,
        .checking_seconds = session->checking_seconds - earlier.checking_seconds,
        .timing_seconds = session->timing_seconds - earlier.timing_seconds,
        .compiles = pool.finished - earlier.compiles,
        .compile_core_seconds = pool.seconds - earlier.compile_core_seconds,
    };
}

static kw_status compile_helpers(kw_session *session, kw_error *err)
{
    static const char include[] = "#include \"helpers.h\"";
    const char *source = kw_embedded_find("templates/tuner/", "helpers", ".cu")->text;
    const char *header = kw_embedded_find("templates/tuner/", "helpers", ".h")->text;
    kw_unit unit = {.plan = json_object()};

    memcpy(unit.arch, session->device.target.arch, sizeof unit.arch);
    kw_text_printf(&unit.source, "%s%s", header, strstr(source, include) + strlen(include));
    kw_status status = kw_compile_cache_find_stored(session->store, &unit, &session->helpers, NULL);
    if (status != KW_OK && (status = kw_unit_compile(&unit, &session->helpers, err)) == KW_OK &&
        session->store->writable)
        status = kw_cubins_write(session->store, &session->helpers, err);
    kw_unit_free(&unit);
    return status;
}

kw_status kw_session_allow_retry(const kw_session *session, int attempt, const kw_error *why, kw_error *err)
{
    if (attempt == MOST_ATTEMPTS)
        return kw_fail(err, KW_ERROR_SYSTEM,
                       "%s, on the last of %d tries; no variant is blamed for it, and the same command resumes",
                       why->message, attempt);
    kw_session_tell(session, KW_NEWS_WARNING, "%s; trying again with a new one", why->message);
    return KW_OK;
}

static kw_status start_worker(kw_session *session, kw_error *err)
{
    const kw_text *code = &session->helpers.code;
    const kw_order order = {
        .kind = KW_ORDER_START, .device = session->options.ordinal, .cubin = {code->data, code->size}};
    kw_reply reply;

    for (int attempt = 1;; attempt++) {
        KW_TRY(kw_worker_start(&session->worker, err));
        kw_answer answer = kw_worker_ask(&session->worker, &order, START_SECONDS, NULL, &reply);
        session->free_bytes = reply.free_bytes;
        if (answer == KW_ANSWER_OK)
            return KW_OK;
        if (answer != KW_ANSWER_DISTURBED)
            return kw_fail(err, KW_ERROR_CUDA, "the worker could not start: %s", reply.error.message);
        KW_TRY(kw_session_allow_retry(session, attempt, &reply.error, err));
    }
}

kw_status kw_session_need_worker(kw_session *session, kw_error *err)
{
    if (!session->has_gpu)
        return kw_fail(err, KW_ERROR_NO_GPU, "this needs a GPU: %s", session->no_gpu.message);
    if (session->worker.pid)
        return KW_OK;
    if (!session->helpers.code.size) {
        int others = kw_gpu_count_users(session->options.ordinal) - session->options.is_guest;
        if (others > 0 && !getenv(KW_TURNS_VARIABLE))
            kw_session_tell(session, KW_NEWS_WARNING,
                            "%d other process%s using this GPU, which can disturb the timings", others,
                            others == 1 ? " is" : "es are");
        KW_TRY(compile_helpers(session, err));
    }
    session->loaded = NULL;
    return start_worker(session, err);
}
