/* The executor "model": one device for each kind of target that the GPU passes serve. It drives the model as
 * bytecode/gpu/dispatch.h says to drive a GPU. */
#include "bytecode/support/error.h"
#include "bytecode/variants.h"
#include "tests/gpu_model/model.h"

#include <kvmrt/executor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct profile {
    const char *name;
    bc_gpu_target target;
    bc_gpu_pace long_pace;
    uint64_t short_iterations;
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
        .keeps_tables = true                                                                     \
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
    const kvm_services *services;
    profile profile;
} device;

typedef struct kernel {
    const kvm_kernel_source *source;
    bc_arena *arena;
    bc_variant_table variants;
} kernel;

typedef struct launch {
    const device *device;
    kernel *kernel;
    kvm_job *job;
    bc_arena *scratch;
    kvm_error *error;

    const bc_gpu_kernel *code;
    bc_gpu_pace pace;
    bc_gpu_launch launch;
    bc_gpu_dispatch dispatch;
    uint32_t status[BC_GPU_STATUS_WORDS], *lines;
    uint64_t *array_bytes;
} launch;

enum { SLICE_BLOCKS = 7, LINES_WORDS = 1 << 23 };

static kvm_status open_executor(const kvm_services *services, void **self, uint32_t *device_count,
                                kvm_error *error) {
    device *devices = *self = calloc(BC_COUNT(profiles), sizeof *devices);
    if (!devices) return bc_out_of_memory(error);
    for (size_t k = 0; k < BC_COUNT(profiles); k++) devices[k] = (device){services, profiles[k]};
    *device_count = BC_COUNT(profiles);
    return KVM_OK;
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
    (void)queues, (void)error;
    *opened = (device *)self + index;
    return KVM_OK;
}

static kvm_status load(void *self, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    (void)self;
    kernel *k = calloc(1, sizeof *k);
    if (k) *k = (kernel){.source = source, .arena = bc_arena_new(&bc_libc_allocator)};
    if (k && k->arena) {
        *loaded = k;
        return KVM_OK;
    }
    free(k);
    return bc_out_of_memory(error);
}

static void unload(void *self, void *loaded) {
    (void)self;
    while (bc_take_variant(&((kernel *)loaded)->variants, &bc_libc_allocator)) continue;
    bc_arena_free(((kernel *)loaded)->arena);
    free(loaded);
}

static _Noreturn void fail(const launch *l, const char *what) {
    bc_throw(l->scratch, bc_fail(l->error, KVM_ERROR_DEVICE, "the GPU code of '%s' has %s",
                                 l->kernel->source->name, what));
}

static const bc_gpu_kernel *find_variant(const launch *l, bc_gpu_variant variant) {
    kernel *k = l->kernel;
    bc_gpu_kernel *lowered = bc_find_variant(&k->variants, &variant, sizeof variant);
    if (lowered) return lowered;
    bc_settings settings = *(const bc_settings *)k->source->settings;
    bc_gpu_target target = l->device->profile.target;
    settings.checks = true;
    target.settings = &settings;
    lowered =
        bc_lower_for_gpu(k->arena, k->source->internal, k->source->function, &target, variant, l->error);
    /* As a cache would hand it back. */
    lowered->interface = bc_duplicate(k->arena, lowered->interface, 1, lowered->interface->size);
    if (!bc_add_variant(&k->variants, &bc_libc_allocator, &variant, sizeof variant, lowered))
        bc_throw(k->arena, KVM_ERROR_MEMORY);
    return lowered;
}

static uint64_t whole_words(uint64_t bytes) {
    return (bytes + 3) / 4 * 4;
}

static uint64_t bytes_of(const launch *l, const bc_gpu_input *input) {
    switch (input->kind) {
    case BC_GPU_ARRAY: break;
    case BC_GPU_TABLE: return whole_words(l->code->module->tables.at[input->index].size);
    case BC_GPU_STATUS: return sizeof l->status;
    case BC_GPU_LINES: return LINES_WORDS * sizeof *l->lines;
    case BC_GPU_SAVED: return SLICE_BLOCKS * l->code->interface->saved_bytes;
    default: return sizeof *l->job->stop;
    }
    kvm_type type = l->code->function->params.at[input->index].type;
    const bc_argument *arg = &l->launch.args[input->index];
    uint64_t bytes = bc_element_size(type);
    for (unsigned d = 0; d < type.rank; d++) bytes *= arg->shape[d];
    return input->as_words && bytes ? whole_words(arg->address % 4 + bytes) : bytes;
}

