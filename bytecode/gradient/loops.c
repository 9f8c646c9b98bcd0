/* Running a loop backward, in the cheapest of three ways.
 *
 * If it only accumulates, as in `s += f(x[i])`, the adjoint of `s` is the same in every trip. The loop then
 * runs forward once, and each trip is followed by its own backward code.
 *
 * Otherwise the trips are counted, and visited from the last to the first. Each needs the carried values that
 * it started with. Those of induction variables are computed. The rest are the **state**.
 *
 * The state is **checkpointed** in a local array. With trips numbered in base 16, there is a slot for each
 * digit in each place: on the way to trip 0x325 the slots fill with the states of 0, 0x100 to 0x300, 0x310,
 * 0x320, and 0x321 to 0x325. Behind 0x320, the loop runs again from 0x310 and fills the last place's slots
 * anew. So 121 slots serve any loop, and n trips run forward about log16(n) times. */
#include "bytecode/gradient/stage.h"

/* Larger states get fewer slots, and so take more runs. */
enum { SMALL_STATE_BYTES = 64, MEDIUM_STATE_BYTES = 1024, MOST_BITS_IN_ONE_PLACE = 6 };

/* ---- Loops that only accumulate ---- */

/* Whether the derivative of `node` by the values in the slice is 1, if that of each of those is. */
static bool keeps_unit_derivative(const ad_tree *tree, const ad_node *node, unsigned marked) {
    switch (node->op) {
    case BC_ADD: return marked == 1 || marked == 2;
    case BC_COPY:
    case BC_SUB:
    case AD_EXIT: return marked == 1;
    case BC_FMA: return marked == 4;
    case BC_SELECT: return marked == 6;
    case AD_JOIN: return marked == 3;
    case AD_CARRIED: return ad_in_slice(tree, node->src[0]);
    default: return false;
    }
}

static bool only_accumulates(ad_tree *tree, const ad_region *body, ad_node *carried) {
    ad_begin_slice(tree);
    ad_need(tree, carried);
    AD_EACH_WITHIN (node, tree, body) {
        unsigned marked = 0;
        for (unsigned k = 0; node->activity.has_reverse && k < node->count; k++)
            if (ad_in_slice(tree, node->src[k])) marked |= 1u << (k < 3 ? k : 3);
        if (!marked || node == carried) continue;
        if (!keeps_unit_derivative(tree, node, marked)) return false;
        ad_need(tree, node);
    }
    AD_EACH_WITHIN (node, tree, body)
        if (node->op == AD_CARRIED && node->activity.is_active &&
            ad_in_slice(tree, node) != ad_in_slice(tree, node->src[1]))
            return false;
    return true;
}

static bool may_run_forward(ad_tree *tree, const ad_node *loop) {
    const ad_region *body = loop->construct->arms[0];
    bool writes = false, loads_late = false;
    AD_EACH_WITHIN (node, tree, body) {
        if (!node->activity.has_reverse) continue;
        if (ad_overwrites(node)) return false;
        writes |= ad_is_write(node);
        loads_late |= node->facts.is_late;
    }
    AD_EACH (carried, loop->construct->values)
        if (carried->activity.is_active && !only_accumulates(tree, body, carried)) return false;
    return !(writes && loads_late);
}

/* ---- One trip ---- */

/* While the loop runs backward, an exit's adjoint is that of its carried value behind the current trip. */
void ad_reverse_trip(ad_stage *s, const ad_node *loop) {
    AD_EACH (carried, loop->construct->values)
        if (carried->activity.is_active) ad_accumulate(s, carried->src[1], carried->exit->emitted.adjoint);
    ad_reverse_region(s, loop->construct->arms[0]);
    s->b.loc = loop->loc;
}

static void reverse_trip(ad_stage *s, const ad_node *loop, const ad_totals *totals) {
    ad_reverse_trip(s, loop);
    if (!totals->held.count) return;
    ad_hold_totals(s, totals);
    ad_if_all_hold(s, totals);
    ad_give_totals(s, totals);
    bc_end(&s->b);
}

