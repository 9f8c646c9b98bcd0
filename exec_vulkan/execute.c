/* The driver calls under the batch loop of vm/gpu/queue.h. A round is recorded, and then submitted as one. */
#include "exec_vulkan/execute.h"

#include "exec_vulkan/kernel.h"

#include <string.h>

enum { STATUS_BYTES = BC_GPU_STATUS_WORDS * sizeof(uint32_t) };

static vk_device *device_of(gpu_queue *queue) {
    return (vk_device *)queue;
}

static uint64_t now(gpu_queue *queue) {
    (void)queue;
    return uv_hrtime();
}

static kvm_status allocate(gpu_queue *queue, uint64_t size, void **memory, kvm_error *error) {
    vk_span *span = NULL;
    kvm_status status = vk_allocate(&device_of(queue)->connection, size, &span, error);
    *memory = span;
    return status;
}

static void free_memory(gpu_queue *queue, void *memory) {
    vk_free(&device_of(queue)->connection, memory);
}

static uint64_t address(const void *memory) {
    return vk_address(vk_place_in(memory, 0));
}

static gpu_program *find(gpu_kernel *kernel, bc_gpu_variant variant) {
    vk_variant *found = vk_variant_of((vk_kernel *)kernel, variant);
    return found && found->pipeline ? &found->base : NULL;
}

static kvm_status compile(gpu_queue *queue, gpu_kernel *kernel, bc_gpu_variant variant, kvm_error *error) {
    return vk_kernel_prepare(device_of(queue), (vk_kernel *)kernel, variant, error);
}

/* A narrow array may be reached as whole words. */
static vk_use use_of(kvm_type type, const bc_argument *array) {
    uint64_t size = bc_element_size(type);
    for (unsigned d = 0; d < type.rank; d++) size *= array->shape[d];
    uint64_t first = array->address & ~UINT64_C(3), end = (array->address + size + 3) & ~UINT64_C(3);
    return (vk_use){first, end - first, type.access != KVM_IN};
}

/* Every dispatch reads the status, which puts barriers around one that may halt. Only those touch the lines
 * and the saved state, so their uses matter only to transfers. */
static size_t list_uses(const gpu_launch *launch, const bc_gpu_dispatch *d, vk_use *uses) {
    const bc_function *function = launch->described.function;
    const bc_gpu_interface *interface = launch->program->interface;
    size_t count = 0;
    for (uint32_t p = 0; p < function->params.count; p++)
        if (launch->args[p].address) uses[count++] = use_of(function->params.at[p].type, &launch->args[p]);
    uses[count++] = (vk_use){d->status, STATUS_BYTES, interface->may_halt};
    if (interface->prints)
        uses[count++] = (vk_use){d->lines, (uint64_t)d->lines_words * sizeof(uint32_t), true};
    return count;
}

/* A transfer, or a full staging buffer, may submit the flights before it. */
static kvm_status note_sending(vk_device *d, uint64_t submissions, kvm_status status) {
    if (d->queue.flight_count && d->stream.submissions != submissions) d->has_round_begun = true;
    return status;
}

static kvm_status dispatch(gpu_queue *queue, const gpu_launch *launch, bc_gpu_dispatch *next,
                           kvm_error *error) {
    vk_device *d = device_of(queue);
    const bc_gpu_interface *interface = launch->program->interface;
    uint64_t usual[BC_GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t)], submissions = d->stream.submissions;
    void *arguments = interface->argument_bytes <= sizeof usual
                          ? usual
                          : vk_new(&d->services->allocator, interface->argument_bytes);
    if (!arguments) return bc_out_of_memory(error);
    next->tables = ((const vk_kernel *)launch->job->kernel)->table_addresses;
    bc_gpu_write_arguments(interface, &launch->described, next, arguments);
    vk_use uses[VK_MAX_DISPATCH_USES];
    kvm_status status =
        vk_record_dispatch(&d->stream,
                           &(vk_dispatch){.pipeline = ((vk_variant *)launch->program)->pipeline,
                                          .arguments = arguments,
                                          .argument_bytes = interface->argument_bytes,
                                          .groups = next->slice.count,
                                          .uses = uses,
                                          .use_count = list_uses(launch, next, uses)},
                           error);
    if (arguments != usual) vk_delete(&d->services->allocator, arguments);
    return note_sending(d, submissions, status);
}

