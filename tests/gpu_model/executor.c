/* The executor "model": one device for each kind of target that the GPU passes serve. It puts the model under
 * the batch loop of the real executors, and checks what each dispatch promises that loop. */
#include "bytecode/support/error.h"
#include "bytecode/variants.h"
#include "tests/gpu_model/model.h"
#include "vm/gpu/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct profile {
    const char *name;
    bc_gpu_target target;
    bc_gpu_pace long_pace;
    uint32_t short_iterations;
} profile;

static bool has_all(const void *device, bc_gpu_need need) {
    (void)device, (void)need;
    return true;
}

static bool has_some(const void *device, bc_gpu_need need) {
    (void)device;
    return need.op == BC_FMA || (need.op == BC_LOAD && need.type == KVM_U16) ||
           (need.op == BC_ATOMIC_ADD && !need.shared) || (!bc_is_64(need.type) && need.op == BC_POPCNT);
}

#define LIKE_CUDA                                                                                \
    {                                                                                            \
        .has = has_all, .native_warps = true, .barriers_ignore_exits = true, .has_3d_ids = true, \
        .keeps_tables = true, .overlaps_loads = true, .keeps_order = true                        \
    }
#define WITH_SUBGROUPS \
    { .has = has_some, .native_warps = true, .needs_whole_warps = true, .pays_for_untaken_arms = true }

static const profile profiles[] = {
    {"full", LIKE_CUDA, BC_GPU_POLLED, 100000},
    {"bare", {.has = NULL}, BC_GPU_POLLED, 0},
    {"subgroups", WITH_SUBGROUPS, BC_GPU_POLLED, 0},
    {"full-pausing", LIKE_CUDA, BC_GPU_RESUMABLE, 0},
    {"bare-pausing",
     {.has_f64 = true, .never_skips_arms = true, .pays_for_untaken_arms = true},
     BC_GPU_RESUMABLE,
     0},
    {"subgroups-pausing", WITH_SUBGROUPS, BC_GPU_RESUMABLE, 0},
};

typedef struct device {
    gpu_queue queue;
    gpu_traits traits;
    const profile *profile;
    uint64_t now;
    uint32_t pauses; /* of the latest slice */
    bool is_lost;
} device;

typedef struct program {
    gpu_program base;
    const bc_gpu_kernel *code;
} program;

typedef struct kernel {
    gpu_kernel base;
    const kvm_kernel_source *source;
    bc_arena *arena;
    bc_variant_table programs;
} kernel;

static uint64_t whole_words(uint64_t bytes) {
    return (bytes + 3) / 4 * 4;
}

/* ---- Compiling ---- */

typedef struct compilation {
    const device *device;
    kernel *kernel;
    bc_gpu_variant variant;
    kvm_error *error;
} compilation;

static void lower(void *context) {
    const compilation *c = context;
    kernel *k = c->kernel;
    bc_settings settings = *(const bc_settings *)k->source->settings;
    bc_gpu_target target = c->device->profile->target;
    settings.checks = true;
    target.settings = &settings;
    bc_gpu_kernel *code =
        bc_lower_for_gpu(k->arena, k->source->internal, k->source->function, &target, c->variant, c->error);
    program *p = BC_NEW(k->arena, program, 1);
    /* As a cache would hand it back. */
    code->interface = bc_duplicate(k->arena, code->interface, 1, code->interface->size);
    gpu_start_program(&p->base, code->interface, &c->device->traits);
    p->code = code;
    if (!bc_add_variant(&k->programs, &bc_libc_allocator, &c->variant, sizeof c->variant, p))
        bc_throw(k->arena, KVM_ERROR_MEMORY);
}

static kvm_status compile(gpu_queue *queue, gpu_kernel *base, bc_gpu_variant variant, kvm_error *error) {
    kernel *k = (kernel *)base;
    kvm_status status = bc_try(k->arena, lower, &(compilation){(device *)queue, k, variant, error});
    return status == KVM_ERROR_MEMORY ? bc_out_of_memory(error) : status;
}

