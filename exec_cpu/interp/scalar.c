/* Instructions done without vectors: those that have no vector code, and some whose lanes all agree. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/handlers.h"

typedef struct operand_types {
    kvm_scalar a, b, c, result;
} operand_types;

static operand_types types_of(const cpu_step *step, const cpu_batch *batch) {
    const bc_inst *inst = step->inst;
    unsigned last = inst->src_count - 1u;
    return (operand_types){cpu_type_of(batch, inst->src[0]), cpu_type_of(batch, inst->src[last ? 1 : 0]),
                           cpu_type_of(batch, inst->src[last]), cpu_type_of(batch, inst->dst[0])};
}

static uint64_t evaluate(const cpu_step *step, char *frame, operand_types types, uint32_t warp,
                         uint32_t lane) {
    const bc_inst *inst = step->inst;
    uint64_t a = cpu_read_lane(frame, step->a, types.a, warp, lane);
    uint64_t b = inst->src_count > 1 ? cpu_read_lane(frame, step->b, types.b, warp, lane) : 0;
    uint64_t c = inst->src_count > 2 ? cpu_read_lane(frame, step->c, types.c, warp, lane) : 0;
    return bc_eval(inst->op, inst->op == BC_SELECT ? types.c : types.a, types.result, a, b, c);
}

const cpu_step *cpu_eval_once(const cpu_step *step, cpu_batch *batch) {
    operand_types types = types_of(step, batch);
    cpu_write_warp(batch->frame, step->dst, types.result, 0, evaluate(step, batch->frame, types, 0, 0));
    return step + 1;
}

const cpu_step *cpu_eval_each(const cpu_step *step, cpu_batch *batch) {
    operand_types types = types_of(step, batch);
    EACH_BIT (warp, batch->active.live)
        EACH_BIT (lane, batch->active.warps[warp])
            cpu_write_lane(batch->frame, step->dst, types.result, warp, lane,
                           evaluate(step, batch->frame, types, warp, lane));
    return step + 1;
}

/* Loops over uniform counters do these on every trip. Like the vector comparisons, they take their jump if
 * the result is false. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and an operator */
#define UNIFORM_COMPARISON(name, T, operator)                                                                \
    static const cpu_step *name(const cpu_step *step, cpu_batch *batch) {                                    \
        bool holds =                                                                                         \
            *(const T *)(batch->frame + step->a.offset) operator*(const T *)(batch->frame + step->b.offset); \
        *(uint32_t *)(batch->frame + step->dst.offset) = -(uint32_t)holds;                                   \
        return cpu_next_if(step, holds);                                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

UNIFORM_COMPARISON(is_equal, uint32_t, ==)
UNIFORM_COMPARISON(is_unequal, uint32_t, !=)
UNIFORM_COMPARISON(is_below, uint32_t, <)
UNIFORM_COMPARISON(is_not_above, uint32_t, <=)
UNIFORM_COMPARISON(is_less, int32_t, <)
UNIFORM_COMPARISON(is_not_greater, int32_t, <=)

cpu_handler *cpu_uniform_comparison(bc_op op, kvm_scalar type) {
    if (type != KVM_I32 && type != KVM_U32) return NULL;
    switch (op) {
    case BC_EQ: return is_equal;
    case BC_NE: return is_unequal;
    case BC_LT: return type == KVM_I32 ? is_less : is_below;
    case BC_LE: return type == KVM_I32 ? is_not_greater : is_not_above;
    default: return NULL;
    }
}
