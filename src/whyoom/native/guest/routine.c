/* Answers PyTorch's hooks without Python, for as long as each pass is like the one before.
 *
 * In a step of a few milliseconds, Python's hooks cost 3%, nearly all of it in cache misses, and find nothing to
 * record. So the hooks of one pass are learnt, each with a signature of its call and with what it did to the tap's
 * marks. While calls match those in turn, only the marks move. At the first that does not, at any other call into the
 * probe, and before a pass that Python would record or look at, Python is told what it has missed, and takes over.
 * Its side is frameworks/torch_routine.py. */
#include "guest.h"

#include <pthread.h>
#include <time.h>

enum hook { BEFORE_FORWARD, AFTER_FORWARD, BEFORE_BACKWARD, AFTER_BACKWARD, BEFORE_STEP, AFTER_STEP, HOOKS };
enum { MOST_CALLS = 32, MOST_INPUTS = 32, DEEPEST_INPUT = 4 };

static struct {
    PyObject *hooks[HOOKS], *catch_up, *tensor_type, *is_grad_enabled, *has_modes;
    PyObject *shape, *nbytes, *data_ptr, *training; /* names */
} known;

static struct call {
    uint64_t hook, subject, signature; /* the subject is the address of its module or optimizer */
    uint64_t ticks, steps, stage;      /* how far it moved the marks, and the stage that it left */
} calls[MOST_CALLS];
static int call_count, next_call;

static enum { OFF, LEARNING, FOLLOWING } state;

static struct {
    double time;
    uint64_t tick, top, device_top, floor, device_floor;
} bars;

/* What a look needs to know of a model's arguments. */
struct inputs {
    uint64_t arguments[MOST_INPUTS], tensors[MOST_INPUTS][2]; /* ids; and the address and size of each tensor */
    int argument_count, tensor_count;
};

static struct {
    uint64_t count, floor;
    double time;
    struct inputs inputs;
} passes; /* how many began without Python, and the last of them */

static void mix_in(uint64_t *signature, uint64_t value) { *signature = (*signature ^ value ^ *signature >> 29) * 0x9e3779b97f4a7c15; }

/* Takes over the reference. */
static uint64_t number_of(PyObject *number)
{
    uint64_t value = number ? PyLong_AsUnsignedLongLong(number) : 0;
    Py_DecRef(number);
    return value;
}

static bool add_tensor(uint64_t *signature, struct inputs *inputs, PyObject *tensor)
{
    PyObject *shape = inputs->tensor_count < MOST_INPUTS ? PyObject_GetAttr(tensor, known.shape) : NULL;
    if (!shape)
        return false;
    mix_in(signature, (uint64_t)PyObject_Hash(shape));
    Py_DecRef(shape);
    uint64_t size = PyErr_Occurred() ? 0 : number_of(PyObject_GetAttr(tensor, known.nbytes));
    uint64_t address = PyErr_Occurred() ? 0 : number_of(PyObject_CallMethodObjArgs(tensor, known.data_ptr, NULL));
    mix_in(signature, size);
    inputs->tensors[inputs->tensor_count][0] = address;
    inputs->tensors[inputs->tensor_count++][1] = size;
    return !PyErr_Occurred();
}

/* False for anything that could hide a tensor, or run the job's code when it is asked. */
static bool add_input(uint64_t *signature, struct inputs *inputs, PyObject *value, int depth)
{
    PyTypeObject *type = value->type;
    mix_in(signature, (uintptr_t)type);
    if (type == (PyTypeObject *)known.tensor_type)
        return add_tensor(signature, inputs, value);
    if (value == NONE || type == &PyBool_Type || type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type)
        return true;
    if (!depth)
        return false;
    PyObject *item;
    ssize_t place = 0;
    if (type == &PyDict_Type) {
        for (int count = 0; PyDict_Next(value, &place, NULL, &item); count++)
            if (count == MOST_INPUTS || !add_input(signature, inputs, item, depth - 1))
                return false;
        return true;
    }
    if (type != &PyTuple_Type && type != &PyList_Type)
        return false;
    bool is_tuple = type == &PyTuple_Type;
    for (ssize_t size = is_tuple ? PyTuple_Size(value) : PyList_Size(value); place < size; place++) {
        item = is_tuple ? PyTuple_GetItem(value, place) : PyList_GetItem(value, place);
        if (place == MOST_INPUTS || !add_input(signature, inputs, item, depth - 1))
            return false;
    }
    return true;
}

static bool add_forward(uint64_t *signature, struct inputs *inputs, PyObject *const *arguments, ssize_t count)
{
    if (count > MOST_INPUTS || number_of(PyObject_CallFunctionObjArgs(known.has_modes, NULL)))
        return false;
    mix_in(signature, number_of(PyObject_CallFunctionObjArgs(known.is_grad_enabled, NULL)));
    PyObject *attributes = PyObject_GenericGetDict(arguments[0], NULL);
    PyObject *training = attributes ? PyDict_GetItem(attributes, known.training) : NULL;
    Py_DecRef(attributes);
    if (!training)
        return false;
    mix_in(signature, (uintptr_t)training);
    for (ssize_t i = 1; i < count; i++) {
        inputs->arguments[inputs->argument_count++] = (uintptr_t)arguments[i];
        if (!add_input(signature, inputs, arguments[i], DEEPEST_INPUT))
            return false;
    }
    return true;
}

