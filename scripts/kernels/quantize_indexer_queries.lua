-- Quantizes the indexer's queries, and folds their scales into its weights. docs/indexer.md gives the meaning of each
-- name.
local WIDTH, LANES = 128, 16

local tokens = dim.bucket("tokens", { min = 0, max = 1 << 23, edges = { 32, 256, 2048 } })
local heads = dim.fixed("heads", { default = 64, max = 128 })
local dtype = dim.choice("dtype", { bf16, f16, f32 })
local weight_type = dim.choice("weight_type", { f32, bf16, f16 })
local power_of_two = dim.choice("power_of_two", { true, false })

local function arguments(s)
  return { "q", s.q_token, s.q_head, "weights", s.weights_token, "scale", "codes", "folded", s.tokens * s.heads }
end

local function spoil(s)
  local args = { "q", s.q_token, s.q_head }
  return { launch("spoil_queries", { grid = { s.tokens, s.heads }, block = WIDTH, args = args }) }
end

return kernel({
  name = "quantize_indexer_queries",
  template = "indexer_inputs/queries.cu",
  support = "indexer_inputs/queries_support.cu",
  shape = { tokens, heads, dtype, weight_type, power_of_two },

  args = {
    input("q", dtype, { tokens, heads, WIDTH }, { strides = { "q_token", "q_head" } }),
    scalar("scale", f32, 1),
    output("codes", e4m3, { tokens, heads, WIDTH }, { align = 8 }),
    output("folded", f32, { tokens, heads }, { align = 4 }),
    input("weights", weight_type, { tokens, heads }, { optional = true, strides = { "weights_token" }, align = 2 }),
  },

  space = {
    { "threads", { 256, 64, 128 } },
    { "each", { 1, 2, 4 } }, -- heads for each half of a warp
  },
  default = function(s, bounds)
    local for_each_multiprocessor = bounds.tokens.max * s.heads // target.sm_count
    return { each = for_each_multiprocessor > 512 and 4 or for_each_multiprocessor > 64 and 2 or 1 }
  end,
  plan = function(s, v)
    local grid = cdiv(s.tokens * s.heads, v.each * v.threads // LANES)
    local options = { grid = grid, block = v.threads, dependent = true, args = arguments(s) }
    return { launch("quantize_indexer_queries", options) }
  end,

  reference = function(s)
    return { launch("queries_reference", { grid = s.tokens, block = s.heads, args = arguments(s) }) }
  end,
  repeatable = true,
  hostile = { { "hard_values", spoil } },
})
