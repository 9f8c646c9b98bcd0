/* One launch: choosing its variant, and recording a slice of it. */
#ifndef EXEC_VULKAN_LAUNCH_H
#define EXEC_VULKAN_LAUNCH_H

#include "exec_vulkan/kernel.h"

typedef struct vk_launch {
    kvm_job *job;
    vk_kernel *kernel;
    bc_gpu_variant which;
    unsigned gauge_number;
    vk_variant *variant; /* NULL until it is translated, as is `gauge` */
    uint32_t iterations; /* that a thread may make in a slice's first dispatch */
    vk_gauge *gauge;
    bc_argument args[BC_MAX_TRANSFORMED_PARAMS];
    vk_use uses[BC_MAX_TRANSFORMED_PARAMS + 1];
    size_t use_count;
} vk_launch;

void vk_launch_plan(const vk_device *d, kvm_job *job, vk_launch *l);

/* Whether a slice can be recorded without touching the stream or anything that recorded commands use. */
bool vk_launch_is_ready(const vk_device *d, const vk_launch *l);
/* Makes that so, on an idle stream. */
kvm_status vk_launch_prepare(vk_device *d, vk_launch *l, kvm_error *error);

/* These need it ready. */
uint64_t vk_launch_slice_blocks(const vk_device *d, const vk_launch *l);
uint32_t vk_launch_most_fuel(const vk_device *d, const vk_launch *l);
kvm_status vk_launch_record(vk_device *d, vk_launch *l, const bc_gpu_slice *slice, uint32_t ticket,
                            uint32_t fuel, bool resumes, kvm_error *error);

/* Hands the VM what the last dispatch printed, and makes room for the next. */
kvm_status vk_launch_drain_lines(vk_device *d, const vk_launch *l, kvm_error *error);

#endif
