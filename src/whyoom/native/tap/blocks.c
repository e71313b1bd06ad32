/* The live blocks: a dense array, so that it can be copied out whole, under a chained hash. */
#include "internal.h"

/* 8 MB if ever full. Beyond it, further blocks are counted with the small allocations. */
enum { MOST_BLOCKS = 1 << 17, BUCKETS = 1 << 14 };

static struct block table[MOST_BLOCKS];
static uint32_t buckets[BUCKETS], vacant; /* slot + 1, or 0 for none */
static uint64_t serial;

static uint32_t *bucket_of(uint64_t address) { return &buckets[mix(address) % BUCKETS]; }

static void count(const struct block *block, int64_t sign)
{
    uint64_t change = (uint64_t)sign * block->size;
    if (block->kind == BLOCK_MALLOC)
        tap.large += change;
    else if (block->kind == BLOCK_OBJECTS)
        tap.objects += change;
}

static struct block *insert(struct block block)
{
    uint32_t slot;
    if (vacant) {
        slot = vacant - 1;
        vacant = table[slot].next;
    } else if (tap.slots < MOST_BLOCKS) {
        tap.blocks = table;
        slot = (uint32_t)tap.slots++;
    } else {
        return NULL;
    }
    block.next = *bucket_of(block.address);
    *bucket_of(block.address) = slot + 1;
    table[slot] = block;
    count(&block, 1);
    return &table[slot];
}

/* Under jemalloc a block and the mapping around it can start at one address. */
struct block *blocks_find(uint64_t address, bool from_malloc)
{
    for (uint32_t link = *bucket_of(address); link; link = table[link - 1].next)
        if (table[link - 1].address == address && (table[link - 1].kind == BLOCK_MALLOC) == from_malloc)
            return &table[link - 1];
    return NULL;
}

struct block blocks_born(uint64_t address, uint64_t size, enum block_kind kind)
{
    return (struct block){
        .address = address,
        .size = size,
        .serial = ++serial,
        .kind = kind,
        .tick = tap.tick,
        .step = tap.step,
        .stage = (uint16_t)tap.stage,
    };
}

struct block *blocks_add(uint64_t address, uint64_t size, enum block_kind kind)
{
    struct block *stale = blocks_find(address, kind == BLOCK_MALLOC); /* freed by a route that bypasses the tap */
    if (stale)
        blocks_remove(stale);
    return insert(blocks_born(address, size, kind));
}

void blocks_remove(struct block *block)
{
    uint32_t own = (uint32_t)(block - table) + 1, *link = bucket_of(block->address);
    while (*link != own)
        link = &table[*link - 1].next;
    *link = block->next;
    count(block, -1);
    *block = (struct block){.next = vacant};
    vacant = own;
}

/* Unmapping may take the head, the tail or the middle out of any number of mappings. */
void blocks_cut(uint64_t start, uint64_t end)
{
    for (uint64_t slot = 0; slot < tap.slots; slot++) {
        struct block head = table[slot], tail = head;
        uint64_t last = head.address + head.size;
        if (!head.address || head.kind == BLOCK_MALLOC || last <= start || end <= head.address)
            continue;
        blocks_remove(&table[slot]);
        if (head.address < start) {
            head.size = start - head.address;
            insert(head);
        }
        if (end < last) {
            tail.address = end, tail.size = last - end, tail.serial = ++serial;
            insert(tail);
        }
    }
}

void blocks_forget(void)
{
    memset(buckets, 0, sizeof buckets);
    vacant = 0;
    tap.slots = tap.large = tap.objects = 0;
}
