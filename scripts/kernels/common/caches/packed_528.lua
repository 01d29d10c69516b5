-- DeepSeek-V4.1's cache, as templates/caches/packed_528.cuh lays it out.
return { type = "Packed528", slot_bytes = 528, rope = 0 }
