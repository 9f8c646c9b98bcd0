/* Vectors and matrices: making them, their products, and the functions of linear algebra.
 * Every sum is added from left to right. */
#include "assembler/expressions/expressions.h"

static _Noreturn void fail_on_shape(asm_body *body, const asm_operand *operand, const char *need,
                                    const char *hint) {
    asm_fail(body->as, operand->span, hint, "'%s' takes %s, but '%s' is %s", body->part.operation, need,
             asm_text_of(body->as, operand->span), asm_describe(body, operand));
}

static unsigned vector_size(asm_body *body, const asm_operand *operand) {
    asm_type type = asm_type_of(body, operand);
    if (type.rows || type.columns < 2) fail_on_shape(body, operand, "vectors", NULL);
    return type.columns;
}

static unsigned square_size(asm_body *body, const asm_operand *operand) {
    asm_type type = asm_type_of(body, operand);
    if (type.rows != type.columns) fail_on_shape(body, operand, "a square matrix", NULL);
    return type.rows;
}

static asm_operand new_matrix(asm_body *body, const asm_operand *like, unsigned rows, unsigned columns) {
    asm_type type = {
        .scalar = asm_type_of(body, like).scalar, .rows = (uint8_t)rows, .columns = (uint8_t)columns};
    return asm_new_value(body, type, NULL);
}

/* ---- Making ---- */

asm_operand asm_vec(asm_body *body, asm_values parts) {
    asm_operand scalars[KVM_MAX_COMPONENTS];
    unsigned count = 0;
    for (const asm_operand *part = parts.at; part < parts.at + parts.count; part++) {
        asm_type type = asm_type_of(body, part);
        if (type.rows) fail_on_shape(body, part, "scalars and vectors", NULL);
        for (unsigned k = 0; k < type.columns; k++, count++)
            if (count < KVM_MAX_COMPONENTS) scalars[count] = asm_scalar_at(body, *part, k);
    }
    if (count < 2 || count > KVM_MAX_COMPONENTS)
        asm_fail(body->as, body->part.span,
                 count < 2
                     ? bc_sprintf(body->as->arena, "repeat a scalar with %s(x)", asm_spell(body, "f32x3"))
                     : "keep more in a local array",
                 "a vector has 2 to 4 components, not %u", count);
    return asm_gather(body, scalars, 0, count);
}

asm_operand asm_mat(asm_body *body, asm_values rows) {
    for (unsigned r = 0; r < rows.count; r++) {
        asm_type type = asm_type_of(body, &rows.at[r]);
        if (type.rows || type.columns < 2)
            fail_on_shape(body, &rows.at[r], "a vector for each row", "write mat(vec(a, b), vec(c, d))");
    }
    asm_operand matrix =
        new_matrix(body, rows.at, rows.count, asm_common_shape(body, rows.at, rows.count).columns);
    for (unsigned r = 0; r < rows.count; r++) asm_copy(body, asm_row(body, matrix, r), rows.at[r]);
    return matrix;
}

asm_operand asm_tuple(asm_body *body, asm_values items) {
    asm_type first = asm_type_of(body, items.at);
    for (const asm_operand *item = items.at; item < items.at + items.count; item++) {
        asm_type type = asm_type_of(body, item);
        if (type.rows || type.columns != first.columns)
            asm_fail(body->as, body->part.span,
                     type.rows ? "index it with a constant, or use an array such as k.local(k.f32x3x3, 2)"
                               : "index it with a constant; k.vec(v, z) joins vectors and scalars",
                     "'%s' is used as one value, so it must hold scalars, or vectors of one length",
                     asm_text_of(body->as, body->part.span));
    }
    return first.columns > 1 ? asm_mat(body, items) : asm_vec(body, items);
}

asm_operand asm_eye(asm_body *body, asm_operand size, kvm_scalar type) {
    uint64_t n = size.number.digits;
    if (size.value != BC_NONE || size.number.kind != ASM_INTEGER || size.number.negative ||
        size.number.ratio || n < 2 || n > KVM_MAX_COMPONENTS)
        asm_fail(body->as, size.span, NULL, "the size of 'eye' is a constant from 2 to 4, but this is '%s'",
                 asm_text_of(body->as, size.span));
    asm_operand scalars[BC_MAX_ELEMENT_SCALARS];
    for (unsigned k = 0; k < n * n; k++)
        scalars[k] = asm_promote(body, asm_integer(body, k / n == k % n), type);
    return asm_gather(body, scalars, (unsigned)n, (unsigned)n);
}

/* ---- Products ---- */

static asm_operand combine_rows(asm_body *body, asm_operand weights, asm_operand matrix) {
    asm_operand sum = weights;
    for (unsigned r = 0; r < matrix.rows; r++) {
        asm_operand term = asm_op2(body, BC_MUL, asm_scalar_at(body, weights, r), asm_row(body, matrix, r));
        sum = r ? asm_op2(body, BC_ADD, sum, term) : term;
    }
    return sum;
}

asm_operand asm_matrix_product(asm_body *body, asm_operand left, asm_operand right) {
    asm_type a = asm_type_of(body, &left), b = asm_type_of(body, &right);
    if (a.columns < 2 || b.columns < 2)
        fail_on_shape(body, a.columns < 2 ? &left : &right, "vectors and matrices",
                      "write '*' to scale by a scalar");
    if (a.columns != (b.rows ? b.rows : b.columns))
        asm_fail(body->as, right.span, NULL, "'@' needs %u %s on its right, since '%s' is %s, but '%s' is %s",
                 a.columns, b.rows ? "rows" : "components", asm_text_of(body->as, left.span),
                 asm_describe(body, &left), asm_text_of(body->as, right.span), asm_describe(body, &right));
    asm_operand rows[KVM_MAX_COMPONENTS];
    for (unsigned r = 0; r < asm_row_count(a); r++) {
        asm_operand row = asm_row(body, left, r);
        rows[r] = b.rows ? combine_rows(body, row, right) : asm_op2(body, BC_DOT, row, right);
    }
    if (!a.rows) return rows[0];
    return b.rows ? asm_mat(body, (asm_values){rows, a.rows}) : asm_gather(body, rows, 0, a.rows);
}

