/* NCCL's communicators, and an estimate of the buffers that they take. docs/architecture.md has its sources. */
#include "nccl.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)

/* A communicator's kernels and queues; and for each channel of a link, the buffers at its two ends. */
#define AT_START (256 * MIB)
#define TO_SEND (2 * MIB)
#define TO_RECEIVE (10 * MIB)

static uint64_t charged[MOST_DEVICES];
static __thread bool was_refused;

/* Cards that come with NVLink get more channels, to fill it. */
static uint64_t channels(enum link link)
{
    switch (card_file()->major * 10 + card_file()->minor) {
    case 70: return 12;
    case 80: return 24;
    case 90: case 100: return link & (SENDS | RECEIVES) ? 32 : 24;
    default: return 4;
    }
}

static int charge(struct communicator *communicator, uint64_t bytes)
{
    int card = card_of(communicator->device);
    if ((was_refused = device_touch(communicator->device) || !accounts_charge(card, bytes)))
        return NCCL_CUDA_ERROR;
    communicator->charged += bytes;
    uint64_t total = __atomic_add_fetch(&charged[card], bytes, __ATOMIC_RELAXED), most = 0;
    while (most < total && !__atomic_compare_exchange_n(&card_file()->nccl[card], &most, total, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    return SUCCESS;
}

int nccl_connect(struct communicator *communicator, int peer, enum link link)
{
    if (communicator->size == 1 || communicator->peers[peer].links & link)
        return SUCCESS;
    /* A ring links a rank to the next, and a tree within one machine links it to both neighbours. */
    uint64_t each = link == SENDS ? TO_SEND : link == RECEIVES ? TO_RECEIVE : (link == TREE ? 2 : 1) * (TO_SEND + TO_RECEIVE);
    int error = charge(communicator, channels(link) * each);
    communicator->peers[peer].links |= error ? 0 : link;
    return error;
}

static int create(struct communicator **made, uint64_t id, int size, int rank, int device)
{
    if (size > MOST_RANKS) {
        unanswered("NCCL with more than 64 ranks");
        return NCCL_INVALID_ARGUMENT;
    }
    if (rank < 0 || rank >= size || card_of(device) < 0)
        return NCCL_INVALID_ARGUMENT;
    if (!(*made = malloc(sizeof **made)))
        return NCCL_SYSTEM_ERROR;
    **made = (struct communicator){.id = id, .rank = rank, .size = size, .device = device};
    return charge(*made, AT_START);
}

struct id {
    uint64_t number, rest[ID_BYTES / sizeof(uint64_t) - 1];
};

EXPORT int ncclGetUniqueId(struct id *id)
{
    *id = (struct id){0};
    return syscall(SYS_getrandom, &id->number, sizeof id->number, 0) < 0 ? NCCL_SYSTEM_ERROR : SUCCESS;
}

EXPORT int ncclCommInitRank(struct communicator **made, int size, struct id id, int rank) { return create(made, id.number, size, rank, current_device); }
EXPORT int ncclCommInitRankConfig(struct communicator **made, int size, struct id id, int rank) { return ncclCommInitRank(made, size, id, rank); }
EXPORT int ncclCommInitRankScalable(struct communicator **made, int size, int rank, int count UNUSED, const struct id *ids) { return ncclCommInitRank(made, size, *ids, rank); }

EXPORT int ncclCommInitAll(struct communicator **made, int size, const int *devices)
{
    struct id id;
    int error = ncclGetUniqueId(&id);
    for (int rank = 0; rank < size && !error; rank++)
        error = create(made + rank, id.number, size, rank, devices ? devices[rank] : rank);
    return error;
}

static bool find_place(struct communicator *parent, int colour, int key, struct place *place)
{
    int own[] = {colour, key}, theirs[2];
    size_t got;
    for (int peer = 0; peer < parent->size; peer++)
        if (!mail_send(parent, peer, own, sizeof own))
            return false;
    for (int peer = 0; peer < parent->size; peer++) {
        if (!mail_receive(parent, peer, theirs, sizeof theirs, &got))
            return false;
        place->size += theirs[0] == colour;
        place->rank += theirs[0] == colour && (theirs[1] < key || (theirs[1] == key && peer < parent->rank));
    }
    return true;
}

EXPORT int ncclCommSplit(struct communicator *parent, int colour, int key, struct communicator **made)
{
    enum { NO_COLOUR = -1 };
    const uint64_t odd = 0x9e3779b97f4a7c15; /* spreads the ids of children apart */
    struct place place = {0};
    if (!ranks_are_left_out() && !find_place(parent, colour, key, &place))
        return NCCL_SYSTEM_ERROR;
    if (ranks_are_left_out() && colour != NO_COLOUR)
        place = ranks_after_split();
    uint64_t id = (parent->id * odd + ++parent->splits) * odd + (uint64_t)colour;
    *made = NULL;
    return colour == NO_COLOUR ? SUCCESS : create(made, id, place.size, place.rank, parent->device);
}

/* The communicator itself stays, since a watchdog thread may still ask after it. */
EXPORT int ncclCommDestroy(struct communicator *communicator)
{
    if (!communicator)
        return SUCCESS;
    int card = card_of(communicator->device);
    uint64_t bytes = __atomic_exchange_n(&communicator->charged, 0, __ATOMIC_RELAXED);
    __atomic_sub_fetch(&charged[card], bytes, __ATOMIC_RELAXED);
    accounts_refund(card, bytes);
    return SUCCESS;
}

EXPORT int ncclCommAbort(struct communicator *communicator) { return ncclCommDestroy(communicator); }
EXPORT int ncclCommCount(const struct communicator *communicator, int *size) { *size = communicator->size; return SUCCESS; }
EXPORT int ncclCommUserRank(const struct communicator *communicator, int *rank) { *rank = communicator->rank; return SUCCESS; }
EXPORT int ncclCommCuDevice(const struct communicator *communicator, int *device) { *device = communicator->device; return SUCCESS; }
EXPORT int ncclCommGetAsyncError(void *communicator UNUSED, int *error) { return *error = SUCCESS; }
EXPORT const char *ncclGetLastError(void) { return was_refused ? "Cuda failure 2 'out of memory'" : ""; }
EXPORT int ncclCommRegister(void *communicator UNUSED, void *memory UNUSED, size_t size UNUSED, void **handle) { *handle = new_handle(); return SUCCESS; }
EXPORT int ncclMemAlloc(uint64_t *address, size_t size) { return (was_refused = memory_allocate(address, size)) ? NCCL_CUDA_ERROR : SUCCESS; }
EXPORT int ncclMemFree(uint64_t address) { return memory_free(address) ? NCCL_INVALID_ARGUMENT : SUCCESS; }
IDLE(ncclCommFinalize) IDLE(ncclCommDeregister)

/* The real library would take these communicators for its own. */
#define LACKING(name) FAILS_WITH(NCCL_INVALID_USAGE, name)
LACKING(ncclCommShrink) LACKING(ncclCommGrow) LACKING(ncclCommGetUniqueId) LACKING(ncclCommRevoke) LACKING(ncclCommSuspend)
LACKING(ncclCommResume) LACKING(ncclCommMemStats) LACKING(ncclCommWindowRegister) LACKING(ncclDevCommCreate)
LACKING(ncclGroupSimulateEnd) LACKING(ncclPutSignal) LACKING(ncclSignal) LACKING(ncclWaitSignal)
