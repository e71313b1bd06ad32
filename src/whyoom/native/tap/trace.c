/* For `whyoom fit`: every change in a device's allocator, in order, written into memory that the probe lends. */
#include "internal.h"

struct change {
    int64_t device, address, size, live; /* the size of a release is negative */
};

/* As observe/probe/trace/allocations.py has it. The count goes on past the capacity, which shows the loss. */
static struct trace {
    uint64_t count, capacity;
    struct change changes[];
} *trace;

EXPORT void whyoom_trace_into(struct trace *memory) { trace = memory; }

void trace_change(int device, uint64_t address, int64_t size, uint64_t live)
{
    if (!trace)
        return;
    if (trace->count < trace->capacity)
        trace->changes[trace->count] = (struct change){device, (int64_t)address, size, (int64_t)live};
    trace->count++;
}
