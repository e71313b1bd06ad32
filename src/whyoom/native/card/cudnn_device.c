/* Describes the card to the job's own cuDNN, which from 9.8 on can plan for one that is absent. */
#include "cudnn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { FIRST_DEVICELESS = 90800, MOST_JSON = 1024 };

struct backend real_cudnn;
void *cudnn_device;

/* libcudnn.so.9 only passes each call on by name, which would lead back to the card. */
static bool find_the_real_calls(void)
{
    static const char name[] = "libcudnn_graph.so.9";
    void *front = dlopen("libcudnn.so.9", RTLD_LAZY | RTLD_NOLOAD);
    size_t (*version)(void) = front ? dlvsym(front, "cudnnGetVersion", "libcudnn.so.9") : NULL;
    void *library = version && version() >= FIRST_DEVICELESS ? dlopen(name, RTLD_LAZY) : NULL;
    if (!library)
        return false;
    real_cudnn = (struct backend){
        dlvsym(library, "cudnnBackendCreateDescriptor", name), dlvsym(library, "cudnnBackendDestroyDescriptor", name),
        dlvsym(library, "cudnnBackendSetAttribute", name),     dlvsym(library, "cudnnBackendGetAttribute", name),
        dlvsym(library, "cudnnBackendFinalize", name),
    };
    return real_cudnn.create && real_cudnn.destroy && real_cudnn.set && real_cudnn.get && real_cudnn.finalize;
}

/* The fields are those that cuDNN writes of a real card. Each number is an attribute's in cudaDeviceAttr. */
static int write_json(char *text)
{
    static const struct field {
        const char *name;
        int attribute;
    } fields[] = {
        {"maxThreadsPerBlock", 1},  {"maxSharedMemoryPerBlock", 8}, {"warpSize", 10},          {"regsPerBlock", 12},
        {"smClockRateKHz", 13},     {"multiProcessorCount", 16},    {"memClockRateKHz", 36},   {"l2CacheSize", 38},
        {"maxThreadsPerSM", 39},    {"maxRegistersPerSM", 82},      {"supportCoopLaunch", 95}, {"maxSharedMemoryPerBlockOptin", 97},
        {"maxCtasPerSM", 106},      {"reservedSharedMemoryPerBlock", 111}, {"memoryBusWidth", 37},
    };
    const struct card_file *card = card_file();
    int length = snprintf(text, MOST_JSON,
                          "{\"deviceVer\":%u,\"totalGlobalMem\":%lu,\"driverVer\":%d,\"deviceName\":\"virtual\",\"cudaDeviceId\":0,"
                          "\"pciDeviceId\":0,\"isTccDriver\":0,\"oversizedSharedMemoryPerBlock\":0,"
                          "\"maxBlockSize\":[1024,1024,64],\"maxGridSize\":[2147483647,65535,65535]",
                          card->major * 100 + card->minor * 10, card->total, CUDA_VERSION);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        int value;
        device_attribute(0, fields[i].attribute, &value);
        length += snprintf(text + length, (size_t)(MOST_JSON - length), ",\"%s\":%d", fields[i].name, value);
    }
    return length + snprintf(text + length, (size_t)(MOST_JSON - length), "}");
}

static void describe(void)
{
    char text[MOST_JSON];
    void *made;
    if (!find_the_real_calls() || real_cudnn.create(DEVICE_PROPERTIES, &made))
        return;
    if (real_cudnn.set(made, DEVICE_JSON, OF_CHAR, write_json(text), text) || real_cudnn.finalize(made))
        real_cudnn.destroy(made);
    else
        cudnn_device = made;
}

bool cudnn_can_be_asked(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, describe);
    return cudnn_device;
}
