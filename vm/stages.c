#include "vm/stages.h"

#include "bytecode/analysis/array_uses.h"
#include "vm/buffer/scratch.h"
#include "vm/module/derived.h"

#include <string.h>

/* Scratch may take this much, or this share of the device's memory, before it is traded for time. */
enum { AMPLE_BYTES = 256 << 20, AMPLE_SHARE = 32, MOST_SHARE = 2 };

typedef struct scheduling {
    const vm_task *task;
    const bc_footprint *footprint;
    const vm_derived *derived;
    bc_scratch_budget budget;
    bc_arena *arena;
    bc_stages stages;
    kvm_error *error;
} scheduling;

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static bc_scratch_budget find_budget(const kvm_device *device) {
    uint64_t memory = device->info.memory_bytes, most = memory ? memory / MOST_SHARE : UINT64_MAX;
    if (device->info.max_array_bytes) most = least(most, device->info.max_array_bytes);
    most = least(most, vm_scratch_room(&device->driver->services));
    return (bc_scratch_budget){
        least(most, memory / AMPLE_SHARE > AMPLE_BYTES ? memory / AMPLE_SHARE : AMPLE_BYTES), most};
}

static void schedule(void *context) {
    scheduling *s = context;
    const kvm_job *job = &s->task->launch.job;
    bc_argument args[BC_MAX_KERNEL_PARAMS];
    double terms[BC_MAX_KERNEL_PARAMS];
    for (uint32_t p = 0; p < s->task->launch.arg_count; p++)
        args[p] = (bc_argument){.shape = job->args[p].shape, .bits = job->args[p].bits};
    bc_count_accesses(s->footprint, job->threads, args, terms);
    s->stages =
        bc_schedule_sums(s->arena, &s->derived->accumulation, job->threads, args, terms, s->budget, s->error);
}

static void bind_argument(const vm_launch *launch, vm_launch *stage, uint32_t index,
                          const bc_stage_arg *from) {
    kvm_kernel_arg *arg = &stage->args[index];
    if (from->source == BC_FROM_LAUNCH || from->source == BC_FROM_VIEW) {
        *arg = launch->args[from->param];
        stage->buffers[index] = launch->buffers[from->param];
    }
    if (from->source != BC_FROM_LAUNCH) memcpy(arg->shape, from->shape, sizeof arg->shape);
    if (from->source == BC_FROM_NUMBER) arg->bits[0] = from->bits;
    if (from->source == BC_FROM_SCRATCH) arg->array.offset = from->bits;
    stage->is_in_scratch[index] = from->source == BC_FROM_SCRATCH;
}

static kvm_status fill_stage(vm_task *task, const kvm_function *kernel, const bc_stage *from,
                             vm_launch *stage, kvm_error *error) {
    /* The built-in executors always say when they have stopped early. Others need not. */
    static const uint32_t never = 0;
    stage->job =
        (kvm_job){.args = stage->args,
                  .stop = from->cleans_scratch && !task->device->driver->is_built_in ? &never : &task->stop};
    stage->task = task;
    stage->lines = task->launch.lines;
    for (unsigned axis = 0; axis < 3; axis++) {
        stage->job.threads[axis] = from->threads[axis];
        stage->job.blocks[axis] = (from->threads[axis] - 1) / kernel->code->block[axis] + 1;
    }
    for (uint32_t p = 0; p < stage->arg_count; p++) bind_argument(&task->launch, stage, p, &from->args[p]);
    return vm_device_load(task->device, kernel, &stage->job.kernel, error);
}

