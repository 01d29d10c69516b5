-- The words that declare dimensions and arguments, and the signature that they add up to.
local blame = require("blame")
local symbol = require("symbol")

local MAX_DIMS, MAX_ARGS, MAX_RANK, MAX_SYMBOLS = 24, 24, 6, 64
local INT_MAX = (1 << 31) - 1

local signature = { words = { dim = {} } }
local words = signature.words
local dims, args, types = {}, {}, {} -- from what a script holds, to what was declared

for name in pairs(host.element_bytes) do
  words[name], types[name] = name, true
end

local function declare(entry)
  local made = symbol.named(entry.name)
  dims[made] = { entry = entry, place = blame.here() }
  return made
end

local function whole(value, least, most, what)
  local number = type(value) == "number" and math.tointeger(value)
  blame.unless(number and number >= least and number <= most, "%s must be whole, from %d to %d", what, least, most)
  return number
end

-- The limits move inwards to multiples. What the script names outright must be one.
local function apply_multiple(entry, multiple)
  entry.multiple_of = multiple > 1 and multiple or nil
  entry.min, entry.max = symbol.cdiv(entry.min, multiple) * multiple, entry.max // multiple * multiple
  blame.unless(entry.min <= entry.max, "no multiple of %d lies within the limits of %s", multiple, entry.name)
  for _, value in ipairs({ entry.default or 0, table.unpack(entry.edges or {}) }) do
    blame.unless(value % multiple == 0, "%s is a multiple of %d, and %d is not", entry.name, multiple, value)
  end
end

for _, kind in ipairs({ "fixed", "bucket", "free" }) do
  local fields = { default = "number", min = "number", max = "number", multiple_of = "number" }
  fields.edges = kind == "bucket" and "table" or nil
  words.dim[kind] = function(name, options)
    blame.check_name(name, "a dimension")
    options = blame.check_fields(options or {}, fields, "dim." .. kind)
    local entry = { name = name, kind = kind, min = whole(options.min or 1, 0, INT_MAX, "min of " .. name) }
    entry.max = whole(options.max or INT_MAX, entry.min, INT_MAX, "max of " .. name)
    entry.default = options.default and whole(options.default, entry.min, entry.max, "the default of " .. name)
    if options.edges then
      entry.edges = {}
      for i = 1, blame.check_list(options.edges, 256, "the edges of " .. name) do
        local least = i == 1 and entry.min or entry.edges[i - 1] + 1
        entry.edges[i] = whole(options.edges[i], least, entry.max, "each edge of " .. name .. " ascends and")
      end
    end
    apply_multiple(entry, whole(options.multiple_of or 1, 1, INT_MAX, "multiple_of of " .. name))
    return declare(entry)
  end
end

