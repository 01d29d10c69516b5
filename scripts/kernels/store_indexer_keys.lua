-- Quantizes new keys into the indexer's cache, at given slots. docs/indexer.md gives the meaning of each name.
local indexer = require("common/indexer")

local WIDTH, SLOT_BYTES, LANES = indexer.KEY_BYTES, indexer.SLOT_BYTES, 16

local tokens = dim.bucket("tokens", { min = 0, max = 1 << 30, edges = { 1024 } })
local pages = dim.free("pages", { default = 1024 })
local page_size = indexer.page_size()
local dtype = dim.choice("dtype", { bf16, f16, f32 })
local slot_type = dim.choice("slot_type", { i32, i64 })
local power_of_two = dim.choice("power_of_two", { true, false })

local function arguments(s)
  return { "keys", s.keys_token, "cache", s.cache_page, wide(s.pages * s.page_size), "slots", s.tokens }
end

local function generator(hostile)
  return function(s)
    local args = { "keys", s.keys_token, "slots", wide(s.pages * s.page_size), s.rotation, hostile }
    return { launch("make_keys", { grid = s.tokens, block = WIDTH, args = args }) }
  end
end

return kernel({
  name = "store_indexer_keys",
  template = "indexer_inputs/keys.cu",
  support = "indexer_inputs/keys_support.cu",
  shape = { tokens, pages, page_size, dtype, slot_type, power_of_two },

  args = {
    input("keys", dtype, { tokens, WIDTH }, { strides = { "keys_token" } }),
    inout("cache", u8, { pages, page_size * SLOT_BYTES }, { strides = { "cache_page" }, align = 8 }),
    input("slots", slot_type, { tokens }, { align = 4 }),
  },

  space = { { "threads", { 128, 32, 64, 256 } } },
  constants = function(s)
    return { slot_type = s.slot_type == i32 and "int" or "int64_t" }
  end,
  plan = function(s, v)
    local grid = cdiv(s.tokens, v.threads // LANES)
    return { launch("store_indexer_keys", { grid = grid, block = v.threads, dependent = true, args = arguments(s) }) }
  end,

  reference = function(s)
    return { launch("keys_reference", { grid = s.tokens, block = 1, args = arguments(s) }) }
  end,
  repeatable = true,
  profiles = { { "scattered", generator(0) } },
  hostile = { { "hard_values", generator(1) } },
  cost = function(s)
    return { bytes = s.tokens * (WIDTH * (s.dtype == f32 and 4 or 2) + SLOT_BYTES) }
  end,
})
