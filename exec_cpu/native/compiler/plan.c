/* The choices that shape a kernel's code: the size of a group, which registers are recomputed, and whether
 * there is a fast copy. */
#include "exec_cpu/native/compiler/generator.h"

/* A long kernel has work enough to overlap, and compiles sooner in fewer vectors and in one copy. */
enum { SHORT_KERNEL = 24, LONG_KERNEL = 400, VERY_LONG_KERNEL = 1500 };

/* The most machine registers, for each vector, that an innermost loop reads and then assigns, and so carries
 * from trip to trip. */
static unsigned count_carried(const generator *g) {
    uint32_t *read_in = BC_NEW(g->arena, uint32_t, g->code.values.count);
    uint32_t *assigned_in = BC_NEW(g->arena, uint32_t, g->code.values.count);
    unsigned most = 0, carried = 0;
    for (uint32_t i = 0, loop = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (inst->op == BC_LOOP) {
            loop = i + 1;
            carried = 0;
        }
        if (loop && g->partners[loop - 1] == i) {
            if (carried > most) most = carried;
            loop = 0;
        }
        for (unsigned k = 0; k < inst->src_count; k++) read_in[inst->src[k]] = loop;
        for (unsigned k = 0; k < inst->dst_count; k++) {
            bc_ref v = inst->dst[k];
            if (read_in[v] == loop && assigned_in[v] != loop && g->assuming.strides[v].run < g->vector_lanes)
                carried += bc_is_64(bc_scalar_of(&g->code, v)) ? 2 : 1;
            assigned_in[v] = loop;
        }
    }
    return most;
}

static bool needs_whole_warps(const generator *g) {
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK) && inst->op != BC_BARRIER) return true;
    return false;
}

/* A group of two warps hides more latency in a long loop, and has less to do for each byte, but meets more
 * edges.
 */
static unsigned widest_group(const generator *g) {
    const uint32_t *block = g->request->block;
    bool gains = false;
    BC_EACH (const bc_inst, inst, g->code.insts) {
        gains |= inst->op == BC_LOOP && (g->request->collective || !gen_few_trips(g, gen_number_of(g, inst)));
        if (!bc_op_is(inst->op, BC_IS_ACCESS)) continue;
        const cpu_request_value *array = &g->values[inst->src[0]];
        if (array->kind == BC_LOCAL_ARRAY || array->is_sum) return BC_WARP_SIZE;
        gains |= bc_is_storage_only(array->scalar);
    }
    uint32_t lanes = g->request->has_whole_blocks ? block[0] * block[1] * block[2] : g->request->lanes;
    return gains && lanes % CPU_WIDEST_GROUP == 0 && !needs_whole_warps(g) ? CPU_WIDEST_GROUP : BC_WARP_SIZE;
}

/* Whether some index is even in runs of half a vector, as in a block whose rows are so short. */
static bool has_short_runs(const generator *g) {
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (bc_op_is(inst->op, BC_IS_ACCESS) && g->assuming.strides[inst->src[1]].run == g->vector_lanes / 2)
            return true;
    return false;
}

static void choose_group(generator *g) {
    const cpu_target *target = &g->request->target;
    unsigned widest = widest_group(g), lanes = target->vector_lanes;
    if (!needs_whole_warps(g) && gen_find_narrow(g)) lanes *= 2;
    unsigned vectors;
    for (;; lanes /= 2) {
        vectors = widest / lanes < MAX_VECTORS ? widest / lanes : MAX_VECTORS;
        gen_find_shapes(g, lanes, vectors);
        if (lanes == FEWEST_VECTOR_LANES || !has_short_runs(g)) break;
    }
    if (needs_whole_warps(g)) return;
    uint32_t length = g->code.insts.count;
    unsigned most = length > VERY_LONG_KERNEL ? 1 : length > LONG_KERNEL ? 2 : MAX_VECTORS;
    unsigned carried = count_carried(g);
    /* Narrow lanes take more registers, to widen and unpack. */
    unsigned room = g->narrow_types ? target->loop_registers * 3 / 4 : target->loop_registers;
    while (vectors > most || (vectors > 1 && carried * vectors > room)) vectors /= 2;
    if (vectors != g->vector_count) gen_find_shapes(g, lanes, vectors);
}

static void find_states(generator *g) {
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (inst->op == BC_RAND_U32)
            g->registers[inst->src[0]].is_state = g->registers[inst->dst[1]].is_state = true;
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (inst->op == BC_COPY) g->registers[inst->dst[0]].is_state |= g->registers[inst->src[0]].is_state;
}

