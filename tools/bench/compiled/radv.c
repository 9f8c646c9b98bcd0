/* Compiles a compute shader on the first Vulkan device, and prints the driver's statistics and its assembly.
 * It runs nothing, so RADV's null device will do: RADV_FORCE_FAMILY names the GPU.
 *
 *   PROGRAM FILE.spv SUBGROUP_SIZE      0 leaves the size to the driver
 */
#include "../bench.h"

#include <string.h>
#include <vulkan/vulkan_core.h>

#define IS(type) .sType = VK_STRUCTURE_TYPE_##type
#define CHECKED(call) ((call) < 0 ? fail(#call, "failed") : (void)0)
#define FUNCTION(device, name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))

enum { BINDINGS = 8, PUSHED_BYTES = 128, MOST_WORDS = 1 << 20, MOST_ITEMS = 64, MOST_TEXT = 1 << 24 };

/* With every feature but robust access, which would add checks to the GLSL. */
static VkDevice open_device(void) {
    VkInstance instance;
    VkApplicationInfo application = {IS(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    CHECKED(
        vkCreateInstance(&(VkInstanceCreateInfo){IS(INSTANCE_CREATE_INFO), .pApplicationInfo = &application},
                         NULL, &instance));
    VkPhysicalDevice gpu;
    uint32_t count = 1;
    CHECKED(vkEnumeratePhysicalDevices(instance, &count, &gpu));
    if (!count) fail("Vulkan", "has no device");
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR reports = {
        IS(PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR)};
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics = {
        IS(PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT), .pNext = &reports};
    VkPhysicalDeviceVulkan13Features v13 = {IS(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), .pNext = &atomics};
    VkPhysicalDeviceVulkan12Features v12 = {IS(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &v13};
    VkPhysicalDeviceVulkan11Features v11 = {IS(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &v12};
    VkPhysicalDeviceFeatures2 features = {IS(PHYSICAL_DEVICE_FEATURES_2), .pNext = &v11};
    vkGetPhysicalDeviceFeatures2(gpu, &features);
    features.features.robustBufferAccess = v13.robustImageAccess = VK_FALSE;
    const char *extensions[] = {"VK_KHR_pipeline_executable_properties", "VK_EXT_shader_atomic_float",
                                "VK_KHR_shader_subgroup_uniform_control_flow"};
    VkDeviceQueueCreateInfo queue = {IS(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {IS(DEVICE_CREATE_INFO),
                               .pNext = &features,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = sizeof extensions / sizeof *extensions,
                               .ppEnabledExtensionNames = extensions};
    VkDevice device;
    CHECKED(vkCreateDevice(gpu, &info, NULL, &device));
    return device;
}

static VkPipelineLayout make_layout(VkDevice device) {
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    for (uint32_t k = 0; k < BINDINGS; k++)
        bindings[k] = (VkDescriptorSetLayoutBinding){k, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    VkDescriptorSetLayoutCreateInfo set_info = {IS(DESCRIPTOR_SET_LAYOUT_CREATE_INFO),
                                                .bindingCount = BINDINGS, .pBindings = bindings};
    VkDescriptorSetLayout set;
    CHECKED(vkCreateDescriptorSetLayout(device, &set_info, NULL, &set));
    VkPipelineLayoutCreateInfo info = {
        IS(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &set,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSHED_BYTES}};
    VkPipelineLayout layout;
    CHECKED(vkCreatePipelineLayout(device, &info, NULL, &layout));
    return layout;
}

static VkPipeline compile(VkDevice device, const char *path, uint32_t subgroup_size) {
    static uint32_t words[MOST_WORDS];
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, "cannot be read");
    VkShaderModuleCreateInfo code = {IS(SHADER_MODULE_CREATE_INFO),
                                     .codeSize = fread(words, 1, sizeof words, file), .pCode = words};
    fclose(file);
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        IS(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO), .requiredSubgroupSize = subgroup_size};
    VkComputePipelineCreateInfo info = {IS(COMPUTE_PIPELINE_CREATE_INFO),
                                        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                                                 VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
                                        .stage = {IS(PIPELINE_SHADER_STAGE_CREATE_INFO),
                                                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"},
                                        .layout = make_layout(device)};
    if (subgroup_size) {
        info.stage.pNext = &size;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    CHECKED(vkCreateShaderModule(device, &code, NULL, &info.stage.module));
    VkPipeline pipeline;
    CHECKED(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

static void print_statistics(VkDevice device, const VkPipelineExecutableInfoKHR *shader) {
    VkPipelineExecutableStatisticKHR all[MOST_ITEMS];
    uint32_t count = MOST_ITEMS;
    for (uint32_t k = 0; k < count; k++)
        all[k] = (VkPipelineExecutableStatisticKHR){IS(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
    CHECKED(FUNCTION(device, vkGetPipelineExecutableStatisticsKHR)(device, shader, &count, all));
    for (uint32_t k = 0; k < count; k++)
        if (all[k].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
            printf("%s = %llu\n", all[k].name, (unsigned long long)all[k].value.u64);
}

static void print_assembly(VkDevice device, const VkPipelineExecutableInfoKHR *shader) {
    enum { MOST_FORMS = 8 };
    VkPipelineExecutableInternalRepresentationKHR forms[MOST_FORMS];
    uint32_t count = MOST_FORMS;
    for (uint32_t k = 0; k < count; k++)
        forms[k] = (VkPipelineExecutableInternalRepresentationKHR){
            IS(PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR), .dataSize = MOST_TEXT,
            .pData = allocated(calloc(1, MOST_TEXT))};
    CHECKED(
        FUNCTION(device, vkGetPipelineExecutableInternalRepresentationsKHR)(device, shader, &count, forms));
    for (uint32_t k = 0; k < MOST_FORMS; k++) {
        if (strcmp(forms[k].name, "Assembly") == 0) puts(forms[k].pData);
        free(forms[k].pData);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) fail("usage", "PROGRAM FILE.spv SUBGROUP_SIZE");
    VkDevice device = open_device();
    VkPipelineExecutableInfoKHR shader = {IS(PIPELINE_EXECUTABLE_INFO_KHR),
                                          .pipeline =
                                              compile(device, argv[1], (uint32_t)strtoul(argv[2], NULL, 10))};
    print_statistics(device, &shader);
    print_assembly(device, &shader);
    return 0;
}
