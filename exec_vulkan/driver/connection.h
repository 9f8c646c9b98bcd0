/* A logical device, and its memory. Any thread may call these. */
#ifndef EXEC_VULKAN_DRIVER_CONNECTION_H
#define EXEC_VULKAN_DRIVER_CONNECTION_H

#include "exec_vulkan/driver/adapter.h"
#include "exec_vulkan/driver/spans.h"

/* One allocation, and a buffer that covers it. */
typedef struct vk_chunk {
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t address, size;
    unsigned char *bytes;          /* NULL unless the host can see it */
    struct vk_chunk *next, **link; /* among a connection's pooled ones */
} vk_chunk;

typedef struct vk_connection {
    const vk_adapter *adapter;
    const kvm_allocator *allocator;
    vk_functions vk;
    VkDevice handle;
    VkPipelineLayout layout; /* of every pipeline */

    uv_mutex_t lock; /* for the rest */
    vk_spans spans;
    vk_chunk *pooled;
    uint64_t pooled_bytes;
    vk_span *spare; /* an empty chunk, kept so that allocating and freeing in turn costs nothing */
} vk_connection;

/* A failure leaves nothing to close. Every span must be freed before the close. */
kvm_status vk_connection_open(vk_connection *c, const vk_instance *instance, const vk_adapter *adapter,
                              const kvm_allocator *allocator, kvm_error *error);
void vk_connection_close(vk_connection *c);

/* Mapped and coherent if `for_host`, else the device's own. Destroying accepts zeros, and leaves them. */
kvm_status vk_chunk_create(const vk_connection *c, uint64_t size, bool for_host, vk_chunk *chunk,
                           kvm_error *error);
void vk_chunk_destroy(const vk_connection *c, vk_chunk *chunk);

/* The device's own memory, aligned and padded to 256 bytes. Freeing accepts NULL. */
kvm_status vk_allocate(vk_connection *c, uint64_t size, vk_span **span, kvm_error *error);
void vk_free(vk_connection *c, vk_span *span);
void vk_free_spare(vk_connection *c);
/* Takes the memory from under every span. They are then good only for freeing. */
void vk_release_lost_memory(vk_connection *c);

/* Where some bytes start. */
typedef struct vk_place {
    const vk_chunk *chunk;
    uint64_t offset;
} vk_place;

static inline vk_place vk_place_in(const vk_span *span, uint64_t offset) {
    return (vk_place){span->chunk, span->offset + offset};
}

static inline uint64_t vk_address(vk_place place) {
    return place.chunk->address + place.offset;
}

/* `data` is what an earlier call gave as `*new_data`, or empty. If `new_data` is not NULL it is set to what
 * the driver would keep for next time, for the caller to free, or to NULL. */
typedef struct vk_pipeline_source {
    const uint32_t *words;
    size_t word_count;
    bool uses_warps;
    const void *data;
    size_t data_size;
} vk_pipeline_source;

kvm_status vk_pipeline_create(const vk_connection *c, const vk_pipeline_source *source, VkPipeline *pipeline,
                              void **new_data, size_t *new_size, kvm_error *error);

#endif
