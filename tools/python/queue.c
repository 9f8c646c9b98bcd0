/* Work that outlives its call: waiting for it, and keeping its VM alive until its errors have been seen. */
#include "tools/python/core.h"

#include "tools/common/progress.h"

#include <sched.h>
#include <time.h>

enum {
    POLL_NS = 100000,    /* brief work is over before a sleeper could be woken */
    SLICE_NS = 20000000, /* how late a signal's handler may run */
    PROGRESS_FROM_NS = 1000000000,
    PROGRESS_EVERY_NS = 100000000,
    CALL_SITES = 61
};

/* The GIL guards these. */
static PyObject *busy_vms;   /* a set of those with work that no sync has followed */
static PyObject *call_files; /* each file name that a queued call has named, so that its text stays valid */

static progress_line progress;
static const waiter *progress_owner; /* the one wait that shows it */
static uint64_t progress_drawn_ns;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void erase_progress(void) {
    if (!progress_owner) return;
    progress_line_hold(&progress);
    progress_line_release(&progress);
}

static void show_progress(const vm_object *vm, waiter *w) {
    uint64_t now = now_ns();
    if (!w->began_ns) w->began_ns = now - SLICE_NS;
    if (now - w->began_ns < PROGRESS_FROM_NS || now - progress_drawn_ns < PROGRESS_EVERY_NS) return;
    if (!progress_owner) {
        progress_owner = w;
        progress = progress_line_new();
        /* A notebook replaces sys.stderr, and its process may still have the terminal of its server. */
        progress.is_wanted &= PySys_GetObject("stderr") == PySys_GetObject("__stderr__");
    }
    if (progress_owner != w || !progress.is_wanted) return;
    progress_drawn_ns = now;
    progress_line_draw(&progress, vm->handle, (double)(now - w->began_ns) / 1e9);
}

bool keeps_waiting(vm_object *vm, waiter *w) {
    PyEval_RestoreThread(w->state);
    w->has_raised = !may_go_on(vm);
    if (!w->has_raised) show_progress(vm, w);
    /* An exit waits for queued work, so a daemon thread's end must not cancel it. */
    bool cancels = w->has_raised && w->cancels_all && !is_left_behind();
    w->state = PyEval_SaveThread();
    if (cancels) kvm_vm_cancel(vm->handle);
    return !w->has_raised;
}

kvm_status await_room(vm_object *vm, uint64_t most_held_bytes, waiter *w, kvm_error *error) {
    for (;;) {
        kvm_status status = kvm_vm_wait_for_room(vm->handle, most_held_bytes, SLICE_NS, error);
        if (status != KVM_PENDING || !keeps_waiting(vm, w)) return status;
    }
}

/* Waiting for ever would let this thread help, but it could then run no signal's handler. */
kvm_status await_event(vm_object *vm, kvm_event *event, waiter *w, kvm_error *error) {
    kvm_status status;
    uint64_t began = now_ns();
    while ((status = kvm_event_wait(event, 0, error)) == KVM_PENDING && now_ns() - began < POLL_NS)
        sched_yield();
    while (status == KVM_PENDING && (status = kvm_event_wait(event, SLICE_NS, error)) == KVM_PENDING) {
        if (keeps_waiting(vm, w)) continue;
        kvm_event_cancel(event);
        status = kvm_event_wait(event, KVM_FOREVER, error);
    }
    kvm_event_release(event);
    return status;
}

bool end_wait(vm_object *vm, waiter *w) {
    PyEval_RestoreThread(w->state);
    if (progress_owner == w) {
        erase_progress();
        progress_owner = NULL;
    }
    if (w->has_raised) forget_failure(vm);
    return !w->has_raised && may_go_on(vm);
}

bool note_queued(vm_object *vm) {
    vm->queued++;
    if (vm->is_busy) return true;
    if (!busy_vms) busy_vms = PySet_New(NULL);
    return vm->is_busy = busy_vms && !PySet_Add(busy_vms, &vm->base);
}

static bool is_in_package(const char *file) {
    const char *slash = strrchr(file, '/');
    return slash && slash - file >= 6 && !strncmp(slash - 6, "/kvmrt/_", 8);
}

