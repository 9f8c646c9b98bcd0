/* Commands are recorded until something needs their outcome, and are then flushed: submitted, waited for, and
 * their status read. A dispatch that traps or pauses makes the later ones skip themselves, so a flush may
 * move the cursor back. A transfer cannot skip itself, so none is recorded behind a dispatch that may halt.
 */
#include "exec_vulkan/execute.h"

#include "exec_vulkan/launch.h"

enum { MAX_DISPATCHES = 256 };

/* The next command, and for a launch the last of its slices that is recorded. */
typedef struct cursor {
    size_t command;
    bc_gpu_slice slice;
    double blocks_done;
} cursor;

typedef struct recorded {
    cursor at;
    vk_gauge *gauge;
} recorded;

typedef struct execution {
    vk_device *d;
    kvm_command *const *commands;
    kvm_error *error;
    cursor next;
    size_t completed; /* the commands before this one have succeeded */
    vk_launch launch; /* of command `planned` */
    size_t planned;

    /* Since the last flush. A dispatch's ticket is its place here, from 1. */
    recorded dispatches[MAX_DISPATCHES];
    uint32_t dispatch_count;
    double share; /* of a submission's time */
    bool may_halt, prints;
    uint64_t counted_ns; /* the stream's busy time then */
} execution;

static double count_blocks(const uint32_t sizes[3]) {
    return (double)sizes[0] * sizes[1] * sizes[2];
}

static vk_launch *plan(execution *e, size_t command) {
    if (e->planned != command) vk_launch_plan(e->d, e->commands[command]->job, &e->launch);
    e->planned = command;
    return &e->launch;
}

static bool is_stopped(const kvm_job *job) {
    return __atomic_load_n(job->stop, __ATOMIC_RELAXED) != 0;
}

/* The device's time since the last call. A timed command is flushed alone, so that is all its own. */
static uint64_t take_time(execution *e, size_t command) {
    uint64_t ns = e->d->stream.busy_ns - e->counted_ns;
    e->counted_ns = e->d->stream.busy_ns;
    if (e->commands[command]->timed) e->commands[command]->duration_ns += ns;
    return ns;
}

static kvm_status read_status(execution *e, bool may_halt, uint32_t words[BC_GPU_STATUS_WORDS]) {
    vk_device *d = e->d;
    if (!may_halt) return vk_finish(&d->stream, e->error);
    return vk_download(&d->stream, words, vk_place_in(d->status, 0), BC_GPU_STATUS_WORDS * sizeof *words,
                       e->error);
}

/* Runs the slice at the cursor, which has paused once, until it finishes or traps. */
static kvm_status resume(execution *e, uint64_t ns, uint32_t words[BC_GPU_STATUS_WORDS],
                         bc_gpu_outcome *outcome) {
    vk_device *d = e->d;
    vk_launch *l = plan(e, e->next.command);
    uint32_t fuel = l->iterations, ticket;
    while (*outcome == BC_GPU_PAUSED) {
        if (is_stopped(l->job)) return bc_fail(e->error, KVM_ERROR_CANCELLED, "cancelled");
        fuel = vk_next_fuel(fuel, ns, vk_launch_most_fuel(d, l));
        kvm_status status = vk_fill(&d->stream, vk_place_in(d->status, 0),
                                    BC_GPU_STATUS_WORDS * sizeof *words, &(char){0}, 1, e->error);
        if (!status) status = vk_launch_record(d, l, &e->next.slice, 1, fuel, true, e->error);
        if (!status) status = read_status(e, true, words);
        ns = take_time(e, e->next.command);
        if (!status && l->variant->interface->prints) status = vk_launch_drain_lines(d, l, e->error);
        if (status) return status;
        *outcome = bc_gpu_read_status(words, &ticket);
    }
    return KVM_OK;
}

/* What was skipped behind a halt says nothing about its own cost. */
static void learn(execution *e, uint32_t ran, uint64_t ns) {
    for (uint32_t i = 0; i < ran; i++) {
        e->dispatches[i].gauge->recorded += (uint64_t)count_blocks(e->dispatches[i].at.slice.count);
        e->dispatches[i].gauge->pauses = false;
    }
    for (uint32_t i = 0; i < ran; i++) vk_gauge_learn(e->dispatches[i].gauge, ns, e->share);
}

static kvm_status conclude(execution *e, uint32_t words[BC_GPU_STATUS_WORDS]) {
    uint32_t ticket = e->dispatch_count;
    bc_gpu_outcome outcome = e->may_halt ? bc_gpu_read_status(words, &ticket) : BC_GPU_FINISHED;
    if (outcome == BC_GPU_FINISHED) ticket = e->dispatch_count;
    if (ticket - 1 >= e->dispatch_count)
        return bc_fail(e->error, KVM_ERROR_DEVICE,
                       "the device reports on a dispatch that it was never given");
    const recorded *last = &e->dispatches[ticket - 1];
    uint64_t ns = take_time(e, last->at.command);
    learn(e, ticket, ns);
    last->gauge->pauses = outcome == BC_GPU_PAUSED;
    e->completed = last->at.command;
    if (outcome != BC_GPU_FINISHED) e->next = last->at;

    kvm_status status = KVM_OK;
    if (e->prints && ticket == e->dispatch_count)
        status = vk_launch_drain_lines(e->d, plan(e, e->completed), e->error);
    if (!status && outcome == BC_GPU_PAUSED) status = resume(e, ns, words, &outcome);
    if (status || outcome == BC_GPU_FINISHED) return status;
    const vk_launch *l = plan(e, e->completed);
    return bc_gpu_describe_trap(l->variant->interface, l->kernel->module, words, e->error);
}

