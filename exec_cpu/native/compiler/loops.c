/* Loops of a few trips that are known beforehand. They need not poll the stop flag, and written out they turn
 * their indices into constants. */
#include "exec_cpu/native/compiler/generator.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { MOST_TRIPS = 64, MOST_UNROLLED_INSTS = 1200 };

/* The most trips that an innermost loop makes, if they are surely few; else 0. */
static uint32_t few_trips(const generator *g, uint32_t first) {
    const bc_loop_facts *loop = bc_loop_at(&g->loops, first);
    return loop->is_innermost && loop->most_trips <= MOST_TRIPS ? (uint32_t)loop->most_trips : 0;
}

/* Only straight code whose indices are scalars gains much. */
static bool is_worth_unrolling(const generator *g, uint32_t loop) {
    uint32_t trips = few_trips(g, loop), end = g->partners[loop];
    if (!trips || g->lanes.diverges[loop] || g->parked[loop] ||
        trips * (end - loop) * g->vector_count > MOST_UNROLLED_INSTS)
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
