/* Barriers and atomics. Ours are relaxed, so stronger ones get fences. */
#include "assembler/spirv/importer.h"

enum {
    BOTH_WAYS = SpvMemorySemanticsAcquireReleaseMask | SpvMemorySemanticsSequentiallyConsistentMask,
    ACQUIRES = SpvMemorySemanticsAcquireMask | BOTH_WAYS,
    RELEASES = SpvMemorySemanticsReleaseMask | BOTH_WAYS,
    GLOBAL_MEMORY = SpvMemorySemanticsUniformMemoryMask | SpvMemorySemanticsImageMemoryMask |
                    SpvMemorySemanticsAtomicCounterMemoryMask
};

static void emit(spv_importer *im, bc_op op) {
    bc_emit(&im->b, op, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
}

static bool reaches_other_blocks(uint32_t scope, uint32_t semantics) {
    bool is_wide = scope != SpvScopeWorkgroup && scope != SpvScopeSubgroup && scope != SpvScopeInvocation;
    return is_wide && (semantics & GLOBAL_MEMORY);
}

static void memory_barrier(spv_importer *im) {
    uint32_t scope = spv_constant_at(im, 1);
    emit(im, scope == SpvScopeSubgroup ? BC_WARP_SYNC : BC_FENCE);
    if (!reaches_other_blocks(scope, spv_constant_at(im, 2))) im->block_fence = im->b.code->insts.count;
}

static void control_barrier(spv_importer *im) {
    bc_op op = spv_constant_at(im, 1) == SpvScopeSubgroup ? BC_WARP_SYNC : BC_BARRIER;
    bool needs_fences = reaches_other_blocks(spv_constant_at(im, 2), spv_constant_at(im, 3));
    /* The usual `memoryBarrierShared(); barrier();` needs no fence. */
    if (op == BC_BARRIER && im->block_fence && im->block_fence == im->b.code->insts.count)
        im->b.code->insts.count--;
    im->block_fence = 0;
    im->has_barrier |= op == BC_BARRIER;
    if (needs_fences) emit(im, BC_FENCE);
    emit(im, op);
    if (needs_fences) emit(im, BC_FENCE);
}

static bc_ref operand_of_atomic(spv_importer *im, const spv_type *type) {
    switch (im->inst.op) {
    case SpvOpAtomicLoad: return BC_NONE;
    case SpvOpAtomicStore: return spv_scalar_at(im, 4);
    case SpvOpAtomicCompareExchange: return spv_scalar_at(im, 7);
    case SpvOpAtomicIIncrement: return bc_int(&im->b, spv_register_type(type), 1);
    case SpvOpAtomicIDecrement: return bc_int(&im->b, spv_register_type(type), -1);
    case SpvOpAtomicISub: return spv_op1(im, BC_NEG, spv_scalar_at(im, 6));
    case SpvOpAtomicSMin:
    case SpvOpAtomicSMax: return spv_integer(im, spv_value_at(im, 6), 0, true);
    case SpvOpAtomicUMin:
    case SpvOpAtomicUMax: return spv_integer(im, spv_value_at(im, 6), 0, false);
    default: return spv_scalar_at(im, 6);
    }
}

static void atomic(spv_importer *im, bc_op op) {
    uint32_t first = op == BC_ATOMIC_STORE ? 1 : 3, semantics = spv_constant_at(im, first + 2);
    spv_pointer p = spv_pointer_at(im, first);
    if (p.type->scalar != p.type || p.type->width < 32)
        spv_refuse(im, "atomics on vectors and on 8- or 16-bit types are not supported");
    bc_ref value = operand_of_atomic(im, p.type);
    spv_check_bounds(im, &p);
    if (semantics & RELEASES) emit(im, BC_FENCE);
    bc_ref old = spv_access(im, &p, op, op == BC_ATOMIC_CAS ? spv_scalar_at(im, 8) : BC_NONE, value);
    if (semantics & ACQUIRES) emit(im, BC_FENCE);
    if (op != BC_ATOMIC_STORE) spv_numbers_result(im).parts[0] = old;
}

bool spv_synchronization(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpMemoryBarrier: memory_barrier(im); break;
    case SpvOpControlBarrier: control_barrier(im); break;
    case SpvOpAtomicLoad: atomic(im, BC_ATOMIC_LOAD); break;
    case SpvOpAtomicStore: atomic(im, BC_ATOMIC_STORE); break;
    case SpvOpAtomicExchange: atomic(im, BC_ATOMIC_XCHG); break;
    case SpvOpAtomicCompareExchange: atomic(im, BC_ATOMIC_CAS); break;
    case SpvOpAtomicIIncrement:
    case SpvOpAtomicIDecrement:
    case SpvOpAtomicIAdd:
    case SpvOpAtomicISub:
    case SpvOpAtomicFAddEXT: atomic(im, BC_ATOMIC_ADD); break;
    case SpvOpAtomicSMin:
    case SpvOpAtomicUMin:
    case SpvOpAtomicFMinEXT: atomic(im, BC_ATOMIC_MIN); break;
    case SpvOpAtomicSMax:
    case SpvOpAtomicUMax:
    case SpvOpAtomicFMaxEXT: atomic(im, BC_ATOMIC_MAX); break;
    case SpvOpAtomicAnd: atomic(im, BC_ATOMIC_AND); break;
    case SpvOpAtomicOr: atomic(im, BC_ATOMIC_OR); break;
    case SpvOpAtomicXor: atomic(im, BC_ATOMIC_XOR); break;
    default: return false;
    }
    return true;
}
