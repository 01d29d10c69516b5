-- BitNet b1.58's int8 codes of each token, and its scale.
local bitnet = require("common/bitnet")

local tokens, inputs, x_type = bitnet.tokens(), bitnet.extent("inputs"), bitnet.float_type("x_type")

local function geometry(_, v)
  return { threads = v.lanes * v.teams }
end

return kernel({
  name = "quantize_activations",
  template = "bitnet/activations.cu",
  support = "bitnet/support/activations.cu",
  shape = { tokens, inputs, x_type },

  args = {
    input("x", x_type, { tokens, inputs }),
    output("codes", i8, { tokens, inputs }),
    output("scales", f32, { tokens }, { align = 4 }),
  },

  space = {
    { "lanes", { 32, 64, 128, 256, 512, 1024 } }, -- threads that share a token
    { "teams", { 1, 2, 4, 8 } }, -- tokens in a block
    { "evict", { "normal", "first" } }, -- x's priority in L2
  },
  default = function(s, bounds)
    local lanes = bitnet.team_lanes(s.inputs, bounds.tokens.max <= 2 * target.sm_count and 2 or 5, 1024)
    return { lanes = lanes, teams = max(1, 128 // lanes) }
  end,
  decline = bitnet.decline,
  prune = function(s, v)
    if v.lanes > bitnet.team_lanes(s.inputs, 1, 1024) then
      return "half of the team would be idle"
    elseif v.lanes < bitnet.team_lanes(s.inputs, 12, 1024) then
      return "the row would be read twice"
    elseif v.teams > 1 and v.lanes * v.teams > 512 then
      return "a smaller block would do the same work"
    end
  end,
  constants = geometry,

  plan = function(s, v)
    return {
      launch("quantize_activations", {
        grid = cdiv(s.tokens, v.teams),
        block = geometry(s, v).threads,
        dependent = true,
        args = { "x", s.tokens, "codes", "scales" },
      }),
    }
  end,

  reference = function(s)
    return { bitnet.plain("plain_token_codes", "x", s.tokens, "codes", "scales") }
  end,
  repeatable = true,
  hostile = bitnet.hostile(bitnet.spoil_tokens),
})
