/* Starting, waking and ending the VM's threads. */
#include "vm/sched/workers.h"

#include "vm/sched/pool.h"

#include <pthread.h>
#include <signal.h>

typedef struct member {
    vm_link link;
    uv_thread_t thread;
    kvm_vm *vm;
    vm_workers *workers;
    vm_work work;
    void *context;
    uint32_t number;
} member;

static void serve(void *argument) {
    member *self = argument;
    kvm_vm *vm = self->vm;
    vm_workers *workers = self->workers;
    vm_lock(vm);
    while (!vm->closing) {
        self->work(vm, self->context, self->number);
        if (vm_close_if_abandoned(vm)) return;
        workers->sleeping++;
        vm_pool_wake_if_needed(vm);
        while (!workers->wake_ups && !vm->closing) uv_cond_wait(&workers->wake_up, &vm->lock);
        if (workers->wake_ups) workers->wake_ups--;
    }
    vm_unlock(vm);
}

/* The host program's signals are for its own threads, so ours start with them blocked. */
static bool start(member *new_member) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    static const int kept[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    for (size_t i = 0; i < BC_COUNT(kept); i++) sigdelset(&blocked, kept[i]);
    if (pthread_sigmask(SIG_SETMASK, &blocked, &before)) return false;
    bool started = !uv_thread_create(&new_member->thread, serve, new_member);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool vm_wake_worker(kvm_vm *vm, vm_workers *workers, uint32_t limit, vm_work work, void *context) {
    if (workers->sleeping) {
        workers->sleeping--;
        workers->wake_ups++;
        uv_cond_signal(&workers->wake_up);
        return true;
    }
    if (workers->size >= limit) return false;
    member *new_member = vm_alloc(&vm->options.allocator, sizeof *new_member);
    if (!new_member) return false;
    *new_member =
        (member){.vm = vm, .workers = workers, .work = work, .context = context, .number = workers->size};
    if (!start(new_member)) {
        vm_free(&vm->options.allocator, new_member);
        return false;
    }
    workers->size++;
    vm_list_append(&vm->threads, &new_member->link);
    return true;
}

void vm_join_workers(kvm_vm *vm) {
    uv_thread_t self = uv_thread_self();
    for (member *leaver; (leaver = VM_ITEM(vm_list_pop(&vm->threads), member, link));) {
        uv_cond_broadcast(&leaver->workers->wake_up);
        vm_unlock(vm);
        if (uv_thread_equal(&self, &leaver->thread))
            (void)pthread_detach(leaver->thread);
        else
            (void)uv_thread_join(&leaver->thread);
        vm_free(&vm->options.allocator, leaver);
        vm_lock(vm);
    }
}
