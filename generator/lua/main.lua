-- The questions that generator/script.c asks of one kernel script. Arguments and results are plain data.
local blame = require("blame")
local kernel = require("kernel")
local options = require("options")
local plan = require("plan")
local sandbox = require("sandbox")
local setting = require("setting")
local signature = require("signature")
local symbol = require("symbol")

local main = { explain = blame.explain }
local env = sandbox.environment(signature.words, plan.words, kernel.words)
local spec, description, plans, fixed_options
local templates = {}
local current -- the selected shape and target, in the forms that a script sees

local function compile(source, name)
  local chunk, message = load(source, "@" .. name, "t", env)
  return chunk or error({ placed = message })
end

-- Only while the script loads, so that its revision covers every file that it uses.
local modules = {}
env.require = host.through_c(function(name)
  blame.unless(not spec, "require() works only while the script loads; move it to the top of the script")
  blame.unless(type(name) == "string" and not name:find("\0"), "require() takes a file's path, without .lua")
  if not modules[name] then
    modules[name] = {}
    modules[name] = table.pack(compile(host.module(name .. ".lua"), name .. ".lua")())
  end
  blame.unless(modules[name].n, '"%s" requires itself, or failed to load', name)
  return modules[name][1]
end)

function main.load(name)
  blame.script = name
  local declared = kernel.declared[compile(host.script(), name)() or false]
  if not declared then
    blame.at(name, "a kernel script must end with `return kernel({ ... })`")
  end
  spec, description, plans, fixed_options = declared.spec, declared.description, declared.plans, declared.options
  return description
end

function main.select(shape, buckets, target)
  local compiled, symbolic, bounds = {}, {}, {}
  local hidden = { rotation = '"rotation" is for input generators: a caller has none' }
  local function run_time(name, is_stride)
    symbolic[name] = symbol.named(name, is_stride)
    hidden[name] = ('"%s" is known only at launch: pass it to the kernel in the plan, or use its bounds'):format(name)
  end
  for _, dim in ipairs(description.signature.dimensions) do
    if buckets[dim.name] then
      run_time(dim.name)
      bounds[dim.name] = sandbox.strict(buckets[dim.name], "bounds." .. dim.name)
    else
      compiled[dim.name], symbolic[dim.name] = shape[dim.name], shape[dim.name]
    end
  end
  for _, entry in ipairs(description.signature.arguments) do
    for _, stride in ipairs(entry.strides or {}) do
      run_time(stride, true)
    end
  end
  local rotating = { rotation = symbol.named("rotation") }
  for name, value in pairs(symbolic) do
    rotating[name] = value
  end
  current = {
    compiled = sandbox.strict(compiled, "the shape", hidden),
    symbolic = sandbox.strict(symbolic, "the shape", hidden),
    rotating = sandbox.strict(rotating, "the shape"),
    concrete = sandbox.strict(shape, "the shape"),
    bounds = sandbox.strict(bounds, "bounds"),
    setting = setting.new(description.signature, shape, buckets, target),
  }
  env.target = sandbox.strict(target, "the target")
end

local function view(variant)
  return sandbox.strict(variant, "the variant")
end

-- Calls a function that works on values alone, if the script has it. It returns a `kind`, or nothing.
local function consult(fn, kind, ...)
  symbol.allowed = false
  local value = fn and fn(...)
  if value and type(value) ~= kind then
    blame.at(blame.definition(fn), "this function must return a %s, not a %s", kind, type(value))
  end
  return value or nil
end

function main.default(given)
  local values = consult(spec.default, "table", current.compiled, current.bounds, given or {})
  for name in pairs(values or {}) do
    if type(name) ~= "string" then
      blame.at(blame.definition(spec.default), "this function must return values by name")
    end
  end
  return values
end

local function build(fn, ...)
  symbol.allowed = true
  return plan.build(fn(...), fn, current.setting)
end

function main.decline(variant, searching)
  local v = view(variant)
  local function ask(fn)
    return consult(fn, "string", current.compiled, v, current.bounds)
  end
  local reason = ask(spec.decline) or searching and ask(spec.prune)
  return reason or select(2, build(spec.plan, current.symbolic, v))
end

