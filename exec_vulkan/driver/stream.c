/* Two command buffers, one timeline semaphore, and a staging buffer that grows as transfers need it. */
#include "exec_vulkan/driver/stream.h"

#include "exec_vulkan/spirv/spirv.h"

#include <string.h>

enum { LEAST_STAGING = 64 << 10, STAGING_ALIGNMENT = 64 };

enum {
    STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    WRITES = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
    READS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT
};

static kvm_status create_buffer(vk_stream *s, unsigned which, kvm_error *error) {
    const vk_connection *c = s->c;
    VkCommandPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                         .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                         .queueFamilyIndex = c->adapter->queue_family};
    VkCommandPool pool;
    kvm_status status = VK_CALL(c->vk, CreateCommandPool, error, c->handle, &pool_info, NULL, &pool);
    if (status) return status;
    s->pools[which] = pool;
    VkCommandBufferAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandPool = pool,
                                       .commandBufferCount = 1};
    return VK_CALL(c->vk, AllocateCommandBuffers, error, c->handle, &one, &s->buffers[which]);
}

kvm_status vk_stream_open(vk_stream *s, const vk_connection *c, kvm_error *error) {
    *s = (vk_stream){.c = c};
    c->vk.GetDeviceQueue(c->handle, c->adapter->queue_family, 0, &s->queue);
    kvm_status status = create_buffer(s, 0, error);
    if (!status) status = create_buffer(s, 1, error);
    VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
    VkSemaphore timeline;
    if (!status) status = VK_CALL(c->vk, CreateSemaphore, error, c->handle, &info, NULL, &timeline);
    if (!status) s->timeline = timeline;
    return status;
}

void vk_stream_close(vk_stream *s) {
    const vk_connection *c = s->c;
    c->vk.DestroySemaphore(c->handle, s->timeline, NULL);
    for (unsigned which = 0; which < 2; which++) c->vk.DestroyCommandPool(c->handle, s->pools[which], NULL);
    vk_chunk_destroy(c, &s->staging);
}

static void add_barrier(vk_stream *s, VkPipelineStageFlags stages, VkAccessFlags access) {
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = WRITES, .dstAccessMask = access};
    s->c->vk.CmdPipelineBarrier(s->commands, STAGES, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
    s->use_count = 0;
}

static kvm_status begin_recording(vk_stream *s, kvm_error *error) {
    const vk_connection *c = s->c;
    if (s->is_lost) return bc_fail(error, KVM_ERROR_DEVICE, "the device was lost earlier");
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    s->commands = s->buffers[s->submissions % 2];
    kvm_status status = s->submissions ? vk_await(s, s->submissions - 1, error) : KVM_OK;
    if (!status) status = VK_CALL(c->vk, ResetCommandPool, error, c->handle, s->pools[s->submissions % 2], 0);
    if (!status) status = VK_CALL(c->vk, BeginCommandBuffer, error, s->commands, &info);
    if (status) return status;
    s->is_recording = true;
    s->bound = VK_NULL_HANDLE;
    add_barrier(s, STAGES, READS | WRITES);
    return KVM_OK;
}

static bool clashes(const vk_stream *s, vk_use use) {
    for (const vk_use *open = s->uses; open < s->uses + s->use_count; open++)
        if ((use.writes || open->writes) && use.address < open->address + open->size &&
            open->address < use.address + use.size)
            return true;
    return false;
}

static bool is_open(const vk_stream *s, vk_use use) {
    for (const vk_use *open = s->uses; open < s->uses + s->use_count; open++)
        if (open->address == use.address && open->size == use.size && open->writes == use.writes) return true;
    return false;
}

kvm_status vk_begin_command(vk_stream *s, const vk_use *uses, size_t count, kvm_error *error) {
    kvm_status status = s->is_recording ? KVM_OK : begin_recording(s, error);
    if (status) return status;
    bool must_wait = s->use_count + count > VK_MAX_OPEN_USES;
    for (size_t i = 0; i < count && !must_wait; i++) must_wait = clashes(s, uses[i]);
    if (must_wait) add_barrier(s, STAGES, READS | WRITES);
    for (size_t i = 0; i < count; i++)
        if (!is_open(s, uses[i])) s->uses[s->use_count++] = uses[i];
    return KVM_OK;
}

/* A wait may succeed on a device that is lost. Drivers that end their waits so put the timeline far ahead. */
static kvm_status await_timeline(const vk_stream *s, uint64_t number, kvm_error *error) {
    const vk_connection *c = s->c;
    VkSemaphoreWaitInfo wait = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &s->timeline,
                                .pValues = &number};
    VkResult result;
    do result = c->vk.WaitSemaphores(c->handle, &wait, UINT64_MAX);
    while (result == VK_TIMEOUT);
    uint64_t reached = 0;
    kvm_status status = vk_check(result, "vkWaitSemaphores", error);
    if (!status) status = VK_CALL(c->vk, GetSemaphoreCounterValue, error, c->handle, s->timeline, &reached);
    if (status || (reached >= number && reached <= s->submissions)) return status;
    return bc_fail(error, KVM_ERROR_DEVICE,
                   "the driver gave up a submission: the device was reset or removed");
}

