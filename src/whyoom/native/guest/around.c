/* A callable that runs the probe's code on either side of another. That one is called from C, so no frame of
 * the probe's shows in its tracebacks or sites. Unlike a quiet call, it works on several threads at once. */
#include "guest.h"

static __thread bool is_inside, owes_rise;

bool around_defers_rise(void) { return owes_rise = is_inside; }

static PyObject *call_unseen(PyObject *callback, PyObject *first, PyObject *second)
{
    struct cover cover = quiet_cover();
    bool was_inside = is_inside;
    is_inside = true;
    PyObject *result = PyObject_CallFunctionObjArgs(callback, first, second, NULL);
    quiet_uncover(cover);
    if (cover.holds_signals && signals_catch_up() < 0) {
        Py_DecRef(result);
        result = NULL;
    }
    is_inside = was_inside;
    if (owes_rise && !is_inside)
        owes_rise = pending_add(run_rise_callback);
    return result;
}

static PyObject *call_around(PyObject *parts, PyObject *arguments, PyObject *keywords)
{
    PyObject *plan = call_unseen(PyTuple_GetItem(parts, 1), arguments, keywords ? keywords : NONE);
    if (!plan)
        return NULL;
    PyObject *type, *error, *traceback;
    PyObject *result = PyObject_Call(PyTuple_GetItem(parts, 0), PyTuple_GetItem(plan, 0), keywords);
    PyErr_Fetch(&type, &error, &traceback);
    if (type)
        PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *answer = call_unseen(PyTuple_GetItem(plan, 1), result ? result : NONE, error ? error : NONE);
    Py_DecRef(result), Py_DecRef(plan);
    if (!type)
        return answer;
    Py_DecRef(answer);
    PyErr_Restore(type, error, traceback);
    return NULL;
}

PyObject *guest_around(PyObject *self UNUSED, PyObject *parts)
{
    static PyMethodDef definition = {"around", (void *)call_around, METH_VARARGS | METH_KEYWORDS, NULL};
    PyObject *function, *before;
    return PyArg_ParseTuple(parts, "OO", &function, &before) ? PyCFunction_NewEx(&definition, parts, NULL) : NULL;
}
