/* Finds the values that scalars can stand for: those that are the same in every lane, or that rise evenly, as
 * most indices do. */
#include "exec_cpu/native/compiler/generator.h"

typedef struct analysis {
    const generator *g;
    bool may_assume;
} analysis;

gen_shape gen_shape_of_stride(const generator *g, bc_stride stride) {
    if (stride.run < g->vector_lanes) return (gen_shape){GEN_LANES, 0};
    return (gen_shape){stride.run < g->width ? GEN_VECTOR : GEN_GROUP, stride.slope};
}

gen_shape gen_shape_of(const generator *g, bc_ref value) {
    return gen_shape_of_stride(g, g->copy->strides[value]);
}

static bool is_level(const generator *g, bc_stride stride) {
    return stride.run >= g->width && !stride.slope;
}

/* The code sees one group at a time, so what is level in a group is uniform. */
static bc_stride within_group(const generator *g, bc_stride stride) {
    return is_level(g, stride) ? BC_UNIFORM : stride;
}

static bool builtin_varies(const bc_value *builtin, const void *context) {
    const generator *g = context;
    return !is_level(g, g->measured[builtin - g->code.values.at]);
}

static bc_stride certain_stride(const generator *g, const bc_inst *inst, const bc_stride *strides) {
    if (bc_op_is(inst->op, BC_IS_PURE)) {
        bc_stride stride = bc_stride_of_result(&g->code, inst, strides), measured = g->measured[inst->dst[0]];
        return within_group(g, measured.run > stride.run ? measured : stride);
    }
    switch (inst->op) {
    case BC_LOAD:
        return g->values[inst->src[0]].kind != BC_LOCAL_ARRAY && is_level(g, strides[inst->src[1]])
                   ? BC_UNIFORM
                   : BC_SCATTERED;
    case BC_WARP_MATCH:
    case BC_WARP_SHFL:
    case BC_WARP_SCAN:
    case BC_BLOCK_SCAN: return BC_SCATTERED;
    default: return bc_op_is(inst->op, BC_IS_ATOMIC) ? BC_SCATTERED : BC_UNIFORM;
    }
}

/* What the ids alone decide needs no guess. */
static bool needs_assumption(const generator *g, const bc_inst *inst, const bc_stride *strides) {
    return inst->dst_count == 1 && !gen_is_saved(g, inst->dst[0]) && !g->measured[inst->dst[0]].run &&
           gen_assumed_stride(g, inst, strides).run > certain_stride(g, inst, strides).run;
}

static bc_stride stride_of_result(const analysis *a, const bc_inst *inst, const bc_stride *strides) {
    const generator *g = a->g;
    return a->may_assume && needs_assumption(g, inst, strides)
               ? within_group(g, gen_assumed_stride(g, inst, strides))
               : certain_stride(g, inst, strides);
}

/* A group may reach a barrier in either copy, so they hold a saved register alike. */
static bc_stride stride_of_register(const void *context, const bc_inst *inst, const bc_stride *strides) {
    const analysis *a = context;
    for (unsigned k = 0; a->may_assume && k < inst->dst_count; k++)
        if (gen_is_saved(a->g, inst->dst[k])) return a->g->general.strides[inst->dst[k]];
    return stride_of_result(a, inst, strides);
}

gen_shape gen_result_shape(const generator *g, const bc_inst *inst) {
    return gen_shape_of_stride(g, stride_of_result(&(analysis){g, g->copy->assumes}, inst, g->copy->strides));
}

