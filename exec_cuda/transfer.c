/* Uploads, downloads, copies and fills. Only from pinned memory does a copy neither block nor hold up
 * other streams. So the host's bytes go through a staging area, or are pinned where they lie. */
#include "exec_cuda/queue.h"

#include <inttypes.h>
#include <string.h>

enum { HALF_BYTES = 2 << 20, STAGING_ALIGNMENT = 64, SEED_BYTES = 4096 };

static kvm_status prepare_staging(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    cuda_staging *staging = &queue->staging;
    if (staging->memory) return KVM_OK;
    for (unsigned half = 0; half < 2; half++) {
        CUevent event;
        if (staging->copied[half]) continue;
        kvm_status status =
            cuda_check(api, api->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), error, "cuEventCreate");
        if (status) return status;
        staging->copied[half] = event;
    }
    void *memory = NULL;
    size_t size = (size_t)2 * HALF_BYTES;
    uv_rwlock_wrlock(&queue->device->stall);
    CUresult result = api->cuMemHostAlloc(&memory, size, 0);
    uv_rwlock_wrunlock(&queue->device->stall);
    if (result == CUDA_SUCCESS) staging->memory = memory;
    return cuda_check(api, result, error, "cuMemHostAlloc of %zu bytes", size);
}

static char *half_of(const cuda_staging *staging, unsigned half) {
    return staging->memory + (size_t)half * HALF_BYTES;
}

static kvm_status record_half(cuda_queue *queue, unsigned half, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    return cuda_check(api, api->cuEventRecord(queue->staging.copied[half], queue->stream), error,
                      "cuEventRecord");
}

/* An event that was never recorded counts as reached. */
static kvm_status await_half(cuda_queue *queue, unsigned half, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    return cuda_check(api, api->cuEventSynchronize(queue->staging.copied[half]), error, "cuEventSynchronize");
}

static kvm_status change_halves(cuda_queue *queue, kvm_error *error) {
    cuda_staging *staging = &queue->staging;
    kvm_status status = record_half(queue, staging->half, error);
    if (!status) status = await_half(queue, !staging->half, error);
    if (status) return status;
    staging->half = !staging->half;
    staging->used = 0;
    return KVM_OK;
}

static size_t at_most(uint64_t size, size_t limit) {
    return size < limit ? size : limit;
}

static kvm_status upload(cuda_queue *queue, CUdeviceptr to, const char *from, uint64_t size,
                         kvm_error *error) {
    const cuda_api *api = queue->device->api;
    cuda_staging *staging = &queue->staging;
    kvm_status status = prepare_staging(queue, error);
    for (uint64_t done = 0; !status && done < size;) {
        if (staging->used == HALF_BYTES) status = change_halves(queue, error);
        if (status) break;
        size_t piece = at_most(size - done, HALF_BYTES - staging->used);
        char *pinned = memcpy(half_of(staging, staging->half) + staging->used, from + done, piece);
        staging->used += (piece + STAGING_ALIGNMENT - 1) / STAGING_ALIGNMENT * STAGING_ALIGNMENT;
        status = cuda_check(api, api->cuMemcpyHtoDAsync(to + done, pinned, piece, queue->stream), error,
                            "cuMemcpyHtoDAsync of %zu bytes", piece);
        done += piece;
    }
    return status;
}

/* Piece N goes to half N % 2. The stream's order keeps it behind any upload from there. */
static kvm_status request_piece(cuda_queue *queue, CUdeviceptr from, uint64_t size, uint64_t number,
                                kvm_error *error) {
    const cuda_api *api = queue->device->api;
    uint64_t start = number * HALF_BYTES;
    if (start >= size) return KVM_OK;
    size_t piece = at_most(size - start, HALF_BYTES);
    char *pinned = half_of(&queue->staging, number % 2);
    kvm_status status = cuda_check(api, api->cuMemcpyDtoHAsync(pinned, from + start, piece, queue->stream),
                                   error, "cuMemcpyDtoHAsync of %zu bytes", piece);
    return status ? status : record_half(queue, number % 2, error);
}

static kvm_status download(cuda_queue *queue, void *to, CUdeviceptr from, uint64_t size, kvm_error *error) {
    kvm_status status = prepare_staging(queue, error);
    if (!status) status = request_piece(queue, from, size, 0, error);
    for (uint64_t number = 0, start = 0; !status && start < size; number++, start += HALF_BYTES) {
        status = request_piece(queue, from, size, number + 1, error);
        if (!status) status = await_half(queue, number % 2, error);
        if (!status)
            memcpy((char *)to + start, half_of(&queue->staging, number % 2),
                   at_most(size - start, HALF_BYTES));
    }
    return status;
}

/* False if the bytes cannot be pinned now. Unpinning may stall, so no other queue may start a kernel until
 * then. */
