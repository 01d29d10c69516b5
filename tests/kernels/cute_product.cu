// c = a b^T in bf16, on CuTe's sm_80 atoms. A block makes one tile of c, and keeps STAGES slices of a and b in flight.
#include <cute/tensor.hpp>

using namespace cute;
using Element = bfloat16_t;

using TileShape = Shape<Int<TILE_M>, Int<TILE_N>, _64>;
using Mma = TiledMMA<MMA_Atom<SM80_16x8x16_F32BF16BF16F32_TN>, Layout<Shape<_2, _2, _1>>, Tile<_32, _32, _16>>;
using Copy = decltype(make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, Element>{},
                                      Layout<Shape<_16, _8>, Stride<_8, _1>>{}, Layout<Shape<_1, _8>>{}));
using Load = Copy_Atom<SM75_U32x4_LDSM_N, Element>;
using Swizzled = decltype(composition(Swizzle<3, 3, 3>{}, Layout<Shape<_8, _64>, Stride<_64, _1>>{}));

template <int ROWS>
using Ring = decltype(tile_to_shape(Swizzled{}, Shape<Int<ROWS>, _64, Int<STAGES>>{}));

extern "C" __global__ void __launch_bounds__(128) cute_product(const Element* a, const Element* b, Element* c, int m) {
  extern __shared__ __align__(128) Element room[];
  const auto place = make_coord(blockIdx.x, blockIdx.y, _);
  const int rows_left = m - blockIdx.x * TILE_M;

  Tensor whole_a = make_tensor(make_gmem_ptr(a), make_shape(m, Int<DEPTH>{}), make_stride(int64_t{DEPTH}, _1{}));
  Tensor whole_b = make_tensor(make_gmem_ptr(b), Shape<Int<COLS>, Int<DEPTH>>{}, make_stride(int64_t{DEPTH}, _1{}));
  Tensor whole_c = make_tensor(make_gmem_ptr(c), make_shape(m, Int<COLS>{}), make_stride(int64_t{COLS}, _1{}));
  Tensor ring_a = make_tensor(make_smem_ptr(room), Ring<TILE_M>{});
  Tensor ring_b = make_tensor(make_smem_ptr(room + cosize(Ring<TILE_M>{})), Ring<TILE_N>{});

  const auto copier = Copy{}.get_slice(threadIdx.x);
  Tensor from_a = copier.partition_S(local_tile(whole_a, TileShape{}, place, Step<_1, X, _1>{}));
  Tensor from_b = copier.partition_S(local_tile(whole_b, TileShape{}, place, Step<X, _1, _1>{}));
  Tensor to_a = copier.partition_D(ring_a);
  Tensor to_b = copier.partition_D(ring_b);
  Tensor copied = copier.partition_S(make_identity_tensor(Shape<Int<TILE_M>, _64>{}));

  // Rows past the end of a are not copied. What stands in for them reaches only rows of c that are not stored.
  auto fetch = [&](int slice) {
    if (slice < DEPTH / 64) {
      CUTE_UNROLL
      for (int i = 0; i < size<1>(to_a); i++)
        if (get<0>(copied(0, i, 0)) < rows_left) copy(Copy{}, from_a(_, i, _, slice), to_a(_, i, _, slice % STAGES));
      copy(Copy{}, from_b(_, _, _, slice), to_b(_, _, _, slice % STAGES));
    }
    cp_async_fence();
  };

  const auto multiplier = Mma{}.get_slice(threadIdx.x);
  const auto loader_a = make_tiled_copy_A(Load{}, Mma{}).get_slice(threadIdx.x);
  const auto loader_b = make_tiled_copy_B(Load{}, Mma{}).get_slice(threadIdx.x);
  Tensor out = multiplier.partition_C(local_tile(whole_c, TileShape{}, place, Step<_1, _1, X>{}));
  Tensor sums = multiplier.make_fragment_C(out);
  Tensor part_a = multiplier.partition_fragment_A(ring_a(_, _, 0));
  Tensor part_b = multiplier.partition_fragment_B(ring_b(_, _, 0));
  clear(sums);

  for (int slice = 0; slice < STAGES - 1; slice++) fetch(slice);
  for (int slice = 0; slice < DEPTH / 64; slice++) {
    cp_async_wait<STAGES - 2>();
    __syncthreads();
    fetch(slice + STAGES - 1);
    copy(Load{}, loader_a.partition_S(ring_a)(_, _, _, slice % STAGES), loader_a.retile_D(part_a));
    copy(Load{}, loader_b.partition_S(ring_b)(_, _, _, slice % STAGES), loader_b.retile_D(part_b));
    gemm(Mma{}, part_a, part_b, sums);
  }

  Tensor held = multiplier.partition_C(make_identity_tensor(Shape<Int<TILE_M>, Int<TILE_N>>{}));
  CUTE_UNROLL
  for (int i = 0; i < size(sums); i++)
    if (get<0>(held(i)) < rows_left) out(i) = Element(sums(i));
}
