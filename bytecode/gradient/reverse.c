/* Running a region backward. It first runs forward, as far as the derivatives need its values. Then each
 * node, from the last to the first, adds to the adjoints of its operands. An `if` does the same for the arm
 * that was taken, so the values within it are computed only there:
 *
 *     if c                       if c
 *         t = sin x                  t = sin x
 *         y = t * t      =>          d_t = d_y * t + d_y * t
 *     end                            d_x += d_t * cos x
 *                                end
 */
#include "bytecode/gradient/turns.h"

void ad_slice_for_reverse(ad_tree *tree, const ad_region *region, ad_slicing slicing) {
    ad_begin_slice(tree);
    ad_need_for_reverse(tree, region);
    ad_close_slice(tree, region, slicing);
    uint32_t wider = tree->slice;
    ad_begin_slice(tree);
    AD_EACH_WITHIN (node, tree, region)
        if (node->slice == wider && node->region == region && !node->construct) ad_need(tree, node);
    ad_need_log(tree, region);
    ad_close_slice(tree, region, slicing);
}

/* ---- Funcs that have an adjoint ---- */

/* A scalar, an array, or a vector of the components at `parts`. */
static bc_ref pack(ad_stage *s, kvm_type type, const bc_ref *parts) {
    if (!bc_component_count(type)) return *parts;
    bc_ref vector = bc_add_register(s->b.code, type, NULL);
    bc_emit_copy(&s->b, &(bc_inst){.op = BC_VEC,
                                   .dst_count = 1,
                                   .src_count = type.components,
                                   .dst = &vector,
                                   .src = (bc_ref *)parts});
    return vector;
}

static unsigned count_scalars(kvm_type type) {
    return type.rank ? 1 : type.components;
}

static void call_adjoint(ad_stage *s, const ad_node *call, uint32_t number, const bc_ref *scalars) {
    const bc_function *adjoint = &s->tree->module->functions.at[number];
    bc_ref src[BC_MAX_OPERANDS], dst[BC_MAX_OPERANDS];
    for (uint32_t p = 0; p < adjoint->params.count; p++) {
        src[p] = pack(s, adjoint->params.at[p].type, scalars);
        scalars += count_scalars(adjoint->params.at[p].type);
    }
    for (uint32_t r = 0; r < adjoint->results.count; r++)
        dst[r] = bc_add_register(s->b.code, adjoint->results.at[r].type, NULL);
    uint32_t *copy = &s->context->adjoint_funcs[number];
    if (!*copy) *copy = bc_copy_function(&s->context->transform, number, 0, NULL) + 1;
    bc_emit_copy(&s->b, &(bc_inst){.op = BC_CALL,
                                   .aux = *copy - 1,
                                   .dst = dst,
                                   .src = src,
                                   .dst_count = (uint16_t)adjoint->results.count,
                                   .src_count = (uint16_t)adjoint->params.count});
    ad_node **argument = call->src;
    for (uint32_t r = 0; r < adjoint->results.count; r++) {
        for (unsigned c = 0; c < adjoint->results.at[r].type.components; c++) {
            while (!bc_is_float((*argument)->type)) argument++;
            ad_accumulate(s, *argument++, bc_component(s->b.code, dst[r], c));
        }
    }
}

static void start_at_zero(ad_stage *s, ad_node *node) {
    if (node->emitted.adjoint == BC_NONE) ad_accumulate(s, node, ad_zero(s, node->type));
}

