-- launch(), and the plan that a list of launches adds up to (core/plan.h).
local blame = require("blame")
local passing = require("passing")
local symbol = require("symbol")
local tree = require("tree")

local MAX_STEPS, MAX_PARAMS, MAX_REGIONS, MAX_CONSTANTS, MAX_NAME_BYTES = 8, 48, 8, 8, 512
local SM_THREADS, SM_BLOCKS, RESERVED_SMEM_BYTES = 2048, 32, 1024 -- no multiprocessor holds more

local plan = { words = { wide = symbol.widen, cdiv = symbol.cdiv, min = symbol.min, max = symbol.max } }
local launches = setmetatable({}, { __mode = "k" })

for name, word in pairs(passing.words) do
  plan.words[name] = word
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

local function check_cpp_name(name, what)
  local ok = type(name) == "string" and #name <= MAX_NAME_BYTES and name:find("^[%a_:][%w_:<>,%(%) %+%-%*&]*$")
  blame.unless(ok, '%s needs a name of up to %d characters, such as "f" or "ns::f<128, float>"', what, MAX_NAME_BYTES)
end

local fields = { grid = "any", block = "any", cluster = "any", smem_bytes = "any", args = "table", constant = "table" }
fields.dependent, fields.cooperative = "boolean", "boolean"

function plan.words.launch(name, options)
  check_cpp_name(name, "a launch")
  blame.check_fields(options, fields, "launch()")
  local smem_bytes, _, stride = symbol.tree(options.smem_bytes or 0, "smem_bytes")
  blame.unless(not stride, 'smem_bytes cannot depend on the stride "%s"; use dimensions', stride)
  blame.unless(not math.type(smem_bytes) or smem_bytes >= 0, "smem_bytes is negative")
  local declared = {
    place = blame.here(),
    name = name,
    grid = three(options.grid, "the grid"),
    block = three(options.block, "the block", true),
    cluster = three(options.cluster or 1, "the cluster", true),
    smem_bytes = smem_bytes,
    dependent = options.dependent,
    cooperative = options.cooperative,
    args = {},
    constants = {},
  }
  for i = 1, blame.check_list(options.args or {}, MAX_PARAMS, "the launch's args") do
    declared.args[i] = passing.read(options.args[i])
  end
  for i, variable in ipairs(passing.sorted_names(options.constant or {}, check_cpp_name, "each constant")) do
    blame.unless(i <= MAX_CONSTANTS, "a launch may set at most %d constants", MAX_CONSTANTS)
    declared.constants[i] = { name = variable, members = passing.read(options.constant[variable]) }
  end
  local made = {}
  launches[made] = declared
  return made
end

-- A plan while it is being built.
local draft = {}
local Draft = { __index = draft }

-- Regions are numbered in order of first use.
function draft:number(region, place)
  if not self.numbers[region] then
    local built = self.plan
    self.numbers[region] = #built.workspace
    table.insert(built.workspace, self.setting:check_symbols(region.bytes, place))
    if region.zeroed then
      built.zeroed = built.zeroed or {}
      table.insert(built.zeroed, self.numbers[region])
    end
  end
  return self.numbers[region]
end

-- Keeps the first reason why the plan cannot run at this shape, or on this target.
function draft:object(place, reason)
  self.objection = self.objection or reason and (place or blame.script) .. ": " .. reason
end

function draft:use(name, place, count)
  local use = { name = name, count = count, checks = {} } -- a variable has no count
  table.insert(self.uses, use)
  table.insert(self.places, place or blame.script)
  return use.checks
end

local function volume(extents, values)
  return tree.value({ "*", extents[1], { "*", extents[2], extents[3] } }, values)
end

local function exceeds(step, setting)
  local target, threads, cluster = setting.target, volume(step.block, {}), volume(step.cluster, {})
  local smem_bytes = tree.value(step.smem_bytes, setting.largest) or 0
  if smem_bytes > target.smem_bytes then
    local reason = "it needs %d bytes of shared memory%s, and %s has %d"
    local where = math.type(step.smem_bytes) and "" or " at the end of this bucket"
    return reason:format(smem_bytes, where, target.arch, target.smem_bytes)
  elseif threads > 1024 or step.block[3] > 64 then
    return "a block has at most 1024 threads, and at most 64 along z"
  elseif cluster > (target.sm >= 90 and 16 or 1) then
    return ("%s has no clusters of %d blocks"):format(target.arch, cluster)
  elseif step.cooperative then
    local by_memory = (target.smem_bytes + RESERVED_SMEM_BYTES) // (math.max(smem_bytes, 0) + RESERVED_SMEM_BYTES)
    local room = target.sm_count * math.min(SM_BLOCKS, SM_THREADS // (symbol.cdiv(threads, 32) * 32), by_memory)
    local blocks = volume(step.grid, setting.largest) or 0
    local reason = "a cooperative grid runs all at once, and %d multiprocessors hold at most %d of its %d blocks"
    return blocks > room and reason:format(target.sm_count, room, blocks) or nil
  end
end

local function add_params(self, declared, step, lent)
  local checks = self:use(declared.name, declared.place, #declared.args)
  for i, members in ipairs(declared.args) do
    local loan = members[1].value.loan
    if loan and not lent then
      blame.at(declared.place, "expected() and faults() are for the launches of compare() alone")
    elseif loan then
      table.insert(lent, { step = #self.plan.launches, param = i - 1, expected = loan.expected })
    end
    step.params[i] = passing.resolve(members, i - 1, self, declared.place, checks)
  end
end

local function add_step(self, declared, lent)
  local setting, place = self.setting, declared.place
  local step = {
    ["function"] = declared.name,
    grid = declared.grid,
    block = declared.block,
    cluster = declared.cluster,
    smem_bytes = setting:check_symbols(declared.smem_bytes, place),
    cooperative = declared.cooperative or nil,
    constants = declared.constants[1] and {},
    params = {},
  }
  step.dependent = declared.dependent and setting.target.sm >= 90 and not step.cooperative and not step.constants
  step.dependent = step.dependent or false
  for _, extent in ipairs(step.grid) do
    setting:check_symbols(extent, place)
  end
  add_params(self, declared, step, lent)
  for i, constant in ipairs(declared.constants) do
    local checks = self:use(constant.name, place)
    step.constants[i] = passing.resolve_constant(constant.name, constant.members, self, place, checks)
  end
  self:object(place, exceeds(step, setting))
  table.insert(self.plan.launches, step)
end

-- For the launches that the function `source` gave: the plan; its uses of the code's names, and the place of each; and
-- why it cannot run, if it cannot. Loans are added to `lent`, if given.
function plan.build(list, source, setting, lent)
  local self = { plan = { launches = {}, workspace = {} }, uses = {}, places = {}, numbers = {}, setting = setting }
  setmetatable(self, Draft)
  local count = 0
  for _ in pairs(type(list) == "table" and list or {}) do
    count = count + 1
  end
  for i = 1, math.max(count, 1) do
    local declared = count > 0 and count <= MAX_STEPS and launches[list[i]]
    if not declared then
      blame.at(blame.definition(source), "this function must return a list of 1 to %d launches", MAX_STEPS)
    end
    add_step(self, declared, lent)
  end
  if #self.plan.workspace > MAX_REGIONS then
    blame.at(blame.definition(source), "a plan may use at most %d workspaces", MAX_REGIONS)
  end
  if self.plan.zeroed then -- a launch may overlap only with another launch
    self.plan.launches[1].dependent = false
  end
  return { plan = self.plan, uses = self.uses, places = self.places }, self.objection
end

return plan
