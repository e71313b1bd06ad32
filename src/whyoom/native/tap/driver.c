/* Memory that a program takes straight from CUDA, in whatever language: a device's, and the host's pinned memory.
 *
 * Few programs link to these functions. Most fetch them with dlsym or cuGetProcAddress, so those two hand
 * out a stand-in of the tap's, which calls exactly what the program would have been given. */
#include "internal.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { OUT_OF_MEMORY = 2, NO_DRIVER = 34, VERSION_OF_V2 = 3020, FIRST_UNKNOWN_VERSION = 14000 };
enum function {
    MALLOC, MALLOC_ASYNC, FREE_ASYNC, HOST_ALLOC, MALLOC_HOST, FREE_HOST, FREE, /* the runtime's */
    ALLOC, MEM_FREE, CREATE, RELEASE, ALLOC_ASYNC, ALLOC_FROM_POOL, MEM_FREE_ASYNC,
    MEM_HOST_ALLOC, MEM_ALLOC_HOST, MEM_FREE_HOST, GET, GET_V2, FUNCTIONS
};

int cudaMalloc(uint64_t *, size_t), cudaFree(uint64_t), cuMemAlloc_v2(uint64_t *, size_t), cuMemFree_v2(uint64_t);
int cuMemCreate(uint64_t *, size_t, const int *, uint64_t), cuMemRelease(uint64_t);
int cudaMallocAsync(uint64_t *, size_t, void *), cudaFreeAsync(uint64_t, void *), cuMemFreeAsync(uint64_t, void *);
int cuMemAllocAsync(uint64_t *, size_t, void *), cuMemAllocFromPoolAsync(uint64_t *, size_t, void *, void *);
int cudaHostAlloc(void **, size_t, unsigned), cudaMallocHost(void **, size_t), cudaFreeHost(void *);
int cuMemHostAlloc(void **, size_t, unsigned), cuMemAllocHost_v2(void **, size_t), cuMemFreeHost(void *);
int cuGetProcAddress(const char *, void **, int, uint64_t), cuGetProcAddress_v2(const char *, void **, int, uint64_t, void *);

static struct {
    const char *name, *generic; /* the latter is what cuGetProcAddress is asked for */
    void *own, *_Atomic real;
} functions[FUNCTIONS] = {
    [MALLOC] = {"cudaMalloc", "", cudaMalloc, NULL},
    [MALLOC_ASYNC] = {"cudaMallocAsync", "", cudaMallocAsync, NULL},
    [FREE_ASYNC] = {"cudaFreeAsync", "", cudaFreeAsync, NULL},
    [HOST_ALLOC] = {"cudaHostAlloc", "", cudaHostAlloc, NULL},
    [MALLOC_HOST] = {"cudaMallocHost", "", cudaMallocHost, NULL},
    [FREE_HOST] = {"cudaFreeHost", "", cudaFreeHost, NULL},
    [FREE] = {"cudaFree", "", cudaFree, NULL},
    [ALLOC] = {"cuMemAlloc_v2", "cuMemAlloc", cuMemAlloc_v2, NULL},
    [MEM_FREE] = {"cuMemFree_v2", "cuMemFree", cuMemFree_v2, NULL},
    [CREATE] = {"cuMemCreate", "cuMemCreate", cuMemCreate, NULL},
    [RELEASE] = {"cuMemRelease", "cuMemRelease", cuMemRelease, NULL},
    [ALLOC_ASYNC] = {"cuMemAllocAsync", "cuMemAllocAsync", cuMemAllocAsync, NULL},
    [ALLOC_FROM_POOL] = {"cuMemAllocFromPoolAsync", "cuMemAllocFromPoolAsync", cuMemAllocFromPoolAsync, NULL},
    [MEM_FREE_ASYNC] = {"cuMemFreeAsync", "cuMemFreeAsync", cuMemFreeAsync, NULL},
    [MEM_HOST_ALLOC] = {"cuMemHostAlloc", "cuMemHostAlloc", cuMemHostAlloc, NULL},
    [MEM_ALLOC_HOST] = {"cuMemAllocHost_v2", "cuMemAllocHost", cuMemAllocHost_v2, NULL},
    [MEM_FREE_HOST] = {"cuMemFreeHost", "cuMemFreeHost", cuMemFreeHost, NULL},
    [GET] = {"cuGetProcAddress", "", cuGetProcAddress, NULL},
    [GET_V2] = {"cuGetProcAddress_v2", "", cuGetProcAddress_v2, NULL},
};

