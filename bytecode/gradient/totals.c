/* If all lanes read the same element in each trip of a loop, as in one over all pairs, they need not each
 * send a term to an exact sum. A register, the load's `total`, collects what it gives in a trip, and the warp
 * adds those. The lanes take turns to hold that sum and its indices. When each holds one, all send theirs
 * together. */
#include "bytecode/gradient/stage.h"

/* The same lanes must make every trip, and all of them know the indices. */
static bool may_be_held(const ad_node *load, const ad_node *loop) {
    if (!load->activity.is_active || !ad_is_load(load) || load->facts.is_late ||
        load->emitted.total != BC_NONE)
        return false;
    for (unsigned d = 0; d < ad_rank(load); d++)
        if (load->src[d]->region->depth > loop->construct->arms[0]->depth) return false;
    return loop->facts.variance != AD_VARYING && ad_index_variance(load) != AD_VARYING &&
           !ad_is_private(load->array);
}

ad_totals ad_start_totals(ad_stage *s, const ad_node *loop) {
    bc_builder *b = &s->b;
    ad_totals totals = {.loop = loop};
    AD_EACH_WITHIN (load, s->tree, loop->construct->arms[0]) {
        if (!may_be_held(load, loop)) continue;
        load->emitted.total = bc_variable(b, ad_zero(s, load->type));
        ad_held held = {.load = load, .sum = bc_variable(b, ad_zero(s, load->type))};
        const ad_held *last = totals.held.count ? &totals.held.at[totals.held.count - 1] : NULL;
        held.shares_indices = last && last->load->array == load->array &&
                              !memcmp(last->load->src, load->src, ad_rank(load) * sizeof(ad_node *));
        for (unsigned d = 0; d < ad_rank(load); d++)
            held.indices[d] =
                held.shares_indices ? last->indices[d] : bc_variable(b, ad_zero(s, load->src[d]->type));
        BC_PUSH(s->tree->arena, totals.held, held);
    }
    if (!totals.held.count) return totals;
    bc_ref active = bc_op1(b, BC_WARP_ACTIVE, BC_NONE),
           own = bc_op2(b, BC_SHL, ad_u32(s, 1), ad_builtin(s, BC_LANE, 0));
    totals.rank = bc_op1(b, BC_POPCNT, bc_op2(b, BC_AND, active, bc_op_int(b, BC_SUB, own, 1)));
    totals.lanes = bc_op1(b, BC_POPCNT, active);
    totals.turn = bc_variable(b, ad_u32(s, 0));
    return totals;
}

/* The indices of a load that never ran may be out of bounds, so no total of zero is sent. */
void ad_give_totals(ad_stage *s, const ad_totals *totals) {
    bc_builder *b = &s->b;
    BC_EACH (const ad_held, held, totals->held) {
        const ad_node *load = held->load;
        ad_element element = {.array = ad_bind(s, ad_sum_role(load->array), load->array, 0),
                              .component = load->component};
        memcpy(element.indices, held->indices, sizeof element.indices);
        b->loc = load->loc;
        bc_if(b, bc_op_float(b, BC_NE, held->sum, 0));
        ad_emit_access(s, BC_ATOMIC_ADD, element, held->sum, false);
        bc_end(b);
        bc_assign(b, held->sum, ad_zero(s, load->type));
    }
}

void ad_hold_totals(ad_stage *s, const ad_totals *totals) {
    bc_builder *b = &s->b;
    bc_ref has_turn = bc_op2(b, BC_EQ, totals->rank, totals->turn);
    BC_EACH (const ad_held, held, totals->held) {
        const ad_node *load = held->load;
        bool runs_once = load->region->owner == totals->loop && load->emitted.adjoint != BC_NONE;
        bc_ref sum = bc_op1(b, BC_WARP_ADD, runs_once ? load->emitted.adjoint : load->emitted.total);
        bc_emit(b, BC_SELECT, held->sum, has_turn, sum, held->sum);
        bc_assign(b, load->emitted.total, ad_zero(s, load->type));
        for (unsigned d = 0; d < ad_rank(load) && !held->shares_indices; d++)
            bc_emit(b, BC_SELECT, held->indices[d], has_turn, ad_value(s, load->src[d]), held->indices[d]);
    }
    bc_emit(b, BC_ADD, totals->turn, totals->turn, ad_u32(s, 1), BC_NONE);
}

void ad_if_all_hold(ad_stage *s, const ad_totals *totals) {
    bc_if(&s->b, bc_op2(&s->b, BC_EQ, totals->turn, totals->lanes));
    bc_assign(&s->b, totals->turn, ad_u32(s, 0));
}
