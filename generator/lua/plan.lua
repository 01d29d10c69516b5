-- The words that describe launches, and the plan that they add up to (core/plan.h).
local blame = require("blame")
local symbol = require("symbol")

local MAX_STEPS, MAX_PARAMS, MAX_REGIONS = 8, 48, 8

local plan = { words = { wide = symbol.widen, cdiv = symbol.cdiv, min = symbol.min, max = symbol.max } }
local launches, regions = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })

-- A caller asks for the workspace's size by dimensions alone.
function plan.words.workspace(bytes)
  local made, tree, _, stride = {}, symbol.tree(bytes, "a workspace's size")
  blame.unless(not stride, 'a workspace\'s size cannot depend on the stride "%s"; use dimensions', stride)
  regions[made] = { bytes = tree }
  return made
end

-- What the tuner lends to a script's own check. The plan passes 0 for each, and the worker fills it in.
local loans = setmetatable({}, { __mode = "k" })

local function loan(what)
  local made = {}
  loans[made] = what
  return made
end

function plan.words.expected(name)
  blame.unless(type(name) == "string", "expected() takes the name of an output")
  return loan({ expected = name })
end

function plan.words.faults()
  return loan({})
end

local function three(given, what, constant)
  blame.unless(given, "launch() needs %s", what)
  local list = (type(given) ~= "table" or symbol.is(given)) and { given } or given
  local extents = { 1, 1, 1 }
  for axis = 1, blame.check_list(list, 3, what) do
    extents[axis] = symbol.tree(list[axis], what)
    local known = math.type(extents[axis]) and extents[axis] >= 1 and extents[axis] < 1 << 20
    blame.unless(known or not constant, "%s must be 1 or more, and cannot depend on a run-time dimension", what)
  end
  return extents
end

local function parameter(given)
  if type(given) == "string" then
    return { argument = given }
  elseif regions[given] then
    return { region = regions[given] }
  elseif loans[given] then
    return { loan = loans[given] }
  end
  local tree, wide = symbol.tree(given, "a launch argument that is not a name or a workspace")
  local fits = wide or not math.type(tree) or tree >= -(1 << 31) and tree < 1 << 31
  blame.unless(fits, "%s does not fit in an int: pass it with wide()", tree)
  return { [wide and "i64" or "i32"] = tree }
end

local fields = { grid = "any", block = "any", cluster = "any", smem_bytes = "number", dependent = "boolean" }
fields.args = "table"

function plan.words.launch(name, options)
  blame.check_name(name, "a launch")
  blame.check_fields(options, fields, "launch()")
  local step = {
    ["function"] = name,
    grid = three(options.grid, "the grid"),
    block = three(options.block, "the block", true),
    cluster = three(options.cluster or 1, "the cluster", true),
    smem_bytes = symbol.tree(options.smem_bytes or 0, "smem_bytes"),
    dependent = options.dependent or false,
    params = {},
  }
  blame.unless(step.smem_bytes >= 0, "smem_bytes is negative")
  for i = 1, blame.check_list(options.args or {}, MAX_PARAMS, "the launch's args") do
    step.params[i] = parameter(options.args[i])
  end
  local made = {}
  launches[made] = { step = step, place = blame.here() }
  return made
end

-- Copies a step, with its regions numbered in order of first use.
local function resolve(declared, built, numbers, is_argument, lent)
  local step = {}
  for field, value in pairs(declared.step) do
    step[field] = value
  end
  step.params = {}
  for i, param in ipairs(declared.step.params) do
    if param.argument and not is_argument[param.argument] then
      blame.at(declared.place, 'the kernel has no argument "%s"', param.argument)
    end
    if param.region and not numbers[param.region] then
      numbers[param.region] = #built.workspace
      table.insert(built.workspace, param.region.bytes)
    end
    if param.loan and not lent then
      blame.at(declared.place, "expected() and faults() are for the launches of compare() alone")
    elseif param.loan then
      table.insert(lent, { step = #built.launches, param = i - 1, expected = param.loan.expected })
    end
    step.params[i] = param.region and { region = numbers[param.region] } or param.loan and { i64 = 0 } or param
  end
  return step
end

-- Returns the plan that `source` made, and where each launch was written. Loans are added to `lent`, if given.
function plan.build(list, source, is_argument, target, lent)
  local built, places, numbers = { launches = {}, workspace = {} }, {}, {}
  local count = 0
  for _ in pairs(type(list) == "table" and list or {}) do
    count = count + 1
  end
  for i = 1, math.max(count, 1) do
    local declared = count > 0 and count <= MAX_STEPS and launches[list[i]]
    if not declared then
      blame.at(blame.definition(source), "this function must return a list of 1 to %d launches", MAX_STEPS)
    end
    built.launches[i], places[i] = resolve(declared, built, numbers, is_argument, lent), declared.place
    built.launches[i].dependent = declared.step.dependent and target.sm >= 90
  end
  if #built.workspace > MAX_REGIONS then
    blame.at(blame.definition(source), "a plan may use at most %d workspaces", MAX_REGIONS)
  end
  return built, places
end

-- A script can hold on to what dim.fixed() and the rest return, even if it leaves them out of the shape.
function plan.check_symbols(built, source, is_number)
  local function check(tree)
    if type(tree) == "table" then
      check(tree[2])
      check(tree[3])
    elseif type(tree) == "string" and not is_number[tree] then
      blame.at(blame.definition(source), '"%s" is not a number in the kernel\'s shape list', tree)
    end
  end
  for _, step in ipairs(built.launches) do
    for _, extent in ipairs(step.grid) do
      check(extent)
    end
    for _, param in ipairs(step.params) do
      check(param.i32 or param.i64)
    end
  end
  for _, bytes in ipairs(built.workspace) do
    check(bytes)
  end
end

-- Why the target cannot run the plan, if it cannot.
function plan.exceeds(built, target)
  for _, step in ipairs(built.launches) do
    local blocks = step.cluster[1] * step.cluster[2] * step.cluster[3]
    if step.smem_bytes > target.smem_bytes then
      local reason = "it needs %d bytes of shared memory, and %s has %d"
      return reason:format(step.smem_bytes, target.arch, target.smem_bytes)
    elseif step.block[1] * step.block[2] * step.block[3] > 1024 or step.block[3] > 64 then
      return "a block has at most 1024 threads, and at most 64 along z"
    elseif blocks > (target.sm >= 90 and 16 or 1) then
      return ("%s has no clusters of %d blocks"):format(target.arch, blocks)
    end
  end
end

return plan
