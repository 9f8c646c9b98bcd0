/* The types of an expression's values, conversions between them, and instructions on whole matrices. */
#include "assembler/expressions/expressions.h"
#include "bytecode/eval.h"

#include <string.h>

const char *asm_spell(asm_body *body, const char *name) {
    return body->is_python ? bc_sprintf(body->as->arena, "k.%s", name) : name;
}

const char *asm_describe(asm_body *body, const asm_operand *operand) {
    if (!asm_is_exact(operand))
        return bc_sprintf(body->as->arena, "%s", asm_type_name(asm_type_of(body, operand)).text);
    return operand->number.kind == ASM_BOOL      ? "bool"
           : operand->number.kind == ASM_INTEGER ? "an integer"
                                                 : "a float";
}

static const char *text_of(asm_body *body, const asm_operand *operand) {
    return asm_text_of(body->as, operand->span);
}

static const char *conversion_of(asm_body *body, const asm_operand *operand, kvm_scalar type) {
    return bc_sprintf(body->as->arena, "%s(%s)", asm_spell(body, bc_scalar_name(type)),
                      text_of(body, operand));
}

/* ---- Making values ---- */

asm_operand asm_integer(asm_body *body, int64_t value) {
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    return (asm_operand){.span = body->part.span,
                         .value = BC_NONE,
                         .number = {.kind = ASM_INTEGER, .negative = value < 0, .digits = magnitude}};
}

asm_operand asm_new_value(asm_body *body, asm_type type, const char *name) {
    asm_operand made = {.span = body->part.span, .value = body->code->values.count, .rows = type.rows};
    for (unsigned r = 0; r < (type.rows && !type.rank ? type.rows : 1); r++)
        bc_add_register(body->code, asm_module_type(type), asm_row_name(body->code->arena, name, r));
    body->code->values.at[made.value].rows = type.rows;
    return made;
}

bool asm_is_temporary(const asm_body *body, const asm_operand *operand) {
    return operand->value != BC_NONE && operand->value >= body->first_temporary &&
           bc_is_register(body->code, operand->value);
}

asm_operand asm_row(const asm_body *body, asm_operand matrix, unsigned row) {
    asm_type type = asm_type_of(body, &matrix);
    if (!type.rows || type.rank) return matrix;
    matrix.value += row * (1 + type.columns);
    matrix.rows = 0;
    return matrix;
}

asm_operand asm_scalar_at(const asm_body *body, asm_operand whole, unsigned k) {
    unsigned columns = asm_type_of(body, &whole).columns;
    if (columns < 2) return whole;
    asm_operand scalar = asm_row(body, whole, k / columns);
    scalar.value = bc_component(body->code, scalar.value, k % columns);
    return scalar;
}

asm_operand asm_gather(asm_body *body, const asm_operand *scalars, unsigned rows, unsigned columns) {
    asm_type type = {
        .scalar = asm_type_of(body, scalars).scalar, .rows = (uint8_t)rows, .columns = (uint8_t)columns};
    if (columns == 1) return *scalars;
    asm_operand whole = asm_new_value(body, type, NULL);
    for (size_t r = 0; r < asm_row_count(type); r++) {
        asm_operand row = asm_row(body, whole, (unsigned)r);
        asm_emit(body, BC_VEC, &row, 1, scalars + r * columns, columns);
    }
    return whole;
}

void asm_flow(asm_body *body, bc_op op, const asm_operand *condition) {
    asm_emit(body, op, NULL, 0, condition, condition != NULL);
}

void asm_copy(asm_body *body, asm_operand to, asm_operand from) {
    asm_type type = asm_type_of(body, &to);
    asm_type_literal(body, &from, type.scalar);
    for (unsigned r = 0; r < (type.rank ? 1 : asm_row_count(type)); r++) {
        asm_operand to_row = asm_row(body, to, r), from_row = asm_row(body, from, r);
        asm_emit(body, BC_COPY, &to_row, 1, &from_row, 1);
    }
}

asm_operand asm_snapshot(asm_body *body, asm_operand operand) {
    if (operand.value == BC_NONE || !bc_is_register(body->code, operand.value) ||
        asm_is_temporary(body, &operand))
        return operand;
    asm_operand copy = asm_new_value(body, asm_type_of(body, &operand), NULL);
    copy.span = operand.span;
    copy.is_weak = operand.is_weak;
    asm_copy(body, copy, operand);
    return copy;
}

/* ---- Instructions ---- */

static void refuse_array(asm_body *body, const asm_operand *operand) {
    if (!asm_type_of(body, operand).rank) return;
    asm_fail(body->as, operand->span,
             bc_sprintf(body->as->arena, "name one element, as in %s[i]", text_of(body, operand)),
             "'%s' takes no array, but '%s' is %s", body->part.operation, text_of(body, operand),
             asm_describe(body, operand));
}

