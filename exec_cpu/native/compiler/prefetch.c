/* Asks for memory before the code needs it. The processor's own prefetching does not follow threads that
 * stride through an array together or a block's tiles, and does not run far enough ahead of several plain
 * streams.
 *
 * How far an index moves in a trip, or from one batch to the next, is its **rate**, which is found as a
 * derivative is. A wrong guess only wastes time. */
#include "exec_cpu/native/compiler/generator.h"

enum { LINE_BYTES = 64, TILES_AHEAD = 2, MOST_INSTS_FOLLOWED = 40, MOST_TRIPS_WITHIN_A_TILE = 16 };
enum { MOST_STREAMS = 27 }; /* of a loop in which each trip reads on in a plane of its own, as in a lattice */

typedef struct rater {
    generator *g;
    const bc_loop_facts *loop; /* or NULL, for the batches along x */
    unsigned budget;
} rater;

/* These take and give NULL for zero. */

static ir combine(generator *g, LLVMOpcode op, ir a, ir b) {
    return b ? gen_op(g, op, a ? a : gen_u32(0), b) : a;
}

static ir scalar_of(generator *g, bc_ref v) {
    bool is_scalar = gen_is_word(bc_scalar_of(&g->code, v)) && gen_shape_of(g, v).form != GEN_LANES;
    return is_scalar ? gen_read(g, v).at[0] : NULL;
}

static ir scale(generator *g, bc_op op, ir rate, bc_ref by) {
    ir factor = rate ? scalar_of(g, by) : NULL;
    return factor ? gen_operate(g, op, KVM_U32, KVM_U32, rate, factor, NULL) : NULL;
}

/* Whether a remainder is likely to be a periodic grid's, which leaves most indices as they are. */
static bool wraps_at_edge(const rater *r, bc_ref period) {
    const generator *g = r->g;
    return !r->loop && !g->request->collective &&
           (!bc_is_constant(&g->code, period) || g->values[period].bits > BC_WARP_SIZE);
}

static ir rate_of(rater *r, bc_ref v);

static ir rate_of_result(rater *r, const bc_inst *inst) {
    generator *g = r->g;
    if (!bc_op_is(inst->op, BC_IS_PURE) || !r->budget) return NULL;
    r->budget--;
    bc_ref x = inst->src[inst->op == BC_SELECT], y = inst->src[inst->src_count - 1];
    ir of_x = rate_of(r, x), of_y = y == x ? of_x : rate_of(r, y);
    switch (inst->op) {
    case BC_ADD: return combine(g, LLVMAdd, of_x, of_y);
    case BC_SUB: return combine(g, LLVMSub, of_x, of_y);
    case BC_MUL: return combine(g, LLVMAdd, scale(g, BC_MUL, of_x, y), scale(g, BC_MUL, of_y, x));
    case BC_SHL:
    case BC_SHR: return scale(g, inst->op, of_x, y);
    case BC_AND:
    case BC_REM:
    case BC_MOD: return wraps_at_edge(r, y) ? of_x : NULL;
    case BC_COPY:
    case BC_BITS:
    case BC_MIN:
    case BC_MAX:
    case BC_SELECT: return of_x ? of_x : of_y;
    default: return NULL;
    }
}

static ir rate_of_variable(rater *r, bc_ref v) {
    BC_EACH (const bc_loop_facts, loop, r->g->loops.all) {
        if (loop->first > r->g->at || loop->last < r->g->at) continue;
        BC_EACH (const bc_induction, induction, loop->inductions) {
            if (induction->variable != v) continue;
            if (loop != r->loop)
                return induction->initial == BC_NONE
                           ? NULL
                           : rate_of_result(r, &r->g->code.insts.at[induction->initial]);
            bool rises = induction->op == BC_ADD || induction->op == BC_STEP_UP;
            bool falls = induction->op == BC_SUB || induction->op == BC_STEP_DOWN;
            return rises || falls
                       ? combine(r->g, rises ? LLVMAdd : LLVMSub, NULL, scalar_of(r->g, induction->step))
                       : NULL;
        }
    }
    return NULL;
}

