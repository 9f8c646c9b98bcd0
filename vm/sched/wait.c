/* Waiting: help if possible, else spin for a moment, else sleep. */
#include "vm/sched/wait.h"

#include "vm/output/timeline.h"
#include "vm/sched/pool.h"
#include "vm/sched/steps.h"

#include <sched.h>

enum {
    WATCH_NS = 50000, /* about what a sleep and a wake-up cost */
    GRACE_NS = 3000,
    PAUSES_PER_LOOK = 16,
    TASKS_CONSIDERED = 16,
    REFILL_NS = 1000000
};

void vm_announce(kvm_vm *vm) {
    unsigned news = atomic_load_explicit(&vm->news, memory_order_relaxed);
    atomic_store_explicit(&vm->news, news + 1, memory_order_relaxed);
    if (vm->sleepers) uv_cond_broadcast(&vm->changed);
}

/* Work that goes within the grace is quicker done by the thread that has it at hand than shared. */
static bool spin(kvm_vm *vm, bool for_news, unsigned news) {
    unsigned offer = atomic_load_explicit(&vm->offer, memory_order_relaxed);
    for (uint64_t since = uv_hrtime(), yielded = since;;) {
        vm_relax(PAUSES_PER_LOOK);
        if (for_news && atomic_load_explicit(&vm->news, memory_order_relaxed) != news) return true;
        unsigned latest = atomic_load_explicit(&vm->offer, memory_order_relaxed);
        if (latest % 2 && atomic_load_explicit(&vm->is_urgent, memory_order_relaxed)) return true;
        uint64_t now = uv_hrtime();
        if (latest != offer) since = now;
        offer = latest;
        if (now - since >= (offer % 2 ? GRACE_NS : WATCH_NS)) return offer % 2;
        /* On a crowded machine an idle worker may be sitting on the core of the thread that it waits for. */
        if (!for_news && now - yielded >= GRACE_NS) {
            (void)sched_yield();
            yielded = uv_hrtime();
        }
    }
}

bool vm_watch(kvm_vm *vm, bool for_news) {
    unsigned news = atomic_load_explicit(&vm->news, memory_order_relaxed);
    vm->pool.watching++;
    vm_unlock(vm);
    bool seen = spin(vm, for_news, news);
    vm_lock(vm);
    vm->pool.watching--;
    return seen;
}

static bool conflicts(const vm_task *task, const vm_task *other) {
    VM_EACH_USE (use, task)
        VM_EACH_USE (other_use, other)
            if (use->buffer == other_use->buffer && (use->writes || other_use->writes)) return true;
    return false;
}

static bool is_needed_by(const vm_task *task, const vm_task *goal) {
    const vm_task *whole = task->parent ? task->parent->task : task;
    if (task == goal || whole == goal) return true;
    if (goal->parent) return task->parent == goal->parent && conflicts(task, goal);
    return whole->id < goal->id && (goal->kind == VM_SYNC || conflicts(whole, goal));
}

static vm_task *find_work(kvm_vm *vm, const vm_wait *wait) {
    if (wait->help == VM_HELP_NONE) return NULL;
    vm_link *link = vm->pool.ready.first;
    for (unsigned i = 0; link && i < TASKS_CONSIDERED; i++, link = link->next) {
        vm_task *task = VM_ITEM(link, vm_task, in_stage);
        if (vm_pool_has_room_for(task) && (wait->help == VM_HELP_ANY || is_needed_by(task, wait->goal)))
            return task;
    }
    return NULL;
}

static void sleep_until(kvm_vm *vm, uint64_t deadline_ns) {
    enum { LONGEST_SLEEP_S = 3600 }; /* libuv adds the time of day to it, unchecked */
    vm_pool_wake_if_needed(vm);
    vm->sleepers++;
    if (deadline_ns == KVM_FOREVER) {
        uv_cond_wait(&vm->changed, &vm->lock);
    } else {
        uint64_t now = uv_hrtime(), longest = LONGEST_SLEEP_S * UINT64_C(1000000000);
        uint64_t left = deadline_ns > now ? deadline_ns - now : 0;
        (void)uv_cond_timedwait(&vm->changed, &vm->lock, left < longest ? left : longest);
    }
    vm->sleepers--;
}

bool vm_await(kvm_vm *vm, const vm_wait *wait) {
    for (bool hopeful = wait->help != VM_HELP_NONE;;) {
        vm_run_scheduler(vm);
        if (wait->is_over(vm, wait->context)) return true;
        if (wait->deadline_ns != KVM_FOREVER && uv_hrtime() >= wait->deadline_ns) return false;
        vm_task *task = find_work(vm, wait);
        if (task) {
            vm_pool_run(task);
            hopeful = true;
        } else if (hopeful && !vm->pool.ready.first && vm_pool_has_idle_core(vm)) {
            hopeful = vm_watch(vm, true);
        } else {
            sleep_until(vm, wait->deadline_ns);
        }
    }
}

