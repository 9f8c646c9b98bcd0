/* What the fast copy assumes of indices that rise evenly, and the tests of it, which need only the ends of
 * each run of lanes. Away from an array's edges all of these hold:
 *
 *     i < n, i == 0                      the lanes agree, so an `if` or a loop needs no mask
 *     min(i, n), max(i, 0), abs(i)       it is i
 *     select(c, n, i)                    it is i
 *     i % n, i & (n - 1)                 it does not wrap
 *     i / n, i >> k                      it is level
 *     the step of a `for`                it does not overflow
 *
 * The result is then the same operation on each run's first lane. */
#include "exec_cpu/native/compiler/generator.h"

#include <stdlib.h>

/* So that no run rises by anything near 2^31. */
enum { STEEPEST = 1 << 16 };

static bool is_even(const generator *g, bc_stride stride) {
    return stride.run >= FEWEST_VECTOR_LANES && stride.run >= g->vector_lanes / 2 &&
           llabs((int32_t)stride.slope) <= STEEPEST;
}

/* Of two choices with different slopes, the interior takes the one that moves, and forwards. */
static bool is_interior(uint32_t slope, uint32_t other) {
    return !other || (slope && (int32_t)slope > (int32_t)other);
}

/* The longest run in which a quotient will mostly be level. An unknown divisor is probably a row's length,
 * and so is a remainder's in a grid, where only the ends of a row wrap. */
static uint32_t run_within_period(const generator *g, const bc_inst *inst, bc_stride dividend) {
    enum { RUNS_TO_A_PERIOD = 4 };
    uint32_t run = dividend.run < g->width ? dividend.run : g->width;
    if (!bc_is_constant(&g->code, inst->src[1])) return run;
    uint64_t operand = g->values[inst->src[1]].bits;
    uint64_t period = inst->op == BC_SHR ? UINT64_C(1) << operand % 32 : operand + (inst->op == BC_AND);
    if ((inst->op == BC_AND && (operand & period)) || period > (uint64_t)INT32_MAX + 1) return 1;
    if ((inst->op == BC_REM || inst->op == BC_MOD) && dividend.slope == 1 && period > BC_WARP_SIZE &&
        g->is_grid)
        return run;
    for (; run >= g->vector_lanes; run /= 2) {
        uint64_t span = (uint64_t)run * dividend.slope;
        if (period % span == 0 || period >= RUNS_TO_A_PERIOD * span) return run;
    }
    return 1;
}

/* The counted loop whose update this is, if the test can be made before it starts. */
static const bc_loop_facts *loop_of_step(const generator *g, const bc_inst *inst) {
    const bc_loop_facts *found = NULL;
    BC_EACH (const bc_loop_facts, loop, g->loops.all)
        if (loop->first < gen_number_of(g, inst) && gen_number_of(g, inst) < loop->last) found = loop;
    return found && found->counter && found->counter->operation == gen_number_of(g, inst) &&
                   bc_is_invariant(&g->loops, found, inst->src[1]) &&
                   bc_is_invariant(&g->loops, found, inst->src[2])
               ? found
               : NULL;
}

bc_stride gen_assumed_stride(const generator *g, const bc_inst *inst, const bc_stride *strides) {
    if (!bc_op_is(inst->op, BC_IS_PURE) || !inst->src_count || inst->op == BC_LEN) return BC_SCATTERED;
    unsigned first = inst->op == BC_SELECT;
    bc_stride a = strides[inst->src[first]], b = strides[inst->src[inst->src_count - 1]];
    uint32_t run = a.run < b.run ? a.run : b.run;
    if (!gen_is_word(bc_scalar_of(&g->code, inst->src[first])) || !is_even(g, a) || !is_even(g, b))
        return BC_SCATTERED;
    switch (inst->op) {
    case BC_EQ:
    case BC_NE:
    case BC_LT:
    case BC_LE: return run >= g->vector_lanes ? BC_UNIFORM : BC_SCATTERED;
    case BC_SELECT:
        if (strides[inst->src[0]].run != BC_UNIFORM.run) return BC_SCATTERED;
        return (bc_stride){run, is_interior(a.slope, b.slope) ? a.slope : b.slope};
    case BC_MIN:
    case BC_MAX: return a.slope && b.slope ? BC_SCATTERED : (bc_stride){run, a.slope | b.slope};
    case BC_ABS: return a;
    case BC_AND:
        if (a.run == BC_UNIFORM.run && !bc_is_constant(&g->code, inst->src[0]))
            return (int32_t)b.slope > 0 ? b : BC_SCATTERED;
        /* fallthrough */
    case BC_REM:
    case BC_MOD:
    case BC_DIV:
    case BC_SHR:
        if ((int32_t)a.slope <= 0 || b.run != BC_UNIFORM.run) return BC_SCATTERED;
        return (bc_stride){run_within_period(g, inst, a),
                           inst->op == BC_DIV || inst->op == BC_SHR ? 0 : a.slope};
    case BC_STEP_UP:
    case BC_STEP_DOWN:
        return strides[inst->src[1]].run == BC_UNIFORM.run && b.run == BC_UNIFORM.run && loop_of_step(g, inst)
                   ? a
                   : BC_SCATTERED;
    default: return BC_SCATTERED;
    }
}

