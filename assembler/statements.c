/* Statements: assignments, control flow and the other keywords, and going on after one that fails. */
#include "assembler/body.h"
#include "assembler/typing.h"

#include <string.h>

/* ---- Assignments and conditions ---- */

static void check_result_count(asm_body *body, unsigned count) {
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

static void check_named_type(asm_body *body) {
    const asm_instruction *inst = &body->instruction;
    kvm_type has = asm_target_type(body, body->targets), gets = inst->results[0];
    if (!has.scalar || (gets.rank ? bc_same_shape(has, gets) : has.scalar == gets.scalar)) return;
    asm_fail(body->as, body->first.span,
             "a register keeps the type of its first assignment: use another name",
             "'%.*s' is %s, but '%.*s' gives %s", ASM_QUOTE(body->first), bc_type_name(has).text,
             ASM_QUOTE(inst->mnemonic), bc_type_name(gets).text);
}

static void emit_instruction(asm_body *body, const asm_operand *dst, unsigned dst_count) {
    const asm_instruction *inst = &body->instruction;
    asm_emit(body, inst->op, dst, dst_count, inst->operands.at, inst->operands.count)->aux = inst->aux;
}

static void assign_results(asm_body *body) {
    asm_expect_end(body->as);
    check_result_count(body, body->target_count);
    if (body->instruction.names_result_type) check_named_type(body);
    for (unsigned k = 0; k < body->target_count; k++)
        body->destinations.at[k] = asm_assign(body, &body->targets[k], body->instruction.results[k]);
    emit_instruction(body, body->destinations.at, body->target_count);
}

static asm_target *read_typed_target(asm_body *body) {
    asm_read_target(body);
    asm_target *target = &body->targets[body->target_count - 1];
    if (asm_accept(&body->as->lexer, ':')) target->stated = asm_read_type(body->as);
    return target;
}

static void read_assignment(asm_body *body) {
    asm_context *as = body->as;
    do asm_target_type(body, read_typed_target(body));
    while (asm_accept(&as->lexer, ','));
    asm_expect(as, '=', "'=' and a value");
    kvm_scalar wanted = asm_target_type(body, body->targets).scalar;
    if (asm_at_instruction(body))
        asm_read_instruction(body, wanted);
    else
        asm_read_copy(body, wanted);
    assign_results(body);
}

static void check_condition(asm_body *body, kvm_type type, asm_span span) {
    if (bc_same_shape(type, bc_scalar_type(KVM_BOOL))) return;
    const char *hint = type.rank                 ? NULL
                       : type.scalar == KVM_BOOL ? "fold a vector with 'all' or 'any'"
                                                 : "compare it, as in 'ne x, 0'";
    asm_fail(body->as, span, hint, "a condition must be a bool, but '%s' is %s", asm_text_of(body->as, span),
             bc_type_name(type).text);
}

static asm_operand read_condition(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    asm_span start = lexer->token.span;
    if (lexer->token.kind == '(')
        asm_fail(body->as, start, "write it as in 'if lt a, b'", "a condition has no brackets");
    if (asm_ends_statement(lexer->token)) asm_unexpected(body->as, "a condition");
    bool is_instruction = asm_at_instruction(body);
    if (is_instruction)
        asm_read_instruction(body, KVM_NO_TYPE);
    else
        asm_read_copy(body, KVM_NO_TYPE);
    asm_span span = asm_span_since(lexer, start);
    check_result_count(body, 1);
    check_condition(body, body->instruction.results[0], span);
    if (!is_instruction) return body->instruction.operands.at[0];
    asm_operand condition = asm_temporary(body, bc_scalar_type(KVM_BOOL), span);
    emit_instruction(body, &condition, 1);
    return condition;
}

/* ---- Blocks ---- */

static void emit_bare(asm_body *body, bc_op op) {
    asm_emit(body, op, NULL, 0, NULL, 0);
}

static void emit_conditional(asm_body *body, bc_op op) {
    asm_operand condition = read_condition(body);
    asm_emit(body, op, NULL, 0, &condition, 1);
}

static asm_block *innermost(asm_body *body) {
    return body->blocks.count ? &body->blocks.at[body->blocks.count - 1] : NULL;
}

static void read_if(asm_body *body) {
    emit_conditional(body, BC_IF);
}

/* The block that an `else` here would go on, or NULL. */
static asm_block *open_if(asm_body *body) {
    asm_block *block = innermost(body);
    return block && asm_token_is(block->keyword, "if") && !block->has_else ? block : NULL;
}

static void read_else(asm_body *body) {
    asm_block *block = open_if(body);
    if (!block) {
        block = innermost(body);
        const char *hint = block && !block->has_else
                               ? bc_sprintf(body->as->arena, "the '%.*s' on line %u is still open",
                                            ASM_QUOTE(block->keyword), block->keyword.span.line)
                               : NULL;
        asm_fail(body->as, body->first.span, hint,
                 block && block->has_else ? "this 'if' already has its 'else'" : "this 'else' has no 'if'");
    }
    if (!asm_accept_word(&body->as->lexer, "if")) {
        asm_expect_end(body->as);
        emit_bare(body, BC_ELSE);
        block->has_else = true;
        return;
    }
    uint32_t first = body->code->insts.count;
    emit_bare(body, BC_ELSE_IF);
    emit_conditional(body, BC_THEN);
    asm_expect_end(body->as);
    if (body->code->insts.count - first <= 3) return;
    body->code->insts.at[first].op = BC_ELSE;
    body->code->insts.at[body->code->insts.count - 1].op = BC_IF;
    block->end_count++;
}

static void read_loop(asm_body *body) {
    emit_bare(body, BC_LOOP);
}

static void read_while(asm_body *body) {
    emit_bare(body, BC_LOOP);
    asm_operand condition = read_condition(body);
    asm_operand done = asm_temporary(body, bc_scalar_type(KVM_BOOL), condition.span);
    asm_emit(body, BC_NOT, &done, 1, &condition, 1);
    asm_emit(body, BC_BREAK, NULL, 0, &done, 1);
}

static void read_bounds(asm_body *body, asm_operands *bounds) {
    asm_context *as = body->as;
    const char *hint = "write 'for i in 0, n' or 'for i in 0, n, step'";
    if (!asm_accept_word(&as->lexer, "in"))
        asm_fail(as, as->lexer.token.span, hint, "expected 'in' after the counter");
    if (asm_token_is(as->lexer.token, "range") && asm_peek(&as->lexer).kind == '(')
        asm_fail(as, as->lexer.token.span, hint, "there is no 'range'");
    bounds->count = 0;
    asm_read_operands(body, bounds);
    asm_expect_end(as);
    if (bounds->count < 2 || bounds->count > 3)
        asm_fail(as, bounds->at[bounds->count - 1].span, hint, "'for' takes 2 or 3 operands, but has %u",
                 bounds->count);
    if (bounds->count == 2)
        asm_append_operand(body, bounds,
                           (asm_operand){body->first.span, BC_NONE, {.kind = ASM_INTEGER, .digits = 1}});
}

static void read_for(asm_body *body) {
    asm_operands *bounds = &body->instruction.operands;
    const asm_target *counter = read_typed_target(body);
    asm_check_new(body, counter, "a counter");
    read_bounds(body, bounds);
    asm_check_taint(body);
    asm_operand *step = &bounds->at[2];
    bool down = step->value == BC_NONE && step->number.kind == ASM_INTEGER && step->number.negative;
    kvm_scalar stated = counter->stated.scalar ? counter->stated.scalar
                        : down                 ? step->number.type
                                               : KVM_NO_TYPE;
    kvm_scalar type = asm_settle_together(body, BC_FOR, bounds->at, down ? "TT" : "TTT", stated);
    if (down) {
        asm_number magnitude = {
            .kind = ASM_INTEGER, .digits = step->number.digits, .ratio = step->number.ratio};
        step->value =
            bc_constant(body->code, type, asm_fit(body->as, &magnitude, bc_unsigned(type), step->span));
    }
    asm_operand dst = asm_assign(body, counter, bc_scalar_type(type));
    innermost(body)->counter = counter->name;
    asm_emit(body, BC_FOR, &dst, 1, bounds->at, 3)->aux = down;
}

static void close_block(asm_body *body) {
    asm_block block = body->blocks.at[--body->blocks.count];
    if (block.counter.kind) asm_end_counter(body, block.counter);
    while (block.end_count--) emit_bare(body, BC_END);
    if (!body->symbol->has_end && !body->unclosed.kind &&
        body->loc.column < asm_loc_of(body->as, block.keyword.span).column)
        body->unclosed = block.keyword;
}

/* ---- Other keywords ---- */

static void read_jump(asm_body *body) {
    bc_op op = asm_token_is(body->first, "break") ? BC_BREAK : BC_CONTINUE;
    if (asm_accept_word(&body->as->lexer, "if"))
        emit_conditional(body, op);
    else
        emit_bare(body, op);
}

static void read_return(asm_body *body) {
    asm_lexer *lexer = &body->as->lexer;
    const bc_function *function = body->function;
    asm_operands *values = &body->returned;
    uint32_t count = function->results.count;
    bool at_condition = asm_token_is(lexer->token, "if") && !(count && asm_is_value(body, lexer->token));
    values->count = 0;
    if (!at_condition && !asm_ends_statement(lexer->token)) asm_read_operands(body, values);
    if (!asm_token_is(lexer->token, "if")) asm_expect_end(body->as);
    if (body->symbol->state == ASM_BROKEN) asm_give_up(body->as);
    if (values->count != count)
        asm_fail(body->as, values->count > count ? values->at[count].span : body->first.span,
                 count                          ? NULL
                 : function->kind == KVM_KERNEL ? "a kernel writes its results to an 'out' array"
                                                : "results are declared after '->'",
                 "'%.80s' has %u result%s, but this returns %u", function->name, count, count == 1 ? "" : "s",
                 values->count);
    for (uint32_t k = 0; k < count; k++) {
        kvm_type type = function->results.at[k].type;
        asm_settle(body, &values->at[k], type.rank ? KVM_NO_TYPE : type.scalar);
    }
    if (asm_accept_word(lexer, "if")) {
        asm_operand condition = read_condition(body);
        values->at[values->count++] = condition;
    }
    asm_check_taint(body);
    asm_emit(body, BC_RETURN, NULL, 0, values->at, values->count);
}

static void read_print(asm_body *body) {
    asm_context *as = body->as;
    asm_operands *values = &body->instruction.operands;
    int kind = as->lexer.token.kind;
    if (kind == '(' || kind == ASM_WORD || kind == ASM_NUMBER)
        asm_fail(as, as->lexer.token.span, "write: print \"x = {}\", x", "'print' starts with its text");
    const char *text = asm_read_string(as);
    values->count = 0;
    while (asm_accept(&as->lexer, ','))
        asm_settle(body, asm_append_operand(body, values, asm_read_operand(body)), KVM_NO_TYPE);
    asm_expect_end(as);
    asm_check_taint(body);
    asm_emit(body, BC_PRINT, NULL, 0, values->at, values->count)->text = text;
}

/* The text of an assert has no fields, so its doubled braces are halved here. */
static char *halve_braces(char *text) {
    char *out = text;
    for (const char *c = text; *c; c++) {
        *out++ = *c;
        c += (*c == '{' || *c == '}') && c[1] == *c;
    }
    *out = '\0';
    return text;
}

static void read_assert(asm_body *body) {
    asm_operand condition = read_condition(body);
    const char *text = asm_accept(&body->as->lexer, ',') ? halve_braces(asm_read_string(body->as)) : "";
    asm_emit(body, BC_ASSERT, NULL, 0, &condition, 1)->text = text;
}

static void read_fixed_array(asm_body *body) {
    bool is_shared = asm_token_is(body->first, "shared");
    asm_read_target(body);
    asm_check_new(body, body->targets, is_shared ? "a shared array" : "a local array");
    asm_expect(body->as, ':', "':' and a type such as f32[16]");
    asm_read_sized_array(body);
    asm_expect_end(body->as);
    asm_operand array = asm_assign(body, body->targets, body->instruction.results[0]);
    asm_emit(body, is_shared ? BC_SHARED : BC_LOCAL, &array, 1, body->instruction.operands.at,
             body->instruction.operands.count);
}

static void read_swap(asm_body *body) {
    asm_operand names[3];
    names[0] = names[2] = asm_read_operand(body);
    asm_expect(body->as, ',', "',' and another array");
    names[1] = asm_read_operand(body);
    asm_check_taint(body);
    for (unsigned k = 0; k < 2; k++)
        if (names[k].value == BC_NONE || !bc_is_register(body->code, names[k].value))
            asm_fail(body->as, names[k].span, NULL, "'swap' exchanges two registers, but '%s' is not one",
                     asm_text_of(body->as, names[k].span));
    asm_emit(body, BC_SWAP, names, 2, names + 1, 2);
}

/* ---- Statements ---- */

static void read_bare_instruction(asm_body *body) {
    asm_context *as = body->as;
    if (body->first.kind != ASM_WORD) asm_unexpected(as, "an instruction");
    int next = asm_peek(&as->lexer).kind;
    bool is_operator = next < ASM_WORD && next && strchr("+-*/[&|^%<>", next);
    if (asm_is_value(body, body->first) && !asm_at_instruction(body) && is_operator) {
        asm_advance(&as->lexer);
        asm_unexpected(as, "'='");
    }
    asm_read_instruction(body, KVM_NO_TYPE);
    assign_results(body);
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
        {"print", read_print},
        {"assert", read_assert},
        {"shared", read_fixed_array},
        {"local", read_fixed_array},
        {"swap", read_swap},
    };
    for (size_t i = 0; i < BC_COUNT(keywords); i++)
        if (asm_accept_word(&body->as->lexer, keywords[i].word)) {
            keywords[i].read(body);
            return;
        }
    read_bare_instruction(body);
}

