-- BitNet b1.58's ternary codes of a matrix, one to a byte, and their scale.
local bitnet, weights = require("common/bitnet"), require("common/bitnet_weights")

local outputs, inputs, w_type = bitnet.extent("outputs"), bitnet.extent("inputs"), bitnet.float_type("w_type")

local function geometry(s, v)
  return { weights = weights.geometry(s, v, 1) }
end

return kernel({
  name = "quantize_weights",
  template = "bitnet/weights.cu",
  support = "bitnet/support/weights.cu",
  shape = { outputs, inputs, w_type },

  args = {
    input("w", w_type, { outputs, inputs }),
    output("codes", i8, { outputs, inputs }),
    output("scale", f32, {}, { align = 4 }),
  },

  space = {
    { "sum_depth", { 3, 5 } }, -- loads of 16 bytes that a thread of the first pass has in flight
    { "keep_mib", { 20, 12, 0 } }, -- how much of the matrix's end it asks L2 to keep; 0 for all
    { "threads", { 128, 256 } }, -- of the second pass
    { "depth", { 4, 2, 8 } }, -- runs of 8 weights that each takes
  },
  decline = bitnet.decline,
  constants = geometry,

  plan = function(s, v)
    local sum, sums = weights.sum(s)
    local grid, args = geometry(s, v).weights.blocks, { "w", sums, "codes", "scale" }
    return { sum, launch("write_codes", { grid = grid, block = v.threads, dependent = true, args = args }) }
  end,

  reference = function()
    return weights.reference("codes", "scale", wide(0))
  end,
  repeatable = true,
  hostile = bitnet.hostile(weights.spoil),
})
