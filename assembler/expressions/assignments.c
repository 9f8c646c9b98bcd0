/* Statements with `=`: one target or several, and `+=` and its like. */
#include "assembler/expressions/expressions.h"

#include <string.h>

/* ---- Converting for a target ---- */

/* As after `s = 0`, which made `s` an i32 only because nothing said otherwise. */
static const char *first_literal_hint(asm_body *body, const asm_target *target, asm_type type,
                                      const asm_operand *value) {
    bc_ref ref = target->place ? BC_NONE : asm_find_register(body, target->name);
    asm_type given = asm_type_of(body, value);
    if (asm_is_exact(value)) given = (asm_type){.scalar = KVM_F32, .columns = 1};
    if (ref == BC_NONE || given.rank || given.scalar == KVM_BOOL) return NULL;
    BC_EACH (const bc_ref, param, body->code->params)
        if (*param == ref) return NULL;
    const bc_inst *inst = body->code->insts.at, *end = inst + body->code->insts.count;
    while (inst < end && !(inst->dst_count && inst->dst[0] == ref)) inst++;
    if (inst == end || type.scalar == KVM_BOOL) return NULL;
    if (inst->op != BC_COPY || !bc_is_constant(body->code, inst->src[0])) {
        if (!body->is_python || !bc_is_int(type.scalar) || !bc_is_float(given.scalar)) return NULL;
        return bc_sprintf(
            body->as->arena,
            "start it as a float, with k.%s(...) on line %u; or drop the fraction, with k.%s(...)",
            bc_scalar_name(given.scalar), inst->loc.line, bc_scalar_name(type.scalar));
    }
    bc_value_text literal = bc_value_name(body->code, inst->src[0]);
    if (given.scalar == KVM_F32 && given.columns < 2 && bc_is_int(type.scalar))
        return bc_sprintf(body->as->arena, "start it as a float: write '%.*s = %s.0' on line %u",
                          ASM_QUOTE(target->name), literal.text, inst->loc.line);
    return bc_sprintf(body->as->arena, "state its type where it starts: write '%.*s: %s = %s' on line %u",
                      ASM_QUOTE(target->name), asm_spell(body, asm_type_name(given).text), literal.text,
                      inst->loc.line);
}

static asm_operand convert_for(asm_body *body, const asm_target *target, asm_type type, asm_operand value) {
    bool drops_fraction =
        asm_is_exact(&value) && asm_number_is_float(&value.number) && bc_is_int(type.scalar);
    if (!drops_fraction && asm_fits(body, &value, type)) return asm_convert(body, value, type, "");
    const char *hint = first_literal_hint(body, target, type, &value);
    asm_fail(body->as, value.span, hint ? hint : asm_conversion_hint(body, &value, type),
             "'%s' %s %s, and cannot be assigned '%s', which is %s",
             asm_text_of(body->as, target->place ? target->place->span : target->name.span),
             target->place ? "takes" : "is", asm_type_name(type).text, asm_text_of(body->as, value.span),
             asm_describe(body, &value));
}

/* The scalar type of a target, which is known before its indices are evaluated. */
static kvm_scalar target_scalar(asm_body *body, const asm_target *target) {
    kvm_scalar scalar = asm_target_type(body, target).scalar;
    return scalar ? scalar : asm_weak_variable_scalar(body, target->name);
}

/* ---- Writing ---- */

/* Whether an instruction reads one of the first `count` rows of a matrix. */
static bool reads_rows(const asm_body *body, const bc_inst *inst, asm_operand matrix, unsigned count) {
    for (unsigned k = 0; k < inst->src_count; k++)
        if (inst->src[k] >= matrix.value && inst->src[k] < asm_row(body, matrix, count).value) return true;
    return false;
}

