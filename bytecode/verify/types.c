/* Checks each instruction's operands and results. One that fails becomes FAULTY, so that later checks can
 * rely on the layout of the rest. */
#include "bytecode/marks.h"
#include "bytecode/report.h"
#include "bytecode/verify/checker.h"

#include <string.h>

static const kvm_type bool_type = {KVM_BOOL, 1, 0, 0}, u32_type = {KVM_U32, 1, 0, 0};

static const bc_code *code_of(const bc_checker *c) {
    return &bc_checked_function(c)->code;
}

static kvm_type type_of(const bc_checker *c, bc_ref ref) {
    return bc_type_of(code_of(c), ref);
}

/* Of an array's elements, where they are matrices; else 0. */
static unsigned rows_of(const bc_checker *c, bc_ref ref) {
    return type_of(c, ref).rank ? bc_rows_of(c->module, code_of(c), ref) : 0;
}

static bc_type_text type_name_of(const bc_checker *c, bc_ref ref) {
    return bc_matrix_type_name(type_of(c, ref), rows_of(c, ref));
}

static const char *name_of(const bc_inst *inst) {
    if (inst->op == BC_COPY) return "an assignment";
    return bc_op_is(inst->op, BC_IS_LAUNCH) ? "launch"
           : inst->op == BC_THEN            ? "else if"
                                            : bc_ops[inst->op].mnemonic;
}

static bool has_layout(bc_checker *c, const bc_inst *inst, unsigned dst_count, unsigned src_count) {
    if (inst->dst_count != dst_count)
        return bc_reject(c, BC_NONE, "%s gives %u result%s, not %u", name_of(inst), dst_count,
                         dst_count == 1 ? "" : "s", inst->dst_count);
    if (inst->src_count != src_count)
        return bc_reject(c, BC_NONE, "%s takes %u operand%s, not %u", name_of(inst), src_count,
                         src_count == 1 ? "" : "s", inst->src_count);
    return true;
}

/* As in `n = 4`, which is an i32 only because nothing says otherwise. */
static bool starts_as_literal(const bc_checker *c, bc_ref ref) {
    const bc_code *code = code_of(c);
    if (c->error_count > BC_MAX_FAULTS || !code->values.at[ref].name) return false;
    BC_EACH (const bc_ref, param, code->params)
        if (*param == ref) return false;
    BC_EACH (const bc_inst, inst, code->insts)
        if (inst->dst_count && inst->dst[0] == ref)
            return inst->op == BC_COPY && inst->src_count && bc_is_constant(code, inst->src[0]);
    return false;
}

static bool advise_conversion(bc_checker *c, bc_ref ref, kvm_type wanted) {
    kvm_type type = type_of(c, ref);
    bc_value_text name = bc_value_name(code_of(c), ref);
    if (type.rank && !wanted.rank) return bc_advise(c, "name one element, as in %s[i]", name.text);
    if (type.rank || wanted.rank) return false;
    if (type.components > 1 && type.components != wanted.components)
        return wanted.components > 1     ? false
               : type.scalar == KVM_BOOL ? bc_advise(c, "fold it with 'all' or 'any'")
                                         : bc_advise(c, "name one component, as in %s.x", name.text);
    if (wanted.scalar == KVM_BOOL) return bc_advise(c, "compare it, as in: ne %s, 0", name.text);
    const char *scalar = bc_scalar_name(wanted.scalar);
    if (starts_as_literal(c, ref))
        return bc_advise(c, "state its type where it is first assigned (%s: %s = ...), or use to.%s",
                         name.text, scalar, scalar);
    return bc_advise(c, "an instruction converts nothing: use %s(x) or to.%s", scalar, scalar);
}

static bool allows(kvm_type array, unsigned access) {
    return (array.access & access) == access;
}

static bool has_access(bc_checker *c, bc_ref array, kvm_access access) {
    kvm_type type = type_of(c, array);
    if (allows(type, access)) return true;
    const char *use = type.access == KVM_IN ? "written" : "read";
    if (code_of(c)->values.at[array].kind == BC_TABLE)
        return bc_reject(c, array, "%s is a constant table, and cannot be %s", bc_mention(c, array), use);
    bc_reject(c, array, "%s is an '%s' array, and cannot be %s", bc_mention(c, array),
              bc_access_name(type.access), use);
    return bc_advise(c, "declare it 'inout'");
}

