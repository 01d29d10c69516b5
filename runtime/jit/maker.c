#include "runtime/jit/maker.h"

#include "generator/embedded.h"
#include "generator/nearest.h"
#include "runtime/jit/carry.h"
#include "runtime/jit/shipped.h"

#include <stdlib.h>

const bool kw_can_compile = true;

kw_problem kw_maker_enter(kw_maker *maker, const kw_shape *shape, const kw_target *target)
{
    kw_script_maker *self = (kw_script_maker *)maker;

    pthread_mutex_lock(&self->lock);
    return (kw_problem){self->script, *shape, *target};
}

void kw_maker_leave(kw_maker *maker)
{
    pthread_mutex_unlock(&((kw_script_maker *)maker)->lock);
}

static kw_problem enter_wish(kw_maker *maker, const kw_wish *wish)
{
    kw_target target = wish->device->target;

    if (wish->is_as_driver_says)
        kw_compile_fit_target(&target, NULL); /* a compile would fail for the same reason */
    return kw_maker_enter(maker, &wish->key.shape, &target);
}

/* Values that the script no longer has are dropped, and its own default for the rest fills the gaps. */
static kw_status complete(const kw_problem *problem, const json_t *hint, json_t **out, kw_error *err)
{
    const kw_space *space = problem->script->space;
    json_t *kept = kw_space_complete(space, hint, NULL), *preferred;

    *out = NULL;
    KW_FOR_EACH_PARAMETER (parameter, space)
        if (!json_equal(kw_variant_get(kept, parameter), kw_variant_get(hint, parameter)))
            json_object_del(kept, parameter->name);
    kw_status status = kw_problem_preferred(problem, kept, &preferred, err);
    if (status == KW_OK && !(*out = kw_space_complete(space, kept, preferred)))
        status = kw_fail_memory(err);
    json_decref(preferred);
    json_decref(kept);
    return status;
}

static kw_status adapt(kw_maker *maker, const kw_wish *wish, const json_t *hint, const json_t *avoided, json_t **out,
                       kw_error *err)
{
    const kw_problem problem = enter_wish(maker, wish);
    json_t *start = NULL;
    kw_status status;

    *out = NULL;
    if (!hint)
        status = kw_problem_nearest_other(&problem, avoided, out, err);
    else if ((status = complete(&problem, hint, &start, err)) == KW_OK)
        status = kw_problem_nearest(&problem, start, NULL, out, err);
    kw_maker_leave(maker);
    json_decref(start);
    return status;
}

static kw_status find_named(kw_maker *maker, const kw_wish *wish, json_t **out, kw_error *err)
{
    const kw_problem problem = enter_wish(maker, wish);
    json_t *settings = json_object();

    *out = NULL;
    kw_status status = kw_space_parse_settings(problem.script->space, wish->named, settings, err);
    if (status == KW_OK)
        status = kw_problem_nearest(&problem, NULL, settings, out, err);
    kw_maker_leave(maker);
    json_decref(settings);
    return status;
}

/*
 * Where the script's own default changes between two buckets, so does the best variant, often by far: one more row can
 * mean one more wave of blocks.
 */
static bool can_borrow(kw_maker *maker, const kw_wish *wish, const json_t *winner, const kw_shape *its_shape)
{
    const kw_problem own = enter_wish(maker, wish), other = {own.script, *its_shape, own.target};
    json_t *own_default = NULL, *other_default = NULL, *variant = NULL;
    kw_text reason = {0};

    bool can = maker->signature->borrows && kw_problem_preferred(&other, NULL, &other_default, NULL) == KW_OK &&
               kw_problem_preferred(&own, NULL, &own_default, NULL) == KW_OK &&
               json_equal(own_default, other_default) && complete(&own, winner, &variant, NULL) == KW_OK &&
               kw_problem_decline(&own, variant, true, &reason, NULL) == KW_OK && reason.size == 0;
    kw_maker_leave(maker);
    json_decref(own_default);
    json_decref(other_default);
    json_decref(variant);
    kw_text_free(&reason);
    return can;
}

kw_status kw_maker_compile_unit(kw_maker *maker, kw_database *database, kw_status status, kw_unit *unit, kw_cubin *out,
                                kw_error *err)
{
    *out = (kw_cubin){0};
    if (status == KW_OK)
        status = kw_compile_cache_get(&((kw_script_maker *)maker)->cubins, database, unit, out, err);
    kw_unit_free(unit);
    return status;
}

static kw_status compile(kw_maker *maker, const kw_wish *wish, const json_t *variant, kw_cubin *out, kw_error *err)
{
    const kw_problem problem = enter_wish(maker, wish);
    kw_unit unit;

    kw_status status = kw_problem_generate(&problem, variant, &unit, err);
    kw_maker_leave(maker);
    return kw_maker_compile_unit(maker, wish->database, status, &unit, out, err);
}

static void close_maker(kw_maker *maker)
{
    kw_script_maker *self = (kw_script_maker *)maker;

    kw_entries_free(&maker->shipped);
    kw_compile_cache_free(&self->cubins);
    if (self->owns_script)
        kw_script_close(self->script);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

kw_status kw_maker_borrow(kw_script *script, kw_maker **out, kw_error *err)
{
    kw_script_maker *self = malloc(sizeof *self);

    *out = NULL;
    if (!self)
        return kw_fail_memory(err);
    *self = (kw_script_maker){
        .maker = {script->signature,
                  script->revision,
                  {0},
                  adapt,
                  find_named,
                  can_borrow,
                  compile,
                  kw_carry_entry,
                  close_maker},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .script = script,
    };
    kw_compile_cache_init(&self->cubins);
    kw_status status = kw_shipped_read_built_in(script->signature->name, &self->maker.shipped, err);
    if (status == KW_OK)
        *out = &self->maker;
    else
        close_maker(&self->maker);
    return status;
}

kw_status kw_maker_open(const char *kernel, kw_maker **out, bool *is_built_in, kw_error *err)
{
    kw_script *script;

    *out = NULL;
    *is_built_in = !kw_sources_is_path(kernel);
    kw_status status = kw_script_open(kernel, &script, err);
    if (status != KW_OK)
        return *is_built_in && !kw_embedded_find("scripts/kernels/", kernel, ".lua") ? KW_ERROR_NOT_FOUND : status;
    if ((status = kw_maker_borrow(script, out, err)) == KW_OK)
        ((kw_script_maker *)*out)->owns_script = true;
    else
        kw_script_close(script);
    return status;
}
