#include "exec_cuda/launch.h"

#include <string.h>

enum {
    LEAST_LINES_BYTES = 64 << 20,
    SAVED_BYTES = 64 << 20,
    FIRST_FUEL = 2048,
    MAX_FUEL = 1 << 20,
    MAX_FUEL_GROWTH = 8,
    MAX_PROCESSOR_BLOCKS = 32
};

/* A slice is counted in waves: as many blocks as the GPU can run at once. More of them waste less at the
 * slice's end, and fewer end sooner. */
typedef struct pacing {
    uint64_t short_iterations;
    bc_gpu_pace long_pace;
    uint64_t straight_waves, looping_waves, resumable_waves;
} pacing;

static const pacing unlimited = {1 << 16, BC_GPU_POLLED, 4096, 64, 0};
static const pacing time_limited = {1 << 12, BC_GPU_RESUMABLE, 256, 16, 8};
static const pacing forced = {0, BC_GPU_RESUMABLE, 256, 16, 8};

static const pacing *pacing_of(const cuda_device *device) {
    return device->forced_fuel ? &forced : device->gpu->has_time_limit ? &time_limited : &unlimited;
}

static bc_gpu_launch as_gpu_launch(const cuda_launch *launch) {
    const cuda_kernel *kernel = launch->job->kernel;
    return (bc_gpu_launch){kernel->function, launch->job->threads, launch->args};
}

void cuda_launch_begin(cuda_launch *launch, kvm_job *job) {
    const cuda_kernel *kernel = job->kernel;
    launch->job = job;
    launch->choice.unaligned = false;
    for (uint32_t p = 0; p < kernel->function->params.count; p++) {
        const kvm_kernel_arg *arg = &job->args[p];
        kvm_type type = kernel->function->params.at[p].type;
        launch->args[p] = (bc_argument){arg->shape, type.rank ? cuda_address(arg->array) : 0, arg->bits};
        if (type.components > 1 && launch->args[p].address % ptx_array_alignment(type))
            launch->choice.unaligned = true;
    }
    const pacing *pace = pacing_of(kernel->device);
    bc_gpu_launch gpu_launch = as_gpu_launch(launch);
    launch->choice.variant =
        bc_gpu_choose_variant(kernel->first, &gpu_launch, pace->short_iterations, pace->long_pace);
    launch->program = cuda_find_program(kernel, launch->choice);
}

static uint64_t blocks_a_slice(const cuda_device *device, const cuda_program *program) {
    const bc_gpu_interface *interface = program->interface;
    const pacing *pace = pacing_of(device);
    uint32_t threads = interface->workgroup[0] * interface->workgroup[1] * interface->workgroup[2];
    uint64_t resident = device->gpu->processor_threads / threads;
    uint64_t wave =
        device->gpu->processors * (resident < MAX_PROCESSOR_BLOCKS ? resident : MAX_PROCESSOR_BLOCKS);
    /* Each slice has the whole room for lines. */
    uint64_t blocks = wave * (interface->prints        ? 1
                              : interface->saved_bytes ? pace->resumable_waves
                              : program->has_loops     ? pace->looping_waves
                                                       : pace->straight_waves);
    if (interface->saved_bytes && blocks > SAVED_BYTES / interface->saved_bytes)
        blocks = SAVED_BYTES / interface->saved_bytes;
    return blocks ? blocks : 1;
}

bool cuda_launch_next_slice(const cuda_queue *queue, const cuda_launch *launch, bc_gpu_slice *slice) {
    return bc_gpu_next_slice(slice, launch->job->blocks, queue->device->gpu->max_grid,
                             blocks_a_slice(queue->device, launch->program));
}

double cuda_launch_fullness(const cuda_queue *queue, const cuda_launch *launch, const bc_gpu_slice *slice) {
    return (double)slice->count[0] * slice->count[1] * slice->count[2] /
           (double)blocks_a_slice(queue->device, launch->program);
}

static uint64_t saved_bytes(const cuda_queue *queue, const cuda_launch *launch) {
    if (!launch->program->interface->saved_bytes) return 0;
    uint64_t most = blocks_a_slice(queue->device, launch->program), blocks = 1;
    for (int axis = 0; axis < 3 && blocks < most; axis++) blocks *= launch->job->blocks[axis];
    return (blocks < most ? blocks : most) * launch->program->interface->saved_bytes;
}

static uint64_t lines_bytes(const cuda_queue *queue, const cuda_launch *launch) {
    const cuda_program *program = launch->program;
    const uint32_t *block = program->interface->workgroup;
    if (!program->interface->prints) return 0;
    uint64_t threads = blocks_a_slice(queue->device, program) * block[0] * block[1] * block[2];
    uint64_t bytes =
        sizeof(uint32_t) * bc_gpu_lines_needed(program->interface, program->has_loops ? UINT64_MAX : threads);
    return bytes > LEAST_LINES_BYTES ? bytes : LEAST_LINES_BYTES;
}

static uint32_t lines_words(const cuda_queue *queue) {
    return queue->lines ? (uint32_t)(queue->lines->size / sizeof(uint32_t)) : 0;
}

static bool holds(const cuda_resource *memory, uint64_t size) {
    return size <= (memory ? memory->size : 0);
}

static kvm_status grow(cuda_queue *queue, cuda_resource **memory, uint64_t size, kvm_error *error) {
    if (holds(*memory, size)) return KVM_OK;
    cuda_retire(queue->device, *memory);
    return cuda_allocate(queue->device, size, memory, error);
}

