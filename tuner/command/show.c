/* autotune show */
#include "runtime/choose.h"
#include "runtime/jit/fallback.h"
#include "tuner/command/commands.h"
#include "tuner/trials/finals.h"

#include <string.h>

/* Turns a stored entry into what is shown. An entry is stale when its kernel has changed since. */
static void present(json_t *entry, const kw_known_kernel *s)
{
    static const char *const internal[] = {"median_ns", "spread_ns", "run", "latest"};
    bool is_subject = strcmp(kw_json_string(entry, "kernel"), s->signature->name) == 0;
    bool stale =
        is_subject ? strcmp(kw_json_string(entry, "revision"), s->revision.hex) != 0 : !kw_json_flag(entry, "latest");

    if (json_object_get(entry, "median_ns"))
        kw_timing_describe(entry, kw_json_number(entry, "median_ns"), kw_json_number(entry, "spread_ns"),
                           kw_json_number(entry, "bytes"));
    if (is_subject && !stale && s->script)
        json_object_set_new(entry, "variant",
                            kw_space_complete(s->script->space, json_object_get(entry, "variant"), NULL));
    json_object_set_new(entry, "stale", json_boolean(stale));
    for (size_t i = 0; i < KW_COUNT(internal); i++)
        json_object_del(entry, internal[i]);
}

static void print_entries(const json_t *entries, const char *database)
{
    json_t *table = json_pack("[[sssssss]]", "kernel", "key", "state", "for", "profile", "time (us)", "variant"),
           *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        bool timed = json_object_get(entry, "median_us") != NULL;
        json_t *row = kw_columns_add_row(table);
        kw_columns_add_value(row, json_object_get(entry, "kernel"));
        kw_columns_add_value(row, json_object_get(entry, "key"));
        kw_columns_add(row, "%s%s", timed ? "winner" : "untimed build", kw_json_flag(entry, "stale") ? ", stale" : "");
        kw_columns_add_value(row, json_object_get(entry, timed ? "device" : "arch"));
        kw_columns_add_value(row, json_object_get(entry, "profile"));
        if (timed)
            kw_columns_add(row, "%.2f", kw_json_number(entry, "median_us"));
        else
            kw_columns_add(row, "-");
        kw_columns_add_value(row, json_object_get(entry, "variant"));
    }
    if (i == 0) {
        kw_console_print("no winners or builds in %s\n", database);
        json_array_clear(table);
    }
    kw_console_print_table(table);
}

static kw_status show_all(kw_session *session, const kw_request *request, const kw_known_kernel *s, json_t **result,
                          kw_error *err)
{
    const char *profile = kw_request_value(request, KW_OPT_PROFILE, 0),
               *arch = kw_request_value(request, KW_OPT_ARCH, 0);
    json_t *entries, *entry;
    size_t i;

    if (profile)
        profile = kw_profile_stored_name(s->signature, profile);
    KW_TRY(kw_entries_list(session->store, request->operand ? s->signature->name : NULL, &entries, err));
    *result = json_array();
    json_array_foreach (entries, i, entry) {
        if ((profile && strcmp(kw_json_string(entry, "profile"), profile) != 0) ||
            (arch && !kw_target_runs(&session->device.target, kw_json_string(entry, "arch"))))
            continue;
        present(entry, s);
        json_array_append(*result, entry);
    }
    json_decref(entries);
    print_entries(*result, session->store->path);
    return KW_OK;
}

static void append_reason(kw_text *why, const kw_wish *wish, const kw_choice *choice)
{
    const json_t *entry = choice->entry;

    if (choice->origin == KW_ORIGIN_WINNER)
        kw_text_printf(why, "its winner for the profile %s, timed at %.2f us on this model of GPU",
                       kw_json_string(entry, "profile"), kw_json_number(entry, "median_ns") / 1e3);
    else if (choice->origin == KW_ORIGIN_NEIGHBOUR)
        kw_text_printf(why, "not tuned: it borrows the winner of the nearest tuned bucket, %s, on %s",
                       kw_json_string(entry, "key"), kw_json_string(entry, "device"));
    else if (choice->origin == KW_ORIGIN_COMPILED)
        kw_text_printf(
            why,
            "not tuned, and nothing stored fits %s: libkernwright compiles this variant, and libkernwright_rt fails",
            wish->device->target.arch);
    else if (json_object_get(entry, "device"))
        kw_text_printf(why, "not timed here: it is this key's winner on %s", kw_json_string(entry, "device"));
    else
        kw_text_printf(why, "not tuned: it is an untimed build for %s", kw_json_string(entry, "arch"));
    if (json_object_get(entry, "shipped")) {
        kw_text_printf(why, "; it is ");
        kw_build_append_shipped(why, json_object_get(entry, "shipped"));
    }
    if (choice->passed_over.size > 0)
        kw_text_printf(why, "; passed over %s", choice->passed_over.data);
}