static void need_exits(ad_tree *tree, const ad_node *loop) {
    ad_need(tree, loop->src[0]);
    ad_need(tree, loop->src[1]);
    ad_close_slice(tree, loop->construct->arms[0], AD_ALL_TRIPS);
}

static void slice_for_all_trips(ad_tree *tree, const ad_node *loop) {
    ad_slice_for_reverse(tree, loop->construct->arms[0], AD_ALL_TRIPS);
    need_exits(tree, loop);
}

static void reverse_in_forward_order(ad_stage *s, const ad_node *loop, const ad_totals *totals) {
    slice_for_all_trips(s->tree, loop);
    ad_nodes carried = ad_start_carried(s, loop);
    bool speculates = ad_speculate(s, totals, carried);
    if (speculates) slice_for_all_trips(s->tree, loop);
    ad_begin_trips(s, loop);
    bc_ref cursor = loop->activity.has_log ? bc_variable(&s->b, s->cursor) : BC_NONE;
    reverse_trip(s, loop, totals);
    if (loop->activity.has_log) bc_assign(&s->b, s->cursor, cursor);
    ad_end_trips(s, loop, carried);
    if (speculates) bc_end(&s->b);
}

/* ---- The state ---- */

typedef struct saved {
    bc_ref value, slots;
    bool is_uniform; /* and a barrier may depend on it */
} saved;

typedef struct reversal {
    ad_stage *s;
    const ad_node *loop;
    ad_nodes inductions, state;
    BC_LIST(saved) saved;
    unsigned bits; /* of a digit */
    bc_ref trips;
    bool is_aligned; /* the lanes of a warp visit each trip together, and those that never made it wait */
} reversal;

static bool is_induction(const ad_node *carried) {
    const ad_node *next = carried->src[1];
    if (!bc_is_int(carried->type) || (next->op != BC_ADD && next->op != BC_SUB && !bc_is_step(next->op)))
        return false;
    return next->src[0] == carried && !ad_is_within(next->src[1], carried->region);
}

static void set_inductions(const reversal *r, bc_ref trip) {
    bc_builder *b = &r->s->b;
    AD_EACH (carried, r->inductions) {
        const ad_node *next = carried->src[1];
        bc_ref moved = bc_op2(b, BC_MUL, bc_to(b, carried->type, trip), ad_value(r->s, next->src[1]));
        bc_op op = next->op == BC_ADD || next->op == BC_STEP_UP ? BC_ADD : BC_SUB;
        carried->emitted.value = bc_op2(b, op, ad_value(r->s, carried->src[0]), moved);
    }
}

static kvm_scalar slot_type(const reversal *r, bc_ref value) {
    kvm_scalar type = bc_scalar_of(r->s->b.code, value);
    return type == KVM_BOOL ? KVM_U32 : type;
}

static void declare_slots(reversal *r) {
    uint32_t most_trips = r->loop->construct->most_trips, bytes = 0;
    unsigned width = 32u - (unsigned)__builtin_clz((most_trips - 1) | 1);
    BC_EACH (const saved, each, r->saved) bytes += bc_scalar_size(slot_type(r, each->value));
    r->bits = bytes > MEDIUM_STATE_BYTES       ? 1
              : bytes > SMALL_STATE_BYTES      ? 2
              : width > MOST_BITS_IN_ONE_PLACE ? 4
                                               : width;
    uint32_t slots = (width + r->bits - 1) / r->bits * ((1u << r->bits) - 1) + 1;
    BC_EACH (saved, each, r->saved)
        each->slots = ad_declare(r->s, BC_LOCAL, slot_type(r, each->value), slots);
}