/* `role` completes "... must be f32". `rows` counts only for an array. */
static bool expect_with_rows(bc_checker *c, bc_ref ref, kvm_type wanted, unsigned rows, const char *role) {
    kvm_type type = type_of(c, ref);
    if (!wanted.rank) rows = 0;
    if (!type.rank && !wanted.rank && type.components == 1) type.components = wanted.components;
    if (bc_same_shape(type, wanted) && rows_of(c, ref) == rows)
        return !wanted.rank || has_access(c, ref, wanted.access);
    bc_reject(c, ref, "%s must be %s, but %s is %s", role, bc_matrix_type_name(wanted, rows).text,
              bc_mention(c, ref), type_name_of(c, ref).text);
    return advise_conversion(c, ref, wanted);
}

static bool expect(bc_checker *c, bc_ref ref, kvm_type wanted, const char *role) {
    return expect_with_rows(c, ref, wanted, 0, role);
}

static bool expect_result_with_rows(bc_checker *c, bc_ref ref, kvm_type given, unsigned rows) {
    if (!given.rank) rows = 0;
    kvm_type type = type_of(c, ref);
    if (!bc_is_register(code_of(c), ref))
        return bc_reject(c, ref, "%s cannot be assigned", bc_mention(c, ref));
    if (!bc_same_shape(type, given) || rows_of(c, ref) != rows) {
        bc_reject(c, ref, "%s is %s, and cannot be assigned %s", bc_mention(c, ref),
                  type_name_of(c, ref).text, bc_matrix_type_name(given, rows).text);
        return bc_advise(
            c,
            "a register keeps the type of its first assignment: use another name, or state the type there");
    }
    if (allows(given, type.access)) return true;
    bc_reject(c, ref, "%s is an '%s' array, and cannot name one that is only '%s'", bc_mention(c, ref),
              bc_access_name(type.access), bc_access_name(given.access));
    return bc_advise(c, "alloc another array, and copy that one into it first");
}

static bool expect_result(bc_checker *c, bc_ref ref, kvm_type given) {
    return expect_result_with_rows(c, ref, given, 0);
}

static bool expect_to_name(bc_checker *c, bc_ref ref, bc_ref array) {
    return expect_result_with_rows(c, ref, type_of(c, array), rows_of(c, array));
}

static bool expect_array(bc_checker *c, const bc_inst *inst, bc_ref ref) {
    if (type_of(c, ref).rank) return true;
    return bc_reject(c, ref, "%s needs an array, but %s is %s", name_of(inst), bc_mention(c, ref),
                     type_name_of(c, ref).text);
}

static bool expect_integer(bc_checker *c, bc_ref ref, unsigned components, const char *role) {
    kvm_type type = type_of(c, ref);
    if (!type.rank && bc_is_int(type.scalar))
        return expect(c, ref, bc_vector_type(type.scalar, components), role);
    bc_reject(c, ref, "%s must be an integer, but %s is %s", role, bc_mention(c, ref),
              bc_type_name(type).text);
    if (type.rank) return advise_conversion(c, ref, u32_type);
    return bc_advise(c, "convert it first, with to.i32");
}

static bool expect_allowed(bc_checker *c, const bc_inst *inst, bc_ref ref) {
    kvm_type type = type_of(c, ref);
    unsigned types = bc_ops[inst->op].types;
    if (!type.rank && (types >> type.scalar & 1)) return true;
    bc_reject(c, ref, "%s takes %s, but %s is %s", name_of(inst), bc_type_set_name(types), bc_mention(c, ref),
              bc_type_name(type).text);
    kvm_scalar nearest = types >> KVM_I32 & 1 ? KVM_I32 : (kvm_scalar)__builtin_ctz(types);
    return advise_conversion(c, ref, bc_vector_type(nearest, type.components));
}

