/* Uploads, downloads, copies and fills. */
#include "vm/buffer/buffer.h"

#include "vm/device/device.h"

#include <inttypes.h>
#include <string.h>

enum { BRIEF_BYTES = 16 << 10, PIECE_BYTES = 256 << 10, FILL_STRIDE = 8 << 10 };

vm_task *vm_transfer_new(kvm_vm *vm, const vm_transfer *transfer) {
    vm_task *task = vm_task_new(vm, VM_TRANSFER, 2, 0, NULL);
    if (!task) return NULL;
    task->transfer = *transfer;
    task->most_chunks = transfer->size <= BRIEF_BYTES ? 1 : UINT64_MAX;
    if (transfer->to) vm_task_use(task, transfer->to, true, transfer->size == transfer->to->size);
    if (transfer->from) vm_task_use(task, transfer->from, false, false);
    return task;
}

vm_task *vm_touch_new(kvm_buffer *buffer, bool writes) {
    vm_task *task = vm_task_new(buffer->vm, VM_TOUCH, 1, 0, NULL);
    if (task) vm_task_use(task, buffer, writes, false);
    return task;
}

/* On a device it is a fill of no bytes, in front of which the batch puts the upload. */
vm_task *vm_move_new(kvm_buffer *buffer, kvm_device *device) {
    if (!vm_has_own_memory(device) || !buffer->size) return vm_touch_new(buffer, true);
    vm_task *task = vm_transfer_new(
        buffer->vm, &(vm_transfer){.kind = KVM_COMMAND_FILL, .pattern_size = 1, .to = buffer});
    if (task) task->device = device;
    return task;
}

static uint64_t at_most(uint64_t size, uint64_t limit) {
    return size < limit ? size : limit;
}

vm_transfer vm_part_of_fill(const vm_transfer *whole, const void *element, uint64_t element_size,
                            uint64_t filled) {
    vm_transfer part = {.kind = KVM_COMMAND_FILL, .to = whole->to, .to_offset = whole->to_offset + filled};
    if (filled < element_size) {
        part.size = part.pattern_size = (uint32_t)at_most(element_size - filled, VM_MAX_PATTERN);
        memcpy(part.pattern, (const char *)element + filled, part.size);
        return part;
    }
    part.kind = KVM_COMMAND_COPY;
    part.from = whole->to;
    part.from_offset = whole->to_offset;
    part.size = at_most(whole->size - filled, filled);
    return part;
}

static uint64_t piece_size(const vm_transfer *transfer) {
    return transfer->kind == KVM_COMMAND_FILL ? PIECE_BYTES - PIECE_BYTES % transfer->pattern_size
                                              : PIECE_BYTES;
}

uint64_t vm_transfer_pieces(const vm_transfer *transfer) {
    return transfer->size ? (transfer->size - 1) / piece_size(transfer) + 1 : 1;
}

/* Doubles the pattern until it is a stride that stays in the cache, then repeats that. */
static void fill(char *to, size_t size, const void *pattern, size_t pattern_size) {
    memcpy(to, pattern, pattern_size);
    for (size_t filled = pattern_size, stride = pattern_size; filled < size;) {
        size_t count = size - filled < stride ? size - filled : stride;
        memcpy(to + filled, to, count);
        filled += count;
        if (stride < FILL_STRIDE) stride = filled;
    }
}

void vm_transfer_run(const vm_transfer *transfer, uint64_t first_piece, uint64_t piece_count) {
    uint64_t start = first_piece * piece_size(transfer), size = piece_count * piece_size(transfer);
    if (size > transfer->size - start) size = transfer->size - start;
    if (!size) return;
    char *to = transfer->to ? transfer->to->bytes + transfer->to_offset : transfer->host;
    if (transfer->kind == KVM_COMMAND_FILL) {
        fill(to + start, size, transfer->pattern, transfer->pattern_size);
        return;
    }
    const char *from = transfer->from ? transfer->from->bytes + transfer->from_offset : transfer->host;
    memmove(to + start, from + start, size);
}

