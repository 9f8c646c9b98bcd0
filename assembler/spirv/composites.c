/* Instructions that move or combine the parts of vectors, matrices, arrays and structs. */
#include "assembler/spirv/importer.h"

#include <string.h>

static void copy_parts(spv_importer *im, spv_value to, uint32_t first, const bc_ref *parts, uint32_t count) {
    SPV_NEED(im, first <= to.type->scalars && count <= to.type->scalars - first,
             "a composite has too many parts");
    memmove(to.parts + first, parts, count * sizeof *parts);
}

static void construct(spv_importer *im) {
    spv_value result = spv_result(im);
    uint32_t count = 0;
    for (uint32_t k = 3; k < im->inst.count; k++) {
        spv_value part = spv_value_at(im, k);
        copy_parts(im, result, count, part.parts, part.type->scalars);
        count += part.type->scalars;
    }
    SPV_NEED(im, count == result.type->scalars, "a composite has too few parts");
}

/* Follows the indices from word `k` on to a part with so many scalars, and returns its first. */
static uint32_t find_part(spv_importer *im, const spv_type *type, uint32_t k, uint32_t scalars) {
    uint32_t offset = 0;
    for (uint32_t first; k < im->inst.count; k++) {
        type = spv_child(im, type, spv_word(im, k), &first);
        offset += first;
    }
    SPV_NEED(im, type->scalars == scalars, "a part of a composite has the wrong type");
    return offset;
}

static void extract(spv_importer *im) {
    spv_value whole = spv_value_at(im, 3), result = spv_result(im);
    uint32_t count = result.type->scalars;
    copy_parts(im, result, 0, whole.parts + find_part(im, whole.type, 4, count), count);
}

/* The hint of which value to expect is dropped. */
static void expect(spv_importer *im) {
    spv_value value = spv_value_at(im, 3), result = spv_result(im);
    copy_parts(im, result, 0, value.parts, value.type->scalars);
}

static void insert(spv_importer *im) {
    spv_value part = spv_value_at(im, 3), whole = spv_value_at(im, 4), result = spv_result(im);
    copy_parts(im, result, 0, whole.parts, whole.type->scalars);
    copy_parts(im, result, find_part(im, whole.type, 5, part.type->scalars), part.parts, part.type->scalars);
}

static void shuffle(spv_importer *im) {
    spv_value a = spv_numbers_at(im, 3), b = spv_numbers_at(im, 4), result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++) {
        uint32_t index = spv_word(im, 5 + k), split = a.type->scalars;
        if (index != UINT32_MAX)
            result.parts[k] = index < split ? a.parts[index] : spv_part(im, b, index - split);
    }
}

static void index_vector(spv_importer *im, bool inserts) {
    spv_value vector = spv_numbers_at(im, 3), result = spv_numbers_result(im);
    bc_ref index = spv_integer(im, spv_value_at(im, 4 + inserts), 0, false);
    spv_assert(im, spv_op_int(im, BC_LT, index, vector.type->scalars), "an index is outside its vector");
    if (!inserts) result.parts[0] = spv_choose(im, vector.parts, vector.type->scalars, index);
    for (uint32_t k = 0; inserts && k < result.type->scalars; k++)
        result.parts[k] = spv_op3(im, BC_SELECT, spv_op_int(im, BC_EQ, index, k), spv_scalar_at(im, 4),
                                  spv_part(im, vector, k));
}

static void select_parts(spv_importer *im) {
    spv_value result = spv_result(im), condition = spv_numbers_at(im, 3), a = spv_value_at(im, 4),
              b = spv_value_at(im, 5);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] =
            spv_op3(im, BC_SELECT, spv_part(im, condition, k), spv_part(im, a, k), spv_part(im, b, k));
}

static void fold_parts(spv_importer *im, bc_op op) {
    spv_value vector = spv_numbers_at(im, 3);
    bc_ref folded = vector.parts[0];
    for (uint32_t k = 1; k < vector.type->scalars; k++) folded = spv_op2(im, op, folded, vector.parts[k]);
    spv_numbers_result(im).parts[0] = folded;
}

void spv_bitcast(spv_importer *im, uint32_t operand) {
    spv_value result = spv_numbers_result(im), from = spv_numbers_at(im, operand);
    const spv_type *old = from.type->scalar, *new = result.type->scalar;
    SPV_NEED(im, old->width * from.type->scalars == new->width *result.type->scalars,
             "a bitcast changes the size");
    for (uint32_t k = 0; k < result.type->scalars; k++) {
        uint32_t start = k * new->width, first = start / old->width;
        bc_ref bits = spv_op_int(im, BC_SHR, spv_encode(im, old, from.parts[first]), start % old->width);
        for (uint32_t shift = old->width; shift < new->width; shift += old->width) {
            kvm_scalar wide = new->width == 64 ? KVM_U64 : KVM_U32;
            bc_ref next = spv_to(im, wide, spv_encode(im, old, from.parts[++first]));
            next = spv_op_int(im, BC_SHL, next, shift);
            bits = spv_op2(im, BC_OR, spv_to(im, wide, bits), next);
        }
        result.parts[k] = spv_decode(im, new, bits);
    }
}

static uint32_t rows_of(const spv_type *type) {
    return type->kind == SPV_MATRIX ? type->element->length : type->scalars;
}

