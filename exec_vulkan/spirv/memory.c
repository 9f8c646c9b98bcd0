/* Accesses, atomics, barriers and warps, under the Vulkan memory model. */
#include "exec_vulkan/spirv/translator.h"

#include <assert.h>

enum {
    ORDER_EVERYTHING = SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsUniformMemoryMask |
                       SpvMemorySemanticsWorkgroupMemoryMask | SpvMemorySemanticsMakeAvailableMask |
                       SpvMemorySemanticsMakeVisibleMask
};

typedef struct element {
    SpvStorageClass storage;
    kvm_scalar type;
    vks_id pointer;
} element;

/* index * factor + offset */
static vks_id scale(vks_translator *t, kvm_scalar type, vks_id index, uint32_t factor, uint32_t offset) {
    if (factor != 1) index = VKS_OP(t, SpvOpIMul, type, index, vks_constant(t, type, factor));
    return offset ? VKS_OP(t, SpvOpIAdd, type, index, vks_constant(t, type, offset)) : index;
}

/* How many elements an array has whatever the launch. An argument may have none. */
static uint64_t least_length(const vks_translator *t, bc_ref array) {
    const bc_value *value = &t->code->values.at[array];
    if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) return value->bits;
    for (uint32_t i = 0; i < t->code->params.count; i++)
        if (t->source->inputs[i].kind == BC_GPU_STATUS && t->code->params.at[i] == array)
            return BC_GPU_STATUS_WORDS;
    return 0;
}

/* Lavapipe 26 makes a load whose address is uniform even for no active lane, as behind a failed check. */
static vks_id index_of(vks_translator *t, const bc_inst *inst) {
    bc_ref ref = inst->src[1];
    const bc_value *value = &t->code->values.at[ref];
    vks_id index = vks_read(t, ref);
    if (!t->profile->loads_for_no_lane || inst->op != BC_LOAD) return index;
    bool is_safe = value->kind == BC_CONSTANT && value->bits < least_length(t, inst->src[0]);
    return is_safe ? index : vks_vary(t, value->type.scalar, index);
}

static element find_element(vks_translator *t, const bc_inst *inst) {
    const bc_value *array = &t->code->values.at[inst->src[0]];
    element e = {.storage = array->kind == BC_SHARED_ARRAY  ? SpvStorageClassWorkgroup
                            : array->kind == BC_LOCAL_ARRAY ? SpvStorageClassFunction
                                                            : SpvStorageClassPhysicalStorageBuffer,
                 .type = array->type.scalar};
    vks_id pointer_type = vks_pointer_type(t, e.storage, vks_type(t, e.type));
    vks_id base = vks_read(t, inst->src[0]);
    vks_id index = index_of(t, inst);
    bool is_wide = bc_is_64(bc_scalar_of(t->code, inst->src[1]));
    uint32_t size = bc_scalar_size(e.type), component = bc_access_component(inst);
    if (e.storage != SpvStorageClassPhysicalStorageBuffer) {
        if (is_wide) index = VKS_OP(t, SpvOpUConvert, KVM_U32, index);
        index = scale(t, KVM_U32, index, array->type.components, component);
        e.pointer = vks_result(&t->w, t->section, SpvOpAccessChain, pointer_type, VKS_OPERANDS(base, index));
        return e;
    }
    /* An access chain's byte offset may be computed in 32 bits. */
    if (!is_wide) index = VKS_OP(t, SpvOpUConvert, KVM_U64, index);
    vks_id offset = scale(t, KVM_U64, index, size * array->type.components, size * component);
    vks_id address = VKS_OP(t, SpvOpIAdd, KVM_U64, base, offset);
    e.pointer = vks_result(&t->w, t->section, SpvOpConvertUToPtr, pointer_type, &address, 1);
    if (size == 1) vks_need(&t->w, SpvCapabilityStorageBuffer8BitAccess);
    if (size == 2) vks_need(&t->w, SpvCapabilityStorageBuffer16BitAccess);
    return e;
}

/* Barriers and fences order only the accesses that are marked as not private. */
static uint32_t access_mask(const vks_translator *t, const bc_inst *inst, element e) {
    bool is_ordered =
        t->synchronises && t->values[inst->src[0]].is_written && e.storage != SpvStorageClassFunction;
    return SpvMemoryAccessAlignedMask | (is_ordered ? SpvMemoryAccessNonPrivatePointerMask : 0);
}

static vks_id load(vks_translator *t, const bc_inst *inst, element e) {
    vks_id value = VKS_OP(t, SpvOpLoad, e.type, e.pointer, access_mask(t, inst, e), bc_scalar_size(e.type));
    return bc_is_storage_only(e.type) ? VKS_OP(t, SpvOpUConvert, KVM_U32, value) : value;
}

static void store(vks_translator *t, const bc_inst *inst, element e, vks_id value) {
    if (bc_is_storage_only(e.type)) value = VKS_OP(t, SpvOpUConvert, e.type, value);
    VKS_PUT(&t->w, t->section, SpvOpStore, e.pointer, value, access_mask(t, inst, e), bc_scalar_size(e.type));
}