asm_type asm_common_shape(asm_body *body, const asm_operand *operands, unsigned count) {
    asm_type shape = {.columns = 1};
    const asm_operand *widest = NULL;
    for (const asm_operand *operand = operands; operand < operands + count; operand++) {
        refuse_array(body, operand);
        asm_type type = asm_type_of(body, operand);
        if (type.columns < 2) continue;
        if (widest && (type.columns != shape.columns || type.rows != shape.rows))
            asm_fail(body->as, operand->span,
                     !strcmp(body->part.operation, "*") && (type.rows || shape.rows)
                         ? "'*' multiplies by element: write '@' for a matrix product"
                         : "only a scalar is repeated: pick components, as in v.xy, or add some with vec",
                     "'%s' needs operands of one shape, but '%s' is %s and '%s' is %s", body->part.operation,
                     text_of(body, widest), asm_describe(body, widest), text_of(body, operand),
                     asm_describe(body, operand));
        widest = operand;
        shape = type;
    }
    return shape;
}

static _Noreturn void fail_on_type(asm_body *body, const asm_operand *operand, unsigned types) {
    kvm_scalar nearest = types >> KVM_I32 & 1 ? KVM_I32 : (kvm_scalar)__builtin_ctz(types);
    const char *hint =
        nearest == KVM_BOOL ? bc_sprintf(body->as->arena, "compare it, as in %s != 0", text_of(body, operand))
        : !strcmp(body->part.operation, "^")
            ? "'^' is exclusive or: write '**' for a power"
            : bc_sprintf(body->as->arena, "convert it: %s", conversion_of(body, operand, nearest));
    asm_fail(body->as, operand->span, hint, "'%s' takes %s, but '%s' is %s", body->part.operation,
             bc_type_set_name(types), text_of(body, operand), asm_describe(body, operand));
}

/* A shared array's size must be a constant, also where it is worked out from constants that have types. */
static bool fold_integers(asm_body *body, bc_op op, const asm_operand *operands, unsigned count,
                          asm_type type, asm_operand *result) {
    uint64_t bits[3] = {0};
    if (!body->needs_constant || !bc_can_eval(op) || type.columns > 1 || bc_is_float(type.scalar))
        return false;
    for (unsigned k = 0; k < count; k++) {
        const bc_value *value = &body->code->values.at[operands[k].value];
        if (value->kind != BC_CONSTANT || bc_is_float(value->type.scalar)) return false;
        bits[k] = value->bits;
    }
    kvm_scalar from = bc_scalar_of(body->code, operands[op == BC_SELECT].value);
    *result = (asm_operand){.span = body->part.span,
                            .value = bc_constant(body->code, type.scalar,
                                                 bc_eval(op, from, type.scalar, bits[0], bits[1], bits[2]))};
    return true;
}

asm_operand asm_apply(asm_body *body, bc_op op, asm_operand *operands, kvm_scalar named) {
    const char *letters = asm_operand_letters(op);
    char result_letter = *bc_ops[op].signature;
    unsigned count = (unsigned)strlen(letters);
    asm_type type = asm_common_shape(body, operands, count);
    kvm_scalar scalar = asm_type_literals_alike(body, op, operands, letters, KVM_NO_TYPE);
    for (unsigned k = 0; k < count; k++) {
        unsigned types = letters[k] == 'T'   ? bc_ops[op].types
                         : letters[k] == 'C' ? BC_TYPES_INT
                                             : BC_TYPES_ANY;
        asm_type_literal(body, &operands[k], asm_count_scalar(&operands[k].number));
        if (!(types >> bc_scalar_of(body->code, operands[k].value) & 1))
            fail_on_type(body, &operands[k], types);
    }
    if (type.rows && !asm_letter_is_vector(result_letter))
        asm_fail(body->as, body->part.span, "take one row at a time, as in m[0]", "'%s' takes no matrix",
                 body->part.operation);
    kvm_type row_type = asm_letter_type(result_letter, bc_vector_type(scalar, type.columns), named);
    type = asm_type_from(row_type, type.rows);
    asm_operand result;
    if (fold_integers(body, op, operands, count, type, &result)) return result;
    result = asm_new_value(body, type, NULL);
    for (unsigned r = 0; r < asm_row_count(type); r++) {
        asm_operand row = asm_row(body, result, r), rows[3];
        for (unsigned k = 0; k < count; k++) rows[k] = asm_row(body, operands[k], r);
        asm_emit(body, op, &row, 1, rows, count);
    }
    return result;
}

asm_operand asm_op1(asm_body *body, bc_op op, asm_operand a) {
    return asm_apply(body, op, &a, KVM_NO_TYPE);
}

asm_operand asm_op2(asm_body *body, bc_op op, asm_operand a, asm_operand b) {
    return asm_apply(body, op, (asm_operand[]){a, b}, KVM_NO_TYPE);
}

