-- The parameters and the launch of templates/topk/select.cuh, for the kernels that use it.
local selection = { MOST_K = 4096, MOST_LENGTH = 1 << 20 }

local SOLO_LENGTH = 8192 -- as in templates/topk/team.cuh

-- Each bucket ends where a cluster size stops fitting on 132 multiprocessors.
selection.row_edges = { 4, 8, 16, 32, 66, 132, 264 }

function selection.space(...)
  return {
    { "threads", { 512, 256, 1024 } }, -- in a block
    { "items", { 16, 8, 32 } }, -- scores that a thread holds at a time
    { "cluster", { 1, 2, 4, 8, 16 } }, -- blocks that share a row
    { "bins", { 1024, 512, 2048 } }, -- of the histogram
    { "overlap", { "early", "late" } }, -- when the next kernel may start: `late` is when this one ends
    ...,
  }
end

function selection.constants(k, sorted, v)
  local sort_slots = 1
  while sorted and sort_slots < k do
    sort_slots = 2 * sort_slots
  end
  local bytes = 4 * v.bins + 192 + 4 * v.cluster * v.bins + 8 * (256 + sort_slots) + 32 + 2 * 256 + 12 + 4 * k
  return { sort_slots = sort_slots, select_smem_bytes = 16 * cdiv(bytes, 16), least_blocks = 1024 // v.threads }
end

function selection.launch(name, rows, v, constants, args)
  return launch(name, {
    grid = rows * v.cluster,
    block = v.threads,
    cluster = v.cluster,
    smem_bytes = constants.select_smem_bytes,
    dependent = true,
    args = args,
  })
end

function selection.decline(v)
  if target.sm < 80 then
    return "it needs sm_80 or later"
  elseif v.cluster > 8 and target.sm >= 120 then
    return "this GPU has no clusters of 16 blocks"
  end
end

-- `rows` and `length` are the most in the bucket.
function selection.prune(rows, length, v)
  local share = cdiv(length, v.cluster)
  if v.cluster > 1 and (length <= SOLO_LENGTH or share < 4096 or rows * v.cluster > 4.5 * target.sm_count) then
    return "a smaller cluster would do"
  elseif share > SOLO_LENGTH and v.cluster < 8 and 4 * rows * v.cluster <= target.sm_count and target.sm >= 90 then
    return "a long row would leave most of the GPU idle"
  elseif v.threads * v.items >= 2 * share and v.items > 8 then
    return "half of the registers would never be used"
  elseif v.threads * v.items < min(share, 32768) // 4 then
    return "a slice would take too many chunks"
  end
end

-- With `is_ragged`, `length` is only room. Most rows are then far shorter, and a large block would slow them.
function selection.default(rows, length, is_ragged)
  local cluster = 1
  while target.sm >= 90 and cluster < 8 and 2 * rows * cluster <= target.sm_count and length > SOLO_LENGTH * cluster do
    cluster = 2 * cluster
  end
  -- Smaller slices of long rows even out over the multiprocessors, though they no longer all run at once.
  local can_cut = target.sm >= 90 and not is_ragged
  while can_cut and cluster < 8 and rows * cluster <= 2 * target.sm_count and length > 32768 * cluster do
    cluster = 2 * cluster
  end
  if can_cut and cluster > 1 and cluster < 8 and rows * cluster <= target.sm_count and length > 16384 * cluster then
    cluster = 2 * cluster -- a block then holds its slice in one chunk
  end
  local share = cdiv(length, cluster)
  local fills_gpu = rows * cluster > target.sm_count
  local is_long = share > 32768 and not fills_gpu and not is_ragged
  local is_large = not is_ragged and share > (cluster == 1 and not fills_gpu and 16384 or 32768)
  return {
    cluster = cluster,
    threads = is_large and 1024 or 512,
    items = share <= 4096 and 8 or (share <= 8192 or is_long) and 16 or 32,
    overlap = ((fills_gpu and cluster == 1) or is_long) and "late" or "early",
  }
end

return selection
