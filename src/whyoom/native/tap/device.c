/* The live blocks on each GPU, and their layout at each device's peak and failures.
 *
 * A peak is known to be one only afterwards. So blocks that are freed after it stay in the table, as
 * ghosts, until it has been written or overtaken: the layout is exact, and costs nothing while memory rises. */
#include "internal.h"

enum { MOST_BLOCKS = 1 << 16, BUCKETS = 1 << 13 };

/* A job may be killed at any time, so a peak is written once it is this much higher, or this old. */
#define RISE_PER_CENT 3
#define LEAST_RISE ((uint64_t)4 << 20)
#define PATIENCE_NS (1000 * 1000 * 1000)
#define PATIENCE_PER_BLOCK_NS (100 * 1000) /* so that writing takes half a per cent of a leaking job's time */

static struct entry {
    struct block block; /* its `next` links a bucket, the ghosts or the vacant slots, as slot + 1 */
    struct purpose purpose;
    bool ghost;
    bool is_outside; /* taken from the driver beside a framework's allocator, and so in none of its figures */
    uint8_t taker;
} table[MOST_BLOCKS];
static uint32_t buckets[BUCKETS], vacant;

struct instant {
    uint64_t time, live, reserved, serial, tick, step, stage;
};

static struct device {
    struct instant peak;
    uint64_t written_peak, unwritten_since, most_reserved, refusals;
    uint64_t workspaces, most_with_workspaces; /* optional ones, which no other figure of live bytes includes */
    uint64_t refused; /* the size of the driver's last refusal, until as much has been granted */
    uint32_t ghosts, workspace_site;
    bool has_allocator; /* a framework's reports its blocks; until then they are those taken from the driver */
} devices[MOST_DEVICES];

static struct instant instant(uint64_t live, uint64_t reserved)
{
    return (struct instant){now_ns(), live, reserved, blocks_born(0, 0, 0).serial, tap.tick, tap.step, tap.stage};
}

static uint32_t *link_to(uint64_t address)
{
    uint32_t *link = &buckets[mix(address) % BUCKETS];
    while (*link && table[*link - 1].block.address != address)
        link = &table[*link - 1].block.next;
    return link;
}

static void push(uint32_t *list, struct entry *entry)
{
    entry->block.next = *list;
    *list = (uint32_t)(entry - table) + 1;
}

static struct entry *pop(uint32_t *list)
{
    struct entry *entry = *list ? &table[*list - 1] : NULL;
    if (entry)
        *list = entry->block.next;
    return entry;
}

static void vacate(struct entry *entry)
{
    entry->block.address = 0;
    push(&vacant, entry);
}

static void lay_ghosts(struct device *device)
{
    while (device->ghosts)
        vacate(pop(&device->ghosts));
}

static void write_purpose(const struct purpose *purpose)
{
    journal_number("", purpose->module);
    journal_text(purpose->rank < 0 ? ",null," : ",[");
    for (int dimension = 0; dimension < purpose->rank; dimension++)
        journal_number(dimension ? "," : "", (uint64_t)purpose->shape[dimension]);
    journal_text(purpose->rank < 0 ? "" : "],");
    purpose->dtype ? journal_string(purpose->dtype) : journal_text("null");
}

static void write_block(const struct entry *entry)
{
    const struct block *block = &entry->block;
    uint64_t fields[] = {block->address, block->size, block->serial, BLOCK_MALLOC, block->site,
                         block->tick,    block->step, block->stage,  block->size};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        journal_number(i ? "," : "[", fields[i]);
    journal_text(",");
    write_purpose(&entry->purpose);
    journal_text("]");
}

static bool was_live(const struct entry *entry, int index, const struct instant *then)
{
    return entry->block.address && !entry->is_outside && entry->block.kind == BLOCK_DEVICE + (uint64_t)index &&
           entry->block.serial < then->serial;
}

/* Leaves the event open, for a refusal to add to. */
static void begin_layout(int index, const struct instant *then, enum stream stream)
{
    for (const struct entry *entry = table; entry < table + tap.device_slots; entry++)
        if (was_live(entry, index, then))
            sites_publish((uint32_t)entry->block.site);
    journal_select(stream_of(index, stream));
    journal_number("{\"type\":\"devicelayout\",\"time\":", then->time / 1000);
    journal_number("e-6,\"device\":", (uint64_t)index);
    journal_number(",\"allocated\":", then->live);
    journal_number(",\"reserved\":", then->reserved);
    journal_number(",\"tick\":", then->tick);
    journal_number(",\"step\":", then->step);
    journal_number(",\"stage\":", then->stage);
    journal_text(devices[index].has_allocator ? ",\"blocks\":[" : ",\"direct\":true,\"blocks\":[");
    tap_layouts++;
    const char *comma = "";
    for (const struct entry *entry = table; entry < table + tap.device_slots; entry++) {
        if (was_live(entry, index, then)) {
            journal_text(comma), write_block(entry);
            comma = ",";
        }
    }
    journal_text("]");
}