/* Lets the instructions that have just made a temporary, one for each row, write to the register instead. */
static bool redirect(asm_body *body, asm_operand to, asm_operand value) {
    asm_type type = asm_type_of(body, &value);
    unsigned rows = type.rank ? 1 : asm_row_count(type);
    if (!asm_is_temporary(body, &value) || body->code->insts.count < rows ||
        !asm_same_shape(type, asm_type_of(body, &to)))
        return false;
    uint32_t first = body->code->insts.count - rows;
    bc_inst *makers = &body->code->insts.at[first];
    for (unsigned r = 0; r < rows; r++)
        if (makers[r].dst_count != 1 || makers[r].dst[0] != asm_row(body, value, r).value ||
            reads_rows(body, &makers[r], to, r))
            return false;
    for (unsigned r = 0; r < rows; r++) {
        makers[r].dst[0] = asm_row(body, to, r).value;
        body->as->marks.at[body->sites.at[first + r].first_mark] = (asm_mark){makers[r].dst[0], to.span};
    }
    return true;
}

static void write_place(asm_body *body, const asm_target *target, const asm_place *place, asm_operand value) {
    asm_note_assignment(body, target, &value);
    value = convert_for(body, target, place->type, value);
    asm_operand part = {.span = place->part.span, .value = asm_place_register(body, place)};
    if (part.value == BC_NONE)
        asm_access_place(body, place, BC_STORE, &value, false);
    else if (body->target_count > 1 || !redirect(body, part, value))
        asm_copy(body, part, value);
}

static const asm_place *find_target(asm_body *body, const asm_target *target) {
    const asm_place *place = asm_find_place(body, target->place, (asm_preference){0});
    asm_check_writable(body, place);
    if (target->stated.scalar && !asm_same_shape(target->stated, place->type))
        asm_fail(body->as, target->place->span, "leave the type out", "'%s' is already %s",
                 asm_text_of(body->as, target->place->span), asm_type_name(place->type).text);
    return place;
}

static void assign(asm_body *body, const asm_target *target, asm_operand value) {
    if (target->place) {
        write_place(body, target, find_target(body, target), value);
        return;
    }
    asm_note_assignment(body, target, &value);
    asm_type type = asm_target_type(body, target);
    if (type.scalar)
        value = convert_for(body, target, type, value);
    else if (target_scalar(body, target) == KVM_F64)
        value = asm_promote(body, value, KVM_F64);
    else
        asm_type_literal(body, &value, KVM_NO_TYPE);
    /* A scalar that is repeated may be part of the matrix. */
    if (type.rows && !type.rank && !value.rows) value = asm_snapshot(body, value);
    asm_operand to = asm_assign(body, target, asm_type_of(body, &value));
    if (body->target_count > 1 || !redirect(body, to, value)) asm_copy(body, to, value);
}

/* ---- a, b = ... ---- */

static asm_values unpack(asm_body *body, asm_operand whole) {
    asm_type type = asm_type_of(body, &whole);
    unsigned count = type.rows ? type.rows : type.columns;
    if (type.rank || count != body->target_count)
        asm_fail(body->as, whole.span, NULL, "there are %u destinations, but '%s' is %s", body->target_count,
                 asm_text_of(body->as, whole.span), asm_describe(body, &whole));
    asm_values parts = {BC_NEW(asm_scratch(body), asm_operand, count), count};
    for (unsigned k = 0; k < count; k++)
        parts.at[k] = type.rows ? asm_row(body, whole, k) : asm_scalar_at(body, whole, k);
    return parts;
}

static asm_values evaluate_sources(asm_body *body, asm_node *list) {
    unsigned wanted = body->target_count;
    asm_node *item = list->first;
    if (list->child_count == 1) {
        asm_values results =
            asm_evaluate_results(body, item, asm_prefer_only(target_scalar(body, body->targets)), false);
        if (results.count == wanted) return results;
        if (results.count == 1 && asm_type_of(body, results.at).columns > 1) return unpack(body, *results.at);
        if (!results.count)
            asm_fail(body->as, item->span, NULL, "'%.*s' gives no result", ASM_QUOTE(item->name));
        asm_fail(body->as, item->span, NULL, "'%s' gives %u result%s, but has %u destination%s",
                 asm_text_of(body->as, item->kind == ASM_CALL ? item->name.span : item->span), results.count,
                 results.count == 1 ? "" : "s", wanted, wanted == 1 ? "" : "s");
    }
    if (list->child_count != wanted)
        asm_fail(body->as, list->span, wanted == 1 ? "make a vector with vec(1, 2, 3)" : NULL,
                 "there are %u values for %u destination%s", list->child_count, wanted,
                 wanted == 1 ? "" : "s");
    asm_values values = {BC_NEW(asm_scratch(body), asm_operand, wanted), wanted};
    for (unsigned k = 0; k < wanted; k++, item = item->next)
        values.at[k] = asm_evaluate(body, item, asm_prefer_only(target_scalar(body, &body->targets[k])));
    return values;
}