/* a[i] * b[k] - a[k] * b[i] */
static asm_operand wedge(asm_body *body, const asm_operand pair[2], unsigned i, unsigned k) {
    asm_operand first =
        asm_op2(body, BC_MUL, asm_scalar_at(body, pair[0], i), asm_scalar_at(body, pair[1], k));
    asm_operand second =
        asm_op2(body, BC_MUL, asm_scalar_at(body, pair[0], k), asm_scalar_at(body, pair[1], i));
    return asm_op2(body, BC_SUB, first, second);
}

asm_operand asm_cross(asm_body *body, asm_values vectors) {
    for (unsigned k = 0; k < 2; k++)
        if (vector_size(body, &vectors.at[k]) > 3)
            fail_on_shape(body, &vectors.at[k], "vectors of 2 or 3", NULL);
    if (asm_common_shape(body, vectors.at, 2).columns == 2) return wedge(body, vectors.at, 0, 1);
    asm_operand scalars[3];
    for (unsigned k = 0; k < 3; k++) scalars[k] = wedge(body, vectors.at, (k + 1) % 3, (k + 2) % 3);
    return asm_gather(body, scalars, 0, 3);
}

asm_operand asm_length(asm_body *body, asm_values vector) {
    asm_type type = asm_type_of(body, vector.at);
    if (type.rows) fail_on_shape(body, vector.at, "a vector", NULL);
    if (type.columns == 1) return asm_op1(body, BC_ABS, *vector.at);
    return asm_op1(body, BC_SQRT, asm_op2(body, BC_DOT, *vector.at, *vector.at));
}

asm_operand asm_normalize(asm_body *body, asm_values vector) {
    return asm_op2(body, BC_DIV, *vector.at, asm_length(body, vector));
}

asm_operand asm_outer(asm_body *body, asm_values vectors) {
    unsigned rows = vector_size(body, &vectors.at[0]), columns = vector_size(body, &vectors.at[1]);
    asm_operand matrix = new_matrix(body, vectors.at, rows, columns);
    for (unsigned r = 0; r < rows; r++) {
        asm_operand row = asm_row(body, matrix, r),
                    pair[] = {asm_scalar_at(body, vectors.at[0], r), vectors.at[1]};
        asm_emit(body, BC_MUL, &row, 1, pair, 2);
    }
    return matrix;
}

/* ---- Functions of a matrix ---- */

asm_operand asm_transpose(asm_body *body, asm_values matrix) {
    asm_type type = asm_type_of(body, matrix.at);
    if (!type.rows)
        fail_on_shape(body, matrix.at, "a matrix", "a vector is a row or a column as '@' needs it");
    asm_operand scalars[BC_MAX_ELEMENT_SCALARS];
    for (unsigned k = 0; k < asm_scalar_count(type); k++)
        scalars[k] = asm_scalar_at(body, *matrix.at, k % type.rows * type.columns + k / type.rows);
    return asm_gather(body, scalars, type.columns, type.rows);
}

asm_operand asm_trace(asm_body *body, asm_values matrix) {
    unsigned n = square_size(body, matrix.at);
    asm_operand sum = asm_scalar_at(body, *matrix.at, 0);
    for (unsigned k = 1; k < n; k++)
        sum = asm_op2(body, BC_ADD, sum, asm_scalar_at(body, *matrix.at, k * (n + 1)));
    return sum;
}

/* The determinant of the rows and columns in two masks, expanded along the first row. */
static asm_operand minor_of(asm_body *body, asm_operand matrix, unsigned rows, unsigned columns) {
    unsigned row = (unsigned)__builtin_ctz(rows), other_rows = rows & (rows - 1), count = 0;
    asm_operand sum = matrix;
    for (unsigned column = 0; column < matrix.rows; column++) {
        if (!(columns >> column & 1)) continue;
        asm_operand term = asm_scalar_at(body, matrix, row * matrix.rows + column);
        if (other_rows)
            term = asm_op2(body, BC_MUL, term, minor_of(body, matrix, other_rows, columns ^ 1U << column));
        sum = count ? asm_op2(body, count % 2 ? BC_SUB : BC_ADD, sum, term) : term;
        count++;
    }
    return sum;
}

asm_operand asm_det(asm_body *body, asm_values matrix) {
    unsigned all = (1U << square_size(body, matrix.at)) - 1;
    return minor_of(body, *matrix.at, all, all);
}

asm_operand asm_inverse(asm_body *body, asm_values matrix) {
    unsigned n = square_size(body, matrix.at), all = (1U << n) - 1;
    asm_operand adjugate[BC_MAX_ELEMENT_SCALARS];
    for (unsigned k = 0; k < n * n; k++) {
        adjugate[k] = minor_of(body, *matrix.at, all ^ 1U << k % n, all ^ 1U << k / n);
        if ((k % n + k / n) % 2) adjugate[k] = asm_op1(body, BC_NEG, adjugate[k]);
    }
    asm_operand determinant = asm_det(body, matrix);
    return asm_op2(body, BC_DIV, asm_gather(body, adjugate, n, n), determinant);
}
