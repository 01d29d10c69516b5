-- Changes that are often expected to help, made to the winner one at a time and then in pairs.
--   autotune run ablation [tokens=8] [heads=16] [topk=2048] [csv=FILE]
local options = tuner.options({ tokens = 8, heads = 16, topk = 2048, csv = "" })

local function shape(full)
  return { tokens = options.tokens, heads = options.heads, topk = options.topk, full = full }
end

local winner = tuner.tune({ shape = shape(false) }).variant

-- No mask changes the meaning, so it is a promise in the shape. The others are parameters.
local singles = { { name = "no mask", full = true } }
for _, parameter in ipairs(tuner.describe().parameters) do
  for _, value in ipairs(parameter.values) do
    local is_deeper = parameter.name == "stages" and value > winner.stages and value <= winner.stages + 2
    if is_deeper or (parameter.name == "swizzle" and value ~= winner.swizzle) then
      singles[#singles + 1] = { name = parameter.name .. "=" .. value, parameter = parameter.name, value = value }
    end
  end
end

local cases = {}
local function add_case(first, second)
  local case = { change = first.name .. (second and " + " .. second.name or ""), set = {} }
  for _, single in ipairs({ first, second }) do
    case.full = case.full or single.full or false
    if single.parameter then
      case.set[single.parameter] = single.value
    end
  end
  cases[#cases + 1] = case
end
for _, single in ipairs(singles) do
  add_case(single)
end
for i, first in ipairs(singles) do
  for j = i + 1, #singles do
    if first.parameter ~= singles[j].parameter then
      add_case(first, singles[j])
    end
  end
end

-- Times every case with this promise in turn, and returns the winner's own timing beside them.
local function measure(full)
  local own, changes = {}, {}
  for _, case in ipairs(cases) do
    if case.full == full then
      own[#own + 1], changes[#changes + 1] = case, case.set
    end
  end
  local sweep = tuner.sweep({ shape = shape(full), variant = winner, changes = changes })
  for i, case in ipairs(own) do
    case.point = sweep.points[i]
  end
  return sweep.base
end

local base = measure(false)
measure(true)
-- The two shapes run on separate tensors, so the noise includes how far the winner moves when it is set up again.
local again = tuner.measure({ shape = shape(false), variant = winner })
assert(base.median_us and again.median_us, base.message or again.message)
local drift = math.abs(again.median_us - base.median_us)

local function note(case)
  local variant, text = case.point.variant, tuner.format(case.point.also_changed)
  if case.full and options.topk % (variant.splits * variant.tile) ~= 0 then
    return "the mask stays, since splits x tile does not divide topk" .. (text ~= "" and "; " .. text or "")
  end
  return text
end

local rows = {}
for i, case in ipairs(cases) do
  local point = case.point
  rows[i] = { change = case.change, verdict = point.outcome, note = point.message or note(case) }
  if point.median_us then
    local gap = point.median_us - base.median_us
    local noise = math.max(point.spread_us + base.spread_us, 0.01 * base.median_us, 2 * drift)
    rows[i].us, rows[i].percent = point.median_us, 100 * gap / base.median_us
    rows[i].verdict = math.abs(gap) <= noise and "within noise" or gap > 0 and "SLOWER" or "FASTER"
  end
end

local columns = { "change", "us", "percent", "verdict", "note" }
print(("the winner takes %.2f us: %s"):format(base.median_us, tuner.format(winner)))
tuner.print(rows, columns)
if options.csv ~= "" then
  tuner.csv(options.csv, rows, columns)
end
return { winner = base, changes = rows }
