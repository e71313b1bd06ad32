/* For JAX, whose allocator the probe models, and which so makes no calls of its own. */
#include "card.h"

_Atomic int calls_overlooked;

EXPORT int whyoom_card_is_bottomless(void) { return (int)card_file()->bottomless; }
EXPORT void whyoom_card_overlook(int overlooks) { calls_overlooked += overlooks ? 1 : -1; }
EXPORT void whyoom_card_note_unanswered(const char *what) { note_unanswered(what); }

/* A negative size is given back. */
EXPORT int whyoom_card_charge(int device, int64_t size)
{
    if (device_touch(device))
        return false;
    if (size < 0)
        accounts_refund(card_of(device), (uint64_t)-size);
    return size <= 0 || accounts_charge(card_of(device), (uint64_t)size);
}
