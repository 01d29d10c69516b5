#include "core/signature.h"

#include "core/json.h"
#include "core/names.h"

#include <stdlib.h>
#include <string.h>

const char *const kw_dim_kind_names[] = {"fixed", "choice", "bucket", "free"};
const char *const kw_role_names[] = {"input", "output", "inout", "scalar"};

/* The script vocabulary reports mistakes with their lines. The checks here guard against a damaged database. */
static kw_status malformed(const char *part, kw_error *err)
{
    return kw_fail(err, KW_ERROR_SCRIPT, "the kernel's signature is malformed at \"%s\"", part);
}

static bool add_symbol(kw_symbols *symbols, const char *name)
{
    if (!name || !*name || symbols->count == KW_MAX_SYMBOLS || kw_symbols_find(symbols, name) >= 0)
        return false;
    symbols->names[symbols->count++] = name;
    return true;
}

int64_t kw_dim_choice_value(const kw_dim *dim, size_t position)
{
    const json_t *choice = json_array_get(dim->choices, position);
    return json_is_integer(choice) ? json_integer_value(choice) : (int64_t)position;
}

/* Within these limits, finding a value's bucket cannot overflow. */
static bool has_sound_limits(const kw_dim *dim)
{
    int64_t least = dim->min;
    const json_t *edge;
    size_t i;

    if (dim->min < 0 || dim->min > dim->max || dim->max > INT64_MAX / 4 ||
        (dim->has_default && (dim->default_value < dim->min || dim->default_value > dim->max)))
        return false;
    if (dim->multiple_of < 1 || dim->multiple_of > INT32_MAX || dim->min % dim->multiple_of ||
        dim->max % dim->multiple_of)
        return false;
    json_array_foreach (dim->edges, i, edge) {
        if (!json_is_integer(edge) || json_integer_value(edge) < least || json_integer_value(edge) > dim->max)
            return false;
        least = json_integer_value(edge) + 1;
    }
    return true;
}

static kw_status parse_dim(kw_signature *signature, const json_t *json, kw_dim *dim, kw_error *err)
{
    int kind = kw_names_find(kw_json_string(json, "kind"), kw_dim_kind_names, KW_COUNT(kw_dim_kind_names));

    *dim = (kw_dim){
        .name = kw_json_string(json, "name"),
        .kind = (kw_dim_kind)kind,
        .min = kw_json_integer(json, "min"),
        .max = kw_json_integer(json, "max"),
        .multiple_of = json_object_get(json, "multiple_of") ? kw_json_integer(json, "multiple_of") : 1,
        .has_default = json_object_get(json, "default") != NULL,
        .default_value = kw_json_integer(json, "default"),
        .choices = json_object_get(json, "values"),
        .edges = json_object_get(json, "edges"),
    };
    if (kind < 0 || !add_symbol(&signature->symbols, dim->name) ||
        (kind == KW_DIM_CHOICE ? json_array_size(dim->choices) == 0 : !has_sound_limits(dim)))
        return malformed(dim->name, err);
    if (kind == KW_DIM_CHOICE) {
        dim->has_default = true;
        dim->default_value = kw_dim_choice_value(dim, 0);
    }
    return KW_OK;
}

static int find_choice(const kw_signature *signature, const char *name)
{
    int position = kw_symbols_find(&signature->symbols, name);
    bool found = position >= 0 && position < signature->dim_count && signature->dims[position].kind == KW_DIM_CHOICE;
    return found ? position : -1;
}

static bool parse_type(const kw_signature *signature, const char *name, kw_argument *arg)
{
    size_t i;
    const json_t *choice;

    if ((arg->type = kw_dtype_find(name)))
        return true;
    if ((arg->type_dim = find_choice(signature, name)) < 0)
        return false;
    json_array_foreach (signature->dims[arg->type_dim].choices, i, choice)
        if (!kw_dtype_find(json_string_value(choice)))
            return false;
    return true;
}

static kw_scalar_value parse_scalar_value(const json_t *json)
{
    const json_t *preset = json_object_get(json, "default");
    const json_t *value = preset ? preset : json_object_get(json, "example");

    return (kw_scalar_value){preset != NULL, json_integer_value(value), json_number_value(value)};
}

static kw_status parse_hints(const kw_symbols *dims, const json_t *json, kw_argument_hints *out, kw_error *err)
{
    const json_t *target = json_object_get(json, "points_into");

    out->shared = kw_json_flag(json, "shared");
    out->steers = kw_json_flag(json, "steers");
    out->pages_dim = target ? kw_symbols_find(dims, kw_json_string(target, "pages")) : -1;
    return target ? kw_expr_parse(json_object_get(target, "unit"), dims, &out->page_entries, err) : KW_OK;
}

