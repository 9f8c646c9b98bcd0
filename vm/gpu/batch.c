/* Runs a batch, round by round.
 *
 * Dispatches follow each other without a wait, since each skips itself if an earlier one has halted. The
 * batch then goes back to the one that halted. A transfer cannot skip itself, so it waits for the next round
 * if a dispatch before it may halt. A long one goes in pieces, between which it can be cancelled. */
#include "bytecode/settings.h"
#include "bytecode/support/error.h"
#include "vm/gpu/launch.h"

/* The share of a flight whose time must be measured by itself. */
enum { ALONE = 2 };

/* How far a command has come. It starts as zeros. */
typedef struct position {
    uint64_t bytes; /* of a transfer */
    bool is_begun;  /* a launch has chosen its constants, and keeps them since it may have to resume */
    const bc_constants *constants;
    bc_gpu_slice slice; /* the latest */
    uint32_t fuel;      /* not 0: that slice has paused, and goes on with this much */
} position;

typedef struct batch {
    gpu_queue *queue;
    kvm_command *const *commands;
    size_t count;
    kvm_error *error;

    /* What goes out next; after a failure, what failed. */
    size_t index;
    position at;
    gpu_knee turns; /* of its slice */

    double share; /* of the round's time, that its flights are expected to take */
    bool is_round_full, has_reported;
    uint64_t round_start;
} batch;

kvm_status gpu_read_settings(gpu_settings *settings, kvm_error *error) {
    kvm_status status = bc_read_setting("KVM_FUEL", 1, INT32_MAX, &settings->fuel, error);
    if (status) return status;
    return bc_read_setting("KVM_SPECIALISE_AFTER", 0, UINT32_MAX, &settings->specialise_after, error);
}

static void move_to_next(batch *b) {
    b->index++;
    b->at = (position){0};
}

/* Behind its slice, which may then turn out to have paused. */
static void move_behind(batch *b, const gpu_flight *flight) {
    b->index = flight->index;
    b->at = (position){.is_begun = true, .constants = flight->constants, .slice = flight->slice};
}

static bool is_set(const uint32_t *stop) {
    return stop && __atomic_load_n(stop, __ATOMIC_RELAXED);
}

static kvm_status cancelled(const batch *b) {
    return bc_fail(b->error, KVM_ERROR_CANCELLED, "cancelled");
}

static void report_progress(const gpu_queue *queue, const gpu_flight *flight) {
    if (!flight->load.interface) return;
    kvm_job *job = flight->command->job;
    double share = 0;
    for (int axis = 0; axis < 3; axis++) share = (share + flight->slice.first[axis]) / job->blocks[axis];
    queue->services->progress(job, share);
}

void gpu_queue_watch(const gpu_queue *queue, bool stops_all) {
    if (!queue->signals || !queue->may_halt) return;
    for (uint32_t i = 0; i < queue->flight_count; i++) {
        const gpu_flight *flight = &queue->flights[i];
        if (flight->load.pace == BC_GPU_POLLED && (stops_all || is_set(flight->command->job->stop)))
            __atomic_store_n(&queue->signals->stops[i], 1, __ATOMIC_SEQ_CST);
    }
    uint32_t ticket = __atomic_load_n(&queue->signals->running, __ATOMIC_RELAXED);
    if (ticket - 1 < queue->flight_count) report_progress(queue, &queue->flights[ticket - 1]);
}

/* ---- Sending ---- */

static bool is_timed_by_round(const gpu_queue *queue, const kvm_command *command) {
    return command->timed && !queue->traits->has_timestamps;
}

/* Whether the round can take so much more. If not, it is full. */
static bool has_room(batch *b, double share) {
    const double rounding = 1e-6;
    if (is_timed_by_round(b->queue, b->commands[b->index])) share = ALONE;
    b->is_round_full |= b->queue->flight_count && b->share + share > 1 + rounding;
    if (!b->is_round_full) b->share += share;
    return !b->is_round_full;
}

/* Of a launch, or else a piece of a transfer. */
static kvm_status send_flight(batch *b, gpu_flight flight, const gpu_launch *launch,
                              const kvm_command *piece) {
    gpu_queue *queue = b->queue;
    flight.command = b->commands[b->index];
    queue->flights[queue->flight_count] = flight;
    if (!queue->flight_count) b->round_start = queue->driver->now(queue);
    /* Until the round ends, its first launch stands for it, unless the device says which is running. */
    if (!b->has_reported) report_progress(queue, &flight);
    b->has_reported |= launch != NULL;
    kvm_status status = launch ? gpu_launch_dispatch(queue, launch, b->error)
                               : queue->driver->transfer(queue, piece, b->error);
    if (status) return status;
    queue->may_halt |= launch && launch->load.interface->may_halt;
    b->is_round_full = ++queue->flight_count == (queue->window ? queue->window : GPU_MAX_FLIGHTS);
    return KVM_OK;
}

