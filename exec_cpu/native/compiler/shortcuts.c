/* Shortcuts for the code of full groups. Most groups go the same way at an `if` on their thread's ids, and
 * the two ends of a run of lanes show it. Those need no mask there. The few that diverge cross over to the
 * same place in the masked code. */
#include "exec_cpu/native/compiler/generator.h"

enum { DEEPEST = 6, LONGEST_APPROACH = 64 };

/* Each is sufficient, and neither need hold. */
typedef struct verdict {
    ir all, none;
} verdict;

/* The first of the instructions before a branch that can simply be done again. */
static uint32_t find_approach(const generator *g, uint32_t branch) {
    uint32_t first = branch;
    for (; first && branch - first < LONGEST_APPROACH; first--) {
        const bc_inst *inst = &g->code.insts.at[first - 1];
        if (!bc_op_is(inst->op, BC_IS_PURE) || inst->dst_count != 1 ||
            g->assignments[inst->dst[0]] != first - 1)
            break;
    }
    return first;
}

static bool is_logic(bc_op op) {
    return op == BC_AND || op == BC_OR || op == BC_NOT;
}

static bool has_verdict(const generator *g, bc_ref v, uint32_t first, uint32_t branch, unsigned depth) {
    if (gen_is_uniform(g->registers[v].shape)) return true;
    if (g->assignments[v] < first || g->assignments[v] >= branch || !depth) return false;
    const bc_inst *inst = &g->code.insts.at[g->assignments[v]];
    bool compares = (inst->op == BC_EQ || inst->op == BC_NE || inst->op == BC_LT || inst->op == BC_LE) &&
                    bc_is_int(bc_scalar_of(&g->code, inst->src[0])) &&
                    !bc_is_64(bc_scalar_of(&g->code, inst->src[0]));
    for (unsigned k = 0; k < inst->src_count; k++) {
        bc_ref operand = inst->src[k];
        if (is_logic(inst->op) ? !has_verdict(g, operand, first, branch, depth - 1)
                               : !compares || g->registers[operand].shape.form == GEN_LANES)
            return false;
    }
    return true;
}

bool gen_has_shortcut(const generator *g, uint32_t branch) {
    return g->lanes.diverges[branch] &&
           has_verdict(g, g->code.insts.at[branch].src[0], find_approach(g, branch), branch, DEEPEST);
}

static verdict both(generator *g, verdict a, verdict b) {
    return (verdict){gen_op(g, LLVMAnd, a.all, b.all), gen_op(g, LLVMAnd, a.none, b.none)};
}

static verdict opposite(verdict v) {
    return (verdict){v.none, v.all};
}

static verdict conjunction(generator *g, verdict a, verdict b) {
    return (verdict){gen_op(g, LLVMAnd, a.all, b.all), gen_op(g, LLVMOr, a.none, b.none)};
}

static ir is_below(generator *g, ir x, int64_t limit) {
    return gen_compare(g, LLVMIntSLT, x, gen_int(x, (uint64_t)limit));
}

static ir is_above(generator *g, ir x, int64_t limit) {
    return gen_compare(g, LLVMIntSGT, x, gen_int(x, (uint64_t)limit));
}

/* Whether a run that starts at `first`, in 64 bits, stays in its own type as it rises. */
static ir never_wraps(generator *g, kvm_scalar type, ir first, int64_t rise) {
    int64_t lowest = bc_is_signed(type) ? INT32_MIN : 0, highest = lowest + UINT32_MAX;
    if (!rise) return gen_constant(KVM_BOOL, true);
    return rise > 0 ? is_below(g, first, highest - rise + 1) : is_above(g, first, lowest - rise - 1);
}

static verdict compare_run(generator *g, bc_op op, gen_value a, gen_value b, unsigned p, int64_t lanes) {
    int64_t a_rise = (int32_t)a.shape.slope * (lanes - 1), b_rise = (int32_t)b.shape.slope * (lanes - 1);
    LLVMOpcode extend = bc_is_signed(a.type) ? LLVMSExt : LLVMZExt;
    ir x = gen_cast(g, extend, a.at[p], LLVMInt64Type()), y = gen_cast(g, extend, b.at[p], LLVMInt64Type());
    /* From the first lane's a - b, the lanes' go down by `fall` at most, and up by `rise`. */
    int64_t fall = b_rise > a_rise ? b_rise - a_rise : 0, rise = a_rise > b_rise ? a_rise - b_rise : 0;
    ir gap = gen_op(g, LLVMSub, x, y), less = is_below(g, gap, -rise), greater = is_above(g, gap, fall);
    ir at_most = is_below(g, gap, 1 - rise), at_least = is_above(g, gap, fall - 1);
    verdict equal = {gen_op(g, LLVMAnd, at_most, at_least), gen_op(g, LLVMOr, less, greater)};
    verdict v = op == BC_LT   ? (verdict){less, at_least}
                : op == BC_LE ? (verdict){at_most, greater}
                : op == BC_EQ ? equal
                              : opposite(equal);
    ir is_sound = gen_op(g, LLVMAnd, never_wraps(g, a.type, x, a_rise), never_wraps(g, b.type, y, b_rise));
    return both(g, v, (verdict){is_sound, is_sound});
}

static verdict compare(generator *g, const bc_inst *inst) {
    gen_value a = gen_read(g, inst->src[0]), b = gen_read(g, inst->src[1]);
    if (a.shape.form == GEN_GROUP && b.shape.form == GEN_GROUP)
        return compare_run(g, inst->op, a, b, 0, g->width);
    a = gen_widen(g, a, GEN_VECTOR);
    b = gen_widen(g, b, GEN_VECTOR);
    verdict v = compare_run(g, inst->op, a, b, 0, VECTOR_LANES);
    for (unsigned p = 1; p < g->vector_count; p++)
        v = both(g, v, compare_run(g, inst->op, a, b, p, VECTOR_LANES));
    return v;
}

static verdict judge(generator *g, bc_ref v) {
    if (gen_is_uniform(g->registers[v].shape)) {
        ir holds = gen_read(g, v).at[0];
        return (verdict){holds, LLVMBuildNot(g->b, holds, "")};
    }
    const bc_inst *inst = &g->code.insts.at[g->assignments[v]];
    if (!is_logic(inst->op)) return compare(g, inst);
    verdict a = judge(g, inst->src[0]);
    if (inst->op == BC_NOT) return opposite(a);
    verdict b = judge(g, inst->src[1]);
    return inst->op == BC_AND ? conjunction(g, a, b) : opposite(conjunction(g, opposite(a), opposite(b)));
}

void gen_take_shortcut(generator *g, uint32_t branch, ir_block otherwise) {
    verdict v = judge(g, g->code.insts.at[branch].src[0]);
    ir_block taken = gen_block(g), crossing = gen_block(g);
    g->crossings[find_approach(g, branch)] = crossing;
    gen_unless(g, LLVMBuildNot(g->b, v.all, ""), taken, GEN_EVEN);
    gen_unless(g, v.none, crossing, GEN_RARELY);
    gen_jump(g, otherwise, taken);
}
