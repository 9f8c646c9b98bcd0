/* Running the VM's commands in as few submissions as their results and the watchdogs allow. */
#ifndef EXEC_VULKAN_EXECUTE_H
#define EXEC_VULKAN_EXECUTE_H

#include "exec_vulkan/device.h"

/* As the executor's `execute`. */
kvm_status vk_execute(vk_device *d, kvm_command *const *commands, size_t count, size_t *done,
                      kvm_error *error);

#endif
