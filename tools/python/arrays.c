/* Binding an array: a kvmrt.Array, or plain memory that the buffer protocol lends. kvmrt/_host.py turns any
 * other array into the second kind. */
#include "tools/common/image_formats.h"
#include "tools/common/matrices.h"
#include "tools/python/core.h"
#include "tools/python/dlpack.h"

enum { UNKNOWN_CODE = 255 };

static unsigned code_of_format(const char *format) {
    if (format[0] == 'Z') return DLPACK_COMPLEX;
    if (!format[0] || format[1]) return UNKNOWN_CODE;
    if (strchr("bhilqn", *format)) return DLPACK_INT;
    if (strchr("BHILQN", *format)) return DLPACK_UINT;
    if (strchr("efdg", *format)) return DLPACK_FLOAT;
    return *format == '?' ? DLPACK_BOOL : UNKNOWN_CODE;
}

static layout layout_of_view(const Py_buffer *view) {
    const char *format = view->format ? view->format : "B";
    layout found = {.start = view->buf,
                    .code = code_of_format(format + strspn(format, "@=<>!")),
                    .bits = (unsigned)view->itemsize * 8,
                    .rank = view->ndim,
                    .is_read_only = view->readonly,
                    .is_byte_swapped = view->itemsize > 1 && strspn(format, ">!")};
    for (int d = 0; d < found.rank && d < MAX_AXES; d++) found.shape[d] = view->shape[d];
    return found;
}

static bool holds(const layout *array, kvm_scalar type) {
    static const uint8_t codes[] = {
        [KVM_I8] = DLPACK_INT,    [KVM_I16] = DLPACK_INT,   [KVM_I32] = DLPACK_INT,
        [KVM_I64] = DLPACK_INT,   [KVM_U8] = DLPACK_UINT,   [KVM_U16] = DLPACK_UINT,
        [KVM_U32] = DLPACK_UINT,  [KVM_U64] = DLPACK_UINT,  [KVM_F16] = DLPACK_FLOAT,
        [KVM_F32] = DLPACK_FLOAT, [KVM_F64] = DLPACK_FLOAT, [KVM_BF16] = DLPACK_BFLOAT};
    bool is_kind = array->code == codes[type] || (type == KVM_BF16 && array->code == DLPACK_UINT);
    return is_kind && array->bits == 8 * kvm_scalar_size(type) && !array->is_byte_swapped;
}

static void refuse_elements(const parameter *param, const layout *array) {
    static const char *const kinds[] = {
        [DLPACK_INT] = "int",       [DLPACK_UINT] = "uint",       [DLPACK_FLOAT] = "float",
        [DLPACK_BFLOAT] = "bfloat", [DLPACK_COMPLEX] = "complex", [DLPACK_BOOL] = NULL};
    char found[48] = "something other than plain numbers";
    if (array->code == DLPACK_BOOL)
        snprintf(found, sizeof found, "bool");
    else if (array->code < DLPACK_BOOL && kinds[array->code])
        snprintf(found, sizeof found, "%s%s%u", array->is_byte_swapped ? "big-endian " : "",
                 kinds[array->code], array->bits);
    kvm_scalar type = param->info.type.scalar;
    bool is_float = type == KVM_F16 || type == KVM_F32 || type == KVM_F64;
    const char *caveat = !is_float ? ", if its values fit"
                         : array->code == DLPACK_UINT && array->bits == 16
                             ? ", unless these are the bits of bfloat16"
                             : "";
    if (param_is_float_image(&param->info) && !(is_float && array->code == DLPACK_FLOAT))
        caveat = is_float ? ", and scale a picture so that white is 1.0"
                          : ", once it is scaled so that white is that type's greatest value";
    if (type == KVM_BF16)
        refuse(PyExc_TypeError, param, "and the array holds %s: give bfloat16, or its bits as uint16", found);
    else if (param->info.type.access != KVM_IN || !array->start)
        refuse(PyExc_TypeError, param,
               "and the array holds %s: make it with dtype=numpy.%s, and read the results from that one",
               found, dtype_name(type));
    else
        refuse(PyExc_TypeError, param, "and the array holds %s: convert it with astype(numpy.%s)%s", found,
               dtype_name(type), caveat);
}

static bool check_shape(const parameter *param, const layout *array) {
    kvm_type type = param->info.type;
    bool is_vector = type.components > 1;
    uint32_t rows = param->info.rows, columns = param_columns(&param->info);
    int rank = type.rank + is_vector + (rows > 0);
    if (rows &&
        (array->rank != rank || array->shape[rank - 2] != rows || array->shape[rank - 1] != columns)) {
        refuse(PyExc_ValueError, param, "so the array must have %d axes, the last two of lengths %u and %u",
               rank, rows, columns);
        return false;
    }
    if (array->rank != rank) {
        refuse(PyExc_ValueError, param, "which takes %d ax%ss%s, and the array has %d", rank,
               rank == 1 ? "i" : "e", is_vector ? ", the last for the components" : "", array->rank);
        return false;
    }
    if (is_vector && array->shape[rank - 1] != columns) {
        refuse(PyExc_ValueError, param, "so the array's last axis must have length %d, not %lld",
               type.components, (long long)array->shape[type.rank]);
        return false;
    }
    for (int d = 0; d < type.rank; d++) {
        if ((uint64_t)array->shape[d] <= UINT32_MAX) continue;
        refuse(PyExc_ValueError, param, "and the array's axis %d has length %lld: the limit is %u", d,
               (long long)array->shape[d], UINT32_MAX);
        return false;
    }
    return true;
}