-- The place of the launch that a message from the runtime starts by naming.
function main.blame(variant, message)
  local built = build(spec.plan, current.symbolic, view(variant))
  for i, use in ipairs(built.uses) do
    if message:sub(1, #use.name + 1) == use.name .. " " then
      return built.places[i]
    end
  end
end

function main.plan(variant)
  return (build(spec.plan, current.symbolic, view(variant)))
end

function main.options(variant)
  if fixed_options then
    return fixed_options
  end
  local given = consult(spec.options, "table", current.compiled, view(variant))
  return options.describe(given or {}, blame.definition(spec.options))
end

-- There is no other variant to fall back on.
local function insist(built, objection)
  return objection and error({ placed = objection }) or built
end

function main.support_plan(name)
  if name == "reference" and not spec.reference then
    return { plan = { launches = {}, workspace = {} }, uses = {}, places = {} }
  end
  local is_generator = name ~= "reference" and name ~= "probe"
  return insist(build(plans[name], is_generator and current.rotating or current.symbolic))
end

local function own_check(name, launches, built_checks)
  local place, lent, can_fail = blame.definition(spec.compare), {}, false
  local built = insist(plan.build(launches, spec.compare, current.setting, lent))
  for _, loan in ipairs(lent) do
    can_fail = can_fail or not loan.expected
    if loan.expected and not description.tolerance[loan.expected] then
      blame.at(place, 'expected() names "%s", which is not an output', loan.expected)
    end
  end
  if not can_fail then
    blame.at(place, 'the check of "%s" could never fail: pass faults() to one of its launches', name)
  end
  table.insert(built_checks, built)
  return { plan = built.plan, lent = lent }
end

-- For each result: its bounds, { exact }, { exact, as_set }, or { plan, lent }.
-- `built_checks`, if given, collects those plans with their uses.
function main.comparisons(built_checks)
  symbol.allowed = true
  local all, chosen = {}, not spec.compare and {} or spec.compare(current.symbolic)
  if type(chosen) ~= "table" then
    blame.at(blame.definition(spec.compare), "this function must return a comparison under each output's name")
  end
  for name, bounds in pairs(description.tolerance) do
    all[name] = bounds
  end
  for name, how in env.pairs(chosen) do
    if not all[name] then
      blame.at(blame.definition(spec.compare), 'compare() names "%s", which is not an output', tostring(name))
    elseif how ~= "exact" and how ~= "set" and type(how) ~= "table" then
      blame.at(blame.definition(spec.compare), 'compare "%s" by "exact", "set", or a list of launches', name)
    end
    local own = type(how) == "table" and own_check(name, how, built_checks or {})
    all[name] = own or { exact = true, as_set = how == "set" }
  end
  return all
end

-- The reference's plan, with the uses of every plan that runs from the support template, since one compile serves all.
function main.support()
  local support, others = main.support_plan("reference"), {}
  for name, fn in env.pairs(plans) do
    if name ~= "reference" and type(fn) == "function" then
      local is_built, built = pcall(main.support_plan, name) -- one that fails is reported when it is needed
      for _, use in ipairs(is_built and built.uses or {}) do
        use.is_probe = name == "probe" or nil
      end
      others[#others + 1] = is_built and built or nil
    end
  end
  main.comparisons(others)
  for _, other in ipairs(others) do
    table.move(other.uses, 1, #other.uses, #support.uses + 1, support.uses)
    table.move(other.places, 1, #other.places, #support.places + 1, support.places)
  end
  return support
end

function main.cost(valid)
  local cost = consult(spec.cost, "table", current.concrete, sandbox.strict(valid, "valid"))
  for name, value in pairs(cost or {}) do
    if name ~= "bytes" and name ~= "flops" or type(value) ~= "number" or not (value >= 0 and value < math.huge) then
      blame.at(blame.definition(spec.cost), "this function must return { bytes = ..., flops = ... }, each 0 or more")
    end
  end
  return cost
end

-- The profile that is closest to an access pattern, if any. The pattern's own is for scripts that do not say.
function main.advise(pattern)
  local advised = pattern.profile
  if spec.advise then
    advised = consult(spec.advise, "string", sandbox.strict(pattern, "the pattern"))
  end
  for _, name in ipairs(description.profiles) do
    if name == advised then
      return name
    end
  end
  if spec.advise and advised then
    blame.at(blame.definition(spec.advise), 'advise() names "%s", which is not a profile', advised)
  end
end

-- A template's globals last for one expansion, so that no variant's source depends on those before it.
function main.expand(name, variant)
  templates[name] = templates[name] or compile(host.translate(name), name)
  local s, v = current.compiled, view(variant)
  local constants = sandbox.strict(consult(spec.constants, "table", s, v) or {}, "constants")
  templates[name](s, v, constants, host.line, setmetatable({}, { __index = env }))
end

return main
