-- The formats of a latent cache. A packed one is known by the bytes of a slot, and the first is the default.
local caches = { LATENT = 512, plain = { type = "Plain" }, packed = {}, sizes = {} }

for i, bytes in ipairs({ 584, 528, 288, 656 }) do
  caches.packed[bytes], caches.sizes[i] = require("common/caches/packed_" .. bytes), bytes
end

-- The width of the RoPE part. `slot_bytes` may be a symbol, so this is arithmetic.
function caches.rope(slot_bytes)
  local width = 0
  for bytes, format in pairs(caches.packed) do
    if format.rope > 0 then
      width = width + format.rope * (1 - min(1, (slot_bytes - bytes) * (slot_bytes - bytes)))
    end
  end
  return width
end

-- What Divisor::passed in templates/common/divisor.cuh takes.
function caches.divisor(value)
  return value, wide(math.maxinteger // wide(value))
end

return caches