static void write_peak(int index)
{
    struct device *device = &devices[index];
    if (!device->unwritten_since)
        return;
    begin_layout(index, &device->peak, STREAM_DEVICE_PEAK);
    journal_text("}\n");
    journal_close();
    lay_ghosts(device);
    device->written_peak = device->peak.live;
    device->unwritten_since = 0;
}

static void count(int index, uint64_t live, uint64_t reserved)
{
    struct device *device = &devices[index];
    struct device_counts *counts = &tap.devices[index];
    tap.device_count = larger(tap.device_count, (uint64_t)index + 1);
    tap.device_live += live - counts->live;
    counts->live = live;
    counts->top = larger(counts->top, live);
    if (tap.stage == STAGE_OPTIMIZER)
        counts->optimizer_top = larger(counts->optimizer_top, live);
    else
        counts->pass_top = larger(counts->pass_top, live);
    uint64_t with_workspaces = device->workspaces ? live + device->workspaces : 0;
    if (reserved > device->most_reserved || with_workspaces > device->most_with_workspaces) {
        uint32_t site = with_workspaces > device->most_with_workspaces ? device->workspace_site : 0;
        sites_publish(site);
        journal_select(stream_of(index, STREAM_RESERVED));
        journal_event("reserved");
        journal_number(",\"device\":", (uint64_t)index);
        journal_number(",\"size\":", device->most_reserved = larger(device->most_reserved, reserved));
        if ((device->most_with_workspaces = larger(device->most_with_workspaces, with_workspaces)))
            journal_number(",\"with_workspaces\":", device->most_with_workspaces);
        if (site)
            journal_number(",\"site\":", site);
        journal_text(device->has_allocator ? "}\n" : ",\"direct\":true}\n");
        journal_close();
    }
    if (live > device->peak.live) {
        lay_ghosts(device);
        device->peak = instant(live, reserved);
        device->unwritten_since = device->unwritten_since ? device->unwritten_since : device->peak.time;
    }
    uint64_t bar = device->written_peak + larger(device->written_peak / 100 * RISE_PER_CENT, LEAST_RISE);
    uint64_t patience = larger(PATIENCE_NS, tap.device_slots * PATIENCE_PER_BLOCK_NS);
    if (device->unwritten_since && (device->peak.live >= bar || now_ns() - device->unwritten_since > patience))
        write_peak(index);
}

static void release(uint64_t address)
{
    struct entry *entry = pop(link_to(address));
    if (!entry)
        return;
    struct device *device = &devices[entry->block.kind - BLOCK_DEVICE];
    entry->ghost = !entry->is_outside && device->unwritten_since && entry->block.serial < device->peak.serial;
    entry->ghost ? push(&device->ghosts, entry) : vacate(entry);
}

static struct entry born(int index, uint64_t address, uint64_t size, const struct purpose *purpose)
{
    struct entry entry = {.block = blocks_born(address, size, BLOCK_DEVICE + (unsigned)index), .purpose = *purpose};
    entry.block.site = purpose->site || purpose->is_adopted ? purpose->site : sites_here();
    return entry;
}

static struct entry *add(int index, uint64_t address, uint64_t size, const struct purpose *purpose)
{
    struct entry *entry = vacant ? pop(&vacant) : tap.device_slots < MOST_BLOCKS ? &table[tap.device_slots++] : NULL;
    if (entry) {
        *entry = born(index, address, size, purpose);
        push(link_to(address), entry);
        garbage_note_birth(&entry->block);
    }
    return entry;
}

static bool enter_for(int device)
{
    static uint64_t introduced[MOST_DEVICES]; /* to which image */
    if (!tap.image || device < 0 || device >= MOST_DEVICES)
        return false;
    uint64_t to = __atomic_load_n(&introduced[device], __ATOMIC_RELAXED);
    bool is_due = !to || (symbols_are_late && !tap.forked && to != tap.image);
    if (is_due && __atomic_exchange_n(&introduced[device], tap.image, __ATOMIC_RELAXED) == to)
        identity_write(device);
    return tap_enter();
}

/* What was taken from the driver until now is some other library's. */
static void hand_to_allocator(int index)
{
    if (devices[index].has_allocator)
        return;
    write_peak(index);
    for (struct entry *entry = table; entry < table + tap.device_slots; entry++)
        if (entry->block.address && entry->block.kind == BLOCK_DEVICE + (uint64_t)index)
            entry->is_outside = true;
    devices[index] = (struct device){.has_allocator = true, .refusals = devices[index].refusals};
    tap.devices[index].top = 0;
}

void note_device_change(int device, uint64_t address, int64_t change, uint64_t live, uint64_t reserved, const struct purpose *purpose)
{
    if (!enter_for(device))
        return;
    hand_to_allocator(device);
    if (change < 0 && device_find(address))
        garbage_note_death(device_find(address));
    release(address);
    if (change >= (int64_t)LEAST_DEVICE_BLOCK)
        add(device, address, (uint64_t)change, purpose);
    count(device, live - devices[device].workspaces, reserved);
    trace_change(device, address, change, live - devices[device].workspaces);
    tap_consider_rise(change > 0 && tap.device_live >= tap.device_rise_bar);
    tap_leave();
    if (change > 0)
        tap_after_allocation();
}

