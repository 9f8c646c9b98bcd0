/* Telling the shared passes what the translator and the device can do. */
#include "bytecode/support/error.h"
#include "exec_vulkan/spirv/spirv.h"

/* The device's other math functions leave out part of their domain, and it has none for f64. */
static bool keeps(bc_op op, kvm_scalar type, bool fast) {
    return fast && type == KVM_F32 &&
           (op == BC_RSQRT || op == BC_EXP || op == BC_EXP2 || op == BC_LOG || op == BC_LOG2 ||
            op == BC_SIN || op == BC_COS);
}

static bool has_on_floats(const vks_float_profile *floats, bc_gpu_need need) {
    switch (need.op) {
    case BC_FMA: return floats->fuses;
    case BC_NEG: return need.fast || (floats->keeps_specials && !floats->flushes);
    case BC_ISNAN:
    case BC_ISINF: return floats->keeps_specials;
    case BC_ROUND:
    case BC_ABS:
    case BC_MIN:
    case BC_MAX: return need.fast; /* no execution mode binds GLSL.std.450 to the sign of a zero */
    case BC_ATOMIC_ADD: return need.shared ? floats->adds_in_shared : floats->adds_in_buffers;
    default: return false;
    }
}

static bool has(const void *device, bc_gpu_need need) {
    const vks_profile *profile = device;
    if (bc_is_float(need.type)) return has_on_floats(vks_floats(profile, need.type), need);
    switch (need.op) {
    case BC_MULHI:
    case BC_CLZ:
    case BC_CTZ:
    case BC_POPCNT:
    case BC_BREV: return !bc_is_64(need.type);
    case BC_LOAD:
        return need.type == KVM_U8 ? profile->has_8_bits : need.type == KVM_U16 && profile->has_16_bits;
    case BC_ATOMIC_MIN:
    case BC_ATOMIC_MAX: return true;
    default: return false;
    }
}

/* Also the compare-and-swap loop that stands for an f64 atomic. */
static bool has_shared_atomic64(const bc_code *code) {
    BC_EACH (const bc_inst, inst, code->insts) {
        if (!bc_op_is(inst->op, BC_IS_ATOMIC)) continue;
        const bc_value *array = &code->values.at[inst->src[0]];
        if (array->kind == BC_SHARED_ARRAY && bc_is_64(array->type.scalar) && bc_is_int(array->type.scalar))
            return true;
    }
    return false;
}

/* An edge's test proves its neighbours with u32 sums and comparisons, as the check itself would be made. Only
 * a software device keeps even those checks, since its stray access would be one in our own process. */
static bc_distrust distrust_of(const vks_profile *profile) {
    if (!profile->miscompiles_integers) return BC_DISTRUSTS_NOTHING;
    return profile->is_software ? BC_DISTRUSTS_RANGES_AND_EDGES : BC_DISTRUSTS_RANGES;
}

vks_kernel vks_compile(bc_arena *arena, const bc_module *module, uint32_t function, bc_gpu_variant variant,
                       const vks_profile *profile, const bc_settings *settings, kvm_error *error) {
    bc_gpu_target target = {.keeps = keeps,
                            .settings = settings,
                            .distrusts_arithmetic = distrust_of(profile),
                            .has = has,
                            .device = profile,
                            .native_warps = profile->has_warps,
                            .needs_whole_warps = true,
                            .has_f64 = profile->has_f64,
                            .rounds_loosely = true,
                            .truncates_wrongly = profile->is_software,
                            .never_skips_arms = profile->is_software,
                            .overlaps_loads = !profile->is_software,
                            .pays_for_untaken_arms = profile->is_software};
    const bc_gpu_kernel *kernel = bc_lower_for_gpu(arena, module, function, &target, variant, error);
    if (!profile->has_shared_atomic64 && has_shared_atomic64(&kernel->code))
        bc_throw(
            arena,
            bc_fail(
                error, KVM_ERROR_UNSUPPORTED,
                "kernel '%s' needs 64-bit atomics in shared memory, and the device has them only for arrays",
                kernel->function->name));
    vks_source source = {.code = &kernel->code,
                         .inputs = bc_gpu_inputs(kernel->interface),
                         .threads = kernel->interface->workgroup[0],
                         .fast = kernel->function->fast,
                         .is_aligned = !variant.unaligned,
                         .uses_warps = kernel->interface->uses_native_warps};
    return (vks_kernel){kernel->interface, vks_translate(arena, &source, profile, error)};
}
