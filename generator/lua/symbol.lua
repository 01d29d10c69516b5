-- Symbols stand for values known only at launch. Arithmetic on them builds the trees that core/expr.h evaluates.
local blame = require("blame")

local MAX_DEPTH, MAX_NODES = 32, 1024

local symbol = { allowed = true } -- false wherever a script decides something, since `==` cannot be caught
local Symbol = { __metatable = "symbol" }
local facts = setmetatable({}, { __mode = "k" }) -- kept outside the symbol, where a script cannot change them

local function make(fact)
  local made = setmetatable({}, Symbol)
  facts[made] = fact
  return made
end

-- A stride is wide: it reaches a kernel as 64 bits, and so does any expression that holds one.
function symbol.named(name, is_stride)
  return make({ tree = name, name = name, wide = is_stride, stride = is_stride and name, depth = 0, nodes = 1 })
end

local function fact_of(value, what)
  local fact = facts[value]
  if fact then
    if fact.name and not symbol.allowed then
      blame.fail('"%s" is a symbol here, and has no value: read s.%s or its bounds', fact.name, fact.name)
    end
    return fact
  end
  local whole = type(value) == "number" and math.tointeger(value)
  if not whole then
    local shown = (type(value) == "table" or type(value) == "function") and "a " .. type(value) or tostring(value)
    blame.fail("%s must be a whole number or a symbol, not %s", what, shown)
  end
  return { tree = whole, depth = 0, nodes = 1 }
end

function symbol.is(value)
  return facts[value] ~= nil
end

-- The stored form of a number or a symbol, whether it is wide, and a stride that it holds, if any.
function symbol.tree(value, what)
  local fact = fact_of(value, what)
  return fact.tree, fact.wide, fact.stride
end

function symbol.widen(value)
  local fact = fact_of(value, "the value of wide()")
  local tree, name, stride = fact.tree, fact.name, fact.stride
  return make({ tree = tree, name = name, wide = true, stride = stride, depth = fact.depth, nodes = fact.nodes })
end

local function operation(name)
  return function(a, b)
    a, b = fact_of(a, "each side of " .. name), fact_of(b, "each side of " .. name)
    local depth, nodes = math.max(a.depth, b.depth) + 1, a.nodes + b.nodes + 1
    blame.unless(depth <= MAX_DEPTH, "an expression is nested deeper than the limit of %d", MAX_DEPTH)
    blame.unless(nodes <= MAX_NODES, "an expression has more than the limit of %d terms", MAX_NODES)
    local tree, wide, stride = { name, a.tree, b.tree }, a.wide or b.wide, a.stride or b.stride
    return make({ tree = tree, name = a.name or b.name, wide = wide, stride = stride, depth = depth, nodes = nodes })
  end
end

Symbol.__add, Symbol.__sub, Symbol.__mul = operation("+"), operation("-"), operation("*")
Symbol.__idiv, Symbol.__mod = operation("//"), operation("%")

function Symbol.__unm(a)
  return 0 - a
end

function Symbol.__div()
  blame.fail("a symbol is a whole number: divide it with // or cdiv()")
end

function Symbol.__lt()
  blame.fail("a symbol has no value until launch, so it cannot be compared: use min(), max() or the bucket's bounds")
end
Symbol.__le = Symbol.__lt

function Symbol.__tostring()
  return "a symbol"
end

local function on_either(name, on_numbers)
  local on_symbols = operation(name)
  return function(a, b)
    if facts[a] or facts[b] then
      return on_symbols(a, b)
    end
    blame.unless(type(a) == "number" and type(b) == "number", "%s() takes two numbers or symbols", name)
    return on_numbers(a, b)
  end
end

symbol.min, symbol.max = on_either("min", math.min), on_either("max", math.max)
symbol.cdiv = on_either("cdiv", function(a, b)
  return -(-a // b)
end)

return symbol
