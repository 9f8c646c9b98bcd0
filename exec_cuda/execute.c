/* Runs a batch, round by round.
 *
 * Dispatches follow each other without a wait, since each skips itself if an earlier one has halted. A
 * transfer cannot, so it waits for the next round if a dispatch before it may halt. After a pause, the batch
 * goes back to the slice that paused. */
#include "exec_cuda/launch.h"

/* The window is learnt from earlier work, which may have been far lighter, and what is sent may never look
 * for a stop. */
enum { MOST_FULL_SLICES = 8 };

typedef struct batch {
    cuda_queue *queue;
    kvm_command *const *commands;
    size_t count;
    kvm_error *error;

    /* What goes out next; after a failure, what failed. */
    size_t index;
    bc_gpu_slice slice; /* the command's latest, or zeros */
    uint32_t fuel;      /* not 0: that slice has paused, and goes on with this much */

    bool is_round_full;
    double full_slices; /* the round's dispatches add up to this many */
    uint64_t round_start;
} batch;

static void move_to(batch *b, size_t index) {
    b->index = index;
    b->slice = (bc_gpu_slice){0};
    b->fuel = 0;
}

static kvm_status cancelled(const batch *b) {
    return bc_fail(b->error, KVM_ERROR_CANCELLED, "cancelled");
}

/* `launch` is NULL for a transfer. */
static kvm_status add_flight(batch *b, const cuda_launch *launch) {
    cuda_queue *queue = b->queue;
    kvm_command *command = b->commands[b->index];
    if (!queue->flight_count) b->round_start = uv_hrtime();
    kvm_status status = command->timed ? cuda_queue_mark(queue, 0, b->error) : KVM_OK;
    if (!status)
        status = launch ? cuda_launch_dispatch(queue, launch, &b->slice, b->fuel, b->error)
                        : cuda_transfer(queue, command, b->error);
    if (status) return status;
    if (command->timed) status = cuda_queue_mark(queue, 1, b->error);
    if (status) command->timed = false;
    queue->flights[queue->flight_count++] =
        (cuda_flight){b->index, command, launch ? launch->program : NULL, b->slice};
    queue->may_halt |= launch && launch->program->interface->may_halt;
    if (launch) b->full_slices += cuda_launch_fullness(queue, launch, &b->slice);
    /* There is room for one dispatch's lines, and a resumed one is timed alone. */
    b->is_round_full = queue->flight_count >= queue->window || b->full_slices >= MOST_FULL_SLICES ||
                       b->fuel || (launch && launch->program->interface->prints);
    return status;
}

static kvm_status send_launch(batch *b) {
    cuda_launch launch;
    cuda_launch_begin(&launch, b->commands[b->index]->job);
    kvm_status status = KVM_OK;
    if (!cuda_launch_is_ready(b->queue, &launch)) {
        b->is_round_full = b->queue->flight_count > 0;
        if (b->is_round_full) return KVM_OK;
        status = cuda_launch_prepare(b->queue, &launch, b->error);
    }
    while (!status) {
        bc_gpu_slice next = b->slice;
        if (!b->fuel && !cuda_launch_next_slice(b->queue, &launch, &next)) {
            move_to(b, b->index + 1);
            break;
        }
        if (b->is_round_full) break;
        if (__atomic_load_n(launch.job->stop, __ATOMIC_RELAXED)) return cancelled(b);
        b->slice = next;
        status = add_flight(b, &launch);
        b->fuel = 0;
    }
    return status;
}

static kvm_status send_transfer(batch *b) {
    b->is_round_full = b->queue->may_halt;
    if (b->is_round_full) return KVM_OK;
    kvm_status status = add_flight(b, NULL);
    if (!status) move_to(b, b->index + 1);
    return status;
}

static kvm_status send_round(batch *b) {
    kvm_status status = KVM_OK;
    b->is_round_full = false;
    b->full_slices = 0;
    while (!status && !b->is_round_full && b->index < b->count)
        status = b->commands[b->index]->kind == KVM_COMMAND_LAUNCH ? send_launch(b) : send_transfer(b);
    return status;
}

