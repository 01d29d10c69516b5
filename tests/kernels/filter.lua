-- Uses every kind of launch argument at once. filter.cuh says what it computes.
local rows = dim.bucket("rows", { min = 0, max = 4096 })
local cols = dim.bucket("cols", { multiple_of = 4, max = 1 << 20 })

local function settings(s)
  local tone = { lift = -3, gain = 0.25 }
  return { out = "out", rows = s.rows, cols = s.cols, negate = true, steps = { 1, 2 }, tone = tone }
end

local constant = { ["demo::taps"] = "taps", ["demo::base"] = "base" }

return kernel({
  name = "filter",
  template = "filter.cu",
  shape = { rows, cols },
  args = {
    input("x", f32, { rows, cols }, { strides = { "x_row" } }),
    input("taps", f32, { 4 }),
    scalar("base", i64, (1 << 32) + 5),
    output("out", f32, { rows, cols }),
    output("count", i32, { 1 }),
  },
  space = { { "box", { 32, 64 } } },
  plan = function(s, v)
    local tickets = workspace(4, { zeroed = true })
    return {
      launch(("demo::filter<%d, float>"):format(v.box), {
        grid = s.rows,
        block = 1,
        smem_bytes = 4 * v.box * cdiv(s.cols, v.box),
        constant = constant,
        args = { tensor_map("x", { box = { 1, v.box } }), settings(s), 0.5, tickets },
      }),
      launch("count_tickets", { grid = 4, block = 1, cooperative = true, args = { tickets, "count" } }),
    }
  end,
  reference = function(s)
    local args = { "x", s.x_row, settings(s), "count" }
    return { launch("demo::reference", { grid = 1, block = 1, constant = constant, args = args }) }
  end,
  tolerance = { out = { abs = 1e-5 } },
})
