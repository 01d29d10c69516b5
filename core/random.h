/* SplitMix64: a seeded stream that is the same on every machine. */
#ifndef KW_CORE_RANDOM_H
#define KW_CORE_RANDOM_H

#include <stdint.h>

static inline uint64_t kw_random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* From 0 to count - 1. */
static inline uint64_t kw_random_below(uint64_t *state, uint64_t count)
{
    return kw_random_next(state) % count;
}

/* From 0 up to, but not including, 1. */
static inline double kw_random_unit(uint64_t *state)
{
    return (double)(kw_random_next(state) >> 11) * 0x1p-53;
}

#endif
