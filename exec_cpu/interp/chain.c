/* Finds the runs of arithmetic that become chains. */
#include "exec_cpu/interp/compiler.h"

typedef enum form { FORM_N, FORM_V, FORM_U, FORM_X, FORM_Y } form;

enum { TYPE_i32 = KVM_I32, TYPE_u32 = KVM_U32, TYPE_f32 = KVM_F32, TYPE_f64 = KVM_F64 };

typedef struct shape {
    uint8_t op, type, position, forms[2];
} shape;

static const shape shapes[] = {
    {0},
#define LINK(name, op, T, position, first, second, ...) \
    {BC_##op, TYPE_##T, position, {FORM_##first, FORM_##second}},
#include "exec_cpu/interp/links.def"
#undef LINK
};

static uint16_t find_code(shape wanted) {
    bool signed_matters = wanted.op == BC_SHR || wanted.op == BC_LT || wanted.op == BC_LE;
    if (wanted.type == KVM_I32 && !signed_matters) wanted.type = KVM_U32;
    for (size_t code = 1; code < BC_COUNT(shapes); code++) {
        const shape *s = &shapes[code];
        if (s->op == wanted.op && s->type == wanted.type && s->position == wanted.position &&
            s->forms[0] == wanted.forms[0] && s->forms[1] == wanted.forms[1])
            return (uint16_t)code;
    }
    return CPU_LINK_END;
}

/* The link that does an instruction with operand `position` in the accumulator, if there is one. */
static cpu_link_choice link_with(const cpu_compiler *c, const bc_inst *inst, unsigned position) {
    cpu_link_choice link = {.x = c->homes[inst->src[position]], .others = {BC_NONE, BC_NONE}};
    bool commutes = bc_op_is(inst->op, BC_IS_COMMUTES) || inst->op == BC_FMA;
    shape wanted = {(uint8_t)inst->op,
                    bc_scalar_of(c->code, inst->src[0]),
                    (uint8_t)(commutes && position == 1 ? 0 : position),
                    {0}};
    for (unsigned k = 0, n = 0; k < inst->src_count && n < 2; k++) {
        if (k == position) continue;
        bc_ref home = c->homes[inst->src[k]];
        form f = !c->lanes.varies[home]                    ? FORM_U
                 : n == 0 && home == link.x                ? FORM_X
                 : position == 2 && home == link.others[0] ? FORM_Y
                                                           : FORM_V;
        if (f == FORM_U || f == FORM_V) link.others[n] = home;
        link.reads_of_x += f == FORM_X;
        wanted.forms[n++] = (uint8_t)f;
    }
    link.reads_of_x++;
    link.code = find_code(wanted);
    return link;
}

/* Prefers a link that finds its operand in the accumulator already. */
static cpu_link_choice choose_link(const cpu_compiler *c, uint32_t i, bc_ref held) {
    const bc_inst *inst = &c->code->insts.at[i];
    cpu_link_choice best = {.code = CPU_LINK_END};
    if (!bc_op_is(inst->op, BC_IS_PURE) || inst->dst_count != 1 || !c->lanes.varies[inst->dst[0]] ||
        c->lanes.masked_results[i])
        return best;
    if (bc_scalar_size(bc_scalar_of(c->code, inst->src[0])) > c->program->isa->chain_lane_size) return best;
    for (unsigned k = 0; k < inst->src_count; k++) {
        bc_ref home = c->homes[inst->src[k]];
        if (!c->lanes.varies[home] || (best.code && home != held)) continue;
        cpu_link_choice link = link_with(c, inst, k);
        link.loads = home != held;
        if (link.code) best = link;
        if (link.code && home == held) break;
    }
    return best;
}

static uint32_t *count_reads(const cpu_compiler *c) {
    uint32_t *reads = BC_NEW(c->scratch, uint32_t, c->code->values.count);
    for (uint32_t i = 0; i < c->code->insts.count; i++) {
        const bc_inst *inst = &c->code->insts.at[i];
        for (unsigned k = 0; c->choices[i].fate != CPU_ALIAS && k < inst->src_count; k++)
            reads[c->homes[inst->src[k]]]++;
    }
    return reads;
}

static bool can_lend(const cpu_compiler *c, bc_ref value, const uint32_t *reads) {
    uint32_t at = value == BC_NONE ? BC_NONE : c->assignments[value];
    if (at >= BC_ASSIGNED_OFTEN || reads[value] != 1 || c->lanes.masked_results[at]) return false;
    const bc_inst *load = &c->code->insts.at[at];
    if (load->op != BC_LOAD || c->patterns[load->src[1]] != CPU_RAMP) return false;
    kvm_type array = bc_type_of(c->code, load->src[0]);
    return array.access == KVM_IN && array.components == 1 &&
           bc_scalar_size(array.scalar) == sizeof(uint32_t);
}

/* A link that loads its operand would gain nothing from the one before, so it starts a new chain. */
void cpu_find_chains(cpu_compiler *c) {
    const uint32_t *reads = count_reads(c);
    bc_ref held = BC_NONE;
    for (uint32_t i = 0, previous = 0; i < c->code->insts.count; i++) {
        if (c->choices[i].fate != CPU_STEP) continue;
        cpu_link_choice link = c->choices[i].link = choose_link(c, i, held);
        if (link.code && !link.loads) {
            c->choices[previous].link.goes_on = true;
            c->unstored[held] = c->assignments[held] != BC_ASSIGNED_OFTEN && reads[held] == link.reads_of_x;
        }
        const bc_ref operands[] = {link.x, link.others[0], link.others[1]};
        for (unsigned k = 0; link.code && k < BC_COUNT(operands); k++)
            if (can_lend(c, operands[k], reads)) c->is_lent[operands[k]] = c->choices[i].link.borrows = true;
        held = link.code ? c->code->insts.at[i].dst[0] : BC_NONE;
        previous = i;
    }
}
