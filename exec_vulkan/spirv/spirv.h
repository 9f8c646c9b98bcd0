/* From a kernel to a SPIR-V 1.5 module for Vulkan 1.2. Nothing here needs a driver; all runs under bc_try.
 *
 * The module's one entry point is "main". It has no descriptors: arrays come as device addresses. */
#ifndef EXEC_VULKAN_SPIRV_SPIRV_H
#define EXEC_VULKAN_SPIRV_SPIRV_H

#include "bytecode/gpu/gpu.h"
#include "exec_vulkan/spirv/profile.h"
#include "exec_vulkan/spirv/writer.h"

/* Every device has the first number of bytes for push constants, and none is asked for more than the second.
 */
enum { VKS_PUSH_STEP = 128, VKS_MOST_PUSHED_BYTES = 4096 };

/* The push constants are this, and then as much of the argument block as fits. */
typedef struct vks_push_head {
    uint64_t all_arguments; /* the address of all of it, if it is longer */
    uint64_t zero;          /* a zero that the driver cannot fold */
} vks_push_head;

static inline uint32_t vks_pushed_argument_bytes(const vks_profile *profile) {
    return (profile->extra_push_steps + 1u) * VKS_PUSH_STEP - (uint32_t)sizeof(vks_push_head);
}

/* GPU code (see bytecode/gpu/gpu.h), with what its translation must know. */
typedef struct vks_source {
    const bc_code *code;
    const bc_gpu_input *inputs; /* one for each of code->params */
    uint32_t threads;           /* in a workgroup, which has one dimension */
    bool fast, uses_warps;
    bool is_aligned; /* each array of vectors, to its bc_gpu_array_alignment */
    bool is_probe;   /* so the driver must see its literals */
} vks_source;

/* Throws KVM_ERROR_UNSUPPORTED, with `error` filled in, past a limit of SPIR-V. */
vks_words vks_translate(bc_arena *arena, const vks_source *source, const vks_profile *profile,
                        kvm_error *error);

typedef struct vks_kernel {
    const bc_gpu_interface *interface;
    vks_words words;
} vks_kernel;

/* Lowers and translates one variant of a kernel. Fails as bc_lower_for_gpu and vks_translate do. */
vks_kernel vks_compile(bc_arena *arena, const bc_module *module, uint32_t function, bc_gpu_variant variant,
                       const vks_profile *profile, const bc_settings *settings, kvm_error *error);

#endif
