-- What the kernels topk and topk_indices share: all but their dimensions and arguments.
local selection = require("common/selection")

local topk = {}

function topk.rows()
  return dim.bucket("rows", { min = 0, max = 1 << 26, edges = selection.row_edges })
end

function topk.cols()
  return dim.bucket("cols", { min = 0, max = selection.MOST_LENGTH, edges = { 2048 } })
end

-- In the order of Kind in templates/topk/support.cu. `ragged` is normal scores, with lengths from a sixteenth of the
-- width up. The other profiles have full rows, and `outliers` is `clustered` with one score in 256 far away.
local PROFILES = { "normal", "ragged", "clustered", "equal", "outliers" }
local HOSTILE = { "two_values", "ties", "special", "masked", "ascending", "nested", "any_bits", "lengths" }

local function add_generators(spec, inputs)
  local function generator(kind, name)
    return function(s)
      assert(s.lengths or name ~= "ragged", "ragged rows need lengths=true in the shape")
      return { launch("make_scores", { grid = s.rows, block = 1024, args = inputs(s, kind - 1) }) }
    end
  end
  spec.profiles, spec.hostile = {}, {}
  for kind, name in ipairs(PROFILES) do
    table.insert(spec.profiles, { name, generator(kind, name) })
    if kind > 2 then
      table.insert(spec.hostile, { "all_" .. name, generator(kind, name) })
    end
  end
  for i, name in ipairs(HOSTILE) do
    table.insert(spec.hostile, { name, generator(#PROFILES + i, name) })
  end
end

-- Fills in the rest of a kernel's table. With `is_k_fixed`, k is compiled in, and there are values and no starts.
function topk.complete(spec, is_k_fixed)
  local function has_values(s)
    return is_k_fixed or s.values
  end
  local function inputs(s, ...)
    return { "scores", s.scores_row, s.cols, "lengths", is_k_fixed and wide(0) or "starts", s.k, ... }
  end

  spec.template, spec.support = "topk/topk.cu", "topk/support.cu"
  spec.space = selection.space()
  spec.borrow = false -- a winner is fitted to its rows and their length, so a neighbour's may lose to the default
  spec.repeatable = true
  add_generators(spec, inputs)

  function spec.default(s, bounds)
    local variant = selection.default(bounds.rows.max, bounds.cols.max, s.lengths)
    if s.lengths and variant.cluster > 1 and bounds.cols.max > 32768 * variant.cluster then
      variant.items = 16 -- a full row takes several chunks anyway, and short ones gain
    end
    return variant
  end
  function spec.advise(pattern) -- of the rows' lengths
    return pattern.slots.min >= 0.9 * pattern.slots.max and "normal" or "ragged"
  end
  function spec.decline(_, v)
    return selection.decline(v)
  end
  function spec.prune(_, v, bounds)
    return selection.prune(bounds.rows.max, bounds.cols.max, v)
  end
  function spec.constants(s, v)
    local most_k = is_k_fixed and s.k or selection.MOST_K
    local c = selection.constants(most_k, s.sorted, v)
    c.most_k, c.is_k_fixed, c.values, c.starts = most_k, is_k_fixed, has_values(s), not is_k_fixed and s.starts
    c.scores = ({ f32 = "FloatScores", bf16 = "BFloat16Scores", f16 = "Float16Scores" })[s.dtype]
    return c
  end
  function spec.plan(s, v)
    return { selection.launch("topk", s.rows, v, spec.constants(s, v), inputs(s, "values", "indices")) }
  end
  function spec.reference(s)
    return { launch("topk_reference", { grid = s.rows, block = 1024, args = inputs(s, "values", "indices") }) }
  end
  function spec.compare(s)
    if s.sorted or not has_values(s) then
      return { indices = s.sorted and "exact" or "set", values = has_values(s) and "exact" or nil }
    end
    local args = inputs(s, "values", "indices", expected("indices"), faults())
    return { indices = "set", values = { launch("check_values", { grid = s.rows, block = 256, args = args }) } }
  end
  return spec
end

return topk
