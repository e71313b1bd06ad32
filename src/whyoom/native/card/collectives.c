/* NCCL's collectives. Ranks agree on sizes, orders and pickled objects through them, and wait for each other
 * in them, so known values really travel. Weights and gradients are unknown, and keep nobody waiting.
 *
 * Each collective is a set of sends and receives. Within a group the receives come last, so that one thread
 * can speak for several ranks. */
#include "nccl.h"

#include <stdlib.h>

enum type { INT8, UINT8, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, BFLOAT16, FLOAT8, OTHER_FLOAT8, TYPES };
enum reduction { SUM, PRODUCT, MAXIMUM, MINIMUM, AVERAGE, SCALED_SUM, NO_REDUCTION };
static const size_t item_bytes[TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

/* In elements, as in observe/probe/values/shadows.py. */
enum { MOST_INTEGERS = 1 << 24, MOST_FLOATS = 1 << 16 };

/* What one rank, or each in turn, sends to one place. With a reduction those are combined; else they follow each other. */
struct transfer {
    struct communicator *communicator;
    uint64_t address;
    size_t count;
    enum type type;
    enum reduction reduction;
    int first, last;
    struct transfer *next;
};

struct message {
    int64_t state; /* as whyoom_card_read gives it. Missing values are not sent */
    char bytes[];
};

static __thread struct transfer *awaited, *last_awaited;
static __thread int open_groups;

static bool travels(size_t count, enum type type) { return count <= (type < FLOAT16 ? MOST_INTEGERS : MOST_FLOATS); }

static int send_to(struct communicator *communicator, int peer, uint64_t address, size_t count, enum type type)
{
    if (!travels(count, type) || rank_is_left_out(communicator, peer))
        return SUCCESS;
    size_t size = count * item_bytes[type];
    struct message *message = malloc(sizeof *message + size);
    if (!message)
        return NCCL_SYSTEM_ERROR;
    message->state = whyoom_card_read(message->bytes, address, size, 1);
    bool sent = mail_send(communicator, peer, message, sizeof *message + (message->state & VALUES_MISSING ? 0 : size));
    free(message);
    return sent ? SUCCESS : NCCL_SYSTEM_ERROR;
}

/* Integers wrap around, as on a real card. */
#define COMBINE(name, number, wrapping)                                                                              \
    case name:                                                                                                       \
        for (number *to = (number *)total, *from = (number *)part; to < (number *)total + count; to++, from++) {     \
            *to = how == PRODUCT ? (number)((wrapping)*to * *from) : how == MAXIMUM ? (*to > *from ? *to : *from)    \
                : how == MINIMUM ? (*to < *from ? *to : *from) : (number)((wrapping)*to + *from);                    \
            *to /= (number)divisor;                                                                                  \
        }                                                                                                            \
        return how != SCALED_SUM;

/* Returns whether the result is known. */
static bool combine(char *total, const char *part, size_t count, enum type type, enum reduction how, int divisor)
{
    switch (type) {
        COMBINE(INT8, int8_t, uint8_t) COMBINE(UINT8, uint8_t, uint8_t) COMBINE(INT32, int32_t, uint32_t)
        COMBINE(UINT32, uint32_t, uint32_t) COMBINE(INT64, int64_t, uint64_t) COMBINE(UINT64, uint64_t, uint64_t)
        COMBINE(FLOAT32, float, float) COMBINE(FLOAT64, double, double)
    default: return false;
    }
}

static void deliver(uint64_t address, const struct message *message, size_t size)
{
    whyoom_card_forget(address, size);
    if (!(message->state & VALUES_MISSING))
        whyoom_card_write(address, size, message->bytes, size, message->state & VALUES_DOUBT);
}

static bool fetch(struct communicator *own, int peer, struct message *message, size_t size)
{
    size_t got;
    if (!mail_receive(own, peer, message, sizeof *message + size, &got))
        return false;
    if (got != sizeof *message + size)
        message->state = VALUES_MISSING;
    return true;
}

/* `twin` has room for a message that stands for those of the ranks that are left out, or is null. */
static bool receive_into(const struct transfer *transfer, struct message *total, struct message *part, struct message *twin, size_t size)
{
    struct communicator *own = transfer->communicator;
    bool reduces = transfer->reduction != NO_REDUCTION;
    if (twin && !fetch(own, rank_standing_in(own), twin, size))
        return false;
    for (int peer = transfer->first; peer <= transfer->last; peer++) {
        struct message *message = reduces && peer == transfer->first ? total : part;
        if (twin && (peer == rank_standing_in(own) || rank_is_left_out(own, peer)))
            memcpy(message, twin, sizeof *message + size);
        else if (!fetch(own, peer, message, size))
            return false;
        if (!reduces)
            deliver(transfer->address + (size_t)(peer - transfer->first) * size, part, size);
        if (!reduces || message == total)
            continue;
        int divisor = transfer->reduction == AVERAGE && peer == transfer->last ? own->size : 1;
        if ((total->state | part->state) & VALUES_MISSING || !combine(total->bytes, part->bytes, transfer->count, transfer->type, transfer->reduction, divisor))
            total->state = VALUES_MISSING;
        else if ((part->state & VALUES_DOUBT) > (total->state & VALUES_DOUBT))
            total->state = part->state;
    }
    if (reduces)
        deliver(transfer->address, total, size);
    return true;
}

static int receive(const struct transfer *transfer)
{
    size_t size = transfer->count * item_bytes[transfer->type];
    if (!travels(transfer->count, transfer->type)) {
        size_t parts = transfer->reduction == NO_REDUCTION ? (size_t)(transfer->last - transfer->first + 1) : 1;
        whyoom_card_forget(transfer->address, parts * size);
        return SUCCESS;
    }
    struct message *total = malloc(sizeof *total + size), *part = malloc(sizeof *part + size);
    bool needs_a_twin = ranks_are_left_out() && transfer->last > transfer->first;
    struct message *twin = needs_a_twin ? malloc(sizeof *twin + size) : NULL;
    bool received = total && part && (twin || !needs_a_twin) && receive_into(transfer, total, part, twin, size);
    free(total), free(part), free(twin);
    return received ? SUCCESS : NCCL_SYSTEM_ERROR;
}

static int expect(struct transfer transfer)
{
    if (!open_groups)
        return receive(&transfer);
    struct transfer *copy = malloc(sizeof *copy);
    if (!copy)
        return NCCL_SYSTEM_ERROR;
    *copy = transfer;
    last_awaited = *(awaited ? &last_awaited->next : &awaited) = copy;
    return SUCCESS;
}

EXPORT int ncclGroupStart(void) { open_groups++; return SUCCESS; }

EXPORT int ncclGroupEnd(void)
{
    int error = open_groups ? SUCCESS : NCCL_INVALID_USAGE;
    for (open_groups -= !error; !open_groups && awaited;) {
        struct transfer *transfer = awaited;
        awaited = transfer->next;
        error = error ? error : receive(transfer);
        free(transfer);
    }
    return error;
}

enum { EVERYONE = -1 };
struct pattern {
    int sender, receiver;   /* a rank, or everyone */
    bool is_split;          /* each receiver gets its own part */
    enum reduction reduction;
    enum link links;
};

static int connect_for(struct communicator *own, struct pattern pattern, int peer)
{
    bool sends = (pattern.sender == EVERYONE || pattern.sender == own->rank) && (pattern.receiver == EVERYONE || pattern.receiver == peer);
    bool receives = (pattern.receiver == EVERYONE || pattern.receiver == own->rank) && (pattern.sender == EVERYONE || pattern.sender == peer);
    if (peer == own->rank)
        return (pattern.links & RING && nccl_connect(own, peer, RING)) || (pattern.links & TREE && nccl_connect(own, peer, TREE));
    return !pattern.links && ((sends && nccl_connect(own, peer, SENDS)) || (receives && nccl_connect(own, peer, RECEIVES)));
}

static int collective(struct communicator *own, uint64_t from, uint64_t to, size_t count, enum type type, struct pattern pattern)
{
    if (!own || type >= TYPES || pattern.sender >= own->size || pattern.receiver >= own->size || pattern.sender < EVERYONE || pattern.receiver < EVERYONE)
        return NCCL_INVALID_ARGUMENT;
    for (int peer = 0; peer < own->size; peer++)
        if (connect_for(own, pattern, peer))
            return NCCL_CUDA_ERROR;
    bool lacks_sender = pattern.sender != EVERYONE && rank_is_left_out(own, pattern.sender);
    bool lacks_receiver = pattern.receiver != EVERYONE && rank_is_left_out(own, pattern.receiver);
    bool is_between_two = pattern.sender != EVERYONE && pattern.receiver != EVERYONE;
    if ((lacks_sender || lacks_receiver) && (is_between_two || !rank_is_alone(own)))
        whyoom_card_need_all_ranks("messages");
    if (lacks_sender) /* the first of a smaller group, whose like the job's first rank is */
        return SUCCESS;
    for (int peer = 0; from && peer < own->size && (pattern.sender == EVERYONE || pattern.sender == own->rank); peer++) {
        uint64_t part = from + (pattern.is_split ? (size_t)peer * count * item_bytes[type] : 0);
        if ((pattern.receiver == EVERYONE || pattern.receiver == peer) && send_to(own, peer, part, count, type))
            return NCCL_SYSTEM_ERROR;
    }
    if (!to || (pattern.receiver != EVERYONE && pattern.receiver != own->rank))
        return SUCCESS;
    int first = pattern.sender == EVERYONE ? 0 : pattern.sender, last = pattern.sender == EVERYONE ? own->size - 1 : first;
    return expect((struct transfer){own, to, count, type, pattern.reduction, first, last, NULL});
}

#define BUFFERS uint64_t from, uint64_t to, size_t count, enum type type
#define OWN struct communicator *own
#define AS(...) { return count ? collective(own, from, to, count, type, (struct pattern){__VA_ARGS__}) : SUCCESS; }
EXPORT int ncclAllReduce(BUFFERS, enum reduction how, OWN) AS(EVERYONE, EVERYONE, false, how, RING | TREE)
EXPORT int ncclReduceScatter(BUFFERS, enum reduction how, OWN) AS(EVERYONE, EVERYONE, true, how, RING)
EXPORT int ncclReduce(BUFFERS, enum reduction how, int root, OWN) AS(EVERYONE, root, false, how, RING)
EXPORT int ncclAllGather(BUFFERS, OWN) AS(EVERYONE, EVERYONE, false, NO_REDUCTION, RING)
EXPORT int ncclBroadcast(BUFFERS, int root, OWN) AS(root, EVERYONE, false, NO_REDUCTION, RING)
EXPORT int ncclAlltoAll(BUFFERS, OWN) AS(EVERYONE, EVERYONE, true, NO_REDUCTION, 0)
EXPORT int ncclGather(BUFFERS, int root, OWN) AS(EVERYONE, root, false, NO_REDUCTION, 0)
EXPORT int ncclScatter(BUFFERS, int root, OWN) AS(root, EVERYONE, true, NO_REDUCTION, 0)
EXPORT int ncclBcast(uint64_t at, size_t count, enum type type, int root, OWN) { return ncclBroadcast(at, at, count, type, root, own); }
EXPORT int ncclSend(uint64_t from, size_t count, enum type type, int peer, OWN) { uint64_t to = 0; AS(own->rank, peer, false, NO_REDUCTION, 0) }
EXPORT int ncclRecv(uint64_t to, size_t count, enum type type, int peer, OWN) { uint64_t from = 0; AS(peer, own->rank, false, NO_REDUCTION, 0) }

EXPORT int ncclRedOpCreatePreMulSum(enum reduction *how) { *how = SCALED_SUM; return SUCCESS; }
IDLE(ncclRedOpDestroy)
