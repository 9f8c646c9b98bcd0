/* Accesses that the target lacks. An array keeps one type, as SPIR-V needs, so if one access to it must be
 * made on integers or on whole words, all are.
 *
 *     store bytes[i], v        shift = 8 * (i % 4)
 *                              loop
 *                         =>       old = atomic.load words[i / 4]
 *                                  new = old with its byte at shift replaced by v
 *                                  break if atomic.cas(words[i / 4], old, new) == old
 *                              end
 */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

typedef struct array {
    kvm_type written; /* its type before this pass */
    bool changes, as_words;
    bc_ref skew; /* in bytes, or BC_NONE */
} array;

typedef struct adapter {
    bc_gpu_lowering *g;
    array *arrays; /* for each value */
} adapter;

typedef struct place {
    bc_ref array, index;
    unsigned component;
} place;

static bool has_access(const adapter *a, bc_op op, kvm_scalar type, bc_ref ref) {
    bc_value_kind kind = a->g->code->values.at[ref].kind;
    return bc_gpu_has(
        a->g,
        (bc_gpu_need){.op = op, .type = type, .shared = kind == BC_SHARED_ARRAY || kind == BC_LOCAL_ARRAY});
}

static void retype_narrow(adapter *a, bc_ref ref) {
    bc_value *value = &a->g->code->values.at[ref];
    unsigned size = bc_scalar_size(value->type.scalar);
    kvm_scalar plain = size == 1 ? KVM_U8 : KVM_U16;
    array *plan = &a->arrays[ref];
    plan->as_words = !has_access(a, BC_LOAD, plain, ref);
    value->type.scalar = plan->as_words ? KVM_U32 : plain;
    if (!plan->as_words) return;
    if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY)
        value->bits = (value->bits * value->type.components * size + 3) / 4;
    value->type.components = 1;
    if (value->type.access == KVM_OUT) value->type.access = KVM_INOUT;
}

static void plan_access(adapter *a, const bc_inst *inst) {
    bc_ref ref = inst->src[0];
    array *plan = &a->arrays[ref];
    kvm_type *type = &a->g->code->values.at[ref].type;
    if (plan->changes) return;
    *plan = (array){.written = *type, .skew = BC_NONE};
    if (bc_is_storage_only(type->scalar)) {
        plan->changes = !has_access(a, BC_LOAD, type->scalar, ref);
        if (plan->changes) retype_narrow(a, ref);
    } else if (bc_op_is(inst->op, BC_IS_ATOMIC) && bc_is_float(type->scalar)) {
        plan->changes = !has_access(a, inst->op, type->scalar, ref);
        if (plan->changes) type->scalar = bc_unsigned(type->scalar);
    }
}

static void plan_skews(adapter *a) {
    bc_gpu_lowering *g = a->g;
    for (uint32_t k = 0, count = g->inputs.count; k < count; k++) {
        array *plan = &a->arrays[g->code->params.at[k]];
        if (!plan->as_words || g->inputs.at[k].kind != BC_GPU_ARRAY) continue;
        g->inputs.at[k].as_words = true;
        plan->skew = bc_gpu_hidden(g, BC_GPU_SKEW, g->inputs.at[k].index, 0);
    }
}

/* Returns the variable that holds what the memory was last seen to hold. */
static bc_ref open_retries(bc_builder *b, place at) {
    kvm_type *type = &b->code->values.at[at.array].type;
    if (type->access == KVM_OUT) type->access = KVM_INOUT;
    bc_ref seen = bc_gpu_read(b, BC_ATOMIC_LOAD, at.array, at.index, at.component, BC_NONE);
    bc_emit(b, BC_LOOP, BC_NONE, BC_NONE, BC_NONE, BC_NONE)->aux = BC_GPU_RETRIES;
    return seen;
}

static void close_retries(bc_builder *b, place at, bc_ref seen, bc_ref wanted) {
    bc_ref found = bc_gpu_compare_and_swap(b, at.array, at.index, at.component, seen, wanted);
    bc_break(b, bc_op2(b, BC_EQ, found, seen));
    bc_assign(b, seen, found);
    bc_end(b);
}

