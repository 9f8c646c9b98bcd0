/* Collecting the VM's spans, for kvmrt/_timeline.py. */
#include "tools/python/core.h"

typedef struct logged_span {
    struct logged_span *next;
    kvm_span span;
    char texts[];
} logged_span;

void log_span(void *user, const kvm_span *span) {
    span_log *log = &((vm_object *)user)->spans;
    size_t name_size = strlen(span->name) + 1, device_size = strlen(span->device) + 1;
    logged_span *logged = malloc(sizeof *logged + name_size + device_size);
    log->is_incomplete |= !logged;
    if (!logged) return;
    *logged = (logged_span){.span = *span};
    logged->span.name = memcpy(logged->texts, span->name, name_size);
    logged->span.device = memcpy(logged->texts + name_size, span->device, device_size);
    *(log->last ? &log->last->next : &log->first) = logged;
    log->last = logged;
}

void clear_spans(span_log *log) {
    for (logged_span *logged = log->first, *next; logged; logged = next) {
        next = logged->next;
        free(logged);
    }
    *log = (span_log){0};
}

static PyObject *describe(const kvm_span *span) {
    return Py_BuildValue("iNNKKKIO", span->kind, decode_text(span->name), decode_text(span->device),
                         (unsigned long long)span->start_ns, (unsigned long long)span->duration_ns,
                         (unsigned long long)span->amount, span->track, span->cache_hit ? Py_True : Py_False);
}

PyObject *pause_timeline(PyObject *self, PyObject *unused) {
    (void)unused;
    vm_object *vm = (vm_object *)self;
    if (!begin_call()) return NULL;
    PyThreadState *state = PyEval_SaveThread();
    kvm_vm_pause_timeline(vm->handle, true);
    PyEval_RestoreThread(state);
    end_call();
    PyObject *all = vm->spans.is_incomplete ? PyErr_NoMemory() : PyList_New(0);
    for (const logged_span *logged = vm->spans.first; all && logged; logged = logged->next) {
        PyObject *span = describe(&logged->span);
        if (!span || PyList_Append(all, span)) Py_CLEAR(all);
        Py_XDECREF(span);
    }
    clear_spans(&vm->spans);
    return all;
}

PyObject *resume_timeline(PyObject *self, PyObject *unused) {
    (void)unused;
    kvm_vm_pause_timeline(((vm_object *)self)->handle, false);
    Py_RETURN_NONE;
}
