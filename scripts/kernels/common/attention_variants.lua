-- Sparse attention's tuning parameters: their sizes, which of them can run, and which to start from.
-- `p` is a problem, as common/attention.lua describes it, and `g` is what variants.geometry returns.
--
-- A family's module has:
--
--   group_heads               the heads that one block takes
--   parameters                its own tuning parameters, whose names no other family may have
--   complete(g, p, v)         sets g's `mask`, `threads`, `gatherers`, `sharers`, `cluster` and `least_blocks`, adds
--                             its constants to g.code, and returns its bytes of shared memory
--   blocks(g, items)          the grid, where an item is one split of one token's group of heads
--   decline(g, p, v)          why a variant cannot run, if so
--   prune(g, p, v, tokens)    why a search need not try it, if so
--   residents(p, items)       the blocks for each multiprocessor that the default aims at
--   default(variant, p, ...)  fills in its part of the default variant
--   invariant(variant, p)     the same for a batch-invariant shape, if `invariant` below can choose the family
local families = { mma = require("common/attention_mma"), wgmma = require("common/attention_wgmma") }

local MOST_TILES = 64

local variants = {}

variants.space = {
  { "family", { "mma", "wgmma" } }, -- how a block works; each family's module has more parameters
  -- Blocks that share a row.
  { "splits", { 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16, 22, 32, 43, 64, 128 }, range = { 1, 128 } },
  { "stages", { 2, 1, 3, 4, 5 } }, -- tiles in flight
  { "tile", { 32, 16, 64 } }, -- keys in a tile
  { "evict", { "first", "normal" } }, -- the keys' priority in L2: `first` suits rows that share no slots
  { "deal", { "interleaved", "blocked" } }, -- chunks of 16 positions go to the splits in turn, or in runs
  { "merge", { "kernel", "cluster" } }, -- splits are merged by a second kernel, or in a cluster's shared memory
  { "merge_depth", { 8, 4 } }, -- splits that one thread of the merge kernel reads
  { "merge_blocks", { 16, 1, 2, 4 } }, -- the most of that kernel's blocks on one multiprocessor
  { "merge_reads", { "eager", "lazy" } }, -- every split's values at once, or only after seeing that it has any
  -- When the next kernel may start: after this one's own wait, after its last tile, or before that wait.
  { "overlap", { "early", "late", "eager" } },
}
for name, family in pairs(families) do
  for _, parameter in ipairs(family.parameters) do
    table.insert(variants.space, { parameter[1], parameter[2], only = { "family", name } })
  end
end

local function power_of_two_below(n)
  local power = 1
  while 2 * power <= n do
    power = 2 * power
  end
  return power
end

-- Shared memory that goes unused, but keeps more than `blocks` from piling up on a multiprocessor that was idle.
local function bytes_to_allow(blocks)
  return blocks < 16 and target.smem_bytes // (blocks + 1) + 1024 or 0
end

-- What the plan, the template and the rules below must agree on. `code` has the members of the template's Variant.
function variants.geometry(p, v)
  local family = families[v.family]
  local g = { family = family, groups = cdiv(p.heads, family.group_heads), code = {} }
  g.split_keys = 16 * cdiv(p.chunks, v.splits)
  g.tiles = cdiv(g.split_keys, v.tile)
  g.merge = v.splits == 1 and "none" or v.merge
  g.needs_mask = not p.full or p.lengths or v.splits * g.tiles * v.tile ~= p.width

  local slot_words = cdiv(g.tiles * v.tile, 32)
  local slot_bytes = (4 * 32 + 4) * slot_words + 8 * (p.has_apart_bytes and 32 * slot_words or 1) + 8
  g.smem_bytes = 16 * cdiv(family.complete(g, p, v) + slot_bytes, 16)
  g.reserved_bytes = max(g.smem_bytes, bytes_to_allow(g.most_blocks or 16))
  g.merge_bytes = bytes_to_allow(v.merge_blocks)
  if g.merge == "cluster" then
    g.merge_lanes = power_of_two_below(g.cluster_lanes or 1)
  else
    g.merge_lanes = min(16, power_of_two_below(2 * cdiv(v.splits, v.merge_depth) - 1))
  end
  g.merge_threads = g.merge_lanes > 1 and 128 or 64

  local code = g.code
  code.SPLITS, code.SPLIT_CHUNKS, code.INTERLEAVED = v.splits, g.split_keys // 16, v.deal == "interleaved"
  code.TILES, code.TILE_KEYS, code.STAGES, code.SLOT_WORDS = g.tiles, v.tile, v.stages, slot_words
  code.GROUP_HEADS, code.HEAD_GROUPS, code.SHARERS = family.group_heads, g.groups, g.sharers
  code.THREADS, code.GATHER_THREADS, code.WARP_KEYS = g.threads, 32 * g.gatherers, v.tile // g.gatherers
  code.MASK, code.MERGE, code.OVERLAP = "Mask::" .. g.mask, "Merge::" .. g.merge, "Overlap::" .. v.overlap
  code.MERGE_LANES, code.MERGE_THREADS = g.merge_lanes, g.merge == "kernel" and g.merge_threads or 0
  code.MERGE_LAZILY = g.merge == "kernel" and v.merge_reads == "lazy"
  code.EVICT_FIRST, code.SMEM_BYTES = v.evict == "first", g.smem_bytes
  return g
