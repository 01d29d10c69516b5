-- c = a b', in bfloat16, on tensor maps and wgmma. docs/launches.md explains it.
local m = dim.bucket("m", { min = 0, max = 1 << 20 })
local n = dim.fixed("n", { multiple_of = 8, max = 1 << 20 })
local k = dim.fixed("k", { multiple_of = 8 })

local function plan(s, v)
  local cluster = v.cluster_m * v.cluster_n
  local tiles = cdiv(s.m, v.tile_m * v.cluster_m) * cdiv(s.n, v.tile_n * v.cluster_n)
  local rounds = max(cdiv(tiles, max(target.sm_count // cluster, 1)), 1)
  return {
    launch("product", {
      grid = cdiv(tiles, rounds) * cluster,
      block = 2 * v.tile_m + 32,
      cluster = cluster,
      smem_bytes = v.stages * (128 * (v.tile_m + v.tile_n) + 16) + 256 * v.tile_m,
      dependent = true,
      args = {
        tensor_map("a", { box = { v.tile_m // v.cluster_n, 64 }, swizzle = 128 }),
        tensor_map("b", { box = { v.tile_n // v.cluster_m, 64 }, swizzle = 128 }),
        tensor_map("c", { box = { 16, 64 }, swizzle = 128 }),
        s.m,
      },
    }),
  }
end

return kernel({
  name = "product",
  template = "product.cu",
  support = "product_reference.cu",
  shape = { m, n, k },
  args = {
    input("a", bf16, { m, k }, { strides = { "a_row" } }),
    input("b", bf16, { n, k }),
    output("c", bf16, { m, n }),
  },
  space = {
    { "tile_m", { 128, 64 } },
    { "tile_n", { 256, 64, 128 } },
    { "stages", { 4, 6, 8 } },
    { "cluster_m", { 2, 1 } },
    { "cluster_n", { 1, 2 } },
  },
  decline = function()
    return target.arch ~= "sm_90a" and "wgmma needs sm_90a"
  end,
  plan = plan,
  reference = function(s)
    local grid, args = { cdiv(s.m, 16), cdiv(s.n, 32) }, { "a", s.a_row, "b", "c", s.m }
    return { launch("product_reference", { grid = grid, block = { 32, 16 }, args = args }) }
  end,
  tolerance = { abs = 0.02, rel = 1 / 128 },
  cost = function(s)
    return { flops = 2 * s.m * s.n * s.k }
  end,
})
