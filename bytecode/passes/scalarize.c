/* Written code as scalar code: vectors become their components, `for` a plain loop, and a conditional
 * `return` an `if`. */
#include "bytecode/analysis/range.h"
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"
#include "bytecode/report.h"

typedef struct counted_loop {
    bc_ref next, to, step; /* `next` is BC_NONE for any other construct */
    bc_op update;
    bool advanced;
} counted_loop;

typedef struct scalarizer {
    bc_builder b;
    const bc_module *module;
    const bc_function *function;
    bool *continues; /* for each written loop, whether a `continue` is its own */
    counted_loop open[BC_MAX_NESTING + 1], *top;
    BC_LIST(bc_ref) refs;
    bc_arena *scratch;
} scalarizer;

static unsigned components(const bc_code *code, bc_ref ref) {
    unsigned parts = bc_component_count(bc_type_of(code, ref));
    return parts ? parts : 1;
}

static bool has_vector(const bc_code *code, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->dst_count; k++)
        if (components(code, inst->dst[k]) > 1) return true;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (components(code, inst->src[k]) > 1) return true;
    return false;
}

/* As in `v = add v, v.x`, where the first component would spoil the others' operand. */
static bool reads_own_component(const bc_code *code, const bc_inst *inst) {
    for (unsigned k = 0; inst->dst_count && k < inst->src_count; k++)
        if (inst->src[k] != inst->dst[0] && bc_whole(code, inst->src[k]) == inst->dst[0]) return true;
    return false;
}

static void emit_each_component(bc_builder *b, const bc_inst *inst, unsigned count) {
    bc_code *code = b->code;
    bool staged = reads_own_component(code, inst);
    bc_ref results[KVM_MAX_COMPONENTS] = {0};
    for (unsigned c = 0; c < count; c++) {
        if (inst->dst_count)
            results[c] = staged ? bc_temporary(b, bc_scalar_of(code, inst->dst[0]))
                                : bc_component(code, inst->dst[0], c);
        if (inst->op == BC_VEC) {
            bc_assign(b, results[c], inst->src[c]);
            continue;
        }
        bc_inst *part = bc_emit_copy(b, inst);
        if (inst->dst_count) part->dst[0] = results[c];
        for (unsigned k = 0; k < inst->src_count; k++) part->src[k] = bc_component(code, inst->src[k], c);
        if (bc_op_is(inst->op, BC_IS_ACCESS)) part->aux = c + 1;
    }
    for (unsigned c = 0; staged && c < count; c++)
        bc_assign(b, bc_component(code, inst->dst[0], c), results[c]);
}

/* Applies `each` to the operands' components, and combines the answers from left to right. */
static void emit_fold(bc_builder *b, const bc_inst *inst, bc_op each, bc_op combine) {
    bc_ref x = inst->src[0], y = inst->src[inst->src_count - 1], total = BC_NONE;
    unsigned count = components(b->code, components(b->code, x) > 1 ? x : y);
    for (unsigned c = 0; c < count; c++) {
        bc_ref term = bc_component(b->code, x, c);
        if (each != BC_NOP)
            term = bc_op2(b, each, term, inst->src_count > 1 ? bc_component(b->code, y, c) : BC_NONE);
        total = c ? bc_op2(b, combine, total, term) : term;
    }
    if (count > 1 || each != BC_NOP)
        b->code->insts.at[b->code->insts.count - 1].dst[0] = inst->dst[0];
    else
        bc_assign(b, inst->dst[0], total);
}

static void collect(scalarizer *s, bc_ref ref, unsigned count) {
    for (unsigned c = 0; c < count; c++) BC_PUSH(s->scratch, s->refs, bc_component(s->b.code, ref, c));
}

static void collect_results(scalarizer *s, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->dst_count; k++)
        collect(s, inst->dst[k], components(s->b.code, inst->dst[k]));
}

/* The first operands stand for `params`, and any others are scalars. */
static void collect_operands(scalarizer *s, const bc_ref *src, unsigned count, const bc_param *params,
                             unsigned param_count) {
    for (unsigned k = 0; k < count; k++)
        collect(s, src[k], k < param_count && !params[k].type.rank ? params[k].type.components : 1);
}