/* Integers and bools that a few operations make from the thread's ids and the launch's arguments. */
static const bool *find_cheap(const generator *g) {
    enum { MOST_OPERATIONS = 6 };
    uint32_t *costs = BC_NEW(g->arena, uint32_t, g->code.values.count);
    bool *is_cheap = BC_NEW(g->arena, bool, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++)
        if (g->assignments[v] != BC_NEVER_ASSIGNED) costs[v] = MOST_OPERATIONS + 1;
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (!bc_op_is(inst->op, BC_IS_PURE) || inst->dst_count != 1) continue;
        bc_ref v = inst->dst[0];
        bool divides = (inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD) &&
                       !bc_is_constant(&g->code, inst->src[1]);
        uint32_t cost = divides ? MOST_OPERATIONS + 1 : inst->op != BC_LEN;
        for (unsigned k = 0; k < inst->src_count; k++) cost += costs[inst->src[k]];
        kvm_scalar type = bc_scalar_of(&g->code, v);
        if (g->assignments[v] != i || cost > MOST_OPERATIONS || (!gen_is_word(type) && type != KVM_BOOL))
            continue;
        costs[v] = cost;
        is_cheap[v] = true;
    }
    return is_cheap;
}

static void recompute(generator *g, bc_ref v) {
    if (g->assignments[v] == BC_NEVER_ASSIGNED) return;
    g->registers[v].is_recomputed = true;
    const bc_inst *inst = &g->code.insts.at[g->assignments[v]];
    for (unsigned k = 0; k < inst->src_count; k++) recompute(g, inst->src[k]);
}

bool gen_are_all_groups_full(const generator *g) {
    const uint32_t *block = g->request->block;
    return g->request->has_whole_blocks && block[0] * block[1] * block[2] % g->width == 0;
}

/* Whether a kernel is tiny, or short with accesses that masks would slow. */
static bool gains_from_full_groups(const generator *g) {
    enum { INSTS_TO_AN_ACCESS = 16 };
    if (g->code.insts.count > LONG_KERNEL) return false;
    for (uint32_t i = 0, loop_end = 0, accesses = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (inst->op == BC_LOOP && g->general.lanes.diverges[i])
            i = g->partners[i];
        else if (inst->op == BC_LOOP && i >= loop_end)
            loop_end = g->partners[i];
        else if (bc_op_is(inst->op, BC_IS_ACCESS) && !gen_is_uniform(gen_shape_of(g, inst->src[1])) &&
                 (i < loop_end || ++accesses * INSTS_TO_AN_ACCESS >= g->code.insts.count))
            return true;
    }
    return g->code.insts.count <= SHORT_KERNEL;
}

/* Whether the assumptions spare enough gathers to pay for a second copy of a long kernel. */
static bool gains_from_assumptions(const generator *g) {
    enum { INSTS_TO_A_GATHER = 100 };
    if (!g->assuming.assumes || g->code.insts.count > VERY_LONG_KERNEL) return false;
    uint32_t spared = 0;
    BC_EACH (const bc_inst, inst, g->code.insts)
        spared += bc_op_is(inst->op, BC_IS_ACCESS) &&
                  g->assuming.strides[inst->src[1]].run > g->general.strides[inst->src[1]].run;
    return g->code.insts.count <= LONG_KERNEL + spared * INSTS_TO_A_GATHER;
}

static void choose_copies(generator *g) {
    bool is_always_full = gen_are_all_groups_full(g);
    g->copy = &g->general;
    if (gains_from_assumptions(g))
        g->fast = &g->assuming;
    else if (is_always_full || gains_from_full_groups(g))
        g->fast = &g->general;
    g->has_both = g->fast == &g->assuming || (g->fast && !is_always_full);
    if (g->fast) g->copy = g->fast;
}

void gen_plan(generator *g) {
    g->partners = bc_partners(g->arena, &g->code);
    g->assignments = bc_find_assignments(g->arena, &g->code);
    g->uses = bc_count_uses(g->arena, &g->code);
    g->loops = bc_find_loops(g->arena, &g->code);
    g->registers = BC_NEW(g->arena, gen_register, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++)
        g->is_grid |= g->uses[v] && g->values[v].kind == BC_BUILTIN && g->values[v].bits == BC_GID &&
                      g->values[v].component > 1;
    find_states(g);
    const bool *is_cheap = find_cheap(g);
    for (bc_ref v = 0; v < g->code.values.count; v++)
        if (is_cheap[v] && g->values[v].place) recompute(g, v);
    choose_group(g);
    choose_copies(g);
    bool takes_turns = gen_find_turns(g);
    for (bc_ref v = 0; takes_turns && v < g->code.values.count; v++)
        if (is_cheap[v] && g->general.strides[v].run >= g->vector_lanes) recompute(g, v);
    gen_find_phases(g);
}
