-- From the gradients of a BitNet layer's quantized operands to those of x and w, where only round() is skipped. Give
-- x's three tensors, w's four, or all. A result may be the same memory as the gradient that it comes from.
local bitnet = require("common/bitnet")

local THREADS = 256

local tokens, outputs, inputs = bitnet.tokens(), bitnet.extent("outputs"), bitnet.extent("inputs")
local x_type, w_type, y_type = bitnet.float_type("x_type"), bitnet.float_type("w_type"), bitnet.float_type("y_type")

-- There are no parameters. The team sets the order of a token's sum, and what is fastest in a training step, with
-- wq_grad in L2 and finished in place, is not what the tuner would find on cold memory.
local function geometry(s)
  local depth = s.y_type == f32 and 4 or 8 -- runs of 8 weights that a thread writes
  local lanes = bitnet.team_lanes(s.inputs, 3, THREADS)
  local octet_words = 2 * (bitnet.bytes(s.x_type) + bitnet.bytes(s.y_type))
  return {
    count_type = bitnet.count_type(s),
    threads = THREADS,
    lanes = lanes,
    depth = depth,
    w_blocks = s.w and cdiv(s.outputs * s.inputs, 8 * depth * THREADS) or 0,
    sum_depth = bitnet.bytes(s.w_type) + bitnet.bytes(s.y_type) == 4 and 2 or 1,
    least_blocks = cdiv(s.inputs, 8 * lanes) * octet_words <= 32 and 3 or 1,
  }
end

local function plan(s)
  local g = geometry(s)
  local sums = s.w and workspace(4 * bitnet.MOST_SUM_BLOCKS) or wide(0)
  local notes = s.w and workspace(2 * cdiv(s.outputs * s.inputs, 8)) or wide(0)
  local token_blocks = s.x and cdiv(s.tokens, THREADS // g.lanes) or 0
  local leading_blocks = bitnet.leading_blocks(token_blocks)
  local pass = launch("pass_gradients", {
    grid = g.w_blocks + token_blocks,
    block = THREADS,
    dependent = true,
    args = { "x", "xq_grad", s.tokens, leading_blocks, "w", "mean", "wq_grad", sums, notes, "dx", "dw" },
  })
  local sum = launch("sum_scale_terms", {
    grid = bitnet.sum_blocks(s),
    block = bitnet.SUM_THREADS,
    dependent = true,
    args = { "w", "mean", "wq_grad", sums, notes },
  })
  return s.w and { sum, pass } or { pass }
end

local function reference(s)
  local launches = { s.x and bitnet.plain("plain_dx", "x", "xq_grad", s.tokens, "dx") or nil }
  if s.w then
    local sums = workspace(8 * 64 * 256)
    local terms = { grid = 64, block = 256, args = { "w", "mean", "wq_grad", sums } }
    table.insert(launches, launch("plain_scale_terms", terms))
    table.insert(launches, launch("plain_total", { grid = 1, block = 1, args = { sums, 64 * 256 } }))
    table.insert(launches, bitnet.plain("plain_dw", "w", "mean", "wq_grad", sums, "dw"))
  end
  return launches
end

local function make_inputs(s, kind)
  local launches = { s.x and bitnet.plain("spoil_tokens", "x", s.tokens, kind) or nil }
  launches[#launches + 1] = s.w and bitnet.plain("spoil_weights", "w", "mean", kind) or nil
  launches[#launches + 1] = bitnet.plain("lean_on_scales", "x", "xq_grad", s.tokens, "w", "mean", "wq_grad")
  return launches
end

local function ordinary(s)
  return make_inputs(s, -1)
end

return kernel({
  name = "bit_linear_gradients",
  template = "bitnet/gradients.cu",
  support = "bitnet/support/gradients.cu",
  shape = { tokens, outputs, inputs, x_type, w_type, y_type },

  args = {
    input("x", x_type, { tokens, inputs }, { optional = true }),
    input("xq_grad", y_type, { tokens, inputs }, { optional = true }),
    input("w", w_type, { outputs, inputs }, { optional = true }),
    input("mean", f32, {}, { optional = true, align = 4 }),
    input("wq_grad", y_type, { outputs, inputs }, { optional = true }),
    output("dx", x_type, { tokens, inputs }, { optional = true }),
    output("dw", w_type, { outputs, inputs }, { optional = true }),
  },

  decline = function(s)
    local x_is_whole, w_is_whole = s.xq_grad == s.x and s.dx == s.x, s.mean == s.w and s.wq_grad == s.w and s.dw == s.w
    if not (x_is_whole and w_is_whole and (s.x or s.w)) then
      return "it needs x, xq_grad and dx; or w, mean, wq_grad and dw; or all seven"
    end
    return bitnet.decline()
  end,
  constants = geometry,
  plan = plan,

  reference = reference,
  compare = function(s) -- a tolerance cannot depend on the type
    return {
      dx = s.x and { bitnet.plain("compare_dx", "dx", expected("dx"), s.tokens, faults()) } or nil,
      dw = s.w and { bitnet.plain("compare_dw", "dw", expected("dw"), faults()) } or nil,
    }
  end,
  borrow = false, -- a winner's tiles are fitted to its tokens, so a neighbour's may lose to the default
  repeatable = true,
  profiles = { { "normal", ordinary } },
  hostile = bitnet.hostile(make_inputs),
})
