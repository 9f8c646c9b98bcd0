/* Which instructions a target can run, and what its arithmetic gives. */
#include "bytecode/eval.h"
#include "tests/gpu_model/model.h"

#include <math.h>

static bool has(const bc_gpu_kernel *kernel, const bc_gpu_target *target, const bc_inst *inst, bc_op op) {
    const bc_value *first = &kernel->code.values.at[inst->src[0]];
    bc_gpu_need need = {.op = op, .type = first->type.scalar, .fast = kernel->function->fast};
    need.shared = first->kind == BC_SHARED_ARRAY || first->kind == BC_LOCAL_ARRAY;
    if (op == BC_TO) need.result = bc_scalar_of(&kernel->code, inst->dst[0]);
    return target->has && target->has(target->device, need);
}

static bool is_optional(const bc_gpu_kernel *kernel, bc_op op, kvm_scalar type) {
    switch (op) {
    case BC_FMA: return !kernel->function->fast;
    case BC_MIN:
    case BC_MAX:
    case BC_NEG:
    case BC_ABS: return bc_is_float(type);
    case BC_REM:
    case BC_MOD: return bc_is_signed(type);
    case BC_LOAD:
    case BC_STORE: return bc_is_storage_only(type);
    case BC_WARP_BALLOT:
    case BC_WARP_SHFL:
    case BC_WARP_SYNC:
    case BC_BARRIER: return false;
    case BC_ATOMIC_MIN:
    case BC_ATOMIC_MAX:
    case BC_PACK_F16:
    case BC_UNPACK_F16: return true;
    default:
        if (bc_op_is(op, BC_IS_ATOMIC)) return bc_is_float(type);
        return bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK) || (op >= BC_ROUND && op <= BC_ISINF) ||
               (op >= BC_ROTL && op <= BC_BREV);
    }
}

static bool types_agree(const bc_code *code, const bc_inst *inst) {
    const char *signature = bc_ops[inst->op].signature;
    if (bc_op_is(inst->op, BC_IS_ACCESS)) {
        kvm_scalar held = bc_widened(bc_scalar_of(code, inst->src[0])),
                   index = bc_scalar_of(code, inst->src[1]);
        return (index == KVM_U32 || index == KVM_U64) &&
               (!inst->dst_count || bc_scalar_of(code, inst->dst[0]) == held) &&
               (inst->src_count < 3 || bc_scalar_of(code, inst->src[inst->src_count - 1]) == held);
    }
    kvm_scalar own = KVM_NO_TYPE;
    for (unsigned k = 0; *signature; signature++) {
        if (*signature == ':') continue;
        kvm_scalar type =
            bc_scalar_of(code, k < inst->dst_count ? inst->dst[k] : inst->src[k - inst->dst_count]);
        k++;
        if (*signature == 'T' && !own) own = type;
        if (strchr("TC", *signature) && (type != own || !(bc_ops[inst->op].types >> type & 1))) return false;
        if ((strchr("Bb", *signature) && type != KVM_BOOL) || (strchr("Uu", *signature) && type != KVM_U32))
            return false;
    }
    return true;
}

static const char *value_objection(const bc_value *value, const bc_gpu_target *target) {
    if (value->kind == BC_TABLE && !target->keeps_tables) return "a table";
    if (value->kind != BC_BUILTIN || value->bits == BC_BID) return NULL;
    return value->bits == BC_LID && (value->part == 1 || target->has_3d_ids)
               ? NULL
               : "a built-in that is not the hardware's";
}

const char *model_objection(const bc_gpu_kernel *kernel, const bc_gpu_target *target, const bc_inst *inst) {
    const bc_code *code = &kernel->code;
    switch (inst->op) {
    BC_CASES_NOT_ON_GPU:
    BC_CASES_MATH:
    case BC_RAND_U32: return "an instruction that should have been lowered";
    default: break;
    }
    for (unsigned k = 0; k < inst->src_count; k++) {
        const char *objection = value_objection(&code->values.at[inst->src[k]], target);
        if (objection) return objection;
    }
    if (!types_agree(code, inst)) return "operands of the wrong type";
    if (bc_op_is(inst->op, BC_IS_WARP) && !kernel->interface->uses_native_warps)
        return "a warp instruction without native warps";
    if (!inst->src_count) return NULL;
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
    if (inst->op == BC_WARP_SHFL && type != KVM_U32) return "a shuffle of something other than a u32";
    if (is_optional(kernel, inst->op, type) &&
        !has(kernel, target, inst, inst->op == BC_STORE ? BC_LOAD : inst->op))
        return "an instruction that the target lacks";
    return NULL;
}

/* Vulkan lets an f32 quotient be 2.5 units wrong and a root about 5, and an f64 be as coarse as an f32. */
static uint64_t spoiled(bc_op op, kvm_scalar type, uint64_t exact, uint64_t seed) {
    int64_t most = op == BC_DIV ? 3 : 5,
            error = (int64_t)((seed * 0x9e3779b97f4a7c15 >> 40) % (2 * most + 1)) - most;
    return exact + (uint64_t)(type == KVM_F32 ? error : error * (1 << 29));
}

static double real(kvm_scalar type, uint64_t bits) {
    return type == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
}

static bool is_normal(kvm_scalar type, uint64_t bits) {
    return fabs(real(type, bits)) >= 0x1p-126 && fabs(real(type, bits)) <= 0x1p126;
}

static bool fits(kvm_scalar type, double x) {
    double half = bc_is_64(type) ? 0x1p63 : 0x1p31;
    return bc_is_signed(type) ? x >= -half && x < half : x > -1 && x < 2 * half;
}

uint64_t model_compute(const bc_gpu_kernel *kernel, const bc_gpu_target *target, const bc_inst *inst,
                       const uint64_t operands[3], const char **objection) {
    bc_op op = inst->op;
    kvm_scalar type = bc_scalar_of(&kernel->code, inst->src[op == BC_SELECT]),
               to = bc_scalar_of(&kernel->code, inst->dst[0]);
    uint64_t x = operands[0], y = operands[1], ones = bc_type_mask(type),
             result = bc_eval(op, type, to, x, y, operands[2]);
    if (op == BC_SHL || op == BC_SHR || op == BC_ROTL) {
        if (y >= (bc_is_64(type) ? 64 : 32)) *objection = "a shift past the width";
    } else if (op == BC_TO) {
        if (bc_is_float(type) && bc_is_int(to) && !fits(to, real(type, x)) && !has(kernel, target, inst, op))
            *objection = "a conversion out of range";
    } else if (bc_is_int(type) && (op == BC_DIV || op == BC_REM || op == BC_MOD)) {
        if (!y) *objection = "a division by zero";
        if (bc_is_signed(type) && x == ones / 2 + 1 && y == ones && !has(kernel, target, inst, op))
            *objection = "a division that overflows";
    } else if ((op == BC_DIV || op == BC_SQRT) && !kernel->function->fast && !has(kernel, target, inst, op)) {
        if (!is_normal(type, x) || !is_normal(type, result) || (op == BC_DIV && !is_normal(type, y)))
            *objection = "an estimate outside the range in which it is bounded";
        return spoiled(op, type, result, x ^ y * 3);
    }
    return result;
}
