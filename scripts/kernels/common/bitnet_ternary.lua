-- The product of int8 tokens and packed weights: its variants, and its launch.
local bitnet = require("common/bitnet")

local ternary = { MOST_INPUTS = 65536 }

ternary.space = {
  -- `fused`: each block quantizes its tokens while its weights load, in one launch. `staged`: a first launch quantizes
  -- them. `tiled`: the same, with a wgmma product for many tokens.
  { "method", { "fused", "staged", "tiled" } },
  { "tile", { 1, 2, 4, 8, 16, 32, 64, 128 } }, -- tokens in a block
  { "groups", { 1, 2, 3, 4, 6, 8 } }, -- of 8 packed rows in a block
  { "splits", { 1, 2, 4, 5, 6, 8, 12, 16 } }, -- warps that share a group's columns
  { "spread", { false, true } }, -- leave some of a block's rows out, so that every multiprocessor has as many blocks
  { "slab", { 256, 128 } }, -- columns in a step, when tiled
  { "stages", { 3, 4, 6 } }, -- slabs in flight
  { "evict", { "first", "normal" } }, -- the weights' priority in L2, unless tiled
  { "overlap", { "early", "late", "eager" } }, -- when the next kernel may start
}

local function can_tile(s)
  return target.arch == "sm_90a" and s.inputs % 16 == 0
end