static void start_state(reversal *r) {
    ad_stage *s = r->s;
    ad_tree *tree = s->tree;
    const ad_region *body = r->loop->construct->arms[0];
    bool has_barriers = ad_holds(tree, body, BC_IS_BLOCK);
    ad_slice_for_reverse(tree, body, AD_ALL_TRIPS);
    ad_nodes needed = ad_start_carried(s, r->loop);
    AD_EACH (carried, needed) {
        ad_nodes *list = is_induction(carried) ? &r->inductions : &r->state;
        BC_PUSH(tree->arena, *list, carried);
        if (list == &r->state)
            BC_PUSH(tree->arena, r->saved,
                    (saved){carried->emitted.value, BC_NONE,
                            has_barriers && carried->facts.variance != AD_VARYING});
    }
    if (r->loop->activity.has_log) BC_PUSH(tree->arena, r->saved, (saved){s->cursor, BC_NONE, false});
    declare_slots(r);
}

/* The place of the last digit that is not 0. */
static bc_ref last_place(const reversal *r, bc_ref trip) {
    return bc_op_int(&r->s->b, BC_DIV, bc_op1(&r->s->b, BC_CTZ, trip), r->bits);
}

static bc_ref slot_of(const reversal *r, bc_ref trip) {
    bc_builder *b = &r->s->b;
    int64_t most = (1 << r->bits) - 1;
    bc_ref place = last_place(r, trip);
    bc_ref digit = bc_op_int(b, BC_AND, bc_op2(b, BC_SHR, trip, bc_op_int(b, BC_MUL, place, r->bits)), most);
    bc_ref slot = bc_op2(b, BC_ADD, bc_op_int(b, BC_MUL, place, most), digit);
    return bc_op3(b, BC_SELECT, bc_op_int(b, BC_EQ, trip, 0), trip, slot);
}

static void save(const reversal *r, bc_ref slot) {
    BC_EACH (const saved, each, r->saved)
        ad_store(r->s, ad_cell(each->slots, slot), bc_to(&r->s->b, slot_type(r, each->value), each->value));
}

static void restore(const reversal *r, bc_ref slot) {
    bc_builder *b = &r->s->b;
    BC_EACH (const saved, each, r->saved) {
        bc_ref value =
            bc_to(b, bc_scalar_of(b->code, each->value), ad_load(r->s, ad_cell(each->slots, slot)));
        bc_emit(b, each->is_uniform ? BC_BLOCK_FIRST : BC_COPY, each->value, value, BC_NONE, BC_NONE);
    }
}

static void begin_trip(const reversal *r, bc_ref trip) {
    if (r->is_aligned) bc_if(&r->s->b, bc_op2(&r->s->b, BC_LT, trip, r->trips));
    set_inductions(r, trip);
}

static void end_trip(const reversal *r) {
    if (r->is_aligned) bc_end(&r->s->b);
}

/* Sets the state to that of `trip`. Unless that is the first to be visited, the one after it has just been.
 */
static void seek(const reversal *r, bc_ref trip, bc_ref is_first) {
    ad_stage *s = r->s;
    bc_builder *b = &s->b;
    const ad_region *body = r->loop->construct->arms[0];
    bc_ref after = bc_op_int(b, BC_ADD, trip, 1);
    bc_ref span = bc_op2(b, BC_SHL, ad_u32(s, 1), bc_op_int(b, BC_MUL, last_place(r, after), r->bits));
    bc_ref at = bc_op3(b, BC_SELECT, is_first, ad_u32(s, 0), bc_op2(b, BC_SUB, after, span));
    restore(r, slot_of(r, at));
    bc_loop(b);
    bc_break(b, bc_op2(b, BC_GE, at, trip));
    begin_trip(r, at);
    ad_begin_slice(s->tree);
    AD_EACH (carried, r->state) ad_need(s->tree, carried->src[1]);
    ad_need_log(s->tree, body);
    ad_close_slice(s->tree, body, AD_ONE_TRIP);
    ad_run_region(s, body);
    b->loc = r->loop->loc;
    ad_advance(s, r->state);
    end_trip(r);
    bc_emit(b, BC_ADD, at, at, ad_u32(s, 1), BC_NONE);
    save(r, slot_of(r, at));
    bc_end(b);
}

/* ---- Loops that run from their last trip ---- */

