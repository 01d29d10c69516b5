// How a script's own comparison tells the tuner what it found.
#pragma once

// The start of the tuner's kw_verdict.
struct Faults {
  unsigned long long count, first;
};

// `element` counts the output's elements in C order.
static __device__ void report(Faults* faults, unsigned long long element) {
  atomicAdd(&faults->count, 1ull);
  atomicMin(&faults->first, element);
}
