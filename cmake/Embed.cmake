# Script mode: writes OUTPUT, a C file that holds each of FILES (paths below ROOT, separated by "|").
string(REPLACE "|" ";" files "${FILES}")
set(arrays "")
set(table "")
set(count 0)
foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char file_${count}[] = {${bytes}0};\n")
  string(APPEND table "    {\"${file}\", (const char *)file_${count}, sizeof file_${count} - 1},\n")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"generator/embedded.h\"\n${arrays}"
     "const kw_embedded kw_embedded_files[] = {\n${table}};\nconst size_t kw_embedded_count = ${count};\n")
