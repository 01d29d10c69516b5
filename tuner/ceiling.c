#include "tuner/ceiling.h"

#include "generator/compile.h"
#include "generator/embedded.h"

#include <string.h>

enum {
    THREADS = 512, /* with their registers, one block fills a multiprocessor */
    ROUNDS = 1024
};

/* The fastest come first, since the ceiling of a variant that has several is theirs. */
static const struct operand {
    const char *type, *sum;
    int depth; /* the elements in 32 bytes */
    const char *last_operands;
} operands[] = {
    {"e4m3", "f32", 32, "1, 1, 1"}, {"e5m2", "f32", 32, "1, 1, 1"},    {"s8", "s32", 32, "1"},
    {"u8", "s32", 32, "1"},         {"bf16", "f32", 16, "1, 1, 1, 0"}, {"f16", "f32", 16, "1, 1, 1, 0"},
    {"tf32", "f32", 8, "1, 1, 1"},
};

/* Whether an instruction with this name has the type among its suffixes. */
static bool multiplies(const char *ptx, const char *name, const char *type)
{
    for (const char *at = strstr(ptx, name); at; at = strstr(at + 1, name)) {
        const char *end = at + strcspn(at, " \t\n{");
        for (const char *dot = at; dot < end; dot++)
            if (*dot == '.' && strcspn(dot + 1, ". \t\n{") == strlen(type) && strncmp(dot + 1, type, strlen(type)) == 0)
                return true;
    }
    return false;
}

static kw_status compile(const struct operand *operand, const kw_target *target, bool has_wgmma, kw_cubin *out,
                         kw_error *err)
{
    const char *type = operand->type, *sum = operand->sum;
    kw_unit unit = {
        .plan = json_pack("{s:[{s:s, s:[iii], s:[iii], s:[iii], s:i, s:b, s:[{s:i}]}], s:[i]}", "launches", "function",
                          "kw_ceiling", "grid", target->sm_count, 1, 1, "block", THREADS, 1, 1, "cluster", 1, 1, 1,
                          "smem_bytes", 0, "dependent", false, "params", "region", 0, "workspace", 4),
    };

    memcpy(unit.arch, target->arch, sizeof unit.arch);
    kw_text_printf(&unit.source, "#define THREADS %d\n#define ROUNDS %d\n#define INSTRUCTION ", THREADS, ROUNDS);
    if (has_wgmma)
        kw_text_printf(&unit.source,
                       "\"wgmma.mma_async.sync.aligned.m64n128k%d.%s.%s.%s\"\n#define LAST_OPERANDS \"%s\"\n",
                       operand->depth, sum, type, type, operand->last_operands);
    else
        kw_text_printf(&unit.source, "\"mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s\"\n", operand->depth, sum, type,
                       type, sum);
    kw_text_printf(&unit.source, "%s", kw_embedded_find("templates/tuner/", "ceiling", ".cu")->text);
    kw_status status = kw_unit_compile(&unit, out, err);
    kw_unit_free(&unit);
    return status;
}

kw_status kw_ceiling_make(const char *ptx, const kw_target *target, kw_ceiling *out, kw_error *err)
{
    bool has_wgmma = strcmp(target->arch, "sm_90a") == 0;

    *out = (kw_ceiling){.has_warpgroups = strstr(ptx, "wgmma.mma_async") != NULL};
    if (target->sm < 80 || strstr(ptx, "tcgen05.mma"))
        return KW_OK;
    for (const struct operand *operand = operands; operand < operands + KW_COUNT(operands); operand++) {
        if (!multiplies(ptx, "wgmma.mma_async", operand->type) && !multiplies(ptx, "mma.sync", operand->type))
            continue;
        out->type = operand->type;
        out->has_slow_instruction = has_wgmma && !out->has_warpgroups;
        out->flops = 2.0 * 16 * 128 * operand->depth * ROUNDS * THREADS / 32 * target->sm_count;
        return compile(operand, target, has_wgmma, &out->cubin, err);
    }
    return KW_OK;
}
