-- Quantizes new tokens into the cache of sparse_attention_fp8, at given slots. docs/sparse-attention.md has the format.
local LATENT, ROPE, TOKEN_BYTES = 512, 64, 656

local tokens = dim.bucket("tokens", { min = 0, max = 1 << 30, edges = { 128, 1024 } })
local pages = dim.free("pages", { default = 1024 })
local page_size = dim.choice("page_size", { 64, 1, 16, 32, 128, 256 })
local slot_type = dim.choice("slot_type", { i32, i64 })

local function arguments(s)
  local args = { "ckv", s.ckv_token, "kpe", s.kpe_token, "cache", s.cache_page, s.cache_slot }
  return table.move({ wide(s.pages * s.page_size), "slots", s.tokens }, 1, 3, #args + 1, args)
end

local function generator(hostile)
  return function(s)
    local args = { "ckv", s.ckv_token, "slots", wide(s.pages * s.page_size), s.rotation, hostile }
    return { launch("make_tokens", { grid = s.tokens, block = LATENT, args = args }) }
  end
end

return kernel({
  name = "store_fp8_cache",
  template = "store_fp8_cache/store.cu",
  support = "store_fp8_cache/support.cu",
  shape = { tokens, pages, page_size, slot_type },

  args = {
    input("ckv", bf16, { tokens, LATENT }, { strides = { "ckv_token" } }),
    input("kpe", bf16, { tokens, ROPE }, { strides = { "kpe_token" }, align = 4 }),
    inout("cache", u8, { pages, page_size, TOKEN_BYTES }, { strides = { "cache_page", "cache_slot" }, shared = true }),
    input("slots", slot_type, { tokens }, { align = 4 }),
  },

  space = { { "warps", { 4, 1, 2, 8 } } }, -- tokens for each block
  default = function(_, bounds)
    return { warps = bounds.tokens.max <= 128 and 1 or 4 }
  end,
  constants = function(s)
    return { slot_type = s.slot_type == i32 and "int" or "int64_t" }
  end,
  plan = function(s, v)
    local options = { grid = cdiv(s.tokens, v.warps), block = 32 * v.warps, dependent = true, args = arguments(s) }
    return { launch("store_fp8_cache", options) }
  end,

  reference = function(s)
    return { launch("store_reference", { grid = s.tokens, block = 4, args = arguments(s) }) }
  end,
  repeatable = true,
  profiles = { { "scattered", generator(0) } },
  hostile = { { "any_bits", generator(1) } },
  cost = function(s)
    return { bytes = s.tokens * (2 * (LATENT + ROPE) + TOKEN_BYTES) }
  end,
})