typedef struct milestone {
    const vm_task *task;
    vm_task_state state;
} milestone;

static bool is_reached(const kvm_vm *vm, const void *context) {
    (void)vm;
    const milestone *wanted = context;
    return wanted->task->state >= wanted->state;
}

bool vm_await_task(vm_task *task, vm_task_state state, uint64_t timeout_ns) {
    vm_wait wait = {.is_over = is_reached,
                    .context = &(milestone){task, state},
                    .help = VM_HELP_GOAL,
                    .goal = task,
                    .deadline_ns = KVM_FOREVER};
    if (timeout_ns != KVM_FOREVER) {
        wait.help = VM_HELP_NONE;
        if (__builtin_add_overflow(uv_hrtime(), timeout_ns, &wait.deadline_ns))
            wait.deadline_ns = KVM_FOREVER;
    }
    task->awaited = true;
    return vm_await(task->vm, &wait);
}

kvm_status vm_task_wait(vm_task *task, uint64_t timeout_ns, kvm_error *error) {
    kvm_vm *vm = task->vm;
    if (task->state != VM_ENDED) {
        if (!timeout_ns) return KVM_PENDING;
        uint64_t start_ns = vm_timeline_now(vm);
        bool ended = vm_await_task(task, VM_ENDED, timeout_ns);
        vm_timeline_add_wait(vm, task->kind == VM_SYNC ? "sync" : "wait", task->id, start_ns);
        if (!ended) return KVM_PENDING;
    }
    if (timeout_ns == KVM_FOREVER) vm_timeline_flush(vm);
    return vm_task_collect(task, error);
}

typedef struct level {
    kvm_vm *vm;
    uint32_t below;
} level;

static bool has_sunk(const kvm_vm *vm, const void *context) {
    const level *wanted = context;
    if (vm->queued < wanted->below) return true;
    if (vm->wake_below < wanted->below) wanted->vm->wake_below = wanted->below;
    return false;
}

/* Waiting for half the queue saves a wake-up for each task, but the other half may never end. */
static bool await_room_until(kvm_vm *vm, uint64_t deadline_ns) {
    uint32_t length = vm->options.queue_length;
    if (vm->queued < length) return true;
    uint64_t start_ns = vm_timeline_now(vm), refill_ns = uv_hrtime() + REFILL_NS;
    level wanted = {vm, length / 2 + 1};
    vm_wait wait = {.is_over = has_sunk,
                    .context = &wanted,
                    .deadline_ns = refill_ns < deadline_ns ? refill_ns : deadline_ns};
    bool has_room = vm_await(vm, &wait);
    if (!has_room) {
        wanted.below = length;
        wait.deadline_ns = deadline_ns;
        has_room = vm_await(vm, &wait);
    }
    vm_timeline_add_wait(vm, "full queue", 0, start_ns);
    return has_room;
}

kvm_status vm_await_room(kvm_vm *vm, kvm_error *error) {
    uint32_t length = vm->options.queue_length;
    if (vm->queued < length) return KVM_OK;
    if (vm_in_callback(vm)) {
        bc_fail(error, KVM_ERROR_STATE, "the queue is full, and a callback cannot wait for room");
        bc_hint(error, "raise 'queue_length' above %u", length);
        return KVM_ERROR_STATE;
    }
    await_room_until(vm, KVM_FOREVER);
    return KVM_OK;
}

static bool holds_at_most(const kvm_vm *vm, const void *bytes) {
    uint64_t held = vm->needing_room ? UINT64_MAX : vm->released_bytes;
    return held <= *(const uint64_t *)bytes || !vm->queued;
}

static kvm_status wait_for_room(kvm_vm *vm, uint64_t held_bytes, uint64_t timeout_ns, kvm_error *error) {
    if (vm->queued < vm->options.queue_length && holds_at_most(vm, &held_bytes)) return KVM_OK;
    if (!timeout_ns) return KVM_PENDING;
    kvm_status status = vm_check_may_wait(vm, error);
    if (status) return status;
    vm_wait wait = {.is_over = holds_at_most, .context = &held_bytes};
    if (__builtin_add_overflow(uv_hrtime(), timeout_ns, &wait.deadline_ns)) wait.deadline_ns = KVM_FOREVER;
    return vm_await(vm, &wait) && await_room_until(vm, wait.deadline_ns) ? KVM_OK : KVM_PENDING;
}

kvm_status kvm_vm_wait_for_room(kvm_vm *vm, uint64_t held_bytes, uint64_t timeout_ns, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status || !__atomic_load_n(&vm->queued, __ATOMIC_RELAXED)) return status;
    vm_enter(vm);
    status = wait_for_room(vm, held_bytes, timeout_ns, error);
    vm_leave(vm);
    return status;
}
