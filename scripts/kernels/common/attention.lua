-- Sparse attention over any cache. docs/sparse-attention.md gives the meaning of each name.
local caches = require("common/caches")
local join = require("common/lists").join
local planned = require("common/attention_planned")
local tuning_inputs = require("common/attention_inputs")
local variants = require("common/attention_variants")

local LATENT, LOG_TOLERANCE = caches.LATENT, { abs = 1e-3, rel = 1e-5 }
-- A sink some 87 nats above every key leaves a row at the edge of float32's range, which the kernels flush to zero.
local OUT_TOLERANCE = { row = 6e-3, abs = 1e-33 }

-- Buckets are narrow where the best split count changes quickly, and the GPU's blocks divide badly among tokens.
-- Many of them end where a split count stops fitting on 132 multiprocessors.
local edges = { 1, 2, 3, 4, 6, 8, 12, 16, 18, 22, 26, 32, 33, 44, 52, 64, 66, 88, 104, 128, 132, 176, 208, 256 }

local attention = {
  tokens = dim.bucket("tokens", { min = 0, max = 1 << 20, edges = edges }),
  heads = dim.fixed("heads", { default = 16, max = 128 }),
  topk = dim.fixed("topk", { default = 2048, max = 65536 }),
  pages = dim.free("pages", { default = 8462 }),
  log_base = dim.choice("log_base", { "2", "e" }),
  sm_scale = scalar("sm_scale", f32, { example = 0.1352337788608801 }),
}

-- A token's row is its first list, in whole chunks of 16, and then its extra one.
local function complete(p, s)
  p.heads, p.topk, p.lengths, p.sink = s.heads, s.topk, s.lengths, s.sink
  p.extra_format, p.extra_topk = p.extra_format or p.format, p.extra_topk or 0
  p.extra_start = 16 * cdiv(p.topk, 16)
  p.width = p.extra_topk > 0 and p.extra_start + p.extra_topk or p.topk
  p.chunks = cdiv(p.width, 16)
  p.key_vectors = (LATENT + p.rope) // 8
  p.is_packed = p.format ~= caches.plain
  -- An odd number of vectors keeps neighbouring tokens in different banks.
  p.staged_bytes = p.is_packed and 16 * (cdiv(max(p.format.slot_bytes, p.extra_format.slot_bytes), 16) | 1) or 0
  p.has_apart_bytes = (p.format.apart_bytes or p.extra_format.apart_bytes) ~= nil
  return p
end

-- The members of the templates' Shape.
local function shape_constants(p, s)
  return {
    HEADS = p.heads,
    ROPE = p.rope,
    KEY_VECTORS = p.key_vectors,
    TOPK = p.topk,
    EXTRA_START = p.extra_start,
    EXTRA_TOPK = p.extra_topk,
    ROW_WIDTH = p.width,
    PAGE_SIZE = p.page_size,
    IS_PACKED = p.is_packed,
    STAGED_VECTORS = p.staged_bytes // 16,
    HAS_APART_BYTES = p.has_apart_bytes,
    IS_GENERAL = p.is_general == true,
    FULL = p.full == true,
    HAS_LENGTHS = p.lengths,
    HAS_EXTRA_LENGTHS = p.extra_lengths == true,
    HAS_SINK = p.sink,
    HAS_MAX_LOGITS = p.max_logits == true,
    FLASH_MLA = p.flash_mla == true,
    NATURAL_LOG = s.log_base == "e" or p.flash_mla == true,
  }
end

