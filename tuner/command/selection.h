/* The variant of one shape that is emitted or built. */
#ifndef KW_COMMAND_SELECTION_H
#define KW_COMMAND_SELECTION_H

#include "tuner/command/commands.h"

typedef struct kw_selection {
    kw_problem problem;
    kw_choice choice;
} kw_selection;

/*
 * What an empty database would give the nth shape, unless that is refuted; or what --set asks for. Free out->choice
 * after a failure too.
 */
kw_status kw_select_nth(const kw_setup *setup, size_t nth, kw_selection *out, kw_error *err);

/* {kernel, key, arch, variant, shipped} */
json_t *kw_selection_describe(const kw_problem *problem, const kw_choice *choice);

#endif
