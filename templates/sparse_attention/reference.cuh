// The definition, with no tensor cores, tiles or splits. A block takes 8 heads of one token, and a thread takes a key
// and then a pair of columns. It works out its own addresses, so that it shares no logic with what it checks.
#pragma once
#include "output.cuh"

constexpr int REFERENCE_THREADS = LATENT / 2, REFERENCE_HEADS = 8;

template <typename Format>
struct PlainKey {
  TokenBytes bytes;

  KW_DEVICE PlainKey(const Cache& cache, int64_t slot) : bytes(TokenBytes::find<Format>(cache, slot)) {}
  KW_DEVICE uint32_t pair(int i) const { return Format::pair(bytes, i); }
};

template <>
struct PlainKey<Plain> {
  const uint16_t *latent, *rope;

  KW_DEVICE PlainKey(const Cache& cache, int64_t slot) {
    const int64_t page = slot / cache.page_size.value, row = slot % cache.page_size.value;
    latent = (const uint16_t*)cache.latent + page * cache.latent_page + row * cache.latent_slot;
    rope = (const uint16_t*)cache.rope + page * cache.rope_page + row * cache.rope_slot;
  }

  KW_DEVICE uint32_t pair(int i) const {
    const uint4 four = i < LATENT / 2 ? ((const uint4*)latent)[i / 4] : ((const uint4*)rope)[i / 4 - VECTORS];
    return i % 4 == 0 ? four.x : i % 4 == 1 ? four.y : i % 4 == 2 ? four.z : four.w;
  }
};

template <typename S>
class Reference {
 public:
  static constexpr int HEADS = REFERENCE_HEADS, THREADS = REFERENCE_THREADS;
  using Element = typename S::Element;

  struct Shared {
    alignas(16) float query[LATENT + 64][HEADS], weights[THREADS][HEADS];
    float tops[HEADS];
    alignas(16) char keys[THREADS][16];
    bool is_named[THREADS];
  };

  KW_DEVICE Reference(const Inputs& inputs, Shared& shared)
      : inputs(inputs),
        shared(shared),
        sequence(blockIdx.x / inputs.steps.value),
        step(blockIdx.x % inputs.steps.value) {
    for (int h = 0; h < HEADS; h++) {
      const int head = min(first_head + h, S::HEADS - 1);
      const uint16_t *latent = row_of(inputs.queries.latent, head), *rope = row_of(inputs.queries.rope, head);
      for (int i = me; i < LATENT + S::ROPE; i += THREADS)
        shared.query[i][h] = Element::unpack(i < LATENT ? latent[i] : rope[i - LATENT]).x;
      if (me == 0) shared.tops[h] = -KW_INFINITY;
      base[h] = -3e38f;
    }
    __syncthreads();
  }

  template <typename Format>
  KW_DEVICE void take(const List& list, bool has_lengths) {
    const int count = has_lengths ? min(list.width, list.lengths[sequence]) : list.width;
    for (int first = 0; first < count; first += THREADS) {
      const int64_t slot = first + me < count ? row_of(list.indices, 0)[first + me] : -1;
      const bool is_named = slot >= 0 && slot < list.cache.slots;
      weigh(PlainKey<Format>(list.cache, is_named ? slot : 0), is_named);
      accumulate<Format>();
    }
  }

  KW_DEVICE void write(const Output<S>& output) const {
    for (int h = 0; h < HEADS && first_head + h < S::HEADS; h++) {
      const int64_t head = first_head + h, row = (int64_t)blockIdx.x * S::HEADS + head;
      const double keys = base[h] + log((double)total[h]), sink = S::HAS_SINK ? inputs.sink[head] : -KW_INFINITY;
      const double top = fmax(keys, sink), both = isinf(top) ? top : top + log(exp(keys - top) + exp(sink - top));
      const float scale = total[h] == 0 ? 0 : exp(keys - both) / total[h];
      const auto& out = output.values;
      const int64_t at = S::IS_GENERAL
                             ? sequence * out.sequence_stride + step * out.step_stride + head * out.head_stride
                             : row * LATENT;
      out.first[at / 2 + me] = Element::pack(low[h] * scale, high[h] * scale);
      if (me != 0) continue;
      output.lse[row] = (!S::FLASH_MLA ? both : total[h] == 0 ? KW_INFINITY : keys) * (S::NATURAL_LOG ? 1 : LOG2_E);
      if (S::HAS_MAX_LOGITS) output.max_logits[row] = shared.tops[h];
    }
  }

 private:
  template <typename T>
  KW_DEVICE T* row_of(const Rows<T>& rows, int64_t head) const {
    return rows.first + sequence * rows.sequence_stride + step * rows.step_stride + head * rows.head_stride;
  }

  // Sums are relative to exp(base), which rises with the largest logit so far.
  template <typename Key>
  KW_DEVICE void weigh(const Key& key, bool is_named) {
    static_assert(sizeof key == sizeof shared.keys[0]);
    float dots[HEADS] = {};
    for (int vector = 0; vector < S::KEY_VECTORS && is_named; vector++) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const float2 pair = Element::unpack(key.pair(4 * vector + i));
        for (int h = 0; h < HEADS; h++) {
          dots[h] += shared.query[8 * vector + 2 * i][h] * pair.x;
          dots[h] += shared.query[8 * vector + 2 * i + 1][h] * pair.y;
        }
      }
    }
    __syncthreads();
    reinterpret_cast<Key*>(shared.keys)[me] = key;
    shared.is_named[me] = is_named;
    for (int h = 0; h < HEADS; h++) shared.weights[me][h] = is_named ? dots[h] * inputs.sm_scale : -KW_INFINITY;
    __syncthreads();
    for (int i = 0; i < THREADS && me < HEADS; i++) shared.tops[me] = fmaxf(shared.tops[me], shared.weights[i][me]);
    __syncthreads();
    for (int h = 0; h < HEADS; h++) {
      const float raised = fmaxf(base[h], shared.tops[h]), decay = expf(base[h] - raised);
      base[h] = raised, total[h] *= decay, low[h] *= decay, high[h] *= decay;
      shared.weights[me][h] = expf(shared.weights[me][h] - raised);
    }
    __syncthreads();
  }

  template <typename Format>
  KW_DEVICE void accumulate() {
#pragma unroll 4
    for (int i = 0; i < THREADS; i++) {
      const auto& key = reinterpret_cast<const PlainKey<Format>*>(shared.keys)[i];
      const float2 pair = Element::unpack(shared.is_named[i] ? key.pair(threadIdx.x % THREADS) : 0);
      for (int h = 0; h < HEADS; h++) {
        const float weight = shared.weights[i][h];
        total[h] += weight, low[h] += weight * pair.x, high[h] += weight * pair.y;
      }
    }
  }

  const Inputs& inputs;
  Shared& shared;
  const int64_t sequence, step;
  const int me = threadIdx.x, first_head = blockIdx.y * HEADS;
  float base[HEADS], total[HEADS] = {}, low[HEADS] = {}, high[HEADS] = {};
};

template <typename S>
KW_DEVICE void attend_plainly(const Inputs& inputs, const Output<S>& output) {
  __shared__ typename Reference<S>::Shared shared;
  Reference<S> reference(inputs, shared);
  reference.template take<typename S::Format>(inputs.first, S::HAS_LENGTHS);
  if constexpr (S::EXTRA_TOPK > 0) reference.template take<typename S::ExtraFormat>(inputs.extra, S::HAS_EXTRA_LENGTHS);
  reference.write(output);
}