static kvm_type letter_type(char letter, kvm_type t) {
    switch (letter) {
    case 'S': return bc_scalar_type(t.scalar);
    case 'B': return bc_vector_type(KVM_BOOL, t.components);
    case 'U': return bc_vector_type(KVM_U32, t.components);
    case 'F': return bc_vector_type(KVM_F32, t.components);
    case 'b': return bool_type;
    case 'u': return u32_type;
    case 'q': return bc_scalar_type(KVM_U64);
    case 'f': return bc_scalar_type(KVM_F32);
    default: return t;
    }
}

static bool check_conversion(bc_checker *c, const bc_inst *inst, kvm_type from) {
    kvm_scalar to = type_of(c, inst->dst[0]).scalar;
    if (inst->op == BC_BITS && (to == KVM_BOOL || bc_is_64(to) != bc_is_64(from.scalar))) {
        bc_reject(c, inst->src[0], "bits.%s needs an operand of its own width, but %s is %s",
                  bc_scalar_name(to), bc_mention(c, inst->src[0]), bc_type_name(from).text);
        return bc_advise(c, "to.%s converts the value", bc_scalar_name(to));
    }
    return expect_result(c, inst->dst[0], bc_vector_type(to, from.components));
}

/* The T of a signature: the first such operand's scalar, with the components of the first vector. */
static bool find_type(bc_checker *c, const bc_inst *inst, const char *results, const char *operands,
                      kvm_type *t) {
    const char *first = strchr(operands, 'T');
    *t = bool_type;
    if (!first) return true;
    if (!expect_allowed(c, inst, inst->src[first - operands])) return false;
    t->scalar = type_of(c, inst->src[first - operands]).scalar;
    for (unsigned k = 0; k < inst->src_count && t->components == 1; k++)
        if (strchr("TBC", operands[k]) && !type_of(c, inst->src[k]).rank)
            t->components = type_of(c, inst->src[k]).components;
    if (t->components == 1 && strchr("TBUFX", *results) && !type_of(c, inst->dst[0]).rank)
        t->components = type_of(c, inst->dst[0]).components;
    return true;
}

static bool check_signature(bc_checker *c, const bc_inst *inst) {
    const char *results = bc_ops[inst->op].signature, *operands = strchr(results, ':') + 1;
    kvm_type t;
    if (!has_layout(c, inst, (unsigned)(operands - 1 - results), (unsigned)strlen(operands))) return false;
    if (inst->op == BC_COPY && type_of(c, inst->src[0]).rank)
        return expect_to_name(c, inst->dst[0], inst->src[0]);
    if (!find_type(c, inst, results, operands, &t)) return false;
    for (unsigned k = 0; k < inst->src_count; k++) {
        char letter = operands[k];
        const char *role = letter == 'b' || letter == 'B' ? "a condition"
                           : letter == 'T'                ? "the operands' types must match: this one"
                           : letter == 'q'                ? "a generator's state"
                           : inst->op == BC_RAND_SEED     ? "a seed or stream"
                                                          : "a lane operand";
        if (!(letter == 'C' ? expect_integer(c, inst->src[k], t.components, "a count")
                            : expect(c, inst->src[k], letter_type(letter, t), role)))
            return false;
    }
    if (*results == 'X') return check_conversion(c, inst, t);
    for (unsigned k = 0; k < inst->dst_count; k++)
        if (!expect_result(c, inst->dst[k], letter_type(results[k], t))) return false;
    return true;
}

static bool check_vec(bc_checker *c, const bc_inst *inst) {
    if (inst->src_count < 2 || inst->src_count > KVM_MAX_COMPONENTS)
        return bc_reject(c, BC_NONE, "vec takes 2 to 4 components, not %u", inst->src_count);
    if (!has_layout(c, inst, 1, inst->src_count) || !expect_allowed(c, inst, inst->src[0])) return false;
    kvm_scalar scalar = type_of(c, inst->src[0]).scalar;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (!expect(c, inst->src[k], bc_scalar_type(scalar), "each component")) return false;
    return expect_result(c, inst->dst[0], bc_vector_type(scalar, inst->src_count));
}

