/* Values as lists of scalars, and the small steps that every kind of instruction is made of. */
#include "assembler/spirv/importer.h"
#include "bytecode/eval.h"

spv_value spv_new_value(spv_importer *im, const spv_type *type) {
    if (type->unsupported) spv_refuse(im, "%s are not supported", type->unsupported);
    if (type->kind == SPV_POINTER) spv_refuse(im, "variable pointers are not supported");
    if (type->is_opaque) spv_refuse(im, "images and samplers in variables or results are not supported");
    if (type->scalars > SPV_MAX_SCALARS)
        spv_refuse(im, "a value is past the limit of %d scalars", SPV_MAX_SCALARS);
    spv_charge(im, type->scalars);
    return (spv_value){type, BC_NEW(im->scratch, bc_ref, type->scalars)};
}

static void fill(spv_importer *im, const spv_type *type, bc_ref *parts, bool with_zeros, const char *name) {
    if (type->scalar == type) {
        kvm_scalar scalar = spv_register_type(type);
        *parts = with_zeros ? bc_constant(im->b.code, scalar, 0)
                            : bc_add_register(im->b.code, bc_scalar_type(scalar), name);
    }
    for (uint32_t k = 0, first; k < type->length; k++) {
        const spv_type *child = spv_child(im, type, k, &first);
        fill(im, child, parts + first, with_zeros, name);
    }
}

spv_value spv_zero(spv_importer *im, const spv_type *type) {
    spv_value value = spv_new_value(im, type);
    fill(im, type, value.parts, true, NULL);
    return value;
}

bc_ref *spv_new_registers(spv_importer *im, const spv_type *type, const char *name) {
    spv_value value = spv_new_value(im, type);
    fill(im, type, value.parts, false, name);
    return value.parts;
}

spv_value spv_value_at(spv_importer *im, uint32_t k) {
    const spv_id *id = spv_id_at(im, k);
    if (id->is.pointer) spv_refuse(im, "variable pointers are not supported");
    SPV_NEED(im, id->is.value.type, "an operand has no value");
    return id->is.value;
}

spv_value spv_numbers_at(spv_importer *im, uint32_t k) {
    spv_value value = spv_value_at(im, k);
    SPV_NEED(im, value.type->scalar, "an operand is no scalar, vector or matrix");
    return value;
}

bc_ref spv_scalar_at(spv_importer *im, uint32_t k) {
    spv_value value = spv_value_at(im, k);
    SPV_NEED(im, value.type->scalar == value.type, "an operand is no scalar");
    return value.parts[0];
}

spv_value spv_result(spv_importer *im) {
    spv_value value = spv_zero(im, spv_type_at(im, 1));
    spv_id *id = spv_id_at(im, 2);
    SPV_NEED(im, !id->is.is_constant, "an id is defined twice");
    return id->is.value = value;
}

spv_value spv_numbers_result(spv_importer *im) {
    spv_value value = spv_result(im);
    SPV_NEED(im, value.type->scalar, "a result is no scalar, vector or matrix");
    return value;
}

bc_ref spv_part(spv_importer *im, spv_value value, uint32_t k) {
    if (value.type->scalars == 1) return value.parts[0];
    SPV_NEED(im, k < value.type->scalars, "an operand has too few components");
    return value.parts[k];
}

bool spv_is_known(const spv_importer *im, bc_ref ref, uint64_t *bits) {
    *bits = ref == BC_NONE ? 0 : im->b.code->values.at[ref].bits;
    return ref == BC_NONE || bc_is_constant(im->b.code, ref);
}

/* Operands of the wrong type are left for the verifier. */
static bool can_fold(const bc_code *code, bc_op op, bc_ref x, bc_ref y, bc_ref z) {
    kvm_scalar type = bc_scalar_of(code, x);
    if (!bc_can_eval(op) || !(bc_ops[op].types >> type & 1) || z != BC_NONE) return false;
    if (y == BC_NONE) return true;
    if (op == BC_SHL || op == BC_SHR) return bc_is_int(bc_scalar_of(code, y));
    bool divides = op == BC_DIV || op == BC_REM || op == BC_MOD;
    return bc_scalar_of(code, y) == type && (!divides || code->values.at[y].bits);
}

bc_ref spv_op3(spv_importer *im, bc_op op, bc_ref x, bc_ref y, bc_ref z) {
    if (op == BC_GT || op == BC_GE) return spv_op3(im, op == BC_GT ? BC_LT : BC_LE, y, x, z);
    bc_code *code = im->b.code;
    uint64_t a, b;
    if (op == BC_SELECT && spv_is_known(im, x, &a)) return a ? y : z;
    if (!spv_is_known(im, x, &a) || !spv_is_known(im, y, &b) || !can_fold(code, op, x, y, z))
        return bc_op3(&im->b, op, x, y, z);
    char letter = bc_ops[op].signature[0];
    kvm_scalar type = bc_scalar_of(code, x);
    kvm_scalar result = letter == 'B' ? KVM_BOOL : letter == 'U' ? KVM_U32 : letter == 'F' ? KVM_F32 : type;
    return bc_constant(code, result, bc_eval(op, type, result, a, b, 0));
}

