/* The command line, read against the tables of commands and options. */
#ifndef KW_COMMAND_OPTIONS_H
#define KW_COMMAND_OPTIONS_H

#include "core/json.h"

#define KW_DEFAULT_KERNEL "sparse_attention"

typedef enum kw_option {
    KW_OPT_SHAPE,
    KW_OPT_SHAPES,
    KW_OPT_SHARD,
    KW_OPT_SET,
    KW_OPT_VARY,
    KW_OPT_ARCH,
    KW_OPT_PTX,
    KW_OPT_SASS,
    KW_OPT_PROFILE,
    KW_OPT_INPUT,
    KW_OPT_TIMING,
    KW_OPT_FORCE,
    KW_OPT_BUDGET,
    KW_OPT_TRIALS,
    KW_OPT_STRATEGY,
    KW_OPT_SEED,
    KW_OPT_REQUIRE_GPU,
    KW_OPT_GUEST,
    KW_OPT_DEVICE,
    KW_OPT_DEVICES,
    KW_OPT_JOBS,
    KW_OPT_TIMEOUT,
    KW_OPT_PAGE_SIZE,
    KW_OPT_OUTPUT,
    KW_OPT_DUMP,
    KW_OPT_FILL,
    KW_OPT_DB,
    KW_OPT_JSON,
    KW_OPT_HELP,
    KW_OPT_VERSION,
    KW_OPT_COUNT
} kw_option;

_Static_assert(KW_OPT_COUNT <= 32, "a set of options is an unsigned");
#define KW_OPT(name) (1u << KW_OPT_##name)

enum {
    KW_MAX_WORDS = 4096
};

struct kw_request;

typedef struct kw_command {
    const char *name; /* "" for tuning, which needs no word */
    const char *usage;
    const char *summary;
    unsigned options;        /* beyond those that every command takes */
    unsigned required;       /* options that must be given */
    unsigned repeats;        /* options that may be given several times, beyond those that always may */
    bool takes_rest;         /* words after its operand that are not its own options belong to the operand */
    bool takes_kernel_first; /* of two operands, the first is a kernel; the second is then in `rest` */
    const char *needs;       /* what its operand is, if it must have one */
    kw_status (*run)(const struct kw_request *request, json_t **result, kw_error *err);
} kw_command;

typedef struct kw_request {
    const kw_command *command;
    const char *program;
    const char *operand;
    unsigned given;
    int count, rest_count;
    kw_option options[KW_MAX_WORDS];
    const char *values[KW_MAX_WORDS];
    const char *rest[KW_MAX_WORDS];
} kw_request;

/* `commands` ends with an entry of zeros, and starts with tuning. `given` has --json even after a failure. */
kw_status kw_request_parse(const kw_command *commands, int argc, char **argv, kw_request *out, kw_error *err);

/* The option's nth value, or NULL. */
const char *kw_request_value(const kw_request *request, kw_option option, int nth);

/* Leaves *out alone when the option is absent. */
kw_status kw_request_integer(const kw_request *request, kw_option option, long long min, long long max, long long *out,
                             kw_error *err);

const char *kw_option_name(kw_option option);
void kw_help_format(const kw_command *commands, const kw_command *command, kw_text *out);

#endif
