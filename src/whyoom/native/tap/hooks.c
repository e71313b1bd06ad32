/* The interposed functions. Each forwards to the allocator that the job would have had anyway. */
#include "internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A thread reports its small allocations in lumps, so that malloc needs no atomic operation. */
#define SMALL_LUMP (32 << 10)
#define OUT_OF_LINE __attribute__((noinline))
#define LEAST_REGION ((size_t)1 << 20) /* of TensorFlow's pool */

typedef void *mapper(void *, size_t, int, int, int, off_t);

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*valloc)(size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void (*free)(void *);
    size_t (*usable_size)(void *);
    mapper *mmap, *mmap64;
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
} next;

static enum { UNRESOLVED, RESOLVING, RESOLVED } state;
static enum { SIZES_UNKNOWN, SIZES_FROM_GLIBC, SIZES_BY_ASKING } sizes;
static THREAD_LOCAL int64_t unreported;
static bool is_plain; /* resolved to glibc, with nothing from the bootstrap: then malloc and free take a short cut */

/* Older versions of dlsym allocate, before there is an allocator to forward to. */
static _Alignas(16) char bootstrap[4096];
static size_t bootstrap_used;

static void *from_bootstrap(size_t size)
{
    if (size > sizeof bootstrap - bootstrap_used)
        return NULL;
    void *memory = bootstrap + bootstrap_used;
    bootstrap_used += (size + 15) & ~(size_t)15;
    return memory;
}

static bool in_bootstrap(void *memory) { return (uintptr_t)memory - (uintptr_t)bootstrap < sizeof bootstrap; }

static void *library_of(void *symbol)
{
    Dl_info found;
    return symbol && dladdr(symbol, &found) ? found.dli_fbase : NULL;
}

static bool resolve(void)
{
    if (state == RESOLVING)
        return false;
    state = RESOLVING;
#define FIND(name) next.name = symbols_next(#name)
    FIND(mmap), FIND(mmap64), FIND(munmap), FIND(mremap), FIND(malloc), FIND(calloc), FIND(realloc), FIND(free);
    FIND(memalign), FIND(aligned_alloc), FIND(valloc), FIND(posix_memalign);
    next.usable_size = symbols_next("malloc_usable_size");
    /* Asking one allocator for the size of another's memory would crash, so then only forward. */
    void *allocator = library_of(next.malloc);
    if (allocator && allocator == library_of(next.usable_size))
        sizes = allocator == library_of(symbols_in(RTLD_NEXT, "gnu_get_libc_version")) ? SIZES_FROM_GLIBC : SIZES_BY_ASKING;
    state = RESOLVED;
    is_plain = sizes == SIZES_FROM_GLIBC && !bootstrap_used;
    return true;
}

static inline bool ready(void) { return __builtin_expect(state == RESOLVED, 1) || resolve(); }

/* glibc keeps a chunk's size just below it; reading it there saves two calls in every malloc. */
static inline size_t chunk_size(void *memory) { return *(size_t *)((uintptr_t)memory - sizeof(size_t)) & ~(size_t)7; }

static inline size_t size_of(void *memory)
{
    if (sizes == SIZES_FROM_GLIBC)
        return chunk_size(memory);
    return sizes == SIZES_BY_ASKING ? next.usable_size(memory) : 0;
}

static inline void count_small(int64_t change)
{
    int64_t total = unreported += change;
    if (__builtin_expect(total > SMALL_LUMP || total < -SMALL_LUMP, 0)) {
        unreported = 0;
        note_small(total);
    }
}

static OUT_OF_LINE void *allocated(void *memory, size_t size)
{
    if (!memory) {
        if (size)
            note_refusal(size);
    } else if (size < LEAST_BLOCK || !note_allocation(memory, size, BLOCK_MALLOC)) {
        count_small((int64_t)size_of(memory));
    }
    return memory;
}

static inline void releasing(void *memory, void *caller)
{
    size_t size = size_of(memory);
    if (size < LEAST_BLOCK || !note_release(memory, 0, caller))
        count_small(-(int64_t)size);
}

static OUT_OF_LINE void *allocate(size_t size) { return ready() ? allocated(next.malloc(size), size) : from_bootstrap(size); }

/* A job may call these two ten million times a second. What leaves the thread's count within a lump is no block. */
_Static_assert(2 * SMALL_LUMP <= LEAST_BLOCK, "a block must overflow the lump");

EXPORT void *malloc(size_t size)
{
    if (__builtin_expect(!is_plain, 0))
        return allocate(size);
    void *memory = next.malloc(size);
    int64_t total;
    if (__builtin_expect(!memory || (total = unreported + (int64_t)chunk_size(memory)) >= SMALL_LUMP, 0))
        return allocated(memory, size);
    unreported = total;
    return memory;
}

static OUT_OF_LINE void release(void *memory, void *caller)
{
    if (in_bootstrap(memory) || !ready())
        return;
    releasing(memory, caller);
    next.free(memory);
}

EXPORT void free(void *memory)
{
    int64_t total;
    if (!memory)
        return;
    if (__builtin_expect(!is_plain || (total = unreported - (int64_t)chunk_size(memory)) <= -SMALL_LUMP, 0))
        return release(memory, __builtin_return_address(0));
    unreported = total;
    next.free(memory);
}

EXPORT void *calloc(size_t count, size_t size)
{
    return ready() ? allocated(next.calloc(count, size), count * size) : from_bootstrap(count * size);
}

