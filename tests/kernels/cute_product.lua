-- c = a b^T with CuTe. Beside this file, `cutlass` must lead to CUTLASS's include folder.
local m, n, k = dim.bucket("m"), dim.fixed("n"), dim.fixed("k")

return kernel({
  name = "cute_product",
  template = "cute_product.cu",
  support = "cute_product_reference.cu",
  include = { "cutlass" },
  shape = { m, n, k },
  args = { input("a", bf16, { m, k }), input("b", bf16, { n, k }), output("c", bf16, { m, n }) },
  space = { { "tile_m", { 64, 128 } }, { "tile_n", { 64, 128 } }, { "stages", { 3, 2 } } },

  options = function(s, v)
    return { COLS = s.n, DEPTH = s.k, TILE_M = v.tile_m, TILE_N = v.tile_n, STAGES = v.stages }
  end,

  decline = function(s, v)
    return (s.n % v.tile_n ~= 0 or s.k % 64 ~= 0) and "n must be whole tiles, and k a multiple of 64"
  end,

  plan = function(s, v)
    local grid, smem_bytes = { cdiv(s.m, v.tile_m), s.n // v.tile_n }, 2 * 64 * (v.tile_m + v.tile_n) * v.stages
    local args = { "a", "b", "c", s.m }
    return { launch("cute_product", { grid = grid, block = 128, smem_bytes = smem_bytes, args = args }) }
  end,

  reference = function(s)
    return { launch("product_reference", { grid = { s.m, s.n // 64 }, block = 64, args = { "a", "b", "c" } }) }
  end,
  tolerance = { abs = 1e-2, rel = 1e-2 },

  cost = function(s)
    return { flops = 2 * s.m * s.n * s.k }
  end,
})
