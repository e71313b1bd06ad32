/* Stands in for functions in a process that the tap was not preloaded into.
 *
 * A library calls another's function through a slot that the loader fills. Writing the tap's function into those
 * slots does what preloading would have done, and writing the real one back undoes it. */
#include "internal.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, DATA_SLOT = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, DATA_SLOT = R_AARCH64_GLOB_DAT };
#else
enum { CALL_SLOT = -1, DATA_SLOT = -1 };
#endif

static struct function {
    const char *name;
    void *own, *real;
} functions[] = {
    {.name = "free"},     {.name = "munmap"},        {.name = "realloc"}, {.name = "mremap"},
    {.name = "malloc"},   {.name = "calloc"},        {.name = "valloc"},  {.name = "posix_memalign"},
    {.name = "memalign"}, {.name = "aligned_alloc"}, {.name = "mmap"},    {.name = "mmap64"},
    {.name = "cudaHostAlloc"}, {.name = "cudaFreeHost"}, {.name = TORCH_OLD_EMPTY},
    {.name = TORCH_USAGE}, {.name = TORCH_REFUSAL},  {.name = TORCH_NODE},
    {.name = TORCH_EMPTY}, {.name = TORCH_STRIDED},  {.name = TORCH_RESIZE},
};
enum { FUNCTIONS = sizeof functions / sizeof *functions };

struct library {
    size_t skip;
    unsigned long long loads, unloads; /* the process's, so far */
    char name[PATH_MAX];
    uintptr_t base, start, end, sealed_start, sealed_end; /* the loader makes the sealed part read-only */
    const Elf64_Dyn *dynamic;
};

static int describe(struct dl_phdr_info *found, size_t size, void *into)
{
    (void)size;
    struct library *library = into;
    if (library->skip--)
        return 0;
    uintptr_t page = (uintptr_t)getpagesize();
    *library = (struct library){.loads = found->dlpi_adds, .unloads = found->dlpi_subs, .base = found->dlpi_addr, .start = UINTPTR_MAX};
    snprintf(library->name, sizeof library->name, "%s", found->dlpi_name);
    for (const Elf64_Phdr *part = found->dlpi_phdr; part < found->dlpi_phdr + found->dlpi_phnum; part++) {
        uintptr_t start = library->base + part->p_vaddr, end = start + part->p_memsz;
        if (part->p_type == PT_LOAD)
            library->start = start < library->start ? start : library->start, library->end = larger(library->end, end);
        else if (part->p_type == PT_GNU_RELRO)
            library->sealed_start = start & -page, library->sealed_end = end & -page;
        else if (part->p_type == PT_DYNAMIC)
            library->dynamic = (const void *)start;
    }
    return 1;
}

static bool library_at(size_t index, struct library *library)
{
    library->skip = index;
    return dl_iterate_phdr(describe, library);
}

static bool lies_in(const struct library *library, const void *address)
{
    return library->start <= (uintptr_t)address && (uintptr_t)address < library->end;
}

static void write_slot(const struct library *library, void **slot, void *function)
{
    size_t size = (size_t)getpagesize();
    uintptr_t page = (uintptr_t)slot & -size;
    bool sealed = library->sealed_start <= page && page < library->sealed_end;
    if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE))
        return;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (sealed)
        mprotect((void *)page, size, PROT_READ);
}

static uintptr_t entry(const struct library *library, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *each = library->dynamic; each->d_tag != DT_NULL; each++)
        if (each->d_tag == tag)
            return each->d_un.d_val;
    return 0;
}

/* glibc has added the base to these, and other loaders have not. */
static const void *table(const struct library *library, Elf64_Sxword tag)
{
    uintptr_t address = entry(library, tag);
    return (const void *)(address && address < library->base ? library->base + address : address);
}

static void rewrite(const struct library *library, Elf64_Sxword tag, Elf64_Sxword size_tag, bool taking)
{
    const Elf64_Rela *first = table(library, tag);
    const Elf64_Sym *symbols = table(library, DT_SYMTAB);
    const char *names = table(library, DT_STRTAB);
    size_t count = first && symbols && names ? entry(library, size_tag) / sizeof *first : 0;
    /* Most of a large library's relocations are of another kind, and to read them would be to load them. */
    for (size_t i = tag == DT_RELA ? entry(library, DT_RELACOUNT) : 0; i < count; i++) {
        int64_t type = ELF64_R_TYPE(first[i].r_info);
        if (type != CALL_SLOT && type != DATA_SLOT)
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(first[i].r_info)];
        void **slot = (void **)(library->base + first[i].r_offset);
        bool is_unbound = type == CALL_SLOT && lies_in(library, *slot) && (uintptr_t)*slot != library->base + symbol->st_value;
        for (const struct function *function = functions; function < functions + FUNCTIONS; function++) {
            bool is_due = taking ? is_unbound || *slot == function->real : *slot == function->own;
            if (function->real && is_due && !strcmp(names + symbol->st_name, function->name))
                write_slot(library, slot, taking ? function->own : function->real);
        }
    }
}

/* Returns how many libraries there are. */
static size_t rewrite_from(size_t index, bool taking)
{
    static struct library library;
    for (; library_at(index, &library); index++) {
        bool is_loader = library.base && library.base == getauxval(AT_BASE);
        if (!library.dynamic || is_loader || lies_in(&library, functions))
            continue;
        /* This waits for a thread that is still loading it, and keeps any other from unloading it. */
        void *handle = dlopen(*library.name ? library.name : NULL, RTLD_LAZY | RTLD_NOLOAD);
        struct link_map *map;
        if (handle && !dlinfo(handle, RTLD_DI_LINKMAP, &map) && map->l_ld == library.dynamic) {
            rewrite(&library, DT_RELA, DT_RELASZ, taking);
            rewrite(&library, DT_JMPREL, DT_PLTRELSZ, taking);
        }
        if (handle)
            dlclose(handle);
    }
    dlerror();
    return index;
}

static struct {
    size_t libraries;
    unsigned long long loads, unloads;
} taken;

/* Cheap, unless libraries have been loaded since the last call. */
bool slots_take(void)
{
    static struct library program;
    if (CALL_SLOT < 0 || !library_at(0, &program))
        return false;
    if (taken.libraries && program.loads == taken.loads)
        return true;
    for (struct function *function = functions; function < functions + FUNCTIONS; function++)
        if (!function->real && (function->own = symbols_own(function->name)))
            function->real = symbols_find(function->name, function->own);
    taken.libraries = rewrite_from(program.unloads == taken.unloads ? taken.libraries : 0, true);
    taken.loads = program.loads, taken.unloads = program.unloads;
    return true;
}

void slots_give_back(void)
{
    rewrite_from(0, false);
    taken.libraries = 0;
}
