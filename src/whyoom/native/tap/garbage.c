/* Dead bytes in a runtime whose collector cannot see them: the blocks that its finalizers free.
 *
 * Only the first collection after a layout is written down, since that is what tells what was dead in it. */
#include "internal.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>

enum { MOST_SERIALS = 1 << 15 };

const struct runtime *runtime;

static struct {
    uint64_t serials[MOST_SERIALS], count, returned;
} batch;
static uint64_t first_of_cycle, allocated_at, layouts_explained;
static bool collected = true, is_last, finished;

/* A supervisor that may end the job renames this file to ask for a last collection, as supervisor/last_words.py says. */
static char marker[PATH_MAX];

static void leave_marker(void)
{
    const char *folder = getenv("WHYOOM_RECORDING");
    if (!folder || !getenv("WHYOOM_MAY_END") || snprintf(marker, sizeof marker, "%s/%d.collects", folder, getpid()) >= PATH_MAX)
        return;
    int file = raw_open(marker, O_WRONLY | O_CREAT);
    marker[0] = file < 0 ? 0 : marker[0];
    raw_close(file);
}

void garbage_answer(void (*collect)(void))
{
    char asked[sizeof marker + 8];
    if (!*marker || finished || tap.forked || snprintf(asked, sizeof asked, "%s.now", marker) < 0 || access(asked, F_OK))
        return;
    garbage_finish(collect, true);
    unlink(asked);
    kill(getpid(), SIGSTOP);
}

void garbage_start(const struct runtime *found, const char *version)
{
    if (!tap.active || !tap_enter())
        return;
    runtime = found;
    leave_marker();
    journal_select(STREAM_HEAD);
    journal_text("{\"type\":\"framework\",\"folder\":\"\",\"name\":"), journal_string(runtime->name);
    journal_text(",\"version\":"), journal_string(version);
    journal_text("}\n");
    journal_close();
    tap_leave();
}

static void write_batch(bool final, bool with_stack)
{
    if (final || (batch.count && layouts_explained != tap_layouts)) {
        layouts_explained = tap_layouts;
        journal_select(final ? STREAM_HEAD : STREAM_PEAK);
        journal_event("finalized");
        journal_number(",\"first_of_cycle\":", first_of_cycle);
        journal_number(",\"last_allocation\":", allocated_at / 1000), journal_text("e-6");
        journal_number(",\"pooled\":", batch.returned);
        journal_text(final ? ",\"is_last\":true" : "");
        journal_text(with_stack ? ",\"with_stack\":true,\"blocks\":[" : ",\"blocks\":[");
        for (uint64_t i = 0; i < batch.count; i++)
            journal_number(i ? "," : "", batch.serials[i]);
        journal_text("]}\n");
        journal_close();
    }
    batch.count = batch.returned = 0;
}

void garbage_note_collection(void) { __atomic_store_n(&collected, true, __ATOMIC_RELAXED); }

void garbage_note_birth(const struct block *block)
{
    if (!runtime || is_last || runtime->in_finalizer())
        return;
    write_batch(false, false);
    if (__atomic_exchange_n(&collected, false, __ATOMIC_RELAXED))
        first_of_cycle = block->serial;
    allocated_at = now_ns();
}

void garbage_note_death(const struct block *block)
{
    if (!runtime || finished || !runtime->in_finalizer())
        return;
    pacer_note_finalized(is_last ? 0 : block->size);
    if (!batch.count)
        device_flush();
    if (batch.count < MOST_SERIALS)
        batch.serials[batch.count++] = block->serial;
}

/* A finalizer may hand its buffer to a pool and free nothing. The buffer's address then turns up in a place
 * where it was not before the collection, and neither Julia nor R ever moves an object. */

enum { FILTER_BITS = 1 << 23, CHUNK_WORDS = 1 << 13 };
static uint8_t seen[FILTER_BITS / 8];
static uint64_t chunk[CHUNK_WORDS];

static void search(uint64_t start, uint64_t end, bool afterwards)
{
    for (uint64_t at = start; at < end; at += sizeof chunk) {
        struct iovec into = {chunk, end - at < sizeof chunk ? end - at : sizeof chunk}, from = {(void *)at, into.iov_len};
        long words = layout_is_touched(at, into.iov_len) ? process_vm_readv(getpid(), &into, 1, &from, 1, 0) / 8 : 0;
        for (long word = 0; word < words; word++) {
            uint64_t place = at + 8 * (uint64_t)word;
            struct block *block = chunk[word] && chunk[word] % 256 == 0 ? device_find(chunk[word]) : NULL;
            if (!block || place - (uintptr_t)chunk < sizeof chunk)
                continue;
            uint64_t bit = mix(mix(place) ^ block->address) % FILTER_BITS;
            if (!afterwards)
                seen[bit / 8] |= (uint8_t)(1 << bit % 8);
            else if (!(seen[bit / 8] >> bit % 8 & 1) && batch.count < MOST_SERIALS)
                batch.serials[batch.count++] = block->serial, batch.returned++;
        }
    }
}

static void search_before(uint64_t start, uint64_t end) { search(start, end, false); }
static void search_after(uint64_t start, uint64_t end) { search(start, end, true); }

void garbage_begin_last(void)
{
    if (is_last || !tap_enter())
        return;
    is_last = true;
    write_batch(false, false);
    peak_at_exit();
    device_flush();
    if (tap.device_live >= LEAST_GARBAGE)
        layout_each_region(search_before);
    tap_leave();
}

void garbage_finish(void (*collect)(void), bool with_stack)
{
    if (!runtime || finished || tap.forked)
        return;
    garbage_begin_last();
    if (tap.large + tap.device_live >= LEAST_GARBAGE)
        collect();
    if (!tap_enter())
        return;
    if (tap.device_live >= LEAST_GARBAGE)
        layout_each_region(search_after);
    write_batch(true, with_stack);
    pacer_report();
    finished = true; /* the runtime now goes on to finalize what is alive, too */
    tap_leave();
}
