/* Julia. Its launcher is given one more file to load, start.jl, which calls back here once it is safe to. */
#include "internal.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>

enum { FULL = 1, YOUNG = 2, MOST_ROOTS = 4096, MOST_FRAMES = 32, LEAST_FILLER = 128 << 20 };

/* As in julia.h: the low bits of `count` say how the roots that follow are stored. */
struct gc_frame {
    uintptr_t count;
    struct gc_frame *previous;
    void *roots[];
};
enum { INDIRECT = 1, COUNT_SHIFT = 2, TAG_BITS = 7, LEAST_OBJECT = 1 << 16 };

typedef void callback(int full);

static struct {
    void (*gc_collect)(int);
    struct gc_frame **(*get_pgcstack)(void);
    int8_t (*gc_is_in_finalizer)(void);
    void (*gc_set_cb_root_scanner)(callback *, int), (*gc_set_cb_post_gc)(callback *, int);
    int (*gc_mark_queue_obj)(void *, void *);
    void (*gc_disable_finalizers_internal)(void), (*gc_enable_finalizers_internal)(void);
    void *(*get_ptls_states)(void), *(*alloc_string)(size_t);
    int64_t (*gc_live_bytes)(void);
    int8_t (*gc_unsafe_enter)(void);
    void (*gc_unsafe_leave)(int8_t);
} jl;

static bool is_julias_thread(void) { return jl.get_pgcstack() != NULL; }
static bool in_finalizer(void) { return is_julias_thread() && jl.gc_is_in_finalizer(); }

/* By the exit every local variable is dead, however needed it was. So the stack's roots are noted at each
 * large allocation, and kept alive through the last collection. They are valid until any other one. */
static struct {
    uintptr_t count;
    struct gc_frame *previous;
    void *roots[MOST_ROOTS];
} noted;
static uint64_t collections, noted_at = UINT64_MAX;
static THREAD_LOCAL bool is_main;

/* Whether the script is over: the stack reaches the launcher without passing through any evaluation of code. */
static bool has_unwound(void)
{
    static void *frames[8 * MOST_FRAMES];
    Dl_info found;
    for (int frame = 0, depth = backtrace(frames, 8 * MOST_FRAMES); frame < depth; frame++) {
        const char *name = dladdr(frames[frame], &found) && found.dli_sname ? found.dli_sname : "";
        if (strstr(name, "toplevel_eval") || strstr(name, "jl_repl_entrypoint"))
            return !strstr(name, "toplevel_eval");
    }
    return false;
}

/* Printing the error that ended a job takes enough to start a collection, and the noted roots must outlive that. */
static bool unwound;

static void mark_noted(int full)
{
    (void)full;
    if (!unwound && tap_refusals && is_main && noted_at == collections && (unwound = has_unwound()))
        garbage_begin_last();
    for (size_t i = 0; unwound && i < noted.count >> COUNT_SHIFT; i++)
        jl.gc_mark_queue_obj(jl.get_ptls_states(), noted.roots[i]);
}

static void after_collection(int full)
{
    (void)full;
    noted_at += unwound;
    __atomic_add_fetch(&collections, 1, __ATOMIC_RELAXED);
    garbage_note_collection();
}

static void note_roots(void)
{
    size_t count = 0;
    for (struct gc_frame *frame = *jl.get_pgcstack(); frame; frame = frame->previous) {
        for (size_t i = 0; i < frame->count >> COUNT_SHIFT && count < MOST_ROOTS; i++) {
            void *root = frame->count & INDIRECT ? *(void **)frame->roots[i] : frame->roots[i];
            if ((uintptr_t)root >= LEAST_OBJECT && !((uintptr_t)root & TAG_BITS))
                noted.roots[count++] = root;
        }
    }
    noted.count = count << COUNT_SHIFT;
    noted_at = count < MOST_ROOTS ? collections : UINT64_MAX;
}

static void collect(bool full) { jl.gc_collect(full ? FULL : YOUNG); }

static void collect_at_exit(void)
{
    struct gc_frame **stack = jl.get_pgcstack();
    if (noted_at != collections)
        noted.count = 0;
    noted.previous = *stack;
    *stack = (struct gc_frame *)&noted;
    collect(true);
    *stack = noted.previous;
}

