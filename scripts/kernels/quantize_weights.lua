-- BitNet b1.58's ternary codes of a matrix, one to a byte, and their scale.
local weights = require("common/bitnet_weights")

return kernel(weights("quantize_weights", 1, "codes", function(outputs, inputs)
  return output("codes", i8, { outputs, inputs }), output("scale", f32, {}, { align = 4 })
end))
