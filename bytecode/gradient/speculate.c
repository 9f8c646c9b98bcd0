/* As operations.c does for a run of arithmetic, a whole loop can go without the tests for zero adjoints, and
 * look for a NaN only now and then. If there is one, it goes back to where it last looked, and a second copy
 * of the loop takes over, with the tests:
 *
 *     save the carried values, and the adjoints that the loop adds to
 *     loop
 *         a trip, without tests
 *         if every lane holds a sum (totals.c)
 *             break if there is a NaN
 *             give the sums; save again
 *     if there is a NaN
 *         restore; drop the sums that are held
 *         loop: a trip, with tests
 */
#include "bytecode/gradient/stage.h"

enum { FEWEST_TESTS = 4, MOST_NODES = 1024 };

typedef BC_LIST(bc_ref) refs;

/* Its backward code must change nothing but registers. */
static bool is_worth_it(const ad_tree *tree, const ad_totals *totals) {
    const ad_node *loop = totals->loop;
    const ad_region *body = loop->construct->arms[0];
    uint32_t tests = 0, loads = 0;
    AD_EACH_WITHIN (node, tree, body) {
        if (!node->activity.has_reverse || node->op == BC_IF || node->op == AD_JOIN || node->op == AD_CARRIED)
            continue;
        if (!ad_is_load(node) && !ad_is_arithmetic(node)) return false;
        loads += ad_is_load(node);
        for (unsigned k = 0; ad_is_arithmetic(node) && k < node->count; k++) tests += ad_needs_test(node, k);
    }
    return tests >= FEWEST_TESTS && loads == totals->held.count && ad_is_constant(loop->src[1], false) &&
           !loop->activity.has_log && body->end - body->first <= MOST_NODES &&
           !ad_holds(tree, body, BC_IS_THREAD);
}

static refs list_outer_adjoints(ad_stage *s, const ad_region *body) {
    refs adjoints = {0};
    bc_map seen = {0};
    AD_EACH_WITHIN (node, s->tree, body) {
        for (unsigned k = 0; node->activity.has_reverse && k < node->count; k++) {
            const ad_node *outer = node->src[k];
            if (!outer->activity.is_active || ad_is_within(outer, body)) continue;
            if (!(*bc_map_slot(s->tree->arena, &seen, &outer->number, sizeof outer->number))++)
                BC_PUSH(s->tree->arena, adjoints, outer->emitted.adjoint);
        }
    }
    return adjoints;
}

static void assign_all(ad_stage *s, refs to, refs from) {
    for (uint32_t k = 0; k < to.count; k++) bc_assign(&s->b, to.at[k], from.at[k]);
}

/* Lanes that add their totals must go back together. */
static bc_ref must_go_back(ad_stage *s, const ad_totals *totals, refs floats) {
    bc_ref has_nan = ad_has_nan(s, floats.at, floats.count);
    return totals->held.count ? bc_op1(&s->b, BC_WARP_ANY, has_nan) : has_nan;
}

bool ad_speculate(ad_stage *s, const ad_totals *totals, ad_nodes carried) {
    bc_builder *b = &s->b;
    bc_arena *arena = s->tree->arena;
    const ad_node *loop = totals->loop;
    const ad_region *body = loop->construct->arms[0];
    if (!is_worth_it(s->tree, totals)) return false;
    refs floats = list_outer_adjoints(s, body), state = {0}, saved = {0};
    BC_EACH (const bc_ref, adjoint, floats) BC_PUSH(arena, state, *adjoint);
    BC_EACH (const ad_held, held, totals->held) BC_PUSH(arena, floats, held->sum);
    AD_EACH (node, carried) BC_PUSH(arena, state, node->emitted.value);
    BC_EACH (const bc_ref, value, state) BC_PUSH(arena, saved, bc_variable(b, *value));

    ad_begin_trips(s, loop);
    s->omits_tests = true;
    ad_reverse_trip(s, loop);
    s->omits_tests = false;
    if (totals->held.count) ad_hold_totals(s, totals);
    ad_advance(s, carried);
    if (totals->held.count) {
        ad_if_all_hold(s, totals);
        bc_break(b, must_go_back(s, totals, floats));
        ad_give_totals(s, totals);
        assign_all(s, saved, state);
        bc_end(b);
    }
    bc_end(b);

    bc_if(b, must_go_back(s, totals, floats));
    assign_all(s, state, saved);
    BC_EACH (const ad_held, held, totals->held) bc_assign(b, held->sum, ad_zero(s, held->load->type));
    if (totals->held.count) bc_assign(b, totals->turn, ad_u32(s, 0));
    AD_EACH_WITHIN (node, s->tree, body) node->emitted.adjoint = BC_NONE;
    return true;
}
