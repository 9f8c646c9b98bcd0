/* Making, locking and releasing a VM. */
#include "vm/vm.h"

#include "vm/buffer/scratch.h"
#include "vm/cache/cache.h"
#include "vm/device/device.h"
#include "vm/output/timeline.h"
#include "vm/sched/pool.h"
#include "vm/sched/wait.h"
#include "vm/sched/workers.h"
#include "vm/support/quota.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_QUEUE_LENGTH = 1024, MAX_CPU_THREADS = 4096, LOCK_ATTEMPTS = 24 };

void vm_lock(kvm_vm *vm) {
    /* It is held for far less time than a sleep takes. */
    for (unsigned attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (!uv_mutex_trylock(&vm->lock)) return;
        vm_relax(attempt + 1);
    }
    uv_mutex_lock(&vm->lock);
}

void vm_unlock(kvm_vm *vm) {
    vm_pool_wake_if_needed(vm);
    uv_mutex_unlock(&vm->lock);
}

kvm_status vm_check_handle(const kvm_vm *vm, const char *what, kvm_error *error) {
    if (!vm) {
        bc_fail(error, KVM_ERROR_ARGUMENT, "the %s is NULL", what);
        return KVM_ERROR_ARGUMENT;
    }
    if (!vm_process_is_child(&vm->process)) return KVM_OK;
    bc_fail(error, KVM_ERROR_STATE, "this VM belongs to the process that forked this one");
    bc_hint(error, "create a new VM in the child");
    return KVM_ERROR_STATE;
}

void vm_enter(kvm_vm *vm) {
    vm_lock(vm);
    vm->api_calls++;
}

void vm_leave(kvm_vm *vm) {
    vm_run_scheduler(vm);
    vm->api_calls--;
    if (!vm_close_if_abandoned(vm)) vm_unlock(vm);
}

void vm_callback_begin(kvm_vm *vm, vm_callback *callback) {
    callback->thread = uv_thread_self();
    vm_list_append(&vm->callbacks, &callback->link);
    vm_unlock(vm);
}

void vm_callback_end(kvm_vm *vm, vm_callback *callback) {
    vm_lock(vm);
    vm_list_remove(&vm->callbacks, &callback->link);
    if (vm->released) vm_announce(vm);
}

bool vm_in_callback(const kvm_vm *vm) {
    for (const vm_link *link = vm->callbacks.first; link; link = link->next) {
        uv_thread_t self = uv_thread_self();
        if (uv_thread_equal(&self, &VM_ITEM(link, vm_callback, link)->thread)) return true;
    }
    return false;
}

kvm_status vm_check_may_wait(const kvm_vm *vm, kvm_error *error) {
    if (!vm_in_callback(vm)) return KVM_OK;
    bc_fail(error, KVM_ERROR_STATE, "a callback cannot wait");
    bc_hint(error, "ask for an event, and poll it or give it a callback");
    return KVM_ERROR_STATE;
}

/* Makes the VM's first `count` locks and conditions go away. */
enum { SYNC_OBJECTS = 5 };
static void destroy_sync_objects(kvm_vm *vm, int count) {
    if (count > 0) uv_mutex_destroy(&vm->lock);
    if (count > 1) uv_mutex_destroy(&vm->drivers_lock);
    if (count > 2) uv_cond_destroy(&vm->changed);
    if (count > 3) uv_cond_destroy(&vm->pool.workers.wake_up);
    if (count > 4) uv_cond_destroy(&vm->callers.workers.wake_up);
}

static int create_sync_objects(kvm_vm *vm) {
    if (uv_mutex_init(&vm->lock)) return 0;
    if (uv_mutex_init(&vm->drivers_lock)) return 1;
    if (uv_cond_init(&vm->changed)) return 2;
    if (uv_cond_init(&vm->pool.workers.wake_up)) return 3;
    if (uv_cond_init(&vm->callers.workers.wake_up)) return 4;
    return SYNC_OBJECTS;
}

