/* Types, constants, inputs, built-ins and registers. */
#include "exec_vulkan/spirv/translator.h"

#include <assert.h>

static vks_id declare_type(vks_writer *w, kvm_scalar type) {
    if (type == KVM_BOOL) return vks_global(w, SpvOpTypeBool, 0, NULL, 0);
    uint32_t bits = 8 * bc_scalar_size(type);
    if (type == KVM_F64) vks_need(w, SpvCapabilityFloat64);
    if (bc_is_float(type)) return vks_global(w, SpvOpTypeFloat, 0, &bits, 1);
    if (bits != 32)
        vks_need(w, bits == 8 ? SpvCapabilityInt8 : bits == 16 ? SpvCapabilityInt16 : SpvCapabilityInt64);
    return vks_global(w, SpvOpTypeInt, 0, VKS_OPERANDS(bits, 0));
}

vks_id vks_type(vks_translator *t, kvm_scalar type) {
    if (!t->types[type]) t->types[type] = declare_type(&t->w, type);
    return t->types[type];
}

vks_id vks_vector_type(vks_translator *t, unsigned components) {
    return vks_global(&t->w, SpvOpTypeVector, 0, VKS_OPERANDS(vks_type(t, KVM_U32), components));
}

vks_id vks_pointer_type(vks_translator *t, SpvStorageClass storage, vks_id pointee) {
    return vks_global(&t->w, SpvOpTypePointer, 0, VKS_OPERANDS(storage, pointee));
}

vks_id vks_constant(vks_translator *t, kvm_scalar type, uint64_t bits) {
    vks_id type_id = vks_type(t, type);
    if (type == KVM_BOOL)
        return vks_global(&t->w, bits ? SpvOpConstantTrue : SpvOpConstantFalse, type_id, NULL, 0);
    uint32_t words[] = {(uint32_t)bits, (uint32_t)(bits >> 32)};
    return vks_global(&t->w, SpvOpConstant, type_id, words, bc_is_64(type) ? 2 : 1);
}

vks_id vks_variable(vks_translator *t, SpvStorageClass storage, vks_id type) {
    bool is_global = storage != SpvStorageClassFunction;
    vks_id id = vks_result(&t->w, is_global ? VKS_GLOBALS : VKS_VARIABLES, SpvOpVariable,
                           vks_pointer_type(t, storage, type), VKS_OPERANDS(storage));
    if (is_global) BC_PUSH(t->w.arena, t->globals, id);
    return id;
}

/* ---- Inputs ---- */

static kvm_scalar input_type(const vks_translator *t, uint32_t input) {
    kvm_type type = bc_type_of(t->code, t->code->params.at[input]);
    return type.rank ? KVM_U64 : type.scalar;
}

enum { ALL_ARGUMENTS_MEMBER, ZERO_MEMBER, FIRST_INPUT_MEMBER };

/* Its members are those of vks_push_head, and then the inputs that fit. Returns how many fit. */
static uint32_t declare_push_constants(vks_translator *t) {
    enum { MOST_MEMBERS = VKS_MOST_PUSHED_BYTES / sizeof(uint32_t) };
    uint32_t types[MOST_MEMBERS], offsets[MOST_MEMBERS], count = 0,
                                                         room = vks_pushed_argument_bytes(t->profile);
    types[ALL_ARGUMENTS_MEMBER] = vks_type(t, KVM_U64);
    offsets[ALL_ARGUMENTS_MEMBER] = offsetof(vks_push_head, all_arguments);
    types[ZERO_MEMBER] = vks_type(t, KVM_U32);
    offsets[ZERO_MEMBER] = offsetof(vks_push_head, zero);
    for (; count < t->code->params.count && t->source->inputs[count].offset < room; count++) {
        types[FIRST_INPUT_MEMBER + count] = vks_type(t, input_type(t, count));
        offsets[FIRST_INPUT_MEMBER + count] = sizeof(vks_push_head) + t->source->inputs[count].offset;
    }
    vks_id block = vks_result(&t->w, VKS_GLOBALS, SpvOpTypeStruct, 0, types, FIRST_INPUT_MEMBER + count);
    VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpDecorate, block, SpvDecorationBlock);
    for (uint32_t k = 0; k < FIRST_INPUT_MEMBER + count; k++)
        VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpMemberDecorate, block, k, SpvDecorationOffset, offsets[k]);
    t->push_constants = vks_variable(t, SpvStorageClassPushConstant, block);
    return count;
}

static vks_id pushed(vks_translator *t, kvm_scalar type, uint32_t member) {
    vks_id pointer_type = vks_pointer_type(t, SpvStorageClassPushConstant, vks_type(t, type));
    vks_id pointer = vks_result(&t->w, t->section, SpvOpAccessChain, pointer_type,
                                VKS_OPERANDS(t->push_constants, vks_u32(t, member)));
    return VKS_OP(t, SpvOpLoad, type, pointer);
}