static gpu_program *find(gpu_kernel *base, bc_gpu_variant variant) {
    return bc_find_variant(&((kernel *)base)->programs, &variant, sizeof variant);
}

/* ---- Dispatching, which runs the blocks at once ---- */

typedef struct run {
    device *device;
    const gpu_launch *launch;
    const bc_gpu_kernel *code;
    bc_gpu_dispatch dispatch;
    bc_arena *arena;
    kvm_error *error;
} run;

static uint64_t saved_bytes(const run *r) {
    const uint32_t *grid = r->dispatch.slice.count;
    return r->code->interface->saved_bytes * grid[0] * grid[1] * grid[2];
}

static uint64_t bytes_of(const run *r, const bc_gpu_input *input) {
    const gpu_queue *queue = &r->device->queue;
    switch (input->kind) {
    case BC_GPU_ARRAY: break;
    case BC_GPU_TABLE: return whole_words(r->code->module->tables.at[input->index].size);
    case BC_GPU_STATUS: return queue->status.size;
    case BC_GPU_LINES: return queue->lines.size;
    case BC_GPU_SAVED: return saved_bytes(r);
    default: return sizeof(uint32_t);
    }
    kvm_type type = r->code->function->params.at[input->index].type;
    const bc_argument *arg = &r->launch->args[input->index];
    uint64_t bytes = bc_element_size(type);
    for (unsigned d = 0; d < type.rank; d++) bytes *= arg->shape[d];
    return input->as_words && bytes ? whole_words(arg->address % 4 + bytes) : bytes;
}

static void run_blocks(run *r, uint64_t most_iterations) {
    const bc_gpu_interface *interface = r->code->interface;
    uint64_t *tables = BC_NEW(r->arena, uint64_t, r->code->module->tables.count);
    uint64_t *array_bytes = BC_NEW(r->arena, uint64_t, interface->inputs.count);
    for (uint32_t k = 0; k < interface->inputs.count; k++) {
        const bc_gpu_input *input = &bc_gpu_inputs(interface)[k];
        array_bytes[k] = bytes_of(r, input);
        if (input->kind != BC_GPU_TABLE) continue;
        const bc_table *table = &r->code->module->tables.at[input->index];
        tables[input->index] =
            (uintptr_t)memcpy(bc_alloc(r->arena, array_bytes[k], 1), table->data, table->size);
    }
    r->dispatch.tables = tables;
    void *arguments = bc_alloc(r->arena, interface->argument_bytes, 1);
    bc_gpu_write_arguments(interface, &r->launch->described, &r->dispatch, arguments);
    model_run(r->arena,
              &(model_dispatch){r->code, &r->device->profile->target, arguments, array_bytes,
                                r->dispatch.slice.count, most_iterations},
              r->error);
}

static _Noreturn void fail(const run *r, const char *what) {
    bc_throw(r->arena, bc_fail(r->error, KVM_ERROR_DEVICE, "the GPU code of '%s' has %s",
                               r->code->function->name, what));
}

static void run_dispatch(void *context) {
    run *r = context;
    const gpu_queue *queue = &r->device->queue;
    const bc_gpu_interface *interface = r->code->interface;
    uint32_t ticket;
    if (bc_gpu_read_status(queue->status.memory, &ticket) == BC_GPU_FINISHED) {
        if (saved_bytes(r) > queue->saved.size) fail(r, "too little room to pause");
        if (saved_bytes(r) && !r->dispatch.resumes) memset(queue->saved.memory, 0x5a, saved_bytes(r));
        bc_gpu_pace pace = r->launch->variant.pace;
        uint64_t iterations = pace == BC_GPU_SHORT ? r->device->profile->short_iterations : r->dispatch.fuel;
        run_blocks(r, pace == BC_GPU_POLLED ? UINT64_MAX : iterations + interface->upkeep);
        if (bc_gpu_read_status(queue->status.memory, &ticket) == BC_GPU_FINISHED) return;
        if (ticket != r->dispatch.ticket || !interface->may_halt) fail(r, "an unannounced halt");
        r->dispatch.ticket++;
    }
    /* Whatever is queued behind a halt must do nothing. */
    run_blocks(r, 0);
}

