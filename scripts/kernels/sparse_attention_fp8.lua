-- DeepSeek sparse attention over a paged cache of 656-byte FP8 tokens.
local attention = require("common/attention")

local WIDTH, TOKEN_BYTES = 576, 656

local tokens, heads, pages, page_size = attention.tokens, attention.heads, attention.pages, attention.page_size

return attention.kernel({
  name = "sparse_attention_fp8",
  fp8 = true,
  rope = dim.choice("rope", { 64 }),
  dtype = dim.choice("dtype", { bf16 }),
  key_bytes = function()
    return TOKEN_BYTES
  end,
  args = {
    input("q", bf16, { tokens, heads, WIDTH }, { strides = { "q_token", "q_head" } }),
    input("cache", u8, { pages, page_size, TOKEN_BYTES }, { strides = { "cache_page", "cache_slot" }, shared = true }),
  },
  pass = function(s)
    local queries = { "q", s.q_token, s.q_head, "q", s.q_token, s.q_head }
    return table.move({ "cache", s.cache_page, s.cache_slot, "cache", s.cache_page, s.cache_slot }, 1, 6, 7, queries)
  end,
})
