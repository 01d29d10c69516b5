-- Split count against token count, around each token count's winner.
--   autotune run splits [tokens=1,8,64] [splits=1,2,4] [heads=16] [topk=2048] [profile=default] [csv=FILE]
local options = tuner.options({
  tokens = { 1, 8, 32, 64, 256 },
  splits = { 1, 2, 4, 8, 16, 32, 64, 128 },
  heads = 16,
  topk = 2048,
  profile = "default",
  csv = "",
})

local points, rows, columns = {}, {}, { "tokens" }
for _, splits in ipairs(options.splits) do
  columns[#columns + 1] = tostring(splits)
end
columns[#columns + 1] = "fastest"

for i, tokens in ipairs(options.tokens) do
  local shape = { tokens = tokens, heads = options.heads, topk = options.topk }
  local row, best = { tokens = tokens }, math.huge
  local sweep = tuner.sweep({ shape = shape, profile = options.profile, vary = { splits = options.splits } })
  for _, point in ipairs(sweep.points) do
    local splits = point.set.splits
    row[tostring(splits)] = point.median_us or point.outcome
    if point.median_us and point.median_us < best then
      row.fastest, best = splits, point.median_us
    end
    point.tokens, point.splits = tokens, splits
    points[#points + 1] = point
  end
  rows[i] = row
end

print("microseconds a call, by split count")
tuner.print(rows, columns)
if options.csv ~= "" then
  tuner.csv(options.csv, points, { "tokens", "splits", "outcome", "median_us", "spread_us", "variant" })
end
return points
