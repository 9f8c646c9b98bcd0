/* Telling the tapes of floats that Python holds. kvmrt/_following.py decides what to tell them. */
#include "tools/python/core.h"

#include <kvmrt/tape.h>

static PyObject *conclude(kvm_status status, const kvm_error *error, PyThreadState *state) {
    PyEval_RestoreThread(state);
    end_call();
    return status ? raise_error(error, NULL) : Py_NewRef(Py_None);
}

PyObject *note_detour(PyObject *module, PyObject *args) {
    (void)module;
    kvm_value to = {.as.array = {0}}, from = to;
    if (!PyArg_ParseTuple(args, "O&O&", read_floats, &to, read_floats, &from) || !begin_call()) return NULL;
    kvm_error error;
    kvm_run_options options = {.size = sizeof options};
    name_call_site(&options);
    PyThreadState *state = PyEval_SaveThread();
    return conclude(kvm_tape_note_detour(&to, &from, &options, &error), &error, state);
}

static PyObject *number_of(vm_object *vm, const kvm_term *terms, size_t count) {
    if (!begin_call()) return NULL;
    kvm_error error;
    uint64_t number;
    PyThreadState *state = PyEval_SaveThread();
    PyObject *none = conclude(kvm_tape_note_number(vm->handle, terms, count, &number, &error), &error, state);
    Py_XDECREF(none);
    return none ? PyLong_FromUnsignedLongLong(number) : NULL;
}

PyObject *note_load(PyObject *module, PyObject *args) {
    (void)module;
    vm_object *vm;
    kvm_term term = {.slope = 1};
    return PyArg_ParseTuple(args, "O!O&", &vm_type, &vm, read_floats, &term.from.array)
               ? number_of(vm, &term, 1)
               : NULL;
}

PyObject *note_result(PyObject *module, PyObject *args) {
    (void)module;
    vm_object *vm;
    unsigned long long call;
    kvm_term term = {.slope = 1};
    if (!PyArg_ParseTuple(args, "O!KII", &vm_type, &vm, &call, &term.from.index, &term.component))
        return NULL;
    term.from.call = call;
    return number_of(vm, &term, 1);
}

PyObject *note_sum(PyObject *module, PyObject *args) {
    (void)module;
    vm_object *vm;
    unsigned long long numbers[2] = {0};
    double slopes[2] = {0};
    if (!PyArg_ParseTuple(args, "O!Kd|Kd", &vm_type, &vm, &numbers[0], &slopes[0], &numbers[1], &slopes[1]))
        return NULL;
    kvm_term terms[2] = {0};
    size_t count = 0;
    for (int k = 0; k < 2; k++)
        if (numbers[k]) terms[count++] = (kvm_term){.from.number = numbers[k], .slope = slopes[k]};
    return number_of(vm, terms, count);
}

PyObject *note_store(PyObject *module, PyObject *args) {
    (void)module;
    kvm_value array = {.as.array = {0}};
    const char *value;
    Py_ssize_t size;
    unsigned long long number;
    if (!PyArg_ParseTuple(args, "O&y#K", read_floats, &array, &value, &size, &number)) return NULL;
    if ((size_t)size != kvm_scalar_size(array.type.scalar))
        return PyErr_Format(PyExc_ValueError, "the value has another size than a float of the array");
    if (!begin_call()) return NULL;
    kvm_error error;
    PyThreadState *state = PyEval_SaveThread();
    return conclude(kvm_tape_note_store(&array, value, number, &error), &error, state);
}

/* ---- Calls ---- */

/* Takes `args`, which may be NULL. */
static PyObject *call_hook(const char *name, PyObject *args) {
    PyObject *module = args ? PyImport_ImportModule("kvmrt._following") : NULL;
    PyObject *result = module ? PyObject_CallMethod(module, name, "O", args) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(args);
    return result;
}

static bool may_hold_floats(const parameter *param) {
    kvm_scalar scalar = param->info.type.scalar;
    return scalar == KVM_F32 || scalar == KVM_F64 || scalar >= KVM_F16 || holds_words(param);
}

bool find_marker(vm_object *vm, const parameter *param, PyObject *object, kvm_access access, marker *found) {
    if (!object || !may_hold_floats(param) || is_our_array(object)) return true;
    found->held =
        call_hook("find_marker", Py_BuildValue("OOii", vm, object, access != KVM_OUT, access != KVM_IN));
    return found->held && read_floats(found->held, &found->array);
}

kvm_status note_read(const marker *from, const kvm_value *array, const kvm_run_options *options,
                     kvm_error *error) {
    return from->array.type.rank ? kvm_tape_note_detour(array, &from->array, options, error) : KVM_OK;
}

kvm_status note_written(const marker *to, const kvm_value *array, const kvm_run_options *options,
                        kvm_error *error) {
    return to->array.type.rank ? kvm_tape_note_detour(&to->array, array, options, error) : KVM_OK;
}

bool find_numbers(vm_object *vm, const parameter *param, PyObject *object, uint64_t *numbers) {
    if (!object || !may_hold_floats(param) || PyLong_CheckExact(object)) return true;
    PyObject *list =
        call_hook("number_argument", Py_BuildValue("OssO", vm, param->function, param->info.name, object));
    Py_ssize_t count = list ? PyList_Size(list) : 0;
    for (Py_ssize_t k = 0; k < count && k < count_scalars(param); k++)
        numbers[k] = PyLong_AsUnsignedLongLong(PyList_GET_ITEM(list, k));
    Py_XDECREF(list);
    return !PyErr_Occurred();
}

PyObject *follow_result(vm_object *vm, const parameter *param, uint64_t call, uint32_t index,
                        PyObject *result) {
    if (!may_hold_floats(param) || is_our_array(result)) return Py_NewRef(result);
    return call_hook("follow_result", Py_BuildValue("OKIO", vm, (unsigned long long)call, index, result));
}
