/* Lowers a kernel with only the passes that keep every access and every operation that the user wrote. */
#include "bytecode/math/math.h"
#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"
#include "exec_cpu/check/program.h"

static bool keeps_math(bc_op op, kvm_scalar type, bool fast) {
    (void)type, (void)fast;
    return bc_op_is(op, BC_IS_MATH);
}

/* verify/broadcasts.c puts `x = block.first x` behind the instruction that gives x, in the same place. */
static void mark_broadcasts(bc_code *code) {
    for (uint32_t i = 1; i < code->insts.count; i++) {
        bc_inst *inst = &code->insts.at[i];
        const bc_inst *before = inst - 1;
        if (inst->op == BC_BLOCK_FIRST && inst->dst[0] == inst->src[0] && before->dst_count &&
            before->dst[0] == inst->dst[0] && inst->loc.line &&
            !memcmp(&before->loc, &inst->loc, sizeof inst->loc))
            inst->aux = CHK_IMPLIED;
    }
}

static bool is_shader(const bc_function *kernel) {
    BC_EACH (const bc_param, param, kernel->params)
        if (param->binding) return true;
    return false;
}

/* A shader's author wrote none of its votes and broadcasts. Its BLOCK_MIN stands for a barrier that is
 * checked as it runs: see assembler/spirv/rounds.c. */
static void mark_votes(bc_code *code) {
    BC_EACH (bc_inst, inst, code->insts)
        if (inst->op == BC_BLOCK_ANY || inst->op == BC_BLOCK_ALL || inst->op == BC_BLOCK_FIRST)
            inst->aux = CHK_IMPLIED;
}

/* For `v[i].xy`, SPIR-V loads the whole vector. The other components are then read by no instruction. */
static void drop_unread_loads(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    bool *is_read = BC_NEW(scratch, bool, code->values.count);
    BC_EACH (const bc_inst, inst, code->insts)
        for (unsigned k = 0; k < inst->src_count; k++) is_read[inst->src[k]] = true;
    uint32_t kept = 0;
    BC_EACH (const bc_inst, inst, code->insts)
        if (inst->op != BC_LOAD || is_read[inst->dst[0]]) code->insts.at[kept++] = *inst;
    code->insts.count = kept;
    bc_arena_free(scratch);
}

static bool write_out_math(bc_builder *b, const bc_inst *inst, void *context) {
    (void)context;
    if (!bc_op_is(inst->op, BC_IS_MATH)) return false;
    bc_builder inside = {b->code, b->loc, CHK_INSIDE_MATH};
    bc_ref x = inst->src[0], y = inst->src_count > 1 ? inst->src[1] : BC_NONE;
    bc_ref result = bc_emit_math(&inside, inst->op, x, y);
    bc_emit(b, inst->op, inst->dst[0], x, y == BC_NONE ? result : y, y == BC_NONE ? BC_NONE : result);
    return true;
}

static void run_passes(void *context) {
    bc_pipeline *p = context;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    bc_inline(code, kernel->module, kernel->function);
    mark_broadcasts(code);
    bc_unchain(code);
    bc_expand(code, p->target, false);
    bc_rewrite(code, write_out_math, NULL);
    bc_add_checks(code, kernel->module, p->target->wide);
    if (!is_shader(kernel->function)) return;
    mark_votes(code);
    drop_unread_loads(code);
}

const bc_kernel *chk_lower(bc_arena *arena, const kvm_kernel_source *source, kvm_error *error) {
    bc_target target = {.wide = true, .keeps = keeps_math};
    bc_pipeline p = bc_start_pipeline(arena, source->internal, source->function, &target, error);
    bc_run_pipeline(&p, run_passes, &p);
    return p.kernel;
}
