-- Sparse attention over either kind of cache. docs/sparse-attention.md gives the meaning of each name.
local families = { mma = require("common/attention_mma"), wgmma = require("common/attention_wgmma") }
local tuning_inputs = require("common/attention_inputs")

local LATENT, MOST_TILES = 512, 64

-- Buckets are narrow where the best split count changes quickly, and the GPU's blocks divide badly among tokens.
local edges = { 1, 2, 3, 4, 6, 8, 12, 16, 18, 22, 26, 32, 33, 44, 52, 64, 66, 88, 104, 128, 132, 176, 208, 256 }

local attention = {
  tokens = dim.bucket("tokens", { min = 0, max = 1 << 20, edges = edges }),
  heads = dim.fixed("heads", { default = 16, max = 128 }),
  topk = dim.fixed("topk", { default = 2048, max = 65536 }),
  pages = dim.free("pages", { default = 8462 }),
  page_size = dim.choice("page_size", { 64, 1, 16, 32, 128, 256 }),
}

local space = {
  { "family", { "mma", "wgmma" } },
  { "splits", { 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16, 22, 32, 43, 64, 128 }, range = { 1, 128 } },
  { "stages", { 2, 1, 3, 4, 5 } }, -- tiles in flight
  { "tile", { 32, 16, 64 } }, -- keys
  { "evict", { "first", "normal" } }, -- the keys' priority in L2
  { "deal", { "interleaved", "blocked" } }, -- how a row's chunks go to the splits
  { "merge", { "kernel", "cluster" } },
  { "merge_depth", { 8, 4 } }, -- splits that one thread of the merge kernel reads
  { "merge_blocks", { 16, 1, 2, 4 } }, -- the most of that kernel's blocks on one multiprocessor
  { "merge_reads", { "eager", "lazy" } }, -- every split's values at once, or only after seeing that it has any
  { "overlap", { "early", "late", "eager" } }, -- when the next kernel may start
}
for name, family in pairs(families) do
  for _, parameter in ipairs(family.parameters) do
    table.insert(space, { parameter[1], parameter[2], only = { "family", name } })
  end
end

local function power_of_two_below(n)
  local power = 1
  while 2 * power <= n do
    power = 2 * power
  end
  return power
end

-- Shared memory that goes unused, but keeps more than `blocks` from piling up on a multiprocessor that was idle.
local function bytes_to_allow(blocks)
  return blocks < 16 and target.smem_bytes // (blocks + 1) + 1024 or 0
end

-- What the plan, the template and the rules below must agree on.
local function geometry(fp8, s, v)
  local family = families[v.family]
  local g = { fp8 = fp8, element = s.dtype == bf16 and "BFloat16" or "Float16", chunks = cdiv(s.topk, 16) }
  g.group_heads, g.groups = family.group_heads, cdiv(s.heads, family.group_heads)
  g.split_keys = 16 * cdiv(g.chunks, v.splits)
  g.tiles = cdiv(g.split_keys, v.tile)
  g.merge = v.splits == 1 and "none" or v.merge
  g.needs_mask = not s.full or s.lengths or v.splits * g.tiles * v.tile ~= s.topk

  local slot_bytes = (4 * 32 + 4) * cdiv(g.tiles * v.tile, 32) + 8
  g.smem_bytes = 16 * cdiv(family.complete(g, s, v) + slot_bytes, 16)
  g.reserved_bytes = max(g.smem_bytes, bytes_to_allow(g.most_blocks or 16))
  if g.merge == "cluster" then
    g.merge_lanes = power_of_two_below(g.cluster_lanes or 1)
  else
    g.merge_lanes = min(16, power_of_two_below(2 * cdiv(v.splits, v.merge_depth) - 1))
  end
  g.merge_threads = g.merge_lanes > 1 and 128 or 64
  return g
end

