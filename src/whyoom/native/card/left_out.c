/* Of a job's many ranks, only the first and the last may be running. Each of the others is taken to send what the last
 * does. Where that will not do, the rank says why and waits, and trial/left_out.py has the job run again with all. */
#include "nccl.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int world; /* 0 if all ranks are running */
static struct place next_split;

EXPORT void whyoom_card_leave_out_ranks(int all) { world = all; }
EXPORT void whyoom_card_expect_split(int rank, int size) { next_split = (struct place){rank, size}; }

EXPORT void whyoom_card_need_all_ranks(const char *reason)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.needs-all-ranks.%s", getenv("WHYOOM_CARD"), reason);
    close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    for (;;)
        pause();
}

bool ranks_are_left_out(void) { return world > 0; }

/* A group that is smaller than the world has only one of the two: the probe sees to that. */
bool rank_is_left_out(const struct communicator *own, int peer)
{
    return world && (own->size == world ? 0 < peer && peer < world - 1 : peer != own->rank);
}

int rank_standing_in(const struct communicator *own) { return own->size == world ? world - 1 : own->rank; }
bool rank_is_alone(const struct communicator *own) { return world && own->size != world; }

struct place ranks_after_split(void)
{
    struct place place = next_split;
    if (!place.size)
        whyoom_card_need_all_ranks("groups");
    next_split.size = 0;
    return place;
}
