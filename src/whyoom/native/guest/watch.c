/* Watches calls to a Python function without wrapping it.
 *
 * Only the function's C entry point changes. It stays the same object with the same code, so
 * tracebacks, warnings, pickles and torch.compile see what they always saw. A call that the
 * interpreter inlines (Python 3.11, plain arguments) passes unseen; calls through a type's slots,
 * from C, or with *args never do. */
#include "guest.h"

enum { MOST_WATCHES = 64 };

static struct watch {
    PyObject *function, *before, *after;
    vectorcallfunc entry;
    int outermost_only, calls_modules, notices_rises, running;
    bool is_over; /* it keeps its place, since a call may be under way */
} watches[MOST_WATCHES];
static int watch_count;
static __thread bool raised;
static __thread int depths[MOST_WATCHES];

static struct watch *watch_of(PyObject *function)
{
    for (struct watch *watch = watches; watch < watches + watch_count; watch++)
        if (watch->function == function || (function->type != &PyFunction_Type && watch->function->type == function->type))
            return watch;
    return NULL;
}

static PyObject *finish(const struct watch *watch, PyObject *first, PyObject *result)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    raised = !result;
    if (quiet_call((struct request){.callback = watch->after, .first = first, .second = result ? result : NONE, .has_raised = raised}) >= 0) {
        PyErr_Restore(type, error, traceback);
        return result;
    }
    Py_DecRef(result), Py_DecRef(type), Py_DecRef(error), Py_DecRef(traceback);
    return NULL;
}

/* Only the main thread can be called back after an allocation. Once passes have begun, they bring looks anyway. */
static bool has_risen_unnoticed(void) { return !tap->tick && tap->on_rise && tap_live(tap) >= tap->rise_bar; }

static PyObject *watched(PyObject *function, PyObject *const *arguments, size_t flagged_count, PyObject *keywords)
{
    struct watch *watch = watch_of(function);
    int *depth = &depths[watch - watches], seen = 0;
    ssize_t count = (ssize_t)(flagged_count << 1 >> 1) + (keywords ? PyTuple_Size(keywords) : 0);
    if (!(watch->outermost_only && *depth)) {
        struct request request = {.callback = watch->before, .many = count ? arguments : &function, .count = count};
        seen = watch->before == NONE ? 1 : quiet_call(request);
    }
    if (seen < 0)
        return NULL;
    ++*depth, watch->running++;
    uint64_t outer = watch->calls_modules ? tap->swap_module(count ? (uintptr_t)arguments[0] : 0) : 0;
    PyObject *result = watch->entry(function, arguments, flagged_count, keywords);
    if (watch->calls_modules)
        tap->swap_module(outer);
    --*depth, watch->running--;
    if (result && watch->notices_rises && has_risen_unnoticed() && run_rise_callback(NULL) < 0) {
        Py_DecRef(result);
        return NULL;
    }
    return seen && watch->after != NONE ? finish(watch, count ? arguments[0] : NONE, result) : result;
}

PyObject *guest_has_raised(PyObject *self UNUSED, PyObject *none UNUSED) { return PyBool_FromLong(raised); }

PyObject *guest_is_running(PyObject *self UNUSED, PyObject *function)
{
    const struct watch *watch = watch_of(function);
    return PyBool_FromLong(watch && watch->running);
}

static vectorcallfunc *entry_of(PyObject *function)
{
    return function->type->vectorcall_offset > 0 ? (void *)((char *)function + function->type->vectorcall_offset) : NULL;
}

PyObject *guest_watch_like(PyObject *self UNUSED, PyObject *function)
{
    const struct watch *watch = function->type == &PyFunction_Type ? NULL : watch_of(function);
    if (watch && *entry_of(function) == watch->entry)
        *entry_of(function) = watched;
    return PyBool_FromLong(watch != NULL);
}

PyObject *guest_as_method(PyObject *self UNUSED, PyObject *callable) { return PyInstanceMethod_New(callable); }

static void set_entry(PyObject *function, vectorcallfunc entry)
{
    if (PyFunction_SetVectorcall && function->type == &PyFunction_Type)
        PyFunction_SetVectorcall(function, entry);
    else
        *entry_of(function) = entry;
}

void watch_no_more(void)
{
    for (struct watch *watch = watches; watch < watches + watch_count; watch++) {
        PyObject *before = watch->before, *after = watch->after;
        if (*entry_of(watch->function) == watched)
            set_entry(watch->function, watch->entry);
        watch->before = kept(NONE), watch->after = kept(NONE), watch->is_over = true;
        Py_DecRef(before), Py_DecRef(after);
    }
}

PyObject *guest_watch(PyObject *self UNUSED, PyObject *arguments)
{
    struct watch watch = {0};
    if (!PyArg_ParseTuple(arguments, "OOOp|pp", &watch.function, &watch.before, &watch.after, &watch.outermost_only,
                          &watch.calls_modules, &watch.notices_rises))
        return NULL;
    vectorcallfunc *entry = entry_of(watch.function);
    struct watch *earlier = watch_of(watch.function);
    earlier = earlier && earlier->is_over ? earlier : NULL;
    if ((watch_count == MOST_WATCHES && !earlier) || !entry || !*entry || *entry == watched)
        return PyErr_Format(PyExc_RuntimeError, "cannot watch %R", watch.function);
    watch.entry = *entry;
    Py_IncRef(watch.function), Py_IncRef(watch.before), Py_IncRef(watch.after);
    struct watch *place = earlier ? earlier : &watches[watch_count++], old = *place;
    watch.running = old.running;
    *place = watch;
    set_entry(watch.function, watched);
    Py_DecRef(old.function), Py_DecRef(old.before), Py_DecRef(old.after);
    return kept(NONE);
}
