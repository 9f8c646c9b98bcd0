/* Dispatches a SPIR-V shader directly on a software Vulkan device, for results that owe nothing to kvmrt.
 *
 *   reference SHADER.spv X,Y,Z REPEATS PUSH.bin [FILE...]
 *
 * Each file is the next binding of set 0, and is written back; one named *.uniform is a uniform block.
 * Any other resource is TYPE,FORMAT,VIEW,WIDTH,HEIGHT,DEPTH,FILTER,ADDRESS,COMPARE=FILE, in Vulkan's numbers,
 * where DEPTH also counts layers. A + in front makes a resource the next element of the binding before it.
 * $ROBUST asks for robust buffer access. Prints the seconds of the quickest dispatch. Exits with 77 if there
 * is no such device. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vulkan/vulkan.h>

enum { FIRST_FILE = 5, MAX_BINDINGS = 48, MAX_DEVICES = 16, SKIP = 77 };

#define REQUIRE(claim) ((claim) ? (void)0 : fail(#claim))
#define VK(call) REQUIRE((call) == VK_SUCCESS)

typedef struct contents {
    void *bytes;
    size_t size;
} contents;

typedef struct resource {
    const char *path;
    uint32_t binding, element;
    uint32_t type, format, view, width, height, depth, filter, address, compare;
    contents data;
    VkDescriptorBufferInfo buffer; /* an image is copied from it, and back */
    VkImage image;
} resource;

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
    features.features.robustBufferAccess = getenv("ROBUST") != NULL;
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

/* A software device's first memory type is visible and coherent. */
static VkDeviceMemory allocate(VkDevice device, VkMemoryRequirements needs) {
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = needs.size};
    VkDeviceMemory memory;
    VK(vkAllocateMemory(device, &info, NULL, &memory));
    return memory;
}

/* The contents move to the buffer. */
static VkDescriptorBufferInfo upload(VkDevice device, contents *data) {
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = data->size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT};
    VkBuffer buffer;
    VK(vkCreateBuffer(device, &info, NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    VkDeviceMemory memory = allocate(device, needs);
    void *mapped;
    VK(vkBindBufferMemory(device, buffer, memory, 0));
    VK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    memcpy(mapped, data->bytes, data->size);
    free(data->bytes);
    data->bytes = mapped;
    return (VkDescriptorBufferInfo){buffer, 0, data->size};
}

static resource parse(char *word, const resource *before) {
    resource r = {.binding = before ? before->binding + 1 : 0};
    if (before && *word == '+') {
        r = (resource){.binding = before->binding, .element = before->element + 1};
        word++;
    }
    r.type = strstr(word, ".uniform") ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    uint32_t *fields[] = {&r.type,  &r.format, &r.view,    &r.width,  &r.height,
                          &r.depth, &r.filter, &r.address, &r.compare};
    for (size_t k = 0; k < sizeof fields / sizeof *fields && strchr(word, '='); k++, word++)
        *fields[k] = (uint32_t)strtoul(word, &word, 10);
    r.path = word;
    return r;
}

static VkImageSubresourceRange range_of(const resource *r) {
    VkImageAspectFlags aspect =
        r->format == VK_FORMAT_D32_SFLOAT ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
    return (VkImageSubresourceRange){aspect, 0, 1, 0, r->view == VK_IMAGE_VIEW_TYPE_3D ? 1 : r->depth};
}

static VkExtent3D extent_of(const resource *r) {
    return (VkExtent3D){r->width, r->height, r->view == VK_IMAGE_VIEW_TYPE_3D ? r->depth : 1};
}

static VkImageView make_image(VkDevice device, resource *r) {
    bool is_line = r->view == VK_IMAGE_VIEW_TYPE_1D || r->view == VK_IMAGE_VIEW_TYPE_1D_ARRAY;
    bool is_cube = r->view == VK_IMAGE_VIEW_TYPE_CUBE || r->view == VK_IMAGE_VIEW_TYPE_CUBE_ARRAY;
    VkImageCreateInfo info = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                              .flags = is_cube ? VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT : 0,
                              .imageType = is_line                            ? VK_IMAGE_TYPE_1D
                                           : r->view == VK_IMAGE_VIEW_TYPE_3D ? VK_IMAGE_TYPE_3D
                                                                              : VK_IMAGE_TYPE_2D,
                              .format = r->format,
                              .extent = extent_of(r),
                              .mipLevels = 1,
                              .arrayLayers = range_of(r).layerCount,
                              .samples = VK_SAMPLE_COUNT_1_BIT,
                              .usage =
                                  VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
                                  (r->type == VK_DESCRIPTOR_TYPE_STORAGE_IMAGE ? VK_IMAGE_USAGE_STORAGE_BIT
                                                                               : VK_IMAGE_USAGE_SAMPLED_BIT)};
    VkMemoryRequirements needs;
    VK(vkCreateImage(device, &info, NULL, &r->image));
    vkGetImageMemoryRequirements(device, r->image, &needs);
    VK(vkBindImageMemory(device, r->image, allocate(device, needs), 0));
    VkImageViewCreateInfo view_info = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                       .image = r->image,
                                       .viewType = r->view,
                                       .format = r->format,
                                       .subresourceRange = range_of(r)};
    VkImageView view;
    VK(vkCreateImageView(device, &view_info, NULL, &view));
    return view;
}

