/* The threads that run CPU work.
 *
 * A task is cut into pieces, which threads claim as claims.h describes. A thread without work watches for
 * more for a moment before it sleeps, so a stream of launches wakes nobody. */
#include "vm/sched/pool.h"

#include "vm/buffer/scratch.h"
#include "vm/device/device.h"
#include "vm/output/timeline.h"
#include "vm/sched/claims.h"
#include "vm/sched/wait.h"
#include "vm/sched/workers.h"
#include "vm/support/floats.h"

#include <string.h>

enum {
    PROGRESS_STEPS = 128,  /* a long launch counts its progress about this often */
    LONG_STEP_NS = 200000, /* a launch is long if one such step takes this */
    WAKE_AT_ONCE = 2       /* each thread that joins a task wakes this many more */
};

/* What a thread needs to run a kernel. It outlives the launch, to be used again. */
typedef struct workbench {
    vm_link link;
    const vm_task *task; /* while it is in use */
    uv_thread_t owner;   /* the last thread that used it */
    uint32_t partition;  /* where that thread started */
    vm_block scratch;
    kvm_error error; /* zeros between failures */
} workbench;

static void serve(kvm_vm *vm, void *context, uint32_t number);

static bool wake_one(kvm_vm *vm) {
    uint32_t limit =
        vm->pool.running < vm->options.cpu_threads ? vm->options.cpu_threads : vm->pool.running + 1;
    bool found = vm_wake_worker(vm, &vm->pool.workers, limit, serve, NULL);
    vm->pool.watching += found;
    return found;
}

/* Later submissions, which may be endless, can take every thread while an earlier one is in host code or on
 * another device. Its next task then gets one thread more. */
static bool has_thread_for(const vm_task *task) {
    const vm_pool *pool = &task->vm->pool;
    if (pool->running < task->vm->options.cpu_threads) return true;
    for (const vm_link *link = pool->busy.first; link; link = link->next)
        if (VM_ITEM(link, workbench, link)->task->id <= task->id) return false;
    return true;
}

void vm_pool_wake(kvm_vm *vm) {
    vm_pool *pool = &vm->pool;
    const vm_task *first = VM_ITEM(pool->ready.first, vm_task, in_stage);
    bool has_work = first && has_thread_for(first);
    if (has_work != pool->offer % 2) atomic_store_explicit(&vm->offer, ++pool->offer, memory_order_relaxed);
    if (!has_work) return;
    bool is_urgent = first->state == VM_RUNNING && first->partition_count;
    if (is_urgent != atomic_load_explicit(&vm->is_urgent, memory_order_relaxed))
        atomic_store_explicit(&vm->is_urgent, is_urgent, memory_order_relaxed);
    uint32_t wanted = first->state == VM_RUNNING || first->in_stage.next ? WAKE_AT_ONCE : 1;
    while (pool->watching < wanted && (!pool->watching || vm_pool_has_idle_core(vm)) && wake_one(vm))
        continue;
}

static bool precedes(const vm_task *task, const vm_link *link) {
    const vm_task *other = VM_ITEM(link, vm_task, in_stage);
    return task->id != other->id ? task->id < other->id : task->step_number < other->step_number;
}

/* The oldest task comes first, so that later work, which may be endless, never takes its last thread. */
static void put_on_offer(vm_task *task) {
    vm_list *ready = &task->vm->pool.ready;
    vm_link *previous = ready->first && precedes(task, ready->first) ? NULL : ready->last;
    while (previous && precedes(task, previous)) previous = previous->previous;
    vm_list_insert(ready, previous, &task->in_stage);
    task->on_offer = true;
}

bool vm_pool_offer(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (!vm->pool.workers.size && !wake_one(vm)) return false;
    put_on_offer(task);
    /* A waiter runs its own transfer even while kernels hold every thread. */
    if (task->awaited && task->kind == VM_TRANSFER) vm_announce(vm);
    return true;
}

void vm_pool_withdraw(vm_task *task) {
    vm_list_remove(&task->vm->pool.ready, &task->in_stage);
    task->on_offer = false;
}

