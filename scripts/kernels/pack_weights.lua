-- The same codes as quantize_weights, four to a byte as ternary_linear takes them. The scale is the mean magnitude
-- with a floor, and the backward pass needs to know whether it met that, so both are given.
local weights = require("common/bitnet_weights")

return kernel(weights("pack_weights", 4, "packed", function(outputs, inputs)
  return output("packed", u8, { cdiv(outputs, 4), inputs }),
    output("scale", f32, {}, { align = 4 }),
    output("mean", f32, {}, { align = 4 })
end))