/* ---- The tests ---- */

/* One run of lanes. */
typedef struct run {
    kvm_scalar type;
    ir first;
    int64_t rise; /* from the first lane to the last */
} run;

static run run_in(const generator *g, gen_value value, unsigned p) {
    return (run){value.type, value.at[p],
                 (int64_t)(int32_t)value.shape.slope * (gen_run_of(g, value.shape.form) - 1)};
}

static ir both(generator *g, ir a, ir b) {
    return gen_op(g, LLVMAnd, a, b);
}

static ir is_at_most(generator *g, kvm_scalar type, ir a, ir b) {
    return gen_compare(g, bc_is_signed(type) ? LLVMIntSLE : LLVMIntULE, a, b);
}

static ir lowest(generator *g, run r) {
    return r.rise < 0 ? gen_op_int(g, LLVMAdd, r.first, (uint64_t)r.rise) : r.first;
}

static ir highest(generator *g, run r) {
    return r.rise > 0 ? gen_op_int(g, LLVMAdd, r.first, (uint64_t)r.rise) : r.first;
}

static ir never_wraps(generator *g, run r) {
    uint32_t most = bc_is_signed(r.type) ? INT32_MAX : UINT32_MAX;
    if (!r.rise) return gen_constant(KVM_BOOL, true);
    return is_at_most(g, r.type, lowest(g, r), gen_u32(most - (uint32_t)llabs(r.rise)));
}

static ir is_never_negative(generator *g, run r) {
    if (!bc_is_signed(r.type)) return never_wraps(g, r);
    return gen_compare_int(g, LLVMIntULE, lowest(g, r), (uint64_t)(INT32_MAX - llabs(r.rise)));
}

/* The answer can change along the runs only where they meet or wrap. */
static ir compare_alike(generator *g, bc_op op, run a, run b) {
    int64_t gain = a.rise - b.rise;
    ir gap = gain > 0 ? gen_op(g, LLVMSub, b.first, a.first) : gen_op(g, LLVMSub, a.first, b.first);
    if (op == BC_EQ || op == BC_NE)
        return gain ? gen_compare_int(g, LLVMIntUGT, gap, (uint64_t)llabs(gain))
                    : gen_constant(KVM_BOOL, true);
    gap = gen_op_int(g, LLVMSub, gap, (op == BC_LT) == (gain > 0));
    return both(g, gen_compare_int(g, LLVMIntUGE, gap, (uint64_t)llabs(gain)),
                both(g, never_wraps(g, a), never_wraps(g, b)));
}

static ir stays_in_period(generator *g, bc_op op, run a, ir operand) {
    ir place, last;
    ir is_sound = is_never_negative(g, a);
    if (op == BC_AND || op == BC_SHR) {
        last = op == BC_AND
                   ? operand
                   : gen_not(g, gen_operate(g, BC_SHL, KVM_U32, KVM_U32, gen_u32(UINT32_MAX), operand, NULL));
        place = gen_op(g, LLVMAnd, a.first, last);
        is_sound =
            both(g, is_sound,
                 gen_compare_int(g, LLVMIntEQ, gen_op(g, LLVMAnd, last, gen_op_int(g, LLVMAdd, last, 1)), 0));
    } else {
        last = gen_op_int(g, LLVMSub, operand, 1);
        place = gen_operate(g, BC_REM, KVM_U32, KVM_U32, a.first, operand, NULL);
        is_sound = both(g, is_sound, gen_compare_int(g, LLVMIntSGT, operand, 0));
    }
    return both(g, is_sound,
                gen_compare_int(g, LLVMIntUGE, gen_op(g, LLVMSub, last, place), (uint64_t)a.rise));
}