local function plan(p, v, passed)
  local g, tokens = variants.geometry(p, v), passed.tokens
  if g.is_planned then
    return planned.launches(g, p, v, passed)
  end
  local partials = g.merge == "kernel" and p.heads * v.splits -- for each token
  local values = partials and workspace(tokens * (partials * 2 * LATENT)) or wide(0)
  local logs = partials and workspace(tokens * (partials * (p.max_logits and 8 or 4))) or wide(0)
  local attend = launch("sparse_attention", {
    grid = g.family.blocks(g, tokens * (g.groups * v.splits)),
    block = g.threads,
    cluster = g.cluster,
    smem_bytes = g.reserved_bytes,
    dependent = true,
    args = join(passed.inputs, passed.outputs, { values, logs, tokens }),
  })
  local merge = partials
    and launch("sparse_attention_merge", {
      grid = tokens * (p.heads * 64 * g.merge_lanes // g.merge_threads),
      block = g.merge_threads,
      smem_bytes = g.merge_bytes,
      dependent = true,
      args = join({ values, logs }, passed.outputs, passed.steps or {}, { p.sink and "sink" or nil }),
    })
  return { attend, merge or nil }
end

local function cost(p, tokens, valid)
  local keys, extra_keys = valid.indices, p.extra_topk > 0 and valid.extra_indices or 0
  local width, rows = LATENT + p.rope, tokens * p.heads
  local key_bytes = keys * (p.format.slot_bytes or 2 * width) + extra_keys * (p.extra_format.slot_bytes or 0)
  return {
    bytes = key_bytes + 4 * tokens * p.width + (2 * width + 2 * LATENT + 4) * rows,
    flops = 2.0 * (keys + extra_keys) * p.heads * (width + LATENT),
  }
end

-- `spec` has the kernel's `name`, `shape` and `args`, whether it `has_max_logits` among those, and two
-- functions of a shape:
--
--   problem   gives `format`, `dtype` and `rope`, and whichever apply of `extra_format`, `extra_topk`, `extra_lengths`,
--             `page_size` (if compiled in), `is_general`, `full`, `flash_mla`, `max_logits` and `batch_invariant`.
--             With `refusal`, no variant runs the shape.
--   passed    gives `tokens`, and the launch arguments `inputs`, `outputs` and perhaps `steps`
function attention.kernel(spec)
  local function problem(s)
    return complete(spec.problem(s), s)
  end

  return kernel({
    name = spec.name,
    template = "sparse_attention/attention.cu",
    support = "sparse_attention/support.cu",
    shape = spec.shape,
    args = spec.args,

    space = variants.space,
    default = function(s, bounds, given)
      return variants.default(problem(s), bounds.tokens, given)
    end,
    decline = function(s, v)
      local p = problem(s)
      return p.refusal or variants.decline(p, v)
    end,
    prune = function(s, v, bounds)
      return variants.prune(problem(s), v, bounds.tokens)
    end,
    constants = function(s, v)
      local p = problem(s)
      local g, element = variants.geometry(p, v), p.dtype == bf16 and "BFloat16" or "Float16"
      return {
        types = { Element = element, Format = p.format.type, ExtraFormat = p.extra_format.type },
        shape = shape_constants(p, s),
        families = { [v.family] = true, [g.apart and g.apart.name or v.family] = true },
        variants = { Variant = g.code, Apart = g.apart and g.apart.code },
        apart_family = g.apart and g.apart.name or false,
        is_general = p.is_general == true,
        merge = g.merge,
      }
    end,
    plan = function(s, v)
      return plan(problem(s), v, spec.passed(s))
    end,

    reference = function(s)
      local passed = spec.passed(s)
      local grid, args = { passed.tokens, cdiv(s.heads, 8) }, join(passed.inputs, passed.outputs)
      return { launch("sparse_attention_reference", { grid = grid, block = 256, args = args }) }
    end,
    tolerance = { out = OUT_TOLERANCE, lse = LOG_TOLERANCE, max_logits = spec.has_max_logits and LOG_TOLERANCE },
    repeatable = true,
    profiles = tuning_inputs.profiles(problem, spec.passed),
    hostile = tuning_inputs.hostile(spec.passed),

    probe = function(s)
      local passed = spec.passed(s)
      local grid = cdiv(passed.tokens * cdiv(problem(s).width, 2), 8)
      local args = join(passed.inputs, { passed.tokens, workspace(4) })
      return { launch("read_slots", { grid = grid, block = 256, dependent = true, args = args }) }
    end,
    cost = function(s, valid)
      return cost(problem(s), s.tokens, valid)
    end,
  })
end

-- How many of a cache's slots an index can name.
function attention.slots(pages, page_size)
  return wide(min(pages * page_size, 1 << 31))
end

return attention
