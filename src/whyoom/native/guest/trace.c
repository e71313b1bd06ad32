/* A brief line trace: to wait for the end of the user's statement, or to learn which of a few statements runs.
 *
 * One written in Python would copy every frame's locals and so keep them alive. One in C leaves a single mark: up to
 * Python 3.11, a method written in C is called with one more reference to its object. NumPy's `resize` counts those
 * references, so the trace ends before any code that names it can run. */
#include "guest.h"

enum { MOST_LINES = 32, MOST_EVENTS = 1000000, EVENTS_AFTER_A_HIT = 5000, ANY_LINE = 0 };

static struct {
    PyObject *code;
    int number;
} lines[MOST_LINES];
static int line_count;
static PyObject *given_lines; /* keeps their code alive */
static PyObject *counts_references;
static long events_left;
static unsigned long long hits;

static bool could_notice(PyObject *code)
{
    PyObject *names = PyObject_GetAttrString(code, "co_names");
    bool has_it = !names || PySequence_Contains(names, counts_references);
    Py_DecRef(names);
    PyErr_Clear();
    return has_it;
}

/* Notes a hit, and returns whether any line of that code was awaited. */
static bool reach_line(PyObject *frame)
{
    for (int i = 0; i < line_count; i++) {
        if (lines[i].code != frame_code(frame))
            continue;
        if (lines[i].number == ANY_LINE)
            return true;
        if (lines[i].number == PyFrame_GetLineNumber(frame)) {
            hits |= 1ULL << i;
            if (events_left > EVENTS_AFTER_A_HIT)
                events_left = EVENTS_AFTER_A_HIT;
        }
    }
    return false;
}

static int trace(PyObject *unused UNUSED, PyObject *frame, int what, PyObject *argument UNUSED)
{
    bool has_arrived = (what == TRACE_LINE && reach_line(frame)) || (what == TRACE_CALL && could_notice(frame_code(frame)));
    if (!has_arrived && --events_left > 0)
        return 0;
    bool is_awaited = has_arrived && events_left > 0 && lines[0].number == ANY_LINE;
    events_left = 0;
    PyEval_SetTrace(NULL, NULL);
    return is_awaited ? run_rise_callback(NULL) : 0;
}

PyObject *guest_trace_lines(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject *wanted, *running;
    if (!PyArg_ParseTuple(arguments, "OO", &wanted, &running))
        return NULL;
    if (!counts_references && !(counts_references = Py_BuildValue("s", "resize")))
        return NULL;
    for (ssize_t i = 0; i < PyTuple_Size(running); i++)
        if (could_notice(PyTuple_GetItem(running, i)))
            return PyBool_FromLong(false);
    Py_DecRef(given_lines);
    given_lines = kept(wanted);
    for (line_count = 0; line_count < MOST_LINES && line_count < PyTuple_Size(wanted); line_count++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(wanted, line_count), "Oi", &lines[line_count].code, &lines[line_count].number))
            return NULL;
    hits = 0;
    events_left = MOST_EVENTS;
    PyEval_SetTrace(trace, NULL);
    return PyBool_FromLong(true);
}

PyObject *guest_traced_lines(PyObject *self UNUSED, PyObject *none UNUSED)
{
    return Py_BuildValue("KN", hits, PyBool_FromLong(events_left > 0));
}

/* A trace that is still on removes itself at its next event. */
void trace_no_more(void) { events_left = line_count = 0; }
