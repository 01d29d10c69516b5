#include "tuner/command/options.h"

#include "core/names.h"
#include "tuner/formats/columns.h"

#include <getopt.h>
#include <string.h>

#define EVERYWHERE (KW_OPT(DB) | KW_OPT(JSON) | KW_OPT(HELP) | KW_OPT(VERSION))
#define REPEATABLE (KW_OPT(SHAPES) | KW_OPT(SET) | KW_OPT(VARY) | KW_OPT(INPUT))

static const struct {
    const char *name, *value, *help;
} options[KW_OPT_COUNT] = {
    [KW_OPT_SHAPE] = {"--shape", "S", "tokens=8,heads=16, or 8x16 in declared order"},
    [KW_OPT_SHAPES] = {"--shapes", "FILE",
                       "a table whose header names dimensions; 1..256, here or above, is each bucket"},
    [KW_OPT_SHARD] = {"--shard", "I/N", "take a stable share of the keys; default: that of a Slurm array's task"},
    [KW_OPT_SET] = {"--set", "K=V,...", "fix parameters; the others stay as near to their start as they can"},
    [KW_OPT_VARY] = {"--vary", "K=V1,V2,...", "values to try, or all for a bare name; repeat it for a grid"},
    [KW_OPT_ARCH] = {"--arch", "ARCH", "such as sm_80; default: this GPU's, or with none sm_90a"},
    [KW_OPT_PTX] = {"--ptx", NULL, "print its PTX in place of the source"},
    [KW_OPT_SASS] = {"--sass", NULL, "print its machine code, with the template's lines; needs nvdisasm"},
    [KW_OPT_PROFILE] = {"--profile", "NAME", "the kind of input; each has its own winner"},
    [KW_OPT_INPUT] = {"--input", "NAME=FILE",
                      "real values, from FILE.npy or FILE.safetensors:name; repeat it for more batches"},
    [KW_OPT_TIMING] = {"--timing", "MODE", "cold (the default): inputs are outside L2; warm: they stay in it"},
    [KW_OPT_FORCE] = {"--force", NULL, "tune even if there is a winner"},
    [KW_OPT_BUDGET] = {"--budget", "TIME", "for each key, such as 30s; default: $KERNWRIGHT_BUDGET"},
    [KW_OPT_TRIALS] = {"--trials", "N", "the most variants to try"},
    [KW_OPT_STRATEGY] = {"--strategy", "NAME", "auto (the default), model, random or exhaustive"},
    [KW_OPT_SEED] = {"--seed", "K", "the search's seed; default 0"},
    [KW_OPT_REQUIRE_GPU] = {"--require-gpu", NULL, "fail if there is no GPU, instead of only compiling"},
    [KW_OPT_GUEST] = {"--guest", NULL,
                      "tune for a running program: spare its memory, and search a key once for all ranks"},
    [KW_OPT_DEVICE] = {"--device", "N", "which GPU; default 0"},
    [KW_OPT_DEVICES] = {"--devices", "all|N,N", "several GPUs at once; those of one model share the keys"},
    [KW_OPT_JOBS] = {"--jobs", "N", "threads to compile on; default: one for each core"},
    [KW_OPT_TIMEOUT] = {"--timeout", "TIME", "before a trial counts as a timeout; default 10s"},
    [KW_OPT_PAGE_SIZE] = {"--page-size", "N", "slots in a cache page; default 64"},
    [KW_OPT_OUTPUT] = {"-o", "FILE", "the file to write"},
    [KW_OPT_DUMP] = {"--dump", "FOLDER", "write the inputs, the results and the reference's there, as .npy"},
    [KW_OPT_FILL] = {"--fill", NULL, "compile a variant for each bucket with no winner, or for each of --shape"},
    [KW_OPT_DB] = {"--db", "FILE", "the database; default: $KERNWRIGHT_DB, else in the XDG cache folder"},
    [KW_OPT_JSON] = {"--json", NULL, "print the result as one JSON value"},
    [KW_OPT_HELP] = {"--help", NULL, "print this"},
    [KW_OPT_VERSION] = {"--version", NULL, "print the release"},
};

