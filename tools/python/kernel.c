/* The usual call of a @kvmrt.kernel, without the cost of a Python frame: its arguments go by position,
 * `over=` is plain integers, and it is already translated. Any other call goes to kvmrt/_kernel.py. */
#include "tools/python/core.h"

/* The fields of _kernel.py's _Build. */
enum { IS_CURRENT, FUNCTION };

enum { MOST_ARGUMENTS = 32 }; /* of a usual call */

typedef struct kernel_object {
    PyObject base;
    vectorcallfunc call;
} kernel_object;

static PyObject *over_name, *builds_name, *threads_names;

bool prepare_kernel_type(void) {
    return (over_name = PyUnicode_InternFromString("over")) &&
           (threads_names = Py_BuildValue("(s)", "threads")) &&
           (builds_name = PyUnicode_InternFromString("_builds"));
}

static bool is_size(PyObject *object) {
    int overflow;
    return PyLong_CheckExact(object) &&
           (unsigned long)PyLong_AsLongAndOverflow(object, &overflow) <= INT32_MAX;
}

/* 0 unless it is a size, or a tuple of up to three. */
static Py_ssize_t rank_of(PyObject *over) {
    if (!PyTuple_CheckExact(over)) return is_size(over);
    Py_ssize_t rank = PyTuple_GET_SIZE(over);
    for (Py_ssize_t d = 0; d < rank; d++)
        if (rank > 3 || !is_size(PyTuple_GET_ITEM(over, d))) return 0;
    return rank;
}

/* The last axis of `over` is x. */
static PyObject *threads_of(PyObject *over, Py_ssize_t rank) {
    PyObject *threads = rank == 1 ? Py_NewRef(over) : PyTuple_New(rank);
    for (Py_ssize_t d = 0; threads && rank > 1 && d < rank; d++)
        PyTuple_SET_ITEM(threads, d, Py_NewRef(PyTuple_GET_ITEM(over, rank - 1 - d)));
    return threads;
}

/* NULL, perhaps with an exception, unless there is one whose captured values are unchanged. */
static PyObject *current_function(PyObject *self, Py_ssize_t rank) {
    PyObject *builds = PyObject_GetAttr(self, builds_name);
    PyObject *build = builds ? Py_XNewRef(PyList_GetItem(builds, rank)) : NULL;
    PyObject *is_current =
        build && PyTuple_Check(build) ? PyObject_CallNoArgs(PyTuple_GET_ITEM(build, IS_CURRENT)) : NULL;
    PyObject *function = is_current == Py_True ? Py_NewRef(PyTuple_GET_ITEM(build, FUNCTION)) : NULL;
    Py_XDECREF(is_current);
    Py_XDECREF(build);
    Py_XDECREF(builds);
    return function;
}

static PyObject *call_kernel(PyObject *self, PyObject *const *args, size_t arg_count, PyObject *names) {
    Py_ssize_t count = PyVectorcall_NARGS(arg_count);
    bool is_usual = count <= MOST_ARGUMENTS && names && PyTuple_GET_SIZE(names) == 1 &&
                    PyTuple_GET_ITEM(names, 0) == over_name;
    Py_ssize_t rank = is_usual ? rank_of(args[count]) : 0;
    PyObject *function = rank ? current_function(self, rank) : NULL;
    if (!function) {
        if (!ignore_error(PyExc_Exception)) return NULL; /* the general way meets it again */
        return hand_over(PyObject_GetAttrString(self, "_call"), args, arg_count, names);
    }
    PyObject *passed[MOST_ARGUMENTS + 1];
    memcpy(passed, args, (size_t)count * sizeof(PyObject *));
    passed[count] = threads_of(args[count], rank);
    if (!passed[count]) Py_CLEAR(function);
    PyObject *result = hand_over(function, passed, (size_t)count, threads_names);
    Py_XDECREF(passed[count]);
    return result;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    kernel_object *kernel = (kernel_object *)PyType_GenericNew(type, args, keywords);
    if (kernel) kernel->call = call_kernel;
    inherit_vectorcall(type);
    return (PyObject *)kernel;
}

PyTypeObject kernel_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Kernel",
    .tp_basicsize = sizeof(kernel_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = create,
    .tp_vectorcall_offset = offsetof(kernel_object, call),
    .tp_call = PyVectorcall_Call,
};