bool vm_pool_has_room_for(const vm_task *task) {
    return task->kind == VM_TRANSFER || has_thread_for(task);
}

static kvm_job *job_of(vm_task *launch) {
    return &vm_task_stage(launch, launch->stage)->job;
}

static kvm_status take_scratch(vm_task *task, kvm_error *error) {
    vm_lock(task->vm);
    kvm_status status = vm_scratch_take(task->device, 0, task->scratch_size, &task->scratch, error);
    vm_unlock(task->vm);
    return status;
}

static kvm_status plan(vm_task *task, workbench *bench) {
    if (task->kind == VM_TRANSFER) {
        task->plan.pieces = vm_transfer_pieces(&task->transfer);
        return KVM_OK;
    }
    const kvm_device *device = task->device;
    kvm_status status = task->scratch_size && !task->scratch ? take_scratch(task, &bench->error) : KVM_OK;
    if (status) return status;
    vm_bind_arrays(vm_task_stage(task, task->stage), task->scratch);
    status = device->executor->plan(device->handle, job_of(task), &task->plan, &bench->error);
    if (status) task->plan.then = NULL;
    return status;
}

/* Runs a chunk of a launch, at most `*step` pieces at a time. A quick step makes that 0: no more steps. */
static kvm_status run_pieces(vm_task *task, uint64_t first, uint64_t count, uint64_t *step,
                             workbench *bench) {
    for (uint64_t end = first + count; first < end && !vm_task_is_stopped(task); first += count) {
        bool is_step = *step && *step < end - first;
        count = is_step ? *step : end - first;
        uint64_t start_ns = is_step ? uv_hrtime() : 0;
        kvm_status status = task->device->executor->run(job_of(task), task->plan.state, first, count,
                                                        bench->scratch.bytes, &bench->error);
        if (status) return status;
        if (is_step && uv_hrtime() - start_ns < LONG_STEP_NS) *step = 0;
        if (!vm_task_is_short(task)) atomic_fetch_add_explicit(&task->done, count, memory_order_release);
    }
    return KVM_OK;
}

static kvm_status run_chunks(vm_task *task, bool shared, workbench *bench) {
    const kvm_allocator *allocator = &task->vm->options.allocator;
    if (task->plan.scratch_size > bench->scratch.size || !bench->scratch.bytes) {
        vm_block_free(allocator, &bench->scratch);
        if (!vm_block_create(allocator, task->plan.scratch_size, &bench->scratch))
            return bc_out_of_memory(&bench->error);
    }
    uint64_t first = 0, count = task->plan.pieces;
    uint64_t step = vm_task_is_short(task) ? 0 : count / PROGRESS_STEPS + 1;
    vm_claimant claimant = {.partition = bench->partition};
    kvm_status status = KVM_OK;
    do {
        if (shared) count = vm_claim(task, &claimant, &first);
        if (!count || vm_task_is_stopped(task)) break;
        if (task->kind == VM_TRANSFER)
            vm_transfer_run(&task->transfer, first, count);
        else
            status = run_pieces(task, first, count, &step, bench);
    } while (shared && !status);
    return status;
}

/* Without the lock. The first thread in plans the task, and offers it to the others if it is worth sharing.
 */
static kvm_status work(vm_task *task, bool is_first, workbench *bench) {
    if (!is_first) return run_chunks(task, true, bench);
    kvm_vm *vm = task->vm;
    kvm_status status = task->plan.pieces ? KVM_OK : plan(task, bench);
    if (status) return status;
    bool shared = task->plan.pieces > 1 && vm->options.cpu_threads > 1 && task->most_chunks > 1;
    if (task->kind == VM_LAUNCH) job_of(task)->is_alone = !shared;
    if (shared) {
        vm_lock(vm);
        put_on_offer(task);
        vm_unlock(vm);
    }
    return run_chunks(task, shared, bench);
}

