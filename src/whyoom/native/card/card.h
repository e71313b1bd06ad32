/* The virtual card: it answers CUDA's calls, keeps the accounts for memory, and runs no kernel.
 *
 * One preloaded library stands in for the runtime, the driver, NVML and the parts of cuBLAS, cuDNN and NCCL
 * that need a device. Layouts and numbers are those of NVIDIA's public headers for CUDA 12 and 13. */
#pragma once
#define _GNU_SOURCE

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))

/* The runtime and the driver number these errors alike. */
enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE = 100, INVALID_DEVICE, NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum { CUDA_VERSION = 13000, MOST_DEVICES = 64, MOST_ACCOUNTS = 512, MOST_UNANSWERED = 8, NAME_BYTES = 96 };

/* The driver hands out memory in pages of this size. */
#define GRANULE ((uint64_t)2 << 20)

/* No card could give more, and no sum of such sizes overflows. */
#define MOST_BYTES ((uint64_t)1 << 50)

/* The libraries whose workspaces cannot be asked for. `UNASKED` stands for cuDNN's graphs under a version that is too old. */
enum estimated { UNASKED, CUDNN_LAYERS, CUFFT, CUSOLVER, CUSPARSE, DRIVER_POOL, ESTIMATED };

/* A file that every process of the job maps. trial/card.py writes its head, and reads it afterwards. */
struct card_file {
    char name[NAME_BYTES];
    uint64_t total, context;
    uint32_t count, major, minor, multiprocessors;
    uint32_t clock_mhz, memory_clock_mhz;
    uint32_t lean;       /* each convolution gets its plan with the least workspace */
    uint32_t bottomless; /* never refuse, so that a job's whole need can be measured */
    uint32_t convolved;  /* whether cuDNN was asked for a convolution's workspace */
    uint64_t nccl[MOST_DEVICES]; /* the most that one process was charged for NCCL's buffers on each card */
    uint64_t managed;    /* the most that one process had of memory that the driver pages */
    struct estimate {
        uint64_t charged, more; /* the largest workspace, and the most by which a real one may be larger */
    } estimates[ESTIMATED];
    uint32_t crash_signal, crash_is_ours;
    char crashed_in[NAME_BYTES];
    char unanswered[MOST_UNANSWERED][NAME_BYTES];
    struct account {
        uint64_t pid, bytes[MOST_DEVICES];
    } accounts[MOST_ACCOUNTS];
};

/* accounts.c: a card is a device's number in the accounts, whatever CUDA_VISIBLE_DEVICES calls it. */
struct card_file *card_file(void);
bool accounts_charge(int card, uint64_t bytes);
void accounts_refund(int card, uint64_t bytes);
uint64_t accounts_used(int card);
int accounts_live(struct account *live);
void note_unanswered(const char *call);
uint64_t note_estimate(enum estimated library, uint64_t likely, uint64_t most); /* returns `likely` */

/* for_the_probe.c */
extern _Atomic int calls_overlooked;

/* crashes.c */
void crashes_watch(void);

/* devices.c */
extern __thread int current_device;
int device_count(void);
int card_of(int device); /* -1 if there is no such device */
int device_touch(int device);
bool device_is_touched(int device);
void card_uuid(int card, unsigned char *bytes);
void card_uuid_text(int card, char *text, size_t room);

/* properties.c */
int device_attribute(int device, int attribute, int *value);

/* values.c: `doubt` is as observe/probe/placeholders counts it. */
enum { VALUES_DOUBT = 3, VALUES_MISSING = 4, VALUES_ALIKE = 8 };
void values_read(void *to, uint64_t address, size_t size);
void values_copy(uint64_t address, const void *from, size_t size, bool from_device);
void values_pass_to_kernel(uint64_t address);
void values_fill(uint64_t address, char byte, size_t size);
EXPORT int whyoom_card_read(char *to, uint64_t address, size_t size, size_t item);
EXPORT void whyoom_card_write(uint64_t address, uint64_t size, const void *bytes, size_t period, int doubt);
EXPORT void whyoom_card_forget(uint64_t address, uint64_t size);

/* memory.c */
struct span {
    uint64_t start, size;
};
int spans_in_order(const void *left, const void *right); /* those that overlap are equal */
struct pointer_attributes {
    int kind, device;
    const void *on_device, *on_host;
};
EXPORT int cudaPointerGetAttributes(struct pointer_attributes *attributes, const void *address);
int memory_allocate(uint64_t *address, uint64_t size);
bool memory_is_on_host(uint64_t address, uint64_t size); /* page-locked, so that kernels can reach it */
int memory_free(uint64_t address);
int memory_add_pooled(uint64_t *address, uint64_t size); /* whose pool has paid for it */
bool memory_remove_pooled(uint64_t address, uint64_t *size, int *device);
uint64_t memory_reserve(uint64_t size);
int memory_info(size_t *free_bytes, size_t *total_bytes);
int memory_range(uint64_t address, uint64_t *start, size_t *size);

/* pool.c */
bool pool_free(uint64_t address);
void pool_trim(int device, uint64_t kept);

/* errors.c */
extern __thread bool is_asking_cudnn; /* which looks for a driver, and needs none */
int remember(int error); /* as the runtime's last error */
int unanswered(const char *call);
int unanswered_by_caller(const char *call);
bool nvidia_is_calling(void);

/* binaries.c: that of the binary which the card would run for a kernel, as 86 for sm_86. */
unsigned architecture_of(const void *function);

/* versions.c: ends the process if it has loaded a runtime whose structures the card does not know. */
void refuse_other_runtimes(void);

/* Stands for a stream, an event, a module or a library's handle. No two are alike. */
void *new_handle(void);

/* A call that only computes or waits has nothing to do here, whatever its arguments. */
#define IDLE(name) EXPORT int name(void) { return SUCCESS; }
#define GIVES_HANDLE(name) EXPORT int name(void **handle) { *handle = new_handle(); return SUCCESS; }

/* For the arguments before those that matter. */
#define SKIP_1(n) void *n##1 UNUSED
#define SKIP_2(n) SKIP_1(n), void *n##2 UNUSED
#define SKIP_3(n) SKIP_2(n), void *n##3 UNUSED
#define SKIP_4(n) SKIP_3(n), void *n##4 UNUSED
#define SKIP_5(n) SKIP_4(n), void *n##5 UNUSED
#define SKIP_6(n) SKIP_5(n), void *n##6 UNUSED

static inline uint64_t rounded_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }

/* Of one element of a cudaDataType. */
static inline uint64_t data_bytes(int type)
{
    enum { R_32F, R_64F, R_16F, C_32F = 4, C_64F, C_16F, R_16BF = 14 };
    if (type == C_64F)
        return 16;
    if (type == R_64F || type == C_32F)
        return 8;
    return type == R_16F || type == R_16BF ? 2 : 4;
}

/* Each library has its own number for a failure. */
#define FAILS_WITH(status, name) EXPORT int name(void) { unanswered(#name); return status; }
#define UNANSWERED(name) FAILS_WITH(remember(NOT_SUPPORTED), name)