end

-- The one variant that serves every number of tokens, since any other might round otherwise.
local function invariant(p)
  local name = target.arch == "sm_90a" and p.heads > 16 and "wgmma" or "mma"
  local variant = { family = name, splits = cdiv(p.chunks, 2 * MOST_TILES), evict = "normal" }
  families[name].invariant(variant, p)
  for _, parameter in ipairs(variants.space) do
    variant[parameter[1]] = variant[parameter[1]] or parameter[2][1]
  end
  return variant
end

function variants.decline(p, v)
  local g = variants.geometry(p, v)
  for name, value in pairs(p.batch_invariant and invariant(p) or {}) do
    if v[name] ~= value then
      return ("a batch-invariant shape has one variant, with %s=%s"):format(name, tostring(value))
    end
  end
  if p.max_logits and g.merge == "cluster" then
    return "a cluster does not merge the largest logits"
  end
  local too_long = g.tiles > MOST_TILES and ("a split may have at most %d tiles"):format(MOST_TILES)
  return g.family.decline(g, p, v) or too_long
end

-- Variants that are right, but that a search need not try.
function variants.prune(p, v, tokens)
  local g = variants.geometry(p, v)
  local blocks = tokens * g.groups * v.splits
  local too_many = blocks > 4.5 * target.sm_count and v.splits >= 2 * cdiv(p.width, MOST_TILES * v.tile)
  if p.batch_invariant then
    return nil
  elseif too_many or (v.splits > 1 and cdiv(p.chunks, v.splits - 1) == cdiv(p.chunks, v.splits)) then
    return "fewer splits would do the same work"
  elseif blocks < 0.4 * target.sm_count and v.splits < min(8, p.chunks) then
    return "a long row would leave most of the GPU idle"
  elseif
    (v.splits == 1 and v.merge ~= "kernel")
    or ((v.splits == 1 or g.split_keys == 16) and v.deal ~= "interleaved")
    or ((g.merge ~= "kernel" or v.splits <= 4) and v.merge_depth ~= 8)
    or (g.merge ~= "kernel" and (v.merge_blocks ~= 16 or v.merge_reads ~= "eager"))
    or (target.sm < 90 and v.overlap ~= "early")
  then
    return "it is the same code as another variant"
  end
  return g.family.prune(g, p, v, tokens)
end

-- Enough splits to fill the multiprocessors once. Very many tokens are taken for a prefill, whose rows share slots.
function variants.default(p, tokens, given)
  if p.batch_invariant then
    return invariant(p)
  end
  local has_many_heads = p.heads > 16 and tokens * p.heads > 128
  local name = given.family or (target.arch == "sm_90a" and has_many_heads and "wgmma" or "mma")
  local family = families[name]
  local groups = cdiv(p.heads, family.group_heads)
  local room = family.residents(p, tokens * groups) * target.sm_count // (tokens * groups)
  local split_chunks = min(cdiv(p.chunks, max(1, min(min(64, p.chunks), room))), 128)
  local variant = { family = name, splits = cdiv(p.chunks, split_chunks) }
  local is_prefill = tokens > 512
  local can_cluster = target.sm >= 90 and room > 0 and not p.max_logits
  variant.evict = (is_prefill or groups > 1) and "normal" or "first"
  variant.merge = variant.splits == 2 and can_cluster and "cluster" or "kernel"
  variant.merge_blocks = variant.splits > 1 and variant.merge == "kernel" and 4 or 16
  family.default(variant, p, split_chunks, is_prefill, tokens * groups, given)
  return variant
end

return variants
