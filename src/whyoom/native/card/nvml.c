/* NVML, answered from the accounts. As on a real machine it shows every card, visible to CUDA or not. */
#include "card.h"

#include <stdio.h>
#include <stdlib.h>

enum { INVALID_ARGUMENT = 2, UNSUPPORTED, NO_SUCH_DEVICE = 6, TOO_SMALL, NO_DRIVER = 9, NO_MEMORY = 20 };

static char handles[MOST_DEVICES];

static int card_at(const char *handle) { return (int)(handle - handles); }
static int start(void) { return card_file()->count ? SUCCESS : NO_DRIVER; }

EXPORT int nvmlInit(void) { return start(); }
EXPORT int nvmlInit_v2(void) { return start(); }
EXPORT int nvmlInitWithFlags(void) { return start(); }
IDLE(nvmlShutdown)
EXPORT const char *nvmlErrorString(int error) { return error ? "Not Supported" : "Success"; }
EXPORT int nvmlSystemGetDriverVersion(char *text, unsigned room) { snprintf(text, room, "580.00"); return SUCCESS; }
EXPORT int nvmlSystemGetCudaDriverVersion(int *version) { *version = CUDA_VERSION; return SUCCESS; }
EXPORT int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = CUDA_VERSION; return SUCCESS; }
EXPORT int nvmlDeviceGetCount_v2(unsigned *count) { *count = card_file()->count; return SUCCESS; }

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned card, char **handle)
{
    if (card >= card_file()->count)
        return INVALID_ARGUMENT;
    *handle = &handles[card];
    return SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *text, char **handle)
{
    const char *bus = strchr(text, ':');
    return bus ? nvmlDeviceGetHandleByIndex_v2((unsigned)strtoul(bus + 1, NULL, 16) - 1, handle) : INVALID_ARGUMENT;
}

EXPORT int nvmlDeviceGetHandleByUUID(const char *wanted, char **handle)
{
    char uuid[NAME_BYTES];
    for (unsigned card = 0; card < card_file()->count; card++)
        if (card_uuid_text((int)card, uuid, sizeof uuid), !strcmp(uuid, wanted))
            return nvmlDeviceGetHandleByIndex_v2(card, handle);
    return NO_SUCH_DEVICE;
}

EXPORT int nvmlDeviceGetIndex(char *handle, int *index) { *index = card_at(handle); return SUCCESS; }
EXPORT int nvmlDeviceGetName(char *handle UNUSED, char *name, unsigned room) { snprintf(name, room, "%s", card_file()->name); return SUCCESS; }
EXPORT int nvmlDeviceGetUUID(char *handle, char *uuid, unsigned room) { card_uuid_text(card_at(handle), uuid, room); return SUCCESS; }

EXPORT int nvmlDeviceGetCudaComputeCapability(char *handle UNUSED, unsigned *major, unsigned *minor)
{
    *major = card_file()->major;
    *minor = card_file()->minor;
    return SUCCESS;
}

struct memory {
    uint64_t total, free, used;
};

EXPORT int nvmlDeviceGetMemoryInfo(char *handle, struct memory *memory)
{
    uint64_t used = accounts_used(card_at(handle));
    *memory = (struct memory){card_file()->total, card_file()->total - used, used};
    return SUCCESS;
}

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

EXPORT int nvmlDeviceGetMemoryInfo_v2(char *handle, struct memory_v2 *memory)
{
    uint64_t used = accounts_used(card_at(handle));
    *memory = (struct memory_v2){memory->version, card_file()->total, 0, card_file()->total - used, used};
    return SUCCESS;
}

/* The first version's entries end before the two numbers of a MIG instance. */
struct process {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
};

static int list_processes(char *handle, unsigned *count, char *list, size_t entry_bytes)
{
    struct account *accounts = malloc(MOST_ACCOUNTS * sizeof *accounts);
    unsigned room = *count;
    if (!accounts)
        return NO_MEMORY;
    *count = 0;
    for (int account = 0, live = accounts_live(accounts); account < live; account++) {
        struct process process = {(unsigned)accounts[account].pid, accounts[account].bytes[card_at(handle)], UINT32_MAX, UINT32_MAX};
        if (process.used && (*count)++ < room)
            memcpy(list + (*count - 1) * entry_bytes, &process, entry_bytes);
    }
    free(accounts);
    return *count > room ? TOO_SMALL : SUCCESS;
}

#define PROCESSES(name, bytes) EXPORT int name(char *handle, unsigned *count, char *list) { return list_processes(handle, count, list, bytes); }
PROCESSES(nvmlDeviceGetComputeRunningProcesses, offsetof(struct process, gpu_instance))
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v2, sizeof(struct process))
PROCESSES(nvmlDeviceGetComputeRunningProcesses_v3, sizeof(struct process))
EXPORT int nvmlDeviceGetGraphicsRunningProcesses_v3(char *handle UNUSED, unsigned *count) { *count = 0; return SUCCESS; }

/* Progress bars and loggers ask for these, and a card that runs nothing is idle and cold. */
EXPORT int nvmlDeviceGetUtilizationRates(char *handle UNUSED, unsigned *rates) { rates[0] = rates[1] = 0; return SUCCESS; }
EXPORT int nvmlDeviceGetPowerUsage(char *handle UNUSED, unsigned *milliwatts) { *milliwatts = 0; return SUCCESS; }
EXPORT int nvmlDeviceGetTemperature(char *handle UNUSED, int sensor UNUSED, unsigned *degrees) { *degrees = 0; return SUCCESS; }
EXPORT int nvmlDeviceGetClockInfo(char *handle UNUSED, int clock UNUSED, unsigned *megahertz) { *megahertz = 0; return SUCCESS; }

/* Many real cards give this answer too. */
#define ABSENT(name) EXPORT int name(void) { return UNSUPPORTED; }
ABSENT(nvmlDeviceGetMigMode) ABSENT(nvmlDeviceGetNvLinkRemoteDeviceType) ABSENT(nvmlDeviceGetNvLinkRemotePciInfo_v2)
IDLE(nvmlDeviceGetGpuFabricInfoV) /* the caller has already filled in "no fabric" */
