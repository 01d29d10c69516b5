#include "tuner/stored_winner.h"

#include "runtime/jit/fallback.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The stored variant's parameters are sorted by name; people read them in the script's order. */
static json_t *in_declared_order(const kw_job *job, const json_t *row)
{
    return kw_space_complete(job->problem.script->space, json_object_get(row, "variant"), NULL);
}

static kw_status read_entry(kw_session *session, const kw_job *job, const char *profile, json_t **entry, kw_error *err)
{
    const kw_key key = kw_problem_key(&job->problem);
    return kw_entries_read_winner(session->store, &key, &session->device, profile, entry, err);
}

static kw_finalist read_finalist(const kw_job *job, const json_t *row)
{
    return (kw_finalist){in_declared_order(job, row), json_incref(json_object_get(row, "resources")),
                         kw_json_number(row, "median_ns"), kw_json_number(row, "spread_ns")};
}

static kw_status read_finalists(kw_session *session, const kw_job *job, int64_t run, kw_tuning *out, kw_error *err)
{
    json_t *rows;

    KW_TRY(kw_run_read_finalists(session->store, run, &rows, err));
    out->finalists = calloc(json_array_size(rows) + 1, sizeof *out->finalists);
    for (; out->finalists && out->finalist_count < json_array_size(rows); out->finalist_count++)
        out->finalists[out->finalist_count] = read_finalist(job, json_array_get(rows, out->finalist_count));
    json_decref(rows);
    return out->finalists ? KW_OK : kw_fail_memory(err);
}

kw_status kw_stored_winner_read(kw_session *session, const kw_job *job, kw_tuning *out, kw_error *err)
{
    json_t *entry;

    *out = (kw_tuning){0};
    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    if (!entry)
        return KW_OK;
    out->winner = read_finalist(job, entry);
    out->bytes = kw_json_number(entry, "bytes");
    kw_text_printf(&out->key, "%s", kw_json_string(entry, "key"));
    snprintf(out->timing, sizeof out->timing, "%s", kw_json_string(entry, "timing"));
    kw_status status = read_finalists(session, job, kw_json_integer(entry, "run"), out, err);
    json_decref(entry);
    return status;
}

kw_status kw_stored_winner_variant(kw_session *session, const kw_job *job, const char *profile, json_t **variant,
                                   kw_error *err)
{
    json_t *entry;

    *variant = NULL;
    KW_TRY(read_entry(session, job, profile, &entry, err));
    if (entry)
        *variant = in_declared_order(job, entry);
    json_decref(entry);
    return KW_OK;
}

/* Whether the winner's cubin is whole, or could be made so: the same source gives the same code. */
static bool mend(kw_session *session, const kw_job *job, const json_t *entry)
{
    const char *hash = kw_json_string(entry, "cubin");
    kw_cubin cubin;
    kw_error why;

    bool whole = kw_cubins_read(session->store, hash, &cubin, &why) == KW_OK;
    if (!whole) {
        kw_session_tell(session, KW_NEWS_WARNING, "the winner's cubin is damaged; compiling it again");
        json_t *variant = in_declared_order(job, entry);
        whole = kw_fallback_compile(session->store, &job->problem, variant, &cubin, NULL) == KW_OK &&
                strcmp(cubin.hash.hex, hash) == 0 && kw_cubins_write(session->store, &cubin, NULL) == KW_OK;
        json_decref(variant);
    }
    kw_cubin_free(&cubin);
    return whole;
}

/* Another timing mode, or other given values, is another question. Generated inputs displace given ones only if forced.
 */
static bool is_same_question(const kw_job *job, const json_t *entry)
{
    kw_text inputs = {0};

    kw_job_append_inputs(&inputs, job);
    bool same = strcmp(kw_json_string(entry, "timing"), kw_job_timing(job)) == 0 &&
                (!kw_job_has_given(job) || strcmp(kw_json_string(entry, "inputs"), kw_text_string(&inputs)) == 0);
    kw_text_free(&inputs);
    return same;
}

kw_status kw_stored_winner_answers(kw_session *session, const kw_job *job, bool *answers, kw_error *err)
{
    json_t *entry;

    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    *answers = entry && is_same_question(job, entry) && mend(session, job, entry);
    json_decref(entry);
    return KW_OK;
}
