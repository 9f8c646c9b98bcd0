/* Taking snapshots, and deciding which to keep without knowing how long the run will be.
 *
 * The tape takes every snapshot that a gradient may read. Once those outgrow `ample_bytes`, it keeps only the
 * checkpoints of the segments that have ended. A gradient then needs room for all checkpoints, and for the
 * snapshots of one segment. Whenever the first outweigh the second by far, segments are joined in pairs,
 * which drops every other checkpoint. So both grow as the square root of the run's length.
 *
 *     C...C...C...C...C...C..     ->     C.......C.......C...C..
 *
 * The last segment keeps all its snapshots. So whatever a gradient recomputes can be compared with a later
 * checkpoint. */
#include "vm/buffer/buffer.h"
#include "vm/sched/steps.h"
#include "vm/sched/wait.h"
#include "vm/tape/tape.h"

#include <xxhash.h>

static vm_tape_use *last_use(const kvm_tape *tape) {
    return &tape->uses.at[tape->uses.count - 1];
}

static vm_segment *last_segment(const kvm_tape *tape) {
    return &tape->segments.at[tape->segments.count - 1];
}

static void drop(kvm_tape *tape, vm_tape_use *use) {
    vm_snapshot *snapshot = use->snapshot;
    use->snapshot = NULL;
    if (!snapshot || --snapshot->references || !snapshot->buffer) return;
    tape->held_bytes -= snapshot->buffer->size;
    vm_spares_give(&tape->spares, snapshot->buffer);
}

void vm_drop_snapshots(kvm_tape *tape) {
    BC_EACH (vm_tape_use, use, tape->uses) drop(tape, use);
    vm_spares_clear(&tape->spares);
}

/* Keeps the checkpoint, the uploads, and whatever costs nothing because an earlier use keeps it. */
static void thin(kvm_tape *tape, uint32_t index) {
    const vm_segment *segment = &tape->segments.at[index];
    uint32_t end = vm_first_use(tape, vm_segment_end(tape, index));
    for (uint32_t u = vm_first_use(tape, segment->first_entry); u < end; u++) {
        vm_tape_use *use = &tape->uses.at[u];
        if (!use->snapshot || use->replaces || vm_is_in_checkpoint(use, segment)) continue;
        if (use->previous == BC_NONE || tape->uses.at[use->previous].snapshot != use->snapshot)
            drop(tape, use);
    }
}

static void thin_all(kvm_tape *tape) {
    for (uint32_t s = 0; s < tape->segments.count; s++) thin(tape, s);
}

static void double_segments(kvm_tape *tape) {
    tape->segment_bytes *= 2;
    vm_segment *into = tape->segments.at;
    for (const vm_segment *next = into + 1; next <= last_segment(tape); next++) {
        if (into->bytes < tape->segment_bytes)
            into->bytes += next->bytes;
        else
            *++into = *next;
    }
    tape->segments.count = (uint32_t)(into - tape->segments.at) + 1;
    thin_all(tape);
}

static void end_segment(kvm_tape *tape) {
    if (tape->keeps_all && tape->held_bytes <= tape->ample_bytes) return;
    if (tape->keeps_all)
        thin_all(tape);
    else
        thin(tape, tape->segments.count - 1);
    tape->keeps_all = false;
    while (tape->held_bytes > 2 * tape->segment_bytes) double_segments(tape);
}

void vm_end_segment_if_full(kvm_tape *tape) {
    if (tape->segments.count && last_segment(tape)->bytes < tape->segment_bytes) return;
    if (tape->segments.count) end_segment(tape);
    BC_PUSH(tape->arena, tape->segments, (vm_segment){.first_entry = tape->entries.count});
}

static _Noreturn void fail(kvm_tape *tape, kvm_status status) {
    if (status == KVM_ERROR_MEMORY) {
        kvm_error cause = tape->error;
        bc_fail(&tape->error, status, "the tape had no room for its checkpoints: %s", cause.message);
        bc_hint(&tape->error, "record fewer steps, use smaller arrays, or raise the memory limit");
    }
    bc_throw(tape->arena, status);
}

static void await_submissions(kvm_vm *vm) {
    for (vm_task *last;
         (last = VM_ITEM(vm->unfinished.last, vm_task, in_sequence)) && last->state != VM_ENDED;) {
        last->references++;
        vm_await_task(last, VM_ENDED, KVM_FOREVER);
        vm_task_release(last);
    }
}

static void await_queued_work(const vm_recorder *r) {
    kvm_vm *vm = r->tape->vm;
    vm_lock(vm);
    if (r->call)
        vm_call_await_steps(r->call);
    else
        await_submissions(vm);
    vm_unlock(vm);
}

static kvm_buffer *take_spare(vm_recorder *r, kvm_device *device, uint64_t size) {
    kvm_tape *tape = r->tape;
    kvm_buffer *buffer;
    if (vm_spares_take(&tape->spares, device, size, &buffer, NULL)) {
        await_queued_work(r); /* which may hold buffers that have been freed */
        kvm_status status = vm_spares_take(&tape->spares, device, size, &buffer, &tape->error);
        if (status) fail(tape, status);
    }
    return buffer;
}

