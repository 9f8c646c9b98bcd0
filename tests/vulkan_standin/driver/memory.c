/* Memory and buffers. A device address is the host's own. */
#include "tests/cuda_standin/garbage.h"
#include "tests/vulkan_standin/driver/driver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* ASan guards what is on the heap. Larger memory is mapped, since little of it is ever touched. */
enum { ALIGNMENT = 256, MOST_ON_THE_HEAP = 4 << 20 };

static VkDeviceMemory allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

region find_allocation(uint64_t address) {
    region found = {0};
    pthread_mutex_lock(&lock);
    for (VkDeviceMemory memory = allocations; memory; memory = memory->next)
        if (address - (uintptr_t)memory->region.bytes < memory->region.size) found = memory->region;
    pthread_mutex_unlock(&lock);
    return found;
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *memory) {
    const VkDeviceSize heap = UINT64_C(8) << 30;
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 2,
        .memoryTypes = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
                        {VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, 1}},
        .memoryHeapCount = 2,
        .memoryHeaps = {{heap, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {heap, 0}}};
}

static void *new_garbage(VkDeviceSize size) {
    if (size > MOST_ON_THE_HEAP) return map_garbage(size, GARBAGE);
    void *bytes;
    return posix_memalign(&bytes, ALIGNMENT, size) ? NULL : memset(bytes, GARBAGE, size);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
    VkDeviceSize size = info->allocationSize;
    void *bytes = new_garbage(size);
    if (!bytes) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    *memory = new_items(1, sizeof **memory);
    pthread_mutex_lock(&lock);
    **memory = (struct VkDeviceMemory_T){{bytes, size}, allocations};
    allocations = *memory;
    pthread_mutex_unlock(&lock);
    return VK_SUCCESS;
}

void vkFreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator) {
    if (!memory) return;
    pthread_mutex_lock(&lock);
    VkDeviceMemory *link = &allocations;
    while (*link != memory) link = &(*link)->next;
    *link = memory->next;
    pthread_mutex_unlock(&lock);
    if (memory->region.size > MOST_ON_THE_HEAP)
        munmap(memory->region.bytes, memory->region.size);
    else
        free(memory->region.bytes);
    free(memory);
}

VkResult vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                     VkMemoryMapFlags flags, void **bytes) {
    *bytes = memory->region.bytes + offset;
    return VK_SUCCESS;
}

VkResult vkCreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkBuffer *buffer) {
    *buffer = new_items(1, sizeof **buffer);
    (*buffer)->region.size = info->size;
    return VK_SUCCESS;
}

void vkDestroyBuffer(VkDevice device, VkBuffer buffer, const VkAllocationCallbacks *allocator) {
    free(buffer);
}

void vkGetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
    *needs = (VkMemoryRequirements){buffer->region.size, ALIGNMENT, .memoryTypeBits = 3};
}

VkResult vkBindBufferMemory(VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset) {
    buffer->region.bytes = memory->region.bytes + offset;
    return VK_SUCCESS;
}

VkDeviceAddress vkGetBufferDeviceAddress(VkDevice device, const VkBufferDeviceAddressInfo *info) {
    return (uintptr_t)info->buffer->region.bytes;
}
