/*
 * Lets several tuners share a GPU, as scripts/shipped/winners.py has them do. Their workers lock the file that
 * KERNWRIGHT_TURNS names. Any number of them may load and check at once, but one that times is alone. The wait counts
 * towards a trial's deadline. Without the variable, nobody waits.
 */
#ifndef KW_TUNER_WORKER_TURNS_H
#define KW_TUNER_WORKER_TURNS_H

#include "core/error.h"

#include <stdbool.h>

#define KW_TURNS_VARIABLE "KERNWRIGHT_TURNS"

/* Starts as {0}. */
typedef struct kw_turns {
    bool is_open;
    int file;
} kw_turns;

/* Either gives up the turn that it holds, and waits for the new one. */
kw_status kw_turns_share(kw_turns *turns, kw_error *err);
kw_status kw_turns_be_alone(kw_turns *turns, kw_error *err);

void kw_turns_leave(const kw_turns *turns);

#endif
