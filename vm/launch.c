/* Launching a kernel, for the API and for host functions alike. */
#include "vm/launch.h"

#include "exec_cpu/cpu.h"
#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/module/derived.h"
#include "vm/module/module.h"
#include "vm/output/lines.h"
#include "vm/sched/claims.h"
#include "vm/stages.h"
#include "vm/tape/hooks.h"
#include "vm/values.h"

#include <inttypes.h>
#include <math.h>

/* This many instructions, over all threads, take about as long as handing a task to another thread. */
enum { BRIEF_COST = 16384 };
/* Most of what a short loop counts is its own test and step, which all threads take as one. */
enum { BRIEF_COST_WITH_LOOPS = 4 * BRIEF_COST };

kvm_grid kvm_threads(uint32_t x, uint32_t y, uint32_t z) {
    return (kvm_grid){KVM_GRID_THREADS, x, y, z};
}

kvm_grid kvm_blocks(uint32_t x, uint32_t y, uint32_t z) {
    return (kvm_grid){KVM_GRID_BLOCKS, x, y, z};
}

kvm_grid kvm_cover(uint32_t x, uint32_t y, uint32_t z) {
    return (kvm_grid){KVM_GRID_COVER, x, y, z};
}

static kvm_status size_axis(const bc_function *kernel, kvm_grid_unit unit, unsigned axis, uint32_t size,
                            kvm_job *job, kvm_error *error) {
    uint32_t block = kernel->block[axis];
    uint32_t blocks = unit == KVM_GRID_BLOCKS ? size : (size - 1) / block + 1;
    uint64_t whole = (uint64_t)blocks * block, threads = unit == KVM_GRID_THREADS ? size : whole;
    if (threads > UINT32_MAX) {
        bc_fail(error, KVM_ERROR_REFUSED,
                "the launch of '%s' has %" PRIu64 " threads along %c, and the limit is %" PRIu32,
                kernel->name, threads, "xyz"[axis], UINT32_MAX);
        bc_hint(error, "spread the threads over more axes, or give each more work");
        return KVM_ERROR_REFUSED;
    }
    if (threads != whole && kernel->facts.needs_whole_blocks) {
        bc_fail(error, KVM_ERROR_REFUSED,
                "kernel '%s' has a barrier, so it needs whole blocks, and %u threads along %c are no "
                "multiple of %u",
                kernel->name, size, "xyz"[axis], block);
        bc_hint(error, "launch whole blocks ('cover', 'blocks' or --blocks), and test 'gid' against the size "
                       "in the kernel");
        return KVM_ERROR_REFUSED;
    }
    job->threads[axis] = (uint32_t)threads;
    job->blocks[axis] = blocks;
    return KVM_OK;
}

static bool is_written(const bc_param *param) {
    return param->type.access & KVM_OUT;
}

static uint64_t bytes_of(const kvm_value *array) {
    return vm_array_bytes(array->type, array->as.array.shape);
}

static bool overlap(const kvm_value *a, const kvm_value *b) {
    return a->type.rank && b->type.rank && a->as.array.buffer == b->as.array.buffer &&
           vm_ranges_overlap(a->as.array.offset, bytes_of(a), b->as.array.offset, bytes_of(b));
}

static kvm_status check_arrays(const bc_function *kernel, const kvm_device *device, const kvm_value *args,
                               size_t arg_count, kvm_error *error) {
    const bc_param *params = kernel->params.at;
    uint64_t limit = device->info.max_array_bytes;
    for (size_t i = 0; i < arg_count; i++) {
        if (!params[i].type.rank) continue;
        if (limit && bytes_of(&args[i]) > limit)
            return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                           "'%s' has %" PRIu64 " bytes, and an array on device '%s' has at most %" PRIu64,
                           params[i].name, bytes_of(&args[i]), device->info.name, limit);
        for (size_t other = 0; is_written(&params[i]) && other < arg_count; other++) {
            if (other == i || !overlap(&args[i], &args[other])) continue;
            bc_fail(error, KVM_ERROR_REFUSED, "kernel '%s' may write '%s', which overlaps its argument '%s'",
                    kernel->name, params[i].name, params[other].name);
            bc_hint(error, "pass a copy as one of the two, or use a single 'inout' parameter");
            return KVM_ERROR_REFUSED;
        }
    }
    return KVM_OK;
}

