/* Reads the interpreter's frames in place.
 *
 * The public routes all disturb the job: they need the GIL, which PyTorch does not hold when it
 * allocates; they make frame objects, which the collector counts; and before 3.13 `f_locals`
 * keeps every local alive. So the offsets are listed here, and checked against a known frame. */
#include "guest.h"

#include <pthread.h>

#include <string.h>

static const struct offsets {
    int minor;
    int in_thread, in_c_frame; /* where the current frame is: directly, or behind one more pointer */
    int code, previous, globals, instruction, owner, slots;
} versions[] = {
    {8, 24, -1, 32, 24, 48, 104, -1, 360}, {9, 24, -1, 32, 24, 48, 104, -1, 360}, {10, 24, -1, 32, 24, 48, 96, -1, 352},
    {11, 56, 8, 32, 48, 8, 56, -1, 72},    {12, 56, 0, 0, 8, 24, 56, 70, 72},     {13, 72, -1, 0, 8, 24, 56, 70, 72},
    {14, 72, -1, 0, 8, 24, 56, 74, 80},
};
enum { IN_FRAME_OBJECT = 24, FIRST_OWNER_WITHOUT_CODE = 3, TAG_BITS = 3 };

static struct offsets at;
static int file_in_code, name_in_code;

static void *pointer(const void *base, int offset)
{
    return (void *)(*(const uintptr_t *)((const char *)base + offset) & ~(uintptr_t)TAG_BITS);
}

/* The interpreter has frames of its own: at each entry from C, and beneath an `__init__`. The
 * latter's code lies in read-only memory, and has its function's name for a file name. */
static bool is_shim(void *frame)
{
    if (at.owner >= 0 && ((char *)frame)[at.owner] >= FIRST_OWNER_WITHOUT_CODE)
        return true;
    PyObject *code = pointer(frame, at.code);
    return !code || code->type != &PyCode_Type || pointer(code, file_in_code) == pointer(code, name_in_code);
}

static void *with_code(void *frame)
{
    while (frame && is_shim(frame))
        frame = pointer(frame, at.previous);
    return frame;
}

static void *current_frame(void *thread)
{
    void *found = pointer(thread, at.in_thread);
    return found && at.in_c_frame >= 0 ? pointer(found, at.in_c_frame) : found;
}

static void *innermost(void *thread) { return with_code(current_frame(thread)); }
static void *caller_of(void *frame) { return with_code(pointer(frame, at.previous)); }
static void *unwrapped(PyObject *frame) { return at.minor >= 11 ? pointer(frame, IN_FRAME_OBJECT) : frame; }
PyObject *frame_code(PyObject *frame) { return pointer(unwrapped(frame), at.code); }

static int byte_offset(void *frame)
{
    char *field = (char *)frame + at.instruction;
    if (at.minor >= 11)
        return (int)(*(char **)field - (char *)pointer(frame, at.code) - PyCode_Type.basic_size);
    return *(int *)field * (at.minor == 10 ? 2 : 1);
}

/* While the probe runs on a thread, the stack that matters is the job's, beneath it. */
static pthread_key_t jobs_frame; /* it is read inside malloc, where a thread-local variable might allocate */
static char no_frame;

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&jobs_frame, NULL); }

void *frames_hide_probe(void)
{
    void *before = pthread_getspecific(jobs_frame), *frame = at.minor ? innermost(PyThreadState_Get()) : NULL;
    pthread_setspecific(jobs_frame, before ? before : frame ? frame : &no_frame);
    return before;
}

void frames_show_probe(void *before) { pthread_setspecific(jobs_frame, before); }

/* Only the calling thread's frames are read, and those cannot change under it. */
static int read_stack(struct frame *stack, int most)
{
    void *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    int depth = 0;
    void *beneath = pthread_getspecific(jobs_frame);
    void *frame = !thread || beneath == &no_frame ? NULL : beneath ? beneath : innermost(thread);
    for (; frame && depth < most; frame = caller_of(frame)) {
        PyObject *code = pointer(frame, at.code);
        uint64_t fingerprint = (uintptr_t)pointer(code, file_in_code) * 31 + (uintptr_t)pointer(code, name_in_code);
        stack[depth++] = (struct frame){code, fingerprint, byte_offset(frame)};
    }
    return depth;
}

/* Python's own encoder allocates, which needs the GIL. */
static void to_utf8(PyObject *string, char *text)
{
    char *end = text + TEXT_MAX - 5;
    for (ssize_t i = 0, length = PyUnicode_GetLength(string); i < length && text < end; i++) {
        uint32_t letter = PyUnicode_ReadChar(string, i);
        if (letter >= 0xd800 && letter < 0xe000)
            letter = 0xfffd;
        int more = letter < 0x80 ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
        *text++ = (char)(more ? 0xff80 >> more | letter >> 6 * more : letter);
        while (more--)
            *text++ = (char)(0x80 | (letter >> 6 * more & 0x3f));
    }
    *text = 0;
}

static void describe(const struct frame *frame, struct place *place)
{
    to_utf8(pointer(frame->code, file_in_code), place->file);
    to_utf8(pointer(frame->code, name_in_code), place->function);
    place->line = PyCode_Addr2Line((PyObject *)frame->code, frame->offset);
}

