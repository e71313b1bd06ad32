/* CUDA's versions give one name to functions whose structures differ in size, and the card knows those of 12 and 13.
 *
 * A program with another runtime is ended as its kernels are loaded, before any of its work. An error would not do:
 * most frameworks would take it for a machine without a GPU, and go on without one. */
#include "card.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_KNOWN = 12, LAST_KNOWN = CUDA_VERSION / 1000, REFUSED = 125 };

/* A wheel's own copy has a name like libcudart-d0da41ae.so.11.0. */
static int unknown_version(struct dl_phdr_info *library, size_t size UNUSED, void *unused UNUSED)
{
    const char *name = basename(library->dlpi_name), *suffix = strstr(name, ".so.");
    if (strncmp(name, "libcudart", strlen("libcudart")) || !suffix)
        return 0;
    int version = atoi(suffix + strlen(".so."));
    return version < FIRST_KNOWN || version > LAST_KNOWN ? version : 0;
}

void refuse_other_runtimes(void)
{
    int version = dl_iterate_phdr(unknown_version, NULL);
    if (!version)
        return;
    char words[NAME_BYTES];
    snprintf(words, sizeof words, "CUDA %d (the job needs a build for CUDA %d or %d)", version, FIRST_KNOWN, LAST_KNOWN);
    note_unanswered(words);
    _exit(REFUSED);
}