/* False if it is no hook, or one whose call cannot be compared. */
static bool describe(struct call *call, struct inputs *inputs, const struct request *request)
{
    for (call->hook = 0; call->hook < HOOKS && known.hooks[call->hook] != request->callback;)
        call->hook++;
    if (call->hook == HOOKS || request->has_raised)
        return false;
    call->subject = inputs->argument_count = inputs->tensor_count = 0;
    if (call->hook == BEFORE_FORWARD)
        call->subject = (uintptr_t)request->many[0];
    else if (call->hook == AFTER_FORWARD || call->hook == AFTER_STEP)
        call->subject = (uintptr_t)request->first;
    call->signature = call->hook;
    mix_in(&call->signature, call->subject);
    mix_in(&call->signature, (uint64_t)pthread_self());
    if (call->hook == BEFORE_FORWARD || call->hook == BEFORE_BACKWARD)
        mix_in(&call->signature, tap->site_here());
    if (call->hook != BEFORE_FORWARD)
        return true;
    int collector_count = collector_hold(); /* a shape is a container, whose birth could start a collection */
    bool is_plain = add_forward(&call->signature, inputs, request->many, request->count);
    PyErr_Clear();
    generations->count = collector_count;
    return is_plain;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* As `PassLog.close` and `Looks.at_pass` would judge the pass that ends and the one that begins. */
static bool begin_pass(const struct inputs *inputs)
{
    uint64_t live = tap_live(tap), device_top = 0;
    for (uint64_t device = 0; device < tap->device_count; device++)
        device_top += tap->devices[device].top;
    bool is_higher = tap->top > bars.top || live > bars.top || device_top > bars.device_top;
    if (is_higher || live > bars.floor || tap->device_live > bars.device_floor || tap->tick + 1 >= bars.tick || passes.time > bars.time)
        return false;
    tap->top = live;
    reset_device_counts();
    passes.count++, passes.floor = live, passes.time = now(), passes.inputs = *inputs;
    return true;
}

bool routine_answers(const struct request *request)
{
    struct call call;
    struct inputs inputs;
    const struct call *expected = &calls[next_call];
    if (state != FOLLOWING || !describe(&call, &inputs, request) || call.signature != expected->signature)
        return false;
    if (expected->ticks && !begin_pass(&inputs))
        return false;
    atomic_store_explicit(&tap->tick, tap->tick + expected->ticks, memory_order_relaxed);
    atomic_store_explicit(&tap->step, tap->step + expected->steps, memory_order_relaxed);
    atomic_store_explicit(&tap->stage, expected->stage, memory_order_relaxed);
    next_call = (next_call + 1) % call_count;
    return true;
}

static PyObject *words(const void *start, size_t size) { return PyBytes_FromStringAndSize(start, (ssize_t)size); }

void routine_hand_over(void)
{
    if (state != FOLLOWING)
        return;
    state = OFF;
    uint64_t missed[MOST_CALLS][2];
    for (int i = 0; i < next_call; i++)
        missed[i][0] = calls[i].hook, missed[i][1] = calls[i].subject;
    const struct inputs *inputs = &passes.inputs;
    Py_DecRef(PyObject_CallFunction(known.catch_up, "KdKNNN", passes.count, passes.time, passes.floor,
                                    words(inputs->arguments, (size_t)inputs->argument_count * sizeof *inputs->arguments),
                                    words(inputs->tensors, (size_t)inputs->tensor_count * sizeof *inputs->tensors),
                                    words(missed, (size_t)next_call * sizeof *missed)));
}

void routine_before_python(const struct request *request)
{
    struct inputs inputs;
    if (state == LEARNING && (call_count == MOST_CALLS || !describe(&calls[call_count], &inputs, request)))
        state = OFF;
    if (state != LEARNING)
        return;
    calls[call_count].ticks = tap->tick;
    calls[call_count++].steps = tap->step;
}

static void note_marks(struct call *call)
{
    call->ticks = tap->tick - call->ticks, call->steps = tap->step - call->steps, call->stage = tap->stage;
}

void routine_after_python(void)
{
    if (state == LEARNING && call_count)
        note_marks(&calls[call_count - 1]);
    if (state == LEARNING && call_count && calls[call_count - 1].ticks) /* Python has let that pass go by */
        state = OFF;
}

PyObject *guest_know_hooks(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject **hooks = known.hooks;
    if (!PyArg_ParseTuple(arguments, "(OOOOOO)OOOO", &hooks[0], &hooks[1], &hooks[2], &hooks[3], &hooks[4], &hooks[5],
                          &known.catch_up, &known.tensor_type, &known.is_grad_enabled, &known.has_modes))
        return NULL;
    Py_IncRef(arguments); /* for good */
    known.shape = PyUnicode_InternFromString("shape"), known.nbytes = PyUnicode_InternFromString("nbytes");
    known.data_ptr = PyUnicode_InternFromString("data_ptr"), known.training = PyUnicode_InternFromString("training");
    return PyErr_Occurred() ? NULL : kept(NONE);
}

PyObject *guest_learn_routine(PyObject *self UNUSED, PyObject *none UNUSED)
{
    state = LEARNING, call_count = 0;
    return kept(NONE);
}

PyObject *guest_follow_routine(PyObject *self UNUSED, PyObject *arguments)
{
    if (!PyArg_ParseTuple(arguments, "ddKKKKK", &passes.time, &bars.time, &bars.tick, &bars.top, &bars.device_top, &bars.floor, &bars.device_floor))
        return NULL;
    if (state != LEARNING || !call_count || collector_has_remains())
        return PyBool_FromLong(false);
    note_marks(&calls[call_count - 1]);
    state = FOLLOWING, next_call = 0, passes.count = 0;
    return PyBool_FromLong(true);
}
