#include "vm/gpu/launch.h"

#include "bytecode/support/error.h"

#include <math.h>

enum {
    STATUS_BYTES = BC_GPU_STATUS_WORDS * sizeof(uint32_t),
    LINES_HEADER_BYTES = BC_GPU_LINES_HEADER_WORDS * sizeof(uint32_t),
    LEAST_LINES_BYTES = 1 << 20,
    USUAL_SAVED_BYTES = 64 << 20
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static double product(const uint32_t sizes[3]) {
    return (double)sizes[0] * sizes[1] * sizes[2];
}

static uint64_t address_of(const gpu_queue *queue, const void *memory) {
    return memory ? queue->driver->address(memory) : 0;
}

/* The queue stands still while a driver compiles, and specialising gains only a part of the time. So a kernel
 * first runs for many times as long as compiling should take, which is a guess from ptxas 13.0. */
void gpu_start_program(gpu_program *program, const bc_gpu_interface *interface, const gpu_traits *traits) {
    enum { LAUNCHES = 4, COMPILATIONS = 20, COMPILE_NS = 50000000, COMPILE_NS_PER_INST = 200000 };
    uint64_t ns = COMPILATIONS * (COMPILE_NS + (uint64_t)COMPILE_NS_PER_INST * interface->instructions);
    uint32_t forced = traits->forced.specialise_after;
    program->interface = interface;
    bc_start_specialiser(&program->specialiser, bc_gpu_worth_knowing(interface),
                         interface->worth_knowing.count,
                         forced ? (bc_patience){0, forced} : (bc_patience){ns, LAUNCHES});
}

static void find_program(const gpu_queue *queue, gpu_launch *launch) {
    launch->program = queue->driver->find(launch->job->kernel, launch->variant);
    if (!launch->program) return;
    launch->load.interface = launch->program->interface;
    gpu_find_gauge(&launch->load, launch->program->gauges[queue->number]);
}

void gpu_launch_begin(const gpu_queue *queue, kvm_job *job, gpu_launch *launch) {
    const gpu_kernel *kernel = job->kernel;
    const gpu_traits *traits = queue->traits;
    launch->job = job;
    launch->general = NULL;
    for (uint32_t p = 0; p < kernel->function->params.count; p++) {
        const kvm_kernel_arg *arg = &job->args[p];
        launch->args[p] = (bc_argument){.shape = arg->shape, .bits = arg->bits};
        if (kernel->function->params.at[p].type.rank && arg->array.memory)
            launch->args[p].address = address_of(queue, arg->array.memory) + arg->array.offset;
    }
    launch->described = (bc_gpu_launch){kernel->function, job->threads, launch->args};
    launch->variant =
        bc_gpu_choose_variant(kernel->first, &launch->described, gpu_short_iterations(traits, kernel->first),
                              traits->forced.fuel ? BC_GPU_RESUMABLE : traits->policy.long_pace);
    launch->load = (gpu_load){.traits = traits,
                              .pace = launch->variant.pace,
                              .iterations = bc_gpu_count_launch(kernel->first, &launch->described),
                              .block_threads = product(job->threads) / product(job->blocks)};
    find_program(queue, launch);
}

const bc_constants *gpu_launch_choose_constants(const gpu_launch *launch) {
    gpu_program *general = launch->program;
    if (!general->interface->worth_knowing.count || general->cannot_specialise) return NULL;
    return bc_choose_constants(&general->specialiser, launch->job->threads, launch->args, general->ns);
}

void gpu_launch_specialise(const gpu_queue *queue, gpu_launch *launch, const bc_constants *constants) {
    if (!constants) return;
    launch->general = launch->program;
    launch->variant.constants = constants;
    find_program(queue, launch);
}

/* The saved state may take more than the usual room only so that a slice can fill the device. */
static uint64_t saved_bytes(const gpu_launch *launch) {
    enum { MEMORY_SHARE = 32 };
    uint64_t each = launch->load.interface->saved_bytes;
    if (!each) return 0;
    uint64_t room = least(launch->load.traits->memory_bytes / MEMORY_SHARE, UINT32_MAX);
    uint64_t blocks = least(gpu_wave_blocks(&launch->load), room / each);
    if (blocks < USUAL_SAVED_BYTES / each) blocks = USUAL_SAVED_BYTES / each;
    blocks = least(blocks, gpu_slice_blocks(&launch->load));
    return each * (uint64_t)fmax(1, fmin((double)blocks, product(launch->job->blocks)));
}

/* The room for lines, if each `print` runs so often. */
static uint64_t lines_bytes(const gpu_launch *launch, double runs) {
    uint64_t count = runs < UINT32_MAX ? (uint64_t)runs : UINT32_MAX;
    return sizeof(uint32_t) * (uint64_t)bc_gpu_lines_needed(launch->load.interface, count);
}

static uint64_t all_lines_bytes(const gpu_launch *launch) {
    if (!launch->load.interface->prints) return 0;
    return lines_bytes(launch, product(launch->job->threads) * fmax(1, (double)launch->load.iterations));
}

bool gpu_launch_is_ready(const gpu_queue *queue, const gpu_launch *launch) {
    return launch->program && queue->status.memory && all_lines_bytes(launch) <= queue->lines.wanted &&
           saved_bytes(launch) <= queue->saved.wanted &&
           launch->load.interface->saved_bytes <= queue->saved.size;
}

static void release(gpu_queue *queue, gpu_buffer *buffer) {
    if (buffer->memory) queue->driver->free(queue, buffer->memory);
    *buffer = (gpu_buffer){0};
}

/* Where memory is short, it makes do with as little as `needed`. */
static kvm_status reserve(gpu_queue *queue, gpu_buffer *buffer, uint64_t wanted, uint64_t needed,
                          kvm_error *error) {
    if (wanted <= buffer->wanted && needed <= buffer->size) return KVM_OK;
    release(queue, buffer);
    for (uint64_t size = wanted;; size = size / 2 > needed ? size / 2 : needed) {
        void *memory = NULL;
        kvm_status status = queue->driver->allocate(queue, size, &memory, error);
        if (!status) *buffer = (gpu_buffer){memory, size, wanted};
        if (status != KVM_ERROR_MEMORY || size == needed) return status;
    }
}

/* No launch fails for want of a specialised variant, since the general one serves. */
static kvm_status compile(gpu_queue *queue, gpu_launch *launch, kvm_error *error) {
    if (!launch->general) return queue->driver->compile(queue, launch->job->kernel, launch->variant, error);
    if (queue->driver->compile(queue, launch->job->kernel, launch->variant, &(kvm_error){0})) {
        launch->general->cannot_specialise = true;
        launch->variant.constants = NULL;
    }
    return KVM_OK;
}

kvm_status gpu_launch_prepare(gpu_queue *queue, gpu_launch *launch, kvm_error *error) {
    kvm_status status = launch->program ? KVM_OK : compile(queue, launch, error);
    if (status) return status;
    find_program(queue, launch);
    uint64_t lines = all_lines_bytes(launch);
    if (lines > queue->lines.wanted) {
        queue->are_lines_empty = false;
        status = reserve(queue, &queue->lines, lines + LEAST_LINES_BYTES, LEAST_LINES_BYTES, error);
    }
    if (!status) status = reserve(queue, &queue->status, STATUS_BYTES, STATUS_BYTES, error);
    if (status) return status;
    return reserve(queue, &queue->saved, saved_bytes(launch), launch->load.interface->saved_bytes, error);
}

void gpu_queue_close(gpu_queue *queue) {
    release(queue, &queue->status);
    release(queue, &queue->lines);
    release(queue, &queue->saved);
    queue->is_status_zero = queue->are_lines_empty = false;
}

/* The VM keeps the lines of the first threads, and a device that runs out of room keeps any. So a slice has
 * no more blocks than have room, though at least a wave. */
static uint64_t blocks_with_room_for_lines(const gpu_queue *queue, const gpu_launch *launch) {
    enum { GUESSED_RUNS = 16 };
    const gpu_load *load = &launch->load;
    double runs = load->pace == BC_GPU_SHORT ? fmax(1, (double)load->iterations) : GUESSED_RUNS;
    uint64_t each = lines_bytes(launch, ceil(runs * load->block_threads)) - LINES_HEADER_BYTES;
    uint64_t blocks = each ? (queue->lines.size - LINES_HEADER_BYTES) / each : UINT64_MAX;
    return blocks > gpu_wave_blocks(load) ? blocks : gpu_wave_blocks(load);
}

uint64_t gpu_launch_slice_blocks(const gpu_queue *queue, const gpu_launch *launch) {
    const bc_gpu_interface *interface = launch->load.interface;
    uint64_t blocks = gpu_slice_blocks(&launch->load);
    if (interface->saved_bytes) blocks = least(blocks, queue->saved.size / interface->saved_bytes);
    return interface->prints ? least(blocks, blocks_with_room_for_lines(queue, launch)) : blocks;
}

static kvm_status zero(gpu_queue *queue, void *memory, uint64_t size, bool *is_zero, kvm_error *error) {
    if (*is_zero || !memory) return KVM_OK;
    uint32_t word = 0;
    kvm_command fill = {.kind = KVM_COMMAND_FILL,
                        .to = {memory, 0},
                        .size = size,
                        .host = &word,
                        .pattern_size = sizeof word};
    kvm_status status = queue->driver->transfer(queue, &fill, error);
    *is_zero = !status;
    return status;
}

static uint32_t lines_words(const gpu_queue *queue) {
    return (uint32_t)(queue->lines.size / sizeof(uint32_t));
}

kvm_status gpu_launch_dispatch(gpu_queue *queue, const gpu_launch *launch, kvm_error *error) {
    kvm_status status = zero(queue, queue->status.memory, STATUS_BYTES, &queue->is_status_zero, error);
    if (!status)
        status = zero(queue, queue->lines.memory, LINES_HEADER_BYTES, &queue->are_lines_empty, error);
    if (status) return status;
    uint32_t number = queue->flight_count;
    const gpu_flight *flight = &queue->flights[number];
    bc_gpu_dispatch dispatch = {.slice = flight->slice,
                                .ticket = number + 1,
                                .status = address_of(queue, queue->status.memory),
                                .stop = queue->signals_address + offsetof(gpu_signals, stops) +
                                        number * sizeof(uint32_t),
                                .running = queue->signals_address + offsetof(gpu_signals, running),
                                .lines = address_of(queue, queue->lines.memory),
                                .lines_words = lines_words(queue),
                                .saved = address_of(queue, queue->saved.memory),
                                .fuel = flight->fuel,
                                .resumes = flight->resumes};
    if (queue->signals) __atomic_store_n(&queue->signals->stops[number], 0, __ATOMIC_RELAXED);
    return queue->driver->dispatch(queue, launch, &dispatch, error);
}

static kvm_status download_lines(gpu_queue *queue, void *words, size_t size, kvm_error *error) {
    kvm_command download = {
        .kind = KVM_COMMAND_DOWNLOAD, .from = {queue->lines.memory, 0}, .host = words, .size = size};
    return queue->driver->transfer(queue, &download, error);
}

typedef struct listener {
    const kvm_services *services;
    kvm_job *job;
} listener;

static void pass_line(void *user, const uint32_t gid[3], const char *line, size_t length) {
    const listener *to = user;
    to->services->print(to->job, gid, line, length);
}

kvm_status gpu_deliver_lines(gpu_queue *queue, const gpu_flight *flight, kvm_error *error) {
    const kvm_allocator *allocator = &queue->services->allocator;
    listener to = {queue->services, flight->command->job};
    uint32_t header[BC_GPU_LINES_HEADER_WORDS];
    queue->are_lines_empty = false;
    kvm_status status = download_lines(queue, header, sizeof header, error);
    if (status) return status;
    size_t size = bc_gpu_lines_used(header, lines_words(queue)) * sizeof(uint32_t);
    uint32_t *lines = size > sizeof header ? allocator->resize(allocator->user, NULL, size) : header;
    if (!lines) return bc_out_of_memory(error);
    if (lines != header) status = download_lines(queue, lines, size, error);
    uint64_t dropped = 0;
    if (!status && bc_gpu_read_lines(flight->load.interface, lines, lines_words(queue), allocator, pass_line,
                                     &to, &dropped))
        status = bc_out_of_memory(error);
    if (dropped) queue->services->drop_lines(to.job, dropped);
    if (lines != header) allocator->resize(allocator->user, lines, 0);
    return status;
}
