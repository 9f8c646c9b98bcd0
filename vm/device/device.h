/* Executors and their devices. Nothing here wants the VM's lock held. */
#ifndef VM_DEVICE_DEVICE_H
#define VM_DEVICE_DEVICE_H

#include "vm/vm.h"

/* An executor, as one VM knows it. */
typedef struct vm_driver {
    vm_link link;
    kvm_vm *vm;
    kvm_services services;
    const kvm_executor *executor; /* NULL if its library is unusable */
    char name[48];
    bool is_built_in, has_library, is_open;
    bool is_checker;
    bool has_accumulator; /* it makes sums exact by itself */
    bool is_inherited;    /* it may have GPUs, but not for this forked process */
    uv_lib_t library;
    void *self;
    uint32_t device_count;
    char absent[512];  /* why it has no device; empty until it has been tried */
    uint64_t build[4]; /* of the library's file and the executor's; see cache/cache.c */
    bool has_build;
} vm_driver;

static inline vm_driver *vm_driver_of(const kvm_services *services) {
    return (vm_driver *)((const char *)services - offsetof(vm_driver, services));
}

struct kvm_device {
    kvm_vm *vm;
    vm_link link;
    const vm_driver *driver;
    const kvm_executor *executor;
    uint32_t index;
    kvm_device_info info;
    void *handle;
    uv_mutex_t load_lock; /* taken before a module's */
    atomic_bool is_lost;  /* for good: opening it again makes another kvm_device */
    kvm_error loss;       /* set before that */

    /* For one that executes commands; under the VM's lock. */
    uint32_t queues;
    vm_workers workers;
    vm_list backlog; /* its tasks that have not run, in order of submission */
    vm_list fetches; /* buffers that are wanted on the host */
    void *batches;   /* one for each queue */
};

static inline bool vm_has_own_memory(const kvm_device *device) {
    return device && device->executor->execute && device->executor->allocate;
}

/* NULL if it cannot share its memory. */
static inline const kvm_sharing *vm_sharing_of(const kvm_executor *executor) {
    return executor->version >= 3 && executor->execute && executor->allocate ? executor->sharing : NULL;
}

static inline bool vm_is_lost(const kvm_device *device) {
    return device && atomic_load(&device->is_lost);
}

/* From the environment. A name that none of the built-in executors' passes has is KVM_ERROR_ARGUMENT. */
kvm_status vm_read_settings(bc_settings *settings, kvm_error *error);

bool vm_drivers_init(kvm_vm *vm);
void vm_drivers_close(kvm_vm *vm);

/* These four want `drivers_lock` held. */

/* Adds the libraries in $KVM_EXECUTOR_PATH, the first time. */
kvm_status vm_drivers_search_path(kvm_vm *vm, kvm_error *error);
vm_driver *vm_driver_named(const kvm_vm *vm, const char *name, size_t length);
/* Succeeds also if the driver turns out to have no device. */
kvm_status vm_driver_open(vm_driver *driver, kvm_error *error);

/* The executor that checks launches. It is added on first use, and has no name that a user can ask for. */
vm_driver *vm_checking_driver(kvm_vm *vm);

void vm_device_close(kvm_device *device);

/* KVM_ERROR_ARGUMENT unless these are kvm_check bits. */
kvm_status vm_validate_checks(uint64_t checks, kvm_error *error);

/* The device that `options` names, or the module's default; or the checker, if they or the VM's ask for it.
 */
kvm_status vm_device_choose(kvm_module *module, const kvm_run_options *options, kvm_device **device,
                            kvm_error *error);

/* What a driver's executor is given to translate. */
kvm_status vm_kernel_source(const vm_driver *driver, const kvm_function *kernel, kvm_kernel_source *source,
                            kvm_error *error);

/* Adds the kernel's name to an error, which may be NULL, and its place if the error has none. */
void vm_name_kernel(const kvm_function *kernel, kvm_error *error);

/* The device's translation of a kernel, made the first time. */
kvm_status vm_device_load(kvm_device *device, const kvm_function *kernel, void **loaded, kvm_error *error);

/* Whether the device has the features and the room that a kernel needs. */
kvm_status vm_device_check(const kvm_device_info *info, const kvm_function *kernel, kvm_error *error);

/* The executor's `execute`, in the default float environment. `*done` is `count` on success, else less.
 * It notes a loss, and from then on only repeats that error. */
kvm_status vm_device_execute(kvm_device *device, uint32_t queue, kvm_command *const *commands, size_t count,
                             size_t *done, kvm_error *error);

#endif
