-- BitNet b1.58 inference from 2-bit weights in Hugging Face's packing. docs/bitnet.md gives the meaning of each name.
local bitnet = require("common/bitnet")

local tokens, outputs, inputs = bitnet.tokens(), bitnet.extent("outputs"), dim.fixed("inputs", { max = 65536 })
local x_type, y_type = bitnet.float_type("x_type"), bitnet.float_type("y_type")
local bias_type = bitnet.float_type("bias_type")

-- What the plan, the template and the rules below must agree on. The layouts are in templates/bitnet/ternary_*.cuh.
local function geometry(s, v)
  local rows = cdiv(s.outputs, 4)
  local g = { warps = v.groups * v.splits, block_rows = 8 * v.groups }
  if v.spread then
    g.block_rows = cdiv(rows, target.sm_count * cdiv(rows, g.block_rows * target.sm_count))
  end
  g.row_blocks = cdiv(rows, g.block_rows)

  if v.method == "tiled" then
    local results = v.tile * (4 * g.block_rows * bitnet.bytes(s.y_type) + 16)
    g.pitch = 128 * cdiv(s.inputs, 128)
    g.smem_bytes = max(v.stages * (128 * v.tile + 1024 * v.groups), results) + 8 * v.tile + 16 * v.stages
  else
    local registers = min(255, 512 // cdiv(g.warps, 4)) - 40 - 2 * max(8, v.tile) -- that are left for weights
    g.warp_steps = cdiv(cdiv(s.inputs, 64), v.splits)
    g.depth = cdiv(g.warp_steps, cdiv(g.warp_steps, max(2, min(24, registers // 4))))
    g.pitch = 128 * cdiv(s.inputs, 128) + 64
    g.smem_bytes = 16 * cdiv(v.tile * (g.pitch + 4 * v.splits * (32 * v.groups + 4) + 8) + 8, 16)
  end

  g.stage_lanes = bitnet.team_lanes(s.inputs, v.tile >= 128 and 5 or 2, 512)
  g.stage_threads = max(128, g.stage_lanes)
  return g
end

local function plan(s, v)
  local g = geometry(s, v)
  local tiles, is_staged = cdiv(s.tokens, v.tile), v.method ~= "fused"
  local codes = is_staged and workspace(tiles * (v.tile * g.pitch)) or wide(0)
  local facts = is_staged and workspace(s.tokens * 8) or wide(0)
  local multiply = launch("ternary_linear", {
    grid = tiles * g.row_blocks,
    block = 32 * g.warps,
    smem_bytes = g.smem_bytes,
    dependent = true,
    args = { "x", s.tokens, "packed", "scale", "bias", codes, facts, "y" },
  })
  local stage = launch("stage_tokens", {
    grid = cdiv(s.tokens, g.stage_threads // g.stage_lanes),
    block = g.stage_threads,
    dependent = true,
    args = { "x", s.tokens, codes, facts },
  })
  return is_staged and { stage, multiply } or { multiply }
end

local function decline(s, v)
  local g = geometry(s, v)
  if target.sm < 80 then
    return bitnet.decline()
  elseif v.method == "tiled" then
    if target.arch ~= "sm_90a" or s.inputs % 16 ~= 0 then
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
local function prune(s, v, bounds)
  local g, most = geometry(s, v), bounds.tokens.max
  local blocks = g.row_blocks * cdiv(most, v.tile)
  local could_tile = target.arch == "sm_90a" and s.inputs % 16 == 0
  if v.tile >= 2 * max(most, v.method == "tiled" and 32 or 1) then
    return "half of the tile would be empty"
  elseif v.tile < min(most // 4, 32) and v.tile * g.pitch < target.smem_bytes // 4 then
    return "the weights would be read too many times"
  elseif
    (v.method == "tiled" and most < 32)
    or (v.method ~= "tiled" and could_tile and most > 256)
    or (v.method == "staged" and most == 1)
  then
    return "another method suits this many tokens"
  elseif v.method ~= "tiled" and (g.warps < 4 or v.splits > cdiv(s.inputs, 64)) then
    return "the block has too few warps, or idle ones"
  elseif blocks < min(0.4 * target.sm_count, cdiv(s.outputs, 256)) then
    return "most of the GPU would be idle"
  elseif
    (v.method ~= "tiled" and v.stages ~= 4)
    or (v.method == "tiled" and v.evict ~= "normal")
    or (v.spread and cdiv(g.block_rows, 8) < v.groups)
  then
    return "it is the same code as another variant"
  end
end

-- About one block for each multiprocessor.
local function default(s, bounds)
  local rows, most = cdiv(s.outputs, 4), bounds.tokens.max
  if most > 32 and target.arch == "sm_90a" and s.inputs % 16 == 0 then
    for _, size in ipairs({ { 128, 8 }, { 128, 4 }, { 64, 4 }, { 32, 4 } }) do
      local tile, groups = size[1], size[2]
      if tile == 32 or (tile <= most and cdiv(rows, 8 * groups) * cdiv(most, tile) >= 0.6 * target.sm_count) then
        return { method = "tiled", tile = tile, groups = groups, splits = 1, evict = "normal" }
      end
    end
  end

  local tile = min(most, 64)
  while tile > 1 and tile * (s.inputs + 2400) > target.smem_bytes do
    tile = tile // 2
  end
  local groups = 1
  while groups < 8 and cdiv(rows, 8 * groups) * cdiv(most, tile) > target.sm_count do
    groups = 2 * groups
  end
  local is_fused = most <= 16 and tile * s.inputs <= 48 << 10
  return {
    method = is_fused and "fused" or "staged",
    tile = tile,
    groups = groups,
    splits = (tile == 64 and 8 or 16) // groups,
    spread = groups > 1,
    overlap = groups > 1 and "late" or "early",
    evict = most <= tile and "first" or "normal",
  }
end

local hostile = bitnet.hostile(function(s, kind)
  return { bitnet.plain("spoil_tokens", "x", s.tokens, kind) }
end)
local function saturate(s)
  return { bitnet.plain("saturate", "x", s.tokens, "packed") }
end
table.insert(hostile, { "largest_sums", saturate })

return kernel({
  name = "ternary_linear",
  template = "bitnet/ternary.cu",
  support = "bitnet/support/ternary.cu",
  shape = { tokens, outputs, inputs, x_type, y_type, bias_type },

  args = {
    input("x", x_type, { tokens, inputs }),
    input("packed", u8, { cdiv(outputs, 4), inputs }),
    input("scale", f32, {}, { align = 4 }),
    output("y", y_type, { tokens, outputs }),
    input("bias", bias_type, { outputs }, { optional = true, align = 2 }),
  },

  space = {
    { "method", { "fused", "staged", "tiled" } },
    { "tile", { 1, 2, 4, 8, 16, 32, 64, 128 } }, -- tokens in a block
    { "groups", { 1, 2, 3, 4, 6, 8 } }, -- of 8 packed rows in a block
    { "splits", { 1, 2, 4, 5, 6, 8, 12, 16 } }, -- warps that share a group's columns
    { "spread", { false, true } }, -- leave some of a block's rows out, so that every multiprocessor has as many blocks
    { "stages", { 4, 6, 8 } }, -- slabs in flight, when tiled
    { "evict", { "first", "normal" } }, -- the weights' priority in L2, unless tiled
    { "overlap", { "early", "late", "eager" } }, -- when the next kernel may start
  },
  default = default,
  decline = decline,
  prune = prune,
  constants = geometry,
  plan = plan,

  reference = function(s)
    local codes, scales = workspace(s.tokens * s.inputs), workspace(s.tokens * 4)
    local args = { codes, scales, s.tokens, "packed", "scale", "bias", "y" }
    return {
      bitnet.plain("plain_token_codes", "x", s.tokens, codes, scales),
      launch("plain_product", { grid = 2048, block = 256, args = args }),
    }
  end,
  repeatable = true,
  hostile = hostile,

  probe = function(s)
    local grid, args = cdiv(bitnet.band(s), 16 * 4 * 256), { "packed", workspace(4) }
    return { launch("read_weights", { grid = grid, block = 256, dependent = true, args = args }) }
  end,
  cost = function(s)
    local token_bytes = s.inputs * bitnet.bytes(s.x_type) + s.outputs * bitnet.bytes(s.y_type)
    return { bytes = bitnet.band(s) + s.tokens * token_bytes, flops = 2.0 * s.tokens * s.outputs * s.inputs }
  end,
})
