/* From a driver's features and limits to a profile, and back to the features to turn on. */
#include "exec_vulkan/driver/adapter.h"

#include "bytecode/limits.h"
#include "exec_vulkan/spirv/spirv.h"

#include <stdio.h>
#include <string.h>

/* Its name is only in the provisional header. */
#define PORTABILITY_SUBSET "VK_KHR_portability_subset"
#define CONTROL_FLOW VK_KHR_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_EXTENSION_NAME

/* Debian 12's headers predate this extension. */
#define SHADER_FMA "VK_KHR_shader_fma"
#define SHADER_FMA_FEATURES ((VkStructureType)1000579000)

typedef struct fma_features {
    VkStructureType sType;
    void *pNext;
    VkBool32 f16, f32, f64;
} fma_features;

typedef struct features {
    VkPhysicalDeviceFeatures2 v10;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceVulkan13Features v13;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics;
    VkPhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR flow;
    fma_features fma;
} features;

typedef struct properties {
    VkPhysicalDeviceProperties2 v10;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceVulkan13Properties v13;
} properties;

/* The optional parts of `features`. */
typedef struct extras {
    bool has_1_3, has_float_atomics, has_control_flow, has_fma;
} extras;

static void link_features(features *f, extras wanted) {
    *f = (features){
        .v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &f->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &f->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES},
        .v13 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES},
        .atomics = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT},
        .flow = {.sType =
                     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR},
        .fma = {.sType = SHADER_FMA_FEATURES},
    };
    f->flow.pNext = wanted.has_fma ? &f->fma : NULL;
    f->atomics.pNext = wanted.has_control_flow ? &f->flow : f->flow.pNext;
    f->v13.pNext = wanted.has_float_atomics ? &f->atomics : f->atomics.pNext;
    f->v12.pNext = wanted.has_1_3 ? &f->v13 : f->v13.pNext;
}

static void link_properties(properties *p, bool has_1_3) {
    *p = (properties){
        .v10 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &p->v11},
        .v11 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &p->v12},
        .v12 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                .pNext = has_1_3 ? &p->v13 : NULL},
        .v13 = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES},
    };
}

static kvm_status find_extensions(const vk_instance *instance, const kvm_allocator *allocator,
                                  vk_adapter *adapter, extras *found, kvm_error *error) {
    uint32_t count = 0;
    kvm_status status =
        VK_CALL(instance->vk, EnumerateDeviceExtensionProperties, error, adapter->handle, NULL, &count, NULL);
    if (status || !count) return status;
    VkExtensionProperties *list = vk_new(allocator, count * sizeof *list);
    if (!list) return bc_out_of_memory(error);
    status =
        VK_CALL(instance->vk, EnumerateDeviceExtensionProperties, error, adapter->handle, NULL, &count, list);
    for (uint32_t i = 0; !status && i < count; i++) {
        found->has_control_flow |= !strcmp(list[i].extensionName, CONTROL_FLOW);
        found->has_fma |= !strcmp(list[i].extensionName, SHADER_FMA);
        found->has_float_atomics |= !strcmp(list[i].extensionName, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME);
        adapter->is_portability_subset |= !strcmp(list[i].extensionName, PORTABILITY_SUBSET);
    }
    vk_delete(allocator, list);
    return status;
}

/* A family without graphics is likelier to run beside the display than in its way. */
static bool find_queue_family(const vk_instance *instance, vk_adapter *adapter) {
    VkQueueFamilyProperties families[32];
    uint32_t count = BC_COUNT(families);
    instance->vk.GetPhysicalDeviceQueueFamilyProperties(adapter->handle, &count, families);
    bool found = false;
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        adapter->queue_family = i;
        found = true;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)) break;
    }
    return found;
}

static bool sets_subgroup_size(const features *f, const properties *p) {
    return f->v13.subgroupSizeControl && (p->v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
           p->v13.minSubgroupSize <= BC_WARP_SIZE && p->v13.maxSubgroupSize >= BC_WARP_SIZE &&
           (uint64_t)p->v13.maxComputeWorkgroupSubgroups * BC_WARP_SIZE >=
               p->v10.properties.limits.maxComputeWorkGroupInvocations;
}

/* NVK, Asahi and MoltenVK let no pipeline set the size. Before SPIR-V 1.6, it is then the device's usual one.
 */
static bool offers_warps(const features *f, const properties *p) {
    const VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    return (p->v11.subgroupSupportedOperations & needed) == needed &&
           (p->v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) && f->v13.computeFullSubgroups &&
           (sets_subgroup_size(f, p) || p->v11.subgroupSize == BC_WARP_SIZE);
}

/* Some devices set a mode for every width or for none. */
static void join_modes(VkShaderFloatControlsIndependence independence, bool *f32, bool *f64) {
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) *f32 = *f64 = *f32 && *f64;
}

