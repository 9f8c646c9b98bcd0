/* Type inference, as far as the opcode table decides it. */
#include "assembler/typing.h"

#include <string.h>

asm_type asm_type_from(kvm_type type, unsigned rows) {
    unsigned columns = type.rank && rows ? type.components / rows : type.components;
    return (asm_type){type.scalar, type.rank, type.access, (uint8_t)rows, (uint8_t)columns};
}

kvm_type asm_module_type(asm_type type) {
    unsigned components = type.rank ? asm_scalar_count(type) : type.columns;
    return (kvm_type){type.scalar, (uint8_t)components, type.rank, type.access};
}

bc_type_text asm_type_name(asm_type type) {
    return bc_matrix_type_name(asm_module_type(type), type.rows);
}

const char *asm_row_name(bc_arena *arena, const char *name, unsigned row) {
    return row && name ? bc_sprintf(arena, "%s_row%u", name, row) : name;
}

asm_type asm_element_of(asm_type array) {
    return (asm_type){
        .scalar = (uint8_t)bc_widened(array.scalar), .rows = array.rows, .columns = array.columns};
}

const char *asm_operand_letters(bc_op op) {
    const char *colon = strchr(bc_ops[op].signature, ':');
    return colon ? colon + 1 : NULL;
}

bool asm_letter_is_vector(char letter) {
    return letter >= 'A' && letter <= 'Z' && letter != 'S';
}

kvm_type asm_letter_type(char letter, kvm_type type, kvm_scalar named) {
    unsigned components = asm_letter_is_vector(letter) ? type.components : 1;
    switch (letter) {
    case 'B':
    case 'b': return bc_vector_type(KVM_BOOL, components);
    case 'U':
    case 'u': return bc_vector_type(KVM_U32, components);
    case 'F':
    case 'f': return bc_vector_type(KVM_F32, components);
    case 'q': return bc_scalar_type(KVM_U64);
    case 'X': return bc_vector_type(named, components);
    default: return bc_vector_type(type.scalar, components);
    }
}

kvm_scalar asm_default_scalar(bc_op op, asm_number_kind kind) {
    unsigned types = bc_ops[op].types;
    if (kind != ASM_INTEGER) return kind == ASM_BOOL ? KVM_BOOL : KVM_F32;
    if (types == BC_TYPES_U32) return KVM_U32;
    return types == BC_TYPES_FLOAT || types == BC_TYPES_F32 ? KVM_F32 : KVM_I32;
}

kvm_scalar asm_count_scalar(const asm_number *number) {
    if (number->kind != ASM_INTEGER) return asm_default_scalar(BC_COPY, number->kind);
    uint64_t bits;
    for (kvm_scalar type = KVM_I32; type <= KVM_I64; type++)
        if (asm_number_bits(number, type, &bits) == ASM_NUMBER_OK) return type;
    return number->negative ? KVM_I64 : KVM_U64;
}

kvm_scalar asm_bits_scalar(const asm_number *number, kvm_scalar named) {
    if (number->kind == ASM_BOOL) return KVM_BOOL;
    if (asm_number_is_float(number)) return bc_is_64(named) ? KVM_F64 : KVM_F32;
    return !number->negative ? bc_unsigned(named) : bc_is_64(named) ? KVM_I64 : KVM_I32;
}

kvm_scalar asm_argument_scalar(const asm_number *number, kvm_scalar real) {
    return number->type ? number->type : asm_number_is_float(number) ? real : asm_count_scalar(number);
}

kvm_type asm_access_type(kvm_type array, uint32_t component) {
    return bc_vector_type(bc_widened(array.scalar), component ? 1 : array.components);
}
