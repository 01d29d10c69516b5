-- The positions of each row's best k scores, exactly, with k given at launch. docs/selection.md gives the meaning of
-- each name.
local selection = require("common/selection")
local topk = require("common/topk")

local rows, cols = topk.rows(), topk.cols()
local k = dim.bucket("k", { default = 2048, max = selection.MOST_K, edges = { 256, 2048 } })
local dtype = dim.choice("dtype", { f32, bf16, f16 })
local sorted = dim.choice("sorted", { false, true })

return kernel(topk.complete({
  name = "topk_indices",
  shape = { rows, cols, k, dtype, sorted },

  args = {
    input("scores", dtype, { rows, cols }, { strides = { "scores_row" }, align = 2 }),
    output("values", dtype, { rows, k }, { optional = true, align = 2 }),
    output("indices", i32, { rows, k }, { align = 4 }),
    input("lengths", i32, { rows }, { optional = true, align = 4, steers = true }),
    input("starts", i32, { rows }, { optional = true, align = 4, steers = true }),
  },
}, false))