asm_operand asm_select(asm_body *body, asm_operand condition, asm_operand a, asm_operand b) {
    return asm_apply(body, BC_SELECT, (asm_operand[]){condition, a, b}, KVM_NO_TYPE);
}

/* ---- Conversions ---- */

void asm_check_integer(asm_body *body, const asm_operand *operand, const char *role) {
    asm_type type = asm_type_of(body, operand);
    bool is_integer = asm_is_exact(operand) ? operand->number.kind == ASM_INTEGER : bc_is_int(type.scalar);
    if (is_integer && !type.rank && !type.rows) return;
    const char *hint =
        type.rank    ? bc_sprintf(body->as->arena, "write len(%s) for its length", text_of(body, operand))
        : is_integer ? NULL
                     : bc_sprintf(body->as->arena, "convert it: %s; or divide with '//'",
                                  conversion_of(body, operand, KVM_I32));
    asm_fail(body->as, operand->span, hint, "%s must be an integer, but '%s' is %s", role,
             text_of(body, operand), asm_describe(body, operand));
}

static asm_number_kind kind_of(const asm_body *body, const asm_operand *operand) {
    if (asm_is_exact(operand))
        return asm_number_is_float(&operand->number) ? ASM_FLOAT : operand->number.kind;
    kvm_scalar scalar = asm_type_of(body, operand).scalar;
    return scalar == KVM_BOOL ? ASM_BOOL : bc_is_float(scalar) ? ASM_FLOAT : ASM_INTEGER;
}

static bool holds_literals(const asm_operand *operands, unsigned count, kvm_scalar type) {
    uint64_t bits;
    for (unsigned k = 0; k < count; k++)
        if (asm_is_exact(&operands[k]) &&
            asm_number_bits(&operands[k].number, type, &bits) == ASM_OUT_OF_RANGE)
            return false;
    return true;
}

/* The preferred type if it holds every literal, else the first that does. */
static kvm_scalar scalar_of_literals(const asm_operand *operands, unsigned count, asm_number_kind kind,
                                     asm_preference preference) {
    kvm_scalar preferred = kind == ASM_FLOAT ? preference.real : preference.integer;
    kvm_scalar type = kind == ASM_FLOAT ? KVM_F32 : KVM_I32, last = kind == ASM_FLOAT ? KVM_F64 : KVM_U64;
    if (preferred && holds_literals(operands, count, preferred)) return preferred;
    while (type < last && !holds_literals(operands, count, type)) type++;
    return type;
}

static void check_signs(asm_body *body, const asm_operand *a, const asm_operand *b) {
    kvm_scalar first = asm_type_of(body, a).scalar, second = asm_type_of(body, b).scalar;
    if (bc_is_signed(first) == bc_is_signed(second)) return;
    const asm_operand *with_sign = bc_is_signed(first) ? a : b, *without = bc_is_signed(first) ? b : a;
    bool is_wide = bc_is_64(first) || bc_is_64(second);
    asm_fail(body->as, b->span,
             bc_sprintf(body->as->arena, "convert one: %s, or %s",
                        conversion_of(body, without, is_wide ? KVM_I64 : KVM_I32),
                        conversion_of(body, with_sign, is_wide ? KVM_U64 : KVM_U32)),
             "signed and unsigned integers do not mix: '%s' is %s, and '%s' is %s", text_of(body, a),
             asm_describe(body, a), text_of(body, b), asm_describe(body, b));
}

static asm_number_kind common_kind(asm_body *body, const asm_operand *operands, unsigned count,
                                   unsigned types) {
    asm_number_kind kind = types & BC_TYPES_BOOL ? ASM_BOOL : types & BC_TYPES_INT ? ASM_INTEGER : ASM_FLOAT;
    for (unsigned k = 0; k < count; k++) {
        refuse_array(body, &operands[k]);
        asm_number_kind own = kind_of(body, &operands[k]);
        if ((own == ASM_FLOAT && !(types & BC_TYPES_FLOAT)) || (own != ASM_BOOL && types == BC_TYPES_BOOL))
            fail_on_type(body, &operands[k], types);
        if (own > kind) kind = own;
    }
    for (unsigned k = 0; k < count && kind != ASM_BOOL && !body->is_python; k++)
        if (kind_of(body, &operands[k]) == ASM_BOOL)
            fail_on_type(body, &operands[k], types & BC_TYPES_NUMBER);
    return kind;
}

