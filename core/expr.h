/*
 * Integer expressions over run-time symbols. A script builds them, a plan stores them, and a launch evaluates them.
 * Stored as JSON: a number, a symbol's name, or [operator, left, right] with one of + - * // % cdiv min max.
 * Division and remainder round down, as Lua's do.
 */
#ifndef KW_CORE_EXPR_H
#define KW_CORE_EXPR_H

#include "core/text.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    KW_MAX_SYMBOLS = 64,
    KW_MAX_EXPR_DEPTH = 32
};

typedef struct kw_symbols {
    int count;
    const char *names[KW_MAX_SYMBOLS];
} kw_symbols;

typedef enum kw_op {
    KW_OP_CONSTANT,
    KW_OP_SYMBOL,
    KW_OP_ADD,
    KW_OP_SUBTRACT,
    KW_OP_MULTIPLY,
    KW_OP_DIVIDE,
    KW_OP_REMAINDER,
    KW_OP_DIVIDE_UP, /* from here on, written as functions */
    KW_OP_MIN,
    KW_OP_MAX
} kw_op;

/* {0} is the constant 0. */
typedef struct kw_expr {
    kw_op op;
    int32_t factor;           /* not 0 if it is the symbol at `value` times this, as most sizes are */
    int64_t value;            /* the constant, or the symbol's position */
    struct kw_expr *operands; /* two, for an operator */
} kw_expr;

/* The position of a name, or -1. */
int kw_symbols_find(const kw_symbols *symbols, const char *name);

/* Free `out` after a failure too. */
kw_status kw_expr_parse(const json_t *json, const kw_symbols *symbols, kw_expr *out, kw_error *err);
void kw_expr_free(kw_expr *expr);

/* As a script would write it. */
void kw_expr_append(kw_text *text, const kw_expr *expr, const kw_symbols *symbols);

bool kw_expr_apply(const kw_expr *expr, const int64_t *values, int64_t *out);

/* False on overflow or division by zero. Inline, since a launch evaluates dozens and most are leaves. */
static inline bool kw_expr_evaluate(const kw_expr *expr, const int64_t *values, int64_t *out)
{
    if (expr->factor)
        return !__builtin_mul_overflow(values[expr->value], expr->factor, out);
    if (expr->operands)
        return kw_expr_apply(expr, values, out);
    *out = expr->op == KW_OP_SYMBOL ? values[expr->value] : expr->value;
    return true;
}

#endif
