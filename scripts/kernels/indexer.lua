-- The indexer of DeepSeek sparse attention: scores a paged FP8 key cache, and gives the slots of each row's best k.
-- docs/selection.md gives the meaning of each name.
local selection = require("common/selection")

local PAGE_SIZE, KEY_BYTES, PAGE_BYTES = 64, 128, 8448

local rows = dim.bucket("rows", { min = 0, max = 1 << 17, edges = selection.row_edges })
local width = dim.bucket("width", { min = 0, max = selection.MOST_LENGTH // PAGE_SIZE, edges = { 32, 128 } })
local k = dim.fixed("k", { default = 2048, max = selection.MOST_K })
local pages = dim.free("pages", { default = 49152, max = 1 << 25 })
local heads = dim.choice("heads", { 64, 32 })

local function constants(s, v)
  local c = selection.constants(s.k, false, v)
  c.warpgroups = target.arch == "sm_90a" -- never a parameter, since the two kinds of multiply round differently
  c.score_blocks = v.blocks * target.sm_count
  c.score_smem_bytes = s.heads * KEY_BYTES + v.stages * PAGE_BYTES
  return c
end

-- INDEXER_INPUTS of templates/indexer/shape.cuh, then the rest.
local function inputs(s, ...)
  return { "q", "cache", s.cache_page, "weights", "lengths", "table", s.table_row, s.pages, s.rows, s.width, ... }
end

-- 1 if a row can need scoring, and otherwise 0.
local function may_score(s)
  return min(1, s.rows * max(0, s.width - (s.scores and 0 or s.k // PAGE_SIZE)))
end

local function plan(s, v)
  local c = constants(s, v)
  local scores = s.scores and "scores" or workspace(may_score(s) * s.rows * s.width * (4 * PAGE_SIZE))
  return {
    launch("indexer_score", {
      grid = may_score(s) * c.score_blocks,
      block = 128,
      smem_bytes = c.score_smem_bytes,
      dependent = true,
      args = inputs(s, scores),
    }),
    selection.launch("indexer_select", s.rows, v, c, inputs(s, scores, "indices")),
  }
end

local function prune(s, v, bounds)
  local c, length = constants(s, v), bounds.width.max * PAGE_SIZE
  if length <= s.k and not s.scores then
    local differs = v.stages ~= 2 or v.blocks ~= 4 or v.evict ~= "first" or v.handover ~= "early"
    return (differs or v.items ~= 8 or v.cluster > 1 or v.bins ~= 1024) and "no row of this key is scored" or nil
  elseif v.evict ~= "first" and target.sm >= 100 then
    return "it is the same code as another variant"
  elseif v.blocks * (c.score_smem_bytes + 1024) > target.smem_bytes + 1024 then
    return "the scoring blocks would not all run at once"
  end
  return selection.prune(bounds.rows.max, length, v)
end

-- In the order of Kind in templates/indexer/support.cu.
local profiles, hostile = {}, {}
for kind, name in ipairs({ "full", "ragged", "short", "lengths", "zeros", "one_page", "signs", "missing" }) do
  local function generate(s)
    local cache = { "cache", s.cache_page, s.pages, kind - 1 }
    local args = { "q", "weights", "lengths", "table", s.table_row, s.pages, s.rows, s.width, s.rotation, kind - 1 }
    return {
      launch("make_cache", { grid = 4096 * (1 - min(1, s.rotation)), block = 256, args = cache }),
      launch("make_rows", { grid = s.rows, block = 256, args = args }),
    }
  end
  table.insert(kind <= 3 and profiles or hostile, { name, generate })
end

return kernel({
  name = "indexer",
  template = "indexer/indexer.cu",
  support = "indexer/support.cu",
  shape = { rows, width, k, pages, heads },

  args = {
    input("q", e4m3, { rows, heads, KEY_BYTES }),
    input("cache", u8, { pages, PAGE_BYTES }, { strides = { "cache_page" }, shared = true }),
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

  space = selection.space(
    { "stages", { 2, 1, 3, 4 } }, -- pages that a scoring block has in flight
    { "blocks", { 4, 3, 5 } }, -- scoring blocks for each multiprocessor
    { "evict", { "first", "normal" } }, -- the keys' priority in L2, before sm_100
    { "handover", { "early", "late" } } -- when the selecting kernel may start
  ),
  default = function(s, bounds)
    local variant = selection.default(bounds.rows.max, bounds.width.max * PAGE_SIZE)
    if bounds.width.max * PAGE_SIZE > s.k and bounds.rows.max * bounds.width.max > 32 * target.sm_count then
      variant.handover, variant.overlap = "late", "late"
    end
    return variant
  end,
  decline = function(_, v)
    return selection.decline(v)
  end,
  prune = prune,
  constants = constants,
  plan = plan,

  reference = function(s)
    local scores = s.scores and "scores" or workspace(s.rows * s.width * (4 * PAGE_SIZE))
    return {
      launch("score_reference", { grid = { s.rows, s.width }, block = PAGE_SIZE, args = inputs(s, scores) }),
      launch("select_reference", { grid = s.rows, block = 1024, args = inputs(s, scores, "indices") }),
    }
  end,
  compare = function()
    return { indices = "set" }
  end,
  repeatable = true,
  profiles = profiles,
  hostile = hostile,
  advise = function(pattern) -- of a page table, which some engines pad by repeating a page
    local used, pages_in_k = pattern.valid - pattern.slots.repeats, 2048 // PAGE_SIZE
    if used >= 0.9 * pattern.rows * pattern.width then
      return "full"
    end
    local has_one_long_row = pattern.width > pages_in_k and used <= pattern.width + (pattern.rows - 1) * pages_in_k
    return has_one_long_row and "short" or "ragged"
  end,
  cost = function(s, valid)
    local scored = (s.width * PAGE_SIZE > s.k or s.scores) and valid.table or 0
    return {
      bytes = scored * PAGE_BYTES + s.rows * (4 * s.k + 4 * s.width + (scored > 0 and s.heads * (KEY_BYTES + 4) or 0)),
      flops = 2.0 * scored * PAGE_SIZE * s.heads * KEY_BYTES,
    }
  end,
})
