/* Statements: control flow, and the other keywords. */
#include "assembler/expressions/expressions.h"

#include <string.h>

/* ---- Conditions ---- */

void asm_check_result_count(asm_body *body, unsigned count) {
    const asm_instruction *inst = &body->instruction;
    asm_context *as = body->as;
    if (count == inst->result_count || (!count && inst->may_drop_results)) return;
    asm_token name = inst->mnemonic;
    if (!inst->result_count) asm_fail(as, name.span, NULL, "'%.*s' gives no result", ASM_QUOTE(name));
    const char *hint = inst->op == BC_RAND_U32 || inst->op == BC_RAND_F32
                           ? bc_sprintf(as->arena, "write 'r, state = %.*s state'", ASM_QUOTE(name))
                       : count ? NULL
                               : bc_sprintf(as->arena, "write 'r = %.*s ...'", ASM_QUOTE(name));
    asm_fail(as, name.span, hint, "'%.*s' gives %u result%s, but has %u destination%s", ASM_QUOTE(name),
             inst->result_count, inst->result_count == 1 ? "" : "s", count, count == 1 ? "" : "s");
}

static asm_operand read_condition(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    asm_span start = lexer->token.span;
    if (asm_ends_statement(lexer->token)) asm_unexpected(body->as, "a condition");
    if (!asm_at_instruction(body, 1)) {
        asm_node *node = asm_parse_expression(body);
        if (lexer->token.kind != ',') asm_expect_end(body->as);
        asm_check_taint(body);
        return asm_evaluate_condition(body, node);
    }
    const asm_instruction *inst = &body->instruction;
    asm_read_instruction(body, KVM_NO_TYPE);
    asm_check_result_count(body, 1);
    asm_operand condition = asm_new_value(body, inst->results[0], NULL);
    condition.span = asm_span_since(lexer, start);
    asm_emit(body, inst->op, &condition, 1, inst->operands.at, inst->operands.count)->aux = inst->aux;
    return asm_as_condition(body, condition);
}

/* ---- Blocks ---- */

static void emit_conditional(asm_body *body, bc_op op) {
    asm_operand condition = read_condition(body);
    asm_flow(body, op, &condition);
}

static void read_if(asm_body *body) {
    emit_conditional(body, BC_IF);
}

/* The block that an `else` here would go on, or NULL. */
static asm_block *open_if(asm_body *body) {
    asm_block *block = asm_innermost(body);
    return block && asm_token_is(block->keyword, "if") && !block->has_else ? block : NULL;
}

static void read_else(asm_body *body) {
    asm_block *block = open_if(body);
    if (!block) {
        block = asm_innermost(body);
        const char *hint = block && !block->has_else
                               ? bc_sprintf(body->as->arena, "the '%.*s' on line %u is still open",
                                            ASM_QUOTE(block->keyword), block->keyword.span.line)
                               : NULL;
        asm_fail(body->as, body->first.span, hint,
                 block && block->has_else ? "this 'if' already has its 'else'" : "this 'else' has no 'if'");
    }
    if (!asm_accept_word(&body->as->lexer, "if")) {
        asm_expect_end(body->as);
        asm_flow(body, BC_ELSE, NULL);
        block->has_else = true;
        return;
    }
    uint32_t first = body->code->insts.count;
    asm_flow(body, BC_ELSE_IF, NULL);
    emit_conditional(body, BC_THEN);
    asm_expect_end(body->as);
    const bc_inst *then = &body->code->insts.at[body->code->insts.count - 1];
    uint32_t between = body->code->insts.count - first - 2;
    if (!between || (between == 1 && then[-1].dst_count == 1 && then[-1].dst[0] == then->src[0])) return;
    body->code->insts.at[first].op = BC_ELSE;
    body->code->insts.at[body->code->insts.count - 1].op = BC_IF;
    block->end_count++;
}

static void read_loop(asm_body *body) {
    asm_flow(body, BC_LOOP, NULL);
}

static void read_while(asm_body *body) {
    asm_flow(body, BC_LOOP, NULL);
    asm_operand condition = read_condition(body);
    asm_operand done = asm_temporary(body, bc_scalar_type(KVM_BOOL), condition.span);
    asm_emit(body, BC_NOT, &done, 1, &condition, 1);
    asm_emit(body, BC_BREAK, NULL, 0, &done, 1);
}

