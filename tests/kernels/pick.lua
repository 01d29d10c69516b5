-- out[r] = scale * source[picks[r]] + bias, and visits[r] += 1. It uses most of the vocabulary, and the stand-in driver
-- can run it. The choice `bug` plants one mistake in the variant with 128 threads, which the stand-in times fastest.
local bugs = { "none", "nothing", "partial", "after", "before", "workspace", "input", "nan", "faults", "traps" }
for _, name in ipairs({ "forever", "edge", "outside", "hostile", "stride", "leftovers", "bits" }) do
  bugs[#bugs + 1] = name
end
table.move({ "swapped", "repeated", "minus_zero", "syntax", "params" }, 1, 5, #bugs + 1, bugs)

local rows = dim.bucket("rows", { min = 0 })
local cols = dim.fixed("cols", { default = 8, max = 4096 })
local pages = dim.free("pages", { default = 64 })
local bug = dim.choice("bug", bugs)

local function bug_number(s, v)
  for number, name in ipairs(bugs) do
    if name == s.bug and v.threads == 128 then
      return number - 1
    end
  end
  return 0
end

local function generator(kind)
  return function(s)
    local args = { "picks", s.rows, s.pages, s.rotation, kind }
    return { launch("make_picks", { grid = cdiv(s.rows, 32), block = 32, args = args }) }
  end
end

return kernel({
  name = "pick",
  template = "pick.cu",
  shape = { rows, cols, pages, bug },

  args = {
    input("source", f32, { pages, cols }, { strides = { "source_row" }, shared = true }),
    input("picks", i32, { rows }, { steers = true, points_into = { pages } }),
    scalar("scale", f32, 2),
    output("out", f32, { rows, cols }),
    inout("visits", i32, { rows }),
    input("bias", f32, { cols }, { optional = true }),
  },

  space = {
    { "threads", { 64, 32, 128, 256 }, range = { 1, 1024 } },
    { "slack", { 0, 1 } }, -- extra blocks, with nothing to do
  },

  decline = function(_, v)
    return v.threads % 32 ~= 0 and "threads must be whole warps"
  end,

  plan = function(s, v)
    local picked, number = workspace(4 * s.rows * s.cols), bug_number(s, v)
    local grid, columns = cdiv(s.rows * s.cols, v.threads) + v.slack, s.cols
    if bugs[number + 1] == "params" then
      columns = wide(columns)
    end
    local gather = { "source", s.source_row, "picks", s.pages, picked, s.rows, columns, number }
    local finish = { picked, "scale", "bias", "out", "visits", s.rows, s.cols, number }
    return {
      launch("pick_gather", { grid = grid, block = v.threads, args = gather }),
      launch("pick_finish", { grid = grid, block = v.threads, args = finish }),
    }
  end,

  reference = function(s)
    local args = { "source", s.source_row, "picks", s.pages, "scale", "bias", "out", "visits", s.rows, s.cols }
    return { launch("pick_reference", { grid = cdiv(s.rows, 32), block = 32, args = args }) }
  end,

  tolerance = { out = { abs = 1e-5, rel = 1e-5 } },
  repeatable = true,
  profiles = { { "spread", generator(0) }, { "first", generator(1) } },
  hostile = { { "holes", generator(2) } },
})
