/* Finds how each index runs across the lanes. Only steps that fill whole warps keep a pattern, since an
 * access reads it from a vector's first lane. */
#include "exec_cpu/interp/compiler.h"

/* How far a pattern holds: nowhere, in a vector, in a warp, or in the batch. */
static unsigned reach(cpu_pattern pattern) {
    return (pattern + 1) / 2;
}

static bool rises(cpu_pattern pattern) {
    return pattern && pattern % 2 == 0;
}

static cpu_pattern as_far_as_both(cpu_pattern a, cpu_pattern b, bool is_rising) {
    unsigned both = reach(a) < reach(b) ? reach(a) : reach(b);
    return both ? (cpu_pattern)(2 * both - !is_rising) : CPU_SCATTERED;
}

static cpu_pattern pattern_of_result(const cpu_compiler *c, uint32_t i) {
    const bc_inst *inst = &c->code->insts.at[i];
    kvm_scalar type = bc_scalar_of(c->code, inst->dst[0]);
    if ((type != KVM_I32 && type != KVM_U32) || !inst->src_count || c->lanes.masked_results[i])
        return CPU_SCATTERED;
    cpu_pattern a = c->patterns[inst->src[0]], b = c->patterns[inst->src[inst->src_count - 1]];
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS: return a;
    case BC_ADD: return rises(a) && rises(b) ? CPU_SCATTERED : as_far_as_both(a, b, rises(a) || rises(b));
    case BC_SUB: return rises(b) ? CPU_SCATTERED : as_far_as_both(a, b, rises(a));
    case BC_MUL:
    case BC_MIN:
    case BC_MAX:
    case BC_AND:
    case BC_SHL:
    case BC_SHR: return rises(a) || rises(b) ? CPU_SCATTERED : as_far_as_both(a, b, false);
    default: return CPU_SCATTERED;
    }
}

/* A register's first assignment comes before any read. Returns whether a later one weakened its pattern. */
static bool weaken_patterns(cpu_compiler *c, bool *is_set, bool gives_up) {
    bool changed = false;
    for (uint32_t i = 0; i < c->code->insts.count; i++) {
        const bc_inst *inst = &c->code->insts.at[i];
        for (unsigned k = 0; k < inst->dst_count; k++) {
            bc_ref v = inst->dst[k];
            if (!c->lanes.varies[v]) continue;
            cpu_pattern old = c->patterns[v], new = pattern_of_result(c, i);
            if (inst->dst_count > 1 || (gives_up && c->assignments[v] != i)) new = CPU_SCATTERED;
            if (is_set[v])
                new = rises(old) == rises(new) ? as_far_as_both(old, new, rises(old)) : CPU_SCATTERED;
            changed |= is_set[v] && new != old;
            c->patterns[v] = new;
            is_set[v] = true;
        }
    }
    return changed;
}

void cpu_find_patterns(cpu_compiler *c) {
    enum { MOST_ROUNDS = 4 };
    const bc_code *code = c->code;
    for (bc_ref v = 0; v < code->values.count; v++) {
        const bc_value *value = &code->values.at[v];
        c->patterns[v] = !c->lanes.varies[v]         ? CPU_UNIFORM
                         : value->kind == BC_BUILTIN ? cpu_builtin_pattern(c->program, value)
                                                     : CPU_SCATTERED;
    }
    bool *is_set = BC_NEW(c->scratch, bool, code->values.count);
    for (unsigned round = 1; weaken_patterns(c, is_set, round > MOST_ROUNDS);) round++;
}
