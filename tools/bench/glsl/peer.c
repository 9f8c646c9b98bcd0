/* Plain Vulkan with storage buffers. `device` is the start of the device's name, and each workload's SPIR-V
 * is NAME.spv in the folder $BENCH_KERNELS. */
#include "../bench.h"

#include <string.h>
#include <vulkan/vulkan_core.h>

#define CHECK(call) ((call) < VK_SUCCESS ? fail(#call, "failed") : (void)0)
#define INFO(type, ...) \
    { .sType = VK_STRUCTURE_TYPE_##type, __VA_ARGS__ }

typedef struct array {
    VkBuffer buffer;
    VkDeviceMemory memory;
} array;

struct peer {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool set_pool;
    VkDescriptorSet sets[2]; /* the second has B and OUT exchanged */
    VkPipelineLayout layout;
    VkPipeline pipeline;
    array arrays[ARRAYS], staging;
    void *staged;
    job bound;
};

static void find_device(peer *p, const char *name) {
    VkApplicationInfo application = INFO(APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2);
    VkInstanceCreateInfo info = INFO(INSTANCE_CREATE_INFO, .pApplicationInfo = &application);
    CHECK(vkCreateInstance(&info, NULL, &p->instance));
    VkPhysicalDevice all[16];
    uint32_t count = sizeof all / sizeof(VkPhysicalDevice);
    CHECK(vkEnumeratePhysicalDevices(p->instance, &count, all));
    for (uint32_t i = 0; i < count && !p->physical; i++) {
        VkPhysicalDeviceProperties properties;
        vkGetPhysicalDeviceProperties(all[i], &properties);
        if (!strncmp(name, properties.deviceName, strlen(properties.deviceName))) p->physical = all[i];
    }
    if (!p->physical) fail(name, "no such Vulkan device");
}

static void open_queue(peer *p) {
    VkQueueFamilyProperties families[16];
    uint32_t count = sizeof families / sizeof *families, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(p->physical, &count, families);
    while (family + 1 < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    VkDeviceQueueCreateInfo queue = INFO(DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = family,
                                         .queueCount = 1, .pQueuePriorities = &(float){1});
    VkDeviceCreateInfo info = INFO(DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
                                   .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = VK_TRUE});
    CHECK(vkCreateDevice(p->physical, &info, NULL, &p->device));
    vkGetDeviceQueue(p->device, family, 0, &p->queue);
    VkCommandPoolCreateInfo pool = INFO(COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family);
    CHECK(vkCreateCommandPool(p->device, &pool, NULL, &p->pool));
    VkCommandBufferAllocateInfo one =
        INFO(COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = p->pool, .commandBufferCount = 1);
    CHECK(vkAllocateCommandBuffers(p->device, &one, &p->commands));
}

static array new_array(const peer *p, size_t size, VkMemoryPropertyFlags wanted) {
    array made;
    VkBufferCreateInfo info =
        INFO(BUFFER_CREATE_INFO, .size = size ? size : 4,
             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                      VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    CHECK(vkCreateBuffer(p->device, &info, NULL, &made.buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties offered;
    vkGetBufferMemoryRequirements(p->device, made.buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(p->physical, &offered);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) ||
           (offered.memoryTypes[type].propertyFlags & wanted) != wanted)
        if (++type == offered.memoryTypeCount) fail("the device", "has no memory of that kind");
    VkMemoryAllocateInfo memory =
        INFO(MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type);
    CHECK(vkAllocateMemory(p->device, &memory, NULL, &made.memory));
    CHECK(vkBindBufferMemory(p->device, made.buffer, made.memory, 0));
    return made;
}

static void create_sets(peer *p) {
    const VkDescriptorType type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    VkDescriptorSetLayoutBinding bindings[ARRAYS];
    for (uint32_t k = 0; k < ARRAYS; k++)
        bindings[k] = (VkDescriptorSetLayoutBinding){k, type, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo layout =
        INFO(DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = ARRAYS, .pBindings = bindings);
    CHECK(vkCreateDescriptorSetLayout(p->device, &layout, NULL, &p->set_layout));
    VkDescriptorPoolSize size = {type, 2 * ARRAYS};
    VkDescriptorPoolCreateInfo pool =
        INFO(DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 2, .poolSizeCount = 1, .pPoolSizes = &size);
    CHECK(vkCreateDescriptorPool(p->device, &pool, NULL, &p->set_pool));
    for (int set = 0; set < 2; set++) {
        VkDescriptorSetAllocateInfo one = INFO(DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = p->set_pool,
                                               .descriptorSetCount = 1, .pSetLayouts = &p->set_layout);
        CHECK(vkAllocateDescriptorSets(p->device, &one, &p->sets[set]));
        for (uint32_t k = 0; k < ARRAYS; k++) {
            VkDescriptorBufferInfo buffer = {p->arrays[set && k != A ? B + OUT - k : k].buffer, 0,
                                             VK_WHOLE_SIZE};
            VkWriteDescriptorSet write =
                INFO(WRITE_DESCRIPTOR_SET, .dstSet = p->sets[set], .dstBinding = k, .descriptorCount = 1,
                     .descriptorType = type, .pBufferInfo = &buffer);
            vkUpdateDescriptorSets(p->device, 1, &write, 0, NULL);
        }
    }
}

static void create_pipeline(peer *p, const char *name) {
    static uint32_t words[1 << 16];
    char path[4096];
    const char *folder = getenv("BENCH_KERNELS");
    snprintf(path, sizeof path, "%s/%s.spv", folder ? folder : ".", name);
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, "cannot be read");
    VkShaderModuleCreateInfo code =
        INFO(SHADER_MODULE_CREATE_INFO, .codeSize = fread(words, 1, sizeof words, file), .pCode = words);
    fclose(file);
    VkPipelineLayoutCreateInfo layout =
        INFO(PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &p->set_layout);
    CHECK(vkCreatePipelineLayout(p->device, &layout, NULL, &p->layout));
    VkComputePipelineCreateInfo info =
        INFO(COMPUTE_PIPELINE_CREATE_INFO, .layout = p->layout,
             .stage = INFO(PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                           .pName = "main"));
    CHECK(vkCreateShaderModule(p->device, &code, NULL, &info.stage.module));
    CHECK(vkCreateComputePipelines(p->device, VK_NULL_HANDLE, 1, &info, NULL, &p->pipeline));
    vkDestroyShaderModule(p->device, info.stage.module, NULL);
}

static size_t bytes_of(const job *j, int k) {
    return j->lengths[k] * sizeof(uint32_t);
}

peer *peer_open(const job *j, const char *device, uint32_t threads) {
    (void)threads;
    peer *p = allocated(calloc(1, sizeof *p));
    find_device(p, device);
    open_queue(p);
    for (int k = 0; k < ARRAYS; k++)
        p->arrays[k] = new_array(p, bytes_of(j, k), VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    p->staging = new_array(p, ITEMS * sizeof(uint32_t),
                           VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    CHECK(vkMapMemory(p->device, p->staging.memory, 0, VK_WHOLE_SIZE, 0, &p->staged));
    create_sets(p);
    create_pipeline(p, j->name);
    return p;
}

static void add_barrier(const peer *p) {
    VkMemoryBarrier barrier = INFO(MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                   .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    vkCmdPipelineBarrier(p->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                         NULL, 0, NULL);
}

static void begin(const peer *p) {
    VkCommandBufferBeginInfo info =
        INFO(COMMAND_BUFFER_BEGIN_INFO, .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    CHECK(vkResetCommandPool(p->device, p->pool, 0));
    CHECK(vkBeginCommandBuffer(p->commands, &info));
}

static void finish(const peer *p) {
    add_barrier(p);
    CHECK(vkEndCommandBuffer(p->commands));
    VkSubmitInfo info = INFO(SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &p->commands);
    CHECK(vkQueueSubmit(p->queue, 1, &info, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(p->queue));
}

static void copy(const peer *p, array to, array from, size_t size) {
    begin(p);
    vkCmdCopyBuffer(p->commands, from.buffer, to.buffer, 1, &(VkBufferCopy){.size = size});
    finish(p);
}

void peer_bind(peer *p, const job *j) {
    p->bound = *j;
    for (int k = 0; k < ARRAYS; k++) {
        if (!j->lengths[k]) continue;
        memcpy(p->staged, j->arrays[k], bytes_of(j, k));
        copy(p, p->arrays[k], p->staging, bytes_of(j, k));
    }
}

void peer_run(peer *p, const job *j) {
    static const uint32_t groups[][2] = {
        [SAXPY] = {256, ITEMS / 256 / 256},      [REDUCE] = {ITEMS / 256 / 64, 1},
        [STENCIL] = {GRID / 256, GRID},          [MATMUL] = {MATRIX / 64, MATRIX / 64},
        [MANDELBROT] = {IMAGE / 16, IMAGE / 16}, [NBODY] = {BODIES / 256, 1},
        [HISTOGRAM] = {256, ITEMS / 256 / 256},  [HIST_PRIVATE] = {ITEMS / 256 / 64, 1},
        [WALK] = {(WALKERS + 255) / 256, 1},
    };
    begin(p);
    vkCmdBindPipeline(p->commands, VK_PIPELINE_BIND_POINT_COMPUTE, p->pipeline);
    for (int sweep = 0; sweep < (j->id == STENCIL ? SWEEPS : 1); sweep++) {
        if (sweep) add_barrier(p);
        const VkDescriptorSet *set = &p->sets[j->id == STENCIL && sweep % 2 == 0];
        vkCmdBindDescriptorSets(p->commands, VK_PIPELINE_BIND_POINT_COMPUTE, p->layout, 0, 1, set, 0, NULL);
        vkCmdDispatch(p->commands, groups[j->id][0], groups[j->id][1], 1);
    }
    finish(p);
}

void peer_unbind(peer *p) {
    copy(p, p->staging, p->arrays[OUT], bytes_of(&p->bound, OUT));
    memcpy(p->bound.arrays[OUT], p->staged, bytes_of(&p->bound, OUT));
}

void peer_close(peer *p) {
    for (int k = 0; k <= ARRAYS; k++) {
        array each = k < ARRAYS ? p->arrays[k] : p->staging;
        vkDestroyBuffer(p->device, each.buffer, NULL);
        vkFreeMemory(p->device, each.memory, NULL);
    }
    vkDestroyPipeline(p->device, p->pipeline, NULL);
    vkDestroyPipelineLayout(p->device, p->layout, NULL);
    vkDestroyDescriptorPool(p->device, p->set_pool, NULL);
    vkDestroyDescriptorSetLayout(p->device, p->set_layout, NULL);
    vkDestroyCommandPool(p->device, p->pool, NULL);
    vkDestroyDevice(p->device, NULL);
    vkDestroyInstance(p->instance, NULL);
    free(p);
}
