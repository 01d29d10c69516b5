-- BitNet b1.58 inference from 2-bit weights in Hugging Face's packing. docs/bitnet.md gives the meaning of each name.
local bitnet, ternary = require("common/bitnet"), require("common/bitnet_ternary")

local tokens, outputs = bitnet.tokens(), bitnet.extent("outputs")
local inputs = dim.fixed("inputs", { max = ternary.MOST_INPUTS })
local x_type, y_type = bitnet.float_type("x_type"), bitnet.float_type("y_type")
local bias_type = bitnet.float_type("bias_type")

local function geometry(s, v)
  local g = ternary.geometry(s, v)
  g.stage_lanes = bitnet.team_lanes(s.inputs, v.tile >= 128 and 5 or 2, 512)
  g.weights = false -- they come packed
  g.stage_threads = max(128, g.stage_lanes)
  return g
end

local function plan(s, v)
  local g = geometry(s, v)
  local codes, facts = ternary.staging(s, v)
  local multiply = ternary.multiply(s, v, "scale", codes, facts)
  local stage = launch("stage_tokens", {
    grid = cdiv(s.tokens, g.stage_threads // g.stage_lanes),
    block = g.stage_threads,
    dependent = true,
    args = { "x", s.tokens, codes, facts },
  })
  return v.method == "fused" and { multiply } or { stage, multiply }
end

local function saturate(s)
  return { bitnet.plain("saturate", "x", s.tokens, "packed") }
end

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

  space = ternary.space,
  default = ternary.default,
  decline = ternary.decline,
  prune = ternary.prune,
  borrow = false, -- the winner for one token would take a long prompt one token at a time
  constants = geometry,
  plan = plan,

  reference = function(s)
    return ternary.reference(s, "scale", {})
  end,
  repeatable = true,
  hostile = { { "largest_sums", saturate }, table.unpack(bitnet.hostile(bitnet.spoil_tokens)) },

  probe = function(s)
    local grid, args = cdiv(bitnet.band(s), 16 * 4 * 256), { "packed", workspace(4) }
    return { launch("read_weights", { grid = grid, block = 256, dependent = true, args = args }) }
  end,
  cost = ternary.cost,
})
