/* Asks the interpreter to call back between two instructions.
 *
 * Once Python 3.8 has begun to end, which is before its atexit functions run, it answers by printing an exception.
 * Inside malloc that can crash the job, so its flag is read first. Later versions have no such flag. */
#include "guest.h"

enum { FINISHING_IN_3_8 = 600 }; /* the offset of ceval.pending.finishing in _PyRuntime */

int pending_add(int (*function)(void *))
{
    bool is_3_8 = !PyFrame_GetCode;
    if (is_3_8 && *(volatile int *)(_PyRuntime + FINISHING_IN_3_8))
        return -1;
    return Py_AddPendingCall(function, NULL);
}