static ir rate_of(rater *r, bc_ref v) {
    const generator *g = r->g;
    const cpu_request_value *value = &g->values[v];
    if (g->assignments[v] == BC_ASSIGNED_OFTEN) return rate_of_variable(r, v);
    if (g->assignments[v] != BC_NEVER_ASSIGNED)
        return rate_of_result(r, &g->code.insts.at[g->assignments[v]]);
    if (r->loop || value->kind != BC_BUILTIN || value->component != 1) return NULL;
    /* Rows so long are likely to be the whole of the array's, and then follow each other. */
    bool is_flat = !g->request->collective && g->request->block[0] >= CPU_WIDEST_GROUP;
    if (value->bits == BC_GID)
        return gen_u32(is_flat ? g->request->lanes : g->request->blocks * g->request->block[0]);
    return value->bits == BC_BID ? gen_u32(g->request->blocks) : NULL;
}

void gen_prefetch_line(generator *g, ir address) {
    enum { FOR_READING = 0, INTO_ALL_CACHES = 3, DATA = 1 };
    ir arguments[] = {address, gen_u32(FOR_READING), gen_u32(INTO_ALL_CACHES), gen_u32(DATA)};
    gen_intrinsic(g, "llvm.prefetch", arguments, HANDLE_COUNT(arguments));
}

/* Where a block's trips follow each other in memory, this covers its next turn in order. */
static ir distance_in_order(generator *g) {
    uint32_t row = g->request->block[0];
    ir forth = gen_op_int(g, LLVMMul, gen_op_int(g, LLVMURem, gen_get(g, g->group), row), TRIPS_A_TURN - 1);
    ir back = gen_op_int(g, LLVMMul, gen_get(g, g->trips), row - g->width);
    return gen_op(g, LLVMSub, gen_op_int(g, LLVMAdd, forth, (uint64_t)TRIPS_A_TURN * row), back);
}

static bool is_within_group(const generator *g, ir rate) {
    return LLVMIsAConstantInt(rate) && LLVMConstIntGetZExtValue(rate) <= g->width;
}

static ir distance_in_loop(generator *g, const gen_access *a, ir rate) {
    if (is_within_group(g, rate) || a->index.shape.form != GEN_GROUP) return NULL;
    ir ahead = gen_op_int(g, LLVMMul, rate, TRIPS_A_TURN);
    if (!g->is_in_turns) return ahead;
    return gen_choose(g, gen_compare_int(g, LLVMIntEQ, rate, g->request->block[0]), distance_in_order(g),
                      ahead);
}

static bool spans_rows(const generator *g) {
    return g->request->block[1] > 1 && g->request->lanes > g->request->block[0];
}

static uint32_t scramble(uint32_t number) {
    return number * (number + 7) * 2654435761u;
}

static const bc_inst *definition_of(const generator *g, bc_ref v) {
    return g->assignments[v] < BC_ASSIGNED_OFTEN ? &g->code.insts.at[g->assignments[v]] : NULL;
}

/* Whether a value is made from `gid.y` by a few sums and products. */
static bool follows_row(const generator *g, bc_ref v, unsigned depth) {
    const cpu_request_value *value = &g->values[v];
    if (value->kind == BC_BUILTIN) return value->bits == BC_GID && value->component == 2;
    const bc_inst *inst = definition_of(g, v);
    if (!inst || !depth || (inst->op != BC_ADD && inst->op != BC_SUB && inst->op != BC_MUL)) return false;
    return follows_row(g, inst->src[0], depth - 1) || follows_row(g, inst->src[1], depth - 1);
}

/* The same number for values that are worked out alike. */
static uint32_t number_of(const generator *g, bc_ref v, unsigned depth) {
    if (bc_is_constant(&g->code, v)) return scramble((uint32_t)g->values[v].bits);
    const bc_inst *inst = definition_of(g, v);
    if (!inst || !depth || !bc_op_is(inst->op, BC_IS_PURE)) return scramble(~v);
    uint32_t number = inst->op;
    for (unsigned k = 0; k < inst->src_count; k++)
        number = scramble(number) + number_of(g, inst->src[k], depth - 1);
    return number;
}

