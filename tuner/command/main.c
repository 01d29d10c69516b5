/* The autotune command. */
#include "generator/embedded.h"
#include "tuner/command/commands.h"
#include "tuner/worker/serve.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ON_GPU (KW_OPT(DEVICE) | KW_OPT(JOBS) | KW_OPT(TIMEOUT))
#define SEARCHING (KW_OPT(BUDGET) | KW_OPT(TRIALS) | KW_OPT(STRATEGY) | KW_OPT(SEED))
#define MEASURING (KW_OPT(SHAPE) | KW_OPT(PROFILE) | KW_OPT(INPUT) | KW_OPT(TIMING) | SEARCHING | ON_GPU)
#define MANY_SHAPES (KW_OPT(SHAPES) | KW_OPT(SHARD))
#define GENERATING (KW_OPT(SHAPE) | KW_OPT(SET) | KW_OPT(ARCH) | KW_OPT(DEVICE))

static const kw_command commands[] = {
    {"", "[KERNEL] --shape S...", "find the fastest correct variant for each shape, and record it",
     MEASURING | MANY_SHAPES | KW_OPT(DEVICES) | KW_OPT(FORCE) | KW_OPT(REQUIRE_GPU) | KW_OPT(GUEST), KW_OPT(SHAPE),
     KW_OPT(SHAPE), .run = kw_command_tune},
    {"misses", "FOLDER [SCRIPT.lua...]", "tune every key in a log of misses, for all its kernels",
     SEARCHING | ON_GPU | KW_OPT(TIMING) | KW_OPT(SHARD) | KW_OPT(DEVICES) | KW_OPT(FORCE) | KW_OPT(REQUIRE_GPU), 0,
     KW_OPT(SHAPE), .needs = "a folder", .takes_rest = true, .run = kw_command_misses},
    {"list", "[KERNEL]", "the built-in kernels; or one kernel's dimensions, arguments and parameters",
     .run = kw_command_list},
    {"emit", "[KERNEL] --shape S", "print one variant's CUDA source, PTX or SASS",
     GENERATING | KW_OPT(PTX) | KW_OPT(SASS), KW_OPT(SHAPE), .run = kw_command_emit},
    {"build", "[KERNEL] --shape S...", "compile one variant into the database, untimed; needs no GPU",
     GENERATING | MANY_SHAPES, KW_OPT(SHAPE), KW_OPT(SHAPE), .run = kw_command_build},
    {"show", "[KERNEL] [--shape S...]", "winners and untimed builds; or what a shape resolves to, and why",
     KW_OPT(SHAPE) | KW_OPT(SHAPES) | KW_OPT(PROFILE) | KW_OPT(ARCH) | KW_OPT(DEVICE), 0, KW_OPT(SHAPE),
     .run = kw_command_show},
    {"check", "[KERNEL] --shape S", "run one variant against the reference, and list all that is wrong",
     KW_OPT(SHAPE) | KW_OPT(SET) | KW_OPT(PROFILE) | KW_OPT(INPUT) | KW_OPT(DUMP) | KW_OPT(GUEST) | ON_GPU,
     KW_OPT(SHAPE), .run = kw_command_check},
    {"failures", "[KERNEL] [--shape S...]", "every variant that failed while tuning, and why",
     KW_OPT(SHAPE) | KW_OPT(SHAPES), 0, KW_OPT(SHAPE), .run = kw_command_failures},
    {"sweep", "[KERNEL] --shape S --vary K=V1,V2", "vary some parameters around the winner",
     MEASURING | KW_OPT(VARY) | KW_OPT(SET), KW_OPT(SHAPE) | KW_OPT(VARY), .run = kw_command_sweep},
    {"explain", "[KERNEL] --shape S", "measure what limits the winner", MEASURING | KW_OPT(SET), KW_OPT(SHAPE),
     .run = kw_command_explain},
    {"run", "SCRIPT.lua [ARGS]", "run a sweep script, or a built-in one by name", SEARCHING | ON_GPU,
     .needs = "a script", .takes_rest = true, .run = kw_command_run_script},
    {"inspect", "[KERNEL] FILE", "the access pattern of an index tensor; needs no GPU", KW_OPT(PAGE_SIZE),
     .needs = "a .npy or .safetensors file", .takes_kernel_first = true, .run = kw_command_inspect},
    {"replay", "FILE.csv", "run the search over recorded trials; needs no GPU",
     KW_OPT(TRIALS) | KW_OPT(STRATEGY) | KW_OPT(SEED), .needs = "a CSV file", .run = kw_command_replay},
    {"report", "[KERNEL] -o FILE.html", "one self-contained page of winners, plots and failures",
     KW_OPT(OUTPUT) | KW_OPT(SHAPE) | KW_OPT(SHAPES), KW_OPT(OUTPUT), KW_OPT(SHAPE), .run = kw_command_report},
    {"merge", "DB...", "add other databases to --db; of two winners, the faster stays", .needs = "a database",
     .takes_rest = true, .run = kw_command_merge},
    {"export", "[KERNEL] [-o FILE]", "winners as text; or for FILE.db, a small read-only database to deploy",
     KW_OPT(OUTPUT) | KW_OPT(FILL) | KW_OPT(SHAPE) | KW_OPT(SHAPES), 0, KW_OPT(SHAPE), .run = kw_command_export},
    {"prune", "", "drop the trials and cubins that no winner or build needs", .run = kw_command_prune},
    {0},
};