static void assign_expressions(asm_body *body) {
    asm_node *list = asm_parse_list(body);
    asm_expect_end(body->as);
    asm_check_taint(body);
    asm_values values = evaluate_sources(body, list);
    for (unsigned k = 0; k < values.count && values.count > 1; k++)
        values.at[k] = asm_snapshot(body, values.at[k]);
    for (unsigned k = 0; k < values.count; k++) assign(body, &body->targets[k], values.at[k]);
}

/* ---- a += ... ---- */

/* Whether another thread could reach the array. A func's parameter may be any array. */
static bool is_seen_by_others(const asm_body *body, bc_ref array) {
    BC_EACH (const bc_ref, local, body->local_arrays)
        if (*local == array) return false;
    return body->function->kind != KVM_HOST;
}

static void accumulate(asm_body *body, const asm_target *target, const asm_place *place, asm_operator op,
                       asm_node *source) {
    kvm_scalar stored = bc_scalar_of(body->code, place->base.value);
    if (bc_is_storage_only(stored)) {
        const char *text = asm_text_of(body->as, place->part.span);
        asm_fail(body->as, place->part.span,
                 bc_sprintf(body->as->arena,
                            "if only this thread touches the element, write '%s = %s %s ...'", text, text,
                            asm_operators[op].text),
                 "'%s=' on an array is atomic, which needs 32- or 64-bit elements, but these are %s",
                 asm_operators[op].text, bc_scalar_name(stored));
    }
    asm_operand value = asm_evaluate(body, source, asm_prefer_only(stored));
    if (asm_is_exact(&value) && value.number.kind == ASM_INTEGER && value.number.negative &&
        bc_is_int(stored)) {
        value.number.negative = bc_is_signed(stored);
        if (!bc_is_signed(stored)) op = op == ASM_ADD ? ASM_SUB : ASM_ADD;
    }
    value = convert_for(body, target, place->type, value);
    if (op == ASM_SUB) value = asm_op1(body, BC_NEG, value);
    asm_access_place(body, place, BC_ATOMIC_ADD, &value, false);
}

static void read_compound(asm_body *body, asm_operator op) {
    asm_context *as = body->as;
    const asm_target *target = body->targets;
    asm_operand old = {0};
    if (!target->place) old = asm_value_named(body, target->name);
    asm_skip_operator(&as->lexer, op);
    asm_advance(&as->lexer);
    asm_node *source = asm_parse_expression(body);
    asm_expect_end(as);
    asm_check_taint(body);
    const asm_place *place = target->place ? find_target(body, target) : NULL;
    body->part = (asm_part){asm_span_since(&as->lexer, body->first.span), body->loc, asm_operators[op].text};
    if (place && place->index_count && (op == ASM_ADD || op == ASM_SUB) &&
        is_seen_by_others(body, place->base.value)) {
        accumulate(body, target, place, op, source);
        return;
    }
    if (place) old = asm_read_place(body, place);
    asm_preference preference = asm_prefer_only(asm_type_of(body, &old).scalar);
    bool is_count = asm_operators[op].precedence == ASM_SHIFT;
    asm_operand operand = asm_evaluate(body, source, is_count ? (asm_preference){0} : preference);
    if (op == ASM_DIV && preference.integer)
        asm_fail(as, body->part.span, "write '//=' to round down, or start it as a float",
                 "'/=' gives a float, but '%s' is %s", asm_text_of(as, old.span), asm_describe(body, &old));
    if (place && op == ASM_MUL && preference.integer && asm_is_float(body, &operand))
        asm_fail(as, body->part.span,
                 bc_sprintf(as->arena, "to drop the fraction, write 'a = %s(a %s b)'",
                            asm_spell(body, bc_scalar_name(preference.integer)), asm_operators[op].text),
                 "'%s=' with a float gives a float, but '%s' is %s", asm_operators[op].text,
                 asm_text_of(as, place->part.span), asm_describe(body, &old));
    /* A float that has a width gives it to a weak variable. */
    asm_note_assignment(body, target, &operand);
    old.is_weak = place ? place->base.is_weak : asm_read_variable(body, old, (asm_preference){0}).is_weak;
    asm_operand value = asm_binary(body, op, old, operand, preference);
    /* A conversion that fails is the fault of what stands on the right. */
    value.span = operand.span;
    if (place)
        write_place(body, target, place, value);
    else
        assign(body, target, value);
}

