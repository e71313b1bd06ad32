/* The driver's own pool of each device, behind cudaMallocAsync and cuMemAllocAsync.
 *
 * It maps pages wherever it needs them, so it is taken to have no gaps. It keeps what is freed until it is trimmed, or
 * until another allocation needs the room. */
#include "card.h"

#include <pthread.h>

#define CHUNK ((uint64_t)32 << 20) /* by which a real pool is seen to grow */
enum { ALIGNMENT = 512 };
enum { GAPS_AT_MOST = 10 }; /* a real pool may be larger by one part in this many */
enum { THRESHOLD = 4, RESERVED, RESERVED_HIGH, USED, USED_HIGH, FIGURES }; /* as in cudaMemPoolAttr */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool {
    uint64_t figures[FIGURES], limit; /* 0 for none */
} pools[MOST_DEVICES];

static void raise_to(uint64_t *high, uint64_t size) { *high = size > *high ? size : *high; }

static bool take(int device, uint64_t size)
{
    pthread_mutex_lock(&lock);
    uint64_t *figures = pools[device].figures, wanted = rounded_up(figures[USED] + size, CHUNK);
    bool is_allowed = !pools[device].limit || figures[USED] + size <= pools[device].limit;
    bool has_room = is_allowed && (wanted <= figures[RESERVED] || accounts_charge(card_of(device), wanted - figures[RESERVED]));
    if (has_room) {
        if (wanted > figures[RESERVED])
            note_estimate(DRIVER_POOL, 0, wanted / GAPS_AT_MOST);
        raise_to(&figures[RESERVED], wanted);
        raise_to(&figures[RESERVED_HIGH], wanted);
        raise_to(&figures[USED_HIGH], figures[USED] += size);
    }
    pthread_mutex_unlock(&lock);
    return has_room;
}

void pool_trim(int device, uint64_t kept)
{
    pthread_mutex_lock(&lock);
    uint64_t *figures = pools[device].figures;
    raise_to(&kept, figures[USED]);
    if (kept < figures[RESERVED] && (kept = rounded_up(kept, CHUNK)) < figures[RESERVED]) {
        accounts_refund(card_of(device), figures[RESERVED] - kept);
        figures[RESERVED] = kept;
    }
    pthread_mutex_unlock(&lock);
}

bool pool_free(uint64_t address)
{
    uint64_t size;
    int device;
    if (!memory_remove_pooled(address, &size, &device))
        return false;
    pthread_mutex_lock(&lock);
    pools[device].figures[USED] -= size;
    uint64_t threshold = pools[device].figures[THRESHOLD];
    pthread_mutex_unlock(&lock);
    pool_trim(device, threshold); /* a real one waits until the stream is synchronised, which here it always is */
    return true;
}

EXPORT int cuMemAllocAsync(uint64_t *address, size_t size)
{
    int error = device_touch(current_device);
    *address = 0;
    if (error || !size)
        return error;
    if (size > MOST_BYTES || !take(current_device, rounded_up(size, ALIGNMENT)))
        return OUT_OF_MEMORY;
    return memory_add_pooled(address, rounded_up(size, ALIGNMENT));
}

EXPORT int cuMemAllocFromPoolAsync(uint64_t *address, size_t size) { return cuMemAllocAsync(address, size); }
EXPORT int cuMemFreeAsync(uint64_t address) { return memory_free(address); }
EXPORT int cudaMallocAsync(uint64_t *address, size_t size) { return remember(cuMemAllocAsync(address, size)); }
EXPORT int cudaFreeAsync(uint64_t address) { return remember(memory_free(address)); }

EXPORT int cudaDeviceGetDefaultMemPool(struct pool **pool, int device)
{
    if (card_of(device) < 0)
        return remember(INVALID_DEVICE);
    *pool = &pools[device];
    return SUCCESS;
}

EXPORT int cudaDeviceGetMemPool(struct pool **pool, int device) { return cudaDeviceGetDefaultMemPool(pool, device); }
EXPORT int cudaMemPoolTrimTo(struct pool *pool, size_t kept) { pool_trim((int)(pool - pools), kept); return SUCCESS; }

/* The attributes before the threshold are switches for reuse among streams. To set a high mark starts it anew. */
EXPORT int cudaMemPoolSetAttribute(struct pool *pool, int attribute, const uint64_t *value)
{
    pthread_mutex_lock(&lock);
    if (attribute == THRESHOLD)
        pool->figures[THRESHOLD] = *value;
    if (attribute == RESERVED_HIGH || attribute == USED_HIGH)
        pool->figures[attribute] = pool->figures[attribute - 1];
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

EXPORT int cudaMemPoolGetAttribute(struct pool *pool, int attribute, void *value)
{
    if (attribute >= FIGURES)
        return remember(INVALID_VALUE);
    pthread_mutex_lock(&lock);
    if (attribute < THRESHOLD)
        *(int *)value = true;
    else
        *(uint64_t *)value = pool->figures[attribute];
    pthread_mutex_unlock(&lock);
    return SUCCESS;
}

IDLE(cudaMemPoolSetAccess) UNANSWERED(cudaMemPoolCreate)

struct pool_properties {
    int type, handle_types, location_type, device;
    void *security;
    size_t limit;
};

/* A pool that the job makes takes the place of the device's own, as CUDA.jl's does. */
EXPORT int cuMemPoolCreate(struct pool **pool, const struct pool_properties *properties)
{
    if (card_of(properties->device) < 0)
        return INVALID_DEVICE;
    *pool = &pools[properties->device];
    (*pool)->limit = properties->limit;
    return SUCCESS;
}

IDLE(cuDeviceSetMemPool) IDLE(cuMemPoolSetAccess) IDLE(cuMemPoolDestroy)

/* What a graph allocates is in the pool here. */
EXPORT int cudaDeviceGetGraphMemAttribute(SKIP_2(a), uint64_t *value) { *value = 0; return SUCCESS; }
IDLE(cudaDeviceSetGraphMemAttribute)
