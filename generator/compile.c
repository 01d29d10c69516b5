#include "generator/compile.h"

#include "core/fork.h"
#include "core/names.h"
#include "generator/compile_log.h"
#include "generator/directive.h"
#include "generator/header_copies.h"
#include "generator/invocation.h"
#include "generator/linkage.h"
#include "generator/macros.h"
#include "generator/nvrtc_choice.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
    kw_invocation_append_identity(&rest, unit);
    if (unit->headers)
        kw_text_printf(&rest, "%s", unit->headers->hash.hex);
    kw_json_append(&rest, unit->plan ? unit->plan : json_null());
    if (unit->uses)
        kw_json_append(&rest, unit->uses);

    *out = (kw_hash){0};
    kw_hash_add(out, unit->source.data, unit->source.size);
    kw_hash_add(out, rest.data, rest.size);
    kw_status status = kw_text_status(&rest, err);
    kw_text_free(&rest);
    return status;
}

/* Of the option that the message names: the longest, since one may be a part of another. */
static const char *place_of_option(const kw_unit *unit, const char *message)
{
    const json_t *best = unit->options_place, *place;
    size_t best_length = 0;
    const char *name;

    json_object_foreach (unit->option_places, name, place) {
        if (strlen(name) > best_length && strstr(message, name)) {
            best_length = strlen(name);
            best = place;
        }
    }
    return json_string_value(best);
}

/* The compiler's own message would not say which of CUDA's headers are missing, nor where an option came from. */
static kw_status report_failure(const kw_nvrtc *nvrtc, const kw_unit *unit, nvrtcResult result, kw_text *log,
                                kw_error *err)
{
    while (log->size > 0 && log->data[log->size - 1] == '\n')
        log->data[--log->size] = '\0';
    const char *errors = log->size ? kw_compile_log_errors(log->data) : nvrtc->nvrtcGetErrorString(result);
    if (unit->options_place && kw_compile_log_blames_option(errors))
        return kw_fail(err, KW_ERROR_SCRIPT, "%s: the compiler refuses an option: %.*s", place_of_option(unit, errors),
                       (int)strcspn(errors, "\n"), errors);
    if (nvrtc->headers.missing.size > 0 && strstr(errors, " open source file "))
        return kw_fail(
            err, KW_ERROR_COMPILE,
            "%s\nNot all CUDA %d headers were found for NVRTC %d.%d (%s); pip install%s, or set CUDA_HOME to "
            "a CUDA %d toolkit",
            errors, nvrtc->major, nvrtc->major, nvrtc->minor, nvrtc->path, nvrtc->headers.missing.data, nvrtc->major);
    return kw_fail(err, KW_ERROR_COMPILE, "%s", errors);
}

/* The compiler would only warn, and every variant would have the header's value. */
static kw_status check_macros(const kw_unit *unit, const char *log, kw_error *err)
{
    static const char mark[] = "incompatible redefinition of macro \"";

    for (const char *at = log; (at = strstr(at, mark)); at++) {
        const char *name = at + strlen(mark), *line = at;
        int length = (int)kw_identifier_length(name);
        while (line > log && line[-1] != '\n')
            line--;
        if (kw_macros_find(unit->macros, name) >= 0)
            return kw_fail(err, KW_ERROR_SCRIPT,
                           "%s: the options set %.*s, but %.*s defines it again; put #ifndef around that, or keep the "
                           "header outside the include folders",
                           json_string_value(unit->options_place), length, name, (int)strcspn(line, ":"), line);
    }
    return KW_OK;
}