static bc_ref update_by_retries(bc_builder *b, bc_op op, place at, bc_ref operand) {
    bc_ref seen = open_retries(b, at);
    bc_ref combined =
        bc_op2(b, bc_atomic_operation(op), bc_bits(b, bc_scalar_of(b->code, operand), seen), operand);
    close_retries(b, at, seen, bc_bits(b, bc_scalar_of(b->code, seen), combined));
    return seen;
}

/* Between a register's value and a narrow scalar's bits, in the low end of a u32. */
static bc_ref widen(bc_builder *b, kvm_scalar type, bc_ref bits) {
    if (type == KVM_F16) return bc_op1(b, BC_UNPACK_F16, bits);
    if (type == KVM_U8 || type == KVM_U16) return bits;
    unsigned spare = 32 - 8 * bc_scalar_size(type);
    bc_ref raised = bc_bits(b, bc_widened(type), bc_op_int(b, BC_SHL, bits, spare));
    return type == KVM_BF16 ? raised : bc_op_int(b, BC_SHR, raised, spare);
}

static bc_ref narrow(bc_builder *b, kvm_scalar type, bc_ref value) {
    if (type == KVM_F16) return bc_op1(b, BC_PACK_F16, value);
    bc_ref bits = bc_bits(b, KVM_U32, value);
    if (type != KVM_BF16) return bits;
    bc_ref high = bc_op_int(b, BC_SHR, bits, 16),
           bias = bc_op_int(b, BC_ADD, bc_op_int(b, BC_AND, high, 1), 0x7fff);
    bc_ref rounded = bc_op_int(b, BC_SHR, bc_op2(b, BC_ADD, bits, bias), 16);
    bc_ref is_nan = bc_op1(b, BC_ISNAN, value);
    return bc_select(b, is_nan, bc_op_int(b, BC_OR, high, 0x40), rounded);
}

/* Moves `at` to the word that holds its scalar, and returns the scalar's first bit there. */
static bc_ref find_in_word(bc_builder *b, const array *plan, place *at) {
    bc_ref byte = bc_op_int(b, BC_MUL, at->index, bc_element_size(plan->written));
    byte = bc_op_int(b, BC_ADD, byte, (int64_t)at->component * bc_scalar_size(plan->written.scalar));
    if (plan->skew != BC_NONE)
        byte = bc_op2(b, BC_ADD, byte, bc_to(b, bc_scalar_of(b->code, byte), plan->skew));
    *at = (place){at->array, bc_op_int(b, BC_SHR, byte, 2), 0};
    return bc_op_int(b, BC_SHL, bc_op_int(b, BC_AND, bc_to(b, KVM_U32, byte), 3), 3);
}

static void access_word(bc_builder *b, const array *plan, const bc_inst *inst, place at) {
    bc_value value = b->code->values.at[at.array];
    kvm_scalar type = plan->written.scalar;
    uint32_t ones = (1u << 8 * bc_scalar_size(type)) - 1;
    bool others_write = value.kind != BC_LOCAL_ARRAY && value.type.access != KVM_IN;
    bc_ref shift = find_in_word(b, plan, &at);
    if (inst->op == BC_LOAD) {
        bc_ref word = bc_gpu_read(b, others_write ? BC_ATOMIC_LOAD : BC_LOAD, at.array, at.index, 0, BC_NONE);
        bc_assign(b, inst->dst[0],
                  widen(b, type, bc_op_int(b, BC_AND, bc_op2(b, BC_SHR, word, shift), ones)));
        return;
    }
    bc_ref bits = bc_op2(b, BC_SHL, bc_op_int(b, BC_AND, narrow(b, type, inst->src[2]), ones), shift);
    bc_ref neighbours = bc_op1(b, BC_NOT, bc_op2(b, BC_SHL, bc_u32(b, ones), shift));
    bc_ref word =
        others_write ? open_retries(b, at) : bc_gpu_read(b, BC_LOAD, at.array, at.index, 0, BC_NONE);
    bc_ref merged = bc_op2(b, BC_OR, bc_op2(b, BC_AND, word, neighbours), bits);
    if (others_write)
        close_retries(b, at, word, merged);
    else
        bc_gpu_write(b, BC_STORE, at.array, at.index, 0, merged);
}

