/*
 * Rests between bursts of timed work. Unbroken work on the tensor cores reaches a GPU's power limit within some 25 ms,
 * and the clock then falls and wanders by a tenth. With as much rest as work, it stays where it was.
 */
#ifndef KW_TUNER_WORKER_PACE_H
#define KW_TUNER_WORKER_PACE_H

#define KW_LONGEST_BURST_NS 16e6

/* Starts as {0}. */
typedef struct kw_pace {
    double rested_at;    /* the clock's seconds when no rest will be owed any more */
    double owed_seconds; /* when the present burst began */
} kw_pace;

/* Waits until a burst of about this length would leave no more rest owed than the longest burst does. */
void kw_pace_wait(kw_pace *pace, double burst_ns);

/* For when that burst has ended. */
void kw_pace_count(kw_pace *pace, double burst_ns);

#endif