static void choose_code(launch *l) {
    const profile *p = &l->device->profile;
    const bc_gpu_kernel *first = find_variant(l, BC_GPU_FIRST_VARIANT);
    bc_argument *args = BC_NEW(l->scratch, bc_argument, first->function->params.count);
    for (uint32_t k = 0; k < first->function->params.count; k++) {
        const kvm_kernel_arg *arg = &l->job->args[k];
        args[k] = (bc_argument){arg->shape, (uintptr_t)arg->array.memory + arg->array.offset, arg->bits};
    }
    l->launch = (bc_gpu_launch){first->function, l->job->threads, args};
    bc_gpu_variant variant =
        bc_gpu_choose_variant(first->interface, &l->launch, p->short_iterations, p->long_pace);
    l->code = find_variant(l, variant);
    l->pace = variant.pace;
}

static void find_memory(launch *l) {
    const bc_gpu_interface *interface = l->code->interface;
    uint64_t *tables = BC_NEW(l->scratch, uint64_t, l->code->module->tables.count);
    l->array_bytes = BC_NEW(l->scratch, uint64_t, interface->inputs.count);
    for (uint32_t k = 0; k < interface->inputs.count; k++) {
        const bc_gpu_input *input = &bc_gpu_inputs(interface)[k];
        l->array_bytes[k] = bytes_of(l, input);
        if (input->kind != BC_GPU_TABLE) continue;
        const bc_table *table = &l->code->module->tables.at[input->index];
        tables[input->index] =
            (uintptr_t)memcpy(bc_alloc(l->scratch, l->array_bytes[k], 1), table->data, table->size);
    }
    void *saved = bc_alloc(l->scratch, SLICE_BLOCKS, interface->saved_bytes);
    l->lines = interface->prints ? calloc(LINES_WORDS, sizeof *l->lines) : NULL;
    if (interface->prints && !l->lines) bc_throw(l->scratch, KVM_ERROR_MEMORY);
    l->dispatch =
        (bc_gpu_dispatch){.status = (uintptr_t)l->status,
                          .stop = (uintptr_t)l->job->stop,
                          .tables = tables,
                          .lines = (uintptr_t)l->lines,
                          .lines_words = LINES_WORDS,
                          .saved = (uintptr_t)memset(saved, 0x5a, SLICE_BLOCKS * interface->saved_bytes)};
}

static void print_line(void *user, const uint32_t gid[3], const char *line, size_t length) {
    const launch *l = user;
    l->device->services->print(l->job, gid, line, length);
}

static void drain_lines(launch *l) {
    uint64_t dropped;
    kvm_status status = bc_gpu_read_lines(l->code->interface, l->lines, LINES_WORDS, &bc_libc_allocator,
                                          print_line, l, &dropped);
    if (status != KVM_OK) bc_throw(l->scratch, status);
    if (dropped) l->device->services->drop_lines(l->job, dropped);
    memset(l->lines, 0, BC_GPU_LINES_HEADER_WORDS * sizeof *l->lines);
}

static void dispatch(launch *l, uint64_t most_iterations) {
    bc_arena *scratch = bc_arena_child(l->scratch);
    void *arguments = bc_alloc(scratch, l->code->interface->argument_bytes, 1);
    l->dispatch.ticket++;
    bc_gpu_write_arguments(l->code->interface, &l->launch, &l->dispatch, arguments);
    model_run(scratch,
              &(model_dispatch){l->code, &l->device->profile.target, arguments, l->array_bytes,
                                l->dispatch.slice.count, most_iterations},
              l->error);
    bc_arena_free(scratch);
}