static void read_bounds(asm_body *body, asm_operands *bounds, kvm_scalar stated) {
    asm_context *as = body->as;
    const char *hint = "write 'for i in 0, n' or 'for i in 0, n, step'";
    if (!asm_accept_word(&as->lexer, "in"))
        asm_fail(as, as->lexer.token.span, hint, "expected 'in' after the counter");
    if (asm_token_is(as->lexer.token, "range") && asm_peek(&as->lexer).kind == '(')
        asm_fail(as, as->lexer.token.span, hint, "there is no 'range'");
    bounds->count = 0;
    asm_read_operands(body, bounds, stated);
    asm_expect_end(as);
    if (bounds->count < 2 || bounds->count > 3)
        asm_fail(as, bounds->at[bounds->count - 1].span, hint, "'for' takes 2 or 3 operands, but has %u",
                 bounds->count);
    if (bounds->count == 2) asm_append_operand(body, bounds, asm_integer(body, 1));
}

/* Converts the bounds as an operator would. */
static void widen_bounds(asm_body *body, asm_operand *bounds, unsigned count, kvm_scalar type) {
    for (unsigned k = 0; k < count; k++) {
        kvm_scalar own = asm_type_of(body, &bounds[k]).scalar;
        if (!type || bc_is_int(type)) asm_check_integer(body, &bounds[k], "a loop's bound");
        if (!type || (!body->targets->stated.scalar && bc_is_64(own))) type = own;
    }
    for (unsigned k = 0; k < count && bc_is_int(type); k++) {
        if (asm_is_exact(&bounds[k])) continue;
        bounds[k] = asm_convert(body, bounds[k], (asm_type){.scalar = (uint8_t)type, .columns = 1},
                                "a loop's bounds have one type: this one must be");
    }
}

/* Python's range counts down by any negative step. `~` reverses the order of integers and cannot overflow, so
 * such a loop counts up between the inverted bounds, and inverts its counter again. */
static void emit_range(asm_body *body, asm_operand counter, asm_operand bounds[3]) {
    body->part.operation = "range";
    asm_operand sign = asm_integer(body, bc_is_64(asm_type_of(body, &counter).scalar) ? 63 : 31);
    asm_operand mask = asm_op2(body, BC_SHR, bounds[2], sign);
    for (unsigned k = 0; k < 2; k++) bounds[k] = asm_op2(body, BC_XOR, bounds[k], mask);
    bounds[2] = asm_op1(body, BC_ABS, bounds[2]);
    asm_operand rising = asm_new_value(body, asm_type_of(body, &counter), NULL);
    asm_emit(body, BC_FOR, &rising, 1, bounds, 3);
    asm_emit(body, BC_XOR, &counter, 1, (asm_operand[]){rising, mask}, 2);
}

static void read_for(asm_body *body) {
    asm_operands *bounds = &body->instruction.operands;
    asm_target *counter = asm_read_target(body, false);
    if (asm_accept(&body->as->lexer, ':')) counter->stated = asm_read_type(body->as);
    asm_check_new(body, counter, "a counter");
    read_bounds(body, bounds, counter->stated.scalar);
    asm_check_taint(body);
    asm_operand *step = &bounds->at[2];
    bool down = step->value == BC_NONE && step->number.kind == ASM_INTEGER && step->number.negative;
    kvm_scalar stated = counter->stated.scalar ? counter->stated.scalar
                        : down                 ? step->number.type
                                               : KVM_NO_TYPE;
    widen_bounds(body, bounds->at, down ? 2 : 3, counter->stated.scalar);
    kvm_scalar type = asm_type_literals_alike(body, BC_FOR, bounds->at, down ? "TT" : "TTT", stated);
    if (down) {
        asm_number magnitude = {
            .kind = ASM_INTEGER, .digits = step->number.digits, .ratio = step->number.ratio};
        step->value =
            bc_constant(body->code, type, asm_fit(body->as, &magnitude, bc_unsigned(type), step->span));
    }
    asm_operand dst = asm_assign(body, counter, (asm_type){.scalar = (uint8_t)type, .columns = 1});
    asm_innermost(body)->counter = counter->name;
    if (body->is_python && bc_is_signed(type) && !bc_is_constant(body->code, step->value))
        emit_range(body, dst, bounds->at);
    else
        asm_emit(body, BC_FOR, &dst, 1, bounds->at, 3)->aux = down;
}

/* ---- Other keywords ---- */

static void read_jump(asm_body *body) {
    bc_op op = asm_token_is(body->first, "break") ? BC_BREAK : BC_CONTINUE;
    if (asm_accept_word(&body->as->lexer, "if"))
        emit_conditional(body, op);
    else
        asm_flow(body, op, NULL);
}

