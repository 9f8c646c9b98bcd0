/* Chooses how wide a group is, and finds the values that scalars can stand for: those that are the same in
 * every lane, or that rise evenly, as most indices do. */
#include "exec_cpu/native/compiler/generator.h"

static const gen_shape any_lanes = {GEN_LANES, 0}, uniform = {GEN_GROUP, 0};

bool gen_holds_thread(const generator *g, uint32_t lane) {
    return g->words[g->request->threads + lane / BC_WARP_SIZE] >> lane % BC_WARP_SIZE & 1;
}

static bool has_slope(const generator *g, const uint32_t *offsets, unsigned run, uint32_t slope) {
    for (uint32_t at = 0; at < g->request->parts * g->request->lanes; at++)
        if (gen_holds_thread(g, at) && offsets[at] != offsets[at - at % run] + slope * (at % run))
            return false;
    return true;
}

static gen_shape builtin_shape(const generator *g, bc_ref v) {
    if (g->values[v].words == BC_NONE) return uniform;
    for (gen_form form = GEN_GROUP; form < GEN_LANES; form++)
        for (uint32_t slope = 0; slope <= 1; slope++)
            if (has_slope(g, g->words + g->values[v].words, form == GEN_GROUP ? g->width : PART_LANES, slope))
                return (gen_shape){form, slope};
    return any_lanes;
}

static bool builtin_varies(const bc_value *builtin, const void *context) {
    const generator *g = context;
    return !gen_is_uniform(g->registers[builtin - g->code.values.at].shape);
}

static bool is_int32(kvm_scalar type) {
    return type == KVM_I32 || type == KVM_U32;
}

/* Of an operation on 32-bit integers, some of which rise. */
static bool find_slope(const generator *g, const bc_inst *inst, uint32_t *slope) {
    bc_ref x = inst->src[0], y = inst->src[inst->src_count - 1];
    uint32_t a = g->registers[x].shape.slope, b = g->registers[y].shape.slope;
    uint32_t x_bits = (uint32_t)g->values[x].bits, y_bits = (uint32_t)g->values[y].bits;
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_TO: *slope = a; return true;
    case BC_ADD: *slope = a + b; return true;
    case BC_SUB: *slope = a - b; return true;
    case BC_SHL: *slope = a << y_bits % 32; return bc_is_constant(&g->code, y);
    case BC_MUL: *slope = a ? a * y_bits : b * x_bits; return bc_is_constant(&g->code, a ? y : x);
    default: return false;
    }
}

/* Whether a built-in counts the lanes of every group from a multiple of its width. */
static bool is_aligned_ramp(const generator *g, bc_ref v) {
    const cpu_request_value *builtin = &g->values[v];
    gen_shape shape = g->registers[v].shape;
    if (builtin->kind != BC_BUILTIN || shape.form != GEN_GROUP || shape.slope != 1) return false;
    if (builtin->bits == BC_BID ||
        (builtin->bits == BC_GID && g->request->block[builtin->part - 1] % g->width))
        return false;
    for (uint32_t at = 0; at < g->request->parts * g->request->lanes; at += g->width)
        if (g->words[builtin->words + at] % g->width) return false;
    return true;
}

/* As in `gid / 32` and `gid % 32`, by which a thread finds its warp and its lane. */
static bool splits_id(const generator *g, const bc_inst *inst, gen_shape *shape) {
    if ((inst->op != BC_SHR && inst->op != BC_AND) || !bc_is_constant(&g->code, inst->src[1]) ||
        !is_aligned_ramp(g, inst->src[0]))
        return false;
    uint32_t bits = (uint32_t)g->values[inst->src[1]].bits, low = bits % g->width;
    *shape = (gen_shape){GEN_GROUP, inst->op == BC_AND && low};
    return inst->op == BC_SHR ? 1u << bits % 32 >= g->width : low == 0 || low == g->width - 1;
}

static gen_shape pure_shape(const generator *g, const bc_inst *inst) {
    gen_shape of_id;
    if (splits_id(g, inst, &of_id)) return of_id;
    gen_shape shape = uniform;
    bool rises = false;
    for (unsigned k = 0; k < inst->src_count; k++) {
        gen_shape operand = g->registers[inst->src[k]].shape;
        if (operand.form > shape.form) shape.form = operand.form;
        rises |= operand.slope != 0;
    }
    if (shape.form == GEN_GROUP && !rises) return shape;
    if (shape.form == GEN_LANES || !is_int32(bc_scalar_of(&g->code, inst->dst[0])) || inst->dst_count > 1)
        return any_lanes;
    return !rises || find_slope(g, inst, &shape.slope) ? shape : any_lanes;
}

