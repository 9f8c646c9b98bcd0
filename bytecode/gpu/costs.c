/* Estimates of how long instructions take, in simple ones. They decide whether a launch is short, how often a
 * loop polls and how much fuel a trip spends, all before the costly ones have been written out. */
#include "bytecode/gpu/passes.h"

enum {
    WRITTEN_OUT_FLOAT = 128, /* an exact f32 `div`, `sqrt` or `fma` in integers; an f64 takes twice that */
    FMA_IN_F64 = 32,
    DIVISION = 16, /* a GPU has no such instruction, and its driver writes a sequence */
    WRITTEN_OUT_ARITHMETIC = 8,
    COLLECTIVE = 16,
    CHAINED_LOAD = 256 /* the next trip cannot start until memory has answered */
};

static uint32_t cost_of_float(const bc_gpu_lowering *g, bc_op op, kvm_scalar type) {
    uint32_t words = bc_gpu_word_count(type);
    if (g->kernel->function->fast) return op == BC_FMA || type == KVM_F32 ? 1 : DIVISION * words;
    if (bc_gpu_has_op(g, op, type)) return op == BC_FMA ? 1 : DIVISION * words;
    return op == BC_FMA && !bc_gpu_fuses_in_integers(g, type) ? FMA_IN_F64 : WRITTEN_OUT_FLOAT * words;
}

static uint32_t cost_of(const bc_gpu_lowering *g, const bc_inst *inst) {
    bc_op op = inst->op;
    if (bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK) && inst->dst_count) return COLLECTIVE;
    if (!bc_op_is(op, BC_IS_PURE) || !inst->src_count) return 1;
    kvm_scalar type = bc_scalar_of(g->code, inst->src[0]);
    if (bc_is_float(type) && (op == BC_DIV || op == BC_SQRT || op == BC_FMA))
        return cost_of_float(g, op, type);
    if ((op == BC_DIV || op == BC_REM || op == BC_MOD) && !bc_is_constant(g->code, inst->src[1]))
        return DIVISION * bc_gpu_word_count(type) * bc_gpu_word_count(type);
    bool is_written_out = bc_gpu_is_optional_arithmetic(op, type) && !bc_gpu_has_op(g, op, type);
    return is_written_out ? WRITTEN_OUT_ARITHMETIC : 1;
}

static bool reads_device_memory(const bc_code *code, const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_ACCESS) && inst->dst_count &&
           code->values.at[inst->src[0]].kind == BC_REGISTER;
}

/* For each value: one more than the last read of device memory that it may come from, or 0. */
static const uint32_t *find_last_reads(bc_arena *arena, const bc_code *code) {
    uint32_t *last_reads = BC_NEW(arena, uint32_t, code->values.count);
    /* The second sweep follows values from one trip into the next. */
    for (unsigned sweep = 0; sweep < 2; sweep++)
        for (uint32_t i = 0; i < code->insts.count; i++) {
            const bc_inst *inst = &code->insts.at[i];
            uint32_t last = reads_device_memory(code, inst) ? i + 1 : 0;
            for (unsigned k = 0; k < inst->src_count; k++)
                if (last < last_reads[inst->src[k]]) last = last_reads[inst->src[k]];
            for (unsigned k = 0; k < inst->dst_count; k++)
                if (last_reads[inst->dst[k]] < last) last_reads[inst->dst[k]] = last;
        }
    return last_reads;
}

const uint64_t *bc_gpu_sum_costs(bc_arena *arena, const bc_gpu_lowering *g) {
    const bc_code *code = g->code;
    const uint32_t *last_reads = find_last_reads(arena, code);
    uint64_t *sums = BC_NEW(arena, uint64_t, code->insts.count + 1);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        bool is_chained = reads_device_memory(code, inst) && last_reads[inst->src[1]] > i;
        sums[i + 1] = sums[i] + (is_chained ? CHAINED_LOAD : cost_of(g, inst));
    }
    return sums;
}