static bool check_atomic_element(bc_checker *c, const bc_inst *inst, kvm_type array) {
    unsigned types = bc_ops[inst->op].types;
    if (!(types >> array.scalar & 1))
        return bc_reject(c, inst->src[0], "%s needs 32- or 64-bit %s, but %s is %s", name_of(inst),
                         bc_type_set_name(types), bc_mention(c, inst->src[0]), bc_type_name(array).text);
    if (inst->op != BC_ATOMIC_CAS || inst->aux || array.components == 1) return true;
    bc_reject(c, inst->src[0], "atomic.cas cannot compare a whole vector");
    return bc_advise(c, "name one component, as in a[i].x");
}

static bool check_access(bc_checker *c, const bc_inst *inst) {
    unsigned values = bc_access_value_count(inst->op);
    bool stores = inst->op == BC_STORE || inst->op == BC_ATOMIC_STORE;
    unsigned results = !values || (!stores && inst->dst_count);
    if (!has_layout(c, inst, results, inst->src_count > values ? inst->src_count : values + 2)) return false;
    bc_ref ref = inst->src[0];
    if (!expect_array(c, inst, ref)) return false;
    kvm_type array = type_of(c, ref);
    if (inst->src_count != 1 + array.rank + values)
        return bc_reject(c, ref, "%s is %s and takes %u %s, not %u", bc_mention(c, ref),
                         bc_type_name(array).text, array.rank, array.rank == 1 ? "index" : "indices",
                         inst->src_count - 1 - values);
    if (inst->aux > (array.components > 1 ? array.components : 0))
        return bc_reject(c, ref, "the elements of %s are %s, and have no such component", bc_mention(c, ref),
                         bc_type_name(bc_vector_type(array.scalar, array.components)).text);
    if (!inst->aux && rows_of(c, ref))
        return bc_reject(c, ref, "%s holds matrices, which are accessed one scalar at a time",
                         bc_mention(c, ref));
    bool atomic = bc_op_is(inst->op, BC_IS_ATOMIC);
    if (atomic && !check_atomic_element(c, inst, array)) return false;
    if (atomic && !values && array.access == KVM_IN) {
        bc_reject(c, ref, "%s is read-only, and takes no atomics", bc_mention(c, ref));
        return bc_advise(c, "use a plain load");
    }
    if (!has_access(c, ref, (results ? KVM_IN : 0) | (values ? KVM_OUT : 0))) return false;
    for (unsigned d = 0; d < array.rank; d++)
        if (!expect_integer(c, inst->src[1 + d], 1, "an index")) return false;
    kvm_type element = bc_vector_type(bc_widened(array.scalar), inst->aux ? 1 : array.components);
    for (unsigned k = inst->src_count - values; k < inst->src_count; k++)
        if (!expect(c, inst->src[k], element, "the value")) return false;
    return !results || expect_result(c, inst->dst[0], element);
}

static bool check_len(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 1, 1) || !expect_array(c, inst, inst->src[0])) return false;
    kvm_type array = type_of(c, inst->src[0]);
    if (inst->aux < array.rank) return expect_result(c, inst->dst[0], u32_type);
    bc_reject(c, inst->src[0], "%s is %s, and has no dimension %u", bc_mention(c, inst->src[0]),
              bc_type_name(array).text, inst->aux);
    return bc_advise(c, "dimensions count from 0");
}

static bool check_new_array(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 1, inst->src_count) || !expect_array(c, inst, inst->dst[0])) return false;
    kvm_type array = type_of(c, inst->dst[0]);
    if (inst->op != BC_ALLOC && array.access != KVM_INOUT)
        return bc_reject(c, inst->dst[0], "%s is declared already", bc_mention(c, inst->dst[0]));
    if (!has_layout(c, inst, 1, array.rank)) return false;
    for (unsigned d = 0; d < array.rank; d++) {
        bc_ref size = inst->src[d];
        if (!expect(c, size, u32_type, "a size")) return false;
        if (inst->op != BC_ALLOC && (!bc_is_constant(code_of(c), size) || !code_of(c)->values.at[size].bits))
            return bc_reject(c, size, "the size of a %s array must be a constant of at least 1",
                             name_of(inst));
    }
    return expect_to_name(c, inst->dst[0], inst->dst[0]);
}