/* NOLINTNEXTLINE(misc-no-recursion): by way of a probe, which reverses no call */
static void reverse_call(ad_stage *s, const ad_node *call) {
    bc_builder *b = &s->b;
    ad_nodes results = call->construct->values;
    bc_ref *scalars = BC_NEW(s->tree->arena, bc_ref, call->count + 2 * (size_t)results.count),
           *next = scalars;
    bc_ref any = ad_zero(s, KVM_BOOL);
    for (unsigned k = 0; k < call->count; k++) {
        start_at_zero(s, call->src[k]);
        *next++ = ad_value(s, call->src[k]);
    }
    AD_EACH (result, results) *next++ = ad_value(s, result);
    AD_EACH (result, results) {
        if (!bc_is_float(result->type)) continue;
        *next = ad_adjoint_or_zero(s, result);
        any = bc_op2(b, BC_OR, any, bc_op_float(b, BC_NE, *next++, 0));
    }
    /* Adjoints of zero add 0, whatever the func would make of them. One in which threads meet needs all. */
    uint32_t number = s->tree->module->functions.at[call->func].adjoint - 1;
    bc_facts facts = s->tree->module->functions.at[number].facts;
    bc_if(b, facts.uses_warps || facts.needs_whole_blocks ? bc_int(b, KVM_BOOL, true) : any);
    call_adjoint(s, call, number, scalars);
    bc_end(b);
    ad_reverse_close_pairs(s, call);
}

/* ---- Control ---- */

