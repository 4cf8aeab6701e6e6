/*
 * An indirect function could say that it is missing, but the loader would need its answer before
 * it has relocated the shim, and for a library that is opened with RTLD_LOCAL before that is in
 * sight.
 */
#include "host/adapters/layer/exports.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/adapters/layer/calls.h"
#include "host/adapters/layer/symbols.h"

struct withdrawal {
    ElfW(Addr) base; /* the shim's */
    ElfW(Sym) * symbols;
    bool has_weak_references;
    size_t missing_count;
    uint16_t missing[2 * CALLS]; /* indices of `symbols` */
};

/* Not Fortran's: their library may yet come, apart from C's. */
static bool is_call(const char *name)
{
    return strncmp(name + (*name == 'P'), "MPI_", strlen("MPI_")) == 0;
}

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *object)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            return (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    return NULL;
}

/* As the loader has left it. It protects only the whole pages of PT_GNU_RELRO, and its first. */
static int protection_of(const struct dl_phdr_info *object, uintptr_t page, size_t page_size)
{
    int protection = PROT_READ;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const uintptr_t start = object->dlpi_addr + segment->p_vaddr,
                        end = start + segment->p_memsz;
        if (page + page_size <= start || page >= end)
            continue;
        if (segment->p_type == PT_GNU_RELRO && page + page_size <= end)
            return PROT_READ;
        if (segment->p_type == PT_LOAD)
            protection |= (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                          (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

/* If the system forbids it, the word stays, and a missing call says why it fails. */
static void clear(const struct dl_phdr_info *object, ElfW(Addr) * word)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const uintptr_t page = (uintptr_t)word / page_size * page_size;
    const int protection = protection_of(object, page, page_size);
    if (protection & PROT_WRITE) {
        *word = 0;
    } else if (mprotect((void *)page, page_size, protection | PROT_WRITE) == 0) {
        *word = 0;
        mprotect((void *)page, page_size, protection);
    }
}

static bool is_missing(const struct withdrawal *withdrawal, ElfW(Addr) function)
{
    for (size_t i = 0; i < withdrawal->missing_count; i++)
        if (withdrawal->base + withdrawal->symbols[withdrawal->missing[i]].st_value == function)
            return true;
    return false;
}

static int clear_references(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct withdrawal *withdrawal = context;
    const ElfW(Dyn) *section = dynamic_section(object);
    const ElfW(Rela) *relocations = dynamic_table(section, object->dlpi_addr, DT_RELA);
    const ElfW(Sym) *symbols = dynamic_table(section, object->dlpi_addr, DT_SYMTAB);
    const char *names = dynamic_table(section, object->dlpi_addr, DT_STRTAB);
    const size_t count = dynamic_value(section, DT_RELASZ) / sizeof *relocations;
    /* Those that name no symbol come first, and are by far the most. */
    for (size_t i = dynamic_value(section, DT_RELACOUNT); i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) != STB_WEAK ||
            !is_call(names + symbol->st_name))
            continue;
        withdrawal->has_weak_references = true;
        ElfW(Addr) *reference = (ElfW(Addr) *)(object->dlpi_addr + relocations[i].r_offset);
        if (is_missing(withdrawal, *reference))
            clear(object, reference);
    }
    return 0;
}

/* The loader passes over a symbol whose value is zero. */
static int clear_symbols(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    const struct withdrawal *withdrawal = context;
    const bool is_shim = dynamic_section(object) == _DYNAMIC;
    for (size_t i = 0; is_shim && i < withdrawal->missing_count; i++)
        clear(object, &withdrawal->symbols[withdrawal->missing[i]].st_value);
    return is_shim;
}

static void find_missing(struct withdrawal *withdrawal)
{
    const ElfW(Addr) base = withdrawal->base = symbol_own_base();
    const char *names = dynamic_table(_DYNAMIC, base, DT_STRTAB);
    const ElfW(Word) *hash = dynamic_table(_DYNAMIC, base, DT_HASH); /* the build asks for one */
    withdrawal->symbols = dynamic_table(_DYNAMIC, base, DT_SYMTAB);
    for (size_t i = 0; i < hash[1]; i++) {
        const ElfW(Sym) *symbol = &withdrawal->symbols[i];
        const char *name = names + symbol->st_name;
        if (symbol->st_value && is_call(name) && !symbol_find(name))
            withdrawal->missing[withdrawal->missing_count++] = (uint16_t)i;
    }
}

/* dlsym() inside an iteration can deadlock. */
void exports_withdraw_missing(void)
{
    static atomic_flag withdrawn = ATOMIC_FLAG_INIT;
    struct withdrawal withdrawal = {0};
    const bool has_library = symbol_find("PMPI_Get_library_version");
    if (has_library && atomic_flag_test_and_set(&withdrawn))
        return;
    /* Most processes have nothing to do with MPI, and are spared the search. */
    if (!has_library)
        dl_iterate_phdr(clear_references, &withdrawal);
    if (!has_library && !withdrawal.has_weak_references)
        return;
    find_missing(&withdrawal);
    dl_iterate_phdr(clear_references, &withdrawal);
    if (has_library)
        dl_iterate_phdr(clear_symbols, &withdrawal);
}
