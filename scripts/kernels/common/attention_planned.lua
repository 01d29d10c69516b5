-- The sizes, launches and rules of templates/sparse_attention/planned/. `g` and `p` are as in
-- common/attention_variants.lua.
local join = require("common/lists").join
local LATENT = require("common/caches").LATENT

local MOST_ENTRIES = 16384 -- that one block of the planning kernel reads: 16 for each of 1024 threads
local MOST_UNITED = 8
local UNITED_ROWS = 64
local HANDED_SIDE_BYTES = 64 * LATENT + 512 -- see wgmma/relay.cuh
local PARTING_TOKENS = 3 -- for each multiprocessor: fewer could not fill the GPU with a block each

local planned = {}

planned.COST_KEYS = 300 -- that a multiprocessor could take in the time that planning and merging add

planned.parameters = {
  -- Blocks for each multiprocessor.
  { "residents", { 1, 2 }, only = { "schedule", "balanced" } },
  -- Neighbouring tokens whose slots are gathered together.
  { "unite", { 2, 3, 4, 5, 6, 8 }, only = { "schedule", "united" } },
}

local function warps_to_read(p, united, each)
  return united * (cdiv(p.topk, 32 * each) + cdiv(p.extra_topk, 32 * each))
end

-- The most tokens that can share a list: 0 if one row is too wide to plan.
function planned.most_united(p)
  local united = min(MOST_UNITED, max(1, UNITED_ROWS // p.heads))
  while united > 0 and (united == 7 or warps_to_read(p, united, MOST_ENTRIES // 1024) > 32) do
    united = united - 1
  end
  return united
end

-- Sets g's `tiles`, which a block stages at a time, and what the three kernels must agree on.
function planned.complete(g, p, v, most_tiles)
  local each, table_bits = 4, 9
  while warps_to_read(p, g.united, each) > 32 do
    each = each + 1
  end
  while g.united > 1 and 1 << table_bits < g.united * (p.topk + p.extra_topk) do
    table_bits = table_bits + 1
  end
  g.list_tiles = cdiv(g.united * p.topk, v.tile) + cdiv(g.united * p.extra_topk, v.tile)
  g.tiles = min(g.list_tiles, min(most_tiles, 2048 // v.tile))
  g.runs = max(1, g.residents * target.sm_count // g.groups)
  g.plan_warps, g.plan_bytes = warps_to_read(p, g.united, each), (g.united > 1 and 8 << table_bits or 16) + 128 + 256

  local code = g.code
  code.LIST_TILES, code.RUNS = g.list_tiles, g.runs
  code.PLAN_EACH, code.PLAN_WARPS, code.PLAN_BYTES, code.TABLE_BITS = each, g.plan_warps, g.plan_bytes, table_bits
  code.MERGE_DEPTH = v.merge_depth
  code.PLAN_BLOCKS = each <= 8 and 2 or 1
end

function planned.launches(g, p, v, passed)
  local tokens, rows = passed.tokens, g.united * p.heads
  local lists, has_work = cdiv(tokens, g.united), min(1, tokens)
  local entries = wide(lists) * (g.list_tiles * v.tile)
  local relays, blocks = g.code.RELAYS, g.runs * g.groups
  local values = workspace(relays and blocks * 2 * HANDED_SIDE_BYTES or 2 * g.runs * rows * 2 * LATENT)
  local logs = relays and wide(0) or workspace(2 * g.runs * rows * (p.max_logits and 8 or 4))
  local shared = { slots = workspace(4 * entries), sizes = workspace(4 * lists) }
  shared[relays and "handed" or "cuts"] = workspace(8 * blocks)
  local may_part = g.apart and min(1, tokens // (PARTING_TOKENS * target.sm_count)) or 0
  shared.owners = g.united > 1 and workspace(entries) or nil
  local launches = {
    launch("sparse_attention_plan", {
      grid = lists,
      block = 32 * g.plan_warps,
      smem_bytes = g.plan_bytes,
      dependent = true,
      args = join(passed.inputs, { tokens, may_part, shared }),
    }),
    launch("sparse_attention", {
      grid = has_work * blocks,
      block = g.threads,
      cluster = g.cluster,
      smem_bytes = g.reserved_bytes,
      dependent = true,
      args = join(passed.inputs, passed.outputs, { values, logs, tokens, shared }),
    }),
  }
  if not relays then
    launches[#launches + 1] = launch("sparse_attention_merge", {
      grid = { has_work * cdiv(rows * 8 * v.merge_depth, g.merge_threads), g.runs },
      block = g.merge_threads,
      dependent = true,
      args = join({ values, logs }, passed.outputs, passed.steps or {}, { "sink", tokens, shared.cuts }),
    })
  end
  if g.apart then
    launches[#launches + 1] = launch("sparse_attention_apart", {
      grid = may_part * tokens * g.apart.groups,
      block = g.apart.threads,
      smem_bytes = g.apart.reserved_bytes,
      dependent = true,
      args = join(passed.inputs, passed.outputs, { tokens, shared.sizes }),
    })
  end
  return launches
end

function planned.decline(g, p, v)
  if planned.most_united(p) == 0 then
    return ("a row of over %d indices cannot be planned"):format(MOST_ENTRIES)
  elseif g.united > planned.most_united(p) then
    return ("united tokens have at most %d heads and %d indices between them"):format(UNITED_ROWS, MOST_ENTRIES)
  elseif g.united > 1 and v.family ~= "wgmma" then
    return "only wgmma unites tokens"
  end
end

-- Whether planning could pay at all, for so many tokens times groups of heads.
function planned.pays(p, items)
  return items * p.width >= 2 * planned.COST_KEYS * target.sm_count
end

function planned.prune(g, p, v, tokens)
  if not planned.pays(p, tokens * g.groups) then
    return "there is too little work to pay for planning"
  elseif g.united > 1 and tokens < g.united then
    return "there are fewer tokens than that"
  elseif g.united > 1 and g.united < planned.most_united(p) and tokens >= PARTING_TOKENS * target.sm_count then
    return "a prompt gains most from the most tokens"
  elseif v.merge_depth ~= 4 or (v.overlap ~= "eager" and target.sm >= 90) then
    return "it would gain nothing over the default's"
  elseif g.residents * g.reserved_bytes > target.smem_bytes then
    return "that many blocks do not fit on a multiprocessor"
  end
end

-- Whether it is sure to pay where the work divides badly. With very many items, the work evens out by itself.
function planned.suits(p, items)
  local each = items / target.sm_count
  return planned.most_united(p) > 0 and each * p.width > 1024 and each < 8
end

function planned.default(p, family, schedule, residents)
  local variant = { family = family, schedule = schedule, splits = 1, merge_depth = 4, overlap = "eager" }
  if schedule == "united" then
    variant.unite = max(2, planned.most_united(p))
  else
    variant.residents = residents
  end
  return variant
end

return planned