static vks_id staged(vks_translator *t, kvm_scalar type, vks_id block, uint32_t offset) {
    vks_id address = VKS_OP(t, SpvOpIAdd, KVM_U64, block, vks_constant(t, KVM_U64, offset));
    vks_id pointer_type = vks_pointer_type(t, SpvStorageClassPhysicalStorageBuffer, vks_type(t, type));
    vks_id pointer = vks_result(&t->w, t->section, SpvOpConvertUToPtr, pointer_type, &address, 1);
    return VKS_OP(t, SpvOpLoad, type, pointer, SpvMemoryAccessAlignedMask, bc_scalar_size(type));
}

vks_id vks_hide_always(vks_translator *t, kvm_scalar type, vks_id number) {
    kvm_scalar word = bc_is_float(type) ? bc_unsigned(type) : type;
    vks_id zero = bc_is_64(type) ? VKS_OP(t, SpvOpUConvert, word, t->hidden_zero) : t->hidden_zero;
    if (word == type) return VKS_OP(t, SpvOpBitwiseXor, type, number, zero);
    vks_id bits = VKS_OP(t, SpvOpBitcast, word, number);
    bits = VKS_OP(t, SpvOpBitwiseXor, word, bits, zero);
    return VKS_OP(t, SpvOpBitcast, type, bits);
}

vks_id vks_hide(vks_translator *t, kvm_scalar type, vks_id number) {
    return t->profile->misfolds ? vks_hide_always(t, type, number) : number;
}

/* ---- Values that no instruction assigns ---- */

static vks_id load_builtin(vks_translator *t, SpvBuiltIn builtin, vks_id type) {
    vks_id variable = vks_variable(t, SpvStorageClassInput, type);
    VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpDecorate, variable, SpvDecorationBuiltIn, builtin);
    return vks_result(&t->w, t->section, SpvOpLoad, type, &variable, 1);
}

static vks_id lane_number(vks_translator *t) {
    vks_need(&t->w, SpvCapabilityGroupNonUniform);
    if (!t->lane) t->lane = load_builtin(t, SpvBuiltInSubgroupLocalInvocationId, vks_type(t, KVM_U32));
    return t->lane;
}

vks_id vks_vary(vks_translator *t, kvm_scalar type, vks_id integer) {
    if (!t->varying_zero) {
        vks_section section = t->section;
        t->section = VKS_PROLOGUE;
        t->varying_zero = VKS_OP(t, SpvOpBitwiseAnd, KVM_U32, lane_number(t), t->hidden_zero);
        t->section = section;
    }
    vks_id zero = bc_is_64(type) ? VKS_OP(t, SpvOpUConvert, type, t->varying_zero) : t->varying_zero;
    return VKS_OP(t, SpvOpBitwiseOr, type, integer, zero);
}

/* Nothing ties a lane to the invocation's own number, so with warps the lanes number the threads. */
static vks_id find_thread_number(vks_translator *t) {
    if (!t->source->uses_warps) {
        vks_id id = load_builtin(t, SpvBuiltInLocalInvocationId, vks_vector_type(t, 3));
        return VKS_OP(t, SpvOpCompositeExtract, KVM_U32, id, 0);
    }
    vks_id warp = load_builtin(t, SpvBuiltInSubgroupId, vks_type(t, KVM_U32));
    vks_id first = VKS_OP(t, SpvOpIMul, KVM_U32, warp, vks_u32(t, BC_WARP_SIZE));
    return VKS_OP(t, SpvOpIAdd, KVM_U32, first, lane_number(t));
}

static vks_id thread_number(vks_translator *t) {
    if (!t->thread) t->thread = find_thread_number(t);
    return t->thread;
}

vks_id vks_is_past_workgroup(vks_translator *t) {
    vks_section section = t->section;
    t->section = VKS_PROLOGUE;
    vks_id thread = thread_number(t);
    t->section = section;
    vks_id size = VKS_OP(t, SpvOpBitwiseOr, KVM_U32, vks_u32(t, t->source->threads), t->hidden_zero);
    return VKS_OP(t, SpvOpUGreaterThanEqual, KVM_BOOL, thread, size);
}

static vks_id builtin(vks_translator *t, const bc_value *value) {
    assert(value->component && (value->bits == BC_LID || value->bits == BC_BID));
    if (value->bits == BC_LID) return value->component == 1 ? thread_number(t) : vks_u32(t, 0);
    if (!t->workgroup_id) t->workgroup_id = load_builtin(t, SpvBuiltInWorkgroupId, vks_vector_type(t, 3));
    return VKS_OP(t, SpvOpCompositeExtract, KVM_U32, t->workgroup_id, value->component - 1u);
}

static vks_id literal(vks_translator *t, const bc_value *value) {
    kvm_scalar type = value->type.scalar;
    vks_id constant = vks_constant(t, type, value->bits);
    return bc_is_float(type) && !t->source->fast ? vks_hide(t, type, constant) : constant;
}

static vks_id array_variable(vks_translator *t, SpvStorageClass storage, const bc_value *value) {
    vks_id count = vks_u32(t, value->bits ? (uint32_t)value->bits * value->type.components : 1);
    return vks_variable(
        t, storage,
        vks_global(&t->w, SpvOpTypeArray, 0, VKS_OPERANDS(vks_type(t, value->type.scalar), count)));
}

