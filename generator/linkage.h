/*
 * Ties a plan to its code. The compiler is asked for the symbol of each name that the plan uses, and for the type and
 * place of each value that it passes. A mismatch is refused with the script's line, and what a launch needs of the
 * answers becomes the "linkage" of the cubin's plan.
 *
 * `hidden` lists the functions that C++ cannot name, such as an extern "C" one that is overloaded or inside a
 * namespace. Those names are taken for symbols, and are checked against the PTX, which tells less.
 */
#ifndef KW_GENERATOR_LINKAGE_H
#define KW_GENERATOR_LINKAGE_H

#include "core/cubin.h"
#include "generator/libnvrtc.h"
#include "generator/unit.h"

/* The questions: some go after the unit's source, and the rest to the program that is made of both. */
void kw_linkage_append(kw_text *source, const kw_unit *unit, const json_t *hidden);
bool kw_linkage_ask(const kw_nvrtc *nvrtc, nvrtcProgram program, const kw_unit *unit, const json_t *hidden);

/* Adds the functions whose names a compile failed on. True if there are any, so another try may work. */
bool kw_linkage_hide_unnamed(const kw_unit *unit, const char *log, json_t *hidden);

/* The length of a failed compile's errors without the last ones, which only say that a question failed too. */
int kw_linkage_own_errors(const char *log);

/* After the compile: checks the answers, sets the cubin's plan, and puts its resources under the script's names. */
kw_status kw_linkage_finish(const kw_nvrtc *nvrtc, nvrtcProgram program, const kw_unit *unit, const json_t *hidden,
                            const char *ptx, kw_cubin *cubin, kw_error *err);

/* Tuning can do without the probe, so a mismatch in its plan is kept in the linkage until it is needed. */
kw_status kw_linkage_check_probe(const kw_cubin *support, kw_error *err);

#endif
