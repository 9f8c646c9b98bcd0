/* Types, constants, inputs, built-ins and registers. */
#include "exec_vulkan/spirv/translator.h"

#include <assert.h>

static spv_id declare_type(spv_writer *w, kvm_scalar type) {
    if (type == KVM_BOOL) return spv_global(w, SpvOpTypeBool, 0, NULL, 0);
    uint32_t bits = 8 * bc_scalar_size(type);
    if (type == KVM_F64) spv_need(w, SpvCapabilityFloat64);
    if (bc_is_float(type)) return spv_global(w, SpvOpTypeFloat, 0, &bits, 1);
    if (bits != 32)
        spv_need(w, bits == 8 ? SpvCapabilityInt8 : bits == 16 ? SpvCapabilityInt16 : SpvCapabilityInt64);
    return spv_global(w, SpvOpTypeInt, 0, SPV_OPERANDS(bits, 0));
}

spv_id spv_type(spv_translator *t, kvm_scalar type) {
    if (!t->types[type]) t->types[type] = declare_type(&t->w, type);
    return t->types[type];
}

spv_id spv_vector_type(spv_translator *t, unsigned components) {
    return spv_global(&t->w, SpvOpTypeVector, 0, SPV_OPERANDS(spv_type(t, KVM_U32), components));
}

spv_id spv_pointer_type(spv_translator *t, SpvStorageClass storage, spv_id pointee) {
    return spv_global(&t->w, SpvOpTypePointer, 0, SPV_OPERANDS(storage, pointee));
}

spv_id spv_constant(spv_translator *t, kvm_scalar type, uint64_t bits) {
    spv_id type_id = spv_type(t, type);
    if (type == KVM_BOOL)
        return spv_global(&t->w, bits ? SpvOpConstantTrue : SpvOpConstantFalse, type_id, NULL, 0);
    uint32_t words[] = {(uint32_t)bits, (uint32_t)(bits >> 32)};
    return spv_global(&t->w, SpvOpConstant, type_id, words, bc_is_64(type) ? 2 : 1);
}

spv_id spv_variable(spv_translator *t, SpvStorageClass storage, spv_id type) {
    bool is_global = storage != SpvStorageClassFunction;
    spv_id id = spv_result(&t->w, is_global ? SPV_GLOBALS : SPV_VARIABLES, SpvOpVariable,
                           spv_pointer_type(t, storage, type), SPV_OPERANDS(storage));
    if (is_global) BC_PUSH(t->w.arena, t->globals, id);
    return id;
}

/* ---- Inputs ---- */

static void declare_push_constants(spv_translator *t) {
    spv_writer *w = &t->w;
    spv_id count = spv_u32(t, sizeof(spv_push_constants) / sizeof(uint32_t));
    spv_id words = spv_result(w, SPV_GLOBALS, SpvOpTypeArray, 0, SPV_OPERANDS(spv_type(t, KVM_U32), count));
    spv_id block = spv_result(w, SPV_GLOBALS, SpvOpTypeStruct, 0, &words, 1);
    SPV_PUT(w, SPV_DECORATIONS, SpvOpDecorate, words, SpvDecorationArrayStride, sizeof(uint32_t));
    SPV_PUT(w, SPV_DECORATIONS, SpvOpDecorate, block, SpvDecorationBlock);
    SPV_PUT(w, SPV_DECORATIONS, SpvOpMemberDecorate, block, 0, SpvDecorationOffset, 0);
    t->push_constants = spv_variable(t, SpvStorageClassPushConstant, block);
}

static spv_id pushed_word(spv_translator *t, uint32_t offset) {
    spv_id type = spv_pointer_type(t, SpvStorageClassPushConstant, spv_type(t, KVM_U32));
    spv_id pointer = spv_result(&t->w, t->section, SpvOpAccessChain, type,
                                SPV_OPERANDS(t->push_constants, spv_u32(t, 0), spv_u32(t, offset / 4)));
    return SPV_OP(t, SpvOpLoad, KVM_U32, pointer);
}

static spv_id pushed(spv_translator *t, kvm_scalar type, uint32_t offset) {
    spv_id bits = pushed_word(t, offset);
    if (bc_is_64(type))
        bits = spv_result(&t->w, t->section, SpvOpCompositeConstruct, spv_vector_type(t, 2),
                          SPV_OPERANDS(bits, pushed_word(t, offset + 4)));
    return bc_is_64(type) || bc_is_float(type) ? SPV_OP(t, SpvOpBitcast, type, bits) : bits;
}

static spv_id load_input(spv_translator *t, kvm_scalar type, uint32_t offset) {
    if (offset < SPV_PUSHED_ARGUMENT_BYTES) return pushed(t, type, offset);
    spv_id block = pushed(t, KVM_U64, offsetof(spv_push_constants, all_arguments));
    spv_id address = SPV_OP(t, SpvOpIAdd, KVM_U64, block, spv_constant(t, KVM_U64, offset));
    spv_id pointer_type = spv_pointer_type(t, SpvStorageClassPhysicalStorageBuffer, spv_type(t, type));
    spv_id pointer = spv_result(&t->w, t->section, SpvOpConvertUToPtr, pointer_type, &address, 1);
    return SPV_OP(t, SpvOpLoad, type, pointer, SpvMemoryAccessAlignedMask, bc_scalar_size(type));
}