/* The clock makes a slice pause at every chance, until it has shown itself too long for that. */
static void pass_time(device *d, const bc_gpu_dispatch *dispatch) {
    enum { PAUSES_AT_EVERY_CHANCE = 48, SHORT_DISPATCHES_A_ROUND = 4 };
    d->pauses = dispatch->resumes ? d->pauses + 1 : 0;
    if (!dispatch->fuel)
        d->now += GPU_ROUND_NS / SHORT_DISPATCHES_A_ROUND;
    else
        d->now +=
            d->pauses < PAUSES_AT_EVERY_CHANCE ? (uint64_t)dispatch->fuel * GPU_ROUND_NS : GPU_ROUND_NS / 2;
}

static kvm_status dispatch(gpu_queue *queue, const gpu_launch *launch, bc_gpu_dispatch *next,
                           kvm_error *error) {
    uint32_t running;
    run r = {(device *)queue,
             launch,
             ((program *)launch->program)->code,
             *next,
             bc_arena_new(&bc_libc_allocator),
             error};
    r.dispatch.stop = (uintptr_t)launch->job->stop;
    r.dispatch.running = (uintptr_t)&running;
    kvm_status status = r.arena ? bc_try(r.arena, run_dispatch, &r) : KVM_ERROR_MEMORY;
    bc_arena_free(r.arena);
    pass_time(r.device, next);
    return status == KVM_ERROR_MEMORY ? bc_out_of_memory(error) : status;
}

/* ---- The rest of the driver ---- */

static uint64_t now(gpu_queue *queue) {
    return ((device *)queue)->now;
}

static kvm_status allocate(void *self, uint64_t size, void **memory, kvm_error *error) {
    (void)self;
    *memory = malloc(whole_words(size));
    return *memory ? KVM_OK : bc_out_of_memory(error);
}

static void release(void *self, void *memory) {
    (void)self;
    free(memory);
}

static kvm_status allocate_for_queue(gpu_queue *queue, uint64_t size, void **memory, kvm_error *error) {
    return allocate(queue, size, memory, error);
}

static void release_for_queue(gpu_queue *queue, void *memory) {
    release(queue, memory);
}

static uint64_t address(const void *memory) {
    return (uintptr_t)memory;
}

static kvm_status transfer(gpu_queue *queue, const kvm_command *command, kvm_error *error) {
    if (queue->may_halt)
        return bc_fail(error, KVM_ERROR_DEVICE, "a transfer follows a dispatch that may halt");
    bool reads_device = command->kind == KVM_COMMAND_DOWNLOAD || command->kind == KVM_COMMAND_COPY;
    char *to = command->kind == KVM_COMMAND_DOWNLOAD ? command->host
                                                     : (char *)command->to.memory + command->to.offset;
    const char *from = reads_device ? (char *)command->from.memory + command->from.offset : command->host;
    uint64_t piece = command->kind == KVM_COMMAND_FILL ? command->pattern_size : command->size;
    for (uint64_t done = 0; done < command->size; done += piece) memmove(to + done, from, piece);
    return KVM_OK;
}

static kvm_status await_round(gpu_queue *queue, uint32_t *words, kvm_error *error) {
    (void)error;
    if (words) memcpy(words, queue->status.memory, BC_GPU_STATUS_WORDS * sizeof *words);
    return KVM_OK;
}

static void lose(gpu_queue *queue, kvm_error *error) {
    (void)error;
    ((device *)queue)->is_lost = true;
}

/* ---- The executor ---- */

