-- Sparse attention's tuning parameters: their sizes, which of them can run, and which to start from.
-- `p` is a problem, as common/attention.lua describes it, and `g` is what variants.geometry returns.
--
-- A family's module has:
--
--   group_heads               the heads that one block takes
--   parameters                its own tuning parameters, whose names no other family may have
--   complete(g, p, v)         sets g's `mask`, `threads`, `gatherers`, `cluster` and `least_blocks`, adds
--                             its constants to g.code, and returns its bytes of shared memory
--   blocks(g, items)          the grid, where an item is one split of one token's group of heads
--   decline(g, p, v)          why a variant cannot run, if so
--   prune(g, p, v, tokens)    why a search need not try it, if so
--   residents(p, items)       the blocks for each multiprocessor that the default aims at
--   split_chunks(p, n, items) the default's chunks in a split, given the fewest that fill the GPU once
--   default(variant, p, ...)  fills in its part of the default variant
--   invariant(variant, p)     the same for a batch-invariant shape, if `invariant` below can choose the family
local families = {
  mma = require("common/attention_mma"),
  wgmma = require("common/attention_wgmma"),
  sliced = require("common/attention_sliced"),
}
local planned = require("common/attention_planned")

local MOST_TILES, FIXED = 64, { "schedule", "fixed" }

local WIDE_BUCKETS = 256 -- beyond so many tokens, no one count of splits suits a whole bucket
local PREFILL_TOKENS = 512 -- more are taken for a prefill, whose rows share slots
local FEW_CHUNKS = 600 -- mma is through so many before wgmma has filled its pipeline

local variants = {}

