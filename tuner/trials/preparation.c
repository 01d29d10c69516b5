#include "tuner/trials/preparation.h"

#include "runtime/jit/maker.h"
#include "tuner/trials/runner.h"

#include <string.h>

static kw_hash identify_search(const kw_job *job)
{
    const kw_key key = kw_problem_key(&job->problem);
    kw_text name = {0};
    kw_hash hash = {0};

    kw_shape_append(&name, key.signature, &key.shape, KW_FORM_KEY);
    kw_hash_add_string(&hash, key.revision);
    kw_hash_add_string(&hash, kw_text_string(&name));
    kw_hash_add_string(&hash, job->profile);
    kw_text_free(&name);
    return hash;
}

static bool is_prepared(const kw_session *session, const kw_job *job)
{
    return session->prepared && strcmp(session->prepared_for.hex, identify_search(job).hex) == 0;
}

static kw_status compile_first_proposals(kw_session *session, kw_proposals *proposals, kw_error *err)
{
    for (;;) {
        json_t *variant;
        bool is_new;
        KW_TRY(kw_proposals_next(proposals, &variant, &is_new, err));
        if (json_array_append_new(session->prepared, variant) != 0)
            return KW_OK;
        KW_TRY(kw_runner_compile_ahead(session, proposals->job, variant, err));
    }
}

void kw_preparation_begin(kw_session *session, const kw_job *job, const kw_effort *effort)
{
    kw_proposals proposals;

    if (is_prepared(session, job) || kw_runner_compile_ahead(session, job, NULL, NULL) != KW_OK)
        return;
    json_decref(session->prepared);
    session->prepared = json_array();
    session->prepared_for = identify_search(job);
    if (kw_proposals_open(session, job, effort, &proposals, NULL) == KW_OK)
        compile_first_proposals(session, &proposals, NULL);
    kw_proposals_close(&proposals);
}

void kw_preparation_hand_over(kw_session *session, kw_proposals *proposals)
{
    if (!is_prepared(session, proposals->job))
        return;
    for (size_t i = 0; i < json_array_size(session->prepared); i++)
        kw_proposals_queue(proposals, json_array_get(session->prepared, i));
    json_decref(session->prepared);
    session->prepared = NULL;
}
