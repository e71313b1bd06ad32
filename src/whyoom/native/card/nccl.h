/* NCCL: communicators and their buffers (nccl.c), and the values that pass between ranks (collectives.c). */
#pragma once
#include "card.h"

enum { NCCL_CUDA_ERROR = 1, NCCL_SYSTEM_ERROR, NCCL_INVALID_ARGUMENT = 4, NCCL_INVALID_USAGE };
enum { MOST_RANKS = 64, ID_BYTES = 128 };

/* The links that a communicator makes once it needs them. */
enum link { RING = 1, TREE = 2, SENDS = 4, RECEIVES = 8 };

struct communicator {
    uint64_t id, splits, charged;
    int rank, size, device;
    struct peer {
        uint64_t sent, received; /* messages, which number the next */
        enum link links;
    } peers[MOST_RANKS];
};

int nccl_connect(struct communicator *communicator, int peer, enum link link);

/* left_out.c */
struct place {
    int rank, size;
};
bool ranks_are_left_out(void), rank_is_alone(const struct communicator *own);
bool rank_is_left_out(const struct communicator *own, int peer);
int rank_standing_in(const struct communicator *own);
struct place ranks_after_split(void);
EXPORT void whyoom_card_need_all_ranks(const char *reason); /* which never returns */

/* mail.c: a message is a file beside the accounts. Sending never waits, and receiving does. */
bool mail_send(struct communicator *communicator, int to, const void *bytes, size_t size);
bool mail_receive(struct communicator *communicator, int from, void *bytes, size_t room, size_t *size);
