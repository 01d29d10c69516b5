/* A loaded kernel script. One thread uses it at a time. */
#ifndef KW_GENERATOR_SCRIPT_H
#define KW_GENERATOR_SCRIPT_H

#include "core/shape.h"
#include "core/target.h"
#include "generator/sandbox.h"
#include "generator/unit.h"

enum {
    KW_MAX_GENERATORS = 32
};

/* The names of a script's input generators, in declared order. */
typedef struct kw_generators {
    int count;
    const char *names[KW_MAX_GENERATORS];
} kw_generators;

/* What kernel({...}) declares beside the signature. Tolerances come with the comparisons. */
typedef struct kw_description {
    const char *place;              /* of the declaration, as file:line */
    const char *template, *support; /* as the script names them; `support` may be "" */
    kw_generators profiles;         /* the first is the default */
    kw_generators hostile;
    bool repeatable; /* two runs give the same bits */
    bool has_probe, has_options;
    bool has_reference; /* without one, the support unit's plan has no launches */
    json_t *json;       /* from generator/lua/kernel.lua; owns every string above */
} kw_description;

typedef struct kw_script {
    kw_signature *signature;
    kw_hash revision;
    kw_description description;
    const kw_space *space; /* the signature's */

    kw_sources sources;
    const kw_source *template, *support;
    kw_sandbox *sandbox;
    char *real_folder;  /* the script's, as a profiler can find it; NULL for a built-in script */
    bool wants_lines;   /* its user may set this, to have every unit compiled with line information */
    bool has_selection; /* what Lua was last told, so that a search does not repeat it for each variant */
    kw_shape selected_shape;
    kw_target selected_target;
} kw_script;

/* One kernel at one shape, for one target. */
typedef struct kw_problem {
    kw_script *script;
    kw_shape shape;
    kw_target target;
} kw_problem;

typedef struct kw_cost {
    double bytes, flops; /* flops is 0 when the script does not say */
} kw_cost;

/* `kernel` is a built-in name or the path of a script. */
kw_status kw_script_open(const char *kernel, kw_script **out, kw_error *err);
void kw_script_close(kw_script *script);

/* {name, revision, dimensions, arguments, parameters, profiles} */
json_t *kw_script_describe(const kw_script *script);

/* Replaces the "profile" of an access pattern (docs/inspect.md) with the script's advice, or with null for none. */
kw_status kw_script_advise(kw_script *script, json_t *pattern, kw_error *err);

/* Leaves `reason` empty when the variant applies. `searching` also declines those that the script prunes. */
kw_status kw_problem_decline(const kw_problem *problem, const json_t *variant, bool searching, kw_text *reason,
                             kw_error *err);

/* The script's default for this problem, which may decline it. `given` holds values that are settled, or is NULL. */
kw_status kw_problem_preferred(const kw_problem *problem, const json_t *given, json_t **out, kw_error *err);

/* A variant's source and plan. Free `out` after a failure too, here and below. */
kw_status kw_problem_generate(const kw_problem *problem, const json_t *variant, kw_unit *out, kw_error *err);

/* Appends a message about a variant. Where it starts with a launch's function, the script's line goes first. */
void kw_problem_blame(const kw_problem *problem, const json_t *variant, const char *message, kw_text *out);

/* The source that holds the reference, the input generators and the probe; its plan is the reference's. */
kw_status kw_problem_generate_support(const kw_problem *problem, const json_t *variant, kw_unit *out, kw_error *err);

/* The plan of "reference", "probe", or a named input generator. */
kw_status kw_problem_support_plan(const kw_problem *problem, const char *name, json_t **out, kw_error *err);

/* How each result is compared with the reference's, for kw_comparison_parse to read. */
kw_status kw_problem_comparisons(const kw_problem *problem, json_t **out, kw_error *err);

/* `valid` counts the entries of 0 or more in each steering input, by argument. */
kw_status kw_problem_cost(const kw_problem *problem, const int64_t *valid, kw_cost *out, kw_error *err);

#endif