static bool check_memory(const parameter *param, const layout *array) {
    if (array->is_read_only && param->info.type.access != KVM_IN) {
        refuse(PyExc_ValueError, param, "which may be written, and the array is read-only");
        return false;
    }
    return true;
}

static bool check(const parameter *param, const layout *array) {
    if (holds(array, param->info.type.scalar)) return check_shape(param, array) && check_memory(param, array);
    refuse_elements(param, array);
    return false;
}

static held_array held_array_of(const layout *found, const Py_buffer *view) {
    held_array held = {
        .start = found->start, .size = found->bits / 8, .is_byte_swapped = found->is_byte_swapped};
    if (found->rank > KVM_MAX_RANK + 1) return held;
    held.is_structured = view->obj && view->format && strstr(view->format, "T{");
    layout native = *found;
    native.is_byte_swapped = false;
    for (kvm_scalar type = KVM_I32; type < KVM_BF16; type++)
        if (holds(&native, type)) held.scalar = type;
    for (int d = 0; d < found->rank; d++) held.size *= held.shape[held.axes++] = (uint64_t)found->shape[d];
    return held;
}

/* A subclass may have a mask, which the buffer protocol does not show. */
static bool is_unmasked(PyObject *object) {
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE)) return true;
    PyObject *mask = PyObject_GetAttrString(object, "mask");
    Py_XDECREF(mask);
    return !mask && ignore_error(PyExc_AttributeError);
}

bool is_plain_array(const parameter *param, PyObject *object, loan *borrowed) {
    if (is_our_array(object)) return !((array_object *)object)->buffer->share;
    if (PyObject_GetBuffer(object, &borrowed->view, PyBUF_RECORDS_RO)) {
        (void)ignore_error(PyExc_Exception);
        return false;
    }
    const char *format = borrowed->view.format;
    bool is_mask = param->info.type.scalar == KVM_U8 && format && strchr(format, '?');
    return !is_mask && PyBuffer_IsContiguous(&borrowed->view, 'C') && is_unmasked(object);
}

bool borrow_array(const parameter *param, PyObject *object, kvm_value *value, loan *borrowed) {
    bool is_ours = is_our_array(object);
    if (!is_ours && !borrowed->view.obj) {
        /* Advice to make uint32 of a block's numbers would turn them into bits. */
        refuse(PyExc_TypeError, param, "which takes an array of %s, not %s",
               holds_words(param) ? "its members" : dtype_name(param->info.type.scalar),
               Py_TYPE(object)->tp_name);
        return false;
    }
    layout array = is_ours ? ((array_object *)object)->form : layout_of_view(&borrowed->view);
    if (param->info.binding) {
        held_array held = held_array_of(&array, &borrowed->view);
        if (!check_memory(param, &array) || !borrow_block(param, object, &held, value, borrowed))
            return false;
        if (borrowed->value) return true;
    }
    if (!check(param, &array)) return false;
    kvm_type type = value->type = param->info.type;
    borrowed->size = kvm_scalar_size(type.scalar) * type.components;
    for (int d = 0; d < type.rank; d++) borrowed->size *= value->as.array.shape[d] = (uint32_t)array.shape[d];
    borrowed->start = borrowed->size ? array.start : NULL;
    borrowed->value = value;
    return true;
}

void return_array(loan *borrowed) {
    return_block(borrowed);
    if (borrowed->view.obj) PyBuffer_Release(&borrowed->view);
}

static uintptr_t address(const loan *borrowed) {
    return (uintptr_t)borrowed->start;
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = address(*(loan *const *)a), second = address(*(loan *const *)b);
    return (first > second) - (first < second);
}

/* The library sees an overlap, to refuse it or to keep the work in order, only within one buffer. */
kvm_status wrap_loans(kvm_vm *vm, loan **loans, size_t count, kvm_error *error) {
    if (count > 1) qsort(loans, count, sizeof(loan *), by_address);
    for (size_t first = 0, last; first < count; first = last) {
        uintptr_t start = address(loans[first]), end = start + loans[first]->size;
        for (last = first + 1; last < count && address(loans[last]) < end; last++)
            if (address(loans[last]) + loans[last]->size > end)
                end = address(loans[last]) + loans[last]->size;
        kvm_buffer *buffer;
        kvm_status status = kvm_buffer_wrap(vm, loans[first]->start, end - start, &buffer, error);
        if (status) return status;
        for (size_t i = first; i < last; i++) {
            loans[i]->value->as.array.buffer = buffer;
            loans[i]->value->as.array.offset = address(loans[i]) - start;
        }
    }
    return KVM_OK;
}

kvm_status fetch_loans(loan *const *loans, size_t count, kvm_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (loans[i]->value->type.access == KVM_IN) continue;
        kvm_buffer *buffer = loans[i]->value->as.array.buffer;
        void *memory;
        kvm_status status = kvm_buffer_map(buffer, KVM_IN, &memory, error);
        if (!status) status = kvm_buffer_unmap(buffer, error);
        if (status) return status;
    }
    return KVM_OK;
}

void unwrap_loans(loan *const *loans, size_t count) {
    for (size_t i = 0; i < count; i++) {
        kvm_buffer *buffer = loans[i]->value->as.array.buffer;
        if (i + 1 == count || buffer != loans[i + 1]->value->as.array.buffer) kvm_buffer_release(buffer);
    }
}
