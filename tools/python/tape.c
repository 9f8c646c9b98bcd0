/* The library's tape. kvmrt/_tape.py has the rest. */
#include "tools/python/core.h"

#include <kvmrt/tape.h>

typedef struct tape_object {
    PyObject base;
    vm_object *vm;
    kvm_tape *handle;
    bool is_recording;
} tape_object;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    vm_object *vm;
    unsigned long long ample_bytes;
    if (!PyArg_ParseTuple(args, "O!K", &vm_type, &vm, &ample_bytes)) return NULL;
    tape_object *tape = (tape_object *)type->tp_alloc(type, 0);
    if (!tape) return NULL;
    tape->vm = (vm_object *)Py_NewRef(vm);
    if (!begin_call()) {
        Py_DECREF(tape);
        return NULL;
    }
    kvm_error error;
    kvm_tape_options options = {.size = sizeof options, .ample_bytes = ample_bytes};
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = kvm_tape_begin(vm->handle, &options, &tape->handle, &error);
    PyEval_RestoreThread(state);
    end_call();
    tape->is_recording = !status;
    vm->tapes += tape->is_recording;
    if (!status) return &tape->base;
    Py_DECREF(tape);
    return raise_error(&error, NULL);
}

static void note_ended(tape_object *tape) {
    tape->vm->tapes -= tape->is_recording;
    tape->is_recording = false;
}

static PyObject *end(PyObject *self, PyObject *unused) {
    (void)unused;
    tape_object *tape = (tape_object *)self;
    if (!begin_call()) return NULL;
    kvm_error error;
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = kvm_tape_end(tape->handle, &error);
    PyEval_RestoreThread(state);
    end_call();
    if (status) return raise_error(&error, NULL);
    note_ended(tape);
    Py_RETURN_NONE;
}

static void destroy(PyObject *self) {
    tape_object *tape = (tape_object *)self;
    /* Ending waits for other threads' work, which may need the GIL to print. */
    PyThreadState *state = tape->is_recording ? PyEval_SaveThread() : NULL;
    kvm_tape_release(tape->handle);
    if (state) PyEval_RestoreThread(state);
    note_ended(tape);
    Py_DECREF(tape->vm);
    Py_TYPE(self)->tp_free(self);
}

static kvm_scalar float_named(const char *name) {
    static const kvm_scalar floats[] = {KVM_F32, KVM_F64, KVM_F16, KVM_BF16};
    for (size_t i = 0; i < sizeof floats / sizeof *floats; i++)
        if (!strcmp(name, dtype_name(floats[i]))) return floats[i];
    return KVM_BF16; /* which NumPy itself has no name for */
}

int read_floats(PyObject *object, void *to) {
    kvm_value *value = to;
    if (object == Py_None) return true;
    buffer_object *buffer;
    unsigned long long offset;
    const char *dtype;
    uint32_t *shape = value->as.array.shape;
    if (!PyArg_ParseTuple(object, "O!KsII", &buffer_type, &buffer, &offset, &dtype, &shape[0], &shape[1]))
        return false;
    value->type = (kvm_type){.scalar = (uint8_t)float_named(dtype), .components = 1, .rank = 2};
    value->as.array.buffer = buffer->handle;
    value->as.array.offset = offset;
    return true;
}

static bool read_seed(PyObject *object, kvm_seed *seed) {
    unsigned long long number;
    if (!PyArg_ParseTuple(object, "O&KO&", read_floats, &seed->output.array, &number, read_floats,
                          &seed->adjoint))
        return false;
    seed->output.number = number;
    return true;
}

typedef struct question {
    tape_object *tape;
    PyObject *seed_objects, *input_objects; /* tuples */
    kvm_seed *seeds;
    kvm_variable *inputs;
    kvm_value *gradients;
    waiter w;
} question;

static bool should_stop(void *user) {
    question *q = user;
    return !keeps_waiting(q->tape->vm, &q->w);
}

static PyObject *adopt_gradients(question *q, bool is_wanted) {
    Py_ssize_t count = PyTuple_GET_SIZE(q->input_objects);
    PyObject *all = is_wanted ? PyTuple_New(count) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        kvm_buffer *handle = q->gradients[i].as.array.buffer;
        if (!all) {
            kvm_buffer_release(handle);
            continue;
        }
        const buffer_object *input =
            (buffer_object *)PyTuple_GET_ITEM(PyTuple_GET_ITEM(q->input_objects, i), 0);
        PyObject *buffer = adopt_buffer(q->tape->vm, input->device, input->home, handle);
        PyTuple_SET_ITEM(all, i, buffer);
        if (!buffer) Py_CLEAR(all);
    }
    return all;
}

static PyObject *answer(question *q) {
    Py_ssize_t seed_count = PyTuple_GET_SIZE(q->seed_objects),
               input_count = PyTuple_GET_SIZE(q->input_objects);
    for (Py_ssize_t i = 0; i < seed_count; i++)
        if (!read_seed(PyTuple_GET_ITEM(q->seed_objects, i), &q->seeds[i])) return NULL;
    for (Py_ssize_t i = 0; i < input_count; i++)
        if (!read_floats(PyTuple_GET_ITEM(q->input_objects, i), &q->inputs[i].array)) return NULL;
    call_mode mode;
    if (!read_call_mode(q->tape->vm, &mode)) return NULL;
    Py_XDECREF(mode.comparer);
    if (!begin_call()) return NULL;
    kvm_error error;
    kvm_gradient_options options = {
        .size = sizeof options, .should_stop = should_stop, .user = q, .checks = mode.checks};
    /* The gradient's own work cannot end before the recorded work that it follows. */
    q->w = (waiter){.state = PyEval_SaveThread(), .cancels_all = true};
    kvm_status status = kvm_tape_gradient(q->tape->handle, q->seeds, (size_t)seed_count, q->inputs,
                                          q->gradients, (size_t)input_count, &options, &error);
    bool goes_on = end_wait(q->tape->vm, &q->w);
    end_call();
    if (goes_on && status) raise_run_error(&error, NULL);
    return adopt_gradients(q, goes_on && !status);
}

static PyObject *gradient(PyObject *self, PyObject *args) {
    question q = {.tape = (tape_object *)self};
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &q.seed_objects, &PyTuple_Type, &q.input_objects))
        return NULL;
    q.seeds = PyMem_Calloc((size_t)PyTuple_GET_SIZE(q.seed_objects) + 1, sizeof *q.seeds);
    q.inputs = PyMem_Calloc((size_t)PyTuple_GET_SIZE(q.input_objects) + 1, sizeof *q.inputs);
    q.gradients = PyMem_Calloc((size_t)PyTuple_GET_SIZE(q.input_objects) + 1, sizeof *q.gradients);
    PyObject *all = q.seeds && q.inputs && q.gradients ? answer(&q) : PyErr_NoMemory();
    PyMem_Free(q.seeds);
    PyMem_Free(q.inputs);
    PyMem_Free(q.gradients);
    return all;
}

static PyMethodDef methods[] = {
    {"end", end, METH_NOARGS, NULL},
    {"gradient", gradient, METH_VARARGS, NULL},
    {0},
};

PyTypeObject tape_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Tape",
    .tp_basicsize = sizeof(tape_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
};
