/* Small kernels that find out what a driver's properties do not say. */
#ifndef EXEC_VULKAN_PROBE_H
#define EXEC_VULKAN_PROBE_H

#include "exec_vulkan/driver/stream.h"

typedef struct vk_findings {
    uint32_t loop_limit; /* that one dispatch has been seen to make in full */
    vks_profile profile;
} vk_findings;

/* `findings->profile` starts as what the driver states. */
kvm_status vk_probe(vk_connection *c, vk_stream *s, vk_findings *findings, kvm_error *error);

#endif
