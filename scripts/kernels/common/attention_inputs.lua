-- The launches of templates/sparse_attention/inputs.cuh, whose enums list the names in the same order.
-- `problem` and `passed` are the functions that common/attention.lua describes.
local join = require("common/lists").join

local generators = {}

-- Every rotation has the same caches, so only the first makes them.
local function make_caches(s, inputs, kind)
  return launch("make_caches", { grid = 4096 * (1 - min(1, s.rotation)), block = 256, args = join(inputs, { kind }) })
end

-- scattered  distinct random slots
-- sorted     random slots, ascending in each row
-- runs       whole pages at random
-- shared     every row draws from one pool of twice `topk` slots
-- padded     one run of slots and then -1, with lengths from 2 to `topk`, mostly short
-- ragged     distinct random slots and then -1; half of the rows are full, and the others as short as `topk` / 16
-- alike      each four neighbouring rows share about 70% of their slots, as in speculative decode
function generators.profiles(problem, passed)
  local profiles = {}
  for kind, name in ipairs({ "scattered", "sorted", "runs", "shared", "padded", "ragged", "alike" }) do
    local function generate(s)
      local p, tokens, inputs = problem(s), passed(s).tokens, passed(s).inputs
      local has_padding = name == "padded" or name == "ragged"
      assert(not (p.full and has_padding), "rows that are promised to be full cannot be padded")
      return {
        launch("make_indices", { grid = tokens, block = 256, args = join(inputs, { s.rotation, kind - 1 }) }),
        p.is_packed and make_caches(s, inputs, -1) or nil,
      }
    end
    profiles[kind] = { name, generate }
  end
  return profiles
end

function generators.hostile(passed)
  local hostile = {}
  for kind, name in ipairs({ "holes", "no_keys", "last_keys", "first_keys", "repeats", "huge_logits" }) do
    local function generate(s)
      local tokens, inputs = passed(s).tokens, passed(s).inputs
      local magnify = launch("magnify_queries", { grid = tokens * s.heads, block = 288, args = inputs })
      return {
        launch("make_hostile_indices", { grid = tokens, block = 256, args = join(inputs, { kind - 1 }) }),
        make_caches(s, inputs, kind - 1),
        name == "huge_logits" and magnify or nil,
      }
    end
    hostile[kind] = { name, generate }
  end
  return hostile
end

return generators
