/* What each generation of GPU does itself, and the words that choose a translation. */
#include "bytecode/support/error.h"
#include "bytecode/support/words.h"
#include "exec_cuda/ptx/writer.h"

#include <string.h>

static bool keeps(bc_op op, kvm_scalar type, bool fast) {
    bool has_estimate = op == BC_RSQRT || op == BC_EXP || op == BC_EXP2 || op == BC_LOG || op == BC_LOG2 ||
                        op == BC_SIN || op == BC_COS;
    return fast && type == KVM_F32 && has_estimate;
}

static bool has(const void *device, bc_gpu_need need) {
    unsigned capability = ((const ptx_options *)device)->capability;
    switch (need.op) {
    /* PTX leaves open the sign of a NaN here, and MIN / -1 and a negative remainder below. */
    case BC_NEG:
    case BC_ABS: return need.fast;
    case BC_COPYSIGN: return false;
    case BC_DIV:
    case BC_REM:
    case BC_MOD: return !bc_is_signed(need.type);
    case BC_ROTL: return !bc_is_64(need.type);
    case BC_LOAD: return need.type != KVM_BF16 || capability >= PTX_AMPERE;
    case BC_ATOMIC_MIN:
    case BC_ATOMIC_MAX: return !bc_is_float(need.type);
    case BC_WARP_MATCH: return capability >= PTX_VOLTA;
    case BC_WARP_ADD:
    case BC_WARP_MIN:
    case BC_WARP_MAX: return capability >= PTX_AMPERE;
    default: return true;
    }
}

bc_gpu_target ptx_target(const ptx_options *options) {
    return (bc_gpu_target){.keeps = keeps,
                           .settings = options->settings,
                           .distrusts_arithmetic = BC_DISTRUSTS_RANGES,
                           .has = has,
                           .device = options,
                           .native_warps = true,
                           .barriers_ignore_exits = options->capability >= PTX_VOLTA,
                           .has_3d_ids = true,
                           .keeps_tables = true,
                           .overlaps_loads = true,
                           .keeps_order = true,
                           .iteration_instructions = 4};
}

static bool parse_capability(bc_word word, unsigned *capability) {
    size_t prefix = strlen("sm_"), length = (size_t)word.length;
    if (length > strlen("sm_100") || strncmp(word.at, "sm_", prefix) != 0) return false;
    if (prefix + strspn(word.at + prefix, "0123456789") != length) return false;
    *capability = 0;
    for (size_t i = prefix; i < length; i++) *capability = *capability * 10 + (unsigned)(word.at[i] - '0');
    return *capability >= PTX_PASCAL;
}

static bool parse_word(bc_word word, ptx_options *options) {
    if (bc_word_is(word, "unchecked"))
        options->variant.checks = BC_UNCHECKED;
    else if (bc_word_is(word, "wide"))
        options->variant.checks = BC_WIDE;
    else if (bc_word_is(word, "short"))
        options->variant.pace = BC_GPU_SHORT;
    else if (bc_word_is(word, "resumable"))
        options->variant.pace = BC_GPU_RESUMABLE;
    else if (bc_word_is(word, "unaligned"))
        options->variant.unaligned = true;
    else
        return parse_capability(word, &options->capability);
    return true;
}

kvm_status ptx_parse_options(const char *words, ptx_options *options, kvm_error *error) {
    *options =
        (ptx_options){.capability = PTX_VOLTA, .variant = {.checks = BC_CHECKED, .pace = BC_GPU_POLLED}};
    for (bc_word word; (word = bc_next_word(&words)).length;) {
        if (!parse_word(word, options)) {
            bc_fail(error, KVM_ERROR_ARGUMENT, "target 'ptx' has no variant '%.*s'", word.length, word.at);
            bc_hint(error, "choose from: sm_60 or later, unchecked, wide, short, resumable, unaligned");
            return KVM_ERROR_ARGUMENT;
        }
    }
    return KVM_OK;
}