static kvm_status open_executor(const kvm_services *services, void **self, uint32_t *device_count,
                                kvm_error *error) {
    (void)error;
    *self = (void *)services;
    *device_count = BC_COUNT(profiles);
    return KVM_OK;
}

static void close_executor(void *self) {
    (void)self;
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    (void)self;
    (void)snprintf(info->name, sizeof info->name, "model:%s", profiles[index].name);
    bc_copy_text(info->description, sizeof info->description, "a model of a GPU, for tests");
    info->kind = KVM_DEVICE_CPU;
    info->features = KVM_FEATURE_F64 | KVM_FEATURE_INT64 | KVM_FEATURE_ATOMIC64;
    info->max_block_threads = BC_MAX_BLOCK_THREADS;
    info->max_shared_bytes = BC_MAX_SHARED_BYTES;
    info->memory_bytes = info->max_array_bytes = PTRDIFF_MAX;
}

static kvm_status open_device(void *self, uint32_t index, void **opened, uint32_t *queues, kvm_error *error) {
    static const gpu_driver driver = {.now = now,
                                      .allocate = allocate_for_queue,
                                      .free = release_for_queue,
                                      .address = address,
                                      .find = find,
                                      .compile = compile,
                                      .dispatch = dispatch,
                                      .transfer = transfer,
                                      .wait = await_round,
                                      .lose = lose};
    (void)queues;
    device *d = *opened = calloc(1, sizeof *d);
    if (!d) return bc_out_of_memory(error);
    d->profile = &profiles[index];
    d->traits =
        (gpu_traits){.policy = {d->profile->long_pace, d->profile->short_iterations, 1, 1 << 17, 1 << 24},
                     .max_grid = {5, 2, 2},
                     .processors = 7,
                     .processor_threads = 1,
                     .processor_blocks = 1,
                     .has_timestamps = true};
    d->queue.driver = &driver;
    d->queue.traits = &d->traits;
    d->queue.services = self;
    gpu_settings settings = {0};
    kvm_status status = gpu_read_settings(&settings, error);
    d->traits.forced.specialise_after = settings.specialise_after;
    if (status) free(d);
    return status;
}

static void close_device(void *self) {
    gpu_queue_close(self);
    free(self);
}

static bool is_lost(void *self) {
    return ((device *)self)->is_lost;
}

static void unload(void *self, void *loaded) {
    (void)self;
    while (bc_take_variant(&((kernel *)loaded)->programs, &bc_libc_allocator)) continue;
    bc_arena_free(((kernel *)loaded)->arena);
    free(loaded);
}

static kvm_status load(void *self, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    kernel *k = calloc(1, sizeof *k);
    if (!k) return bc_out_of_memory(error);
    *k = (kernel){.source = source, .arena = bc_arena_new(&bc_libc_allocator)};
    kvm_status status =
        k->arena ? compile(self, &k->base, BC_GPU_FIRST_VARIANT, error) : bc_out_of_memory(error);
    if (status) {
        unload(self, k);
        return status;
    }
    const bc_gpu_kernel *first = ((program *)find(&k->base, BC_GPU_FIRST_VARIANT))->code;
    k->base = (gpu_kernel){first->module, first->function, first->interface};
    *loaded = k;
    return KVM_OK;
}

static kvm_status execute(void *self, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    (void)queue;
    return gpu_execute(self, commands, count, done, error);
}

const kvm_executor *kvm_executor_entry(void) {
    static const kvm_executor table = {.version = KVM_EXECUTOR_VERSION,
                                       .name = "model",
                                       .open = open_executor,
                                       .close = close_executor,
                                       .describe = describe,
                                       .open_device = open_device,
                                       .close_device = close_device,
                                       .load = load,
                                       .unload = unload,
                                       .execute = execute,
                                       .allocate = allocate,
                                       .free = release,
                                       .is_lost = is_lost};
    return &table;
}
