-- Copies bytes, with `old` replaced by `new`. The reference replaces nothing, so the tuner reports each such element.
local n, kind = dim.free("n"), dim.choice("kind", { e5m2, e8m0, bool })

local function plan(s, v)
  local args = { "x", "y", s.n, "old", v and "new" or "old" }
  return { launch("bump_bytes", { grid = 1, block = 1, args = args }) }
end

return kernel({
  name = "bump",
  template = "segments.cuh",
  shape = { n, kind },
  args = { input("x", kind, { n }), scalar("old", i32, 0), scalar("new", i32, 0), output("y", kind, { n }) },
  plan = plan,
  reference = plan,
  tolerance = { abs = 1e-9 },
})
