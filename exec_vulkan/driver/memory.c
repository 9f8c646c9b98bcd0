/* Device memory. Drivers allow as few as 4096 allocations and are slow to make them, so small arrays share
 * chunks, which grow with the memory in use. */
#include "exec_vulkan/driver/connection.h"

#include <inttypes.h>

enum { ALIGNMENT = 256, LEAST_CHUNK = 1 << 20, MOST_CHUNK = 64 << 20 };

static kvm_status allocate_type(const vk_connection *c, uint64_t size, uint32_t type, vk_chunk *chunk,
                                kvm_error *error) {
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .pNext = &flags,
                                 .allocationSize = size,
                                 .memoryTypeIndex = type};
    VkDeviceMemory memory;
    kvm_status status = VK_CALL(c->vk, AllocateMemory, error, c->handle, &info, NULL, &memory);
    if (!status) chunk->memory = memory;
    return status;
}

/* Drivers list their types best first. Memory that the host caches is far faster to download from. */
static kvm_status allocate_memory(const vk_connection *c, VkMemoryRequirements needs, bool for_host,
                                  vk_chunk *chunk, kvm_error *error) {
    const VkMemoryPropertyFlags mapped =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags choices[2][2] = {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
                                                 {mapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, mapped}};
    const VkPhysicalDeviceMemoryProperties *memory = &c->adapter->memory;
    for (size_t choice = 0; choice < 2; choice++) {
        VkMemoryPropertyFlags wanted = choices[for_host][choice];
        for (uint32_t i = 0; i < memory->memoryTypeCount; i++) {
            VkMemoryType type = memory->memoryTypes[i];
            if ((needs.memoryTypeBits >> i & 1) && (type.propertyFlags & wanted) == wanted &&
                needs.size <= memory->memoryHeaps[type.heapIndex].size)
                return allocate_type(c, needs.size, i, chunk, error);
        }
    }
    return bc_fail(error, KVM_ERROR_MEMORY, "the device has no heap that large");
}

static kvm_status create_parts(const vk_connection *c, bool for_host, vk_chunk *chunk, kvm_error *error) {
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = chunk->size,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                        VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                        VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer buffer;
    kvm_status status = VK_CALL(c->vk, CreateBuffer, error, c->handle, &info, NULL, &buffer);
    if (status) return status;
    chunk->buffer = buffer;
    VkMemoryRequirements needs;
    c->vk.GetBufferMemoryRequirements(c->handle, buffer, &needs);
    status = allocate_memory(c, needs, for_host, chunk, error);
    if (!status) status = VK_CALL(c->vk, BindBufferMemory, error, c->handle, buffer, chunk->memory, 0);
    void *bytes = NULL;
    if (!status && for_host)
        status = VK_CALL(c->vk, MapMemory, error, c->handle, chunk->memory, 0, VK_WHOLE_SIZE, 0, &bytes);
    if (status) return status;
    chunk->bytes = bytes;
    VkBufferDeviceAddressInfo which = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = buffer};
    chunk->address = c->vk.GetBufferDeviceAddress(c->handle, &which);
    return KVM_OK;
}

kvm_status vk_chunk_create(const vk_connection *c, uint64_t size, bool for_host, vk_chunk *chunk,
                           kvm_error *error) {
    *chunk = (vk_chunk){.size = size};
    kvm_status status = create_parts(c, for_host, chunk, error);
    if (!status) return KVM_OK;
    vk_chunk_destroy(c, chunk);
    return bc_fail(error, status, "cannot allocate %" PRIu64 " bytes: %s", size, error->message);
}

static void drop_handles(const vk_connection *c, vk_chunk *chunk) {
    c->vk.DestroyBuffer(c->handle, chunk->buffer, NULL);
    c->vk.FreeMemory(c->handle, chunk->memory, NULL);
    chunk->buffer = VK_NULL_HANDLE;
    chunk->memory = VK_NULL_HANDLE;
}

void vk_chunk_destroy(const vk_connection *c, vk_chunk *chunk) {
    drop_handles(c, chunk);
    *chunk = (vk_chunk){0};
}

