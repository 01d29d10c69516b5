/* autotune show */
#include "runtime/jit/carry.h"
#include "runtime/jit/maker.h"
#include "tuner/command/commands.h"
#include "tuner/command/shipped.h"
#include "tuner/trials/statistics.h"

#include <string.h>

/* The kernel that the command names, or the default one. */
typedef struct subject {
    const kw_request *request;
    kw_session session;
    kw_known_kernel known;
    kw_maker *maker; /* NULL with no script */
} subject;

static bool is_of_subject(const subject *s, const kw_entry *entry)
{
    return strcmp(entry->kernel, s->known.signature->name) == 0;
}

/* A stored variant's parameters are sorted by name; people read them in the script's order. */
static json_t *present_variant(const subject *s, const kw_entry *entry, bool is_stale)
{
    return is_of_subject(s, entry) && !is_stale && s->maker
               ? kw_space_complete(s->known.script->space, entry->variant, NULL)
               : json_incref(entry->variant);
}

/* An entry is stale when its kernel has changed since, and it does not carry over. */
static json_t *describe_entry(const subject *s, const kw_entry *entry, bool is_stale)
{
    const char *revision = is_of_subject(s, entry) && !is_stale ? s->known.revision.hex : entry->revision;
    json_t *json = json_pack("{s:s, s:s, s:s, s:s, s:o*, s:s, s:s, s:O*}", "kind", kw_entry_kind_name(entry->kind),
                             "kernel", entry->kernel, "revision", revision, "key", entry->key, "variant",
                             present_variant(s, entry, is_stale), "arch", entry->arch, "cubin", entry->cubin,
                             "resources", entry->resources);

    if (entry->kind == KW_ENTRY_WINNER) {
        json_object_update_new(json, json_pack("{s:s, s:i, s:s, s:s, s:s, s:s, s:f, s:f}", "device", entry->device,
                                               "sm_count", entry->sm_count, "profile", entry->profile, "timing",
                                               entry->timing, "shape", entry->shape, "inputs", entry->inputs, "bytes",
                                               entry->bytes, "flops", entry->flops));
        kw_timing_describe(json, entry->median_ns, entry->spread_ns, entry->bytes);
    }
    json_object_set_new(json, "stale", json_boolean(is_stale));
    if (entry->is_unchecked)
        json_object_set_new(json, "unchecked", json_true());
    if (entry->is_damaged)
        json_object_set_new(json, "damaged", json_true());
    return json;
}

static void add_row(const subject *s, json_t *table, const kw_entry *entry, bool is_stale)
{
    bool is_timed = entry->kind == KW_ENTRY_WINNER;
    json_t *row = kw_columns_add_row(table), *variant = present_variant(s, entry, is_stale);

    kw_columns_add(row, "%s", entry->kernel);
    kw_columns_add(row, "%s", entry->key);
    kw_columns_add(row, "%s%s", is_timed ? "winner" : "untimed build",
                   entry->is_damaged     ? ", damaged"
                   : is_stale            ? ", stale"
                   : entry->is_unchecked ? ", unchecked"
                                         : "");
    kw_columns_add(row, "%s", is_timed ? entry->device : entry->arch);
    kw_columns_add(row, "%s", entry->profile);
    if (is_timed)
        kw_columns_add(row, "%.2f", entry->median_ns / 1e3);
    else
        kw_columns_add(row, "-");
    kw_columns_add_value(row, variant);
    json_decref(variant);
}

static const kw_entry *find_same(const kw_entries *list, const kw_entry *entry)
{
    KW_FOR_EACH_ENTRY (other, list)
        if (other->run == entry->run && strcmp(other->key, entry->key) == 0 && strcmp(other->arch, entry->arch) == 0 &&
            strcmp(other->revision, entry->revision) == 0)
            return other;
    return NULL;
}

static bool is_wanted(const subject *s, const kw_entry *entry)
{
    const char *profile = kw_request_value(s->request, KW_OPT_PROFILE, 0);

    return (!profile || strcmp(entry->profile, kw_profile_stored_name(s->known.signature, profile)) == 0) &&
           (!(s->request->given & KW_OPT(ARCH)) || kw_target_runs(&s->session.device.target, entry->arch));
}

