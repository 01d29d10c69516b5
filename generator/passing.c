#include "generator/passing.h"

#include "core/field.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    OTHER = 1 << KW_CODE_OTHER, /* a class of the right size, such as __half2, is taken on trust */
    POINTER = 1 << KW_CODE_POINTER,
    UNSIGNED = 1 << KW_CODE_UNSIGNED,
    INTEGER = 1 << KW_CODE_SIGNED | UNSIGNED | 1 << KW_CODE_BOOL,
    FLOAT = 1 << KW_CODE_FLOAT
};

/* The kinds that can take each sort of value, by their size. */
static const struct rule {
    const char *passes;
    unsigned narrow, four_bytes, eight_bytes;
    bool is_literal; /* it takes the code's size */
} rules[] = {
    {"pointer", 0, 0, POINTER | UNSIGNED | OTHER, false},
    {"int", INTEGER, INTEGER | OTHER, 0, false},
    {"zero", INTEGER, INTEGER | FLOAT | OTHER, INTEGER | POINTER | FLOAT | OTHER, false},
    {"wide", 0, 0, INTEGER | OTHER, false},
    {"null", 0, 0, INTEGER | POINTER | FLOAT | OTHER, false},
    {"float", 0, FLOAT, FLOAT, true},
    {"whole_float", INTEGER, INTEGER | FLOAT, FLOAT, true},
    {"f32", 0, FLOAT | OTHER, 0, false},
    {"f64", 0, 0, FLOAT | OTHER, false},
    {"i32", 0, INTEGER | OTHER, 0, false},
    {"u32", 0, INTEGER | OTHER, 0, false},
    {"i64", 0, 0, INTEGER | POINTER | OTHER, false},
    {"u64", 0, 0, INTEGER | POINTER | OTHER, false},
};

static const struct rule *find_rule(const char *passes)
{
    for (size_t i = 0; i < KW_COUNT(rules); i++)
        if (strcmp(passes, rules[i].passes) == 0)
            return &rules[i];
    return NULL;
}

/* Bytes and packed words may hold anything, but a float is read as what it is. */
static bool holds_contents(const json_t *check, const kw_code_type *type)
{
    const kw_dtype *element = kw_dtype_find(kw_json_string(check, "type"));

    if (type->kind == KW_CODE_FLOAT)
        return element->exponent_bits > 0 && element->bytes == type->element_bytes;
    bool is_integer = 1 << type->kind & INTEGER, is_wide_float = element->exponent_bits > 0 && element->bytes >= 4;
    return type->kind != KW_CODE_POINTER && !(is_integer && is_wide_float && type->element_bytes > 1);
}

static bool takes(const json_t *check, const kw_code_type *type)
{
    const char *passes = kw_json_string(check, "passes");
    const struct rule *rule = find_rule(passes);
    const unsigned kind = type->extent > 0 ? 0 : 1u << type->kind;

    if (rule)
        return kind & (type->bytes < 4    ? rule->narrow
                       : type->bytes == 4 ? rule->four_bytes
                       : type->bytes == 8 ? rule->eight_bytes
                                          : 0);
    if (strcmp(passes, "contents") == 0)
        return holds_contents(check, type);
    if (strcmp(passes, "list") == 0)
        return type->extent >= kw_json_integer(check, "count");
    if (strcmp(passes, "bool") == 0)
        return kind & INTEGER && type->bytes == 1;
    return kind == OTHER && (strcmp(passes, "struct") == 0 || type->bytes == KW_TENSOR_MAP_BYTES);
}

static void append_type(kw_text *text, const kw_code_type *type)
{
    int bits = (int)(8 * type->element_bytes);

    if (type->extent > 0)
        kw_text_printf(text, "an array of %" PRId64 ", in which each value is ", type->extent);
    if (type->kind == KW_CODE_OTHER)
        kw_text_printf(text, "a struct of %" PRId64 " bytes", type->element_bytes);
    else if (type->kind == KW_CODE_FLOAT)
        kw_text_printf(text, bits == 32 ? "a float" : "a double");
    else if (type->kind == KW_CODE_POINTER || type->kind == KW_CODE_BOOL)
        kw_text_printf(text, type->kind == KW_CODE_BOOL ? "a bool" : "a pointer");
    else
        kw_text_printf(text, "%s %d-bit integer", type->kind == KW_CODE_UNSIGNED ? "an unsigned" : "a signed", bits);
}

