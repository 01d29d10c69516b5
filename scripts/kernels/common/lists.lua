local lists = {}

-- A new list with the entries of each in turn.
function lists.join(...)
  local joined = {}
  for _, list in ipairs({ ... }) do
    table.move(list, 1, #list, #joined + 1, joined)
  end
  return joined
end

return lists
