-- The indexer on keys that lie in one array, where each row has a start and an end. docs/indexer.md gives the meaning
-- of each name.
local indexer = require("common/indexer")
local selection = require("common/selection")

local rows = dim.bucket("rows", { min = 0, max = indexer.MOST_ROWS, edges = indexer.row_edges })
local max_length = dim.bucket("max_length", { min = 0, max = selection.MOST_LENGTH, edges = { 2048, 8192 } })
local k = dim.free("k", { default = 2048, max = selection.MOST_K })
local key_count = dim.free("key_count", { default = selection.MOST_LENGTH, min = 0 })
local heads = dim.choice("heads", { 64, 32, 16 })
local positions = dim.choice("positions", { false, true })

local layout = { has_tiles = true, lacks = { one_page = true, missing = true } }

function layout.form(s)
  return { page_size = 0, has_sources = true, positions = s.positions, values = s.values }
end

function layout.lengths(_, bounds)
  return bounds.max_length.min, bounds.max_length.max
end

function layout.inputs(s)
  return {
    lengths = "ends",
    sources = "starts",
    keys = "keys",
    scales = "scales",
    stored = s.key_count,
    length = s.max_length,
    most_length = s.max_length,
    indices_row = s.indices_row,
    values = "values",
  }
end

return indexer.kernel({
  name = "indexer_unpaged",
  shape = { rows, max_length, k, key_count, heads, positions },

  args = {
    input("q", e4m3, { rows, heads, indexer.KEY_BYTES }),
    input("keys", e4m3, { key_count, indexer.KEY_BYTES }, { shared = true }),
    input("scales", f32, { key_count }, { align = 4, shared = true }),
    input("weights", f32, { rows, heads }, { align = 8 }),
    input("starts", i32, { rows }, { align = 4, steers = true }),
    input("ends", i32, { rows }, { align = 4, steers = true }),
    output("indices", i32, { rows, k }, { strides = { "indices_row" }, align = 4 }),
    output("values", f32, { rows, k }, { optional = true, align = 4 }),
    output("scores", f32, { rows, max_length }, { optional = true, align = 4 }),
  },

  advise = function(pattern) -- of the rows' ends
    return pattern.slots.min >= 0.5 * pattern.slots.max and "full" or "ragged"
  end,
  cost = function(s)
    local pairs = s.rows * math.min(s.max_length, s.key_count)
    return indexer.cost(s, math.min(pairs, s.key_count), pairs)
  end,
}, layout)