/* Adds the products from left to right. Both operands are in column-major order. */
static bc_ref product_part(spv_importer *im, spv_value a, spv_value b, uint32_t rows, uint32_t k) {
    uint32_t inner = a.type->scalars / rows;
    bc_ref sum = BC_NONE;
    SPV_NEED(im, inner, "a product's operands do not match");
    for (uint32_t i = 0; i < inner; i++) {
        bc_ref term =
            spv_op2(im, BC_MUL, spv_part(im, a, i * rows + k % rows), spv_part(im, b, k / rows * inner + i));
        sum = i ? spv_op2(im, BC_ADD, sum, term) : term;
    }
    return sum;
}

bc_ref spv_dot(spv_importer *im, spv_value a, spv_value b) {
    return product_part(im, a, b, 1, 0);
}

static void product(spv_importer *im, bool first_is_row) {
    spv_value a = spv_numbers_at(im, 3), b = spv_numbers_at(im, 4), result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] =
            spv_fit(im, result.type->scalar, product_part(im, a, b, first_is_row ? 1 : rows_of(a.type), k));
}

static void transpose(spv_importer *im) {
    spv_value matrix = spv_numbers_at(im, 3), result = spv_numbers_result(im);
    uint32_t rows = rows_of(result.type);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = spv_part(im, matrix, k % rows * rows_of(matrix.type) + k / rows);
}

/* A scalar operand holds four bytes. */
static bc_ref dot_operand(spv_importer *im, spv_value value, uint32_t k, bool is_signed) {
    if (value.type->scalars > 1) return spv_integer(im, value, k, is_signed);
    return spv_extend(im, spv_op_int(im, BC_SHR, value.parts[0], 8LL * k), 8, is_signed);
}

/* Of two integers of one type, which has `width` bits. */
static bc_ref add_saturating(spv_importer *im, bc_ref x, bc_ref y, uint32_t width) {
    kvm_scalar type = bc_scalar_of(im->b.code, x);
    uint64_t most = UINT64_MAX >> (64 - width + bc_is_signed(type));
    bc_ref high = bc_constant(im->b.code, type, most);
    y = spv_op2(im, BC_MIN, y, spv_op2(im, BC_SUB, high, spv_op_int(im, BC_MAX, x, 0)));
    if (!bc_is_signed(type)) return spv_op2(im, BC_ADD, x, y);
    bc_ref low = bc_constant(im->b.code, type, ~most);
    y = spv_op2(im, BC_MAX, y, spv_op2(im, BC_SUB, low, spv_op_int(im, BC_MIN, x, 0)));
    return spv_op2(im, BC_ADD, x, y);
}

static void integer_dot(spv_importer *im) {
    bool accumulates = im->inst.op >= SpvOpSDotAccSat;
    SpvOp op = accumulates ? im->inst.op - SpvOpSDotAccSat + SpvOpSDot : im->inst.op;
    spv_value a = spv_numbers_at(im, 3), b = spv_numbers_at(im, 4), result = spv_numbers_result(im);
    const spv_type *scalar = result.type->scalar;
    SPV_NEED(im, scalar->kind == SPV_INT, "a result has the wrong type");
    kvm_scalar type = spv_register_type(scalar);
    bc_ref sum = bc_int(&im->b, type, 0);
    for (uint32_t k = 0; k < (a.type->scalars > 1 ? a.type->scalars : 4); k++) {
        bc_ref x = spv_to(im, type, dot_operand(im, a, k, op != SpvOpUDot));
        bc_ref y = spv_to(im, type, dot_operand(im, b, k, op == SpvOpSDot));
        sum = spv_op2(im, BC_ADD, sum, spv_op2(im, BC_MUL, x, y));
    }
    if (accumulates)
        sum = add_saturating(im, spv_integer(im, spv_numbers_at(im, 5), 0, op != SpvOpUDot),
                             spv_extend(im, sum, scalar->width, op != SpvOpUDot), scalar->width);
    result.parts[0] = spv_fit(im, scalar, sum);
}

bool spv_composite(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpUndef:
    case SpvOpConstantNull: spv_result(im); break;
    case SpvOpCopyObject:
        if (spv_id_at(im, 3)->is.pointer) {
            spv_access_chain(im);
            break;
        }
        /* fallthrough */
    case SpvOpCopyLogical:
    case SpvOpConstantComposite:
    case SpvOpSpecConstantComposite:
    case SpvOpCompositeConstruct: construct(im); break;
    case SpvOpExpectKHR: expect(im); break;
    case SpvOpCompositeExtract: extract(im); break;
    case SpvOpCompositeInsert: insert(im); break;
    case SpvOpVectorShuffle: shuffle(im); break;
    case SpvOpVectorExtractDynamic: index_vector(im, false); break;
    case SpvOpVectorInsertDynamic: index_vector(im, true); break;
    case SpvOpSelect: select_parts(im); break;
    case SpvOpAny: fold_parts(im, BC_OR); break;
    case SpvOpAll: fold_parts(im, BC_AND); break;
    case SpvOpBitcast: spv_bitcast(im, 3); break;
    case SpvOpDot:
    case SpvOpVectorTimesMatrix: product(im, true); break;
    case SpvOpMatrixTimesVector:
    case SpvOpMatrixTimesMatrix:
    case SpvOpOuterProduct: product(im, false); break;
    case SpvOpTranspose: transpose(im); break;
    case SpvOpSDot:
    case SpvOpUDot:
    case SpvOpSUDot:
    case SpvOpSDotAccSat:
    case SpvOpUDotAccSat:
    case SpvOpSUDotAccSat: integer_dot(im); break;
    default: return false;
    }
    return true;
}
