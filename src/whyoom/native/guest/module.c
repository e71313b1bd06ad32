/* The module itself, and its doors to the tap. */
#include "guest.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct tap *tap;

/* A tap that was not preloaded is loaded now. It then sees no allocations, but still keeps sites. */
static PyObject *guest_connect(PyObject *self UNUSED, PyObject *arguments)
{
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    if (tap)
        return PyErr_Format(PyExc_RuntimeError, "the probe follows only the first interpreter in a process");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    struct tap *(*find)(void) = library ? dlsym(library, "whyoom_tap") : NULL;
    if (!find)
        return PyErr_Format(PyExc_RuntimeError, "%s", dlerror());
    tap = find();
    return PyBool_FromLong((long)tap->active);
}

static PyObject *guest_image(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromUnsignedLongLong(tap->image); }

static PyObject *guest_mark(PyObject *self UNUSED, PyObject *arguments)
{
    uint64_t tick, step, stage;
    if (!PyArg_ParseTuple(arguments, "KKK", &tick, &step, &stage))
        return NULL;
    tap->tick = tick;
    tap->step = step;
    tap->stage = stage;
    return kept(NONE);
}

static PyObject *guest_live(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromUnsignedLongLong(tap_live(tap)); }

static PyObject *guest_large(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromUnsignedLongLong(tap->large); }

static PyObject *guest_top(PyObject *self UNUSED, PyObject *reset)
{
    uint64_t live = tap_live(tap), top = tap->top > live ? tap->top : live;
    if (PyObject_IsTrue(reset))
        tap->top = live;
    return PyLong_FromUnsignedLongLong(top);
}

static PyObject *guest_device_live(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromUnsignedLongLong(tap->device_live); }

static PyObject *guest_did_without(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromUnsignedLongLong(tap->did_without()); }

static PyObject *guest_device_counts(PyObject *self UNUSED, PyObject *reset)
{
    PyObject *bytes = PyBytes_FromStringAndSize((char *)tap->devices, (ssize_t)(tap->device_count * sizeof *tap->devices));
    if (PyObject_IsTrue(reset))
        reset_device_counts();
    return bytes;
}

static PyObject *guest_flush_devices(PyObject *self UNUSED, PyObject *none UNUSED) { tap->flush_devices(); return kept(NONE); }

static PyObject *guest_set_node_number_at(PyObject *self UNUSED, PyObject *arguments)
{
    return PyArg_ParseTuple(arguments, "K", &tap->node_number_at) ? kept(NONE) : NULL;
}

static PyObject *guest_set_rise_bars(PyObject *self UNUSED, PyObject *arguments)
{
    return PyArg_ParseTuple(arguments, "KK", &tap->rise_bar, &tap->device_rise_bar) ? kept(NONE) : NULL;
}

static PyObject *guest_site_here(PyObject *self UNUSED, PyObject *none UNUSED) { return PyLong_FromLong(tap->site_here()); }

static PyObject *guest_site_of(PyObject *self UNUSED, PyObject *number)
{
    uint64_t address = PyLong_AsUnsignedLongLong(number);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(tap->site_of(address));
}

static PyObject *guest_publish_site(PyObject *self UNUSED, PyObject *number)
{
    uint64_t site = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    tap->publish_site((uint32_t)site);
    return kept(NONE);
}

static PyObject *guest_blocks(PyObject *self UNUSED, PyObject *none UNUSED)
{
    uint64_t most = tap->slots + tap->device_slots + 1;
    size_t size = most * sizeof(struct block);
    struct block *copy = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return PyErr_NoMemory();
    PyObject *bytes = PyBytes_FromStringAndSize((char *)copy, (ssize_t)(tap->copy_blocks(copy, most) * sizeof *copy));
    syscall(SYS_munmap, copy, size);
    return bytes;
}

static PyObject *guest_buffer_address(PyObject *self UNUSED, PyObject *exporter)
{
    enum { READ_ONLY_RECORDS = 0x1c };
    Py_buffer view;
    if (PyObject_GetBuffer(exporter, &view, READ_ONLY_RECORDS))
        return NULL;
    uintptr_t start = (uintptr_t)view.start;
    PyBuffer_Release(&view);
    return PyLong_FromUnsignedLongLong(start);
}

static PyObject *guest_weigh(PyObject *self UNUSED, PyObject *surely) { tap->weigh(PyObject_IsTrue(surely)); return kept(NONE); }