/* Takes in one `return`'s value: a float wins over an integer, a type over a literal, 64 bits over 32. */
static void guess_result(asm_body *body, unsigned k, asm_operand value) {
    bool is_weak = value.is_weak || asm_is_exact(&value);
    asm_type_literal(body, &value, asm_argument_scalar(&value.number, body->real ? body->real : KVM_F32));
    asm_guessed_result own = {asm_type_of(body, &value), is_weak};
    if (k == body->guessed.count) BC_PUSH(body->arena, body->guessed, own);
    asm_guessed_result *guess = &body->guessed.at[k];
    if (guess->type.rank || own.type.rank) return;
    if (guess->type.columns == 1) {
        guess->type.rows = own.type.rows;
        guess->type.columns = own.type.columns;
    }
    kvm_scalar known = guess->type.scalar;
    bool wins = bc_is_float(known) != bc_is_float(own.type.scalar) ? bc_is_float(own.type.scalar)
                : guess->is_weak != is_weak && known != KVM_BOOL && own.type.scalar != KVM_BOOL
                    ? guess->is_weak
                    : asm_converts(body, known, own.type.scalar);
    if (!wins) return;
    guess->type.scalar = own.type.scalar;
    guess->is_weak = is_weak;
}

static void guess_results(asm_body *body, asm_node *list) {
    bool is_first = !body->guessed.count;
    unsigned k = 0;
    for (asm_node *item = list->first; item; item = item->next) {
        asm_values values = asm_evaluate_results(body, item, asm_prefer_only(body->real), false);
        for (unsigned v = 0; v < values.count && (is_first || k < body->guessed.count); v++)
            guess_result(body, k++, values.at[v]);
    }
}

static _Noreturn void fail_on_return(asm_body *body, unsigned given, asm_span span) {
    const bc_function *function = body->function;
    unsigned count = asm_count_params(function->results.at, function->results.count);
    asm_fail(body->as, given > count ? span : body->first.span,
             count                          ? NULL
             : function->kind == KVM_KERNEL ? "a kernel writes its results to an 'out' array"
                                            : "results are declared after '->'",
             "'%.80s' has %u result%s, but this returns %u", body->symbol->name, count, count == 1 ? "" : "s",
             given);
}

static void append_result(asm_body *body, asm_operand value, bool by_row, asm_operands *out) {
    const bc_param *result = &body->function->results.at[out->count];
    asm_type type = asm_type_from(result->type, by_row && !result->type.rank ? 0 : result->rows);
    value = asm_pass(body, value, type, body->symbol->pattern, "the result must be");
    asm_append_rows(body, out, value, type.rank ? 0 : type.rows);
}

/* A lone call passes all its results on. A matrix is returned whole, or row by row. */
static void evaluate_returned(asm_body *body, asm_node *list, asm_operands *out) {
    const bc_function *function = body->function;
    unsigned count = asm_count_params(function->results.at, function->results.count),
             given = list->child_count;
    bool by_row = given == function->results.count;
    asm_values passed = {0};
    asm_node *item = list->first;
    if (item && !item->next && item->kind == ASM_CALL &&
        (count != 1 || asm_function_named(body, item->name))) {
        passed = asm_evaluate_results(body, item, asm_prefer_only(body->real), false);
        given = passed.count;
        if (!given) item = NULL;
        by_row = false;
    }
    if (given != count && !by_row) fail_on_return(body, given, given > count ? list->last->span : list->span);
    for (unsigned k = 0; k < passed.count; k++) append_result(body, passed.at[k], false, out);
    for (; item && !passed.count; item = item->next) {
        kvm_scalar wanted = function->results.at[out->count].type.scalar;
        append_result(body, asm_evaluate(body, item, asm_prefer_only(wanted)), by_row, out);
    }
}

static void read_return(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    asm_operands *values = &body->returned;
    bool has_results = body->function->results.count || body->is_inferring;
    bool at_condition =
        asm_token_is(lexer->token, "if") && !(has_results && asm_is_value(body, lexer->token));
    asm_node *list = at_condition || asm_ends_statement(lexer->token) ? &(asm_node){0} : asm_parse_list(body);
    if (!asm_token_is(lexer->token, "if")) asm_expect_end(body->as);
    if (body->symbol->state == ASM_BROKEN) asm_give_up(body->as);
    bool is_conditional = asm_accept_word(lexer, "if");
    /* What could trap, or has an effect, waits for the condition. */
    bool branches = is_conditional && list->first && !list->is_plain;
    if (branches) emit_conditional(body, BC_IF);
    asm_check_taint(body);
    values->count = 0;
    if (body->is_inferring)
        guess_results(body, list);
    else
        evaluate_returned(body, list, values);
    if (is_conditional && !branches) {
        asm_operand condition = read_condition(body);
        values->at[values->count++] = condition;
    }
    asm_emit(body, BC_RETURN, NULL, 0, values->at, values->count);
    if (branches) asm_flow(body, BC_END, NULL);
}

static void read_assert(asm_body *body) {
    asm_read_assert(body, read_condition(body));
}

