-- The global `tuner` of a sweep script. It checks what the script passes, and hands plain data to calls.c.
local primitive, write_file = ...
local tuner = {}

-- host.c adds the script's line.
local function fail(format, ...)
  error(format:format(...), 0)
end

local function expect(value, kind, what)
  return type(value) == kind and value or fail("%s must be a %s, not a %s", what, kind, type(value))
end

local function expect_named(values, what)
  for name in pairs(expect(values, "table", what)) do
    if type(name) ~= "string" then
      fail("%s must have names for keys, as in { name = value }", what)
    end
  end
  return values
end

local function call(name, request)
  local answer, message = primitive(name, request)
  if message then
    fail("%s", message)
  end
  return answer
end

local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

-- A shape or a variant as name=value,name=value.
function tuner.format(values)
  local parts = {}
  for i, name in ipairs(sorted_keys(expect(values, "table", "what is formatted"))) do
    parts[i] = name .. "=" .. tostring(math.type(values[name]) and math.tointeger(values[name]) or values[name])
  end
  return table.concat(parts, ",")
end

-- Arrays are nested lists in a script, and flat on the way to C.
local function flatten(rows)
  if type(rows) == "string" then
    return rows
  end
  local extents, values, first = {}, {}, rows
  while type(first) == "table" and #extents < 8 do
    extents[#extents + 1], first = #first, first[1]
  end
  local function walk(part, axis)
    if axis > #extents then
      values[#values + 1] = math.type(part) and math.tointeger(part) or fail("an array holds whole numbers only")
    elseif type(part) ~= "table" or #part ~= extents[axis] then
      fail("an array's rows must all have the same length; pad them with -1")
    else
      for _, inner in ipairs(part) do
        walk(inner, axis + 1)
      end
    end
  end
  walk(rows, 1)
  return { extents = extents, values = values }
end

local function nest(array)
  local at = 0
  local function build(axis)
    if axis > #array.extents then
      at = at + 1
      return array.values[at]
    end
    local list = {}
    for i = 1, array.extents[axis] do
      list[i] = build(axis + 1)
    end
    return list
  end
  return build(1)
end

local job_fields = {
  kernel = "string",
  shape = "string table",
  profile = "string",
  timing = "string",
  inputs = "table",
}
local effort_fields = { trials = "number", budget = "string number", strategy = "string", seed = "number" }

local function job(spec, own_fields)
  if type(spec) ~= "table" or spec.shape == nil then
    fail("this takes a table with a shape, such as { shape = 'tokens=8' }")
  end
  local request = {}
  for name, value in pairs(spec) do
    local kinds = job_fields[name] or effort_fields[name] or own_fields[name]
    if not kinds then
      fail('there is no option "%s" here', tostring(name))
    elseif not kinds:find(type(value), 1, true) then
      fail('"%s" must be a %s', name, kinds:gsub(" ", " or a "))
    end
    request[name] = value
  end
  for _, name in ipairs({ "trials", "seed" }) do
    request[name] = spec[name] and (math.tointeger(spec[name]) or fail('"%s" must be a whole number', name))
  end
  request.shape = type(spec.shape) == "table" and tuner.format(expect_named(spec.shape, "a shape")) or spec.shape
  request.variant = spec.variant and expect_named(spec.variant, "a variant")
  request.budget = spec.budget and tostring(spec.budget)
  request.inputs = {}
  for name, rows in pairs(expect_named(spec.inputs or {}, "inputs")) do
    request.inputs[name] = flatten(rows)
  end
  return request
end

function tuner.describe(kernel)
  return call("describe", { kernel = kernel ~= nil and expect(kernel, "string", "a kernel's name") or nil })
end

function tuner.tune(spec)
  return call("tune", job(spec, { force = "boolean" }))
end

function tuner.winner(spec)
  return call("winner", job(spec, {}))
end

function tuner.explain(spec)
  return call("explain", job(spec, { variant = "table" }))
end

function tuner.measure(spec)
  return call("sweep", job(spec, { variant = "table", thorough = "boolean" })).base
end

-- Each change so far is repeated with each of one parameter's values.
local function multiply(changes, name, values)
  if type(values) ~= "table" or #values == 0 or #changes * #values >= 1024 then
    fail('"%s" in vary must be a list of values, and a sweep has fewer than 1024 points', name)
  end
  local product = {}
  for _, change in ipairs(changes) do
    if change[name] ~= nil then
      fail('"%s" is in both changes and vary', name)
    end
    for _, value in ipairs(values) do
      local longer = { [name] = value }
      for other, its in pairs(change) do
        longer[other] = its
      end
      product[#product + 1] = longer
    end
  end
  return product
end

function tuner.sweep(spec)
  local request = job(spec, { variant = "table", vary = "table", changes = "table", thorough = "boolean" })
  request.changes, request.vary = spec.changes or { {} }, nil
  if #request.changes == 0 and next(request.changes) then
    fail("changes is a list of tables, such as { { stages = 3 } }")
  end
  for _, change in ipairs(request.changes) do
    expect_named(change, "each change")
  end
  for _, name in ipairs(sorted_keys(expect_named(spec.vary or {}, "vary"))) do
    request.changes = multiply(request.changes, name, spec.vary[name])
  end
  return call("sweep", request)
end

function tuner.input(spec)
  return nest(call("input", job(spec, { name = "string" })))
end

function tuner.read(file)
  return nest(call("read", { array = expect(file, "string", "a file's name") }))
end

function tuner.inspect(rows, kernel)
  return call("inspect", { array = flatten(rows), kernel = kernel and expect(kernel, "string", "the kernel") })
end

function tuner.query(sql, ...)
  return call("query", { sql = expect(sql, "string", "a query"), params = { ... } })
end

-- The header, then each row's values in the columns' order.
local function grid(rows, columns, spell)
  for _, row in ipairs(expect(rows, "table", "the list of rows")) do
    expect(row, "table", "each row")
  end
  columns = expect(columns or sorted_keys(rows[1] or {}), "table", "the list of columns")
  local lines = { {} }
  for i, name in ipairs(columns) do
    lines[1][i] = spell(name)
  end
  for _, row in ipairs(rows) do
    local line = {}
    for i, name in ipairs(columns) do
      line[i] = row[name] == nil and "" or spell(type(row[name]) == "table" and tuner.format(row[name]) or row[name])
    end
    lines[#lines + 1] = line
  end
  return lines
end

function tuner.print(rows, columns)
  local lines = grid(rows, columns, function(value)
    return math.type(value) == "float" and ("%.2f"):format(value) or tostring(value)
  end)
  io.write(call("format_table", { table = lines }))
end

-- A spreadsheet would run text that starts like a formula, so that gets an apostrophe.
local function csv_cell(value)
  if type(value) ~= "string" then
    return tostring(value)
  end
  value = value:gsub("^[=+%-@\t\r]", "'%0")
  return value:find('[",\r\n]') and '"' .. value:gsub('"', '""') .. '"' or value
end

function tuner.csv(path, rows, columns)
  local lines = grid(rows, columns, csv_cell)
  for i, line in ipairs(lines) do
    lines[i] = table.concat(line, ",") .. "\n"
  end
  local message = write_file(expect(path, "string", "a file's name"), table.concat(lines))
  if message then
    fail("cannot write the CSV file: %s", (message:gsub("^cannot write ", "")))
  end
end

-- Reads the script's name=value arguments over `defaults`. Each value takes its default's type; a list is a,b,c.
function tuner.options(defaults)
  local function convert(text, like, name)
    if type(like) == "table" then
      local list = {}
      for word in text:gmatch("[^,]+") do
        list[#list + 1] = convert(word, like[1], name)
      end
      return #list > 0 and list or fail("%s= has no values", name)
    elseif type(like) == "boolean" then
      return text == "true" or (text ~= "false" and fail("%s=%s is neither true nor false", name, text))
    end
    return type(like) ~= "number" and text or tonumber(text) or fail("%s=%s is not a number", name, text)
  end
  local options = {}
  for name, value in pairs(expect_named(defaults, "the defaults")) do
    options[name] = value
  end
  for _, word in ipairs(arg) do
    local name, text = word:match("^([%w_]+)=(.*)$")
    if defaults[name or ""] == nil then
      fail('cannot use "%s"; the script takes name=value for: %s', word, table.concat(sorted_keys(defaults), ", "))
    end
    options[name] = convert(text, defaults[name], name)
  end
  return options
end

return tuner
