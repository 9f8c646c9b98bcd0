/* The functions of the API, each in the file of its topic, and the objects that they share. */
#ifndef TESTS_VULKAN_STANDIN_DRIVER_DRIVER_H
#define TESTS_VULKAN_STANDIN_DRIVER_DRIVER_H

#include "tests/vulkan_standin/machine/machine.h"

#include <vulkan/vulkan_core.h>

struct VkDeviceMemory_T {
    region region;
    VkDeviceMemory next; /* among all that are allocated */
};

struct VkBuffer_T {
    region region; /* it has no bytes until it is bound */
};

struct VkPipeline_T {
    module *module;
};

#endif
