/* Giving a device kernels to translate and commands to run. */
#include "vm/device/device.h"
#include "vm/module/module.h"
#include "vm/support/floats.h"

#include <inttypes.h>

static kvm_status check_needs(const kvm_device_info *info, const bc_function *kernel, kvm_error *error) {
    uint32_t lacking = kernel->facts.features & ~info->features;
    uint32_t threads = kernel->block[0] * kernel->block[1] * kernel->block[2];
    if (lacking)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED, "kernel '%s' needs %s, which device '%s' lacks",
                       kernel->name,
                       lacking & KVM_FEATURE_F64     ? "f64"
                       : lacking & KVM_FEATURE_INT64 ? "64-bit integers"
                                                     : "64-bit atomics",
                       info->name);
    if (threads > info->max_block_threads)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                       "kernel '%s' has blocks of %u threads, and device '%s' allows %u", kernel->name,
                       threads, info->name, info->max_block_threads);
    if (kernel->facts.shared_bytes > info->max_shared_bytes)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                       "kernel '%s' needs %" PRIu64 " bytes of shared memory, and device '%s' has %u",
                       kernel->name, kernel->facts.shared_bytes, info->name, info->max_shared_bytes);
    return KVM_OK;
}

void vm_name_kernel(const kvm_function *kernel, kvm_error *error) {
    if (!error) return;
    if (!error->at.line) bc_set_place(kernel->module->code, kernel->code->loc, &error->at);
    bc_copy_text(error->function, sizeof error->function, kernel->code->name);
}

kvm_status vm_device_check(const kvm_device_info *info, const kvm_function *kernel, kvm_error *error) {
    kvm_status status = check_needs(info, kernel->code, error);
    if (status) vm_name_kernel(kernel, error);
    return status;
}

static const vm_translation *find_translation(const kvm_function *kernel, const kvm_device *device) {
    const vm_translation *translation = atomic_load(&kernel->translations);
    while (translation && translation->device != device) translation = translation->next;
    return translation;
}

kvm_status vm_kernel_source(const vm_driver *driver, const kvm_function *kernel, kvm_kernel_source *source,
                            kvm_error *error) {
    *source = (kvm_kernel_source){.function = kernel->number,
                                  .name = kernel->code->name,
                                  .internal = kernel->module->code,
                                  .settings = &driver->vm->settings};
    if (driver->is_built_in) return KVM_OK;
    return vm_module_bytes(kernel->module, &source->module, &source->module_size, error);
}

static kvm_status load(vm_translation *translation, const kvm_function *kernel, kvm_error *error) {
    const kvm_device *device = translation->device;
    kvm_kernel_source *source = &translation->source;
    kvm_status status = vm_kernel_source(device->driver, kernel, source, error);
    if (status) return status;
    vm_floats floats;
    vm_floats_enter(&floats);
    (void)vm_driver_enter(device->executor);
    status = device->executor->load(device->handle, source, &translation->loaded, error);
    vm_driver_leave(device->executor);
    vm_floats_leave(&floats);
    return status;
}

static kvm_status translate(kvm_device *device, const kvm_function *kernel, kvm_error *error) {
    kvm_status status = vm_device_check(&device->info, kernel, error);
    if (status) return status;
    vm_translation *translation = vm_alloc(&device->vm->options.allocator, sizeof *translation);
    if (!translation) return bc_out_of_memory(error);
    translation->device = device;
    kvm_error why = {0};
    status = load(translation, kernel, &why);
    if (status) {
        vm_free(&device->vm->options.allocator, translation);
        why.status = status;
        vm_name_kernel(kernel, &why);
        if (error) *error = why;
        return status;
    }
    kvm_function *owner = &kernel->module->functions[kernel->number];
    translation->next = atomic_load(&owner->translations);
    while (!atomic_compare_exchange_weak(&owner->translations, &translation->next, translation)) continue;
    return KVM_OK;
}

kvm_status vm_device_load(kvm_device *device, const kvm_function *kernel, void **loaded, kvm_error *error) {
    const vm_translation *translation;
    while (!(translation = find_translation(kernel, device))) {
        uv_mutex_lock(&device->load_lock);
        kvm_status status = find_translation(kernel, device) ? KVM_OK : translate(device, kernel, error);
        uv_mutex_unlock(&device->load_lock);
        if (status) return status;
    }
    *loaded = translation->loaded;
    return KVM_OK;
}

static void look_for_loss(kvm_device *device, kvm_error *error) {
    const kvm_executor *executor = device->executor;
    if (!executor->is_lost || !executor->is_lost(device->handle)) return;
    vm_lock(device->vm);
    if (!vm_is_lost(device)) {
        bc_fail(&device->loss, KVM_ERROR_DEVICE, "device '%s' is lost: %s", device->info.name,
                error->message);
        atomic_store(&device->is_lost, true);
    }
    vm_unlock(device->vm);
}

static kvm_status execute(kvm_device *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    vm_floats floats;
    vm_floats_enter(&floats);
    (void)vm_driver_enter(device->executor);
    kvm_status status = device->executor->execute(device->handle, queue, commands, count, done, error);
    vm_driver_leave(device->executor);
    vm_floats_leave(&floats);
    if (!status)
        *done = count;
    else if (*done >= count)
        *done = count - 1;
    if (status) look_for_loss(device, error);
    return status;
}

kvm_status vm_device_execute(kvm_device *device, uint32_t queue, kvm_command *const *commands, size_t count,
                             size_t *done, kvm_error *error) {
    *done = 0;
    kvm_status status =
        vm_is_lost(device) ? KVM_ERROR_DEVICE : execute(device, queue, commands, count, done, error);
    if (!status || !vm_is_lost(device)) return status;
    *error = device->loss;
    return KVM_ERROR_DEVICE;
}
