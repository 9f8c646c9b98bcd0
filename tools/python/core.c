/* The extension module itself. */
#include "tools/python/core.h"

static PyMethodDef functions[] = {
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
        PyModule_AddType(module, &function_type) || PyType_Ready(&memory_type) ||
        PyModule_AddStringConstant(module, "version", kvm_version()))
        Py_CLEAR(module);
    return module;
}