static bool check_row(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 1, 2) || !expect_array(c, inst, inst->src[0])) return false;
    kvm_type row = type_of(c, inst->src[0]);
    if (!--row.rank)
        return bc_reject(c, inst->src[0], "%s has one dimension, and so no rows",
                         bc_mention(c, inst->src[0]));
    return expect_integer(c, inst->src[1], 1, "an index") &&
           expect_result_with_rows(c, inst->dst[0], row, rows_of(c, inst->src[0]));
}

static bool check_for(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 1, 3) || !expect_integer(c, inst->src[0], 1, "a loop's bound")) return false;
    kvm_type type = type_of(c, inst->src[0]);
    if (!expect(c, inst->src[1], type, "the bounds' types must match: this one") ||
        !expect(c, inst->src[2], type, "the step"))
        return false;
    const bc_value *step = &code_of(c)->values.at[inst->src[2]];
    if (inst->aux && (step->kind != BC_CONSTANT || !step->bits))
        return bc_reject(c, inst->src[2], "a loop counts down only by a constant that is not 0");
    if (bc_same_shape(type_of(c, inst->dst[0]), type)) return expect_result(c, inst->dst[0], type);
    return expect(c, inst->src[0], type_of(c, inst->dst[0]), "the counter has its bounds' type: this one") &&
           expect_result(c, inst->dst[0], type);
}

static bool expect_returned(bc_checker *c, bc_ref ref, const bc_param *result) {
    kvm_type type = type_of(c, ref), wanted = result->type;
    if (!bc_same_shape(type, wanted) || allows(type, wanted.access))
        return expect_with_rows(c, ref, wanted, result->rows, "the result");
    bc_reject(c, ref, "%s is an '%s' array, and cannot be returned as '%s'", bc_mention(c, ref),
              bc_access_name(type.access), bc_access_name(wanted.access));
    return bc_advise(c, "return a copy, or declare the result '%s'", bc_access_name(type.access));
}

static bool check_jump(bc_checker *c, const bc_inst *inst) {
    const bc_function *function = bc_checked_function(c);
    unsigned count = inst->op == BC_RETURN ? function->results.count : 0;
    bool conditional = inst->src_count == count + 1 &&
                       (inst->op != BC_RETURN || type_of(c, inst->src[count]).scalar == KVM_BOOL);
    if (inst->op == BC_RETURN && inst->src_count != count + conditional)
        return bc_reject(c, BC_NONE, "'%s' has %u result%s, but this return has %u operand%s", function->name,
                         count, count == 1 ? "" : "s", inst->src_count, inst->src_count == 1 ? "" : "s");
    if (!has_layout(c, inst, 0, count + conditional)) return false;
    for (unsigned k = 0; k < count; k++)
        if (!expect_returned(c, inst->src[k], &function->results.at[k])) return false;
    return !conditional || expect(c, inst->src[count], bool_type, "a condition");
}

static bool check_arguments(bc_checker *c, const bc_inst *inst, const bc_function *callee, unsigned sizes) {
    unsigned count = callee->params.count;
    if (inst->src_count != count + sizes)
        return bc_reject(c, BC_NONE, "'%s' takes %u argument%s, not %d", callee->name, count,
                         count == 1 ? "" : "s", (int)inst->src_count - (int)sizes);
    bool fine = true;
    for (unsigned k = 0; k < count; k++) {
        const bc_param *param = &callee->params.at[k];
        if (expect_with_rows(c, inst->src[k], param->type, param->rows, "the argument")) continue;
        bc_note(c, (bc_site){inst->aux, BC_NONE}, BC_NONE, "'%s' takes it as %s: %s%s%s", callee->name,
                param->name, param->type.rank ? bc_access_name(param->type.access) : "",
                param->type.rank ? " " : "", bc_matrix_type_name(param->type, param->rows).text);
        fine = false;
    }
    for (unsigned k = count; fine && k < inst->src_count; k++)
        fine = expect(c, inst->src[k], u32_type, "a launch's size");
    return fine;
}

