/* The guest: the probe's extension module, for what Python cannot do without disturbing the job. */
#pragma once
#define _GNU_SOURCE

#include "../tap/tap.h"
#include "cpython.h"

#include <stdatomic.h>
#include <stdbool.h>

extern struct tap *tap;

/* The collector's lists of objects: the young generation, then the two older ones. */
struct generation {
    uintptr_t next, previous;
    int threshold, count;
};
enum { GENERATIONS = 3 };
extern struct generation *generations;

/* Such an object lies just after its two links, whose low bits are flags. */
static inline uintptr_t link_of(PyObject *object) { return (uintptr_t)object - 2 * sizeof(uintptr_t); }
static inline PyObject *object_of(uintptr_t link) { return (PyObject *)(link + 2 * sizeof link); }
static inline uintptr_t next_link(uintptr_t link) { return *(uintptr_t *)link & ~(uintptr_t)3; }

void collector_suspend(void), collector_resume(void);
void collector_abandon(void); /* resumes without touching any object, as is needed just after a fork */
PyObject *collector_call_thoroughly(PyObject *callback);
int collector_hold(void);         /* keeps it from starting until the count that this returns is put back */
bool collector_has_remains(void); /* of a look, which the next few quiet calls must count */

static inline void reset_device_counts(void)
{
    for (struct device_counts *counts = tap->devices; counts < tap->devices + tap->device_count; counts++)
        counts->floor = counts->top = counts->live, counts->optimizer_top = counts->pass_top = 0;
}

/* For `callback(first, second)`; either argument may be null. With `many`, the one argument is a tuple of those. */
struct request {
    PyObject *callback, *first, *second, *const *many;
    ssize_t count;
    bool has_raised; /* the watched call that it follows */
};

/* Calls it unnoticed. Returns 1 if it was answered, and -1 if the job has an exception. */
int quiet_call(struct request);
bool quiet_is_busy(void), quiet_is_busy_elsewhere(void);

bool routine_answers(const struct request *); /* otherwise Python must, and these three come in turn */
void routine_hand_over(void), routine_before_python(const struct request *), routine_after_python(void);

/* A subinterpreter has a collector of its own, and no object may pass between it and the probe. */
static inline bool in_main_interpreter(void)
{
    return ((PyThreadState *)PyThreadState_Get())->interpreter == PyInterpreterState_Main();
}

int pending_add(int (*function)(void *)); /* as Py_AddPendingCall, and safe while the interpreter ends */

bool signals_hold(void); /* returns whether this is the thread that runs handlers, and so must release them */
void signals_release(void);
int signals_catch_up(void); /* runs the handlers that have waited; -1 if there is an exception */

/* Between these two, debuggers, profilers and torch.compile see nothing, sites are the job's, and signal
 * handlers wait. */
struct cover {
    PyObject *compiler;
    void *jobs_frame;
    bool holds_signals;
};
struct cover quiet_cover(void);
void quiet_uncover(struct cover cover);

/* A look in the middle of an operator would find the probe's own variables. If this is true, it follows later. */
bool around_defers_rise(void);
int run_rise_callback(void *unused);
void frames_offer_to_tap(void), watch_no_more(void), trace_no_more(void);
PyObject *frame_code(PyObject *frame);
void *frames_hide_probe(void); /* returns what the next one takes */
void frames_show_probe(void *hidden_before);

/* The module's functions; observe/probe/guest.pyi documents them. */
#define GUEST_FUNCTIONS(X)                                                                        \
    X(find_frames, METH_VARARGS) X(stacks, METH_NOARGS) X(local_name, METH_VARARGS)               \
    X(operands, METH_NOARGS)                                                                      \
    X(find_collector, METH_VARARGS) X(set_collector_count, METH_O) X(on_fault, METH_O)            \
    X(shield, METH_O) X(quietly, METH_VARARGS) X(thoroughly, METH_O) X(on_rise, METH_O)           \
    X(retire, METH_NOARGS) X(watch, METH_VARARGS) X(walk, METH_VARARGS) X(attributes, METH_O)     \
    X(find_main_thread, METH_O) X(guard_resize, METH_O) X(is_running, METH_O)                     \
    X(has_raised, METH_NOARGS) X(pace, METH_VARARGS) X(watch_like, METH_O) X(as_method, METH_O)  \
    X(around, METH_VARARGS) X(resume, METH_NOARGS) X(withdraw, METH_NOARGS)                       \
    X(trace_lines, METH_VARARGS) X(traced_lines, METH_NOARGS)                                     \
    X(know_hooks, METH_VARARGS) X(learn_routine, METH_NOARGS) X(follow_routine, METH_VARARGS)
#define DECLARE(name, flags) PyObject *guest_##name(PyObject *, PyObject *);
GUEST_FUNCTIONS(DECLARE)

#define UNUSED __attribute__((unused))
