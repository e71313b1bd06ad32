/* Writes a layout: the process's anonymous regions and live blocks, each weighed by the pages that
 * it has touched. supervisor/survey.py makes the same event from outside. */
#include "internal.h"

#include <stdlib.h>
#include <sys/mman.h>

#define ARENA_ALIGNMENT ((uint64_t)64 << 20) /* glibc's heaps for threads */
#define MOST_GUARD ((uint64_t)64 << 10)
#ifndef MOST_WEIGHED /* a sanitizer's shadow would take minutes */
#define MOST_WEIGHED ((uint64_t)1 << 41) /* anything larger is reserved address space */
#endif
#define PAGE_PRESENT ((uint64_t)1 << 63)
#define PAGE_OF_FILE ((uint64_t)1 << 61)
#define PAGE_EXCLUSIVE ((uint64_t)1 << 56)

static char text[1 << 14];

static uint64_t status_field(const char *name)
{
    const char *found = strstr(text, name);
    return found ? strtoull(found + strlen(name), NULL, 10) << 10 : 0;
}

bool layout_measure(struct resident *resident)
{
    int file = raw_open("/proc/self/status", O_RDONLY);
    if (file < 0)
        return false;
    long length = syscall(SYS_read, file, text, sizeof text - 1);
    raw_close(file);
    text[length > 0 ? length : 0] = 0;
    *resident = (struct resident){status_field("RssAnon:"), status_field("RssFile:"), status_field("RssShmem:")};
    return resident->anon != 0;
}

/* mincore is several times quicker than the page map, but it also counts pages that belong to the
 * parent or to a file, and the kernel's page of zeros. */
struct scales {
    int page_map;
    bool own_pages_only;
};

static uint64_t weigh(uint64_t address, uint64_t size, struct scales scales, bool from_file)
{
    enum { BATCH = 8192 };
    static uint64_t entries[BATCH];
    unsigned char *in_core = (unsigned char *)entries;
    uint64_t wanted = PAGE_PRESENT | (scales.own_pages_only ? PAGE_EXCLUSIVE : 0);
    uint64_t page = (uint64_t)getpagesize(), pages = 0, end = (address + size + page - 1) / page;
    for (uint64_t first = address / page; first < end && size < MOST_WEIGHED; first += BATCH) {
        uint64_t count = end - first < BATCH ? end - first : BATCH;
        if (from_file || scales.own_pages_only) {
            long got = syscall(SYS_pread64, scales.page_map, entries, count * 8, first * 8);
            for (long i = 0; i < got / 8; i++)
                pages += (entries[i] & (wanted | PAGE_OF_FILE)) == wanted;
        } else if (!mincore((void *)(first * page), count * page, in_core)) {
            for (uint64_t i = 0; i < count; i++)
                pages += in_core[i] & 1;
        }
    }
    return pages * page < size ? pages * page : size;
}

struct mapping {
    uint64_t start, end, inode, library; /* `library` is the inode of the last file with code in it */
    bool writable, guard;
    const char *kind;
};

static struct mapping parse(const char *line, const struct mapping *before)
{
    static const char heap[] = "heap";
    char *access;
    struct mapping mapping = {.start = strtoull(line, &access, 16)};
    mapping.end = strtoull(access + 1, &access, 16);
    const char *device = strchr(access, ':');
    mapping.inode = device && (device = strchr(device, ' ')) ? strtoull(device, NULL, 10) : 0;
    mapping.library = access[3] == 'x' && mapping.inode ? mapping.inode : before->library;
    mapping.writable = access[2] == 'w' && access[4] == 'p';
    mapping.guard = access[1] == '-' && mapping.end - mapping.start <= MOST_GUARD;
    bool adjoins = before->end == mapping.start;
    if (mapping.inode)
        mapping.kind = mapping.inode == mapping.library ? "static" : "file";
    else if (strstr(access, "[heap]") || mapping.start % ARENA_ALIGNMENT == 0 || (adjoins && before->writable && before->kind == heap))
        mapping.kind = heap;
    else if (strstr(access, "[stack]") || (adjoins && before->guard))
        mapping.kind = "stack";
    else
        mapping.kind = adjoins && before->inode && before->inode == before->library ? "static" : "anonymous";
    return mapping;
}

static struct region {
    uint64_t start, end, resident;
    const char *kind;
} regions[1 << 16];
static size_t region_count;