/* The instructions whose results may be the same in all lanes although their operands are not. */
static bc_agreement *guess_agreements(const analysis *a) {
    const generator *g = a->g;
    bc_agreement *agreements = BC_NEW(g->arena, bc_agreement, g->code.insts.count);
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        if (!inst->dst_count) continue;
        bool divides = inst->op == BC_DIV || inst->op == BC_SHR;
        bool compares = inst->op == BC_EQ || inst->op == BC_NE || inst->op == BC_LT || inst->op == BC_LE;
        if (is_level(g, g->measured[inst->dst[0]]) || bc_op_is(inst->op, BC_IS_WARP) ||
            (a->may_assume && (divides || compares) && gen_is_word(bc_scalar_of(&g->code, inst->src[0]))))
            agreements[i] = BC_AGREES;
        for (unsigned k = 0; a->may_assume && k < inst->dst_count; k++)
            if (gen_is_saved(g, inst->dst[k]) && g->general.lanes.varies[inst->dst[k]])
                agreements[i] = BC_DISAGREES;
    }
    return agreements;
}

/* A measured value is read off the first lane of its operands, which may be inactive. So whatever the ids
 * alone decide is assigned in every lane, which cannot harm those that wait. */
static const uint8_t *unmask_measured(const generator *g, const uint8_t *masked_results) {
    uint8_t *masked = BC_NEW(g->arena, uint8_t, g->code.insts.count);
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        if (masked_results[i] && !g->measured[g->code.insts.at[i].dst[0]].run) masked[i] = masked_results[i];
    return masked;
}

/* Where lanes diverge depends on the strides, and those on where lanes diverge. So this starts from the best
 * case, and withdraws each guess that does not bear itself out. */
static gen_copy analyse(const analysis *a) {
    enum { MOST_ROUNDS = 4 };
    const generator *g = a->g;
    bc_agreement *agreements = guess_agreements(a);
    gen_copy copy = {0};
    for (unsigned round = 1, is_settled = false; !is_settled; round++) {
        copy.strides = BC_NEW(g->arena, bc_stride, g->code.values.count);
        for (bc_ref v = 0; v < g->code.values.count; v++)
            if (g->assignments[v] == BC_NEVER_ASSIGNED) copy.strides[v] = within_group(g, g->measured[v]);
        copy.lanes = bc_analyse_lanes(g->arena, &g->code, builtin_varies, g, agreements);
        copy.lanes.masked_results = unmask_measured(g, copy.lanes.masked_results);
        bc_find_strides(&g->code, &copy.lanes, g->assignments, stride_of_register, a, copy.strides);
        is_settled = true;
        for (uint32_t i = 0; i < g->code.insts.count; i++) {
            if (agreements[i] != BC_AGREES ||
                is_level(g, stride_of_result(a, &g->code.insts.at[i], copy.strides)))
                continue;
            agreements[i] = BC_AS_OPERANDS;
            is_settled = false;
        }
        for (uint32_t i = 0; !is_settled && round == MOST_ROUNDS && i < g->code.insts.count; i++)
            if (agreements[i] == BC_AGREES) agreements[i] = BC_AS_OPERANDS;
    }
    return copy;
}

/* A crossing can only widen. An analysis that has given up on something may not allow that. */
static bool can_cross_from(const generator *g, const gen_copy *copy) {
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        gen_shape from = gen_shape_of_stride(g, copy->strides[v]),
                  to = gen_shape_of_stride(g, g->general.strides[v]);
        if (from.form > to.form || (to.form != GEN_LANES && from.slope != to.slope) ||
            (gen_is_saved(g, v) && from.form != to.form))
            return false;
    }
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        if (copy->lanes.diverges[i] && !g->general.lanes.diverges[i]) return false;
    return true;
}

void gen_find_shapes(generator *g, unsigned vector_lanes, unsigned vector_count) {
    g->vector_lanes = vector_lanes;
    g->vector_count = vector_count;
    g->width = vector_lanes * vector_count;
    gen_measure_ids(g);
    g->general = analyse(&(analysis){g, false});
    g->assuming = analyse(&(analysis){g, true});
    bool *assumes = BC_NEW(g->arena, bool, g->code.insts.count), any = false;
    for (uint32_t i = 0; i < g->code.insts.count; i++)
        any |= assumes[i] = needs_assumption(g, &g->code.insts.at[i], g->assuming.strides);
    if (any && can_cross_from(g, &g->assuming))
        g->assuming.assumes = assumes;
    else
        g->assuming = g->general;
}
