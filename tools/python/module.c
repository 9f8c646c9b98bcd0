/* Loading a module, describing it, and writing it out. */
#include "tools/common/matrices.h"
#include "tools/python/core.h"

typedef struct request {
    const char *name, *bytes, *device;
    Py_ssize_t size;
    kvm_module_options options;
    PyObject *diagnostics;
} request;

/* Called without the GIL. A failure leaves its exception set. */
static void note_diagnostic(void *user, const kvm_diagnostic *d) {
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        PyObject *fields =
            Py_BuildValue("s(NII)NNNI", d->severity == KVM_SEVERITY_NOTE ? "note" : "error",
                          PyUnicode_DecodeFSDefault(d->file), d->line, d->column, decode_text(d->message),
                          decode_text(d->hint), decode_text(d->source_line), d->length);
        if (fields) PyList_Append(user, fields);
        Py_XDECREF(fields);
    }
    PyGILState_Release(state);
}

/* The texts of a tuple of bytes, in an array for PyMem_Free. */
static const char **borrow_texts(PyObject *tuple, size_t *count) {
    *count = (size_t)PyTuple_GET_SIZE(tuple);
    const char **texts = PyMem_Calloc(*count + 1, sizeof *texts);
    if (!texts) PyErr_NoMemory();
    for (size_t i = 0; texts && i < *count; i++) {
        if (PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "y", &texts[i])) continue;
        PyMem_Free(texts);
        texts = NULL;
    }
    return texts;
}

static bool load(module_object *module, const request *asked) {
    if (!begin_call()) return false;
    kvm_vm *vm = module->vm->handle;
    kvm_error error;
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = asked->bytes
                            ? kvm_module_from_memory(vm, asked->bytes, (size_t)asked->size, &asked->options,
                                                     &module->handle, &error)
                            : kvm_module_from_file(vm, asked->name, &asked->options, &module->handle, &error);
    if (!status) status = find_device(module->vm, asked->device, module->handle, &module->device, &error);
    PyEval_RestoreThread(state);
    end_call();
    if (status && !PyErr_Occurred()) raise_error(&error, asked->diagnostics);
    return !PyErr_Occurred();
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    request asked = {0};
    PyObject *vm, *name, *defines, *folders;
    if (!PyArg_ParseTuple(args, "O!Oz#O!O!z", &vm_type, &vm, &name, &asked.bytes, &asked.size, &PyTuple_Type,
                          &defines, &PyTuple_Type, &folders, &asked.device) ||
        (name != Py_None && !PyArg_Parse(name, "y", &asked.name)))
        return NULL;
    module_object *module = (module_object *)type->tp_alloc(type, 0);
    if (!module) return NULL;
    module->vm = (vm_object *)Py_NewRef(vm);
    module->names_device = asked.device != NULL;

    kvm_module_options *options = &asked.options;
    *options = (kvm_module_options){.size = sizeof *options, .on_diagnostic = note_diagnostic};
    if (asked.bytes) options->name = asked.name;
    options->user = asked.diagnostics = PyList_New(0);
    if (options->user) options->defines = borrow_texts(defines, &options->define_count);
    if (options->defines) options->include_dirs = borrow_texts(folders, &options->include_dir_count);
    if (!options->include_dirs || !load(module, &asked)) Py_CLEAR(module);
    PyMem_Free((void *)options->defines);
    PyMem_Free((void *)options->include_dirs);
    Py_XDECREF(asked.diagnostics);
    return (PyObject *)module;
}

static void destroy(PyObject *self) {
    module_object *module = (module_object *)self;
    kvm_module_release(module->handle);
    Py_DECREF(module->vm);
    Py_TYPE(self)->tp_free(self);
}

static bool append_bytes(void *list, const void *bytes, size_t size) {
    PyObject *part = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
    bool appended = part && !PyList_Append(list, part);
    Py_XDECREF(part);
    return appended;
}

static PyObject *write_parts(PyObject *self, PyObject *args) {
    int as_text;
    PyObject *parts = PyArg_ParseTuple(args, "p", &as_text) ? PyList_New(0) : NULL;
    if (!parts) return NULL;
    kvm_module_form form = as_text ? KVM_FORM_TEXT : KVM_FORM_BYTECODE;
    kvm_error error;
    if (!kvm_module_write(((module_object *)self)->handle, form, append_bytes, parts, &error)) return parts;
    Py_DECREF(parts);
    return PyErr_Occurred() ? NULL : raise_error(&error, NULL);
}

