/* A sweep's buffers, and the work that it queues. It keeps an event for each task, so that it can stop at the
 * first error, cancel only its own work, and leave no error behind for the next sync. */
#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/launch.h"
#include "vm/output/lines.h"
#include "vm/tape/sweep.h"
#include "vm/values.h"

enum { ASK_NS = 20000000, MOST_ADDED = 1 << 24 };

static const char adders_source[] = "kernel add_f32(to: inout f32[], from: in f32[])\n"
                                    "    to[gid.x] = to[gid.x] + from[gid.x]\n"
                                    "end\n"
                                    "kernel add_f64(to: inout f64[], from: in f64[])\n"
                                    "    to[gid.x] = to[gid.x] + from[gid.x]\n"
                                    "end\n";

static void check_stop(vm_sweep *s) {
    if (!s->options.should_stop || uv_hrtime() - s->asked_ns < ASK_NS) return;
    if (s->options.should_stop(s->options.user))
        vm_check(s, bc_fail(&s->error, KVM_ERROR_CANCELLED, "the gradient was cancelled"));
    s->asked_ns = uv_hrtime();
}

static kvm_event **slot_of(vm_sweep *s, uint64_t number) {
    return &s->in_flight[number % VM_MOST_IN_FLIGHT];
}

static kvm_status wait_for(vm_sweep *s, kvm_event *event) {
    for (;;) {
        kvm_status status = kvm_event_wait(event, s->options.should_stop ? ASK_NS : KVM_FOREVER, &s->error);
        if (status != KVM_PENDING) return status;
        check_stop(s);
    }
}

static void await_until(vm_sweep *s, uint64_t end) {
    /* Waiting for the last one first saves a wake-up for each of the others. */
    if (s->ended < end) (void)wait_for(s, *slot_of(s, end - 1));
    for (; s->ended < end; s->ended++) {
        vm_check(s, wait_for(s, *slot_of(s, s->ended)));
        kvm_event_release(*slot_of(s, s->ended));
    }
}

void vm_await_work(vm_sweep *s) {
    await_until(s, s->submitted);
}

void vm_abandon_work(vm_sweep *s) {
    for (uint64_t i = s->submitted; i-- > s->ended;) kvm_event_cancel(*slot_of(s, i));
    for (; s->ended < s->submitted; s->ended++) {
        (void)kvm_event_wait(*slot_of(s, s->ended), KVM_FOREVER, NULL);
        kvm_event_release(*slot_of(s, s->ended));
    }
}

/* Comes before a task is made, since it may throw. */
static void make_room(vm_sweep *s) {
    check_stop(s);
    if (s->submitted - s->ended == VM_MOST_IN_FLIGHT) await_until(s, s->ended + VM_MOST_IN_FLIGHT / 2);
    while (kvm_vm_wait_for_room(s->vm, UINT64_MAX, ASK_NS, NULL) == KVM_PENDING) check_stop(s);
}

static void submit(vm_sweep *s, vm_task *task) {
    if (!task) bc_throw(s->arena, KVM_ERROR_MEMORY);
    vm_check(s, vm_task_run_unrecorded(task, false, slot_of(s, s->submitted), &s->error));
    s->submitted++;
}

static void transfer(vm_sweep *s, const vm_transfer *transfer) {
    if (!transfer->size) return;
    make_room(s);
    submit(s, vm_transfer_new(s->vm, transfer));
}

void vm_take_buffer(vm_sweep *s, kvm_buffer **slot, uint64_t size) {
    kvm_buffer *buffer;
    if (vm_spares_take(&s->spares, s->device, size, &buffer, NULL)) {
        vm_await_work(s); /* which may hold buffers that have been freed */
        vm_check(s, vm_spares_take(&s->spares, s->device, size, &buffer, &s->error));
    }
    *slot = buffer;
}

void vm_give_buffer(vm_sweep *s, kvm_buffer **slot) {
    vm_spares_give(&s->spares, *slot);
    *slot = NULL;
}

kvm_buffer *vm_take_temporary(vm_sweep *s, uint64_t size) {
    BC_PUSH(s->arena, s->temporaries, NULL);
    kvm_buffer **slot = &s->temporaries.at[s->temporaries.count - 1];
    vm_take_buffer(s, slot, size);
    return *slot;
}

void vm_drop_temporaries(vm_sweep *s) {
    while (s->temporaries.count) vm_give_buffer(s, &s->temporaries.at[--s->temporaries.count]);
}

kvm_buffer *vm_zeros(vm_sweep *s, uint64_t size) {
    if (s->zeros && s->zeros->size >= size) return s->zeros;
    BC_PUSH(s->arena, s->temporaries, s->zeros); /* the entry at hand may still name it */
    s->zeros = NULL;
    vm_take_buffer(s, &s->zeros, size);
    vm_sweep_fill(s, (vm_bytes){s->zeros, 0, size}, NULL, 0);
    return s->zeros;
}