bool cuda_launch_is_ready(const cuda_queue *queue, const cuda_launch *launch) {
    return launch->program && holds(queue->lines, lines_bytes(queue, launch)) &&
           holds(queue->saved, saved_bytes(queue, launch));
}

kvm_status cuda_launch_prepare(cuda_queue *queue, cuda_launch *launch, kvm_error *error) {
    kvm_status status = cuda_compile(launch->job->kernel, launch->choice, error);
    if (status) return status;
    launch->program = cuda_find_program(launch->job->kernel, launch->choice);
    status = grow(queue, &queue->lines, lines_bytes(queue, launch), error);
    return status ? status : grow(queue, &queue->saved, saved_bytes(queue, launch), error);
}

static uint32_t first_fuel(const cuda_device *device) {
    return device->forced_fuel ? device->forced_fuel : FIRST_FUEL;
}

uint32_t cuda_next_fuel(const cuda_device *device, uint32_t fuel, uint64_t elapsed_ns) {
    if (device->forced_fuel) return device->forced_fuel;
    uint64_t spent = fuel ? fuel : first_fuel(device), next = spent * CUDA_ROUND_NS / (elapsed_ns + 1);
    if (next > spent * MAX_FUEL_GROWTH) next = spent * MAX_FUEL_GROWTH;
    /* A dispatch that was slow for want of the GPU, or for its saving, would gain nothing from ever less
     * fuel. */
    return next < FIRST_FUEL ? FIRST_FUEL : next > MAX_FUEL ? MAX_FUEL : (uint32_t)next;
}

static kvm_status launch_kernel(cuda_queue *queue, const cuda_launch *launch, const uint32_t grid[3],
                                void *arguments, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    const cuda_program *program = launch->program;
    const uint32_t *block = program->interface->workgroup;
    if (program->interface->prints) {
        CUresult result =
            api->cuMemsetD32Async(queue->lines->address, 0, BC_GPU_LINES_HEADER_WORDS, queue->stream);
        if (result != CUDA_SUCCESS)
            return cuda_check(api, result, error, "cuMemsetD32Async of %zu bytes",
                              BC_GPU_LINES_HEADER_WORDS * sizeof(uint32_t));
    }
    CUresult result = api->cuLaunchKernel(program->function, grid[0], grid[1], grid[2], block[0], block[1],
                                          block[2], program->dynamic_shared_bytes, queue->stream,
                                          program->interface->argument_bytes ? &arguments : NULL, NULL);
    return cuda_check(api, result, error, "cuLaunchKernel of %u x %u x %u blocks", grid[0], grid[1], grid[2]);
}

kvm_status cuda_launch_dispatch(cuda_queue *queue, const cuda_launch *launch, const bc_gpu_slice *slice,
                                uint32_t fuel, kvm_error *error) {
    uint32_t flight = queue->flight_count;
    bc_gpu_dispatch dispatch = {.slice = *slice,
                                .ticket = flight + 1,
                                .status = queue->status->address,
                                .stop = queue->mailbox_address + offsetof(cuda_mailbox, stops) +
                                        flight * sizeof(uint32_t),
                                .lines = queue->lines ? queue->lines->address : 0,
                                .lines_words = lines_words(queue),
                                .saved = queue->saved ? queue->saved->address : 0,
                                .fuel = fuel ? fuel : first_fuel(queue->device),
                                .resumes = fuel != 0};
    uint64_t arguments[BC_GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    bc_gpu_launch gpu_launch = as_gpu_launch(launch);
    bc_gpu_write_arguments(launch->program->interface, &gpu_launch, &dispatch, arguments);
    __atomic_store_n(&queue->mailbox->stops[flight], 0, __ATOMIC_RELAXED);
    cuda_queue_lock(queue);
    kvm_status status = launch_kernel(queue, launch, slice->count, arguments, error);
    cuda_queue_unlock(queue);
    return status;
}

static void print_line(void *job, const uint32_t gid[3], const char *line, size_t length) {
    const cuda_kernel *kernel = ((kvm_job *)job)->kernel;
    kernel->device->services->print(job, gid, line, length);
}

kvm_status cuda_deliver_lines(cuda_queue *queue, const cuda_flight *flight, kvm_error *error) {
    const kvm_services *services = queue->device->services;
    uint32_t header[BC_GPU_LINES_HEADER_WORDS];
    kvm_status status = cuda_download(queue, header, queue->lines->address, sizeof header, error);
    if (status) return status;
    size_t size = bc_gpu_lines_used(header, lines_words(queue)) * sizeof(uint32_t);
    uint32_t *lines = cuda_host_alloc(services, size);
    if (!lines) return bc_out_of_memory(error);
    memcpy(lines, header, sizeof header);
    status = cuda_download(queue, lines + BC_GPU_LINES_HEADER_WORDS, queue->lines->address + sizeof header,
                           size - sizeof header, error);
    uint64_t dropped = 0;
    if (!status && bc_gpu_read_lines(flight->program->interface, lines, lines_words(queue),
                                     &services->allocator, print_line, flight->command->job, &dropped))
        status = bc_out_of_memory(error);
    if (dropped) services->drop_lines(flight->command->job, dropped);
    cuda_host_free(services, lines);
    return status;
}
