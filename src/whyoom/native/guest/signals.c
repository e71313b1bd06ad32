/* Keeps the job's signal handlers from running inside the probe.
 *
 * Python runs a handler in whatever code is current. Inside the probe it would find the collector and torch.compile
 * switched off, and what it raises could be caught there. Blocking signals does not help, since any other thread can
 * take them and leave the handler to this one. But handlers run only on the thread that Python knows as the main one,
 * so while the probe runs, it knows none. */
#include "guest.h"

#include <pthread.h>

enum { NO_THREAD = 0, SEARCHED_WORDS = 256 };

static volatile unsigned long *main_thread;

bool signals_hold(void)
{
    if (!main_thread || *main_thread != (unsigned long)pthread_self())
        return false;
    *main_thread = NO_THREAD;
    return true;
}

void signals_release(void) { *main_thread = (unsigned long)pthread_self(); }

static int run_handlers(void *unused UNUSED) { return PyErr_CheckSignals(); }

int signals_catch_up(void)
{
    if (!PyErr_Occurred())
        return Py_MakePendingCalls();
    pending_add(run_handlers);
    return -1;
}

/* The right word is the one that changes Python's answer when it is changed. */
PyObject *guest_find_main_thread(PyObject *self UNUSED, PyObject *number)
{
    unsigned long known = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    volatile unsigned long *words = (void *)_PyRuntime;
    for (int i = 0; _PyOS_IsMainThread && i < SEARCHED_WORDS && !main_thread; i++) {
        if (words[i] != known)
            continue;
        int was_main = _PyOS_IsMainThread();
        words[i] = was_main ? NO_THREAD : (unsigned long)pthread_self();
        if (_PyOS_IsMainThread() != was_main)
            main_thread = &words[i];
        words[i] = known;
    }
    return PyBool_FromLong(main_thread != NULL);
}