kvm_scalar asm_common_scalar(asm_body *body, const asm_operand *operands, unsigned count,
                             asm_preference preference, unsigned types, bool *is_weak) {
    asm_number_kind kind = common_kind(body, operands, count, types);
    const asm_operand *widest = NULL;
    *is_weak = kind != ASM_BOOL;
    for (const asm_operand *operand = operands; operand < operands + count; operand++) {
        if (asm_is_exact(operand) || kind_of(body, operand) != kind) continue;
        if (widest && kind == ASM_INTEGER) check_signs(body, widest, operand);
        if (!widest || bc_is_64(asm_type_of(body, operand).scalar)) widest = operand;
        *is_weak &= operand->is_weak;
    }
    kvm_scalar scalar = kind == ASM_BOOL ? KVM_BOOL : widest ? asm_type_of(body, widest).scalar : KVM_NO_TYPE;
    /* What is weak itself must not refuse a literal that a later operand's type would hold. */
    if (!scalar || (*is_weak && !holds_literals(operands, count, scalar)))
        scalar = scalar_of_literals(operands, count, kind, preference);
    return scalar;
}

asm_operand asm_promote(asm_body *body, asm_operand operand, kvm_scalar type) {
    if (asm_is_exact(&operand) && operand.number.kind == ASM_BOOL && type != KVM_BOOL && body->is_python)
        operand.number.kind = ASM_INTEGER;
    uint64_t bits;
    if (asm_is_exact(&operand) && !bc_is_64(type) &&
        asm_number_bits(&operand.number, type, &bits) == ASM_OUT_OF_RANGE)
        asm_fail(body->as, operand.span,
                 bc_sprintf(
                     body->as->arena,
                     "what it meets needs a type that holds it: convert that with %s(...), or declare it so",
                     asm_spell(body, bc_is_float(type) ? "f64" : "i64")),
                 "'%s' %s", text_of(body, &operand),
                 asm_number_complaint(body->as->arena, ASM_OUT_OF_RANGE, type));
    asm_type_literal(body, &operand, type);
    if (bc_scalar_of(body->code, operand.value) == type) return operand;
    asm_span span = operand.span;
    operand = asm_apply(body, BC_TO, &operand, type);
    operand.span = span;
    return operand;
}

bool asm_unify(asm_body *body, asm_operand *operands, unsigned count, asm_preference preference,
               unsigned types) {
    bool is_weak;
    kvm_scalar type = asm_common_scalar(body, operands, count, preference, types, &is_weak);
    for (unsigned k = 0; k < count; k++) operands[k] = asm_promote(body, operands[k], type);
    return is_weak;
}

asm_operand asm_cast(asm_body *body, asm_operand operand, kvm_scalar type) {
    refuse_array(body, &operand);
    if (asm_is_exact(&operand))
        operand.value = bc_constant(body->code, type, asm_number_convert(&operand.number, type));
    operand = asm_promote(body, operand, type);
    operand.is_weak = false;
    return operand;
}

bool asm_converts(const asm_body *body, kvm_scalar from, kvm_scalar to) {
    if (from == to) return true;
    if (from == KVM_BOOL || to == KVM_BOOL) return from == KVM_BOOL && body->is_python;
    if (bc_is_float(from) != bc_is_float(to)) return bc_is_float(to);
    return bc_is_signed(from) == bc_is_signed(to) && bc_is_64(to);
}

const char *asm_conversion_hint(asm_body *body, const asm_operand *operand, asm_type to) {
    bc_arena *arena = body->as->arena;
    asm_type from = asm_type_of(body, operand);
    if (from.rank && !to.rank)
        return bc_sprintf(arena, "name one element, as in %s[i]", text_of(body, operand));
    if (from.columns > 1 && to.columns == 1 && !to.rank)
        return from.rows ? "name one element, as in m[0, 0]" : "name one component, as in v.x";
    if (from.rank || to.rank || (from.columns > 1 && (from.columns != to.columns || from.rows != to.rows)))
        return NULL;
    if (to.scalar == KVM_BOOL) return bc_sprintf(arena, "compare it, as in %s != 0", text_of(body, operand));
    return bc_sprintf(arena, "nothing that could lose a value converts by itself: write %s",
                      conversion_of(body, operand, to.scalar));
}

bool asm_fits(const asm_body *body, const asm_operand *operand, asm_type type) {
    asm_type from = asm_type_of(body, operand);
    if (asm_is_exact(operand)) return !type.rank;
    if (type.rank || from.rank) return asm_same_shape(from, type);
    return asm_converts(body, from.scalar, type.scalar) &&
           (from.columns == 1 || (from.columns == type.columns && from.rows == type.rows));
}

asm_operand asm_convert(asm_body *body, asm_operand operand, asm_type type, const char *need) {
    if (asm_fits(body, &operand, type)) return type.rank ? operand : asm_promote(body, operand, type.scalar);
    asm_fail(body->as, operand.span, asm_conversion_hint(body, &operand, type), "%s %s, but '%s' is %s", need,
             asm_type_name(type).text, text_of(body, &operand), asm_describe(body, &operand));
}
