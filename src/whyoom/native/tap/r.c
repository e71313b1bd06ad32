/* R, through the hooks that it offers a front end. It collects only where R itself might have. */
#include "internal.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

typedef void *SEXP;

static struct {
    void (*setup_Rmainloop)(void), (*run_Rmainloop)(void), (*R_gc)(void), (*Rf_unprotect)(int);
    SEXP (*Rf_protect)(SEXP), (*R_MakeExternalPtr)(void *, SEXP, SEXP), (*R_ParseEvalString)(const char *, SEXP);
    SEXP (*Rf_asChar)(SEXP), *R_NilValue, *R_BaseEnv;
    const char *(*R_CHAR)(SEXP);
    void (**R_PolledEvents)(void), (**ptr_R_ResetConsole)(void), (**ptr_R_CleanUp)(int, int, int);
    int *R_Interactive;
} r;

static void (*next_poll)(void), (*next_reset)(void), (*next_clean_up)(int, int, int);
static THREAD_LOCAL bool finalizing, collecting;
static bool watching;
static uint64_t allocations, owners, owned_bytes, live_at_last_owner;

static bool in_finalizer(void) { return finalizing || collecting; }
/* A finalizer that ends with its free seems to be R itself, which is why `finalizing` comes first. */
static uintptr_t code_start, code_end;
static bool frees_its_own(void *caller) { return !finalizing && (uintptr_t)caller - code_start < code_end - code_start; }

static void after_allocation(void) { allocations++; }

INTERPOSE(run_finalizer, "R_RunWeakRefFinalizer", void, SEXP reference)
{
    finalizing = true;
    real_run_finalizer()(reference);
    finalizing = false;
}

static void collect(bool full)
{
    collecting = true;
    full ? r.R_gc() : (void)r.R_ParseEvalString(".Internal(gc(FALSE, FALSE, FALSE))", *r.R_BaseEnv);
    collecting = false;
}

static void collect_fully(void) { collect(true); }

static void at_safe_point(void);

/* An object that takes no new block has its buffer from a pool, and counts as much as those that did. */
static void note_owner(void)
{
    uint64_t live = tap.large + tap.device_live;
    if (allocations && live > live_at_last_owner)
        owners++, owned_bytes += live - live_at_last_owner;
    else if (!allocations && owners && tap.device_live)
        pacer_note_reuse(owned_bytes / owners);
    allocations = 0, live_at_last_owner = live;
}

INTERPOSE(register_finalizer, "R_RegisterCFinalizerEx", void, SEXP object, void (*finalizer)(SEXP), int on_exit)
{
    real_register_finalizer()(object, finalizer, on_exit);
    if (!runtime || !r.R_gc || in_finalizer())
        return;
    r.Rf_protect(object);
    note_owner();
    at_safe_point();
    r.Rf_unprotect(1);
}

static void was_collected(SEXP watch)
{
    (void)watch;
    watching = false;
    garbage_note_collection();
}

static void at_safe_point(void)
{
    garbage_answer(collect_fully);
    if (pacer_is_due()) {
        pacer_run(collect, false);
        live_at_last_owner = tap.large + tap.device_live;
    }
    if (!watching) { /* R announces no collection, so an object is left for the next one to find */
        watching = true;
        real_register_finalizer()(r.Rf_protect(r.R_MakeExternalPtr(NULL, *r.R_NilValue, *r.R_NilValue)), was_collected, false);
        r.Rf_unprotect(1);
    }
}

static void on_poll(void)
{
    if (next_poll)
        next_poll();
    if (pacer_on && !in_finalizer())
        at_safe_point();
}

/* An error that nothing caught comes by here before it unwinds, with the failing call's variables alive. */
static void reset_console(void)
{
    if (tap_refusals && !*r.R_Interactive && !in_finalizer())
        garbage_finish(collect_fully, true);
    next_reset();
}

static void clean_up(int save, int status, int run_last)
{
    if (!in_finalizer())
        garbage_finish(collect_fully, false);
    next_clean_up(save, status, run_last);
}

/* The path of the script, or an empty string. Rscript passes a space as `~+~`. */
#define SCRIPT "gsub('~+~', ' ', substring(c(commandArgs()[startsWith(commandArgs(), '--file=')], '')[1], 8), fixed = TRUE)"

static const char *evaluate(const char *code) { return r.R_CHAR(r.Rf_asChar(r.R_ParseEvalString(code, *r.R_BaseEnv))); }

INTERPOSE(main_loop, "Rf_mainloop", void, void)
{
    static const struct runtime language = {"R", in_finalizer, after_allocation, .frees_its_own = frees_its_own};
    struct link_map *library;
    Dl_info found;
#define FIND(name) (r.name = symbols_in(RTLD_NEXT, #name))
    if (!(tap.active && FIND(setup_Rmainloop) && FIND(run_Rmainloop) && FIND(Rf_unprotect) && FIND(Rf_protect) &&
          FIND(R_MakeExternalPtr) && FIND(R_ParseEvalString) && FIND(Rf_asChar) && FIND(R_NilValue) && FIND(R_BaseEnv) && FIND(R_CHAR) &&
          FIND(R_PolledEvents) && FIND(ptr_R_ResetConsole) && FIND(ptr_R_CleanUp) && FIND(R_Interactive) && FIND(R_gc))) {
        note_notice("This version of R is not known to whyoom, so it is seen only from outside.");
        return real_main_loop()();
    }
    if (dladdr1((void *)r.R_gc, &found, (void **)&library, RTLD_DL_LINKMAP)) /* its code lies before its dynamic section */
        code_start = library->l_addr, code_end = (uintptr_t)library->l_ld;
    r.setup_Rmainloop();
    char version[16];
    snprintf(version, sizeof version, "%s", evaluate("paste0(R.version$major, '.', R.version$minor)"));
    garbage_start(&language, version);
    r_stack_start(version, evaluate(SCRIPT));
    next_poll = *r.R_PolledEvents, *r.R_PolledEvents = on_poll;
    next_reset = *r.ptr_R_ResetConsole, *r.ptr_R_ResetConsole = reset_console;
    next_clean_up = *r.ptr_R_CleanUp, *r.ptr_R_CleanUp = clean_up;
    r.run_Rmainloop();
}
