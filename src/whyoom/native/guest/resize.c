/* NumPy's `resize` refuses an array to which anyone else has a reference, and during a look the probe has one to
 * each. So a thread that calls it then waits for the look to end. */
#include "guest.h"

#include <unistd.h>

enum { PAUSE_MICROSECONDS = 1000 };

/* Whichever of CPython's conventions the method follows, it takes no more arguments than these. */
typedef PyObject *method(PyObject *, void *, void *, void *);
static method *resize;

static PyObject *resize_between_looks(PyObject *array, void *first, void *second, void *third)
{
    while (quiet_is_busy_elsewhere()) {
        void *thread = PyEval_SaveThread();
        usleep(PAUSE_MICROSECONDS);
        PyEval_RestoreThread(thread);
    }
    return resize(array, first, second, third);
}

PyObject *guest_guard_resize(PyObject *self UNUSED, PyObject *descriptor)
{
    if (descriptor->type == &PyMethodDescr_Type && !resize) {
        PyMethodDef *definition = ((PyMethodDescrObject *)descriptor)->method;
        resize = (void *)definition->call;
        definition->call = (void *)resize_between_looks;
    }
    return kept(NONE);
}
