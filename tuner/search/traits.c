#include "tuner/search/traits.h"

#include <math.h>

/* 0 if it is unknown. */
static double number_at(const kw_axis *axis, int position)
{
    return json_number_value(json_array_get(axis->numbers, (size_t)position));
}

/* From the least value to the largest; 0 unless they are all positive. */
static double count_doublings(const kw_axis *axis)
{
    return number_at(axis, 0) > 0 ? log2(number_at(axis, axis->count - 1)) - log2(number_at(axis, 0)) : 0;
}

static bool is_whole(const kw_axis *axis)
{
    for (int i = 0; i < axis->count; i++)
        if (number_at(axis, i) != floor(number_at(axis, i)) || number_at(axis, i) > 0x1p53)
            return false;
    return true;
}

static double measure(kw_trait_kind kind, const kw_axis *axis, int position)
{
    if (kind == KW_TRAIT_SIZE)
        return position;
    uint64_t number = (uint64_t)number_at(axis, position);
    return kind == KW_TRAIT_ALIGNMENT ? __builtin_ctzll(number) : (number & (number - 1)) == 0;
}

/* Returns whether the trait tells any two values apart. If not, it is left out. */
static bool add(kw_traits *traits, kw_trait_kind kind, const kw_axis *axes, int axis)
{
    kw_trait *trait = &traits->items[traits->count];
    double least = INFINITY, most = -INFINITY;

    for (int i = 0; i < axes[axis].count; i++) {
        least = fmin(least, measure(kind, &axes[axis], i));
        most = fmax(most, measure(kind, &axes[axis], i));
    }
    if (most == least)
        return false;
    trait->kind = kind;
    trait->axis = axis;
    for (int i = 0; i < axes[axis].count; i++)
        trait->of_value[i] = (float)((measure(kind, &axes[axis], i) - least) / (most - least));
    traits->count++;
    return true;
}

void kw_traits_find(const kw_axis *axes, int axis_count, kw_traits *out)
{
    double all_doublings = 0;
    int factors = 0;

    for (int axis = 0; axis < axis_count; axis++) {
        if (!axes[axis].ordered || axes[axis].count <= 2)
            continue;
        add(out, KW_TRAIT_SIZE, axes, axis);
        double span = count_doublings(&axes[axis]);
        if (span <= 0)
            continue;
        out->doublings[out->count - 1] = (float)span;
        all_doublings += span;
        factors++;
        if (is_whole(&axes[axis]) && add(out, KW_TRAIT_POWER_OF_TWO, axes, axis))
            add(out, KW_TRAIT_ALIGNMENT, axes, axis);
    }
    if (factors < 2)
        return;
    for (int i = 0; i < out->count; i++)
        out->doublings[i] /= (float)all_doublings;
    out->items[out->count++].kind = KW_TRAIT_PRODUCT;
}

void kw_traits_measure(const kw_traits *traits, const kw_point *point, float *out)
{
    float product = 0;

    for (int i = 0; i < traits->count; i++) {
        const kw_trait *trait = &traits->items[i];
        out[i] = trait->kind == KW_TRAIT_PRODUCT ? product : trait->of_value[point->at[trait->axis]];
        product += traits->doublings[i] * out[i];
    }
}

uint32_t kw_traits_find_uneven(const kw_traits *traits, const kw_point *point)
{
    uint32_t axes = 0;

    for (const kw_trait *trait = traits->items; trait < traits->items + traits->count; trait++)
        if (trait->kind == KW_TRAIT_POWER_OF_TWO && trait->of_value[point->at[trait->axis]] == 0)
            axes |= UINT32_C(1) << trait->axis;
    return axes;
}
