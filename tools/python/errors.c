/* The library's errors, and bad arguments, as exceptions. */
#include "tools/common/matrices.h"
#include "tools/python/core.h"

#include "tools/blocks/block.h"

PyObject *decode_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *describe_place(const kvm_place *place) {
    return Py_BuildValue("NII", PyUnicode_DecodeFSDefault(place->file), place->line, place->column);
}

static const char *class_name(kvm_status status) {
    switch (status) {
    case KVM_ERROR_MODULE:
    case KVM_ERROR_VERSION: return "ModuleError";
    case KVM_ERROR_TRAP: return "Trap";
    case KVM_ERROR_REFUSED: return "Refused";
    case KVM_ERROR_CANCELLED: return "Cancelled";
    case KVM_ERROR_NO_DEVICE:
    case KVM_ERROR_UNSUPPORTED:
    case KVM_ERROR_DEVICE: return "DeviceError";
    case KVM_ERROR_ARGUMENT: return "ValueError";
    case KVM_ERROR_MEMORY: return "MemoryError";
    case KVM_ERROR_FILE: return "OSError";
    default: return "Error";
    }
}

static PyObject *make_error(const kvm_error *error, PyObject *diagnostics) {
    char text[2 * sizeof *error];
    kvm_format_error(text, sizeof text, error);
    PyObject *errors = PyImport_ImportModule("kvmrt._errors");
    if (!errors) return NULL;
    const uint32_t *gid = error->thread;
    PyObject *thread = error->has_thread ? Py_BuildValue("III", gid[0], gid[1], gid[2]) : Py_NewRef(Py_None);
    PyObject *exception = PyObject_CallMethod(
        errors, "make", "sNNNNN(NNN)O", class_name(error->status), decode_text(text),
        decode_text(error->message), decode_text(error->hint), decode_text(error->function), thread,
        describe_place(&error->at), describe_place(&error->call), describe_place(&error->launch),
        diagnostics ? diagnostics : Py_None);
    Py_DECREF(errors);
    return exception;
}

static PyObject *raise_made(PyObject *exception) {
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return NULL;
}

PyObject *raise_error(const kvm_error *error, PyObject *diagnostics) {
    return raise_made(make_error(error, diagnostics));
}

PyObject *raise_run_error(const kvm_error *error, PyObject *called) {
    PyObject *exception = make_error(error, NULL);
    PyObject *origins = exception ? PyImport_ImportModule("kvmrt._origin") : NULL;
    PyObject *none =
        origins ? PyObject_CallMethod(origins, "quote_source", "OO", exception, called ? called : Py_None)
                : NULL;
    if (!none) Py_CLEAR(exception);
    Py_XDECREF(none);
    Py_XDECREF(origins);
    return raise_made(exception);
}

bool ignore_error(PyObject *expected) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(expected)) return false;
    PyErr_Clear();
    return true;
}

void refuse(PyObject *exception, const parameter *param, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *reason = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (!reason) return;
    char type[32];
    param_format_type(type, sizeof type, &param->info);
    if (holds_words(param))
        PyErr_Format(exception, "%s(): '%s' is the block %s, %U", param->function, param->info.name,
                     block_describe_layout(&param->info.binding->layout).text, reason);
    else
        PyErr_Format(exception, "%s(): '%s' is %s, %U", param->function, param->info.name, type, reason);
    Py_DECREF(reason);
}
