/* A physical device: what it offers, and the features that the executor turns on. */
#ifndef EXEC_VULKAN_DRIVER_ADAPTER_H
#define EXEC_VULKAN_DRIVER_ADAPTER_H

#include "exec_vulkan/driver/loader.h"
#include "exec_vulkan/spirv/profile.h"

/* Tells this device and driver from any other, for the cache. It has no padding. */
typedef struct vk_identity {
    uint8_t device[VK_UUID_SIZE], driver[VK_UUID_SIZE], pipelines[VK_UUID_SIZE];
    uint32_t vendor_id, device_id, driver_version, subgroup_size;
} vk_identity;

typedef struct vk_adapter {
    VkPhysicalDevice handle;
    VkPhysicalDeviceType type;
    char description[256];
    vk_identity identity;
    vks_profile profile; /* as the driver states it, before any probe */
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t max_allocation;
    uint32_t max_grid[3], max_block_threads, max_shared_bytes;
    uint32_t cores; /* that a software device shares its blocks between; else 0 */
    uint32_t queue_family;
    bool sets_subgroup_size; /* a pipeline may ask for 32 lanes; else any warps are its usual subgroups */
    bool is_portability_subset;
} vk_adapter;

/* KVM_ERROR_UNSUPPORTED names what the device lacks for running any kernel. */
kvm_status vk_adapter_query(const vk_instance *instance, VkPhysicalDevice handle,
                            const kvm_allocator *allocator, vk_adapter *adapter, kvm_error *error);

/* The size of the largest heap on the device. */
uint64_t vk_adapter_memory(const vk_adapter *adapter);

/* A logical device with one compute queue, and what the profile needs. */
kvm_status vk_adapter_connect(const vk_instance *instance, const vk_adapter *adapter, VkDevice *device,
                              kvm_error *error);

#endif