static void list_entries(const subject *s, const kw_entries *entries, const kw_entries *carried, json_t *result)
{
    json_t *table = json_pack("[[sssssss]]", "kernel", "key", "state", "for", "profile", "time (us)", "variant");

    KW_FOR_EACH_ENTRY (stored, entries) {
        bool is_old =
            is_of_subject(s, stored) ? strcmp(stored->revision, s->known.revision.hex) != 0 : !stored->is_latest;
        const kw_entry *heir = is_old ? find_same(carried, stored) : NULL, *entry = heir ? heir : stored;
        if (!is_wanted(s, entry))
            continue;
        json_array_append_new(result, describe_entry(s, entry, is_old && !heir));
        add_row(s, table, entry, is_old && !heir);
    }
    if (json_array_size(result) == 0) {
        kw_console_print("no winners or builds in %s\n", s->session.store->path);
        json_array_clear(table);
    }
    kw_console_print_table(table);
}

static kw_status show_all(const subject *s, json_t *result, kw_error *err)
{
    kw_store *store = s->session.store;
    kw_inheritance inheritance = {0};
    kw_entries entries = {0};

    kw_status status = kw_entries_list(store, s->request->operand ? s->known.signature->name : NULL, &entries, err);
    if (status == KW_OK && s->maker)
        status = kw_carry_all(s->maker, store, &s->session.device, 0, &inheritance, err);
    if (status == KW_OK)
        list_entries(s, &entries, &inheritance.carried, result);
    kw_inheritance_free(&inheritance);
    kw_entries_free(&entries);
    return status;
}

static void append_reason(kw_text *why, const kw_wish *wish, const kw_choice *choice)
{
    const kw_entry *source = &choice->source;

    if (choice->origin == KW_ORIGIN_WINNER)
        kw_text_printf(why, "its winner for the profile %s, timed at %.2f us on this model of GPU", source->profile,
                       source->median_ns / 1e3);
    else if (choice->origin == KW_ORIGIN_NEIGHBOUR && choice->is_far)
        kw_text_printf(
            why, "not tuned, and nothing can be compiled: it borrows the winner of the nearest tuned bucket, %s, on %s",
            source->key, source->device);
    else if (choice->origin == KW_ORIGIN_NEIGHBOUR)
        kw_text_printf(why, "not tuned: it borrows the winner of a near bucket, %s, on %s", source->key,
                       source->device);
    else if (choice->origin == KW_ORIGIN_COMPILED)
        kw_text_printf(why,
                       "not tuned, and nothing stored suits it on %s: libkernwright compiles this variant, and "
                       "libkernwright_rt borrows from a far bucket or fails",
                       wish->device->target.arch);
    else if (source->kind == KW_ENTRY_BUILD)
        kw_text_printf(why, "not tuned: it is an untimed build for %s", source->arch);
    else if (kw_entry_is_from(source, wish->device))
        kw_text_printf(why,
                       "its winner has not passed this revision's checks; run autotune for this shape to check it");
    else
        kw_text_printf(why, "not timed here: it is this key's winner on %s", source->device);

    if (source->kind == KW_ENTRY_SHIPPED) {
        kw_text_printf(why, "; it is ");
        kw_shipped_append_origin(why, choice, wish->key.revision);
    }
    if (choice->passed_over.size > 0)
        kw_text_printf(why, "; passed over %s", choice->passed_over.data);
}