bc_ref spv_op2(spv_importer *im, bc_op op, bc_ref x, bc_ref y) {
    return spv_op3(im, op, x, y, BC_NONE);
}

bc_ref spv_op1(spv_importer *im, bc_op op, bc_ref x) {
    return spv_op3(im, op, x, BC_NONE, BC_NONE);
}

bc_ref spv_op_int(spv_importer *im, bc_op op, bc_ref x, int64_t y) {
    bool changes_nothing =
        op == BC_MUL || op == BC_DIV ? y == 1 : !y && (op == BC_ADD || op == BC_SHL || op == BC_SHR);
    return changes_nothing ? x : spv_op2(im, op, x, bc_int(&im->b, bc_scalar_of(im->b.code, x), y));
}

bc_ref spv_to(spv_importer *im, kvm_scalar type, bc_ref x) {
    uint64_t bits;
    if (!spv_is_known(im, x, &bits)) return bc_to(&im->b, type, x);
    return bc_constant(im->b.code, type, bc_eval(BC_TO, bc_scalar_of(im->b.code, x), type, bits, 0, 0));
}

bc_ref spv_bits(spv_importer *im, kvm_scalar type, bc_ref x) {
    uint64_t bits;
    return spv_is_known(im, x, &bits) ? bc_constant(im->b.code, type, bits) : bc_bits(&im->b, type, x);
}

bc_ref spv_u32(spv_importer *im, uint64_t value) {
    return bc_constant(im->b.code, KVM_U32, value);
}

bc_ref spv_like(spv_importer *im, bc_ref model, double value) {
    return bc_float(&im->b, bc_scalar_of(im->b.code, model), value);
}

bc_ref spv_extend(spv_importer *im, bc_ref x, uint32_t width, bool is_signed) {
    if (width == 64) return spv_to(im, is_signed ? KVM_I64 : KVM_U64, x);
    x = spv_to(im, is_signed ? KVM_I32 : KVM_U32, x);
    if (width == 32) return x;
    if (!is_signed) return spv_op_int(im, BC_AND, x, (1 << width) - 1);
    return spv_op_int(im, BC_SHR, spv_op_int(im, BC_SHL, x, 32 - width), 32 - width);
}

bc_ref spv_integer(spv_importer *im, spv_value value, uint32_t k, bool is_signed) {
    const spv_type *scalar = value.type->scalar;
    SPV_NEED(im, scalar && scalar->kind == SPV_INT, "an operand is no integer");
    bc_ref x = spv_part(im, value, k);
    return scalar->is_signed == is_signed ? x : spv_extend(im, x, scalar->width, is_signed);
}

bc_ref spv_fit(spv_importer *im, const spv_type *scalar, bc_ref x) {
    if (scalar->kind == SPV_INT) return spv_extend(im, x, scalar->width, scalar->is_signed);
    if (scalar->width == 16 && bc_scalar_of(im->b.code, x) == KVM_F64) x = spv_narrow_for_half(im, x);
    x = spv_to(im, spv_register_type(scalar), x);
    return scalar->width == 16 ? spv_op1(im, BC_UNPACK_F16, spv_op1(im, BC_PACK_F16, x)) : x;
}

bc_ref spv_encode(spv_importer *im, const spv_type *scalar, bc_ref x) {
    if (scalar->kind != SPV_FLOAT) return spv_extend(im, x, scalar->width, false);
    if (scalar->width == 16) return spv_op1(im, BC_PACK_F16, x);
    return spv_bits(im, scalar->width == 64 ? KVM_U64 : KVM_U32, x);
}

bc_ref spv_decode(spv_importer *im, const spv_type *scalar, bc_ref bits) {
    if (scalar->kind != SPV_FLOAT) return spv_fit(im, scalar, bits);
    if (scalar->width == 16) return spv_op1(im, BC_UNPACK_F16, spv_extend(im, bits, 16, false));
    return spv_bits(im, spv_register_type(scalar), spv_extend(im, bits, scalar->width, false));
}

bc_ref spv_both(spv_importer *im, bc_ref x, bc_ref y) {
    return x == BC_NONE ? y : spv_op2(im, BC_AND, x, y);
}

bc_ref spv_length(spv_importer *im, bc_ref array, uint32_t dimension) {
    bc_ref length = bc_temporary(&im->b, KVM_U32);
    bc_emit(&im->b, BC_LEN, length, array, BC_NONE, BC_NONE)->aux = dimension;
    return length;
}

void spv_assert(spv_importer *im, bc_ref condition, const char *text) {
    uint64_t holds;
    if (condition == BC_NONE || (spv_is_known(im, condition, &holds) && holds)) return;
    bc_emit(&im->b, BC_ASSERT, BC_NONE, condition, BC_NONE, BC_NONE)->text = text;
}

bc_ref spv_choose(spv_importer *im, const bc_ref *parts, uint32_t count, bc_ref index) {
    bc_ref chosen = parts[0];
    for (uint32_t k = 1; k < count; k++)
        chosen = spv_op3(im, BC_SELECT, spv_op_int(im, BC_EQ, index, k), parts[k], chosen);
    return chosen;
}