static vks_id declare(vks_translator *t, const bc_value *value) {
    switch (value->kind) {
    case BC_CONSTANT: return literal(t, value);
    case BC_BUILTIN: return builtin(t, value);
    case BC_SHARED_ARRAY: return array_variable(t, SpvStorageClassWorkgroup, value);
    case BC_LOCAL_ARRAY: return array_variable(t, SpvStorageClassFunction, value);
    default: return vks_variable(t, SpvStorageClassFunction, vks_type(t, value->type.scalar));
    }
}

static vks_id id_of(vks_translator *t, bc_ref ref) {
    if (!t->values[ref].id) {
        vks_section section = t->section;
        t->section = VKS_PROLOGUE;
        t->values[ref].id = declare(t, &t->code->values.at[ref]);
        t->section = section;
    }
    return t->values[ref].id;
}

vks_id vks_read(vks_translator *t, bc_ref ref) {
    vks_id id = id_of(t, ref);
    return t->values[ref].is_variable ? VKS_OP(t, SpvOpLoad, bc_scalar_of(t->code, ref), id) : id;
}

vks_id vks_read_hidden(vks_translator *t, bc_ref constant) {
    const bc_value *value = &t->code->values.at[constant];
    if (!t->values[constant].hidden) {
        vks_section section = t->section;
        t->section = VKS_PROLOGUE;
        t->values[constant].hidden =
            vks_hide_always(t, value->type.scalar, vks_constant(t, value->type.scalar, value->bits));
        t->section = section;
    }
    return t->values[constant].hidden;
}

void vks_write(vks_translator *t, bc_ref ref, vks_id value) {
    if (t->values[ref].is_variable)
        VKS_PUT(&t->w, t->section, SpvOpStore, id_of(t, ref), value);
    else
        t->values[ref].id = value;
}

/* ---- Registers ---- */

/* An arm of an `if`, or the body of a loop. Number 0 is never open, and 1 is the whole kernel. */
typedef struct arm {
    uint32_t outer;
    bool is_open;
} arm;

/* An assignment dominates what follows it for as long as its arm is open. */
static void find_variables(vks_translator *t) {
    const bc_code *code = t->code;
    bc_arena *scratch = bc_arena_child(t->w.arena);
    uint32_t *assigned_in = BC_NEW(scratch, uint32_t, code->values.count), current = 1, last = 1;
    arm *arms = BC_NEW(scratch, arm, code->insts.count + 2);
    arms[current].is_open = true;
    BC_EACH (const bc_ref, param, code->params) assigned_in[*param] = current;
    BC_EACH (const bc_inst, inst, code->insts) {
        for (const bc_ref *ref = inst->src; ref < inst->src + inst->src_count; ref++)
            if (bc_is_register(code, *ref) && !arms[assigned_in[*ref]].is_open)
                t->values[*ref].is_variable = true;
        for (const bc_ref *ref = inst->dst; ref < inst->dst + inst->dst_count; ref++) {
            if (assigned_in[*ref]) t->values[*ref].is_variable = true;
            assigned_in[*ref] = current;
        }
        if (inst->op == BC_ELSE || inst->op == BC_END) {
            arms[current].is_open = false;
            current = arms[current].outer;
        }
        if (inst->op == BC_ELSE || inst->op == BC_IF || inst->op == BC_LOOP) {
            arms[++last] = (arm){.outer = current, .is_open = true};
            current = last;
        }
    }
    bc_arena_free(scratch);
}

void vks_prepare_values(vks_translator *t) {
    const bc_code *code = t->code;
    t->values = BC_NEW(t->w.arena, vks_value, code->values.count);
    find_variables(t);
    BC_EACH (const bc_inst, inst, code->insts) {
        t->synchronises |= inst->op == BC_BARRIER || inst->op == BC_FENCE || inst->op == BC_WARP_SYNC;
        if (bc_op_is(inst->op, BC_IS_ACCESS) && bc_access_value_count(inst->op))
            t->values[inst->src[0]].is_written = true;
    }
    for (uint32_t i = 0; i < code->params.count; i++)
        t->values[code->params.at[i]].input = &t->source->inputs[i];
    t->addresses = bc_find_addresses(t->w.arena, code, false);
    t->places = BC_NEW(t->w.arena, vks_id, code->insts.count);
    t->orders_buffers = vks_find_buffer_barriers(t);
    if (!t->profile->is_software) t->hoisting = vks_find_hoisting(t->w.arena, code);
    t->section = VKS_PROLOGUE;
    uint32_t fitting = declare_push_constants(t);
    vks_id all_arguments = fitting < code->params.count ? pushed(t, KVM_U64, ALL_ARGUMENTS_MEMBER) : 0;
    t->hidden_zero = pushed(t, KVM_U32, ZERO_MEMBER);
    for (uint32_t i = 0; i < code->params.count; i++)
        vks_write(t, code->params.at[i],
                  i < fitting ? pushed(t, input_type(t, i), FIRST_INPUT_MEMBER + i)
                              : staged(t, input_type(t, i), all_arguments, t->source->inputs[i].offset));
    t->section = VKS_BODY;
}