static kvm_status add_stages(vm_task *task, const kvm_module *module, const bc_stages *stages,
                             kvm_error *error) {
    size_t count = stages->list.count, arg_count = 0;
    BC_EACH (const bc_stage, stage, stages->list)
        arg_count += module->functions[stage->kernel].code->params.count;
    size_t size =
        count * sizeof(vm_launch) + arg_count * (sizeof(kvm_kernel_arg) + sizeof(void *) + sizeof(bool));
    vm_launch *made = task->stages = vm_alloc(&task->vm->options.allocator, size);
    if (!made) return bc_out_of_memory(error);
    task->stage_count = (uint32_t)count;
    task->scratch_size = stages->scratch_size;
    kvm_kernel_arg *args = (kvm_kernel_arg *)(made + count);
    kvm_buffer **buffers = (kvm_buffer **)(args + arg_count);
    bool *flags = (bool *)(buffers + arg_count);
    kvm_status status = KVM_OK;
    for (size_t k = 0; k < count && !status; k++) {
        const kvm_function *kernel = &module->functions[stages->list.at[k].kernel];
        made[k] = (vm_launch){.args = args,
                              .buffers = buffers,
                              .is_in_scratch = flags,
                              .arg_count = kernel->code->params.count};
        args += made[k].arg_count;
        buffers += made[k].arg_count;
        flags += made[k].arg_count;
        status = fill_stage(task, kernel, &stages->list.at[k], &made[k], error);
    }
    return status;
}

static kvm_status stage_sums(vm_task *task, const bc_footprint *footprint, const vm_derived *derived,
                             kvm_error *error) {
    scheduling s = {.task = task,
                    .footprint = footprint,
                    .derived = derived,
                    .budget = find_budget(task->device),
                    .arena = bc_arena_new(&task->vm->options.allocator),
                    .error = error};
    kvm_status status = vm_try(s.arena, schedule, &s, error);
    if (!status) status = add_stages(task, derived->module, &s.stages, error);
    bc_arena_free(s.arena);
    return status;
}

static bool needs_accumulator(const vm_driver *driver, const kvm_function *kernel) {
    return kernel->code->array_uses->sums && !driver->has_accumulator;
}

static kvm_status stage_atomics(vm_task *task, kvm_error *error) {
    const kvm_function *kernel = task->function;
    const bc_footprint *footprint;
    kvm_status status = vm_find_footprint(kernel, &footprint, error);
    if (status) return status;
    vm_recipe recipe = {bc_owned_arrays(footprint, task->launch.job.threads),
                        needs_accumulator(task->device->driver, kernel)};
    /* A plain addition would lose a sum's subnormals there. */
    if (task->device->info.flushes_f32_subnormals || task->device->info.flushes_f64_subnormals)
        recipe.plain_updates &= ~kernel->code->array_uses->sums;
    task->needs_room = task->vm->options.max_memory && kernel->code->array_uses->sums & ~recipe.plain_updates;
    if (recipe.plain_updates || recipe.accumulates) {
        const vm_derived *derived;
        status = vm_derive(kernel, recipe, &derived, error);
        if (status) return status;
        if (derived->accumulation.module) return stage_sums(task, footprint, derived, error);
        kernel = derived->kernel;
    }
    return vm_device_load(task->device, kernel, &task->launch.job.kernel, error);
}

kvm_status vm_stage_launch(vm_task *task, kvm_error *error) {
    const kvm_function *kernel = task->function;
    if (!kernel->code->array_uses->has_atomics || task->device->driver->is_checker)
        return vm_device_load(task->device, kernel, &task->launch.job.kernel, error);
    /* A device must be able to run the kernel as it is written, whatever this launch makes of it. */
    kvm_status status = vm_device_check(&task->device->info, kernel, error);
    if (!status) status = stage_atomics(task, error);
    if (status) vm_name_kernel(kernel, error);
    return status;
}

kvm_status vm_general_kernel(const vm_driver *driver, const kvm_function *kernel,
                             const kvm_function **general, kvm_error *error) {
    *general = kernel;
    if (!needs_accumulator(driver, kernel)) return KVM_OK;
    const vm_derived *derived;
    kvm_status status = vm_derive(kernel, (vm_recipe){.accumulates = true}, &derived, error);
    if (status)
        vm_name_kernel(kernel, error);
    else
        *general = derived->kernel;
    return status;
}