static bool check_call(bc_checker *c, const bc_inst *inst) {
    if (inst->aux >= c->module->functions.count)
        return bc_reject(c, BC_NONE, "there is no function number %u", inst->aux);
    if (c->summaries[inst->aux].bad_signature) return false;
    const bc_function *callee = &c->module->functions.at[inst->aux];
    bool launches = inst->op != BC_CALL;
    if (launches != (callee->kind == KVM_KERNEL)) {
        bc_reject(c, BC_NONE, "'%s' is a %s, and cannot be %s", callee->name,
                  bc_function_kind_name(callee->kind), launches ? "launched" : "called");
        return bc_advise(
            c, launches ? "use: call %s(...)" : "a host function can run it: launch %s(...) threads n",
            callee->name);
    }
    if (!check_arguments(c, inst, callee, launches ? 3 : 0)) return false;
    if (inst->dst_count && inst->dst_count != callee->results.count)
        return bc_reject(c, BC_NONE, "'%s' gives %u result%s, not %u", callee->name, callee->results.count,
                         callee->results.count == 1 ? "" : "s", inst->dst_count);
    for (unsigned k = 0; k < inst->dst_count; k++)
        if (!expect_result_with_rows(c, inst->dst[k], callee->results.at[k].type, callee->results.at[k].rows))
            return false;
    return true;
}

static bool check_print(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 0, inst->src_count)) return false;
    if (inst->src_count > BC_MAX_OPERANDS)
        return bc_reject(c, BC_NONE, "%u values are past a print's limit of %d", inst->src_count,
                         BC_MAX_OPERANDS);
    unsigned fields = 0;
    for (const char *format = inst->text; *format;) {
        bc_piece piece = bc_next_piece(&format);
        if (piece.kind == BC_PIECE_BAD) return bc_reject(c, BC_NONE, "bad format: %s", piece.text);
        if (piece.kind != BC_PIECE_FIELD || fields++ >= inst->src_count) continue;
        bc_ref value = inst->src[fields - 1];
        if (!expect_allowed(c, inst, value)) return false;
        const char *why = bc_field_mismatch(piece.field, type_of(c, value).scalar);
        if (why)
            return bc_reject(c, value, "%s, but %s is %s", why, bc_mention(c, value),
                             bc_type_name(type_of(c, value)).text);
    }
    if (fields == inst->src_count) return true;
    return bc_reject(c, fields < inst->src_count ? inst->src[fields] : BC_NONE,
                     "the format has %u field%s for %u value%s", fields, fields == 1 ? "" : "s",
                     inst->src_count, inst->src_count == 1 ? "" : "s");
}

static bool check_assert(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 0, inst->src_count ? inst->src_count : 1) ||
        !expect(c, inst->src[0], bool_type, "a condition"))
        return false;
    if (inst->src_count > BC_MAX_TRAP_VALUES)
        return bc_reject(c, BC_NONE, "%u scalars are past an assert's limit of %d", inst->src_count - 1U,
                         BC_MAX_ASSERT_FIELDS);
    bc_inst fields = *inst;
    fields.src++;
    if (!--fields.src_count) return true;
    for (unsigned k = 0; k < fields.src_count; k++)
        if (!expect(c, fields.src[k], bc_scalar_type(bc_widened(type_of(c, fields.src[k]).scalar)),
                    "an assert's value"))
            return false;
    return check_print(c, &fields);
}

static bool check_swap(bc_checker *c, const bc_inst *inst) {
    if (!has_layout(c, inst, 2, 2) || !expect_array(c, inst, inst->dst[0]) ||
        !expect_array(c, inst, inst->dst[1]))
        return false;
    if (inst->src[0] != inst->dst[1] || inst->src[1] != inst->dst[0])
        return bc_reject(c, BC_NONE, "swap must assign each of its arrays to the other");
    if (!bc_same_shape(type_of(c, inst->dst[0]), type_of(c, inst->dst[1])))
        return expect_with_rows(c, inst->dst[1], type_of(c, inst->dst[0]), rows_of(c, inst->dst[0]),
                                "the arrays' types must match: this one");
    return expect_to_name(c, inst->dst[0], inst->src[0]) && expect_to_name(c, inst->dst[1], inst->src[1]);
}

