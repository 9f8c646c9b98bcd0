/* What a target's arithmetic gives. */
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
        /* RADV 22.3 goes through f64, and so rounds twice. */
        if (bc_is_int(type) && to == KVM_F32 && !has(kernel, target, inst, op))
            return bc_eval(op, KVM_F64, to, bc_eval(op, type, KVM_F64, x, 0, 0), 0, 0);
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
