-- The sizes and rules of templates/sparse_attention/mma/. `g` and `p` are as in common/attention_variants.lua.
local mma = { group_heads = 16 }

local LATENT = require("common/caches").LATENT

mma.parameters = {
  -- What happens to an invalid key. `predicate`: it is not loaded, and its values are read from a row of zeros.
  -- `skip`: the same, and tiles with no valid key are left out. `zero_fill`: the copy writes zeros. `clamp`: a slot
  -- that the row does name is loaded in its place.
  { "mask", { "skip", "predicate", "zero_fill", "clamp" } },
  -- A tile's layout in shared memory. `xor` permutes each row's 16-byte pieces, `padded` adds 16 bytes to each row,
  -- and `none` has bank conflicts.
  { "swizzle", { "xor", "padded", "none" } },
  { "warps", { 4, 8 } }, -- in a block
  { "copy", { "async", "bulk" } }, -- a thread copies 16 bytes, or a whole row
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
function mma.complete(g, p, v)
  g.mask = g.needs_mask and v.mask or "none"
  g.threads, g.gatherers = 32 * v.warps, v.warps
  g.most_blocks = v.blocks
  g.cluster = g.merge == "cluster" and v.splits or 1
  g.least_blocks = g.tiles == 1 and (v.warps == 8 and 2 or 3) or 1 -- one tile needs few registers at a time
  local owned_heads = cdiv(min(p.heads, 16), v.splits)
  g.cluster_lanes = min(v.splits, v.warps // (2 * owned_heads))

  local code = g.code
  code.WARPS, code.BULK, code.QUERIES_FIRST = v.warps, v.copy == "bulk", v.queries == "first"
  code.SWIZZLE = "Swizzle::" .. (v.swizzle == "xor" and "permuted" or v.swizzle)
  code.PITCH = p.key_vectors + (v.swizzle == "padded" and 1 or 0)
  code.INBOX_ROWS = g.merge == "cluster" and owned_heads * v.splits or 1
  -- Bulk copies leave one block barrier a tile, so a fast warp may write the next scores while a slow one reads.
  code.SCORE_BUFFERS = (code.BULK and g.tiles > 1 and not p.is_packed) and 2 or 1

  local tile_bytes = v.tile * 16 * code.PITCH
  return (p.is_packed and tile_bytes + v.stages * v.tile * p.staged_bytes or v.stages * tile_bytes + 128)
    + (p.heads > 8 and 16 or 8) * 16 * (p.key_vectors + 1) -- queries
    + 128 * v.tile * code.SCORE_BUFFERS
    + (code.INBOX_ROWS + 1) * (2 * LATENT + 4) -- the inbox, and the row of zeros
    + 8 * v.stages + 8 + 72 -- barriers, and where a run starts
end

function mma.blocks(_, items)
  return items
end

function mma.decline(g, p, v)
  if target.sm < 80 then
    return "it needs sm_80 or later"
  elseif v.tile > 32 then
    return "a tile's values must fit in registers"
  elseif v.tile < 4 * v.warps then
    return "a tile needs at least 4 keys for each warp"
  elseif v.copy == "bulk" and target.sm < 90 then
    return "bulk copies need sm_90 or later"
  elseif v.copy == "bulk" and (v.swizzle == "xor" and not p.is_packed or v.mask == "zero_fill") then
    return "a bulk copy can neither permute a row nor fill it with zeros"
  elseif v.mask == "clamp" and p.extra_topk > 0 then
    return "no one slot can stand in for the masked keys of two caches"
  elseif g.merge == "cluster" and v.splits > (target.sm >= 120 and 8 or 16) then
    return "a cluster cannot hold that many splits"
  end
end

function mma.prune(g, p, v, tokens)
  if v.stages > g.tiles or (v.tile >= 2 * g.split_keys and v.tile > 4 * v.warps) then
    return "part of the shared memory would never be used"
  elseif v.swizzle == "none" then
    return "every read of a key would conflict"
  elseif target.arch == "sm_90a" and p.heads > 32 and tokens * p.heads > 1024 then
    return "each group of 16 heads would gather the keys again"
  elseif (g.mask == "none" and v.mask ~= "skip") or (g.tiles == 1 and v.mask == "predicate") then
    return "it is the same code as another variant"
  elseif (g.is_planned or g.tiles > 1) and v.mask ~= "skip" then
    return "it would work through a short row's empty tiles, to gain about 1% on a full one"
  elseif g.is_planned and (v.tile < 32 or v.warps > 4 or v.queries ~= "first") then
    return "it suits short splits, and a run is long"
  elseif (v.blocks == 1) ~= is_one_wave(g.merge, v.splits, tokens * g.groups) then
    return "blocks are kept apart just when they fill the GPU once"
  elseif v.blocks == 1 and g.reserved_bytes > g.smem_bytes and v.overlap ~= "late" then
    return "blocks that are kept apart do as well with `late`, and more steadily"
  end
end

-- Blocks for each multiprocessor that the default aims at. Of two, one widens keys while the other multiplies.
function mma.residents(p, items)
  return p.is_packed and items >= 16 and p.chunks > 8 and 2 or 1
end

-- Half of a tile costs as much as all of it, unless the GPU is nearly idle.
function mma.split_chunks(p, chunks, items)
  return (chunks == 3 or (chunks == 1 and items * p.chunks > 48)) and chunks + 1 or chunks
end

-- A few very short rows fit in a cluster each, which spares the merge kernel. Gives nil for any others.
function mma.in_clusters(p, rows)
  if target.sm >= 90 and p.chunks > 1 and p.chunks <= 8 and rows <= 26 and not p.max_logits then
    local variant = { family = "mma", schedule = "fixed", splits = p.chunks, stages = 1, tile = 16, merge = "cluster" }
    if p.is_packed then
      variant.copy, variant.queries = "bulk", "last"
    end
    return variant
  end
end

function mma.default(variant, p, split_chunks, is_prefill, rows, given)
  if is_one_wave(given.merge or variant.merge, given.splits or variant.splits, rows) then
    variant.blocks, variant.overlap = 1, "late"
  end
  variant.stages = is_prefill and 1 or min(2, cdiv(split_chunks, 2))
  variant.copy = p.is_packed and target.sm >= 90 and "bulk" or "async"
end

-- A few splits suit small batches, and cost large ones little.
function mma.invariant(variant, p)
  variant.splits = max(variant.splits, min(4, cdiv(p.chunks, 32)))
  variant.stages = target.smem_bytes > 128 * 1024 and 2 or 1
  variant.copy = p.is_packed and target.sm >= 90 and "bulk" or "async"
end

return mma
