/* Only what assembles back to the same instructions is folded. */
#include "assembler/folding.h"

bool asm_has_condition(const bc_function *function, const bc_inst *inst) {
    if (inst->op == BC_RETURN) return inst->src_count > function->results.count;
    return (inst->op == BC_ASSERT || bc_op_is(inst->op, BC_IS_FLOW)) && inst->src_count == 1;
}

/* Whether the instruction before the one at `at` makes `ref` for one use alone. */
static bool follows_maker(const asm_folding *f, uint32_t at, bc_ref ref) {
    if (!at) return false;
    const bc_inst *before = &f->code->insts.at[at - 1];
    return before->dst_count == 1 && before->dst[0] == ref && !f->code->values.at[ref].name &&
           f->uses[ref] == 2;
}

static bool follows_condition(const asm_folding *f, uint32_t at) {
    const bc_inst *user = &f->code->insts.at[at];
    if (user->op == BC_THEN) return user[-1].op != BC_ELSE_IF;
    return follows_maker(f, at, user->src[user->src_count - 1]) && user[-1].op != BC_COPY;
}

static void fold_while(asm_folding *f, uint32_t break_at) {
    const bc_inst *insts = f->code->insts.at;
    if (insts[break_at - 1].op != BC_NOT) return;
    uint32_t length = follows_condition(f, break_at - 1) ? 3 : 2;
    if (break_at < length || insts[break_at - length].op != BC_LOOP) return;
    for (uint32_t k = 1; k <= length; k++) f->is_folded[break_at - k] = true;
}

static bool is_offset(const bc_code *code, const bc_inst *inst) {
    return (inst->op == BC_ADD || inst->op == BC_SUB) && !bc_is_constant(code, inst->src[0]) &&
           bc_is_constant(code, inst->src[1]);
}

static void fold_offsets(asm_folding *f, uint32_t at) {
    const bc_inst *access = &f->code->insts.at[at];
    for (unsigned k = bc_type_of(f->code, access->src[0]).rank; k; k--)
        if (follows_maker(f, at, access->src[k]) && is_offset(f->code, &f->code->insts.at[at - 1]))
            f->is_folded[--at] = true;
}

void asm_fold(bc_arena *arena, const bc_function *function, asm_folding *f) {
    const bc_code *code = &function->code;
    *f = (asm_folding){code, BC_NEW(arena, uint32_t, code->values.count),
                       BC_NEW(arena, bool, code->insts.count)};
    BC_EACH (const bc_inst, inst, code->insts) {
        for (unsigned k = 0; k < inst->dst_count; k++) f->uses[bc_whole(code, inst->dst[k])]++;
        for (unsigned k = 0; k < inst->src_count; k++) f->uses[bc_whole(code, inst->src[k])]++;
    }
    for (uint32_t at = 0; at < code->insts.count; at++) {
        const bc_inst *inst = &code->insts.at[at];
        f->is_folded[at] = inst->op == BC_ELSE_IF;
        if (bc_op_is(inst->op, BC_IS_ACCESS)) fold_offsets(f, at);
        if (!asm_has_condition(function, inst) || !follows_condition(f, at)) continue;
        f->is_folded[at - 1] = true;
        if (inst->op == BC_BREAK) fold_while(f, at);
    }
}

const bc_inst *asm_maker_of(const asm_folding *folding, const bc_inst *inst, bc_ref operand) {
    const bc_inst *insts = folding->code->insts.at;
    for (size_t at = (size_t)(inst - insts); at-- && folding->is_folded[at];)
        if (insts[at].dst_count && insts[at].dst[0] == operand) return &insts[at];
    return NULL;
}
