/* Dispatches a SPIR-V shader directly on a software Vulkan device, for results that owe nothing to kvmrt.
 *
 *   reference SHADER.spv X,Y,Z REPEATS PUSH.bin [FILE...]
 *
 * Each file is the next binding of set 0, and is written back; one named *.uniform is a uniform block.
 * Prints the seconds of the quickest dispatch. Exits with 77 if there is no such device. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vulkan/vulkan.h>

enum { FIRST_FILE = 5, MAX_BINDINGS = 16, MAX_DEVICES = 16, SKIP = 77 };

#define REQUIRE(claim) ((claim) ? (void)0 : fail(#claim))
#define VK(call) REQUIRE((call) == VK_SUCCESS)

typedef struct contents {
    void *bytes;
    size_t size;
} contents;

static _Noreturn void fail(const char *claim) {
    (void)fprintf(stderr, "reference: failed: %s\n", claim);
    _Exit(1);
}

static contents read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = (size_t)ftell(file);
    void *bytes = malloc(size + 1);
    REQUIRE(bytes && fseek(file, 0, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size &&
            fclose(file) == 0);
    return (contents){bytes, size};
}

static VkPhysicalDevice find_software_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VkInstance instance;
    VkPhysicalDevice devices[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (vkCreateInstance(&info, NULL, &instance) || vkEnumeratePhysicalDevices(instance, &count, devices))
        _Exit(SKIP);
    for (uint32_t i = 0; i < count; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(devices[i], &properties);
        if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) return devices[i];
    }
    _Exit(SKIP);
}

static VkDevice open_device(VkPhysicalDevice physical) {
    VkPhysicalDeviceVulkan12Features newer = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features older = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              .pNext = &newer};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                          .pNext = &older};
    vkGetPhysicalDeviceFeatures2(physical, &features);
    features.features.robustBufferAccess = VK_FALSE;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &features,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue};
    VkDevice device;
    VK(vkCreateDevice(physical, &info, NULL, &device));
    return device;
}

/* A software device's first memory type is visible and coherent. The contents move there. */
static VkDescriptorBufferInfo upload(VkDevice device, contents *data) {
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = data->size,
                               .usage =
                                   VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT};
    VkBuffer buffer;
    VK(vkCreateBuffer(device, &info, NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       .allocationSize = needs.size};
    VkDeviceMemory memory;
    void *mapped;
    VK(vkAllocateMemory(device, &allocation, NULL, &memory));
    VK(vkBindBufferMemory(device, buffer, memory, 0));
    VK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    memcpy(mapped, data->bytes, data->size);
    free(data->bytes);
    data->bytes = mapped;
    return (VkDescriptorBufferInfo){buffer, 0, data->size};
}

static VkDescriptorSet bind_files(VkDevice device, char **paths, uint32_t count, contents *data,
                                  VkDescriptorSetLayout *layout) {
    VkDescriptorSetLayoutBinding bindings[MAX_BINDINGS];
    for (uint32_t i = 0; i < count; i++) {
        VkDescriptorType type = strstr(paths[i], ".uniform") ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                             : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
        bindings[i] = (VkDescriptorSetLayoutBinding){i, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    VkDescriptorSetLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = count,
                                            .pBindings = bindings};
    VK(vkCreateDescriptorSetLayout(device, &info, NULL, layout));
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, MAX_BINDINGS},
                                    {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, MAX_BINDINGS}};
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = 2,
                                       .pPoolSizes = sizes};
    VkDescriptorSetAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorSetCount = 1,
                                              .pSetLayouts = layout};
    VkDescriptorSet set;
    VK(vkCreateDescriptorPool(device, &pool, NULL, &allocation.descriptorPool));
    VK(vkAllocateDescriptorSets(device, &allocation, &set));
    for (uint32_t i = 0; i < count; i++) {
        data[i] = read_file(paths[i]);
        VkDescriptorBufferInfo buffer = upload(device, &data[i]);
        VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                      .dstSet = set,
                                      .dstBinding = i,
                                      .descriptorCount = 1,
                                      .descriptorType = bindings[i].descriptorType,
                                      .pBufferInfo = &buffer};
        vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    }
    return set;
}

static VkPipeline make_pipeline(VkDevice device, const char *path, VkDescriptorSetLayout set,
                                VkPipelineLayout *layout) {
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
    VkPipelineLayoutCreateInfo layout_info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                              .setLayoutCount = 1,
                                              .pSetLayouts = &set,
                                              .pushConstantRangeCount = 1,
                                              .pPushConstantRanges = &range};
    VK(vkCreatePipelineLayout(device, &layout_info, NULL, layout));
    contents code = read_file(path);
    VkShaderModuleCreateInfo module = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size, .pCode = code.bytes};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .layout = *layout,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"}};
    VkPipeline pipeline;
    VK(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    VK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    free(code.bytes);
    return pipeline;
}

static VkCommandBuffer record(VkDevice device, char **argv, VkDescriptorSet set,
                              VkDescriptorSetLayout set_layout) {
    VkPipelineLayout layout;
    VkPipeline pipeline = make_pipeline(device, argv[1], set_layout, &layout);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VkCommandBufferAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                              .commandBufferCount = 1};
    VkCommandBuffer commands;
    VK(vkCreateCommandPool(device, &pool, NULL, &allocation.commandPool));
    VK(vkAllocateCommandBuffers(device, &allocation, &commands));
    VK(vkBeginCommandBuffer(
        commands, &(VkCommandBufferBeginInfo){.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO}));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    contents push = read_file(argv[4]);
    if (push.size)
        vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)push.size, push.bytes);
    free(push.bytes);
    uint32_t groups[3];
    char *at = argv[2];
    for (int axis = 0; axis < 3; axis++) groups[axis] = *at ? (uint32_t)strtoul(at + (axis > 0), &at, 10) : 1;
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
    VK(vkEndCommandBuffer(commands));
    return commands;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    REQUIRE(argc >= FIRST_FILE && argc <= FIRST_FILE + MAX_BINDINGS);
    uint32_t count = (uint32_t)(argc - FIRST_FILE);
    VkDevice device = open_device(find_software_device());
    contents data[MAX_BINDINGS];
    VkDescriptorSetLayout layout;
    VkDescriptorSet set = bind_files(device, argv + FIRST_FILE, count, data, &layout);
    VkCommandBuffer commands = record(device, argv, set, layout);
    VkQueue queue;
    vkGetDeviceQueue(device, 0, 0, &queue);
    double best = 1e9;
    for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
        double start = now();
        VkSubmitInfo submit = {
            .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
        VK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
        VK(vkQueueWaitIdle(queue));
        double taken = now() - start;
        if (taken < best) best = taken;
    }
    for (uint32_t i = 0; i < count; i++) {
        FILE *file = fopen(argv[FIRST_FILE + i], "wb");
        REQUIRE(file && fwrite(data[i].bytes, 1, data[i].size, file) == data[i].size && fclose(file) == 0);
    }
    REQUIRE(printf("%g\n", best) > 0 && fflush(stdout) == 0);
    _Exit(0); /* the system frees the driver's objects */
}