EXPORT void *realloc(void *memory, size_t size)
{
    if (!memory)
        return allocate(size);
    if (in_bootstrap(memory)) {
        size_t left = (size_t)(bootstrap + sizeof bootstrap - (char *)memory);
        void *copy = malloc(size);
        return copy ? memcpy(copy, memory, size < left ? size : left) : NULL;
    }
    if (!ready())
        return NULL;
    /* Forget it first: once it has moved, another thread may be given the same address. */
    size_t before = size_of(memory);
    releasing(memory, __builtin_return_address(0));
    void *moved = next.realloc(memory, size);
    if (!moved && size)
        allocated(memory, before);
    return allocated(moved, size);
}

EXPORT int posix_memalign(void **memory, size_t alignment, size_t size)
{
    int error = ready() ? next.posix_memalign(memory, alignment, size) : ENOMEM;
    if (!error && tensorflow_allocates && size >= LEAST_REGION) {
        if (sizes == SIZES_FROM_GLIBC) /* any other allocator's mapping is around it already */
            note_allocation(*memory, size, BLOCK_ALLOCATOR);
    } else if (error != EINVAL) {
        allocated(error ? NULL : *memory, size);
    }
    return error;
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    return ready() ? allocated(next.memalign(alignment, size), size) : NULL;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    return ready() ? allocated(next.aligned_alloc(alignment, size), size) : NULL;
}

EXPORT void *valloc(size_t size) { return ready() ? allocated(next.valloc(size), size) : NULL; }

/* A mapping's kind follows from whose code asked for it. */
static struct caller {
    uintptr_t symbol, start, end;
    enum block_kind kind;
} callers[] = {{.kind = BLOCK_ALLOCATOR}, {.kind = BLOCK_OBJECTS}};
#define CALLERS (sizeof callers / sizeof *callers)

static int find_callers(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
        uintptr_t end = start + library->dlpi_phdr[i].p_memsz;
        for (struct caller *caller = callers; caller < callers + CALLERS; caller++)
            if (library->dlpi_phdr[i].p_type == PT_LOAD && caller->symbol && start <= caller->symbol && caller->symbol < end)
                caller->start = start, caller->end = end;
    }
    return 0;
}

static void *map(mapper **real, void *address, size_t size, int access, int flags, int file, off_t offset, void *from)
{
    ready();
    void *memory = *real ? (*real)(address, size, access, flags, file, offset)
                         : (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
    /* The kernel refuses to map a checkpoint larger than its RAM, lest every page be changed. A trial reads hardly any. */
    if (memory == MAP_FAILED && errno == ENOMEM && !(flags & (MAP_ANONYMOUS | MAP_NORESERVE)) && getenv("WHYOOM_TRIAL"))
        return map(real, address, size, access, flags | MAP_NORESERVE, file, offset, from);
    if (memory == MAP_FAILED)
        return memory;
    if (flags & MAP_FIXED)
        note_unmapping(memory, size);
    bool own = (flags & MAP_ANONYMOUS) && (flags & MAP_TYPE) == MAP_PRIVATE && (access & PROT_WRITE);
    if (own && size >= LEAST_BLOCK) {
        enum block_kind kind = BLOCK_MAPPING;
        for (struct caller *caller = callers; caller < callers + CALLERS; caller++)
            if (caller->start <= (uintptr_t)from && (uintptr_t)from < caller->end)
                kind = caller->kind;
        note_allocation(memory, size, kind);
    }
    return memory;
}

EXPORT void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    return map(&next.mmap, address, size, access, flags, file, offset, __builtin_return_address(0));
}

EXPORT void *mmap64(void *address, size_t size, int access, int flags, int file, off64_t offset)
{
    return map(&next.mmap64, address, size, access, flags, file, offset, __builtin_return_address(0));
}

EXPORT int munmap(void *address, size_t size)
{
    ready();
    note_unmapping(address, size);
    return next.munmap ? next.munmap(address, size) : (int)syscall(SYS_munmap, address, size);
}

EXPORT void *mremap(void *from, size_t from_size, size_t to_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    ready();
    void *to = next.mremap ? next.mremap(from, from_size, to_size, flags, wanted)
                           : (void *)syscall(SYS_mremap, from, from_size, to_size, flags, wanted);
    if (to != MAP_FAILED)
        note_remapping(from, from_size, to, to_size);
    return to;
}

void *hooks_of_the_allocator(const char *name)
{
    void *found = symbols_next(name);
    return library_of(found) == library_of(next.malloc) ? found : NULL;
}

bool hooks_prepare(void) { return ready() && next.malloc && next.free; }
bool hooks_on_glibc(void) { return sizes == SIZES_FROM_GLIBC; }

/* Whether the job's allocations pass through here in a way that can be measured. */
bool hooks_start(void)
{
    /* The C library's own call goes to whichever malloc the process really uses. */
    char *(*volatile duplicate)(const char *) = strdup;
    int64_t before = unreported + tap.small;
    char *trial = duplicate("");
    bool intercepted = unreported + tap.small != before;
    free(trial);
    if (!intercepted)
        return false;
    if (sizes == SIZES_BY_ASKING)
        callers[0].symbol = (uintptr_t)next.malloc;
    callers[1].symbol = (uintptr_t)dlsym(RTLD_DEFAULT, "Py_Initialize");
    dlerror(); /* a failed look-up must not become the job's next dlerror() */
    dl_iterate_phdr(find_callers, NULL);
    return true;
}

/* Julia fetches these from the C library by name, past anything that is preloaded. */
void *hooks_in_place_of(void *found)
{
    void *const pairs[][2] = {{next.malloc, malloc}, {next.calloc, calloc}, {next.realloc, realloc}, {next.free, free},
                              {next.posix_memalign, posix_memalign}, {next.aligned_alloc, aligned_alloc}};
    for (size_t i = 0; found && i < sizeof pairs / sizeof *pairs; i++)
        if (found == pairs[i][0])
            return pairs[i][1];
    return found;
}

bool hooks_in_python(void) { return callers[1].symbol != 0; }
