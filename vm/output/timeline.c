/* Recording spans, and delivering them one at a time. */
#include "vm/output/timeline.h"

#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/module/module.h"
#include "vm/sched/wait.h"

#include <string.h>

typedef struct record {
    vm_link link;
    kvm_span span;
    char texts[];
} record;

/* Work moves between threads, so a track is no thread: it is the first of its kind that is free. */
static uint32_t choose_track(vm_timeline *timeline, const kvm_span *span) {
    uint64_t *ends = timeline->track_ends[span->kind];
    uint32_t row = 0;
    while (row < VM_TRACKS_PER_KIND && ends[row] > span->start_ns) row++;
    if (row < VM_TRACKS_PER_KIND)
        ends[row] = span->start_ns + span->duration_ns;
    else
        row += timeline->extra_tracks++;
    return row * VM_SPAN_KINDS + span->kind;
}

/* A span for which there is no memory is left out: the work itself is none the worse. */
static void add(kvm_vm *vm, kvm_span span) {
    if (!vm_timeline_runs(vm) || !span.start_ns || vm->silenced) return;
    size_t name_size = strlen(span.name) + 1, device_size = strlen(span.device) + 1;
    record *r = vm_alloc(&vm->options.allocator, sizeof *r + name_size + device_size);
    if (!r) return;
    span.name = memcpy(r->texts, span.name, name_size);
    span.device = memcpy(r->texts + name_size, span.device, device_size);
    span.track = choose_track(&vm->timeline, &span);
    r->span = span;
    vm_list_append(&vm->timeline.waiting, &r->link);
    vm->timeline.recorded++;
}

void vm_timeline_translated(const kvm_services *services, const char *device, const kvm_kernel_source *source,
                            uint64_t duration_ns, bool cache_hit) {
    kvm_vm *vm = vm_driver_of(services)->vm;
    uint64_t now = vm_timeline_now(vm);
    if (!now) return;
    if (duration_ns >= now) duration_ns = now - 1;
    const bc_module *module = source->internal;
    vm_lock(vm);
    add(vm, (kvm_span){.kind = KVM_SPAN_TRANSLATE,
                       .name = module && module->made_from ? module->made_from : source->name,
                       .device = device ? device : "",
                       .start_ns = now - duration_ns,
                       .duration_ns = duration_ns,
                       .cache_hit = cache_hit});
    vm_unlock(vm);
}

static uint64_t thread_count(const kvm_job *job) {
    uint64_t count = (uint64_t)job->threads[0] * job->threads[1];
    return __builtin_mul_overflow(count, job->threads[2], &count) ? UINT64_MAX : count;
}

static void describe_transfer(kvm_span *span, kvm_command_kind kind, uint64_t size) {
    static const char *const names[] = {[KVM_COMMAND_UPLOAD] = "upload",
                                        [KVM_COMMAND_DOWNLOAD] = "download",
                                        [KVM_COMMAND_COPY] = "copy",
                                        [KVM_COMMAND_FILL] = "fill"};
    span->kind = kind == KVM_COMMAND_FILL ? KVM_SPAN_FILL : KVM_SPAN_COPY;
    span->name = names[kind];
    span->amount = size;
}

void vm_timeline_add_task(const vm_task *task, uint64_t end_ns) {
    if (!vm_timeline_runs(task->vm) || vm_is_device_move(task)) return;
    kvm_span span = {.device = task->device ? task->device->info.name : "",
                     .start_ns = task->start_ns,
                     .duration_ns = end_ns - task->start_ns,
                     .submission = task->id};
    if (task->kind == VM_TRANSFER) {
        describe_transfer(&span, task->transfer.kind, task->transfer.size);
    } else {
        span.kind = task->kind == VM_LAUNCH ? KVM_SPAN_LAUNCH : KVM_SPAN_HOST;
        span.name = task->function->code->name;
        span.amount = task->kind == VM_LAUNCH ? thread_count(&task->launch.job) : 0;
    }
    add(task->vm, span);
}

void vm_timeline_add_move(const kvm_device *device, const kvm_command *command, uint64_t start_ns,
                          uint64_t end_ns) {
    kvm_span span = {.device = device->info.name, .start_ns = start_ns, .duration_ns = end_ns - start_ns};
    describe_transfer(&span, command->kind, command->size);
    add(device->vm, span);
}

void vm_timeline_add_wait(kvm_vm *vm, const char *name, uint64_t submission, uint64_t start_ns) {
    add(vm, (kvm_span){.kind = KVM_SPAN_WAIT,
                       .name = name,
                       .device = "",
                       .start_ns = start_ns,
                       .duration_ns = vm_timeline_now(vm) - start_ns,
                       .submission = submission});
}

bool vm_timeline_deliver(kvm_vm *vm) {
    vm_timeline *timeline = &vm->timeline;
    if (timeline->delivering || !timeline->waiting.first) return false;
    record *r = VM_ITEM(vm_list_pop(&timeline->waiting), record, link);
    timeline->delivering = true;
    vm_callback callback;
    vm_callback_begin(vm, &callback);
    vm->options.on_span(vm->options.user, &r->span);
    vm_free(&vm->options.allocator, r);
    vm_callback_end(vm, &callback);
    timeline->delivering = false;
    timeline->delivered++;
    if (timeline->flushers) vm_announce(vm);
    return true;
}

static bool has_delivered(const kvm_vm *vm, const void *count) {
    return vm->timeline.delivered >= *(const uint64_t *)count;
}

void vm_timeline_flush(kvm_vm *vm) {
    uint64_t count = vm->timeline.recorded;
    if (has_delivered(vm, &count)) return;
    vm->timeline.flushers++;
    vm_await(vm, &(vm_wait){.is_over = has_delivered, .context = &count, .deadline_ns = KVM_FOREVER});
    vm->timeline.flushers--;
}

void kvm_vm_pause_timeline(kvm_vm *vm, bool is_paused) {
    if (vm_check_handle(vm, "VM", NULL)) return;
    vm_enter(vm);
    atomic_store_explicit(&vm->timeline.is_paused, is_paused, memory_order_relaxed);
    if (is_paused && !vm_in_callback(vm)) vm_timeline_flush(vm);
    vm_leave(vm);
}

void vm_timeline_free(kvm_vm *vm) {
    for (vm_link *link; (link = vm_list_pop(&vm->timeline.waiting));)
        vm_free(&vm->options.allocator, VM_ITEM(link, record, link));
}