static SpvOp atomic_opcode(vks_translator *t, bc_op op, kvm_scalar type) {
    if (bc_is_float(type)) {
        assert(op == BC_ATOMIC_ADD);
        vks_need(&t->w,
                 type == KVM_F64 ? SpvCapabilityAtomicFloat64AddEXT : SpvCapabilityAtomicFloat32AddEXT);
        vks_need_extension(&t->w, "SPV_EXT_shader_atomic_float_add");
        return SpvOpAtomicFAddEXT;
    }
    switch (op) {
    case BC_ATOMIC_ADD: return SpvOpAtomicIAdd;
    case BC_ATOMIC_MIN: return bc_is_signed(type) ? SpvOpAtomicSMin : SpvOpAtomicUMin;
    case BC_ATOMIC_MAX: return bc_is_signed(type) ? SpvOpAtomicSMax : SpvOpAtomicUMax;
    case BC_ATOMIC_AND: return SpvOpAtomicAnd;
    case BC_ATOMIC_OR: return SpvOpAtomicOr;
    case BC_ATOMIC_XOR: return SpvOpAtomicXor;
    default: return SpvOpAtomicExchange;
    }
}

static vks_id atomic(vks_translator *t, const bc_inst *inst, element e, vks_id value) {
    assert(e.storage != SpvStorageClassFunction);
    if (bc_is_64(e.type) && !bc_is_float(e.type)) vks_need(&t->w, SpvCapabilityInt64Atomics);
    vks_id scope =
        vks_u32(t, e.storage == SpvStorageClassWorkgroup ? SpvScopeWorkgroup : SpvScopeQueueFamily);
    vks_id relaxed = vks_u32(t, SpvMemorySemanticsMaskNone);
    /* Lavapipe 22.3, which misfolds, also aborts on an integer operand that is only a float's bits. */
    if (value && !bc_is_float(e.type)) value = vks_hide(t, e.type, value);
    switch (inst->op) {
    case BC_ATOMIC_LOAD: return VKS_OP(t, SpvOpAtomicLoad, e.type, e.pointer, scope, relaxed);
    case BC_ATOMIC_STORE:
        VKS_PUT(&t->w, t->section, SpvOpAtomicStore, e.pointer, scope, relaxed, value);
        return 0;
    case BC_ATOMIC_CAS: {
        vks_id expected = vks_read(t, inst->src[2]);
        return VKS_OP(t, SpvOpAtomicCompareExchange, e.type, e.pointer, scope, relaxed, relaxed, value,
                      expected);
    }
    default: {
        SpvOp op = atomic_opcode(t, inst->op, e.type);
        return VKS_OP(t, op, e.type, e.pointer, scope, relaxed, value);
    }
    }
}

vks_id vks_access(vks_translator *t, const bc_inst *inst) {
    element e = find_element(t, inst);
    if (inst->op == BC_LOAD) return load(t, inst, e);
    vks_id value = bc_access_value_count(inst->op) ? vks_read(t, inst->src[inst->src_count - 1]) : 0;
    if (inst->op != BC_STORE) return atomic(t, inst, e, value);
    store(t, inst, e, value);
    return 0;
}

static vks_id ballot(vks_translator *t, const bc_inst *inst, vks_id subgroup) {
    vks_need(&t->w, SpvCapabilityGroupNonUniformBallot);
    vks_id vote = vks_read(t, inst->src[0]), members = vks_read(t, inst->src[1]);
    vks_id votes = vks_result(&t->w, t->section, SpvOpGroupNonUniformBallot, vks_vector_type(t, 4),
                              VKS_OPERANDS(subgroup, vote));
    vks_id first_32 = VKS_OP(t, SpvOpCompositeExtract, KVM_U32, votes, 0);
    return VKS_OP(t, SpvOpBitwiseAnd, KVM_U32, first_32, members);
}

static vks_id shuffle(vks_translator *t, const bc_inst *inst, vks_id subgroup) {
    vks_need(&t->w, SpvCapabilityGroupNonUniformShuffle);
    vks_id value = vks_read(t, inst->src[0]), lane = vks_read(t, inst->src[1]);
    return VKS_OP(t, SpvOpGroupNonUniformShuffle, KVM_U32, subgroup, value, lane);
}

vks_id vks_cooperate(vks_translator *t, const bc_inst *inst) {
    vks_id scope = vks_u32(t, inst->op == BC_FENCE     ? SpvScopeQueueFamily
                              : inst->op == BC_BARRIER ? SpvScopeWorkgroup
                                                       : SpvScopeSubgroup);
    if (inst->op == BC_WARP_BALLOT) return ballot(t, inst, scope);
    if (inst->op == BC_WARP_SHFL) return shuffle(t, inst, scope);
    vks_id order = vks_u32(t, ORDER_EVERYTHING);
    if (inst->op == BC_FENCE) {
        VKS_PUT(&t->w, t->section, SpvOpMemoryBarrier, scope, order);
    } else {
        assert(inst->op == BC_BARRIER || inst->op == BC_WARP_SYNC);
        VKS_PUT(&t->w, t->section, SpvOpControlBarrier, scope, scope, order);
    }
    return 0;
}