static const char *keep_file_name(PyObject *name) {
    if (!call_files) call_files = PyDict_New();
    PyObject *kept = call_files ? PyDict_SetDefault(call_files, name, name) : NULL;
    return kept ? PyUnicode_AsUTF8(kept) : NULL;
}

/* Finding a line takes longer, the longer its function is. The GIL guards these. */
static struct call_site {
    PyCodeObject *code; /* a reference */
    const char *file;   /* NULL if it is the package's own */
    int instruction;
    uint32_t line;
} call_sites[CALL_SITES];

#if PY_VERSION_HEX < 0x030B0000
#include <frameobject.h>
#define PyFrame_GetLasti(frame) ((frame)->f_lasti)
#endif

static void name_frame(PyFrameObject *frame, kvm_run_options *options) {
    struct call_site site = {.code = PyFrame_GetCode(frame), .instruction = PyFrame_GetLasti(frame)};
    struct call_site *kept =
        &call_sites[((uintptr_t)site.code / 16 + (unsigned)site.instruction) % CALL_SITES];
    PyCodeObject *spare = site.code;
    if (kept->code != site.code || kept->instruction != site.instruction) {
        const char *file = PyUnicode_AsUTF8(site.code->co_filename);
        if (file && !is_in_package(file)) site.file = keep_file_name(site.code->co_filename);
        site.line = (uint32_t)PyFrame_GetLineNumber(frame);
        spare = kept->code;
        *kept = site;
    }
    options->file = kept->file;
    options->line = kept->line;
    Py_XDECREF(spare);
}

void name_call_site(kvm_run_options *options) {
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame) {
        name_frame(frame, options);
        PyFrameObject *outer = options->file || PyErr_Occurred() ? NULL : PyFrame_GetBack(frame);
        Py_DECREF(frame);
        frame = outer;
    }
    PyErr_Clear(); /* a name that is no text only costs the place */
}

PyObject *sync_vm(PyObject *self, PyObject *unused) {
    (void)unused;
    vm_object *vm = (vm_object *)self;
    if (!begin_call()) return NULL;
    uint64_t queued = vm->queued;
    kvm_error error;
    kvm_event *event;
    waiter w = {.state = PyEval_SaveThread(), .cancels_all = true};
    kvm_status status = await_room(vm, UINT64_MAX, &w, &error);
    if (!status) status = kvm_vm_sync(vm->handle, &event, &error);
    if (!status) status = await_event(vm, event, &w, &error);
    bool goes_on = end_wait(vm, &w);
    end_call();
    if (!goes_on) return NULL;
    if (status) return raise_run_error(&error, NULL);
    if (vm->is_busy && vm->queued == queued) {
        vm->is_busy = false;
        if (PySet_Discard(busy_vms, self) < 0) return NULL;
    }
    Py_RETURN_NONE;
}

static bool is_idle(const vm_object *vm) {
    kvm_event *event;
    kvm_progress found = {.size = sizeof found};
    if (kvm_vm_wait_for_room(vm->handle, UINT64_MAX, 0, NULL) || kvm_vm_sync(vm->handle, &event, NULL))
        return false;
    /* Unlike a wait, this collects no error. */
    bool has_ended = !kvm_vm_progress(vm->handle, event, &found, NULL) && found.share == 1;
    kvm_event_release(event);
    return has_ended;
}

PyObject *list_busy_vms(PyObject *module, PyObject *only_abandoned) {
    (void)module;
    PyObject *all = busy_vms ? PySequence_List(busy_vms) : PyList_New(0);
    for (Py_ssize_t i = all ? PyList_GET_SIZE(all) : 0; only_abandoned == Py_True && all && i--;) {
        PyObject *vm = PyList_GET_ITEM(all, i);
        bool is_abandoned = Py_REFCNT(vm) == 2; /* by all but the set and the list */
        if ((!is_abandoned || !is_idle((vm_object *)vm)) && PySequence_DelItem(all, i)) Py_CLEAR(all);
    }
    return all;
}

void forget_busy_vms(void) {
    Py_CLEAR(busy_vms);
    progress_owner = NULL;
}