local function plan(g, s, v, inputs)
  local partials = g.merge == "kernel" and s.heads * v.splits -- for each token
  local values = partials and workspace(s.tokens * (partials * 2 * LATENT)) or wide(0)
  local logs = partials and workspace(s.tokens * (partials * 4)) or wide(0)
  local attend = launch("sparse_attention", {
    grid = families[v.family].blocks(g, s.tokens * (g.groups * v.splits)),
    block = g.threads,
    cluster = g.cluster,
    smem_bytes = g.reserved_bytes,
    dependent = true,
    args = inputs(s, "out", "lse", values, logs, s.tokens),
  })
  local merge = partials
    and launch("sparse_attention_merge", {
      grid = s.tokens * (s.heads * 64 * g.merge_lanes // g.merge_threads),
      block = g.merge_threads,
      smem_bytes = bytes_to_allow(v.merge_blocks),
      dependent = true,
      args = { values, logs, "out", "lse" },
    })
  return { attend, merge or nil }
end

local function decline(g, s, v)
  local too_long = g.tiles > MOST_TILES and ("a split may have at most %d tiles"):format(MOST_TILES)
  return families[v.family].decline(g, s, v) or too_long
end

-- Variants that are right, but that a search need not try.
local function prune(g, s, v, tokens)
  local blocks = tokens * g.groups * v.splits
  local too_many = blocks > 4.5 * target.sm_count and v.splits >= 2 * cdiv(s.topk, MOST_TILES * v.tile)
  if too_many or (v.splits > 1 and cdiv(g.chunks, v.splits - 1) == cdiv(g.chunks, v.splits)) then
    return "fewer splits would do the same work"
  elseif blocks < 0.4 * target.sm_count and v.splits < min(8, g.chunks) then
    return "a long row would leave most of the GPU idle"
  elseif
    (v.splits == 1 and v.merge ~= "kernel")
    or ((v.splits == 1 or g.split_keys == 16) and v.deal ~= "interleaved")
    or ((g.merge ~= "kernel" or v.splits <= 4) and v.merge_depth ~= 8)
    or (g.merge ~= "kernel" and (v.merge_blocks ~= 16 or v.merge_reads ~= "eager"))
    or (target.sm < 90 and v.overlap ~= "early")
  then
    return "it is the same code as another variant"
  end
  return families[v.family].prune(g, s, v, tokens)
end

-- Enough splits to fill the multiprocessors once. Very many tokens are taken for a prefill, whose rows share slots.
local function default(fp8, s, tokens, given)
  local has_many_heads = s.heads > 16 and tokens * s.heads > 128
  local name = given.family or (target.arch == "sm_90a" and has_many_heads and "wgmma" or "mma")
  local family, chunks = families[name], cdiv(s.topk, 16)
  local groups = cdiv(s.heads, family.group_heads)
  local room = family.residents(fp8, tokens * groups) * target.sm_count // (tokens * groups)
  local split_chunks = min(cdiv(chunks, max(1, min(min(64, chunks), room))), 128)
  local variant = { family = name, splits = cdiv(chunks, split_chunks) }
  local is_prefill = tokens > 512
  variant.evict = (is_prefill or groups > 1) and "normal" or "first"
  variant.merge = variant.splits == 2 and target.sm >= 90 and room > 0 and "cluster" or "kernel"
  variant.merge_blocks = variant.splits > 1 and variant.merge == "kernel" and 4 or 16
  family.default(variant, fp8, split_chunks, is_prefill, tokens * groups, given)
  return variant
end

-- `cache` has the kernel's `name`; `fp8`; its `rope` and `dtype` dimensions; `key_bytes(s)`; the `args` that hold
-- queries and keys; and `pass(s)`, which orders those as ATTENTION_INPUTS in templates/sparse_attention/shape.cuh does.
function attention.kernel(cache)
  local tokens, heads, topk, fp8 = attention.tokens, attention.heads, attention.topk, cache.fp8
  local log_base = dim.choice("log_base", { "2", "e" })
  local full = dim.choice("full", { false, true }) -- the caller's promise that every index is inside the cache

  local function inputs(s, ...)
    local args = cache.pass(s)
    local rest = { tuning_inputs.slots(s), "indices", s.indices_token, "lengths", "sink", "sm_scale", ... }
    return table.move(rest, 1, #rest, #args + 1, args)
  end

  local args = {
    input("indices", i32, { tokens, topk }, {
      strides = { "indices_token" },
      align = 4,
      steers = true,
      points_into = { attention.pages, attention.page_size },
    }),
    scalar("sm_scale", f32, { example = 0.1352337788608801 }),
    output("out", cache.dtype, { tokens, heads, LATENT }),
    output("lse", f32, { tokens, heads }, { align = 4 }),
    input("lengths", i32, { tokens }, { optional = true, align = 4, steers = true }),
    input("sink", f32, { heads }, { optional = true, align = 4 }),
  }

  return kernel({
    name = cache.name,
    template = "sparse_attention/attention.cu",
    support = "sparse_attention/support.cu",
    shape = { tokens, heads, topk, attention.pages, attention.page_size, cache.rope, cache.dtype, log_base, full },
    args = table.move(args, 1, #args, #cache.args + 1, cache.args),

    space = space,
    default = function(s, bounds, given)
      return default(fp8, s, bounds.tokens.max, given)
    end,
    decline = function(s, v)
      return decline(geometry(fp8, s, v), s, v)
    end,
    prune = function(s, v, bounds)
      return prune(geometry(fp8, s, v), s, v, bounds.tokens.max)
    end,
    constants = function(s, v)
      return geometry(fp8, s, v)
    end,
    plan = function(s, v)
      return plan(geometry(fp8, s, v), s, v, inputs)
    end,

    reference = function(s)
      local grid = { s.tokens, cdiv(s.heads, 8) }
      return { launch("sparse_attention_reference", { grid = grid, block = 256, args = inputs(s, "out", "lse") }) }
    end,
    tolerance = { out = { row = 6e-3 }, lse = { abs = 1e-3, rel = 1e-5 } },
    repeatable = true,
    profiles = tuning_inputs.profiles(fp8, inputs),
    hostile = tuning_inputs.hostile(fp8, inputs),

    probe = function(s)
      local grid, passed = cdiv(s.tokens * cdiv(s.topk, 2), 8), inputs(s, s.tokens, workspace(4))
      return { launch("read_slots", { grid = grid, block = 256, dependent = true, args = passed }) }
    end,
    cost = function(s, valid)
      local width, rows = LATENT + s.rope, s.tokens * s.heads
      return {
        bytes = cache.key_bytes(s) * valid.indices + 4 * s.tokens * s.topk + (2 * width + 2 * LATENT + 4) * rows,
        flops = 2.0 * valid.indices * s.heads * (width + LATENT),
      }
    end,
  })
end

return attention
