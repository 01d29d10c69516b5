-- kernel({...}): checks a script's declaration, and describes it to the host.
local blame = require("blame")
local options = require("options")
local signature = require("signature")

local MAX_PARAMETERS, MAX_GENERATORS = 32, 32

local kernel = { words = {}, declared = {} }

local required = { "name", "template", "shape", "args", "plan" }
local fields = {
  name = "string",
  template = "string",
  support = "string",
  include = "table",
  options = "any",
  shape = "table",
  args = "table",
  space = "table",
  default = "function",
  decline = "function",
  prune = "function",
  constants = "function",
  plan = "function",
  reference = "function",
  probe = "function",
  cost = "function",
  profiles = "table",
  advise = "function",
  hostile = "table",
  tolerance = "table",
  compare = "function",
  repeatable = "boolean",
  borrow = "boolean",
}

local function describe_parameter(entry)
  blame.check_fields(entry, { "string", "table", range = "table", only = "table" }, "a parameter { name, values }")
  blame.check_name(entry[1], "a parameter")
  blame.check_values(entry[2], "the values of " .. entry[1])
  local described = { name = entry[1], default = entry[2][1], values = table.move(entry[2], 1, #entry[2], 1, {}) }
  if type(described.default) == "number" then
    table.sort(described.values)
  end
  if entry.range then
    blame.check_list(entry.range, 2, "the range of " .. entry[1])
    local least, most = entry.range[1], entry.range[2]
    local whole = math.type(least) == "integer" and math.type(most) == "integer" and type(described.default) == "number"
    local holds = whole and least <= described.values[1] and most >= described.values[#described.values]
    blame.unless(holds, "the range of %s must be { least, most }, around its values", entry[1])
    described.range = { least, most }
  end
  return described
end

-- `only = { name, value }` names an earlier parameter, which has no such condition itself.
local function describe_condition(only, name, earlier)
  blame.check_list(only, 2, '"only" of ' .. name)
  for _, parameter in ipairs(earlier) do
    for _, value in ipairs(parameter.name == only[1] and not parameter.only and parameter.values or {}) do
      if value == only[2] then
        return { name = parameter.name, value = value }
      end
    end
  end
  blame.fail('"only" of %s must be { name, value } of an earlier parameter that always applies', name)
end

local function describe_space(space)
  local described, seen = {}, {}
  for i = 1, blame.check_list(space, MAX_PARAMETERS, "the space") do
    local parameter = describe_parameter(space[i])
    parameter.only = space[i].only and describe_condition(space[i].only, parameter.name, described)
    described[i] = parameter
    local name = parameter.name:lower()
    blame.unless(not seen[name], 'the space has "%s" twice', name)
    seen[name] = true
  end
  return described
end

-- Adds each { name, function } to `by_name`, and returns the names in order.
local function describe_generators(list, what, by_name)
  local names = {}
  for i = 1, blame.check_list(list, MAX_GENERATORS, what) do
    blame.check_fields(list[i], { "string", "function" }, "each { name, function } of " .. what)
    local name = list[i][1]
    blame.check_name(name, "each entry of " .. what)
    blame.unless(list[i][2], '"%s" of %s has no function', name, what)
    blame.unless(not by_name[name], 'the name "%s" in %s is already taken', name, what)
    names[i], by_name[name] = name, list[i][2]
  end
  return names
end

local function describe_bounds(given, what)
  blame.check_fields(given, { abs = "number", rel = "number", row = "number" }, what)
  for _, bound in pairs(given) do
    blame.unless(bound >= 0 and bound < math.huge, "%s must be finite, and 0 or more", what)
  end
  blame.unless(not given.row or not given.rel, "%s takes rel or row, not both", what)
  return { abs = (given.abs or 0) + 0.0, rel = (given.rel or given.row or 0) + 0.0, by_row = given.row ~= nil }
end

-- One set of bounds for every result, or a set under each result's name. No bounds means equality.
local function describe_tolerance(tolerance, arguments)
  local described, by_name = {}, false
  for _, value in pairs(tolerance) do
    by_name = by_name or type(value) == "table"
  end
  for _, entry in ipairs(arguments) do
    if entry.role == "output" or entry.role == "inout" then
      described[entry.name] = describe_bounds(by_name and (tolerance[entry.name] or {}) or tolerance, "the tolerance")
    end
  end
  for name in pairs(by_name and tolerance or {}) do
    blame.unless(described[name], 'the tolerance names "%s", which is not an output', tostring(name))
  end
  return described
end

-- A list is checked now, and a function's result for each variant.
local function describe_compiler(spec, description)
  if spec.include then
    description.include_place = blame.refine(description.place, "%f[%w_]include%s*=")
    description.include = options.describe_folders(spec.include, description.include_place)
  end
  description.has_options = spec.options ~= nil
  if description.has_options and type(spec.options) ~= "function" then
    local place = blame.refine(description.place, "%f[%w_]options%s*=")
    if type(spec.options) ~= "table" then
      blame.at(place, '"options" must be a list, or a function that returns one')
    end
    return options.describe(spec.options, place)
  end
end

local function describe(spec)
  blame.check_fields(spec, fields, "kernel()")
  for _, field in ipairs(required) do
    blame.unless(spec[field], 'the kernel has no "%s"', field)
  end
  blame.check_name(spec.name, "the kernel")

  -- true keeps a name taken
  local plans = { reference = spec.reference or true, probe = spec.probe or true, default = true }
  local built = signature.build(spec.name, spec.shape, spec.args)
  built.parameters = describe_space(spec.space or {})
  local description = {
    signature = built,
    place = blame.here() or blame.definition(spec.plan),
    template = spec.template,
    support = spec.support,
    profiles = describe_generators(spec.profiles or {}, "the profiles", plans),
    hostile = describe_generators(spec.hostile or {}, "the hostile inputs", plans),
    tolerance = describe_tolerance(spec.tolerance or {}, built.arguments),
    repeatable = spec.repeatable or false,
    has_probe = spec.probe ~= nil,
    has_reference = spec.reference ~= nil,
  }
  built.default_profile, built.borrow = description.profiles[1], spec.borrow
  return { spec = spec, description = description, plans = plans, options = describe_compiler(spec, description) }
end

-- `return kernel({...})` is a tail call, which would erase the caller's line. A call through C keeps it.
kernel.words.kernel = host.through_c(function(spec)
  local made = {}
  kernel.declared[made] = describe(spec)
  return made
end)

return kernel