static bc_inst *emit_collected(scalarizer *s, const bc_inst *inst, unsigned dst_count) {
    bc_inst flat = *inst;
    flat.dst = s->refs.at;
    flat.dst_count = (uint16_t)dst_count;
    flat.src = s->refs.at + dst_count;
    flat.src_count = (uint16_t)(s->refs.count - dst_count);
    s->refs.count = 0;
    return bc_emit_copy(&s->b, &flat);
}

static void emit_call(scalarizer *s, const bc_inst *inst) {
    const bc_function *callee = &s->module->functions.at[inst->aux];
    collect_results(s, inst);
    unsigned dst_count = s->refs.count;
    collect_operands(s, inst->src, inst->src_count, callee->params.at, callee->params.count);
    emit_collected(s, inst, dst_count);
}

static void emit_return(scalarizer *s, const bc_inst *inst) {
    unsigned count = s->function->results.count;
    if (inst->src_count > count) bc_if(&s->b, inst->src[count]);
    collect_operands(s, inst->src, count, s->function->results.at, count);
    emit_collected(s, inst, 0);
    if (inst->src_count > count) bc_end(&s->b);
}

static void emit_print(scalarizer *s, const bc_inst *inst) {
    bc_arena *arena = s->b.code->arena;
    bc_buffer text = {0};
    const char *format = inst->text;
    for (unsigned k = 0; *format;) {
        const char *start = format;
        bool is_field = bc_next_piece(&format).kind == BC_PIECE_FIELD;
        unsigned count = is_field ? components(s->b.code, inst->src[k]) : 1;
        if (is_field) collect(s, inst->src[k++], count);
        for (unsigned c = 0; c < count; c++) {
            if (count > 1) bc_append(arena, &text, c ? ", " : "[", c ? 2 : 1);
            bc_append(arena, &text, start, (size_t)(format - start));
        }
        if (count > 1) bc_append(arena, &text, "]", 1);
    }
    emit_collected(s, inst, 0)->text = text.at;
}

static bc_ref read_once(bc_builder *b, bc_ref ref) {
    return bc_is_register(b->code, ref) ? bc_variable(b, ref) : ref;
}

static void advance(bc_builder *b, counted_loop *loop) {
    bc_emit(b, loop->update, loop->next, loop->next, loop->step,
            bc_is_step(loop->update) ? loop->to : BC_NONE);
    loop->advanced = true;
}

static bc_range range_of(const bc_code *code, bc_ref ref) {
    bool exact = bc_is_constant(code, ref);
    return (bc_range){exact ? code->values.at[ref].bits : bc_type_mask(bc_scalar_of(code, ref)), exact};
}

static bool is_at_least(const bc_code *code, bc_ref ref, uint64_t least) {
    return bc_is_constant(code, ref) &&
           bc_eval(BC_GE, bc_scalar_of(code, ref), KVM_BOOL, code->values.at[ref].bits, least, 0);
}

/* analysis/loops.h shows the shape. */
static void emit_for(scalarizer *s, const bc_inst *inst) {
    bc_builder *b = &s->b;
    bc_ref counter = inst->dst[0], from = inst->src[0];
    kvm_scalar type = bc_scalar_of(b->code, counter), compared = type;
    bool down = inst->aux != 0;
    counted_loop *loop = ++s->top;
    *loop = (counted_loop){.update = down ? BC_STEP_DOWN : BC_STEP_UP, .to = read_once(b, inst->src[1])};
    loop->step = read_once(b, inst->src[2]);
    bool has_valid_step = down || is_at_least(b->code, loop->step, 1);
    if (!has_valid_step) bc_emit(b, BC_CHECK_STEP, BC_NONE, loop->step, BC_NONE, BC_NONE);
    bool cannot_wrap =
        bc_step_cannot_wrap(loop->update, type, range_of(b->code, loop->step), range_of(b->code, loop->to));

    /* An unsigned test bounds the counter on both sides, which lets its bounds checks go. It also ends the
     * loop if the counter passes the greatest signed number. */
    if (bc_is_signed(type) && !down && is_at_least(b->code, from, 0)) {
        compared = bc_unsigned(type);
        loop->to = bc_op_int(b, BC_MAX, loop->to, 0);
        cannot_wrap = has_valid_step;
    }
    if (cannot_wrap) loop->update = down ? BC_SUB : BC_ADD;
    bc_ref bound = bc_bits(b, compared, loop->to);

    /* With a `continue` the trip starts by advancing, so that the counter stays uniform. */
    bool advances_first = s->continues[b->origin];
    loop->next = advances_first ? bc_temporary(b, type) : counter;
    bc_assign(b, loop->next, from);
    bc_emit(b, BC_LOOP, BC_NONE, BC_NONE, BC_NONE, BC_NONE)->is_counted = true;
    bc_break(b, bc_op2(b, down ? BC_LE : BC_GE, bc_bits(b, compared, loop->next), bound));
    if (!advances_first) return;
    bc_assign(b, counter, loop->next);
    advance(b, loop);
}

