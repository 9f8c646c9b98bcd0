/* Command buffers, which run in order as they are submitted. So barriers do nothing, and nothing is waited
 * for. */
#include "tests/vulkan_standin/driver/driver.h"

#include <stdlib.h>
#include <string.h>

typedef struct command command;
struct command {
    enum { DISPATCH, COPY, FILL } kind;
    const module *module;
    uint32_t groups[3];
    char push_constants[PUSH_CONSTANT_BYTES];
    region target;
    const char *source;
    uint32_t word;
    command *next;
};

struct VkCommandBuffer_T {
    command *first, **end;
    command dispatch; /* with what has been bound and pushed */
};

/* The executor takes one buffer from each pool. */
struct VkCommandPool_T {
    struct VkCommandBuffer_T buffer;
};

struct VkSemaphore_T {
    _Atomic uint64_t value;
};

VkResult vkCreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkCommandPool *pool) {
    *pool = new_items(1, sizeof **pool);
    return VK_SUCCESS;
}

VkResult vkResetCommandPool(VkDevice device, VkCommandPool pool, VkCommandPoolResetFlags flags) {
    for (command *c; (c = pool->buffer.first); free(c)) pool->buffer.first = c->next;
    return VK_SUCCESS;
}

void vkDestroyCommandPool(VkDevice device, VkCommandPool pool, const VkAllocationCallbacks *allocator) {
    if (pool) vkResetCommandPool(device, pool, 0);
    free(pool);
}

VkResult vkAllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                  VkCommandBuffer *buffers) {
    if (info->commandBufferCount != 1) refuse("a pool has only one command buffer");
    buffers[0] = &info->commandPool->buffer;
    return VK_SUCCESS;
}

VkResult vkBeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    if (commands->first) refuse("a command buffer begins again, but its pool has not been reset");
    *commands = (struct VkCommandBuffer_T){.end = &commands->first};
    memset(commands->dispatch.push_constants, GARBAGE, PUSH_CONSTANT_BYTES);
    return VK_SUCCESS;
}

VkResult vkEndCommandBuffer(VkCommandBuffer commands) {
    return VK_SUCCESS;
}

static void record(VkCommandBuffer commands, command c) {
    command *copy = new_items(1, sizeof *copy);
    *copy = c;
    *commands->end = copy;
    commands->end = &copy->next;
}

void vkCmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags before, VkPipelineStageFlags after,
                          VkDependencyFlags flags, uint32_t memory_count, const VkMemoryBarrier *memory,
                          uint32_t buffer_count, const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                          const VkImageMemoryBarrier *images) {
}

void vkCmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
    commands->dispatch.module = pipeline->module;
}

void vkCmdPushConstants(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
                        uint32_t offset, uint32_t size, const void *bytes) {
    if (offset + size > PUSH_CONSTANT_BYTES) refuse("too many push constants");
    memcpy(commands->dispatch.push_constants + offset, bytes, size);
}

void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    memcpy(commands->dispatch.groups, (uint32_t[]){x, y, z}, sizeof commands->dispatch.groups);
    record(commands, commands->dispatch);
}

static region part_of(VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size) {
    if (offset > buffer->region.size || size > buffer->region.size - offset)
        refuse("a range leaves its buffer");
    return (region){buffer->region.bytes + offset, size};
}

void vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                     const VkBufferCopy *ranges) {
    for (const VkBufferCopy *range = ranges; range < ranges + count; range++) {
        region source = part_of(from, range->srcOffset, range->size),
               target = part_of(to, range->dstOffset, range->size);
        if (target.bytes < source.bytes + source.size && source.bytes < target.bytes + target.size)
            refuse("a copy overlaps itself");
        record(commands, (command){.kind = COPY, .target = target, .source = source.bytes});
    }
}

void vkCmdFillBuffer(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size,
                     uint32_t word) {
    if ((offset | size) % sizeof word) refuse("a fill is not of whole words");
    record(commands, (command){.kind = FILL, .target = part_of(buffer, offset, size), .word = word});
}

static void run_command(const command *c) {
    switch (c->kind) {
    case DISPATCH: run_dispatch(c->module, c->push_constants, c->groups); break;
    case COPY: memcpy(c->target.bytes, c->source, c->target.size); break;
    case FILL:
        for (uint64_t at = 0; at < c->target.size; at += sizeof c->word)
            memcpy(c->target.bytes + at, &c->word, sizeof c->word);
        break;
    }
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    for (const VkSubmitInfo *info = infos; info < infos + count; info++) {
        for (uint32_t i = 0; i < info->commandBufferCount; i++)
            for (const command *c = info->pCommandBuffers[i]->first; c; c = c->next) run_command(c);
        const VkTimelineSemaphoreSubmitInfo *timeline = info->pNext;
        for (uint32_t i = 0; i < info->signalSemaphoreCount; i++)
            info->pSignalSemaphores[i]->value = timeline->pSignalSemaphoreValues[i];
    }
    return VK_SUCCESS;
}

VkResult vkCreateSemaphore(VkDevice device, const VkSemaphoreCreateInfo *info,
                           const VkAllocationCallbacks *allocator, VkSemaphore *semaphore) {
    *semaphore = new_items(1, sizeof **semaphore);
    return VK_SUCCESS;
}

void vkDestroySemaphore(VkDevice device, VkSemaphore semaphore, const VkAllocationCallbacks *allocator) {
    free(semaphore);
}

VkResult vkGetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    *value = semaphore->value;
    return VK_SUCCESS;
}

VkResult vkWaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    for (uint32_t i = 0; i < info->semaphoreCount; i++)
        if (info->pSemaphores[i]->value < info->pValues[i])
            refuse("a wait for work that was never submitted");
    return VK_SUCCESS;
}

VkResult vkDeviceWaitIdle(VkDevice device) {
    return VK_SUCCESS;
}
