/* Which architecture a kernel was built for. A card runs the newest binary that is not newer than itself, so an Ada
 * card runs PyTorch's for Ampere.
 *
 * CUB asks this of an empty kernel, and refuses to scan or sort if the answer is not one that it was built for. */
#include "card.h"

#include <pthread.h>

enum { MOST_KERNELS = 4096, WRAPPER_MAGIC = 0x466243B1 };
static const uint32_t ARCHIVE_MAGIC = 0xBA55ED50;

/* What the compiler emits for each source file: an archive with one binary for each architecture. */
struct archive {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t bytes;
};
struct binary {
    uint32_t kind, header_bytes;
    uint64_t bytes;
    uint32_t others[3], architecture;
};
struct wrapper {
    int32_t magic, version;
    const struct archive *archive;
};

/* The archives are read only when asked about, which leaves their pages out of the job's memory. */
static struct {
    const void *function;
    const struct wrapper *wrapper;
} kernels[MOST_KERNELS];
static int kernel_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread const struct wrapper *being_registered;

EXPORT void *__cudaRegisterFatBinary(const struct wrapper *wrapper)
{
    refuse_other_runtimes();
    being_registered = wrapper;
    return new_handle();
}

EXPORT void __cudaRegisterFunction(void *handle UNUSED, const void *function, char *symbol UNUSED, const char *name)
{
    if (!strstr(name, "EmptyKernel"))
        return;
    pthread_mutex_lock(&lock);
    if (kernel_count < MOST_KERNELS) {
        kernels[kernel_count].function = function;
        kernels[kernel_count].wrapper = being_registered;
        __atomic_store_n(&kernel_count, kernel_count + 1, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
}

/* A card that is older than all of them gets the oldest: on the real one, the job would use another build. */
static unsigned choose(const struct archive *archive, unsigned capability)
{
    unsigned newest_that_runs = 0, oldest = 0;
    const char *next = (const char *)archive + archive->header_bytes, *end = next + archive->bytes;
    struct binary binary;
    for (; next + sizeof binary <= end; next += binary.header_bytes + binary.bytes) {
        memcpy(&binary, next, sizeof binary);
        if (binary.header_bytes < sizeof binary)
            break;
        if (binary.architecture <= capability && binary.architecture > newest_that_runs)
            newest_that_runs = binary.architecture;
        if (!oldest || binary.architecture < oldest)
            oldest = binary.architecture;
    }
    if (newest_that_runs)
        return newest_that_runs;
    return oldest ? oldest : capability;
}

unsigned architecture_of(const void *function)
{
    unsigned capability = card_file()->major * 10 + card_file()->minor;
    /* The latest first, since a library that was unloaded may have had the same address. */
    for (int i = __atomic_load_n(&kernel_count, __ATOMIC_ACQUIRE) - 1; i >= 0; i--) {
        if (kernels[i].function != function)
            continue;
        const struct wrapper *wrapper = kernels[i].wrapper;
        bool is_known = wrapper && wrapper->magic == WRAPPER_MAGIC && wrapper->archive->magic == ARCHIVE_MAGIC;
        return is_known ? choose(wrapper->archive, capability) : capability;
    }
    return capability;
}