static ir test_run(generator *g, bc_op op, run a, run b) {
    run moving = a.rise ? a : b, level = a.rise ? b : a;
    switch (op) {
    case BC_MIN:
        return both(g, never_wraps(g, moving), is_at_most(g, a.type, highest(g, moving), level.first));
    case BC_MAX:
        return both(g, never_wraps(g, moving), is_at_most(g, a.type, level.first, lowest(g, moving)));
    case BC_ABS: return is_never_negative(g, a);
    case BC_EQ:
    case BC_NE:
    case BC_LT:
    case BC_LE: return compare_alike(g, op, a, b);
    default: return stays_in_period(g, op, moving, level.first);
    }
}

static ir test(generator *g, const bc_inst *inst) {
    gen_value a = gen_read(g, inst->src[0]), b = gen_read(g, inst->src[inst->src_count - 1]);
    if (inst->op == BC_SELECT)
        return is_interior(gen_shape_of(g, inst->src[1]).slope, b.shape.slope) ? a.at[0]
                                                                               : gen_not(g, a.at[0]);
    bool compares = bc_scalar_of(&g->code, inst->dst[0]) == KVM_BOOL;
    gen_form form = !compares                     ? gen_result_shape(g, inst).form
                    : a.shape.form > b.shape.form ? a.shape.form
                                                  : b.shape.form;
    a = gen_widen(g, a, form);
    b = gen_widen(g, b, form);
    ir holds = gen_constant(KVM_BOOL, true), first_answer = NULL;
    for (unsigned p = 0; p < gen_count_held(g, form); p++) {
        holds = both(g, holds, test_run(g, inst->op, run_in(g, a, p), run_in(g, b, p)));
        ir answer = compares ? gen_operate(g, inst->op, a.type, KVM_BOOL, a.at[p], b.at[p], NULL) : NULL;
        if (first_answer) holds = both(g, holds, gen_compare(g, LLVMIntEQ, answer, first_answer));
        if (!p) first_answer = answer;
    }
    return holds;
}

/* An active lane's counter is short of the bound, so a whole step past the bound must fit the type. */
static ir test_step(generator *g, const bc_inst *inst) {
    ir step = gen_read(g, inst->src[1]).at[0], bound = gen_read(g, inst->src[2]).at[0];
    ir room =
        gen_op_int(g, LLVMXor, bound, bc_is_signed(bc_scalar_of(&g->code, inst->src[0])) ? 1u << 31 : 0);
    return gen_compare(g, LLVMIntULE, step, inst->op == BC_STEP_UP ? gen_not(g, room) : room);
}

static void test_operands(generator *g, const bc_inst *inst, unsigned first);

static void test_result(generator *g, const bc_inst *inst) {
    test_operands(g, inst, 0);
    if (g->copy->assumes[gen_number_of(g, inst)] && !bc_is_step(inst->op) &&
        gen_result_shape(g, inst).form != GEN_LANES)
        gen_assume(g, test(g, inst));
}

static void test_operands(generator *g, const bc_inst *inst, unsigned first) {
    for (unsigned k = first; k < inst->src_count; k++)
        if (g->registers[inst->src[k]].is_recomputed)
            test_result(g, &g->code.insts.at[g->assignments[inst->src[k]]]);
}

void gen_test_assumptions(generator *g) {
    if (!g->copy->assumes) return;
    const bc_inst *inst = &g->code.insts.at[g->at];
    if (!inst->dst_count || !g->registers[inst->dst[0]].is_recomputed) test_result(g, inst);
    const bc_induction *counter = inst->op == BC_LOOP ? bc_loop_at(&g->loops, g->at)->counter : NULL;
    if (!counter || !g->copy->assumes[counter->operation] || !bc_is_step(counter->op)) return;
    test_operands(g, &g->code.insts.at[counter->operation], 1);
    gen_assume(g, test_step(g, &g->code.insts.at[counter->operation]));
}

ir gen_ends_fit(generator *g, gen_value index, ir length) {
    ir most = NULL;
    for (unsigned p = 0; p < gen_count_held(g, index.shape.form); p++) {
        ir low = lowest(g, run_in(g, index, p));
        most = most ? gen_operate(g, BC_MAX, KVM_U32, KVM_U32, most, low, NULL) : low;
    }
    int64_t span = llabs(run_in(g, index, 0).rise);
    ir room = gen_intrinsic(g, "llvm.usub.sat",
                            (ir[]){length, gen_u32(span < INT32_MAX ? (uint32_t)span : INT32_MAX)}, 2);
    return gen_compare(g, LLVMIntULT, most, room);
}