static int offset_in_code(PyObject *code, PyObject *field)
{
    for (int offset = 0; offset < PyCode_Type.basic_size; offset += (int)sizeof(void *))
        if (*(PyObject **)((char *)code + offset) == field)
            return offset;
    return 0;
}

void frames_offer_to_tap(void)
{
    static const struct language python = {read_stack, describe, NULL};
    tap->language = &python;
}

PyObject *guest_find_frames(PyObject *self UNUSED, PyObject *arguments)
{
    int minor, line;
    PyObject *frame, *code, *file, *name, *first_local;
    if (!PyArg_ParseTuple(arguments, "iO!OOOiO", &minor, &PyFrame_Type, &frame, &code, &file, &name, &line, &first_local))
        return NULL;
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
        if (versions[i].minor == minor)
            at = versions[i];
    void *own = at.minor ? current_frame(PyThreadState_Get()) : NULL;
    bool right = own && own == unwrapped(frame) && pointer(own, at.code) == code && pointer(own, at.slots) == first_local &&
                 (file_in_code = offset_in_code(code, file)) && (name_in_code = offset_in_code(code, name)) &&
                 PyCode_Addr2Line(code, byte_offset(own)) == line;
    if (right)
        frames_offer_to_tap();
    return PyBool_FromLong(right);
}

/* The names of a frame's slots: variables, then cells, then free variables. */
static PyObject *slot_names(PyObject *code)
{
    static const char *const groups[] = {"co_varnames", "co_cellvars", "co_freevars"};
    PyObject *names = PyList_New(0);
    for (int group = 0; names && group < 3; group++) {
        PyObject *more = PyObject_GetAttrString(code, groups[group]);
        for (ssize_t i = 0; more && i < PyTuple_Size(more); i++) {
            PyObject *name = PyTuple_GetItem(more, i);
            bool shares_a_slot = group == 1 && at.minor >= 11 && PySequence_Contains(names, name);
            if (!shares_a_slot)
                PyList_Append(names, name);
        }
        Py_DecRef(more);
        if (PyErr_Occurred()) {
            Py_DecRef(names);
            names = NULL;
        }
    }
    return names;
}

static PyObject *slot(void *frame, ssize_t index) { return pointer(frame, at.slots + (int)(index * (ssize_t)sizeof(void *))); }

static PyObject *snapshot(void *frame)
{
    PyObject *code = pointer(frame, at.code), *names = slot_names(code), *locals = names ? PyList_New(0) : NULL;
    for (ssize_t i = 0; locals && i < PyList_Size(names); i++) {
        PyObject *value = slot(frame, i);
        if (value && value->type == &PyCell_Type)
            value = pointer(value, sizeof(PyObject));
        if (value && append_new(locals, Py_BuildValue("OO", PyList_GetItem(names, i), value))) {
            Py_DecRef(locals);
            locals = NULL;
        }
    }
    Py_DecRef(names);
    return locals ? Py_BuildValue("OON", code, pointer(frame, at.globals), locals) : NULL;
}

PyObject *guest_stacks(PyObject *self UNUSED, PyObject *none UNUSED)
{
    PyObject *frames = PyList_New(0);
    void *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    for (; frames && thread; thread = PyThreadState_Next(thread)) {
        for (void *frame = innermost(thread); frame; frame = caller_of(frame)) {
            if (append_new(frames, snapshot(frame))) {
                Py_DecRef(frames);
                return NULL;
            }
        }
    }
    return frames;
}

/* Nothing says how deep a running frame's stack is, so some of these are stale. They are numbers, and only to be compared. */
static int list_operands(void *frame, PyObject *found)
{
    PyObject *code = pointer(frame, at.code), *names = slot_names(code), *depth = PyObject_GetAttrString(code, "co_stacksize");
    int failed = !names || !depth, line = PyCode_Addr2Line(code, byte_offset(frame));
    for (ssize_t i = 0; !failed && i < PyLong_AsLong(depth); i++)
        failed = append_new(found, Py_BuildValue("Oik", code, line, (unsigned long)slot(frame, PyList_Size(names) + i)));
    Py_DecRef(names), Py_DecRef(depth);
    return failed;
}

PyObject *guest_operands(PyObject *self UNUSED, PyObject *none UNUSED)
{
    PyObject *found = PyList_New(0);
    void *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    for (; found && thread; thread = PyThreadState_Next(thread)) {
        for (void *frame = innermost(thread); frame; frame = caller_of(frame)) {
            if (list_operands(frame, found)) {
                Py_DecRef(found);
                return NULL;
            }
        }
    }
    return found;
}

/* A finished frame's slots may be stale, so they are compared and never followed. */
PyObject *guest_local_name(PyObject *self UNUSED, PyObject *arguments)
{
    PyObject *frame, *value, *found = NONE;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyFrame_Type, &frame, &value))
        return NULL;
    PyObject *names = slot_names(frame_code(frame));
    if (!names)
        return NULL;
    for (ssize_t i = PyList_Size(names); i--;)
        if (slot(unwrapped(frame), i) == value)
            found = PyList_GetItem(names, i);
    Py_IncRef(found);
    Py_DecRef(names);
    return found;
}