static kvm_status flush(execution *e) {
    uint32_t words[BC_GPU_STATUS_WORDS];
    kvm_status status = read_status(e, e->may_halt, words);
    if (!status && e->dispatch_count) status = conclude(e, words);
    if (status) return status;
    if (e->next.command > e->completed) take_time(e, e->completed);
    e->completed = e->next.command;
    e->dispatch_count = 0;
    e->share = 0;
    e->may_halt = e->prints = false;
    return KVM_OK;
}

static bool is_idle(const execution *e) {
    return !e->d->stream.is_recording;
}

static kvm_status record_slice(execution *e, vk_launch *l, const bc_gpu_slice *slice) {
    const bc_gpu_interface *interface = l->variant->interface;
    e->d->services->progress(l->job, e->next.blocks_done / count_blocks(l->job->blocks));
    kvm_status status =
        vk_launch_record(e->d, l, slice, e->dispatch_count + 1, l->iterations, false, e->error);
    if (status) return status;
    e->next.slice = *slice;
    e->next.blocks_done += count_blocks(slice->count);
    e->dispatches[e->dispatch_count++] = (recorded){e->next, l->gauge};
    e->share += count_blocks(slice->count) / (double)l->gauge->blocks;
    e->may_halt |= interface->may_halt;
    e->prints = interface->prints;
    bool must_flush = e->prints || l->gauge->pauses || e->share >= 1 || e->dispatch_count == MAX_DISPATCHES;
    return must_flush ? flush(e) : KVM_OK;
}

/* Goes on to the next command, unless a timed one has yet to be flushed. */
static kvm_status advance(execution *e) {
    if (e->commands[e->next.command]->timed && !is_idle(e)) return flush(e);
    e->next = (cursor){.command = e->next.command + 1};
    if (is_idle(e)) e->completed = e->next.command;
    return KVM_OK;
}

static kvm_status step_launch(execution *e) {
    vk_device *d = e->d;
    vk_launch *l = plan(e, e->next.command);
    bc_gpu_slice slice = e->next.slice;
    if (!bc_gpu_next_slice(&slice, l->job->blocks, d->adapter.max_grid, 1)) return advance(e);
    bool must_stop = is_stopped(l->job);
    if (must_stop || !vk_launch_is_ready(d, l)) {
        if (!is_idle(e)) return flush(e);
        kvm_status status = must_stop ? bc_fail(e->error, KVM_ERROR_CANCELLED, "cancelled")
                                      : vk_launch_prepare(d, l, e->error);
        if (status) return status;
        e->counted_ns = d->stream.busy_ns;
    }
    slice = e->next.slice;
    bc_gpu_next_slice(&slice, l->job->blocks, d->adapter.max_grid, vk_launch_slice_blocks(d, l));
    bool overfills = e->dispatch_count && e->share + count_blocks(slice.count) / (double)l->gauge->blocks > 1;
    return overfills ? flush(e) : record_slice(e, l, &slice);
}

static kvm_status transfer(vk_stream *s, const kvm_command *c, kvm_error *error) {
    if (!c->size) return KVM_OK;
    if (c->kind == KVM_COMMAND_DOWNLOAD)
        return vk_download(s, c->host, vk_place_in(c->from.memory, c->from.offset), c->size, error);
    vk_place to = vk_place_in(c->to.memory, c->to.offset);
    if (c->kind == KVM_COMMAND_UPLOAD) return vk_upload(s, to, c->host, c->size, error);
    if (c->kind == KVM_COMMAND_FILL) return vk_fill(s, to, c->size, c->host, c->pattern_size, error);
    return vk_copy(s, to, vk_place_in(c->from.memory, c->from.offset), c->size, error);
}

static kvm_status step_transfer(execution *e) {
    vk_stream *s = &e->d->stream;
    const kvm_command *c = e->commands[e->next.command];
    /* A long transfer would also spoil the measurement of the dispatches beside it. */
    if (e->may_halt ||
        (e->dispatch_count && (c->size > VK_MAX_STAGED_BYTES || c->kind == KVM_COMMAND_DOWNLOAD)))
        return flush(e);
    uint64_t submissions = s->submissions;
    kvm_status status = transfer(s, c, e->error);
    if (s->submissions != submissions) e->completed = e->next.command;
    if (status) return status;
    e->next = (cursor){.command = e->next.command + 1};
    return c->timed || c->size > VK_MAX_STAGED_BYTES || is_idle(e) ? flush(e) : KVM_OK;
}

kvm_status vk_execute(vk_device *d, kvm_command *const *commands, size_t count, size_t *done,
                      kvm_error *error) {
    execution e = {
        .d = d, .commands = commands, .error = error, .planned = count, .counted_ns = d->stream.busy_ns};
    kvm_status status = KVM_OK;
    while (!status && e.completed < count)
        status = e.next.command == count                                ? flush(&e)
                 : commands[e.next.command]->kind == KVM_COMMAND_LAUNCH ? step_launch(&e)
                                                                        : step_transfer(&e);
    if (status) {
        vk_abandon(&d->stream);
        d->is_status_zero = false;
        if (d->stream.is_lost) vk_device_release_lost(d);
    }
    *done = e.completed;
    return status;
}
