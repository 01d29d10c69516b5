-- The weight quantizer, for codes of one band or four to a byte. templates/bitnet/weights.cu has the layout.
local bitnet = require("common/bitnet")

local SUM_LANES = bitnet.SUM_THREADS * bitnet.MOST_SUM_BLOCKS

-- Returns what kernel() takes. `results(outputs, inputs)` declares the codes, "scale", and with four bands "mean".
return function(name, bands, codes, results)
  local outputs, inputs, w_type = bitnet.extent("outputs"), bitnet.extent("inputs"), bitnet.float_type("w_type")
  local mean = bands == 4 and "mean" or wide(0)

  local function geometry(s, v)
    local count = s.outputs * s.inputs
    return {
      bands = bands,
      count_type = bitnet.count_type(s),
      band = bands == 4 and bitnet.band(s) or count,
      sum_lanes = SUM_LANES,
      first_kept = v.keep_mib > 0 and max(0, count - (v.keep_mib << 20) // bitnet.bytes(s.w_type)) or 0,
    }
  end

  return {
    name = name,
    template = "bitnet/weights.cu",
    support = "bitnet/support/weights.cu",
    shape = { outputs, inputs, w_type },
    args = { input("w", w_type, { outputs, inputs }), results(outputs, inputs) },

    space = {
      { "sum_depth", { 3, 2, 5 } }, -- loads that a thread of the first pass has in flight
      { "keep_mib", { 0, 16, 22, 28 } }, -- how much of the matrix's end it asks L2 to keep; 0 for all
      { "threads", { 256, 128, 512 } }, -- of the second pass
      { "depth", bands == 4 and { 1, 2 } or { 4, 2, 8 } }, -- its loads from each band
      { "evict", { "first", "normal" } }, -- their priority in L2
    },
    decline = bitnet.decline,
    prune = function(s, v)
      if v.keep_mib > 0 and geometry(s, v).first_kept == 0 then
        return "it is the same code as another variant"
      end
    end,
    constants = geometry,

    plan = function(s, v)
      local sums = workspace(4 * bitnet.MOST_SUM_BLOCKS)
      return {
        launch("sum_magnitudes", {
          grid = bitnet.sum_blocks(s),
          block = bitnet.SUM_THREADS,
          dependent = true,
          args = { "w", sums },
        }),
        launch("write_codes", {
          grid = cdiv(geometry(s, v).band, 8 * v.depth * v.threads),
          block = v.threads,
          dependent = true,
          args = { "w", sums, codes, "scale", mean },
        }),
      }
    end,

    reference = function()
      local sums = workspace(4 * SUM_LANES)
      return {
        bitnet.plain("plain_lane_sums", "w", sums),
        launch("plain_total", { grid = 1, block = 1024, args = { sums } }),
        bitnet.plain("plain_codes", "w", sums, codes, "scale", mean),
      }
    end,
    repeatable = true,
    hostile = bitnet.hostile(function(_, kind)
      return { bitnet.plain("spoil_weights", "w", kind) }
    end),
  }
end
