/* Loops in which groups take turns. Where a block strides through an array together, a group that ran all
 * of its trips would touch a little of many pages. A few trips of each group in turn stay within a few.
 *
 * A group gives way only while all of its lanes are active, so it has no masks to keep. */
#include "exec_cpu/native/compiler/generator.h"

#include <stdlib.h>

enum {
    FAR = 4 * BC_WARP_SIZE, /* elements from one trip to the next */
    LONGEST_LOOP = 40,      /* a longer one is not waiting for memory */
    MOST_PARKED_BYTES = 32 << 10,
    MOST_LOOPS_TRIED = 16
};

static uint32_t at_most_far(uint64_t x) {
    return x < FAR ? (uint32_t)x : FAR;
}

/* What the launch decides counts as far. */
static uint32_t size_of(const generator *g, bc_ref v) {
    return bc_is_constant(&g->code, v) ? at_most_far((uint64_t)llabs((int32_t)g->values[v].bits)) : FAR;
}

static uint32_t stride_of_result(const generator *g, const bc_inst *inst, const uint32_t *strides) {
    bc_ref x = inst->src[0], y = inst->src[inst->src_count - 1];
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_TO:
    case BC_ADD:
    case BC_SUB: return strides[x] > strides[y] ? strides[x] : strides[y];
    case BC_MUL: return at_most_far(strides[x] * size_of(g, y) + strides[y] * size_of(g, x));
    case BC_SHL: return at_most_far((uint64_t)strides[x] << size_of(g, y) % 32);
    default: return 0;
    }
}

static bool strides_far(const generator *g, const bc_loop_facts *loop) {
    const bc_inst *first = &g->code.insts.at[loop->first + 1], *end = &g->code.insts.at[loop->last];
    if (!loop->is_innermost || gen_holds_barrier(g, loop->first)) return false;
    uint32_t *strides = BC_NEW(g->arena, uint32_t, g->code.values.count);
    BC_EACH (const bc_induction, induction, loop->inductions)
        if (induction->op == BC_ADD || induction->op == BC_SUB || bc_is_step(induction->op))
            strides[induction->variable] = size_of(g, induction->step);
    for (const bc_inst *inst = first; inst < end; inst++) {
        if (bc_op_is(inst->op, BC_IS_PURE) && inst->src_count && !strides[inst->dst[0]])
            strides[inst->dst[0]] = stride_of_result(g, inst, strides);
        if ((inst->op != BC_LOAD && inst->op != BC_STORE) || !bc_is_register(&g->code, inst->src[0]))
            continue;
        gen_shape shape = gen_shape_of(g, inst->src[1]);
        if (strides[inst->src[1]] == FAR && shape.form != GEN_VECTOR && !gen_is_uniform(shape)) return true;
    }
    return false;
}

/* The registers that are assigned before a loop and read from there on. */
static bool *find_live(const generator *g, uint32_t loop) {
    bool *assigned = BC_NEW(g->arena, bool, g->code.values.count);
    bool *live = BC_NEW(g->arena, bool, g->code.values.count);
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        for (unsigned k = 0; i < loop && k < inst->dst_count; k++) assigned[inst->dst[k]] = true;
        for (unsigned k = 0; i > loop && k < inst->src_count; k++)
            live[inst->src[k]] = assigned[inst->src[k]];
    }
    return live;
}

static uint32_t parked_bytes(const generator *g, const bool *live) {
    uint32_t bytes = 0;
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        unsigned lanes = gen_shape_of(g, v).form == GEN_LANES ? 1 : g->vector_lanes;
        if (live[v]) bytes += g->request->lanes / lanes * (bc_is_64(g->values[v].scalar) ? 8 : 4);
    }
    return bytes;
}

bool gen_find_turns(generator *g) {
    g->parked = BC_NEW(g->arena, const bool *, g->code.insts.count);
    if (g->request->lanes <= g->width || (g->request->block[0] <= g->width && g->request->block[1] > 1))
        return false;
    for (bc_ref v = 0; v < g->code.values.count; v++)
        if (gen_is_on_stack(g, v)) return false;
    bool takes_turns = false;
    for (uint32_t i = 0, tried = 0, room = MOST_PARKED_BYTES; i < g->code.insts.count; i++) {
        if (g->code.insts.at[i].op != BC_LOOP) continue;
        if (g->partners[i] - i <= LONGEST_LOOP && tried++ < MOST_LOOPS_TRIED &&
            strides_far(g, bc_loop_at(&g->loops, i))) {
            const bool *live = find_live(g, i);
            uint32_t bytes = parked_bytes(g, live);
            if (bytes <= room) {
                g->parked[i] = live;
                takes_turns = true;
                room -= bytes;
            }
        }
        i = g->partners[i];
    }
    return takes_turns;
}

ir gen_new_for_each_group(generator *g, LLVMTypeRef type) {
    return gen_new_variable(g, LLVMArrayType2(type, g->request->lanes / g->width));
}

ir gen_of_group(generator *g, ir variable) {
    return gen_offset(g, LLVMGetElementType(LLVMGetAllocatedType(variable)), variable,
                      gen_op_int(g, LLVMUDiv, gen_get(g, g->group), g->width));
}

/* A register that has a place in the frame is safe there, unless this loop has taken it out. */
static void move_registers(generator *g, uint32_t loop, bool parks) {
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        gen_register *r = &g->registers[v];
        const ir *variables = g->copy->variables[v].at;
        if (!g->parked[loop][v] || (g->values[v].place && !r->is_copied)) continue;
        for (unsigned p = 0; p < MAX_VECTORS && variables[p]; p++) {
            LLVMTypeRef type = LLVMGetAllocatedType(variables[p]);
            if (!r->parking.at[p]) r->parking.at[p] = gen_new_for_each_group(g, type);
            ir place = gen_of_group(g, r->parking.at[p]);
            gen_store(g, gen_load(g, type, parks ? variables[p] : place), parks ? place : variables[p]);
        }
    }
}

void gen_give_way(generator *g, uint32_t loop, ir_block top) {
    ir trips = gen_op_int(g, LLVMAdd, gen_get(g, g->trips), 1);
    gen_store(g, trips, g->trips);
    gen_unless(g, gen_compare(g, LLVMIntUGE, trips, gen_u32(TRIPS_A_TURN)), top, GEN_EVEN);
    if (!g->is_full) gen_unless(g, gen_all(g, gen_active(g)), top, GEN_EVEN);
    move_registers(g, loop, true);
    gen_store(g, gen_u32(loop + 1), gen_of_group(g, g->next_turns));
    gen_store(g, gen_constant(KVM_BOOL, true), g->has_turns_left);
    LLVMBuildBr(g->b, gen_phase_at(g, loop)->next_group);
    gen_resume(g, gen_phase_at(g, loop), loop + 1);
    move_registers(g, loop, false);
}
