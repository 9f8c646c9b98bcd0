/* Finding the loader and its functions, and making an instance. */
#include "exec_vulkan/driver/loader.h"

#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#define LOADER "libvulkan.1.dylib"
#else
#define LOADER "libvulkan.so.1"
#endif

void *vk_new(const kvm_allocator *allocator, size_t size) {
    void *memory = allocator->resize(allocator->user, NULL, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void vk_delete(const kvm_allocator *allocator, void *memory) {
    if (memory) allocator->resize(allocator->user, memory, 0);
}

#define FAILURE(result, status, cause) \
    { #result, cause, result, status }
static const struct {
    const char *name, *cause;
    VkResult result;
    kvm_status status;
} failures[] = {
    FAILURE(VK_ERROR_OUT_OF_HOST_MEMORY, KVM_ERROR_MEMORY, "the host is out of memory"),
    FAILURE(VK_ERROR_OUT_OF_DEVICE_MEMORY, KVM_ERROR_MEMORY, "the device is out of memory"),
    FAILURE(VK_ERROR_TOO_MANY_OBJECTS, KVM_ERROR_MEMORY, "the driver allows no more allocations"),
    FAILURE(VK_ERROR_MEMORY_MAP_FAILED, KVM_ERROR_MEMORY, "the process is out of address space"),
    FAILURE(VK_ERROR_DEVICE_LOST, KVM_ERROR_DEVICE, "the device was reset, removed, or crashed"),
    FAILURE(VK_ERROR_INCOMPATIBLE_DRIVER, KVM_ERROR_DEVICE, "no Vulkan driver is installed"),
    FAILURE(VK_ERROR_INITIALIZATION_FAILED, KVM_ERROR_DEVICE, "the driver could not start its device"),
    FAILURE(VK_ERROR_LAYER_NOT_PRESENT, KVM_ERROR_DEVICE, "the environment names a layer that is missing"),
    FAILURE(VK_ERROR_EXTENSION_NOT_PRESENT, KVM_ERROR_DEVICE, "the driver lacks an extension that it listed"),
    FAILURE(VK_ERROR_FEATURE_NOT_PRESENT, KVM_ERROR_DEVICE, "the driver lacks a feature that it listed"),
    FAILURE(VK_ERROR_UNKNOWN, KVM_ERROR_DEVICE, "the driver gives no reason"),
};

kvm_status vk_check(VkResult result, const char *call, kvm_error *error) {
    if (result >= VK_SUCCESS) return KVM_OK;
    for (size_t i = 0; i < BC_COUNT(failures); i++)
        if (failures[i].result == result)
            return bc_fail(error, failures[i].status, "%s failed with %s: %s", call, failures[i].name,
                           failures[i].cause);
    return bc_fail(error, KVM_ERROR_DEVICE, "%s failed with result %d", call, (int)result);
}

/* Loading a software driver takes tens of milliseconds, and every real one needs a device file. */
bool vk_may_have_gpu(void) {
#ifdef __linux__
    static const char *const files[] = {"/dev/dri",   "/dev/nvidiactl", "/dev/dxg",    "/dev/kgsl-3d0",
                                        "/dev/mali0", "/dev/nvgpu",     "/dev/galcore"};
    for (size_t i = 0; i < BC_COUNT(files); i++)
        if (access(files[i], F_OK) == 0) return true;
    return false;
#else
    return true;
#endif
}

static PFN_vkVoidFunction expect(PFN_vkVoidFunction function, const char *name, const char **missing) {
    if (!function) *missing = name;
    return function;
}

#define FIND(finder, handle, name) \
    vk->name = (PFN_vk##name)expect(finder(handle, "vk" #name), "vk" #name, &missing);

static kvm_status report_missing(const char *missing, kvm_error *error) {
    return missing ? bc_fail(error, KVM_ERROR_DEVICE, "the Vulkan driver lacks %s", missing) : KVM_OK;
}

static kvm_status load_global_functions(vk_functions *vk, PFN_vkGetInstanceProcAddr find, kvm_error *error) {
    const char *missing = NULL;
#define GLOBAL(name) FIND(find, NULL, name)
#define INSTANCE(name)
#define DEVICE(name)
#include "exec_vulkan/driver/functions.def"
#undef GLOBAL
#undef INSTANCE
    return report_missing(missing, error);
}

static kvm_status load_instance_functions(vk_functions *vk, PFN_vkGetInstanceProcAddr find,
                                          VkInstance instance, kvm_error *error) {
    const char *missing = NULL;
#define GLOBAL(name)
#define INSTANCE(name) FIND(find, instance, name)
#include "exec_vulkan/driver/functions.def"
#undef INSTANCE
#undef DEVICE
    return report_missing(missing, error);
}

kvm_status vk_load_device_functions(vk_functions *vk, VkDevice device, kvm_error *error) {
    const char *missing = NULL;
#define INSTANCE(name)
#define DEVICE(name) FIND(vk->GetDeviceProcAddr, device, name)
#include "exec_vulkan/driver/functions.def"
    return report_missing(missing, error);
}

/* The loader hides drivers such as MoltenVK from a program that does not ask for them. */
static bool offers_portability(const vk_functions *vk) {
    VkExtensionProperties offered[64];
    uint32_t count = BC_COUNT(offered);
    if (vk->EnumerateInstanceExtensionProperties(NULL, &count, offered) < VK_SUCCESS) return false;
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(offered[i].extensionName, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME)) return true;
    return false;
}

static kvm_status create_instance(vk_instance *instance, kvm_error *error) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "kvmrt",
                                     .apiVersion = VK_API_VERSION_1_3};
    const char *portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application,
                                 .ppEnabledExtensionNames = &portability};
    if (offers_portability(&instance->vk)) {
        info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
        info.enabledExtensionCount = 1;
    }
    VkInstance handle;
    kvm_status status = VK_CALL(instance->vk, CreateInstance, error, &info, NULL, &handle);
    if (!status) instance->handle = handle;
    return status;
}

static kvm_status start(vk_instance *instance, kvm_error *error) {
    void *symbol;
    if (uv_dlopen(LOADER, &instance->library) ||
        uv_dlsym(&instance->library, "vkGetInstanceProcAddr", &symbol))
        return bc_fail(error, KVM_ERROR_NO_DEVICE, "the Vulkan loader cannot be opened: %s",
                       uv_dlerror(&instance->library));
    PFN_vkGetInstanceProcAddr find;
    memcpy(&find, &symbol, sizeof find);
    uint32_t version = 0;
    kvm_status status = load_global_functions(&instance->vk, find, error);
    if (!status) status = VK_CALL(instance->vk, EnumerateInstanceVersion, error, &version);
    if (!status && version < VK_API_VERSION_1_2)
        return bc_fail(error, KVM_ERROR_NO_DEVICE, "the Vulkan loader is older than version 1.2");
    if (!status) status = create_instance(instance, error);
    return status ? status : load_instance_functions(&instance->vk, find, instance->handle, error);
}

kvm_status vk_instance_open(vk_instance *instance, kvm_error *error) {
    *instance = (vk_instance){0};
    if (start(instance, error) == KVM_OK) return KVM_OK;
    vk_instance_close(instance);
    return error->status = KVM_ERROR_NO_DEVICE;
}

void vk_instance_close(vk_instance *instance) {
    if (instance->handle && instance->vk.DestroyInstance)
        instance->vk.DestroyInstance(instance->handle, NULL);
    uv_dlclose(&instance->library);
}