const char *kw_option_name(kw_option option)
{
    return options[option].name;
}

enum {
    OPERAND_CODE = 1,       /* what getopt returns for one, given the option string "-" */
    FIRST_OPTION_CODE = 256 /* past any character */
};

/* One operand, or one option with its value. */
typedef struct word {
    int at; /* in argv */
    bool is_operand;
    int option;        /* or -1 */
    bool is_malformed; /* it lacks its value, or has one that it does not take */
    const char *value;
} word;

typedef struct scanner {
    int argc;
    char **argv;
    struct option known[KW_OPT_COUNT + 2];
} scanner;

/* -o and -h are long options too, so that -o=FILE works, and a script's own -abc stays one word. */
static void start_scan(scanner *s, int argc, char **argv)
{
    *s = (scanner){argc, argv, {{"h", no_argument, NULL, FIRST_OPTION_CODE + KW_OPT_HELP}}};
    for (int i = 0; i < KW_OPT_COUNT; i++) {
        const char *name = options[i].name + strspn(options[i].name, "-");
        int takes = options[i].value ? required_argument : no_argument;
        s->known[i + 1] = (struct option){name, takes, NULL, FIRST_OPTION_CODE + i};
    }
    opterr = 0;
    optind = 0;
}

/* An abbreviation is not taken: a later option could change its meaning, and it may be a script's own word. */
static bool is_spelt_out(const char *text, int option)
{
    size_t length = strcspn(text, "=");
    return strcmp(text, "-h") == 0 ||
           (strlen(options[option].name) == length && strncmp(text, options[option].name, length) == 0);
}

/* False at the end or after "--"; optind is then the next word. */
static bool scan(scanner *s, word *out)
{
    int at = optind ? optind : 1;
    int code = getopt_long_only(s->argc, s->argv, "-", s->known, NULL);
    int option = (code == '?' ? optopt : code) - FIRST_OPTION_CODE;

    *out = (word){at, code == OPERAND_CODE, option, code == '?', optarg};
    if (code == -1)
        return false;
    if (option < 0 || !is_spelt_out(s->argv[at], option)) {
        out->option = -1;
        optind = at + 1;
    }
    return true;
}

/* The first operand may name a command. Returns its position, or 0. */
static int find_command(const kw_command *commands, int argc, char **argv, const kw_command **out)
{
    word first = {0};
    scanner s;

    *out = commands;
    start_scan(&s, argc, argv);
    while (scan(&s, &first) && !first.is_operand)
        continue;
    for (const kw_command *command = commands + 1; first.is_operand && command->name; command++) {
        if (strcmp(argv[first.at], command->name) == 0) {
            *out = command;
            return first.at;
        }
    }
    return 0;
}

static kw_status refuse_option(const kw_command *command, const char *text, kw_error *err)
{
    const char *names[KW_OPT_COUNT];
    char name[KW_NAME_BYTES];
    int count = 0;

    for (int i = 0; i < KW_OPT_COUNT; i++)
        if ((command->options | EVERYWHERE) & 1u << i)
            names[count++] = options[i].name;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(text, "="), text);
    return kw_names_unknown(*command->name ? command->name : "tuning", "option", name, names, count, err);
}

static kw_status add_option(kw_request *request, const word *given, char **argv, kw_error *err)
{
    kw_option option = (kw_option)given->option;
    const char *name = options[option].name;
    bool took_next_option = given->value && given->value == argv[given->at + 1] && strncmp(given->value, "--", 2) == 0;

    if (given->is_malformed && !options[option].value)
        return kw_fail(err, KW_ERROR_INPUT, "%s takes no value", name);
    if (given->is_malformed || took_next_option)
        return kw_fail(err, KW_ERROR_INPUT, "%s needs a value: %s %s", name, name, options[option].value);
    if (options[option].value && kw_request_value(request, option, 0) &&
        !((request->command->repeats | REPEATABLE) & 1u << option))
        return kw_fail(err, KW_ERROR_INPUT, "%s is given twice", name);
    request->given |= 1u << option;
    request->options[request->count] = option;
    request->values[request->count++] = given->value ? given->value : "";
    return KW_OK;
}

