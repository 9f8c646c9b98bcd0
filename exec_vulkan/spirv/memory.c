/* Accesses, atomics, barriers and warps, under the Vulkan memory model. */
#include "exec_vulkan/spirv/translator.h"

#include <assert.h>

enum {
    ORDER_SHARED = SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsWorkgroupMemoryMask |
                   SpvMemorySemanticsMakeAvailableMask | SpvMemorySemanticsMakeVisibleMask
};

typedef struct element {
    SpvStorageClass storage;
    kvm_scalar type;
    vks_id pointer;
} element;

static vks_id scale(vks_translator *t, kvm_scalar type, vks_id index, uint32_t factor) {
    return factor == 1 ? index : VKS_OP(t, SpvOpIMul, type, index, vks_constant(t, type, factor));
}

/* How many elements an array has whatever the launch. An argument may have none. */
static uint64_t least_length(const vks_translator *t, bc_ref array) {
    const bc_value *value = &t->code->values.at[array];
    if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) return value->bits;
    const bc_gpu_input *input = t->values[array].input;
    return input && input->kind == BC_GPU_STATUS ? BC_GPU_STATUS_WORDS : 0;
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

static vks_id address_in_buffer(vks_translator *t, const bc_inst *inst, uint32_t element_size) {
    vks_id base = vks_read(t, inst->src[0]), index = index_of(t, inst);
    bool is_wide = bc_is_64(bc_scalar_of(t->code, inst->src[1]));
    /* AMD's GPUs add a 32-bit offset to an address for free. An access chain would not be sure to reach past
     * 4 GiB, where that is needed. */
    bool is_short = !is_wide && t->profile->has_small_arrays;
    if (is_short) index = scale(t, KVM_U32, index, element_size);
    if (!is_wide) index = VKS_OP(t, SpvOpUConvert, KVM_U64, index);
    return VKS_OP(t, SpvOpIAdd, KVM_U64, base, is_short ? index : scale(t, KVM_U64, index, element_size));
}

static vks_id index_in_variable(vks_translator *t, const bc_inst *inst, uint32_t components) {
    vks_id index = index_of(t, inst);
    if (bc_is_64(bc_scalar_of(t->code, inst->src[1]))) index = VKS_OP(t, SpvOpUConvert, KVM_U32, index);
    return scale(t, KVM_U32, index, components);
}

/* A scalar's address in a buffer, or its index in a variable. A driver folds the constant into its access,
 * and joins the accesses of neighbours into one. */
static vks_id place_of(vks_translator *t, const bc_inst *inst, bool is_buffer) {
    kvm_type type = bc_type_of(t->code, inst->src[0]);
    uint32_t at = (uint32_t)(inst - t->code->insts.at), size = is_buffer ? bc_scalar_size(type.scalar) : 1;
    bc_address address = t->addresses[at];
    if (address.anchor == BC_NONE || t->profile->loads_for_no_lane) {
        address = (bc_address){.anchor = at};
        t->places[at] = (is_buffer ? address_in_buffer : index_in_variable)(t, inst, size * type.components);
    }
    int64_t offset = ((int64_t)address.factor * type.components + bc_access_component(inst)) * size;
    kvm_scalar word = is_buffer ? KVM_U64 : KVM_U32;
    vks_id place = t->places[address.anchor];
    return offset ? VKS_OP(t, SpvOpIAdd, word, place, vks_constant(t, word, (uint64_t)offset)) : place;
}

/* Such a load may go through a cache for constants. On AMD's GPUs that is one which ignores the mask of
 * lanes. A stale status is as good as any: see bc_gpu_skip_after_halt. */
static bool is_read_only(const vks_translator *t, const bc_inst *inst) {
    const vks_value *array = &t->values[inst->src[0]];
    if (inst->op != BC_LOAD || t->profile->is_software || t->may_have_no_lane) return false;
    if (t->hoisting.may_hoist[inst - t->code->insts.at]) return false;
    return bc_type_of(t->code, inst->src[0]).access == KVM_IN || array->input->kind == BC_GPU_STATUS;
}

/* Only a member of a block can be NonWritable. */
static vks_id read_only_pointer(vks_translator *t, kvm_scalar type, vks_id pointer_type, vks_id address) {
    vks_id member = vks_type(t, type), *block = &t->read_only_blocks[type];
    if (!*block) {
        *block = vks_result(&t->w, VKS_GLOBALS, SpvOpTypeStruct, 0, &member, 1);
        VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpDecorate, *block, SpvDecorationBlock);
        VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpMemberDecorate, *block, 0, SpvDecorationOffset, 0);
        VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpMemberDecorate, *block, 0, SpvDecorationNonWritable);
    }
    vks_id block_pointer = vks_pointer_type(t, SpvStorageClassPhysicalStorageBuffer, *block);
    vks_id whole = vks_result(&t->w, t->section, SpvOpConvertUToPtr, block_pointer, &address, 1);
    return vks_result(&t->w, t->section, SpvOpAccessChain, pointer_type, VKS_OPERANDS(whole, vks_u32(t, 0)));
}

