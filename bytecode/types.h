/* Questions about scalar, vector and array types. */
#ifndef BYTECODE_TYPES_H
#define BYTECODE_TYPES_H

#include <kvmrt/types.h>

enum { BC_SCALAR_LIMIT = KVM_BF16 + 1 };

/* An array of matrices has all of an element's scalars as its components, row by row. */
enum { BC_MAX_ELEMENT_SCALARS = KVM_MAX_COMPONENTS * KVM_MAX_COMPONENTS };

static inline bool bc_is_float(kvm_scalar s) {
    return s == KVM_F32 || s == KVM_F64;
}

static inline bool bc_is_int(kvm_scalar s) {
    return s >= KVM_I32 && s <= KVM_U64;
}

static inline bool bc_is_signed(kvm_scalar s) {
    return s == KVM_I32 || s == KVM_I64;
}

static inline bool bc_is_64(kvm_scalar s) {
    return s == KVM_I64 || s == KVM_U64 || s == KVM_F64;
}

static inline bool bc_is_storage_only(kvm_scalar s) {
    return s >= KVM_I8;
}

/* The unsigned integer type as wide as a register type. */
static inline kvm_scalar bc_unsigned(kvm_scalar s) {
    return bc_is_64(s) ? KVM_U64 : KVM_U32;
}

static inline kvm_type bc_vector_type(kvm_scalar s, unsigned components) {
    return (kvm_type){.scalar = (uint8_t)s, .components = (uint8_t)components};
}

static inline kvm_type bc_scalar_type(kvm_scalar s) {
    return bc_vector_type(s, 1);
}

/* Whether two types are equal, leaving access aside. */
static inline bool bc_same_shape(kvm_type a, kvm_type b) {
    return a.scalar == b.scalar && a.components == b.components && a.rank == b.rank;
}

/* Bytes in memory. */
unsigned bc_scalar_size(kvm_scalar s);
unsigned bc_element_size(kvm_type type);

/* The register type that a load of `s` gives. */
kvm_scalar bc_widened(kvm_scalar s);

const char *bc_scalar_name(kvm_scalar s);

/* A type as the language writes it, without its access: "f32x3[,]". */
typedef struct bc_type_text {
    char text[16];
} bc_type_text;
bc_type_text bc_type_name(kvm_type type);

/* The same for an array of matrices, or for a matrix whose rows have this type. `rows` may be 0. */
bc_type_text bc_matrix_type_name(kvm_type type, unsigned rows);

/* "integers", "floats" and so on, for a set such as BC_TYPES_INT. */
const char *bc_type_set_name(unsigned types);

const char *bc_access_name(kvm_access access);

/* Whether a register, a parameter or an array can have this type. */
bool bc_type_is_valid(kvm_type type, unsigned rows);

#endif