/* Those that get past `stop`. */
static bc_ref count_trips(ad_stage *s, const ad_node *loop) {
    bc_builder *b = &s->b;
    ad_begin_slice(s->tree);
    ad_need_log(s->tree, loop->construct->arms[0]);
    need_exits(s->tree, loop);
    bc_ref trips = bc_variable(b, ad_u32(s, 0));
    ad_nodes carried = ad_start_carried(s, loop);
    ad_begin_trips(s, loop);
    b->loc = loop->loc;
    bc_emit(b, BC_ADD, trips, trips, ad_u32(s, 1), BC_NONE);
    if (!loop->construct->most_trips)
        bc_emit(b, BC_ASSERT, BC_NONE, bc_op_int(b, BC_NE, trips, 0), BC_NONE, BC_NONE)->text =
            "this loop makes 2^32 trips or more; to be differentiated, it must be split into two nested "
            "loops";
    ad_end_trips(s, loop, carried);
    if (loop->activity.has_log) bc_assign(b, s->cursor, loop->emitted.cursor);
    return trips;
}

static bool lanes_cooperate(const ad_tree *tree, const ad_region *body) {
    AD_EACH_WITHIN (node, tree, body)
        if (node->activity.is_active && ad_is_load(node) && ad_index_variance(node) != AD_VARYING &&
            !ad_is_private(node->array))
            return true;
    return ad_holds(tree, body, BC_IS_WARP) || ad_updates_copies(tree, body);
}

static void reverse_from_last_trip(ad_stage *s, const ad_node *loop, const ad_totals *totals) {
    bc_builder *b = &s->b;
    const ad_region *body = loop->construct->arms[0];
    reversal r = {.s = s, .loop = loop, .trips = count_trips(s, loop)};
    r.is_aligned = loop->facts.variance == AD_VARYING && lanes_cooperate(s->tree, body);
    start_state(&r);
    save(&r, ad_u32(s, 0));
    bc_ref most = r.is_aligned ? bc_op1(b, BC_WARP_MAX, r.trips) : r.trips, left = bc_variable(b, most);
    bc_loop(b);
    bc_break(b, bc_op_int(b, BC_LE, left, 0));
    bc_ref trip = bc_op_int(b, BC_SUB, left, 1);
    if (r.saved.count) seek(&r, trip, bc_op2(b, BC_EQ, left, most));
    begin_trip(&r, trip);
    ad_slice_for_reverse(s->tree, body, AD_ONE_TRIP);
    ad_run_region(s, body);
    reverse_trip(s, loop, totals);
    AD_EACH (carried, loop->construct->values)
        if (carried->activity.is_active)
            bc_assign(b, carried->exit->emitted.adjoint, ad_adjoint_or_zero(s, carried));
    end_trip(&r);
    if (r.is_aligned && ad_updates_copies(s->tree, body)) ad_emit_effect(s, BC_WARP_SYNC);
    bc_emit(b, BC_SUB, left, left, ad_u32(s, 1), BC_NONE);
    bc_end(b);
}

/* ---- All loops ---- */

void ad_reverse_loop(ad_stage *s, ad_node *loop) {
    bc_builder *b = &s->b;
    const ad_region *body = loop->construct->arms[0];
    ad_totals totals = ad_start_totals(s, loop);
    AD_EACH (carried, loop->construct->values)
        if (carried->activity.is_active && carried->exit->emitted.adjoint == BC_NONE)
            carried->exit->emitted.adjoint = bc_variable(b, ad_zero(s, carried->type));
    if (loop->activity.has_log) bc_assign(b, s->cursor, loop->emitted.cursor);
    if (may_run_forward(s->tree, loop))
        reverse_in_forward_order(s, loop, &totals);
    else
        reverse_from_last_trip(s, loop, &totals);
    if (ad_updates_copies(s->tree, body)) ad_emit_effect(s, BC_WARP_SYNC);
    AD_EACH (carried, loop->construct->values)
        if (carried->activity.is_active) ad_accumulate(s, carried->src[0], carried->exit->emitted.adjoint);
    ad_give_totals(s, &totals);
}
