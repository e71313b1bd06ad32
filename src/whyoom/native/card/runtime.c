/* The runtime's kernels, streams and events. Nothing runs, so everything has always finished. */
#include "card.h"

void *new_handle(void)
{
    /* Readable zeros, so that a real library that is handed one finds it uninitialised and says so. */
    enum { HANDLES = 1 << 16, ROOM_BEHIND = 1 << 12 };
    static uint64_t zeros[HANDLES + ROOM_BEHIND], given;
    return &zeros[__atomic_fetch_add(&given, 1, __ATOMIC_RELAXED) % HANDLES];
}

EXPORT int cudaDriverGetVersion(int *version) { *version = CUDA_VERSION; return SUCCESS; }
EXPORT int cudaRuntimeGetVersion(int *version) { *version = CUDA_VERSION; return SUCCESS; }

/* What the compiler emits to register and launch kernels. */
EXPORT char __cudaInitModule(void) { return true; }
IDLE(__cudaRegisterFatBinaryEnd) IDLE(__cudaUnregisterFatBinary) IDLE(__cudaRegisterVar)
IDLE(__cudaPushCallConfiguration) IDLE(__cudaPopCallConfiguration) GIVES_HANDLE(__cudaGetKernel)

#define NEEDS_CONTEXT(name) EXPORT int name(void) { return remember(device_touch(current_device)); }
NEEDS_CONTEXT(__cudaLaunchKernel) NEEDS_CONTEXT(cudaLaunchKernel) NEEDS_CONTEXT(cudaLaunchKernelExC)
NEEDS_CONTEXT(cudaLaunchCooperativeKernel) NEEDS_CONTEXT(cudaDeviceSynchronize)

IDLE(cudaFuncSetAttribute) IDLE(cudaFuncSetCacheConfig) IDLE(cudaKernelSetAttributeForDevice)
GIVES_HANDLE(cudaLibraryLoadData) GIVES_HANDLE(cudaLibraryGetKernel) IDLE(cudaLibraryUnload)
IDLE(cudaProfilerStart) IDLE(cudaProfilerStop)

#define MAKES_IN_CONTEXT(name) EXPORT int name(void **handle) { *handle = new_handle(); return remember(device_touch(current_device)); }
MAKES_IN_CONTEXT(cudaStreamCreate) MAKES_IN_CONTEXT(cudaStreamCreateWithFlags) MAKES_IN_CONTEXT(cudaStreamCreateWithPriority)
IDLE(cudaStreamDestroy) IDLE(cudaStreamQuery) IDLE(cudaStreamSynchronize) IDLE(cudaStreamWaitEvent)
EXPORT int cudaStreamGetPriority(void *stream UNUSED, int *priority) { *priority = 0; return SUCCESS; }
EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -5; return SUCCESS; }
EXPORT int cudaLaunchHostFunc(void *stream UNUSED, void (*function)(void *), void *data) { function(data); return SUCCESS; }

EXPORT int cudaStreamAddCallback(void *stream, void (*callback)(void *, int, void *), void *data)
{
    callback(stream, SUCCESS, data);
    return SUCCESS;
}

MAKES_IN_CONTEXT(cudaEventCreate) MAKES_IN_CONTEXT(cudaEventCreateWithFlags)
IDLE(cudaEventDestroy) IDLE(cudaEventQuery) IDLE(cudaEventRecord) IDLE(cudaEventRecordWithFlags) IDLE(cudaEventSynchronize)

/* Not zero, because jobs divide by it. */
EXPORT int cudaEventElapsedTime(float *milliseconds) { *milliseconds = 1; return SUCCESS; }
