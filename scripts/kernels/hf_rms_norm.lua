-- RMSNorm for hf.patch: each row of x, over the root of its mean square plus epsilon, times the weight.
local THREADS, MOST_WIDTH = 256, 8192

local tokens = dim.free("tokens", { min = 0, max = 1 << 30, default = 1024 })
local width = dim.free("width", { min = 8, max = MOST_WIDTH, multiple_of = 8, default = 7168 })
local dtype = dim.choice("dtype", { bf16, f16 })

local function arguments(s)
  return { "x", s.x_token, "weight", "epsilon", "out", s.width }
end

return kernel({
  name = "hf_rms_norm",
  template = "hf/rms_norm.cu",
  support = "hf/rms_norm_support.cu",
  shape = { tokens, width, dtype },

  args = {
    input("x", dtype, { tokens, width }, { strides = { "x_token" } }),
    input("weight", dtype, { width }),
    scalar("epsilon", f32, { example = 1e-2 }),
    output("out", dtype, { tokens, width }),
  },

  space = {},
  constants = function()
    return { threads = THREADS, octets = MOST_WIDTH // (8 * THREADS) }
  end,
  plan = function(s)
    return { launch("rms_norm", { grid = s.tokens, block = THREADS, dependent = true, args = arguments(s) }) }
  end,

  reference = function(s)
    return { launch("rms_norm_reference", { grid = s.tokens, block = 1, args = arguments(s) }) }
  end,
  tolerance = { rel = 2 ^ -7, abs = 1e-7 }, -- one step of bfloat16, or of float16's smallest values
  repeatable = true,
})
