#include "tuner/report/digest.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Adds the parameter if it is new. NULL when there is no room. */
static kw_effects *effects_of(kw_digest *digest, const char *name)
{
    for (int i = 0; i < digest->parameter_count; i++)
        if (strcmp(digest->parameters[i].name, name) == 0)
            return &digest->parameters[i];
    if (digest->parameter_count == KW_MAX_PARAMETERS)
        return NULL;
    kw_effects *added = &digest->parameters[digest->parameter_count++];
    snprintf(added->name, sizeof added->name, "%s", name);
    return added;
}

static void add_effect(kw_effects *effects, json_t *value, double ns)
{
    for (kw_effect *effect = effects->values; effect < effects->values + effects->count; effect++) {
        if (json_equal(effect->value, value)) {
            effect->trials++;
            effect->best_ns = fmin(effect->best_ns, ns);
            return;
        }
    }
    if (effects->count < KW_DIGEST_VALUES)
        effects->values[effects->count++] = (kw_effect){json_incref(value), ns, 1};
}

/* Once the dots are full, every other one goes, and the stride doubles. */
static void add_progress(kw_digest *digest, double ns)
{
    const kw_dot dot = {digest->searched + 1, ns};
    size_t record_count;
    const kw_dot *records = kw_digest_records(digest, &record_count);

    if (digest->dot_count == KW_DIGEST_DOTS) {
        digest->dot_count /= 2;
        digest->stride *= 2;
        for (int i = 0; i < digest->dot_count; i++)
            digest->dots[i] = digest->dots[2 * i];
    }
    if (digest->searched++ % digest->stride == 0)
        digest->dots[digest->dot_count++] = dot;
    if (ns > 0 && (record_count == 0 || ns < records[record_count - 1].ns))
        kw_text_append(&digest->records, &dot, sizeof dot);
}

static void add_trial(void *user, const kw_past_trial *trial)
{
    kw_digest *digest = user;
    const char *name;
    json_t *value;

    if (trial->is_first_round)
        add_progress(digest, trial->median_ns);
    if (trial->median_ns <= 0)
        return;
    json_object_foreach (trial->variant, name, value) {
        kw_effects *effects = effects_of(digest, name);
        if (effects && (!effects->declared || kw_variant_uses(trial->variant, effects->declared)))
            add_effect(effects, value, trial->median_ns);
    }
}

static int by_value(const void *left, const void *right)
{
    const json_t *a = ((const kw_effect *)left)->value, *b = ((const kw_effect *)right)->value;

    if (json_is_string(a) && json_is_string(b))
        return strcmp(json_string_value(a), json_string_value(b));
    double first = json_is_true(a) ? 1 : json_number_value(a);
    double second = json_is_true(b) ? 1 : json_number_value(b);
    return (first > second) - (first < second);
}

kw_status kw_digest_read(kw_store *store, const kw_subject *subject, kw_digest *out, kw_error *err)
{
    *out = (kw_digest){.stride = 1};
    KW_TRY(kw_history_read_signature(store, subject, &out->signature, err));
    for (int i = 0; out->signature && i < out->signature->space.count; i++) {
        const kw_parameter *declared = &out->signature->space.parameters[i];
        kw_effects *effects = effects_of(out, declared->name);
        if (effects)
            effects->declared = declared;
    }
    KW_TRY(kw_history_each_trial(store, subject, add_trial, out, err));
    for (kw_effects *effects = out->parameters; effects < out->parameters + out->parameter_count; effects++)
        qsort(effects->values, (size_t)effects->count, sizeof *effects->values, by_value);
    return kw_text_status(&out->records, err);
}

void kw_digest_free(kw_digest *digest)
{
    for (int i = 0; i < digest->parameter_count; i++)
        for (int j = 0; j < digest->parameters[i].count; j++)
            json_decref(digest->parameters[i].values[j].value);
    kw_text_free(&digest->records);
    kw_signature_free(digest->signature);
}
