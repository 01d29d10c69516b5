-- residual += x; then its RMSNorm, as FP8 codes with a scale for each row. The reference is in add_norm_fp8.py.
local rows, cols = dim.bucket("rows"), dim.fixed("cols", { multiple_of = 8, max = 32768 })
return kernel({
  name = "add_norm_fp8", template = "add_norm_fp8.cu", shape = { rows, cols },
  args = {
    input("x", bf16, { rows, cols }), inout("residual", bf16, { rows, cols }), input("gain", bf16, { cols }),
    scalar("eps", f32, 1e-6), output("codes", e4m3, { rows, cols }), output("scales", f32, { rows }),
  },
  space = { { "threads", { 256, 32, 64, 128, 512, 1024 } } },
  plan = function(s, v)
    local args = { "x", "residual", "gain", "eps", "codes", "scales" }
    return { launch("add_norm_fp8", { grid = s.rows, block = v.threads, dependent = true, args = args }) }
  end,
  tolerance = { codes = { abs = 2 ^ -9, rel = 1 / 8 }, scales = { rel = 1e-5 } }, -- a code may round the other way
})
