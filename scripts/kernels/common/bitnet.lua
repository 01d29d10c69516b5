-- What the BitNet kernels share. docs/bitnet.md gives their meanings.
local bitnet = {}

-- templates/bitnet/sums.cuh
bitnet.SUM_THREADS, bitnet.MOST_SUM_BLOCKS = 512, 256

-- In the order of Hostile in templates/bitnet/support/plain.cuh.
local HOSTILE = { "zeros", "halves", "tiny", "ties", "not_a_number", "infinity" }

function bitnet.float_type(name)
  return dim.choice(name, { bf16, f16, f32 })
end

function bitnet.bytes(element)
  return element == f32 and 4 or 2
end

function bitnet.tokens()
  return dim.bucket("tokens", { min = 0, max = 1 << 30 })
end

function bitnet.extent(name)
  return dim.fixed(name, { max = 1 << 24 })
end

-- Elements in each of the four bands of rows that share the bytes of packed weights.
function bitnet.band(s)
  return cdiv(s.outputs, 4) * s.inputs
end

-- Wide enough for a place in the weights, or somewhat past their end.
function bitnet.count_type(s)
  return s.outputs * s.inputs < 1 << 30 and "int" or "int64_t"
end

function bitnet.sum_blocks(s)
  return min(bitnet.MOST_SUM_BLOCKS, cdiv(s.outputs * s.inputs, 8 * bitnet.SUM_THREADS))
end

-- The smallest team, of up to `most` threads, that takes a row in so many steps (templates/bitnet/rows.cuh).
function bitnet.team_lanes(columns, steps, most)
  local lanes = 32
  while lanes < most and 8 * lanes * steps < columns do
    lanes = 2 * lanes
  end
  return lanes
end

-- Of the blocks that take tokens in a launch that also takes weights, those that go first (templates/bitnet/rows.cuh).
function bitnet.leading_blocks(token_blocks)
  return min(token_blocks, 256)
end

function bitnet.decline()
  return target.sm < 80 and "it needs sm_80 or later" or nil
end

-- A launch of plain code, which loops over its work.
function bitnet.plain(name, ...)
  return launch(name, { grid = 1024, block = 64, args = { ... } })
end

function bitnet.spoil_tokens(s, kind)
  return { bitnet.plain("spoil_tokens", "x", s.tokens, kind) }
end

-- `spoil(s, kind)` gives the launches for each kind of hard input.
function bitnet.hostile(spoil, prefix)
  local hostile = {}
  for kind, name in ipairs(HOSTILE) do
    local function generate(s)
      return spoil(s, kind - 1)
    end
    hostile[kind] = { (prefix or "") .. name, generate }
  end
  return hostile
end

return bitnet
