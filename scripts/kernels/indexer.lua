-- The indexer of DeepSeek sparse attention: scores a paged FP8 key cache, and gives the slots of each row's best k.
-- Each row has its own row of the table. docs/indexer.md gives the meaning of each name.
local indexer = require("common/indexer")
local selection = require("common/selection")

local PAGE_SIZE = 64

local rows = dim.bucket("rows", { min = 0, max = indexer.MOST_ROWS, edges = selection.row_edges })
local width = dim.bucket("width", { min = 0, max = selection.MOST_LENGTH // PAGE_SIZE, edges = { 32, 128 } })
local k = dim.fixed("k", { default = 2048, max = selection.MOST_K })
local pages = dim.free("pages", { default = 49152, max = 1 << 25 })
local heads = dim.choice("heads", { 64, 32, 16 })

local layout = { lacks = { mixed = true } }

function layout.form(s)
  return { page_size = PAGE_SIZE, has_sources = false, fixed_k = s.k }
end

function layout.lengths(_, bounds)
  return bounds.width.min * PAGE_SIZE, bounds.width.max * PAGE_SIZE
end

function layout.inputs(s)
  return {
    lengths = "lengths",
    keys = "cache",
    page_bytes = s.cache_page,
    table = "table",
    table_row = s.table_row,
    stored = s.pages,
    table_rows = s.rows,
    length = s.width * PAGE_SIZE,
    most_length = s.width * PAGE_SIZE,
    indices_row = wide(s.k),
  }
end

return indexer.kernel({
  name = "indexer",
  shape = { rows, width, k, pages, heads },

  args = {
    input("q", e4m3, { rows, heads, indexer.KEY_BYTES }),
    input("cache", u8, { pages, PAGE_SIZE * indexer.SLOT_BYTES }, { strides = { "cache_page" }, shared = true }),
    input("weights", f32, { rows, heads }, { align = 8 }),
    input("lengths", i32, { rows }, { align = 4, steers = true }),
    input("table", i32, { rows, width }, {
      strides = { "table_row" },
      align = 4,
      steers = true,
      points_into = { pages },
    }),
    output("indices", i32, { rows, k }, { align = 4 }),
    output("scores", f32, { rows, width * PAGE_SIZE }, { optional = true }),
  },

  advise = indexer.advise,
  cost = function(s, valid)
    local keys = (s.width * PAGE_SIZE > s.k or s.scores) and valid.table * PAGE_SIZE or 0
    return indexer.cost(s, keys, keys)
  end,
}, layout)
