/* The instance and its one device. With VULKAN_STANDIN_FLUSHES set, that cannot keep f32 subnormals. */
#include "tests/vulkan_standin/driver/driver.h"

#include <stdlib.h>
#include <string.h>

/* The handle of everything that has no state. */
static char stateless;

static bool flushes(void) {
    return getenv("VULKAN_STANDIN_FLUSHES") != NULL;
}

VkResult vkEnumerateInstanceVersion(uint32_t *version) {
    *version = VK_API_VERSION_1_3;
    return VK_SUCCESS;
}

VkResult vkEnumerateInstanceExtensionProperties(const char *layer, uint32_t *count,
                                                VkExtensionProperties *extensions) {
    *count = 0;
    return VK_SUCCESS;
}

VkResult vkCreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                          VkInstance *instance) {
    *instance = (VkInstance)&stateless;
    return VK_SUCCESS;
}

void vkDestroyInstance(VkInstance instance, const VkAllocationCallbacks *allocator) {
}

VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices) {
    *count = 1;
    if (devices) devices[0] = (VkPhysicalDevice)&stateless;
    return VK_SUCCESS;
}

VkResult vkEnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                              VkExtensionProperties *extensions) {
    static const VkExtensionProperties offered[] = {
        {VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, 1},
        {VK_KHR_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_EXTENSION_NAME, 1},
        {"VK_KHR_shader_fma", 1}};
    *count = sizeof offered / sizeof *offered;
    if (extensions) memcpy(extensions, offered, sizeof offered);
    return VK_SUCCESS;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
    *properties = (VkPhysicalDeviceProperties){
        .apiVersion = VK_API_VERSION_1_3,
        .deviceID = flushes(),
        .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
        .deviceName = "stand-in",
        .limits = {.maxPushConstantsSize = PUSH_CONSTANT_BYTES,
                   .maxComputeSharedMemorySize = MAX_SHARED_BYTES,
                   .maxComputeWorkGroupCount = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                   .maxComputeWorkGroupInvocations = MAX_THREADS,
                   .maxComputeWorkGroupSize = {MAX_THREADS, MAX_THREADS, 64}}};
}

static void describe_1_1(VkPhysicalDeviceVulkan11Properties *p) {
    p->subgroupSize = SUBGROUP_SIZE;
    p->subgroupSupportedStages = VK_SHADER_STAGE_COMPUTE_BIT;
    p->subgroupSupportedOperations =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    p->maxMemoryAllocationSize = UINT32_MAX;
}

static void describe_1_2(VkPhysicalDeviceVulkan12Properties *p) {
    static const char info[] = "no GPU";
    memcpy(p->driverInfo, info, sizeof info);
    p->shaderSignedZeroInfNanPreserveFloat32 = p->shaderSignedZeroInfNanPreserveFloat64 = VK_TRUE;
    p->shaderRoundingModeRTEFloat32 = p->shaderRoundingModeRTEFloat64 = VK_TRUE;
    p->shaderDenormPreserveFloat32 = p->shaderDenormPreserveFloat64 = !flushes();
}

static void describe_1_3(VkPhysicalDeviceVulkan13Properties *p) {
    p->minSubgroupSize = p->maxSubgroupSize = SUBGROUP_SIZE;
    p->maxComputeWorkgroupSubgroups = MAX_THREADS / SUBGROUP_SIZE;
    p->requiredSubgroupSizeStages = is_modest() ? 0 : VK_SHADER_STAGE_COMPUTE_BIT;
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
    vkGetPhysicalDeviceProperties(device, &properties->properties);
    for (VkBaseOutStructure *part = properties->pNext; part; part = part->pNext) {
        if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
            describe_1_1((void *)part);
        if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)
            describe_1_2((void *)part);
        if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)
            describe_1_3((void *)part);
    }
}

static size_t size_of_features(VkStructureType type) {
    enum { SHADER_FMA_FEATURES = 1000579000 }; /* newer than the headers */
    if (type == (VkStructureType)SHADER_FMA_FEATURES)
        return sizeof(VkBaseOutStructure) + 3 * sizeof(VkBool32);
    switch (type) {
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2: return sizeof(VkPhysicalDeviceFeatures2);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES:
        return sizeof(VkPhysicalDeviceVulkan11Features);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES:
        return sizeof(VkPhysicalDeviceVulkan12Features);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES:
        return sizeof(VkPhysicalDeviceVulkan13Features);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT:
        return sizeof(VkPhysicalDeviceShaderAtomicFloatFeaturesEXT);
    case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR:
        return sizeof(VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR);
    default: return 0;
    }
}

static void deny_shared_atomics(VkBaseOutStructure *part) {
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
        ((VkPhysicalDeviceVulkan12Features *)part)->shaderSharedInt64Atomics = VK_FALSE;
    if (part->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT) return;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT *floats = (void *)part;
    floats->shaderSharedFloat32AtomicAdd = floats->shaderSharedFloat64AtomicAdd = VK_FALSE;
}

/* Unless it is modest, it has every feature in each struct that it knows. Behind its head, such a struct is
 * all flags. */
void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
    for (VkBaseOutStructure *part = (void *)features; part; part = part->pNext)
        for (size_t at = sizeof *part; at < size_of_features(part->sType); at += sizeof(VkBool32))
            memcpy((char *)part + at, &(VkBool32){VK_TRUE}, sizeof(VkBool32));
    for (VkBaseOutStructure *part = (void *)features; part && is_modest(); part = part->pNext)
        deny_shared_atomics(part);
}

void vkGetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count,
                                              VkQueueFamilyProperties *families) {
    *count = 1;
    if (families)
        families[0] = (VkQueueFamilyProperties){.queueFlags = VK_QUEUE_COMPUTE_BIT, .queueCount = 1};
}

VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device) {
    *device = (VkDevice)&stateless;
    return VK_SUCCESS;
}

void vkDestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator) {
}

void vkGetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
    *queue = (VkQueue)&stateless;
}

/* The executor's own list says which functions there must be. */
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
#define GLOBAL(function) {"vk" #function, (PFN_vkVoidFunction)vk##function},
#define INSTANCE GLOBAL
#define DEVICE GLOBAL
    static const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } functions[] = {
#include "exec_vulkan/driver/functions.def"
    };
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (!strcmp(name, functions[i].name)) return functions[i].function;
    return NULL;
}

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name) {
    return vkGetInstanceProcAddr(VK_NULL_HANDLE, name);
}
