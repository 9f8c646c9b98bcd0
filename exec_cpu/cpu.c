/* The executor table of the CPU. Each variant of a kernel is translated as a launch first needs it. */
#include "exec_cpu/cpu.h"

#include "bytecode/analysis/array_uses.h"
#include "bytecode/support/error.h"
#include "bytecode/variants.h"
#include "exec_cpu/emit.h"
#include "exec_cpu/isa.h"
#include "exec_cpu/native/specialised.h"
#include "exec_cpu/routines/routines.h"
#include "exec_cpu/sums/sums.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

const char *const cpu_device_names[CPU_DEVICES] = {
    [CPU_TIERED] = "cpu", [CPU_INTERPRETED] = "cpu:interp", [CPU_COMPILED] = "cpu:native"};

typedef struct device {
    const struct executor *executor;
    cpu_tiering tiering;
    uint32_t forced_specialising;
} device;

typedef struct executor {
    const kvm_services *services;
    const cpu_isa *isa;
    cpu_toolchain toolchain;
    const char *no_toolchain; /* why, or NULL */
    bool is_probed, has_notified;
    char fault[144]; /* of a toolchain that is missing, or that a probe could not start */
    device devices[CPU_DEVICES];
} executor;

typedef struct kernel {
    const kvm_kernel_source *source;
    const device *device;
    bc_variant_table variants;  /* of cpu_tiers, each with a root arena of its own */
    const cpu_program *first;   /* of the variant that is translated at the load */
    const cpu_routine *routine; /* in place of both, for a host func */
    bool has_sums;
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
    executor *e = allocate(services, sizeof *e);
    if (!e) return bc_out_of_memory(error);
    *e = (executor){.services = services, .isa = isa};
    e->no_toolchain = cpu_find_toolchain(isa, &e->toolchain);
    if (e->no_toolchain && e->toolchain.is_expected) bc_copy_text(e->fault, sizeof e->fault, e->no_toolchain);
    *self = e;
    *device_count = 1;
    return KVM_OK;
}

static void close_executor(void *self) {
    release(((executor *)self)->services, self);
}

static bool compiles(const executor *e, cpu_policy policy) {
    return policy != CPU_INTERPRETED && !e->no_toolchain;
}

void cpu_probe(void *self) {
    executor *e = self;
    if (!e->is_probed && !e->no_toolchain) cpu_probe_toolchain(&e->toolchain, e->fault, sizeof e->fault);
    e->is_probed = true;
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    const executor *e = self;
    char brand[64];
    cpu_brand(brand, sizeof brand);
    bc_copy_text(info->name, sizeof info->name, cpu_device_names[index]);
    const char *fault = index == CPU_TIERED ? e->fault : "";
    const char *tiers = index == CPU_COMPILED ? "native code"
                        : *fault              ? "interpreter only: "
                        : compiles(e, index)  ? "interpreter and native code"
                                              : "interpreter";
    (void)snprintf(info->description, sizeof info->description, "%s, %u thread%s, %s %s%s", brand,
                   e->services->cpu_threads, e->services->cpu_threads == 1 ? "" : "s", e->isa->name, tiers,
                   fault);
    info->kind = KVM_DEVICE_CPU;
    info->features = KVM_FEATURE_F64 | KVM_FEATURE_INT64 | KVM_FEATURE_ATOMIC64;
    info->max_block_threads = BC_MAX_BLOCK_THREADS;
    info->max_shared_bytes = BC_MAX_SHARED_BYTES;
    long pages = sysconf(_SC_PHYS_PAGES), page_size = sysconf(_SC_PAGESIZE);
    info->memory_bytes = pages > 0 && page_size > 0 ? (uint64_t)pages * (uint64_t)page_size : 0;
    info->max_array_bytes = PTRDIFF_MAX;
}

static kvm_status open_device(void *self, uint32_t index, void **opened, uint32_t *queues, kvm_error *error) {
    executor *e = self;
    (void)queues;
    if (index == CPU_COMPILED && e->no_toolchain)
        return bc_fail(error, KVM_ERROR_NO_DEVICE, "device '%s' is absent: %s", cpu_device_names[index],
                       e->no_toolchain);
    uint32_t forced_switch, forced_specialising;
    kvm_status status = bc_read_setting("KVM_NATIVE_AFTER", 0, UINT32_MAX, &forced_switch, error);
    if (!status) status = bc_read_setting("KVM_SPECIALISE_AFTER", 0, UINT32_MAX, &forced_specialising, error);
    if (status) return status;
    e->devices[index] =
        (device){e,
                 {.services = e->services,
                  .policy = index,
                  .toolchain = compiles(e, index) ? &e->toolchain : NULL,
                  .missing = index == CPU_TIERED && e->toolchain.is_expected ? e->no_toolchain : NULL,
                  .has_notified = &e->has_notified,
                  .forced_switch = forced_switch},
                 forced_specialising};
    *opened = &e->devices[index];
    return KVM_OK;
}

typedef struct translation {
    const kernel *kernel;
    cpu_variant variant;
    const cpu_tiers *general; /* if the variant has constants */
    bc_arena *arena;
    cpu_tiers *tiers;
    kvm_error *error;
} translation;