static const char *way_out(const char *passes, const kw_code_type *type)
{
    bool is_int = strcmp(passes, "int") == 0, is_integer = 1 << type->kind & INTEGER;

    if (type->extent > 0)
        return "";
    if (is_int && type->kind == KW_CODE_FLOAT)
        return "; check the order, or write a float with its point, as in 1.0";
    if (is_int && type->bytes == 8 && is_integer)
        return "; pass it with wide()";
    if (strcmp(passes, "wide") == 0 && is_integer)
        return "; a stride or wide() arrives as a long long";
    return strcmp(passes, "tensor_map") == 0 ? "; declare it as const __grid_constant__ TensorMap" : "";
}

kw_status kw_passing_check(const json_t *check, const kw_code_type *type, bool is_variable, kw_error *err)
{
    const char *passes = kw_json_string(check, "passes"), *what = kw_json_string(check, "what");
    bool is_contents = strcmp(passes, "contents") == 0;
    kw_text name = {0};

    if (!takes(check, type)) {
        append_type(&name, type);
        kw_error_set(err, KW_ERROR_COMPILE, "is %s, but the plan passes %s%s%s%s", kw_text_string(&name), what,
                     is_contents ? " of " : "", is_contents ? kw_json_string(check, "type") : "",
                     way_out(passes, type));
        kw_text_free(&name);
        return KW_ERROR_COMPILE;
    }
    if (is_contents && kw_json_integer(check, "count") > type->bytes)
        return kw_fail(err, KW_ERROR_COMPILE, "has %" PRId64 " bytes, but %s has %lld", type->bytes, what,
                       kw_json_integer(check, "count"));
    if (is_variable && !is_contents && type->bytes < 4)
        return kw_fail(err, KW_ERROR_COMPILE, "is narrower than 32 bits, so it can be set only from a tensor");
    if (!is_variable && type->offset + type->bytes > KW_MAX_PARAM_BYTES)
        return kw_fail(err, KW_ERROR_COMPILE, "passes the limit of %d bytes", KW_MAX_PARAM_BYTES);
    return KW_OK;
}

const char *kw_passing_doubt(const json_t *check, const kw_code_type *type)
{
    const kw_dtype *passed = kw_dtype_find(kw_json_string(check, "type"));
    int64_t kind = type->pointee % 8, bytes = type->pointee / 8;
    char name[32];

    if (!passed || !type->pointee || passed->bytes == 1 ||
        (kind == KW_CODE_SIGNED && passed->exponent_bits == 0 && passed->bytes == bytes))
        return NULL;
    snprintf(name, sizeof name, "%s%d",
             kind == KW_CODE_SIGNED  ? "i"
             : kind == KW_CODE_FLOAT ? "f"
                                     : "bf",
             (int)(8 * bytes));
    const kw_dtype *read = kw_dtype_find(name);
    return read && read != passed ? read->name : NULL;
}

json_t *kw_passing_slot(const json_t *check, const kw_code_type *type)
{
    const char *passes = kw_json_string(check, "passes");
    const struct rule *rule = find_rule(passes);
    bool is_member = *kw_json_string(check, "member");
    char name[16] = "bool";

    if (strcmp(passes, "struct") == 0 || strcmp(passes, "list") == 0)
        return is_member ? NULL : json_pack("{s:I}", "bytes", (json_int_t)type->bytes);
    bool is_resized = type->bytes < 4 || (type->bytes == 8 && strcmp(passes, "zero") == 0);
    if (!rule || !(rule->is_literal || is_resized))
        return is_member ? json_pack("{s:I}", "offset", (json_int_t)type->offset) : NULL;
    if (type->kind != KW_CODE_BOOL)
        snprintf(name, sizeof name, "%c%d", "iiiuf"[type->kind], (int)(8 * type->bytes));
    return json_pack("{s:I, s:s}", "offset", (json_int_t)type->offset, "type", name);
}
