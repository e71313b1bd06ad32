/* Python's side of `paced-gc`. The tap decides inside malloc, and the collection waits for the next instruction. */
#include "guest.h"

static PyObject *collector;
static bool requested;
static int has_generations;

/* Appends one of the collector's lists to another. */
static void move(struct generation *from, struct generation *to)
{
    enum { FLAGS = 3 };
    uintptr_t *first = (uintptr_t *)next_link((uintptr_t)from), *last = (uintptr_t *)(from->previous & ~(uintptr_t)FLAGS);
    uintptr_t *tail = (uintptr_t *)(to->previous & ~(uintptr_t)FLAGS);
    if (first == (uintptr_t *)from)
        return;
    tail[0] = (uintptr_t)first, first[1] = (first[1] & FLAGS) | (uintptr_t)tail;
    last[0] = (uintptr_t)to, to->previous = (uintptr_t)last;
    from->next = from->previous = (uintptr_t)from;
}

static void collect(bool full)
{
    PyObject *generation = PyLong_FromLong(full ? GENERATIONS - 1 : GENERATIONS - 2);
    struct generation *young = &generations[GENERATIONS - 2], *old = young + 1;
    /* A young collection makes its survivors old, where only a costly full one would find them dead. What is in
     * use at this moment is tomorrow's garbage, so the old generation is set aside and the survivors stay young. */
    struct generation aside = {(uintptr_t)&aside, (uintptr_t)&aside, 0, 0};
    bool stay_young = !full && has_generations;
    if (stay_young)
        move(old, &aside);
    Py_DecRef(PyObject_CallFunctionObjArgs(collector, generation, NULL));
    PyErr_Clear();
    if (stay_young) {
        move(old, young);
        move(&aside, old);
    }
    Py_DecRef(generation);
}

static int run_collection(void *unused UNUSED)
{
    if (!quiet_is_busy() && in_main_interpreter())
        tap->run_collection(collect, false);
    requested = false;
    return 0;
}

static void after_allocation(void)
{
    if (!requested && tap->is_collection_due() && Py_IsInitialized())
        requested = !pending_add(run_collection);
}

static bool in_finalizer(void) { return false; }

PyObject *guest_pace(PyObject *self UNUSED, PyObject *arguments)
{
    static const struct runtime python = {.name = "Python", .in_finalizer = in_finalizer, .after_allocation = after_allocation};
    if (!PyArg_ParseTuple(arguments, "Op", &collector, &has_generations))
        return NULL;
    Py_IncRef(collector);
    *tap->runtime = &python;
    return kept(NONE);
}