static THREAD_LOCAL enum julia_caller latest_caller = FROM_THE_RUNTIME;

static void walk(void) { latest_caller = is_julias_thread() && !in_finalizer() ? julia_walk() : FROM_THE_RUNTIME; }

/* A C library may hold the very lock that its finalizers need, so under one they are held back. A string that is
 * never touched then fills Julia's heap, so that it collects again, and runs them, as soon as it is back in charge. */
static void collect_under_a_library(bool full)
{
    jl.gc_disable_finalizers_internal();
    collect(full);
    jl.alloc_string((size_t)jl.gc_live_bytes() + LEAST_FILLER);
    jl.gc_enable_finalizers_internal();
}

/* CUDA.jl lets other threads collect while it calls the driver. This thread must take that back before it acts. */
static bool relieve(void)
{
    walk();
    enum julia_caller caller = latest_caller;
    if (caller == FROM_THE_RUNTIME)
        return false;
    int8_t state = jl.gc_unsafe_enter();
    pacer_run(caller == FROM_JULIA ? collect : collect_under_a_library, true);
    jl.gc_unsafe_leave(state);
    return caller == FROM_JULIA;
}

static void after_allocation(void)
{
    enum julia_caller caller = latest_caller;
    if (caller == FROM_THE_RUNTIME)
        return;
    int8_t state = jl.gc_unsafe_enter();
    if (pacer_is_due())
        pacer_run(caller == FROM_JULIA ? collect : collect_under_a_library, false);
    if (is_main && !unwound) {
        note_roots();
        garbage_answer(collect_at_exit);
    }
    jl.gc_unsafe_leave(state);
}

EXPORT void whyoom_julia_unknown(void) { note_notice("This version of Julia is not known to whyoom, so it is seen only from outside."); }

EXPORT void whyoom_julia_start(const char *version)
{
    static const struct runtime julia = {"Julia", in_finalizer, after_allocation, relieve, .has_pools = true};
    static const struct language language = {julia_stack, julia_describe, walk};
#define FIND(name) (jl.name = symbols_find("jl_" #name, NULL))
    if (!(FIND(gc_collect) && FIND(get_pgcstack) && FIND(gc_is_in_finalizer) && FIND(gc_set_cb_root_scanner) &&
          FIND(gc_set_cb_post_gc) && FIND(gc_mark_queue_obj) && FIND(gc_disable_finalizers_internal) &&
          FIND(gc_enable_finalizers_internal) && FIND(get_ptls_states) && FIND(alloc_string) &&
          FIND(gc_live_bytes) && FIND(gc_unsafe_enter) && FIND(gc_unsafe_leave)))
        return whyoom_julia_unknown();
    julia_stack_start();
    tap.language = &language;
    is_main = true;
    jl.gc_set_cb_post_gc(after_collection, true);
    jl.gc_set_cb_root_scanner(mark_noted, true);
    garbage_start(&julia, version);
}

EXPORT void whyoom_julia_exit(void)
{
    if (is_main && !in_finalizer())
        garbage_finish(collect_at_exit, noted_at == collections);
}

EXPORT int jl_load_repl(int count, char **arguments)
{
    int (*real)(int, char **) = symbols_find("jl_load_repl", jl_load_repl);
    const char *boot = getenv("WHYOOM_BOOT");
    char **more = calloc((size_t)count + 2, sizeof *more);
    bool wanted_here = boot && tap.active && more && count > 0;
    for (int i = 1; i < count; i++)
        wanted_here &= strncmp(arguments[i], "--output-", strlen("--output-")) != 0; /* it is precompiling */
    if (!wanted_here || asprintf(&more[1], "--load=%s/start.jl", boot) < 0 || access(strchr(more[1], '=') + 1, R_OK))
        return real(count, arguments);
    symbols_redirect_malloc = true;
    more[0] = arguments[0];
    memcpy(more + 2, arguments + 1, (size_t)(count - 1) * sizeof *more);
    return real(count + 1, more);
}
