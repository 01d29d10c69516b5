-- The indexer as engines run it: queries name their row of the table, so decode, speculation and prompts mix freely.
-- docs/indexer.md gives the meaning of each name.
local indexer = require("common/indexer")
local selection = require("common/selection")

local MOST_SLOTS = 1 << 31

local rows = dim.bucket("rows", { min = 0, max = indexer.MOST_ROWS, edges = indexer.row_edges })
local width = dim.bucket("width", { min = 0, max = selection.MOST_LENGTH // 32, edges = { 32, 128 } })
local k = dim.free("k", { default = 2048, max = selection.MOST_K })
local table_rows = dim.free("table_rows", { default = 1, min = 0 })
local pages = dim.free("pages", { default = 49152, max = MOST_SLOTS // 32 })
local heads = dim.choice("heads", { 64, 32, 16 })
local page_size = indexer.page_size()
local positions = dim.choice("positions", { false, true })

local layout = { has_tiles = true, lacks = {} }

function layout.form(s)
  return { page_size = s.page_size, has_sources = s.requests, positions = s.positions, values = s.values }
end

function layout.lengths(s, bounds)
  return bounds.width.min * s.page_size, bounds.width.max * s.page_size
end

function layout.inputs(s)
  return {
    lengths = "lengths",
    sources = "requests",
    keys = "cache",
    page_bytes = s.cache_page,
    table = "table",
    table_row = s.table_row,
    stored = indexer.at_most(s.pages, MOST_SLOTS // s.page_size),
    table_rows = s.table_rows,
    length = s.width * s.page_size,
    most_length = indexer.at_most(s.width * s.page_size, selection.MOST_LENGTH),
    indices_row = s.indices_row,
    values = "values",
  }
end

return indexer.kernel({
  name = "indexer_paged",
  shape = { rows, width, k, table_rows, pages, heads, page_size, positions },

  args = {
    input("q", e4m3, { rows, heads, indexer.KEY_BYTES }),
    input("cache", u8, { pages, page_size * indexer.SLOT_BYTES }, { strides = { "cache_page" }, shared = true }),
    input("weights", f32, { rows, heads }, { align = 8 }),
    input("lengths", i32, { rows }, { align = 4, steers = true }),
    input("table", i32, { table_rows, width }, {
      strides = { "table_row" },
      align = 4,
      steers = true,
      points_into = { pages },
    }),
    output("indices", i32, { rows, k }, { strides = { "indices_row" }, align = 4 }),
    input("requests", i32, { rows }, { optional = true, align = 4, steers = true }),
    output("values", f32, { rows, k }, { optional = true, align = 4 }),
    output("scores", f32, { rows, width * page_size }, { optional = true, align = 4 }),
  },

  advise = indexer.advise,
  cost = function(s, valid)
    local keys = (s.width * s.page_size > s.k or s.scores or s.values) and valid.table * s.page_size or 0
    local per_request = s.rows / math.max(s.table_rows, 1)
    return indexer.cost(s, keys * math.min(per_request, 1), keys * per_request)
  end,
}, layout)
