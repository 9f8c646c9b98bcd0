/* Reading the body of each function, emitting its instructions, and going on after a statement that fails. */
#include "assembler/expressions/expressions.h"

#include <string.h>

/* What an instance of a func costs beside its text, as if it were source. */
enum { INSTANCE_BYTES = 1024 };

/* ---- Instructions ---- */

bc_arena *asm_scratch(asm_body *body) {
    if (!body->scratch) body->scratch = bc_arena_child(body->arena);
    return body->scratch;
}

/* A few characters can stand for many instructions, so the size of the source does not bound them. */
static void count_operation(asm_body *body) {
    uint32_t *count = &body->shared->operation_count;
    if (*count > ASM_MAX_OPERATIONS) asm_give_up(body->as);
    if (++*count > ASM_MAX_OPERATIONS)
        asm_fail(body->as, body->part.span, "use loops, and funcs that state their types",
                 "written out, the source's expressions are past the limit of 2,000,000 instructions");
}

static void place_operands(asm_context *as, bc_ref *values, const asm_operand *operands, unsigned count) {
    for (unsigned k = 0; k < count; k++) {
        values[k] = operands[k].value;
        BC_PUSH(as->arena, as->marks, (asm_mark){operands[k].value, operands[k].span});
    }
}

bc_inst *asm_emit(asm_body *body, bc_op op, const asm_operand *dst, unsigned dst_count,
                  const asm_operand *src, unsigned src_count) {
    asm_context *as = body->as;
    if (body->part.operation) count_operation(body);
    bc_inst *inst = bc_add_inst(body->code, op, dst_count, src_count, body->part.loc);
    asm_span span = body->part.operation ? body->part.span : asm_span_since(&as->lexer, body->first.span);
    BC_PUSH(body->arena, body->sites, (asm_site){span, as->marks.count, dst_count + src_count});
    place_operands(as, inst->dst, dst, dst_count);
    place_operands(as, inst->src, src, src_count);
    return inst;
}

void asm_truncate(asm_body *body, uint32_t count) {
    body->code->insts.count = body->sites.count = count;
}

static void rotate(asm_body *body, void *items, size_t size, uint32_t first, uint32_t to) {
    char *bytes = items;
    size_t count = body->sites.count - first;
    const void *moved = bc_duplicate(asm_scratch(body), bytes + first * size, count, size);
    memmove(bytes + (to + count) * size, bytes + to * size, (first - to) * size);
    memcpy(bytes + to * size, moved, count * size);
}

void asm_move_back(asm_body *body, uint32_t first, uint32_t to) {
    rotate(body, body->code->insts.at, sizeof(bc_inst), first, to);
    rotate(body, body->sites.at, sizeof(asm_site), first, to);
}

/* ---- Statements ---- */

static void start_statement(asm_body *body, asm_token first) {
    body->first = first;
    body->loc = asm_loc_of(body->as, first.span);
    body->part = (asm_part){first.span, body->loc, NULL};
    body->first_temporary = body->code->values.count;
    body->is_tainted = body->needs_constant = false;
    body->target_count = body->node_count = 0;
}

/* Assigns what a failed statement would have, and keeps the blocks well nested. */
static void stand_in(asm_body *body, asm_statement_kind kind) {
    asm_flow(body, BC_FAULTY, NULL);
    for (const asm_target *target = body->targets; target < body->targets + body->target_count; target++) {
        bool exists = asm_find_register(body, target->name) != BC_NONE;
        if (exists ? kind == ASM_OPENS_BLOCK : target->place != NULL) continue;
        asm_operand whole = asm_assign(body, target, (asm_type){0});
        asm_type type = asm_type_of(body, &whole);
        for (unsigned r = 0; r < asm_row_count(type) && !(type.rank && target->place); r++) {
            asm_operand row = asm_row(body, whole, r);
            asm_emit(body, BC_FAULTY, &row, 1, NULL, 0);
        }
        if (kind == ASM_OPENS_BLOCK) asm_innermost(body)->counter = target->name;
    }
    if (kind != ASM_OPENS_BLOCK) return;
    if (asm_token_is(body->first, "if")) {
        asm_operand condition = asm_temporary(body, bc_scalar_type(KVM_NO_TYPE), body->first.span);
        asm_flow(body, BC_IF, &condition);
    } else {
        asm_flow(body, BC_LOOP, NULL);
    }
}

static void assemble_statement(asm_body *body, asm_statement_kind kind) {
    asm_context *as = body->as;
    asm_lexer start = as->lexer;
    uint32_t inst_count = body->code->insts.count;
    unsigned depth = body->depth;
    start_statement(body, start.token);
    if (kind == ASM_OPENS_BLOCK)
        BC_PUSH(body->arena, body->blocks, (asm_block){.keyword = start.token, .end_count = 1});
    bool succeeded = asm_attempt(as, asm_read_statement, body);
    body->part = (asm_part){start.token.span, body->loc, NULL};
    if (!succeeded) {
        asm_truncate(body, inst_count);
        body->is_faulty = true;
        body->depth = depth;
        stand_in(body, kind);
        as->lexer = start;
        asm_skip_statement(&as->lexer);
    }
    bc_arena_free(body->scratch);
    body->scratch = NULL;
}

static void close_block(asm_body *body) {
    asm_block block = body->blocks.at[--body->blocks.count];
    if (block.counter.kind) asm_end_counter(body, block.counter);
    while (block.end_count--) asm_flow(body, BC_END, NULL);
    if (!body->symbol->has_end && !body->unclosed.kind &&
        body->loc.column < asm_loc_of(body->as, block.keyword.span).column)
        body->unclosed = block.keyword;
}

