-- Subtracts the mean of all of x, in one cooperative launch. Its input is read through a view of three axes.
local rows, cols = dim.bucket("rows", { max = 1 << 16 }), dim.free("cols", { multiple_of = 32, default = 64 })

return kernel({
  name = "centre",
  template = "centre.cu",
  shape = { rows, cols },
  args = { input("x", f32, { rows, cols }, { strides = { "x_row" } }), output("y", f32, { rows, cols }) },
  plan = function(s)
    local view = { extents = { s.rows, s.cols // 32, 32 }, strides = { s.x_row, 32, 1 }, box = { 1, 1, 32 } }
    local args = { { x = tensor_map("x", view), y = "y", pieces = s.cols // 32, rows = s.rows } }
    args[2] = workspace(8, { zeroed = true })
    local grid = min(s.rows, 2 * target.sm_count)
    return { launch("centre", { grid = grid, block = 32, cooperative = true, args = args }) }
  end,
  reference = function(s)
    return { launch("centre_reference", { grid = 1, block = 1, args = { "x", s.x_row, "y", s.rows, s.cols } }) }
  end,
  tolerance = { abs = 1e-5 },
})
