-- What plans are built against: a signature, the selected shape and the target.
local blame = require("blame")
local tree = require("tree")

local setting = {}
local Setting = { __index = setting }

local function add_strides(self, entry)
  local contiguous = tree.contiguous(entry.shape)
  local unit = math.max(entry.align // host.element_bytes[self:type_of(entry)], 1)
  for axis, name in ipairs(entry.strides) do
    self.is_number[name] = true
    self.alignments[name] = math.min(unit, tree.alignment(contiguous[axis], self.alignments))
  end
end

-- `buckets` has the bounds of each run-time dimension.
function setting.new(signature, shape, buckets, target)
  local self = setmetatable({
    target = target,
    arguments = {},
    compiled = {}, -- the values of the other dimensions
    largest = {}, -- the same, with each bucket at its end and each free dimension at its least
    alignments = {},
    is_number = { rotation = true },
  }, Setting)
  for _, dim in ipairs(signature.dimensions) do
    local name, bounds = dim.name, buckets[dim.name]
    self.is_number[name] = not dim.values or type(dim.values[1]) == "number"
    if bounds then
      self.largest[name] = dim.kind == "bucket" and bounds.max or bounds.min
    else
      self.compiled[name], self.largest[name] = shape[name], shape[name]
    end
    self.alignments[name] = self.is_number[name] and tree.alignment(self.compiled[name] or dim.multiple_of or 1)
  end
  for _, entry in ipairs(signature.arguments) do
    self.arguments[entry.name] = entry
    if entry.strides then
      add_strides(self, entry)
    end
  end
  return self
end

function setting:argument(name, place)
  return self.arguments[name] or blame.at(place, 'the kernel has no argument "%s"', name)
end

function setting:type_of(entry)
  return host.element_bytes[entry.type] and entry.type or self.compiled[entry.type]
end

-- A script can hold on to what dim.fixed() and the rest return, even if it leaves them out of the shape.
function setting:check_symbols(node, place)
  if type(node) == "table" then
    self:check_symbols(node[2], place)
    self:check_symbols(node[3], place)
  elseif type(node) == "string" and not self.is_number[node] then
    blame.at(place, '"%s" is not a number in the kernel\'s shape list', node)
  end
  return node
end

return setting
