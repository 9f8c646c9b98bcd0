/* Recording commands as if in order, and submitting them. One thread at a time uses a stream.
 * Any call may submit what is recorded so far. */
#ifndef EXEC_VULKAN_DRIVER_STREAM_H
#define EXEC_VULKAN_DRIVER_STREAM_H

#include "bytecode/limits.h"
#include "exec_vulkan/driver/connection.h"

typedef struct vk_use {
    uint64_t address, size;
    bool writes;
} vk_use;

enum {
    VK_MAX_DISPATCH_USES = BC_MAX_TRANSFORMED_PARAMS + 2, /* with the status and the lines */
    VK_MAX_OPEN_USES = 2 * VK_MAX_DISPATCH_USES,
    VK_MAX_STAGED_BYTES = 8 << 20
};

typedef struct vk_stream {
    const vk_connection *c;
    VkQueue queue;
    /* Submissions take these in turn, so that one can be recorded while the last runs. */
    VkCommandPool pools[2];
    VkCommandBuffer buffers[2], commands;
    VkSemaphore timeline;
    uint64_t submissions, ended;
    bool is_recording;
    kvm_status failure; /* of a submission, since the last vk_abandon: what it held has not run */
    bool is_lost;       /* nothing can be submitted any more */
    VkPipeline bound;

    vk_chunk staging;
    uint64_t staged;

    /* By the commands since the last barrier. */
    vk_use uses[VK_MAX_OPEN_USES];
    size_t use_count;
} vk_stream;

/* Close it even after a failure. */
kvm_status vk_stream_open(vk_stream *s, const vk_connection *c, kvm_error *error);
void vk_stream_close(vk_stream *s);

/* Submits what is recorded, if anything, as number `submissions`. */
kvm_status vk_submit(vk_stream *s, kvm_error *error);
/* Waits until that submission has ended, and the host can see its writes. */
kvm_status vk_await(vk_stream *s, uint64_t number, kvm_error *error);
/* Both, for all there is. */
kvm_status vk_finish(vk_stream *s, kvm_error *error);

/* Nobody knows how much has run, so nothing more may. */
kvm_status vk_lose(vk_stream *s, kvm_error *error);

/* After a failure: drops what is recorded, and waits for the rest. */
void vk_abandon(vk_stream *s);

/* Room that both sides can see, for the next command. It keeps its bytes until a call after vk_finish. */
kvm_status vk_stage(vk_stream *s, uint64_t size, vk_place *place, kvm_error *error);

static inline unsigned char *vk_bytes(vk_place staged) {
    return staged.chunk->bytes + staged.offset;
}

/* Comes before each command, and puts a barrier in front of it if its uses clash with earlier ones. */
kvm_status vk_begin_command(vk_stream *s, const vk_use *uses, size_t count, kvm_error *error);

typedef struct vk_dispatch {
    VkPipeline pipeline;
    const void *arguments;
    uint32_t argument_bytes;
    const uint32_t *groups; /* three */
    const vk_use *uses;
    size_t use_count; /* at most VK_MAX_DISPATCH_USES */
} vk_dispatch;

kvm_status vk_record_dispatch(vk_stream *s, const vk_dispatch *dispatch, kvm_error *error);

/* transfer.c. A download has ended on return. No size is 0. */
kvm_status vk_copy(vk_stream *s, vk_place to, vk_place from, uint64_t size, kvm_error *error);
kvm_status vk_upload(vk_stream *s, vk_place to, const void *from, uint64_t size, kvm_error *error);
kvm_status vk_download(vk_stream *s, void *to, vk_place from, uint64_t size, kvm_error *error);
kvm_status vk_fill(vk_stream *s, vk_place to, uint64_t size, const void *pattern, uint32_t pattern_size,
                   kvm_error *error);

#endif
