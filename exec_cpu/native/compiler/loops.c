/* Loops of a few trips that are known beforehand. They need not poll the stop flag, and written out they turn
 * their indices into constants. */
#include "exec_cpu/native/compiler/generator.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

enum { MOST_TRIPS = 64, MOST_UNROLLED_INSTS = 1200 };

/* Counts those of the loops inside it too. */
static uint64_t count_trips(const generator *g, uint32_t first) {
    const bc_loop_facts *loop = bc_loop_at(&g->loops, first);
    uint64_t inside = 0;
    for (uint32_t i = first + 1; i < loop->last && inside <= MOST_TRIPS; i++) {
        if (g->code.insts.at[i].op != BC_LOOP) continue;
        inside += count_trips(g, i);
        i = g->partners[i];
    }
    return loop->most_trips > MOST_TRIPS ? MOST_TRIPS + 1 : loop->most_trips * (inside ? inside : 1);
}

uint32_t gen_few_trips(const generator *g, uint32_t loop) {
    uint64_t trips = count_trips(g, loop);
    return trips <= MOST_TRIPS ? (uint32_t)trips : 0;
}

/* About how many instructions this one becomes; or 0 if it gains nothing from being written out. */
static unsigned weight_of(const generator *g, const bc_inst *inst) {
    switch (inst->op) {
    case BC_LOAD:
    case BC_STORE: {
        gen_shape index = gen_shape_of(g, inst->src[1]);
        return index.form == GEN_LANES ? 0 : index.slope > 1 ? g->width : g->vector_count;
    }
    case BC_IF:
    case BC_LOOP: return !g->copy->lanes.diverges[gen_number_of(g, inst)];
    case BC_CHECK_INDEX:
    case BC_CHECK_DIVISOR: return g->is_full || gen_is_uniform(gen_shape_of(g, inst->src[0]));
    case BC_ELSE:
    case BC_END:
    case BC_BREAK: return 1;
    default:
        return bc_op_is(inst->op, BC_IS_PURE) ? gen_count_held(g, gen_shape_of(g, inst->dst[0]).form) : 0;
    }
}

/* A general copy that only crossings lead to is seldom run. */
static bool is_worth_unrolling(const generator *g, uint32_t loop) {
    if (g->parked[loop] || (g->is_second_copy && gen_are_all_groups_full(g))) return false;
    uint64_t size = 0;
    for (uint32_t i = loop; i < g->partners[loop]; i++) {
        unsigned weight = weight_of(g, &g->code.insts.at[i]);
        if (!weight) return false;
        size += weight;
    }
    size *= gen_few_trips(g, loop);
    return size && size <= MOST_UNROLLED_INSTS;
}

void gen_poll(generator *g) {
    ir stop = LLVMBuildLoad2(g->b, LLVMInt32Type(), g->stop, "");
    LLVMSetVolatile(stop, true);
    gen_unless(g, gen_compare_int(g, LLVMIntEQ, stop, 0), g->stopped, GEN_RARELY);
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
