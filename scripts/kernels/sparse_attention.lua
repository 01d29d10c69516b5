-- DeepSeek sparse attention over a paged latent cache. docs/sparse-attention.md gives the meaning of each name.
local LATENT, MOST_TILES = 512, 64

-- Buckets are narrow where the best split count changes quickly, and the GPU's blocks divide badly among tokens.
local edges = { 1, 2, 3, 4, 6, 8, 12, 16, 18, 22, 26, 32, 33, 44, 52, 64, 66, 88, 104, 128, 132, 176, 208, 256 }

local tokens = dim.bucket("tokens", { min = 0, max = 1 << 20, edges = edges })
local heads = dim.fixed("heads", { default = 16, max = 128 })
local topk = dim.fixed("topk", { default = 2048, max = 65536 })
local pages = dim.free("pages", { default = 8462 })
local page_size = dim.choice("page_size", { 64, 1, 16, 32, 128, 256 })
local rope = dim.choice("rope", { 64, 0 })
local dtype = dim.choice("dtype", { bf16, f16 })
local log_base = dim.choice("log_base", { "2", "e" })
local full = dim.choice("full", { false, true }) -- the caller's promise that every index is inside the cache

local function power_of_two_below(n)
  local power = 1
  while 2 * power <= n do
    power = 2 * power
  end
  return power
end

