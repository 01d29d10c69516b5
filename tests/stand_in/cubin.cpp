#include <elf.h>

#include <cstring>

#include "stand_in.h"

namespace {

// A function's .nv.info section is a list of attributes: a format byte, a kind byte, and 16 bits that are either the
// value or, in the sized format, the length of what follows.
constexpr unsigned char SIZED_FORMAT = 4, PARAMETER_KIND = 0x17;

struct Parameter {
  uint32_t index;
  uint16_t ordinal, offset;
  uint32_t flags;  // the size is in the top 14 bits
};

void read_parameters(const unsigned char* at, const unsigned char* end, CUfunc_st& function) {
  std::vector<size_t>&offsets = function.param_offsets, &bytes = function.param_bytes;
  while (at + 4 <= end) {
    const size_t length = at[0] == SIZED_FORMAT ? at[2] | at[3] << 8 : 0;
    if (at[1] == PARAMETER_KIND) {
      Parameter parameter;
      std::memcpy(&parameter, at + 4, sizeof parameter);
      if (bytes.size() <= parameter.ordinal) bytes.resize(parameter.ordinal + 1);
      offsets.resize(bytes.size());
      offsets[parameter.ordinal] = parameter.offset;
      bytes[parameter.ordinal] = parameter.flags >> 18;
    }
    at += 4 + length;
  }
}

void read_variables(const unsigned char* bytes, const Elf64_Shdr& symbols, const Elf64_Shdr& names, CUmod_st& module) {
  for (size_t at = 0; at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
    Elf64_Sym symbol;
    std::memcpy(&symbol, bytes + symbols.sh_offset + at, sizeof symbol);
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
      module.variables[reinterpret_cast<const char*>(bytes + names.sh_offset + symbol.st_name)].resize(symbol.st_size);
  }
}

}  // namespace

bool read_cubin(const void* image, CUmod_st& module) {
  const auto* bytes = static_cast<const unsigned char*>(image);
  const std::string prefix = ".nv.info.";
  if (std::memcmp(bytes, ELFMAG, SELFMAG) != 0) return false;

  Elf64_Ehdr header;
  std::memcpy(&header, bytes, sizeof header);
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  std::memcpy(sections.data(), bytes + header.e_shoff, sections.size() * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& section : sections) {
    const std::string name =
        reinterpret_cast<const char*>(bytes + sections[header.e_shstrndx].sh_offset + section.sh_name);
    if (section.sh_type == SHT_SYMTAB) read_variables(bytes, section, sections[section.sh_link], module);
    if (name.rfind(prefix, 0) != 0) continue;
    CUfunc_st& function = module.functions[name.substr(prefix.size())];
    function.name = name.substr(prefix.size());
    function.context = current_context();
    function.module = &module;
    function.body = find_host_kernel(function.name);
    read_parameters(bytes + section.sh_offset, bytes + section.sh_offset + section.sh_size, function);
  }
  return true;
}