void vk_release_lost_memory(vk_connection *c) {
    uv_mutex_lock(&c->lock);
    for (vk_chunk *chunk = c->pooled; chunk; chunk = chunk->next) drop_handles(c, chunk);
    uv_mutex_unlock(&c->lock);
}

/* `whole` is taken, and covers its chunk. */
static void remove_chunk(vk_connection *c, vk_span *whole) {
    c->pooled_bytes -= whole->size;
    vk_chunk *chunk = whole->chunk;
    *chunk->link = chunk->next;
    if (chunk->next) chunk->next->link = chunk->link;
    vk_chunk_destroy(c, chunk);
    vk_delete(c->allocator, chunk);
    vk_delete(c->allocator, whole);
}

void vk_free_spare(vk_connection *c) {
    if (c->spare) remove_chunk(c, c->spare);
    c->spare = NULL;
}

static kvm_status add_chunk(vk_connection *c, uint64_t size, vk_span **whole, kvm_error *error) {
    uint64_t shared = c->pooled_bytes < LEAST_CHUNK  ? LEAST_CHUNK
                      : c->pooled_bytes < MOST_CHUNK ? c->pooled_bytes
                                                     : MOST_CHUNK;
    vk_chunk *chunk = vk_new(c->allocator, sizeof *chunk);
    vk_span *span = vk_new(c->allocator, sizeof *span);
    kvm_status status = KVM_ERROR_MEMORY;
    if (!chunk || !span) {
        bc_out_of_memory(error);
    } else {
        if (size <= shared / 2) status = vk_chunk_create(c, shared, false, chunk, error);
        if (status == KVM_ERROR_MEMORY) status = vk_chunk_create(c, size, false, chunk, error);
    }
    if (status) {
        vk_delete(c->allocator, chunk);
        vk_delete(c->allocator, span);
        return status;
    }
    *span = (vk_span){.chunk = chunk, .size = chunk->size};
    chunk->next = c->pooled;
    chunk->link = &c->pooled;
    if (chunk->next) chunk->next->link = &chunk->next;
    c->pooled = chunk;
    c->pooled_bytes += chunk->size;
    *whole = span;
    return KVM_OK;
}

static kvm_status find_room(vk_connection *c, uint64_t size, vk_span **span, kvm_error *error) {
    *span = vk_spans_take(&c->spans, size);
    if (*span) return KVM_OK;
    if (c->spare && c->spare->size >= size) {
        *span = c->spare;
        c->spare = NULL;
        return KVM_OK;
    }
    vk_free_spare(c);
    return add_chunk(c, size, span, error);
}

kvm_status vk_allocate(vk_connection *c, uint64_t size, vk_span **span, kvm_error *error) {
    uint64_t most = c->adapter->max_allocation & -(uint64_t)ALIGNMENT;
    if (size > most)
        return bc_fail(error, KVM_ERROR_MEMORY,
                       "cannot allocate %" PRIu64 " bytes: the device's limit for one array is %" PRIu64,
                       size, most);
    size = (size + ALIGNMENT - 1) & -(uint64_t)ALIGNMENT;
    vk_span *rest = vk_new(c->allocator, sizeof *rest), *found = NULL;
    if (!rest) return bc_out_of_memory(error);
    uv_mutex_lock(&c->lock);
    kvm_status status = find_room(c, size, &found, error);
    bool is_cut = !status && found->size > size;
    if (is_cut) vk_spans_cut(&c->spans, found, size, rest);
    uv_mutex_unlock(&c->lock);
    if (!is_cut) vk_delete(c->allocator, rest);
    *span = found;
    return status;
}

void vk_free(vk_connection *c, vk_span *span) {
    if (!span) return;
    uv_mutex_lock(&c->lock);
    vk_spans_absorb(&c->spans, span, c->allocator);
    if (span->before || span->after) {
        vk_spans_give(&c->spans, span);
    } else if (span->size > MOST_CHUNK) {
        remove_chunk(c, span);
    } else {
        vk_free_spare(c);
        c->spare = span;
    }
    uv_mutex_unlock(&c->lock);
}