static bool check_fill_or_copy(bc_checker *c, const bc_inst *inst) {
    unsigned rows = inst->src_count ? rows_of(c, inst->src[0]) : 0,
             count = inst->op == BC_FILL && rows ? rows : 1;
    if (!has_layout(c, inst, 0, 1 + count) || !expect_array(c, inst, inst->src[0]) ||
        !has_access(c, inst->src[0], KVM_OUT))
        return false;
    kvm_type array = type_of(c, inst->src[0]);
    array.access = KVM_IN;
    if (inst->op == BC_COPY_ARRAY) return expect_with_rows(c, inst->src[1], array, rows, "the source");
    for (unsigned k = 1; k <= count; k++)
        if (!expect(c, inst->src[k], bc_vector_type(bc_widened(array.scalar), array.components / count),
                    "the value"))
            return false;
    return true;
}

static bool check_operands(bc_checker *c, const bc_inst *inst) {
    if (bc_op_is(inst->op, BC_IS_ACCESS)) return check_access(c, inst);
    if (bc_op_is(inst->op, BC_IS_LAUNCH) || inst->op == BC_CALL) return check_call(c, inst);
    if (inst->op == BC_LEN) return check_len(c, inst);
    if (inst->aux >
        (inst->op == BC_FOR || (inst->op == BC_ASSERT && inst->src_count > 1) || bc_may_be_implied(inst->op)))
        return bc_reject(c, BC_NONE, "%s takes no such immediate", name_of(inst));
    switch (inst->op) {
    case BC_VEC: return check_vec(c, inst);
    case BC_SHARED:
    case BC_LOCAL:
    case BC_ALLOC: return check_new_array(c, inst);
    case BC_FOR: return check_for(c, inst);
    case BC_BREAK:
    case BC_CONTINUE:
    case BC_RETURN: return check_jump(c, inst);
    case BC_PRINT: return check_print(c, inst);
    case BC_ASSERT: return check_assert(c, inst);
    case BC_ROW: return check_row(c, inst);
    case BC_SWAP: return check_swap(c, inst);
    case BC_FILL:
    case BC_COPY_ARRAY: return check_fill_or_copy(c, inst);
    default: return check_signature(c, inst);
    }
}

static bool results_are_distinct(bc_checker *c, const bc_inst *inst) {
    for (unsigned k = 1; inst->op != BC_SWAP && k < inst->dst_count; k++)
        for (unsigned j = 0; j < k; j++) {
            bc_ref a = inst->dst[j], b = inst->dst[k];
            if (a == b || a == bc_whole(code_of(c), b) || b == bc_whole(code_of(c), a))
                return bc_reject(c, b, "%s is assigned twice by one instruction", bc_mention(c, b));
        }
    return true;
}

static bool is_already_reported(const bc_checker *c, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->dst_count; k++)
        if (type_of(c, inst->dst[k]).scalar == KVM_NO_TYPE) return true;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (type_of(c, inst->src[k]).scalar == KVM_NO_TYPE) return true;
    return inst->op == BC_FAULTY;
}

void bc_check_types(bc_checker *c) {
    bc_code *code = &bc_checked_function(c)->code;
    bc_summary *summary = &c->summaries[c->at.function];
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_inst *inst = &code->insts.at[i];
        c->at.inst = i;
        bool reported = is_already_reported(c, inst) || (inst->op == BC_RETURN && summary->bad_signature);
        if (!reported && check_operands(c, inst) && results_are_distinct(c, inst)) continue;
        c->saw_faulty = true;
        if (bc_op_is(inst->op, BC_IS_FLOW))
            summary->bad_flow = true;
        else
            inst->op = BC_FAULTY;
    }
}