static kvm_status record_transfer(vk_stream *s, const kvm_command *c, kvm_error *error) {
    if (c->kind == KVM_COMMAND_DOWNLOAD)
        return vk_download(s, c->host, vk_place_in(c->from.memory, c->from.offset), c->size, error);
    vk_place to = vk_place_in(c->to.memory, c->to.offset);
    if (c->kind == KVM_COMMAND_UPLOAD) return vk_upload(s, to, c->host, c->size, error);
    if (c->kind == KVM_COMMAND_FILL) return vk_fill(s, to, c->size, c->host, c->pattern_size, error);
    return vk_copy(s, to, vk_place_in(c->from.memory, c->from.offset), c->size, error);
}

static kvm_status transfer(gpu_queue *queue, const kvm_command *command, kvm_error *error) {
    vk_device *d = device_of(queue);
    uint64_t submissions = d->stream.submissions;
    return note_sending(d, submissions, record_transfer(&d->stream, command, error));
}

static void lose(gpu_queue *queue, kvm_error *error) {
    vk_lose(&device_of(queue)->stream, error);
}

/* A submission that the driver has refused takes the flights that were recorded in it along. */
static kvm_status await_round(gpu_queue *queue, uint32_t *words, kvm_error *error) {
    vk_device *d = device_of(queue);
    vk_stream *s = &d->stream;
    uint64_t submissions = s->submissions;
    kvm_status status = s->failure;
    if (!status)
        status = words ? vk_download(s, words, vk_place_in(queue->status.memory, 0), STATUS_BYTES, error)
                       : vk_finish(s, error);
    if (note_sending(d, submissions, status) && d->has_round_begun) status = vk_lose(s, error);
    if (status) vk_abandon(s);
    d->has_round_begun = false;
    return status;
}

/* Vulkan does not say how wide a GPU is. These are small ones of their kind, and pacing finds the rest. */
static void guess_width(const vk_adapter *adapter, gpu_traits *traits) {
    enum {
        DISCRETE_PROCESSORS = 16,
        OTHER_PROCESSORS = 4,
        GPU_THREADS = 1024,
        GPU_BLOCKS = 16,
        CORE_THREADS = 2048
    };
    bool is_discrete = adapter->type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    traits->is_software = adapter->cores > 0;
    traits->may_be_wider = !traits->is_software;
    traits->processors = traits->is_software ? adapter->cores
                         : is_discrete       ? DISCRETE_PROCESSORS
                                             : OTHER_PROCESSORS;
    traits->processor_threads = traits->is_software ? CORE_THREADS : GPU_THREADS;
    traits->processor_blocks = traits->is_software ? 1 : GPU_BLOCKS;
}

void vk_start_queue(vk_device *d) {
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
    d->traits = (gpu_traits){.policy = GPU_VULKAN_POLICY,
                             .forced = d->settings->forced,
                             .loop_limit = d->findings.loop_limit - VK_SPARE_ITERATIONS,
                             .memory_bytes = vk_adapter_memory(&d->adapter)};
    memcpy(d->traits.max_grid, d->adapter.max_grid, sizeof d->traits.max_grid);
    guess_width(&d->adapter, &d->traits);
    d->queue.driver = &driver;
    d->queue.traits = &d->traits;
    d->queue.services = d->services;
}

kvm_status vk_execute(vk_device *d, kvm_command *const *commands, size_t count, size_t *done,
                      kvm_error *error) {
    kvm_status status = gpu_execute(&d->queue, commands, count, done, error);
    if (status) vk_abandon(&d->stream);
    if (d->stream.is_lost) vk_device_release_lost(d);
    return status;
}
