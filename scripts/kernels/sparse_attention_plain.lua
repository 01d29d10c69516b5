-- sparse_attention with any page size, index width and layout, and FlashMLA's conventions as an option.
local caches = require("common/caches")
local general = require("common/attention_general")
local join = require("common/lists").join

local pages, page_size = general.first.pages, general.first.page_size
local rope = dim.choice("rope", { 64, 0 })
local dtype = dim.choice("dtype", { bf16, f16 })

return general.kernel({
  name = "sparse_attention_plain",
  dtype = dtype,
  rope = rope,
  shape = { rope, dtype },
  caches = {
    input("ckv", dtype, { pages, page_size, caches.LATENT }, { strides = { "ckv_page", "ckv_slot" }, shared = true }),
    input("kpe", dtype, { pages, page_size, rope }, { strides = { "kpe_page", "kpe_slot" }, shared = true }),
  },
  last = {},
  problem = function(s)
    return { format = caches.plain, dtype = s.dtype, rope = s.rope }
  end,
  pass = function(s)
    local list = general.pass_list(s, "", { "ckv", s.ckv_page, s.ckv_slot })
    return join(list, list, { "kpe", s.kpe_page, s.kpe_slot }) -- the extra list is never read
  end,
})