/* The same number for indices that differ by a few elements, as a stencil's left and right neighbours do; and
 * by a few rows, if the batch has several and so asks for them anyway. */
static uint32_t stream_of(const generator *g, bc_ref v, unsigned depth) {
    if (bc_is_constant(&g->code, v))
        return scramble((uint32_t)(g->values[v].bits + LINE_BYTES / 2) / LINE_BYTES);
    const bc_inst *inst = definition_of(g, v);
    bool moves = gen_shape_of(g, v).slope;
    if (!inst || !depth || !(moves || (spans_rows(g) && follows_row(g, v, depth))))
        return number_of(g, v, depth);
    uint32_t stream = 0;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (inst->op == BC_ADD || inst->op == BC_SUB || !moves || gen_shape_of(g, inst->src[k]).slope)
            stream = inst->op == BC_SELECT ? stream_of(g, inst->src[k], depth - 1)
                                           : stream + stream_of(g, inst->src[k], depth - 1);
    return stream;
}

static bool starts_stream(generator *g, const gen_access *a) {
    enum { DEEPEST = 8 };
    uint32_t key[] = {g->is_second_copy, a->inst->src[0], stream_of(g, a->inst->src[1], DEEPEST)};
    uint32_t *is_known = bc_map_slot(g->arena, &g->streams, key, sizeof key);
    return !(*is_known)++;
}

/* In elements, by the innermost thing that moves the index many times. */
static ir find_distance(generator *g, const gen_access *a) {
    bool has_tiles = g->request->collective;
    for (uint32_t k = g->loops.all.count; k--;) {
        const bc_loop_facts *loop = &g->loops.all.at[k];
        ir rate = loop->first < g->at && g->at < loop->last
                      ? rate_of(&(rater){g, loop, MOST_INSTS_FOLLOWED}, a->inst->src[1])
                      : NULL;
        if (!rate) continue;
        if (loop->most_trips > (has_tiles ? MOST_TRIPS_WITHIN_A_TILE : MOST_STREAMS))
            return gen_holds_barrier(g, loop->first) ? gen_op_int(g, LLVMMul, rate, TILES_AHEAD)
                                                     : distance_in_loop(g, a, rate);
        /* Each tap of a filter would ask for the same lines again. */
        if (!has_tiles && is_within_group(g, rate)) return NULL;
    }
    if (!has_tiles && !starts_stream(g, a)) return NULL;
    ir rate = rate_of(&(rater){g, NULL, MOST_INSTS_FOLLOWED}, a->inst->src[1]);
    return rate ? gen_op_int(g, LLVMMul, rate, TILES_AHEAD) : NULL;
}

void gen_prefetch(generator *g, const gen_access *a) {
    ir distance = a->kind == BC_REGISTER && gen_is_word(a->index.type) ? find_distance(g, a) : NULL;
    if (!distance) return;
    unsigned bytes = gen_run_of(g, a->index.shape.form) * a->stride * bc_scalar_size(a->stored);
    for (unsigned p = 0; p < gen_count_held(g, a->index.shape.form); p++) {
        ir address =
            gen_offset(g, LLVMArrayType2(a->scalar, a->stride), gen_address(g, a, a->index.at[p]), distance);
        for (unsigned at = 0; at < bytes; at += LINE_BYTES)
            gen_prefetch_line(g, gen_offset(g, LLVMInt8Type(), address, gen_u32(at)));
    }
}

void gen_prefetch_gather(generator *g, const gen_access *a) {
    bool fills_tile = g->request->collective && a->kind == BC_REGISTER && gen_is_word(a->index.type);
    ir distance = fills_tile && a->index.shape.form == GEN_LANES ? find_distance(g, a) : NULL;
    for (unsigned lane = 0; distance && lane < g->width; lane += FEWEST_VECTOR_LANES) {
        ir index = gen_lane(g, a->index.at[lane / g->vector_lanes], lane % g->vector_lanes);
        gen_prefetch_line(g, gen_address(g, a, gen_op(g, LLVMAdd, index, distance)));
    }
}