static kvm_status send_slice(batch *b, gpu_launch *launch) {
    gpu_queue *queue = b->queue;
    if (is_set(launch->job->stop)) return cancelled(b);
    if (!b->at.is_begun && launch->program) {
        b->at = (position){.is_begun = true, .constants = gpu_launch_choose_constants(launch)};
        gpu_launch_specialise(queue, launch, b->at.constants);
    }
    gpu_flight flight = {
        .index = b->index, .slice = b->at.slice, .fuel = b->at.fuel, .resumes = b->at.fuel != 0};
    if (!flight.resumes && !gpu_launch_is_ready(queue, launch)) {
        b->is_round_full = queue->flight_count > 0;
        return b->is_round_full ? KVM_OK : gpu_launch_prepare(queue, launch, b->error);
    }
    flight.load = launch->load;
    flight.program = launch->program;
    flight.constants = launch->variant.constants;
    double share = ALONE;
    if (!flight.resumes) {
        bc_gpu_next_slice(&flight.slice, launch->job->blocks, queue->traits->max_grid,
                          gpu_launch_slice_blocks(queue, launch));
        flight.fuel = gpu_first_fuel(&launch->load, gpu_count_blocks(&flight.slice));
        share = gpu_share(&launch->load, gpu_count_blocks(&flight.slice), flight.fuel);
    }
    if (!has_room(b, share)) return KVM_OK;
    move_behind(b, &flight);
    return send_flight(b, flight, launch, NULL);
}

static bool has_more_to_send(const batch *b) {
    bc_gpu_slice next = b->at.slice;
    return b->at.fuel ||
           bc_gpu_next_slice(&next, b->commands[b->index]->job->blocks, b->queue->traits->max_grid, 1);
}

static kvm_status send_launch(batch *b) {
    kvm_status status = KVM_OK;
    gpu_launch launch;
    gpu_launch_begin(b->queue, b->commands[b->index]->job, &launch);
    gpu_launch_specialise(b->queue, &launch, b->at.constants);
    while (!status && !b->is_round_full && has_more_to_send(b)) status = send_slice(b, &launch);
    if (!status && !has_more_to_send(b)) move_to_next(b);
    return status;
}

/* Much longer than a round trip even on a fast machine, and a whole number of patterns and of words. */
static kvm_command next_piece(const kvm_command *command, uint64_t done, uint64_t bytes_a_ns) {
    enum { PIECE_NS = 1 << 27 };
    kvm_command piece = *command;
    uint64_t most = bytes_a_ns * PIECE_NS;
    if (piece.kind == KVM_COMMAND_FILL)
        most -= most % (piece.pattern_size * sizeof(uint32_t));
    else if (piece.kind != KVM_COMMAND_COPY && done)
        piece.host = (char *)piece.host + done;
    piece.to.offset += done;
    piece.from.offset += done;
    piece.size = piece.size - done < most ? piece.size - done : most;
    return piece;
}

static kvm_status send_transfer(batch *b) {
    /* Bytes in a nanosecond, on a slow machine. */
    enum { ACROSS_THE_BUS = 1, WITHIN_THE_DEVICE = 16 };
    const kvm_command *command = b->commands[b->index];
    if (is_set(command->stop)) return cancelled(b);
    bool crosses = command->kind == KVM_COMMAND_UPLOAD || command->kind == KVM_COMMAND_DOWNLOAD;
    uint64_t speed = crosses ? ACROSS_THE_BUS : WITHIN_THE_DEVICE;
    kvm_command piece = next_piece(command, b->at.bytes, speed);
    b->is_round_full = b->queue->may_halt;
    if (!has_room(b, (double)piece.size / (double)speed / GPU_ROUND_NS)) return KVM_OK;
    kvm_status status = piece.size ? send_flight(b, (gpu_flight){.index = b->index}, NULL, &piece) : KVM_OK;
    b->at.bytes += piece.size;
    if (!status && b->at.bytes == command->size) move_to_next(b);
    return status;
}

static kvm_status send_round(batch *b) {
    kvm_status status = KVM_OK;
    b->is_round_full = b->has_reported = false;
    b->share = 0;
    if (b->queue->signals) __atomic_store_n(&b->queue->signals->running, 0, __ATOMIC_RELAXED);
    while (!status && !b->is_round_full && b->index < b->count)
        status = b->commands[b->index]->kind == KVM_COMMAND_LAUNCH ? send_launch(b) : send_transfer(b);
    return status;
}

