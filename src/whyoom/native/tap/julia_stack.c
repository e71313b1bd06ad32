/* Julia's stack: who is calling, and from which lines.
 *
 * Only code that was compiled in this process gets lines, which includes all of a script's. To look up a precompiled
 * library's would load its debugging information, at a cost in the job's own memory. */
#include "internal.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_FRAMES = 96, MOST_LINES = 32, ADDRESSES = 1 << 14, MOST_PROBES = 32, PLACES = 1 << 13 };
enum code { UNKNOWN, OF_THE_TAP, OF_A_LIBRARY, OF_THE_RUNTIME, OF_THE_COMPILER, PRECOMPILED, COMPILED_HERE };

/* jl_frame_t */
struct julia_place {
    char *function, *file;
    int line;
    void *instance;
    int is_from_c, is_inlined;
};

static struct {
    int (*getFunctionInfo)(struct julia_place **innermost_first, uintptr_t address, int skip_c, int without_inlined);
    const char *volatile *filename; /* of the top-level statement in progress */
    volatile int *lineno;
} jl;

/* The compiler allocates while it holds the lock that a look-up needs, so these tables have none of their own. */
static struct address {
    _Atomic uintptr_t value;
    _Atomic enum code code;
    _Atomic bool is_taken, is_looked_up;
    uint16_t first_place, place_count;
} addresses[ADDRESSES];
static struct julia_place places[PLACES];
static _Atomic uint64_t place_count;

static THREAD_LOCAL uint16_t lines[MOST_LINES]; /* of the latest walk, as indices of places */
static THREAD_LOCAL int line_count;
static THREAD_LOCAL bool is_main, has_walked;

static enum code code_at(void *address)
{
    Dl_info own, found;
    if (!dladdr(address, &found))
        return COMPILED_HERE;
    if (strstr(found.dli_fname, "/compiled/") || strstr(found.dli_fname, "/sys."))
        return PRECOMPILED;
    if (strstr(found.dli_fname, "/libjulia-codegen") || strstr(found.dli_fname, "/libLLVM"))
        return OF_THE_COMPILER;
    if (strstr(found.dli_fname, "/libjulia"))
        return OF_THE_RUNTIME;
    return dladdr(&jl, &own) && own.dli_fbase == found.dli_fbase ? OF_THE_TAP : OF_A_LIBRARY;
}

/* Null if the table has no room for it. */
static struct address *entry_for(void *value)
{
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        struct address *entry = &addresses[(mix((uintptr_t)value) + probe) % ADDRESSES];
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&entry->value, &found, (uintptr_t)value) || found == (uintptr_t)value) {
            if (entry->code == UNKNOWN)
                entry->code = code_at(value);
            return entry;
        }
    }
    return NULL;
}

/* Base's files have no folder, and are never the user's. */
static void look_up(struct address *entry)
{
    struct julia_place *found = NULL;
    int count = jl.getFunctionInfo(&found, entry->value - 1, true, false);
    uint64_t first = atomic_fetch_add(&place_count, (uint64_t)count);
    entry->first_place = (uint16_t)first;
    for (int i = 0; i < count; i++) {
        if (first + (uint64_t)count <= PLACES && found[i].file && found[i].file[0] == '/') {
            places[first + entry->place_count++] = found[i];
        } else {
            free(found[i].file);
            free(found[i].function);
        }
    }
    free(found);
    entry->is_looked_up = true;
}

static void note_lines(struct address *entry)
{
    if (!atomic_exchange(&entry->is_taken, true))
        look_up(entry);
    for (int i = 0; entry->is_looked_up && i < entry->place_count && line_count < MOST_LINES; i++)
        lines[line_count++] = (uint16_t)(entry->first_place + i);
}

enum julia_caller julia_walk(void)
{
    void *frames[MOST_FRAMES];
    enum julia_caller caller = FROM_JULIA;
    bool has_reached_julia = false;
    line_count = 0;
    has_walked = false;
    for (int frame = 0, depth = backtrace(frames, MOST_FRAMES); frame < depth; frame++) {
        struct address *entry = entry_for(frames[frame]);
        enum code code = entry ? entry->code : code_at(frames[frame]);
        if (code == OF_THE_COMPILER)
            return has_reached_julia ? caller : FROM_THE_RUNTIME;
        if (code == OF_THE_RUNTIME && !has_reached_julia)
            caller = FROM_THE_RUNTIME;
        if (code == OF_A_LIBRARY && !has_reached_julia && caller == FROM_JULIA)
            caller = FROM_A_LIBRARY;
        if (code == COMPILED_HERE && entry && jl.getFunctionInfo)
            note_lines(entry);
        has_reached_julia |= code == PRECOMPILED || code == COMPILED_HERE;
    }
    has_walked = true;
    return has_reached_julia ? caller : FROM_THE_RUNTIME;
}

/* A frame's offset is 0 for one of the places. Otherwise it is the line of a top-level statement, which is interpreted. */
int julia_stack(struct frame *innermost_first, int most)
{
    int depth = 0;
    for (; has_walked && depth < line_count && depth < most; depth++)
        innermost_first[depth] = (struct frame){.code = &places[lines[depth]]};
    const char *file = has_walked && is_main && jl.filename && jl.lineno ? *jl.filename : NULL;
    if (file && file[0] == '/' && *jl.lineno > 0 && depth < most)
        innermost_first[depth++] = (struct frame){.code = file, .offset = *jl.lineno};
    has_walked = false;
    return depth;
}

void julia_describe(const struct frame *frame, struct place *place)
{
    struct julia_place statement = {.file = (char *)frame->code, .line = frame->offset};
    const struct julia_place *found = frame->offset ? &statement : frame->code;
    snprintf(place->file, TEXT_MAX, "%s", found->file);
    snprintf(place->function, TEXT_MAX, "%s", found->function ? found->function : "");
    place->line = found->line;
}

void julia_stack_start(void)
{
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library */
    jl.getFunctionInfo = symbols_find("jl_getFunctionInfo", NULL);
    jl.filename = symbols_find("jl_filename", NULL);
    jl.lineno = symbols_find("jl_lineno", NULL);
    is_main = true;
}
