/* The executor table of the CPU: one device, whose kernels are compiled for the interpreter as launches need
 * each variant. */
#include "exec_cpu/cpu.h"

#include "bytecode/support/error.h"
#include "exec_cpu/isa.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

typedef struct device {
    const kvm_services *services;
    const cpu_isa *isa;
    char skipped_passes[128];
} device;

typedef struct kernel {
    const kvm_kernel_source *source;
    const device *device;
    cpu_program *programs[BC_VARIANTS]; /* set once, atomically; each has a root arena of its own */
} kernel;

static void *allocate(const kvm_services *services, size_t size) {
    return services->allocator.resize(services->allocator.user, NULL, size);
}

static void release(const kvm_services *services, void *memory) {
    services->allocator.resize(services->allocator.user, memory, 0);
}

static kvm_status open_executor(const kvm_services *services, void **self, uint32_t *device_count,
                                kvm_error *error) {
    const cpu_isa *isa;
    kvm_status status = cpu_choose_isa(getenv("KVM_CPU_ISA"), &isa, error);
    if (status != KVM_OK) return status;
    device *d = allocate(services, sizeof *d);
    if (!d) return bc_out_of_memory(error);
    const char *skipped = getenv("KVM_SKIP_PASSES");
    *d = (device){.services = services, .isa = isa};
    bc_copy_text(d->skipped_passes, sizeof d->skipped_passes, skipped ? skipped : "");
    *self = d;
    *device_count = 1;
    return KVM_OK;
}

static void close_executor(void *self) {
    release(((device *)self)->services, self);
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    const device *d = self;
    char brand[64];
    (void)index;
    cpu_brand(brand, sizeof brand);
    bc_copy_text(info->name, sizeof info->name, "cpu");
    (void)snprintf(info->description, sizeof info->description, "%s, %u thread%s, %s interpreter", brand,
                   d->services->cpu_threads, d->services->cpu_threads == 1 ? "" : "s", d->isa->name);
    info->kind = KVM_DEVICE_CPU;
    info->features = KVM_FEATURE_F64 | KVM_FEATURE_INT64 | KVM_FEATURE_ATOMIC64;
    info->max_block_threads = BC_MAX_BLOCK_THREADS;
    info->max_shared_bytes = BC_MAX_SHARED_BYTES;
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    info->memory_bytes = pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : 0;
    info->max_array_bytes = PTRDIFF_MAX;
}

static kvm_status open_device(void *self, uint32_t index, void **opened, uint32_t *queues, kvm_error *error) {
    (void)index, (void)queues, (void)error;
    *opened = self;
    return KVM_OK;
}

static bool keeps(bc_op op, kvm_scalar type, bool fast) {
    (void)type, (void)fast;
    return op == BC_RAND_U32;
}

typedef struct translation {
    const kernel *kernel;
    bc_variant variant;
    bc_arena *arena;
    cpu_program *program;
    kvm_error *error;
} translation;

static void translate(void *context) {
    translation *t = context;
    const device *d = t->kernel->device;
    const kvm_kernel_source *source = t->kernel->source;
    bc_target target = {.wide = t->variant == BC_WIDE,
                        .guards_hold = t->variant == BC_UNCHECKED,
                        .keeps = keeps,
                        .skipped_passes = d->skipped_passes};
    t->program = cpu_compile(bc_lower_kernel(t->arena, source->internal, source->function, &target, t->error),
                             &target, d->isa);
}

/* Threads that race here each translate, and all but one throw theirs away. */
static kvm_status find_program(kernel *k, bc_variant wanted, cpu_program **program, kvm_error *error) {
    *program = __atomic_load_n(&k->programs[wanted], __ATOMIC_ACQUIRE);
    if (*program) return KVM_OK;
    const kvm_services *services = k->device->services;
    uint64_t start = uv_hrtime();
    translation t = {
        .kernel = k, .variant = wanted, .arena = bc_arena_new(&services->allocator), .error = error};
    kvm_status status = t.arena ? bc_try(t.arena, translate, &t) : KVM_ERROR_MEMORY;
    if (status == KVM_OK && __atomic_compare_exchange_n(&k->programs[wanted], program, t.program, false,
                                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        *program = t.program;
        services->translated(services, "cpu", k->source, uv_hrtime() - start, false);
        return KVM_OK;
    }
    bc_arena_free(t.arena);
    return status == KVM_ERROR_MEMORY
               ? bc_fail(error, status, "out of memory while translating '%s'", k->source->name)
               : status;
}

static void unload(void *self, void *loaded) {
    kernel *k = loaded;
    for (bc_variant v = 0; v < BC_VARIANTS; v++)
        if (k->programs[v]) bc_arena_free(k->programs[v]->kernel->code.arena);
    release(((device *)self)->services, k);
}

static kvm_status load(void *self, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    const device *d = self;
    kernel *k = allocate(d->services, sizeof *k);
    if (!k) return bc_out_of_memory(error);
    *k = (kernel){.source = source, .device = d};
    cpu_program *program;
    kvm_status status = find_program(k, BC_UNCHECKED, &program, error);
    if (status == KVM_OK)
        *loaded = k;
    else
        unload(self, k);
    return status;
}

static bc_variant variant_for(const bc_kernel *unchecked, const kvm_job *job) {
    bc_argument args[BC_MAX_KERNEL_PARAMS];
    for (uint32_t p = 0; p < unchecked->function->params.count; p++) args[p].shape = job->args[p].shape;
    return bc_choose_variant(unchecked->function, unchecked->guards.at, unchecked->guards.count, job->threads,
                             args);
}

static kvm_status plan(void *self, const kvm_job *job, kvm_plan *planned, kvm_error *error) {
    kernel *k = job->kernel;
    cpu_program *program;
    (void)self;
    kvm_status status = find_program(k, variant_for(k->programs[BC_UNCHECKED]->kernel, job), &program, error);
    if (status == KVM_OK)
        *planned = (kvm_plan){cpu_count_batches(program, job, k->device->services->cpu_threads),
                              program->frame_size, program};
    return status;
}

static kvm_status run(kvm_job *job, void *state, uint64_t first_piece, uint64_t piece_count, void *scratch,
                      kvm_error *error) {
    const cpu_program *program = state;
    const kernel *k = job->kernel;
    cpu_batch batch = {
        .frame = scratch, .program = program, .job = job, .services = k->device->services, .error = error};
    kvm_status status = program->isa->run(&batch, first_piece, piece_count);
    return status == KVM_ERROR_CANCELLED ? bc_fail(error, status, "cancelled") : status;
}

const kvm_executor cpu_executor = {
    .version = KVM_EXECUTOR_VERSION,
    .name = "cpu",
    .open = open_executor,
    .close = close_executor,
    .describe = describe,
    .open_device = open_device,
    .load = load,
    .unload = unload,
    .plan = plan,
    .run = run,
};
