/* Handing a device many tasks at once.
 *
 * A batch takes a task before its turn if all that it waits for is in the same batch, so a chain of launches
 * costs one round trip. Commands that bring a buffer to the device go in front of the first task that needs
 * it. Nothing is recorded as done until `execute` has returned; what follows a failed command goes back to
 * the backlog, where it meets the marks like any other task. */
#include "vm/sched/batch.h"

#include "vm/buffer/scratch.h"
#include "vm/output/timeline.h"
#include "vm/sched/queue.h"

#include <string.h>

enum { MAX_COMMANDS = 512, MAX_PASSED_OVER = 256 };

typedef struct entry {
    kvm_command command;
    vm_task *task;
    kvm_buffer *staged; /* NULL for the task's own command; else the buffer that this brings to the device */
    uint32_t stage;     /* of a launch that has several */
} entry;

typedef struct batch {
    kvm_device *device;
    uint64_t number;
    size_t count;
    entry entries[MAX_COMMANDS];
    kvm_command *commands[MAX_COMMANDS];
    kvm_buffer *scratch; /* its launches use it in turn */
    unsigned char zeros[4];
    kvm_error error;
} batch;

size_t vm_batch_size(void) {
    return sizeof(batch);
}

static bool follows_batch(const batch *b, const vm_use *use) {
    const vm_use *previous = VM_ITEM(use->link.previous, vm_use, link);
    return !previous || previous->batch == b->number;
}

static bool can_use(const batch *b, const vm_use *use) {
    if (!use->granted && !follows_batch(b, use)) return false;
    if (use->granted && use->order->mark && !use->replaces) return false;
    const vm_replica *replica = vm_find_replica(use->buffer, b->device);
    if (replica && replica->batch) return replica->batch == b->number;
    return use->replaces || vm_is_within_reach(use->buffer, b->device);
}

static bool can_take(const batch *b, const vm_task *task) {
    if (task->state > VM_READY || task->fetching || vm_task_is_stopped(task)) return false;
    if (task->state == VM_BLOCKED && !task->blockers) return false; /* it is in the due list */
    VM_EACH_USE (use, task)
        if (!can_use(b, use)) return false;
    return true;
}

static bool add_replicas(const batch *b, vm_task *task) {
    VM_EACH_USE (use, task)
        if (!vm_add_replica(use->buffer, b->device)) return false;
    return true;
}

static void add(batch *b, vm_task *task, kvm_buffer *staged) {
    b->entries[b->count++] = (entry){.task = task, .staged = staged};
}

static void take(batch *b, vm_task *task) {
    task->state = VM_RUNNING;
    VM_EACH_USE (use, task) {
        if (follows_batch(b, use)) use->batch = b->number;
        vm_replica *replica = vm_find_replica(use->buffer, b->device);
        if (!replica || replica->current || replica->batch || !use->buffer->size) continue;
        replica->batch = b->number;
        if (!use->replaces) add(b, task, use->buffer);
    }
    add(b, task, NULL);
    for (uint32_t stage = 1; stage < task->stage_count; stage++)
        b->entries[b->count++] = (entry){.task = task, .stage = stage};
}

/* A task ends only when its batch does, so a batch stops at one that something else is waiting for. */
static bool is_watched(const vm_task *task) {
    if (task->has_handle) return true;
    VM_EACH_USE (use, task) {
        const vm_use *next = VM_ITEM(use->link.next, vm_use, link);
        if (next && !next->granted && next->task->device != task->device) return true;
    }
    return false;
}

static void gather(batch *b) {
    size_t passed_over = 0;
    for (vm_link *link = b->device->backlog.first; link; link = link->next) {
        vm_task *task = VM_ITEM(link, vm_task, in_device);
        if (b->count + task->use_count + task->stage_count + 1 > MAX_COMMANDS) return;
        if (!can_take(b, task)) {
            if (b->count && ++passed_over > MAX_PASSED_OVER) return;
        } else if (add_replicas(b, task)) {
            take(b, task);
            if (is_watched(task)) return;
        } else if (task->state == VM_READY) {
            vm_task_fail(task, KVM_ERROR_MEMORY, &task->vm->no_memory->error);
            vm_task_unqueue(task);
        }
    }
}

static void write_staging(batch *b, entry *e) {
    const kvm_buffer *buffer = e->staged;
    e->command = (kvm_command){.kind = KVM_COMMAND_UPLOAD,
                               .to = vm_region(buffer, b->device, 0),
                               .host = buffer->bytes,
                               .size = buffer->size};
    if (!buffer->all_zeros) return;
    e->command.kind = KVM_COMMAND_FILL;
    e->command.host = b->zeros;
    e->command.pattern_size = buffer->size % sizeof b->zeros ? 1 : sizeof b->zeros;
}

static void write_command(batch *b, entry *e) {
    vm_task *task = e->task;
    if (e->staged) {
        write_staging(b, e);
    } else if (task->kind == VM_LAUNCH) {
        vm_launch *launch = vm_task_stage(task, e->stage);
        vm_bind_arrays(launch, b->scratch);
        e->command = (kvm_command){.kind = KVM_COMMAND_LAUNCH, .job = &launch->job};
    } else {
        e->command = vm_transfer_command(&task->transfer, b->device);
    }
    e->command.stop = &task->stop;
    e->command.timed = vm_timeline_runs(task->vm);
}

