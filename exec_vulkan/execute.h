/* A device's stream, as a queue of vm/gpu/queue.h. */
#ifndef EXEC_VULKAN_EXECUTE_H
#define EXEC_VULKAN_EXECUTE_H

#include "exec_vulkan/device.h"

/* Once the device is probed and open. */
void vk_start_queue(vk_device *d);

/* As the executor's `execute`. */
kvm_status vk_execute(vk_device *d, kvm_command *const *commands, size_t count, size_t *done,
                      kvm_error *error);

#endif