/* Returns false if the function has no `end`. */
static bool assemble_statements(asm_body *body) {
    asm_context *as = body->as;
    while (as->lexer.token.kind != ASM_END_OF_FILE && !asm_has_enough_errors(as)) {
        if (asm_accept(&as->lexer, ASM_END_OF_LINE)) continue;
        asm_statement_kind kind = asm_classify(&as->lexer);
        if (kind == ASM_FUNCTION) break;
        assemble_statement(body, kind);
        if (body->must_read_again) return true;
        if (kind != ASM_CLOSES_BLOCK) continue;
        if (!body->blocks.count) return true;
        close_block(body);
    }
    return false;
}

static void report_missing_end(asm_body *body) {
    asm_token open = body->unclosed.kind  ? body->unclosed
                     : body->blocks.count ? asm_innermost(body)->keyword
                                          : body->symbol->start.token;
    asm_report(body->as, open.span, "every function, if and loop is closed by a line 'end'",
               "this '%.*s' has no 'end'", ASM_QUOTE(open));
    body->is_faulty = true;
    asm_flow(body, BC_FAULTY, NULL);
    while (body->blocks.count) close_block(body);
}

/* ---- Functions ---- */

/* Starts afresh on a copy of the function's header. */
static void assemble_once(asm_body *body, uint32_t index) {
    asm_context *as = body->as;
    bc_function *function = bc_duplicate(body->arena, &as->module->functions.at[index], 1, sizeof *function);
    body->function = function;
    body->code = &function->code;
    body->registers = (bc_map){0};
    body->sites.count = body->blocks.count = body->local_arrays.count = body->guessed.count = 0;
    body->unclosed = (asm_token){0};
    start_statement(body, body->symbol->start.token);
    for (uint32_t k = 0; k < function->params.count; k += bc_param_width(&function->params.at[k])) {
        const bc_param *param = &function->params.at[k];
        asm_bind(body, param->name, strlen(param->name), body->code->params.at[k]);
    }
    as->lexer = body->symbol->start;
    asm_skip_statement(&as->lexer);
    if (!assemble_statements(body)) report_missing_end(body);
    function->end_loc = body->loc;
}

static void assemble_body(asm_body *body, uint32_t index) {
    assemble_once(body, index);
    while (body->must_read_again) {
        body->must_read_again = body->is_faulty = false;
        /* What was thrown away counts towards the limit, which so bounds the time. */
        uint32_t *count = &body->shared->operation_count, wasted = body->code->insts.count;
        *count = wasted < ASM_MAX_OPERATIONS && *count < ASM_MAX_OPERATIONS - wasted ? *count + wasted
                                                                                     : ASM_MAX_OPERATIONS;
        assemble_once(body, index);
    }
}

static void add_guessed_results(void *context) {
    asm_body *body = context;
    BC_EACH (const asm_guessed_result, result, body->guessed)
        asm_add_result(body->as, body->function, NULL, result->type, body->symbol->span);
}

/* Reads the body once only to learn what it returns. */
static void infer_results(asm_body *body, uint32_t index) {
    body->is_inferring = true;
    assemble_body(body, index);
    body->is_inferring = false;
    bool is_weak = true;
    BC_EACH (const asm_guessed_result, result, body->guessed) is_weak &= result->is_weak;
    body->as->layouts.at[index].is_weak = is_weak;
    body->is_faulty |= !asm_attempt(body->as, add_guessed_results, body);
    if (!body->is_faulty) body->as->module->functions.at[index].results = body->function->results;
}

/* A func's text counts towards the size of the source each time that it is written out. */
static void count_instance(asm_body *body) {
    asm_context *as = body->as;
    as->source_bytes += as->lexer.token.span.offset - body->symbol->start.token.span.offset + INSTANCE_BYTES;
    if (as->source_bytes <= BC_MAX_MODULE_BYTES || body->is_faulty) return;
    asm_report(as, body->symbol->span, "state the types of its parameters",
               "with its funcs written out for each call, the source is larger than the limit of 64 MiB");
    body->is_faulty = true;
}

void asm_read_body(asm_bodies *shared, const asm_symbol *symbol, uint32_t index, unsigned depth) {
    asm_context *as = shared->as;
    asm_body *body = shared->spare ? shared->spare : BC_NEW(as->arena, asm_body, 1);
    shared->spare = body->next_spare;
    memset(body, 0, offsetof(asm_body, targets));
    body->as = as;
    body->shared = shared;
    body->symbol = symbol;
    body->arena = bc_arena_child(as->arena);
    body->is_python = as->sources.at[symbol->span.file].is_python;
    body->depth = depth;
    body->real = as->layouts.at[index].prefers_f64 ? KVM_F64 : KVM_NO_TYPE;
    if (as->layouts.at[index].infers_results) infer_results(body, index);
    if (!body->is_faulty) assemble_body(body, index);
    if (symbol->pattern) count_instance(body);

    asm_layout *layout = &as->layouts.at[index];
    layout->is_faulty |= body->is_faulty;
    layout->end = body->first.span;
    layout->first_site = as->sites.count;
    /* Nothing is known of the results of an instance that failed, so the verifier must not see its code. */
    if (!symbol->pattern || !body->is_faulty) {
        BC_EACH (const asm_site, site, body->sites) BC_PUSH(as->arena, as->sites, *site);
        as->module->functions.at[index] = *body->function;
    }
    bc_arena_free(body->arena);
    body->next_spare = shared->spare;
    shared->spare = body;
}

void asm_read_bodies(asm_context *as) {
    asm_bodies shared = {.as = as};
    asm_index_mnemonics(&shared);
    BC_EACH (const asm_symbol, symbol, as->symbols)
        if (asm_has_text_to_read(symbol) && !asm_has_enough_errors(as))
            asm_read_body(&shared, symbol, symbol->index, 0);
}
