/* Reading a DLPack tensor's description, for kvmrt/_host.py. */
#include "tools/python/dlpack.h"

#include "tools/python/core.h"

static PyObject *export_tensor(PyObject *method) {
    PyObject *keywords = Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR, 0);
    if (!keywords) return NULL;
    PyObject *capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
    Py_DECREF(keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
    PyErr_Clear(); /* it is older than the keyword */
    return PyObject_CallNoArgs(method);
}

static PyObject *tuple_of(const int64_t *items, int32_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (int32_t i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(items[i]);
        PyTuple_SET_ITEM(tuple, i, item);
        if (!item) Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe(PyObject *capsule) {
    const dlpack_tensor *tensor = NULL;
    uint64_t flags = 0;
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        tensor = PyCapsule_GetPointer(capsule, "dltensor");
    } else if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major == DLPACK_MAJOR) tensor = &versioned->tensor, flags = versioned->flags;
    }
    if (!tensor) return PyErr_Format(PyExc_TypeError, "gave no tensor of DLPack 0 or 1");
    int32_t device = tensor->device_type;
    if (device != DLPACK_CPU && device != DLPACK_CUDA_HOST && device != DLPACK_ROCM_HOST)
        return PyErr_Format(PyExc_ValueError, "is not in the host's memory: move it to the CPU");
    if (tensor->lanes != 1) return PyErr_Format(PyExc_TypeError, "holds something other than plain numbers");
    PyObject *shape = tuple_of(tensor->shape, tensor->rank);
    if (!shape) return NULL;
    PyObject *strides = tensor->strides ? tuple_of(tensor->strides, tensor->rank) : Py_NewRef(Py_None);
    unsigned long long address = tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
    return Py_BuildValue("OKNNiiO", capsule, address, shape, strides, tensor->code, tensor->bits,
                         flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY) ? Py_True : Py_False);
}

/* The capsule is never marked as used, so it frees the tensor when it goes. */
PyObject *describe_tensor(PyObject *module, PyObject *object) {
    (void)module;
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    PyObject *capsule = method ? export_tensor(method) : NULL;
    PyObject *description = capsule ? describe(capsule) : NULL;
    /* Not every capsule's destructor expects an exception to be set. */
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    Py_XDECREF(capsule);
    Py_XDECREF(method);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    return description;
}
