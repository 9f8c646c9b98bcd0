/* Reading and making DLPack's capsules, for kvmrt/_host.py and kvmrt/_sharing.py. */
#include "tools/python/dlpack.h"

#include "tools/python/core.h"

static const char old_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

static PyObject *export_tensor(PyObject *method, PyObject *stream) {
    PyObject *keywords = Py_BuildValue("{s(ii)}", "max_version", DLPACK_MAJOR, 0);
    if (keywords && stream != Py_None && PyDict_SetItemString(keywords, "stream", stream)) Py_CLEAR(keywords);
    if (!keywords) return NULL;
    PyObject *capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* it is older than the keyword */
        if (!PyDict_DelItemString(keywords, "max_version"))
            capsule = PyObject_VectorcallDict(method, NULL, 0, keywords);
    }
    Py_DECREF(keywords);
    return capsule;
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
    if (PyCapsule_IsValid(capsule, old_name)) {
        tensor = PyCapsule_GetPointer(capsule, old_name);
    } else if (PyCapsule_IsValid(capsule, versioned_name)) {
        const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, versioned_name);
        if (versioned->major == DLPACK_MAJOR) tensor = &versioned->tensor, flags = versioned->flags;
    }
    if (!tensor) return PyErr_Format(PyExc_TypeError, "gave no tensor of DLPack 0 or 1");
    if (tensor->lanes != 1) return PyErr_Format(PyExc_TypeError, "holds something other than plain numbers");
    PyObject *shape = tuple_of(tensor->shape, tensor->rank);
    if (!shape) return NULL;
    PyObject *strides = tensor->strides ? tuple_of(tensor->strides, tensor->rank) : Py_NewRef(Py_None);
    unsigned long long address = tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
    return Py_BuildValue("OiKNNiiO", capsule, tensor->device_type, address, shape, strides, tensor->code,
                         tensor->bits, flags & (DLPACK_READ_ONLY | DLPACK_IS_COPY) ? Py_True : Py_False);
}

/* The capsule is never marked as used, so it frees the tensor when it goes. */
PyObject *describe_tensor(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *object, *stream;
    if (!PyArg_ParseTuple(args, "OO", &object, &stream)) return NULL;
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    PyObject *capsule = method ? export_tensor(method, stream) : NULL;
    PyObject *description = capsule ? describe(capsule) : NULL;
    /* Not every capsule's destructor expects an exception to be set. */
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    Py_XDECREF(capsule);
    Py_XDECREF(method);
    PyErr_Restore(raised[0], raised[1], raised[2]);
    return description;
}

typedef struct made_tensor {
    union {
        dlpack_managed old;
        dlpack_versioned versioned;
    };
    PyObject *owner;
    int64_t shape[MAX_AXES], strides[MAX_AXES];
} made_tensor;

/* The consumer may call this from any thread, and even after the interpreter has ended. */
static void delete_tensor(made_tensor *made) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(made->owner);
        PyGILState_Release(state);
    }
    free(made);
}

static void delete_old(dlpack_managed *self) {
    delete_tensor(self->manager);
}

static void delete_versioned(dlpack_versioned *self) {
    delete_tensor(self->manager);
}

/* A consumer that takes the tensor renames the capsule. */
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, old_name) || PyCapsule_IsValid(capsule, versioned_name))
        delete_tensor(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

PyObject *make_tensor(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *owner;
    array_object *array;
    unsigned long long address;
    int is_versioned, is_copy;
    dlpack_tensor tensor = {.lanes = 1};
    if (!PyArg_ParseTuple(args, "OO!K(ii)bpp", &owner, &array_type, &array, &address, &tensor.device_type,
                          &tensor.device_id, &tensor.code, &is_versioned, &is_copy))
        return NULL;
    made_tensor *made = calloc(1, sizeof *made);
    if (!made) return PyErr_NoMemory();
    tensor.data = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    tensor.rank = array->form.rank;
    tensor.bits = (uint8_t)array->form.bits;
    tensor.shape = memcpy(made->shape, array->form.shape, sizeof made->shape);
    tensor.strides = made->strides;
    uint64_t stride = 1;
    for (int d = tensor.rank; d--; stride *= (uint64_t)made->shape[d]) made->strides[d] = (int64_t)stride;
    if (is_versioned)
        made->versioned =
            (dlpack_versioned){DLPACK_MAJOR, 0, made, delete_versioned, is_copy ? DLPACK_IS_COPY : 0, tensor};
    else
        made->old = (dlpack_managed){tensor, made, delete_old};
    made->owner = Py_NewRef(owner);
    PyObject *capsule = PyCapsule_New(made, is_versioned ? versioned_name : old_name, destroy_capsule);
    if (!capsule) delete_tensor(made);
    return capsule;
}