static void read_floats(const features *f, const VkPhysicalDeviceVulkan12Properties *p,
                        vks_profile *profile) {
    vks_float_profile *f32 = &profile->f32, *f64 = &profile->f64;
    f32->keeps_specials = p->shaderSignedZeroInfNanPreserveFloat32;
    f32->rounds_to_even = p->shaderRoundingModeRTEFloat32;
    f32->keeps_subnormals = p->shaderDenormPreserveFloat32;
    f32->adds_in_buffers = f->atomics.shaderBufferFloat32AtomicAdd;
    f32->adds_in_shared = f->atomics.shaderSharedFloat32AtomicAdd;
    f32->has_fma = f->fma.f32;
    if (!profile->has_f64) return;
    f64->has_fma = f->fma.f64;
    f64->keeps_specials = p->shaderSignedZeroInfNanPreserveFloat64;
    f64->rounds_to_even = p->shaderRoundingModeRTEFloat64;
    f64->keeps_subnormals = p->shaderDenormPreserveFloat64;
    f64->adds_in_buffers = f->atomics.shaderBufferFloat64AtomicAdd;
    f64->adds_in_shared = f->atomics.shaderSharedFloat64AtomicAdd;
    join_modes(p->roundingModeIndependence, &f32->rounds_to_even, &f64->rounds_to_even);
    join_modes(p->denormBehaviorIndependence, &f32->keeps_subnormals, &f64->keeps_subnormals);
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Mesa's drivers share an optimiser, whose rules for integers have faults in 22.3 and none known in 26. */
static bool is_old_mesa(const properties *p) {
    return !strncmp(p->v12.driverInfo, "Mesa", strlen("Mesa")) &&
           VK_API_VERSION_MAJOR(p->v10.properties.driverVersion) < 26;
}

static void read_profile(const features *f, const properties *p, vks_profile *profile) {
    const VkPhysicalDeviceFeatures *core = &f->v10.features;
    profile->has_f64 = core->shaderFloat64;
    profile->has_atomic64 = f->v12.shaderBufferInt64Atomics;
    profile->has_shared_atomic64 = f->v12.shaderSharedInt64Atomics;
    profile->extra_push_steps =
        (uint8_t)(least(p->v10.properties.limits.maxPushConstantsSize, VKS_MOST_PUSHED_BYTES) /
                      VKS_PUSH_STEP -
                  1);
    profile->has_8_bits = f->v12.storageBuffer8BitAccess && f->v12.shaderInt8;
    profile->has_16_bits = f->v11.storageBuffer16BitAccess && core->shaderInt16;
    profile->has_warps = offers_warps(f, p);
    profile->reconverges = profile->has_warps && f->flow.shaderSubgroupUniformControlFlow;
    profile->is_software = p->v10.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    /* On a software device, a stray access is one in our own process. */
    profile->miscompiles_integers = profile->is_software || is_old_mesa(p);
    /* A probe for this would crash the process. Lavapipe 22.3, with Vulkan 1.3, does not do it. */
    profile->loads_for_no_lane =
        profile->is_software && VK_API_VERSION_MINOR(p->v10.properties.apiVersion) >= 4;
    read_floats(f, &p->v12, profile);
}

static void read_limits(const properties *p, vk_adapter *adapter) {
    const VkPhysicalDeviceProperties *core = &p->v10.properties;
    adapter->type = core->deviceType;
    adapter->cores = core->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? uv_available_parallelism() : 0;
    const VkPhysicalDeviceLimits *limits = &core->limits;
    memcpy(adapter->max_grid, limits->maxComputeWorkGroupCount, sizeof adapter->max_grid);
    adapter->max_shared_bytes = limits->maxComputeSharedMemorySize;
    adapter->max_block_threads =
        (uint32_t)least(least(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
                        BC_MAX_BLOCK_THREADS);
    adapter->max_allocation = least(p->v11.maxMemoryAllocationSize, vk_adapter_memory(adapter));
    if (p->v13.maxBufferSize) adapter->max_allocation = least(adapter->max_allocation, p->v13.maxBufferSize);
    (void)snprintf(adapter->description, sizeof adapter->description, "%.100s, %.100s, subgroups of %u",
                   core->deviceName, p->v12.driverInfo, p->v11.subgroupSize);
    vk_identity *identity = &adapter->identity;
    *identity = (vk_identity){.vendor_id = core->vendorID,
                              .device_id = core->deviceID,
                              .driver_version = core->driverVersion,
                              .subgroup_size = p->v11.subgroupSize};
    memcpy(identity->device, p->v11.deviceUUID, VK_UUID_SIZE);
    memcpy(identity->driver, p->v11.driverUUID, VK_UUID_SIZE);
    memcpy(identity->pipelines, core->pipelineCacheUUID, VK_UUID_SIZE);
}

static kvm_status lacks(const VkPhysicalDeviceProperties *device, const char *what, kvm_error *error) {
    return bc_fail(error, KVM_ERROR_UNSUPPORTED, "%s lacks %s", device->deviceName, what);
}

kvm_status vk_adapter_query(const vk_instance *instance, VkPhysicalDevice handle,
                            const kvm_allocator *allocator, vk_adapter *adapter, kvm_error *error) {
    *adapter = (vk_adapter){.handle = handle};
    VkPhysicalDeviceProperties core;
    instance->vk.GetPhysicalDeviceProperties(handle, &core);
    if (core.apiVersion < VK_API_VERSION_1_2) return lacks(&core, "Vulkan 1.2", error);
    extras offered = {.has_1_3 = core.apiVersion >= VK_API_VERSION_1_3};
    kvm_status status = find_extensions(instance, allocator, adapter, &offered, error);
    if (status) return status;

    features f;
    link_features(&f, offered);
    instance->vk.GetPhysicalDeviceFeatures2(handle, &f.v10);
    if (!f.v10.features.shaderInt64) return lacks(&core, "shaderInt64", error);
    if (!f.v12.bufferDeviceAddress) return lacks(&core, "bufferDeviceAddress", error);
    if (!f.v12.timelineSemaphore) return lacks(&core, "timelineSemaphore", error);
    if (!f.v12.vulkanMemoryModel) return lacks(&core, "vulkanMemoryModel", error);
    if (!find_queue_family(instance, adapter)) return lacks(&core, "a compute queue", error);

    properties p;
    link_properties(&p, offered.has_1_3);
    instance->vk.GetPhysicalDeviceProperties2(handle, &p.v10);
    instance->vk.GetPhysicalDeviceMemoryProperties(handle, &adapter->memory);
    read_profile(&f, &p, &adapter->profile);
    read_limits(&p, adapter);
    adapter->sets_subgroup_size = sets_subgroup_size(&f, &p);
    adapter->profile.has_small_arrays = adapter->max_allocation <= UINT64_C(1) << 32;
    return KVM_OK;
}

uint64_t vk_adapter_memory(const vk_adapter *adapter) {
    uint64_t largest = 0;
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++) {
        VkMemoryHeap heap = adapter->memory.memoryHeaps[i];
        if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) && heap.size > largest) largest = heap.size;
    }
    return largest;
}

