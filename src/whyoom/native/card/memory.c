/* Device memory is an address with nothing behind it: zeros come back from it, but for what values.c keeps.
 * Pinned memory is real, because the job pays for it on the host. */
#include "card.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Beyond all that a host can map, so the two kinds of address cannot be confused. They descend, as real
 * ones do, because an allocator breaks ties between free blocks by address. */
#define LOWEST_ADDRESS ((uint64_t)1 << 57)
static uint64_t next_address = (uint64_t)1 << 62;

enum kind { UNREGISTERED, PINNED, ON_DEVICE, MANAGED }; /* as in cudaMemoryType */

struct range {
    uint64_t start, size; /* as in a span */
    enum kind kind;
    int device;
    bool is_pooled;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *ranges;
static uint64_t managed;

static bool on_device(const void *address) { return (uintptr_t)address >= LOWEST_ADDRESS; }

int spans_in_order(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static int add_range(struct range range)
{
    struct range *copy = malloc(sizeof *copy), **node;
    if (!copy)
        return OUT_OF_MEMORY;
    *copy = range;
    pthread_mutex_lock(&lock);
    bool added = (node = tsearch(copy, &ranges, spans_in_order)) && *node == copy;
    pthread_mutex_unlock(&lock);
    if (!added)
        free(copy);
    return added ? SUCCESS : INVALID_VALUE;
}

static struct range find_range(uint64_t address, bool remove)
{
    struct range key = {.start = address, .size = 1}, found = {0};
    pthread_mutex_lock(&lock);
    struct range **node = tfind(&key, &ranges, spans_in_order), *stored = node ? *node : NULL;
    if (stored)
        found = *stored;
    if (stored && remove) {
        tdelete(&key, &ranges, spans_in_order);
        free(stored);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool memory_is_on_host(uint64_t address, uint64_t size)
{
    if (on_device((void *)address))
        return false;
    struct range range = find_range(address, false);
    return range.kind == PINNED && address + size <= range.start + range.size;
}

static uint64_t whole_pages(uint64_t size) { return rounded_up(size, GRANULE); }

uint64_t memory_reserve(uint64_t size) { return __atomic_sub_fetch(&next_address, whole_pages(size), __ATOMIC_RELAXED); }

int memory_allocate(uint64_t *address, uint64_t size)
{
    int error = device_touch(current_device);
    *address = 0;
    if (error || !size)
        return error;
    if (size > MOST_BYTES)
        return OUT_OF_MEMORY;
    if (!accounts_charge(card_of(current_device), whole_pages(size))) {
        pool_trim(current_device, 0);
        if (!accounts_charge(card_of(current_device), whole_pages(size)))
            return OUT_OF_MEMORY;
    }
    return add_range((struct range){*address = memory_reserve(size), size, ON_DEVICE, current_device, false});
}

int memory_add_pooled(uint64_t *address, uint64_t size)
{
    return add_range((struct range){*address = memory_reserve(size), size, ON_DEVICE, current_device, true});
}

bool memory_remove_pooled(uint64_t address, uint64_t *size, int *device)
{
    if (!find_range(address, false).is_pooled)
        return false;
    struct range range = find_range(address, true);
    *size = range.size, *device = range.device;
    whyoom_card_forget(range.start, range.size);
    return true;
}

int memory_free(uint64_t address)
{
    if (!address)
        return device_touch(current_device); /* the customary way to start a context */
    if (pool_free(address))
        return SUCCESS;
    struct range range = find_range(address, on_device((void *)address) || find_range(address, false).kind == MANAGED);
    if (range.kind == MANAGED) {
        __atomic_sub_fetch(&managed, range.size, __ATOMIC_RELAXED);
        return munmap((void *)range.start, range.size) ? INVALID_VALUE : SUCCESS;
    }
    if (range.kind != ON_DEVICE)
        return INVALID_VALUE;
    whyoom_card_forget(range.start, range.size);
    accounts_refund(card_of(range.device), whole_pages(range.size));
    return SUCCESS;
}

int memory_info(size_t *free_bytes, size_t *total_bytes)
{
    int error = device_touch(current_device);
    *total_bytes = card_file()->total;
    *free_bytes = error ? 0 : card_file()->total - accounts_used(card_of(current_device));
    return error;
}

int memory_range(uint64_t address, uint64_t *start, size_t *size)
{
    struct range range = find_range(address, false);
    if (start)
        *start = range.start;
    if (size)
        *size = range.size;
    return range.kind ? SUCCESS : NOT_FOUND;
}

EXPORT int cudaMalloc(uint64_t *address, size_t size) { return remember(memory_allocate(address, size)); }
EXPORT int cudaFree(uint64_t address) { return remember(memory_free(address)); }
EXPORT int cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) { return remember(memory_info(free_bytes, total_bytes)); }
EXPORT int cudaGetSymbolAddress(uint64_t *address) { *address = memory_reserve(1); return SUCCESS; }

EXPORT int cudaHostRegister(void *memory, size_t size)
{
    int error = device_touch(current_device);
    return remember(error ? error : add_range((struct range){(uintptr_t)memory, size ? size : 1, PINNED, current_device, false}));
}

EXPORT int cudaHostUnregister(void *memory) { return remember(find_range((uintptr_t)memory, true).kind ? SUCCESS : INVALID_VALUE); }

/* The driver's pinned memory is a shared mapping, resident from the start. What the machine could never hold is
 * refused here, since to touch it would call the kernel's killer. */
EXPORT int cudaHostAlloc(void **memory, size_t size)
{
    *memory = NULL;
    int error = device_touch(current_device);
    if (error || !size)
        return remember(error);
    if (size / (size_t)getpagesize() >= (size_t)sysconf(_SC_PHYS_PAGES))
        return remember(OUT_OF_MEMORY);
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (mapped == MAP_FAILED)
        return remember(OUT_OF_MEMORY);
    *memory = mapped;
    return cudaHostRegister(mapped, size);
}

/* The driver moves managed pages to the host whenever the card is short, so they take no room that the job needs. */
EXPORT int cudaMallocManaged(void **memory, size_t size)
{
    *memory = NULL;
    int error = device_touch(current_device);
    if (error || !size)
        return remember(error);
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return remember(OUT_OF_MEMORY);
    *memory = mapped;
    uint64_t own = __atomic_add_fetch(&managed, size, __ATOMIC_RELAXED);
    if (own > card_file()->managed)
        card_file()->managed = own;
    return remember(add_range((struct range){(uintptr_t)mapped, size, MANAGED, current_device, false}));
}

/* With unified addressing, a kernel reaches page-locked memory at the host's own address. */
EXPORT int cudaHostGetDevicePointer(void **on_card, void *memory)
{
    *on_card = memory;
    return remember(memory_is_on_host((uintptr_t)memory, 1) ? SUCCESS : INVALID_VALUE);
}

IDLE(cudaMemPrefetchAsync) IDLE(cudaMemPrefetchAsync_v2) IDLE(cudaMemAdvise) IDLE(cudaMemAdvise_v2)

EXPORT int cudaMallocHost(void **memory, size_t size) { return cudaHostAlloc(memory, size); }

EXPORT int cudaFreeHost(void *memory)
{
    if (!memory)
        return SUCCESS;
    struct range range = find_range((uintptr_t)memory, true);
    if (range.kind != PINNED)
        return remember(INVALID_VALUE);
    munmap(memory, range.size);
    return SUCCESS;
}

EXPORT int cudaPointerGetAttributes(struct pointer_attributes *attributes, const void *address)
{
    struct range range = find_range((uintptr_t)address, false);
    if (!range.kind && on_device(address)) /* mapped piece by piece */
        range = (struct range){.kind = ON_DEVICE, .device = current_device};
    *attributes = (struct pointer_attributes){range.kind, range.device, range.kind ? address : NULL, on_device(address) ? NULL : address};
    return SUCCESS;
}

static int copy(void *to, const void *from, size_t size)
{
    if (size && on_device(to))
        values_copy((uintptr_t)to, from, size, on_device(from));
    else if (size)
        on_device(from) ? values_read(to, (uintptr_t)from, size) : (void)memmove(to, from, size);
    return remember(device_touch(current_device));
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t size) { return copy(to, from, size); }
EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t size) { return copy(to, from, size); }

EXPORT int cudaMemcpy2DAsync(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t height)
{
    for (size_t row = 0; row < height && !on_device(to); row++)
        copy(to + row * to_pitch, from + row * from_pitch, width);
    return SUCCESS;
}

EXPORT int cudaMemcpyPeerAsync(void *to, int device UNUSED, const void *from, int peer UNUSED, size_t size) { return copy(to, from, size); }
IDLE(cudaMemcpyToSymbol) IDLE(cudaMemcpyToSymbolAsync)

EXPORT int cudaMemset(uint64_t address, int byte, size_t size) { values_fill(address, (char)byte, size); return SUCCESS; }
EXPORT int cudaMemsetAsync(uint64_t address, int byte, size_t size) { return cudaMemset(address, byte, size); }

/* Memory that one process lends to another stays in the lender's account. The borrower reads placeholders. */
struct loan {
    uint64_t size, rest[7];
};

EXPORT int cudaIpcGetMemHandle(struct loan *loan, uint64_t address)
{
    struct range range = find_range(address, false);
    *loan = (struct loan){.size = range.size};
    return remember(range.kind == ON_DEVICE ? SUCCESS : INVALID_VALUE);
}

EXPORT int cudaIpcOpenMemHandle(uint64_t *address, struct loan loan)
{
    *address = memory_reserve(loan.size);
    return remember(device_touch(current_device));
}

EXPORT int cudaIpcGetEventHandle(struct loan *loan) { *loan = (struct loan){0}; return SUCCESS; }
GIVES_HANDLE(cudaIpcOpenEventHandle) IDLE(cudaIpcCloseMemHandle)
