// c (m x N) = a (m x K) b' (N x K). A block takes tiles of c in turn, and a cluster takes neighbouring ones.
//
//   the last warp     one thread loads 64 columns of a and b into each stage. Blocks that need the same rows each
//                     load a part, for all of them
//   each warpgroup    multiplies 64 rows of the tile; then each warp stores its 16, in panels of 64 columns
//
// The tensor maps fill in zeros past the edges and leave out stores there, so nothing here tests a bound.
#include "common/launch.cuh"
#include "common/tensor_map.cuh"
#include "common/wgmma.cuh"

constexpr int N = ${s.n}, K = ${s.k};
constexpr int TILE_M = ${v.tile_m}, TILE_N = ${v.tile_n}, TILE_K = 64, STAGES = ${v.stages};
constexpr int CLUSTER_M = ${v.cluster_m}, CLUSTER_N = ${v.cluster_n}, CLUSTER = CLUSTER_M * CLUSTER_N;
constexpr int WARPS = TILE_M / 16, STEPS = cdiv(K, TILE_K);

struct Shared {
  uint16_t a[STAGES][TILE_M][TILE_K], b[STAGES][TILE_N][TILE_K];
  uint16_t panels[WARPS][2][16][64];
  uint64_t full[STAGES], empty[STAGES];
};
extern __shared__ __align__(1024) Shared shared[];

struct Ring {
  int stage = 0, parity = 0;
  KW_DEVICE uint32_t full() const { return shared_address(&shared->full[stage]); }
  KW_DEVICE uint32_t empty() const { return shared_address(&shared->empty[stage]); }
  KW_DEVICE void advance() {
    if (++stage == STAGES) stage = 0, parity ^= 1;
  }
};

// Tiles are numbered down bands of 2048 rows, so that those which run together share their operands in L2.
template <typename Visit>
KW_DEVICE void for_each_tile(int m, Visit visit) {
  constexpr int ACROSS = cdiv(N, TILE_N * CLUSTER_N), BAND = 2048 / (TILE_M * CLUSTER_M);
  const int down = cdiv(m, TILE_M * CLUSTER_M), rank = blockIdx.x % CLUSTER;
  for (int tile = blockIdx.x / CLUSTER; tile < down * ACROSS; tile += gridDim.x / CLUSTER) {
    const int first = tile / (BAND * ACROSS) * BAND, within = tile % (BAND * ACROSS), height = min(BAND, down - first);
    visit(((first + within % height) * CLUSTER_M + rank % CLUSTER_M) * TILE_M,
          (within / height * CLUSTER_N + rank / CLUSTER_M) * TILE_N);
  }
}

template <int SHARERS>
KW_DEVICE void load_part(uint16_t blocks, const void* to, const TensorMap& map, int row, int col, uint32_t barrier) {
  if constexpr (SHARERS > 1)
    load_box_for(blocks, shared_address(to), map, {row, col}, barrier);
  else
    load_box(shared_address(to), map, {row, col}, barrier);
}

KW_DEVICE void load_tiles(const TensorMap& a, const TensorMap& b, int m) {
  const int down = blockIdx.x % CLUSTER_M, across = blockIdx.x % CLUSTER / CLUSTER_M;
  const int a_part = across * (TILE_M / CLUSTER_N), b_part = down * (TILE_N / CLUSTER_M);
  const uint16_t same_rows = (1 | 1 << CLUSTER_M) << down, same_cols = 3 << across * CLUSTER_M;
  static_assert(CLUSTER_M <= 2 && CLUSTER_N <= 2, "those masks name two blocks");
  Ring ring;
  for_each_tile(m, [&](int row, int col) {
    for (int step = 0; step < STEPS; step++, ring.advance()) {
      barrier_wait(ring.empty(), ring.parity ^ 1);
      barrier_expect(ring.full(), sizeof shared->a[0] + sizeof shared->b[0]);
      load_part<CLUSTER_N>(same_rows, shared->a[ring.stage][a_part], a, row + a_part, step * TILE_K, ring.full());
      load_part<CLUSTER_M>(same_cols, shared->b[ring.stage][b_part], b, col + b_part, step * TILE_K, ring.full());
    }
  });
  // The block must outlive the other blocks' arrivals at its barriers.
  for (int i = 0; CLUSTER > 1 && i < STAGES; i++, ring.advance()) barrier_wait(ring.empty(), ring.parity ^ 1);
}

