/* Chooses how wide a group is, and finds the values that scalars can stand for: those that are the same in
 * every lane, or that rise evenly, as most indices do. */
#include "exec_cpu/native/compiler/generator.h"

static gen_shape shape_of(const generator *g, bc_stride stride) {
    if (stride.run < VECTOR_LANES) return (gen_shape){GEN_LANES, 0};
    return (gen_shape){stride.run < g->width ? GEN_VECTOR : GEN_GROUP, stride.slope};
}

/* The code sees one group at a time, so what is level in a group is uniform. */
static bc_stride within_group(const generator *g, bc_stride stride) {
    return stride.run >= g->width && !stride.slope ? BC_UNIFORM : stride;
}

static bc_stride builtin_stride(const generator *g, bc_ref v) {
    if (g->values[v].words == BC_NONE) return BC_UNIFORM;
    return within_group(g, bc_measure_stride(g->words + g->values[v].words, g->words + g->request->threads,
                                             g->request->batches_per_block * g->request->lanes,
                                             (uint32_t[]){g->width, VECTOR_LANES, 0}));
}

static bool builtin_varies(const bc_value *builtin, const void *context) {
    const generator *g = context;
    return !gen_is_uniform(shape_of(g, g->strides[builtin - g->code.values.at]));
}

/* Whether a built-in counts the lanes of every group from a multiple of its width. */
static bool is_aligned_ramp(const generator *g, bc_ref v) {
    const cpu_request_value *builtin = &g->values[v];
    if (builtin->kind != BC_BUILTIN || g->strides[v].run < g->width || g->strides[v].slope != 1) return false;
    if (builtin->bits == BC_BID ||
        (builtin->bits == BC_GID && g->request->block[builtin->component - 1] % g->width))
        return false;
    for (uint32_t at = 0; at < g->request->batches_per_block * g->request->lanes; at += g->width)
        if (g->words[builtin->words + at] % g->width) return false;
    return true;
}

/* As in `gid / 32` and `gid % 32`, by which a thread finds its warp and its lane. */
static bool splits_id(const generator *g, const bc_inst *inst, bc_stride *stride) {
    if ((inst->op != BC_SHR && inst->op != BC_AND) || !bc_is_constant(&g->code, inst->src[1]) ||
        !is_aligned_ramp(g, inst->src[0]))
        return false;
    uint32_t bits = (uint32_t)g->values[inst->src[1]].bits, low = bits % g->width;
    *stride = (bc_stride){g->width, inst->op == BC_AND && low};
    return inst->op == BC_SHR ? 1u << bits % 32 >= g->width : low == 0 || low == g->width - 1;
}

static bc_stride stride_of_result(const void *context, const bc_inst *inst, const bc_stride *strides) {
    const generator *g = context;
    bc_stride stride;
    if (bc_op_is(inst->op, BC_IS_PURE))
        return within_group(g, splits_id(g, inst, &stride) ? stride
                                                           : bc_stride_of_result(&g->code, inst, strides));
    switch (inst->op) {
    case BC_LOAD:
        return g->values[inst->src[0]].kind != BC_LOCAL_ARRAY &&
                       gen_is_uniform(shape_of(g, strides[inst->src[1]]))
                   ? BC_UNIFORM
                   : BC_SCATTERED;
    case BC_WARP_MATCH:
    case BC_WARP_SHFL:
    case BC_WARP_SCAN:
    case BC_BLOCK_SCAN: return BC_SCATTERED;
    default: return bc_op_is(inst->op, BC_IS_ATOMIC) ? BC_SCATTERED : BC_UNIFORM;
    }
}

gen_shape gen_result_shape(const generator *g, const bc_inst *inst) {
    return shape_of(g, stride_of_result(g, inst, g->strides));
}

static void find_shapes(generator *g, unsigned width) {
    g->width = width;
    g->vector_count = width / VECTOR_LANES;
    g->strides = BC_NEW(g->arena, bc_stride, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++)
        if (g->assignments[v] == BC_NEVER_ASSIGNED)
            g->strides[v] = g->values[v].kind == BC_BUILTIN ? builtin_stride(g, v) : BC_UNIFORM;
    g->lanes = bc_analyse_lanes(g->arena, &g->code, builtin_varies, g);
    bc_find_strides(&g->code, &g->lanes, g->assignments, stride_of_result, g, g->strides);
    for (bc_ref v = 0; v < g->code.values.count; v++) g->registers[v].shape = shape_of(g, g->strides[v]);
}

/* The most vectors, for each 8 lanes, that an innermost loop reads and then assigns, and so carries from trip
 * to trip. */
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
    /* A long kernel has work enough to overlap, and compiles sooner in fewer vectors. */
    enum { LONG_KERNEL = 400, VERY_LONG_KERNEL = 1500 };
    if (needs_whole_warps(g)) return BC_WARP_SIZE;
    unsigned registers = g->request->has_avx512 ? 32 : 16, carried = count_carried(g);
    uint32_t length = g->code.insts.count;
    unsigned vectors = length > VERY_LONG_KERNEL ? 1 : length > LONG_KERNEL ? 2 : MAX_VECTORS;
    while (vectors > 1 && carried * vectors > registers) vectors /= 2;
    return vectors * VECTOR_LANES;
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