/* This thread's last one if that is free, else the one that has been idle longest. NULL without memory. */
static workbench *take_bench(kvm_vm *vm) {
    uv_thread_t self = uv_thread_self();
    vm_link *link = vm->pool.spare.first;
    while (link && link->next && !uv_thread_equal(&VM_ITEM(link, workbench, link)->owner, &self))
        link = link->next;
    if (link) vm_list_remove(&vm->pool.spare, link);
    workbench *bench =
        link ? VM_ITEM(link, workbench, link) : vm_alloc(&vm->options.allocator, sizeof *bench);
    if (bench) bench->owner = self;
    return bench;
}

static void work_at_bench(vm_task *task, bool is_first) {
    kvm_vm *vm = task->vm;
    workbench *bench = take_bench(vm);
    if (!bench) {
        vm_task_fail(task, KVM_ERROR_MEMORY, &vm->no_memory->error);
        return;
    }
    bench->task = task;
    bench->partition = vm_choose_partition(task, bench->partition);
    vm_list_append(&vm->pool.busy, &bench->link);
    vm->pool.running++;
    vm_unlock(vm);
    vm_floats floats;
    vm_floats_enter(&floats);
    kvm_status status = work(task, is_first, bench);
    vm_floats_leave(&floats);
    vm_lock(vm);
    vm->pool.running--;
    vm_list_remove(&vm->pool.busy, &bench->link);
    if (status) {
        vm_task_fail(task, status, &bench->error);
        memset(&bench->error, 0, sizeof bench->error);
    }
    vm_list_insert(&vm->pool.spare, NULL, &bench->link);
}

/* Lets go of the lock. */
static void follow_plan(vm_task *task) {
    kvm_plan ended = task->plan;
    kvm_error error;
    task->is_finishing = true;
    task->plan = (kvm_plan){.state = ended.state};
    if (!ended.then) return;
    memset(&error, 0, sizeof error);
    vm_unlock(task->vm);
    vm_floats floats;
    vm_floats_enter(&floats);
    kvm_status status = ended.then(job_of(task), &task->plan, &error);
    vm_floats_leave(&floats);
    vm_lock(task->vm);
    if (status) vm_task_fail(task, status, &error);
}

/* Once a plan's pieces have run, sets the task up for the executor's next plan or for its own next stage.
 * False if there is neither. */
static bool go_on(vm_task *task) {
    if (!task->plan.then && !task->stages) return false;
    follow_plan(task);
    if (!task->plan.pieces && (++task->stage >= task->stage_count || vm_task_is_stopped(task))) {
        vm_scratch_put_back(task->scratch, !vm_task_is_stopped(task));
        return false;
    }
    vm_reset_claims(task);
    return true;
}

void vm_pool_run(vm_task *task) {
    bool is_first = task->state != VM_RUNNING;
    if (is_first) {
        if (task->on_offer) vm_pool_withdraw(task);
        task->state = VM_RUNNING;
        task->start_ns = vm_timeline_now(task->vm);
        vm_note_writes(task);
    }
    do {
        task->runners++;
        work_at_bench(task, is_first);
        if (task->on_offer) vm_pool_withdraw(task);
        if (--task->runners) return;
        is_first = true;
    } while (go_on(task));
    vm_timeline_add_task(task, vm_timeline_now(task->vm));
    vm_task_finish(task);
}

static void serve(kvm_vm *vm, void *context, uint32_t number) {
    (void)context;
    (void)number;
    vm->pool.watching--;
    for (bool hopeful = true; !vm->closing;) {
        vm_task *task = VM_ITEM(vm->pool.ready.first, vm_task, in_stage);
        if (task && has_thread_for(task)) {
            vm_pool_run(task);
            vm_run_scheduler(vm);
            hopeful = true;
        } else if (hopeful && vm_pool_has_idle_core(vm)) {
            hopeful = vm_watch(vm, false);
        } else {
            return;
        }
    }
}

void vm_pool_free(kvm_vm *vm) {
    for (workbench *bench; (bench = VM_ITEM(vm_list_pop(&vm->pool.spare), workbench, link));) {
        vm_block_free(&vm->options.allocator, &bench->scratch);
        vm_free(&vm->options.allocator, bench);
    }
}