/* Writes the commands, as far as the device has memory for them. */
static kvm_status write_commands(batch *b, uint32_t queue, size_t *written) {
    for (*written = 0; *written < b->count; ++*written) {
        entry *e = &b->entries[*written];
        VM_EACH_USE (use, e->task) {
            kvm_status status = vm_allocate_replica(use->buffer, b->device, &b->error);
            if (status) return status;
        }
        uint64_t size = e->task->scratch_size;
        kvm_status status =
            size && !b->scratch ? vm_scratch_take(b->device, queue, size, &b->scratch, &b->error) : KVM_OK;
        if (status || (size && size > b->scratch->size)) return status;
        write_command(b, e);
        b->commands[*written] = &e->command;
    }
    return KVM_OK;
}

static void record_spans(batch *b, size_t count, uint64_t start_ns) {
    uint64_t end_ns = vm_timeline_now(b->device->vm), share = count ? (end_ns - start_ns) / count : 0;
    for (entry *e = b->entries; e < b->entries + count; e++) {
        uint64_t until_ns = start_ns + (e->command.duration_ns ? e->command.duration_ns : share);
        if (e->staged) {
            vm_timeline_add_move(b->device, &e->command, start_ns, until_ns);
        } else {
            if (!e->stage) e->task->start_ns = start_ns;
            if (e + 1 == b->entries + count || !e[1].stage) vm_timeline_add_task(e->task, until_ns);
        }
        start_ns = until_ns;
    }
}

static void end_task(vm_task *task, bool has_run) {
    /* A cancelled command may return as if it had succeeded, and so let those run that depend on it. */
    if (vm_task_inherit_mark(task)) task->state = VM_READY;
    if (has_run) vm_note_writes(task);
    vm_queue_remove(task);
    vm_task_finish(task);
}

static void put_back(vm_task *task) {
    task->state = VM_BLOCKED;
    task->blockers++;
    vm_task_unblock(task);
}

static void release_claims(const batch *b) {
    for (const entry *e = b->entries; e < b->entries + b->count; e++) {
        VM_EACH_USE (use, e->task) {
            vm_replica *replica = vm_find_replica(use->buffer, b->device);
            if (replica && replica->batch == b->number) replica->batch = 0;
        }
    }
}

/* All that waits for a lost device fails with the one error that command `first` has met. */
static void spread_loss(const batch *b, size_t first) {
    vm_failure *loss = b->entries[first].task->failure;
    if (!loss) return;
    for (size_t i = first; i < b->count; i++) vm_task_share_failure(b->entries[i].task, loss);
    for (vm_link *link = b->device->backlog.first; link; link = link->next) {
        vm_task *task = VM_ITEM(link, vm_task, in_device);
        if (task->state <= VM_READY) vm_task_share_failure(task, loss);
        if (task->state == VM_READY) vm_task_unqueue(task);
    }
}

/* A host function fails as its first cancelled step does. That step may have finished on the device long ago,
 * so it takes the error of the one that the cancel has interrupted. */
static void name_interrupted(const batch *b, size_t interrupted) {
    const vm_task *running = b->entries[interrupted].task;
    if (!running->cancelled || running->failure || !running->parent) return;
    vm_failure *failure = vm_failure_cancelled(running);
    for (const entry *e = b->entries; e <= b->entries + interrupted; e++)
        if (e->task->parent == running->parent && e->task->cancelled && !e->task->failure)
            vm_failure_replace(running->vm, &e->task->failure, failure);
    vm_failure_release(running->vm, failure);
}

/* The first `done` commands have succeeded, and the next has failed if `status` says so. */
static void conclude(batch *b, size_t done, kvm_status status, bool was_started) {
    release_claims(b);
    vm_scratch_put_back(b->scratch, !status || !was_started);
    const vm_task *failed = status ? b->entries[done].task : NULL;
    if (status) vm_task_fail(b->entries[done].task, status, &b->error);
    if (status) name_interrupted(b, done);
    if (status && vm_is_lost(b->device)) spread_loss(b, done);
    for (size_t i = 0; i < done; i++)
        if (b->entries[i].staged) vm_find_replica(b->entries[i].staged, b->device)->current = true;
    for (size_t i = 0; i < b->count; i++) {
        const entry *e = &b->entries[i];
        if (e->staged || e->stage) continue;
        if (i < done || e->task == failed)
            end_task(e->task, was_started && i <= done);
        else
            put_back(e->task);
    }
}

static void execute(batch *b, uint32_t queue, size_t count) {
    kvm_vm *vm = b->device->vm;
    uint64_t start_ns = vm_timeline_now(vm);
    size_t done = 0;
    vm_unlock(vm);
    kvm_status status = vm_device_execute(b->device, queue, b->commands, count, &done, &b->error);
    vm_lock(vm);
    if (start_ns && vm_timeline_runs(vm)) record_spans(b, status ? done + 1 : done, start_ns);
    conclude(b, done, status, true);
}

bool vm_batch_run(kvm_device *device, uint32_t queue) {
    kvm_vm *vm = device->vm;
    batch *b = (batch *)device->batches + queue;
    b->device = device;
    b->number = ++vm->last_batch;
    b->count = 0;
    b->scratch = NULL;
    gather(b);
    if (!b->count) return vm->due.first != NULL;

    if (vm_is_lost(device)) {
        b->error = device->loss;
        conclude(b, 0, KVM_ERROR_DEVICE, false);
        return true;
    }
    memset(&b->error, 0, sizeof b->error);
    size_t written;
    kvm_status status = write_commands(b, queue, &written);
    /* Memory that is short now may be there once the commands before have run and freed their buffers. */
    if (written)
        execute(b, queue, written);
    else
        conclude(b, 0, status, false);
    return true;
}
