/* The extension module itself. */
#include "tools/python/core.h"
#include "vm/support/floats.h"

static PyObject *call_exactly(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    if (count < 1) return PyErr_Format(PyExc_TypeError, "exactly() needs a function");
    vm_floats floats;
    vm_floats_enter(&floats);
    PyObject *result = PyObject_Vectorcall(args[0], args + 1, (size_t)count - 1, NULL);
    vm_floats_leave(&floats);
    return result;
}

static PyMethodDef functions[] = {
    {"exactly", (PyCFunction)(void (*)(void))call_exactly, METH_FASTCALL,
     "Calls a function in the default float environment."},
    {"shield", shield, METH_O, "A method that a signal's handler cannot leave half done."},
    {"run_finalizer", run_finalizer, METH_VARARGS, "Calls a weak reference's callback, and loses no Ctrl-C."},
    {"describe_tensor", describe_tensor, METH_VARARGS, "The memory of an object that has __dlpack__."},
    {"make_tensor", make_tensor, METH_VARARGS, "A DLPack capsule of contiguous memory."},
    {"import_buffer", import_buffer, METH_VARARGS, "A Buffer over memory on a CUDA device."},
    {"note_detour", note_detour, METH_VARARGS, "Tells the tapes of floats that went by way of the host."},
    {"note_load", note_load, METH_VARARGS, "The tapes' number for the one float in an array."},
    {"note_result", note_result, METH_VARARGS,
     "The tapes' number for a float that a host function returned."},
    {"note_sum", note_sum, METH_VARARGS,
     "The tapes' number for a float, from one or two numbers and their slopes."},
    {"note_store", note_store, METH_VARARGS,
     "Tells the tapes that an array of one float now holds a number."},
    {"busy_vms", list_busy_vms, METH_O,
     "The VMs with work that no sync has followed; or only those that are idle and unused."},
    {"take_notices", take_notices, METH_NOARGS,
     "What the library has noted on this thread, in choosing a device."},
    {"stop_calls", stop_calls, METH_NOARGS, "Ends the calls of other threads, as the interpreter exits."},
    {"forget_calls", forget_calls, METH_NOARGS, "Forgets the calls of other threads, in a forked child."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kvmrt._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    if (PyModule_AddType(module, &vm_type) || PyModule_AddType(module, &module_type) ||
        PyModule_AddType(module, &function_type) || PyModule_AddType(module, &buffer_type) ||
        PyModule_AddType(module, &array_type) || PyModule_AddType(module, &tape_type) ||
        PyType_Ready(&memory_type) || !prepare_kernel_type() || PyModule_AddType(module, &kernel_type) ||
        add_call_mode(module) || PyModule_AddStringConstant(module, "version", kvm_version()))
        Py_CLEAR(module);
    return module;
}
