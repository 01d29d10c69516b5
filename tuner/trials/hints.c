#include "tuner/trials/hints.h"

#include "generator/nearest.h"
#include "runtime/jit/maker.h"

enum {
    STORED_HINTS = 6,
    SHIPPED_HINTS = 3
};

/* A wish and what it points to. */
typedef struct question {
    kw_wish wish;
    kw_database database;
    kw_store *empty; /* for a session with no database */
} question;

/* Close `out` after a failure too. */
static kw_status open_question(const kw_session *session, const kw_problem *problem, const char *profile, question *out,
                               kw_error *err)
{
    *out = (question){.wish = {.key = kw_problem_key(problem),
                               .device = &session->device,
                               .profile = profile,
                               .database = &out->database}};
    if (!session->store)
        KW_TRY(kw_store_open_scratch("the database", &out->empty, err));
    out->database = kw_database_borrow(session->store ? session->store : out->empty);
    return kw_maker_borrow(problem->script, &out->wish.maker, err);
}

static void close_question(question *q)
{
    if (q->wish.maker)
        q->wish.maker->close(q->wish.maker);
    kw_store_close(q->empty);
}

kw_status kw_hints_untuned(const kw_session *session, const kw_problem *problem, const char *profile, kw_choice *out,
                           kw_error *err)
{
    question q;

    *out = (kw_choice){0};
    kw_status status = open_question(session, problem, profile, &q, err);
    q.wish.ignores_stored = q.wish.dry = true;
    if (status == KW_OK)
        status = kw_choose(&q.wish, out, err);
    close_question(&q);
    return status;
}

kw_status kw_hints_fallback(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err)
{
    kw_choice choice;
    kw_error why;

    kw_status status = kw_hints_untuned(session, &job->problem, job->profile, &choice, &why);
    *variant = status == KW_OK ? json_incref(choice.variant) : NULL;
    kw_choice_free(&choice);
    if (status == KW_ERROR_NOT_FOUND)
        return kw_problem_nearest(&job->problem, NULL, NULL, variant, err);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

kw_status kw_hints_called(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err)
{
    kw_choice choice = {0};
    question q;

    kw_status status = open_question(session, &job->problem, job->profile, &q, err);
    q.wish.dry = true;
    bool has_choice = status == KW_OK && kw_choose(&q.wish, &choice, NULL) == KW_OK;
    *variant = has_choice ? kw_space_complete(job->problem.script->space, choice.variant, NULL) : NULL;
    kw_choice_free(&choice);
    close_question(&q);
    return status;
}

kw_status kw_hints_nearest_winners(const kw_session *session, const kw_job *job, json_t *variants, kw_error *err)
{
    question q;

    kw_status status = open_question(session, &job->problem, job->profile, &q, err);
    if (status == KW_OK)
        status = kw_choose_hints(&q.wish, STORED_HINTS, SHIPPED_HINTS, variants, err);
    close_question(&q);
    return status;
}
