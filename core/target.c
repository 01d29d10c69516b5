#include "core/target.h"

#include "core/names.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const kw_target known[] = {
    {"sm_75", 75, 64 << 10, 40},     {"sm_80", 80, 163 << 10, 108},    {"sm_86", 86, 99 << 10, 84},
    {"sm_87", 87, 163 << 10, 16},    {"sm_89", 89, 99 << 10, 128},     {"sm_90a", 90, 227 << 10, 132},
    {"sm_90", 90, 227 << 10, 132},   {"sm_100", 100, 227 << 10, 148},  {"sm_100a", 100, 227 << 10, 148},
    {"sm_103", 103, 227 << 10, 160}, {"sm_103a", 103, 227 << 10, 160}, {"sm_110", 110, 227 << 10, 20},
    {"sm_110a", 110, 227 << 10, 20}, {"sm_120", 120, 99 << 10, 170},   {"sm_120a", 120, 99 << 10, 170},
    {"sm_121", 121, 99 << 10, 48},   {"sm_121a", 121, 99 << 10, 48},
};

kw_status kw_target_parse(const char *arch, kw_target *out, kw_error *err)
{
    const char *names[KW_COUNT(known)];

    for (size_t i = 0; i < KW_COUNT(known); i++)
        names[i] = known[i].arch;
    int position = kw_names_find(arch, names, KW_COUNT(known));
    if (position < 0)
        return kw_names_unknown("Kernwright", "architecture", arch, names, KW_COUNT(known), err);
    *out = known[position];
    return KW_OK;
}

void kw_target_name(int sm, char arch[16])
{
    snprintf(arch, 16, "sm_%d%s", sm, sm >= 90 ? "a" : "");
}

int kw_target_sm(const char *arch)
{
    return strncmp(arch, "sm_", 3) == 0 ? (int)strtol(arch + 3, NULL, 10) : 0;
}

bool kw_target_runs_plain(int gpu_sm, int code_sm)
{
    bool is_for_tegra = code_sm == 87 || code_sm == 101; /* which no other GPU runs */

    return is_for_tegra ? code_sm == gpu_sm : code_sm / 10 == gpu_sm / 10 && code_sm <= gpu_sm;
}

bool kw_target_runs(const kw_target *target, const char *arch)
{
    int sm = kw_target_sm(arch);

    if (sm == 0)
        return false;
    return isdigit((unsigned char)arch[strlen(arch) - 1]) ? kw_target_runs_plain(target->sm, sm) : sm == target->sm;
}
