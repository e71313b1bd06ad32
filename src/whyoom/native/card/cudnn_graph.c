/* cuDNN's graph interface, as far as convolutions go: a framework describes one, and is offered ranked algorithms.
 *
 * No descriptor points to another. Each copies what it needs from those that it is given, so the convolution
 * travels from its tensors through the operation, the graph and the engine to the plan. */
#include "cudnn.h"

#include <stdlib.h>

/* cudnnBackendDescriptorType_t. The kinds between these are their parts, or operations that are fused with a convolution. */
enum { CONVOLUTION_FORWARD = 10, CONVOLUTION_BACKWARD_FILTER, CONVOLUTION_BACKWARD_DATA, GRAPH = 15, ARGUMENTS, TENSOR };

/* cudnnBackendAttributeName_t */
enum {
    DILATIONS = 102, FILTER_STRIDES,
    HEURISTIC_GRAPH = 201, HEURISTIC_RESULTS,
    CONFIGURATION_ENGINE = 300, CONFIGURATION_KNOBS = 302, CONFIGURATION_WORKSPACE,
    PLAN_CONFIGURATION = 401, PLAN_WORKSPACE,
    FORWARD_SETTINGS = 702, FORWARD_W, FORWARD_X, FORWARD_Y,
    DATA_SETTINGS = 708, DATA_W, DATA_DX, DATA_DY,
    FILTER_SETTINGS = 714, FILTER_DW, FILTER_X, FILTER_DY,
    GRAPH_OPERATIONS = 801, GRAPH_ENGINE_COUNT,
    TENSOR_TYPE = 901, TENSOR_SIZES, TENSOR_STRIDES,
    ENGINE_GRAPH = 1300, ENGINE_INDEX, ENGINE_KNOBS, ENGINE_NUMERICAL_NOTES, ENGINE_BEHAVIOUR_NOTES = 1305,
};
enum { NOTE_TENSOR_CORE = 0, NOTE_WINOGRAD = 5 };

struct descriptor {
    int kind;
    struct tensor tensor;
    struct convolution convolution;
    enum algorithm algorithm;
};

static __thread bool arguments_were_used;

static bool is_convolution(int kind) { return kind >= CONVOLUTION_FORWARD && kind <= CONVOLUTION_BACKWARD_DATA; }

EXPORT int cudnnBackendCreateDescriptor(int kind, struct descriptor **made)
{
    if (kind > TENSOR) { /* matrix products, norms and attention */
        unanswered("cuDNN graphs other than convolutions");
        return LACKS_SUPPORT;
    }
    if (!(*made = calloc(1, sizeof **made)))
        return NO_HOST_MEMORY;
    arguments_were_used &= kind != ARGUMENTS;
    (*made)->kind = kind;
    (*made)->convolution.direction = kind == CONVOLUTION_BACKWARD_DATA ? BACKWARD_DATA : kind == CONVOLUTION_BACKWARD_FILTER ? BACKWARD_FILTER : FORWARD;
    return SUCCESS;
}

EXPORT int cudnnBackendDestroyDescriptor(struct descriptor *descriptor) { free(descriptor); return SUCCESS; }

static bool any_above_one(const int64_t *values, int64_t count)
{
    while (count && values[count - 1] <= 1)
        count--;
    return count;
}

EXPORT int cudnnBackendSetAttribute(struct descriptor *descriptor, int name, int type UNUSED, int64_t count, const void *values)
{
    if (!descriptor || count < 0 || (count && !values))
        return BAD_PARAMETER;
    struct convolution *convolution = &descriptor->convolution;
    struct descriptor *const *given = values;
    switch (count ? name : 0) {
    case TENSOR_TYPE:
        descriptor->tensor.type = *(const int *)values;
        break;
    case TENSOR_SIZES: case TENSOR_STRIDES:
        if (count > MOST_RANK)
            return BAD_PARAMETER;
        descriptor->tensor.rank = (int)count;
        memcpy(name == TENSOR_SIZES ? descriptor->tensor.sizes : descriptor->tensor.strides, values, (size_t)count * sizeof(int64_t));
        break;
    case DILATIONS:
        convolution->is_dilated = any_above_one(values, count);
        break;
    case FILTER_STRIDES:
        convolution->is_strided = any_above_one(values, count);
        break;
    case FORWARD_SETTINGS: case DATA_SETTINGS: case FILTER_SETTINGS:
        convolution->is_dilated = (*given)->convolution.is_dilated;
        convolution->is_strided = (*given)->convolution.is_strided;
        break;
    case FORWARD_X: case DATA_DX: case FILTER_X:
        convolution->input = (*given)->tensor;
        break;
    case FORWARD_W: case DATA_W: case FILTER_DW:
        convolution->filter = (*given)->tensor;
        break;
    case FORWARD_Y: case DATA_DY: case FILTER_DY:
        convolution->output = (*given)->tensor;
        break;
    case GRAPH_OPERATIONS:
        for (int64_t i = 0; i < count; i++)
            if (is_convolution(given[i]->kind))
                *convolution = given[i]->convolution;
        break;
    case ENGINE_INDEX:
        if (*(const uint64_t *)values >= ALGORITHMS)
            return LACKS_SUPPORT;
        descriptor->algorithm = (enum algorithm) * (const int64_t *)values;
        break;
    case CONFIGURATION_ENGINE: case PLAN_CONFIGURATION:
        descriptor->algorithm = (*given)->algorithm;
        /* fall through */
    case HEURISTIC_GRAPH: case ENGINE_GRAPH:
        *convolution = (*given)->convolution;
    }
    return SUCCESS;
}