kvm_command vm_transfer_command(vm_transfer *transfer, const kvm_device *device) {
    return (kvm_command){.kind = transfer->kind,
                         .to = vm_region(transfer->to, device, transfer->to_offset),
                         .from = vm_region(transfer->from, device, transfer->from_offset),
                         .host = transfer->kind == KVM_COMMAND_FILL ? transfer->pattern : transfer->host,
                         .size = transfer->size,
                         .pattern_size = transfer->pattern_size};
}

static kvm_status check_range(const kvm_buffer *buffer, uint64_t offset, uint64_t size, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(buffer), "buffer", error);
    if (status || (offset <= buffer->size && size <= buffer->size - offset)) return status;
    return bc_fail(error, KVM_ERROR_ARGUMENT,
                   "%" PRIu64 " bytes at offset %" PRIu64 " do not fit a buffer of %" PRIu64 " bytes", size,
                   offset, buffer->size);
}

static kvm_status submit(kvm_vm *vm, const vm_transfer *transfer, kvm_event **event, kvm_error *error) {
    bool borrows = transfer->kind == KVM_COMMAND_UPLOAD || transfer->kind == KVM_COMMAND_DOWNLOAD;
    if (borrows && transfer->size && !transfer->host)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the host memory is NULL");
    vm_task *task = vm_transfer_new(vm, transfer);
    return task ? vm_task_run(task, borrows, event, error) : bc_out_of_memory(error);
}

kvm_status kvm_buffer_upload(kvm_buffer *buffer, uint64_t offset, const void *from, uint64_t size,
                             kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = check_range(buffer, offset, size, error);
    if (status) return status;
    vm_transfer upload = {
        .kind = KVM_COMMAND_UPLOAD, .to = buffer, .to_offset = offset, .host = (void *)from, .size = size};
    return submit(buffer->vm, &upload, event, error);
}

kvm_status kvm_buffer_download(kvm_buffer *buffer, uint64_t offset, void *to, uint64_t size,
                               kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = check_range(buffer, offset, size, error);
    if (status) return status;
    vm_transfer download = {
        .kind = KVM_COMMAND_DOWNLOAD, .from = buffer, .from_offset = offset, .host = to, .size = size};
    return submit(buffer->vm, &download, event, error);
}

kvm_status kvm_buffer_copy(kvm_buffer *to, uint64_t to_offset, kvm_buffer *from, uint64_t from_offset,
                           uint64_t size, kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = check_range(to, to_offset, size, error);
    if (!status) status = check_range(from, from_offset, size, error);
    if (status) return status;
    if (to->vm != from->vm) return bc_fail(error, KVM_ERROR_ARGUMENT, "the buffers belong to different VMs");
    if (to == from && vm_ranges_overlap(to_offset, size, from_offset, size))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the two ranges of a copy overlap");
    vm_transfer copy = {.kind = KVM_COMMAND_COPY,
                        .to = to,
                        .to_offset = to_offset,
                        .from = from,
                        .from_offset = from_offset,
                        .size = size};
    return submit(to->vm, &copy, event, error);
}

kvm_status kvm_buffer_fill(kvm_buffer *buffer, uint64_t offset, uint64_t size, const void *pattern,
                           size_t pattern_size, kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = check_range(buffer, offset, size, error);
    if (status) return status;
    if (!pattern) return bc_fail(error, KVM_ERROR_ARGUMENT, "the pattern is NULL");
    if (!pattern_size || pattern_size > VM_MAX_PATTERN)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "a pattern has 1 to %d bytes, not %zu", VM_MAX_PATTERN,
                       pattern_size);
    if (size % pattern_size)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "%" PRIu64 " bytes are no multiple of a pattern of %zu",
                       size, pattern_size);
    vm_transfer transfer = {.kind = KVM_COMMAND_FILL,
                            .to = buffer,
                            .to_offset = offset,
                            .size = size,
                            .pattern_size = (uint32_t)pattern_size};
    memcpy(transfer.pattern, pattern, pattern_size);
    return submit(buffer->vm, &transfer, event, error);
}
