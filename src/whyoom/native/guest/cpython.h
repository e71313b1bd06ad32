/* The part of CPython's binary interface that the guest uses, alike from 3.8 to 3.14.
 *
 * It is declared here because one build must load into whichever Python the job uses, and the
 * limited API leaves out type slots and tracing. What does differ by version is in frames.c. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct PyTypeObject PyTypeObject;
typedef struct {
    uint32_t references, flags;
    PyTypeObject *type;
} PyObject;

typedef int (*visitproc)(PyObject *, void *);
typedef PyObject *(*vectorcallfunc)(PyObject *, PyObject *const *, size_t, PyObject *);
typedef int (*tracefunc)(PyObject *, PyObject *, int, PyObject *);

struct PyTypeObject {
    PyObject head;
    ssize_t size;
    const char *name;
    ssize_t basic_size, item_size;
    void *dealloc;
    ssize_t vectorcall_offset;
    void *unused_a[13];
    unsigned long flags;
    const char *doc;
    int (*traverse)(PyObject *, visitproc, void *);
    void *unused_b[17];
    int (*is_gc)(PyObject *);
};
#define TYPE_HAS_GC (1UL << 14)
#define TYPE_IS_TYPE (1UL << 31)
#define TRACE_CALL 0
#define TRACE_LINE 2

typedef struct {
    const char *name;
    PyObject *(*call)(PyObject *, PyObject *);
    int flags;
    const char *doc;
} PyMethodDef;
#define METH_VARARGS 1
#define METH_KEYWORDS 2
#define METH_NOARGS 4
#define METH_O 8

typedef struct {
    PyObject head;
    void *unused[3];
    PyMethodDef *method;
} PyMethodDescrObject;

typedef struct {
    void *previous, *next, *interpreter;
} PyThreadState;

typedef struct {
    PyObject head;
    void *unused_a[3];
    const char *name, *doc;
    ssize_t size;
    PyMethodDef *methods;
    void *unused_b[4];
} PyModuleDef;

#pragma GCC visibility push(default)
extern PyObject _Py_NoneStruct, *PyExc_Exception, *PyExc_RuntimeError, *PyExc_TypeError;
extern PyTypeObject PyCell_Type, PyCode_Type, PyFrame_Type, PyFunction_Type, PyModule_Type;
extern PyTypeObject PyDict_Type, PyList_Type, PyTuple_Type, PyMethodDescr_Type;
extern PyTypeObject PyBool_Type, PyFloat_Type, PyLong_Type, PyUnicode_Type;
extern char _PyRuntime[];

void Py_IncRef(PyObject *), Py_DecRef(PyObject *);
int Py_IsInitialized(void), Py_AddPendingCall(int (*)(void *), void *), Py_MakePendingCalls(void), PyErr_CheckSignals(void);
PyObject *PyModule_Create2(PyModuleDef *, int), *Py_BuildValue(const char *, ...);
int PyArg_ParseTuple(PyObject *, const char *, ...);
PyObject *PyErr_Occurred(void), *PyErr_NoMemory(void), *PyErr_Format(PyObject *, const char *, ...);
void PyErr_Clear(void), PyErr_Fetch(PyObject **, PyObject **, PyObject **);
void PyErr_Restore(PyObject *, PyObject *, PyObject *), PyErr_NormalizeException(PyObject **, PyObject **, PyObject **);
int PyErr_ExceptionMatches(PyObject *);
PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...), *PyObject_GetAttrString(PyObject *, const char *);
PyObject *PyObject_GenericGetDict(PyObject *, void *), *PyObject_GetAttr(PyObject *, PyObject *);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...), *PyObject_CallMethodObjArgs(PyObject *, PyObject *, ...);
PyObject *PyDict_GetItem(PyObject *, PyObject *), *PyUnicode_InternFromString(const char *);
int PyDict_Next(PyObject *, ssize_t *, PyObject **, PyObject **);
ssize_t PyObject_Hash(PyObject *);
int PyObject_IsTrue(PyObject *), PyType_IsSubtype(PyTypeObject *, PyTypeObject *);
PyObject *PyInstanceMethod_New(PyObject *), *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *);
PyObject *PyObject_Call(PyObject *, PyObject *, PyObject *);
typedef struct {
    void *start, *rest[15];
} Py_buffer;
int PyObject_GetBuffer(PyObject *, Py_buffer *, int);
void PyBuffer_Release(Py_buffer *);
void PyObject_GC_UnTrack(void *), PyObject_GC_Del(void *);
PyObject *PyList_New(ssize_t), *PyList_GetItem(PyObject *, ssize_t), *PySequence_List(PyObject *);
ssize_t PyList_Size(PyObject *), PyTuple_Size(PyObject *), PyUnicode_GetLength(PyObject *);
int PyList_Append(PyObject *, PyObject *), PySequence_Contains(PyObject *, PyObject *);
PyObject *PyTuple_New(ssize_t), *PyTuple_GetItem(PyObject *, ssize_t), *PyDict_New(void);
int PyTuple_SetItem(PyObject *, ssize_t, PyObject *);
long PyLong_AsLong(PyObject *);
PyObject *PyLong_FromLong(long), *PyLong_FromUnsignedLongLong(unsigned long long), *PyBool_FromLong(long);
unsigned long long PyLong_AsUnsignedLongLong(PyObject *);
PyObject *PyBytes_FromStringAndSize(const char *, ssize_t);
uint32_t PyUnicode_ReadChar(PyObject *, ssize_t);
int PyCode_Addr2Line(PyObject *, int);
int PyFrame_GetLineNumber(PyObject *);
void PyEval_SetTrace(tracefunc, PyObject *);
void *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
void *PyGILState_GetThisThreadState(void), *PyThreadState_Get(void), *PyThreadState_Next(void *);
void *PyInterpreterState_Main(void), *PyInterpreterState_ThreadHead(void *);

/* Null in versions that lack them. */
__attribute__((weak)) void PyThreadState_EnterTracing(void *), PyThreadState_LeaveTracing(void *);
__attribute__((weak)) int _PyOS_IsMainThread(void);
__attribute__((weak)) PyObject *PyFrame_GetCode(PyObject *);
__attribute__((weak)) void PyFunction_SetVectorcall(PyObject *, vectorcallfunc);
#pragma GCC visibility pop

#define NONE (&_Py_NoneStruct)

static inline PyObject *kept(PyObject *object)
{
    Py_IncRef(object);
    return object;
}

/* Appends a new reference, or passes on the failure to make one. */
static inline int append_new(PyObject *list, PyObject *item)
{
    int failed = !item || PyList_Append(list, item);
    Py_DecRef(item);
    return failed ? -1 : 0;
}