static void translate(void *context) {
    translation *t = context;
    const device *d = t->kernel->device;
    const kvm_kernel_source *source = t->kernel->source;
    t->tiers = cpu_new_tiers(&d->tiering, source,
                             cpu_compile(t->arena, source, t->variant, d->executor->isa, t->error));
    if (t->general)
        cpu_make_specialised(t->tiers, t->general);
    else
        cpu_make_general(t->tiers, d->forced_specialising);
}

/* Threads that race here each translate, and all but one throw theirs away. */
static kvm_status find_variant(kernel *k, cpu_variant variant, const cpu_tiers *general, cpu_tiers **tiers,
                               kvm_error *error) {
    *tiers = bc_find_variant(&k->variants, &variant, sizeof variant);
    if (*tiers) return KVM_OK;
    const kvm_services *services = k->device->executor->services;
    uint64_t start = uv_hrtime();
    translation t = {.kernel = k,
                     .variant = variant,
                     .general = general,
                     .arena = bc_arena_new(&services->allocator),
                     .error = error};
    kvm_status status = t.arena ? bc_try(t.arena, translate, &t) : KVM_ERROR_MEMORY;
    if (!status)
        *tiers = bc_add_variant(&k->variants, &services->allocator, &variant, sizeof variant, t.tiers);
    if (*tiers && *tiers == t.tiers)
        services->translated(services, cpu_device_names[k->device->tiering.policy], k->source,
                             uv_hrtime() - start, false);
    else
        bc_arena_free(t.arena);
    if (*tiers) return KVM_OK;
    if (status && status != KVM_ERROR_MEMORY) return status;
    return bc_fail(error, KVM_ERROR_MEMORY, "out of memory while translating '%s'", k->source->name);
}

static void unload(void *self, void *loaded) {
    const kvm_services *services = ((device *)self)->executor->services;
    kernel *k = loaded;
    for (cpu_tiers *tiers; (tiers = bc_take_variant(&k->variants, &services->allocator));)
        cpu_free_tiers(tiers);
    release(services, k);
}

static const bc_function *function_of(const kernel *k) {
    const bc_module *module = k->source->internal;
    return &module->functions.at[k->source->function];
}

static kvm_status load(void *self, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    const device *d = self;
    kernel *k = allocate(d->executor->services, sizeof *k);
    if (!k) return bc_out_of_memory(error);
    *k = (kernel){.source = source, .device = d};
    if (function_of(k)->kind == KVM_FUNC) k->routine = cpu_find_routine(source->name);
    cpu_tiers *tiers = NULL;
    cpu_variant first = {.checks = BC_UNCHECKED, .rows = CPU_OWN_BLOCKS};
    kvm_status status = k->routine ? KVM_OK : find_variant(k, first, NULL, &tiers, error);
    if (status) {
        unload(self, k);
        return status;
    }
    if (tiers) k->first = cpu_interpreted(tiers);
    k->has_sums = tiers && function_of(k)->array_uses->sums;
    *loaded = k;
    return KVM_OK;
}

static kvm_status choose_variant(kernel *k, const kvm_job *job, cpu_tiers **tiers, kvm_error *error) {
    const bc_kernel *unchecked = k->first->kernel;
    bc_argument args[BC_MAX_KERNEL_PARAMS];
    for (uint32_t p = 0; p < unchecked->function->params.count; p++)
        args[p] = (bc_argument){.shape = job->args[p].shape, .bits = job->args[p].bits};
    cpu_variant variant = {.checks = bc_choose_checks(unchecked->function, unchecked->guards.at,
                                                      unchecked->guards.count, job->threads, args),
                           .rows =
                               cpu_choose_rows(k->first, job, k->device->executor->services->cpu_threads)};
    kvm_status status = find_variant(k, variant, NULL, tiers, error);
    if (!status) variant.constants = cpu_choose_constants(*tiers, job, args);
    if (!variant.constants) return status;
    /* This is only for speed, so past a limit the general variant runs. The checker's findings still count.
     */
    cpu_tiers *specialised;
    status = find_variant(k, variant, *tiers, &specialised, error);
    if (status == KVM_ERROR_STATE) return status;
    if (status)
        *error = (kvm_error){0};
    else if (cpu_has_caught_up(specialised, *tiers, job))
        *tiers = specialised;
    return KVM_OK;
}

static kvm_status plan(void *self, const kvm_job *job, kvm_plan *planned, kvm_error *error) {
    kernel *k = job->kernel;
    const kvm_services *services = ((device *)self)->executor->services;
    if (k->routine)
        return k->routine->plan(services, k->device->executor->isa, function_of(k)->params.at[0].type.scalar,
                                job, planned, error);
    cpu_tiers *tiers;
    kvm_status status = choose_variant(k, job, &tiers, error);
    if (!status) status = cpu_plan_tiers(tiers, job, planned, error);
    if (!status && k->has_sums) status = cpu_plan_sums(services, job, planned, error);
    return status;
}

static kvm_status run(kvm_job *job, void *state, uint64_t first, uint64_t count, void *scratch,
                      kvm_error *error) {
    const kernel *k = job->kernel;
    if (k->routine) return k->routine->run(job, state, scratch);
    return k->has_sums ? cpu_run_sums(job, state, first, count, scratch, error)
                       : cpu_run_tiers(job, state, NULL, first, count, scratch, error);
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
    .target = "cpu",
    .emit = cpu_emit,
};
