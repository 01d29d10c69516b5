-- What can be known of a stored expression (core/expr.h) before a launch.
local tree = {}

local operations = {
  ["+"] = function(a, b)
    return a + b
  end,
  ["-"] = function(a, b)
    return a - b
  end,
  ["*"] = function(a, b)
    return a * b
  end,
  ["//"] = function(a, b)
    return b ~= 0 and a // b or nil
  end,
  ["%"] = function(a, b)
    return b ~= 0 and a % b or nil
  end,
  cdiv = function(a, b)
    return b ~= 0 and -(-a // b) or nil
  end,
  min = math.min,
  max = math.max,
}

-- The same, with `values` in place of their names, and all that is then constant worked out.
function tree.fold(node, values)
  if type(node) ~= "table" then
    return math.type(values[node]) and values[node] or node
  end
  local a, b = tree.fold(node[2], values), tree.fold(node[3], values)
  if node[1] == "*" and (a == 1 or b == 1) then
    return a == 1 and b or a
  end
  return math.type(a) and math.type(b) and operations[node[1]](a, b) or { node[1], a, b }
end

-- Its value, or nil if `values` does not settle it.
function tree.value(node, values)
  local folded = tree.fold(node, values)
  return math.type(folded) and folded or nil
end

local LARGEST_POWER = 1 << 20

-- The largest power of two that is known to divide it. `alignments` has that for each name.
function tree.alignment(node, alignments)
  if math.type(node) then
    return node % LARGEST_POWER == 0 and LARGEST_POWER or node & -node
  elseif type(node) == "string" then
    return alignments[node] or 1
  end
  local a, b = tree.alignment(node[2], alignments), tree.alignment(node[3], alignments)
  if node[1] == "*" then
    return math.min(a * b, LARGEST_POWER)
  elseif node[1] == "//" or node[1] == "cdiv" then
    return node[3] == b and b <= a and a // b or 1
  end
  return math.min(a, b)
end

-- The strides of a contiguous tensor with these extents, and its number of elements.
function tree.contiguous(extents)
  local strides, elements = {}, 1
  for axis = #extents, 1, -1 do
    strides[axis], elements = elements, { "*", extents[axis], elements }
  end
  return strides, elements
end

return tree
