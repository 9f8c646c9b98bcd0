/* Having an executor write out a kernel's translation, with no device. */
#include "vm/device/device.h"
#include "vm/module/module.h"
#include "vm/support/floats.h"

#include <string.h>

typedef struct relay {
    kvm_writer writer;
    void *user;
    bool refused;
} relay;

static bool pass_on(void *user, const void *bytes, size_t size) {
    relay *r = user;
    r->refused = r->refused || (size && !r->writer(r->user, bytes, size));
    return !r->refused;
}

static bool is_named(const char *name, const char *target) {
    size_t length = strlen(name);
    return !strncmp(target, name, length) && (!target[length] || target[length] == ':');
}

static const char *target_of(const vm_link *link) {
    const kvm_executor *executor = VM_ITEM(link, vm_driver, link)->executor;
    return executor && executor->emit ? executor->target : NULL;
}

static const vm_driver *driver_for(const kvm_vm *vm, const char *target) {
    for (const vm_link *link = vm->drivers.first; link; link = link->next)
        if (target_of(link) && is_named(target_of(link), target)) return VM_ITEM(link, vm_driver, link);
    return NULL;
}

static kvm_status refuse_target(const kvm_vm *vm, const char *target, kvm_error *error) {
    if (is_named("ptx", target) || is_named("spirv", target))
        return bc_fail(error, KVM_ERROR_UNSUPPORTED, "this build has no executor that emits '%s'", target);
    bc_fail(error, KVM_ERROR_ARGUMENT, "no target is called '%s'", target);
    for (const vm_link *link = vm->drivers.first; link; link = link->next)
        if (target_of(link))
            bc_hint(error, "%s%s%s", error->hint, *error->hint ? ", " : "choose from: ", target_of(link));
    return KVM_ERROR_ARGUMENT;
}

static const vm_driver *find_driver(kvm_vm *vm, const char *target, kvm_error *error) {
    uv_mutex_lock(&vm->drivers_lock);
    const vm_driver *driver = driver_for(vm, target);
    if (!driver && !vm_drivers_search_path(vm, error) && !(driver = driver_for(vm, target)))
        refuse_target(vm, target, error);
    uv_mutex_unlock(&vm->drivers_lock);
    return driver;
}

static kvm_status emit(const kvm_function *kernel, const char *target, relay *out, kvm_error *error) {
    const vm_driver *driver = find_driver(kernel->module->vm, target, error);
    if (!driver) return error->status;
    kvm_kernel_source source;
    kvm_status status = vm_kernel_source(driver, kernel, &source, error);
    if (status) return status;
    const char *variant = target + strlen(driver->executor->target);
    vm_floats floats;
    vm_floats_enter(&floats);
    status =
        driver->executor->emit(&driver->services, &source, variant + (*variant == ':'), pass_on, out, error);
    vm_floats_leave(&floats);
    if (out->refused) return bc_fail(error, KVM_ERROR_FILE, "the translation could not be written");
    if (status && status != KVM_ERROR_ARGUMENT) vm_name_kernel(kernel, error);
    return status;
}

kvm_status kvm_emit(const kvm_function *kernel, const char *target, kvm_writer writer, void *user,
                    kvm_error *error) {
    kvm_status status = vm_check_function(kernel, error);
    if (status) return status;
    if (kernel->code->kind != KVM_KERNEL)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' is a host function, and only kernels are translated",
                       kernel->code->name);
    if (!target || !writer)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the %s is NULL", target ? "writer" : "target");
    kvm_error why = {0};
    why.status = emit(kernel, target, &(relay){writer, user, false}, &why);
    if (why.status && error) *error = why;
    return why.status;
}