static kw_status choose(kw_session *session, const kw_known_kernel *s, const kw_wish *wish, kw_choice *choice,
                        kw_error *err)
{
    const kw_problem problem = {s->script, wish->key.shape, wish->device->target};

    kw_status status = kw_choose(session->store, wish, choice, err);
    if (status != KW_ERROR_NOT_FOUND || !s->script)
        return status;
    KW_TRY(kw_fallback_choose(session->store, &problem, wish->device, wish->profile, &choice->entry, err));
    choice->origin = KW_ORIGIN_COMPILED;
    json_object_update_new(choice->entry, json_pack("{s:s, s:s, s:s}", "kernel", wish->key.signature->name, "revision",
                                                    s->revision.hex, "arch", wish->device->target.arch));
    return KW_OK;
}

/* With no GPU and no --arch, the answer is for an architecture that the key has code for, if any. */
static kw_status guess_device(kw_session *session, const kw_key *key, kw_device *device, kw_error *err)
{
    json_t *entries, *entry;
    bool fits = false;
    size_t i;

    KW_TRY(kw_entries_read(session->store, key, KW_SCOPE_KEY, &entries, err));
    json_array_foreach (entries, i, entry)
        fits = fits || kw_target_runs(&device->target, kw_json_string(entry, "arch"));
    if (!fits && i > 0)
        kw_target_parse(kw_json_string(json_array_get(entries, 0), "arch"), &device->target, NULL);
    json_decref(entries);
    return KW_OK;
}

static kw_status show_shape(kw_session *session, const kw_request *request, const kw_known_kernel *s, const char *shape,
                            json_t *results, kw_error *err)
{
    const char *profile = kw_request_value(request, KW_OPT_PROFILE, 0);
    kw_device device = session->device;
    kw_wish wish = {{s->signature, s->revision.hex, {{0}}},
                    &device,
                    kw_profile_stored_name(s->signature, profile),
                    .can_compile = s->script != NULL,
                    .max_borrowed_workspace_bytes = KW_BORROWED_WORKSPACE_BYTES};
    kw_choice choice;
    kw_text why = {0};

    KW_TRY(kw_profile_check(wish.profile, err));
    KW_TRY(kw_shape_parse(wish.key.signature, shape, KW_NEED_KEY, &wish.key.shape, err));
    if (!session->has_gpu && !(request->given & KW_OPT(ARCH)))
        KW_TRY(guess_device(session, &wish.key, &device, err));
    kw_status status = choose(session, s, &wish, &choice, err);
    if (status == KW_OK) {
        json_t *entry = choice.entry;
        append_reason(&why, &wish, &choice);
        present(entry, s);
        json_object_update_new(
            entry, json_pack("{s:O*, s:o, s:s, s:b, s:o}", "from_key", json_object_get(entry, "key"), "key",
                             kw_key_text(&wish.key, KW_FORM_KEY), "origin", kw_origin_name(choice.origin), "tuned",
                             choice.origin == KW_ORIGIN_WINNER, "why", kw_json_text(kw_text_string(&why))));
        json_array_append(results, entry);
        kw_console_print("%s %s (%s, %s)\n", kw_json_string(entry, "kernel"), kw_json_string(entry, "key"), device.name,
                         device.target.arch);
        kw_console_print_pairs("variant: ", json_object_get(entry, "variant"));
        kw_console_print("why: %s\n", kw_text_string(&why));
    }
    kw_choice_free(&choice);
    kw_text_free(&why);
    return status;
}

kw_status kw_command_show(const kw_request *request, json_t **result, kw_error *err)
{
    kw_known_kernel s = {0};
    json_t *shapes = NULL;
    kw_session session;

    kw_status status = kw_setup_session(request, KW_ACCESS_READ_OR_EMPTY, &session, err);
    if (status == KW_OK)
        status = kw_known_kernel_open(session.store, request->operand ? request->operand : KW_DEFAULT_KERNEL, &s, err);
    if (status == KW_OK)
        status = kw_setup_shapes(request, s.signature, KW_NEED_KEY, &shapes, err);
    if (status == KW_OK && json_array_size(shapes) == 0)
        status = show_all(&session, request, &s, result, err);
    else
        *result = json_array();
    for (size_t i = 0; status == KW_OK && i < json_array_size(shapes); i++)
        status = show_shape(&session, request, &s, json_string_value(json_array_get(shapes, i)), *result, err);
    json_decref(shapes);
    kw_known_kernel_close(&s);
    kw_session_close(&session);
    return status;
}