static bool move_in_place(cuda_queue *queue, bool is_upload, CUdeviceptr address, char *host, size_t size,
                          kvm_status *status, kvm_error *error) {
    cuda_device *device = queue->device;
    const cuda_api *api = device->api;
    if (uv_rwlock_trywrlock(&device->stall)) return false;
    bool is_pinned = device->busy_queues == 1 && api->cuMemHostRegister(host, size, 0) == CUDA_SUCCESS;
    if (is_pinned) {
        CUresult result = is_upload ? api->cuMemcpyHtoDAsync(address, host, size, queue->stream)
                                    : api->cuMemcpyDtoHAsync(host, address, size, queue->stream);
        *status =
            cuda_check(api, result, error, "cuMemcpy%sAsync of %zu bytes", is_upload ? "HtoD" : "DtoH", size);
        cuda_lose_unless_done(device, api->cuStreamSynchronize(queue->stream), "cuStreamSynchronize");
        cuda_lose_unless_done(device, api->cuMemHostUnregister(host), "cuMemHostUnregister");
        if (!*status) *status = cuda_check_not_lost(device, error);
    }
    uv_rwlock_wrunlock(&device->stall);
    return is_pinned;
}

/* Pinning in place saves a memcpy, but costs time for each page. Which is faster depends on the machine, so
 * large pieces try both ways and then keep to the faster. */
static kvm_status move_across(cuda_queue *queue, bool is_upload, CUdeviceptr address, char *host,
                              uint64_t size, kvm_error *error) {
    enum { STAGED, IN_PLACE, LARGE_BYTES = 32 << 20 };
    uint64_t *times = queue->piece_ns[is_upload];
    kvm_status status = KVM_OK;
    for (uint64_t done = 0; !status && done < size; done += LARGE_BYTES) {
        size_t piece = at_most(size - done, LARGE_BYTES);
        uint64_t start = uv_hrtime();
        bool is_in_place =
            piece == LARGE_BYTES && times[IN_PLACE] < times[STAGED] &&
            move_in_place(queue, is_upload, address + done, host + done, piece, &status, error);
        if (!is_in_place)
            status = is_upload ? upload(queue, address + done, host + done, piece, error)
                               : download(queue, host + done, address + done, piece, error);
        if (piece == LARGE_BYTES) times[is_in_place ? IN_PLACE : STAGED] = uv_hrtime() - start;
    }
    return status;
}

static kvm_status copy(cuda_queue *queue, CUdeviceptr to, CUdeviceptr from, uint64_t size, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    return cuda_check(api, api->cuMemcpyDtoDAsync(to, from, size, queue->stream), error,
                      "cuMemcpyDtoDAsync of %" PRIu64 " bytes", size);
}

static bool has_period(const unsigned char *bytes, size_t size, size_t period) {
    return size % period == 0 && memcmp(bytes, bytes + period, size - period) == 0;
}

/* Uploads the first stretch, and doubles it on the device. */
static kvm_status fill_by_copies(cuda_queue *queue, const kvm_command *command, kvm_error *error) {
    char seed[SEED_BYTES];
    CUdeviceptr to = cuda_address(command->to);
    uint64_t filled = at_most(command->size, sizeof seed - sizeof seed % command->pattern_size);
    for (size_t at = 0; at < filled; at += command->pattern_size)
        memcpy(seed + at, command->host, command->pattern_size);
    kvm_status status = upload(queue, to, seed, filled, error);
    for (; !status && filled < command->size; filled *= 2)
        status = copy(queue, to + filled, to, at_most(command->size - filled, filled), error);
    return status;
}

static kvm_status fill(cuda_queue *queue, const kvm_command *command, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    const unsigned char *pattern = command->host;
    CUdeviceptr to = cuda_address(command->to);
    uint64_t size = command->size;
    uint32_t word;
    if (to % sizeof word == 0 && has_period(pattern, command->pattern_size, sizeof word)) {
        memcpy(&word, pattern, sizeof word);
        return cuda_check(api, api->cuMemsetD32Async(to, word, size / sizeof word, queue->stream), error,
                          "cuMemsetD32Async of %" PRIu64 " bytes", size);
    }
    if (!has_period(pattern, command->pattern_size, 1)) return fill_by_copies(queue, command, error);
    return cuda_check(api, api->cuMemsetD8Async(to, pattern[0], size, queue->stream), error,
                      "cuMemsetD8Async of %" PRIu64 " bytes", size);
}

kvm_status cuda_transfer(cuda_queue *queue, const kvm_command *command, kvm_error *error) {
    CUdeviceptr to = cuda_address(command->to), from = cuda_address(command->from);
    switch (command->kind) {
    case KVM_COMMAND_UPLOAD: return move_across(queue, true, to, command->host, command->size, error);
    case KVM_COMMAND_DOWNLOAD: return move_across(queue, false, from, command->host, command->size, error);
    case KVM_COMMAND_COPY: return copy(queue, to, from, command->size, error);
    default: return fill(queue, command, error);
    }
}