static void *real(enum function function)
{
    if (!functions[function].real)
        functions[function].real = symbols_find(functions[function].name, functions[function].own);
    return functions[function].real;
}

static bool is_in(const char *library, void *address)
{
    Dl_info found;
    return dladdr(address, &found) && strstr(found.dli_fname, library);
}

/* A process may hold two versions of the runtime, each with its own last error, and a caller must get its own.
 * Anything else that came first, such as another preloaded library, comes first for every caller. */
static void *real_for(enum function function, void *caller)
{
    Dl_info found;
    void *first = real(function);
    if (function > FREE || !first || !is_in("libcudart.so.", first) || !dladdr(caller, &found))
        return first;
    void *library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD), *its = library ? symbols_in(library, functions[function].name) : NULL;
    if (library)
        dlclose(library);
    dlerror();
    return its && its != functions[function].own ? its : first;
}

/* The runtime's calls end in the driver's, and only the outer one counts. */
static THREAD_LOCAL bool within;

/* PyTorch's allocator is tracked block by block, which says more than its segments would. */
static bool is_pytorchs(void *caller) { return is_in("libc10_cuda", caller); }

static int current_device(void)
{
    static int (*_Atomic get)(int *);
    int device = 0;
    if (!get)
        get = symbols_find("cuCtxGetDevice", NULL);
    return get && !get(&device) ? device : 0;
}

/* What the driver's pool has reserved and not handed out. Without a pool, it is the device's current one. */
static uint64_t idle_in(void *pool, int device)
{
    enum { RESERVED = 5, USED = 7 };
    static int (*_Atomic get_pool)(void **, int), (*_Atomic get)(void *, int, uint64_t *);
    uint64_t reserved, used;
    if (!get) {
        get_pool = symbols_find("cuDeviceGetMemPool", NULL);
        get = symbols_find("cuMemPoolGetAttribute", NULL);
    }
    if (!get || (!pool && (!get_pool || get_pool(&pool, device))) || get(pool, RESERVED, &reserved) || get(pool, USED, &used))
        return 0;
    return reserved > used ? reserved - used : 0;
}

/* The functions differ only in the arguments after the size, which are passed on as they came. */
typedef int allocator(uint64_t *, size_t, const void *, uint64_t);
struct request {
    const void *third;
    uint64_t fourth;
    const int *properties; /* of cuMemCreate */
    bool is_pooled;
    void *pool;
};

static int ask(allocator *call, uint64_t *result, size_t size, const struct request *request)
{
    bool was_within = within;
    within = true;
    int error = call ? call(result, size, request->third, request->fourth) : NO_DRIVER;
    within = was_within;
    return error;
}

/* The runtime keeps a refusal as its last error, where the job would find it after a call that succeeded. */
static void forget_refusal(void *call)
{
    Dl_info found;
    void *library = dladdr(call, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*take_last_error)(void) = library ? symbols_in(library, "cudaGetLastError") : NULL;
    if (take_last_error)
        take_last_error();
    if (library)
        dlclose(library);
    dlerror();
}

static int allocate(allocator *call, uint64_t *result, size_t size, void *caller, struct request request)
{
    enum { LOCATION_TYPE = 2, LOCATION, ON_DEVICE = 1 };
    const int *properties = request.properties;
    int error = ask(call, result, size, &request);
    if (within || !size || is_pytorchs(caller) || (properties && properties[LOCATION_TYPE] != ON_DEVICE))
        return error;
    if (error == OUT_OF_MEMORY && pacer_relieve()) {
        error = ask(call, result, size, &request);
        if (!error)
            forget_refusal(call);
    }
    if (!error || error == OUT_OF_MEMORY) {
        int device = properties ? properties[LOCATION] : current_device();
        note_direct_allocation(device, error ? 0 : *result, size, request.is_pooled ? idle_in(request.pool, device) : 0, caller);
    }
    return error;
}

static int release(int (*call)(uint64_t, void *), uint64_t address, void *stream)
{
    if (!within && address)
        note_direct_release(address);
    bool was_within = within;
    within = true;
    int error = call ? call(address, stream) : NO_DRIVER;
    within = was_within;
    return error;
}

