-- Tunes convolution.cu as it is: its #defines are the parameters, and its __constant__ filter is an argument.
local height, width, size = dim.bucket("height"), dim.bucket("width"), dim.fixed("size", { max = 31 })

return kernel({
  name = "convolution",
  template = "convolution.cu",
  support = "convolution_reference.cu",
  shape = { height, width, size },
  args = {
    input("image", f32, { height + size - 1, width + size - 1 }),
    input("filter", f32, { size, size }),
    output("out", f32, { height, width }),
  },
  space = { { "bx", { 16, 32, 64 } }, { "by", { 16, 4, 8 } }, { "tx", { 1, 2 } }, { "ty", { 1, 2, 4 } } },

  options = function(s, v)
    return { FILTER = s.size, BLOCK_X = v.bx, BLOCK_Y = v.by, TILE_X = v.tx, TILE_Y = v.ty }
  end,

  decline = function(s, v)
    return (v.bx * v.tx + s.size - 1) * (v.by * v.ty + s.size - 1) > 12288 and "the patch is over 48 KB"
  end,

  plan = function(s, v)
    return {
      launch("convolve", {
        grid = { cdiv(s.width, v.bx * v.tx), cdiv(s.height, v.by * v.ty) },
        block = { v.bx, v.by },
        args = { "out", "image", s.height, s.width },
        constant = { d_filter = "filter" },
      }),
    }
  end,

  reference = function(s)
    local args = { "out", "image", "filter", s.width }
    return { launch("convolve_plainly", { grid = { s.height, cdiv(s.width, 128) }, block = 128, args = args }) }
  end,
  tolerance = { abs = 1e-4, rel = 1e-4 },
})
