/* How often a loop can go round, from what bound_loops.c recorded of it and from a launch's arguments. */
#include "bytecode/eval.h"
#include "bytecode/gpu/records.h"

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

uint64_t bc_gpu_count_iterations(const bc_gpu_loop *loop, const bc_gpu_term *terms,
                                 const bc_gpu_launch *launch) {
    if (loop->fixed_iterations) return loop->fixed_iterations;
    if (!loop->counting.test) return BC_ENDLESS;
    uint64_t trips =
        bc_count_trips(loop->counting, evaluate(terms, loop->start, launch),
                       evaluate(terms, loop->bound, launch), evaluate(terms, loop->step, launch));
    return bc_gpu_add_iterations(trips, BC_GPU_LAST_ITERATIONS);
}

uint64_t bc_gpu_count_nest(const bc_gpu_loop *loops, uint32_t count, uint32_t *next, const bc_gpu_term *terms,
                           const bc_gpu_launch *launch, bool weighs) {
    const bc_gpu_loop *loop = &loops[(*next)++];
    uint64_t each = weighs ? loop->weight : 1, all;
    while (*next < count && loops[*next].depth > loop->depth)
        each = bc_gpu_add_iterations(each, bc_gpu_count_nest(loops, count, next, terms, launch, weighs));
    return __builtin_mul_overflow(each, bc_gpu_count_iterations(loop, terms, launch), &all) ? BC_ENDLESS
                                                                                            : all;
}