/* ---- Taking in what has run ---- */

/* What was skipped behind a halt says nothing about its own cost. */
static void measure(const gpu_queue *queue, uint32_t ran, uint64_t ns) {
    const gpu_flight *end = queue->flights + ran;
    for (const gpu_flight *flight = queue->flights; flight < end; flight++) {
        if (flight->command->timed)
            flight->command->duration_ns += queue->traits->has_timestamps ? flight->ns : ns;
        if (flight->program) flight->program->ns += ns / ran;
        if (flight->load.gauge && !flight->resumes)
            gpu_count(&flight->load, gpu_count_blocks(&flight->slice));
    }
    for (const gpu_flight *flight = queue->flights; flight < end; flight++)
        if (flight->load.gauge) gpu_learn(&flight->load, ns, ran == 1);
}

/* A round is at most twice as long as one that has run, so the skipped flights never far outnumber the rest.
 */
static void adapt_window(gpu_queue *queue, uint32_t ran, bool has_halted) {
    if (has_halted)
        queue->window = ran;
    else if (ran == queue->window && !queue->flights[0].resumes)
        queue->window = 2 * ran < GPU_MAX_FLIGHTS ? 2 * ran : 0;
}

static kvm_status handle_halt(batch *b, const gpu_flight *flight, bc_gpu_outcome outcome,
                              const uint32_t words[BC_GPU_STATUS_WORDS], uint64_t ns) {
    const gpu_load *load = &flight->load;
    move_behind(b, flight);
    kvm_status status = load->interface->prints ? gpu_deliver_lines(b->queue, flight, b->error) : KVM_OK;
    if (status || outcome == BC_GPU_PRINTED) return status;
    if (outcome == BC_GPU_STOPPED) return cancelled(b);
    const gpu_kernel *kernel = flight->command->job->kernel;
    if (outcome == BC_GPU_TRAPPED)
        return bc_gpu_describe_trap(load->interface, kernel->module, words, b->error);
    if (!flight->resumes) b->turns = (gpu_knee){0};
    b->at.fuel = gpu_next_fuel(load, &b->turns, gpu_count_blocks(&flight->slice), flight->fuel, ns);
    return KVM_OK;
}

/* The words come from the device, where a stray write of other code may have reached them. */
static bool could_halt(const gpu_queue *queue, uint32_t ticket, bc_gpu_outcome outcome) {
    if (ticket - 1 >= queue->flight_count) return false;
    const gpu_load *load = &queue->flights[ticket - 1].load;
    if (!load->interface || !load->interface->may_halt) return false;
    return outcome == BC_GPU_PAUSED    ? load->pace == BC_GPU_RESUMABLE
           : outcome == BC_GPU_STOPPED ? load->pace == BC_GPU_POLLED
                                       : outcome == BC_GPU_TRAPPED || load->interface->prints;
}

/* Waits for the round. What happened in it comes before `unsent`, the failure that may have ended it. */
static kvm_status finish_round(batch *b, kvm_status unsent) {
    gpu_queue *queue = b->queue;
    uint32_t words[BC_GPU_STATUS_WORDS] = {0}, ticket = queue->flight_count;
    kvm_status status = queue->driver->wait(queue, queue->may_halt ? words : NULL, b->error);
    uint64_t ns = queue->driver->now(queue) - b->round_start;
    bc_gpu_outcome outcome = status ? BC_GPU_FINISHED : bc_gpu_read_status(words, &ticket);
    if (outcome != BC_GPU_FINISHED && !could_halt(queue, ticket, outcome)) {
        status =
            bc_fail(b->error, KVM_ERROR_DEVICE, "the device reports on a dispatch that it was never given");
        queue->driver->lose(queue, b->error);
    }
    if (status && queue->flight_count) b->index = queue->flights[0].index;
    if (status || !queue->flight_count) return status ? status : unsent;
    measure(queue, ticket, ns);
    adapt_window(queue, ticket, outcome != BC_GPU_FINISHED);
    if (outcome == BC_GPU_FINISHED) return unsent;
    queue->is_status_zero = queue->may_halt = false;
    queue->flight_count = 0;
    return handle_halt(b, &queue->flights[ticket - 1], outcome, words, ns);
}

kvm_status gpu_execute(gpu_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                       kvm_error *error) {
    batch b = {.queue = queue, .commands = commands, .count = count, .error = error};
    kvm_status status = KVM_OK;
    while (!status && b.index < count) {
        status = finish_round(&b, send_round(&b));
        queue->flight_count = 0;
        queue->may_halt = false;
    }
    if (status) queue->is_status_zero = queue->are_lines_empty = false;
    *done = b.index;
    return status;
}
