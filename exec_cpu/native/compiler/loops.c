/* Loops of a few trips that are known beforehand. They need not poll the stop flag, and written out they turn
 * their indices into constants. */
#include "exec_cpu/native/compiler/generator.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { HIGHEST_BOUND = 1024, MOST_TRIPS = 64, MOST_UNROLLED_INSTS = 1200 };

static bool is_small_constant(const generator *g, bc_ref v) {
    return bc_is_constant(&g->code, v) && g->values[v].bits && g->values[v].bits <= HIGHEST_BOUND;
}

/* What every trip adds to a counter, or 0 if that is not known or the loop holds another. */
static uint32_t find_step(const generator *g, uint32_t loop, bc_ref counter) {
    uint32_t step = 0;
    for (uint32_t i = loop + 1, depth = 0; i < g->partners[loop]; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (inst->op == BC_LOOP || inst->op == BC_CONTINUE) return 0;
        depth += (inst->op == BC_IF) - (inst->op == BC_END);
        if (!inst->dst_count || inst->dst[0] != counter) continue;
        if (depth || step || inst->op != BC_ADD) return 0;
        bc_ref other = inst->src[inst->src[0] == counter];
        if (!is_small_constant(g, other) || (inst->src[0] != counter && inst->src[1] != counter)) return 0;
        step = (uint32_t)g->values[other].bits;
    }
    return step;
}

/* The most trips that a loop makes, if they are surely few; else 0. */
static uint32_t few_trips(const generator *g, uint32_t loop) {
    const bc_inst *first = &g->code.insts.at[loop + 1], *test = first + (first->op == BC_BITS);
    if (test->op != BC_LE || test[1].op != BC_BREAK || !test[1].src_count || test[1].src[0] != test->dst[0])
        return 0;
    bc_ref bound = test->src[0], counter = test->src[1];
    if (bc_scalar_of(&g->code, counter) != KVM_U32 || !is_small_constant(g, bound)) return 0;
    if (first != test && first->dst[0] == counter) counter = first->src[0];
    uint32_t step = find_step(g, loop, counter);
    uint32_t trips = step ? ((uint32_t)g->values[bound].bits - 1) / step + 1 : 0;
    return trips <= MOST_TRIPS ? trips : 0;
}

/* Only straight code whose indices are scalars gains much. */
static bool is_worth_unrolling(const generator *g, uint32_t loop) {
    uint32_t trips = few_trips(g, loop), end = g->partners[loop];
    if (!trips || g->lanes.diverges[loop] || g->parked[loop] ||
        trips * (end - loop) * g->parts > MOST_UNROLLED_INSTS)
        return false;
    for (const bc_inst *inst = &g->code.insts.at[loop + 1]; inst < &g->code.insts.at[end]; inst++) {
        bool is_plain = (inst->op == BC_LOAD || inst->op == BC_STORE) &&
                        g->registers[inst->src[1]].shape.form != GEN_LANES;
        if (!is_plain && !bc_op_is(inst->op, BC_IS_PURE) && inst->op != BC_BREAK) return false;
    }
    return true;
}

void gen_poll(generator *g, uint32_t loop) {
    if (few_trips(g, loop)) return;
    ir stop = LLVMBuildLoad2(g->b, LLVMInt32Type(), g->stop, "");
    LLVMSetVolatile(stop, true);
    gen_unless(g, gen_compare(g, LLVMIntEQ, stop, gen_u32(0)), g->stopped, GEN_RARELY);
}

void gen_repeat(generator *g, uint32_t loop, ir_block top) {
    ir jump = LLVMBuildBr(g->b, top);
    LLVMContextRef context = LLVMGetGlobalContext();
    const char *wish = is_worth_unrolling(g, loop) ? "llvm.loop.unroll.full" : "llvm.loop.unroll.disable";
    LLVMMetadataRef name = LLVMMDStringInContext2(context, wish, strlen(wish));
    LLVMMetadataRef items[] = {LLVMTemporaryMDNode(context, NULL, 0),
                               LLVMMDNodeInContext2(context, &name, 1)};
    LLVMMetadataRef node = LLVMMDNodeInContext2(context, items, HANDLE_COUNT(items));
    LLVMMetadataReplaceAllUsesWith(items[0], node); /* a loop's node starts with itself */
    gen_annotate(jump, "llvm.loop", LLVMMetadataAsValue(context, node));
}
