#include "runtime/binding.h"

#include "core/json.h"
#include "core/names.h"

#include <inttypes.h>
#include <string.h>

#define BIT(slot) (UINT64_C(1) << (slot))
#define ARGUMENT_SLOTS (BIT(KW_MAX_ARGS) - 1)

static bool varies(const kw_signature *signature, const kw_expr *expr)
{
    if (expr->operands)
        return varies(signature, &expr->operands[0]) || varies(signature, &expr->operands[1]);
    return expr->op == KW_OP_SYMBOL &&
           (expr->value >= signature->dim_count || kw_dim_is_run_time(&signature->dims[expr->value]));
}

/* Sets the tensor's stride symbols from the caller's strides or, for NULL, to those of a contiguous tensor. */
__attribute__((noinline)) static kw_status bind_strides(const kw_argument *arg, int64_t unit, const int64_t *strides,
                                                        int64_t *symbols, kw_error *err)
{
    int64_t extents[KW_MAX_RANK], elements, packed = 1;

    KW_TRY(kw_argument_extents(arg, symbols, extents, &elements, err));
    for (int axis = arg->rank - 1; axis >= 0; axis--) {
        /* An axis with one entry is never stepped along, so frameworks give it any stride. */
        int64_t stride = strides && extents[axis] > 1 && elements > 0 ? strides[axis] : packed;
        if (axis >= arg->stride_count && stride != packed)
            return kw_fail(err, KW_ERROR_INPUT, "\"%s\" has stride %" PRId64 " on axis %d, where it must be contiguous",
                           arg->name, stride, axis);
        if (stride != packed &&
            (stride < kw_argument_is_written(arg) || stride > INT64_C(1) << 48 || stride & (unit - 1)))
            return kw_fail(err, KW_ERROR_INPUT,
                           "\"%s\" has stride %" PRId64 " on axis %d; it must be a positive multiple of %" PRId64,
                           arg->name, stride, axis, unit);
        if (axis < arg->stride_count)
            symbols[arg->first_stride + axis] = stride;
        if (__builtin_mul_overflow(packed, extents[axis], &packed))
            packed = 0; /* only beside an empty axis */
    }
    return KW_OK;
}

static void add_slot(kw_binding *binding, int slot, const char *name, bool required)
{
    binding->names[binding->named_count] = name;
    binding->named[binding->named_count++] = (uint8_t)slot;
    binding->required |= required ? BIT(slot) : 0;
}

void kw_binding_init(kw_binding *binding, const kw_signature *signature, const kw_shape *shape)
{
    *binding = (kw_binding){.signature = signature};
    memcpy(binding->start.symbols, shape->values, sizeof shape->values);
    for (int i = 0; i < signature->dim_count; i++)
        if (kw_dim_is_run_time(&signature->dims[i]))
            add_slot(binding, KW_MAX_ARGS + i, signature->dims[i].name, true);

    for (int i = 0; i < signature->arg_count; i++) {
        const kw_argument *arg = &signature->args[i];
        if (!kw_argument_is_present(arg, shape->values))
            continue;
        add_slot(binding, i, arg->name, !arg->scalar.is_default);
        if (arg->present_dim < 0)
            binding->positional[binding->positional_count++] = (uint8_t)i;
        if (arg->scalar.is_default && arg->role == KW_ROLE_SCALAR)
            kw_scalar_bits(arg->type, arg->scalar.integer, arg->scalar.real, &binding->start.args[i]);
        if (arg->role == KW_ROLE_SCALAR)
            continue;
        const kw_dtype *type = kw_argument_type(signature, arg, shape->values);
        binding->stride_unit[i] = (uint8_t)kw_argument_stride_unit(arg, type);
        binding->align_bytes[i] = (uint8_t)(binding->stride_unit[i] * type->bytes);
        if (arg->stride_count == 0)
            continue;
        for (int axis = 1; axis < arg->rank; axis++)
            binding->varying |= varies(signature, &arg->extents[axis]) ? BIT(i) : 0;
        if (bind_strides(arg, binding->stride_unit[i], NULL, binding->start.symbols, NULL) != KW_OK)
            binding->varying |= BIT(i);
    }
}