static PyObject *describe_parameter(const kvm_param_info *info) {
    static const char *const accesses[] = {[KVM_IN] = "in", [KVM_OUT] = "out", [KVM_INOUT] = "inout"};
    char type[32];
    param_format_type(type, sizeof type, info);
    PyObject *preset = !info->default_value ? Py_NewRef(Py_None)
                       : info->type.rank    ? PyTuple_New(0)
                                            : make_value(info->default_value);
    return Py_BuildValue("NssiizNN", decode_text(info->name), type, dtype_name(info->type.scalar),
                         info->type.components * param_width(info), info->type.rank,
                         accesses[info->type.access], preset, describe_binding(info->binding));
}

typedef kvm_status (*describer)(const kvm_function *, uint32_t, kvm_param_info *, kvm_error *);

static PyObject *describe_parameters(const kvm_function *function, uint32_t count, describer describe) {
    PyObject *all = PyList_New(0);
    kvm_param_info info = {.size = sizeof info};
    for (uint32_t i = 0; all && i < count; i += param_width(&info)) {
        kvm_error error;
        PyObject *one =
            describe(function, i, &info, &error) ? raise_error(&error, NULL) : describe_parameter(&info);
        if (!one || PyList_Append(all, one)) Py_CLEAR(all);
        Py_XDECREF(one);
    }
    return all;
}

static PyObject *describe_function(PyObject *self, PyObject *args) {
    uint32_t index;
    if (!PyArg_ParseTuple(args, "I", &index)) return NULL;
    const kvm_function *function = kvm_module_function(((module_object *)self)->handle, index);
    if (!function) Py_RETURN_NONE;
    kvm_function_info info = {.size = sizeof info};
    kvm_error error;
    if (kvm_function_describe(function, &info, &error)) return raise_error(&error, NULL);
    PyObject *params = describe_parameters(function, info.param_count, kvm_function_param);
    PyObject *results = params ? describe_parameters(function, info.result_count, kvm_function_result) : NULL;
    if (!results) {
        Py_XDECREF(params);
        return NULL;
    }
    return Py_BuildValue("NNNN(III)", decode_text(info.name), PyBool_FromLong(info.kind == KVM_KERNEL),
                         params, results, info.block[0], info.block[1], info.block[2]);
}

PyObject *describe_device(const kvm_device_info *info) {
    static const char *const kinds[] = {"cpu", "gpu", "software", "other"};
    const char *kind = kinds[info->kind < KVM_DEVICE_OTHER ? info->kind : KVM_DEVICE_OTHER];
    return Py_BuildValue("NsNKN", decode_text(info->name), kind, decode_text(info->description),
                         (unsigned long long)info->memory_bytes, decode_text(info->absent));
}

static PyObject *chosen_device(PyObject *self, PyObject *unused) {
    (void)unused;
    kvm_device_info info = {.size = sizeof info};
    kvm_error error;
    if (kvm_device_describe(((module_object *)self)->device, &info, &error)) return raise_error(&error, NULL);
    return describe_device(&info);
}

static PyObject *name_file(PyObject *self, PyObject *args) {
    uint32_t index;
    if (!PyArg_ParseTuple(args, "I", &index)) return NULL;
    const char *path = kvm_module_file(((module_object *)self)->handle, index);
    return path ? PyUnicode_DecodeFSDefault(path) : Py_NewRef(Py_None);
}

static PyObject *describe_sum(PyObject *self, PyObject *args) {
    uint32_t function, index;
    if (!PyArg_ParseTuple(args, "II", &function, &index)) return NULL;
    kvm_sum_info sum = {.size = sizeof sum};
    if (kvm_function_sum(kvm_module_function(((module_object *)self)->handle, function), index, &sum, NULL))
        Py_RETURN_NONE;
    return Py_BuildValue("NNsNI", decode_text(sum.array), PyBool_FromLong(sum.is_exact), sum.reason,
                         decode_text(sum.at.file), sum.at.line);
}

static PyMethodDef methods[] = {
    {"write", write_parts, METH_VARARGS, NULL},   {"function", describe_function, METH_VARARGS, NULL},
    {"sum", describe_sum, METH_VARARGS, NULL},    {"file", name_file, METH_VARARGS, NULL},
    {"device", chosen_device, METH_NOARGS, NULL}, {0},
};

PyTypeObject module_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Module",
    .tp_basicsize = sizeof(module_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_methods = methods,
};
