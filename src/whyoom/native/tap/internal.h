/* What the tap's files share. Nothing here calls malloc, and nothing is a cancellation point. */
#pragma once
#define _GNU_SOURCE

#include "tap.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Smaller allocations are only counted: there are thousands in a step, and they hold little. */
#define LEAST_BLOCK ((size_t)64 << 10)
#define LEAST_DEVICE_BLOCK ((size_t)16 << 10)

enum { STAGE_BACKWARD = 3, STAGE_OPTIMIZER }; /* as in record/terms.py */

extern struct tap tap;

/* tap.c: each takes the lock itself and leaves errno alone. */
bool note_allocation(void *address, size_t size, enum block_kind kind);
bool note_release(void *address, size_t least, void *caller); /* of a block of that size or more */
void note_unmapping(void *address, size_t size);
void note_remapping(void *from, size_t from_size, void *to, size_t to_size);
void note_small(int64_t change);
void note_refusal(size_t size);
void note_pinned_allocation(void *address, size_t size), note_pinned_release(void *address), note_pinned_refusal(size_t size);

void trace_change(int device, uint64_t address, int64_t size, uint64_t live);
void note_device_change(int device, uint64_t address, int64_t change, uint64_t live, uint64_t reserved, const struct purpose *);
void note_workspace_change(int device, int64_t change, uint64_t live, uint64_t reserved, const struct purpose *);
void note_device_refusal(int device, uint64_t size, uint64_t live, uint64_t reserved, const struct purpose *);
bool tap_enter(void);
void tap_leave(void);

/* Refused, if the address is 0. `idle` is what the driver's pool keeps beside its blocks. */
void note_direct_allocation(int device, uint64_t address, uint64_t size, uint64_t idle, void *caller);
void note_direct_release(uint64_t address);
void note_notice(const char *text);
void tap_before_allocation(void), tap_after_allocation(void);
extern uint64_t tap_layouts, tap_refusals; /* how many have been written */

/* symbols.c */
extern bool symbols_redirect_malloc;
extern bool symbols_are_late; /* the tap was not preloaded, so it is not ahead of what it stands in for */
void *symbols_own(const char *name);
void *symbols_next(const char *name);
void *symbols_in(void *library, const char *name);
void *symbols_as_for_the_job(void *library, const char *name);
void *symbols_find(const char *name, void *own);

/* Defines a function under another library's name for it, and `real_function()` to find that library's. */
#define INTERPOSE(function, mangled, type, ...)                                                       \
    EXPORT type function(__VA_ARGS__) __asm__(mangled);                                               \
    static __typeof__(function) *real_##function(void)                                                \
    {                                                                                                 \
        static void *_Atomic real;                                                                    \
        return real ? real : (real = symbols_find(mangled, function));                                \
    }                                                                                                 \
    type function(__VA_ARGS__)

/* driver.c: whether `name` is one of its own, and then what dlsym should answer */
bool driver_stands_in(void *library, const char *name, void **found);

/* garbage.c */
extern const struct runtime *runtime;
void garbage_start(const struct runtime *, const char *version);
void garbage_note_collection(void);
void garbage_answer(void (*collect)(void)); /* finishes and stands still, if the job is about to be ended */
void garbage_begin_last(void); /* the job is over, and all collections from here on count as one */
void garbage_finish(void (*collect)(void), bool with_stack);

/* julia_stack.c */
enum julia_caller { FROM_JULIA, FROM_A_LIBRARY, FROM_THE_RUNTIME };
void julia_stack_start(void);
enum julia_caller julia_walk(void); /* and keeps the lines, for the thread's next `julia_stack` */
int julia_stack(struct frame *innermost_first, int most);
void julia_describe(const struct frame *, struct place *);

/* r_stack.c, r_source.c */
#define R_SIGNS "+-*/)" /* which count as words */
void r_stack_start(const char *version, const char *script);
void r_source_read(const char *script);
bool r_source_find(const uint64_t *words, int count, struct place *); /* unless they stand on several lines */
uint64_t r_word(const char *letters, size_t length), r_number(double value);

/* pacer.c */
#define LEAST_GARBAGE ((uint64_t)32 << 20) /* that is worth a collection */
extern bool pacer_on;
void pacer_start(void);
void pacer_note_device(uint64_t capacity);
void pacer_note_finalized(uint64_t size);
void pacer_note_reuse(uint64_t size);
bool pacer_is_due(void);
void pacer_run(void (*collect)(bool full), bool full);
bool pacer_relieve(void); /* after a refusal: whether it has collected, so that asking again may help */

