-- The values that a launch hands to the code: the words that make them, and their stored form (core/field.h).
-- Each also gets a `passes` and a `what`, by which generator/linkage.c checks it against the code.
local blame = require("blame")
local symbol = require("symbol")
local tensor_map = require("tensor_map")
local tree = require("tree")

local MAX_MEMBERS, MAX_NESTING = 256, 8

local passing = { words = {} }
local words = passing.words
local declared = setmetatable({}, { __mode = "k" }) -- from what a script holds, to what it means

local function declare(value)
  local made = {}
  declared[made] = value
  return made
end

-- A caller asks for the workspace's size by dimensions alone.
function words.workspace(bytes, options)
  local size, _, stride = symbol.tree(bytes, "a workspace's size")
  blame.unless(not stride, 'a workspace\'s size cannot depend on the stride "%s"; use dimensions', stride)
  options = blame.check_fields(options or {}, { zeroed = "boolean" }, "workspace()")
  return declare({ region = { bytes = size, zeroed = options.zeroed }, passes = "pointer", what = "a workspace" })
end

function words.tensor_map(source, options)
  local from = type(source) == "string" and { argument = source } or declared[source]
  blame.unless(from and (from.argument or from.region), "tensor_map() takes a tensor's name or a workspace")
  return declare({ map = tensor_map.declare(options), source = from, passes = "tensor_map", what = "a tensor map" })
end

-- What the tuner lends to a script's own check. The plan passes 0 for each, and the worker fills it in.
function words.expected(name)
  blame.unless(type(name) == "string", "expected() takes the name of an output")
  return declare({ loan = { expected = name }, passes = "pointer", what = "expected()" })
end

function words.faults()
  return declare({ loan = {}, passes = "pointer", what = "faults()" })
end

local function fits_int(number)
  return number >= -(1 << 31) and number < 1 << 31
end

-- `cols / 2` is a float in Lua, so a whole one serves as an int too.
local function read_float(number)
  local stored = number - number == 0 and number or number ~= number and "nan" or number > 0 and "inf" or "-inf"
  local is_whole = math.tointeger(number) and fits_int(number)
  return { stored = { real = stored }, passes = is_whole and "whole_float" or "float", what = "the float " .. stored }
end

local function read_number(given)
  local node, wide = symbol.tree(given, "a launch argument that is no name, float, boolean, struct or workspace")
  if not wide and math.type(node) and not fits_int(node) then
    local same_bits = node >> 32 == 0 and (", or to an unsigned int as %d"):format(node - (1 << 32)) or ""
    blame.fail("%s does not fit in an int: pass it with wide()%s", node, same_bits)
  end
  if wide then
    return { stored = { i64 = node }, passes = node == 0 and "null" or "wide", what = "a 64-bit integer" }
  end
  return { stored = { i32 = node }, passes = node == 0 and "zero" or "int", what = "a 32-bit integer" }
end

local function is_table(given)
  return type(given) == "table" and not declared[given] and not getmetatable(given)
end

local function read_leaf(given)
  if type(given) == "string" then
    return { argument = given }
  elseif type(given) == "boolean" then
    return { stored = { i32 = given and 1 or 0 }, passes = "int", what = "a boolean" }
  end
  return declared[given] or math.type(given) == "float" and read_float(given) or read_number(given)
end

-- Adds a { member, value } for the table and for all that it holds, where `member` is written as in C++.
local function read_members(given, member, depth, members)
  blame.unless(#members <= MAX_MEMBERS, "a struct has more than the limit of %d members", MAX_MEMBERS)
  if not is_table(given) then
    local value = read_leaf(given)
    blame.unless(not value.loan, "expected() and faults() cannot be members of a struct")
    table.insert(members, { member = member, value = value })
    return members
  end
  blame.unless(depth <= MAX_NESTING, "a struct is nested deeper than the limit of %d", MAX_NESTING)
  if given[1] ~= nil then
    blame.unless(depth > 1, "a struct's members need their names, as in { rows = s.rows }")
    local count = blame.check_list(given, MAX_MEMBERS, "an array")
    local what = ("a list of %d"):format(count)
    table.insert(members, { member = member, value = { passes = "list", what = what, count = count } })
    for i = 1, count do
      read_members(given[i], ("%s[%d]"):format(member, i - 1), depth + 1, members)
    end
    return members
  end
  table.insert(members, { member = member, value = { passes = "struct", what = "a struct" } })
  for _, name in ipairs(passing.sorted_names(given, blame.check_name, "each member of a struct")) do
    read_members(given[name], member .. "." .. name, depth + 1, members)
  end
  return members
end

function passing.sorted_names(map, check, what)
  local names = {}
  for name in pairs(map) do
    check(name, what)
    table.insert(names, name)
  end
  table.sort(names)
  return names
end

-- An entry of `args`, as a list of { member, value }. The first is the parameter itself.
function passing.read(given)
  return is_table(given) and read_members(given, "", 1, {}) or { { member = "", value = read_leaf(given) } }
end

-- The stored form of a value, or nil for a struct or a list. `plan` is a draft of plan.lua.
local function store(value, plan, place)
  local setting = plan.setting
  if value.argument then
    return { argument = setting:argument(value.argument, place).name }
  elseif value.region then
    return { region = plan:number(value.region, place) }
  elseif value.map then
    local source = value.source
    local entry = source.argument and setting:argument(source.argument, value.map.place)
    local map, fault = tensor_map.resolve(value.map, entry, source.region and source.region.bytes, setting)
    map.source = store(source, plan, place)
    plan:object(value.map.place, fault)
    return { tensor_map = map }
  elseif value.stored then
    setting:check_symbols(value.stored.i32 or value.stored.i64, place)
  end
  return value.loan and { i64 = 0 } or value.stored
end

local function describe(value, setting)
  local entry = setting.arguments[value.argument or false]
  if not entry then
    return { passes = value.passes, what = value.what, count = value.count }
  elseif entry.role == "scalar" then
    return { passes = entry.type, what = ('the %s scalar "%s"'):format(entry.type, entry.name) }
  end
  return { passes = "pointer", what = ('the tensor "%s"'):format(entry.name), type = setting:type_of(entry) }
end

-- Returns the stored form of what passing.read gave, and adds what the compiler must confirm to `checks`.
function passing.resolve(members, param, plan, place, checks)
  local stored = {}
  for _, each in ipairs(members) do
    stored[each.member] = store(each.value, plan, place)
    local check = describe(each.value, plan.setting)
    check.param, check.member = param, each.member
    table.insert(checks, check)
  end
  return stored[""] or { struct = stored }
end

-- The same for a __constant__ variable, which gets a tensor's contents and not its address.
function passing.resolve_constant(name, members, plan, place, checks)
  local value, setting = members[1].value, plan.setting
  if not value.argument and not value.stored then
    blame.at(place, "%s can be set to an argument, a number or a symbol, but not to %s", name, value.what)
  end
  local constant = { name = name, value = passing.resolve(members, 0, plan, place, checks) }
  local entry = setting.arguments[value.argument or false]
  if entry and entry.role ~= "scalar" then
    if entry.strides then
      blame.at(place, '"%s" is copied to %s in one piece, so it cannot have strides', entry.name, name)
    end
    local element, _, elements = setting:type_of(entry), tree.contiguous(entry.shape)
    constant.tensor_bytes = tree.fold({ "*", elements, host.element_bytes[element] }, setting.compiled)
    checks[1].passes, checks[1].count = "contents", tree.value(constant.tensor_bytes, {})
  end
  return constant
end

return passing
