/* Waits for the end of the user's statement, by which time what it has loaded has a name.
 *
 * Only a trace can tell when that is. One written in Python would copy every frame's locals and so keep them alive.
 * One in C leaves a single mark: up to Python 3.11, a method written in C is called with one more reference to its
 * object. NumPy's `resize` counts those references, so the trace ends before any code that names it can run. */
#include "guest.h"

enum { MOST_EVENTS = 1000000 };

static PyObject *awaited; /* a tuple of code objects */
static PyObject *counts_references;
static long events_left;

static bool is_awaited(PyObject *code)
{
    for (ssize_t i = 0; i < PyTuple_Size(awaited); i++)
        if (PyTuple_GetItem(awaited, i) == code)
            return true;
    return false;
}

static bool could_notice(PyObject *code)
{
    PyObject *names = PyObject_GetAttrString(code, "co_names");
    bool has_it = !names || PySequence_Contains(names, counts_references);
    Py_DecRef(names);
    PyErr_Clear();
    return has_it;
}

static int trace(PyObject *unused UNUSED, PyObject *frame, int what, PyObject *argument UNUSED)
{
    PyObject *code = frame_code(frame);
    bool has_arrived = (what == TRACE_LINE && is_awaited(code)) || (what == TRACE_CALL && could_notice(code));
    if (!has_arrived && --events_left > 0)
        return 0;
    bool is_wanted = has_arrived && events_left > 0;
    events_left = 0;
    PyEval_SetTrace(NULL, NULL);
    return is_wanted ? run_rise_callback(NULL) : 0;
}

PyObject *guest_await_statement(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject *codes, *running;
    if (!PyArg_ParseTuple(arguments, "OO", &codes, &running))
        return NULL;
    if (!counts_references && !(counts_references = Py_BuildValue("s", "resize")))
        return NULL;
    for (ssize_t i = 0; i < PyTuple_Size(running); i++)
        if (could_notice(PyTuple_GetItem(running, i)))
            return PyBool_FromLong(false);
    Py_DecRef(awaited);
    awaited = kept(codes);
    events_left = MOST_EVENTS;
    PyEval_SetTrace(trace, NULL);
    return PyBool_FromLong(true);
}

/* A trace that is still on removes itself at its next event. */
void await_no_more(void) { events_left = 0; }
