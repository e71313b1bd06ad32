/* Which algorithms cuDNN is likely to offer for a convolution, and the workspace of each. docs/figures.md has the evidence.
 *
 * Its heuristics are not published, so these rules are the usual outcome and no more. */
#include "cudnn.h"

#include <stdlib.h>

enum {
    LEAST_TENSOR_CORE_CHANNELS = 8, /* an image's three would leave most of a tile empty */
    VECTOR_BYTES = 16,              /* tensor cores read channels in whole vectors: four of TF32, or eight of half */
    LEAST_WINOGRAD_CHANNELS = 64,   /* with fewer, the transforms cost more than the products save */
    WINOGRAD_BEATS_TF32_AT = 256,   /* channels, on cards whose TF32 is hardly faster than their float32 */
    TILE_SIDE = 4,                  /* Winograd turns 4 by 4 results of a 3 by 3 filter */
    TRANSFORMED_TILE = 6 * 6,       /* into this many products */
};

static uint64_t size_at(const struct tensor *tensor, int dimension) { return (uint64_t)tensor->sizes[dimension]; }

static uint64_t positions(const struct tensor *tensor)
{
    uint64_t product = 1;
    for (int dimension = 2; dimension < tensor->rank; dimension++)
        product *= size_at(tensor, dimension);
    return product;
}

static bool is_channels_last(const struct convolution *convolution) { return convolution->input.strides[1] == 1; }
static bool is_grouped(const struct convolution *convolution) { return convolution->filter.sizes[1] != convolution->input.sizes[1]; }

static bool has_tensor_cores(int type) { return type == HALF ? card_file()->major >= 7 : type != DOUBLE && card_file()->major >= 8; }

/* Only the data centre's chips, such as the A100, H100 and B200, run TF32 many times faster than float32. */
static bool has_fast_tf32(void) { return card_file()->major >= 8 && card_file()->major <= 10 && !card_file()->minor; }

static bool suits_tensor_cores(const struct convolution *convolution)
{
    bool is_a_plain_product = positions(&convolution->filter) == 1;
    return has_tensor_cores(convolution->input.type) && convolution->filter.sizes[1] >= LEAST_TENSOR_CORE_CHANNELS &&
           !is_a_plain_product && !is_grouped(convolution);
}

/* The other two directions have a fused form, which transforms only the filter. */
static bool suits_winograd(const struct convolution *convolution, int64_t least_channels)
{
    const struct tensor *filter = &convolution->filter;
    return convolution->direction == BACKWARD_FILTER && filter->type == FLOAT && filter->rank == 4 && filter->sizes[2] == 3 &&
           filter->sizes[3] == 3 && filter->sizes[0] >= least_channels && filter->sizes[1] >= least_channels &&
           !convolution->is_strided && !convolution->is_dilated && !is_grouped(convolution) && !is_channels_last(convolution);
}

static bool is_allowed(enum algorithm algorithm, const struct convolution *convolution)
{
    const char *most_mebibytes = getenv("CUDNN_CONV_WSCAP_DBG");
    return !most_mebibytes || !*most_mebibytes || algorithm_workspace(algorithm, convolution) <= strtoull(most_mebibytes, NULL, 10) << 20;
}

int algorithms_for(const struct convolution *convolution, enum algorithm *ranked)
{
    bool winograd_leads = !has_fast_tf32() && suits_winograd(convolution, WINOGRAD_BEATS_TF32_AT);
    int count = 0;
    if (winograd_leads && is_allowed(WINOGRAD, convolution))
        ranked[count++] = WINOGRAD;
    if (suits_tensor_cores(convolution) && is_allowed(TENSOR_CORES, convolution))
        ranked[count++] = TENSOR_CORES;
    if (!winograd_leads && suits_winograd(convolution, LEAST_WINOGRAD_CHANNELS) && is_allowed(WINOGRAD, convolution))
        ranked[count++] = WINOGRAD;
    ranked[count++] = IMPLICIT_GEMM;
    return count;
}

static uint64_t transposed_bytes(const struct tensor *tensor)
{
    return size_at(tensor, 0) * positions(tensor) * rounded_up(size_at(tensor, 1) * element_bytes(tensor->type), VECTOR_BYTES);
}

uint64_t algorithm_workspace(enum algorithm algorithm, const struct convolution *convolution)
{
    const struct tensor *input = &convolution->input, *output = &convolution->output;
    /* Tensor cores work on channels last, so any other layout is copied on its way in and out. */
    if (algorithm == TENSOR_CORES && !is_channels_last(convolution))
        return transposed_bytes(input) + transposed_bytes(&convolution->filter) + transposed_bytes(output);
    if (algorithm != WINOGRAD)
        return 0;
    uint64_t area = rounded_up(size_at(output, 2), TILE_SIDE) * rounded_up(size_at(output, 3), TILE_SIDE);
    uint64_t tiles = size_at(output, 0) * area / (TILE_SIDE * TILE_SIDE), in = size_at(input, 1), out = size_at(output, 1);
    return TRANSFORMED_TILE * (tiles * (in + out) + in * out) * element_bytes(input->type);
}