static kw_status compile(const kw_nvrtc *nvrtc, const kw_unit *unit, const json_t *hidden, kw_cubin *out, kw_text *ptx,
                         kw_error *err)
{
    nvrtcProgram program;
    kw_text log = {0};
    kw_status status = KW_OK;
    size_t size;

    if (kw_invocation_create(nvrtc, unit, &program) != NVRTC_SUCCESS)
        return kw_fail_memory(err);

    nvrtcResult result = kw_linkage_ask(nvrtc, program, unit, hidden) ? kw_invocation_compile(nvrtc, unit, program)
                                                                      : NVRTC_ERROR_OUT_OF_MEMORY;
    if (nvrtc->nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS && size > 0 && kw_text_grow(&log, size - 1))
        nvrtc->nvrtcGetProgramLog(program, log.data);
    if (result != NVRTC_SUCCESS) {
        status = report_failure(nvrtc, unit, result, &log, err);
        goto done;
    }
    if ((status = check_macros(unit, kw_text_string(&log), err)) != KW_OK)
        goto done;
    if (nvrtc->nvrtcGetCUBINSize(program, &size) != NVRTC_SUCCESS || !kw_text_grow(&out->code, size) ||
        nvrtc->nvrtcGetCUBIN(program, out->code.data) != NVRTC_SUCCESS || !kw_text_grow(&log, 0)) {
        status = kw_fail_memory(err);
        goto done;
    }
    memcpy(out->arch, unit->arch, sizeof out->arch);
    out->resources = kw_compile_log_resources(log.data, &nvrtc->headers.folders);
    if (nvrtc->nvrtcGetPTXSize(program, &size) == NVRTC_SUCCESS && kw_text_grow(ptx, size - 1) &&
        nvrtc->nvrtcGetPTX(program, ptx->data) == NVRTC_SUCCESS)
        status = kw_linkage_finish(nvrtc, program, unit, hidden, ptx->data, out, err);
    else
        status = kw_fail_memory(err);
done:
    kw_text_free(&log);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

/*
 * NVRTC names static and anonymous symbols after a source's first external definition, and at random if it has none.
 * This one keeps those names, and so the code's hash, the same in every compile. It adds nothing to the cubin.
 */
static const char first_definition[] = "extern \"C\" __device__ void kw_unit() {}\n";

static kw_status compile_and_link(const kw_nvrtc *nvrtc, const kw_unit *unit, kw_cubin *out, kw_text *ptx,
                                  kw_error *err)
{
    json_t *hidden = json_array();
    kw_status status;
    kw_error why;

    do {
        kw_unit whole = *unit;
        whole.source = (kw_text){0};
        kw_text_printf(&whole.source, "%s", first_definition);
        kw_text_append(&whole.source, unit->source.data, unit->source.size);
        kw_linkage_append(&whole.source, unit, hidden);
        if ((status = kw_text_status(&whole.source, &why)) == KW_OK)
            status = compile(nvrtc, &whole, hidden, out, ptx, &why);
        kw_text_free(&whole.source);
    } while (status != KW_OK && !out->code.data && kw_linkage_hide_unnamed(unit, why.message, hidden));
    json_decref(hidden);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%.*s", kw_linkage_own_errors(why.message), why.message);
}

static kw_status compile_with_copies(const kw_nvrtc *nvrtc, const kw_unit *unit, kw_cubin *out, kw_text *ptx,
                                     kw_error *err)
{
    kw_unit copied = *unit;

    copied.header_copies = json_object();
    kw_status status = kw_header_copies_add(unit->headers, copied.header_copies, err);
    if (status == KW_OK)
        status = compile_and_link(nvrtc, &copied, out, ptx, err);
    json_decref(copied.header_copies);
    return status;
}

static kw_status compile_any_headers(const kw_nvrtc *nvrtc, const kw_unit *unit, kw_cubin *out, kw_text *ptx,
                                     kw_error *err)
{
    kw_error why;

    kw_status status = compile_and_link(nvrtc, unit, out, ptx, &why);
    if (status != KW_OK && unit->headers && !out->code.data && strstr(why.message, KW_BYTE_ORDER_MARK))
        status = compile_with_copies(nvrtc, unit, out, ptx, &why);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

kw_status kw_unit_compile_with_ptx(const kw_unit *unit, kw_cubin *out, kw_text *ptx, kw_error *err)
{
    const kw_nvrtc *nvrtc;

    *out = (kw_cubin){0};
    KW_TRY(kw_nvrtc_for_arch(unit->arch, &nvrtc, err));
    KW_TRY(kw_unit_identify(unit, &out->hash, err));

    locale_t callers_locale = uselocale((locale_t)0); /* NVRTC 12.4 leaves the thread in the C locale */
    kw_fork_hold();
    kw_status status = compile_any_headers(nvrtc, unit, out, ptx, err);
    kw_fork_release();
    uselocale(callers_locale);
    if (status == KW_OK && unit->headers)
        status = kw_headers_check_unchanged(unit->headers, err);
    if (status != KW_OK)
        kw_cubin_free(out);
    return status;
}

kw_status kw_unit_compile(const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    kw_text ptx = {0};

    kw_status status = kw_unit_compile_with_ptx(unit, out, &ptx, err);
    kw_text_free(&ptx);
    return status;
}