__attribute__((cold)) static kw_status refuse_name(const kw_binding *binding, const char *name, kw_error *err)
{
    const kw_signature *signature = binding->signature;
    int dim = kw_symbols_find(&signature->symbols, name);

    if (kw_signature_find_arg(signature, name) >= 0)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is optional: to pass it, resolve a shape with %s=true", name, name);
    if (dim >= 0 && dim < signature->dim_count)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is compiled in: give it in the shape, not in the call", name);
    return kw_names_unknown(signature->name, "argument", name, binding->names, binding->named_count, err);
}

static const char *slot_name(const kw_binding *binding, int slot)
{
    return slot < KW_MAX_ARGS ? binding->signature->args[slot].name : binding->signature->dims[slot - KW_MAX_ARGS].name;
}

/* Names are so short that calling strcmp takes longer than this. */
static bool is_same_name(const char *a, const char *b)
{
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

static int find_slot(const kw_binding *binding, const char *name)
{
    for (int i = 0; i < binding->named_count; i++)
        if (is_same_name(binding->names[i], name))
            return binding->named[i];
    return -1;
}

/* Puts each of the caller's arguments in its slot, and sets the slot's bit. */
static kw_status assign(const kw_binding *binding, const kw_call *call, const kw_arg **slots, uint64_t *filled,
                        kw_error *err)
{
    uint64_t given = 0;
    int position = 0;

    if (!call->args && call->arg_count > 0)
        return kw_fail(err, KW_ERROR_INPUT, "the call's args are null");
    for (size_t i = 0; i < call->arg_count; i++) {
        const kw_arg *arg = &call->args[i];
        if (!arg->name && position == binding->positional_count)
            return kw_fail(
                err, KW_ERROR_INPUT,
                "%s takes %d unnamed arguments, and the call has more; name run-time dimensions and optional "
                "arguments",
                binding->signature->name, binding->positional_count);
        int slot = arg->name ? find_slot(binding, arg->name) : binding->positional[position++];
        if (slot < 0)
            return refuse_name(binding, arg->name, err);
        if (given & BIT(slot))
            return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is given twice", slot_name(binding, slot));
        given |= BIT(slot);
        slots[slot] = arg;
    }
    *filled = given;
    return KW_OK;
}

__attribute__((cold)) static kw_status refuse_missing(const kw_binding *binding, uint64_t missing, kw_error *err)
{
    int slot = __builtin_ctzll(missing);
    const char *name = slot_name(binding, slot);

    if (slot >= KW_MAX_ARGS)
        return kw_fail(err, KW_ERROR_INPUT,
                       "the call lacks the run-time dimension \"%s\"; add kw_named(\"%s\", kw_int(n))", name, name);
    return kw_fail(err, KW_ERROR_INPUT, "the call lacks \"%s\"; %s takes %d unnamed arguments", name,
                   binding->signature->name, binding->positional_count);
}

static kw_status bind_dims(const kw_binding *binding, const kw_arg *const *slots, kw_frame *frame, bool *has_zero,
                           kw_error *err)
{
    const kw_signature *signature = binding->signature;

    memcpy(frame, &binding->start, offsetof(kw_frame, symbols) + (size_t)signature->symbols.count * sizeof(int64_t));
    for (uint64_t left = binding->required >> KW_MAX_ARGS; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        const kw_dim *dim = &signature->dims[i];
        const kw_arg *given = slots[KW_MAX_ARGS + i];
        if (given->kind != KW_ARG_INT)
            return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is a dimension; pass it with kw_int", dim->name);
        if (!kw_dim_allows(dim, given->as.integer))
            return kw_dim_refuse(dim, given->as.integer, err);
        frame->symbols[i] = given->as.integer;
        *has_zero |= given->as.integer == 0;
    }
    return KW_OK;
}

__attribute__((cold)) static bool is_empty(const kw_argument *arg, const int64_t *symbols)
{
    int64_t extents[KW_MAX_RANK], elements;
    return kw_argument_extents(arg, symbols, extents, &elements, NULL) == KW_OK && elements == 0;
}

static kw_status bind_scalar(const kw_argument *arg, const kw_arg *given, uint64_t *bits, kw_error *err)
{
    bool is_real = arg->type->exponent_bits > 0;

    if (given->kind != KW_ARG_INT && !(given->kind == KW_ARG_FLOAT && is_real))
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is a scalar of type %s; pass it with %s", arg->name,
                       arg->type->name, is_real ? "kw_float" : "kw_int");
    if (!kw_scalar_bits(arg->type, given->as.integer,
                        given->kind == KW_ARG_INT ? (double)given->as.integer : given->as.real, bits))
        return kw_fail(err, KW_ERROR_INPUT, "%s=%" PRId64 " does not fit in %s", arg->name, given->as.integer,
                       arg->type->name);
    return KW_OK;
}