static bc_gpu_outcome advance(launch *l) {
    const bc_gpu_interface *interface = l->code->interface;
    dispatch(l, l->pace == BC_GPU_SHORT       ? l->device->profile.short_iterations + interface->upkeep
                : l->pace == BC_GPU_RESUMABLE ? (uint64_t)l->dispatch.fuel + interface->upkeep
                                              : UINT64_MAX);
    uint32_t ticket;
    bc_gpu_outcome outcome = bc_gpu_read_status(l->status, &ticket);
    if (outcome != BC_GPU_FINISHED && (ticket != l->dispatch.ticket || !interface->may_halt))
        fail(l, "an unannounced halt");
    /* Whatever was queued behind a halt must do nothing. */
    if (outcome != BC_GPU_FINISHED) dispatch(l, 0);
    if (interface->prints) drain_lines(l);
    return outcome;
}

/* Pauses at every chance, until a kernel has shown itself too long for that. */
static void run_slice(launch *l) {
    enum { PAUSES_AT_EVERY_CHANCE = 48, MOST_FUEL = 1 << 16 };
    l->dispatch.resumes = false;
    l->dispatch.fuel = 1;
    for (uint32_t pauses = 0;; pauses++) {
        bc_gpu_outcome outcome = advance(l);
        if (outcome == BC_GPU_TRAPPED)
            bc_throw(l->scratch,
                     bc_gpu_describe_trap(l->code->interface, l->code->module, l->status, l->error));
        if (__atomic_load_n(l->job->stop, __ATOMIC_RELAXED))
            bc_throw(l->scratch, bc_fail(l->error, KVM_ERROR_CANCELLED, "cancelled"));
        if (outcome == BC_GPU_FINISHED) return;
        if (outcome != BC_GPU_PAUSED || l->pace != BC_GPU_RESUMABLE) fail(l, "a halt without a cause");
        memset(l->status, 0, sizeof l->status);
        l->dispatch.resumes = true;
        if (pauses >= PAUSES_AT_EVERY_CHANCE && l->dispatch.fuel < MOST_FUEL) l->dispatch.fuel *= 2;
    }
}

static void run_launch(void *context) {
    static const uint32_t max_grid[] = {5, 2, 2};
    launch *l = context;
    l->scratch = bc_arena_child(l->kernel->arena);
    choose_code(l);
    find_memory(l);
    while (bc_gpu_next_slice(&l->dispatch.slice, l->job->blocks, max_grid, SLICE_BLOCKS)) run_slice(l);
}

static kvm_status run_command(const device *d, const kvm_command *command, kvm_error *error) {
    if (command->kind == KVM_COMMAND_LAUNCH) {
        launch l = {.device = d, .kernel = command->job->kernel, .job = command->job, .error = error};
        kvm_status status = bc_try(l.kernel->arena, run_launch, &l);
        bc_arena_free(l.scratch);
        free(l.lines);
        return status == KVM_ERROR_MEMORY ? bc_out_of_memory(error) : status;
    }
    if (!command->size) return KVM_OK;
    bool reads_device = command->kind == KVM_COMMAND_DOWNLOAD || command->kind == KVM_COMMAND_COPY;
    char *to = command->kind == KVM_COMMAND_DOWNLOAD ? command->host
                                                     : (char *)command->to.memory + command->to.offset;
    const char *from = reads_device ? (char *)command->from.memory + command->from.offset : command->host;
    uint64_t piece = command->kind == KVM_COMMAND_FILL ? command->pattern_size : command->size;
    for (uint64_t done = 0; done < command->size; done += piece) memmove(to + done, from, piece);
    return KVM_OK;
}

static kvm_status execute(void *self, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    (void)queue;
    for (*done = 0; *done < count; ++*done) {
        kvm_status status = run_command(self, commands[*done], error);
        if (status != KVM_OK) return status;
    }
    return KVM_OK;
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

const kvm_executor *kvm_executor_entry(void) {
    static const kvm_executor table = {.version = KVM_EXECUTOR_VERSION,
                                       .name = "model",
                                       .open = open_executor,
                                       .close = free,
                                       .describe = describe,
                                       .open_device = open_device,
                                       .load = load,
                                       .unload = unload,
                                       .execute = execute,
                                       .allocate = allocate,
                                       .free = release};
    return &table;
}
