/* The tap's life and its one lock. The lock is never held across a call to the real allocator. */
#include "internal.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t tap_layouts, tap_refusals;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool inside; /* a signal handler may allocate while its thread holds the lock */
static THREAD_LOCAL int saved_errno;
static THREAD_LOCAL bool on_main_thread;

bool tap_enter(void)
{
    if (inside)
        return false;
    inside = true;
    saved_errno = errno;
    pthread_mutex_lock(&lock);
    return true;
}

void tap_leave(void)
{
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
    inside = false;
}

void tap_consider_rise(bool risen)
{
    if (risen && on_main_thread && tap.on_rise) {
        tap.rise_bar = tap.device_rise_bar = UINT64_MAX;
        tap.on_rise();
    }
}

static void grew(uint64_t by)
{
    uint64_t live = tap_live(&tap);
    tap.top = larger(tap.top, live);
    peak_consider(by, false);
    tap_consider_rise(live >= tap.rise_bar);
}

static bool add(void *address, size_t size, enum block_kind kind, bool is_pinned)
{
    struct block *block = blocks_add((uintptr_t)address, size, kind);
    if (!block)
        return false;
    block->is_pinned = is_pinned;
    block->site = kind == BLOCK_ALLOCATOR ? 0 : sites_here();
    if (kind == BLOCK_MALLOC)
        garbage_note_birth(block);
    grew(size);
    return true;
}

/* What a hook allocates itself calls no hook. */
static void call_hook(void (*hook)(void))
{
    static THREAD_LOCAL bool busy;
    if (!hook || busy || inside)
        return;
    int error = errno;
    busy = true;
    hook();
    busy = false;
    errno = error;
}

void tap_before_allocation(void) { call_hook(tap.language ? tap.language->prepare : NULL); }
void tap_after_allocation(void) { call_hook(runtime ? runtime->after_allocation : NULL); }

void note_notice(const char *text)
{
    if (!tap.image || !tap_enter())
        return;
    journal_select(STREAM_HEAD);
    journal_text("{\"type\":\"notice\",\"text\":"), journal_string(text), journal_text("}\n");
    journal_close();
    tap_leave();
}

bool note_allocation(void *address, size_t size, enum block_kind kind)
{
    if (kind == BLOCK_MALLOC)
        tap_before_allocation();
    if (!tap.active || !tap_enter())
        return false;
    bool added = add(address, size, kind, false);
    tap_leave();
    if (kind == BLOCK_MALLOC)
        tap_after_allocation();
    return added;
}

bool note_release(void *address, size_t least, void *caller)
{
    if (!tap.active || !tap_enter())
        return false;
    struct block *block = blocks_find((uintptr_t)address, true);
    block = block && block->size >= least ? block : NULL;
    if (block) {
        peak_consider(block->size, true);
        if (runtime && !(runtime->frees_its_own && runtime->frees_its_own(caller)))
            garbage_note_death(block);
        blocks_remove(block);
    }
    tap_leave();
    return block != NULL;
}

/* A stand-in for the driver may take it from malloc or from a private mapping, and then it has been tracked already. */
void note_pinned_allocation(void *address, size_t size)
{
    if (size < LEAST_BLOCK || !tap.active || !tap_enter())
        return;
    if (!blocks_find((uintptr_t)address, true) && !blocks_find((uintptr_t)address, false))
        add(address, size, BLOCK_MALLOC, true);
    tap_leave();
}

void note_pinned_release(void *address)
{
    if (!tap.active || !tap_enter())
        return;
    struct block *block = blocks_find((uintptr_t)address, true);
    if (block && block->is_pinned) {
        peak_consider(block->size, true);
        blocks_remove(block);
    }
    tap_leave();
}

static void unmap(void *address, size_t size)
{
    struct block *block = blocks_find((uintptr_t)address, false);
    if (block && block->size == size)
        blocks_remove(block);
    else
        blocks_cut((uintptr_t)address, (uintptr_t)address + size);
}

void note_unmapping(void *address, size_t size)
{
    if (!tap.active || !tap_enter())
        return;
    peak_consider(size, true);
    unmap(address, size);
    tap_leave();
}

void note_remapping(void *from, size_t from_size, void *to, size_t to_size)
{
    if (!tap.active || !tap_enter())
        return;
    struct block *block = blocks_find((uintptr_t)from, false);
    if (block) {
        enum block_kind kind = (enum block_kind)block->kind;
        unmap(from, from_size);
        add(to, to_size, kind, false);
    }
    tap_leave();
}

void note_small(int64_t change)
{
    /* Small allocations go up and down all the time; only a lasting move is worth the lock. */
    enum { WORTH_A_CHECK = 1 << 20 };
    static int64_t checked;
    int64_t small = __atomic_add_fetch(&tap.small, change, __ATOMIC_RELAXED);
    int64_t moved = small - __atomic_load_n(&checked, __ATOMIC_RELAXED);
    if (llabs(moved) < WORTH_A_CHECK || !tap.active || !tap_enter())
        return;
    __atomic_store_n(&checked, small, __ATOMIC_RELAXED);
    if (moved > 0)
        grew((uint64_t)moved);
    else
        peak_consider((uint64_t)-moved, true);
    tap_leave();
}

