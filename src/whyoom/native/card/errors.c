/* Errors, and calls that the card cannot answer. Such a call fails, and its name goes into the accounts. */
#include "card.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>

__thread bool is_asking_cudnn;

static __thread int last_error;
static __thread char refusal[2 * NAME_BYTES];

int remember(int error)
{
    if (error)
        last_error = error;
    return error;
}

int unanswered(const char *call)
{
    if (is_asking_cudnn || calls_overlooked)
        return NOT_SUPPORTED;
    note_unanswered(call);
    snprintf(refusal, sizeof refusal, "whyoom's virtual card cannot answer %.*s", NAME_BYTES, call);
    return NOT_SUPPORTED;
}

static bool is_one_of(const char *library, const char *const *prefixes)
{
    while (*prefixes && strncmp(library, *prefixes, strlen(*prefixes)))
        prefixes++;
    return *prefixes;
}

/* Compilers and profilers only look whether there is a driver, and take no device memory without one. */
static const char *const do_without[] = {"libnvrtc", "libnvJitLink", "libcupti", NULL};
static const char *const nvidias[] = {"libcu", "libnccl", "libnv", NULL};

/* A call that the card does not know goes to NVIDIA's own library, which then turns to the driver by a
 * private door. The name that means something is that of the outermost function in such a library. */
bool nvidia_is_calling(void)
{
    enum { MOST_FRAMES = 8 };
    void *frames[MOST_FRAMES];
    Dl_info found;
    for (int frame = 0, depth = backtrace(frames, MOST_FRAMES); frame < depth; frame++) {
        const char *library = dladdr((char *)frames[frame] - 1, &found) ? basename(found.dli_fname) : "";
        if (strncmp(library, "libcuda.", 8) && (is_one_of(library, do_without) || is_one_of(library, nvidias)))
            return true;
    }
    return false;
}

int unanswered_by_caller(const char *call)
{
    enum { MOST_FRAMES = 48 };
    void *frames[MOST_FRAMES];
    Dl_info own, found;
    dladdr((void *)unanswered_by_caller, &own);
    for (int frame = 0, depth = backtrace(frames, MOST_FRAMES); frame < depth; frame++) {
        if (!dladdr((char *)frames[frame] - 1, &found) || found.dli_fbase == own.dli_fbase)
            continue;
        const char *library = basename(found.dli_fname);
        if (is_one_of(library, do_without))
            return NOT_SUPPORTED;
        if (is_one_of(library, nvidias))
            call = found.dli_sname ? found.dli_sname : library;
    }
    return unanswered(call);
}

EXPORT int cudaPeekAtLastError(void) { return last_error; }

EXPORT int cudaGetLastError(void)
{
    int error = last_error;
    last_error = SUCCESS;
    return error;
}

static const struct wording {
    int error;
    const char *name, *text;
} wordings[] = {
    {SUCCESS, "cudaSuccess", "no error"},
    {INVALID_VALUE, "cudaErrorInvalidValue", "invalid argument"},
    {OUT_OF_MEMORY, "cudaErrorMemoryAllocation", "out of memory"},
    {NO_DEVICE, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {INVALID_DEVICE, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {NOT_SUPPORTED, "cudaErrorNotSupported", "whyoom's virtual card cannot answer this call"},
};

static const struct wording *wording_of(int error)
{
    const struct wording *wording = wordings;
    while (wording->error != error && wording->error != NOT_SUPPORTED)
        wording++;
    return wording;
}

EXPORT const char *cudaGetErrorName(int error) { return wording_of(error)->name; }

EXPORT const char *cudaGetErrorString(int error)
{
    return wording_of(error)->error == NOT_SUPPORTED && *refusal ? refusal : wording_of(error)->text;
}

EXPORT int cuGetErrorName(int error, const char **name) { *name = cudaGetErrorName(error); return SUCCESS; }
EXPORT int cuGetErrorString(int error, const char **text) { *text = cudaGetErrorString(error); return SUCCESS; }

/* The card does not model cuRAND, which gives up on this driver without a word to it. */
enum { LIBRARY_FAILED = 1 };
FAILS_WITH(LIBRARY_FAILED, curandCreateGenerator)
