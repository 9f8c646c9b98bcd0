/* An array result as a NumPy array. Its buffer stays mapped for as long as any view of it lives. */
#include "tools/python/core.h"

typedef struct memory_object {
    PyObject base;
    kvm_buffer *buffer;
    bool is_mapped;
    void *bytes;
    Py_ssize_t size;
} memory_object;

static int lend(PyObject *self, Py_buffer *view, int flags) {
    static char nothing;
    memory_object *memory = (memory_object *)self;
    return PyBuffer_FillInfo(view, self, memory->size ? memory->bytes : &nothing, memory->size, false, flags);
}

static void destroy(PyObject *self) {
    memory_object *memory = (memory_object *)self;
    if (memory->is_mapped) kvm_buffer_unmap(memory->buffer, NULL);
    kvm_buffer_release(memory->buffer);
    Py_TYPE(self)->tp_free(self);
}

static PyBufferProcs buffer_protocol = {.bf_getbuffer = lend};

PyTypeObject memory_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Memory",
    .tp_basicsize = sizeof(memory_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = destroy,
    .tp_as_buffer = &buffer_protocol,
};

static PyObject *shape_of(const kvm_value *value, uint32_t rows) {
    kvm_type type = value->type;
    uint32_t lengths[KVM_MAX_RANK + 2] = {0}, axes = type.rank;
    memcpy(lengths, value->as.array.shape, sizeof value->as.array.shape);
    if (rows) lengths[axes++] = rows;
    if (type.components > 1) lengths[axes++] = type.components / (rows ? rows : 1);
    PyObject *shape = PyTuple_New(axes);
    for (uint32_t d = 0; shape && d < axes; d++) {
        PyObject *length = PyLong_FromUnsignedLong(lengths[d]);
        PyTuple_SET_ITEM(shape, d, length);
        if (!length) Py_CLEAR(shape);
    }
    return shape;
}

PyObject *adopt_array(const kvm_value *value, uint32_t rows, bool *took_buffer) {
    memory_object *memory = (memory_object *)memory_type.tp_alloc(&memory_type, 0);
    if (!memory) return NULL;
    memory->buffer = value->as.array.buffer;
    memory->size = (Py_ssize_t)kvm_buffer_size(memory->buffer);
    *took_buffer = true;

    kvm_error error;
    PyThreadState *state = PyEval_SaveThread();
    memory->is_mapped = !kvm_buffer_map(memory->buffer, KVM_INOUT, &memory->bytes, &error);
    PyEval_RestoreThread(state);
    PyObject *numpy = memory->is_mapped ? PyImport_ImportModule("numpy") : raise_error(&error, NULL);
    PyObject *array = NULL;
    if (numpy)
        array = PyObject_CallMethod(numpy, "ndarray", "NsOK", shape_of(value, rows),
                                    dtype_name(value->type.scalar), memory,
                                    (unsigned long long)value->as.array.offset);
    Py_XDECREF(numpy);
    Py_DECREF(memory);
    return array;
}

PyObject *view_memory(const kvm_value *value, uint32_t rows, PyObject *whole, uint64_t offset) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    /* Unlike ndarray, frombuffer holds the loan, so that the owner cannot resize its memory. */
    PyObject *bytes = numpy ? PyObject_CallMethod(numpy, "frombuffer", "Os", whole, "uint8") : NULL;
    PyObject *array = NULL;
    if (bytes)
        array = PyObject_CallMethod(numpy, "ndarray", "NsNK", shape_of(value, rows),
                                    dtype_name(value->type.scalar), bytes, (unsigned long long)offset);
    Py_XDECREF(numpy);
    return array;
}

PyObject *view_buffer(const kvm_value *value, uint32_t rows, PyObject *like, PyObject *buffer) {
    PyObject *arrays = PyImport_ImportModule("kvmrt._array");
    if (!arrays) return NULL;
    PyObject *made = PyObject_CallMethod(arrays, "adopt", "OOKsN", like, buffer,
                                         (unsigned long long)value->as.array.offset,
                                         dtype_name(value->type.scalar), shape_of(value, rows));
    Py_DECREF(arrays);
    return made;
}
