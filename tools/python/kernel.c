/* The usual call of a @kvmrt.kernel, without the cost of a Python frame: its arguments go by position,
 * `over=` is plain integers, and it is already translated. Any other call goes to kvmrt/_kernel.py. */
#include "tools/python/core.h"

/* The fields of _kernel.py's _Build. */
enum { IS_CURRENT, FUNCTION };

static PyObject *over_name, *threads_name, *builds_name;

bool prepare_kernel_type(void) {
    return (over_name = PyUnicode_InternFromString("over")) &&
           (threads_name = PyUnicode_InternFromString("threads")) &&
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
static PyObject *grid_of(PyObject *over, Py_ssize_t rank) {
    PyObject *threads = rank == 1 ? Py_NewRef(over) : PyTuple_New(rank);
    for (Py_ssize_t d = 0; threads && rank > 1 && d < rank; d++)
        PyTuple_SET_ITEM(threads, d, Py_NewRef(PyTuple_GET_ITEM(over, rank - 1 - d)));
    PyObject *keywords = threads ? PyDict_New() : NULL;
    if (keywords && PyDict_SetItem(keywords, threads_name, threads)) Py_CLEAR(keywords);
    Py_XDECREF(threads);
    return keywords;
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

static PyObject *call_kernel(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *over = keywords && PyDict_GET_SIZE(keywords) == 1 ? PyDict_GetItem(keywords, over_name) : NULL;
    Py_ssize_t rank = over ? rank_of(over) : 0;
    PyObject *callee = rank ? current_function(self, rank) : NULL;
    if (callee) {
        keywords = grid_of(over, rank);
    } else {
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
        PyErr_Clear(); /* the general way meets it again */
        callee = PyObject_GetAttrString(self, "_call");
        Py_XINCREF(keywords);
    }
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_Call(callee, args, keywords);
    Py_XDECREF(keywords);
    Py_XDECREF(callee);
    return result;
}

PyTypeObject kernel_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Kernel",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_call = call_kernel,
};
