#include "generator/compile.h"

#include "core/fork.h"
#include "core/names.h"
#include "generator/nvrtc_choice.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const fixed_options[] = {"--std=c++17", "--no-source-include", "--ptxas-options=-v"};

kw_status kw_compile_fit_target(kw_target *target, kw_error *err)
{
    return kw_nvrtc_arch_for_gpu(target->sm, target->arch, err);
}

kw_status kw_unit_identify(const kw_unit *unit, kw_hash *out, kw_error *err)
{
    const kw_nvrtc *nvrtc;
    kw_text rest = {0};

    KW_TRY(kw_nvrtc_for_arch(unit->arch, &nvrtc, err));
    kw_text_printf(&rest, "%s %d.%d ", unit->arch, nvrtc->major, nvrtc->minor);
    for (size_t i = 0; i < KW_COUNT(fixed_options); i++)
        kw_text_printf(&rest, "%s ", fixed_options[i]);
    kw_json_append(&rest, unit->plan ? unit->plan : json_null());

    *out = (kw_hash){0};
    kw_hash_add(out, unit->source.data, unit->source.size);
    kw_hash_add(out, rest.data, rest.size);
    kw_status status = kw_text_status(&rest, err);
    kw_text_free(&rest);
    return status;
}

/* The number that ends just before `unit` on this line, or 0. */
static json_int_t number_before(const char *line, const char *unit)
{
    const char *at = strstr(line, unit);

    if (!at)
        return 0;
    while (at > line && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return strtoll(at, NULL, 10);
}

/* Reads ptxas's report. Destroys `log`. */
static json_t *read_resources(char *log)
{
    static const char entry[] = "Compiling entry function '";
    json_t *all = json_object(), *function = NULL;
    json_int_t spill_bytes = 0;

    for (char *rest, *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *name = strstr(line, entry);
        if (name) {
            name += sizeof entry - 1;
            name[strcspn(name, "'")] = '\0';
            function = json_object();
            if (json_object_set_new(all, name, function) != 0)
                function = NULL;
            spill_bytes = 0;
        } else if (strstr(line, " bytes spill stores")) {
            spill_bytes += number_before(line, " bytes spill stores");
        } else if (function && strstr(line, " registers")) {
            json_object_set_new(function, "registers", json_integer(number_before(line, " registers")));
            json_object_set_new(function, "static_smem_bytes", json_integer(number_before(line, " bytes smem")));
            json_object_set_new(function, "spill_bytes", json_integer(spill_bytes));
            function = NULL;
        }
    }
    return all;
}

/* Where the front end or ptxas first reports an error, or NULL. The bare word may be a name in a warning. */
static const char *first_error(const char *log)
{
    static const char *const marks[] = {"): error", "): catastrophic error", " error   :", " fatal   :"};
    const char *first = NULL;

    for (size_t i = 0; i < KW_COUNT(marks); i++) {
        const char *found = strstr(log, marks[i]);
        if (found && (!first || found < first))
            first = found;
    }
    return first;
}

/* The log from its first error on, so that warnings cannot push that out of the message. */
static kw_status report_errors(kw_text *log, const char *summary, kw_error *err)
{
    while (log->size > 0 && log->data[log->size - 1] == '\n')
        log->data[--log->size] = '\0';
    const char *text = kw_text_string(log), *first = first_error(text);
    while (first && first > text && first[-1] != '\n')
        first--;
    return kw_fail(err, KW_ERROR_COMPILE, "%s", first ? first : *text ? text : summary);
}

/* The number of parameters in a function's PTX declaration, or -1 when it has none. */
static int count_params(const char *ptx, const char *function)
{
    char entry[KW_NAME_BYTES + 16];
    int count = 0;

    snprintf(entry, sizeof entry, ".entry %s(", function);
    const char *at = strstr(ptx, entry), *end = at ? strchr(at, ')') : NULL;
    while (end && (at = memmem(at + 1, (size_t)(end - at), ".param", strlen(".param"))))
        count++;
    return end ? count : -1;
}

/* The driver would read whatever follows a list of parameters that is too short. */
static kw_status check_functions(const kw_unit *unit, const char *ptx, kw_error *err)
{
    const json_t *step;
    size_t i;

    json_array_foreach (json_object_get(unit->plan, "launches"), i, step) {
        const char *name = kw_json_string(step, "function"),
                   *place = json_string_value(json_array_get(unit->places, i));
        int takes = count_params(ptx, name), passed = (int)json_array_size(json_object_get(step, "params"));
        if (takes < 0)
            return kw_fail(err, KW_ERROR_COMPILE, "%s: the template has no extern \"C\" __global__ function \"%s\"",
                           place ? place : "the plan", name);
        if (takes != passed)
            return kw_fail(err, KW_ERROR_COMPILE, "%s: %s takes %d parameters, but the plan passes %d",
                           place ? place : "the plan", name, takes, passed);
    }
    return KW_OK;
}

/* From CUDA's include folder. The last three are where the Python packages for CUDA 12 put the rest of it. */
static const char *const header_folders[] = {
    "", "/cccl", "/crt", "/../../cuda_cccl/include", "/../../cuda_nvcc/include", "/../../cuda_nvcc/include/crt"};

static nvrtcResult run_compiler(const kw_nvrtc *nvrtc, nvrtcProgram program, const char *arch)
{
    char target[40], headers[KW_COUNT(header_folders)][PATH_MAX + 64];
    const char *options[KW_COUNT(fixed_options) + 2 + KW_COUNT(header_folders)];
    int count = KW_COUNT(fixed_options);

    memcpy((void *)options, (const void *)fixed_options, sizeof fixed_options);
    snprintf(target, sizeof target, "--gpu-architecture=%s", arch);
    options[count++] = target;
    if (nvrtc->major * 100 + nvrtc->minor >= 1209) /* its own cache starts CUDA, and a hit drops ptxas's report */
        options[count++] = "--no-cache";
    for (size_t i = 0; nvrtc->headers[0] && i < KW_COUNT(header_folders); i++) {
        snprintf(headers[i], sizeof headers[i], "-I%s%s", nvrtc->headers, header_folders[i]);
        options[count++] = headers[i];
    }
    return nvrtc->nvrtcCompileProgram(program, count, options);
}

/* The compiler's own message would not say that the headers are missing because none matched it. */
static void explain_missing_headers(const kw_nvrtc *nvrtc, kw_text *log)
{
    if (!nvrtc->headers[0] && strstr(kw_text_string(log), " open source file "))
        kw_text_printf(log,
                       "\nNo CUDA %d headers were found for NVRTC %d.%d (%s); install the Python package "
                       "nvidia-cuda-runtime%s, or set CUDA_HOME to a CUDA %d toolkit",
                       nvrtc->major, nvrtc->major, nvrtc->minor, nvrtc->path, nvrtc->major == 12 ? "-cu12" : "",
                       nvrtc->major);
}

static kw_status compile(const kw_nvrtc *nvrtc, const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    nvrtcProgram program;
    kw_text log = {0}, ptx = {0};
    kw_status status = KW_OK;
    size_t size;

    if (nvrtc->nvrtcCreateProgram(&program, kw_text_string(&unit->source), "kernel.cu", 0, NULL, NULL) != NVRTC_SUCCESS)
        return kw_fail_memory(err);

    nvrtcResult result = run_compiler(nvrtc, program, unit->arch);
    if (nvrtc->nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS && size > 0 && kw_text_grow(&log, size - 1))
        nvrtc->nvrtcGetProgramLog(program, log.data);
    if (result != NVRTC_SUCCESS) {
        explain_missing_headers(nvrtc, &log);
        status = report_errors(&log, nvrtc->nvrtcGetErrorString(result), err);
        goto done;
    }
    if (nvrtc->nvrtcGetCUBINSize(program, &size) != NVRTC_SUCCESS || !kw_text_grow(&out->code, size) ||
        nvrtc->nvrtcGetCUBIN(program, out->code.data) != NVRTC_SUCCESS || !kw_text_grow(&log, 0)) {
        status = kw_fail_memory(err);
        goto done;
    }
    memcpy(out->arch, unit->arch, sizeof out->arch);
    out->plan = json_incref(unit->plan);
    out->resources = read_resources(log.data);
    if (nvrtc->nvrtcGetPTXSize(program, &size) == NVRTC_SUCCESS && kw_text_grow(&ptx, size) &&
        nvrtc->nvrtcGetPTX(program, ptx.data) == NVRTC_SUCCESS)
        status = check_functions(unit, ptx.data, err);
    else
        status = kw_fail_memory(err);
done:
    kw_text_free(&log);
    kw_text_free(&ptx);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

kw_status kw_unit_compile(const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    const kw_nvrtc *nvrtc;

    *out = (kw_cubin){0};
    KW_TRY(kw_nvrtc_for_arch(unit->arch, &nvrtc, err));
    KW_TRY(kw_unit_identify(unit, &out->hash, err));

    locale_t callers_locale = uselocale((locale_t)0); /* NVRTC 12.4 leaves the thread in the C locale */
    kw_fork_hold();
    kw_status status = compile(nvrtc, unit, out, err);
    kw_fork_release();
    uselocale(callers_locale);
    if (status != KW_OK)
        kw_cubin_free(out);
    return status;
}