spv_id spv_hide(spv_translator *t, kvm_scalar type, spv_id integer) {
    if (!t->profile->misfolds) return integer;
    spv_id zero = bc_is_64(type) ? SPV_OP(t, SpvOpUConvert, type, t->hidden_zero) : t->hidden_zero;
    return SPV_OP(t, SpvOpBitwiseXor, type, integer, zero);
}

/* ---- Values that no instruction assigns ---- */

static spv_id load_builtin(spv_translator *t, SpvBuiltIn builtin, spv_id type) {
    spv_id variable = spv_variable(t, SpvStorageClassInput, type);
    SPV_PUT(&t->w, SPV_DECORATIONS, SpvOpDecorate, variable, SpvDecorationBuiltIn, builtin);
    return spv_result(&t->w, t->section, SpvOpLoad, type, &variable, 1);
}

/* Nothing ties a lane to the invocation's own number, so with warps the lanes number the threads. */
static spv_id thread_number(spv_translator *t) {
    if (!t->source->uses_warps) {
        spv_id id = load_builtin(t, SpvBuiltInLocalInvocationId, spv_vector_type(t, 3));
        return SPV_OP(t, SpvOpCompositeExtract, KVM_U32, id, 0);
    }
    spv_need(&t->w, SpvCapabilityGroupNonUniform);
    spv_id warp = load_builtin(t, SpvBuiltInSubgroupId, spv_type(t, KVM_U32));
    spv_id lane = load_builtin(t, SpvBuiltInSubgroupLocalInvocationId, spv_type(t, KVM_U32));
    spv_id first = SPV_OP(t, SpvOpIMul, KVM_U32, warp, spv_u32(t, BC_WARP_SIZE));
    return SPV_OP(t, SpvOpIAdd, KVM_U32, first, lane);
}

static spv_id builtin(spv_translator *t, const bc_value *value) {
    assert(value->part && (value->bits == BC_LID || value->bits == BC_BID));
    if (value->bits == BC_LID) return value->part == 1 ? thread_number(t) : spv_u32(t, 0);
    if (!t->workgroup_id) t->workgroup_id = load_builtin(t, SpvBuiltInWorkgroupId, spv_vector_type(t, 3));
    return SPV_OP(t, SpvOpCompositeExtract, KVM_U32, t->workgroup_id, value->part - 1u);
}

static spv_id literal(spv_translator *t, const bc_value *value) {
    kvm_scalar type = value->type.scalar;
    if (!t->profile->misfolds || t->source->fast || !bc_is_float(type))
        return spv_constant(t, type, value->bits);
    spv_id bits = spv_hide(t, bc_unsigned(type), spv_constant(t, bc_unsigned(type), value->bits));
    return SPV_OP(t, SpvOpBitcast, type, bits);
}

static spv_id array_variable(spv_translator *t, SpvStorageClass storage, const bc_value *value) {
    spv_id count = spv_u32(t, value->bits ? (uint32_t)value->bits * value->type.components : 1);
    return spv_variable(
        t, storage,
        spv_global(&t->w, SpvOpTypeArray, 0, SPV_OPERANDS(spv_type(t, value->type.scalar), count)));
}

static spv_id declare(spv_translator *t, const bc_value *value) {
    switch (value->kind) {
    case BC_CONSTANT: return literal(t, value);
    case BC_BUILTIN: return builtin(t, value);
    case BC_SHARED_ARRAY: return array_variable(t, SpvStorageClassWorkgroup, value);
    case BC_LOCAL_ARRAY: return array_variable(t, SpvStorageClassFunction, value);
    default: return spv_variable(t, SpvStorageClassFunction, spv_type(t, value->type.scalar));
    }
}

static spv_id id_of(spv_translator *t, bc_ref ref) {
    if (!t->values[ref].id) {
        spv_section section = t->section;
        t->section = SPV_PROLOGUE;
        t->values[ref].id = declare(t, &t->code->values.at[ref]);
        t->section = section;
    }
    return t->values[ref].id;
}

spv_id spv_read(spv_translator *t, bc_ref ref) {
    spv_id id = id_of(t, ref);
    return t->values[ref].is_variable ? SPV_OP(t, SpvOpLoad, bc_scalar_of(t->code, ref), id) : id;
}

void spv_write(spv_translator *t, bc_ref ref, spv_id value) {
    if (t->values[ref].is_variable)
        SPV_PUT(&t->w, t->section, SpvOpStore, id_of(t, ref), value);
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
static void find_variables(spv_translator *t) {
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

void spv_prepare_values(spv_translator *t) {
    const bc_code *code = t->code;
    t->values = BC_NEW(t->w.arena, spv_value, code->values.count);
    find_variables(t);
    BC_EACH (const bc_inst, inst, code->insts) {
        t->synchronises |= inst->op == BC_BARRIER || inst->op == BC_FENCE || inst->op == BC_WARP_SYNC;
        if (bc_op_is(inst->op, BC_IS_ACCESS) && bc_access_value_count(inst->op))
            t->values[inst->src[0]].is_written = true;
    }
    t->section = SPV_PROLOGUE;
    declare_push_constants(t);
    t->hidden_zero = pushed_word(t, offsetof(spv_push_constants, zero));
    for (uint32_t i = 0; i < code->params.count; i++) {
        kvm_type type = bc_type_of(code, code->params.at[i]);
        spv_write(t, code->params.at[i],
                  load_input(t, type.rank ? KVM_U64 : type.scalar, t->source->inputs[i].offset));
    }
    t->section = SPV_BODY;
}
