-- DeepSeek-V4's cache, as templates/caches/packed_584.cuh lays it out.
return { type = "Packed584", slot_bytes = 584, apart_bytes = 8, rope = 0 }
