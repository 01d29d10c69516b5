#include "cache/keys.h"

#include "core/names.h"

#include <stdio.h>
#include <string.h>

#define LATEST_OF_KERNEL "FROM revision WHERE kernel = ?1 AND stored_at NOT NULL ORDER BY stored_at DESC, hash LIMIT 1"

const char *kw_profile_stored_name(const kw_signature *signature, const char *profile)
{
    bool is_default =
        !profile || (*profile && strcmp(profile, kw_json_string(signature->json, "default_profile")) == 0);
    return is_default ? KW_DEFAULT_PROFILE : profile;
}

json_t *kw_key_text(const kw_key *key, kw_shape_form form)
{
    kw_text text = {0};

    kw_shape_append(&text, key->signature, &key->shape, form);
    json_t *string = text.failed ? NULL : json_string(kw_text_string(&text));
    kw_text_free(&text);
    return string;
}

static kw_hash checksum(const char *kernel, const char *revision, const json_t *signature)
{
    kw_text text = {0};
    kw_hash sum = {0};

    kw_json_append(&text, signature);
    kw_hash_add_string(&sum, kernel);
    kw_hash_add_string(&sum, revision);
    kw_hash_add_string(&sum, kw_text_string(&text));
    kw_text_free(&text);
    return sum;
}

/* A signature decides how arguments are checked and passed, so damage to it is as harmful as damage to code. */
static json_t *seal(const kw_key *key)
{
    json_t *sealed = json_copy(key->signature->json);

    json_object_set_new(sealed, "checksum", json_string(checksum(key->signature->name, key->revision, sealed).hex));
    return sealed;
}

bool kw_keys_unseal(const char *kernel, const char *revision, json_t *signature)
{
    json_t *stored = json_incref(json_object_get(signature, "checksum"));

    json_object_del(signature, "checksum");
    bool whole =
        json_is_string(stored) && strcmp(json_string_value(stored), checksum(kernel, revision, signature).hex) == 0;
    json_decref(stored);
    return whole;
}

kw_status kw_keys_intern(kw_store *store, const kw_key *key, int64_t *id, kw_error *err)
{
    int64_t revision_id;

    KW_TRY(kw_sql_id(store->db,
                     "INSERT INTO revision (kernel, hash, signature) VALUES (?1, ?2, ?3) "
                     "ON CONFLICT (kernel, hash) DO UPDATE SET signature = ?3 RETURNING id",
                     json_pack("[sso]", key->signature->name, key->revision, seal(key)), &revision_id, err));
    return kw_sql_id(
        store->db,
        "INSERT INTO shape_key (revision_id, key, family) VALUES (?1, ?2, ?3) "
        "ON CONFLICT (revision_id, key) DO UPDATE SET family = ?3 RETURNING id",
        json_pack("[Ioo]", (json_int_t)revision_id, kw_key_text(key, KW_FORM_KEY), kw_key_text(key, KW_FORM_SERIES)),
        id, err);
}

kw_status kw_keys_make_latest(kw_store *store, const kw_key *key, kw_error *err)
{
    int64_t is_latest, is_damaged;

    KW_TRY(kw_sql_id(store->db, "SELECT signature <> ?3 AS id FROM revision WHERE kernel = ?1 AND hash = ?2",
                     json_pack("[sso]", key->signature->name, key->revision, seal(key)), &is_damaged, err));
    if (is_damaged)
        KW_TRY(kw_sql_run(store->db, "UPDATE revision SET signature = ?3 WHERE kernel = ?1 AND hash = ?2",
                          json_pack("[sso]", key->signature->name, key->revision, seal(key)), NULL, err));
    KW_TRY(kw_sql_id(store->db, "SELECT hash = ?2 AS id " LATEST_OF_KERNEL,
                     json_pack("[ss]", key->signature->name, key->revision), &is_latest, err));
    if (is_latest)
        return KW_OK;
    /* Later than every other revision, even if the clock was set back. */
    return kw_sql_run(store->db,
                      "UPDATE revision SET stored_at = max(" KW_SQL_NOW
                      ", (SELECT coalesce(max(stored_at), 0) + 1 FROM revision WHERE kernel = ?1)) "
                      "WHERE kernel = ?1 AND hash = ?2",
                      json_pack("[ss]", key->signature->name, key->revision), NULL, err);
}

kw_status kw_keys_list_kernels(kw_store *store, json_t **out, kw_error *err)
{
    json_t *row;
    size_t i;

    KW_TRY(kw_sql_run(store->db, "SELECT DISTINCT kernel FROM revision WHERE stored_at NOT NULL ORDER BY 1",
                      json_array(), out, err));
    json_array_foreach (*out, i, row)
        json_array_set_new(*out, i, json_string(kw_json_string(row, "kernel")));
    return KW_OK;
}

static kw_status refuse_unknown(kw_store *store, const char *kernel, kw_error *err)
{
    const char *names[32];
    json_t *kernels;
    size_t count = 0;

    KW_TRY(kw_keys_list_kernels(store, &kernels, err));
    for (; count < json_array_size(kernels) && count < KW_COUNT(names); count++)
        names[count] = json_string_value(json_array_get(kernels, count));
    kw_names_unknown(store->path, "kernel", kernel, names, (int)count, err);
    json_decref(kernels);
    if (err)
        err->status = KW_ERROR_NOT_FOUND;
    return KW_ERROR_NOT_FOUND;
}

kw_status kw_keys_read_latest(kw_store *store, const char *kernel, kw_signature **signature, kw_hash *revision,
                              kw_error *err)
{
    json_t *rows;
    kw_error why;
    kw_status status = KW_OK;

    *signature = NULL;
    KW_TRY(kw_sql_run(store->db, "SELECT hash, signature " LATEST_OF_KERNEL, json_pack("[s]", kernel), &rows, err));
    const json_t *row = json_array_get(rows, 0);
    *revision = (kw_hash){0};
    snprintf(revision->hex, sizeof revision->hex, "%s", kw_json_string(row, "hash"));
    if (!row)
        status = refuse_unknown(store, kernel, err);
    else if (!kw_keys_unseal(kernel, revision->hex, json_object_get(row, "signature")))
        status = kw_fail(err, KW_ERROR_DATABASE, "the signature of %s in %s is damaged; run autotune for it again",
                         kernel, store->path);
    else if (kw_signature_parse(json_object_get(row, "signature"), signature, &why) != KW_OK)
        status = kw_fail(err, KW_ERROR_DATABASE, "%s: %s: %s", store->path, kernel, why.message);
    json_decref(rows);
    return status;
}
