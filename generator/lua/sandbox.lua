-- What a kernel script or a template can see. Nothing here reaches outside, or differs from run to run.
local blame = require("blame")

local sandbox = {}

local function copy(library, ...)
  local copied = {}
  for name, value in pairs(library) do
    copied[name] = value
  end
  for _, name in ipairs({ ... }) do
    copied[name] = nil
  end
  return copied
end

local rank = { boolean = 1, number = 2, string = 3 }

local function before(a, b)
  if type(a) ~= type(b) then
    return rank[type(a)] < rank[type(b)]
  end
  if type(a) == "boolean" then
    return b and not a
  end
  return a < b
end

local contents = setmetatable({}, { __mode = "k" }) -- of each strict view

local function sorted_pairs(map)
  blame.unless(type(map) == "table", "pairs() takes a table, not %s", type(map))
  map = contents[map] or map
  local keys, at = {}, 0
  for key in next, map do
    blame.unless(rank[type(key)], "pairs() has no repeatable order for keys of type %s", type(key))
    keys[#keys + 1] = key
  end
  table.sort(keys, before)
  return function()
    at = at + 1
    return keys[at], map[keys[at]]
  end
end

-- A read-only view in which a missing name is an error, not nil. `hidden` maps more names to reasons.
function sandbox.strict(values, what, hidden)
  local view = setmetatable({}, {
    __index = function(_, name)
      if values[name] == nil then
        blame.fail("%s", hidden and hidden[name] or ('%s has no "%s"'):format(what, tostring(name)))
      end
      return values[name]
    end,
    __newindex = function()
      blame.fail("%s is read-only", what)
    end,
    __metatable = what,
  })
  contents[view] = values
  return view
end

-- The arguments are tables of further words.
function sandbox.environment(...)
  local env = {
    assert = assert,
    error = error,
    ipairs = ipairs,
    pairs = sorted_pairs,
    pcall = pcall,
    select = select,
    tonumber = tonumber,
    type = type,
    math = copy(math, "random", "randomseed"),
    string = copy(string, "dump"),
    table = copy(table),
  }
  function env.tostring(value)
    return rank[type(value)] and tostring(value) or type(value) -- never an address
  end
  function env.setmetatable(object, meta)
    blame.unless(not (meta and rawget(meta, "__gc")), "a finalizer would run outside the instruction limit")
    return setmetatable(object, meta)
  end
  for _, words in ipairs({ ... }) do
    for name, word in pairs(words) do
      env[name] = word
    end
  end
  return env
end

return sandbox
