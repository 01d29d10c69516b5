#include "runtime/jit/carry.h"

#include "cache/refutations.h"
#include "core/machine_code.h"
#include "core/parallel.h"
#include "generator/checks.h"
#include "generator/nearest.h"
#include "runtime/jit/maker.h"

#include <stdlib.h>
#include <string.h>

/* Generates what the tuner would have, so that its cubin is found if it is stored. */
static kw_status identify_checks(const kw_wish *wish, kw_hash *out)
{
    kw_maker *maker = wish->maker;
    kw_unit unit = {0};
    kw_cubin support;
    json_t *variant;

    kw_problem problem = kw_maker_enter(maker, &wish->key.shape, &wish->device->target);
    kw_status status = kw_problem_nearest(&problem, NULL, NULL, &variant, NULL);
    if (status == KW_OK)
        status = kw_problem_generate_support(&problem, variant, &unit, NULL);
    kw_maker_leave(maker);
    json_decref(variant);
    if ((status = kw_maker_compile_unit(maker, wish->database, status, &unit, &support, NULL)) == KW_OK) {
        problem = kw_maker_enter(maker, &wish->key.shape, &wish->device->target);
        status = kw_problem_identify_checks(&problem, &support, out, NULL);
        kw_maker_leave(maker);
    }
    kw_cubin_free(&support);
    return status;
}

static bool gives_same_code(const kw_wish *wish, const kw_entry *entry, kw_carried *out)
{
    kw_maker *maker = wish->maker;

    return maker->adapt(maker, wish, entry->variant, NULL, &out->variant, NULL) == KW_OK &&
           maker->compile(maker, wish, out->variant, &out->cubin, NULL) == KW_OK &&
           strcmp(kw_cubin_code_hash(&out->cubin).hex, entry->code_hash) == 0;
}

bool kw_carry_entry(kw_maker *maker, const kw_wish *wish, const kw_entry *entry, kw_carried *out)
{
    kw_device device = *wish->device;
    kw_hash checks = {0};
    kw_error why;

    *out = (kw_carried){0};
    /* It is generated for the GPU that it was made for, which the one at hand describes best if it is that one. */
    bool is_at_hand = strcmp(entry->arch, device.target.arch) == 0 &&
                      (entry->kind == KW_ENTRY_BUILD || kw_entry_is_from(entry, &device));
    if (entry->is_damaged || (!is_at_hand && !kw_entry_device(entry, &device)))
        return false;
    const kw_wish there = {.key = wish->key, .device = &device, .database = wish->database, .maker = maker};
    if (!gives_same_code(&there, entry, out)) {
        json_decref(out->variant);
        kw_cubin_free(&out->cubin);
        return false;
    }
    if (entry->kind == KW_ENTRY_WINNER)
        out->is_unchecked =
            !*entry->checks || identify_checks(&there, &checks) != KW_OK || !kw_checks_cover(entry->checks, &checks);

    kw_store *store = kw_database_begin_write(wish->database);
    if (store) {
        kw_status status =
            kw_entries_carry(store, &wish->key, entry, out->variant, &out->cubin, out->is_unchecked, &why);
        kw_database_end_write(wish->database, status, &why);
    }
    return true;
}

typedef struct carrier {
    kw_maker *maker;
    kw_database database;
    const kw_device *device;
    kw_entries inherited;
    bool *is_carried; /* for each of those */
} carrier;

/* An edit may have changed the dimensions or their buckets. */
static bool is_still_a_key(const kw_entry *entry, kw_key *key)
{
    if (kw_shape_parse(key->signature, entry->key, KW_NEED_KEY, &key->shape, NULL) != KW_OK)
        return false;
    json_t *text = kw_key_text(key, KW_FORM_KEY);
    bool is_same = text && strcmp(json_string_value(text), entry->key) == 0;
    json_decref(text);
    return is_same;
}

static kw_status carry_one(void *user, size_t number, kw_error *err)
{
    carrier *c = user;
    kw_entry *entry = &c->inherited.items[number];
    kw_wish wish = {.key = {.signature = c->maker->signature, .revision = c->maker->revision.hex},
                    .device = c->device,
                    .database = &c->database};
    kw_carried carried;

    (void)err;
    c->is_carried[number] = is_still_a_key(entry, &wish.key) && kw_carry_entry(c->maker, &wish, entry, &carried);
    if (c->is_carried[number]) {
        entry->is_unchecked = carried.is_unchecked;
        json_decref(carried.variant);
        kw_cubin_free(&carried.cubin);
    }
    return KW_OK;
}

kw_status kw_carry_all(kw_maker *maker, kw_store *store, const kw_device *device, int threads, kw_inheritance *out,
                       kw_error *err)
{
    carrier c = {.maker = maker, .database = kw_database_borrow(store), .device = device};

    *out = (kw_inheritance){0};
    kw_status status = kw_entries_read_inherited(store, maker->signature->name, maker->revision.hex, &c.inherited, err);
    if (status == KW_OK && !(c.is_carried = calloc(c.inherited.count + 1, sizeof *c.is_carried)))
        status = kw_fail_memory(err);
    if (status == KW_OK)
        status = kw_parallel_run(c.inherited.count, threads, carry_one, &c, err);
    if (status == KW_OK && c.database.trouble.status != KW_OK)
        status = kw_fail(err, c.database.trouble.status, "%s", c.database.trouble.message);
    for (size_t i = 0; status == KW_OK && i < c.inherited.count; i++)
        status =
            kw_entries_add(c.is_carried[i] ? &out->carried : &out->left, kw_entry_copy(&c.inherited.items[i]), err);
    free(c.is_carried);
    kw_entries_free(&c.inherited);
    return status;
}

void kw_inheritance_free(kw_inheritance *inheritance)
{
    kw_entries_free(&inheritance->carried);
    kw_entries_free(&inheritance->left);
}
