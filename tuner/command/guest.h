/* --guest: programs that share a database take turns at a key, so that only the first searches it. */
#ifndef KW_COMMAND_GUEST_H
#define KW_COMMAND_GUEST_H

#include "tuner/command/commands.h"

/*
 * Waits until no other guest works on any of the setup's keys. They are then held until *turn, a file descriptor, is
 * closed or this process ends. *turn may be -1.
 */
kw_status kw_guest_wait_for_turn(const kw_setup *setup, int *turn, kw_error *err);

#endif