static VkSampler make_sampler(VkDevice device, const resource *r) {
    VkSamplerCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
                                .magFilter = r->filter,
                                .minFilter = r->filter,
                                .addressModeU = r->address,
                                .addressModeV = r->address,
                                .addressModeW = r->address,
                                .compareEnable = r->compare != 0,
                                .compareOp = r->compare,
                                .maxLod = VK_LOD_CLAMP_NONE};
    VkSampler sampler;
    VK(vkCreateSampler(device, &info, NULL, &sampler));
    return sampler;
}

static void copy_image(VkCommandBuffer commands, const resource *r, bool is_inward) {
    if (!r->image) return;
    VkImageSubresourceRange range = range_of(r);
    VkBufferImageCopy all = {.imageSubresource = {range.aspectMask, 0, 0, range.layerCount},
                             .imageExtent = extent_of(r)};
    VkImageMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                    .oldLayout =
                                        is_inward ? VK_IMAGE_LAYOUT_UNDEFINED : VK_IMAGE_LAYOUT_GENERAL,
                                    .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                    .image = r->image,
                                    .subresourceRange = range};
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, stages, stages, 0, 0, NULL, 0, NULL, 1, &barrier);
    if (is_inward)
        vkCmdCopyBufferToImage(commands, r->buffer.buffer, r->image, VK_IMAGE_LAYOUT_GENERAL, 1, &all);
    else
        vkCmdCopyImageToBuffer(commands, r->image, VK_IMAGE_LAYOUT_GENERAL, r->buffer.buffer, 1, &all);
    barrier.oldLayout = VK_IMAGE_LAYOUT_GENERAL;
    vkCmdPipelineBarrier(commands, stages, stages, 0, 0, NULL, 0, NULL, 1, &barrier);
}

static void write_descriptor(VkDevice device, VkDescriptorSet set, resource *r) {
    r->data = read_file(r->path);
    r->buffer = upload(device, &r->data);
    VkDescriptorImageInfo image = {.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
    VkBufferView texels = VK_NULL_HANDLE;
    if (r->type <= VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER) image.sampler = make_sampler(device, r);
    if (r->type == VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER ||
        r->type == VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER) {
        VkBufferViewCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                       .buffer = r->buffer.buffer,
                                       .format = r->format,
                                       .range = r->data.size};
        VK(vkCreateBufferView(device, &info, NULL, &texels));
    } else if (r->format) {
        image.imageView = make_image(device, r);
    }
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                  .dstSet = set,
                                  .dstBinding = r->binding,
                                  .dstArrayElement = r->element,
                                  .descriptorCount = 1,
                                  .descriptorType = r->type,
                                  .pImageInfo = &image,
                                  .pBufferInfo = &r->buffer,
                                  .pTexelBufferView = &texels};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

static VkDescriptorSet bind(VkDevice device, resource *resources, uint32_t count,
                            VkDescriptorSetLayout *layout) {
    VkDescriptorSetLayoutBinding bindings[MAX_BINDINGS];
    for (const resource *r = resources; r < resources + count; r++)
        bindings[r->binding] = (VkDescriptorSetLayoutBinding){r->binding, r->type, r->element + 1,
                                                              VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .bindingCount = count ? resources[count - 1].binding + 1 : 0,
                                            .pBindings = bindings};
    VK(vkCreateDescriptorSetLayout(device, &info, NULL, layout));
    VkDescriptorPoolSize sizes[VK_DESCRIPTOR_TYPE_STORAGE_BUFFER + 1];
    for (uint32_t type = 0; type <= VK_DESCRIPTOR_TYPE_STORAGE_BUFFER; type++)
        sizes[type] = (VkDescriptorPoolSize){type, MAX_BINDINGS};
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = 1,
                                       .poolSizeCount = sizeof sizes / sizeof *sizes,
                                       .pPoolSizes = sizes};
    VkDescriptorSetAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                              .descriptorSetCount = 1,
                                              .pSetLayouts = layout};
    VkDescriptorSet set;
    VK(vkCreateDescriptorPool(device, &pool, NULL, &allocation.descriptorPool));
    VK(vkAllocateDescriptorSets(device, &allocation, &set));
    for (uint32_t i = 0; i < count; i++) write_descriptor(device, set, &resources[i]);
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
                              VkDescriptorSetLayout set_layout, const resource *resources, uint32_t count) {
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
    for (uint32_t i = 0; i < count; i++) copy_image(commands, &resources[i], true);
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
    for (uint32_t i = 0; i < count; i++) copy_image(commands, &resources[i], false);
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
    resource resources[MAX_BINDINGS];
    for (uint32_t i = 0; i < count; i++)
        resources[i] = parse(argv[FIRST_FILE + i], i ? &resources[i - 1] : NULL);
    VkDescriptorSetLayout layout;
    VkDescriptorSet set = bind(device, resources, count, &layout);
    VkCommandBuffer commands = record(device, argv, set, layout, resources, count);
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
        FILE *file = fopen(resources[i].path, "wb");
        contents data = resources[i].data;
        REQUIRE(file && fwrite(data.bytes, 1, data.size, file) == data.size && fclose(file) == 0);
    }
    REQUIRE(printf("%g\n", best) > 0 && fflush(stdout) == 0);
    _Exit(0); /* the system frees the driver's objects */
}
