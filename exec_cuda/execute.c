/* The driver calls under the batch loop of vm/gpu/queue.h. */
#include "exec_cuda/queue.h"

static cuda_queue *queue_of(gpu_queue *base) {
    return (cuda_queue *)base;
}

static uint64_t now(gpu_queue *base) {
    (void)base;
    return uv_hrtime();
}

static kvm_status allocate(gpu_queue *base, uint64_t size, void **memory, kvm_error *error) {
    cuda_resource *block;
    kvm_status status = cuda_allocate(queue_of(base)->device, size, &block, error);
    if (!status) *memory = block;
    return status;
}

static void free_memory(gpu_queue *base, void *memory) {
    cuda_retire(queue_of(base)->device, memory);
}

static uint64_t address(const void *memory) {
    return ((const cuda_resource *)memory)->address;
}

static gpu_program *find(gpu_kernel *kernel, bc_gpu_variant variant) {
    return (gpu_program *)cuda_find_program((cuda_kernel *)kernel, variant);
}

static kvm_status compile(gpu_queue *base, gpu_kernel *kernel, bc_gpu_variant variant, kvm_error *error) {
    (void)base;
    return cuda_compile((cuda_kernel *)kernel, variant, error);
}

static kvm_status dispatch(gpu_queue *base, const gpu_launch *launch, bc_gpu_dispatch *d, kvm_error *error) {
    cuda_queue *queue = queue_of(base);
    const cuda_api *api = queue->device->api;
    const cuda_program *program = (const cuda_program *)launch->program;
    const bc_gpu_interface *interface = program->base.interface;
    const uint32_t *grid = d->slice.count, *block = interface->workgroup;
    uint64_t arguments[BC_GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    bc_gpu_write_arguments(interface, &launch->described, d, arguments);
    bool is_timed = base->flights[base->flight_count].command->timed;
    kvm_status status = is_timed ? cuda_queue_mark_start(queue, error) : KVM_OK;
    if (status) return status;
    cuda_queue_lock(queue);
    CUresult result = api->cuLaunchKernel(program->function, grid[0], grid[1], grid[2], block[0], block[1],
                                          block[2], program->dynamic_shared_bytes, queue->stream,
                                          interface->argument_bytes ? (void *[]){arguments} : NULL, NULL);
    cuda_queue_unlock(queue);
    if (result == CUDA_SUCCESS && is_timed) cuda_queue_mark_end(queue);
    return cuda_check(api, result, error, "cuLaunchKernel of %u x %u x %u blocks", grid[0], grid[1], grid[2]);
}

static kvm_status transfer(gpu_queue *base, const kvm_command *command, kvm_error *error) {
    cuda_queue *queue = queue_of(base);
    kvm_status status = command->timed ? cuda_queue_mark_start(queue, error) : KVM_OK;
    if (!status) status = cuda_transfer(queue, command, error);
    if (!status && command->timed) cuda_queue_mark_end(queue);
    return status;
}

static kvm_status await_round(gpu_queue *base, uint32_t *words, kvm_error *error) {
    return cuda_queue_wait(queue_of(base), words, error);
}

static void lose(gpu_queue *base, kvm_error *error) {
    cuda_lose(queue_of(base)->device, error);
    (void)cuda_check_not_lost(queue_of(base)->device, error);
}

void cuda_queue_init(cuda_queue *queue, cuda_device *device, uint32_t number) {
    static const gpu_driver driver = {.now = now,
                                      .allocate = allocate,
                                      .free = free_memory,
                                      .address = address,
                                      .find = find,
                                      .compile = compile,
                                      .dispatch = dispatch,
                                      .transfer = transfer,
                                      .wait = await_round,
                                      .lose = lose};
    queue->device = device;
    queue->base.driver = &driver;
    queue->base.traits = &device->traits;
    queue->base.services = device->services;
    queue->base.number = number;
}

kvm_status cuda_execute(cuda_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                        kvm_error *error) {
    cuda_device *device = queue->device;
    *done = 0;
    CUstreamCaptureMode mode;
    kvm_status status = cuda_enter(device, &mode, error);
    if (status) return status;
    device->busy_queues++;
    status = cuda_queue_prepare(queue, error);
    if (!status) status = gpu_execute(&queue->base, commands, count, done, error);
    device->busy_queues--;
    cuda_leave(device, mode);
    cuda_tidy(device);
    return status;
}