-- What the plan, the template and the rules below must agree on. templates/sparse_attention/tiles.cuh has the layout.
local function geometry(s, v)
  local g = { element = s.dtype == bf16 and "BFloat16" or "Float16", chunks = cdiv(s.topk, 16) }
  g.split_keys = 16 * cdiv(g.chunks, v.splits)
  g.tiles = cdiv(g.split_keys, v.tile)
  g.merge = v.splits == 1 and "none" or v.merge
  g.mask = (s.full and not s.lengths and v.splits * g.tiles * v.tile == s.topk) and "none" or v.mask

  local inbox_rows = 1
  if g.merge == "cluster" then
    local owned_heads = cdiv(min(s.heads, 16), v.splits)
    inbox_rows = owned_heads * v.splits
    g.merge_lanes = power_of_two_below(min(v.splits, v.warps // (2 * owned_heads)))
  else
    g.merge_lanes = min(16, power_of_two_below(2 * cdiv(v.splits, v.merge_depth) - 1))
  end
  g.merge_threads = g.merge_lanes > 1 and 128 or 64
  g.least_blocks = g.tiles == 1 and (v.warps == 8 and 2 or 3) or 1 -- one tile needs few registers at a time

  local key_bytes = 2 * (LATENT + s.rope)
  local bytes = v.stages * (v.tile * (key_bytes + (v.swizzle == "padded" and 16 or 0)) + 8) -- keys and barriers
    + (s.heads > 8 and 16 or 8) * (key_bytes + 16) -- queries
    + 128 * v.tile * ((v.copy == "bulk" and g.tiles > 1) and 2 or 1) -- scores
    + (inbox_rows + 1) * (2 * LATENT + 4) + 8 -- the inbox, and the row of zeros
    + (4 * 32 + 4) * cdiv(g.tiles * v.tile, 32) -- slots
  g.smem_bytes = 16 * cdiv(bytes, 16)
  return g
end

local function slots(s)
  return wide(min(s.pages * s.page_size, 1 << 31))
end

-- ATTENTION_INPUTS of templates/sparse_attention/shape.cuh, then the rest.
local function inputs(s, ...)
  local args = { "q_nope", s.q_nope_token, s.q_nope_head, "q_pe", s.q_pe_token, s.q_pe_head }
  local cache = { "ckv", s.ckv_page, s.ckv_slot, "kpe", s.kpe_page, s.kpe_slot, slots(s) }
  for _, part in ipairs({ cache, { "indices", s.indices_token, "lengths", "sink", "sm_scale" }, { ... } }) do
    table.move(part, 1, #part, #args + 1, args)
  end
  return args
end

local function plan(s, v)
  local g = geometry(s, v)
  local partials = g.merge == "kernel" and s.heads * v.splits -- for each token
  local values = partials and workspace(s.tokens * (partials * 2 * LATENT)) or wide(0)
  local logs = partials and workspace(s.tokens * (partials * 4)) or wide(0)
  local attend = launch("sparse_attention", {
    grid = s.tokens * (cdiv(s.heads, 16) * v.splits),
    block = 32 * v.warps,
    cluster = g.merge == "cluster" and v.splits or 1,
    smem_bytes = g.smem_bytes,
    dependent = true,
    args = inputs(s, "out", "lse", values, logs),
  })
  local merge = partials
    and launch("sparse_attention_merge", {
      grid = s.tokens * (s.heads * 64 * g.merge_lanes // g.merge_threads),
      block = g.merge_threads,
      -- Unused, but it keeps the blocks from piling up on the few multiprocessors that were idle when they started.
      smem_bytes = v.merge_blocks < 16 and target.smem_bytes // (v.merge_blocks + 1) + 1024 or 0,
      dependent = true,
      args = { values, logs, "out", "lse" },
    })
  return { attend, merge or nil }
end

local function decline(s, v)
  local g = geometry(s, v)
  if target.sm < 80 then
    return "it needs sm_80 or later"
  elseif v.tile < 4 * v.warps then
    return "a tile needs at least 4 keys for each warp"
  elseif g.tiles > MOST_TILES then
    return ("a split may have at most %d tiles"):format(MOST_TILES)
  elseif v.copy == "bulk" and target.sm < 90 then
    return "bulk copies need sm_90 or later"
  elseif v.copy == "bulk" and (v.swizzle == "xor" or v.mask == "zero_fill") then
    return "a bulk copy can neither permute a row nor fill it with zeros"
  elseif g.merge == "cluster" and v.splits > (target.sm >= 120 and 8 or 16) then
    return "a cluster cannot hold that many splits"
  end
end

-- Variants that are right, but that a search need not try.
local function prune(s, v, bounds)
  local g = geometry(s, v)
  local blocks = bounds.tokens.max * cdiv(s.heads, 16) * v.splits
  local too_many = blocks > 4.5 * target.sm_count and v.splits >= 2 * cdiv(s.topk, MOST_TILES * v.tile)
  if too_many or (v.splits > 1 and cdiv(g.chunks, v.splits - 1) == cdiv(g.chunks, v.splits)) then
    return "fewer splits would do the same work"
  elseif blocks < 0.4 * target.sm_count and v.splits < min(8, g.chunks) then
    return "a long row would leave most of the GPU idle"
  elseif v.stages > g.tiles or (v.tile >= 2 * g.split_keys and v.tile > 4 * v.warps) then
    return "part of the shared memory would never be used"
  elseif v.swizzle == "none" then
    return "every read of a key would conflict"
  elseif
    (v.splits == 1 and (v.deal ~= "interleaved" or v.merge ~= "kernel"))
    or (g.split_keys == 16 and v.deal ~= "interleaved")
    or ((g.merge ~= "kernel" or v.splits <= 4) and v.merge_depth ~= 8)
    or (g.merge ~= "kernel" and (v.merge_blocks ~= 16 or v.merge_reads ~= "eager"))
    or (g.mask == "none" and v.mask ~= "skip")
    or (g.tiles == 1 and v.mask == "predicate")
    or (target.sm < 90 and v.overlap ~= "early")
  then
    return "it is the same code as another variant"
  end
end

-- About one block for each multiprocessor.
local function default(s, bounds)
  local chunks = cdiv(s.topk, 16)
  local wanted = max(1, min(min(64, chunks), target.sm_count // (bounds.tokens.max * cdiv(s.heads, 16))))
  local split_chunks = min(cdiv(chunks, wanted), 128)
  local splits = cdiv(chunks, split_chunks)
  return {
    splits = splits,
    stages = min(2, cdiv(split_chunks, 2)),
    merge = splits == 2 and target.sm >= 90 and "cluster" or "kernel",
    merge_blocks = splits > 2 and 4 or 16,
  }
end

local profiles, hostile = {}, {}
for kind, name in ipairs({ "scattered", "sorted", "runs", "shared", "padded" }) do
  local function generate(s)
    assert(not (s.full and name == "padded"), "rows that are promised to be full cannot be padded")
    local args = { "indices", s.indices_token, "lengths", slots(s), s.tokens, s.rotation, kind - 1 }
    return { launch("make_indices", { grid = s.tokens, block = 256, args = args }) }
  end
  profiles[kind] = { name, generate }
end
for kind, name in ipairs({ "holes", "no_keys", "last_keys", "first_keys", "repeats", "huge_logits" }) do
  local function generate(s)
    local args = { "indices", s.indices_token, "lengths", slots(s), kind - 1 }
    local magnify = launch("magnify_queries", { grid = s.tokens * s.heads, block = 288, args = inputs(s) })
    return {
      launch("make_hostile_indices", { grid = s.tokens, block = 256, args = args }),
      launch("spoil_cache", { grid = 4096, block = 288, args = inputs(s, kind - 1) }),
      name == "huge_logits" and magnify or nil,
    }
  end
  hostile[kind] = { name, generate }
end

return kernel({
  name = "sparse_attention",
  template = "sparse_attention/attention.cu",
  support = "sparse_attention/support.cu",
  shape = { tokens, heads, topk, pages, page_size, rope, dtype, log_base, full },

  args = {
    input("q_nope", dtype, { tokens, heads, LATENT }, { strides = { "q_nope_token", "q_nope_head" } }),
    input("q_pe", dtype, { tokens, heads, rope }, { strides = { "q_pe_token", "q_pe_head" } }),
    input("ckv", dtype, { pages, page_size, LATENT }, { strides = { "ckv_page", "ckv_slot" }, shared = true }),
    input("kpe", dtype, { pages, page_size, rope }, { strides = { "kpe_page", "kpe_slot" }, shared = true }),
    input("indices", i32, { tokens, topk }, {
      strides = { "indices_token" },
      align = 4,
      steers = true,
      points_into = { pages, page_size },
    }),
    scalar("sm_scale", f32, { example = 0.1352337788608801 }),
    output("out", dtype, { tokens, heads, LATENT }),
    output("lse", f32, { tokens, heads }, { align = 4 }),
    input("lengths", i32, { tokens }, { optional = true, align = 4, steers = true }),
    input("sink", f32, { heads }, { optional = true, align = 4 }),
  },

  space = {
    { "splits", { 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16, 22, 32, 43, 64, 128 }, range = { 1, 128 } },
    { "stages", { 2, 1, 3, 4, 5 } }, -- tiles in flight
    { "mask", { "skip", "predicate", "zero_fill", "clamp" } },
    { "swizzle", { "xor", "padded", "none" } },
    { "tile", { 32, 16 } }, -- keys
    { "warps", { 4, 8 } },
    { "copy", { "async", "bulk" } },
    { "evict", { "first", "normal" } }, -- the keys' priority in L2
    { "deal", { "interleaved", "blocked" } }, -- how a row's chunks go to the splits
    { "queries", { "first", "last" } }, -- loaded before the indices arrive, or after the first gather starts
    { "merge", { "kernel", "cluster" } },
    { "merge_depth", { 8, 4 } }, -- splits that one thread of the merge kernel reads
    { "merge_blocks", { 16, 1, 2, 4 } }, -- the most of that kernel's blocks on one multiprocessor
    { "merge_reads", { "eager", "lazy" } }, -- every split's values at once, or only after seeing that it has any
    { "overlap", { "early", "late", "eager" } }, -- when the next kernel may start
  },
  default = default,
  decline = decline,
  prune = prune,
  constants = geometry,
  plan = plan,

  reference = function(s)
    local args = inputs(s, "out", "lse")
    return { launch("sparse_attention_reference", { grid = s.tokens * s.heads, block = 256, args = args }) }
  end,
  tolerance = { out = { row = 6e-3 }, lse = { abs = 1e-3, rel = 1e-5 } },
  repeatable = true,
  profiles = profiles,
  hostile = hostile,

  probe = function(s)
    local grid, args = cdiv(s.tokens * cdiv(s.topk, 2), 8), inputs(s, s.tokens, workspace(4))
    return { launch("read_slots", { grid = grid, block = 256, dependent = true, args = args }) }
  end,
  cost = function(s, valid)
    local width, rows = LATENT + s.rope, s.tokens * s.heads
    return {
      bytes = 2 * width * (valid.indices + rows) + 4 * s.tokens * s.topk + (2 * LATENT + 4) * rows,
      flops = 2.0 * valid.indices * s.heads * (width + LATENT),
    }
  end,
})
