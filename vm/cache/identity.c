/* A loaded file's identity is the linker's build ID, else a hash of its read-only segments. Both are read
 * from memory, since the file itself may have been replaced since it was loaded. */
#include "vm/cache/identity.h"

#include <link.h>
#include <string.h>

typedef ElfW(Phdr) segment;
typedef ElfW(Nhdr) note;

typedef struct search {
    uintptr_t address;
    XXH128_hash_t *identity;
} search;

static const char *bytes_of(const struct dl_phdr_info *file, const segment *part) {
    return (const char *)(file->dlpi_addr + part->p_vaddr); /* NOLINT(performance-no-int-to-ptr) */
}

static bool holds(const struct dl_phdr_info *file, uintptr_t address) {
    for (const segment *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && address - (uintptr_t)bytes_of(file, part) < part->p_memsz) return true;
    return false;
}

static bool find_build_id(const char *notes, const segment *part, XXH128_hash_t *identity) {
    size_t mask = part->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(note) <= part->p_filesz;) {
        note head;
        memcpy(&head, notes + at, sizeof head);
        size_t name = at + sizeof head, body = (name + head.n_namesz + mask) & ~mask;
        if (body + head.n_descsz > part->p_filesz) return false;
        if (head.n_type == NT_GNU_BUILD_ID && head.n_namesz == sizeof ELF_NOTE_GNU &&
            !memcmp(notes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU)) {
            *identity = XXH3_128bits(notes + body, head.n_descsz);
            return true;
        }
        at = (body + head.n_descsz + mask) & ~mask;
    }
    return false;
}

static int visit(struct dl_phdr_info *file, size_t size, void *context) {
    (void)size;
    const search *wanted = context;
    if (!holds(file, wanted->address)) return 0;
    const segment *end = file->dlpi_phdr + file->dlpi_phnum;
    for (const segment *part = file->dlpi_phdr; part < end; part++)
        if (part->p_type == PT_NOTE && find_build_id(bytes_of(file, part), part, wanted->identity)) return 1;
    XXH128_hash_t hash = {0};
    for (const segment *part = file->dlpi_phdr; part < end; part++)
        if (part->p_type == PT_LOAD && (part->p_flags & (PF_R | PF_W)) == PF_R)
            hash = XXH3_128bits_withSeed(bytes_of(file, part), part->p_filesz, hash.low64);
    *wanted->identity = hash;
    return 1;
}

bool vm_identify_code(uintptr_t address, XXH128_hash_t *identity) {
    return dl_iterate_phdr(visit, &(search){address, identity});
}
