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
    spv_id pointer;
} element;

/* index * factor + offset */
static spv_id scale(spv_translator *t, kvm_scalar type, spv_id index, uint32_t factor, uint32_t offset) {
    if (factor != 1) index = SPV_OP(t, SpvOpIMul, type, index, spv_constant(t, type, factor));
    return offset ? SPV_OP(t, SpvOpIAdd, type, index, spv_constant(t, type, offset)) : index;
}

static element find_element(spv_translator *t, const bc_inst *inst) {
    const bc_value *array = &t->code->values.at[inst->src[0]];
    element e = {.storage = array->kind == BC_SHARED_ARRAY  ? SpvStorageClassWorkgroup
                            : array->kind == BC_LOCAL_ARRAY ? SpvStorageClassFunction
                                                            : SpvStorageClassPhysicalStorageBuffer,
                 .type = array->type.scalar};
    spv_id pointer_type = spv_pointer_type(t, e.storage, spv_type(t, e.type));
    spv_id base = spv_read(t, inst->src[0]), index = spv_read(t, inst->src[1]);
    bool is_wide = bc_is_64(bc_scalar_of(t->code, inst->src[1]));
    uint32_t size = bc_scalar_size(e.type), part = bc_access_component(inst);
    if (e.storage != SpvStorageClassPhysicalStorageBuffer) {
        if (is_wide) index = SPV_OP(t, SpvOpUConvert, KVM_U32, index);
        index = scale(t, KVM_U32, index, array->type.components, part);
        e.pointer = spv_result(&t->w, t->section, SpvOpAccessChain, pointer_type, SPV_OPERANDS(base, index));
        return e;
    }
    /* An access chain's byte offset may be computed in 32 bits. */
    if (!is_wide) index = SPV_OP(t, SpvOpUConvert, KVM_U64, index);
    spv_id offset = scale(t, KVM_U64, index, size * array->type.components, size * part);
    spv_id address = SPV_OP(t, SpvOpIAdd, KVM_U64, base, offset);
    e.pointer = spv_result(&t->w, t->section, SpvOpConvertUToPtr, pointer_type, &address, 1);
    if (size == 1) spv_need(&t->w, SpvCapabilityStorageBuffer8BitAccess);
    if (size == 2) spv_need(&t->w, SpvCapabilityStorageBuffer16BitAccess);
    return e;
}

/* Barriers and fences order only the accesses that are marked as not private. */
static uint32_t access_mask(const spv_translator *t, const bc_inst *inst, element e) {
    bool is_ordered =
        t->synchronises && t->values[inst->src[0]].is_written && e.storage != SpvStorageClassFunction;
    return SpvMemoryAccessAlignedMask | (is_ordered ? SpvMemoryAccessNonPrivatePointerMask : 0);
}

static spv_id load(spv_translator *t, const bc_inst *inst, element e) {
    spv_id value = SPV_OP(t, SpvOpLoad, e.type, e.pointer, access_mask(t, inst, e), bc_scalar_size(e.type));
    return bc_is_storage_only(e.type) ? SPV_OP(t, SpvOpUConvert, KVM_U32, value) : value;
}

static void store(spv_translator *t, const bc_inst *inst, element e, spv_id value) {
    if (bc_is_storage_only(e.type)) value = SPV_OP(t, SpvOpUConvert, e.type, value);
    SPV_PUT(&t->w, t->section, SpvOpStore, e.pointer, value, access_mask(t, inst, e), bc_scalar_size(e.type));
}

