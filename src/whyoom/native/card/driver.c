/* The driver's interface: contexts, modules, and the memory calls behind expandable segments. */
#include "card.h"

#include <linux/memfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int checked(int device) { return card_of(device) < 0 ? INVALID_DEVICE : SUCCESS; }

EXPORT int cuInit(void) { return device_count() ? SUCCESS : NO_DEVICE; }
EXPORT int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return SUCCESS; }
EXPORT int cuDeviceGetCount(int *count) { *count = device_count(); return SUCCESS; }
EXPORT int cuDeviceGet(int *device, int ordinal) { return checked(*device = ordinal); }
EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) { return device_attribute(device, attribute, value); }
EXPORT int cuDeviceGetName(char *name, int room, int device) { snprintf(name, (size_t)room, "%s", card_file()->name); return checked(device); }
EXPORT int cuDeviceGetUuid_v2(unsigned char *uuid, int device) { card_uuid(card_of(device), uuid); return checked(device); }
EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = card_file()->total; return checked(device); }

/* Each device has its primary context, and no other. */
static char contexts[MOST_DEVICES];

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0, *active = device_is_touched(device);
    return checked(device);
}

EXPORT int cuDevicePrimaryCtxRetain(char **context, int device)
{
    int error = device_touch(device);
    *context = error ? NULL : &contexts[device];
    return error;
}

EXPORT int cuCtxGetCurrent(char **context) { *context = device_is_touched(current_device) ? &contexts[current_device] : NULL; return SUCCESS; }
EXPORT int cuCtxGetDevice(int *device) { *device = current_device; return SUCCESS; }

EXPORT int cuCtxSetCurrent(char *context)
{
    if (context >= contexts && context < contexts + MOST_DEVICES)
        current_device = (int)(context - contexts);
    return SUCCESS;
}

IDLE(cuDevicePrimaryCtxRelease_v2) IDLE(cuCtxSynchronize) IDLE(cuStreamSynchronize)
GIVES_HANDLE(cuModuleLoad) GIVES_HANDLE(cuModuleLoadData) GIVES_HANDLE(cuModuleLoadDataEx) GIVES_HANDLE(cuModuleGetFunction)
IDLE(cuModuleUnload) IDLE(cuFuncSetAttribute) IDLE(cuFuncSetCacheConfig) IDLE(cuTensorMapEncodeTiled)
IDLE(cuLaunchKernel) IDLE(cuLaunchCooperativeKernel)
IDLE(cuTensorMapEncodeIm2col) IDLE(cuCtxSetLimit)
EXPORT int cuCtxGetLimit(size_t *bytes) { *bytes = 0; return SUCCESS; }

#define LACKING(name) FAILS_WITH(NOT_SUPPORTED, name)
LACKING(cuCtxCreate_v2) LACKING(cuCtxCreate_v4) LACKING(cuCtxDestroy_v2) LACKING(cuStreamGetCtx)
LACKING(cuLinkCreate_v2) LACKING(cuLinkAddData_v2) LACKING(cuLinkAddFile_v2) LACKING(cuLinkComplete) LACKING(cuLinkDestroy)
LACKING(cuModuleGetGlobal_v2) LACKING(cuOccupancyMaxPotentialBlockSize)

EXPORT int cuMemAlloc_v2(uint64_t *address, size_t size) { return memory_allocate(address, size); }
EXPORT int cuMemFree_v2(uint64_t address) { return memory_free(address); }
EXPORT int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) { return memory_info(free_bytes, total_bytes); }
EXPORT int cuMemGetAddressRange_v2(uint64_t *start, size_t *size, uint64_t address) { return memory_range(address, start, size); }

struct pages {
    int card;
    uint64_t size;
};

struct allocation_properties {
    int type, handle_types, location_type, device;
};

EXPORT int cuMemCreate(struct pages **handle, size_t size, const struct allocation_properties *properties)
{
    int error = device_touch(properties->device);
    struct pages pages = {card_of(properties->device), size};
    if (error || !accounts_charge(pages.card, size))
        return error ? error : OUT_OF_MEMORY;
    if (!(*handle = malloc(sizeof pages))) {
        accounts_refund(pages.card, size);
        return OUT_OF_MEMORY;
    }
    **handle = pages;
    return SUCCESS;
}

EXPORT int cuMemRelease(struct pages *pages)
{
    accounts_refund(pages->card, pages->size);
    free(pages);
    return SUCCESS;
}

/* Pages are lent through a file's descriptor, and cost the borrower nothing. */
EXPORT int cuMemExportToShareableHandle(int *file, SKIP_1(pages), int type)
{
    enum { FILE_DESCRIPTOR = 1 };
    if (type != FILE_DESCRIPTOR)
        return unanswered("cuMemExportToShareableHandle");
    return (*file = (int)syscall(SYS_memfd_create, "whyoom", MFD_CLOEXEC)) < 0 ? OUT_OF_MEMORY : SUCCESS;
}

