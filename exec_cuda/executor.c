/* The executor table of CUDA. */
#include "exec_cuda/executor.h"

#include "exec_cuda/queue.h"
#include "exec_cuda/sharing.h"

#include <stdio.h>

/* So that a copy can overlap a kernel. */
enum { QUEUES = GPU_MAX_QUEUES };

typedef struct executor {
    cuda_api api;
    const kvm_services *services;
    gpu_settings forced;
    cuda_gpu gpus[];
} executor;

typedef struct opened {
    cuda_device device;
    const executor *owner;
    cuda_queue queues[QUEUES];
    cuda_gate gate;
    uint64_t passed[QUEUES]; /* for each queue, the gate's `arrivals` that its stream has waited for */
} opened;

/* The driver's own shortage of memory only makes its devices absent. */
static kvm_status absent(kvm_error *error) {
    return error->status = KVM_ERROR_NO_DEVICE;
}

/* A GPU that does not answer keeps its number, and fails when it is opened. One must answer. */
static kvm_status query_gpus(executor *e, int count, kvm_error *error) {
    bool any_answers = false;
    for (int i = 0; i < count; i++)
        any_answers |= !cuda_gpu_query(&e->api, i, &e->gpus[i], &e->gpus[i].failure);
    if (any_answers) return KVM_OK;
    *error = e->gpus[0].failure;
    return error->status;
}

static kvm_status find_gpus(const cuda_api *api, const kvm_services *services, void **self,
                            uint32_t *device_count, kvm_error *error) {
    int count = 0;
    if (cuda_check(api, api->cuDeviceGetCount(&count), error, "cuDeviceGetCount")) return absent(error);
    if (count <= 0) return bc_fail(error, KVM_ERROR_NO_DEVICE, "NVIDIA's driver finds no GPU");
    executor *e = cuda_host_alloc(services, sizeof *e + (size_t)count * sizeof *e->gpus);
    if (!e) return bc_out_of_memory(error);
    e->api = *api;
    e->services = services;
    kvm_status status = gpu_read_settings(&e->forced, error);
    if (!status) status = query_gpus(e, count, error);
    if (status) {
        cuda_host_free(services, e);
        return absent(error);
    }
    *self = e;
    *device_count = (uint32_t)count;
    return KVM_OK;
}

static kvm_status open_executor(const kvm_services *services, void **self, uint32_t *device_count,
                                kvm_error *error) {
    cuda_api api;
    if (cuda_api_open(&api, error)) return absent(error);
    kvm_status status = find_gpus(&api, services, self, device_count, error);
    if (status) cuda_api_close(&api);
    return status;
}

static void close_executor(void *self) {
    executor *e = self;
    cuda_api_close(&e->api);
    cuda_host_free(e->services, e);
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    const executor *e = self;
    const cuda_gpu *gpu = &e->gpus[index];
    (void)snprintf(info->name, sizeof info->name, "cuda:%u", index);
    const char *remark = cuda_capability(gpu) < PTX_PASCAL ? ", unusable: sm_60 is needed"
                         : gpu->has_time_limit             ? ", under a watchdog"
                                                           : "";
    if (gpu->failure.status)
        (void)snprintf(info->description, sizeof info->description, "unusable: %.*s",
                       (int)(sizeof info->description - sizeof "unusable: "), gpu->failure.message);
    else
        (void)snprintf(info->description, sizeof info->description, "%s, sm_%u, CUDA %d.%d%s", gpu->model,
                       cuda_capability(gpu), e->api.version / 1000, e->api.version % 1000 / 10, remark);
    info->kind = KVM_DEVICE_GPU;
    info->features = KVM_FEATURE_F64 | KVM_FEATURE_INT64 | KVM_FEATURE_ATOMIC64;
    info->max_block_threads = gpu->max_block_threads;
    info->max_shared_bytes = gpu->max_shared_bytes;
    info->memory_bytes = info->max_array_bytes = gpu->memory_bytes;
}

static kvm_status open_device(void *self, uint32_t index, void **device, uint32_t *queues, kvm_error *error) {
    const executor *e = self;
    opened *o = cuda_host_alloc(e->services, sizeof *o);
    if (!o) return bc_out_of_memory(error);
    o->owner = e;
    o->device.api = &e->api;
    o->device.services = e->services;
    o->device.gpu = &e->gpus[index];
    (void)snprintf(o->device.name, sizeof o->device.name, "cuda:%u", index);
    kvm_status status = cuda_gate_open(&o->gate, &o->device, error);
    if (!status) status = cuda_device_open(&o->device, e->forced, error);
    if (status) {
        cuda_gate_close(&o->gate, false);
        cuda_host_free(e->services, o);
        return status;
    }
    for (uint32_t i = 0; i < QUEUES; i++) cuda_queue_init(&o->queues[i], &o->device, i);
    *device = o;
    *queues = QUEUES;
    return KVM_OK;
}