/* Recorded here and now: once the job has unwound, its memory looks free. */
static void refuse(size_t size, bool is_pinned)
{
    /* A job that probes for the largest size it can get is refused over and over. */
    enum { LEAST_INTERVAL_NS = 100 * 1000 * 1000 };
    static uint64_t last;
    tap_before_allocation();
    if (!tap.active || !tap_enter())
        return;
    struct resident resident;
    if (now_ns() - last > LEAST_INTERVAL_NS && layout_measure(&resident)) {
        uint32_t site = sites_here();
        sites_publish(site);
        layout_write(&resident, STREAM_TAIL);
        journal_event("refusal");
        journal_number(",\"size\":", size < INT64_MAX ? size : INT64_MAX);
        journal_number(",\"site\":", site);
        journal_text(is_pinned ? ",\"pinned\":true}\n" : "}\n");
        journal_close();
        last = now_ns();
        tap_refusals++;
    }
    tap_leave();
}

void note_refusal(size_t size)
{
    if (errno != EINVAL)
        refuse(size, false);
}

void note_pinned_refusal(size_t size) { refuse(size, true); }

static uint32_t site_here(void)
{
    if (!tap_enter())
        return 0;
    uint32_t site = sites_here();
    tap_leave();
    return site;
}

static uint32_t site_of(uint64_t address)
{
    if (!tap_enter())
        return 0;
    struct block *block = blocks_find(address, true);
    block = block ? block : device_find(address);
    uint32_t site = block ? (uint32_t)block->site : 0;
    tap_leave();
    return site;
}

static void publish_site(uint32_t site)
{
    if (!tap_enter())
        return;
    sites_publish(site);
    journal_close();
    tap_leave();
}

static uint64_t copy_blocks(struct block *into, uint64_t most)
{
    if (!tap_enter())
        return 0;
    uint64_t count = 0;
    for (uint64_t slot = 0; slot < tap.slots && count < most; slot++)
        if (tap.blocks[slot].address)
            into[count++] = tap.blocks[slot];
    count += device_copy_blocks(into + count, most - count);
    tap_leave();
    return count;
}

static void flush_devices(void)
{
    if (!tap.image || !tap_enter())
        return;
    device_flush();
    tap_leave();
}

struct tap tap = {
    .magic = "whyoom tap table",
    .rise_bar = UINT64_MAX,
    .device_rise_bar = UINT64_MAX,
    .swap_module = torch_swap_module,
    .did_without = torch_did_without,
    .flush_devices = flush_devices,
    .runtime = &runtime,
    .is_collection_due = pacer_is_due,
    .run_collection = pacer_run,
    .site_here = site_here,
    .site_of = site_of,
    .publish_site = publish_site,
    .copy_blocks = copy_blocks,
    .weigh = visit_weigh,
    .note_change = note_device_change,
    .note_refusal = note_device_refusal,
    .begin_visit = visit_begin,
    .end_visit = visit_end,
    .follow_libraries = visit_follow_libraries,
    .adopt = visit_adopt,
    .adopt_on_device = visit_adopt_on_device,
};

EXPORT struct tap *whyoom_tap(void) { return &tap; }

/* Holding the lock over fork could deadlock with an allocator that maps under its own lock.
 * So the child checks: if another thread was mid-update, the table cannot be trusted. */
static void in_child(void)
{
    int error = errno;
    bool torn = pthread_mutex_trylock(&lock) != 0;
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (torn)
        blocks_forget();
    for (struct block *block = tap.blocks; block < tap.blocks + tap.slots; block++)
        if (block->address && block->is_pinned) /* those pages stay the parent's */
            blocks_remove(block);
    device_forget();
    on_main_thread = true;
    tap.forked = true;
    journal_restart();
    sites_unpublish_all();
    peak_start();
    pacer_start();
    errno = error;
}

/* A wrapper script that sets PYTHONPATH afresh would otherwise shut the probe out. */
static void keep_probe_reachable(void)
{
    const char *boot = getenv("WHYOOM_BOOT"), *path = getenv("PYTHONPATH");
    char *joined;
    if (!boot || (path && strstr(path, boot)) || asprintf(&joined, "%s%s%s", boot, path && *path ? ":" : "", path ? path : "") < 0)
        return;
    setenv("PYTHONPATH", joined, 1);
    free(joined);
}

bool tap_begin(const char *folder)
{
    static bool follows_forks;
    if (!journal_start(folder))
        return false;
    on_main_thread = syscall(SYS_gettid) == getpid();
    if (!follows_forks)
        follows_forks = !pthread_atfork(NULL, NULL, in_child);
    peak_start();
    return true;
}

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    if (tap_begin(getenv("WHYOOM_RECORDING"))) {
        pacer_start();
        tap.active = hooks_start();
        if (hooks_in_python())
            keep_probe_reachable();
    }
    errno = error;
}

__attribute__((destructor)) static void finish(void)
{
    flush_devices();
    if (!tap.active || !tap_enter())
        return;
    peak_at_exit();
    pacer_report();
    tap_leave();
}
