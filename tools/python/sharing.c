/* Passing a buffer's memory to and from another library. kvmrt/_sharing.py and kvmrt/_cuda.py decide when. */
#include "tools/python/core.h"

PyObject *import_buffer(PyObject *module, PyObject *args) {
    (void)module;
    vm_object *vm;
    unsigned long long address, size, stream;
    if (!PyArg_ParseTuple(args, "O!KKK", &vm_type, &vm, &address, &size, &stream) || !begin_call())
        return NULL;
    kvm_error error;
    kvm_device *device;
    kvm_buffer *handle;
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = kvm_device_find_memory(vm->handle, "cuda", address, &device, &error);
    if (!status) status = kvm_buffer_import(device, address, size, stream, &handle, &error);
    PyEval_RestoreThread(state);
    end_call();
    return status ? raise_error(&error, NULL) : adopt_buffer(vm, device, device, handle);
}

/* Without the GIL. */
static kvm_status find_place(const buffer_object *buffer, bool is_on_gpu, kvm_device **place,
                             kvm_error *error) {
    *place = buffer->home;
    return is_on_gpu ? KVM_OK : find_device(buffer->vm, "cpu", NULL, place, error);
}

PyObject *export_buffer(PyObject *self, PyObject *args) {
    const buffer_object *buffer = (buffer_object *)self;
    int is_on_gpu;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "pK", &is_on_gpu, &stream) || !begin_call()) return NULL;
    kvm_error error;
    kvm_device *place;
    uint64_t address = 0;
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = find_place(buffer, is_on_gpu, &place, &error);
    if (!status) status = kvm_buffer_export(buffer->handle, place, stream, &address, &error);
    PyEval_RestoreThread(state);
    end_call();
    return status ? raise_run_error(&error, NULL) : PyLong_FromUnsignedLongLong(address);
}

PyObject *acquire_buffer(PyObject *self, PyObject *args) {
    const buffer_object *buffer = (buffer_object *)self;
    vm_object *vm = buffer->vm;
    int is_on_gpu, waits;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "pKp", &is_on_gpu, &stream, &waits)) return NULL;
    if (!check_process(buffer) || !note_queued(vm) || !begin_call()) return NULL;
    kvm_error error;
    kvm_device *place;
    kvm_event *event;
    waiter w = {.state = PyEval_SaveThread(), .cancels_all = true};
    kvm_status status = find_place(buffer, is_on_gpu, &place, &error);
    if (!status) status = await_room(vm, UINT64_MAX, &w, &error);
    if (!status) status = kvm_buffer_acquire(buffer->handle, place, stream, waits ? &event : NULL, &error);
    if (!status && waits) status = await_event(vm, event, &w, &error);
    bool goes_on = end_wait(vm, &w) && note_queued(vm);
    end_call();
    if (!goes_on) return NULL;
    return status ? raise_run_error(&error, NULL) : Py_NewRef(Py_None);
}

static bool has_succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result;
}

bool take_back(buffer_object *buffer, bool is_written) {
    return !buffer->share || has_succeeded(PyObject_CallMethod(buffer->share, "take_back", "OO", buffer,
                                                               is_written ? Py_True : Py_False));
}

bool give_back(buffer_object *buffer) {
    return !buffer->share || has_succeeded(PyObject_CallMethod(buffer->share, "give_back", "O", buffer));
}
