-- Quantizes new tokens into a packed cache, at given slots. docs/sparse-attention.md has the formats.
local caches = require("common/caches")
local join = require("common/lists").join

local LATENT = caches.LATENT

local store = {
  tokens = dim.bucket("tokens", { min = 0, max = 1 << 30, edges = { 128, 1024 } }),
  pages = dim.free("pages", { default = 1024 }),
}

-- `spec` has the kernel's `name`; its own dimensions, `shape`; the width of its `rope`; its `cache` argument; and the
-- functions `format(s)` and `slot_stride(s)`.
function store.kernel(spec)
  local tokens, slot_type = store.tokens, dim.choice("slot_type", { i32, i64 })
  local power_of_two = dim.choice("power_of_two", { false, true }) -- the scales of a format that allows any

  local function arguments(s)
    local cache = { "cache", s.cache_page, spec.slot_stride(s), caches.divisor(s.page_size) }
    return join({ "ckv", s.ckv_token, "kpe", s.kpe_token }, cache, { wide(s.pages * s.page_size), "slots", s.tokens })
  end

  local function generator(hostile)
    return function(s)
      local args = { "ckv", s.ckv_token, "slots", wide(s.pages * s.page_size), s.rotation, hostile }
      return { launch("make_tokens", { grid = s.tokens, block = LATENT, args = args }) }
    end
  end

  return kernel({
    name = spec.name,
    template = "store_cache/store.cu",
    support = "store_cache/support.cu",
    shape = join({ tokens, store.pages }, spec.shape, { slot_type, power_of_two }),

    args = {
      input("ckv", bf16, { tokens, LATENT }, { strides = { "ckv_token" } }),
      input("kpe", bf16, { tokens, spec.rope }, { strides = { "kpe_token" }, align = 4 }),
      spec.cache,
      input("slots", slot_type, { tokens }, { align = 4 }),
    },

    space = { { "warps", { 4, 1, 2, 8 } } }, -- tokens for each block
    default = function(_, bounds)
      return { warps = bounds.tokens.max <= 128 and 1 or 4 }
    end,
    constants = function(s)
      return { slot_type = s.slot_type == i32 and "int" or "int64_t", format = spec.format(s).type }
    end,
    plan = function(s, v)
      local options = { grid = cdiv(s.tokens, v.warps), block = 32 * v.warps, dependent = true, args = arguments(s) }
      return { launch("store_cache", options) }
    end,

    reference = function(s)
      return { launch("store_reference", { grid = s.tokens, block = 1, args = arguments(s) }) }
    end,
    repeatable = true,
    profiles = { { "scattered", generator(0) } },
    hostile = { { "any_bits", generator(1) } },
    cost = function(s)
      return { bytes = s.tokens * (2 * (LATENT + spec.format(s).rope) + spec.format(s).slot_bytes) }
    end,
  })
end

return store
