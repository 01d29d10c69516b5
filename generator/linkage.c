#include "generator/linkage.h"

#include "core/plan.h"
#include "generator/compile_log.h"
#include "generator/directive.h"
#include "generator/embedded.h"
#include "generator/passing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where the compiler says that errors are: in our header, in looking up a plain name, or in a name expression. */
#define HEADER_FILE "tuner/linkage.cuh"
#define PLAIN_NAME_FILE "kw_name_"
#define NVRTC_NAMES_FILE "__nv_name_map"

#define PROBE_FAULT "(probe)"

enum {
    EXPRESSION_BYTES = 640 /* room for the longest name that a script may give */
};

/* One launch of a function, or one setting of a variable. */
typedef struct use {
    size_t number;
    const char *name, *place;
    bool is_variable, is_hidden, is_probe;
    int count; /* of the parameters that the plan passes */
    const json_t *checks;
    char address[EXPRESSION_BYTES], report[64]; /* its two name expressions */
} use;

static bool read_use(const kw_unit *unit, size_t number, const json_t *hidden, use *out)
{
    const json_t *json = json_array_get(unit->uses, number);

    if (!json)
        return false;
    *out = (use){
        .number = number,
        .name = kw_json_string(json, "name"),
        .place = json_string_value(json_array_get(unit->places, number)),
        .is_variable = !json_object_get(json, "count"),
        .is_hidden = kw_json_contains(hidden, json_object_get(json, "name")),
        .is_probe = kw_json_flag(json, "is_probe"),
        .count = (int)kw_json_integer(json, "count"),
        .checks = json_object_get(json, "checks"),
    };
    snprintf(out->address, sizeof out->address, "&%s", out->name);
    snprintf(out->report, sizeof out->report, "kw_report<kw_use_%zu>", number);
    return true;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `u` */
#define FOR_EACH_USE(u, unit, hidden) for (use u = {.number = -1}; read_use(unit, u.number + 1, hidden, &u);)

/* So that the compiler's own errors, such as a misspelt member, name the script's line. */
static void append_place(kw_text *source, const char *place)
{
    const char *colon = strrchr(place, ':');
    long line = colon ? strtol(colon + 1, NULL, 10) : 0;

    kw_text_printf(source, "\n#line %ld \"", line > 0 ? line : 1);
    for (const char *at = place; *at && at != colon; at++)
        kw_text_append(source, *at == '"' || *at == '\\' || (unsigned char)*at < ' ' ? "?" : at, 1);
    kw_text_printf(source, "\"\n");
}

static void append_use(kw_text *source, const use *u)
{
    const json_t *check;
    size_t i, n = u->number;

    if (!u->is_variable && !u->name[kw_identifier_length(u->name)])
        kw_text_printf(source, "\n#line 1 \"" PLAIN_NAME_FILE "%zu\"\n", n);
    else
        append_place(source, u->place);
    if (u->is_variable) {
        kw_text_printf(source, "using kw_use_%zu = kw_numbers<0, KW_NUMBERS(0, decltype(%s))>;\n", n, u->name);
        return;
    }
    kw_text_printf(source, "using kw_function_%zu = decltype(&%s);", n, u->name);
    append_place(source, u->place);
    kw_text_printf(source, "using kw_use_%zu = kw_function<kw_function_%zu", n, n);
    json_array_foreach (u->checks, i, check) {
        const char *member = kw_json_string(check, "member");
        if (*member)
            kw_text_printf(source, ", KW_MEMBER(kw_function_%zu, %lld, %s)", n, kw_json_integer(check, "param"),
                           member);
    }
    kw_text_printf(source, ">::kw_is;\n");
}

void kw_linkage_append(kw_text *source, const kw_unit *unit, const json_t *hidden)
{
    static const char own_place[] = "\n\n#line 1 \"" HEADER_FILE "\"\n";
    bool has_header = false;

    FOR_EACH_USE (u, unit, hidden) {
        if (u.is_hidden)
            continue;
        if (!has_header)
            kw_text_printf(source, "%s%s", own_place, kw_embedded_find("templates/", HEADER_FILE, "")->text);
        has_header = true;
        append_use(source, &u);
    }
    kw_text_printf(source, "%s", has_header ? own_place : "");
}

bool kw_linkage_ask(const kw_nvrtc *nvrtc, nvrtcProgram program, const kw_unit *unit, const json_t *hidden)
{
    FOR_EACH_USE (u, unit, hidden)
        if (!u.is_hidden && (nvrtc->nvrtcAddNameExpression(program, u.address) != NVRTC_SUCCESS ||
                             nvrtc->nvrtcAddNameExpression(program, u.report) != NVRTC_SUCCESS))
            return false;
    return true;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* An error in our own header is the template's, such as a brace left open, and shows best without the questions. */
static bool is_blamed(const use *u, const char *log)
{
    char mark[EXPRESSION_BYTES + 32];

    if (starts_with(log, PLAIN_NAME_FILE))
        snprintf(mark, sizeof mark, PLAIN_NAME_FILE "%zu(", u->number);
    else if (starts_with(log, NVRTC_NAMES_FILE) && !u->is_variable)
        snprintf(mark, sizeof mark, "nv_mangled_name %s\n", u->address);
    else
        return starts_with(log, HEADER_FILE);
    return strstr(log, mark);
}

bool kw_linkage_hide_unnamed(const kw_unit *unit, const char *log, json_t *hidden)
{
    size_t before = json_array_size(hidden);

    FOR_EACH_USE (u, unit, hidden)
        if (!u.is_hidden && is_blamed(&u, log))
            json_array_append_new(hidden, json_string(u.name));
    return json_array_size(hidden) > before;
}

int kw_linkage_own_errors(const char *log)
{
    static const char *const ours[] = {"\n\n" HEADER_FILE, "\n\n" PLAIN_NAME_FILE, "\n\n" NVRTC_NAMES_FILE};
    size_t length = strlen(log);

    for (size_t i = 0; i < KW_COUNT(ours); i++) {
        const char *found = memmem(log, length, ours[i], strlen(ours[i]));
        length = found ? (size_t)(found - log) : length;
    }
    return (int)length;
}

/* The driver would read whatever follows a list of parameters that is too short. */
static kw_status check_count(const use *u, int64_t takes, kw_error *err)
{
    if (u->is_variable || takes == u->count)
        return KW_OK;
    return kw_fail(err, KW_ERROR_COMPILE, "%s: %s takes %d parameters, but the plan passes %d", u->place, u->name,
                   (int)takes, u->count);
}

static kw_status check_value(const use *u, const json_t *check, const kw_code_type *type, json_t *slots, kw_error *err)
{
    const char *member = kw_json_string(check, "member");
    int param = (int)kw_json_integer(check, "param");
    kw_error why;

    if (kw_passing_check(check, type, u->is_variable, &why) != KW_OK) {
        if (u->is_variable)
            return kw_fail(err, why.status, "%s: the variable %s %s", u->place, u->name, why.message);
        if (*member)
            return kw_fail(err, why.status, "%s: member %s of parameter %d of %s %s", u->place, member + 1, param + 1,
                           u->name, why.message);
        return kw_fail(err, why.status, "%s: parameter %d of %s %s", u->place, param + 1, u->name, why.message);
    }
    json_t *slot = kw_passing_slot(check, type), *path = json_sprintf("%d%s", param, member);
    if (slot)
        json_object_set_new(slots, json_string_value(path), slot);
    json_decref(path);
    return KW_OK;
}

/* From ".param .f32 x" or ".param .align 8 .b8 x[24]". A pointer looks like an unsigned integer there. */
static kw_code_type read_ptx_type(const char *param)
{
    const char *bracket = param + strcspn(param, "[,)"), *type = param + strlen(".param .");
    int64_t bytes = *bracket == '[' ? strtoll(bracket + 1, NULL, 10) : strtoll(type + 1, NULL, 10) / 8;
    kw_code_kind kind = *type == 'f' ? KW_CODE_FLOAT : *type == 'u' ? KW_CODE_UNSIGNED : KW_CODE_OTHER;

    return (kw_code_type){.kind = kind, .bytes = bytes, .element_bytes = bytes};
}

static kw_status check_by_ptx(const use *u, const char *ptx, json_t *slots, kw_error *err)
{
    char entry[EXPRESSION_BYTES];
    kw_code_type types[KW_MAX_PARAMS];
    const json_t *check;
    int count = 0;
    size_t i;

    snprintf(entry, sizeof entry, ".entry %s(", u->name);
    const char *at = strstr(ptx, entry), *end = at ? strchr(at, ')') : NULL;
    if (!end)
        return kw_fail(err, KW_ERROR_COMPILE,
                       "%s: the template has no extern \"C\" __global__ function \"%s\", nor a single C++ one; give a "
                       "C++ name in full, as in \"ns::%s<128>\"",
                       u->place, u->name, u->name);
    for (; (at = memmem(at + 1, (size_t)(end - at), ".param .", strlen(".param ."))); count++)
        if (count < KW_MAX_PARAMS)
            types[count] = read_ptx_type(at);
    KW_TRY(check_count(u, count, err));
    json_array_foreach (u->checks, i, check) {
        if (*kw_json_string(check, "member"))
            return kw_fail(err, KW_ERROR_COMPILE, "%s: to pass a struct to %s, name it in full and do not overload it",
                           u->place, u->name);
        KW_TRY(check_value(u, check, &types[i], slots, err));
    }
    return KW_OK;
}

/* In a mangled name, an unsigned long long argument is "Ly", its digits, and "E". */
static int64_t next_number(const char **mangled)
{
    const char *at = strstr(*mangled, "Ly");

    *mangled = at ? at + 2 : "";
    return strtoll(*mangled, NULL, 10);
}

static void warn_if_doubtful(const use *u, const json_t *check, const kw_code_type *type, json_t *used)
{
    const char *read_as = kw_passing_doubt(check, type);
    kw_text warning = {0};

    if (!read_as)
        return;
    kw_text_printf(&warning, "%s: warning: %s reads %s as %s, but it is %s; if that is meant, take a void*", u->place,
                   u->name, kw_json_string(check, "what"), read_as, kw_json_string(check, "type"));
    kw_compile_log_add_warning(used, kw_text_string(&warning), true);
    kw_text_free(&warning);
}

static kw_code_type next_type(const char **numbers)
{
    kw_code_type type;

    type.offset = next_number(numbers);
    type.kind = (kw_code_kind)next_number(numbers);
    type.bytes = next_number(numbers);
    type.element_bytes = next_number(numbers);
    type.extent = next_number(numbers);
    type.pointee = next_number(numbers);
    return type;
}

/* The numbers are those of kw_function. A variable is reported as the one member of a function with no parameters. */
static kw_status check_by_report(const use *u, const char *numbers, json_t *slots, json_t *used, kw_error *err)
{
    kw_code_type params[KW_MAX_PARAMS];
    const json_t *check;
    size_t i;

    KW_TRY(check_count(u, next_number(&numbers), err));
    for (int param = 0; param < u->count; param++) {
        int64_t number = next_number(&numbers);
        params[param] =
            (kw_code_type){.kind = (kw_code_kind)(number % 8), .bytes = number / 8, .element_bytes = number / 8};
    }
    for (int param = 0; param < u->count; param++)
        params[param].pointee = next_number(&numbers);
    json_array_foreach (u->checks, i, check) {
        bool is_param = !u->is_variable && !*kw_json_string(check, "member");
        const kw_code_type type = is_param ? params[kw_json_integer(check, "param")] : next_type(&numbers);
        KW_TRY(check_value(u, check, &type, slots, err));
        warn_if_doubtful(u, check, &type, used);
    }
    return KW_OK;
}

/* Several uses of one name share its entry. */
static void add_entry(json_t *linkage, const char *name, const char *symbol, json_t *slots)
{
    bool is_mangled = strcmp(name, symbol) != 0;

    if (!is_mangled && json_object_size(slots) == 0)
        return;
    json_object_update_missing(slots, json_object_get(json_object_get(linkage, name), "slots"));
    json_object_set_new(linkage, name, json_pack("{s:s, s:O}", "symbol", symbol, "slots", slots));
}

static kw_status look_up(const kw_nvrtc *nvrtc, nvrtcProgram program, const use *u, json_t *resources,
                         const char **symbol, json_t *slots, kw_error *err)
{
    const char *numbers;

    if (nvrtc->nvrtcGetLoweredName(program, u->address, symbol) != NVRTC_SUCCESS ||
        nvrtc->nvrtcGetLoweredName(program, u->report, &numbers) != NVRTC_SUCCESS)
        return kw_fail(err, KW_ERROR_COMPILE, "%s: the compiler gives no symbol for %s", u->place, u->name);
    json_t *used = json_object_get(resources, *symbol);
    if (u->is_variable == (used != NULL))
        return kw_fail(err, KW_ERROR_COMPILE, "%s: the template does not define %s as a %s", u->place, u->name,
                       u->is_variable ? "__constant__ variable" : "__global__ function");
    if (used)
        json_object_set(resources, u->name, used);
    return check_by_report(u, numbers, slots, used, err);
}

kw_status kw_linkage_finish(const kw_nvrtc *nvrtc, nvrtcProgram program, const kw_unit *unit, const json_t *hidden,
                            const char *ptx, kw_cubin *cubin, kw_error *err)
{
    json_t *linkage = json_object();
    kw_status status = KW_OK;
    kw_error why;

    FOR_EACH_USE (u, unit, hidden) {
        const char *symbol = u.name;
        json_t *slots = json_object();
        kw_status found = u.is_hidden ? check_by_ptx(&u, ptx, slots, &why)
                                      : look_up(nvrtc, program, &u, cubin->resources, &symbol, slots, &why);
        if (found == KW_OK)
            add_entry(linkage, u.name, symbol, slots);
        else if (u.is_probe)
            json_object_set_new(linkage, PROBE_FAULT, kw_json_text(why.message));
        else if (status == KW_OK)
            status = kw_fail(err, found, "%s", why.message);
        json_decref(slots);
    }
    cubin->plan = json_copy(unit->plan);
    if (json_object_size(linkage) > 0 && json_object_set(cubin->plan, "linkage", linkage) != 0)
        status = kw_fail_memory(err);
    json_decref(linkage);
    return status;
}

kw_status kw_linkage_check_probe(const kw_cubin *support, kw_error *err)
{
    const char *fault = kw_json_string(json_object_get(support->plan, "linkage"), PROBE_FAULT);
    return *fault ? kw_fail(err, KW_ERROR_SCRIPT, "cannot time the probe: %s", fault) : KW_OK;
}
