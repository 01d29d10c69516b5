#include "tuner/command/commands.h"
#include "tuner/command/guest.h"
#include "tuner/inheritance.h"
#include "tuner/trials/batches.h"

#include "generator/embedded.h"
#include "runtime/driver.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define DEFAULT_TRIAL_SECONDS 10.0

static kw_status parse_devices(const char *text, int *ordinals, int *count, kw_error *err)
{
    for (const char *at = text;; at++) {
        char *end;
        long ordinal = strtol(at, &end, 10);
        if (end == at || ordinal < 0 || ordinal >= KW_MAX_DEVICES || (*end && *end != ','))
            return kw_fail(err, KW_ERROR_INPUT, "--devices is \"%.64s\"; write all, or a list such as 0,2,3", text);
        for (int i = 0; i < *count; i++)
            if (ordinals[i] == ordinal)
                return kw_fail(err, KW_ERROR_INPUT, "--devices names GPU %ld twice", ordinal);
        ordinals[(*count)++] = (int)ordinal;
        if (!*(at = end))
            return KW_OK;
    }
}

kw_status kw_setup_devices(const kw_request *request, int ordinals[KW_MAX_DEVICES], int *count, kw_error *err)
{
    const char *list = kw_request_value(request, KW_OPT_DEVICES, 0);
    long long ordinal = 0;
    int present = 0;

    *count = 0;
    if (list && request->given & KW_OPT(DEVICE))
        return kw_fail(err, KW_ERROR_INPUT, "give --device or --devices, not both");
    if (list && strcasecmp(list, "all") != 0)
        return parse_devices(list, ordinals, count, err);
    KW_TRY(kw_request_integer(request, KW_OPT_DEVICE, 0, 1023, &ordinal, err));
    if (list)
        kw_device_count(&present, NULL); /* with none, the session says why */
    ordinals[0] = (int)ordinal;
    for (*count = 1; *count < present && *count < KW_MAX_DEVICES; ++*count)
        ordinals[*count] = *count;
    return KW_OK;
}

kw_status kw_setup_session(const kw_request *request, kw_access access, kw_session *out, kw_error *err)
{
    const char *timeout = kw_request_value(request, KW_OPT_TIMEOUT, 0),
               *arch = kw_request_value(request, KW_OPT_ARCH, 0);
    int ordinals[KW_MAX_DEVICES], count;
    long long threads = 0;
    double trial_seconds = DEFAULT_TRIAL_SECONDS;
    kw_target target;

    *out = (kw_session){0};
    KW_TRY(kw_setup_devices(request, ordinals, &count, err));
    KW_TRY(kw_request_integer(request, KW_OPT_JOBS, 1, 1024, &threads, err));
    if (timeout)
        KW_TRY(kw_duration_parse(timeout, "--timeout", &trial_seconds, err));
    if (arch)
        KW_TRY(kw_target_parse(arch, &target, err));
    const kw_session_options options = {
        .database = kw_request_value(request, KW_OPT_DB, 0),
        .access = access,
        .target = arch ? &target : NULL,
        .ordinal = ordinals[0],
        .threads = (int)threads,
        .trial_seconds = trial_seconds,
        .is_guest = request->given & KW_OPT(GUEST),
        .caller = request->given & KW_OPT(GUEST) ? getenv("KERNWRIGHT_CALLER") : NULL,
        .tell = kw_console_tell,
    };
    return kw_session_open(&options, out, err);
}

kw_status kw_setup_effort(const kw_request *request, kw_effort *out, kw_error *err)
{
    const char *budget = kw_request_value(request, KW_OPT_BUDGET, 0), *inherited = getenv("KERNWRIGHT_BUDGET");
    const char *strategy = kw_request_value(request, KW_OPT_STRATEGY, 0);
    long long trials = 0, seed = 0;

    *out = (kw_effort){.force = request->given & KW_OPT(FORCE)};
    KW_TRY(kw_request_integer(request, KW_OPT_TRIALS, 1, KW_MAX_TRIALS, &trials, err));
    KW_TRY(kw_request_integer(request, KW_OPT_SEED, 0, INT64_MAX - 1, &seed, err));
    out->max_trials = (int)trials;
    out->seed = (uint64_t)seed;
    if (strategy)
        KW_TRY(kw_strategy_parse(strategy, &out->strategy, err));
    if (budget)
        return kw_duration_parse(budget, "--budget", &out->budget_seconds, err);
    if (inherited && *inherited && request->command->options & KW_OPT(BUDGET))
        return kw_duration_parse(inherited, "KERNWRIGHT_BUDGET", &out->budget_seconds, err);
    return KW_OK;
}

static kw_status give_input(const char *text, kw_job *job, kw_error *err)
{
    const char *sign = strchr(text, '=');
    char name[KW_NAME_BYTES];
    kw_array array;
    int position;

    if (!sign || sign == text || !sign[1])
        return kw_fail(err, KW_ERROR_INPUT, "--input is \"%.200s\"; write NAME=FILE, such as indices=rows.npy", text);
    snprintf(name, sizeof name, "%.*s", (int)(sign - text), text);
    KW_TRY(kw_job_find_steering(job, name, &position, err));
    KW_TRY(kw_array_read(sign + 1, &array, err));
    return kw_batches_add(job, name, &array, err);
}