/* The driver maps pinned memory as shared, by calls that say nothing of its blocks. */
static int pin(int (*call)(void **, size_t, unsigned), void **result, size_t size, unsigned flags)
{
    bool was_within = within;
    within = true;
    int error = call ? call(result, size, flags) : NO_DRIVER;
    within = was_within;
    if (!within && !error)
        note_pinned_allocation(*result, size);
    if (!within && error == OUT_OF_MEMORY)
        note_pinned_refusal(size);
    return error;
}

static int unpin(int (*call)(void *), void *address)
{
    if (address)
        note_pinned_release(address);
    return call ? call(address) : NO_DRIVER;
}

static void *in_place_of(enum function function, void *found);

static int get_address(int (*call)(const char *, void **, int, uint64_t, void *), const char *name, void **found, int version,
                       uint64_t flags, void *status)
{
    int error = call ? call(name, found, version, flags, status) : NO_DRIVER;
    for (enum function function = ALLOC; !error && *found && version < FIRST_UNKNOWN_VERSION && function < FUNCTIONS; function++) {
        bool is_getter = function >= GET && !strcmp(name, "cuGetProcAddress") && (function == GET_V2) == (version >= 12000);
        if (is_getter || (version >= VERSION_OF_V2 && !strcmp(name, functions[function].generic)))
            *found = in_place_of(function, *found);
    }
    return error;
}

/* The functions, under names with an ending. `TARGET(function, copy)` is what each calls. */
#define CALLER __builtin_return_address(0)
#define PLAIN ((struct request){0})
#define PAGES(given, flags) ((struct request){.third = given, .fourth = flags, .properties = given})
#define POOLED(stream) ((struct request){.third = stream, .is_pooled = true})
#define FROM_POOL(given, stream) ((struct request){.third = given, .fourth = (uintptr_t)stream, .is_pooled = true, .pool = given})
#define DEFINE(LINKAGE, ending, TARGET, copy)                                                                                                 \
    LINKAGE int cudaMalloc##ending(uint64_t *to, size_t size) { return allocate(TARGET(MALLOC, copy), to, size, CALLER, PLAIN); }             \
    LINKAGE int cuMemAlloc_v2##ending(uint64_t *to, size_t size) { return allocate(TARGET(ALLOC, copy), to, size, CALLER, PLAIN); }           \
    LINKAGE int cuMemCreate##ending(uint64_t *to, size_t size, const int *properties, uint64_t flags)                                         \
    {                                                                                                                                         \
        return allocate(TARGET(CREATE, copy), to, size, CALLER, PAGES(properties, flags));                                                    \
    }                                                                                                                                         \
    LINKAGE int cudaMallocAsync##ending(uint64_t *to, size_t size, void *stream)                                                              \
    {                                                                                                                                         \
        return allocate(TARGET(MALLOC_ASYNC, copy), to, size, CALLER, POOLED(stream));                                                        \
    }                                                                                                                                         \
    LINKAGE int cuMemAllocAsync##ending(uint64_t *to, size_t size, void *stream)                                                              \
    {                                                                                                                                         \
        return allocate(TARGET(ALLOC_ASYNC, copy), to, size, CALLER, POOLED(stream));                                                         \
    }                                                                                                                                         \
    LINKAGE int cuMemAllocFromPoolAsync##ending(uint64_t *to, size_t size, void *pool, void *stream)                                          \
    {                                                                                                                                         \
        return allocate(TARGET(ALLOC_FROM_POOL, copy), to, size, CALLER, FROM_POOL(pool, stream));                                            \
    }                                                                                                                                         \
    LINKAGE int cudaFreeAsync##ending(uint64_t address, void *stream) { return release(TARGET(FREE_ASYNC, copy), address, stream); }          \
    LINKAGE int cuMemFreeAsync##ending(uint64_t address, void *stream) { return release(TARGET(MEM_FREE_ASYNC, copy), address, stream); }     \
    LINKAGE int cudaFree##ending(uint64_t address) { return release(TARGET(FREE, copy), address, NULL); }                                     \
    LINKAGE int cuMemFree_v2##ending(uint64_t address) { return release(TARGET(MEM_FREE, copy), address, NULL); }                             \
    LINKAGE int cuMemRelease##ending(uint64_t handle) { return release(TARGET(RELEASE, copy), handle, NULL); }                                \
    LINKAGE int cudaHostAlloc##ending(void **to, size_t size, unsigned flags) { return pin(TARGET(HOST_ALLOC, copy), to, size, flags); }      \
    LINKAGE int cuMemHostAlloc##ending(void **to, size_t size, unsigned flags) { return pin(TARGET(MEM_HOST_ALLOC, copy), to, size, flags); } \
    LINKAGE int cudaMallocHost##ending(void **to, size_t size) { return pin(TARGET(MALLOC_HOST, copy), to, size, 0); }                        \
    LINKAGE int cuMemAllocHost_v2##ending(void **to, size_t size) { return pin(TARGET(MEM_ALLOC_HOST, copy), to, size, 0); }                  \
    LINKAGE int cudaFreeHost##ending(void *address) { return unpin(TARGET(FREE_HOST, copy), address); }                                       \
    LINKAGE int cuMemFreeHost##ending(void *address) { return unpin(TARGET(MEM_FREE_HOST, copy), address); }                                  \
    LINKAGE int cuGetProcAddress##ending(const char *name, void **found, int version, uint64_t flags)                                         \
    {                                                                                                                                         \
        return get_address(TARGET(GET, copy), name, found, version, flags, NULL);                                                             \
    }                                                                                                                                         \
    LINKAGE int cuGetProcAddress_v2##ending(const char *name, void **found, int version, uint64_t flags, void *status)                        \
    {                                                                                                                                         \
        return get_address(TARGET(GET_V2, copy), name, found, version, flags, status);                                                        \
    }

