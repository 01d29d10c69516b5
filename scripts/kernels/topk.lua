-- The best k scores of each row, exactly. docs/selection.md gives the meaning of each name.
local selection = require("common/selection")

local rows = dim.bucket("rows", { min = 0, max = 1 << 26, edges = selection.row_edges })
local cols = dim.bucket("cols", { min = 0, max = selection.MOST_LENGTH, edges = { 2048 } })
local k = dim.fixed("k", { default = 2048, max = selection.MOST_K })
local dtype = dim.choice("dtype", { f32, bf16, f16 })
local sorted = dim.choice("sorted", { true, false })

local function constants(s, v)
  local c = selection.constants(s.k, s.sorted, v)
  c.scores = ({ f32 = "FloatScores", bf16 = "BFloat16Scores", f16 = "Float16Scores" })[s.dtype]
  return c
end

local function arguments(s)
  return { "scores", s.scores_row, s.cols, "lengths", "values", "indices" }
end

-- In the order of Kind in templates/topk/support.cu.
local kinds = { "normal", "ragged", "clustered", "equal" }
table.move({ "two_values", "ties", "special", "masked", "ascending", "nested", "any_bits", "lengths" }, 1, 8, 5, kinds)

local profiles, hostile = {}, {}
for kind, name in ipairs(kinds) do
  local function generate(s)
    assert(s.lengths or name ~= "ragged", "ragged rows need lengths=true in the shape")
    local args = { "scores", s.scores_row, s.cols, "lengths", kind - 1 }
    return { launch("make_scores", { grid = s.rows, block = 1024, args = args }) }
  end
  profiles[kind] = kind <= 4 and { name, generate } or nil
  if kind > 2 then
    table.insert(hostile, { kind <= 4 and "all_" .. name or name, generate })
  end
end

return kernel({
  name = "topk",
  template = "topk/topk.cu",
  support = "topk/support.cu",
  shape = { rows, cols, k, dtype, sorted },

  args = {
    input("scores", dtype, { rows, cols }, { strides = { "scores_row" }, align = 2 }),
    output("values", dtype, { rows, k }, { align = 2 }),
    output("indices", i32, { rows, k }, { align = 4 }),
    input("lengths", i32, { rows }, { optional = true, align = 4, steers = true }),
  },

  space = selection.space(),
  default = function(_, bounds)
    return selection.default(bounds.rows.max, bounds.cols.max)
  end,
  decline = function(_, v)
    return selection.decline(v)
  end,
  prune = function(_, v, bounds)
    return selection.prune(bounds.rows.max, bounds.cols.max, v)
  end,
  constants = constants,
  plan = function(s, v)
    return { selection.launch("topk", s.rows, v, constants(s, v), arguments(s)) }
  end,

  reference = function(s)
    return { launch("topk_reference", { grid = s.rows, block = 1024, args = arguments(s) }) }
  end,
  compare = function(s)
    local args = { "scores", s.scores_row, s.cols, "values", "indices", expected("indices"), faults() }
    return {
      indices = s.sorted and "exact" or "set",
      values = s.sorted and "exact" or { launch("check_values", { grid = s.rows, block = 256, args = args }) },
    }
  end,
  repeatable = true,
  profiles = profiles,
  hostile = hostile,
  advise = function(pattern) -- of the rows' lengths
    return pattern.slots.min >= 0.9 * pattern.slots.max and "normal" or "ragged"
  end,
})