static PyObject *guest_begin_visit(PyObject *self UNUSED, PyObject *arguments)
{
    const char *folder;
    return PyArg_ParseTuple(arguments, "y", &folder) ? PyBool_FromLong(tap->begin_visit(folder)) : NULL;
}

static PyObject *guest_end_visit(PyObject *self UNUSED, PyObject *none UNUSED) { tap->end_visit(); return kept(NONE); }

static PyObject *guest_follow_libraries(PyObject *self UNUSED, PyObject *none UNUSED) { tap->follow_libraries(); return kept(NONE); }

static PyObject *guest_adopt(PyObject *self UNUSED, PyObject *arguments)
{
    uint64_t address, least;
    if (!PyArg_ParseTuple(arguments, "KK", &address, &least))
        return NULL;
    tap->adopt(address, least);
    return kept(NONE);
}

static PyObject *guest_adopt_on_device(PyObject *self UNUSED, PyObject *arguments)
{
    int device;
    uint64_t address, size, live, reserved;
    if (!PyArg_ParseTuple(arguments, "iKKKK", &device, &address, &size, &live, &reserved))
        return NULL;
    tap->adopt_on_device(device, address, size, live, reserved);
    return kept(NONE);
}

/* The tap keeps the pointer until the process ends. */
static const char *lasting(const char *dtype)
{
    enum { MOST_TYPES = 64, NAME_BYTES = 32 };
    static char names[MOST_TYPES][NAME_BYTES];
    for (int i = 0; *dtype && strlen(dtype) < NAME_BYTES && i < MOST_TYPES; i++)
        if (!*names[i] || !strcmp(names[i], dtype))
            return strcpy(names[i], dtype);
    return "";
}

static PyObject *guest_book(PyObject *self UNUSED, PyObject *arguments)
{
    struct purpose purpose = {.rank = -1};
    int device;
    uint64_t address, live, reserved;
    int64_t change;
    PyObject *shape;
    if (!PyArg_ParseTuple(arguments, "iKLKKKsO", &device, &address, &change, &live, &reserved, &purpose.module, &purpose.dtype, &shape))
        return NULL;
    purpose.dtype = lasting(purpose.dtype);
    if (shape->type == &PyTuple_Type && PyTuple_Size(shape) <= MOST_DIMENSIONS)
        purpose.rank = (int)PyTuple_Size(shape);
    for (int side = 0; side < purpose.rank; side++)
        purpose.shape[side] = (int64_t)PyLong_AsUnsignedLongLong(PyTuple_GetItem(shape, side));
    if (PyErr_Occurred())
        return NULL;
    if (address)
        tap->note_change(device, address, change, live, reserved, &purpose);
    else
        tap->note_refusal(device, (uint64_t)change, live, reserved, &purpose);
    return kept(NONE);
}

#define ENTRY(name, flags) {#name, guest_##name, flags, NULL},
static PyMethodDef functions[] = {
    ENTRY(connect, METH_VARARGS) ENTRY(image, METH_NOARGS) ENTRY(mark, METH_VARARGS) ENTRY(live, METH_NOARGS)
    ENTRY(large, METH_NOARGS) ENTRY(top, METH_O) ENTRY(set_rise_bars, METH_VARARGS) ENTRY(site_here, METH_NOARGS)
    ENTRY(site_of, METH_O) ENTRY(publish_site, METH_O) ENTRY(blocks, METH_NOARGS) ENTRY(device_live, METH_NOARGS)
    ENTRY(device_counts, METH_O) ENTRY(flush_devices, METH_NOARGS) ENTRY(set_node_number_at, METH_VARARGS)
    ENTRY(weigh, METH_O) ENTRY(begin_visit, METH_VARARGS) ENTRY(end_visit, METH_NOARGS) ENTRY(adopt, METH_VARARGS)
    ENTRY(follow_libraries, METH_NOARGS) ENTRY(adopt_on_device, METH_VARARGS) ENTRY(book, METH_VARARGS)
    ENTRY(did_without, METH_NOARGS) ENTRY(buffer_address, METH_O) GUEST_FUNCTIONS(ENTRY)
    {0},
};

static PyModuleDef definition = {.head = {.references = 1}, .name = "guest", .size = -1, .methods = functions};

__attribute__((visibility("default"))) PyObject *PyInit_guest(void)
{
    enum { STABLE_ABI = 3 };
    return PyModule_Create2(&definition, STABLE_ABI);
}
