/* Starting, waking and ending the VM's threads. */
#include "vm/sched/crew.h"

#include "vm/sched/pool.h"

#include <pthread.h>
#include <signal.h>

typedef struct member {
    vm_link link;
    uv_thread_t thread;
    kvm_vm *vm;
    vm_crew *crew;
    vm_shift shift;
    void *context;
    uint32_t number;
} member;

static void serve(void *argument) {
    member *self = argument;
    kvm_vm *vm = self->vm;
    vm_crew *crew = self->crew;
    vm_lock(vm);
    while (!vm->closing) {
        self->shift(vm, self->context, self->number);
        if (vm_close_if_abandoned(vm)) return;
        crew->sleeping++;
        vm_pool_rouse(vm);
        while (!crew->summons && !vm->closing) uv_cond_wait(&crew->bell, &vm->lock);
        if (crew->summons) crew->summons--;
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

bool vm_crew_summon(kvm_vm *vm, vm_crew *crew, uint32_t limit, vm_shift shift, void *context) {
    if (crew->sleeping) {
        crew->sleeping--;
        crew->summons++;
        uv_cond_signal(&crew->bell);
        return true;
    }
    if (crew->size >= limit) return false;
    member *new_member = vm_alloc(&vm->options.allocator, sizeof *new_member);
    if (!new_member) return false;
    *new_member = (member){.vm = vm, .crew = crew, .shift = shift, .context = context, .number = crew->size};
    if (!start(new_member)) {
        vm_free(&vm->options.allocator, new_member);
        return false;
    }
    crew->size++;
    vm_list_append(&vm->threads, &new_member->link);
    return true;
}

void vm_crews_dismiss(kvm_vm *vm) {
    uv_thread_t self = uv_thread_self();
    for (member *leaver; (leaver = VM_ITEM(vm_list_pop(&vm->threads), member, link));) {
        uv_cond_broadcast(&leaver->crew->bell);
        vm_unlock(vm);
        if (uv_thread_equal(&self, &leaver->thread))
            (void)pthread_detach(leaver->thread);
        else
            (void)uv_thread_join(&leaver->thread);
        vm_free(&vm->options.allocator, leaver);
        vm_lock(vm);
    }
}
