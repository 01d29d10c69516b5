-- The questions that generator/script.c asks of one kernel script. Arguments and results are plain data.
local blame = require("blame")
local kernel = require("kernel")
local plan = require("plan")
local sandbox = require("sandbox")
local signature = require("signature")
local symbol = require("symbol")

local main = { explain = blame.explain }
local env = sandbox.environment(signature.words, plan.words, kernel.words)
local spec, description, plans
local is_argument, templates = {}, {}
local current -- the selected shape and target, in the forms that a script sees

local function compile(source, name)
  local chunk, message = load(source, "@" .. name, "t", env)
  return chunk or error({ placed = message })
end

function main.load(name)
  blame.script = name
  local declared = kernel.declared[compile(host.script(), name)() or false]
  if not declared then
    blame.at(name, "a kernel script must end with `return kernel({ ... })`")
  end
  spec, description, plans = declared.spec, declared.description, declared.plans
  for _, entry in ipairs(description.signature.arguments) do
    is_argument[entry.name] = true
  end
  return description
end

function main.select(shape, buckets, target)
  local compiled, symbolic, hidden, bounds = {}, {}, {}, {}
  local function run_time(name, wide)
    symbolic[name] = symbol.named(name, wide)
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
  run_time("rotation")
  current = {
    compiled = sandbox.strict(compiled, "the shape", hidden),
    symbolic = sandbox.strict(symbolic, "the shape"),
    concrete = sandbox.strict(shape, "the shape"),
    bounds = sandbox.strict(bounds, "bounds"),
    target = target,
  }
  env.target = sandbox.strict(target, "the target")
end

local function view(variant)
  return sandbox.strict(variant, "the variant")
end

local function expect(fn, kind, value)
  if value and type(value) ~= kind then
    blame.at(blame.definition(fn), "this function must return a %s, not a %s", kind, type(value))
  end
  return value or nil
end

function main.default()
  return spec.default and expect(spec.default, "table", spec.default(current.compiled, current.bounds))
end

local function build(fn, ...)
  local built, places = plan.build(fn(current.symbolic, ...), fn, is_argument, current.target)
  return { plan = built, places = places }
end

function main.decline(variant, searching)
  local v = view(variant)
  local function ask(fn)
    return fn and expect(fn, "string", fn(current.compiled, v, current.bounds))
  end
  return ask(spec.decline) or searching and ask(spec.prune) or plan.exceeds(build(spec.plan, v).plan, current.target)
end

function main.plan(variant)
  return build(spec.plan, view(variant))
end

function main.support_plan(name)
  return build(plans[name])
end

function main.cost(valid)
  return spec.cost and expect(spec.cost, "table", spec.cost(current.concrete, sandbox.strict(valid, "valid")))
end

function main.expand(name, variant)
  templates[name] = templates[name] or compile(host.translate(name), name)
  local s, v = current.compiled, view(variant)
  local constants = spec.constants and expect(spec.constants, "table", spec.constants(s, v))
  templates[name](s, v, sandbox.strict(constants or {}, "constants"), host.line)
end

return main