gen_shape gen_result_shape(const generator *g, const bc_inst *inst) {
    if (bc_op_is(inst->op, BC_IS_PURE)) return pure_shape(g, inst);
    switch (inst->op) {
    case BC_LOAD:
        return g->values[inst->src[0]].kind != BC_LOCAL_ARRAY &&
                       gen_is_uniform(g->registers[inst->src[1]].shape)
                   ? uniform
                   : any_lanes;
    case BC_WARP_MATCH:
    case BC_WARP_SHFL:
    case BC_WARP_SCAN:
    case BC_BLOCK_SCAN: return any_lanes;
    default: return bc_op_is(inst->op, BC_IS_ATOMIC) ? any_lanes : uniform;
    }
}

/* Returns whether the shape changed. */
static bool merge(gen_shape *shape, gen_shape other) {
    gen_shape before = *shape;
    if (before.form != GEN_UNSET && before.slope != other.slope)
        *shape = any_lanes;
    else if (other.form > before.form)
        *shape = other;
    return shape->form != before.form;
}

static void find_shapes(generator *g, unsigned width) {
    g->width = width;
    g->parts = width / PART_LANES;
    for (bc_ref v = 0; v < g->code.values.count; v++)
        g->registers[v].shape = g->values[v].kind == BC_BUILTIN          ? builtin_shape(g, v)
                                : g->assignments[v] == BC_NEVER_ASSIGNED ? uniform
                                                                         : (gen_shape){GEN_UNSET, 0};
    g->lanes = bc_analyse_lanes(g->arena, &g->code, builtin_varies, g);
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 0; i < g->code.insts.count; i++) {
            const bc_inst *inst = &g->code.insts.at[i];
            for (unsigned k = 0; k < inst->dst_count; k++)
                changed |= merge(&g->registers[inst->dst[k]].shape,
                                 g->lanes.masked_results[i] >> k & 1 ? any_lanes : gen_result_shape(g, inst));
        }
    }
}

/* The most vectors a part that an innermost loop reads and then assigns, and so carries from trip to trip. */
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
            if (read_in[v] == loop && assigned_in[v] != loop && g->registers[v].shape.form == GEN_LANES)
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

static unsigned choose_width(const generator *g) {
    /* A long kernel has work enough to overlap, and compiles sooner in fewer parts. */
    enum { LONG_KERNEL = 400, VERY_LONG_KERNEL = 1500 };
    if (needs_whole_warps(g)) return BC_WARP_SIZE;
    unsigned registers = g->request->has_avx512 ? 32 : 16, carried = count_carried(g);
    uint32_t length = g->code.insts.count;
    unsigned parts = length > VERY_LONG_KERNEL ? 1 : length > LONG_KERNEL ? 2 : MAX_PARTS;
    while (parts > 1 && carried * parts > registers) parts /= 2;
    return parts * PART_LANES;
}

static void find_split(generator *g) {
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (inst->op == BC_RAND_U32)
            g->registers[inst->src[0]].is_split = g->registers[inst->dst[1]].is_split = true;
    BC_EACH (const bc_inst, inst, g->code.insts)
        if (inst->op == BC_COPY) g->registers[inst->dst[0]].is_split |= g->registers[inst->src[0]].is_split;
    for (bc_ref v = 0; v < g->code.values.count; v++)
        g->registers[v].is_split &= g->registers[v].shape.form == GEN_LANES;
}

/* Scalars that a few operations make from the thread's ids and the launch's arguments. */
static void find_recomputed(generator *g) {
    enum { MOST_OPERATIONS = 6 };
    uint32_t *costs = BC_NEW(g->arena, uint32_t, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++)
        if (g->assignments[v] != BC_NEVER_ASSIGNED) costs[v] = MOST_OPERATIONS + 1;
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (!bc_op_is(inst->op, BC_IS_PURE) || inst->dst_count != 1) continue;
        bc_ref v = inst->dst[0];
        bool divides = inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD;
        uint32_t cost = divides ? MOST_OPERATIONS + 1 : inst->op != BC_LEN;
        for (unsigned k = 0; k < inst->src_count; k++) cost += costs[inst->src[k]];
        if (g->assignments[v] != i || g->registers[v].shape.form == GEN_LANES || cost > MOST_OPERATIONS)
            continue;
        costs[v] = cost;
        g->registers[v].is_recomputed = true;
    }
}

void gen_analyse(generator *g) {
    g->partners = bc_partners(g->arena, &g->code);
    g->assignments = bc_find_assignments(g->arena, &g->code);
    g->loops = bc_find_loops(g->arena, &g->code);
    g->registers = BC_NEW(g->arena, gen_register, g->code.values.count);
    find_shapes(g, BC_WARP_SIZE);
    unsigned width = choose_width(g);
    if (width != g->width) find_shapes(g, width);
    find_split(g);
    gen_find_turns(g);
    if (g->request->collective || g->takes_turns) find_recomputed(g);
}