/* The caller is about to free what the device uses. */
kvm_status vk_lose(vk_stream *s, kvm_error *error) {
    if (!s->is_lost) (void)s->c->vk.DeviceWaitIdle(s->c->handle);
    s->is_lost = true;
    s->ended = s->submissions;
    return s->failure = error->status = KVM_ERROR_DEVICE;
}

kvm_status vk_await(vk_stream *s, uint64_t number, kvm_error *error) {
    if (number <= s->ended) return KVM_OK;
    if (await_timeline(s, number, error)) return vk_lose(s, error);
    s->ended = number;
    return KVM_OK;
}

static kvm_status submit(vk_stream *s, kvm_error *error) {
    const vk_connection *c = s->c;
    uint64_t number = s->submissions + 1;
    VkTimelineSemaphoreSubmitInfo values = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &number};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &values,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &s->commands,
                         .signalSemaphoreCount = 1,
                         .pSignalSemaphores = &s->timeline};
    kvm_status status = VK_CALL(c->vk, QueueSubmit, error, s->queue, 1, &info, VK_NULL_HANDLE);
    if (!status) s->submissions = number;
    return status == KVM_ERROR_DEVICE ? vk_lose(s, error) : status;
}

kvm_status vk_submit(vk_stream *s, kvm_error *error) {
    if (!s->is_recording) return KVM_OK;
    s->is_recording = false;
    add_barrier(s, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    kvm_status status = VK_CALL(s->c->vk, EndCommandBuffer, error, s->commands);
    if (!status) status = submit(s, error);
    if (status) s->failure = status;
    return status;
}

kvm_status vk_finish(vk_stream *s, kvm_error *error) {
    kvm_status status = vk_submit(s, error);
    if (!status) status = vk_await(s, s->submissions, error);
    if (!status) s->staged = 0;
    return status;
}

void vk_abandon(vk_stream *s) {
    kvm_error ignored;
    s->is_recording = false;
    (void)vk_finish(s, &ignored);
    s->failure = KVM_OK;
}

static kvm_status make_room(vk_stream *s, uint64_t size, kvm_error *error) {
    uint64_t wanted = s->staged + size < VK_MAX_STAGED_BYTES ? s->staged + size : VK_MAX_STAGED_BYTES;
    kvm_status status = s->staging.size ? vk_finish(s, error) : KVM_OK;
    if (status || (wanted <= s->staging.size && size <= s->staging.size)) return status;
    uint64_t capacity = LEAST_STAGING;
    while (capacity < wanted || capacity < size) capacity *= 2;
    vk_chunk_destroy(s->c, &s->staging);
    return vk_chunk_create(s->c, capacity, true, &s->staging, error);
}

static bool can_stage(const vk_stream *s, uint64_t size) {
    return s->staged + size <= s->staging.size;
}

kvm_status vk_stage(vk_stream *s, uint64_t size, vk_place *place, kvm_error *error) {
    size = (size + STAGING_ALIGNMENT - 1) & -(uint64_t)STAGING_ALIGNMENT;
    kvm_status status = can_stage(s, size) ? KVM_OK : make_room(s, size, error);
    if (status) return status;
    *place = (vk_place){&s->staging, s->staged};
    s->staged += size;
    return KVM_OK;
}

kvm_status vk_record_dispatch(vk_stream *s, const vk_dispatch *dispatch, kvm_error *error) {
    const vk_connection *c = s->c;
    struct {
        vks_push_head head;
        unsigned char arguments[VKS_MOST_PUSHED_BYTES - sizeof(vks_push_head)];
    } pushed;
    pushed.head = (vks_push_head){0};
    uint32_t size = dispatch->argument_bytes, room = vks_pushed_argument_bytes(&c->adapter->profile);
    kvm_status status;
    if (size > room) {
        vk_place all;
        status = vk_stage(s, size, &all, error);
        if (status) return status;
        memcpy(vk_bytes(all), dispatch->arguments, size);
        pushed.head.all_arguments = vk_address(all);
        size = room;
    }
    memcpy(pushed.arguments, dispatch->arguments, size);
    status = vk_begin_command(s, dispatch->uses, dispatch->use_count, error);
    if (status) return status;
    if (s->bound != dispatch->pipeline)
        c->vk.CmdBindPipeline(s->commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch->pipeline);
    s->bound = dispatch->pipeline;
    c->vk.CmdPushConstants(s->commands, c->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed.head + size,
                           &pushed);
    c->vk.CmdDispatch(s->commands, dispatch->groups[0], dispatch->groups[1], dispatch->groups[2]);
    return KVM_OK;
}
