-- The kernels that take any page size, index width and layout at launch, as
-- templates/sparse_attention/general_parameters.cuh takes their arguments.
local attention = require("common/attention")
local caches = require("common/caches")
local join = require("common/lists").join

local LATENT = caches.LATENT

local tokens, heads = attention.tokens, attention.heads
local steps = dim.free("steps", { default = 1, max = 1 << 20 }) -- tokens in each sequence
local sequences = tokens // steps

local general = {}

local function rows(role, name, type, width)
  local strides = { name .. "_sequence", name .. "_step", name .. "_head" }
  return role(name, type, { sequences, steps, heads, width }, { strides = strides })
end

local function pass_rows(s, name)
  return { name, s[name .. "_sequence"], s[name .. "_step"], s[name .. "_head"] }
end

-- The dimensions and arguments of a cache's indices. Their names start with `prefix`. A row holds `topk` indices, or
-- `width` if that is less.
function general.list(prefix, topk, pages)
  local list = { prefix = prefix, pages = pages }
  list.page_size = dim.free(prefix .. "page_size", { default = 64, max = 1 << 20 })
  local width = dim.free(prefix .. "width", { default = 65536, min = 0, max = 65536 })
  list.shape = { topk, width, pages, list.page_size }
  list.indices = input(prefix .. "indices", i32, { sequences, steps, min(topk, width) }, {
    strides = { prefix .. "indices_sequence", prefix .. "indices_step" },
    align = 4,
    steers = true,
    points_into = { pages, list.page_size },
  })
  list.lengths = input(prefix .. "lengths", i32, { sequences }, { optional = true, align = 4, steers = true })
  return list
end

-- `cache` is the cache's pointer, and its strides for a page and a slot.
function general.pass_list(s, prefix, cache)
  local function own(name)
    return s[prefix .. name]
  end
  return join(cache, { attention.slots(own("pages"), own("page_size")), caches.divisor(own("page_size")) }, {
    prefix .. "indices",
    own("indices_sequence"),
    own("indices_step"),
    min(own("topk"), own("width")),
    prefix .. "lengths",
  })
end

general.first = general.list("", attention.topk, attention.pages)

-- `spec` has the kernel's `name`; its `dtype` and `rope`; its own dimensions, `shape`; its `caches`, which come before
-- the indices among the arguments, and those that come `last`; `problem`, as common/attention.lua describes it; and
-- `pass(s)`, which gives the launch arguments of both lists and of a separate RoPE cache.
function general.kernel(spec)
  local options = { dim.choice("flash_mla", { false, true }), dim.choice("batch_invariant", { false, true }) }
  local queries = { rows(input, "q_nope", spec.dtype, LATENT), rows(input, "q_pe", spec.dtype, spec.rope) }

  return attention.kernel({
    name = spec.name,
    shape = join({ tokens, heads }, general.first.shape, { steps }, spec.shape, { attention.log_base }, options),
    args = join(queries, spec.caches, { general.first.indices, attention.sm_scale }, spec.last, {
      rows(output, "out", spec.dtype, LATENT),
      output("lse", f32, { sequences, steps, heads }, { align = 4 }),
      output("max_logits", f32, { sequences, steps, heads }, { optional = true, align = 4 }),
      general.first.lengths,
      input("sink", f32, { heads }, { optional = true, align = 4 }),
    }),
    has_max_logits = true,
    problem = function(s)
      local p = spec.problem(s)
      p.is_general, p.flash_mla, p.batch_invariant, p.max_logits = true, s.flash_mla, s.batch_invariant, s.max_logits
      return p
    end,
    passed = function(s)
      local divisor = { caches.divisor(s.steps) }
      return {
        tokens = s.tokens // s.steps * s.steps,
        steps = divisor,
        inputs = join(pass_rows(s, "q_nope"), pass_rows(s, "q_pe"), spec.pass(s), divisor, { "sink", "sm_scale" }),
        outputs = join(pass_rows(s, "out"), { "lse", "max_logits" }),
      }
    end,
  })
end

return general
