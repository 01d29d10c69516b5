#include "tuner/report/digest.h"

#include <string.h>

const json_t *kw_digest_condition(const kw_digest *digest, const char *parameter)
{
    const json_t *declared;
    size_t i;

    json_array_foreach (digest->parameters, i, declared)
        if (strcmp(kw_json_string(declared, "name"), parameter) == 0)
            return json_object_get(declared, "only");
    return NULL;
}

static bool comes_before(const json_t *a, const json_t *b)
{
    if (json_is_string(a) && json_is_string(b))
        return strcmp(json_string_value(a), json_string_value(b)) < 0;
    return json_is_boolean(a) ? json_is_false(a) : json_number_value(a) < json_number_value(b);
}

static void add_effect(kw_digest *digest, const char *name, json_t *value, double ns)
{
    json_t *effects = json_object_get(digest->effects, name), *effect;
    size_t place = 0, i;

    if (!effects)
        json_object_set_new(digest->effects, name, json_array());
    effects = json_object_get(digest->effects, name);
    json_array_foreach (effects, i, effect) {
        if (json_equal(json_object_get(effect, "value"), value)) {
            json_integer_set(json_object_get(effect, "trials"), kw_json_integer(effect, "trials") + 1);
            if (ns < kw_json_number(effect, "best_ns"))
                json_real_set(json_object_get(effect, "best_ns"), ns);
            return;
        }
        place += comes_before(json_object_get(effect, "value"), value);
    }
    if (i < KW_DIGEST_VALUES)
        json_array_insert_new(effects, place, json_pack("{s:O, s:f, s:i}", "value", value, "best_ns", ns, "trials", 1));
}

/* Once the dots are full, every other one goes, and the stride doubles. */
static void add_progress(kw_digest *digest, double ns)
{
    const json_t *last = json_array_get(digest->records, json_array_size(digest->records) - 1);

    if (digest->dot_count == KW_DIGEST_DOTS) {
        digest->dot_count /= 2;
        digest->stride *= 2;
        for (int i = 0; i < digest->dot_count; i++)
            digest->dots[i] = digest->dots[2 * i];
    }
    if (digest->searched++ % digest->stride == 0)
        digest->dots[digest->dot_count++] = (kw_dot){digest->searched, ns};
    if (ns > 0 && (!last || ns < kw_json_number(last, "ns")))
        json_array_append_new(digest->records, json_pack("{s:i, s:f}", "number", digest->searched, "ns", ns));
}

static kw_status add_trial(void *user, json_t *trial, kw_error *err)
{
    json_t *variant = json_object_get(trial, "variant"), *value;
    double ns = kw_json_number(trial, "median_ns");
    kw_digest *digest = user;
    const char *name;

    (void)err;
    if (strcmp(kw_json_string(trial, "stage"), "search") == 0)
        add_progress(digest, ns);
    json_object_foreach (variant, name, value) {
        const json_t *only = kw_digest_condition(digest, name);
        if (ns > 0 && (!only || json_equal(json_object_get(variant, kw_json_string(only, "name")),
                                           json_object_get(only, "value"))))
            add_effect(digest, name, value, ns);
    }
    return KW_OK;
}

kw_status kw_digest_read(kw_store *store, const json_t *subject, kw_digest *out, kw_error *err)
{
    const json_t *declared;
    size_t i;

    *out = (kw_digest){.effects = json_object(), .records = json_array(), .stride = 1};
    KW_TRY(kw_history_read_parameters(store, subject, &out->parameters, err));
    json_array_foreach (out->parameters, i, declared) /* so that they are shown in the script's order */
        json_object_set_new(out->effects, kw_json_string(declared, "name"), json_array());
    return kw_history_each_trial(store, subject, add_trial, out, err);
}

void kw_digest_free(kw_digest *digest)
{
    json_decref(digest->parameters);
    json_decref(digest->effects);
    json_decref(digest->records);
}
