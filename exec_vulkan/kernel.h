/* A loaded kernel: its variants, each translated and given to the driver when a launch first needs it. */
#ifndef EXEC_VULKAN_KERNEL_H
#define EXEC_VULKAN_KERNEL_H

#include "bytecode/variants.h"
#include "exec_vulkan/device.h"

/* Kept back from a driver's loop limit, for loops that the translator or the driver adds. */
enum { VK_SPARE_ITERATIONS = 256 };

typedef struct vk_variant {
    gpu_program base;
    void *entry; /* the interface, then the module's words */
    size_t word_count;
    uint64_t translation_ns;
    bool was_cached;
    VkPipeline pipeline;
} vk_variant;

/* After the load, only `execute` touches it. */
typedef struct vk_kernel {
    gpu_kernel base;
    const kvm_kernel_source *source;
    bc_variant_table variants; /* by bc_gpu_variant */
    vk_span **tables;          /* by the module's numbers, as are the addresses */
    uint64_t *table_addresses;
} vk_kernel;

kvm_status vk_kernel_load(vk_device *d, const kvm_kernel_source *source, vk_kernel **kernel,
                          kvm_error *error);
void vk_kernel_unload(vk_device *d, vk_kernel *k);

/* NULL until it is translated. */
static inline vk_variant *vk_variant_of(const vk_kernel *k, bc_gpu_variant which) {
    return bc_find_variant(&k->variants, &which, sizeof which);
}

/* Translates a variant, gives it its pipeline, and uploads the tables that it reads. It submits the stream.
 */
kvm_status vk_kernel_prepare(vk_device *d, vk_kernel *k, bc_gpu_variant which, kvm_error *error);

/* The executor's `emit`. */
kvm_status vk_emit(const kvm_services *services, const kvm_kernel_source *source, const char *variant,
                   kvm_writer writer, void *user, kvm_error *error);

#endif
