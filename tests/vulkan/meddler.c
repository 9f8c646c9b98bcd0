/* Stands between kvm and the real Vulkan loader, $MEDDLER_LOADER, to count calls and make them fail.
 *
 *   MEDDLER_FAIL=NAME:N:RESULT   call N, from 1, of that function returns that VkResult instead
 *   MEDDLER_RESET                if set, nothing runs, yet every wait succeeds, as may happen after a reset
 *   MEDDLER_LOG=FILE             gets a line for each call
 */
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static void note(const char *name) {
    const char *path = getenv("MEDDLER_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    fprintf(log, "%s\n", name);
    fclose(log);
}

static VkResult fate(const char *name) {
    static atomic_long calls;
    note(name);
    const char *plan = getenv("MEDDLER_FAIL");
    size_t length = strlen(name);
    if (!plan || strncmp(plan, name, length) != 0 || plan[length] != ':') return VK_SUCCESS;
    char *rest;
    long doomed = strtol(plan + length + 1, &rest, 10);
    return ++calls == doomed ? (VkResult)strtol(rest + 1, NULL, 10) : VK_SUCCESS;
}

/* The name, the parameters, and the same as arguments. */
#define FALLIBLE(X)                                                                                     \
    X(vkCreateInstance, (const VkInstanceCreateInfo *i, const VkAllocationCallbacks *a, VkInstance *o), \
      (i, a, o))                                                                                        \
    X(vkEnumeratePhysicalDevices, (VkInstance i, uint32_t * n, VkPhysicalDevice * o), (i, n, o))        \
    X(vkCreateDevice,                                                                                   \
      (VkPhysicalDevice p, const VkDeviceCreateInfo *i, const VkAllocationCallbacks *a, VkDevice *o),   \
      (p, i, a, o))                                                                                     \
    X(vkAllocateCommandBuffers, (VkDevice d, const VkCommandBufferAllocateInfo *i, VkCommandBuffer *o), \
      (d, i, o))                                                                                        \
    X(vkAllocateMemory,                                                                                 \
      (VkDevice d, const VkMemoryAllocateInfo *i, const VkAllocationCallbacks *a, VkDeviceMemory *o),   \
      (d, i, a, o))                                                                                     \
    X(vkBeginCommandBuffer, (VkCommandBuffer c, const VkCommandBufferBeginInfo *i), (c, i))             \
    X(vkBindBufferMemory, (VkDevice d, VkBuffer b, VkDeviceMemory m, VkDeviceSize o), (d, b, m, o))     \
    X(vkCreateComputePipelines,                                                                         \
      (VkDevice d, VkPipelineCache c, uint32_t n, const VkComputePipelineCreateInfo *i,                 \
       const VkAllocationCallbacks *a, VkPipeline *o),                                                  \
      (d, c, n, i, a, o))                                                                               \
    X(vkEndCommandBuffer, (VkCommandBuffer c), (c))                                                     \
    X(vkGetSemaphoreCounterValue, (VkDevice d, VkSemaphore s, uint64_t * o), (d, s, o))                 \
    X(vkMapMemory,                                                                                      \
      (VkDevice d, VkDeviceMemory m, VkDeviceSize o, VkDeviceSize n, VkMemoryMapFlags f, void **b),     \
      (d, m, o, n, f, b))                                                                               \
    X(vkQueueSubmit, (VkQueue q, uint32_t n, const VkSubmitInfo *i, VkFence f), (q, n, i, f))           \
    X(vkResetCommandPool, (VkDevice d, VkCommandPool p, VkCommandPoolResetFlags f), (d, p, f))          \
    X(vkWaitSemaphores, (VkDevice d, const VkSemaphoreWaitInfo *i, uint64_t t), (d, i, t))              \
    CREATOR(X, Buffer)                                                                                  \
    CREATOR(X, CommandPool)                                                                             \
    CREATOR(X, PipelineCache)                                                                           \
    CREATOR(X, PipelineLayout)                                                                          \
    CREATOR(X, Semaphore)                                                                               \
    CREATOR(X, ShaderModule)

#define CREATOR(X, kind)                                                                        \
    X(vkCreate##kind,                                                                           \
      (VkDevice d, const Vk##kind##CreateInfo *i, const VkAllocationCallbacks *a, Vk##kind *o), \
      (d, i, a, o))

#define COUNTED(X)                                                                                      \
    X(vkCmdDispatch, (VkCommandBuffer c, uint32_t x, uint32_t y, uint32_t z), (c, x, y, z))             \
    X(vkCmdPipelineBarrier,                                                                             \
      (VkCommandBuffer c, VkPipelineStageFlags from, VkPipelineStageFlags to, VkDependencyFlags f,      \
       uint32_t mn, const VkMemoryBarrier *m, uint32_t bn, const VkBufferMemoryBarrier *b, uint32_t in, \
       const VkImageMemoryBarrier *i),                                                                  \
      (c, from, to, f, mn, m, bn, b, in, i))

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define DEFINE_FALLIBLE(name, parameters, arguments)    \
    static PFN_##name real_##name;                      \
    static VkResult meddle_##name parameters {          \
        VkResult result = fate(#name);                  \
        return result ? result : real_##name arguments; \
    }
#define DEFINE_COUNTED(name, parameters, arguments) \
    static PFN_##name real_##name;                  \
    static void meddle_##name parameters {          \
        note(#name);                                \
        real_##name arguments;                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
FALLIBLE(DEFINE_FALLIBLE)
COUNTED(DEFINE_COUNTED)

static VkResult drop_submission(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
    (void)queue, (void)count, (void)info, (void)fence;
    return VK_SUCCESS;
}

static VkResult skip_wait(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    (void)device, (void)info, (void)timeout;
    return VK_SUCCESS;
}

static VkResult count_past_all(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    (void)device, (void)semaphore;
    *value = UINT64_MAX;
    return VK_SUCCESS;
}

static PFN_vkVoidFunction as_after_reset(const char *name, PFN_vkVoidFunction real) {
    if (!strcmp(name, "vkQueueSubmit")) return (PFN_vkVoidFunction)drop_submission;
    if (!strcmp(name, "vkWaitSemaphores")) return (PFN_vkVoidFunction)skip_wait;
    return strcmp(name, "vkGetSemaphoreCounterValue") != 0 ? real : (PFN_vkVoidFunction)count_past_all;
}

static PFN_vkGetDeviceProcAddr real_vkGetDeviceProcAddr;
static PFN_vkVoidFunction meddle_vkGetDeviceProcAddr(VkDevice device, const char *name);

#define REPLACE(function, ...)                        \
    if (real && !strcmp(name, #function)) {           \
        real_##function = (PFN_##function)real;       \
        return (PFN_vkVoidFunction)meddle_##function; \
    }

static PFN_vkVoidFunction replace(const char *name, PFN_vkVoidFunction real) {
    if (getenv("MEDDLER_RESET")) real = as_after_reset(name, real);
    FALLIBLE(REPLACE)
    COUNTED(REPLACE)
    REPLACE(vkGetDeviceProcAddr, )
    return real;
}

static PFN_vkVoidFunction meddle_vkGetDeviceProcAddr(VkDevice device, const char *name) {
    return replace(name, real_vkGetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);
PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    static PFN_vkGetInstanceProcAddr real;
    if (!real) {
        void *loader = dlopen(getenv("MEDDLER_LOADER"), RTLD_NOW);
        void *symbol = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
        if (!symbol) return NULL;
        memcpy(&real, &symbol, sizeof real);
    }
    return replace(name, real(instance, name));
}
