/* One device as the VM sees it: its connection, what the probes found, and the memory that launches share. */
#ifndef EXEC_VULKAN_DEVICE_H
#define EXEC_VULKAN_DEVICE_H

#include "exec_vulkan/probe.h"
#include "vm/gpu/queue.h"

/* From the environment; see docs/vulkan.md. */
typedef struct vk_settings {
    char unused_features[128];
    gpu_settings forced;
} vk_settings;

typedef struct vk_device {
    gpu_queue queue;
    const kvm_services *services;
    const vk_instance *instance;
    const vk_settings *settings;
    char name[24];
    vk_adapter adapter;
    bool is_probed, is_open;
    vk_findings findings;
    bool is_given;            /* to the VM, which asks for it again only once it is lost */
    struct vk_device *former; /* the lost one that this has replaced */

    vk_connection connection;
    gpu_traits traits;
    /* Only `execute` touches these, and the queue. */
    vk_stream stream;
    bool has_round_begun; /* some of its flights have been submitted */
} vk_device;

/* KVM_ERROR_ARGUMENT names the variable that is wrong. */
kvm_status vk_read_settings(vk_settings *settings, kvm_error *error);

/* Takes what the settings forbid out of a profile. */
void vk_restrict_profile(const vk_settings *settings, vks_profile *profile);

/* Fills in the findings: from the cache, or else by opening the device. */
kvm_status vk_device_probe(vk_device *d, kvm_error *error);

/* Each does nothing if it has been done. */
kvm_status vk_device_open(vk_device *d, kvm_error *error);
void vk_device_close(vk_device *d);

/* Gives all memory of a lost device back to the driver, so that its successor has room. */
void vk_device_release_lost(vk_device *d);

#endif
