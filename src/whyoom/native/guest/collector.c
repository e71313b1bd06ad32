/* Hides the probe's objects from the garbage collector's schedule.
 *
 * The collector runs when its count of new containers passes a threshold. The probe's own would
 * bring collections forward, and so cure the very garbage that it should report. Restoring the
 * count is not enough. A container taken from a free list is not counted, so each free list must
 * be left as full as it was; and an object that outlives a look must not be uncounted at its death. */
#include "guest.h"

struct generation *generations;

/* So far below any threshold that no collection starts, without touching gc.isenabled(). */
#define SUSPENDED (-(1 << 30))

/* The free lists: dictionaries, lists, and tuples of each length. A hook on every step needs
 * only a few of the first kinds; a look may need all there are. */
enum { DICTIONARIES, LISTS, TUPLES, KINDS = TUPLES + 20, LONGEST_FREE_LIST = 2048 };
struct reach {
    int kinds, depth;
};
static const struct reach brief = {TUPLES + 4, 6}, thorough = {KINDS, LONGEST_FREE_LIST};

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

/* PyTorch keeps the Python wrappers that a look makes of graph nodes and saved tensors for as long
 * as it keeps those. They lie in the collector's list between two empty lists of ours, and are
 * counted again at each of the next few calls, by when an ordinary step's graph has gone. */
enum { MOST_REMAINS = 8, RECOUNTS = 48 };
static struct remains {
    PyObject *first, *last;
    int length, alive, recounts_left;
} remains[MOST_REMAINS];

static int count_between(struct remains *left, int most)
{
    int alive = 0;
    uintptr_t link = next_link(link_of(left->first));
    for (left->length = 0; link != link_of(left->last); link = next_link(link)) {
        PyTypeObject *type = object_of(link)->type;
        alive += type != &PyList_Type && type != &PyDict_Type && type != &PyTuple_Type;
        if (++left->length > most)
            return left->alive; /* a collection has reordered them */
    }
    return alive;
}

/* The job may have come by a reference, through gc.get_objects(). */
static void let_go(PyObject *marker)
{
    if (marker->references == 1 && !PyList_Size(marker))
        destroy(marker);
    else
        Py_DecRef(marker);
}

static void forget(struct remains *left)
{
    if (left->first)
        let_go(left->first), let_go(left->last);
    *left = (struct remains){0};
}

static int recount_remains(int recounts)
{
    int died = 0;
    for (struct remains *left = remains; left < remains + MOST_REMAINS; left++) {
        if (!left->first)
            continue;
        int most = left->length, alive = count_between(left, most);
        died += left->alive - alive;
        left->alive = alive;
        if (!alive || left->length > most || (left->recounts_left -= recounts) <= 0)
            forget(left);
    }
    return died;
}

static int saved_count, brief_lengths[KINDS];

bool collector_has_remains(void)
{
    for (struct remains *left = remains; left < remains + MOST_REMAINS; left++)
        if (left->first)
            return true;
    return false;
}

int collector_hold(void)
{
    int count = generations->count;
    generations->count = SUSPENDED;
    return count;
}

void collector_suspend(void)
{
    saved_count = collector_hold();
    saved_count += recount_remains(1);
    measure_free_lists(brief_lengths, brief);
}

void collector_abandon(void)
{
    if (generations->count < 0) /* otherwise another thread has collected meanwhile */
        generations->count = saved_count;
}

void collector_resume(void)
{
    recount_remains(0); /* what has died meanwhile was the probe's own */
    restore_free_lists(brief_lengths, brief);
    collector_abandon();
}

PyObject *collector_call_thoroughly(PyObject *callback)
{
    enum { MOST_COUNTED = 50000 };
    static int turn;
    int lengths[KINDS];
    measure_free_lists(lengths, thorough);
    struct remains left = {.first = PyList_New(0), .recounts_left = RECOUNTS};
    PyObject *result = left.first ? PyObject_CallFunctionObjArgs(callback, NULL) : NULL;
    if (result && (left.last = PyList_New(0))) {
        left.alive = count_between(&left, MOST_COUNTED);
        if (left.alive) {
            forget(&remains[turn = (turn + 1) % MOST_REMAINS]);
            remains[turn] = left;
        } else {
            forget(&left);
        }
        restore_free_lists(lengths, thorough);
    } else {
        Py_DecRef(left.first);
    }
    return result;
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
    return PyBool_FromLong(generations != NULL);
}

PyObject *guest_set_collector_count(PyObject *self UNUSED, PyObject *count)
{
    generations->count = (int)PyLong_AsUnsignedLongLong(count);
    return PyErr_Occurred() ? NULL : kept(NONE);
}
