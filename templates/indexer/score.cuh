// Scores every position of the rows that need it: the sum over heads of weight * relu(q . key).
//
//   block  an equal share of all those rows' pages, so that ragged batches and wide tables cost nothing extra
//   warp   16 keys of each page, which it copies for itself. They are the rows of the multiply, and heads its columns
//   lane   4g + t holds keys g and g + 8, and heads 8n + 2t and 8n + 2t + 1
//
// A key's score is the same operations in the same order wherever the key lies, and no parameter changes them.
#pragma once
#include "common/copy.cuh"
#include "common/fp8.cuh"
#include "common/memory.cuh"
#include "common/warp.cuh"
#include "common/wgmma.cuh"

constexpr int SCORE_THREADS = 128, HEAD_GROUPS = HEADS / 8, STEPS = KEY_BYTES / 32;

struct ScoreShared {
  uint8_t queries[HEADS * KEY_BYTES];
  uint8_t keys[STAGES][PAGE_KEY_BYTES];
  float scales[STAGES][PAGE_SIZE];
};

// Where load_matrices finds this lane's row of 16 rows by 32 bytes.
KW_DEVICE uint32_t fragment_offset(int step) {
  return swizzled_offset(lane_number() % 16, 2 * step + lane_number() / 16);
}

KW_DEVICE void multiply_page(float4 (&dots)[HEAD_GROUPS], const uint4 (&keys)[STEPS], uint32_t queries) {
  if constexpr (WARPGROUPS) {
    const uint64_t operand = describe_operand(queries);
    multiplies_begin();
    multiply_e4m3<false>(dots, keys[0], operand);
#pragma unroll
    for (int step = 1; step < STEPS; step++) multiply_e4m3<true>(dots, keys[step], operand + 2 * step);
    multiplies_commit();
    multiplies_wait<0>();
    pin(dots);
  } else {
    // Each register of four e4m3 becomes two of Float16. That reorders the columns of both sides alike.
    const auto low = [](uint32_t four) { return E4M3::widen(four); };
    const auto high = [](uint32_t four) { return E4M3::widen(four >> 16); };
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      const uint4& k = keys[step];
      const uint4 left = {low(k.x), low(k.y), high(k.x), high(k.y)}, right = {low(k.z), low(k.w), high(k.z), high(k.w)};
#pragma unroll
      for (int n = 0; n < HEAD_GROUPS; n += 2) {
        const uint4 q = load_matrices(queries + 8 * n * KEY_BYTES + fragment_offset(step));
        if (step == 0) dots[n] = dots[n + 1] = {};
        Float16::mma(dots[n], left, low(q.x), high(q.x));
        Float16::mma(dots[n + 1], left, low(q.y), high(q.y));
        Float16::mma(dots[n], right, low(q.z), high(q.z));
        Float16::mma(dots[n + 1], right, low(q.w), high(q.w));
      }
    }
  }
}

// Lanes with an even t get key g's score, and the others key g + 8's.
KW_DEVICE float weigh(const float4 (&dots)[HEAD_GROUPS], const float2 (&weights)[HEAD_GROUPS], float2 scales) {
  // Twice relu(sign * dot), exactly. Unlike a maximum, it keeps NaN.
  const auto rectify = [](float dot, float scale) { return __fmaf_rn(copysignf(1, scale), dot, fabsf(dot)); };
  float upper = 0, lower = 0;
#pragma unroll
  for (int n = 0; n < HEAD_GROUPS; n++) {
    upper = __fmaf_rn(weights[n].x, rectify(dots[n].x, scales.x), upper);
    upper = __fmaf_rn(weights[n].y, rectify(dots[n].y, scales.x), upper);
    lower = __fmaf_rn(weights[n].x, rectify(dots[n].z, scales.y), lower);
    lower = __fmaf_rn(weights[n].y, rectify(dots[n].w, scales.y), lower);
  }
  const bool odd = threadIdx.x % 2;
  float sum = __fadd_rn(odd ? lower : upper, __shfl_xor_sync(ALL_LANES, odd ? upper : lower, 1));
  sum = __fadd_rn(sum, __shfl_xor_sync(ALL_LANES, sum, 2));
  return __fmul_rn(__fmul_rn(sum, 0.5f), fabsf(odd ? scales.y : scales.x));
}

// A warp's copies of its part of each page, STAGES pages ahead.
struct PageQueue {
  ScoreShared& shared;
  const Batch& batch;
  const int* table;  // from the first page on
  uint32_t count, next = 0;
  int named;             // by the table: a lane for each of 32 pages
  uint32_t missing = 0;  // a bit for each stage whose page is outside the cache
  uint64_t policy = l2_policy<EVICT_FIRST>();
  const uint8_t* own_keys = opaque(batch.cache + first_key() * KEY_BYTES + threadIdx.x % 8 * 16);  // in page 0
  const uint8_t* own_scales = opaque(batch.cache + PAGE_KEY_BYTES + 4 * first_scale());

  static KW_DEVICE uint32_t first_key() { return threadIdx.x / 32 * 16 + lane_number() / 8; }
  static KW_DEVICE uint32_t first_scale() { return threadIdx.x / 32 * 16 + 4 * lane_number(); }

  KW_DEVICE PageQueue(ScoreShared& shared, const Batch& batch, const int* table, int count)
      : shared(shared), batch(batch), table(table), count(count) {
    read_table();
  }

  KW_DEVICE void read_table() { named = load_global(table + min(next + lane_number(), count - 1)); }

  // With a cache policy, ptxas makes some of these copies illegal instructions: 13.0 from sm_100 on, 13.1 on sm_90 too.
  KW_DEVICE void copy(uint32_t to, const uint8_t* from) const {
#if __CUDA_ARCH__ >= 1000 || 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ > 1300
    copy_async(to, from);
#else
    copy_async(to, from, policy);
#endif
  }

