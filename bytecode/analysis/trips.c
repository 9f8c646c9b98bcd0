#include "bytecode/analysis/trips.h"

#include "bytecode/eval.h"

/* For counters that halve or double, and so end soon if at all. */
static uint64_t simulate(bc_counting c, uint64_t counter, uint64_t bound, uint64_t step) {
    enum { MOST_TRIPS = 64 };
    for (uint64_t trips = 0; trips <= MOST_TRIPS; trips++) {
        bool first = c.counter_is_first;
        if (bc_eval(c.test, c.test_type, KVM_BOOL, first ? counter : bound, first ? bound : counter, 0))
            return trips;
        counter = bc_eval(c.update, c.update_type, c.update_type, counter, step, bound);
    }
    return BC_ENDLESS;
}

/* The least or the greatest that a value can be, as a distance from the least of its type. */
static uint64_t extreme(kvm_scalar type, bc_range range, bool greatest) {
    uint64_t zero = bc_is_signed(type) ? bc_type_mask(type) / 2 + 1 : 0;
    if (range.exact) return range.most ^ zero;
    if (bc_reads_as_unsigned(type, range)) return greatest ? range.most + zero : zero;
    return greatest ? bc_type_mask(type) : 0;
}

/* A loop that counts down is mirrored into one that counts up. */
static uint64_t count_steps(bc_counting c, bc_range start, bc_range bound, uint64_t step) {
    bool down = c.counter_is_first, stops_on_bound = bc_is_step(c.update);
    uint64_t top = bc_type_mask(c.test_type), inclusive = c.test == BC_LT;
    uint64_t from = extreme(c.test_type, start, down), to = extreme(c.test_type, bound, !down);
    if (down) from = top - from, to = top - to;
    if (down != (c.update == BC_SUB || c.update == BC_STEP_DOWN)) step = -step & top;
    if (!step || (!stops_on_bound && step - 1 + inclusive > top - to)) return BC_ENDLESS;
    to += inclusive;
    return from < to ? (to - from - 1) / step + 1 : 0;
}

uint64_t bc_count_trips(bc_counting c, bc_range start, bc_range bound, bc_range step) {
    if (!step.exact) return BC_ENDLESS;
    if (c.updates_first)
        start.most = start.exact
                         ? bc_eval(c.update, c.update_type, c.update_type, start.most, step.most, 0)
                         : bc_bound_of_op(c.update, c.update_type, c.update_type, (bc_range[3]){start, step});
    if ((c.update == BC_ADD || c.update == BC_SUB || bc_is_step(c.update)) && c.test != BC_EQ)
        return count_steps(c, start, bound, step.most);
    return start.exact && bound.exact ? simulate(c, start.most, bound.most, step.most) : BC_ENDLESS;
}
