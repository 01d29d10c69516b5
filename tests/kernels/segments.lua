-- Sums each segment of `values`. No extent is `segments` alone, and `width` shows only as half of itself.
local segments = dim.bucket("segments", { multiple_of = 4, max = 1000 })
local width = dim.free("width", { multiple_of = 2, default = 64 })

local function plan(s)
  local args = { "ends", "values", "negate", "start", "flips", "sums", s.segments, s.width // 2 }
  return { launch("sum_segments", { grid = cdiv(s.segments, 32), block = 32, args = args }) }
end

return kernel({
  name = "segments",
  template = "segments.cuh",
  shape = { segments, width },
  args = {
    input("ends", u16, { segments + 1 }),
    input("values", u32, { width // 2 }),
    scalar("negate", bool, false),
    scalar("start", u32, 0),
    scalar("flips", u64, 0),
    output("sums", u64, { segments }),
  },
  plan = plan,
  reference = plan,
})
