-- Goes beside a copy of sparse_attention.lua. It keeps that kernel's dimensions, parameters and rules, and swaps
-- in pick's code, which the stand-in driver can run. A call takes 1 ns longer for each split.
local declare = kernel

local function generator(kind)
  return function(s)
    local args = { "indices", s.tokens * s.topk, s.pages, s.rotation, kind }
    return { launch("make_picks", { grid = cdiv(s.tokens * s.topk, 32), block = 32, args = args }) }
  end
end

local function pick(s, blocks, threads)
  local args = { "ckv", wide(1), "indices", s.pages, "scale", "bias", "out", "visits", s.tokens * s.topk, 1 }
  local grid = cdiv(s.tokens * s.topk, threads) + blocks
  return { launch("pick_reference", { grid = grid, block = threads, args = args }) }
end

function kernel(spec) -- luacheck: ignore 121
  local tokens, _, topk, pages = table.unpack(spec.shape)
  spec.template = "pick.cuh"
  spec.support, spec.hostile, spec.probe, spec.cost, spec.tolerance = nil, nil, nil, nil, nil
  spec.args = {
    input("ckv", f32, { pages }, { shared = true }),
    input("indices", i32, { tokens, topk }, { steers = true, points_into = { pages } }),
    input("bias", f32, { 1 }),
    scalar("scale", f32, 2),
    output("out", f32, { tokens, topk }),
    inout("visits", i32, { tokens, topk }),
    input("lengths", i32, { tokens }, { optional = true }),
    input("sink", f32, { 1 }, { optional = true }),
  }
  spec.profiles = { { "scattered", generator(0) }, { "shared", generator(1) } }
  spec.reference = function(s)
    return pick(s, 0, 32)
  end
  spec.plan = function(s, v)
    return pick(s, v.splits, v.swizzle == "none" and 256 or 128)
  end
  return declare(spec)
end

return require("sparse_attention")
