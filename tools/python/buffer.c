/* The bytes of a kvmrt.Array, and what a call needs to know of one. kvmrt/_array.py has the rest. */
#include "tools/python/core.h"

/* A loop that makes an array at each step must not hold one for every call in the queue. */
enum { MOST_HELD_BYTES = 32 << 20 };

PyObject *adopt_buffer(vm_object *vm, kvm_device *device, kvm_device *home, kvm_buffer *handle) {
    buffer_object *buffer = (buffer_object *)buffer_type.tp_alloc(&buffer_type, 0);
    if (!buffer) {
        kvm_buffer_release(handle);
        return NULL;
    }
    buffer->vm = (vm_object *)Py_NewRef(vm);
    buffer->device = device;
    buffer->home = home;
    buffer->handle = handle;
    return &buffer->base;
}

/* Finding "auto" takes too long to repeat for each array. */
static kvm_status find_home(vm_object *vm, const char *name, kvm_device **home, kvm_error *error) {
    *home = name ? NULL : atomic_load(&vm->default_device);
    kvm_status status = *home ? KVM_OK : find_device(vm, name, NULL, home, error);
    if (!status && !name) atomic_store(&vm->default_device, *home);
    return status;
}

static kvm_status allocate(vm_object *vm, kvm_device *home, uint64_t size, waiter *w, kvm_buffer **handle,
                           kvm_error *error) {
    kvm_status status = await_room(vm, MOST_HELD_BYTES, w, error);
    if (!status) status = kvm_buffer_create_on(home, size, handle, error);
    if (status != KVM_ERROR_MEMORY) return status;
    status = await_room(vm, 0, w, error);
    return status ? status : kvm_buffer_create_on(home, size, handle, error);
}

static PyObject *create_buffer(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)type, (void)keywords;
    vm_object *vm;
    unsigned long long size;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!Kz", &vm_type, &vm, &size, &name) || !begin_call()) return NULL;
    kvm_error error;
    kvm_device *home = NULL;
    kvm_buffer *handle = NULL;
    waiter w = {.state = PyEval_SaveThread(), .cancels_all = true};
    kvm_status status = find_home(vm, name, &home, &error);
    if (!status) status = allocate(vm, home, size, &w, &handle, &error);
    bool goes_on = end_wait(vm, &w);
    end_call();
    if (goes_on)
        return status ? raise_error(&error, NULL) : adopt_buffer(vm, name ? home : NULL, home, handle);
    kvm_buffer_release(handle);
    return NULL;
}

static void destroy_buffer(PyObject *self) {
    buffer_object *buffer = (buffer_object *)self;
    /* Releasing imported memory waits for its work, which may be behind work that prints. */
    PyThreadState *state = buffer->share ? PyEval_SaveThread() : NULL;
    kvm_buffer_release(buffer->handle);
    if (state) PyEval_RestoreThread(state);
    Py_XDECREF(buffer->share);
    Py_DECREF(buffer->vm);
    Py_TYPE(self)->tp_free(self);
}

bool check_process(const buffer_object *buffer) {
    if (!is_inherited(buffer->vm)) return true;
    PyErr_SetString(PyExc_ValueError, "the array belongs to the process that forked this one: "
                                      "make it in the child, or give the child its numpy()");
    return false;
}

typedef struct transfer {
    enum { UPLOAD, DOWNLOAD, FILL, COPY } kind;
    buffer_object *buffer, *source;
    unsigned long long offset, source_offset, size;
    Py_buffer host; /* the memory, or a fill's pattern */
} transfer;

static kvm_status submit(const transfer *t, kvm_event **event, kvm_error *error) {
    kvm_buffer *buffer = t->buffer->handle;
    size_t length = (size_t)t->host.len;
    switch (t->kind) {
    case UPLOAD: return kvm_buffer_upload(buffer, t->offset, t->host.buf, length, event, error);
    case DOWNLOAD: return kvm_buffer_download(buffer, t->offset, t->host.buf, length, event, error);
    case FILL: return kvm_buffer_fill(buffer, t->offset, t->size, t->host.buf, length, event, error);
    case COPY: break;
    }
    return kvm_buffer_copy(buffer, t->offset, t->source->handle, t->source_offset, t->size, event, error);
}

/* One that borrows the host's memory, or uses shared memory, waits. The others are queued. */
static bool perform(const transfer *t) {
    vm_object *vm = t->buffer->vm;
    bool waits = t->kind == UPLOAD || t->kind == DOWNLOAD || t->buffer->share ||
                 (t->kind == COPY && t->source->share) || is_exiting();
    if ((!waits && !note_queued(vm)) || !begin_call()) return false;
    kvm_error error;
    kvm_event *event;
    waiter w = {.state = PyEval_SaveThread(), .cancels_all = true};
    kvm_status status = await_room(vm, UINT64_MAX, &w, &error);
    if (!status) status = submit(t, waits ? &event : NULL, &error);
    if (!status && waits) status = await_event(vm, event, &w, &error);
    bool goes_on = end_wait(vm, &w) && (waits || note_queued(vm));
    end_call();
    if (goes_on && status) raise_run_error(&error, NULL);
    return goes_on && !status;
}

