#include "core/expr.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const operator_names[] = {
    [KW_OP_ADD] = "+",       [KW_OP_SUBTRACT] = "-",     [KW_OP_MULTIPLY] = "*", [KW_OP_DIVIDE] = "//",
    [KW_OP_REMAINDER] = "%", [KW_OP_DIVIDE_UP] = "cdiv", [KW_OP_MIN] = "min",    [KW_OP_MAX] = "max",
};

int kw_symbols_find(const kw_symbols *symbols, const char *name)
{
    for (int i = 0; i < symbols->count; i++)
        if (strcmp(name, symbols->names[i]) == 0)
            return i;
    return -1;
}

static void find_factor(kw_expr *expr)
{
    for (int side = 0; side < 2 && expr->op == KW_OP_MULTIPLY; side++) {
        const kw_expr *symbol = &expr->operands[side], *constant = &expr->operands[!side];
        if (symbol->op == KW_OP_SYMBOL && constant->op == KW_OP_CONSTANT &&
            constant->value == (int32_t)constant->value) {
            expr->value = symbol->value;
            expr->factor = (int32_t)constant->value;
        }
    }
}

static kw_status parse(const json_t *json, const kw_symbols *symbols, int depth, kw_expr *out, kw_error *err)
{
    *out = (kw_expr){.value = json_integer_value(json)};
    if (json_is_integer(json))
        return KW_OK;
    if (json_is_string(json)) {
        int position = kw_symbols_find(symbols, json_string_value(json));
        if (position < 0)
            return kw_fail(err, KW_ERROR_SCRIPT, "an expression uses the unknown symbol \"%s\"",
                           json_string_value(json));
        *out = (kw_expr){.op = KW_OP_SYMBOL, .value = position};
        return KW_OK;
    }
    if (depth == KW_MAX_EXPR_DEPTH)
        return kw_fail(err, KW_ERROR_SCRIPT, "an expression is nested deeper than %d", KW_MAX_EXPR_DEPTH);

    const char *name = json_array_size(json) == 3 ? json_string_value(json_array_get(json, 0)) : NULL;
    for (kw_op op = KW_OP_ADD; name && op <= KW_OP_MAX; op++) {
        if (strcmp(name, operator_names[op]) != 0)
            continue;
        if (!(out->operands = calloc(2, sizeof *out->operands)))
            return kw_fail_memory(err);
        out->op = op;
        KW_TRY(parse(json_array_get(json, 1), symbols, depth + 1, &out->operands[0], err));
        KW_TRY(parse(json_array_get(json, 2), symbols, depth + 1, &out->operands[1], err));
        find_factor(out);
        return KW_OK;
    }
    return kw_fail(err, KW_ERROR_SCRIPT, "an expression is neither a whole number, a symbol nor a known operation");
}

kw_status kw_expr_parse(const json_t *json, const kw_symbols *symbols, kw_expr *out, kw_error *err)
{
    return parse(json, symbols, 0, out, err);
}

void kw_expr_append(kw_text *text, const kw_expr *expr, const kw_symbols *symbols)
{
    bool is_function = expr->op >= KW_OP_DIVIDE_UP;

    if (expr->op == KW_OP_CONSTANT) {
        kw_text_printf(text, "%" PRId64, expr->value);
    } else if (expr->op == KW_OP_SYMBOL) {
        kw_text_printf(text, "%s", symbols->names[expr->value]);
    } else {
        kw_text_printf(text, "%s(", is_function ? operator_names[expr->op] : "");
        kw_expr_append(text, &expr->operands[0], symbols);
        kw_text_printf(text, is_function ? ", " : " %s ", operator_names[expr->op]);
        kw_expr_append(text, &expr->operands[1], symbols);
        kw_text_printf(text, ")");
    }
}

void kw_expr_free(kw_expr *expr)
{
    if (expr->operands) {
        kw_expr_free(&expr->operands[0]);
        kw_expr_free(&expr->operands[1]);
        free(expr->operands);
    }
    *expr = (kw_expr){0};
}

static bool divide(kw_op op, int64_t a, int64_t b, int64_t *out)
{
    if (b == 0)
        return false;
    if (b == -1) /* C traps on INT64_MIN % -1, although the remainder fits */
        return !__builtin_sub_overflow(0, op == KW_OP_REMAINDER ? 0 : a, out);
    int64_t quotient = a / b, remainder = a % b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        quotient--;
        remainder += b;
    }
    *out = op == KW_OP_REMAINDER ? remainder : quotient + (op == KW_OP_DIVIDE_UP && remainder != 0);
    return true;
}

bool kw_expr_apply(const kw_expr *expr, const int64_t *values, int64_t *out)
{
    int64_t a, b;

    if (!kw_expr_evaluate(&expr->operands[0], values, &a) || !kw_expr_evaluate(&expr->operands[1], values, &b))
        return false;
    switch (expr->op) {
    case KW_OP_ADD:
        return !__builtin_add_overflow(a, b, out);
    case KW_OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, out);
    case KW_OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, out);
    case KW_OP_MIN:
        *out = a < b ? a : b;
        return true;
    case KW_OP_MAX:
        *out = a > b ? a : b;
        return true;
    default:
        return divide(expr->op, a, b, out);
    }
}
