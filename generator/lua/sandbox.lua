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

local function plain(value)
  return rank[type(value)] and tostring(value) or type(value) -- never an address
end

-- A string's methods come from the real library, so that is changed, and not only the script's copy.
local function confine_strings(library)
  local format, rep = library.format, library.rep
  library.dump = nil
  function library.format(pattern, ...)
    for conversion in string.gmatch(pattern, "%%[-%d]*(.)") do
      if conversion == "p" then
        blame.fail("an address differs from run to run")
      end
    end
    local values = table.pack(...)
    for i = 1, values.n do
      values[i] = rank[type(values[i])] and values[i] or plain(values[i])
    end
    return format(pattern, table.unpack(values, 1, values.n))
  end
  function library.rep(text, count, separator) -- repeating nothing uses neither memory nor instructions
    return text == "" and (separator or "") == "" and "" or rep(text, count, separator)
  end
end
confine_strings(string)

-- In Lua, so that the instruction limit counts it.
local function move(from, first, last, at, to)
  local forward = at <= first or at > last
  to = to or from
  for i = forward and first or last, forward and last or first, forward and 1 or -1 do
    to[at + i - first] = from[i]
  end
  return to
end

-- A merge sort. Lua's own picks pivots by the clock, so it orders equal entries differently from run to run.
local function stable_sort(list, less)
  if #list < 2 then
    return
  end
  local left, right = table.move(list, 1, #list // 2, 1, {}), table.move(list, #list // 2 + 1, #list, 1, {})
  stable_sort(left, less)
  stable_sort(right, less)
  local l, r = 1, 1
  for i = 1, #list do
    if l > #left or r <= #right and (less and less(right[r], left[l]) or not less and right[r] < left[l]) then
      list[i], r = right[r], r + 1
    else
      list[i], l = left[l], l + 1
    end
  end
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
    repeat -- past entries that the loop has removed
      at = at + 1
    until keys[at] == nil or map[keys[at]] ~= nil
    return keys[at], map[keys[at]]
  end
end

sandbox.pairs = sorted_pairs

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

-- A word, or a table of words, that refuses surplus arguments. Lua drops them, so min(a, b, c) would ignore c.
local function counted(word, name)
  if type(word) == "table" then
    local words = {}
    for member, inner in pairs(word) do
      words[member] = counted(inner, name .. "." .. member)
    end
    return words
  end
  local info = type(word) == "function" and debug.getinfo(word, "u")
  if not info or info.isvararg then
    return word
  end
  return function(...)
    if select("#", ...) > info.nparams then
      blame.fail("%s() has too many arguments: it takes %d", name, info.nparams)
    end
    return word(...)
  end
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
    tostring = plain,
    type = type,
    math = copy(math, "random", "randomseed"),
    string = copy(string),
    table = copy(table),
  }
  env.table.move, env.table.sort = move, stable_sort
  function env.setmetatable(object, meta)
    if type(meta) == "table" then -- even `__gc = false` marks the object, for a finalizer that is added later
      blame.unless(rawget(meta, "__gc") == nil, "a finalizer would run outside the instruction limit")
      blame.unless(rawget(meta, "__mode") == nil, "a weak table's contents differ from run to run")
    end
    return setmetatable(object, meta)
  end
  for _, words in ipairs({ ... }) do
    for name, word in pairs(words) do
      env[name] = counted(word, name)
    end
  end
  return env
end

return sandbox