static void read_fixed_array(asm_body *body) {
    bool is_shared = asm_token_is(body->first, "shared");
    asm_read_target(body, false);
    asm_check_new(body, body->targets, is_shared ? "a shared array" : "a local array");
    asm_expect(body->as, ':', "':' and a type such as f32[16]");
    body->needs_constant = true;
    asm_read_sized_array(body);
    asm_expect_end(body->as);
    asm_operand array = asm_assign(body, body->targets, body->instruction.results[0]);
    if (!is_shared) BC_PUSH(body->arena, body->local_arrays, array.value);
    asm_emit(body, is_shared ? BC_SHARED : BC_LOCAL, &array, 1, body->instruction.operands.at,
             body->instruction.operands.count);
}

static void read_swap(asm_body *body) {
    asm_operand names[3];
    names[0] = names[2] = asm_read_operand(body, KVM_NO_TYPE);
    asm_expect(body->as, ',', "',' and another array");
    names[1] = asm_read_operand(body, KVM_NO_TYPE);
    asm_check_taint(body);
    for (unsigned k = 0; k < 2; k++)
        if (names[k].value == BC_NONE || !bc_is_register(body->code, names[k].value) ||
            asm_is_temporary(body, &names[k]))
            asm_fail(body->as, names[k].span, NULL, "'swap' exchanges two registers, but '%s' is not one",
                     asm_text_of(body->as, names[k].span));
    asm_emit(body, BC_SWAP, names, 2, names + 1, 2);
}

/* ---- Statements ---- */

static void read_bare_call(asm_body *body) {
    asm_node *call = asm_parse_expression(body);
    if (call->kind != ASM_CALL)
        asm_fail(body->as, call->span, "assign it, as in 'r = a + b'; or write '+=' to change a register",
                 "the value of this expression is not used");
    asm_expect_end(body->as);
    asm_evaluate_results(body, call, (asm_preference){0}, true);
}

static void read_bare_instruction(asm_body *body) {
    asm_context *as = body->as;
    if (body->first.kind != ASM_WORD) asm_unexpected(as, "an instruction");
    if (asm_peek(&as->lexer).kind == ASM_STRAY) {
        asm_advance(&as->lexer);
        asm_unexpected(as, "'='");
    }
    bool is_call = asm_peek(&as->lexer).kind == '(' || asm_token_is(body->first, "call");
    bool is_value = asm_is_value(body, body->first) && !asm_find_op(body, body->first) &&
                    asm_base_name(body->first).span.length == body->first.span.length;
    if ((is_call || is_value) && !asm_at_instruction(body, 0)) {
        read_bare_call(body);
        return;
    }
    asm_read_instruction(body, KVM_NO_TYPE);
    asm_assign_results(body);
}

static void read_keyword_or_instruction(asm_body *body) {
    static const struct {
        const char *word;
        void (*read)(asm_body *);
    } keywords[] = {
        {"if", read_if},
        {"else", read_else},
        {"loop", read_loop},
        {"while", read_while},
        {"for", read_for},
        {"break", read_jump},
        {"continue", read_jump},
        {"return", read_return},
        {"print", asm_read_print},
        {"assert", read_assert},
        {"assert.index", read_assert},
        {"shared", read_fixed_array},
        {"local", read_fixed_array},
        {"swap", read_swap},
    };
    /* `adjoint(x)` calls a func of that name. */
    if (asm_peek(&body->as->lexer).kind == ASM_WORD && asm_accept_word(&body->as->lexer, "adjoint")) {
        asm_read_adjoint(body);
        return;
    }
    for (size_t i = 0; i < BC_COUNT(keywords); i++)
        if (asm_accept_word(&body->as->lexer, keywords[i].word)) {
            keywords[i].read(body);
            return;
        }
    read_bare_instruction(body);
}

void asm_read_statement(void *context) {
    asm_body *body = context;
    asm_context *as = body->as;
    switch (asm_classify(&as->lexer)) {
    case ASM_ASSIGNMENT: asm_read_assignment(body); break;
    case ASM_CLOSES_BLOCK:
        if (!asm_accept_word(&as->lexer, "end"))
            asm_fail(as, body->first.span, NULL, "a block is closed by 'end', not by '%.*s'",
                     ASM_QUOTE(body->first));
        if (as->lexer.token.kind == ASM_WORD)
            asm_fail(as, as->lexer.token.span, "leave it out", "nothing follows 'end'");
        break;
    case ASM_CONST:
    case ASM_INCLUDE:
        if (!body->symbol->has_end) asm_give_up(as);
        asm_fail(as, body->first.span, "move it out of the function", "'%.*s' stands at the top level",
                 ASM_QUOTE(body->first));
    default: read_keyword_or_instruction(body);
    }
    asm_expect_end(as);
}
