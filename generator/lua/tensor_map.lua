-- tensor_map(): the geometry that the runtime encodes at each launch, and the copy engine's rules for it.
local blame = require("blame")
local symbol = require("symbol")
local tree = require("tree")

local MAX_RANK, MAX_BOX, ALIGN_BYTES = 5, 256, 16
local MAX_EXTENT, MAX_STRIDE_BYTES = 1 << 32, 1 << 40

local tensor_map = {}

local fields = { box = "table", swizzle = "number", l2_promotion = "number" }
fields.type, fields.extents, fields.strides = "string", "table", "table"

local function trees(list, what)
  local all = {}
  for axis = 1, blame.check_list(list, MAX_RANK, what) do
    all[axis] = symbol.tree(list[axis], "each entry of " .. what)
  end
  return all
end

local function one_of(value, name, a, b, c)
  blame.unless(value == 0 or value == a or value == b or value == c, "%s must be 0, %d, %d or %d bytes", name, a, b, c)
  return math.tointeger(value)
end

function tensor_map.declare(options)
  blame.check_fields(options, fields, "tensor_map()")
  blame.unless(options.box, "tensor_map() needs a box")
  blame.unless(not options.type or host.element_bytes[options.type], "a tensor map's type must be an element type")
  blame.unless(options.extents or not (options.strides or options.type), "a tensor map's strides and type need extents")
  local box = trees(options.box, "the box")
  for _, extent in ipairs(box) do
    blame.unless(math.type(extent), "the box cannot depend on a run-time dimension")
  end
  return {
    place = blame.here(),
    box = box,
    swizzle = one_of(options.swizzle or 0, "swizzle", 32, 64, 128),
    l2_promotion = one_of(options.l2_promotion or 128, "l2_promotion", 64, 128, 256),
    type = options.type,
    extents = options.extents and trees(options.extents, "a tensor map's extents"),
    strides = options.strides and trees(options.strides, "a tensor map's strides"),
  }
end