static void access_bits(bc_builder *b, kvm_scalar type, const bc_inst *inst, place at) {
    bool is_narrow = bc_is_storage_only(type);
    bc_ref bits = BC_NONE;
    if (inst->src_count > 2)
        bits = is_narrow ? narrow(b, type, inst->src[2]) : bc_bits(b, bc_unsigned(type), inst->src[2]);
    if (inst->dst_count) {
        bits = bc_gpu_read(b, inst->op, at.array, at.index, at.component, bits);
        bc_assign(b, inst->dst[0], is_narrow ? widen(b, type, bits) : bc_bits(b, type, bits));
    } else if (bits != BC_NONE) {
        bc_gpu_write(b, inst->op, at.array, at.index, at.component, bits);
    }
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const adapter *a = context;
    if (!bc_op_is(inst->op, BC_IS_ACCESS)) return false;
    place at = {inst->src[0], inst->src[1], bc_access_component(inst)};
    const array *plan = &a->arrays[at.array];
    kvm_scalar type = plan->written.scalar;
    bool orders = inst->op == BC_ATOMIC_MIN || inst->op == BC_ATOMIC_MAX;
    if (plan->changes ? orders || inst->op == BC_ATOMIC_ADD
                      : orders && !has_access(a, inst->op, type, at.array)) {
        bc_ref old = update_by_retries(b, inst->op, at, inst->src[2]);
        if (inst->dst_count) bc_assign(b, inst->dst[0], bc_bits(b, type, old));
    } else if (plan->as_words) {
        access_word(b, plan, inst, at);
    } else if (plan->changes) {
        access_bits(b, type, inst, at);
    } else {
        return false;
    }
    return true;
}

static bc_ref updated(bc_builder *b, const bc_inst *atomic, bc_ref old) {
    bc_ref operand = atomic->src[atomic->src_count - 1];
    bc_op op = bc_atomic_operation(atomic->op);
    if (op != BC_NOP) return bc_op2(b, op, old, operand);
    return atomic->op == BC_ATOMIC_CAS ? bc_select(b, bc_op2(b, BC_EQ, old, atomic->src[2]), operand, old)
                                       : operand;
}

/* No GPU has atomics on a thread's own memory, and none needs them. */
static bool rewrite_local_atomic(bc_builder *b, const bc_inst *inst, void *context) {
    (void)context;
    if (!bc_op_is(inst->op, BC_IS_ATOMIC) || b->code->values.at[inst->src[0]].kind != BC_LOCAL_ARRAY)
        return false;
    place at = {inst->src[0], inst->src[1], bc_access_component(inst)};
    bc_ref old = bc_gpu_read(b, BC_LOAD, at.array, at.index, at.component, BC_NONE);
    if (inst->op != BC_ATOMIC_LOAD)
        bc_gpu_write(b, BC_STORE, at.array, at.index, at.component, updated(b, inst, old));
    if (inst->dst_count) bc_assign(b, inst->dst[0], old);
    return true;
}

void bc_gpu_adapt_memory(bc_gpu_lowering *g) {
    bc_rewrite(g->code, rewrite_local_atomic, NULL);
    bc_arena *scratch = bc_arena_child(g->arena);
    adapter a = {g, BC_NEW(scratch, array, g->code->values.count)};
    BC_EACH (const bc_inst, inst, g->code->insts)
        if (bc_op_is(inst->op, BC_IS_ACCESS)) plan_access(&a, inst);
    plan_skews(&a);
    bc_rewrite(g->code, rewrite, &a);
    bc_arena_free(scratch);
}
