-- The kernels whose page size and index width are compiled in, as templates/sparse_attention/fixed_parameters.cuh
-- takes their arguments.
local attention = require("common/attention")
local join = require("common/lists").join
local LATENT = require("common/caches").LATENT

local tokens, heads, topk, pages = attention.tokens, attention.heads, attention.topk, attention.pages

local fixed = { page_size = dim.choice("page_size", { 64, 1, 16, 32, 128, 256 }) }

-- `spec` has the kernel's `name`; its `format`; its `rope` and `dtype` dimensions; the `args` that hold queries and
-- keys; and `pass(s)`, which gives those as launch arguments.
function fixed.kernel(spec)
  local full = dim.choice("full", { false, true }) -- the caller's promise that every index is inside the cache

  return attention.kernel({
    name = spec.name,
    shape = { tokens, heads, topk, pages, fixed.page_size, spec.rope, spec.dtype, attention.log_base, full },
    args = join(spec.args, {
      input("indices", i32, { tokens, topk }, {
        strides = { "indices_token" },
        align = 4,
        steers = true,
        points_into = { pages, fixed.page_size },
      }),
      attention.sm_scale,
      output("out", spec.dtype, { tokens, heads, LATENT }),
      output("lse", f32, { tokens, heads }, { align = 4 }),
      input("lengths", i32, { tokens }, { optional = true, align = 4, steers = true }),
      input("sink", f32, { heads }, { optional = true, align = 4 }),
    }),
    problem = function(s)
      return { format = spec.format, dtype = s.dtype, rope = s.rope, page_size = s.page_size, full = s.full }
    end,
    passed = function(s)
      local rest = { attention.slots(s.pages, s.page_size), "indices", s.indices_token, "lengths", "sink", "sm_scale" }
      return { tokens = s.tokens, inputs = join(spec.pass(s), rest), outputs = { "out", "lse" } }
    end,
  })
end

return fixed
