/* Puts several small blocks that have barriers or shared arrays in one batch, which spreads the cost of each
 * step, and of the batch itself. Each block gets its own stretch of every shared array. */
#include "bytecode/builder.h"
#include "exec_cpu/interp/compiler.h"

enum { JOINED_LANES = 256, MOST_JOINED_THREADS = 64, MOST_SHARED_BYTES = 16 << 10 };

/* A block that waits for an earlier one, as in a chained scan, would hold it up for ever in lock step. */
static bool may_wait_for_a_block(const bc_code *code) {
    bool is_in_loop[BC_MAX_LOWERED_NESTING + 1] = {false};
    uint32_t depth = 0;
    BC_EACH (const bc_inst, inst, code->insts) {
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            is_in_loop[depth + 1] = is_in_loop[depth] || inst->op == BC_LOOP;
            depth++;
        }
        if (inst->op == BC_END && depth) depth--;
        if (is_in_loop[depth] && bc_op_is(inst->op, BC_IS_ATOMIC) && inst->dst_count &&
            bc_is_register(code, inst->src[0]))
            return true;
    }
    return false;
}

uint32_t cpu_blocks_to_join(const bc_kernel *kernel) {
    const bc_function *function = kernel->function;
    uint32_t threads = bc_block_threads(function);
    if (threads > MOST_JOINED_THREADS || !cpu_keeps_blocks_whole(function)) return 1;
    BC_EACH (const bc_inst, inst, kernel->code.insts)
        if (bc_op_is(inst->op, BC_IS_BLOCK) && inst->op != BC_BARRIER) return 1;
    if (may_wait_for_a_block(&kernel->code)) return 1;
    uint32_t blocks = JOINED_LANES / ((threads + WARP - 1) / WARP * WARP);
    while (blocks > 1 && blocks * function->facts.shared_bytes > MOST_SHARED_BYTES) blocks /= 2;
    return blocks;
}

/* A block that returned, or skipped a barrier, would be resumed behind it by native code. */
bool cpu_meet_at_barriers(const bc_code *code, const bc_lanes *lanes) {
    bool is_apart[BC_MAX_LOWERED_NESTING + 1] = {false}, has_returned = false, may_meet_again = false;
    for (uint32_t i = 0, depth = 0; i < code->insts.count; i++) {
        bc_op op = code->insts.at[i].op;
        if (op == BC_IF || op == BC_LOOP) {
            is_apart[depth + 1] = is_apart[depth] || lanes->diverges[i];
            depth++;
        }
        if (op == BC_END && depth) depth--;
        may_meet_again = depth && (may_meet_again || op == BC_BARRIER);
        has_returned |= op == BC_RETURN;
        if ((op == BC_BARRIER && (is_apart[depth] || has_returned)) || (op == BC_RETURN && may_meet_again))
            return false;
    }
    return true;
}

typedef struct spreader {
    uint32_t blocks;
    bc_ref block; /* which of the batch's */
} spreader;

/* A batch's blocks are consecutive along x, and at most a power of two. */
static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    spreader *s = context;
    if (s->block == BC_NONE)
        s->block = bc_op_int(b, BC_AND, bc_builtin_value(b->code, BC_BID) + 1, s->blocks - 1);
    if (!bc_op_is(inst->op, BC_IS_ACCESS) || b->code->values.at[inst->src[0]].kind != BC_SHARED_ARRAY)
        return false;
    bc_ref start = bc_op_int(b, BC_MUL, s->block, (int64_t)b->code->values.at[inst->src[0]].bits);
    bc_ref index = bc_op2(b, BC_ADD, inst->src[1], bc_to(b, bc_scalar_of(b->code, inst->src[1]), start));
    bc_emit_copy(b, inst)->src[1] = index;
    return true;
}

void cpu_spread_shared_arrays(bc_code *code, uint32_t blocks) {
    bc_rewrite(code, rewrite, &(spreader){blocks, BC_NONE});
    BC_EACH (bc_value, value, code->values)
        if (value->kind == BC_SHARED_ARRAY) value->bits *= blocks;
}