/* With more than a scalar's own, a driver can move several components at once. */
static uint32_t alignment_of(const vks_translator *t, const bc_inst *inst) {
    kvm_type type = bc_type_of(t->code, inst->src[0]);
    const bc_gpu_input *input = t->values[inst->src[0]].input;
    uint32_t size = bc_scalar_size(type.scalar);
    if (!t->source->is_aligned || !input || input->kind != BC_GPU_ARRAY) return size;
    return 1u << __builtin_ctz(bc_gpu_array_alignment(type) | size * bc_access_component(inst));
}

/* Lavapipe 22.3 may give an index the register of a later value that meets it in a phi, and only then read it
 * for a private access. This sum is a copy that nothing else uses, so it keeps a register of its own. */
static vks_id private_place(vks_translator *t, const bc_inst *inst, vks_id place) {
    if (!t->profile->is_software || t->code->values.at[inst->src[1]].kind == BC_CONSTANT) return place;
    return VKS_OP(t, SpvOpIAdd, KVM_U32, place, t->hidden_zero);
}

static element find_element(vks_translator *t, const bc_inst *inst) {
    const bc_value *array = &t->code->values.at[inst->src[0]];
    element e = {.storage = array->kind == BC_SHARED_ARRAY  ? SpvStorageClassWorkgroup
                            : array->kind == BC_LOCAL_ARRAY ? SpvStorageClassFunction
                                                            : SpvStorageClassPhysicalStorageBuffer,
                 .type = array->type.scalar};
    bool is_buffer = e.storage == SpvStorageClassPhysicalStorageBuffer;
    vks_id pointer_type = vks_pointer_type(t, e.storage, vks_type(t, e.type));
    vks_id place = place_of(t, inst, is_buffer);
    if (e.storage == SpvStorageClassFunction) place = private_place(t, inst, place);
    if (!is_buffer) {
        vks_id variable = vks_read(t, inst->src[0]);
        e.pointer =
            vks_result(&t->w, t->section, SpvOpAccessChain, pointer_type, VKS_OPERANDS(variable, place));
        return e;
    }
    e.pointer = is_read_only(t, inst)
                    ? read_only_pointer(t, e.type, pointer_type, place)
                    : vks_result(&t->w, t->section, SpvOpConvertUToPtr, pointer_type, &place, 1);
    if (bc_scalar_size(e.type) == 1) vks_need(&t->w, SpvCapabilityStorageBuffer8BitAccess);
    if (bc_scalar_size(e.type) == 2) vks_need(&t->w, SpvCapabilityStorageBuffer16BitAccess);
    return e;
}

/* Barriers and fences order only the accesses that are marked as not private. */
static uint32_t access_mask(const vks_translator *t, const bc_inst *inst, element e) {
    bool is_ordered = t->values[inst->src[0]].is_written && e.storage != SpvStorageClassFunction &&
                      (e.storage == SpvStorageClassWorkgroup ? t->synchronises : t->synchronises_buffers);
    return SpvMemoryAccessAlignedMask | (is_ordered ? SpvMemoryAccessNonPrivatePointerMask : 0);
}

static vks_id load(vks_translator *t, const bc_inst *inst, element e) {
    vks_id value = VKS_OP(t, SpvOpLoad, e.type, e.pointer, access_mask(t, inst, e), alignment_of(t, inst));
    return bc_is_storage_only(e.type) ? VKS_OP(t, SpvOpUConvert, KVM_U32, value) : value;
}

static void store(vks_translator *t, const bc_inst *inst, element e, vks_id value) {
    if (bc_is_storage_only(e.type)) value = VKS_OP(t, SpvOpUConvert, e.type, value);
    VKS_PUT(&t->w, t->section, SpvOpStore, e.pointer, value, access_mask(t, inst, e), alignment_of(t, inst));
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
    bool orders_buffers = t->orders_buffers[inst - t->code->insts.at];
    vks_id order = vks_u32(t, ORDER_SHARED | (orders_buffers ? SpvMemorySemanticsUniformMemoryMask : 0));
    if (inst->op == BC_FENCE) {
        VKS_PUT(&t->w, t->section, SpvOpMemoryBarrier, scope, order);
    } else {
        assert(inst->op == BC_BARRIER || inst->op == BC_WARP_SYNC);
        VKS_PUT(&t->w, t->section, SpvOpControlBarrier, scope, scope, order);
    }
    return 0;
}