/* Every finished trial is committed, and the worker dies with this process, so there is nothing to clean up. */
static void interrupt(int signal_number)
{
    static const char message[] = "\nautotune: interrupted; finished trials are kept, and the same command resumes\n";

    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

/*
 * A program that starts the command may name itself in KERNWRIGHT_PARENT, to take the command with it however it ends.
 * This is not the default, since `nohup autotune &` must outlive its shell.
 */
static void end_with_parent(void)
{
    const char *named = getenv("KERNWRIGHT_PARENT");
    int64_t parent;

    if (!named || !kw_integer_parse(named, &parent))
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) /* it ended before that */
        raise(SIGKILL);
    unsetenv("KERNWRIGHT_PARENT");
}

/* A first word that is neither may be a misspelling of either. */
static kw_status check_first_word(const char *word, kw_error *err)
{
    const char *names[KW_MAX_BUILT_IN + KW_COUNT(commands)];
    kw_built_in kernels;
    int count = 0;

    if (kw_sources_is_path(word) || kw_embedded_find("scripts/kernels/", word, ".lua"))
        return KW_OK;
    kw_embedded_list("scripts/kernels/", &kernels);
    for (int i = 0; i < kernels.count; i++)
        names[count++] = kernels.names[i];
    for (const kw_command *command = commands + 1; command->name; command++)
        names[count++] = command->name;
    return kw_names_unknown("Kernwright", "kernel or command", word, names, count, err);
}

static kw_status run(const kw_request *request, json_t **result, kw_error *err)
{
    const kw_command *command = request->command;
    unsigned missing = command->required & ~request->given & ~(request->given & KW_OPT(SHAPES) ? KW_OPT(SHAPE) : 0);
    kw_text text = {0};

    if (request->given & (KW_OPT(HELP) | KW_OPT(VERSION))) {
        if (request->given & KW_OPT(HELP))
            kw_help_format(commands, command, &text);
        else
            kw_text_printf(&text, "autotune %s\n", KW_VERSION);
        *result = json_string(kw_text_string(&text));
        kw_console_print_text(&text);
        return KW_OK;
    }
    if (command == commands && request->operand)
        KW_TRY(check_first_word(request->operand, err));
    if (missing || (command->needs && !request->operand))
        return kw_fail(err, KW_ERROR_INPUT, "%s needs %s; usage: autotune %s%s%s (or --help)",
                       *command->name ? command->name : "tuning",
                       missing ? kw_option_name((kw_option)__builtin_ctz(missing)) : command->needs, command->name,
                       *command->name ? " " : "", command->usage);
    if (command->options & KW_OPT(BUDGET))
        signal(SIGINT, interrupt);
    return command->run(request, result, err);
}

int main(int argc, char **argv)
{
    static kw_request request;
    json_t *result = NULL;
    kw_error error = {0};

    if (argc == 2 && strcmp(argv[1], KW_WORKER_FLAG) == 0)
        return kw_worker_serve();
    end_with_parent();
    signal(SIGCHLD, SIG_DFL); /* ignored, as a parent may leave it, it would hide what ended a worker */
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then an error of SQLite's, like a full disk */
    error.status = kw_request_parse(commands, argc, argv, &request, &error);
    kw_console_open(request.given & KW_OPT(JSON));
    if (error.status == KW_OK)
        error.status = run(&request, &result, &error);
    int code = kw_console_close(result, error.status == KW_OK ? NULL : &error);
    json_decref(result);
    return code;
}
