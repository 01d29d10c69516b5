-- Sparse attention over one or two paged caches of quantized tokens, in one softmax. A slot's bytes name its format.
local caches = require("common/caches")
local general = require("common/attention_general")
local join = require("common/lists").join

local extra_topk = dim.fixed("extra_topk", { default = 0, min = 0, max = 65536 })
local extra = general.list("extra_", extra_topk, dim.free("extra_pages", { default = 8462 }))
local slot_bytes = dim.choice("slot_bytes", caches.sizes)
local extra_slot_bytes = dim.choice("extra_slot_bytes", join({ 0 }, caches.sizes))

local function cache(list, bytes)
  local options = { strides = { list.prefix .. "cache_page" }, align = 8, shared = true }
  return input(list.prefix .. "cache", u8, { list.pages, list.page_size, bytes }, options)
end

local function pass_list(s, prefix)
  return general.pass_list(s, prefix, { prefix .. "cache", s[prefix .. "cache_page"], wide(s[prefix .. "slot_bytes"]) })
end

local function refusal(s, format, extra_format)
  if (s.extra_topk > 0) ~= (s.extra_slot_bytes > 0) or (s.extra_lengths and not extra_format) then
    return "a second cache needs both extra_topk and extra_slot_bytes"
  elseif extra_format and extra_format.rope ~= format.rope then
    return ("slots of %d and of %d bytes hold keys of different widths"):format(s.slot_bytes, s.extra_slot_bytes)
  end
end

return general.kernel({
  name = "sparse_attention_packed",
  dtype = bf16,
  rope = caches.rope(slot_bytes),
  shape = join({ slot_bytes }, extra.shape, { extra_slot_bytes }),
  caches = { cache(general.first, slot_bytes) },
  last = { cache(extra, extra_slot_bytes), extra.indices, extra.lengths },
  problem = function(s)
    local format, extra_format = caches.packed[s.slot_bytes], caches.packed[s.extra_slot_bytes]
    return {
      format = format,
      dtype = bf16,
      rope = format.rope,
      extra_format = extra_format,
      extra_topk = s.extra_topk,
      extra_lengths = s.extra_lengths,
      refusal = refusal(s, format, extra_format),
    }
  end,
  pass = function(s)
    return join(pass_list(s, ""), pass_list(s, "extra_"), { "cache", wide(0), wide(0) })
  end,
})