// d (64 x TILE_N) = a (64 x 16) b', plus d if `add`.
KW_DEVICE void multiply_tile(float4 (&d)[TILE_N / 8], uint64_t a, uint64_t b, bool add) {
  //% local count, places, fragments = v.tile_n // 2, {}, {}
  //% for i = 0, count - 1 do
  //%   places[i + 1] = "%" .. i
  //%   fragments[i + 1] = ('"+f"(d[%d].%s)'):format(i // 4, ({ "x", "y", "z", "w" })[i % 4 + 1])
  //% end
  asm volatile(
      "{ .reg .pred add; setp.ne.b32 add, %${count + 2}, 0;"
      "wgmma.mma_async.sync.aligned.m64n${v.tile_n}k16.f32.bf16.bf16"
      "{${table.concat(places, ',')}}, %${count}, %${count + 1}, add, 1, 1, 0, 0; }"
      : ${table.concat(fragments, ", ")}
      : "l"(a), "l"(b), "r"((int)add));
}

// Tells every block of the cluster that this warp has read a stage.
KW_DEVICE void release(const Ring& ring, int lane) {
  if (CLUSTER == 1 && lane == 0) barrier_arrive(ring.empty());
  if (CLUSTER > 1 && lane < CLUSTER) barrier_arrive_across(in_cluster_block(ring.empty(), lane));
}

KW_DEVICE void accumulate(float4 (&sums)[TILE_N / 8], Ring& ring, int warp, int lane) {
  Ring previous;
  for (int step = 0; step < STEPS; step++, previous = ring, ring.advance()) {
    const uint64_t a = describe_operand(shared_address(shared->a[ring.stage][warp / 4 * 64]));
    const uint64_t b = describe_operand(shared_address(shared->b[ring.stage]));
    barrier_wait(ring.full(), ring.parity);
    multiplies_begin();
#pragma unroll
    for (int i = 0; i < TILE_K / 16; i++) multiply_tile(sums, a + 2 * i, b + 2 * i, step > 0 || i > 0);
    multiplies_commit();
    multiplies_wait<1>();
    if (step > 0) release(previous, lane);
  }
  multiplies_wait<0>();
  pin(sums);
  release(previous, lane);
}

// One panel is filled while the one before it is still being stored.
KW_DEVICE void store_rows(const float4 (&sums)[TILE_N / 8], const TensorMap& c, int row, int col, int& turn, int warp,
                          int lane) {
#pragma unroll
  for (int panel = 0; panel < TILE_N / 64; panel++, turn ^= 1) {
    const uint32_t staged = shared_address(shared->panels[warp][turn]);
    if (lane == 0) stores_wait<1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const float4 left = sums[8 * panel + i], right = sums[8 * panel + i + 1];
      store_matrices(staged + swizzled_offset(lane % 16, i + lane / 16),
                     {BFloat16::pack(left.x, left.y), BFloat16::pack(left.z, left.w), BFloat16::pack(right.x, right.y),
                      BFloat16::pack(right.z, right.w)});
    }
    fence_before_bulk_copy();
    __syncwarp();
    if (lane == 0) {
      store_box(c, {row + 16 * warp, col + 64 * panel}, staged);
      stores_commit();
    }
  }
}

__global__ void __launch_bounds__(32 * WARPS + 32)
    product(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
            const __grid_constant__ TensorMap c, int m) {
  const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  if (warp == WARPS && lane < 3) prefetch_map(lane == 0 ? a : lane == 1 ? b : c);
  if (threadIdx.x < STAGES) {
    barrier_init(shared_address(&shared->full[threadIdx.x]), 1);
    barrier_init(shared_address(&shared->empty[threadIdx.x]), WARPS * CLUSTER);
    barrier_publish();
  }
  __syncthreads();
  if constexpr (CLUSTER > 1) {
    cluster_arrive();
    cluster_wait();
  }
  wait_for_previous_kernel();
  let_next_kernel_start();

  if (warp == WARPS) {
    if (lane == 0) load_tiles(a, b, m);
    return;
  }
  Ring ring;
  int turn = 0;
  for_each_tile(m, [&](int row, int col) {
    float4 sums[TILE_N / 8];
    accumulate(sums, ring, warp, lane);
    store_rows(sums, c, row, col, turn, warp, lane);
  });
  if (lane == 0) stores_wait<0>();
}