function words.dim.choice(name, values)
  blame.check_name(name, "a dimension")
  blame.check_values(values, "the values of " .. name)
  for _, value in ipairs(values) do
    blame.unless(math.type(value) ~= "float", "the values of %s must be whole numbers, booleans or words", name)
  end
  return declare({ name = name, kind = "choice", values = table.move(values, 1, #values, 1, {}) })
end

-- A type's name, or the name of the choice that picks one; and the narrowest element.
local function element_type(given, name)
  local choice = dims[given] and dims[given].entry
  local bytes = 16
  for _, value in ipairs(choice and choice.values or { given or false }) do
    blame.unless(types[value], '"%s" needs an element type, such as f32, or a dim.choice of them', name)
    bytes = math.min(bytes, host.element_bytes[value])
  end
  return choice and choice.name or given, bytes
end

local function argument(entry)
  local made = {}
  args[made] = { entry = entry, place = blame.here() }
  return made
end

local tensor_fields = { optional = "boolean", strides = "table", align = "number" }
local role_fields = {
  input = { shared = "boolean", steers = "boolean", points_into = "table" },
  output = {},
  inout = { shared = "boolean" },
}
for name, kind in pairs(tensor_fields) do
  for _, fields in pairs(role_fields) do
    fields[name] = kind
  end
end

local function add_strides(entry, strides)
  entry.strides = {}
  for i = 1, blame.check_list(strides, #entry.shape, "the strides of " .. entry.name) do
    blame.check_name(strides[i], "a stride")
    entry.strides[i] = strides[i]
  end
end

local function add_tuner_hints(entry, options)
  entry.shared, entry.steers = options.shared or nil, options.steers or nil
  local is_index = entry.type == "i32" or entry.type == "i64"
  blame.unless(not entry.steers or is_index, '"%s" steers the work, so it must be i32 or i64', entry.name)
  if options.points_into then
    blame.check_list(options.points_into, 2, "points_into of " .. entry.name)
    local pages = dims[options.points_into[1]]
    blame.unless(entry.steers, "points_into needs steers = true")
    blame.unless(pages and pages.entry.kind == "free", "points_into is { a dim.free of pages, entries in a page }")
    entry.points_into = { pages = pages.entry.name, unit = symbol.tree(options.points_into[2] or 1, "a page's size") }
  end
end

for _, role in ipairs({ "input", "output", "inout" }) do
  words[role] = function(name, element, shape, options)
    blame.check_name(name, "an argument")
    options = blame.check_fields(options or {}, role_fields[role], role .. "()")
    local type_name, bytes = element_type(element, name)
    local entry = { name = name, role = role, type = type_name, shape = {}, optional = options.optional or nil }
    for axis = 1, blame.check_list(shape, MAX_RANK, "the shape of " .. name) do
      entry.shape[axis] = symbol.tree(shape[axis], "each extent of " .. name)
    end
    entry.align = whole(options.align or 16, bytes, 16, "align of " .. name)
    blame.unless(entry.align & (entry.align - 1) == 0, "align of %s must be a power of two", name)
    if options.strides then
      add_strides(entry, options.strides)
    end
    add_tuner_hints(entry, options)
    return argument(entry)
  end
end

-- The whole numbers that each type holds, or true for a float.
local scalar_types = {
  f32 = true,
  f64 = true,
  i32 = { -INT_MAX - 1, INT_MAX },
  i64 = { math.mininteger, math.maxinteger },
  u32 = { 0, (1 << 32) - 1 },
  u64 = { 0, math.maxinteger },
  bool = { 0, 1 },
}

-- scalar(name, type, default), or scalar(name, type, { example = value }) for one that callers must pass.
function words.scalar(name, element, value)
  blame.check_name(name, "an argument")
  local range = scalar_types[element]
  blame.unless(range, 'the scalar "%s" must be f32, f64, i32, i64, u32, u64 or bool', name)
  local field = type(value) == "table" and "example" or "default"
  if field == "example" then
    value = blame.check_fields(value, { example = element == "bool" and "any" or "number" }, "scalar()").example
  end
  if element == "bool" and type(value) == "boolean" then
    value = value and 1 or 0
  end
  blame.unless(type(value) == "number" and value - value == 0, '"%s" needs a finite default or example', name)
  if range ~= true then
    value = whole(value, range[1], range[2], "the value of " .. name)
  end
  return argument({ name = name, role = "scalar", type = element, [field] = value })
end

local function check_uses(tree, listed, declared)
  if type(tree) == "table" then
    check_uses(tree[2], listed, declared)
    check_uses(tree[3], listed, declared)
  elseif type(tree) == "string" then
    local entry = listed[tree]
    if not entry or (entry.values and type(entry.values[1]) ~= "number") then
      blame.at(declared.place, '"%s" is not a number in the kernel\'s shape list', tree)
    end
  end
end

local function check_argument(declared, listed)
  local entry = declared.entry
  for _, extent in ipairs(entry.shape or {}) do
    check_uses(extent, listed, declared)
  end
  if entry.points_into then
    check_uses({ "*", entry.points_into.pages, entry.points_into.unit }, listed, declared)
  end
  if not types[entry.type] and not listed[entry.type] then
    blame.at(declared.place, 'the choice "%s" is not in the kernel\'s shape list', entry.type)
  end
end

-- Each optional argument adds a choice of its own name, false or true, after the declared dimensions.
function signature.build(name, shape, arguments)
  local built = { name = name, dimensions = {}, arguments = {} }
  local taken, listed, symbols = { rotation = true }, {}, 1
  local function claim(word, declared, is_symbol)
    if taken[word:lower()] or types[word] then
      blame.at(declared.place, 'the name "%s" is already taken', word)
    end
    taken[word:lower()], symbols = true, symbols + (is_symbol and 1 or 0)
  end

  for i = 1, blame.check_list(shape, MAX_DIMS, "the kernel's shape") do
    local declared = dims[shape[i]] or blame.fail("entry %d of the kernel's shape is not a dimension", i)
    claim(declared.entry.name, declared, true)
    built.dimensions[i], listed[declared.entry.name] = declared.entry, declared.entry
  end
  local writes = false
  for i = 1, blame.check_list(arguments, MAX_ARGS, "the kernel's args") do
    local declared = args[arguments[i]] or blame.fail("entry %d of the kernel's args is not an argument", i)
    local entry = declared.entry
    claim(entry.name, declared, entry.optional)
    check_argument(declared, listed)
    for _, stride in ipairs(entry.strides or {}) do
      claim(stride, declared, true)
    end
    if entry.optional then
      table.insert(built.dimensions, { name = entry.name, kind = "choice", values = { false, true } })
    end
    built.arguments[i], writes = entry, writes or entry.role == "output" or entry.role == "inout"
  end
  blame.unless(writes, "the kernel has no output or inout argument")
  blame.unless(#built.dimensions <= MAX_DIMS, "more than %d dimensions and optional arguments", MAX_DIMS)
  blame.unless(symbols <= MAX_SYMBOLS, "more than %d dimensions and strides", MAX_SYMBOLS - 1)
  return built
end

return signature
