/* Sites: the language's call stacks, stored as a tree so that each costs one number.
 *
 * A frame is put into words when it is first seen, while its code is certain to be alive, and
 * reaches the recording only when something recorded refers to it. */
#include "internal.h"

/* When a table is full, a new stack is known by its longest known beginning. */
enum { MOST_SITES = 1 << 16, MOST_NAMES = 1 << 14, NAME_BYTES = 1 << 20, BUCKETS = 1 << 14, MOST_FRAMES = 256 };

static struct site {
    struct frame frame;
    uint32_t parent, next, file, function, published;
    int line;
} sites[MOST_SITES];

static struct name {
    uint32_t start, next, published;
} names[MOST_NAMES];

static char letters[NAME_BYTES];
static uint32_t site_buckets[BUCKETS], name_buckets[BUCKETS];
static uint32_t site_count = 1, name_count = 1, letter_count; /* number 0 means unknown */
static uint32_t edition = 1;                                  /* a forked child publishes everything anew */

static uint32_t name_of(const char *text)
{
    uint64_t hash = 0;
    size_t length = 0;
    for (; text[length]; length++)
        hash = mix(hash + (unsigned char)text[length]);
    uint32_t *bucket = &name_buckets[hash % BUCKETS];
    for (uint32_t name = *bucket; name; name = names[name].next)
        if (!strcmp(letters + names[name].start, text))
            return name;
    if (name_count == MOST_NAMES || letter_count + length + 1 > NAME_BYTES)
        return 0;
    memcpy(letters + letter_count, text, length + 1);
    names[name_count] = (struct name){.start = letter_count, .next = *bucket};
    letter_count += (uint32_t)length + 1;
    return *bucket = name_count++;
}

static uint32_t child_of(uint32_t parent, const struct frame *frame)
{
    static struct place place;
    uint32_t *bucket = &site_buckets[mix(mix((uintptr_t)frame->code + parent) + (uint64_t)frame->offset) % BUCKETS];
    for (uint32_t site = *bucket; site; site = sites[site].next) {
        const struct frame *known = &sites[site].frame;
        if (sites[site].parent == parent && known->code == frame->code && known->offset == frame->offset &&
            known->fingerprint == frame->fingerprint)
            return site;
    }
    if (site_count == MOST_SITES)
        return 0;
    tap.language->describe(frame, &place);
    sites[site_count] = (struct site){*frame, parent, *bucket, name_of(place.file), name_of(place.function), 0, place.line};
    return *bucket = site_count++;
}

uint32_t sites_here(void)
{
    static struct frame stack[MOST_FRAMES];
    uint32_t site = 0;
    for (int depth = tap.language ? tap.language->stack(stack, MOST_FRAMES) : 0; depth--;) {
        uint32_t child = child_of(site, &stack[depth]);
        if (!child)
            break;
        site = child;
    }
    return site;
}

static void publish_name(uint32_t name)
{
    if (!name || names[name].published == edition)
        return;
    names[name].published = edition;
    journal_number("{\"type\":\"name\",\"id\":", name);
    journal_text(",\"text\":");
    journal_string(letters + names[name].start);
    journal_text("}\n");
}

void sites_publish(uint32_t id)
{
    for (; id && id < site_count && sites[id].published != edition; id = sites[id].parent) {
        struct site *site = &sites[id];
        site->published = edition;
        journal_select(STREAM_HEAD);
        publish_name(site->file);
        publish_name(site->function);
        journal_number("{\"type\":\"site\",\"id\":", id);
        journal_number(",\"parent\":", site->parent);
        journal_number(",\"file\":", site->file);
        journal_number(",\"function\":", site->function);
        journal_number(",\"line\":", site->line > 0 ? (uint64_t)site->line : 0);
        journal_text("}\n");
    }
}

void sites_unpublish_all(void) { edition++; }