/* Without its context, what we hold goes with the context's last release. */
static void close_device(void *device) {
    opened *o = device;
    CUstreamCaptureMode mode;
    bool has_context = cuda_enter(&o->device, &mode, NULL) == KVM_OK;
    for (int i = 0; i < QUEUES; i++) cuda_queue_close(&o->queues[i], has_context);
    cuda_gate_close(&o->gate, has_context);
    cuda_drop_retired(&o->device, has_context);
    if (has_context) cuda_leave(&o->device, mode);
    cuda_device_close(&o->device);
    cuda_host_free(o->owner->services, o);
}

static kvm_status load(void *device, const kvm_kernel_source *source, void **kernel, kvm_error *error) {
    opened *o = device;
    cuda_kernel *loaded = NULL;
    kvm_status status = cuda_kernel_new(&o->device, source, &loaded, error);
    *kernel = loaded;
    return status;
}

static void unload(void *device, void *kernel) {
    cuda_kernel_free(kernel);
    cuda_tidy(&((opened *)device)->device);
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    opened *o = device;
    *done = 0;
    kvm_status status = cuda_gate_pass(&o->gate, &o->queues[queue], &o->passed[queue], error);
    return status ? status : cuda_execute(&o->queues[queue], commands, count, done, error);
}

static kvm_status allocate(void *device, uint64_t size, void **memory, kvm_error *error) {
    cuda_device *d = &((opened *)device)->device;
    CUstreamCaptureMode mode;
    kvm_status status = cuda_check_not_lost(d, error);
    if (!status) status = cuda_enter(d, &mode, error);
    if (status) return status;
    cuda_resource *block;
    status = cuda_allocate(d, size, &block, error);
    cuda_leave(d, mode);
    *memory = block;
    return status;
}

static void free_memory(void *device, void *memory) {
    cuda_device *d = &((opened *)device)->device;
    if (((cuda_resource *)memory)->is_imported) {
        cuda_host_free(d->services, memory);
        return;
    }
    cuda_retire(d, memory);
    cuda_tidy(d);
}

static kvm_status locate(void *self, uint64_t address, uint32_t *index, kvm_error *error) {
    return cuda_locate(&((executor *)self)->api, address, index, error);
}

static kvm_status import_memory(void *device, uint64_t address, uint64_t size, void **memory,
                                kvm_error *error) {
    opened *o = device;
    cuda_resource *block = NULL;
    kvm_status status =
        cuda_import(&o->device, (uint32_t)(o->device.gpu - o->owner->gpus), address, size, &block, error);
    *memory = block;
    return status;
}

static uint64_t address_of(void *device, void *memory) {
    (void)device;
    return ((cuda_resource *)memory)->address;
}

static kvm_status follow_stream(void *device, uint64_t stream, kvm_error *error) {
    return cuda_gate_follow(&((opened *)device)->gate, stream, error);
}

static kvm_status lead_stream(void *device, uint64_t stream, kvm_error *error) {
    return cuda_gate_lead(&((opened *)device)->gate, stream, error);
}

static const kvm_sharing sharing = {locate, import_memory, address_of, follow_stream, lead_stream};

static kvm_status emit(const kvm_services *services, const kvm_kernel_source *source, const char *variant,
                       kvm_writer writer, void *user, kvm_error *error) {
    ptx_options options;
    bc_arena *arena = NULL;
    ptx_module ptx;
    kvm_status status = ptx_parse_options(variant, &options, error);
    if (!status) status = cuda_translate(services, source, &options, &arena, &ptx, error);
    if (!status && !writer(user, ptx.text.at, ptx.text.count))
        status = bc_fail(error, KVM_ERROR_FILE, "the PTX could not be written");
    bc_arena_free(arena);
    return status;
}

const kvm_executor cuda_executor = {
    .version = KVM_EXECUTOR_VERSION,
    .name = "cuda",
    .finds_gpus = true,
    .open = open_executor,
    .close = close_executor,
    .describe = describe,
    .open_device = open_device,
    .close_device = close_device,
    .load = load,
    .unload = unload,
    .execute = execute,
    .allocate = allocate,
    .free = free_memory,
    .target = "ptx",
    .emit = emit,
    .sharing = &sharing,
};
