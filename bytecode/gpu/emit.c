/* Small things that several of the GPU passes need. */
#include "bytecode/gpu/passes.h"

bool bc_gpu_has(const bc_gpu_lowering *g, bc_gpu_need need) {
    if (need.op == BC_ROUND && g->target->truncates_wrongly) return false;
    need.fast = g->kernel->function->fast;
    return g->target->has && g->target->has(g->target->device, need);
}

bool bc_gpu_has_op(const bc_gpu_lowering *g, bc_op op, kvm_scalar type) {
    return bc_gpu_has(g, (bc_gpu_need){.op = op, .type = type});
}

void bc_gpu_add_input(bc_gpu_lowering *g, bc_ref value, bc_gpu_input input) {
    kvm_type type = bc_type_of(g->code, value);
    input.size = type.rank || bc_is_64(type.scalar) ? 8 : 4;
    BC_PUSH(g->arena, g->inputs, input);
    BC_PUSH(g->arena, g->code->params, value);
}

bc_ref bc_gpu_hidden(bc_gpu_lowering *g, bc_gpu_input_kind kind, uint32_t index, unsigned component) {
    const uint32_t key[] = {kind, index, component};
    uint32_t *slot = bc_map_slot(g->arena, &g->input_numbers, key, sizeof key);
    if (!*slot) {
        kvm_type type =
            bc_gpu_is_array(kind) ? (kvm_type){KVM_U32, 1, 1, KVM_INOUT} : bc_scalar_type(KVM_U32);
        *slot = bc_add_register(g->code, type, NULL) + 1;
        bc_gpu_add_input(
            g, *slot - 1,
            (bc_gpu_input){.kind = (uint8_t)kind, .component = (uint8_t)component, .index = index});
    }
    return *slot - 1;
}

bc_gpu_old_code bc_gpu_take_code(bc_gpu_lowering *g) {
    bc_gpu_old_code old = {g->code->insts.at, g->code->insts.count};
    g->code->insts.at = NULL;
    g->code->insts.count = g->code->insts.capacity = 0;
    BC_RESERVE(g->arena, g->code->insts, old.count + 1);
    return old;
}

void bc_gpu_check_size(const bc_gpu_lowering *g) {
    if (g->code->insts.count > BC_MAX_LOWERED_INSTS) bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
}

void bc_gpu_keep(bc_gpu_lowering *g, const bc_inst *insts, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) BC_PUSH(g->arena, g->code->insts, insts[i]);
    bc_gpu_check_size(g);
}

bc_builder bc_gpu_builder(const bc_gpu_lowering *g) {
    return (bc_builder){.code = g->code, .loc = g->kernel->function->loc};
}

static void mention(bc_gpu_mentions *mentions, uint32_t inst) {
    if (mentions->first == BC_NONE) mentions->first = inst;
    mentions->last = inst;
}

bc_gpu_mentions *bc_gpu_find_mentions(bc_arena *arena, const bc_code *code) {
    bc_gpu_mentions *mentions = BC_NEW(arena, bc_gpu_mentions, code->values.count);
    for (bc_ref value = 0; value < code->values.count; value++) mentions[value].first = BC_NONE;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) mention(&mentions[inst->src[k]], i);
        for (unsigned k = 0; k < inst->dst_count; k++) mention(&mentions[inst->dst[k]], i);
    }
    return mentions;
}

static uint32_t component_aux(const bc_builder *b, bc_ref array, unsigned component) {
    return bc_type_of(b->code, array).components > 1 ? component + 1 : 0;
}

bc_ref bc_gpu_read(bc_builder *b, bc_op op, bc_ref array, bc_ref index, unsigned component, bc_ref value) {
    bc_ref result = bc_temporary(b, bc_widened(bc_scalar_of(b->code, array)));
    bc_emit(b, op, result, array, index, value)->aux = component_aux(b, array, component);
    return result;
}

void bc_gpu_write(bc_builder *b, bc_op op, bc_ref array, bc_ref index, unsigned component, bc_ref value) {
    bc_emit(b, op, BC_NONE, array, index, value)->aux = component_aux(b, array, component);
}

bc_ref bc_gpu_compare_and_swap(bc_builder *b, bc_ref array, bc_ref index, unsigned component, bc_ref expected,
                               bc_ref value) {
    bc_ref operands[] = {bc_temporary(b, bc_scalar_of(b->code, array)), array, index, expected, value};
    bc_emit_copy(b, &(bc_inst){.op = BC_ATOMIC_CAS,
                               .dst_count = 1,
                               .src_count = 4,
                               .aux = component_aux(b, array, component),
                               .dst = operands,
                               .src = operands + 1});
    return operands[0];
}

unsigned bc_gpu_split(bc_builder *b, bc_ref value, bc_ref words[2]) {
    kvm_scalar type = bc_scalar_of(b->code, value);
    if (type != KVM_BOOL) value = bc_bits(b, bc_unsigned(type), value);
    words[0] = bc_to(b, KVM_U32, value);
    words[1] = bc_is_64(type) ? bc_to(b, KVM_U32, bc_op_int(b, BC_SHR, value, 32)) : BC_NONE;
    return bc_gpu_word_count(type);
}

bc_ref bc_gpu_join(bc_builder *b, kvm_scalar type, const bc_ref words[2]) {
    if (type == KVM_BOOL) return bc_op_int(b, BC_NE, words[0], 0);
    if (!bc_is_64(type)) return bc_bits(b, type, words[0]);
    bc_ref high = bc_op_int(b, BC_SHL, bc_to(b, KVM_U64, words[1]), 32);
    return bc_bits(b, type, bc_op2(b, BC_OR, high, bc_to(b, KVM_U64, words[0])));
}

bc_ref bc_gpu_vote(bc_builder *b, bc_team team, bc_ref condition) {
    if (team == BC_TEAM_WARP) return bc_op2(b, BC_WARP_ANY, condition, bc_bool(b, true));
    return team == BC_TEAM_BLOCK ? bc_op1(b, BC_BLOCK_ANY, condition) : condition;
}
