-- RoPE for hf.patch: it turns the first 64 values of each head, and copies the rest. Pair i is turned by angle i. It is
-- values 2i and 2i + 1 if `interleaved`, or else values i and i + 32.
local PAIRS = 32

local tokens = dim.free("tokens", { min = 0, max = 1 << 23, default = 1024 })
local heads = dim.free("heads", { max = 128, default = 64 })
local width = dim.fixed("width", { default = 64, min = 64, max = 128, multiple_of = 64 })
local interleaved = dim.choice("interleaved", { true, false })
local dtype = dim.choice("dtype", { bf16, f16, f32 })
local angle_type = dim.choice("angle_type", { bf16, f16, f32 })

local function arguments(s)
  return { "x", s.x_token, s.x_head, "cos", s.cos_token, "sin", s.sin_token, "out", s.tokens * s.heads, s.heads }
end

return kernel({
  name = "hf_rope",
  template = "hf/rope.cu",
  support = "hf/rope_support.cu",
  shape = { tokens, heads, width, interleaved, dtype, angle_type },

  args = {
    input("x", dtype, { tokens, heads, width }, { strides = { "x_token", "x_head" } }),
    input("cos", angle_type, { tokens, PAIRS }, { strides = { "cos_token" } }),
    input("sin", angle_type, { tokens, PAIRS }, { strides = { "sin_token" } }),
    output("out", dtype, { tokens, heads, width }),
  },

  space = { { "threads", { 256, 128, 512 } } },
  plan = function(s, v)
    local grid = cdiv(s.tokens * s.heads, v.threads // (s.width // 8))
    return { launch("rope", { grid = grid, block = v.threads, dependent = true, args = arguments(s) }) }
  end,

  reference = function(s)
    return { launch("rope_reference", { grid = s.tokens * s.heads, block = s.width, args = arguments(s) }) }
  end,
  repeatable = true,
})
