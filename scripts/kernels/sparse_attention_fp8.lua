-- DeepSeek sparse attention over a paged cache of 656-byte FP8 tokens.
local attention = require("common/attention")
local caches = require("common/caches")
local fixed = require("common/attention_fixed")

local format = caches.packed[656]
local WIDTH, TOKEN_BYTES = caches.LATENT + format.rope, format.slot_bytes

local tokens, heads, pages, page_size = attention.tokens, attention.heads, attention.pages, fixed.page_size

return fixed.kernel({
  name = "sparse_attention_fp8",
  format = format,
  rope = dim.choice("rope", { format.rope }),
  dtype = dim.choice("dtype", { bf16 }),
  args = {
    input("q", bf16, { tokens, heads, WIDTH }, { strides = { "q_token", "q_head" } }),
    input("cache", u8, { pages, page_size, TOKEN_BYTES }, { strides = { "cache_page", "cache_slot" }, shared = true }),
  },
  pass = function(s)
    local queries = { "q", s.q_token, s.q_head, "q", s.q_token, s.q_head }
    return table.move({ "cache", s.cache_page, s.cache_slot, "cache", s.cache_page, s.cache_slot }, 1, 6, 7, queries)
  end,
})
