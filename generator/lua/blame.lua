-- Errors that point at the user's file and line, however deep in the vocabulary they are found.
local blame = {}

-- The innermost place on the stack that is the user's own. The vocabulary's chunks are named with "=".
function blame.here()
  for level = 2, 200 do
    local frame = debug.getinfo(level, "Sl")
    if not frame then
      break
    end
    if frame.source:sub(1, 1) == "@" and frame.currentline > 0 then
      return frame.source:sub(2) .. ":" .. frame.currentline
    end
  end
end

function blame.definition(fn)
  local info = debug.getinfo(fn, "S")
  return info.source:sub(2) .. ":" .. info.linedefined
end

-- The script's first line from `place` on that matches, or else `place`. Lua knows only where a table starts.
function blame.refine(place, pattern)
  local file, first = place:match("^(.*):(%d+)$")
  local number = 0
  for line in (file == blame.script and host.script() or ""):gmatch("[^\n]*") do
    number = number + 1
    if number >= tonumber(first) and not line:find("^%s*%-%-") and line:find(pattern) then
      return file .. ":" .. number
    end
  end
  return place
end

function blame.at(place, format, ...)
  error({ placed = (place or blame.script) .. ": " .. format:format(...) })
end

function blame.fail(format, ...)
  blame.at(blame.here(), format, ...)
end

function blame.unless(ok, format, ...)
  if not ok then
    blame.fail(format, ...)
  end
end

-- The message handler: whatever was thrown becomes one line that starts with a place.
function blame.explain(thrown)
  if type(thrown) == "table" and type(rawget(thrown, "placed")) == "string" then
    return thrown.placed
  end
  local message = type(thrown) == "string" and thrown or "an error of type " .. type(thrown)
  message = message:gsub("^kernwright%.%a+:%d+: ", "")
  if message:find("^[^\n]-:%d+: ") then
    return message
  end
  return (blame.here() or blame.script) .. ": " .. message
end

function blame.check_name(name, what)
  local ok = type(name) == "string" and #name < 64 and name:find("^[A-Za-z_][A-Za-z0-9_]*$")
  blame.unless(ok, "%s needs a name of up to 63 letters, digits and underscores", what)
end

-- Refuses a misspelt or mistyped field, which would otherwise be ignored. `fields` maps names to types or "any".
function blame.check_fields(given, fields, what)
  blame.unless(type(given) == "table", "%s takes a table of options", what)
  for name, value in pairs(given) do
    if not fields[name] then
      local known = {}
      for field in pairs(fields) do
        known[#known + 1] = type(field) == "string" and field or nil
      end
      table.sort(known)
      blame.fail('%s has no option "%s" (options: %s)', what, tostring(name), table.concat(known, ", "))
    end
    local wanted = fields[name]
    blame.unless(wanted == "any" or type(value) == wanted, '"%s" of %s must be a %s', name, what, wanted)
  end
  return given
end

-- Returns the length of a list, and refuses one with holes or named fields.
function blame.check_list(list, most, what)
  blame.unless(type(list) == "table", "%s must be a list", what)
  local count = 0
  for _ in pairs(list) do
    count = count + 1
  end
  for i = 1, count do
    blame.unless(list[i] ~= nil, "entry %d of %s is nil, or an entry has a name", i, what)
  end
  blame.unless(count <= most, "%s has more than the limit of %d entries", what, most)
  return count
end

-- A list of distinct numbers, booleans or words that can be typed on a command line.
function blame.check_values(values, what)
  blame.unless(blame.check_list(values, 1024, what) > 0, "%s is empty", what)
  local seen = {}
  for _, value in ipairs(values) do
    local kind = type(value)
    local finite = kind == "number" and value - value == 0
    local word = kind == "string" and #value < 64 and value:find("^[A-Za-z0-9_.+-]+$")
    blame.unless(finite or word or kind == "boolean", "%s must be numbers, booleans or single words", what)
    blame.unless(kind == type(values[1]), "%s must all be of one type", what)
    local spelt = kind == "string" and value:lower() or value
    blame.unless(not seen[spelt], "%s has %s twice", what, tostring(value))
    seen[spelt] = true
  end
end

return blame