EXPORT int cuMemImportFromShareableHandle(struct pages **handle) { return (*handle = calloc(1, sizeof **handle)) ? SUCCESS : OUT_OF_MEMORY; }

EXPORT int cuMemGetAllocationGranularity(size_t *bytes) { *bytes = GRANULE; return SUCCESS; }
EXPORT int cuMemAddressReserve(uint64_t *address, size_t size) { *address = memory_reserve(size); return SUCCESS; }
IDLE(cuMemAddressFree) IDLE(cuMemMap) IDLE(cuMemUnmap) IDLE(cuMemSetAccess)

/* The driver's log is always empty. */
IDLE(cuLogsRegisterCallback) IDLE(cuLogsUnregisterCallback)
EXPORT int cuLogsCurrent(unsigned *position) { *position = 0; return SUCCESS; }
EXPORT int cuLogsDumpToMemory(unsigned *position UNUSED, char *text UNUSED, size_t *size) { *size = 0; return SUCCESS; }

/* Only NVIDIA's own libraries come this way, to interfaces that are not documented. */
EXPORT int cuGetExportTable(void) { return unanswered_by_caller("cuGetExportTable"); }

/* What XLA asks for, beyond PyTorch. */
IDLE(cuDevicePrimaryCtxSetFlags_v2) IDLE(cuCtxEnablePeerAccess) IDLE(cuStreamDestroy_v2) IDLE(cuStreamQuery) IDLE(cuStreamWaitEvent)
IDLE(cuEventDestroy_v2) IDLE(cuEventRecord) IDLE(cuEventQuery) IDLE(cuEventSynchronize)
IDLE(cuMemsetD8_v2) IDLE(cuMemsetD8Async) IDLE(cuMemsetD32_v2) IDLE(cuMemsetD32Async) IDLE(cuLaunchKernelEx)
GIVES_HANDLE(cuStreamCreate) GIVES_HANDLE(cuStreamCreateWithPriority) GIVES_HANDLE(cuEventCreate) GIVES_HANDLE(cuModuleLoadFatBinary)

EXPORT int cuPointerGetAttribute(void *value, int attribute, uint64_t address)
{
    enum { CONTEXT = 1, MEMORY_TYPE, DEVICE_POINTER, DEVICE = 9 };
    struct pointer_attributes found;
    cudaPointerGetAttributes(&found, (void *)address);
    if (attribute == CONTEXT)
        *(char **)value = &contexts[found.device];
    else if (attribute == DEVICE_POINTER)
        values_pass_to_kernel(*(uint64_t *)value = address);
    else if (attribute == MEMORY_TYPE || attribute == DEVICE)
        *(int *)value = attribute == DEVICE ? found.device : found.kind;
    else
        return unanswered("cuPointerGetAttribute");
    return found.kind ? SUCCESS : INVALID_VALUE;
}

/* The rest are the runtime's under another name. */
#define SAME_AS(name, runtimes)                                                                                \
    EXPORT int name(void *a, void *b, void *c) { int runtimes(void *, void *, void *); return runtimes(a, b, c); }
SAME_AS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId) SAME_AS(cuCtxGetStreamPriorityRange, cudaDeviceGetStreamPriorityRange)
SAME_AS(cuDeviceCanAccessPeer, cudaDeviceCanAccessPeer) SAME_AS(cuMemPoolTrimTo, cudaMemPoolTrimTo)
SAME_AS(cuDeviceGetMemPool, cudaDeviceGetMemPool) SAME_AS(cuDeviceGetDefaultMemPool, cudaDeviceGetDefaultMemPool)
SAME_AS(cuMemPoolGetAttribute, cudaMemPoolGetAttribute) SAME_AS(cuMemPoolSetAttribute, cudaMemPoolSetAttribute)
SAME_AS(cuLaunchHostFunc, cudaLaunchHostFunc) SAME_AS(cuEventElapsedTime, cudaEventElapsedTime)
SAME_AS(cuStreamIsCapturing, cudaStreamIsCapturing) SAME_AS(cuMemHostAlloc, cudaHostAlloc) SAME_AS(cuMemFreeHost, cudaFreeHost)
SAME_AS(cuMemAllocHost_v2, cudaMallocHost) SAME_AS(cuMemHostRegister_v2, cudaHostRegister) SAME_AS(cuMemHostUnregister, cudaHostUnregister)
SAME_AS(cuMemcpyHtoD_v2, cudaMemcpy) SAME_AS(cuMemcpyDtoH_v2, cudaMemcpy) SAME_AS(cuMemcpyDtoD_v2, cudaMemcpy)
SAME_AS(cuMemcpyHtoDAsync_v2, cudaMemcpy) SAME_AS(cuMemcpyDtoHAsync_v2, cudaMemcpy) SAME_AS(cuMemcpyDtoDAsync_v2, cudaMemcpy)
