-- A script's `include` and `options`, as the compiler takes them (generator/unit.h).
local blame = require("blame")
local sandbox = require("sandbox")

local MAX_FOLDERS, MAX_OPTIONS, MAX_OPTION_BYTES = 16, 256, 4096

local options = {}

local refused = {}
for why, names in pairs({
  ["the target is this GPU's, or that of --arch"] = "--gpu-architecture -arch",
  ["list the folder in `include`, so that an edit to its headers is noticed"] = "--include-path -I",
  ["#include the header from the template, so that an edit to it is noticed"] = "--pre-include -include",
  ["a variant is one whole cubin, which is never linked"] = "--device-c -dc --relocatable-device-code=true -rdc=true "
    .. "--extensible-whole-program -ewp --dlink-time-opt -dlto --optix-ir -optix-ir "
    .. "--fdevice-syntax-only -fdevice-syntax-only",
  ["variants are compiled side by side, and cannot share its files"] = "--pch -pch --create-pch -create-pch "
    .. "--use-pch -use-pch",
}) do
  for name in names:gmatch("%S+") do
    refused[name] = why
  end
end

local function is_one_line(text)
  return type(text) == "string" and #text <= MAX_OPTION_BYTES and not text:find("[\0\r\n]") and text:sub(-1) ~= "\\"
end

function options.describe_folders(folders, place)
  local count = blame.check_list(folders, MAX_FOLDERS, '"include"')
  for i = 1, count do
    if not is_one_line(folders[i]) or folders[i] == "" then
      blame.at(place, 'entry %d of "include" must be the path of a folder', i)
    end
  end
  return table.move(folders, 1, count, 1, {})
end

local function macro_text(name, value, place)
  if type(value) == "boolean" then
    return value and "1" or "0"
  elseif type(value) == "number" and value - value == 0 then
    return host.number_text(value)
  elseif not is_one_line(value) then
    blame.at(place, 'the macro "%s" must be a finite number, a boolean or one line of text', name)
  end
  return value
end

local found = {} -- a search asks again for each variant

local function place_of(name, start)
  local key = start .. " " .. name
  found[key] = found[key] or blame.refine(start, "[\"']" .. name:gsub("%p", "%%%0"))
  return found[key]
end

local function add_word(described, word, place)
  local words, number = described.words, #described.words + 1
  if not is_one_line(word) or word == "" then
    blame.at(place, 'entry %d of "options" must be one option, such as "--use_fast_math"', number)
  end
  local name = word:match("^[^= ]*")
  place = place_of(name, place)
  described.places[name] = place
  local why = refused[word] or refused[name] or refused[word:sub(1, 2)]
  if why and words[number - 1] ~= "-Xptxas" and words[number - 1] ~= "--ptxas-options" then
    blame.at(place, 'the option "%s" cannot be used: %s', word, why)
  end
  local is_value = words[number - 1] == "-D" or words[number - 1] == "--define-macro"
  local macro = is_value and word or word:match("^%-D[= ]?(.*)") or word:match("^%-%-define%-macro[= ](.*)") or ""
  if macro:find("^[%a_]") then
    local head, value = macro:match("^(.-)=(.*)$")
    table.insert(described.set, (head or macro) .. " " .. (value or "1"))
  end
  words[number] = word
end

-- `given` may be the variant itself, which only the sandbox's pairs can read.
function options.describe(given, place)
  local described, count = { place = place, places = {}, words = {}, macros = {}, set = {} }, 0
  for key, value in sandbox.pairs(given) do
    count = count + 1
    if count > MAX_OPTIONS then
      blame.at(place, '"options" has more than the limit of %d entries', MAX_OPTIONS)
    elseif math.type(key) == "integer" and key > 0 then -- in order, and past any entry that is nil
      if value then
        add_word(described, value, place)
      end
    elseif type(key) == "string" and key:find("^[A-Za-z_][A-Za-z0-9_]*$") then
      table.insert(described.macros, key .. " " .. macro_text(key, value, place))
      table.insert(described.set, described.macros[#described.macros])
    else
      blame.at(place, '"%s" of "options" is not the name of a macro', tostring(key))
    end
  end
  return described
end

return options