static kw_status parse_arg(kw_signature *signature, const json_t *json, kw_argument *arg, kw_error *err)
{
    int role = kw_names_find(kw_json_string(json, "role"), kw_role_names, KW_COUNT(kw_role_names));
    const json_t *shape = json_object_get(json, "shape"), *strides = json_object_get(json, "strides");
    const kw_symbols dims = signature->symbols;

    *arg = (kw_argument){
        .name = kw_json_string(json, "name"),
        .role = (kw_role)role,
        .present_dim = -1,
        .first_stride = signature->symbols.count,
        .align_bytes = (int)kw_json_integer(json, "align"),
        .scalar = parse_scalar_value(json),
    };
    if (role < 0 || !parse_type(signature, kw_json_string(json, "type"), arg) || json_array_size(shape) > KW_MAX_RANK ||
        json_array_size(strides) > json_array_size(shape))
        return malformed(arg->name, err);
    if (role == KW_ROLE_SCALAR ? !arg->type : arg->align_bytes < 1 || (arg->align_bytes & (arg->align_bytes - 1)))
        return malformed(arg->name, err);
    if (kw_json_flag(json, "optional") && (arg->present_dim = find_choice(signature, arg->name)) < 0)
        return malformed(arg->name, err);

    while (arg->rank < (int)json_array_size(shape)) {
        int axis = arg->rank++;
        KW_TRY(kw_expr_parse(json_array_get(shape, axis), &dims, &arg->extents[axis], err));
    }
    for (; arg->stride_count < (int)json_array_size(strides); arg->stride_count++)
        if (!add_symbol(&signature->symbols, json_string_value(json_array_get(strides, arg->stride_count))))
            return malformed(arg->name, err);
    return parse_hints(&dims, json, &arg->hints, err);
}

static kw_status parse(kw_signature *signature, kw_error *err)
{
    const json_t *dims = json_object_get(signature->json, "dimensions"), *entry;
    const json_t *args = json_object_get(signature->json, "arguments");
    size_t i;

    signature->name = kw_json_string(signature->json, "name");
    signature->borrows = !json_is_false(json_object_get(signature->json, "borrow"));
    if (!*signature->name || json_array_size(dims) > KW_MAX_DIMS || json_array_size(args) > KW_MAX_ARGS)
        return malformed("name", err);
    json_array_foreach (dims, i, entry)
        KW_TRY(parse_dim(signature, entry, &signature->dims[signature->dim_count++], err));
    json_array_foreach (args, i, entry)
        KW_TRY(parse_arg(signature, entry, &signature->args[signature->arg_count++], err));
    if (!kw_space_parse(signature->name, json_object_get(signature->json, "parameters"), &signature->space))
        return malformed("parameters", err);
    return add_symbol(&signature->symbols, "rotation") ? KW_OK : malformed("rotation", err);
}

kw_status kw_signature_parse(json_t *json, kw_signature **out, kw_error *err)
{
    kw_signature *signature = calloc(1, sizeof *signature);

    *out = NULL;
    if (!signature)
        return kw_fail_memory(err);
    signature->json = json_incref(json);
    kw_status status = parse(signature, err);
    if (status == KW_OK)
        *out = signature;
    else
        kw_signature_free(signature);
    return status;
}

void kw_signature_free(kw_signature *signature)
{
    if (!signature)
        return;
    for (int i = 0; i < signature->arg_count; i++) {
        for (int axis = 0; axis < signature->args[i].rank; axis++)
            kw_expr_free(&signature->args[i].extents[axis]);
        kw_expr_free(&signature->args[i].hints.page_entries);
    }
    json_decref(signature->json);
    free(signature);
}

int kw_signature_find_arg(const kw_signature *signature, const char *name)
{
    for (int i = 0; i < signature->arg_count; i++)
        if (strcmp(name, signature->args[i].name) == 0)
            return i;
    return -1;
}

const kw_dtype *kw_argument_type(const kw_signature *signature, const kw_argument *arg, const int64_t *values)
{
    if (arg->type)
        return arg->type;
    const json_t *choice = json_array_get(signature->dims[arg->type_dim].choices, (size_t)values[arg->type_dim]);
    return kw_dtype_find(json_string_value(choice));
}

kw_status kw_argument_extents(const kw_argument *arg, const int64_t *values, int64_t *extents, int64_t *elements,
                              kw_error *err)
{
    const int64_t most = INT64_C(1) << 48; /* leaves room to multiply by an element's size and a padded stride */

    *elements = 1;
    for (int axis = 0; axis < arg->rank; axis++)
        if (!kw_expr_evaluate(&arg->extents[axis], values, &extents[axis]) || extents[axis] < 0 ||
            __builtin_mul_overflow(*elements, extents[axis], elements) || *elements > most)
            return kw_fail(err, KW_ERROR_INPUT, "this shape gives \"%s\" a negative size or over 2^48 elements",
                           arg->name);
    return KW_OK;
}
