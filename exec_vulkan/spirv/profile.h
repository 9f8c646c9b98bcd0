/* What a device lets a SPIR-V module use, and how it behaves. Its bytes are part of each cache key, so it has
 * no padding. */
#ifndef EXEC_VULKAN_SPIRV_PROFILE_H
#define EXEC_VULKAN_SPIRV_PROFILE_H

#include <kvmrt/types.h>

typedef struct vks_float_profile {
    /* The execution modes that a module may ask for. */
    bool keeps_specials, rounds_to_even, keeps_subnormals;
    bool adds_in_buffers, adds_in_shared; /* atomically */
    bool has_fma;                         /* OpFmaKHR, which may not be split into a product and a sum */
    bool fuses, flushes;                  /* found by probes */
} vks_float_profile;

typedef struct vks_profile {
    vks_float_profile f32, f64;
    bool has_f64;
    bool has_atomic64, has_shared_atomic64; /* the first is for buffers */
    uint8_t extra_push_steps;               /* the push constants' room, in VKS_PUSH_STEPs beyond the first */
    bool has_8_bits, has_16_bits;           /* in buffers and as types */
    bool has_small_arrays;                  /* none can reach 4 GiB, so a byte offset fits 32 bits */
    bool has_warps;                         /* full subgroups of 32 lanes, with ballots and shuffles */
    bool reconverges;          /* a module may ask that a whole subgroup meet again after a branch */
    bool misfolds;             /* it simplifies float arithmetic on constants wrongly; found by a probe */
    bool miscompiles_integers; /* so bounds checks stay even where arithmetic proves them needless */
    bool is_software;          /* so it may ignore deeply nested conditions */
    bool loads_for_no_lane;    /* it may make a load whose address is uniform when no lane is active */
} vks_profile;

static inline const vks_float_profile *vks_floats(const vks_profile *profile, kvm_scalar type) {
    return type == KVM_F64 ? &profile->f64 : &profile->f32;
}

#endif
