/* How much each library has taken straight from a device's driver, so that two frameworks on one card can be told apart. */
#include "internal.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MOST_TAKERS = 16, CALLERS = 64, LASTING_RISE = 4 };

static const char *_Atomic files[MOST_TAKERS];
static struct {
    uint64_t live, most, in_the_head;
} taken[MOST_DEVICES][MOST_TAKERS];

static int number_of(const char *file)
{
    for (int taker = 1; taker < MOST_TAKERS; taker++) {
        const char *known = files[taker];
        char *copy = known ? NULL : strdup(file); /* the library may be unloaded */
        if (!known && (!copy || atomic_compare_exchange_strong(&files[taker], &known, copy)))
            return copy ? taker : 0;
        free(copy);
        if (!strcmp(known, file))
            return taker;
    }
    return 0;
}

/* In a large library dladdr takes a millisecond, so each caller is remembered, with its number in the lowest byte. */
int takers_number(void *caller)
{
    static _Atomic uint64_t callers[CALLERS];
    _Atomic uint64_t *slot = &callers[mix((uintptr_t)caller) % CALLERS];
    uint64_t known = *slot;
    Dl_info found;
    if (known >> 8 != (uintptr_t)caller)
        *slot = known = (uintptr_t)caller << 8 | (uint64_t)(dladdr(caller, &found) ? number_of(found.dli_fname) : 0);
    return known & 0xFF;
}

/* Each new high is written. One that is a quarter above the last goes into the head, where no later event displaces it. */
void takers_count(int device, int taker, int64_t change)
{
    __typeof__(**taken) *own = &taken[device][taker];
    own->live += (uint64_t)change;
    if (!taker || own->live <= own->most)
        return;
    own->most = own->live;
    bool lasts = own->most > own->in_the_head + own->in_the_head / LASTING_RISE;
    own->in_the_head = lasts ? own->most : own->in_the_head;
    journal_select(lasts ? STREAM_HEAD : stream_of(device, STREAM_RESERVED));
    journal_event("taken");
    journal_number(",\"device\":", (uint64_t)device);
    journal_text(",\"file\":"), journal_string(files[taker]);
    journal_number(",\"size\":", own->most);
    journal_text("}\n");
    journal_close();
}

void takers_forget(void) { memset(taken, 0, sizeof taken); }