/* ---- a = instruction ---- */

static void check_named_type(asm_body *body, asm_type has) {
    const asm_instruction *inst = &body->instruction;
    asm_type gets = inst->results[0];
    if (!has.scalar || (gets.rank ? asm_same_shape(has, gets) : has.scalar == gets.scalar)) return;
    asm_fail(body->as, body->first.span,
             "a register keeps the type of its first assignment: use another name",
             "'%.*s' is %s, but '%.*s' gives %s", ASM_QUOTE(body->first), asm_type_name(has).text,
             ASM_QUOTE(inst->mnemonic), asm_type_name(gets).text);
}

/* The register that an instruction can write for a target; or no value, if it takes more than that. */
static asm_operand destination(asm_body *body, const asm_target *target, const asm_place *place,
                               asm_type given) {
    asm_type type = place ? place->type : asm_target_type(body, target);
    asm_operand to = {.value = BC_NONE};
    if (place) to = (asm_operand){.span = place->part.span, .value = asm_place_register(body, place)};
    if (place ? to.value == BC_NONE : type.rows && !type.rank) return to;
    if (body->instruction.names_result_type) check_named_type(body, type);
    return place ? to : asm_assign(body, target, given);
}

void asm_assign_results(asm_body *body) {
    const asm_instruction *inst = &body->instruction;
    asm_operand *results = body->destinations.at;
    const asm_place *places[BC_MAX_OPERANDS];
    bool is_indirect[BC_MAX_OPERANDS];
    unsigned count = body->target_count;
    asm_expect_end(body->as);
    asm_check_result_count(body, count);
    for (unsigned k = 0; k < count; k++) {
        places[k] = body->targets[k].place ? find_target(body, &body->targets[k]) : NULL;
        results[k] = destination(body, &body->targets[k], places[k], inst->results[k]);
        is_indirect[k] = results[k].value == BC_NONE;
        if (!is_indirect[k]) continue;
        results[k] = asm_new_value(body, inst->results[k], NULL);
        results[k].span = asm_span_since(&body->as->lexer, inst->mnemonic.span);
    }
    asm_emit(body, inst->op, results, count, inst->operands.at, inst->operands.count)->aux = inst->aux;
    for (unsigned k = 0; k < count; k++) {
        if (is_indirect[k] && places[k]) write_place(body, &body->targets[k], places[k], results[k]);
        if (is_indirect[k] && !places[k]) assign(body, &body->targets[k], results[k]);
    }
}

void asm_read_assignment(asm_body *body) {
    asm_context *as = body->as;
    do asm_target_type(body, asm_read_target(body, true));
    while (asm_accept(&as->lexer, ','));
    if (body->target_count == 1 && !body->targets->stated.scalar && asm_at_compound_assignment(&as->lexer)) {
        read_compound(body, asm_peek_operator(&as->lexer));
        return;
    }
    asm_expect(as, '=', "'=' and a value");
    if (asm_at_instruction(body, body->target_count)) {
        asm_read_instruction(body, bc_widened(target_scalar(body, body->targets)));
        asm_assign_results(body);
    } else {
        assign_expressions(body);
    }
}
