-- The sizes and rules of templates/sparse_attention/mma/. `g` is the geometry that common/attention.lua begins.
local mma = { group_heads = 16 }

local LATENT, PACKED_BYTES = 512, 656

mma.parameters = {
  { "mask", { "skip", "predicate", "zero_fill", "clamp" } },
  { "swizzle", { "xor", "padded", "none" } },
  { "warps", { 4, 8 } },
  { "copy", { "async", "bulk" } },
  { "queries", { "first", "last" } }, -- loaded before the indices arrive, or after the first gather starts
  { "blocks", { 16, 1 } }, -- the most on one multiprocessor
}

-- Blocks that start beside another kernel's may double up on some multiprocessors and leave others idle, at a cost of
-- up to a third. That depends on what ran earlier in the process, so a search cannot see it, and must keep them apart.
local function is_one_wave(merge, splits, rows)
  local blocks, room = rows * splits, target.sm_count
  return target.sm >= 90 and merge == "kernel" and splits > 1 and 2 * blocks > room and blocks <= room
end

-- Adds what depends on the family. tiles.cuh has the layout.
function mma.complete(g, s, v)
  g.mask = g.needs_mask and v.mask or "none"
  g.threads, g.gather_threads, g.sharers = 32 * v.warps, 32 * v.warps, 1
  g.most_blocks = v.blocks
  g.cluster = g.merge == "cluster" and v.splits or 1
  g.least_blocks = g.tiles == 1 and (v.warps == 8 and 2 or 3) or 1 -- one tile needs few registers at a time
  local owned_heads = cdiv(min(s.heads, 16), v.splits)
  g.cluster_lanes = min(v.splits, v.warps // (2 * owned_heads))

  local inbox_rows = g.merge == "cluster" and owned_heads * v.splits or 1
  local key_bytes = 2 * (LATENT + s.rope)
  local tile_bytes = v.tile * (key_bytes + (v.swizzle == "padded" and 16 or 0))
  return (g.fp8 and tile_bytes + v.stages * v.tile * PACKED_BYTES or v.stages * tile_bytes + 128)
    + (s.heads > 8 and 16 or 8) * (key_bytes + 16) -- queries
    + 128 * v.tile * ((v.copy == "bulk" and g.tiles > 1 and not g.fp8) and 2 or 1) -- scores
    + (inbox_rows + 1) * (2 * LATENT + 4) -- the inbox, and the row of zeros
    + 8 * v.stages + 8 -- barriers
end

function mma.blocks(_, items)
  return items
end

function mma.decline(g, _, v)
  if target.sm < 80 then
    return "it needs sm_80 or later"
  elseif v.tile > 32 then
    return "a tile's values must fit in registers"
  elseif v.tile < 4 * v.warps then
    return "a tile needs at least 4 keys for each warp"
  elseif v.copy == "bulk" and target.sm < 90 then
    return "bulk copies need sm_90 or later"
  elseif v.copy == "bulk" and (v.swizzle == "xor" and not g.fp8 or v.mask == "zero_fill") then
    return "a bulk copy can neither permute a row nor fill it with zeros"
  elseif g.merge == "cluster" and v.splits > (target.sm >= 120 and 8 or 16) then
    return "a cluster cannot hold that many splits"
  end
end

function mma.prune(g, s, v, tokens)
  if v.stages > g.tiles or (v.tile >= 2 * g.split_keys and v.tile > 4 * v.warps) then
    return "part of the shared memory would never be used"
  elseif v.swizzle == "none" then
    return "every read of a key would conflict"
  elseif target.arch == "sm_90a" and s.heads > 32 and tokens * s.heads > 1024 then
    return "each group of 16 heads would gather the keys again"
  elseif (g.mask == "none" and v.mask ~= "skip") or (g.tiles == 1 and v.mask == "predicate") then
    return "it is the same code as another variant"
  elseif (v.blocks == 1) ~= is_one_wave(g.merge, v.splits, tokens * g.groups) then
    return "blocks are kept apart just when they fill the GPU once"
  elseif g.reserved_bytes > g.smem_bytes and v.overlap ~= "late" then
    return "blocks that are kept apart do as well with `late`, and more steadily"
  end
end

-- Blocks for each multiprocessor that the default aims at. With FP8, one widens keys while the other multiplies.
function mma.residents(fp8, items)
  return fp8 and items >= 16 and 2 or 1
end

function mma.default(variant, fp8, split_chunks, is_prefill, rows, given)
  if is_one_wave(given.merge or variant.merge, given.splits or variant.splits, rows) then
    variant.blocks, variant.overlap = 1, "late"
  end
  variant.stages = is_prefill and 1 or min(2, cdiv(split_chunks, 2))
  variant.copy = fp8 and target.sm >= 90 and "bulk" or "async"
end

return mma
