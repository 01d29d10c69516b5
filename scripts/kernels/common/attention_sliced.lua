-- The sizes and rules of templates/sparse_attention/sliced/. `g` and `p` are as in common/attention_variants.lua.
local sliced = { group_heads = 16 }

local LATENT = require("common/caches").LATENT

local TILE, MOST_TILES, MOST_SPLITS = 16, 64, 128
local PRODUCER_REGISTERS = 40

sliced.parameters = {
  -- Blocks on a multiprocessor. One alone has two teams, and three leave no registers for producers.
  { "occupants", { 1, 2, 3 } },
}

-- Adds what depends on the family. tiles.cuh has the layout.
function sliced.complete(g, p, v)
  local teams, has_producers = v.occupants == 1 and 2 or 1, v.occupants < 3
  g.mask = g.needs_mask and "skip" or "none"
  g.gatherers = 4 * teams + (has_producers and 4 or 0)
  g.threads, g.least_blocks = 32 * g.gatherers, v.occupants
  g.cluster = g.merge == "cluster" and 2 or 1

  local code, heads = g.code, p.heads > 8 and 16 or 8
  local registers = 65536 // (g.threads * v.occupants) // 8 * 8 -- that each thread starts with
  code.TEAMS, code.HAS_PRODUCERS, code.PRODUCER_REGISTERS = teams, has_producers, PRODUCER_REGISTERS
  code.TEAM_REGISTERS = registers + (registers - PRODUCER_REGISTERS) // teams
  code.INBOX_VECTORS = g.merge == "cluster" and 1 + heads // (2 * teams) or 1

  local team_bytes = max(v.stages * TILE * p.staged_bytes, 2 * heads * LATENT) -- the stages, and then sums
    + heads * (32 * TILE + 16) -- dot products and totals
    + 1024 * code.INBOX_VECTORS
    + 8 * v.stages -- barriers
  return teams * team_bytes
    + heads * 16 * (p.key_vectors + 1) -- queries
    + 8 * 32 * cdiv(g.tiles * TILE, 32) -- the tokens' addresses
    + 16 -- the inbox's barrier
end

function sliced.blocks(_, items)
  return items
end

function sliced.decline(g, p, v)
  if target.arch ~= "sm_90a" then
    return "sliced needs sm_90a"
  elseif not p.is_packed then
    return "sliced reads only packed caches"
  elseif g.is_planned then
    return "sliced has only the fixed schedule"
  elseif v.tile ~= TILE then
    return "its tiles have 16 keys"
  elseif g.merge == "cluster" and v.splits > 2 then
    return "a cluster merges two splits"
  end
end

local function rows_of(p, tokens)
  return tokens * cdiv(p.heads, sliced.group_heads)
end

local function tiles_for_each_multiprocessor(p, tokens)
  return rows_of(p, tokens) * p.chunks / target.sm_count
end

-- Whether it can run with the settings that a caller gave.
local function allows(p, given)
  local splits = given.splits or p.chunks
  return (given.schedule or "fixed") == "fixed"
    and (given.tile or TILE) == TILE
    and splits * MOST_TILES >= p.chunks
    and (given.merge ~= "cluster" or splits <= 2)
end

-- With very little work mma starts sooner, and with more heads wgmma spares gathering and widening the keys again.
function sliced.suits(p, tokens, given)
  local tiles = tiles_for_each_multiprocessor(p, tokens)
  return target.arch == "sm_90a" and p.is_packed and tiles >= 4 and (p.heads <= 16 or tiles <= 14) and allows(p, given)
end

-- Whether it is so far ahead of mma that a search need not try that.
function sliced.outruns_mma(p, tokens)
  return sliced.suits(p, tokens, {}) and tiles_for_each_multiprocessor(p, tokens) >= 9
end

-- In tiles, for the multiprocessor that gets the most blocks. Starting, finishing and merging count as a few more.
local function cost(p, rows, splits)
  local each = cdiv(p.chunks, splits) + (splits > 2 and 6 or 2 + splits)
  return cdiv(rows * splits, target.sm_count) * each + (splits > 2 and 4 or 0)
end

local function cheapest_splits(p, rows)
  local best = cdiv(p.chunks, MOST_TILES)
  for splits = best + 1, min(p.chunks, MOST_SPLITS) do
    best = cost(p, rows, splits) < cost(p, rows, best) and splits or best
  end
  return best
end

-- So that the last blocks do not run on half-empty multiprocessors.
local function occupants_for(blocks)
  local each = cdiv(blocks, target.sm_count)
  return each == 1 and 1 or each % 6 == 3 and 3 or 2
end

local function divides_well(p, v, rows)
  return cost(p, rows, v.splits) <= 1.08 * cost(p, rows, cheapest_splits(p, rows))
    and v.occupants == occupants_for(rows * v.splits)
end

-- With many blocks, a bucket's last few tokens may start a round that most of its sizes do not need.
local function rows_of_whole_rounds(rows, splits)
  local rounds = rows * splits // target.sm_count
  local fewer = rounds * target.sm_count // splits
  return rounds >= 3 and fewer >= 0.9 * rows and fewer or rows
end

function sliced.prune(g, p, v, tokens)
  local rows, tiles = rows_of(p, tokens), tiles_for_each_multiprocessor(p, tokens)
  if tiles < 4 or (p.heads > 16 and tiles > 24) then
    return "another family suits this much work better"
  elseif not (divides_well(p, v, rows) or divides_well(p, v, rows_of_whole_rounds(rows, v.splits))) then
    return "other blocks would fill the multiprocessors more evenly"
  elseif v.splits == 2 and g.merge ~= "cluster" and not p.max_logits then
    return "a cluster merges two splits sooner"
  elseif v.stages < 2 or v.stages > 3 then
    return "two or three stages keep memory busy, and more delay the first tile"
  end
end

function sliced.residents()
  return 1
end

function sliced.split_chunks(_, chunks)
  return chunks
end

local function settle(variant, p, splits)
  variant.tile, variant.stages, variant.splits = TILE, 2, splits
  variant.merge = splits == 2 and not p.max_logits and "cluster" or "kernel"
  variant.merge_blocks = splits > 1 and variant.merge == "kernel" and 4 or 16
end

function sliced.default(variant, p, _, _, rows, given)
  rows = p.heads <= 8 and rows_of_whole_rounds(rows, 2) or rows -- with more, three occupants lose what this gains
  settle(variant, p, given.splits or cheapest_splits(p, rows))
  variant.occupants = occupants_for(rows * variant.splits)
  variant.overlap = "late"
end

-- A few splits suit small batches, and cost large ones little.
function sliced.invariant(variant, p)
  settle(variant, p, max(cdiv(p.chunks, MOST_TILES), min(4, cdiv(p.chunks, 32))))
end

return sliced