/* torch.c */
#define TORCH_EMPTY "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeESt8optionalINS1_12MemoryFormatEE"
#define TORCH_OLD_EMPTY "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeENS1_8optionalINS1_12MemoryFormatEEE"
#define TORCH_STRIDED "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
#define TORCH_RESIZE "_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm"
#define TORCH_NODE "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBufferERKS2_INS0_10ReadyQueueEE"
#define TORCH_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define TORCH_REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
bool torch_did_without(void);
uint64_t torch_swap_module(uint64_t module);

/* tensorflow.c */
extern THREAD_LOCAL bool tensorflow_allocates;

/* hooks.c */
bool hooks_prepare(void);
bool hooks_start(void);
bool hooks_on_glibc(void);
void *hooks_of_the_allocator(const char *name); /* that function, if the library with malloc has it */
bool hooks_in_python(void);
void *hooks_in_place_of(void *found);

/* slots.c, visit.c: one thread at a time */
bool slots_take(void);
void slots_give_back(void);
bool visit_begin(const char *folder);
void visit_end(void), visit_follow_libraries(void), visit_weigh(bool surely);
void visit_adopt(uint64_t address, uint64_t least);
void visit_adopt_on_device(int device, uint64_t address, uint64_t size, uint64_t live, uint64_t reserved);

/* Everything below needs the lock. */

/* Each device has the last three to itself, so that none displaces another's peak. */
enum stream { STREAM_HEAD, STREAM_PEAK, STREAM_TAIL, STREAM_DEVICE_PEAK, STREAM_DEVICE_TAIL, STREAM_RESERVED };
enum { STREAMS_OF_A_DEVICE = 3 };
static inline enum stream stream_of(int device, enum stream stream) { return stream + (unsigned)device * STREAMS_OF_A_DEVICE; }

/* tap.c */
bool tap_begin(const char *folder);
void tap_consider_rise(bool risen);

/* blocks.c */
struct block *blocks_add(uint64_t address, uint64_t size, enum block_kind kind);
struct block *blocks_find(uint64_t address, bool from_malloc);
void blocks_remove(struct block *block);
void blocks_cut(uint64_t start, uint64_t end);
void blocks_forget(void);
struct block blocks_born(uint64_t address, uint64_t size, enum block_kind kind);

/* device.c */
struct block *device_find(uint64_t address);
uint64_t device_copy_blocks(struct block *into, uint64_t most);
void device_flush(void);
void device_restart_peaks(void);
void device_forget(void);

/* takers.c: the libraries that call the driver, numbered from 1 */
int takers_number(void *caller); /* this one must not have the lock */
void takers_count(int device, int taker, int64_t change);
void takers_forget(void);

/* identity.c: needs no lock */
void identity_write(int device);

/* garbage.c, pacer.c */
void garbage_note_birth(const struct block *block);
void garbage_note_death(const struct block *block);
void pacer_report(void);

/* sites.c */
uint32_t sites_here(void);
void sites_publish(uint32_t site);
void sites_unpublish_all(void);

/* peak.c */
void peak_start(void);
void peak_consider(uint64_t traffic, bool releasing);
void peak_check(void);
void peak_now(bool afresh);
void peak_at_exit(void);

/* layout.c */
struct resident {
    uint64_t anon, file, shared;
};
bool layout_measure(struct resident *resident);
void layout_write(const struct resident *resident, enum stream stream);
void layout_each_region(void (*visit)(uint64_t start, uint64_t end)); /* that is private, written to, and no stack */
bool layout_is_touched(uint64_t address, uint64_t size);

/* journal.c */
bool journal_start(const char *folder);
void journal_restart(void);
void journal_stop(void);
void journal_select(enum stream stream);
void journal_text(const char *text);
void journal_string(const char *text);
void journal_number(const char *before, uint64_t number);
void journal_event(const char *type);
void journal_close(void);

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline int raw_open(const char *path, int flags)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0666);
}

static inline void raw_close(int file)
{
    if (file >= 0)
        syscall(SYS_close, file);
}

static inline uint64_t mix(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15ULL;
    return value ^ value >> 32;
}

static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
