-- DeepSeek sparse attention over a paged latent cache of 16-bit floats.
local attention = require("common/attention")
local caches = require("common/caches")
local fixed = require("common/attention_fixed")

local LATENT = caches.LATENT

local tokens, heads, pages, page_size = attention.tokens, attention.heads, attention.pages, fixed.page_size
local rope = dim.choice("rope", { 64, 0 })
local dtype = dim.choice("dtype", { bf16, f16 })

return fixed.kernel({
  name = "sparse_attention",
  format = caches.plain,
  rope = rope,
  dtype = dtype,
  args = {
    input("q_nope", dtype, { tokens, heads, LATENT }, { strides = { "q_nope_token", "q_nope_head" } }),
    input("q_pe", dtype, { tokens, heads, rope }, { strides = { "q_pe_token", "q_pe_head" } }),
    input("ckv", dtype, { pages, page_size, LATENT }, { strides = { "ckv_page", "ckv_slot" }, shared = true }),
    input("kpe", dtype, { pages, page_size, rope }, { strides = { "kpe_page", "kpe_slot" }, shared = true }),
  },
  pass = function(s)
    local queries = { "q_nope", s.q_nope_token, s.q_nope_head, "q_pe", s.q_pe_token, s.q_pe_head }
    return table.move({ "ckv", s.ckv_page, s.ckv_slot, "kpe", s.kpe_page, s.kpe_slot }, 1, 6, 7, queries)
  end,
})
