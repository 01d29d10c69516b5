#include "tuner/lab.h"

#include "generator/embedded.h"
#include "runtime/driver.h"
#include "runtime/jit/fallback.h"
#include "tuner/gpu_users.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    START_SECONDS = 120
};

kw_status kw_lab_open(const kw_lab_options *options, kw_lab *out, kw_error *err)
{
    CUdevice handle;

    *out = (kw_lab){.options = *options};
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
    return kw_device_describe(handle, &out->device, err);
}

void kw_lab_close(kw_lab *lab)
{
    kw_worker_stop(&lab->worker);
    kw_pool_free(lab->pool);
    kw_cubin_free(&lab->helpers);
    kw_store_close(lab->store);
    *lab = (kw_lab){0};
}

void kw_lab_tell(const kw_lab *lab, kw_news kind, const char *format, ...)
{
    char line[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (lab->options.tell)
        lab->options.tell(kind, line);
}

kw_status kw_lab_need_writable(const kw_lab *lab, kw_error *err)
{
    return lab->store->writable
               ? KW_OK
               : kw_fail(err, KW_ERROR_DATABASE, "%s is read-only; name another file with --db", lab->store->path);
}

kw_status kw_lab_compile(kw_lab *lab, kw_compile_job *job, kw_error *err)
{
    if (!lab->pool)
        KW_TRY(kw_pool_create(lab->options.threads, &lab->pool, err));
    kw_status status = job->status = kw_fallback_find(lab->store, &job->unit, &job->cubin, &job->error);
    if (status == KW_ERROR_NOT_FOUND)
        kw_pool_submit(lab->pool, job);
    else if (status != KW_OK)
        return kw_fail(err, status, "%s", job->error.message);
    return KW_OK;
}

static kw_status compile_helpers(kw_lab *lab, kw_error *err)
{
    static const char include[] = "#include \"helpers.h\"";
    const char *source = kw_embedded_find("templates/tuner/", "helpers", ".cu")->text;
    const char *header = kw_embedded_find("templates/tuner/", "helpers", ".h")->text;
    kw_unit unit = {.plan = json_object()};

    memcpy(unit.arch, lab->device.target.arch, sizeof unit.arch);
    kw_text_printf(&unit.source, "%s%s", header, strstr(source, include) + strlen(include));
    kw_status status = kw_fallback_find(lab->store, &unit, &lab->helpers, NULL);
    if (status != KW_OK && (status = kw_unit_compile(&unit, &lab->helpers, err)) == KW_OK && lab->store->writable)
        status = kw_cubins_write(lab->store, &lab->helpers, err);
    kw_unit_free(&unit);
    return status;
}

kw_status kw_lab_need_worker(kw_lab *lab, kw_error *err)
{
    kw_message reply;
    kw_error why;

    if (!lab->has_gpu)
        return kw_fail(err, KW_ERROR_NO_GPU, "this needs a GPU: %s", lab->no_gpu.message);
    if (lab->worker.pid)
        return KW_OK;
    if (!lab->helpers.code.size) {
        int others = kw_gpu_count_users(lab->options.ordinal);
        if (others > 0)
            kw_lab_tell(lab, KW_NEWS_WARNING, "%d other process%s using this GPU, which can disturb the timings",
                        others, others == 1 ? " is" : "es are");
        KW_TRY(compile_helpers(lab, err));
    }
    lab->loaded = NULL;
    KW_TRY(kw_worker_start(&lab->worker, err));
    const kw_blob helpers = {lab->helpers.code.data, lab->helpers.code.size};
    json_t *request = json_pack("{s:s, s:i}", "do", "start", "device", lab->options.ordinal);
    if (kw_worker_ask(&lab->worker, request, &helpers, 1, START_SECONDS, &reply, &why) != KW_ANSWER_OK)
        return kw_fail(err, KW_ERROR_CUDA, "the worker could not start: %s", why.message);
    kw_message_free(&reply);
    return KW_OK;
}