/* Those that a program links to. */
#define LINKED(function, copy) real_for(function, CALLER)
DEFINE(EXPORT, , LINKED, 0)

/* One name may stand for several functions: the driver's, and a quota's in front of it. Each gets a stand-in. */
enum { COPIES = 3 };
static void *_Atomic fetched[COPIES][FUNCTIONS];
#define FETCHED(function, copy) fetched[copy][function]
DEFINE(static, _0, FETCHED, 0)
DEFINE(static, _1, FETCHED, 1)
DEFINE(static, _2, FETCHED, 2)

#define LIST(ending)                                                                                                  \
    {                                                                                                                 \
        [MALLOC] = cudaMalloc##ending, [FREE] = cudaFree##ending, [ALLOC] = cuMemAlloc_v2##ending,                    \
        [MEM_FREE] = cuMemFree_v2##ending, [CREATE] = cuMemCreate##ending, [RELEASE] = cuMemRelease##ending,          \
        [HOST_ALLOC] = cudaHostAlloc##ending, [MEM_HOST_ALLOC] = cuMemHostAlloc##ending,                              \
        [MALLOC_HOST] = cudaMallocHost##ending, [MEM_ALLOC_HOST] = cuMemAllocHost_v2##ending,                         \
        [FREE_HOST] = cudaFreeHost##ending, [MEM_FREE_HOST] = cuMemFreeHost##ending,                                  \
        [MALLOC_ASYNC] = cudaMallocAsync##ending, [FREE_ASYNC] = cudaFreeAsync##ending,                               \
        [ALLOC_ASYNC] = cuMemAllocAsync##ending, [ALLOC_FROM_POOL] = cuMemAllocFromPoolAsync##ending,                 \
        [MEM_FREE_ASYNC] = cuMemFreeAsync##ending,                                                                    \
        [GET] = cuGetProcAddress##ending, [GET_V2] = cuGetProcAddress_v2##ending,                                     \
    }
static void *const stand_ins[COPIES][FUNCTIONS] = {LIST(_0), LIST(_1), LIST(_2)};

/* With no stand-in left, the program gets the function itself, and goes untracked. */
static void *in_place_of(enum function function, void *found)
{
    for (int copy = 0; copy < COPIES && found != functions[function].own && found != stand_ins[copy][function]; copy++) {
        void *taken_by = NULL;
        if (atomic_compare_exchange_strong(&fetched[copy][function], &taken_by, found) || taken_by == found)
            return stand_ins[copy][function];
    }
    return found;
}

bool driver_stands_in(void *library, const char *name, void **found)
{
    for (enum function function = 0; function < FUNCTIONS; function++) {
        if (strcmp(name, functions[function].name))
            continue;
        *found = symbols_as_for_the_job(library, name);
        if (*found == functions[function].own && !real(function))
            *found = symbols_in(RTLD_NEXT, name); /* nothing, with the error that the job would have had */
        else if (*found && is_in("libcudart", *found) && getenv("WHYOOM_CARD") && real(function))
            *found = functions[function].own; /* the virtual card comes before any real runtime */
        else if (*found)
            *found = in_place_of(function, *found);
        return true;
    }
    return false;
}
