/* The Vulkan loader, opened at run time, and what a failed call says. */
#ifndef EXEC_VULKAN_DRIVER_LOADER_H
#define EXEC_VULKAN_DRIVER_LOADER_H

#include "bytecode/support/error.h"

#define VK_NO_PROTOTYPES
#include <uv.h>
#include <vulkan/vulkan_core.h>

/* An instance fills in its own functions. Each device has a copy, with the rest. */
typedef struct vk_functions {
#define GLOBAL(name) PFN_vk##name name;
#define INSTANCE GLOBAL
#define DEVICE GLOBAL
#include "exec_vulkan/driver/functions.def"
#undef GLOBAL
#undef INSTANCE
#undef DEVICE
} vk_functions;

typedef struct vk_instance {
    uv_lib_t library;
    VkInstance handle;
    vk_functions vk;
} vk_instance;

/* False if the system shows that it has no GPU. Loads nothing. */
bool vk_may_have_gpu(void);

/* KVM_ERROR_NO_DEVICE says what is missing. A failure leaves nothing to close. */
kvm_status vk_instance_open(vk_instance *instance, kvm_error *error);
void vk_instance_close(vk_instance *instance);

kvm_status vk_load_device_functions(vk_functions *vk, VkDevice device, kvm_error *error);

/* KVM_OK, or one line with the call, the result and its likely cause. */
kvm_status vk_check(VkResult result, const char *call, kvm_error *error);
#define VK_CALL(functions, name, error, ...) vk_check((functions).name(__VA_ARGS__), "vk" #name, error)

/* Zeroed, or NULL. */
void *vk_new(const kvm_allocator *allocator, size_t size);
void vk_delete(const kvm_allocator *allocator, void *memory);

#endif
