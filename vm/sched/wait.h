/* Waiting, and helping meanwhile. All but vm_relax are locked, and those that wait let go of the lock. */
#ifndef VM_SCHED_WAIT_H
#define VM_SCHED_WAIT_H

#include "vm/sched/task.h"

/* A waiter takes on only work that it would have to wait for anyway: any other might never end. */
typedef enum vm_help { VM_HELP_NONE, VM_HELP_GOAL, VM_HELP_ANY } vm_help;

typedef struct vm_wait {
    bool (*is_over)(const kvm_vm *vm, const void *context);
    const void *context;
    vm_help help;
    const vm_task *goal;  /* for VM_HELP_GOAL */
    uint64_t deadline_ns; /* by uv_hrtime, or KVM_FOREVER */
} vm_wait;

/* False if the deadline came first. Whatever makes `is_over` true must announce it. */
bool vm_await(kvm_vm *vm, const vm_wait *wait);
void vm_announce(kvm_vm *vm);

/* Waits until the task has reached `state`, which is VM_READY or VM_ENDED. */
bool vm_await_task(vm_task *task, vm_task_state state, uint64_t timeout_ns);

/* The task's status, or KVM_PENDING. */
kvm_status vm_task_wait(vm_task *task, uint64_t timeout_ns, kvm_error *error);

/* Waits until the queue is not full. */
kvm_status vm_await_room(kvm_vm *vm, kvm_error *error);

/* Spins for a moment without the lock, and says whether it saw work to take or, if `for_news`, an
 * announcement. */
bool vm_watch(kvm_vm *vm, bool for_news);

static inline void vm_relax(unsigned times) {
    for (unsigned i = 0; i < times; i++) {
#if defined(__x86_64__) || defined(__i386__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#else
        atomic_signal_fence(memory_order_seq_cst);
#endif
    }
}

#endif
