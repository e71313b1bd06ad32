/* CUDA graphs. PyTorch keeps a pool of its own for what is allocated during a capture, so it must be told of one.
 * Streams join a capture by waiting for each other; here all but the default stream are taken to have joined. */
#include "card.h"

#include <stdatomic.h>

static __thread uint64_t own_capture;
static _Atomic uint64_t captures, capture; /* the backward pass runs on another thread */

EXPORT int cudaStreamBeginCapture(void)
{
    capture = own_capture = ++captures;
    return SUCCESS;
}

EXPORT int cudaStreamEndCapture(void *stream UNUSED, void **graph)
{
    atomic_compare_exchange_strong(&capture, &own_capture, 0);
    own_capture = 0;
    *graph = new_handle();
    return SUCCESS;
}

EXPORT int cudaStreamIsCapturing(void *stream, int *status) { *status = stream && (own_capture || capture); return SUCCESS; }

EXPORT int cudaStreamGetCaptureInfo(void *stream, int *status, uint64_t *id, void **graph)
{
    static char the_graph;
    cudaStreamIsCapturing(stream, status);
    if (*status && id)
        *id = own_capture ? own_capture : capture;
    if (*status && graph)
        *graph = &the_graph;
    return SUCCESS;
}

EXPORT int cudaStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id, void **graph) { return cudaStreamGetCaptureInfo(stream, status, id, graph); }

/* Not zero, since PyTorch warns of an empty graph. */
EXPORT int cudaGraphGetNodes(void *graph UNUSED, void **nodes, size_t *count) { *count = !nodes; return SUCCESS; }

GIVES_HANDLE(cudaGraphInstantiate) GIVES_HANDLE(cudaGraphInstantiateWithFlags) GIVES_HANDLE(cudaUserObjectCreate)
IDLE(cudaGraphLaunch) IDLE(cudaGraphDestroy) IDLE(cudaGraphExecDestroy) IDLE(cudaGraphRetainUserObject) IDLE(cudaUserObjectRelease)
IDLE(cudaThreadExchangeStreamCaptureMode)

/* Branches within a graph. */
UNANSWERED(cudaStreamBeginCaptureToGraph) UNANSWERED(cudaGraphConditionalHandleCreate)