/* Of zeros, until it is given a buffer. */
static vm_snapshot *new_snapshot(kvm_tape *tape, vm_tape_use *use) {
    use->snapshot = BC_NEW(tape->arena, vm_snapshot, 1);
    use->snapshot->references = 1;
    return use->snapshot;
}

static void hold(kvm_tape *tape, vm_snapshot *snapshot, kvm_buffer *buffer) {
    snapshot->buffer = buffer;
    tape->held_bytes += buffer->size;
}

static void submit(vm_recorder *r, const vm_transfer *transfer) {
    kvm_tape *tape = r->tape;
    vm_task *task = vm_transfer_new(tape->vm, transfer);
    if (!task) bc_throw(tape->arena, KVM_ERROR_MEMORY);
    if (r->call) {
        vm_step_submit(r->call, task, r->loc);
        return;
    }
    task->skips_wait = true;
    kvm_status status =
        vm_task_run_unrecorded(task, transfer->kind == KVM_COMMAND_UPLOAD, NULL, &tape->error);
    if (status) fail(tape, status);
}

static const vm_snapshot *new_snapshot_of(vm_recorder *r, vm_tape_use *use, const kvm_buffer *buffer) {
    vm_lock(buffer->vm);
    bool is_zeros = buffer->all_zeros && !buffer->order.uses.first && !buffer->order.mark;
    kvm_device *device = buffer->last_writer;
    vm_unlock(buffer->vm);
    vm_snapshot *snapshot = new_snapshot(r->tape, use);
    if (!is_zeros && use->size) hold(r->tape, snapshot, take_spare(r, device, use->size));
    return snapshot;
}

static void share(vm_tape_use *use, vm_snapshot *snapshot) {
    use->snapshot = snapshot;
    snapshot->references++;
}

/* A program may well bring the same constants at every step, each time in a new buffer. */
static bool shares_contents(kvm_tape *tape, vm_tape_use *use, const void *bytes) {
    XXH128_hash_t hash = XXH3_128bits(bytes, use->size);
    const uint64_t key[] = {hash.low64, hash.high64, use->size};
    uint32_t *saver = bc_map_slot(tape->arena, &tape->contents, key, sizeof key);
    vm_snapshot *snapshot = *saver ? tape->uses.at[*saver - 1].snapshot : NULL;
    if (snapshot)
        share(use, snapshot);
    else
        *saver = tape->uses.count;
    return snapshot;
}

/* Whether these are borrowed bytes that no work on the tape has written, and no other work is writing. */
static bool can_be_hashed(const vm_recorder *r, const vm_tape_use *use, kvm_buffer *buffer) {
    if (!use->size || buffer->owned_bytes || use->last_write != BC_NONE) return false;
    vm_lock(buffer->vm);
    const vm_order *order = r->call ? vm_call_order(r->call, buffer) : &buffer->order;
    bool is_settled = buffer->on_host && !order->uses.first && !order->mark;
    vm_unlock(buffer->vm);
    return is_settled;
}

void vm_save_use(vm_recorder *r, kvm_buffer *buffer, bool is_wanted) {
    kvm_tape *tape = r->tape;
    vm_tape_use *use = last_use(tape);
    const vm_tape_use *previous = use->previous == BC_NONE ? NULL : &tape->uses.at[use->previous];
    if (previous && previous->snapshot && vm_sees_the_same(use, previous)) {
        share(use, previous->snapshot);
        return;
    }
    if (!is_wanted && !vm_is_in_checkpoint(use, last_segment(tape))) return;
    if (can_be_hashed(r, use, buffer) && shares_contents(tape, use, buffer->bytes + use->offset)) return;
    const vm_snapshot *snapshot = new_snapshot_of(r, use, buffer);
    if (!snapshot->buffer) return;
    if (is_wanted) last_segment(tape)->bytes += use->size;
    submit(r, &(vm_transfer){.kind = KVM_COMMAND_COPY,
                             .to = snapshot->buffer,
                             .from = buffer,
                             .from_offset = use->offset,
                             .size = use->size});
}

void vm_save_zeros(vm_recorder *r) {
    new_snapshot(r->tape, last_use(r->tape));
}

void vm_save_upload(vm_recorder *r, const void *bytes) {
    vm_tape_use *use = last_use(r->tape);
    if (shares_contents(r->tape, use, bytes)) return;
    vm_snapshot *snapshot = new_snapshot(r->tape, use);
    kvm_buffer *to;
    /* The bytes are borrowed, so this upload waits. With a spare it would wait for that one's queued work. */
    if (vm_buffer_create_on(r->tape->vm, NULL, use->size, &to, NULL)) to = take_spare(r, NULL, use->size);
    hold(r->tape, snapshot, to);
    submit(r, &(vm_transfer){.kind = KVM_COMMAND_UPLOAD, .to = to, .host = (void *)bytes, .size = use->size});
}
