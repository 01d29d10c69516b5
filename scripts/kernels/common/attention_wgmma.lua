-- The sizes and rules of templates/sparse_attention/wgmma/. `g` and `p` are as in common/attention_variants.lua.
local wgmma = { group_heads = 64 }

local PANEL_BYTES = 64 * 128
local SHORT_CALL_KEYS = 4 << 20

wgmma.parameters = {
  { "producers", { 4, 2, 1 } }, -- warps that gather, and that widen packed tokens
  { "share", { false, true } }, -- has no effect, but stored variants name it
  { "relay", { false, true } }, -- whether the block that begins a list that is cut also merges it, in place of a kernel
  { "lead", { 3, 1, 5, 9 } }, -- the next tile's panels of 64 columns that are unscored when a tile's weights go on
  { "fetch", { "bulk", "async" } }, -- a thread copies a whole packed token, or 16 bytes
}

-- Adds what depends on the family. ring.cuh has the layout.
function wgmma.complete(g, p, v)
  g.mask = g.needs_mask and "skip" or "none"
  g.threads, g.gatherers, g.least_blocks = 512, v.producers, 1
  g.cluster = g.merge == "cluster" and 2 or 1
  g.ring = p.is_packed and 3 or v.stages -- packed stages hold tiles that are not widened yet

  -- The accumulators take 160 each of the 512 registers that a thread of every warpgroup has between them. The tensor
  -- cores cannot use a scorer's first 24 or last 2, and its logits come before its panels of queries.
  local code = g.code
  code.PRODUCER_REGISTERS = p.is_packed and 56 or 40
  code.SCORER_REGISTERS = 512 - 2 * 160 - code.PRODUCER_REGISTERS
  code.HELD_PANELS = (code.SCORER_REGISTERS - 26 - v.tile // 2) // 16
  code.RELAYS = g.is_planned and v.relay
  code.RING, code.PANELS = g.ring, p.key_vectors // 8
  code.BULK = p.is_packed and v.fetch == "bulk"
  code.LEAD_PANELS = min(v.lead, code.PANELS)

  return g.ring * (code.PANELS * v.tile * 128 + 32 + v.tile) -- tiles, labels, barriers and owners
    + (g.united > 1 and g.tiles * v.tile or 16) -- a batch's owners
    + (code.PANELS - code.HELD_PANELS + v.tile // 32) * PANEL_BYTES -- queries and weights
    + (p.is_packed and (v.stages * v.tile + 1) * p.staged_bytes or 32)
    + (2 + g.ring) * (code.RELAYS and 512 or 16) -- pieces' summaries
    + 1024 + 256 + 72 + 48 + 8 * v.stages -- factors, logs, where a run starts, and the other barriers
end

function wgmma.blocks(g, items)
  return g.merge == "cluster" and items or min(items, target.sm_count // 2 * 2)
end

function wgmma.decline(g, p, v)
  if target.arch ~= "sm_90a" then
    return "wgmma needs sm_90a"
  elseif v.tile < 32 then
    return "a tile needs at least 32 keys"
  elseif v.tile > 32 and p.is_packed then
    return "a packed tile has 32 keys"
  elseif v.producers == 1 and p.extra_topk > 0 then
    return "a warp's keys must be in one cache"
  elseif g.ring < 2 then
    return "the ring needs at least 2 stages"
  elseif g.merge == "cluster" and v.splits > 2 then
    return "a cluster merges two splits"
  end
end

function wgmma.prune(g, p, v, tokens)
  if p.heads <= 16 and tokens <= 16 then
    return "most of each multiply would be wasted, and the pipeline takes long to fill"
  elseif v.tile >= 2 * g.split_keys and v.tile > 32 then
    return "part of the shared memory would never be used"
  elseif v.share or (v.fetch ~= "bulk" and not p.is_packed) or (v.relay and not g.is_planned) then
    return "it is the same code as another variant"
  elseif g.is_planned and (v.producers < 4 or v.tile > 32 or v.fetch ~= "bulk" or v.lead > 3) then
    return "it loses on long runs"
  elseif v.tile * v.stages < (p.is_packed and 64 or 128) then
    return "too few keys would be in flight"
  end
end

function wgmma.residents()
  return 1
end

-- A split's partial result is as large as 64 keys, so shorter ones cost more to merge than they save.
function wgmma.split_chunks(p, chunks)
  return chunks < 6 and max(chunks, min(8, p.chunks // 4)) or chunks
end

function wgmma.invariant(variant, p)
  variant.stages = p.is_packed and 3 or 4
  variant.fetch = p.is_packed and (p.heads <= 64 or p.width <= 1024) and "async" or "bulk"
end

-- A block takes a list's pieces in one after another, so a list in many is better left to the merge kernel. United
-- tokens with RoPE have room for a fifth stage or for a relay, and a long call gains more from the stage.
function wgmma.default(variant, p, split_chunks, is_prefill, items)
  wgmma.invariant(variant, p)
  variant.stages = (p.has_apart_bytes or (p.is_packed and variant.splits > 1)) and 2 or variant.stages
  variant.evict = p.is_packed and not is_prefill and "first" or variant.evict
  if variant.schedule == "fixed" then
    variant.stages = not p.is_packed and not is_prefill and split_chunks >= 128 and 5 or variant.stages
    -- Bulk copies need a fence for each tile. They gain 2% on long splits, and lose 10% on some shorter ones.
    variant.fetch = variant.splits > 1 and p.is_packed and "async" or variant.fetch
    variant.overlap = variant.splits > 2 and 2 * items * variant.splits <= target.sm_count and "late" or "early"
    return
  end
  variant.fetch, variant.relay = "bulk", 2 * items >= (variant.unite or 1) * target.sm_count
  if not p.is_packed then
    local is_tight = variant.schedule == "united" and p.rope > 0
    variant.relay = variant.relay and (not is_tight or items * p.width <= SHORT_CALL_KEYS)
    variant.stages = is_tight and variant.relay and 4 or 5
    -- A second group of heads still finds the keys in L2, until long runs let it drift from the first.
    variant.evict = (is_prefill or (p.heads > 64 and items > 4 * target.sm_count)) and "normal" or "first"
  end
end

return wgmma
