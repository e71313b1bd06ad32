/* Runs the probe's Python so that the job cannot tell.
 *
 * The collector runs when its count of new containers passes a threshold. The probe's own would
 * bring collections forward, and so cure the very garbage that it should report. Restoring the
 * count is not enough: a container taken from a free list is not counted, so the probe must also
 * leave each free list as full as it found it. */
#include "guest.h"

#include <pthread.h>

struct generation *generations;

/* So far below any threshold that no collection starts, without touching gc.isenabled(). */
#define SUSPENDED (-(1 << 30))

/* The free lists: dictionaries, lists, and tuples of each length. A hook on every step needs
 * only a few of the first kinds; a look may need all there are. */
enum { DICTIONARIES, LISTS, TUPLES, KINDS = TUPLES + 20, LONGEST_FREE_LIST = 2048 };
struct reach {
    int kinds, depth;
};
static const struct reach brief = {TUPLES + 4, 4}, thorough = {KINDS, LONGEST_FREE_LIST};

static PyObject *taken[LONGEST_FREE_LIST];

static PyObject *container(int kind) { return kind == DICTIONARIES ? PyDict_New() : kind == LISTS ? PyList_New(0) : PyTuple_New(kind - LISTS); }

static void destroy(PyObject *empty)
{
    PyObject_GC_UnTrack(empty);
    PyObject_GC_Del(empty);
}

/* Empties a free list into `taken`. It is empty when an allocation is counted. */
static int drain(int kind, int most)
{
    int count = 0;
    while (count < most) {
        int before = generations->count;
        PyObject *object = container(kind);
        if (!object) {
            PyErr_Clear();
            break;
        }
        if (generations->count != before) {
            destroy(object);
            break;
        }
        taken[count++] = object;
    }
    return count;
}

static void measure_free_lists(int *lengths, struct reach reach)
{
    for (int kind = 0; kind < reach.kinds; kind++)
        for (int left = lengths[kind] = drain(kind, reach.depth); left--;)
            Py_DecRef(taken[left]);
}

static void restore_free_lists(const int *lengths, struct reach reach)
{
    for (int kind = 0; kind < reach.kinds; kind++) {
        if (lengths[kind] == reach.depth)
            continue; /* longer than the probe's reach, so it was only borrowed from */
        int count = drain(kind, LONGEST_FREE_LIST);
        while (count > lengths[kind])
            destroy(taken[--count]);
        while (count < lengths[kind] && (taken[count] = container(kind)))
            count++;
        while (count--)
            Py_DecRef(taken[count]);
    }
}

static PyObject *fault_handler, *compiler_switch, *rise_callback;
static bool busy, retired;
static pthread_t busy_thread;
static int saved_count;

/* Leaves the exception set only if it is the job's own, as from Ctrl-C or a signal handler. */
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

static void call(PyObject *callback, PyObject *first, PyObject *second, PyObject *const *many, ssize_t count)
{
    PyObject *tuple = many ? first = PyTuple_New(count) : NULL;
    for (ssize_t i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, kept(many[i]));
    if (!PyErr_Occurred())
        Py_DecRef(PyObject_CallFunctionObjArgs(callback, first, second, NULL));
    Py_DecRef(tuple);
    if (PyErr_Occurred())
        sort_out_exception();
}

int quiet_call(PyObject *callback, PyObject *first, PyObject *second, PyObject *const *many, ssize_t count)
{
    if (busy || retired || !generations)
        return 0;
    busy = true, busy_thread = pthread_self();
    saved_count = generations->count;
    generations->count = SUSPENDED;
    int lengths[KINDS];
    measure_free_lists(lengths, brief);
    void *thread = PyThreadState_Get();
    frames_hide_probe(thread);
    if (PyThreadState_EnterTracing)
        PyThreadState_EnterTracing(thread); /* debuggers and profilers skip the probe */
    PyObject *compiler = compiler_switch ? PyObject_CallFunctionObjArgs(compiler_switch, NONE, NULL) : NULL;
    PyErr_Clear();

    if (callback != NONE)
        call(callback, first, second, many, count);

    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (compiler && compiler != NONE)
        Py_DecRef(PyObject_CallFunctionObjArgs(compiler_switch, compiler, NULL));
    Py_DecRef(compiler);
    if (PyThreadState_LeaveTracing)
        PyThreadState_LeaveTracing(thread);
    frames_hide_probe(NULL);
    restore_free_lists(lengths, brief);
    if (generations->count < 0) /* otherwise another thread has collected meanwhile */
        generations->count = saved_count;
    busy = false;
    PyErr_Restore(type, error, traceback);
    return type ? -1 : 1;
}

PyObject *guest_quietly(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject *callback, *argument = NULL;
    if (!PyArg_ParseTuple(arguments, "O|O", &callback, &argument))
        return NULL;
    return quiet_call(callback, argument, NULL, NULL, 0) < 0 ? NULL : kept(NONE);
}

PyObject *guest_thoroughly(PyObject *self UNUSED, PyObject *callback)
{
    if (!busy)
        return PyErr_Format(PyExc_RuntimeError, "thoroughly() belongs inside a quiet call");
    int lengths[KINDS];
    measure_free_lists(lengths, thorough);
    PyObject *result = PyObject_CallFunctionObjArgs(callback, NULL);
    if (result)
        restore_free_lists(lengths, thorough);
    return result;
}

static void in_child(void)
{
    if (busy && !pthread_equal(busy_thread, pthread_self())) {
        generations->count = saved_count;
        frames_hide_probe(NULL);
        busy = false;
    }
}

PyObject *guest_find_collector(PyObject *self UNUSED, PyObject *arguments)
{
    enum { SEARCHED_INTS = 8192 };
    int minor, marker, older;
    if (!PyArg_ParseTuple(arguments, "iii", &minor, &marker, &older))
        return NULL;
    int *state = minor == 8 ? (void *)_PyRuntime : PyInterpreterState_Main();
    for (int i = 0; i < SEARCHED_INTS && !generations; i++) {
        struct generation *young = (void *)((char *)&state[i] - offsetof(struct generation, threshold));
        if (state[i] == marker && young[1].threshold == older)
            generations = young;
    }
    pthread_atfork(NULL, NULL, in_child);
    return PyBool_FromLong(generations != NULL);
}

PyObject *guest_set_collector_count(PyObject *self UNUSED, PyObject *count)
{
    generations->count = (int)PyLong_AsUnsignedLongLong(count);
    return PyErr_Occurred() ? NULL : kept(NONE);
}

static PyObject *store(PyObject **place, PyObject *callback)
{
    *place = kept(callback);
    return kept(NONE);
}

PyObject *guest_on_fault(PyObject *self UNUSED, PyObject *callback) { return store(&fault_handler, callback); }
PyObject *guest_shield(PyObject *self UNUSED, PyObject *callback) { return store(&compiler_switch, callback); }

static int run_rise_callback(void *unused UNUSED)
{
    int outcome = quiet_call(rise_callback, NULL, NULL, NULL, 0);
    if (!outcome && !retired)
        tap->rise_bar = tap_live(tap) + (1 << 20); /* the probe was busy, so ask again soon */
    return outcome < 0 ? -1 : 0;
}

/* This runs inside malloc, so it only asks the interpreter to call back between two instructions. */
static void request_rise_callback(void)
{
    if (Py_IsInitialized())
        Py_AddPendingCall(run_rise_callback, NULL);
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