static kw_status add_operand(kw_request *request, const char *text, kw_error *err)
{
    if (!request->operand)
        request->operand = text;
    else if (request->command->takes_rest || (request->command->takes_kernel_first && request->rest_count == 0))
        request->rest[request->rest_count++] = text;
    else
        return kw_fail(err, KW_ERROR_INPUT,
                       "unexpected \"%.200s\" after \"%.200s\"; put a shape that has spaces in quotes", text,
                       request->operand);
    return KW_OK;
}

kw_status kw_request_parse(const kw_command *commands, int argc, char **argv, kw_request *out, kw_error *err)
{
    int command_at = find_command(commands, argc, argv, &out->command);
    scanner s;
    word next;

    out->program = argv[0];
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        out->given |= strcmp(argv[i], "--json") == 0 ? KW_OPT(JSON) : 0;
    if (argc > KW_MAX_WORDS)
        return kw_fail(err, KW_ERROR_INPUT, "the command line has more than %d words", KW_MAX_WORDS);

    start_scan(&s, argc, argv);
    while (scan(&s, &next)) {
        if (next.at == command_at)
            continue;
        if (next.option >= 0 && (out->command->options | EVERYWHERE) & 1u << next.option) {
            KW_TRY(add_option(out, &next, argv, err));
            continue;
        }
        if (!next.is_operand && !(out->operand && out->command->takes_rest))
            return refuse_option(out->command, argv[next.at], err);
        KW_TRY(add_operand(out, argv[next.at], err));
        optind = next.at + 1; /* another command's option takes no value here */
    }
    for (int i = optind; i < argc; i++)
        KW_TRY(add_operand(out, argv[i], err));
    return KW_OK;
}

const char *kw_request_value(const kw_request *request, kw_option option, int nth)
{
    for (int i = 0; i < request->count; i++)
        if (request->options[i] == option && nth-- == 0)
            return request->values[i];
    return NULL;
}

kw_status kw_request_integer(const kw_request *request, kw_option option, long long min, long long max, long long *out,
                             kw_error *err)
{
    const char *text = kw_request_value(request, option, 0);
    int64_t value;

    if (!text)
        return KW_OK;
    if (!kw_integer_parse(text, &value) || value < min || value > max)
        return kw_fail(err, KW_ERROR_INPUT, "%s is \"%.64s\"; give a whole number from %lld to %lld",
                       options[option].name, text, min, max);
    *out = value;
    return KW_OK;
}

static void add_help_row(json_t *table, const char *first, const char *second, const char *help)
{
    json_t *row = kw_columns_add_row(table);

    kw_columns_add(row, "  %s %s", first, second);
    kw_columns_add(row, "%s", help);
}

static void format_section(const char *title, json_t *table, kw_text *out)
{
    kw_text_printf(out, "\n%s:\n", title);
    kw_columns_format(table, out);
    json_decref(table);
}

void kw_help_format(const kw_command *commands, const kw_command *command, kw_text *out)
{
    json_t *table = json_array();

    kw_text_printf(out, "usage: autotune %s%s%s\n  %s\n", command->name, *command->name ? " " : "", command->usage,
                   command->summary);
    if (strstr(command->usage, "KERNEL"))
        kw_text_printf(out, "  KERNEL is a built-in name (default: %s) or the path of a script\n",
                       strstr(command->usage, "] --shape") || strstr(command->usage, "] FILE") ? KW_DEFAULT_KERNEL
                                                                                               : "all");
    for (int i = 0; i < KW_OPT_COUNT; i++)
        if ((command->options | EVERYWHERE) & 1u << i)
            add_help_row(table, options[i].name, options[i].value ? options[i].value : "", options[i].help);
    format_section("options", table, out);
    if (command != commands)
        return;
    table = json_array();
    for (const kw_command *other = commands + 1; other->name; other++)
        add_help_row(table, other->name, "", other->summary);
    format_section("other commands, each with its own --help", table, out);
}
