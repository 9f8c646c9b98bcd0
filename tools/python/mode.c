/* What `with kvmrt.check()` and `with kvmrt.compare()` ask of the calls inside them. See kvmrt/_checking.py.
 */
#include "tools/python/core.h"

static PyObject *current_mode; /* a context variable, which holds the tuple that read_call_mode parses */

int add_call_mode(PyObject *module) {
    if (!current_mode) current_mode = PyContextVar_New("kvmrt call mode", NULL);
    return current_mode ? PyModule_AddObjectRef(module, "call_mode", current_mode) : -1;
}

bool read_call_mode(vm_object *vm, call_mode *mode) {
    PyObject *fields, *comparer;
    const char *device;
    *mode = (call_mode){0};
    if (PyContextVar_Get(current_mode, NULL, &fields)) return false;
    if (!fields) return true;
    bool is_read = PyArg_ParseTuple(fields, "IzO", &mode->checks, &device, &comparer);
    kvm_error error;
    if (is_read && device) {
        PyThreadState *state = PyEval_SaveThread();
        is_read = !find_device(vm, device, NULL, &mode->device, &error);
        PyEval_RestoreThread(state);
        if (!is_read) raise_error(&error, NULL);
    }
    if (is_read && comparer != Py_None) mode->comparer = Py_NewRef(comparer);
    Py_DECREF(fields);
    return is_read;
}
