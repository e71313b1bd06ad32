/* The driver's functions by name. A framework asks for all that it might ever need, so asking always
 * succeeds; a function that the card lacks fails only when it is called, and then under its own name. */
#include "card.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define STAND_INS(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07)
enum { MOST_LACKING = 64 };

static char lacking[MOST_LACKING][NAME_BYTES];

#define DEFINE(octal) static int stand_in_##octal(void) { return unanswered(lacking[octal]); }
#define LIST(octal) stand_in_##octal,
STAND_INS(DEFINE)
static int (*const stand_ins[MOST_LACKING])(void) = {STAND_INS(LIST)};

static int nameless(void) { return unanswered("a function of the driver"); }

static void *stand_in_for(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int index = 0;
    pthread_mutex_lock(&lock);
    while (index < MOST_LACKING && *lacking[index] && strcmp(lacking[index], name))
        index++;
    if (index < MOST_LACKING && !*lacking[index])
        snprintf(lacking[index], NAME_BYTES, "%s", name);
    pthread_mutex_unlock(&lock);
    return index < MOST_LACKING ? stand_ins[index] : nameless;
}

/* The tap asks this of every dlsym for a name of CUDA's, since a look-up in the real runtime would pass the card by. */
EXPORT void *whyoom_card_function(void *library, const char *name, void *(*look_up)(void *, const char *))
{
    refuse_other_runtimes();
    void *card = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), *own = look_up(card, name);
    bool is_the_drivers = library == card && name[2] >= 'A' && name[2] <= 'Z';
    dlerror();
    return own ? own : is_the_drivers ? stand_in_for(name) : NULL;
}

EXPORT int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version UNUSED, uint64_t flags UNUSED, int *status)
{
    char revised[NAME_BYTES];
    void *card = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    snprintf(revised, sizeof revised, "%s_v2", name);
    bool is_revised = !strcmp(name, "cuMemGetAddressRange") || !strcmp(name, "cuMemAlloc") || !strcmp(name, "cuMemFree") ||
                      !strcmp(name, "cuMemGetInfo") || !strcmp(name, "cuDeviceGetUuid") || !strcmp(name, "cuDeviceTotalMem");
    if (!(*function = dlsym(card, is_revised ? revised : name)))
        *function = stand_in_for(name);
    dlerror();
    if (status)
        *status = SUCCESS;
    return SUCCESS;
}

EXPORT int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *status)
{
    return cudaGetDriverEntryPointByVersion(name, function, CUDA_VERSION, flags, status);
}