/* An estimate of the instructions of all threads together, which is never far too low; or infinity. */
static kvm_status weigh(const kvm_function *kernel, const kvm_device *device, const kvm_job *job,
                        const kvm_value *args, size_t arg_count, double *cost, kvm_error *error) {
    double threads = (double)job->threads[0] * job->threads[1] * job->threads[2];
    *cost = kernel->cost == UINT32_MAX ? (double)INFINITY : kernel->cost * threads;
    if (kernel->cost != UINT32_MAX || !device->executor->run) return KVM_OK;
    const bc_footprint *footprint;
    kvm_status status = vm_find_footprint(kernel, &footprint, error);
    if (status) return status;
    bc_argument given[BC_MAX_KERNEL_PARAMS];
    uint64_t bits[BC_MAX_KERNEL_PARAMS][KVM_MAX_COMPONENTS];
    for (uint32_t p = 0; p < kernel->code->params.count; p++) {
        const kvm_value *value = vm_argument(kernel, args, arg_count, p);
        if (!value->type.rank) vm_value_to_bits(value, bits[p]);
        given[p] = (bc_argument){.shape = value->as.array.shape, .bits = bits[p]};
    }
    /* A loop takes as long for one thread as for a warp. */
    *cost = bc_count_instructions(footprint, job->threads, given) * fmax(threads, BC_WARP_SIZE);
    if (*cost <= BRIEF_COST_WITH_LOOPS) *cost = 1;
    return KVM_OK;
}

static uint64_t most_chunks(double cost) {
    return cost < (double)INT64_MAX ? ((uint64_t)cost - 1) / BRIEF_COST + 1 : UINT64_MAX;
}

/* A kernel with loops might spin on an earlier block; and a small launch of one has little data to keep near.
 */
static bool may_start_anywhere(const kvm_function *kernel, const kvm_job *job) {
    enum { FEWEST_THREADS = 1 << 16 };
    return kernel->cost != UINT32_MAX ||
           (!kernel->may_wait &&
            (double)job->threads[0] * job->threads[1] * job->threads[2] >= FEWEST_THREADS);
}

static void copy_argument(vm_task *task, uint32_t index, const kvm_value *value) {
    const bc_param *param = &task->function->code->params.at[index];
    kvm_kernel_arg *arg = &task->launch.args[index];
    if (!param->type.rank) {
        vm_value_to_bits(value, arg->bits);
        return;
    }
    const kvm_view *view = &value->as.array;
    arg->array.offset = view->offset;
    for (unsigned d = 0; d < param->type.rank; d++) arg->shape[d] = view->shape[d];
    task->launch.buffers[index] = view->buffer;
    vm_task_use(task, view->buffer, is_written(param), false);
}

static vm_task *new_launch(const kvm_function *kernel, kvm_device *device, const kvm_job *job,
                           const kvm_value *args, size_t arg_count, double cost) {
    kvm_vm *vm = device->vm;
    uint32_t count = kernel->code->params.count;
    void *extra;
    uint64_t chunks = most_chunks(cost);
    uint32_t partitions = may_start_anywhere(kernel, job) ? vm_count_partitions(vm, chunks) : 0;
    size_t size = count * (sizeof(kvm_kernel_arg) + sizeof(void *)) + partitions * sizeof(vm_partition);
    vm_task *task = vm_task_new(vm, VM_LAUNCH, count, size, &extra);
    if (!task) return NULL;
    task->function = kernel;
    task->device = device;
    task->most_chunks = chunks;
    vm_launch *launch = &task->launch;
    launch->task = task;
    launch->arg_count = count;
    launch->args = extra;
    launch->buffers = (kvm_buffer **)(launch->args + count);
    task->partitions = (vm_partition *)(launch->buffers + count);
    task->partition_count = partitions;
    launch->job = *job;
    launch->job.args = launch->args;
    launch->job.stop = &task->stop;
    for (uint32_t i = 0; i < count; i++) copy_argument(task, i, vm_argument(kernel, args, arg_count, i));

    task->may_print = kernel->code->facts.prints && vm->options.on_output;
    if (!task->may_print) return task;
    launch->lines = vm_lines_new(&vm->options.allocator, kernel->code->block);
    if (launch->lines) return task;
    vm_task_discard(task);
    return NULL;
}

