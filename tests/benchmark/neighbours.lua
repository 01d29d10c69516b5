-- Times two variants of one shape in turn, for neighbours.py: KERNEL SHAPE BASE OTHER.
local kernel, shape, base, other = ...

local function variant(text)
  local values = {}
  for name, value in text:gmatch("([^=,]+)=([^,]+)") do
    if value == "true" or value == "false" then
      values[name] = value == "true"
    else
      values[name] = tonumber(value) or value
    end
  end
  return values
end

local sweep = tuner.sweep({ kernel = kernel, shape = shape, variant = variant(base), changes = { variant(other) } })
return { sweep.base.median_us, sweep.points[1].median_us }
