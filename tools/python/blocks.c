/* An array given for a shader's block. One that is laid out as the shader declares is used in place. Any
 * other is copied member by member, and copied back if the shader may write it. */
#include "tools/python/core.h"

#include "tools/blocks/block.h"

struct staged_block {
    block shader;
    char *held, *memory; /* the user's array, if it was copied; and the copy */
    size_t held_size;
    bool is_written;
};

static bool refuse_with(const parameter *param, PyObject *exception, const block *b, const kvm_error *error) {
    if (error->status == KVM_ERROR_MEMORY) return PyErr_NoMemory();
    PyErr_Format(exception, "%s(): '%s' is the block %s: %s", param->function, param->info.name,
                 block_describe(b).text, error->message);
    return false;
}

/* The text of the dtype of a structured array, as a .npy header has it; else None. */
static PyObject *fields_of(PyObject *object) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *viewed = numpy ? PyObject_CallMethod(numpy, "asarray", "(O)", object) : NULL;
    PyObject *dtype = viewed ? PyObject_GetAttrString(viewed, "dtype") : NULL;
    PyObject *fields = dtype ? PyObject_GetAttrString(dtype, "descr") : NULL;
    PyObject *text = fields ? PyObject_Repr(fields) : NULL;
    Py_XDECREF(fields);
    Py_XDECREF(dtype);
    Py_XDECREF(viewed);
    Py_XDECREF(numpy);
    return text;
}

static bool fit_records(const parameter *param, block *b, PyObject *object, const array *values,
                        size_t size) {
    PyObject *fields = fields_of(object);
    Py_ssize_t length;
    const char *text = fields ? PyUnicode_AsUTF8AndSize(fields, &length) : NULL;
    kvm_error error;
    uint64_t described;
    bool fits = text && (block_fit_records(b, text, (size_t)length, values, &described, &error) ||
                         refuse_with(param, PyExc_ValueError, b, &error));
    Py_XDECREF(fields);
    if (!fits || described == size) return fits;
    refuse(PyExc_ValueError, param, "and the array's dtype does not describe its memory");
    return false;
}

static array shape_of(const held_array *given) {
    array values = {.scalar = given->scalar, .axes = given->axes, .swapped = given->is_byte_swapped};
    memcpy(values.shape, given->shape, sizeof values.shape);
    return values;
}

static bool fit(const parameter *param, block *b, PyObject *object, const held_array *given) {
    kvm_error error;
    array values = shape_of(given);
    if (given->is_structured) return fit_records(param, b, object, &values, given->size);
    if (values.scalar)
        return block_fit_numbers(b, &values, READ_EITHER, &error) ||
               refuse_with(param, PyExc_ValueError, b, &error);
    error = (kvm_error){.message = "it takes an array of numbers, or a structured array"};
    return refuse_with(param, PyExc_TypeError, b, &error);
}

/* A result could not always be stored in another type. */
static bool check_types(const parameter *param, const block *b, bool is_structured) {
    kvm_error error;
    if (block_has_same_types(b, &error)) return true;
    bool is_plain = b->one_scalar && !is_structured;
    PyErr_Format(PyExc_TypeError, "%s(): %s%s, and it may be written: give %s%s", param->function,
                 param->info.name, error.message,
                 is_plain ? "an array of " : "a structured array whose fields have the members' types",
                 is_plain ? dtype_name(b->one_scalar) : "");
    return false;
}

static bool stage(const parameter *param, PyObject *object, const held_array *given, loan *borrowed,
                  kvm_value *value) {
    struct staged_block *staged = borrowed->staged;
    block *b = &staged->shader;
    bool is_written = param->info.type.access != KVM_IN;
    if (!fit(param, b, object, given) || (is_written && !check_types(param, b, given->is_structured)))
        return false;
    kvm_error error;
    value->type = param->info.type;
    if (!block_param_length(b, value->as.array.shape, &error))
        return refuse_with(param, PyExc_ValueError, b, &error);
    borrowed->value = value;
    borrowed->size = block_size(b, b->passed);
    if (!borrowed->size) return true;
    if (block_is_in_place(b) && borrowed->size <= given->size &&
        (uintptr_t)given->start % kvm_scalar_size(value->type.scalar) == 0) {
        borrowed->start = given->start;
        return true;
    }
    if (!given->start) {
        refuse(PyExc_ValueError, param,
               "and a kvmrt.Array must be laid out as the block is: add its padding, or give a NumPy array");
        return false;
    }
    borrowed->start = staged->memory = PyMem_Calloc(borrowed->size, 1);
    if (!staged->memory) return PyErr_NoMemory();
    if (!block_copy(b, BLOCK_HELD, given->start, b->passed, staged->memory, NULL, &error))
        return refuse_with(param, PyExc_ValueError, b, &error);
    staged->held = given->start;
    staged->held_size = given->size;
    staged->is_written = is_written;
    return true;
}

bool borrow_block(const parameter *param, PyObject *object, const held_array *given, kvm_value *value,
                  loan *borrowed) {
    borrowed->staged = PyMem_Calloc(1, sizeof *borrowed->staged);
    kvm_error error;
    if (!borrowed->staged || !block_open(&borrowed->staged->shader, &param->info, &error))
        return PyErr_NoMemory();
    const block *b = &borrowed->staged->shader;
    array values = shape_of(given);
    if (block_is_plain(b) || (!given->is_structured && block_passes_unchanged(b, &values))) return true;
    return stage(param, object, given, borrowed, value);
}

bool check_copied_blocks(const char *function, loan *const *loans, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct staged_block *one = loans[i]->staged;
        for (size_t k = 0; one && one->is_written && k < count; k++) {
            const struct staged_block *other = loans[k]->staged;
            bool is_copy = other && other->held;
            uintptr_t start = (uintptr_t)(is_copy ? other->held : loans[k]->start),
                      own = (uintptr_t)one->held;
            size_t size = is_copy ? other->held_size : loans[k]->size;
            if (k == i || start >= own + one->held_size || own >= start + size) continue;
            PyErr_Format(PyExc_ValueError, "%s(): a block that may be written overlaps another argument",
                         function);
            return false;
        }
    }
    return true;
}

void return_block(loan *borrowed) {
    struct staged_block *staged = borrowed->staged;
    if (!staged) return;
    kvm_error unused; /* the types are the same */
    if (staged->is_written)
        block_copy(&staged->shader, staged->shader.passed, staged->memory, BLOCK_HELD, staged->held, NULL,
                   &unused);
    block_close(&staged->shader);
    PyMem_Free(staged->memory);
    PyMem_Free(staged);
}

bool holds_words(const parameter *param) {
    const kvm_binding *binding = param->info.binding;
    return binding && param->info.type.rank && !binding->is_packed;
}

bool check_uniform(const parameter *param, const kvm_value *value) {
    kvm_error error;
    if (!param->info.binding || block_check_value(&param->info, value, &error)) return true;
    refuse(PyExc_OverflowError, param, "and %s", error.message);
    return false;
}

PyObject *describe_binding(const kvm_binding *binding) {
    if (!binding) Py_RETURN_NONE;
    return Py_BuildValue("sIII", block_resource_name(binding->resource), binding->set, binding->binding,
                         binding->layout.offset);
}