kvm_status vm_launch_new(const kvm_function *kernel, kvm_device *device, kvm_grid grid, const kvm_value *args,
                         size_t arg_count, vm_task **task, kvm_error *error) {
    const uint32_t sizes[3] = {grid.x, grid.y, grid.z};
    bool is_empty = !grid.x || !grid.y || !grid.z;
    kvm_job job = {0};
    kvm_status status = is_empty ? KVM_OK : check_arrays(kernel->code, device, args, arg_count, error);
    for (unsigned axis = 0; axis < 3 && !is_empty && !status; axis++)
        status = size_axis(kernel->code, grid.unit, axis, sizes[axis], &job, error);
    double cost = 0;
    if (!is_empty && !status) status = weigh(kernel, device, &job, args, arg_count, &cost, error);
    if (status && error) bc_copy_text(error->function, sizeof error->function, kernel->code->name);
    if (status) return status;
    *task = is_empty ? vm_task_new(device->vm, VM_TOUCH, 0, 0, NULL)
                     : new_launch(kernel, device, &job, args, arg_count, cost);
    if (!*task) return bc_out_of_memory(error);
    if (!is_empty) status = vm_stage_launch(*task, error);
    if (status) vm_task_discard(*task);
    return status;
}

static bool suit_a_routine(const bc_function *func, const kvm_value *args) {
    uint32_t length = args[0].as.array.shape[0];
    for (uint32_t p = 1; p < func->params.count; p++) {
        uint32_t other = args[p].type.rank ? args[p].as.array.shape[0] : 0;
        if (other && (other != length || overlap(&args[0], &args[p]))) return false;
    }
    return length > 0;
}

kvm_status vm_routine_new(const kvm_function *func, kvm_device *device, const kvm_value *args, vm_task **task,
                          kvm_error *error) {
    enum { COST_PER_ELEMENT = 32 };
    *task = NULL;
    if (device->executor != &cpu_executor || !suit_a_routine(func->code, args)) return KVM_OK;
    kvm_job job = {.threads = {1, 1, 1}, .blocks = {1, 1, 1}};
    kvm_status status = vm_device_load(device, func, &job.kernel, error);
    if (status) return status;
    double cost = (double)args[0].as.array.shape[0] * COST_PER_ELEMENT;
    *task = new_launch(func, device, &job, args, func->code->params.count, cost);
    if (!*task) return bc_out_of_memory(error);
    (*task)->needs_room = device->vm->options.max_memory;
    return KVM_OK;
}

kvm_status kvm_launch(const kvm_function *kernel, kvm_grid grid, const kvm_value *args, size_t arg_count,
                      const kvm_run_options *options, kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = vm_check_arguments(kernel, KVM_KERNEL, args, arg_count, error);
    if (status) return status;
    if ((unsigned)grid.unit > KVM_GRID_COVER)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "a grid has no unit %d", grid.unit);
    kvm_device *device;
    vm_task *task;
    status = vm_device_choose(kernel->module, options, &device, error);
    if (!status) status = vm_launch_new(kernel, device, grid, args, arg_count, &task, error);
    if (status) return status;
    if (options && options->size >= offsetof(kvm_run_options, line) + sizeof options->line) {
        task->caller_file = options->file;
        task->caller_line = (uint32_t)options->line;
    }
    vm_borrow_numbers(task, options);
    return vm_task_run(task, false, event, error);
}