static void free_vm(kvm_vm *vm, int sync_objects) {
    kvm_allocator allocator = vm->options.allocator;
    vm_drivers_close(vm);
    vm_cache_free(vm->cache);
    vm_pool_free(vm);
    vm_failures_free(vm);
    vm_timeline_free(vm);
    destroy_sync_objects(vm, sync_objects);
    vm_process_forget(&vm->process);
    vm_free(&allocator, vm);
}

bool vm_close_if_abandoned(kvm_vm *vm) {
    if (vm->handles || vm->api_calls || vm->closing) return false;
    if (vm->unfinished.first || vm->notices.first || vm->callbacks.first) return false;
    vm->closing = true;
    vm_join_workers(vm);
    vm_scratch_trim(vm);
    vm_run_scheduler(vm);
    vm_unlock(vm);
    free_vm(vm, SYNC_OBJECTS);
    return true;
}

static uint32_t usable_cores(void) {
    uint64_t cores = uv_available_parallelism(), quota = vm_quota_cores("");
    return (uint32_t)(quota < cores ? quota : cores);
}

static void fill_in_defaults(kvm_vm_options *options) {
    if (!options->allocator.resize) options->allocator = bc_libc_allocator;
    if (!options->device) options->device = getenv("KVM_DEVICE");
    if (!options->device || !*options->device) options->device = "auto";
    if (!options->cpu_threads) options->cpu_threads = usable_cores();
    if (options->cpu_threads > MAX_CPU_THREADS) options->cpu_threads = MAX_CPU_THREADS;
    if (!options->queue_length) options->queue_length = DEFAULT_QUEUE_LENGTH;
}

kvm_status kvm_vm_create(const kvm_vm_options *options, kvm_vm **vm, kvm_error *error) {
    if (!vm) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the VM is NULL");
    *vm = NULL;
    kvm_vm_options chosen;
    kvm_status status = vm_read_sized(&chosen, sizeof chosen, options, "kvm_vm_options", error);
    if (!status) status = vm_validate_checks(chosen.checks, error);
    if (status) return status;
    fill_in_defaults(&chosen);
    bc_settings settings;
    status = vm_read_settings(&settings, error);
    if (status) return status;

    size_t name_size = strlen(chosen.device) + 1;
    kvm_vm *made = vm_alloc(&chosen.allocator, sizeof *made + name_size);
    if (!made) return bc_out_of_memory(error);
    chosen.device = memcpy(made + 1, chosen.device, name_size);
    made->options = chosen;
    made->settings = settings;
    made->cache = vm_cache_new(&made->options);
    made->handles = 1;
    made->timeline.origin_ns = uv_hrtime();
    vm_process_note(&made->process);

    int sync_objects = create_sync_objects(made);
    if (sync_objects < SYNC_OBJECTS || !made->cache || !vm_failures_init(made) || !vm_drivers_init(made)) {
        free_vm(made, sync_objects);
        return bc_out_of_memory(error);
    }
    *vm = made;
    return KVM_OK;
}

static bool is_quiet(const kvm_vm *vm, const void *unused) {
    (void)unused;
    return !vm->unfinished.first && !vm->notices.first && !vm->callbacks.first;
}

kvm_status kvm_vm_release(kvm_vm *vm) {
    kvm_status status = vm ? vm_check_handle(vm, "VM", NULL) : KVM_OK;
    if (!vm || status) return status;
    vm_enter(vm);
    vm->released = true;
    if (!vm_in_callback(vm)) {
        vm_await(vm, &(vm_wait){.is_over = is_quiet, .help = VM_HELP_ANY, .deadline_ns = KVM_FOREVER});
        vm->silenced = true;
    }
    vm_failure *uncollected = vm_failure_take_first(vm, UINT64_MAX);
    if (uncollected) status = uncollected->error.status;
    vm_failure_release(vm, uncollected);
    vm->handles--;
    vm_leave(vm);
    return status;
}
