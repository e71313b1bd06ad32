/* A visit: the tap joins a process that is already running, records for a while, and leaves. */
#include "internal.h"

enum { IS_MAPPED = 2, CHUNK_FLAGS = 7, CHUNK_HEAD = 2 * sizeof(uint64_t) };

/* Through the kernel, which answers a wrong address with an error and not with a crash. */
static bool peek(uint64_t address, void *into, size_t size)
{
    int file = raw_open("/proc/self/mem", O_RDONLY);
    bool whole = file >= 0 && syscall(SYS_pread64, file, into, size, address) == (long)size;
    raw_close(file);
    return whole;
}

/* What malloc has handed out, of which all that is no block counts as small. The older call wraps at 4 GiB. */
static int64_t in_use(void)
{
    struct { size_t unused[4], mapped, unused_too[2], in_heaps, rest[2]; } (*ask)(void) = hooks_of_the_allocator("mallinfo2");
    struct { unsigned unused[4], mapped, unused_too[2], in_heaps, rest[2]; } (*ask_of_old)(void) = hooks_of_the_allocator("mallinfo");
    if (ask) {
        __auto_type figures = ask();
        return (int64_t)(figures.mapped + figures.in_heaps);
    }
    if (ask_of_old) {
        __auto_type figures = ask_of_old();
        return (int64_t)figures.mapped + figures.in_heaps;
    }
    return 0;
}

/* The size of the allocation that starts at an array's address, or 0 if glibc's malloc made none there. */
static uint64_t allocation_at(uint64_t address, uint64_t least)
{
    uint64_t head[2], page = (uint64_t)getpagesize(), following;
    if (address % CHUNK_HEAD || !peek(address - CHUNK_HEAD, head, sizeof head))
        return 0;
    uint64_t size = head[1] & ~(uint64_t)CHUNK_FLAGS, start = address - CHUNK_HEAD;
    if (size < least || size < LEAST_BLOCK || size % CHUNK_HEAD || !peek(start + size - sizeof following, &following, sizeof following))
        return 0;
    if (head[1] & IS_MAPPED)
        return head[0] < page * 2 && (start - head[0]) % page == 0 && (start + size) % page == 0 ? size - CHUNK_HEAD : 0;
    bool is_used = peek(start + size + sizeof following, &following, sizeof following) && following & 1;
    return is_used ? larger(least, size - CHUNK_HEAD) : 0;
}

void visit_adopt(uint64_t address, uint64_t least)
{
    /* Another allocator cannot be asked about an address that may not be its own. */
    uint64_t size = !tap.active ? 0 : hooks_on_glibc() ? allocation_at(address, least) : least;
    if (!size || !tap_enter())
        return;
    if (!blocks_find(address, true) && blocks_add(address, size, BLOCK_MALLOC))
        __atomic_sub_fetch(&tap.small, (int64_t)size, __ATOMIC_RELAXED);
    tap_leave();
}

void visit_adopt_on_device(int device, uint64_t address, uint64_t size, uint64_t live, uint64_t reserved)
{
    static const struct purpose unknown = {.rank = -1, .dtype = "", .is_adopted = true};
    note_device_change(device, address, (int64_t)size, live, reserved, &unknown);
}

void visit_follow_libraries(void)
{
    if (tap.active)
        slots_take();
}

/* Writes a layout if this is a new high. With `surely`, one is written in any case, and on a visit later highs
 * count from it. */
void visit_weigh(bool surely)
{
    if (!tap.active || !tap_enter())
        return;
    if (surely && symbols_are_late)
        device_restart_peaks();
    surely ? peak_now(symbols_are_late) : peak_check();
    tap_leave();
}

bool visit_begin(const char *folder)
{
    symbols_are_late = true;
    if (!tap_enter())
        return false;
    blocks_forget();
    device_forget();
    sites_unpublish_all();
    tap.tick = tap.step = tap.stage = tap.top = tap.forked = 0;
    tap.rise_bar = tap.device_rise_bar = UINT64_MAX;
    bool started = tap_begin(folder);
    tap_leave();
    if (!started || !hooks_prepare() || !slots_take())
        return false;
    if (!(tap.active = hooks_start()))
        slots_give_back();
    __atomic_store_n(&tap.small, tap.active ? in_use() : 0, __ATOMIC_RELAXED);
    return tap.active;
}

void visit_end(void)
{
    tap.active = false;
    slots_give_back();
    if (!tap_enter())
        return;
    journal_stop();
    blocks_forget();
    device_forget();
    tap_leave();
}