static void adapt_window(cuda_queue *queue, uint64_t elapsed_ns) {
    uint64_t fitting = (uint64_t)queue->flight_count * CUDA_ROUND_NS / (elapsed_ns + 1);
    if (elapsed_ns > CUDA_ROUND_NS)
        queue->window = fitting ? (uint32_t)fitting : 1;
    else if (queue->flight_count == queue->window && fitting / 2 >= queue->window)
        queue->window = 2 * queue->window < CUDA_MAX_FLIGHTS ? 2 * queue->window : CUDA_MAX_FLIGHTS;
}

/* The share of a launch's blocks that come before a slice. */
static double share_before(const kvm_job *job, const bc_gpu_slice *slice) {
    double share = 0;
    for (int axis = 0; axis < 3; axis++) share = (share + slice->first[axis]) / job->blocks[axis];
    return share;
}

/* Takes in the times and lines of the flights that have run. Those behind a failure here have run too, and
 * must not run again, so it loses the device unless it is the last one's. */
static kvm_status collect(batch *b, uint32_t count) {
    cuda_queue *queue = b->queue;
    for (uint32_t i = 0; i < count; i++) {
        const cuda_flight *flight = &queue->flights[i];
        kvm_status status = flight->command->timed ? cuda_queue_add_time(queue, i, b->error) : KVM_OK;
        if (!status && flight->program && flight->program->interface->prints)
            status = cuda_deliver_lines(queue, flight, b->error);
        if (!status) continue;
        if (i + 1 < count) cuda_lose(queue->device, b->error);
        b->index = flight->index;
        return status;
    }
    return KVM_OK;
}

static kvm_status handle_halt(batch *b, const cuda_flight *flight, bc_gpu_outcome outcome) {
    b->index = flight->index;
    if (outcome == BC_GPU_STOPPED) return cancelled(b);
    const cuda_kernel *kernel = flight->command->job->kernel;
    return bc_gpu_describe_trap(flight->program->interface, kernel->source->internal,
                                b->queue->mailbox->status, b->error);
}

/* Waits for the round. What happened in it comes before `unsent`, the failure that may have ended it. */
static kvm_status finish_round(batch *b, uint32_t fuel, kvm_status unsent) {
    cuda_queue *queue = b->queue;
    kvm_status status = cuda_queue_wait(queue, b->error);
    if (status && queue->flight_count) b->index = queue->flights[0].index;
    if (status || !queue->flight_count) return status ? status : unsent;
    uint64_t elapsed_ns = uv_hrtime() - b->round_start;
    adapt_window(queue, elapsed_ns);

    uint32_t ticket = 0;
    bc_gpu_outcome outcome =
        queue->may_halt ? bc_gpu_read_status(queue->mailbox->status, &ticket) : BC_GPU_FINISHED;
    if (outcome == BC_GPU_FINISHED) ticket = queue->flight_count;
    queue->is_status_zero = outcome == BC_GPU_FINISHED;
    queue->may_halt = false;
    status = collect(b, ticket);
    if (status) return status;

    const cuda_flight *last = &queue->flights[ticket - 1];
    if (outcome == BC_GPU_FINISHED) return unsent;
    if (outcome != BC_GPU_PAUSED) return handle_halt(b, last, outcome);
    b->index = last->index;
    b->slice = last->slice;
    b->fuel = cuda_next_fuel(queue->device, fuel, elapsed_ns);
    return KVM_OK;
}

static kvm_status run_round(batch *b) {
    cuda_queue *queue = b->queue;
    kvm_status status = cuda_queue_prepare(queue, b->error);
    if (status) return status;
    const kvm_command *first = b->commands[b->index];
    if (first->kind == KVM_COMMAND_LAUNCH)
        queue->device->services->progress(first->job, share_before(first->job, &b->slice));
    uint32_t fuel = b->fuel;
    status = finish_round(b, fuel, send_round(b));
    queue->flight_count = 0;
    queue->may_halt = false;
    return status;
}

kvm_status cuda_execute(cuda_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                        kvm_error *error) {
    cuda_device *device = queue->device;
    batch b = {.queue = queue, .commands = commands, .count = count, .error = error};
    *done = 0;
    kvm_status status = cuda_enter(device, error);
    if (status) return status;
    device->busy_queues++;
    while (!status && b.index < count) status = run_round(&b);
    device->busy_queues--;
    cuda_leave(device);
    cuda_tidy(device);
    *done = b.index;
    return status;
}
