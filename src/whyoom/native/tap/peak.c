/* When to write the process's layout down.
 *
 * Resident memory rises as pages are touched and falls only when something is released, so
 * every peak ends at a release. Checking there catches peaks that no sampler could. Allocations
 * are checked too, more coarsely, for the job that only grows until it is killed. */
#include "internal.h"

#include <sys/resource.h>

#define MIB ((uint64_t)1 << 20)
#define LEAST_RESIDENT (24 * MIB) /* shells and small tools leave no files behind */
#define LEAST_RISE (2 * MIB)
#define LEAST_TRAFFIC (MIB / 2)

/* A new layout is due after a rise of this many per cent. FINE is kept for when there are
 * arrays, not just imports, and has an allowance of time; the ledger reports what lies above the last one as unexplained. */
enum { FINE = 1, COARSE = 3, WHILE_GROWING = 10 };
#define ALLOWANCE_NS (60 * 1000 * 1000)
#define LEAST_ARRAYS (16 * MIB)
#define ALLOWED_SHARE 200

static uint64_t highest, traffic_unchecked, seen_mark, started_ns, spent_ns;

static uint64_t total(const struct resident *resident) { return resident->anon + resident->file + resident->shared; }

void peak_start(void)
{
    struct resident resident;
    highest = tap.forked && layout_measure(&resident) ? total(&resident) + LEAST_RESIDENT : LEAST_RESIDENT;
    started_ns = now_ns();
    spent_ns = seen_mark = 0;
}

static void write_above(uint64_t bar)
{
    uint64_t began = now_ns();
    struct resident resident;
    if (!layout_measure(&resident) || total(&resident) < bar)
        return;
    highest = total(&resident);
    layout_write(&resident, STREAM_PEAK);
    journal_close();
    spent_ns += tap.large < LEAST_ARRAYS ? 0 : now_ns() - began;
}

static uint64_t rise(int per_cent) { return larger(highest / 100 * (uint64_t)per_cent, LEAST_RISE); }

void peak_consider(uint64_t traffic, bool releasing)
{
    traffic_unchecked += traffic;
    if (traffic_unchecked < LEAST_TRAFFIC)
        return;
    bool affordable = tap.large >= LEAST_ARRAYS && spent_ns < ALLOWANCE_NS + (now_ns() - started_ns) / ALLOWED_SHARE;
    uint64_t step = rise(!releasing ? WHILE_GROWING : affordable ? FINE : COARSE);

    /* The kernel's high-water mark costs a twentieth of reading /proc, and rules out nearly every
     * check. It can be too high, because exec keeps the mark of the program before. */
    struct rusage usage;
    uint64_t mark = getrusage(RUSAGE_THREAD, &usage) ? UINT64_MAX : (uint64_t)usage.ru_maxrss << 10;
    if (mark >= highest + step) {
        if (mark == seen_mark && traffic_unchecked < step)
            return;
        write_above(highest + step);
    }
    if (releasing || mark >= highest + step)
        traffic_unchecked = 0;
    if (releasing)
        seen_mark = mark;
}

void peak_check(void) { peak_consider(LEAST_TRAFFIC, true); }

void peak_now(bool afresh)
{
    uint64_t before = highest;
    write_above(0);
    highest = afresh ? highest : larger(highest, before);
}

void peak_at_exit(void) { write_above(highest + rise(FINE)); }