static json_t *describe_choice(const subject *s, const kw_wish *wish, const kw_choice *choice, const kw_text *why)
{
    bool is_compiled = choice->origin == KW_ORIGIN_COMPILED;
    json_t *json = !is_compiled
                       ? describe_entry(s, &choice->source, false)
                       : json_pack("{s:O, s:o*, s:s, s:s, s:s, s:b}", "variant", choice->variant, "shipped",
                                   kw_shipped_describe(choice, wish->key.revision), "kernel", wish->key.signature->name,
                                   "revision", wish->key.revision, "arch", wish->device->target.arch, "stale", false);

    if (s->maker) /* a winner that is carried over may have gained parameters */
        json_object_set_new(json, "variant", kw_space_complete(s->known.script->space, choice->variant, NULL));
    json_object_update_new(json, json_pack("{s:s*, s:o, s:s, s:b, s:o}", "from_key",
                                           !is_compiled || choice->is_other_key ? choice->source.key : NULL, "key",
                                           kw_key_text(&wish->key, KW_FORM_KEY), "origin",
                                           kw_origin_name(choice->origin), "tuned", choice->origin == KW_ORIGIN_WINNER,
                                           "why", kw_json_text(kw_text_string(why))));
    return json;
}

/* With no GPU and no --arch, the answer is for an architecture that the key has code for, if any. */
static kw_status guess_device(kw_store *store, const kw_key *key, kw_device *device, kw_error *err)
{
    kw_entries entries = {0};
    bool fits = false;

    kw_status status = kw_entries_read(store, key, KW_SCOPE_KEY, &entries, err);
    KW_FOR_EACH_ENTRY (entry, &entries)
        fits = fits || kw_target_runs(&device->target, entry->arch);
    if (!fits && entries.count > 0)
        kw_target_parse(entries.items[0].arch, &device->target, NULL);
    kw_entries_free(&entries);
    return status;
}

static kw_status show_shape(const subject *s, const char *shape, json_t *results, kw_error *err)
{
    const kw_signature *signature = s->known.signature;
    kw_database database = kw_database_borrow(s->session.store);
    kw_device device = s->session.device;
    kw_wish wish = {
        .key = {signature, s->known.revision.hex, {{0}}},
        .device = &device,
        .profile = kw_profile_stored_name(signature, kw_request_value(s->request, KW_OPT_PROFILE, 0)),
        .database = &database,
        .maker = s->maker,
        .dry = true,
    };
    kw_choice choice;
    kw_text why = {0};

    KW_TRY(kw_profile_check(wish.profile, err));
    KW_TRY(kw_shape_parse(signature, shape, KW_NEED_KEY, &wish.key.shape, err));
    if (!s->session.has_gpu && !(s->request->given & KW_OPT(ARCH)))
        KW_TRY(guess_device(s->session.store, &wish.key, &device, err));
    kw_status status = kw_choose(&wish, &choice, err);
    if (status == KW_OK) {
        append_reason(&why, &wish, &choice);
        json_t *json = describe_choice(s, &wish, &choice, &why);
        kw_console_print("%s %s (%s, %s)\n", signature->name, kw_json_string(json, "key"), device.name,
                         device.target.arch);
        kw_console_print_pairs("variant: ", json_object_get(json, "variant"));
        kw_console_print("why: %s\n", kw_text_string(&why));
        json_array_append_new(results, json);
    }
    kw_choice_free(&choice);
    kw_text_free(&why);
    return status;
}

kw_status kw_command_show(const kw_request *request, json_t **result, kw_error *err)
{
    subject s = {.request = request};
    json_t *shapes = NULL;

    *result = json_array();
    kw_status status = kw_setup_session(request, KW_ACCESS_READ_OR_EMPTY, &s.session, err);
    if (status == KW_OK)
        status = kw_known_kernel_open(s.session.store, request->operand ? request->operand : KW_DEFAULT_KERNEL,
                                      &s.known, err);
    if (status == KW_OK && s.known.script)
        status = kw_maker_borrow(s.known.script, &s.maker, err);
    if (status == KW_OK)
        status = kw_setup_shapes(request, s.known.signature, KW_NEED_KEY, &shapes, err);
    if (status == KW_OK && json_array_size(shapes) == 0)
        status = show_all(&s, *result, err);
    for (size_t i = 0; status == KW_OK && i < json_array_size(shapes); i++)
        status = show_shape(&s, json_string_value(json_array_get(shapes, i)), *result, err);
    json_decref(shapes);
    if (s.maker)
        s.maker->close(s.maker);
    kw_known_kernel_close(&s.known);
    kw_session_close(&s.session);
    return status;
}