kw_status kw_setup_job(const kw_setup *setup, int nth, kw_job *out, kw_error *err)
{
    const kw_request *request = setup->request;
    const char *input;

    KW_TRY(kw_job_init(&setup->session, setup->script, json_string_value(json_array_get(setup->shapes, (size_t)nth)),
                       kw_request_value(request, KW_OPT_PROFILE, 0), kw_request_value(request, KW_OPT_TIMING, 0), out,
                       err));
    for (int i = 0; (input = kw_request_value(request, KW_OPT_INPUT, i)); i++)
        KW_TRY(give_input(input, out, err));
    return kw_batches_settle(&setup->session, out, err);
}

/* Uses a session that says nothing, since the real job gives the same warnings. */
kw_status kw_setup_try_jobs(const kw_setup *setup, kw_status (*check)(kw_setup *, const kw_job *, kw_error *),
                            kw_error *err)
{
    kw_setup quiet = *setup;
    kw_status status = KW_OK;

    quiet.session.options.tell = NULL;
    for (int i = 0; status == KW_OK && i < (int)json_array_size(setup->shapes); i++) {
        kw_job job;
        if ((status = kw_setup_job(&quiet, i, &job, err)) == KW_OK && check)
            status = check(&quiet, &job, err);
        kw_job_free(&job);
    }
    return status;
}

void kw_setup_print_job(const kw_setup *setup, const kw_job *job)
{
    const kw_signature *signature = setup->script->signature;
    kw_text shape = {0};

    kw_shape_append(&shape, signature, &job->problem.shape, KW_FORM_SHAPE);
    kw_console_print("%s %s on %s", signature->name, kw_text_string(&shape), setup->session.device.name);
    kw_text_free(&shape);
}

kw_status kw_setup_settings(const kw_setup *setup, json_t **out, kw_error *err)
{
    const char *text;

    *out = json_object();
    for (int i = 0; (text = kw_request_value(setup->request, KW_OPT_SET, i)); i++)
        KW_TRY(kw_space_parse_settings(setup->script->space, text, *out, err));
    return KW_OK;
}

/* Bad input is refused before any work starts, and before a database is made. */
static kw_status check_input(kw_setup *setup, kw_error *err)
{
    bool runs = setup->request->command->options & KW_OPT(TIMEOUT);
    kw_effort effort;
    json_t *settings;

    KW_TRY(kw_setup_shapes(setup->request, setup->script->signature, runs ? KW_NEED_ALL : KW_NEED_KEY, &setup->shapes,
                           err));
    if (runs) {
        KW_TRY(kw_setup_effort(setup->request, &effort, err));
        KW_TRY(kw_setup_try_jobs(setup, NULL, err));
    }
    kw_status status = kw_setup_settings(setup, &settings, err);
    json_decref(settings);
    return status;
}

kw_status kw_setup_run(const kw_request *request, kw_access access,
                       kw_status (*body)(kw_setup *, json_t **, kw_error *), json_t **result, kw_error *err)
{
    kw_setup setup = {.request = request};
    int turn = -1;

    kw_status status = kw_script_open(request->operand ? request->operand : KW_DEFAULT_KERNEL, &setup.script, err);
    if (status == KW_OK)
        status = check_input(&setup, err);
    if (status == KW_OK)
        status = kw_setup_session(request, access, &setup.session, err);
    if (status == KW_OK && setup.session.options.is_guest)
        status = kw_guest_wait_for_turn(&setup, &turn, err);
    if (status == KW_OK && access == KW_ACCESS_WRITE)
        status = kw_inheritance_take(&setup.session, setup.script, err);
    if (status == KW_OK)
        status = body(&setup, result, err);
    kw_session_close(&setup.session);
    if (turn >= 0)
        close(turn);
    json_decref(setup.shapes);
    kw_script_close(setup.script);
    return status;
}

kw_status kw_known_kernel_open(kw_store *store, const char *kernel, kw_known_kernel *out, kw_error *err)
{
    *out = (kw_known_kernel){0};
    if (!kw_sources_is_path(kernel) && !kw_embedded_find("scripts/kernels/", kernel, ".lua")) {
        kw_status status = kw_keys_read_latest(store, kernel, &out->stored, &out->revision, err);
        out->signature = out->stored;
        if (status != KW_ERROR_NOT_FOUND)
            return status;
    }
    KW_TRY(kw_script_open(kernel, &out->script, err));
    out->signature = out->script->signature;
    out->revision = out->script->revision;
    return KW_OK;
}

void kw_known_kernel_close(kw_known_kernel *known)
{
    kw_script_close(known->script);
    kw_signature_free(known->stored);
}
