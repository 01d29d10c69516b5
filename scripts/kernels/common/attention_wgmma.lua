-- The sizes and rules of templates/sparse_attention/wgmma/. `g` is the geometry that common/attention.lua begins.
local wgmma = { group_heads = 64 }

local LATENT, PACKED_BYTES, PANEL_BYTES = 512, 656, 64 * 128

wgmma.parameters = {
  { "producers", { 4, 2, 1 } }, -- warps that gather
  { "share", { false, true } }, -- whether a token's two groups of heads each gather half of the keys for both
  { "lead", { 3, 1, 5, 9 } }, -- panels of the next tile that are still to be scored when a tile's weights go on
}

-- Adds what depends on the family. ring.cuh has the layout.
function wgmma.complete(g, s, v)
  g.mask = g.needs_mask and "skip" or "none"
  g.threads, g.gather_threads, g.least_blocks = 512, 32 * v.producers, 1
  g.sharers = v.share and 2 or 1
  g.cluster = g.merge == "cluster" and 2 or g.sharers
  g.ring = g.fp8 and 3 or v.stages -- with FP8, the stages hold tiles that are not widened yet

  -- The accumulators take 160 each of the 512 registers that a thread of every warpgroup has between them. The tensor
  -- cores cannot use a scorer's first 24 or last 2, and its logits come before its panels of queries.
  g.producer_registers = g.fp8 and 56 or 40
  g.scorer_registers = 512 - 2 * 160 - g.producer_registers
  g.held_panels = (g.scorer_registers - 26 - v.tile // 2) // 16

  local panels = (LATENT + s.rope) // 64
  return g.ring * (panels * v.tile * 128 + 32) -- tiles, labels and barriers
    + (panels - g.held_panels + v.tile // 32) * PANEL_BYTES -- queries and weights
    + (g.fp8 and (v.stages * v.tile + 1) * PACKED_BYTES or 32)
    + 1024 + 256 + 48 + 8 * v.stages -- factors, logs, and the other barriers
end

function wgmma.blocks(g, items)
  return g.merge == "cluster" and items or min(items, target.sm_count // 2 * 2)
end

function wgmma.decline(g, s, v)
  if target.arch ~= "sm_90a" then
    return "wgmma needs sm_90a"
  elseif v.tile < 32 then
    return "a tile needs at least 32 keys"
  elseif g.ring < 2 then
    return "the ring needs at least 2 stages"
  elseif v.share and s.heads <= 64 then
    return "there is no second group of heads to share with"
  elseif v.share and v.producers == 4 then
    return "sharing needs a warp to forward the tiles"
  elseif g.merge == "cluster" and (v.splits > 2 or v.share) then
    return "a cluster merges two splits, and cannot share a gather too"
  end
end

function wgmma.prune(g, s, v, tokens)
  if s.heads <= 16 and tokens <= 16 then
    return "most of each multiply would be wasted, and the pipeline takes long to fill"
  elseif v.tile >= 2 * g.split_keys and v.tile > 32 then
    return "part of the shared memory would never be used"
  elseif v.tile * v.stages < (g.fp8 and 64 or 128) then
    return "too few keys would be in flight"
  end
end

function wgmma.residents()
  return 1
end

function wgmma.default(variant, fp8)
  variant.stages = fp8 and 3 or 4
end

return wgmma
