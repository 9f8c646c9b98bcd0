/* The functions of GLSL.std.450 that take whole vectors and matrices, by the formulas of GLSL's
 * specification. */
#include "assembler/spirv/importer.h"

#include <spirv/unified1/GLSL.std.450.h>

static spv_value operand(spv_importer *im, uint32_t which) {
    spv_value value = spv_numbers_at(im, 5 + which);
    SPV_NEED(im, value.type->scalar->kind == SPV_FLOAT, "an operand is no float");
    return value;
}

static spv_value combine(spv_importer *im, bc_op op, spv_value a, spv_value b) {
    spv_value result = spv_new_value(im, a.type);
    for (uint32_t k = 0; k < a.type->scalars; k++)
        result.parts[k] = spv_op2(im, op, a.parts[k], spv_part(im, b, k));
    return result;
}

static spv_value single(spv_importer *im, spv_value like, bc_ref x) {
    spv_value value = spv_new_value(im, like.type->scalar);
    value.parts[0] = x;
    return value;
}

static spv_value times(spv_importer *im, spv_value v, bc_ref factor) {
    return combine(im, BC_MUL, v, single(im, v, factor));
}

static spv_value length(spv_importer *im, spv_value v) {
    return single(im, v,
                  v.type->scalars == 1 ? spv_op1(im, BC_ABS, v.parts[0])
                                       : spv_op1(im, BC_SQRT, spv_dot(im, v, v)));
}

static spv_value cross(spv_importer *im, spv_value a, spv_value b) {
    spv_value result = spv_new_value(im, a.type);
    for (uint32_t k = 0; k < a.type->scalars; k++) {
        uint32_t i = (k + 1) % 3, j = (k + 2) % 3;
        bc_ref first = spv_op2(im, BC_MUL, spv_part(im, a, i), spv_part(im, b, j));
        result.parts[k] =
            spv_op2(im, BC_SUB, first, spv_op2(im, BC_MUL, spv_part(im, a, j), spv_part(im, b, i)));
    }
    return result;
}

static spv_value face_forward(spv_importer *im, spv_value normal) {
    bc_ref dot = spv_dot(im, operand(im, 2), operand(im, 1));
    bc_ref faces = spv_op2(im, BC_LT, dot, spv_like(im, dot, 0));
    return times(im, normal, spv_op3(im, BC_SELECT, faces, spv_like(im, dot, 1), spv_like(im, dot, -1)));
}

static spv_value reflect(spv_importer *im, spv_value ray, spv_value normal) {
    bc_ref dot = spv_dot(im, normal, ray);
    return combine(im, BC_SUB, ray, times(im, normal, spv_op2(im, BC_ADD, dot, dot)));
}

static spv_value refract(spv_importer *im, spv_value ray, spv_value normal) {
    bc_ref eta = spv_to(im, spv_register_type(ray.type->scalar), operand(im, 2).parts[0]);
    bc_ref dot = spv_dot(im, normal, ray), one = spv_like(im, dot, 1), zero = spv_like(im, dot, 0);
    bc_ref sine_squared = spv_op2(im, BC_SUB, one, spv_op2(im, BC_MUL, dot, dot));
    bc_ref k = spv_op2(im, BC_SUB, one, spv_op2(im, BC_MUL, spv_op2(im, BC_MUL, eta, eta), sine_squared));
    bc_ref root = spv_op1(im, BC_SQRT, k), is_reflected = spv_op2(im, BC_LT, k, zero);
    spv_value bend = times(im, normal, spv_op2(im, BC_ADD, spv_op2(im, BC_MUL, eta, dot), root));
    spv_value result = combine(im, BC_SUB, times(im, ray, eta), bend);
    for (uint32_t i = 0; i < ray.type->scalars; i++)
        result.parts[i] = spv_op3(im, BC_SELECT, is_reflected, zero, result.parts[i]);
    return result;
}

/* The determinant of the columns and rows in two masks, expanded along the first column. */
static bc_ref minor_of(spv_importer *im, spv_value matrix, unsigned columns, unsigned rows) {
    const bc_ref *column = matrix.parts + (size_t)__builtin_ctz(columns) * matrix.type->length;
    unsigned rest = columns & (columns - 1);
    if (!rest) return column[__builtin_ctz(rows)];
    bc_ref sum = BC_NONE;
    for (unsigned left = rows, n = 0; left; left &= left - 1, n++) {
        int row = __builtin_ctz(left);
        bc_ref term = spv_op2(im, BC_MUL, column[row], minor_of(im, matrix, rest, rows & ~(1U << row)));
        sum = n ? spv_op2(im, n % 2 ? BC_SUB : BC_ADD, sum, term) : term;
    }
    return sum;
}

static spv_value determinant_or_inverse(spv_importer *im, spv_value matrix, bool inverts) {
    uint32_t size = matrix.type->length;
    SPV_NEED(im, matrix.type->kind == SPV_MATRIX && matrix.type->element->length == size,
             "a matrix is not square");
    unsigned all = (1U << size) - 1;
    spv_value determinant = single(im, matrix, minor_of(im, matrix, all, all));
    if (!inverts) return determinant;
    spv_value adjugate = spv_new_value(im, matrix.type);
    for (uint32_t column = 0; column < size; column++)
        for (uint32_t row = 0; row < size; row++) {
            bc_ref part = minor_of(im, matrix, all & ~(1U << row), all & ~(1U << column));
            adjugate.parts[column * size + row] = (column + row) % 2 ? spv_op1(im, BC_NEG, part) : part;
        }
    return combine(im, BC_DIV, adjugate, determinant);
}

bool spv_glsl_geometry(spv_importer *im, uint32_t function) {
    spv_value value;
    switch (function) {
    case GLSLstd450Length: value = length(im, operand(im, 0)); break;
    case GLSLstd450Distance: value = length(im, combine(im, BC_SUB, operand(im, 0), operand(im, 1))); break;
    case GLSLstd450Normalize: value = combine(im, BC_DIV, operand(im, 0), length(im, operand(im, 0))); break;
    case GLSLstd450Cross: value = cross(im, operand(im, 0), operand(im, 1)); break;
    case GLSLstd450FaceForward: value = face_forward(im, operand(im, 0)); break;
    case GLSLstd450Reflect: value = reflect(im, operand(im, 0), operand(im, 1)); break;
    case GLSLstd450Refract: value = refract(im, operand(im, 0), operand(im, 1)); break;
    case GLSLstd450Determinant:
    case GLSLstd450MatrixInverse:
        value = determinant_or_inverse(im, operand(im, 0), function == GLSLstd450MatrixInverse);
        break;
    default: return false;
    }
    spv_value result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = spv_fit(im, result.type->scalar, spv_part(im, value, k));
    return true;
}