static kw_status bind_tensor(const kw_binding *binding, int slot, const kw_arg *given, kw_frame *frame, kw_error *err)
{
    const kw_argument *arg = &binding->signature->args[slot];
    uintptr_t address = (uintptr_t)given->as.data;

    if (given->kind != KW_ARG_TENSOR)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is a tensor; pass it with kw_tensor or kw_strided", arg->name);
    if ((!address || address & (binding->align_bytes[slot] - 1u)) && !is_empty(arg, frame->symbols))
        return address ? kw_fail(err, KW_ERROR_INPUT, "\"%s\" is not %d-byte aligned", arg->name,
                                 binding->align_bytes[slot])
                       : kw_fail(err, KW_ERROR_INPUT, "\"%s\" is a null pointer", arg->name);
    frame->args[slot] = address;
    if (given->strides && given->rank != arg->rank)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" has %d axes, but %d strides were given", arg->name, arg->rank,
                       given->rank);
    if (given->strides || binding->varying & BIT(slot))
        return bind_strides(arg, binding->stride_unit[slot], given->strides, frame->symbols, err);
    return KW_OK;
}

static bool writes_nothing(const kw_signature *signature, const int64_t *symbols)
{
    for (const kw_argument *arg = signature->args; arg < signature->args + signature->arg_count; arg++)
        if (kw_argument_is_written(arg) && kw_argument_is_present(arg, symbols) && !is_empty(arg, symbols))
            return false;
    return true;
}

kw_status kw_binding_fill(const kw_binding *binding, const kw_call *call, kw_frame *frame, bool *empty, kw_error *err)
{
    const kw_arg *slots[KW_MAX_SLOTS];
    uint64_t given = 0;
    bool has_zero = false;

    KW_TRY(assign(binding, call, slots, &given, err));
    if (binding->required & ~given)
        return refuse_missing(binding, binding->required & ~given, err);
    KW_TRY(bind_dims(binding, slots, frame, &has_zero, err));
    for (uint64_t left = given & ARGUMENT_SLOTS; left; left &= left - 1) {
        int slot = __builtin_ctzll(left);
        if (binding->align_bytes[slot])
            KW_TRY(bind_tensor(binding, slot, slots[slot], frame, err));
        else
            KW_TRY(bind_scalar(&binding->signature->args[slot], slots[slot], &frame->args[slot], err));
    }
    frame->workspace = (uintptr_t)call->workspace;
    frame->workspace_bytes = call->workspace_bytes;
    *empty = has_zero && writes_nothing(binding->signature, frame->symbols);
    return KW_OK;
}

kw_status kw_binding_fill_dims(const kw_binding *binding, const kw_call *call, kw_frame *frame, kw_error *err)
{
    const kw_arg *slots[KW_MAX_SLOTS];
    uint64_t given = 0;
    bool has_zero = false;

    KW_TRY(assign(binding, call, slots, &given, err));
    uint64_t missing = binding->required & ~given & ~ARGUMENT_SLOTS;
    return missing ? refuse_missing(binding, missing, err) : bind_dims(binding, slots, frame, &has_zero, err);
}