static vm_transfer fill_of(vm_bytes to, const void *pattern, uint32_t pattern_size) {
    vm_transfer fill = {.kind = KVM_COMMAND_FILL, .to = to.buffer, .to_offset = to.offset, .size = to.size};
    fill.pattern_size = pattern ? pattern_size : to.size % sizeof(uint32_t) ? 1 : sizeof(uint32_t);
    if (pattern) memcpy(fill.pattern, pattern, pattern_size);
    return fill;
}

void vm_sweep_fill(vm_sweep *s, vm_bytes to, const void *pattern, uint32_t pattern_size) {
    bool is_long = pattern_size > VM_MAX_PATTERN;
    vm_transfer whole = fill_of(to, is_long ? NULL : pattern, pattern_size), part = whole;
    for (uint64_t filled = 0; filled < to.size; filled += part.size) {
        if (is_long) part = vm_part_of_fill(&whole, pattern, pattern_size, filled);
        transfer(s, &part);
    }
}

void vm_sweep_copy(vm_sweep *s, vm_bytes to, kvm_buffer *from, uint64_t from_offset) {
    vm_transfer work = fill_of(to, NULL, 0);
    if (from) {
        work.kind = KVM_COMMAND_COPY;
        work.from = from;
        work.from_offset = from_offset;
    }
    transfer(s, &work);
}

static void mute(vm_task *task) {
    vm_lines_free(task->launch.lines);
    task->launch.lines = NULL;
    for (uint32_t i = 0; i < task->stage_count; i++) task->stages[i].lines = NULL;
    task->may_print = false;
}

static void launch_on(vm_sweep *s, kvm_device *device, const kvm_function *kernel, const uint32_t threads[3],
                      const kvm_value *args, const vm_tape_launch *origin) {
    make_room(s);
    vm_task *task;
    kvm_grid grid = kvm_threads(threads[0], threads[1], threads[2]);
    kvm_status status =
        vm_launch_new(kernel, device, grid, args, kernel->code->params.count, &task, &s->error);
    if (status && origin) vm_fail_at_launch(s, origin, status);
    vm_check(s, status);
    mute(task);
    if (origin && origin->file) {
        task->caller_file = origin->file;
        task->caller_line = origin->loc.line;
    }
    submit(s, task);
}

void vm_sweep_launch(vm_sweep *s, const kvm_function *kernel, const uint32_t threads[3],
                     const kvm_value *args, const vm_tape_launch *origin) {
    kvm_device *device = origin->device;
    kvm_run_options checked = {.size = sizeof checked, .checks = s->options.checks};
    if (checked.checks) vm_check(s, vm_device_choose(kernel->module, &checked, &device, &s->error));
    launch_on(s, device, kernel, threads, args, origin);
}

void vm_sweep_add(vm_sweep *s, kvm_scalar scalar, vm_bytes to, kvm_buffer *from, uint64_t from_offset) {
    if (!s->adders) vm_check(s, kvm_module_from_source(s->vm, adders_source, NULL, &s->adders, &s->error));
    const kvm_function *add = kvm_module_find(s->adders, scalar == KVM_F32 ? "add_f32" : "add_f64");
    kvm_device *device = s->device;
    if (!device || vm_device_check(&device->info, add, NULL))
        vm_check(s, kvm_device_find(s->vm, "cpu", NULL, &device, &s->error));
    uint64_t size = bc_scalar_size(scalar), count = to.size / size;
    for (uint64_t done = 0; done < count; done += MOST_ADDED) {
        uint32_t length = count - done < MOST_ADDED ? (uint32_t)(count - done) : MOST_ADDED;
        kvm_value args[] = {kvm_array(to.buffer, scalar, length), kvm_array(from, scalar, length)};
        args[0].as.array.offset = to.offset + done * size;
        args[1].as.array.offset = from_offset + done * size;
        launch_on(s, device, add, (uint32_t[]){length, 1, 1}, args, NULL);
    }
}

void vm_read_bytes(vm_sweep *s, vm_bytes from, void *to) {
    transfer(s, &(vm_transfer){.kind = KVM_COMMAND_DOWNLOAD,
                               .from = from.buffer,
                               .from_offset = from.offset,
                               .host = to,
                               .size = from.size});
    vm_await_work(s);
}

char *vm_bring_to_host(vm_sweep *s, kvm_buffer *buffer) {
    make_room(s);
    submit(s, vm_touch_new(buffer, true));
    vm_await_work(s);
    return buffer->bytes;
}

kvm_value vm_recorded_argument(const vm_tape_launch *launch, uint32_t param) {
    kvm_value value = {.type = launch->kernel->code->params.at[param].type, .as.array = {0}};
    if (!value.type.rank) return vm_value_from_bits(value.type, launch->args[param].bits);
    memcpy(value.as.array.shape, launch->args[param].shape, sizeof value.as.array.shape);
    return value;
}
