-- SwiGLU for hf.patch: silu(gate) * up. As in PyTorch, the SiLU is rounded before the product.
local THREADS = 256

local tokens = dim.free("tokens", { min = 0, max = 1 << 24, default = 1024 })
local width = dim.free("width", { min = 8, max = 1 << 17, multiple_of = 8, default = 2048 })
local dtype = dim.choice("dtype", { bf16, f16 })

local function arguments(s)
  return { "gate", "up", "out", wide(s.tokens * s.width) }
end

return kernel({
  name = "hf_swiglu",
  template = "hf/swiglu.cu",
  support = "hf/swiglu_support.cu",
  shape = { tokens, width, dtype },

  args = {
    input("gate", dtype, { tokens, width }),
    input("up", dtype, { tokens, width }),
    output("out", dtype, { tokens, width }),
  },

  space = {},
  constants = function()
    return { threads = THREADS }
  end,
  plan = function(s)
    local grid = cdiv(s.tokens * s.width, 8 * THREADS)
    return { launch("swiglu", { grid = grid, block = THREADS, dependent = true, args = arguments(s) }) }
  end,

  reference = function(s)
    return { launch("swiglu_reference", { grid = 1024, block = 256, args = arguments(s) }) }
  end,
  repeatable = true,
})
