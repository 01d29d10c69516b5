-- Quantizes new tokens into the cache of sparse_attention_fp8.
local store = require("common/store_cache")
local format = require("common/caches").packed[656]

local page_size = dim.choice("page_size", { 64, 1, 16, 32, 128, 256 })

return store.kernel({
  name = "store_fp8_cache",
  shape = { page_size },
  rope = format.rope,
  cache = inout("cache", u8, { store.pages, page_size, format.slot_bytes }, {
    strides = { "cache_page", "cache_slot" },
    shared = true,
  }),
  format = function()
    return format
  end,
  slot_stride = function(s)
    return s.cache_slot
  end,
})
