/* The VM, its output, and what ends a call early. */
#include "tools/python/core.h"

#include <time.h>

enum { EXIT_PATIENCE_MS = 3000 };

/* The GIL guards these three. */
static size_t calls_in_process;
static unsigned long exiting_thread;
static unsigned forks;

static _Thread_local size_t calls_in_thread;
static _Thread_local bool is_printing, is_finding_device;
static _Thread_local char notices[1024];

bool is_left_behind(void) {
    return exiting_thread && exiting_thread != PyThread_get_thread_ident();
}

/* SystemExit ends a daemon thread without a word. */
static bool outlives_interpreter(void) {
    if (!is_left_behind()) return false;
    PyErr_SetNone(PyExc_SystemExit);
    return true;
}

bool is_exiting(void) {
    return exiting_thread != 0;
}

bool is_inherited(const vm_object *vm) {
    return vm->forks != forks;
}

bool begin_call(void) {
    if (outlives_interpreter()) return false;
    if (is_printing) {
        PyErr_SetString(PyExc_RuntimeError, "kvmrt cannot be called while it is writing to sys.stdout");
        return false;
    }
    calls_in_process++;
    calls_in_thread++;
    return true;
}

void end_call(void) {
    calls_in_process--;
    calls_in_thread--;
}

static bool has_failed_here(const vm_object *vm) {
    return vm->failure[0] && (!vm->failed_thread || vm->failed_thread == PyThread_get_thread_ident());
}

void forget_failure(vm_object *vm) {
    if (!has_failed_here(vm)) return;
    PyObject *failure[3];
    memcpy(failure, vm->failure, sizeof failure);
    memset(vm->failure, 0, sizeof failure);
    for (int i = 0; i < 3; i++) Py_XDECREF(failure[i]);
}

bool may_go_on(vm_object *vm) {
    if (has_failed_here(vm)) {
        PyErr_Restore(vm->failure[0], vm->failure[1], vm->failure[2]);
        memset(vm->failure, 0, sizeof vm->failure);
        return false;
    }
    return !outlives_interpreter() && check_signals();
}

PyObject *stop_calls(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    exiting_thread = PyThread_get_thread_ident();
    for (int waited = 0; calls_in_process > calls_in_thread && waited < EXIT_PATIENCE_MS; waited++) {
        PyThreadState *state = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(state);
    }
    Py_RETURN_NONE;
}

PyObject *forget_calls(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    calls_in_process = calls_in_thread;
    exiting_thread = 0;
    forks++;
    forget_busy_vms();
    Py_RETURN_NONE;
}

static bool write_to_stdout(const char *text, size_t length) {
    PyObject *stream = Py_XNewRef(PySys_GetObject("stdout"));
    bool written = !stream || stream == Py_None;
    if (!written) {
        PyObject *lines = PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, "replace");
        written = lines && !PyFile_WriteObject(lines, stream, Py_PRINT_RAW);
        Py_XDECREF(lines);
    }
    Py_XDECREF(stream);
    return written;
}

static bool warn(const char *text, size_t length) {
    (void)length;
    return !PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", text);
}

/* Runs on any thread, also inside a call of the library that was made with the GIL and an exception set. */
static void tell(vm_object *vm, bool (*say)(const char *, size_t), const char *text, size_t length) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *earlier[3];
    PyErr_Fetch(&earlier[0], &earlier[1], &earlier[2]);
    bool was_printing = is_printing;
    is_printing = true;
    erase_progress();
    if (!vm->failure[0] && !say(text, length)) {
        PyErr_Fetch(&vm->failure[0], &vm->failure[1], &vm->failure[2]);
        vm->failed_thread = calls_in_thread ? PyThread_get_thread_ident() : 0;
    }
    is_printing = was_printing;
    PyErr_Restore(earlier[0], earlier[1], earlier[2]);
    PyGILState_Release(state);
}

static void print(void *user, const char *text, size_t length) {
    tell(user, write_to_stdout, text, length);
}

/* A warning about the choice of a device waits, so that it can name the caller's line. */
static void note(void *user, const char *text) {
    if (!is_finding_device) {
        tell(user, warn, text, strlen(text));
        return;
    }
    size_t used = strlen(notices);
    snprintf(notices + used, sizeof notices - used, "%s%s", used ? "; " : "", text);
}

kvm_status find_device(vm_object *vm, const char *name, const kvm_module *module, kvm_device **device,
                       kvm_error *error) {
    is_finding_device = true;
    kvm_status status = kvm_device_find(vm->handle, name, module, device, error);
    is_finding_device = false;
    return status;
}

PyObject *take_notices(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *text = decode_text(notices);
    *notices = '\0';
    return text;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    kvm_vm_options options = {
        .size = sizeof options, .on_output = print, .on_span = log_span, .on_notice = note};
    unsigned long long max_memory;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "zIKz#", &options.device, &options.cpu_threads, &max_memory,
                          &options.cache_dir, &length))
        return NULL;
    vm_object *vm = (vm_object *)type->tp_alloc(type, 0);
    if (!vm) return NULL;
    options.max_memory = max_memory;
    options.user = vm;
    vm->forks = forks;
    kvm_error error;
    if (!kvm_vm_create(&options, &vm->handle, &error)) {
        kvm_vm_pause_timeline(vm->handle, true);
        return &vm->base;
    }
    Py_DECREF(vm);
    return raise_error(&error, NULL);
}

/* Each call holds a reference, as does the set of busy VMs, so there is no work to wait for. */
static void destroy(PyObject *self) {
    vm_object *vm = (vm_object *)self;
    kvm_vm_release(vm->handle);
    clear_spans(&vm->spans);
    for (int i = 0; i < 3; i++) Py_XDECREF(vm->failure[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *list_device(PyObject *self, PyObject *args) {
    uint32_t index;
    if (!PyArg_ParseTuple(args, "I", &index) || !begin_call()) return NULL;
    kvm_device_info info = {.size = sizeof info};
    kvm_error error;
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = kvm_device_list(((vm_object *)self)->handle, index, &info, &error);
    PyEval_RestoreThread(state);
    end_call();
    if (status == KVM_ERROR_NO_DEVICE) Py_RETURN_NONE;
    return status ? raise_error(&error, NULL) : describe_device(&info);
}

static PyObject *cancel(PyObject *self, PyObject *unused) {
    (void)unused;
    kvm_vm_cancel(((vm_object *)self)->handle);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"device", list_device, METH_VARARGS, NULL},
    {"sync", sync_vm, METH_NOARGS, NULL},
    {"cancel", cancel, METH_NOARGS, NULL},
    {"pause_timeline", pause_timeline, METH_NOARGS, NULL},
    {"resume_timeline", resume_timeline, METH_NOARGS, NULL},
    {0},
};

PyTypeObject vm_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.VM",
    .tp_basicsize = sizeof(vm_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
};