/* An adjoint that a construct adds to on some paths needs a register before it. */
static void start_outer_adjoints(ad_stage *s, const ad_node *node) {
    const ad_construct *construct = node->construct;
    for (unsigned arm = 0; arm < 2 && construct->arms[arm]; arm++) {
        const ad_region *region = construct->arms[arm];
        AD_EACH_WITHIN (inner, s->tree, region)
            for (unsigned k = 0; inner->activity.has_reverse && k < inner->count; k++)
                if (!ad_is_within(inner->src[k], region)) start_at_zero(s, inner->src[k]);
        AD_EACH (join, construct->values)
            if (node->op == BC_IF && join->activity.is_active && !ad_is_within(join->src[arm], region))
                start_at_zero(s, join->src[arm]);
    }
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the tree */

static void reverse_arm(ad_stage *s, const ad_node *branch, unsigned arm) {
    const ad_region *region = branch->construct->arms[arm];
    if (branch->activity.has_log) bc_assign(&s->b, s->cursor, branch->emitted.cursor);
    ad_slice_for_reverse(s->tree, region, AD_ALL_TRIPS);
    ad_run_region(s, region);
    AD_EACH (join, branch->construct->values) ad_accumulate(s, join->src[arm], join->emitted.adjoint);
    ad_reverse_region(s, region);
    s->b.loc = branch->loc;
}

/* The lanes of a warp share its copy of an adjoint, so the arms must then take turns. */
static void reverse_if(ad_stage *s, const ad_node *branch) {
    bc_builder *b = &s->b;
    ad_region *const *arms = branch->construct->arms;
    bool takes_turns = ad_updates_copies(s->tree, arms[0]) || ad_updates_copies(s->tree, arms[1]);
    bc_ref condition = ad_value(s, branch->src[0]);
    bc_if(b, condition);
    reverse_arm(s, branch, 0);
    if (takes_turns) {
        bc_end(b);
        ad_emit_effect(s, BC_WARP_SYNC);
        bc_if(b, bc_op1(b, BC_NOT, condition));
    } else {
        bc_else(b);
    }
    reverse_arm(s, branch, 1);
    bc_end(b);
    if (takes_turns) ad_emit_effect(s, BC_WARP_SYNC);
}

static void reverse_node(ad_stage *s, ad_node *node) {
    if (node->op == BC_IF || node->op == BC_LOOP) {
        start_outer_adjoints(s, node);
        if (node->op == BC_IF)
            reverse_if(s, node);
        else
            ad_reverse_loop(s, node);
    } else if (node->op == BC_CALL) {
        reverse_call(s, node);
    } else if (ad_is_write(node)) {
        if (!s->offset) ad_reverse_write(s, node);
    } else if (node->emitted.adjoint == BC_NONE) {
        if (ad_is_barrier(node) && s->tree->reverses_barriers)
            ad_emit_effect(s, node->op == BC_WARP_SYNC ? BC_WARP_SYNC : BC_BARRIER);
    } else if (ad_is_load(node) && node->emitted.total != BC_NONE && !node->emitted.gathered) {
        bc_emit(&s->b, BC_ADD, node->emitted.total, node->emitted.total, node->emitted.adjoint, BC_NONE);
    } else if (ad_is_load(node)) {
        ad_give(s, node, node->emitted.adjoint);
    } else if (node->op == AD_RESULT || node->op == AD_ROUNDED) {
        ad_accumulate(s, node->src[node->op == AD_ROUNDED], node->emitted.adjoint);
    } else if (ad_op_is(node, BC_IS_WARP | BC_IS_BLOCK)) {
        ad_accumulate(s, node->src[0], ad_reverse_collective(s, node, node->emitted.adjoint));
    } else {
        ad_reverse_operation(s, node);
    }
}

static bool is_next_component(const ad_node *access, const ad_node *next) {
    if (!ad_op_is(access, BC_IS_ACCESS) || next->op != access->op || next->array != access->array)
        return false;
    return next->component > access->component &&
           !memcmp(access->src, next->src, ad_rank(access) * sizeof(ad_node *));
}

/* The components of one element keep their order, so that an executor can still access it whole. */
static void reverse_nodes(ad_stage *s, ad_node *const *nodes, uint32_t count, bool skips_arithmetic) {
    for (uint32_t end = count, first; end; end = first) {
        first = end - 1;
        while (first && is_next_component(nodes[first - 1], nodes[first])) first--;
        s->b.loc = nodes[first]->loc;
        ad_meter_sinks(s, nodes + first, end - first, BC_SUB);
        bool is_done = end - first > 1 && ad_reverse_element(s, nodes + first, end - first);
        for (uint32_t k = first; !is_done && k < end; k++)
            if (nodes[k]->activity.has_reverse && !(skips_arithmetic && ad_is_arithmetic(nodes[k])))
                reverse_node(s, nodes[k]);
        ad_meter_sinks(s, nodes + first, end - first, BC_ADD);
    }
}

/* A load only gives, and can wait until the arithmetic around it is done. */
static bool is_straight(const ad_stage *s, const ad_node *node) {
    return !node->activity.has_reverse || ad_is_arithmetic(node) || ad_is_load(node) ||
           (s->offset && ad_is_write(node));
}

void ad_reverse_region(ad_stage *s, const ad_region *region) {
    ad_node **nodes = region->nodes.at;
    /* In a gather the writes only read their adjoints. Coming first, they part no run of arithmetic. */
    AD_EACH (node, region->nodes) {
        s->b.loc = node->loc;
        if (s->offset && node->activity.has_reverse && ad_is_write(node)) ad_reverse_write(s, node);
    }
    ad_open_cones(s, region);
    for (uint32_t end = region->nodes.count, first; end; end = first) {
        first = end - 1;
        bool is_run = is_straight(s, nodes[first]);
        while (first && is_straight(s, nodes[first - 1]) == is_run) first--;
        reverse_nodes(s, nodes + first, end - first,
                      is_run && ad_reverse_without_tests(s, nodes + first, end - first));
    }
}

/* NOLINTEND(misc-no-recursion) */

void ad_reverse_kernel(ad_stage *s) {
    ad_tree *tree = s->tree;
    AD_EACH (node, tree->nodes) {
        node->emitted.value = node->emitted.adjoint = BC_NONE;
        if (!node->emitted.gathered) node->emitted.total = BC_NONE;
        if (node->emitted.gathered && ad_continues_total(s, node))
            node->emitted.adjoint = node->emitted.gathered->group->emitted.total;
    }
    bc_assign(&s->b, s->cursor, ad_u32(s, 0));
    ad_slice_for_reverse(tree, tree->root, AD_ALL_TRIPS);
    ad_run_region(s, tree->root);
    ad_reverse_region(s, tree->root);
    AD_EACH (node, tree->nodes) {
        if (node->op != AD_PARAM || node->emitted.adjoint == BC_NONE || s->offset) continue;
        bc_ref sum = ad_bind_flat(s, AD_ADJOINT, tree->arrays.at[node->bits]);
        ad_emit_access(s, BC_ATOMIC_ADD, ad_cell(sum, ad_u32(s, node->component)), node->emitted.adjoint,
                       false);
    }
}
