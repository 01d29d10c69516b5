// Repeatable pseudo-random numbers, for the inputs that the tuner generates.
#pragma once
#include "common/prelude.cuh"

KW_DEVICE uint32_t scramble(uint64_t x) {
  x = (x + 0x9e3779b97f4a7c15ull) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 29) * 0x94d049bb133111ebull;
  return x >> 32 ^ x >> 9;
}

// A shuffle of 0 .. count - 1: one of the next power of two, repeated until it lands in range.
KW_DEVICE uint32_t shuffle(uint64_t i, uint32_t count, uint32_t seed) {
  const int bits = 32 - __clz(count - 1);
  const uint32_t mask = (1ull << bits) - 1;
  uint32_t x = i % count;
  do {
    for (int round = 0; round < 4; round++) {
      x = (x * 0x9e3779b1u + scramble(4ull * seed + round)) & mask;
      x ^= x >> (bits / 2 + 1);
    }
  } while (x >= count);
  return x;
}