void note_workspace_change(int device, int64_t change, uint64_t live, uint64_t reserved, const struct purpose *purpose)
{
    if (!enter_for(device))
        return;
    devices[device].workspaces += (uint64_t)change;
    if (change > 0)
        devices[device].workspace_site = purpose->site ? purpose->site : sites_here();
    count(device, live - devices[device].workspaces, reserved);
    tap_leave();
}

/* Recorded here and now, inside the allocator: once the job has unwound, its memory looks free. */
static void refuse(int device, uint64_t size, uint64_t live, uint64_t reserved, const struct purpose *purpose)
{
    tap_refusals++;
    count(device, live, reserved);
    write_peak(device);
    struct instant now = instant(live, reserved);
    struct entry request = born(device, 0, size < INT64_MAX ? size : INT64_MAX, purpose);
    sites_publish((uint32_t)request.block.site);
    begin_layout(device, &now, STREAM_DEVICE_TAIL);
    journal_number(",\"refusals\":", ++devices[device].refusals);
    journal_text(",\"refused\":");
    write_block(&request);
    journal_text("}\n");
    journal_close();
}

void note_device_refusal(int device, uint64_t size, uint64_t live, uint64_t reserved, const struct purpose *purpose)
{
    if (!enter_for(device))
        return;
    hand_to_allocator(device);
    refuse(device, size, live - devices[device].workspaces, reserved, purpose);
    tap_leave();
}

/* CUDA.jl, for one, collects whenever it is refused, and asks again. */
static void note_grant(int device, uint64_t size)
{
    if (!devices[device].refused || size < devices[device].refused)
        return;
    devices[device].refused = 0;
    journal_select(stream_of(device, STREAM_DEVICE_TAIL));
    journal_event("granted");
    journal_number(",\"device\":", (uint64_t)device);
    journal_text("}\n");
    journal_close();
}

void note_direct_allocation(int device, uint64_t address, uint64_t size, uint64_t idle, void *caller)
{
    static const struct purpose unknown = {.rank = -1, .dtype = ""};
    int taker = takers_number(caller);
    tap_before_allocation();
    if (!enter_for(device))
        return;
    uint64_t live = tap.devices[device].live;
    struct entry *entry = address ? add(device, address, size, &unknown) : NULL;
    if (entry) {
        entry->is_outside = devices[device].has_allocator;
        entry->taker = (uint8_t)taker;
        takers_count(device, taker, (int64_t)size);
        live += size;
    }
    if (!devices[device].has_allocator && !address) {
        devices[device].refused = size;
        refuse(device, size, live, live + idle, &unknown);
    } else if (!devices[device].has_allocator) {
        note_grant(device, size);
        count(device, live, live + idle);
        tap_consider_rise(tap.device_live >= tap.device_rise_bar);
    }
    tap_leave();
    tap_after_allocation();
}

void note_direct_release(uint64_t address)
{
    if (!tap.image || !tap_enter())
        return;
    struct entry *entry = (struct entry *)device_find(address);
    int device = entry ? (int)(entry->block.kind - BLOCK_DEVICE) : 0;
    if (entry && entry->is_outside) {
        takers_count(device, entry->taker, -(int64_t)entry->block.size);
        release(address);
    } else if (entry && !devices[device].has_allocator) {
        uint64_t live = tap.devices[device].live - entry->block.size;
        takers_count(device, entry->taker, -(int64_t)entry->block.size);
        garbage_note_death(&entry->block);
        release(address);
        count(device, live, live);
    }
    tap_leave();
}

struct block *device_find(uint64_t address)
{
    uint32_t link = tap.device_slots ? *link_to(address) : 0;
    return link ? &table[link - 1].block : NULL;
}

uint64_t device_copy_blocks(struct block *into, uint64_t most)
{
    uint64_t copied = 0;
    for (const struct entry *entry = table; entry < table + tap.device_slots && copied < most; entry++)
        if (entry->block.address && !entry->ghost && !entry->is_outside)
            into[copied++] = entry->block;
    return copied;
}

void device_flush(void)
{
    for (int index = 0; index < (int)tap.device_count; index++)
        write_peak(index);
}

void device_restart_peaks(void)
{
    device_flush();
    for (int index = 0; index < (int)tap.device_count; index++)
        devices[index].peak.live = devices[index].written_peak = tap.devices[index].live;
}

/* A forked child has no share in its parent's device memory. */
void device_forget(void)
{
    if (!tap.device_count)
        return;
    memset(buckets, 0, sizeof buckets);
    memset(devices, 0, sizeof devices);
    takers_forget();
    memset(tap.devices, 0, sizeof tap.devices);
    tap.device_count = tap.device_live = tap.device_slots = vacant = 0;
}