-- What the plan, the template and the rules below must agree on. The layouts are in templates/bitnet/ternary_*.cuh.
function ternary.geometry(s, v)
  local rows = cdiv(s.outputs, 4)
  local g = { warps = v.groups * v.splits, block_rows = 8 * v.groups }
  if v.spread then
    g.block_rows = cdiv(rows, target.sm_count * cdiv(rows, g.block_rows * target.sm_count))
  end
  g.row_blocks = cdiv(rows, g.block_rows)

  if v.method == "tiled" then
    local results = v.tile * (4 * g.block_rows * bitnet.bytes(s.y_type) + 16)
    g.pitch = v.slab * cdiv(s.inputs, v.slab)
    g.smem_bytes = max(v.stages * v.slab * (v.tile + 8 * v.groups), results) + 8 * v.tile + 16 * cdiv(v.stages, 2)
  else
    local registers = min(255, 512 // cdiv(g.warps, 4)) - 40 - 2 * max(8, v.tile) -- that are left for weights
    g.warp_steps = cdiv(cdiv(s.inputs, 64), v.splits)
    g.depth = cdiv(g.warp_steps, cdiv(g.warp_steps, max(2, min(24, registers // 4))))
    g.pitch = 128 * cdiv(s.inputs, 128) + 64
    g.smem_bytes = 16 * cdiv(v.tile * (g.pitch + 4 * v.splits * (32 * v.groups + 4) + 8) + 8, 16)
  end
  return g
end

-- Where the tokens' codes and facts wait for the product, unless it quantizes them itself.
function ternary.staging(s, v)
  if v.method == "fused" then
    return wide(0), wide(0)
  end
  return workspace(cdiv(s.tokens, v.tile) * (v.tile * ternary.geometry(s, v).pitch)), workspace(s.tokens * 8)
end

function ternary.multiply(s, v, scale, codes, facts)
  local g = ternary.geometry(s, v)
  return launch("ternary_linear", {
    grid = cdiv(s.tokens, v.tile) * g.row_blocks,
    block = 32 * g.warps,
    smem_bytes = g.smem_bytes,
    dependent = true,
    args = { "x", s.tokens, "packed", scale, "bias", codes, facts, "y" },
  })
end

function ternary.decline(s, v)
  local g = ternary.geometry(s, v)
  if target.sm < 80 then
    return bitnet.decline()
  elseif v.method == "tiled" then
    if not can_tile(s) then
      return "the tiled method needs sm_90a, and inputs that are a multiple of 16"
    elseif v.tile < 32 or v.groups % 4 ~= 0 or v.splits > 1 or v.spread then
      return "the tiled method takes tiles of 32 or more, and whole warpgroups that are neither split nor spread"
    end
  elseif v.tile > 64 or v.tile * g.warps > 1024 then
    return "the tile's sums would not fit in registers"
  elseif v.method == "fused" and g.warps % v.tile ~= 0 then
    return "the warps must divide evenly among the tokens that they quantize"
  elseif g.smem_bytes + 1024 > target.smem_bytes then -- a team reduces in static shared memory
    return "the tile's codes would not fit in shared memory"
  end
end

-- Variants that are right, but that a search need not try.
function ternary.prune(s, v, bounds)
  local g, most = ternary.geometry(s, v), bounds.tokens.max
  local blocks = g.row_blocks * cdiv(most, v.tile)
  if v.tile >= 2 * max(most, v.method == "tiled" and 32 or 1) then
    return "half of the tile would be empty"
  elseif v.tile < min(most // 4, 32) and v.tile * g.pitch < target.smem_bytes // 4 then
    return "the weights would be read too many times"
  elseif
    (v.method == "tiled" and most < 32)
    or (v.method ~= "tiled" and can_tile(s) and most > 256)
    or (v.method == "staged" and most == 1)
  then
    return "another method suits this many tokens"
  elseif v.method ~= "tiled" and (g.warps < 4 or v.splits > cdiv(s.inputs, 64)) then
    return "the block has too few warps, or idle ones"
  elseif blocks < min(0.4 * target.sm_count, cdiv(s.outputs, 256)) then
    return "most of the GPU would be idle"
  elseif
    (v.method ~= "tiled" and (v.stages ~= 3 or v.slab ~= 256))
    or (v.method == "tiled" and v.evict ~= "normal")
    or (v.spread and cdiv(g.block_rows, 8) < v.groups)
  then
    return "it is the same code as another variant"
  elseif v.spread and most > v.tile then
    return "spreading evens out one tile of tokens, not several"
  end
end

-- The tiled forms that win somewhere. `start` is paid once, and `round` for each block of the busiest multiprocessor.
-- Each is microseconds on an H100: a fixed part, and a part for every 1024 inputs.
local TILED_FORMS = {
  { tile = 32, groups = 4, slab = 256, stages = 6, start = { 1.9, 0 }, round = { 1.9, 1.95 } },
  { tile = 64, groups = 4, slab = 256, stages = 6, start = { 1.9, 0 }, round = { 1.8, 1.9 } },
  { tile = 64, groups = 8, slab = 256, stages = 6, start = { 1.8, 0 }, round = { 3.0, 2.5 } },
  { tile = 128, groups = 8, slab = 128, stages = 3, start = { 2.0, 0 }, round = { 3.5, 4.65 } },
  -- Several of these share a multiprocessor, and hide each other's waits. They pile up even if they are few.
  { tile = 32, groups = 4, slab = 256, stages = 3, start = { 2.5, 1.3 }, round = { 0.6, 0.9 }, least_rounds = 2 },
  { tile = 64, groups = 4, slab = 256, stages = 3, start = { 3.5, 1.35 }, round = { 1.2, 1.25 } },
}

local function rounds(s, tokens, tile, groups)
  return cdiv(cdiv(s.outputs, 32 * groups) * cdiv(tokens, tile), target.sm_count)
end

local function default_tiled(s, tokens)
  local function microseconds(form)
    local n = max(form.least_rounds or 1, rounds(s, tokens, form.tile, form.groups))
    return form.start[1] + n * form.round[1] + s.inputs / 1024 * (form.start[2] + n * form.round[2])
  end
  local best = TILED_FORMS[1]
  for _, form in ipairs(TILED_FORMS) do
    best = form.tile <= tokens and microseconds(form) < microseconds(best) and form or best
  end
  local variant = { method = "tiled", splits = 1, evict = "normal" }
  variant.tile, variant.groups, variant.slab, variant.stages = best.tile, best.groups, best.slab, best.stages
  variant.overlap = best.groups == 4 and rounds(s, tokens, best.tile, 4) == 1 and "eager" or "early"
  return variant
end

local FUSED_VALUES = 48 << 10 -- the most that a block does better to quantize for itself
local SHORT_INPUTS = 2048 -- up to so many, starting a launch takes longer than its work

-- For a few short rows, the groups in a fused block that leave half of the GPU for the next kernel to start on.
local function sparing_groups(s, tokens)
  if s.inputs > SHORT_INPUTS or tokens > 32 then
    return nil
  end
  local tile, groups = min(tokens, 8), 1
  while groups <= 8 and rounds(s, 2 * tokens, tile, groups) > 1 do
    groups = 2 * groups
  end
  local has_few_outputs = tokens == 16 and groups <= 2 -- smaller tiles do better then
  return groups <= max(2, tokens // 4) and not has_few_outputs and groups or nil
end

-- The smallest blocks that all run at once, or failing that the largest.
local function default_blocks(s, tokens)
  local tile = min(tokens, 32)
  while tile > 1 and tile * (s.inputs + 2400) > target.smem_bytes do
    tile = tile // 2
  end
  while tile > max(4, tokens // 4) and rounds(s, tokens, tile // 2, 1) == 1 do -- few outputs leave the GPU idle
    tile = tile // 2
  end
  -- A fused block quantizes its own tokens, and half of them save more than a second group of weights costs.
  if tokens <= 16 and tile >= 8 and tile * s.inputs <= FUSED_VALUES and rounds(s, tokens, tile // 2, 2) == 1 then
    return tile // 2, 2
  end
  for _, groups in ipairs(tokens > 16 and { 1, 2, 4, 6 } or { 1, 2, 4 }) do
    if rounds(s, tokens, tile, groups) == 1 then
      return tile, groups
    end
  end
  return tile, 8
end

local function default_warps(s, tokens, tile, groups, is_fused)
  local crowded = ternary.geometry(s, { tile = tile, groups = groups, splits = 16 // groups })
  local lacks_registers = crowded.depth < crowded.warp_steps and s.inputs <= 8192 -- longer rows fit in neither
  if groups == 6 and tile < 32 then
    return 24
  elseif groups == 1 and (tile >= 16 or (tile == 8 and is_fused)) then
    return 8 -- there are fewer partial sums to add
  elseif (groups == 4 and tile == 16 and tokens > 16) or (groups == 2 and tile >= 16 and lacks_registers) then
    return 8 -- each has registers for more weights
  end
  return 16
end

function ternary.default(s, bounds)
  local most = bounds.tokens.max
  local sparing = sparing_groups(s, most)
  local tile, groups, is_fused = min(most, 8), sparing, true
  if not sparing then
    tile, groups = default_blocks(s, most)
    local is_small = tile * groups <= (most > 32 and 96 or 128) and groups < 8 and most <= 256
    if most >= 32 and can_tile(s) and not is_small then
      return default_tiled(s, most)
    end
    is_fused = (most <= 16 or (most == 32 and tile <= 8)) and tile * s.inputs <= FUSED_VALUES
  end

  local variant = { method = is_fused and "fused" or "staged", tile = tile, groups = groups }
  variant.splits = default_warps(s, most, tile, groups, is_fused) // groups
  variant.spread = groups > 1 and most <= tile and not sparing
  variant.evict = most <= 64 and "first" or "normal"
  if is_fused then
    variant.overlap = groups > (tile <= 8 and 2 or 1) and "late" or "early"
  else
    variant.overlap = groups == 2 and "eager" or "late"
  end
  return variant
end

-- Adds the plain product to `launches`.
function ternary.reference(s, scale, launches)
  local codes, scales = workspace(s.tokens * s.inputs), workspace(s.tokens * 4)
  local args = { codes, scales, s.tokens, "packed", scale, "bias", "y" }
  table.insert(launches, bitnet.plain("plain_token_codes", "x", s.tokens, codes, scales))
  table.insert(launches, launch("plain_product", { grid = 2048, block = 256, args = args }))
  return launches
end

function ternary.cost(s)
  local token_bytes = s.inputs * bitnet.bytes(s.x_type) + s.outputs * bitnet.bytes(s.y_type)
  return { bytes = bitnet.band(s) + s.tokens * token_bytes, flops = 2.0 * s.tokens * s.outputs * s.inputs }
end

return ternary
