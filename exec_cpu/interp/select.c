/* Decides which instructions need a step of their own. */
#include "exec_cpu/interp/compiler.h"

static bool is_plain_result(const cpu_compiler *c, uint32_t i) {
    const bc_inst *inst = &c->code->insts.at[i];
    return inst->dst_count == 1 && c->assignments[inst->dst[0]] == i && !c->lanes.masked_results[i];
}

static bool is_copy(const bc_inst *inst) {
    return inst->op == BC_COPY || inst->op == BC_BITS;
}

static bool is_same_in_every_batch(const cpu_compiler *c, uint32_t i) {
    const bc_inst *inst = &c->code->insts.at[i];
    if (!bc_op_is(inst->op, BC_IS_PURE) || !is_plain_result(c, i) || c->lanes.varies[inst->dst[0]])
        return false;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (!c->fixed[inst->src[k]]) return false;
    return true;
}

static void find_fixed(cpu_compiler *c) {
    const bc_code *code = c->code;
    for (bc_ref v = 0; v < code->values.count; v++) {
        const bc_value *value = &code->values.at[v];
        c->homes[v] = v;
        c->fixed[v] =
            value->kind == BC_BUILTIN ? value->bits == BC_GDIM : c->assignments[v] == BC_NEVER_ASSIGNED;
    }
    for (uint32_t i = 0; i < code->insts.count; i++) {
        c->choices[i] = (cpu_choice){.fate = CPU_STEP, .absorbed = BC_NONE};
        if (!is_same_in_every_batch(c, i)) continue;
        c->choices[i].fate = code->insts.at[i].op == BC_LEN ? CPU_INPUT : CPU_SETUP;
        c->fixed[code->insts.at[i].dst[0]] = true;
    }
}

/* A copy can go if its operand does not change while the result is wanted. */
static void find_aliases(cpu_compiler *c) {
    const bc_code *code = c->code;
    const cpu_span *spans = cpu_find_spans(c);
    /* For each assignment, the next to the same register; for each register, the next from here on. */
    uint32_t *later = BC_NEW(c->scratch, uint32_t, 2 * (size_t)code->insts.count);
    uint32_t *upcoming = BC_NEW(c->scratch, uint32_t, code->values.count);
    for (bc_ref v = 0; v < code->values.count; v++) upcoming[v] = BC_NONE;
    for (uint32_t i = code->insts.count; i--;)
        for (unsigned k = 0; k < code->insts.at[i].dst_count; k++) {
            later[2 * i + k] = upcoming[code->insts.at[i].dst[k]];
            upcoming[code->insts.at[i].dst[k]] = i;
        }
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->dst_count; k++) upcoming[inst->dst[k]] = later[2 * i + k];
        if (!is_copy(inst) || c->choices[i].fate != CPU_STEP || !is_plain_result(c, i)) continue;
        bc_ref result = inst->dst[0], home = c->homes[inst->src[0]];
        if (c->lanes.varies[result] != c->lanes.varies[home] || upcoming[home] < spans[result].last) continue;
        c->homes[result] = home;
        c->choices[i].fate = CPU_ALIAS;
    }
}

static bool is_sum_with_uniform(const cpu_compiler *c, uint32_t i) {
    const bc_inst *inst = &c->code->insts.at[i];
    return inst->op == BC_ADD && c->choices[i].fate == CPU_STEP && is_plain_result(c, i) &&
           bc_scalar_of(c->code, inst->dst[0]) == KVM_U32 &&
           (!c->lanes.varies[inst->src[0]] || !c->lanes.varies[inst->src[1]]);
}

/* An access adds a uniform term to its index for nothing. The sum moves down into it, within straight code
 * that leaves the terms alone. */
static void absorb_sums(cpu_compiler *c) {
    const bc_code *code = c->code;
    const uint32_t *uses = bc_count_uses(c->scratch, code);
    uint32_t *changed_at = BC_NEW(c->scratch, uint32_t, code->values.count);
    for (uint32_t i = 0, straight_from = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (bc_op_is(inst->op, BC_IS_FLOW)) straight_from = i;
        uint32_t at = inst->op == BC_LOAD || inst->op == BC_STORE ? c->assignments[inst->src[1]] : BC_NONE;
        if (at < i && at >= straight_from && uses[inst->src[1]] == 1 && is_sum_with_uniform(c, at)) {
            const bc_ref *terms = code->insts.at[at].src;
            if (changed_at[c->homes[terms[0]]] <= at && changed_at[c->homes[terms[1]]] <= at) {
                c->choices[at].fate = CPU_ABSORBED;
                c->choices[i].absorbed = at;
            }
        }
        for (unsigned k = 0; c->choices[i].fate != CPU_ALIAS && k < inst->dst_count; k++)
            changed_at[inst->dst[k]] = i;
    }
}

void cpu_select(cpu_compiler *c) {
    uint32_t values = c->code->values.count;
    c->choices = BC_NEW(c->scratch, cpu_choice, c->code->insts.count);
    c->homes = BC_NEW(c->scratch, bc_ref, values);
    c->fixed = BC_NEW(c->scratch, bool, values);
    c->patterns = BC_NEW(c->scratch, cpu_pattern, values);
    c->unstored = BC_NEW(c->scratch, bool, values);
    c->is_lent = BC_NEW(c->scratch, bool, values);
    find_fixed(c);
    find_aliases(c);
    cpu_find_patterns(c);
    absorb_sums(c);
}
