/* Sparse attention on the host, in double precision, to check the GPU against. */
#ifndef HOST_ATTENTION_H
#define HOST_ATTENTION_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    LATENT = 512,
    WIDTH = 576 /* a query or a slot: the latent values, then the RoPE values */
};

static inline float from_bf16(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;

    memcpy(&value, &wide, sizeof value);
    return value;
}

static inline uint16_t to_bf16(float value)
{
    uint32_t wide;

    memcpy(&wide, &value, sizeof wide);
    return (uint16_t)((wide + 0x7FFF + (wide >> 16 & 1)) >> 16);
}

/* Close to standard normal. */
static inline float random_normal(uint64_t *state)
{
    float sum = 0;

    for (int i = 0; i < 3; i++) {
        *state = *state * 6364136223846793005u + 1442695040888963407u;
        sum += (float)(*state >> 40) * 0x1p-23f - 1;
    }
    return sum;
}

typedef struct host_row {
    const float *query; /* one head */
    const float *cache; /* WIDTH values for each slot */
    int64_t slots;
    int columns; /* of each, that take part in the logit */
    const int *indices;
    int length;
    double scale, sink; /* the sink is -INFINITY when there is none */
} host_row;

static inline double host_logit(const host_row *row, int position)
{
    int64_t slot = row->indices[position];
    double sum = 0;

    if (slot < 0 || slot >= row->slots)
        return -INFINITY;
    for (int i = 0; i < row->columns; i++)
        sum += (double)row->query[i] * row->cache[slot * WIDTH + i];
    return sum * row->scale;
}

/* Returns the log-sum-exp in base 2. */
static inline double host_attention(const host_row *row, double out[LATENT])
{
    double top = row->sink, total = 0;

    memset(out, 0, LATENT * sizeof *out);
    for (int position = 0; position < row->length; position++) {
        double logit = host_logit(row, position);
        top = isnan(logit) || logit > top ? logit : top;
    }
    if (top == -INFINITY)
        return -INFINITY;
    for (int position = 0; position < row->length; position++) {
        double weight = exp(host_logit(row, position) - top);
        total += weight;
        for (int i = 0; i < LATENT && weight > 0; i++)
            out[i] += weight * row->cache[(int64_t)row->indices[position] * WIDTH + i];
    }
    total += exp(row->sink - top);
    for (int i = 0; i < LATENT; i++)
        out[i] /= total;
    return (top + log(total)) / log(2);
}

/* |got - want| / |want| over one row; NaN if `got` holds one. */
static inline double row_error(const float got[LATENT], const double want[LATENT])
{
    double error = 0, norm = 0;

    for (int i = 0; i < LATENT; i++) {
        error += (got[i] - want[i]) * (got[i] - want[i]);
        norm += want[i] * want[i];
    }
    return sqrt(error / fmax(norm, 1e-60));
}

static inline bool logs_agree(double got, double want)
{
    return got == want || (isfinite(want) && fabs(got - want) <= 1e-3 + 1e-5 * fabs(want));
}

#endif