  KW_DEVICE void refill(int stage) {
    if (next < count) {
      const uint32_t page = __shfl_sync(ALL_LANES, named, next % 32), key = first_key(), chunk = threadIdx.x % 8;
      const int64_t at = (batch.holds(page) ? page : 0) * batch.cache_page;
      missing = missing & ~(1u << stage) | (uint32_t)!batch.holds(page) << stage;
#pragma unroll
      for (int i = 0; i < 4; i++)
        copy(shared_address(shared.keys[stage]) + swizzled_offset(key + i % 2 * 4, chunk) + i / 2 * 8 * KEY_BYTES,
             opaque(own_keys + at) + 4 * i * KEY_BYTES);
      if (lane_number() < 4) copy(shared_address(&shared.scales[stage][first_scale()]), own_scales + at);
      if (++next % 32 == 0) read_table();
    }
    copy_commit();
  }
};

KW_DEVICE void score_pages(ScoreShared& shared, const Batch& batch, int64_t row, int first, int count, float* scores) {
  const int warp = threadIdx.x / 32, g = lane_number() / 4, t = threadIdx.x % 4;
  PageQueue queue(shared, batch, batch.pages_of(row) + first, count);

  __syncthreads();  // the last row's queries are no longer read
#pragma unroll
  for (int chunk = threadIdx.x, i = 0; i < HEADS * 8 / SCORE_THREADS; i++, chunk += SCORE_THREADS)
    copy_async(shared_address(shared.queries) + swizzled_offset(chunk / 8, chunk % 8),
               batch.q + row * HEADS * KEY_BYTES + 16 * chunk);
  copy_commit();
  float2 weights[HEAD_GROUPS];
#pragma unroll
  for (int n = 0; n < HEAD_GROUPS; n++)
    weights[n] = reinterpret_cast<const float2*>(batch.weights + row * HEADS)[4 * n + t];
#pragma unroll
  for (int stage = 0; stage < STAGES; stage++) queue.refill(stage);
  copy_wait<STAGES>();
  if constexpr (WARPGROUPS) publish_operand();
  __syncthreads();

  float* to = scores + (row * batch.width + first) * PAGE_SIZE + 16 * warp + g + 8 * (t % 2);
  float4 dots[HEAD_GROUPS] = {};
#pragma unroll 1
  for (int page = 0, stage = 0; page < count; page++, stage = stage + 1 < STAGES ? stage + 1 : 0) {
    copy_wait<STAGES - 1>();
    __syncwarp();
    uint4 keys[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++)
      keys[step] = load_matrices(shared_address(shared.keys[stage]) + 16 * warp * KEY_BYTES + fragment_offset(step));
    const float2 scales = {shared.scales[stage][16 * warp + g], shared.scales[stage][16 * warp + g + 8]};
    const bool missing = queue.missing >> stage & 1;
    __syncwarp();
    queue.refill(stage);

    multiply_page(dots, keys, shared_address(shared.queries));
    const float score = weigh(dots, weights, scales);
    if (t < 2) to[page * PAGE_SIZE] = missing ? -KW_INFINITY : score;
  }
}

KW_DEVICE void score_share(ScoreShared& shared, const Batch& batch, float* scores) {
  const auto pages_to_score = [&](int row) -> uint32_t {
    const uint32_t length = row < batch.rows ? batch.length(row) : 0;
    return length > K || KEEP_SCORES ? (length + PAGE_SIZE - 1) / PAGE_SIZE : 0;
  };
  const uint32_t of_first_rows = pages_to_score(lane_number());
  uint32_t pages = of_first_rows, long_rows = of_first_rows > 0;
#pragma unroll 3
  for (int row = 32; row < batch.rows; row += 32) {
    const uint32_t more = pages_to_score(row + lane_number());
    pages += more, long_rows += more > 0;
  }
  pages = warp_total(pages), long_rows = warp_total(long_rows);

  // Rows are cut into pieces, and a block takes a run of those. A block that changes rows waits for its first pages a
  // second time and ends late, so while rows are few, each block gets one piece. Otherwise a piece is a page.
  const bool one_piece = pages > SCORE_BLOCKS && long_rows <= SCORE_BLOCKS / 4;
  const uint32_t piece = one_piece ? (pages - 1) / (SCORE_BLOCKS - long_rows) + 1 : 1;
  const uint32_t pieces = one_piece ? SCORE_BLOCKS : pages, each = pieces / SCORE_BLOCKS, extra = pieces % SCORE_BLOCKS;
  const uint32_t begin = blockIdx.x * each + min(blockIdx.x, extra), end = begin + each + (blockIdx.x < extra);
  if (begin == end) return;

#pragma unroll 1
  for (uint32_t row = 0, passed = 0; passed < end && row < batch.rows; row += 32) {
    const uint32_t own_pages = row == 0 ? of_first_rows : pages_to_score(row + lane_number());
    const uint32_t own_pieces = one_piece ? (own_pages + piece - 1) / piece : own_pages;
    const uint32_t stop = passed + warp_running_total(own_pieces), start = stop - own_pieces;
    uint32_t from = max(start, begin) - start, to = max(min(stop, end), start) - start;
    if (one_piece && from < to) from = from * own_pages / own_pieces, to = to * own_pages / own_pieces;
    for (uint32_t left = __ballot_sync(ALL_LANES, from < to); left; left &= left - 1) {
      const int lane = __ffs(left) - 1;
      score_pages(shared, batch, row + lane, __shfl_sync(ALL_LANES, from, lane),
                  __shfl_sync(ALL_LANES, to - from, lane), scores);
    }
    passed = __shfl_sync(ALL_LANES, stop, 31);
  }
}