variants.space = {
  { "family", { "mma", "wgmma", "sliced" } }, -- how a block works; each family's module has more parameters
  -- How the work is divided. `fixed`: each row into `splits`, by position. `balanced`: all valid keys into equal runs,
  -- which costs a few microseconds to plan. `united`: the same, and a slot that neighbouring tokens name is read once.
  { "schedule", { "fixed", "balanced", "united" } },
  -- Blocks that share a row.
  { "splits", { 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16, 22, 32, 43, 64, 128 }, range = { 1, 128 }, only = FIXED },
  { "stages", { 2, 1, 3, 4, 5 } }, -- tiles in flight
  { "tile", { 32, 16, 64 } }, -- keys in a tile
  { "evict", { "first", "normal" } }, -- the keys' priority in L2: `first` suits rows that share no slots
  { "deal", { "interleaved", "blocked" }, only = FIXED }, -- chunks of 16 positions go to the splits in turn, or in runs
  { "merge", { "kernel", "cluster" }, only = FIXED }, -- by a second kernel, or in a cluster's shared memory
  { "merge_depth", { 8, 4, 2 } }, -- partial results that one thread of the merge kernel reads at once
  { "merge_blocks", { 16, 1, 2, 4 }, only = FIXED }, -- the most of that kernel's blocks on one multiprocessor
  -- Every split's values at once, or only after seeing that it has any.
  { "merge_reads", { "eager", "lazy" }, only = FIXED },
  -- When the next kernel may start: after this one's own wait, after its last tile, or before that wait.
  { "overlap", { "early", "late", "eager" } },
}
table.move(planned.parameters, 1, #planned.parameters, #variants.space + 1, variants.space)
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

local function with_first_values(variant)
  for _, parameter in ipairs(variants.space) do
    if variant[parameter[1]] == nil then
      variant[parameter[1]] = parameter[2][1]
    end
  end
  return variant
end

-- The geometry that takes united tokens which turn out to share little, if there is a faster one for them.
local function geometry_apart(p)
  local variant = with_first_values(variants.default(p, { min = 1 << 20, max = 1 << 20 }, { schedule = "fixed" }))
  return variant.family ~= "wgmma" and variant.splits == 1 and variants.geometry(p, variant) or nil
end

-- What the plan, the template and the rules below must agree on. `code` has the members of the template's Variant.
function variants.geometry(p, v)
  local family = families[v.family]
  local g = { name = v.family, family = family, groups = cdiv(p.heads, family.group_heads) }
  g.code = { RELAYS = false }
  g.is_planned, g.united = v.schedule ~= "fixed", v.schedule == "united" and v.unite or 1
  g.splits, g.residents = g.is_planned and 1 or v.splits, v.schedule == "balanced" and v.residents or 1
  if g.is_planned then
    planned.complete(g, p, v, MOST_TILES)
    g.split_keys, g.merge = g.tiles * v.tile, "cuts"
  else
    g.split_keys, g.merge = 16 * cdiv(p.chunks, v.splits), v.splits == 1 and "none" or v.merge
    g.tiles = cdiv(g.split_keys, v.tile)
  end
  g.needs_mask = g.is_planned or not p.full or p.lengths or v.splits * g.tiles * v.tile ~= p.width

  local slot_words = cdiv(g.tiles * v.tile, 32)
  local slot_bytes = (4 * 32 + 4) * slot_words + 8 * (p.has_apart_bytes and 32 * slot_words or 1) + 8
  g.smem_bytes = 16 * cdiv(family.complete(g, p, v) + slot_bytes, 16)
  g.reserved_bytes = max(g.smem_bytes, bytes_to_allow(g.is_planned and g.residents or g.most_blocks or 16))
  g.merge_bytes = bytes_to_allow(v.merge_blocks)
  if g.merge == "cluster" then
    g.merge_lanes = power_of_two_below(g.cluster_lanes or 1)
  else
    g.merge_lanes = min(16, power_of_two_below(2 * cdiv(v.splits, v.merge_depth) - 1))
  end
  g.merge_threads = (g.merge_lanes > 1 or g.is_planned) and 128 or 64

  local code = g.code
  code.IS_PLANNED, code.HAS_BATCHES = g.is_planned, g.is_planned and g.list_tiles > g.tiles
  code.UNITED, code.LIST_ROWS = g.united, g.united * p.heads
  code.HALVES = code.LIST_ROWS > 8 and 2 or 1 -- whether a lane's second head, g + 8, exists at all
  g.apart = g.united > 1 and geometry_apart(p) or nil
  code.MAY_PART, code.LEAST_BLOCKS = g.apart ~= nil, g.least_blocks
  code.SPLITS, code.SPLIT_CHUNKS, code.INTERLEAVED = g.splits, g.split_keys // 16, v.deal == "interleaved"
  code.TILES, code.TILE_KEYS, code.STAGES, code.SLOT_WORDS = g.tiles, v.tile, v.stages, slot_words
  code.GROUP_HEADS, code.HEAD_GROUPS = family.group_heads, g.groups
  code.THREADS, code.GATHER_THREADS, code.WARP_KEYS = g.threads, 32 * g.gatherers, v.tile // g.gatherers
  code.MASK, code.MERGE, code.OVERLAP = "Mask::" .. g.mask, "Merge::" .. g.merge, "Overlap::" .. v.overlap
  code.MERGE_LANES, code.MERGE_THREADS = g.merge_lanes, (g.merge == "kernel" or g.is_planned) and g.merge_threads or 0
  code.MERGE_LAZILY = g.merge == "kernel" and v.merge_reads == "lazy"
  code.EVICT_FIRST, code.SMEM_BYTES = v.evict == "first", g.smem_bytes
  return g
end

-- The one variant that serves every number of tokens, since any other might round otherwise.
local function invariant(p)
  local name = target.arch == "sm_90a" and (p.heads > 16 and "wgmma" or p.is_packed and "sliced") or "mma"
  local variant = { family = name, splits = cdiv(p.chunks, 2 * MOST_TILES), evict = "normal" }
  families[name].invariant(variant, p)
  return with_first_values(variant)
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
  return (g.is_planned and planned.decline(g, p, v)) or g.family.decline(g, p, v) or too_long
end

local function suits_uniting(p, tokens)
  return tokens > PREFILL_TOKENS and target.arch == "sm_90a" and planned.most_united(p) > 1 and planned.pays(p, tokens)
end

-- Whether fixed splits would leave enough multiprocessors idle to pay for planning. Where memory sets the pace, the
-- others make up for a few idle ones, so a bucket's smaller calls lose nothing.
local function divides_badly(p, bucket, groups, splits)
  local is_memory_bound = not p.is_packed and groups == 1
  local function is_bad(tokens)
    return -(tokens * groups * splits) % target.sm_count / target.sm_count * p.width / splits > planned.COST_KEYS
  end
  return bucket.max > WIDE_BUCKETS
    or is_bad(bucket.max)
    or (not is_memory_bound and is_bad((bucket.min + bucket.max) // 2))
end

-- Variants that are right, but that a search need not try.
function variants.prune(p, v, bucket)
  local g, tokens = variants.geometry(p, v), bucket.max
  local blocks = tokens * g.groups * v.splits
  local can_balance = v.family ~= "sliced" and planned.suits(p, tokens * g.groups)
  local too_many = blocks > 4.5 * target.sm_count and v.splits >= 2 * cdiv(p.width, MOST_TILES * v.tile)
  if p.batch_invariant then
    return nil
  elseif v.schedule ~= "united" and suits_uniting(p, tokens) then
    return "a prompt's rows share slots, and uniting them costs little where they do not"
  elseif g.is_planned then
    return planned.prune(g, p, v, tokens) or g.family.prune(g, p, v, tokens)
  elseif v.family == "mma" and tokens <= PREFILL_TOKENS and families.sliced.outruns_mma(p, tokens) then
    return "sliced reads a packed cache faster"
  elseif can_balance and divides_badly(p, bucket, g.groups, v.splits) then
    return "a balanced schedule would keep more of the GPU busy"
  elseif too_many or (v.splits > 1 and cdiv(p.chunks, v.splits - 1) == cdiv(p.chunks, v.splits)) then
    return "fewer splits would do the same work"
  elseif blocks < 0.4 * target.sm_count and v.splits < min(8, p.chunks) then
    return "a long row would leave most of the GPU idle"
  elseif v.deal == "blocked" and g.needs_mask and g.tiles > 1 then
    return "a short row's keys would all fall to its first splits"
  elseif
    (v.splits == 1 and v.merge ~= "kernel")
    or ((v.splits == 1 or g.split_keys == 16) and v.deal ~= "interleaved")
    or ((g.merge ~= "kernel" or v.splits <= 4) and v.merge_depth ~= 8)
    or v.merge_depth == 2
    or (g.merge ~= "kernel" and (v.merge_blocks ~= 16 or v.merge_reads ~= "eager"))
    or (target.sm < 90 and v.overlap ~= "early")
  then
    return "it is the same code as another variant"
  end
  return g.family.prune(g, p, v, tokens)
end

-- Enough splits to fill the multiprocessors once. Returns the chunks of a split.
local function choose_splits(variant, p, items)
  local family = families[variant.family]
  local room = family.residents(p, items) * target.sm_count // items
  local can_cluster = target.sm >= 90 and room > 0 and not p.max_logits
  if can_cluster and room == 3 and p.chunks <= 32 then -- a third split would save less than the merge kernel takes
    room = 2
  end
  local split_chunks = min(family.split_chunks(p, cdiv(p.chunks, max(1, min(64, room))), items), min(p.chunks, 128))
  variant.splits = cdiv(p.chunks, split_chunks)
  variant.merge = variant.splits == 2 and can_cluster and "cluster" or "kernel"
  variant.merge_blocks = variant.splits > 1 and variant.merge == "kernel" and 4 or 16
  return split_chunks
end

local function gains_by_balancing(p, bucket, name, splits)
  local groups = cdiv(p.heads, families[name].group_heads)
  local items, is_uneven = bucket.max * groups, divides_badly(p, bucket, groups, splits)
  -- Short lists gain too, unless memory sets the pace and the busy multiprocessors make up for the idle ones.
  local idling_costs = (p.is_packed or (name == "wgmma" and items > target.sm_count)) and items < 2 * target.sm_count
  local pays = planned.suits(p, items) or (idling_costs and planned.most_united(p) > 0 and planned.pays(p, items))
  local is_ragged = p.lengths and (not p.is_packed or p.width > 2048) -- a short packed list is mostly full
  return name ~= "sliced" and pays and (is_uneven or is_ragged)
end

function variants.default(p, bucket, given)
  local tokens = bucket.max
  if p.batch_invariant then
    return invariant(p)
  end
  local mma_rows = tokens * cdiv(p.heads, families.mma.group_heads)
  local is_steered = given.family or given.schedule or given.splits or given.merge or given.tile or given.warps
  local clustered = not is_steered and families.mma.in_clusters(p, mma_rows)
  if clustered then
    return clustered
  end
  local is_prefill, has_wgmma = tokens > PREFILL_TOKENS, target.arch == "sm_90a"
  local schedule = given.schedule or ((given.family or "wgmma") == "wgmma" and suits_uniting(p, tokens) and "united")
  local has_many_heads = p.heads > 16 and tokens * p.heads > 128 and mma_rows * p.chunks > FEW_CHUNKS
  -- wgmma's pipeline goes on from one row to the next, which counts once a balanced block has several.
  local has_long_runs = tokens > WIDE_BUCKETS and not is_prefill and not p.is_packed and planned.suits(p, tokens)
  local name = given.family
    or (not is_prefill and families.sliced.suits(p, tokens, given) and "sliced")
    or (has_wgmma and (has_many_heads or has_long_runs or schedule == "united") and "wgmma" or "mma")
  local family = families[name]
  local groups = cdiv(p.heads, family.group_heads)
  local items, variant = tokens * groups, { family = name, schedule = "fixed" }
  local split_chunks = choose_splits(variant, p, items)

  schedule = schedule or (gains_by_balancing(p, bucket, name, variant.splits) and "balanced" or "fixed")
  if schedule ~= "fixed" then
    variant, split_chunks = planned.default(p, name, schedule, family.residents(p, items)), p.chunks
  end
  -- Groups of heads that all run at once find each other's keys in L2 at any priority.
  variant.evict = (is_prefill or (groups > 1 and items > target.sm_count)) and "normal" or "first"
  family.default(variant, p, split_chunks, is_prefill, items, given)
  return variant
end

return variants
