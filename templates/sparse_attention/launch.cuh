// What a family is given, and when it may begin.
#pragma once
#include "common/launch.cuh"
#include "output.cuh"
#include "planned/lists.cuh"

template <typename V>
struct Call {
  Inputs inputs;
  int tokens;
  Output<V> output;
  Partials<V> partials;
  Lists lists;
};

template <typename V>
KW_DEVICE void begin_after_previous_kernel() {
  if (V::OVERLAP == Overlap::eager) let_next_kernel_start();
  wait_for_previous_kernel();
  if (V::OVERLAP == Overlap::early) let_next_kernel_start();
}