static SpvOp atomic_opcode(spv_translator *t, bc_op op, kvm_scalar type) {
    if (bc_is_float(type)) {
        assert(op == BC_ATOMIC_ADD);
        spv_need(&t->w,
                 type == KVM_F64 ? SpvCapabilityAtomicFloat64AddEXT : SpvCapabilityAtomicFloat32AddEXT);
        spv_need_extension(&t->w, "SPV_EXT_shader_atomic_float_add");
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

static spv_id atomic(spv_translator *t, const bc_inst *inst, element e, spv_id value) {
    assert(e.storage != SpvStorageClassFunction);
    if (bc_is_64(e.type) && !bc_is_float(e.type)) spv_need(&t->w, SpvCapabilityInt64Atomics);
    spv_id scope =
        spv_u32(t, e.storage == SpvStorageClassWorkgroup ? SpvScopeWorkgroup : SpvScopeQueueFamily);
    spv_id relaxed = spv_u32(t, SpvMemorySemanticsMaskNone);
    /* Lavapipe 22.3, which misfolds, also aborts on an integer operand that is only a float's bits. */
    if (value && !bc_is_float(e.type)) value = spv_hide(t, e.type, value);
    switch (inst->op) {
    case BC_ATOMIC_LOAD: return SPV_OP(t, SpvOpAtomicLoad, e.type, e.pointer, scope, relaxed);
    case BC_ATOMIC_STORE:
        SPV_PUT(&t->w, t->section, SpvOpAtomicStore, e.pointer, scope, relaxed, value);
        return 0;
    case BC_ATOMIC_CAS: {
        spv_id expected = spv_read(t, inst->src[2]);
        return SPV_OP(t, SpvOpAtomicCompareExchange, e.type, e.pointer, scope, relaxed, relaxed, value,
                      expected);
    }
    default: {
        SpvOp op = atomic_opcode(t, inst->op, e.type);
        return SPV_OP(t, op, e.type, e.pointer, scope, relaxed, value);
    }
    }
}

spv_id spv_access(spv_translator *t, const bc_inst *inst) {
    element e = find_element(t, inst);
    if (inst->op == BC_LOAD) return load(t, inst, e);
    spv_id value = bc_access_value_count(inst->op) ? spv_read(t, inst->src[inst->src_count - 1]) : 0;
    if (inst->op != BC_STORE) return atomic(t, inst, e, value);
    store(t, inst, e, value);
    return 0;
}

static spv_id ballot(spv_translator *t, const bc_inst *inst, spv_id subgroup) {
    spv_need(&t->w, SpvCapabilityGroupNonUniformBallot);
    spv_id vote = spv_read(t, inst->src[0]), members = spv_read(t, inst->src[1]);
    spv_id votes = spv_result(&t->w, t->section, SpvOpGroupNonUniformBallot, spv_vector_type(t, 4),
                              SPV_OPERANDS(subgroup, vote));
    spv_id first_32 = SPV_OP(t, SpvOpCompositeExtract, KVM_U32, votes, 0);
    return SPV_OP(t, SpvOpBitwiseAnd, KVM_U32, first_32, members);
}

static spv_id shuffle(spv_translator *t, const bc_inst *inst, spv_id subgroup) {
    spv_need(&t->w, SpvCapabilityGroupNonUniformShuffle);
    spv_id value = spv_read(t, inst->src[0]), lane = spv_read(t, inst->src[1]);
    return SPV_OP(t, SpvOpGroupNonUniformShuffle, KVM_U32, subgroup, value, lane);
}

spv_id spv_cooperate(spv_translator *t, const bc_inst *inst) {
    spv_id scope = spv_u32(t, inst->op == BC_FENCE     ? SpvScopeQueueFamily
                              : inst->op == BC_BARRIER ? SpvScopeWorkgroup
                                                       : SpvScopeSubgroup);
    if (inst->op == BC_WARP_BALLOT) return ballot(t, inst, scope);
    if (inst->op == BC_WARP_SHFL) return shuffle(t, inst, scope);
    spv_id order = spv_u32(t, ORDER_EVERYTHING);
    if (inst->op == BC_FENCE) {
        SPV_PUT(&t->w, t->section, SpvOpMemoryBarrier, scope, order);
    } else {
        assert(inst->op == BC_BARRIER || inst->op == BC_WARP_SYNC);
        SPV_PUT(&t->w, t->section, SpvOpControlBarrier, scope, scope, order);
    }
    return 0;
}