/* Returns false if the instruction stays as it is. */
static bool replace(scalarizer *s, const bc_inst *inst) {
    bc_builder *b = &s->b;
    switch (inst->op) {
    case BC_IF:
    case BC_LOOP: *++s->top = (counted_loop){.next = BC_NONE}; return false;
    case BC_END:
        if (s->top->next != BC_NONE && !s->top->advanced) advance(b, s->top);
        s->top--;
        return false;
    case BC_FOR: emit_for(s, inst); return true;
    case BC_RETURN: emit_return(s, inst); return true;
    case BC_CALL:
    case BC_LAUNCH_THREADS:
    case BC_LAUNCH_BLOCKS:
    case BC_LAUNCH_COVER: emit_call(s, inst); return true;
    case BC_FILL:
        collect(s, inst->src[0], 1);
        for (unsigned k = 1; k < inst->src_count; k++)
            collect(s, inst->src[k], bc_type_of(b->code, inst->src[0]).components / (inst->src_count - 1U));
        emit_collected(s, inst, 0);
        return true;
    case BC_FAULTY:
        collect_results(s, inst);
        emit_collected(s, inst, s->refs.count);
        return true;
    case BC_DOT: emit_fold(b, inst, BC_MUL, BC_ADD); return true;
    case BC_ALL: emit_fold(b, inst, BC_NOP, BC_AND); return true;
    case BC_ANY: emit_fold(b, inst, BC_NOP, BC_OR); return true;
    default: break;
    }
    if (bc_op_is(inst->op, BC_IS_ACCESS)) {
        unsigned count = inst->aux ? 1 : bc_type_of(b->code, inst->src[0]).components;
        if (count > 1) emit_each_component(b, inst, count);
        return count > 1;
    }
    if (!has_vector(b->code, inst)) return false;
    if (inst->op == BC_PRINT)
        emit_print(s, inst);
    else if (inst->op == BC_WARP_UNIQUE || inst->op == BC_WARP_MATCH)
        emit_fold(b, inst, inst->op, BC_AND);
    else
        emit_each_component(b, inst, components(b->code, inst->dst[0]));
    return true;
}

void bc_scalarize(const bc_module *module, bc_function *function) {
    const bc_code *written = &function->code;
    bc_code *code = &function->scalar;
    bc_arena *scratch = bc_arena_child(module->arena);
    *code = (bc_code){.arena = module->arena};
    BC_RESERVE(code->arena, code->values, written->values.count);
    BC_RESERVE(code->arena, code->insts, written->insts.count);
    BC_EACH (const bc_value, value, written->values) BC_PUSH(code->arena, code->values, *value);
    BC_EACH (const bc_ref, param, written->params)
        for (unsigned c = 0; c < components(code, *param); c++)
            BC_PUSH(code->arena, code->params, bc_component(code, *param, c));

    scalarizer s = {.module = module, .function = function, .scratch = scratch};
    s.top = s.open;
    s.continues = BC_NEW(scratch, bool, written->insts.count);
    BC_RESERVE(scratch, s.refs, KVM_MAX_COMPONENTS);
    const uint32_t *partners = bc_partners(scratch, written);
    for (uint32_t i = 0; i < written->insts.count; i++)
        if (written->insts.at[i].op == BC_CONTINUE) s.continues[partners[i]] = true;

    for (uint32_t i = 0; i < written->insts.count; i++) {
        bc_inst inst = written->insts.at[i];
        inst.origin = i;
        s.b = (bc_builder){code, inst.loc, i};
        if (!replace(&s, &inst)) BC_PUSH(code->arena, code->insts, inst);
    }
    bc_arena_free(scratch);
}
