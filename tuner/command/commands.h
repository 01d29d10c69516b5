/* The commands, and what they set up alike. Each prints for people as it goes, and leaves its JSON in *result. */
#ifndef KW_COMMAND_COMMANDS_H
#define KW_COMMAND_COMMANDS_H

#include "runtime/choose.h"
#include "tuner/command/console.h"
#include "tuner/command/options.h"
#include "tuner/tune.h"

/*
 * The fields of each result, which --json prints. A command that covers several keys or kernels gives an array.
 *
 *   tune, misses   kernel, key, device, profile, timing, variant, resources, median_us, spread_us, gb_per_s, finalists,
 *                  from_database. A search adds trials, resumed, outcomes, settled (the gains had stopped), seconds,
 *                  spent (see tuner/tuning.h), unchecked (skipped checks), and any first_failure
 *   build          kernel, key, arch, variant, launches, timed, and any shipped. Tuning with no GPU gives the same
 *   emit           kernel, key, arch, variant, plan, options, any shipped, and source, ptx or sass
 *   check          kernel, shape, device, profile, variant, any dumped and error, and cases: case, outcome, faults
 *   failures       kernel, key, device, profile, variant, outcome, message
 *   list           name, revision, dimensions (with buckets' edges), arguments, parameters, profiles
 *   show           kernel, key, variant, arch, stale, and what else is stored. --shape adds origin, tuned, from_key,
 *                  why, and any shipped
 *   sweep          kernel, shape, device, profile, timing; and base and points, as in docs/sweeps.md
 *   explain        the same first five, variant, median_us, limit, verdict, ncu, and those in tuner/explain.h
 *   replay         trials, failed_trials, variants, best_us, space_best_us, variant
 *   merge, prune   database, and the counts before and after. merge adds refuted and damaged
 *   export         the winners, as in cache/shipped.h. With -o: file, counts, and for a database the keys that are
 *                  left_behind, or far from any winner
 *   report         file, keys, winners, trials, failed, plotted
 */
typedef kw_status kw_command_run(const kw_request *request, json_t **result, kw_error *err);
kw_command_run kw_command_tune, kw_command_list, kw_command_emit, kw_command_build, kw_command_show, kw_command_check,
    kw_command_failures, kw_command_sweep, kw_command_explain, kw_command_run_script, kw_command_inspect,
    kw_command_replay, kw_command_report, kw_command_merge, kw_command_export, kw_command_prune, kw_command_misses;

/* A kernel's script and the session, as the command line describes them. */
typedef struct kw_setup {
    const kw_request *request;
    kw_script *script;
    json_t *shapes; /* the text of each shape to work on */
    kw_session session;
} kw_setup;

/* Opens the script, checks every shape, opens the session, calls `body`, and closes them again. */
kw_status kw_setup_run(const kw_request *request, kw_access access,
                       kw_status (*body)(kw_setup *, json_t **, kw_error *), json_t **result, kw_error *err);

/* One shape for each key of every --shape and --shapes that falls in this shard. */
kw_status kw_setup_shapes(const kw_request *request, const kw_signature *signature, kw_shape_need need, json_t **out,
                          kw_error *err);

/* The GPUs of --devices, or the one of --device. */
enum {
    KW_MAX_DEVICES = 128
};
kw_status kw_setup_devices(const kw_request *request, int ordinals[KW_MAX_DEVICES], int *count, kw_error *err);

/* The session of the first of those GPUs. */
kw_status kw_setup_session(const kw_request *request, kw_access access, kw_session *out, kw_error *err);
kw_status kw_setup_effort(const kw_request *request, kw_effort *out, kw_error *err);

/* The job for the nth shape. Free `out` after a failure too. */
kw_status kw_setup_job(const kw_setup *setup, int nth, kw_job *out, kw_error *err);

/* Makes and drops the job of every shape, and has `check`, unless it is NULL, look at each. It must start no work. */
kw_status kw_setup_try_jobs(const kw_setup *setup, kw_status (*check)(kw_setup *, const kw_job *, kw_error *),
                            kw_error *err);

/* Prints "KERNEL SHAPE on DEVICE", with no newline. */
void kw_setup_print_job(const kw_setup *setup, const kw_job *job);

/* Every --set, as one object that the caller owns, even after a failure. */
kw_status kw_setup_settings(const kw_setup *setup, json_t **out, kw_error *err);

/* Compiles the chosen variant into the database, prints what it takes, and adds its description to `results`. */
kw_status kw_build_variant(kw_session *session, const kw_problem *problem, const kw_choice *choice, json_t *results,
                           kw_error *err);

/* What the runtime would work from: the script if there is one, or else what the database last stored. */
typedef struct kw_known_kernel {
    kw_script *script;
    kw_signature *stored;
    const kw_signature *signature;
    kw_hash revision;
} kw_known_kernel;

/* Close `out` after a failure too. */
kw_status kw_known_kernel_open(kw_store *store, const char *kernel, kw_known_kernel *out, kw_error *err);
void kw_known_kernel_close(kw_known_kernel *known);

#endif