static bool is_whole(const struct convolution *convolution)
{
    const struct tensor *input = &convolution->input, *filter = &convolution->filter;
    return input->rank > 2 && filter->rank == input->rank && convolution->output.rank == input->rank && filter->sizes[1] > 0 &&
           input->sizes[1] >= filter->sizes[1];
}

EXPORT int cudnnBackendFinalize(const struct descriptor *descriptor)
{
    if (!descriptor || (is_convolution(descriptor->kind) && !is_whole(&descriptor->convolution)))
        return BAD_PARAMETER;
    if (descriptor->kind == GRAPH && !is_whole(&descriptor->convolution)) {
        unanswered("cuDNN graphs other than convolutions");
        return LACKS_SUPPORT;
    }
    if (descriptor->kind == GRAPH)
        __atomic_store_n(&card_file()->convolved, true, __ATOMIC_RELAXED);
    return SUCCESS;
}

static void hand_on(const struct descriptor *from, enum algorithm algorithm, struct descriptor *to)
{
    to->convolution = from->convolution;
    to->algorithm = algorithm;
}

/* With no room, a caller only asks how many values there are. */
EXPORT int cudnnBackendGetAttribute(const struct descriptor *descriptor, int name, int type UNUSED, int64_t room, int64_t *count, void *values)
{
    if (!descriptor)
        return BAD_PARAMETER;
    struct descriptor **wanted = values;
    enum algorithm ranked[ALGORITHMS];
    int64_t found = 1, number = 0;
    room = values ? room : 0;
    switch (name) {
    case HEURISTIC_RESULTS:
        if (!is_whole(&descriptor->convolution))
            return BAD_PARAMETER;
        found = algorithms_for(&descriptor->convolution, ranked);
        found = room && room < found ? room : found;
        for (int i = 0; room && i < found; i++)
            hand_on(descriptor, ranked[i], wanted[i]);
        break;
    case CONFIGURATION_ENGINE: case PLAN_CONFIGURATION:
        if (room)
            hand_on(descriptor, descriptor->algorithm, *wanted);
        break;
    case ENGINE_NUMERICAL_NOTES: /* by which a framework leaves out tensor cores when TF32 is forbidden */
        found = descriptor->algorithm != IMPLICIT_GEMM;
        if (room && found)
            *(int *)values = descriptor->algorithm == TENSOR_CORES ? NOTE_TENSOR_CORE : NOTE_WINOGRAD;
        break;
    case CONFIGURATION_KNOBS: case ENGINE_KNOBS: case ENGINE_BEHAVIOUR_NOTES:
        found = 0;
        break;
    case CONFIGURATION_WORKSPACE: case PLAN_WORKSPACE:
        number = (int64_t)algorithm_workspace(descriptor->algorithm, &descriptor->convolution);
        /* fall through */
    case ENGINE_INDEX: case GRAPH_ENGINE_COUNT:
        if (room)
            *(int64_t *)values = name == ENGINE_INDEX ? descriptor->algorithm : name == GRAPH_ENGINE_COUNT ? ALGORITHMS : number;
        break;
    default:
        unanswered("cudnnBackendGetAttribute");
        return LACKS_SUPPORT;
    }
    if (count)
        *count = found;
    return SUCCESS;
}

/* Plans that run again on the same arguments are being timed, and the winner's workspace is still to come. */
EXPORT int cudnnBackendExecute(void)
{
    bool is_timed = arguments_were_used;
    arguments_were_used = true;
    return is_timed ? cudnn_call_begins() : cudnn_call_ends();
}
