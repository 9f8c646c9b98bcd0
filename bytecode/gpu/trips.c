/* How often a loop can go round, from what loops.c recorded of it and from a launch's arguments. */
#include "bytecode/analysis/range.h"
#include "bytecode/eval.h"
#include "bytecode/gpu/records.h"

/* The pass that finds the test true, and the one in which a team learns that all its threads have left. */
enum { LAST_PASSES = 2 };

static bc_range evaluate(const bc_gpu_term *terms, uint32_t index, const bc_gpu_launch *launch) {
    const bc_gpu_term *term = &terms[index];
    bc_range range = {term->bits, term->op == BC_GPU_TERM_CONSTANT}, operands[3] = {{0}};
    if (term->op == BC_GPU_TERM_INPUT)
        range.exact = launch && bc_gpu_launch_value(&term->input, launch, &range.most);
    if (term->op >= BC_OP_LIMIT) return range;
    bool exact = true;
    for (unsigned k = 0; k < term->operand_count; k++) {
        operands[k] = evaluate(terms, term->operands[k], launch);
        exact &= operands[k].exact;
    }
    kvm_scalar type = terms[term->operands[0]].result;
    if (!exact) return (bc_range){bc_bound_of_op(term->op, type, term->result, operands), false};
    return (bc_range){
        bc_eval(term->op, type, term->result, operands[0].most, operands[1].most, operands[2].most), true};
}

/* For counters that halve or double, and so end soon if at all. */
static uint64_t simulate(const bc_gpu_loop *loop, uint64_t counter, uint64_t bound, uint64_t step) {
    enum { MOST_TRIPS = 64 };
    for (uint64_t trips = 0; trips <= MOST_TRIPS; trips++) {
        bool first = loop->counter_is_first;
        if (bc_eval(loop->test, loop->test_type, KVM_BOOL, first ? counter : bound, first ? bound : counter,
                    0))
            return trips + LAST_PASSES;
        counter = bc_eval(loop->update, loop->update_type, loop->update_type, counter, step, 0);
    }
    return BC_GPU_ENDLESS;
}

/* The least or the greatest that a value can be, as a distance from the least of its type. */
static uint64_t extreme(kvm_scalar type, bc_range range, bool greatest) {
    uint64_t zero = bc_is_signed(type) ? bc_type_mask(type) / 2 + 1 : 0;
    if (range.exact) return range.most ^ zero;
    if (bc_reads_as_unsigned(type, range)) return greatest ? range.most + zero : zero;
    return greatest ? bc_type_mask(type) : 0;
}

static uint64_t count_steps(const bc_gpu_loop *loop, bc_range start, bc_range bound, uint64_t step) {
    bool down = loop->counter_is_first;
    uint64_t top = bc_type_mask(loop->test_type), inclusive = loop->test == BC_LT;
    uint64_t from = extreme(loop->test_type, start, down), to = extreme(loop->test_type, bound, !down);
    if (down) from = top - from, to = top - to;
    if (down != (loop->update == BC_SUB)) step = -step & top;
    if (!step || (!loop->saturates && step - 1 + inclusive > top - to)) return BC_GPU_ENDLESS;
    to += inclusive;
    return bc_gpu_add_passes(from < to ? (to - from - 1) / step + 1 : 0, LAST_PASSES);
}

uint64_t bc_gpu_count_passes(const bc_gpu_loop *loop, const bc_gpu_term *terms, const bc_gpu_launch *launch) {
    if (loop->fixed_passes) return loop->fixed_passes;
    if (!loop->test) return BC_GPU_ENDLESS;
    bc_range start = evaluate(terms, loop->start, launch), bound = evaluate(terms, loop->bound, launch),
             step = evaluate(terms, loop->step, launch);
    if (!step.exact) return BC_GPU_ENDLESS;
    if ((loop->update == BC_ADD || loop->update == BC_SUB) && loop->test != BC_EQ)
        return count_steps(loop, start, bound, step.most);
    return start.exact && bound.exact ? simulate(loop, start.most, bound.most, step.most) : BC_GPU_ENDLESS;
}

uint64_t bc_gpu_count_nest(const bc_gpu_loop *loops, uint32_t count, uint32_t *next, const bc_gpu_term *terms,
                           const bc_gpu_launch *launch, bool weighs) {
    const bc_gpu_loop *loop = &loops[(*next)++];
    uint64_t each = weighs ? loop->weight : 1, all;
    while (*next < count && loops[*next].depth > loop->depth)
        each = bc_gpu_add_passes(each, bc_gpu_count_nest(loops, count, next, terms, launch, weighs));
    return __builtin_mul_overflow(each, bc_gpu_count_passes(loop, terms, launch), &all) ? BC_GPU_ENDLESS
                                                                                        : all;
}
