// The float types under the names that scripts give them, one at a time or eight at a time. Needs sm_80.
#pragma once
#include "common/memory.cuh"
#include "common/mma.cuh"
#include "common/stream.cuh"

template <typename Format>
struct Half {
  uint16_t bits;

  Half() = default;
  KW_DEVICE explicit Half(float value) : bits(Format::pack(value, 0)) {}
  KW_DEVICE operator float() const { return Format::unpack(bits).x; }
  static KW_DEVICE uint32_t pack(float low, float high) { return Format::pack(low, high); }
  static KW_DEVICE float2 unpack(uint32_t pair) { return Format::unpack(pair); }
};

using bf16 = Half<BFloat16>;
using f16 = Half<Float16>;
using f32 = float;

// Eight neighbours of an array, as they lie in memory.
//
// `load` and `store` take the `room` that is left in the array from `at` on; past it, they read zeros and write
// nothing. With WHOLE, `at` is 16-byte aligned and the room is a multiple of 8.
template <typename T>
struct Octet {
  static constexpr int WORDS = 2 * sizeof(T);
  uint32_t words[WORDS];

  static KW_DEVICE Octet of(const float (&values)[8]) {
    Octet made;
#pragma unroll
    for (int i = 0; i < WORDS; i++) {
      if constexpr (sizeof(T) == 4)
        made.words[i] = __float_as_uint(values[i]);
      else
        made.words[i] = T::pack(values[2 * i], values[2 * i + 1]);
    }
    return made;
  }

  KW_DEVICE float operator[](int i) const {
    if constexpr (sizeof(T) == 4)
      return __uint_as_float(words[i]);
    else
      return i % 2 ? T::unpack(words[i / 2]).y : T::unpack(words[i / 2]).x;
  }

  template <bool WHOLE, typename Count>
  static KW_DEVICE Octet load(const T* at, Count room, uint64_t policy) {
    Octet read = {};
    if constexpr (WHOLE) {
#pragma unroll
      for (int i = 0; i < WORDS; i += 4) {
        const uint4 v = load_once_if(room > 0, reinterpret_cast<const uint4*>(at) + i / 4, policy);
        read.words[i] = v.x, read.words[i + 1] = v.y, read.words[i + 2] = v.z, read.words[i + 3] = v.w;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; i++) {
        if (i >= room) continue;
        if constexpr (sizeof(T) == 4)
          read.words[i] = __float_as_uint(at[i]);
        else
          read.words[i / 2] |= (uint32_t)at[i].bits << i % 2 * 16;
      }
    }
    return read;
  }

  // With EVICT_FIRST, what is written is the first to leave L2.
  template <bool WHOLE, bool EVICT_FIRST = false, typename Count>
  KW_DEVICE void store(T* at, Count room) const {
    if constexpr (WHOLE) {
#pragma unroll
      for (int i = 0; i < WORDS; i += 4) {
        const uint4 v = {words[i], words[i + 1], words[i + 2], words[i + 3]};
        if (room > 0 && EVICT_FIRST) __stcs(reinterpret_cast<uint4*>(at) + i / 4, v);
        if (room > 0 && !EVICT_FIRST) reinterpret_cast<uint4*>(at)[i / 4] = v;
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; i++) {
        if (i >= room) continue;
        if constexpr (sizeof(T) == 4)
          at[i] = __uint_as_float(words[i]);
        else
          at[i].bits = words[i / 2] >> i % 2 * 16;
      }
    }
  }
};

// The same for eight bytes.
template <bool WHOLE, typename Count>
KW_DEVICE uint2 load_bytes(const uint8_t* at, Count room) {
  if constexpr (WHOLE) return room > 0 ? *reinterpret_cast<const uint2*>(at) : uint2{};
  uint2 read = {};
#pragma unroll
  for (int i = 0; i < 8; i++)
    if (i < room) (i < 4 ? read.x : read.y) |= (uint32_t)at[i] << i % 4 * 8;
  return read;
}

template <bool WHOLE, typename Count>
KW_DEVICE void store_bytes(uint8_t* at, Count room, uint2 bytes) {
  if constexpr (WHOLE) {
    if (room > 0) *reinterpret_cast<uint2*>(at) = bytes;
  } else {
#pragma unroll
    for (int i = 0; i < 8; i++)
      if (i < room) at[i] = (i < 4 ? bytes.x : bytes.y) >> i % 4 * 8;
  }
}