static void read_statement(void *context) {
    asm_body *body = context;
    asm_context *as = body->as;
    switch (asm_classify(&as->lexer)) {
    case ASM_ASSIGNMENT: read_assignment(body); break;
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

/* Assigns what a failed statement would have, and keeps the blocks well nested. */
static void stand_in(asm_body *body, asm_statement_kind kind) {
    unsigned count = 0;
    for (const asm_target *target = body->targets; target < body->targets + body->target_count; target++) {
        bc_ref existing = asm_find_register(body, target->name);
        if (existing != BC_NONE && kind == ASM_OPENS_BLOCK) continue;
        body->destinations.at[count++] =
            existing != BC_NONE ? asm_implied(body, existing) : asm_assign(body, target, (kvm_type){0});
        if (kind == ASM_OPENS_BLOCK) innermost(body)->counter = target->name;
    }
    asm_emit(body, BC_FAULTY, body->destinations.at, count, NULL, 0);
    if (kind != ASM_OPENS_BLOCK) return;
    if (asm_token_is(body->first, "if")) {
        asm_operand condition = asm_temporary(body, bc_scalar_type(KVM_NO_TYPE), body->first.span);
        asm_emit(body, BC_IF, NULL, 0, &condition, 1);
    } else {
        emit_bare(body, BC_LOOP);
    }
}

static void assemble_statement(asm_body *body, asm_statement_kind kind) {
    asm_context *as = body->as;
    asm_lexer start = as->lexer;
    uint32_t inst_count = body->code->insts.count, site_count = as->sites.count;
    body->first = start.token;
    body->loc = asm_loc_of(as, start.token.span);
    body->is_tainted = false;
    body->target_count = 0;
    if (kind == ASM_OPENS_BLOCK)
        BC_PUSH(body->arena, body->blocks, (asm_block){.keyword = start.token, .end_count = 1});
    if (asm_attempt(as, read_statement, body)) return;
    body->code->insts.count = inst_count;
    as->sites.count = site_count;
    as->layouts.at[body->symbol->index].is_faulty = true;
    stand_in(body, kind);
    as->lexer = start;
    asm_skip_statement(&as->lexer);
}

/* Returns false if the function has no `end`. */
static bool assemble_statements(asm_body *body) {
    asm_context *as = body->as;
    while (as->lexer.token.kind != ASM_END_OF_FILE && !asm_has_enough_errors(as)) {
        if (asm_accept(&as->lexer, ASM_END_OF_LINE)) continue;
        asm_statement_kind kind = asm_classify(&as->lexer);
        if (kind == ASM_FUNCTION) break;
        assemble_statement(body, kind);
        if (kind != ASM_CLOSES_BLOCK) continue;
        if (!body->blocks.count) return true;
        close_block(body);
    }
    return false;
}

static void report_missing_end(asm_body *body) {
    asm_token open = body->unclosed.kind  ? body->unclosed
                     : body->blocks.count ? innermost(body)->keyword
                                          : body->symbol->start.token;
    asm_report(body->as, open.span, "every function, if and loop is closed by a line 'end'",
               "this '%.*s' has no 'end'", ASM_QUOTE(open));
    body->as->layouts.at[body->symbol->index].is_faulty = true;
    emit_bare(body, BC_FAULTY);
    while (body->blocks.count) close_block(body);
}

static void assemble_body(asm_body *body, const asm_symbol *symbol) {
    asm_context *as = body->as;
    asm_layout *layout = &as->layouts.at[symbol->index];
    body->symbol = symbol;
    body->function = &as->module->functions.at[symbol->index];
    body->code = &body->function->code;
    body->arena = bc_arena_child(as->arena);
    body->registers = (bc_map){0};
    memset(&body->blocks, 0, sizeof body->blocks);
    body->unclosed = (asm_token){0};
    body->first = symbol->start.token;
    body->loc = body->function->loc;
    for (uint32_t k = 0; k < body->function->params.count; k++) {
        const char *name = body->function->params.at[k].name;
        asm_bind(body, name, strlen(name), body->code->params.at[k]);
    }
    layout->first_site = as->sites.count;
    as->lexer = symbol->start;
    asm_skip_statement(&as->lexer);
    if (!assemble_statements(body)) report_missing_end(body);
    layout->end = body->first.span;
    body->function->end_loc = body->loc;
    bc_arena_free(body->arena);
}

void asm_read_bodies(asm_context *as) {
    asm_body *body = BC_NEW(as->arena, asm_body, 1);
    body->as = as;
    asm_index_mnemonics(body);
    BC_EACH (const asm_symbol, symbol, as->symbols)
        if (asm_has_text_to_read(symbol) && !asm_has_enough_errors(as)) assemble_body(body, symbol);
}
