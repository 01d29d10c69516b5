-- What the indexer's kernels share: parameters, plans, and the tuner's inputs. docs/indexer.md gives the meaning.
--
-- A kernel's *layout* says where its keys are:
--
--   form(s)             what is compiled in
--   inputs(s)           what is passed
--   lengths(s, bounds)  the least and the most room for a row's positions, in the key's bucket
--   has_tiles           whether it has the parameters tiles and warpgroups
--   lacks               the set of hostile cases that make no sense for it
local selection = require("common/selection")

local indexer = { KEY_BYTES = 128, SLOT_BYTES = 132, MOST_ROWS = 1 << 17 }

local WORKSPACE_BYTES = 256 << 20
local FEW_ROWS = 512 -- every scoring block can afford to look at so many
local RING_SCORES = (WORKSPACE_BYTES - (5 << 20)) // 4 -- the rest holds the schedule of MOST_ROWS
local CHUNK = 2048 -- the most positions in a task of a stream
local NULL = wide(0)

-- Later buckets are all streamed, and so differ little.
indexer.row_edges = table.move(selection.row_edges, 1, #selection.row_edges, 1, {})
table.insert(indexer.row_edges, FEW_ROWS)
table.insert(indexer.row_edges, 4096)

-- The value, unless it is above `most`: then this divides by zero, which refuses the launch.
function indexer.at_most(value, most)
  return value // (1 - min(1, max(0, value - most)))
end

-- The first is the default.
function indexer.page_size()
  local sizes = { 64 }
  for size = 32, 256, 16 do
    sizes[#sizes + 1] = size ~= 64 and size or nil
  end
  return dim.choice("page_size", sizes)
end

-- A warp reads 16 keys for each tile, all from one page.
local function most_tiles(form)
  return form.page_size % 32 == 0 and 2 or 1
end

local function scorer_bytes(heads, queries, keys)
  return (heads * queries + keys) * indexer.SLOT_BYTES
end

local function constants(layout, s, v)
  local form = layout.form(s)
  local most_k = form.fixed_k or selection.MOST_K
  local c = selection.constants(most_k, false, v)
  local flags = { form.has_sources, form.fixed_k or 0, form.positions or false, s.scores, form.values or false }
  for i, flag in ipairs(flags) do
    flags[i] = tostring(flag)
  end
  c.most_k, c.batch = most_k, ("%d, %d, %s"):format(s.heads, form.page_size, table.concat(flags, ", "))
  c.use_wgmma = target.arch == "sm_90a"

  local queries, tiles = form.has_sources and 256 // s.heads or 1, layout.has_tiles and v.tiles or 1
  local warpgroups = layout.has_tiles and v.warpgroups or 1
  c.share = { queries = queries, tiles = tiles, warpgroups = warpgroups, blocks = v.blocks * target.sm_count }
  c.share.smem_bytes = scorer_bytes(s.heads, queries, 64 * tiles * warpgroups * v.stages)

  queries = form.has_sources and c.use_wgmma and min(2 * queries, 16) or queries
  local choosing = selection.constants(most_k, false, { threads = 256, cluster = 1, bins = v.bins }).select_smem_bytes
  c.stream = { queries = queries, blocks = 2 * target.sm_count, chunk = CHUNK }
  c.stream.tiles = most_tiles(form)
  c.stream.smem_bytes = max(scorer_bytes(s.heads, queries, 128 * c.stream.tiles), choosing)
  return c
end

-- INDEXER_INPUTS of templates/indexer/batch.cuh, then the rest.
local function arguments(s, given, ...)
  return {
    "q",
    "weights",
    given.lengths,
    given.sources or NULL,
    given.keys,
    given.page_bytes or NULL,
    given.scales or NULL,
    given.table or NULL,
    given.table_row or NULL,
    given.stored,
    given.table_rows or 0,
    s.rows,
    given.most_length,
    s.k,
    ...,
  }
end

-- The same, with INDEXER_OUTPUTS before the rest.
local function with_outputs(s, given, ...)
  return arguments(s, given, "indices", given.indices_row, given.values or NULL, ...)
end

local function plan(layout, s, v)
  local c, given = constants(layout, s, v), layout.inputs(s)
  local length = given.length
  -- Each of these is 0 or 1.
  local may_score = min(1, (s.scores or layout.form(s).values) and s.rows * length or s.rows * max(0, length - s.k))
  local too_large = s.scores and 0 or max(0, s.rows * length - WORKSPACE_BYTES // 4)
  local streams = min(may_score, max(0, s.rows - FEW_ROWS) + too_large)
  local shares = may_score - streams

  local capacity = min(RING_SCORES, (s.rows + 1) * c.stream.queries * (length + CHUNK))
  local scores = s.scores and "scores" or workspace(4 * max(shares * s.rows * length, streams * capacity))
  local windows = streams * cdiv(s.rows, 32) -- these sizes are those of templates/indexer/schedule.cuh
  local counts, schedule = workspace(16 * windows), workspace(streams * (1024 + 32 * s.rows))
  return {
    launch("indexer_score", {
      grid = shares * c.share.blocks,
      block = 128 * c.share.warpgroups,
      smem_bytes = c.share.smem_bytes,
      dependent = true,
      args = arguments(s, given, scores),
    }),
    selection.launch("indexer_select", (1 - streams) * s.rows, v, c, with_outputs(s, given, scores)),
    launch("indexer_count", {
      grid = streams * cdiv(s.rows, 8),
      block = 256,
      dependent = true,
      args = with_outputs(s, given, counts),
    }),
    launch("indexer_list", {
      grid = windows,
      block = 32,
      dependent = true,
      args = arguments(s, given, counts, capacity, schedule),
    }),
    launch("indexer_stream", {
      grid = streams * c.stream.blocks,
      block = 256,
      smem_bytes = c.stream.smem_bytes,
      dependent = true,
      args = with_outputs(s, given, schedule, scores),
    }),
  }
end

local function always_streams(layout, s, bounds)
  local least_length = layout.lengths(s, bounds)
  return bounds.rows.min > FEW_ROWS or (not s.scores and bounds.rows.min * least_length > WORKSPACE_BYTES // 4)
end

local function default(layout, s, bounds)
  local form, _, length = layout.form(s), layout.lengths(s, bounds)
  local variant = selection.default(bounds.rows.max, length, true)
  variant.stages, variant.blocks, variant.evict = 2, 4, "first"
  -- Letting the next kernel start early gains at most 2%, and on these it can cost a quarter.
  if length <= 2048 or (length > 8192 and (s.heads < 64 or bounds.rows.max > 32)) then
    variant.overlap = "late"
  end
  if length <= 2048 or (length > 8192 and bounds.rows.max > 66) then
    variant.handover = "early"
  else
    variant.handover = (length > 8192 or bounds.rows.max <= 16) and "ahead" or "late"
  end
  if layout.has_tiles then
    variant.tiles, variant.warpgroups = 1, 1
  end
  -- The more rows there are, the likelier it is that they share keys, and that multiplying sets the pace.
  if form.has_sources and bounds.rows.max > 16 then
    variant.tiles = most_tiles(form)
    variant.stages = 2 // variant.tiles
    variant.evict = bounds.rows.max > (length > 65536 and 66 or 132) and "normal" or "first"
    if bounds.rows.max > 66 then
      variant.warpgroups, variant.blocks = 2, 2
    end
  end
  if length > 2048 and always_streams(layout, s, bounds) then
    variant.items = 32
  end
  return variant
end

local function prune(layout, s, v, bounds)
  local c, form, _, length = constants(layout, s, v), layout.form(s), layout.lengths(s, bounds)
  local usual = default(layout, s, bounds)
  local function any_unusual(names)
    for _, name in ipairs(names) do
      if usual[name] ~= nil and v[name] ~= usual[name] then
        return true
      end
    end
  end
  local scoring_is_unusual = any_unusual({ "stages", "blocks", "evict", "handover", "tiles", "warpgroups" })
  local warpgroups = v.blocks * c.share.warpgroups -- on a multiprocessor

  if form.fixed_k and length <= form.fixed_k and not s.scores then
    local differs = scoring_is_unusual or v.items ~= 8 or v.cluster > 1 or v.bins ~= 1024
    return differs and "no row of this key is scored" or nil
  elseif length > 2048 and always_streams(layout, s, bounds) then
    local differs = scoring_is_unusual or any_unusual({ "threads", "cluster", "overlap" })
    return differs and "a stream has no use for it" or nil
  elseif warpgroups < 2 then
    return "too few keys would be in flight"
  elseif v.blocks * (c.share.smem_bytes + 1024) > target.smem_bytes + 1024 or warpgroups * c.share.tiles > 8 then
    return scoring_is_unusual and "the scoring blocks would not all run at once" or nil
  end
  return selection.prune(bounds.rows.max, length, v)
end

-- In the order of Kind in templates/indexer/inputs.cuh. `full` has requests as long as the table, and `ragged` from a
-- sixteenth of it up. `short` has one full request, and others no longer than k. Queries and keys are small whole
-- numbers, whose sums are exact in any order, so that the chosen sets can be compared exactly.
local KINDS = { "full", "ragged", "short", "lengths", "zeros", "one_page", "signs", "missing", "ascending", "mixed" }
local PROFILES = 3

local function add_generators(spec, layout)
  spec.profiles, spec.hostile = {}, {}
  for kind, name in ipairs(KINDS) do
    local function generate(s)
      local given = layout.inputs(s)
      local args = arguments(s, given, s.rotation, kind - 1)
      return {
        launch("make_keys", { grid = 4096 * (1 - min(1, s.rotation)), block = 256, args = args }),
        launch("make_table", { grid = given.table_rows or 0, block = 256, args = args }),
        launch("make_rows", { grid = s.rows, block = 256, args = args }),
      }
    end
    if not layout.lacks[name] then
      table.insert(kind <= PROFILES and spec.profiles or spec.hostile, { name, generate })
    end
  end
end

local function add_checks(spec, layout)
  local function plain_launch(name, s, grid, last)
    local query_bytes = 4 * s.heads * (indexer.KEY_BYTES + 1)
    local args = with_outputs(s, layout.inputs(s), last)
    return { launch(name, { grid = grid, block = 512, smem_bytes = query_bytes, args = args }) }
  end
  function spec.reference(s)
    local blocks = min(s.rows, 2 * target.sm_count)
    local scores = s.scores and "scores" or workspace(4 * blocks * layout.inputs(s).length)
    return plain_launch("indexer_reference", s, blocks, scores)
  end
  function spec.compare(s)
    local values = layout.form(s).values and plain_launch("check_values", s, s.rows, faults())
    return { indices = "set", values = values or nil }
  end
  spec.borrow = false -- a winner is fitted to its rows and their length, so a neighbour's may lose to the default
  spec.repeatable = true
end

-- Completes a `spec` that has the kernel's name, shape, arguments and cost.
function indexer.kernel(spec, layout)
  local function with_layout(action)
    return function(...)
      return action(layout, ...)
    end
  end
  spec.template, spec.support = "indexer/indexer.cu", "indexer/support.cu"
  -- Top-k's parameters, and these. A streamed batch uses only `items` and `bins`.
  spec.space = selection.space(
    { "stages", { 2, 1, 3, 4 } }, -- steps of keys that a scoring block has in flight
    { "blocks", { 4, 3, 5, 2, 1 } }, -- scoring blocks for each multiprocessor
    { "evict", { "first", "normal" } }, -- the keys' priority in L2: `normal` suits keys that several blocks read
    -- When the selecting kernel may start. `ahead` is `early`, and it then reads its row's length without waiting.
    { "handover", { "early", "late", "ahead" } }
  )
  if layout.has_tiles then
    table.insert(spec.space, { "tiles", { 2, 1 } }) -- of 64 keys, in a step
    table.insert(spec.space, { "warpgroups", { 1, 2 } }) -- in a scoring block, with one copy of the queries
  end
  spec.default, spec.prune = with_layout(default), with_layout(prune)
  spec.constants, spec.plan = with_layout(constants), with_layout(plan)
  function spec.decline(s, v, bounds)
    if select(2, layout.lengths(s, bounds)) > selection.MOST_LENGTH then
      return ("a table this wide could hold more than %d positions in a row"):format(selection.MOST_LENGTH)
    elseif layout.has_tiles and v.tiles > most_tiles(layout.form(s)) then
      return "a warp's keys would not lie in one page"
    end
    return selection.decline(v)
  end
  add_checks(spec, layout)
  add_generators(spec, layout)
  return kernel(spec)
end

-- The profile that suits a page table, which some engines pad by repeating a page. It takes pages to have 64 slots.
function indexer.advise(pattern)
  local used, pages_in_k = pattern.valid - pattern.slots.repeats, 2048 // 64
  if used >= 0.9 * pattern.rows * pattern.width then
    return "full"
  end
  local has_one_long_row = pattern.width > pages_in_k and used <= pattern.width + (pattern.rows - 1) * pages_in_k
  return has_one_long_row and "short" or "ragged"
end

-- `keys` are read once, and make `pairs` with queries.
function indexer.cost(s, keys, pairs)
  local query_bytes = keys > 0 and s.heads * indexer.SLOT_BYTES or 0
  return {
    bytes = keys * indexer.SLOT_BYTES + s.rows * (4 * s.k + query_bytes),
    flops = 2.0 * pairs * s.heads * indexer.KEY_BYTES,
  }
end

return indexer
