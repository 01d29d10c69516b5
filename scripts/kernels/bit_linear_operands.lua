-- What a BitNet layer's backward products multiply: xq from x, and wq from bit_linear_forward's results. Give either or
-- both.
local bitnet = require("common/bitnet")

local THREADS = 256

local tokens, outputs, inputs = bitnet.tokens(), bitnet.extent("outputs"), bitnet.extent("inputs")
local x_type, y_type = bitnet.float_type("x_type"), bitnet.float_type("y_type")

local function geometry(s, v)
  return {
    count_type = bitnet.count_type(s),
    band = bitnet.band(s),
    threads = THREADS,
    lanes = bitnet.team_lanes(s.inputs, v.steps, THREADS),
  }
end

local function set_mean()
  return { launch("set_mean", { grid = 1, block = 1, args = { "mean" } }) }
end

return kernel({
  name = "bit_linear_operands",
  template = "bitnet/operands.cu",
  support = "bitnet/support/operands.cu",
  shape = { tokens, outputs, inputs, x_type, y_type },

  args = {
    input("x", x_type, { tokens, inputs }, { optional = true }),
    input("packed", u8, { cdiv(outputs, 4), inputs }, { optional = true }),
    input("mean", f32, {}, { optional = true, align = 4 }),
    output("xq", y_type, { tokens, inputs }, { optional = true }),
    output("wq", y_type, { outputs, inputs }, { optional = true }),
  },

  space = {
    { "steps", { 4, 2, 8 } }, -- the most runs of 8 values that a thread takes of a token, as far as the block allows
  },
  decline = function(s)
    if s.x ~= s.xq or s.packed ~= s.mean or s.packed ~= s.wq or not (s.x or s.packed) then
      return "it needs x and xq; or packed, mean and wq; or all five"
    end
    return bitnet.decline()
  end,
  constants = geometry,

  plan = function(s, v)
    local g = geometry(s, v)
    local x_blocks = s.x and cdiv(s.tokens, THREADS // g.lanes) or 0
    return {
      launch("bit_linear_operands", {
        grid = x_blocks + (s.packed and cdiv(g.band, 8 * THREADS) or 0),
        block = THREADS,
        dependent = true,
        args = { "x", s.tokens, x_blocks, "packed", "mean", "xq", "wq" },
      }),
    }
  end,

  reference = function(s)
    return { bitnet.plain("plain_operands", "x", s.tokens, "packed", "mean", "xq", "wq") }
  end,
  borrow = false, -- a winner's tiles are fitted to its tokens, so a neighbour's may lose to the default
  repeatable = true,
  profiles = { { "normal", set_mean } },
  hostile = bitnet.hostile(function(s, kind)
    return s.x and bitnet.spoil_tokens(s, kind) or set_mean()
  end),
})
