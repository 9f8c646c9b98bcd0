/* Finds the barriers that must order buffers as well as shared memory. That costs a GPU its caches: NVK waits
 * for the whole device, and RADV's loads go round them.
 *
 * A barrier orders buffers if a thread can write an argument on one side of it, and touch a written argument
 * on the other. Two arguments may be the same memory. In a loop, both sides are the whole loop. The passes'
 * own arrays do not count: no thread reads what another has plainly stored there. */
#include "exec_vulkan/spirv/translator.h"

/* The first and the last of some instructions; BC_NONE and 0 if there are none. */
typedef struct extent {
    uint32_t first, last;
} extent;

static void include(extent *e, uint32_t at) {
    if (e->first == BC_NONE) e->first = at;
    e->last = at;
}

static bool touches_written_argument(const vks_translator *t, const bc_inst *inst) {
    if (!bc_op_is(inst->op, BC_IS_ACCESS)) return false;
    const vks_value *array = &t->values[inst->src[0]];
    return array->input && array->input->kind == BC_GPU_ARRAY &&
           bc_type_of(t->code, inst->src[0]).access != KVM_IN;
}

const bool *vks_find_buffer_barriers(vks_translator *t) {
    const bc_code *code = t->code;
    bool *orders = BC_NEW(t->w.arena, bool, code->insts.count);
    if (!t->synchronises) return orders;
    extent accesses = {BC_NONE, 0}, writes = accesses, around = {0, 0};
    for (uint32_t at = 0; at < code->insts.count; at++) {
        if (!touches_written_argument(t, &code->insts.at[at])) continue;
        include(&accesses, at);
        if (bc_access_value_count(code->insts.at[at].op)) include(&writes, at);
    }
    /* With a fence, a barrier may pass on to other blocks what this one has seen. */
    bool has_fence = bc_contains(code, BC_FENCE);
    const uint32_t *partners = bc_partners(t->w.arena, code);
    for (uint32_t at = 0; at < code->insts.count; at++) {
        bc_op op = code->insts.at[at].op;
        if (at >= around.last) around = (extent){at, op == BC_LOOP ? partners[at] : at};
        if (op != BC_BARRIER && op != BC_WARP_SYNC && op != BC_FENCE) continue;
        orders[at] = has_fence || (writes.first < around.last && accesses.last > around.first) ||
                     (accesses.first < around.last && writes.last > around.first);
        t->synchronises_buffers |= orders[at];
    }
    return orders;
}
