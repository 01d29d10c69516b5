-- The launches of templates/sparse_attention/inputs.cuh, whose enums list the names in the same order.
-- `inputs(s, ...)` gives a launch ATTENTION_INPUTS, and then the rest.
local generators = {}

function generators.slots(s)
  return wide(min(s.pages * s.page_size, 1 << 31))
end

-- Every rotation has the same cache, so only the first makes it.
local function rewrite_cache(name, s, args)
  return launch(name, { grid = 4096 * (1 - min(1, s.rotation)), block = 288, args = args })
end

function generators.profiles(fp8, inputs)
  local profiles = {}
  for kind, name in ipairs({ "scattered", "sorted", "runs", "shared", "padded" }) do
    local function generate(s)
      assert(not (s.full and name == "padded"), "rows that are promised to be full cannot be padded")
      local args = { "indices", s.indices_token, "lengths", generators.slots(s), s.tokens, s.rotation, kind - 1 }
      return {
        launch("make_indices", { grid = s.tokens, block = 256, args = args }),
        fp8 and rewrite_cache("make_packed_cache", s, inputs(s, -1)) or nil,
      }
    end
    profiles[kind] = { name, generate }
  end
  return profiles
end

function generators.hostile(fp8, inputs)
  local hostile = {}
  for kind, name in ipairs({ "holes", "no_keys", "last_keys", "first_keys", "repeats", "huge_logits" }) do
    local function generate(s)
      local args = { "indices", s.indices_token, "lengths", generators.slots(s), kind - 1 }
      local magnify = launch("magnify_queries", { grid = s.tokens * s.heads, block = 288, args = inputs(s) })
      return {
        launch("make_hostile_indices", { grid = s.tokens, block = 256, args = args }),
        rewrite_cache(fp8 and "make_packed_cache" or "spoil_cache", s, inputs(s, kind - 1)),
        name == "huge_logits" and magnify or nil,
      }
    end
    hostile[kind] = { name, generate }
  end
  return hostile
end

return generators