static uint64_t add_region(struct mapping mapping, const struct mapping *before, struct scales scales)
{
    /* The loader relocates the part of a library just below its data, and then protects it. */
    if (mapping.inode && before->inode == mapping.inode && !before->writable && before->end == mapping.start)
        mapping.start = before->start;
    uint64_t resident = weigh(mapping.start, mapping.end - mapping.start, scales, mapping.inode != 0);
    if (resident && region_count < sizeof regions / sizeof *regions)
        regions[region_count++] = (struct region){mapping.start, mapping.end, resident, mapping.kind};
    return resident;
}

static uint64_t weigh_regions(struct scales scales)
{
    struct mapping before = {0};
    uint64_t total = 0;
    size_t kept = 0;
    long got;
    region_count = 0;
    int file = raw_open("/proc/self/maps", O_RDONLY);
    while (file >= 0 && (got = syscall(SYS_read, file, text + kept, sizeof text - 1 - kept)) > 0) {
        text[kept + (size_t)got] = 0;
        char *line = text, *end;
        for (; (end = strchr(line, '\n')); line = end + 1) {
            *end = 0;
            struct mapping mapping = parse(line, &before);
            total += mapping.writable ? add_region(mapping, &before, scales) : 0;
            before = mapping;
        }
        memmove(text, line, kept = strlen(line));
    }
    raw_close(file);
    return total;
}

static void write_regions(void)
{
    journal_text(",\"regions\":[");
    for (size_t i = 0; i < region_count; i++) {
        journal_number(i ? ",[" : "[", regions[i].start);
        journal_number(",", regions[i].end);
        journal_number(",", regions[i].resident);
        journal_text(",");
        journal_string(regions[i].kind);
        journal_text("]");
    }
    journal_text("]");
}

static void write_blocks(struct scales scales)
{
    bool first = true;
    journal_text(",\"blocks\":[");
    for (const struct block *block = tap.blocks; block < tap.blocks + tap.slots; block++) {
        if (!block->address)
            continue;
        journal_number(first ? "[" : ",[", block->address);
        uint64_t resident = block->is_pinned ? block->size : weigh(block->address, block->size, scales, false);
        uint64_t fields[] = {block->size, block->serial, block->kind,  block->site,
                             block->tick, block->step,   block->stage, resident};
        for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
            journal_number(",", fields[i]);
        journal_text("]");
        first = false;
    }
    journal_text("]");
}

static void write_pinned(void)
{
    bool has_begun = false;
    for (const struct block *block = tap.blocks; block < tap.blocks + tap.slots; block++) {
        if (block->address && block->is_pinned) {
            journal_number(has_begun ? "," : ",\"pinned\":[", block->serial);
            has_begun = true;
        }
    }
    journal_text(has_begun ? "]" : "");
}

void layout_write(const struct resident *resident, enum stream stream)
{
    for (const struct block *block = tap.blocks; block < tap.blocks + tap.slots; block++)
        sites_publish((uint32_t)block->site);

    struct scales scales = {raw_open("/proc/self/pagemap", O_RDONLY), tap.forked};
    if (weigh_regions(scales) > resident->anon + resident->anon / 50 && scales.page_map >= 0) {
        scales.own_pages_only = true; /* mincore has counted pages that were read but never written */
        weigh_regions(scales);
    }
    tap_layouts++;
    journal_select(stream);
    journal_event("layout");
    journal_number(",\"pid\":", (uint64_t)getpid());
    journal_number(",\"image\":", tap.image);
    journal_text(tap.forked ? ",\"forked\":true" : "");
    journal_number(",\"anon\":", resident->anon);
    journal_number(",\"file\":", resident->file);
    journal_number(",\"shared\":", resident->shared);
    journal_number(",\"small\":", tap_small(&tap));
    journal_number(",\"tick\":", tap.tick);
    journal_number(",\"step\":", tap.step);
    journal_number(",\"stage\":", tap.stage);
    write_regions();
    write_blocks(scales);
    write_pinned();
    journal_text("}\n");
    raw_close(scales.page_map);
}

bool layout_is_touched(uint64_t address, uint64_t size) { return weigh(address, size, (struct scales){-1, false}, false); }

void layout_each_region(void (*visit)(uint64_t start, uint64_t end))
{
    struct scales scales = {raw_open("/proc/self/pagemap", O_RDONLY), false};
    weigh_regions(scales);
    raw_close(scales.page_map);
    for (const struct region *region = regions; region < regions + region_count; region++)
        if (strcmp(region->kind, "stack"))
            visit(region->start, region->end);
}
