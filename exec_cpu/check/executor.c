/* The checker's executor table. A launch is one piece, so one thread runs all of it. */
#include "exec_cpu/check/check.h"
#include "exec_cpu/check/launch.h"

#include <uv.h>

typedef struct device {
    const kvm_services *services;
    uint32_t checks;
    uint64_t machine_bytes;
} device;

typedef struct kernel {
    bc_arena *arena; /* holds this too */
    const device *device;
    const chk_program *program;
} kernel;

static kvm_status open_executor(const kvm_services *services, void **self, uint32_t *device_count,
                                kvm_error *error) {
    *device_count = KVM_CHECK_ALL + 1;
    device *devices = *self =
        services->allocator.resize(services->allocator.user, NULL, *device_count * sizeof *devices);
    if (!devices) return bc_out_of_memory(error);
    uint64_t total = uv_get_total_memory(), allowed = uv_get_constrained_memory();
    if (!total) total = UINT64_MAX;
    for (uint32_t checks = 0; checks < *device_count; checks++)
        devices[checks] = (device){services, checks, allowed && allowed < total ? allowed : total};
    return KVM_OK;
}

static void close_executor(void *self) {
    const kvm_allocator *allocator = &((device *)self)->services->allocator;
    allocator->resize(allocator->user, self, 0);
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    (void)self, (void)index;
    bc_copy_text(info->name, sizeof info->name, "cpu (checked)");
    info->kind = KVM_DEVICE_CPU;
    info->features = KVM_FEATURE_F64 | KVM_FEATURE_INT64 | KVM_FEATURE_ATOMIC64;
    info->max_block_threads = BC_MAX_BLOCK_THREADS;
    info->max_shared_bytes = BC_MAX_SHARED_BYTES;
}

static kvm_status open_device(void *self, uint32_t index, void **opened, uint32_t *queues, kvm_error *error) {
    (void)queues, (void)error;
    *opened = (device *)self + index;
    return KVM_OK;
}

typedef struct translation {
    kernel made;
    const kvm_kernel_source *source;
    void **loaded;
    kvm_error *error;
} translation;

static void translate(void *context) {
    translation *t = context;
    bc_arena *arena = t->made.arena;
    t->made.program = chk_new_program(arena, chk_lower(arena, t->source, t->error));
    *t->loaded = bc_duplicate(arena, &t->made, 1, sizeof t->made);
}

static kvm_status load(void *self, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    const device *d = self;
    translation t = {{bc_arena_new(&d->services->allocator), d, NULL}, source, loaded, error};
    kvm_status status = t.made.arena ? bc_try(t.made.arena, translate, &t) : KVM_ERROR_MEMORY;
    if (status) bc_arena_free(t.made.arena);
    if (status != KVM_ERROR_MEMORY) return status;
    return bc_fail(error, status, "out of memory while translating '%s'", source->name);
}

static void unload(void *self, void *loaded) {
    (void)self;
    bc_arena_free(((kernel *)loaded)->arena);
}

static kvm_status plan(void *self, const kvm_job *job, kvm_plan *planned, kvm_error *error) {
    (void)self, (void)job, (void)error;
    *planned = (kvm_plan){.pieces = 1};
    return KVM_OK;
}

static void run_launch(void *context) {
    chk_run_launch(context);
}

static kvm_status run(kvm_job *job, void *state, uint64_t first, uint64_t count, void *scratch,
                      kvm_error *error) {
    (void)state, (void)first, (void)count, (void)scratch;
    const kernel *k = job->kernel;
    const device *d = k->device;
    uint64_t room = d->services->scratch_room(d->services);
    chk_launch l = {.arena = bc_arena_new(&d->services->allocator),
                    .program = k->program,
                    .services = d->services,
                    .job = job,
                    .error = error,
                    .finds_races = d->checks & KVM_CHECK_RACES,
                    .finds_nans = d->checks & KVM_CHECK_NAN,
                    .room = room < d->machine_bytes ? room : d->machine_bytes};
    kvm_status status = l.arena ? bc_try(l.arena, run_launch, &l) : KVM_ERROR_MEMORY;
    bc_arena_free(l.arena);
    if (status == KVM_ERROR_MEMORY && error->status != status) return bc_out_of_memory(error);
    return status == KVM_ERROR_CANCELLED ? KVM_OK : status;
}

const kvm_executor chk_executor = {
    .version = KVM_EXECUTOR_VERSION,
    .name = "check",
    .open = open_executor,
    .close = close_executor,
    .describe = describe,
    .open_device = open_device,
    .load = load,
    .unload = unload,
    .plan = plan,
    .run = run,
};
