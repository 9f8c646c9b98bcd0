/* Clean-up that a signal must not cut short. A handler may raise between any two bytecodes, and Python drops
 * what a weak reference's callback raises. */
#include "tools/python/core.h"

static size_t deferred_count; /* the GIL guards it */

static int raise_deferred(void *exception) {
    deferred_count--;
    PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_DECREF(exception);
    return -1;
}

bool check_signals(void) {
    return !(deferred_count && Py_MakePendingCalls()) && !PyErr_CheckSignals();
}

static PyObject *take_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return exception;
}

/* Takes the reference. The main thread raises it at its next chance. */
static void defer(PyObject *exception) {
    if (is_exiting() || Py_AddPendingCall(raise_deferred, exception))
        Py_DECREF(exception);
    else
        deferred_count++;
}

/* Derives from BaseException alone, as KeyboardInterrupt does, so it is no failure of the clean-up's own. */
static bool is_request_to_stop(PyObject *exception) {
    return !PyErr_GivenExceptionMatches(exception, PyExc_Exception);
}

/* What a second try does not meet again came from a handler. */
static PyObject *call_shielded(PyObject *function, PyObject *args) {
    PyObject *result = PyObject_Call(function, args, NULL);
    if (result) return result;
    PyObject *first = take_exception();
    result = PyObject_Call(function, args, NULL);
    if (result || is_request_to_stop(first))
        defer(first);
    else
        Py_DECREF(first);
    return result;
}

PyObject *shield(PyObject *module, PyObject *function) {
    (void)module;
    static PyMethodDef definition = {"shielded", call_shielded, METH_VARARGS, NULL};
    PyObject *shielded = PyCFunction_New(&definition, function);
    PyObject *method = shielded ? PyInstanceMethod_New(shielded) : NULL;
    Py_XDECREF(shielded);
    return method;
}

PyObject *run_finalizer(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *finalizer, *reference;
    if (is_exiting()) Py_RETURN_NONE;
    if (!PyArg_ParseTuple(args, "OO", &finalizer, &reference)) return NULL;
    PyObject *arguments = PyTuple_Pack(1, reference);
    PyObject *result = arguments ? call_shielded(finalizer, arguments) : NULL;
    Py_XDECREF(arguments);
    if (result) return result;
    PyObject *exception = take_exception();
    if (is_request_to_stop(exception))
        defer(exception);
    else
        Py_DECREF(exception);
    Py_RETURN_NONE;
}