static void ask_for(features *f, const vks_profile *profile) {
    f->v10.features.shaderFloat64 = profile->has_f64;
    f->v10.features.shaderInt64 = VK_TRUE;
    f->v10.features.shaderInt16 = f->v11.storageBuffer16BitAccess = profile->has_16_bits;
    f->v12.shaderInt8 = f->v12.storageBuffer8BitAccess = profile->has_8_bits;
    f->v12.shaderBufferInt64Atomics = profile->has_atomic64;
    f->v12.shaderSharedInt64Atomics = profile->has_shared_atomic64;
    f->v12.bufferDeviceAddress = f->v12.timelineSemaphore = f->v12.vulkanMemoryModel = VK_TRUE;
    f->v13.computeFullSubgroups = profile->has_warps;
    f->flow.shaderSubgroupUniformControlFlow = profile->reconverges;
    f->fma.f32 = profile->f32.has_fma;
    f->fma.f64 = profile->f64.has_fma;
    f->atomics.shaderBufferFloat32AtomicAdd = profile->f32.adds_in_buffers;
    f->atomics.shaderSharedFloat32AtomicAdd = profile->f32.adds_in_shared;
    f->atomics.shaderBufferFloat64AtomicAdd = profile->f64.adds_in_buffers;
    f->atomics.shaderSharedFloat64AtomicAdd = profile->f64.adds_in_shared;
}

kvm_status vk_adapter_connect(const vk_instance *instance, const vk_adapter *adapter, VkDevice *device,
                              kvm_error *error) {
    const vks_profile *profile = &adapter->profile;
    bool has_float_atomics = profile->f32.adds_in_buffers || profile->f32.adds_in_shared ||
                             profile->f64.adds_in_buffers || profile->f64.adds_in_shared;
    bool has_fma = profile->f32.has_fma || profile->f64.has_fma;
    features f;
    link_features(&f, (extras){profile->has_warps, has_float_atomics, profile->reconverges, has_fma});
    ask_for(&f, profile);
    f.v13.subgroupSizeControl = profile->has_warps && adapter->sets_subgroup_size;

    const char *extensions[4];
    uint32_t count = 0;
    if (has_float_atomics) extensions[count++] = VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME;
    if (profile->reconverges) extensions[count++] = CONTROL_FLOW;
    if (has_fma) extensions[count++] = SHADER_FMA;
    if (adapter->is_portability_subset) extensions[count++] = PORTABILITY_SUBSET;
    const float priority = 0.5f;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = adapter->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &f.v10,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = count,
                               .ppEnabledExtensionNames = extensions};
    return VK_CALL(instance->vk, CreateDevice, error, adapter->handle, &info, NULL, device);
}
