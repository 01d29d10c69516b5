-- DeepSeek-V4.1's second cache, as templates/caches/packed_288.cuh lays it out.
return { type = "Packed288", slot_bytes = 288, rope = 0 }
