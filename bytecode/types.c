#include "bytecode/types.h"

#include "bytecode/ops.h"

#include <stdio.h>

static const struct {
    const char *name;
    uint8_t size, widened;
} scalars[BC_SCALAR_LIMIT] = {
    [KVM_NO_TYPE] = {"?", 0, KVM_NO_TYPE}, [KVM_BOOL] = {"bool", 1, KVM_BOOL},
    [KVM_I32] = {"i32", 4, KVM_I32},       [KVM_U32] = {"u32", 4, KVM_U32},
    [KVM_I64] = {"i64", 8, KVM_I64},       [KVM_U64] = {"u64", 8, KVM_U64},
    [KVM_F32] = {"f32", 4, KVM_F32},       [KVM_F64] = {"f64", 8, KVM_F64},
    [KVM_I8] = {"i8", 1, KVM_I32},         [KVM_U8] = {"u8", 1, KVM_U32},
    [KVM_I16] = {"i16", 2, KVM_I32},       [KVM_U16] = {"u16", 2, KVM_U32},
    [KVM_F16] = {"f16", 2, KVM_F32},       [KVM_BF16] = {"bf16", 2, KVM_F32},
};

static unsigned known(kvm_scalar s) {
    return (unsigned)s < BC_SCALAR_LIMIT ? s : KVM_NO_TYPE;
}

unsigned bc_scalar_size(kvm_scalar s) {
    return scalars[known(s)].size;
}

unsigned bc_element_size(kvm_type type) {
    return bc_scalar_size(type.scalar) * type.components;
}

kvm_scalar bc_widened(kvm_scalar s) {
    return scalars[known(s)].widened;
}

const char *bc_scalar_name(kvm_scalar s) {
    return scalars[known(s)].name;
}

bc_type_text bc_matrix_type_name(kvm_type type, unsigned rows) {
    static const char *const sizes[] = {"", "", "x2", "x3", "x4"};
    static const char *const ranks[] = {"", "[]", "[,]", "[,,]", "[,,,]"};
    unsigned columns = type.rank && rows ? type.components / rows : type.components;
    char after_rows[8] = "";
    if (columns > 1) (void)snprintf(after_rows, sizeof after_rows, "x%u", (uint8_t)columns);
    bc_type_text name;
    (void)snprintf(name.text, sizeof name.text, "%.4s%s%.3s%s", bc_scalar_name(type.scalar),
                   rows <= KVM_MAX_COMPONENTS ? sizes[rows] : "x?",
                   columns <= BC_MAX_ELEMENT_SCALARS ? after_rows : "x?",
                   type.rank <= KVM_MAX_RANK ? ranks[type.rank] : "[?]");
    return name;
}

bc_type_text bc_type_name(kvm_type type) {
    bool is_square = type.rank && (type.components == 9 || type.components == 16);
    return bc_matrix_type_name(type, !is_square ? 0 : type.components == 9 ? 3 : 4);
}

const char *bc_type_set_name(unsigned types) {
    switch (types) {
    case BC_TYPES_BOOL: return "bool";
    case BC_TYPES_U32: return "u32";
    case BC_TYPES_F32: return "f32";
    case BC_TYPES_INT: return "integers";
    case BC_TYPES_FLOAT: return "floats";
    case BC_TYPES_NUMBER: return "numbers";
    case BC_TYPES_LOGIC: return "integers or bool";
    default: return "scalars or vectors";
    }
}

const char *bc_access_name(kvm_access access) {
    return access == KVM_IN ? "in" : access == KVM_OUT ? "out" : "inout";
}

bool bc_type_is_valid(kvm_type type, unsigned rows) {
    if (known(type.scalar) == KVM_NO_TYPE) return false;
    unsigned per_column = type.rank && rows ? rows : 1, columns = type.components / per_column;
    if (rows == 1 || rows > KVM_MAX_COMPONENTS || type.components % per_column) return false;
    if (columns < (rows ? 2 : 1) || columns > KVM_MAX_COMPONENTS) return false;
    if (type.rank == 0) return type.access == 0 && !bc_is_storage_only(type.scalar);
    return type.rank <= KVM_MAX_RANK && type.scalar != KVM_BOOL && type.access >= KVM_IN &&
           type.access <= KVM_INOUT;
}
