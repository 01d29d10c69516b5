-- A BitNet layer's forward pass from float weights: ternary_linear, after packing them. It also returns what the
-- backward pass needs of them, which is the packed codes and the mean magnitude.
local bitnet, ternary = require("common/bitnet"), require("common/bitnet_ternary")
local weights = require("common/bitnet_weights")

local PACKING = { sum_depth = 3, keep_mib = 20, threads = 256, depth = 1 }

local tokens, outputs = bitnet.tokens(), bitnet.extent("outputs")
local inputs = dim.fixed("inputs", { max = ternary.MOST_INPUTS })
local x_type, w_type, y_type = bitnet.float_type("x_type"), bitnet.float_type("w_type"), bitnet.float_type("y_type")
local bias_type = bitnet.float_type("bias_type")

local function geometry(s, v)
  local g = ternary.geometry(s, v)
  g.weights = weights.geometry(s, PACKING, 4)
  g.stage_lanes, g.stage_threads = bitnet.team_lanes(s.inputs, 3, PACKING.threads), PACKING.threads
  g.least_blocks = cdiv(s.inputs, 8 * g.stage_lanes) * bitnet.bytes(s.x_type) <= 12 and 4 or 1
  return g
end

local function plan(s, v)
  local g, scale = geometry(s, v), workspace(4)
  local sum, sums = weights.sum(s)
  local codes, facts = ternary.staging(s, v)
  local token_blocks = v.method == "fused" and 0 or cdiv(s.tokens, g.stage_threads // g.stage_lanes)
  local pack = launch("pack_and_stage", {
    grid = g.weights.blocks + token_blocks,
    block = PACKING.threads,
    dependent = true,
    args = { "w", sums, "packed", scale, "mean", "x", s.tokens, bitnet.leading_blocks(token_blocks), codes, facts },
  })
  return { sum, pack, ternary.multiply(s, v, scale, codes, facts) }
end

local hostile = bitnet.hostile(bitnet.spoil_tokens, "x_")
table.move(bitnet.hostile(weights.spoil, "w_"), 1, #hostile, #hostile + 1, hostile)

return kernel({
  name = "bit_linear_forward",
  template = "bitnet/ternary.cu",
  support = "bitnet/support/ternary.cu",
  shape = { tokens, outputs, inputs, x_type, w_type, y_type, bias_type },

  args = {
    input("x", x_type, { tokens, inputs }),
    input("w", w_type, { outputs, inputs }),
    output("y", y_type, { tokens, outputs }),
    output("packed", u8, { cdiv(outputs, 4), inputs }),
    output("mean", f32, {}, { align = 4 }),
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
    local scale = workspace(4)
    return ternary.reference(s, scale, weights.reference("packed", scale, "mean"))
  end,
  repeatable = true,
  hostile = hostile,

  cost = function(s)
    local cost = ternary.cost(s)
    return { bytes = cost.bytes + s.outputs * s.inputs * bitnet.bytes(s.w_type), flops = cost.flops }
  end,
})
