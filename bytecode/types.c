#include "bytecode/types.h"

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

bc_type_text bc_type_name(kvm_type type) {
    static const char *const vectors[] = {"", "", "x2", "x3", "x4"};
    static const char *const ranks[] = {"", "[]", "[,]", "[,,]", "[,,,]"};
    bc_type_text name;
    (void)snprintf(name.text, sizeof name.text, "%s%s%s", bc_scalar_name(type.scalar),
                   type.components <= KVM_MAX_COMPONENTS ? vectors[type.components] : "x?",
                   type.rank <= KVM_MAX_RANK ? ranks[type.rank] : "[?]");
    return name;
}

const char *bc_access_name(kvm_access access) {
    return access == KVM_IN ? "in" : access == KVM_OUT ? "out" : "inout";
}

bool bc_type_is_valid(kvm_type type) {
    if (known(type.scalar) == KVM_NO_TYPE) return false;
    if (type.components < 1 || type.components > KVM_MAX_COMPONENTS) return false;
    if (type.rank == 0) return type.access == 0 && !bc_is_storage_only(type.scalar);
    return type.rank <= KVM_MAX_RANK && type.scalar != KVM_BOOL && type.access >= KVM_IN &&
           type.access <= KVM_INOUT;
}
