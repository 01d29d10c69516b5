-- DeepSeek-V3.2's cache, as templates/caches/packed_656.cuh lays it out.
return { type = "Packed656", slot_bytes = 656, rope = 64 }