static PyObject *conclude(transfer *t) {
    bool writes = t->kind != DOWNLOAD;
    bool is_done = check_process(t->buffer) && take_back(t->buffer, writes) &&
                   (t->kind != COPY || (check_process(t->source) && take_back(t->source, false))) &&
                   perform(t) && (!writes || give_back(t->buffer));
    if (t->host.obj) PyBuffer_Release(&t->host);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *upload(PyObject *self, PyObject *args) {
    transfer t = {.kind = UPLOAD, .buffer = (buffer_object *)self};
    return PyArg_ParseTuple(args, "Ky*", &t.offset, &t.host) ? conclude(&t) : NULL;
}

static PyObject *download(PyObject *self, PyObject *args) {
    transfer t = {.kind = DOWNLOAD, .buffer = (buffer_object *)self};
    return PyArg_ParseTuple(args, "Kw*", &t.offset, &t.host) ? conclude(&t) : NULL;
}

static PyObject *fill(PyObject *self, PyObject *args) {
    transfer t = {.kind = FILL, .buffer = (buffer_object *)self};
    return PyArg_ParseTuple(args, "KKy*", &t.offset, &t.size, &t.host) ? conclude(&t) : NULL;
}

static PyObject *copy(PyObject *self, PyObject *args) {
    transfer t = {.kind = COPY, .buffer = (buffer_object *)self};
    bool is_read =
        PyArg_ParseTuple(args, "KKO!K", &t.offset, &t.size, &buffer_type, &t.source, &t.source_offset);
    return is_read ? conclude(&t) : NULL;
}

static PyObject *describe(const kvm_device *device) {
    if (!device) Py_RETURN_NONE;
    kvm_device_info info = {.size = sizeof info};
    kvm_error error;
    return kvm_device_describe(device, &info, &error) ? raise_error(&error, NULL) : describe_device(&info);
}

static PyObject *chosen_device(PyObject *self, PyObject *unused) {
    (void)unused;
    return describe(((buffer_object *)self)->device);
}

static PyObject *home_device(PyObject *self, PyObject *unused) {
    (void)unused;
    return describe(((buffer_object *)self)->home);
}

static PyMethodDef methods[] = {
    {"upload", upload, METH_VARARGS, NULL},
    {"download", download, METH_VARARGS, NULL},
    {"fill", fill, METH_VARARGS, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {"export", export_buffer, METH_VARARGS, NULL},
    {"acquire", acquire_buffer, METH_VARARGS, NULL},
    {"device", chosen_device, METH_NOARGS, NULL},
    {"home", home_device, METH_NOARGS, NULL},
    {0},
};

static PyObject *get_share(PyObject *self, void *unused) {
    (void)unused;
    PyObject *share = ((buffer_object *)self)->share;
    return Py_NewRef(share ? share : Py_None);
}

static int set_share(PyObject *self, PyObject *share, void *unused) {
    (void)unused;
    Py_XSETREF(((buffer_object *)self)->share, share == Py_None ? NULL : Py_XNewRef(share));
    return 0;
}

static PyGetSetDef attributes[] = {{"share", get_share, set_share, NULL, NULL}, {0}};

PyTypeObject buffer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Buffer",
    .tp_basicsize = sizeof(buffer_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create_buffer,
    .tp_dealloc = destroy_buffer,
    .tp_methods = methods,
    .tp_getset = attributes,
};

static PyObject *create_array(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    PyObject *buffer, *shape;
    unsigned long long offset;
    layout form = {0};
    if (!PyArg_ParseTuple(args, "O!KIIO!", &buffer_type, &buffer, &offset, &form.code, &form.bits,
                          &PyTuple_Type, &shape))
        return NULL;
    if (PyTuple_GET_SIZE(shape) > MAX_AXES)
        return PyErr_Format(PyExc_ValueError, "an array has at most %d axes", MAX_AXES);
    for (; form.rank < PyTuple_GET_SIZE(shape); form.rank++)
        form.shape[form.rank] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape, form.rank));
    array_object *view = PyErr_Occurred() ? NULL : (array_object *)type->tp_alloc(type, 0);
    if (!view) return NULL;
    view->buffer = (buffer_object *)Py_NewRef(buffer);
    view->offset = offset;
    view->form = form;
    return &view->base;
}

static void destroy_array(PyObject *self) {
    Py_DECREF(((array_object *)self)->buffer);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Array",
    .tp_basicsize = sizeof(array_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = create_array,
    .tp_dealloc = destroy_array,
};
