/* The tap's public face: what the probe's extension calls, and what the supervisor reads.
 *
 * `struct block`, `struct device_counts` and the head of `struct tap` are mirrored in
 * ../structures.py and ../words.py. They never reach a recording, so they may change between releases. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum block_kind {
    BLOCK_MALLOC,    /* from malloc and its relatives */
    BLOCK_MAPPING,   /* an anonymous mapping that some library made for itself */
    BLOCK_OBJECTS,   /* a mapping made by the language's runtime, for its own heap */
    BLOCK_ALLOCATOR, /* a mapping made by jemalloc, tcmalloc or TensorFlow's pool; malloc blocks lie inside it */
    BLOCK_DEVICE,    /* from a framework's allocator on the first GPU; each later GPU has the next number */
};

struct block {
    uint64_t address; /* 0 in a vacant slot */
    uint64_t size, serial, kind, site, tick, step;
    uint16_t stage, is_pinned; /* the latter is CUDA's host memory, and otherwise counts as malloc's */
    uint32_t next;
};

struct frame {
    const void *code;
    uint64_t fingerprint; /* tells apart code objects that reuse one address */
    int offset;
};

enum { TEXT_MAX = 1024 };

struct place {
    char file[TEXT_MAX], function[TEXT_MAX];
    int line;
};

/* How the tap reads a language's stack. All run inside malloc, without the runtime's lock. */
struct language {
    int (*stack)(struct frame *innermost_first, int most);
    void (*describe)(const struct frame *, struct place *);
    void (*prepare)(void); /* may be null: before a block is noted, for what cannot be done under the tap's lock */
};

/* A language with a collector. Its functions are called on any thread, and may be called within malloc. */
struct runtime {
    const char *name;
    bool (*in_finalizer)(void);
    void (*after_allocation)(void); /* of a block, with no lock held */
    bool (*relieve)(void);          /* collects at once, if it can */
    bool has_pools;                 /* whose reuse of buffers cannot be seen */
    bool (*frees_its_own)(void *caller); /* as opposed to a finalizer's buffer */
};

/* What a device block is for, as far as the framework has let on. */
enum { MOST_DIMENSIONS = 6 };
struct purpose {
    uint64_t module;
    uint32_t site;     /* in a backward pass, the forward's; otherwise 0, for the thread's own stack */
    int rank;          /* -1 if the shape is unknown */
    const char *dtype; /* null if it is no tensor at all, but a library's workspace */
    int64_t shape[MOST_DIMENSIONS];
    bool is_adopted; /* older than the visit, so its site is unknown */
};

enum { MOST_DEVICES = 64 };

/* One GPU's allocated bytes: now, and since the probe last reset them. */
struct device_counts {
    uint64_t live, floor, top, optimizer_top, pass_top; /* the last is outside the optimizer's step */
};

struct tap {
    char magic[24];
    uint64_t image; /* with the pid, names this program image: fork and exec change it */
    struct block *blocks;
    uint64_t slots;  /* how many of `blocks` have ever been used */
    int64_t small;   /* bytes in malloc allocations too small to be blocks */
    uint64_t active; /* whether malloc really passes through the tap */
    uint64_t forked; /* whether this image was forked from another, and shares pages with it */
    _Atomic uint64_t tick, step, stage; /* the probe sets these without the lock */

    uint64_t large;   /* bytes in malloc blocks */
    uint64_t objects; /* bytes in the language's heap */
    uint64_t top;     /* the most live bytes since the probe last reset it */
    uint64_t rise_bar, device_rise_bar;
    void (*on_rise)(void); /* called once, on the main thread, when live bytes pass either bar */
    const struct language *language;

    struct device_counts devices[MOST_DEVICES];
    uint64_t device_count; /* one more than the highest device that has been used */
    uint64_t device_live;  /* on all of them */
    uint64_t device_slots;
    uint64_t node_number_at; /* where an autograd node keeps its number, once the probe has found that */

    uint64_t (*swap_module)(uint64_t module); /* the calling thread's innermost module */
    bool (*did_without)(void);                /* whether its last refusal was of an optional workspace */
    void (*flush_devices)(void);
    const struct runtime **runtime;
    bool (*is_collection_due)(void);
    void (*run_collection)(void (*collect)(bool full), bool full);
    uint32_t (*site_here)(void);
    uint32_t (*site_of)(uint64_t address);
    void (*publish_site)(uint32_t site);
    uint64_t (*copy_blocks)(struct block *into, uint64_t most);
    void (*weigh)(bool surely);

    /* For an allocator that the probe models. */
    void (*note_change)(int device, uint64_t address, int64_t change, uint64_t live, uint64_t reserved, const struct purpose *);
    void (*note_refusal)(int device, uint64_t size, uint64_t live, uint64_t reserved, const struct purpose *);

    /* For a process that it was not preloaded into. */
    bool (*begin_visit)(const char *folder);
    void (*end_visit)(void), (*follow_libraries)(void);
    void (*adopt)(uint64_t address, uint64_t least);
    void (*adopt_on_device)(int device, uint64_t address, uint64_t size, uint64_t live, uint64_t reserved);
};

static inline uint64_t tap_small(const struct tap *tap)
{
    int64_t small = __atomic_load_n(&tap->small, __ATOMIC_RELAXED);
    return small > 0 ? (uint64_t)small : 0;
}

static inline uint64_t tap_live(const struct tap *tap) { return tap->large + tap->objects + tap_small(tap); }
