/* Scalars and vectors, to and from Python's numbers and sequences. Only a float is ever rounded. */
#include "tools/python/core.h"
#include "vm/support/floats.h"

const char *dtype_name(kvm_scalar type) {
    /* NumPy has no bfloat16, so its bits stand for it. */
    static const char *const names[] = {
        [KVM_BOOL] = "bool",  [KVM_I32] = "int32",   [KVM_U32] = "uint32",  [KVM_I64] = "int64",
        [KVM_U64] = "uint64", [KVM_F32] = "float32", [KVM_F64] = "float64", [KVM_I8] = "int8",
        [KVM_U8] = "uint8",   [KVM_I16] = "int16",   [KVM_U16] = "uint16",  [KVM_F16] = "float16",
        [KVM_BF16] = "uint16"};
    return names[type];
}

/* Puts the parameter's name on Python's own complaint. Any other exception stands. */
static bool explain(const parameter *param, PyObject *object, const char *wanted) {
    if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        refuse(PyExc_TypeError, param, "which takes %s, not %s", wanted, Py_TYPE(object)->tp_name);
    } else if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        refuse(PyExc_OverflowError, param, "which cannot hold %.60R", object);
    }
    return false;
}

static bool is_numpy(PyObject *object, const char *prefix) {
    const char *name = Py_TYPE(object)->tp_name;
    return !strncmp(name, "numpy.", 6) && !strncmp(name + 6, prefix, strlen(prefix));
}

static bool read_bool(const parameter *param, PyObject *object, bool *value) {
    if (!PyBool_Check(object) && !is_numpy(object, "bool")) {
        PyErr_SetNone(PyExc_TypeError);
        return explain(param, object, "True or False");
    }
    *value = PyObject_IsTrue(object) > 0;
    return true;
}

static bool read_float(const parameter *param, PyObject *object, kvm_value *value, unsigned k) {
    /* NumPy would drop the imaginary part. */
    if (!PyFloat_CheckExact(object) && is_numpy(object, "complex")) PyErr_SetNone(PyExc_TypeError);
    double real = PyErr_Occurred() ? 0 : PyFloat_AsDouble(object);
    if (value->type.scalar == KVM_F64) {
        value->as.f64[k] = real;
    } else {
        value->as.f32[k] = (float)real;
        if (isinf(value->as.f32[k]) && !isinf(real)) PyErr_SetNone(PyExc_OverflowError);
    }
    return !PyErr_Occurred() || explain(param, object, "a real number");
}

static bool read_integer(const parameter *param, PyObject *object, kvm_value *value, unsigned k) {
    PyObject *integer = PyNumber_Index(object);
    if (!integer) return explain(param, object, "an integer");
    kvm_scalar type = value->type.scalar;
    uint64_t bits =
        type == KVM_U64 ? PyLong_AsUnsignedLongLong(integer) : (uint64_t)PyLong_AsLongLong(integer);
    Py_DECREF(integer);
    if (type == KVM_I64 || type == KVM_U64) {
        value->as.u64[k] = bits;
    } else {
        value->as.u32[k] = (uint32_t)bits;
        if (bits != (type == KVM_I32 ? (uint64_t)(int32_t)bits : (uint32_t)bits))
            PyErr_SetNone(PyExc_OverflowError);
    }
    return !PyErr_Occurred() || explain(param, object, "an integer");
}

static bool read_component(const parameter *param, PyObject *object, kvm_value *value, unsigned k) {
    switch (value->type.scalar) {
    case KVM_BOOL: return read_bool(param, object, &value->as.boolean[k]);
    case KVM_F32:
    case KVM_F64: return read_float(param, object, value, k);
    default: return read_integer(param, object, value, k);
    }
}

bool read_value(const parameter *param, PyObject *object, kvm_value *value) {
    value->type = param->info.type;
    unsigned count = value->type.components;
    if (count == 1) return read_component(param, object, value, 0);
    Py_ssize_t length = PySequence_Size(object);
    if (length < 0) return explain(param, object, "a sequence");
    if (length != count) {
        refuse(PyExc_ValueError, param, "which takes %u values, not %zd", count, length);
        return false;
    }
    for (unsigned k = 0; k < count; k++) {
        PyObject *item = PySequence_GetItem(object, k);
        bool is_read = item && read_component(param, item, value, k);
        Py_XDECREF(item);
        if (!is_read) return false;
    }
    return true;
}

bool read_matrix(const parameter *param, PyObject *object, kvm_value *rows) {
    Py_ssize_t length = PySequence_Size(object);
    if (length < 0) return explain(param, object, "a sequence of rows");
    if (length != param->info.rows) {
        refuse(PyExc_ValueError, param, "which takes %u rows, not %zd", param->info.rows, length);
        return false;
    }
    for (Py_ssize_t r = 0; r < length; r++) {
        PyObject *row = PySequence_GetItem(object, r);
        bool is_read = row && read_value(param, row, &rows[r]);
        Py_XDECREF(row);
        if (!is_read) return false;
    }
    return true;
}

/* The program may have chosen to read subnormals as zeros. */
static PyObject *make_float(const volatile float *single) {
    vm_floats floats;
    vm_floats_enter(&floats);
    PyObject *real = PyFloat_FromDouble(*single);
    vm_floats_leave(&floats);
    return real;
}

static PyObject *make_component(const kvm_value *value, unsigned k) {
    switch (value->type.scalar) {
    case KVM_BOOL: return PyBool_FromLong(value->as.boolean[k]);
    case KVM_I32: return PyLong_FromLong(value->as.i32[k]);
    case KVM_U32: return PyLong_FromUnsignedLong(value->as.u32[k]);
    case KVM_I64: return PyLong_FromLongLong(value->as.i64[k]);
    case KVM_U64: return PyLong_FromUnsignedLongLong(value->as.u64[k]);
    case KVM_F32: return make_float(&value->as.f32[k]);
    default: return PyFloat_FromDouble(value->as.f64[k]);
    }
}

PyObject *make_value(const kvm_value *value) {
    if (value->type.components == 1) return make_component(value, 0);
    PyObject *vector = PyTuple_New(value->type.components);
    for (unsigned k = 0; vector && k < value->type.components; k++) {
        PyObject *component = make_component(value, k);
        PyTuple_SET_ITEM(vector, k, component);
        if (!component) Py_CLEAR(vector);
    }
    return vector;
}

PyObject *make_matrix(const parameter *param, const kvm_value *rows) {
    PyObject *matrix = PyTuple_New(param->info.rows);
    for (uint32_t r = 0; matrix && r < param->info.rows; r++) {
        PyObject *row = make_value(&rows[r]);
        PyTuple_SET_ITEM(matrix, r, row);
        if (!row) Py_CLEAR(matrix);
    }
    return matrix;
}
