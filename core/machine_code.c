#include "core/machine_code.h"

#include "core/plan.h"

#include <elf.h>
#include <string.h>

/* Every __global__ function has a section of this name and its own, for its parameters. */
#define PARAMETERS_PREFIX ".nv.constant0."
#define ATTRIBUTES_PREFIX ".nv.info."

/* An attribute is a form, a kind and two more bytes. In the sized form, those count the bytes that follow. */
enum {
    ATTRIBUTE_HEAD_BYTES = 4,
    FORM_SIZED = 4,
    KIND_PARAMETER_BANK = 0x0A, /* holds a symbol's number, which other functions shift */
    KIND_TOOLKIT_VERSION = 0x37,
    MAX_SECTIONS = 4096
};

typedef struct elf_file {
    const unsigned char *bytes;
    size_t size;
    Elf64_Ehdr header;
    Elf64_Shdr names;
} elf_file;

static bool holds(const elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static Elf64_Shdr section_at(const elf_file *file, int number)
{
    Elf64_Shdr section;

    memcpy(&section, file->bytes + file->header.e_shoff + (size_t)number * sizeof section, sizeof section);
    return section;
}

static const char *name_at(const elf_file *file, int number)
{
    return (const char *)file->bytes + file->names.sh_offset + section_at(file, number).sh_name;
}

/* After this, every section and its name lie inside the file. */
static bool open_elf(const void *bytes, size_t size, elf_file *out)
{
    *out = (elf_file){.bytes = bytes, .size = size};
    if (size < sizeof out->header)
        return false;
    memcpy(&out->header, bytes, sizeof out->header);
    const Elf64_Ehdr *header = &out->header;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_shnum > MAX_SECTIONS ||
        header->e_shstrndx >= header->e_shnum || !holds(out, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return false;

    out->names = section_at(out, header->e_shstrndx);
    if (!holds(out, out->names.sh_offset, out->names.sh_size) || out->names.sh_size == 0 ||
        out->bytes[out->names.sh_offset + out->names.sh_size - 1] != '\0')
        return false;
    for (int i = 0; i < header->e_shnum; i++)
        if (section_at(out, i).sh_name >= out->names.sh_size)
            return false;
    return true;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_launched(const json_t *plan, const char *function)
{
    const json_t *launch;
    size_t i;

    json_array_foreach (json_object_get(plan, "launches"), i, launch)
        if (strcmp(kw_plan_symbol(plan, kw_json_string(launch, "function")), function) == 0)
            return true;
    return false;
}

/* A function's sections end in its name. Those of a __device__ function count as everybody's. */
static bool belongs_to_another(const elf_file *file, const json_t *plan, const char *section)
{
    const char *owner = strrchr(section, '.');

    for (int i = 0; owner && i < file->header.e_shnum; i++) {
        const char *name = name_at(file, i);
        if (starts_with(name, PARAMETERS_PREFIX) && strcmp(name + strlen(PARAMETERS_PREFIX), owner + 1) == 0)
            return !is_launched(plan, owner + 1);
    }
    return false;
}

static void add_attributes(kw_hash *hash, const unsigned char *at, size_t size)
{
    while (size >= ATTRIBUTE_HEAD_BYTES) {
        size_t length = ATTRIBUTE_HEAD_BYTES + (at[0] == FORM_SIZED ? (size_t)(at[2] | at[3] << 8) : 0);
        length = length < size ? length : size;
        if (at[1] != KIND_PARAMETER_BANK && at[1] != KIND_TOOLKIT_VERSION)
            kw_hash_add(hash, at, length);
        at += length;
        size -= length;
    }
}

/* What is loaded, the addresses that are patched into it, and how it is launched. Leaves `hash` empty for the rest. */
static kw_hash hash_section(const elf_file *file, const json_t *plan, int number)
{
    const Elf64_Shdr section = section_at(file, number);
    const char *name = name_at(file, number);
    bool is_attributes = starts_with(name, ATTRIBUTES_PREFIX);
    bool is_patches = (section.sh_type == SHT_REL || section.sh_type == SHT_RELA) && !strstr(name, "debug_");
    kw_hash hash = {0};

    if (!(section.sh_flags & SHF_ALLOC || is_attributes || is_patches) || section.sh_size == 0 ||
        belongs_to_another(file, plan, name))
        return hash;
    kw_hash_add_string(&hash, name);
    if (section.sh_type == SHT_NOBITS || !holds(file, section.sh_offset, section.sh_size))
        kw_hash_add(&hash, &section.sh_size, sizeof section.sh_size);
    else if (is_attributes)
        add_attributes(&hash, file->bytes + section.sh_offset, section.sh_size);
    else
        kw_hash_add(&hash, file->bytes + section.sh_offset, section.sh_size);
    return hash;
}

kw_hash kw_machine_code_hash(const char *arch, const json_t *plan, const void *code, size_t size)
{
    kw_hash hash = {0}, sections = {0};
    kw_text spelt = {0};
    elf_file file;

    kw_json_append(&spelt, plan ? plan : json_null());
    kw_hash_add_string(&hash, arch);
    kw_hash_add_string(&hash, kw_text_string(&spelt));
    kw_text_free(&spelt);
    if (!open_elf(code, size, &file)) {
        kw_hash_add(&hash, code, size);
        return hash;
    }
    for (int i = 0; i < file.header.e_shnum; i++) { /* in any order */
        kw_hash section = hash_section(&file, plan, i);
        for (size_t j = 0; j < sizeof section.hex; j++)
            sections.hex[j] = (char)(sections.hex[j] ^ section.hex[j]);
    }
    kw_hash_add(&hash, sections.hex, sizeof sections.hex);
    return hash;
}