-- A tensor's own geometry, and the bytes from its first element to the end of its last.
local function of_tensor(entry, setting, place)
  if entry.role == "scalar" then
    blame.at(place, '"%s" is a scalar, and has no tensor map', entry.name)
  elseif entry.align < ALIGN_BYTES then
    blame.at(place, 'a tensor map needs "%s" aligned to %d bytes: remove its align', entry.name, ALIGN_BYTES)
  end
  local strides, span = tree.contiguous(entry.shape)
  if entry.strides then
    table.move(entry.strides, 1, #entry.strides, 1, strides)
    span = 1
    for axis, extent in ipairs(entry.shape) do
      span = { "+", span, { "*", { "-", extent, 1 }, strides[axis] } }
    end
  end
  local element = setting:type_of(entry)
  return { type = element, extents = entry.shape, strides = strides }, { "*", span, host.element_bytes[element] }
end

local function of_view(declared, entry, own)
  local place, strides = declared.place, declared.strides
  if not declared.extents or not (declared.type or own) then
    blame.at(place, "a workspace's tensor map needs extents and a type")
  elseif strides and #strides ~= #declared.extents then
    blame.at(place, "a tensor map needs one stride for each extent, in elements; the last is 1")
  elseif entry and entry.strides and not strides then
    blame.at(place, '"%s" takes the caller\'s strides, so a tensor map with extents needs strides too', entry.name)
  end
  strides = strides or tree.contiguous(declared.extents)
  return { type = declared.type or own.type, extents = declared.extents, strides = strides }
end

local function box_fault(map, bytes)
  local row_bytes, all_bytes = map.box[#map.box] * bytes, bytes
  for _, extent in ipairs(map.box) do
    if extent < 1 or extent > MAX_BOX then
      return ("each extent of a box is from 1 to %d, not %d"):format(MAX_BOX, extent)
    end
    all_bytes = all_bytes * extent
  end
  if row_bytes % ALIGN_BYTES ~= 0 then
    return ("a box's last extent must be a multiple of %d bytes, and this has %d"):format(ALIGN_BYTES, row_bytes)
  elseif map.swizzle > 0 and row_bytes > map.swizzle then
    return ("a box's last extent must fit in its swizzle of %d bytes, and this has %d"):format(map.swizzle, row_bytes)
  end
  return nil, all_bytes
end

-- What depends on the call is checked at launch.
local function range_fault(map, bytes)
  for axis, extent in ipairs(map.extents) do
    local stride = map.strides[axis]
    if math.type(extent) and (extent < 0 or extent > MAX_EXTENT) then
      return ("a tensor map's extents are from 0 to 2^32, and that of axis %d is %d"):format(axis - 1, extent)
    elseif math.type(stride) and (stride < 0 or stride >= MAX_STRIDE_BYTES // bytes) then
      return ("a tensor map's stride on axis %d is negative, or 2^40 bytes or more"):format(axis - 1)
    end
  end
end

local function stride_fault(map, bytes, setting)
  local reach = bytes
  for axis, stride in ipairs(map.strides) do
    if axis < #map.strides and tree.alignment(stride, setting.alignments) * bytes < ALIGN_BYTES then
      local reason = "a tensor map's strides must be multiples of %d bytes, and that of axis %d "
      if math.type(stride) then
        return (reason .. "is %d"):format(ALIGN_BYTES, axis - 1, stride * bytes)
      end
      reason = reason .. "may not be: give the dimension inside it multiple_of = %d"
      return reason:format(ALIGN_BYTES, axis - 1, ALIGN_BYTES // bytes)
    end
    reach = { "+", reach, { "*", { "-", map.extents[axis], 1 }, { "*", stride, bytes } } }
  end
  local reached, held = tree.value(reach, setting.largest), tree.value(map.source_bytes or "", setting.largest)
  if reached and held and held > 0 and reached > held then
    return ("the tensor map reaches over %d bytes, and its tensor has %d"):format(reached, held)
  end
end

local function fault(map, setting)
  local bytes, target = host.element_bytes[map.type], setting.target
  local reason, box_bytes = box_fault(map, bytes)
  if target.sm < 90 then
    return ("%s has no tensor maps"):format(target.arch)
  elseif not reason and box_bytes > target.smem_bytes then
    return ("a box of %d bytes does not fit in the shared memory of %s"):format(box_bytes, target.arch)
  end
  return reason or range_fault(map, bytes) or stride_fault(map, bytes, setting)
end

-- Its stored form, less the source; and why it cannot be made at this shape, if so. The source is the argument
-- `entry`, or else a workspace of `source_bytes`.
function tensor_map.resolve(declared, entry, source_bytes, setting)
  local place, geometry = declared.place, nil
  if entry then
    geometry, source_bytes = of_tensor(entry, setting, place)
  end
  local map = { box = declared.box, swizzle = declared.swizzle, l2_promotion = declared.l2_promotion }
  if declared.extents or not entry then
    geometry, map.source_bytes = of_view(declared, entry, geometry), tree.fold(source_bytes, setting.compiled)
  end
  local rank = #geometry.extents
  if rank < 1 or rank ~= #map.box then
    blame.at(place, "the box has %d extents, and the tensor has %d axes; both need 1 to %d", #map.box, rank, MAX_RANK)
  end
  map.type, map.extents, map.strides = geometry.type, {}, {}
  for axis = 1, rank do
    map.extents[axis] = tree.fold(setting:check_symbols(geometry.extents[axis], place), setting.compiled)
    map.strides[axis] = tree.fold(setting:check_symbols(geometry.strides[axis], place), setting.compiled)
  end
  if map.strides[rank] ~= 1 then
    blame.at(place, "a tensor map's last axis must be contiguous")
  end
  return map, fault(map, setting)
end

return tensor_map
