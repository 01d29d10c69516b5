/* The commands whose operand is a file: inspect, replay and run. */
#include "tuner/command/commands.h"
#include "tuner/inspect/pattern.h"
#include "tuner/scripting/host.h"
#include "tuner/search/replay.h"

#include <unistd.h>

enum {
    DEFAULT_REPLAY_TRIALS = 100
};

static kw_status inspect(const char *file, int64_t page_size, kw_script *script, json_t **result, kw_error *err)
{
    kw_text text = {0};
    kw_array array;

    KW_TRY(kw_array_read(file, &array, err));
    kw_status status = kw_pattern_describe(&array, page_size, result, err);
    kw_array_free(&array);
    KW_TRY(status);
    if (script)
        KW_TRY(kw_script_advise(script, *result, err));
    kw_pattern_format(*result, &text);
    kw_console_print_text(&text);
    return KW_OK;
}

kw_status kw_command_inspect(const kw_request *request, json_t **result, kw_error *err)
{
    long long page_size = KW_PATTERN_PAGE_SIZE;
    bool names_kernel = request->rest_count > 0;
    kw_script *script = NULL;

    KW_TRY(kw_request_integer(request, KW_OPT_PAGE_SIZE, 1, INT32_MAX, &page_size, err));
    if (names_kernel)
        KW_TRY(kw_script_open(request->operand, &script, err));
    kw_status status = inspect(names_kernel ? request->rest[0] : request->operand, page_size, script, result, err);
    kw_script_close(script);
    return status;
}

kw_status kw_command_replay(const kw_request *request, json_t **result, kw_error *err)
{
    kw_replay_result replay;
    kw_effort effort;

    KW_TRY(kw_setup_effort(request, &effort, err));
    kw_status status = kw_replay_run(request->operand, effort.strategy, effort.seed,
                                     effort.max_trials ? effort.max_trials : DEFAULT_REPLAY_TRIALS, &replay, err);
    if (status != KW_OK)
        return status == KW_ERROR_NOT_FOUND ? KW_ERROR_INPUT : status;

    bool found = replay.best_variant != NULL;
    *result = json_pack("{s:i, s:i, s:i, s:o?, s:o?, s:O?}", "trials", replay.trials, "failed_trials",
                        replay.failed_trials, "variants", replay.row_count, "best_us", json_real(replay.best_us),
                        "space_best_us", json_real(replay.space_best_us), "variant", replay.best_variant);
    kw_console_print("%d trials of %d recorded variants; %d failed\n", replay.trials, replay.row_count,
                     replay.failed_trials);
    if (found) {
        kw_console_print("best found: %g us; the space's best: %g us; score %.3f\n", replay.best_us,
                         replay.space_best_us, replay.space_best_us / replay.best_us);
        kw_console_print_pairs("variant: ", replay.best_variant);
    }
    kw_replay_result_free(&replay);
    return KW_OK;
}

kw_status kw_command_run_script(const kw_request *request, json_t **result, kw_error *err)
{
    kw_sweep_script script = {request->operand, request->rest, request->rest_count,
                              .default_kernel = KW_DEFAULT_KERNEL};
    kw_session session = {0};

    /* With --json, standard output is kept for the script's return value, and what it prints becomes progress. */
    int kept = request->given & KW_OPT(JSON) ? dup(STDOUT_FILENO) : -1;
    if (kept >= 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    kw_status status = kw_setup_effort(request, &script.effort, err);
    if (status == KW_OK && (status = kw_setup_session(request, KW_ACCESS_WRITE, &session, err)) == KW_OK)
        status = kw_sweep_script_run(&session, &script, kept >= 0 ? result : NULL, err);
    kw_session_close(&session);
    if (kept >= 0) {
        fflush(stdout);
        dup2(kept, STDOUT_FILENO);
        close(kept);
    }
    return status;
}
