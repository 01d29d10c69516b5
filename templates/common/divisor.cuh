// Division by a number that is either compiled in or passed at launch, with no division instruction in either case.
#pragma once
#include "common/prelude.cuh"

struct Divisor {
  uint32_t value;
  uint64_t inverse;  // 2^63 / value, rounded up
  bool is_constant;

  static KW_DEVICE Divisor constant(uint32_t value) { return {value, 0, true}; }
  // The plan passes (2^63 - 1) // value, which its signed numbers can hold.
  static KW_DEVICE Divisor passed(uint32_t value, int64_t inverse) { return {value, (uint64_t)inverse + 1, false}; }

  // `n` is below 2^31.
  KW_DEVICE uint32_t quotient(uint32_t n) const { return is_constant ? n / value : __umul64hi(2 * n, inverse); }
  KW_DEVICE uint32_t remainder(uint32_t n) const { return is_constant ? n % value : n - quotient(n) * value; }
};
