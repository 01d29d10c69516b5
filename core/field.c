#include "core/field.h"

#include "core/json.h"
#include "core/names.h"

#include <math.h>
#include <stdlib.h>

static kw_status parse_source(const json_t *json, kw_field_scope scope, kw_field *out, kw_error *err)
{
    const json_t *region = json_object_get(json, "region");

    out->bytes = 8;
    if (region) {
        json_int_t position = json_integer_value(region);
        out->kind = KW_FIELD_REGION;
        out->position = (int)position;
        bool known = json_is_integer(region) && position >= 0 && position < scope.region_count;
        return known ? KW_OK : kw_fail_plan(err, "unknown workspace region");
    }
    if ((out->position = kw_signature_find_arg(scope.signature, kw_json_string(json, "argument"))) < 0)
        return kw_fail_plan(err, "unknown argument, or kind of parameter");
    const kw_argument *arg = &scope.signature->args[out->position];
    if (arg->role == KW_ROLE_SCALAR)
        out->bytes = arg->type->bytes;
    return KW_OK;
}

static kw_status parse_map(json_t *json, kw_field_scope scope, kw_field *out, kw_error *err)
{
    const kw_symbols *symbols = &scope.signature->symbols;
    json_t *source, *extents, *strides, *box, *source_bytes = NULL;
    const char *type;
    json_error_t why;

    kw_tensor_map *map = out->map = calloc(1, sizeof *map);
    if (!map)
        return kw_fail_memory(err);
    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:o, s:s, s:o, s:o, s:o, s:i, s:i, s?o}", "source", &source, "type",
                       &type, "extents", &extents, "strides", &strides, "box", &box, "swizzle", &map->swizzle_bytes,
                       "l2_promotion", &map->l2_promotion_bytes, "source_bytes", &source_bytes) != 0)
        return kw_fail_plan(err, why.text);
    size_t rank = json_array_size(box);
    if (!(map->type = kw_dtype_find(type)) || rank < 1 || rank > KW_MAX_MAP_RANK || json_array_size(extents) != rank ||
        json_array_size(strides) != rank)
        return kw_fail_plan(err, "a tensor map's type or axes");
    map->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        map->box[axis] = (unsigned)json_integer_value(json_array_get(box, axis));
        KW_TRY(kw_expr_parse(json_array_get(extents, axis), symbols, &map->extents[axis], err));
        KW_TRY(kw_expr_parse(json_array_get(strides, axis), symbols, &map->strides[axis], err));
    }
    if ((map->is_view = source_bytes != NULL))
        KW_TRY(kw_expr_parse(source_bytes, symbols, &map->source_bytes, err));
    KW_TRY(parse_source(source, scope, out, err));
    out->bytes = KW_TENSOR_MAP_BYTES;
    return KW_OK;
}

/* A 32-bit or 64-bit number keeps its bits in an unsigned parameter. In a narrower one, its value must fit. */
static void size_number(const kw_dtype *type, kw_field *out)
{
    int bits = 8 * type->bytes;

    out->kind = KW_FIELD_NUMBER;
    out->bytes = type->bytes;
    out->most = type->is_bool ? 1 : INT64_MAX >> (64 - bits - (bits < 32 && !type->is_signed));
    out->least = type->is_signed || bits >= 32 ? -out->most - 1 : 0;
}

static kw_status parse_real(const json_t *json, const kw_dtype *type, kw_field *out, kw_error *err)
{
    static const char *const names[] = {"inf", "-inf", "nan"};
    static const double values[] = {INFINITY, -INFINITY, NAN};
    int named = json_is_string(json) ? kw_names_find(json_string_value(json), names, KW_COUNT(names)) : -1;
    double real = named < 0 ? json_number_value(json) : values[named];
    uint64_t bits;

    if (!type || (named < 0 && !json_is_number(json)) || (type->exponent_bits == 0 && !(fabs(real) < 0x1p63)))
        return kw_fail_plan(err, "a float");
    size_number(type, out);
    kw_scalar_bits(type, type->exponent_bits ? 0 : (int64_t)real, real, &bits);
    out->value.value = (int64_t)bits;
    if (type->exponent_bits)
        out->most = INT64_MAX;
    return KW_OK;
}

kw_status kw_field_parse(json_t *json, const json_t *slot, kw_field_scope scope, kw_field *out, kw_error *err)
{
    const kw_dtype *type = kw_dtype_find(kw_json_string(slot, "type"));
    json_int_t offset = kw_json_integer(slot, "offset");
    json_t *value;

    *out = (kw_field){.offset = (int)offset};
    if (json_object_size(json) != 1 || offset < 0 || offset > KW_MAX_PARAM_BYTES)
        return kw_fail_plan(err, "a parameter needs exactly one field, and a place");
    if ((value = json_object_get(json, "tensor_map")))
        return parse_map(value, scope, out, err);
    if ((value = json_object_get(json, "real")))
        return parse_real(value, type, out, err);
    if ((value = json_object_get(json, "i32")))
        size_number(type ? type : kw_dtype_find("i32"), out);
    else if ((value = json_object_get(json, "i64")))
        size_number(kw_dtype_find("i64"), out);
    else
        return parse_source(json, scope, out, err);
    return kw_expr_parse(value, &scope.signature->symbols, &out->value, err);
}

void kw_field_free(kw_field *field)
{
    kw_expr_free(&field->value);
    for (int axis = 0; field->map && axis < field->map->rank; axis++) {
        kw_expr_free(&field->map->extents[axis]);
        kw_expr_free(&field->map->strides[axis]);
    }
    if (field->map)
        kw_expr_free(&field->map->source_bytes);
    free(field->map);
    *field = (kw_field){0};
}
