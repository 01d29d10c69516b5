-- The two passes of the weight quantizer. templates/bitnet/weights.cuh has the layout.
local bitnet = require("common/bitnet")

local weights = {}

-- `v` holds the parameters of quantize_weights.
function weights.geometry(s, v, bands)
  local band = cdiv(s.outputs, bands) * s.inputs
  local kept = v.keep_mib > 0 and (v.keep_mib << 20) // bitnet.bytes(s.w_type) or math.maxinteger
  return {
    count_type = bitnet.count_type(s),
    bands = bands,
    band = band,
    first_kept = max(0, s.outputs * s.inputs - kept),
    sum_depth = s.w_type == f32 and cdiv(v.sum_depth, 2) or v.sum_depth,
    blocks = cdiv(band, 8 * v.depth * v.threads),
    threads = v.threads,
    depth = v.depth,
  }
end

-- The first pass, and the workspace that it fills.
function weights.sum(s)
  local sums = workspace(4 * bitnet.MOST_SUM_BLOCKS)
  local options = { grid = bitnet.sum_blocks(s), block = bitnet.SUM_THREADS, dependent = true, args = { "w", sums } }
  return launch("sum_magnitudes", options), sums
end

function weights.reference(codes, scale, mean)
  local sums = workspace(4 * bitnet.SUM_THREADS * bitnet.MOST_SUM_BLOCKS)
  return {
    bitnet.plain("plain_lane_sums", "w", sums),
    launch("plain_total", { grid = 1, block = 1024, args = { sums } }),
    bitnet.plain("plain_codes", "w", sums, codes, scale, mean),
  }
end

function weights.spoil(_, kind)
  return { bitnet.plain("spoil_weights", "w", kind) }
end

return weights
