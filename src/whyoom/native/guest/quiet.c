/* Runs the probe's Python so that the job cannot tell: unseen by the collector, by debuggers and
 * by torch.compile, and with none of its faults reaching the job. */
#include "guest.h"

#include <pthread.h>

static PyObject *fault_handler, *compiler_switch, *rise_callback;
static bool busy, is_catching_up, retired;
static pthread_t busy_thread;

/* Leaves the exception set only if it is the job's own, as one that another thread has sent to this one. */
static void sort_out_exception(void)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *jobs_own = fault_handler ? PyObject_CallFunctionObjArgs(fault_handler, error, traceback ? traceback : NONE, NULL) : NULL;
    if (jobs_own && PyObject_IsTrue(jobs_own)) {
        PyErr_Restore(type, error, traceback);
    } else {
        PyErr_Clear();
        Py_DecRef(type), Py_DecRef(error), Py_DecRef(traceback);
        retired = true;
    }
    Py_DecRef(jobs_own);
}

static void call(const struct request *request)
{
    PyObject *tuple = request->many ? PyTuple_New(request->count) : NULL;
    for (ssize_t i = 0; tuple && i < request->count; i++)
        PyTuple_SetItem(tuple, i, kept(request->many[i]));
    if (!PyErr_Occurred())
        Py_DecRef(PyObject_CallFunctionObjArgs(request->callback, tuple ? tuple : request->first, request->second, NULL));
    Py_DecRef(tuple);
}

static void answer(const struct request *request)
{
    routine_hand_over();
    if (!PyErr_Occurred() && request->callback != NONE) {
        routine_before_python(request);
        call(request);
        routine_after_python();
    }
    if (PyErr_Occurred())
        sort_out_exception();
}

struct cover quiet_cover(void)
{
    struct cover cover = {.jobs_frame = frames_hide_probe(), .holds_signals = signals_hold()};
    if (PyThreadState_EnterTracing)
        PyThreadState_EnterTracing(PyThreadState_Get());
    cover.compiler = compiler_switch ? PyObject_CallFunctionObjArgs(compiler_switch, NONE, NULL) : NULL;
    PyErr_Clear();
    return cover;
}

void quiet_uncover(struct cover cover)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (cover.compiler && cover.compiler != NONE)
        Py_DecRef(PyObject_CallFunctionObjArgs(compiler_switch, cover.compiler, NULL));
    Py_DecRef(cover.compiler);
    if (PyThreadState_LeaveTracing)
        PyThreadState_LeaveTracing(PyThreadState_Get());
    frames_show_probe(cover.jobs_frame);
    if (cover.holds_signals)
        signals_release();
    PyErr_Restore(type, error, traceback);
}

int quiet_call(struct request request)
{
    if (busy || retired || !generations || !in_main_interpreter())
        return 0;
    busy = true, busy_thread = pthread_self();
    if (routine_answers(&request)) {
        busy = false;
        return 1;
    }
    collector_suspend();
    struct cover cover = quiet_cover();
    answer(&request);
    quiet_uncover(cover);
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    collector_resume();
    PyErr_Restore(type, error, traceback);
    /* Still as busy, so that the probe's own allocations do not call for another look. */
    is_catching_up = true;
    bool has_raised = cover.holds_signals ? signals_catch_up() < 0 : type != NULL;
    busy = is_catching_up = false;
    return has_raised ? -1 : 1;
}

bool quiet_is_busy(void) { return busy; }

/* A handler may wait for another thread, which must then not be waiting for the probe. */
bool quiet_is_busy_elsewhere(void) { return busy && !is_catching_up && !pthread_equal(busy_thread, pthread_self()); }

PyObject *guest_quietly(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject *callback, *argument = NULL;
    if (!PyArg_ParseTuple(arguments, "O|O", &callback, &argument))
        return NULL;
    return quiet_call((struct request){.callback = callback, .first = argument}) < 0 ? NULL : kept(NONE);
}

PyObject *guest_thoroughly(PyObject *self UNUSED, PyObject *callback)
{
    return busy ? collector_call_thoroughly(callback) : PyErr_Format(PyExc_RuntimeError, "not in a quiet call");
}

static void in_child(void)
{
    if (busy && !pthread_equal(busy_thread, pthread_self())) {
        collector_abandon();
        busy = is_catching_up = false;
    }
}

static PyObject *store(PyObject **place, PyObject *callback)
{
    PyObject *before = *place;
    *place = callback ? kept(callback) : NULL;
    Py_DecRef(before);
    return kept(NONE);
}

PyObject *guest_on_fault(PyObject *self UNUSED, PyObject *callback)
{
    static bool follows_forks;
    if (!follows_forks)
        follows_forks = !pthread_atfork(NULL, NULL, in_child);
    return store(&fault_handler, callback);
}

PyObject *guest_shield(PyObject *self UNUSED, PyObject *callback) { return store(&compiler_switch, callback); }

int run_rise_callback(void *unused UNUSED)
{
    if (!rise_callback || around_defers_rise())
        return 0;
    int outcome = quiet_call((struct request){.callback = rise_callback});
    if (!outcome && !retired) { /* the probe was busy, so ask again soon */
        tap->rise_bar = tap_live(tap) + (1 << 20);
        tap->device_rise_bar = tap->device_live + (1 << 20);
    }
    return outcome < 0 ? -1 : 0;
}

/* This runs inside malloc, so it only asks the interpreter to call back between two instructions. */
static void request_rise_callback(void)
{
    if (Py_IsInitialized())
        pending_add(run_rise_callback);
}

PyObject *guest_on_rise(PyObject *self UNUSED, PyObject *callback)
{
    tap->on_rise = request_rise_callback;
    return store(&rise_callback, callback);
}

PyObject *guest_retire(PyObject *self UNUSED, PyObject *none UNUSED)
{
    retired = true;
    tap->on_rise = NULL;
    tap->language = NULL;
    return kept(NONE);
}

PyObject *guest_resume(PyObject *self UNUSED, PyObject *none UNUSED)
{
    retired = false;
    frames_offer_to_tap();
    return kept(NONE);
}

PyObject *guest_withdraw(PyObject *self UNUSED, PyObject *none UNUSED)
{
    watch_no_more();
    trace_no_more();
    tap->on_rise = NULL;
    Py_DecRef(store(&rise_callback, NULL));
    return store(&fault_handler, NULL);
}
