-- Quantizes new tokens into any cache of sparse_attention_packed.
local caches = require("common/caches")
local store = require("common/store_cache")

local page_size = dim.free("page_size", { default = 64, max = 1 << 20 })
local slot_bytes = dim.choice("slot_bytes", caches.sizes)
local options = { strides = { "cache_page" }, align = 8, shared = true }

return store.kernel({
  name = "store_packed_cache",
  shape = { page_size, slot_bytes },
  rope = caches.rope(slot_bytes),
  cache = inout("cache", u8, { store.pages, page_size, slot_bytes }, options),
  format = function(s)
    return caches.packed[s.slot_bytes]
  end,
  slot_stride = function(s)
    return wide(s.slot_bytes)
  end,
})
