-- Whether sorting each row of indices helps, on padded rows and on rows that share slots.
--   autotune run sorting [tokens=32] [heads=16] [topk=2048] [splits=4] [valid=512] [csv=FILE]
-- Sorting moves the -1s to the front, as torch.sort does. Its own cost is not counted.
local options = tuner.options({ tokens = 32, heads = 16, topk = 2048, splits = 4, valid = 512, csv = "" })
local shape = { tokens = options.tokens, heads = options.heads, topk = options.topk }
local CHUNK = 16 -- positions that the kernel deals to a split at a time

-- Scattered slots, of which about `valid` in each row are kept, wherever they stand.
local function padded_rows()
  local rows = tuner.input({ shape = shape, name = "indices" })
  math.randomseed(1)
  for _, row in ipairs(rows) do
    for i = 1, #row do
      row[i] = math.random(#row) <= options.valid and row[i] or -1
    end
  end
  return rows
end

local function sorted(rows)
  local copies = {}
  for i, row in ipairs(rows) do
    copies[i] = table.move(row, 1, #row, 1, {})
    table.sort(copies[i])
  end
  return copies
end

-- The valid keys that each split gets, as a mean over rows.
local function loads(rows, deal)
  local counts, share = {}, math.ceil(math.ceil(options.topk / CHUNK) / options.splits)
  for split = 1, options.splits do
    counts[split] = 0
  end
  for _, row in ipairs(rows) do
    for i, slot in ipairs(row) do
      local chunk = (i - 1) // CHUNK
      local split = 1 + (deal == "blocked" and chunk // share or chunk % options.splits)
      counts[split] = counts[split] + (slot >= 0 and 1 or 0)
    end
  end
  for split, count in ipairs(counts) do
    counts[split] = ("%.0f"):format(count / #rows)
  end
  return table.concat(counts, " ")
end

local function measure(rows)
  local changes = { { splits = options.splits, mask = "skip", evict = "normal" } }
  local spec = { shape = shape, changes = changes, vary = { deal = { "blocked", "interleaved" } } }
  spec.inputs, spec.variant = { indices = rows }, tuner.tune({ shape = shape }).variant
  return tuner.sweep(spec).points
end

local results = {}
for _, kind in ipairs({ "padded", "shared" }) do
  local given = kind == "padded" and padded_rows() or tuner.input({ shape = shape, profile = kind, name = "indices" })
  local ordered = sorted(given)
  local before, after = measure(given), measure(ordered)
  for i, point in ipairs(before) do
    assert(point.median_us and after[i].median_us, point.message or after[i].message)
    results[#results + 1] = {
      rows = kind,
      deal = point.set.deal,
      given_us = point.median_us,
      sorted_us = after[i].median_us,
      ratio = after[i].median_us / point.median_us,
      given_loads = loads(given, point.set.deal),
      sorted_loads = loads(ordered, point.set.deal),
    }
  end
end

local columns = { "rows", "deal", "given_us", "sorted_us", "ratio", "given_loads", "sorted_loads" }
tuner.print(results, columns)
if options.csv ~= "" then
  tuner.csv(options.csv, results, columns)
end
return results
