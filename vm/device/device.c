/* Listing devices, and finding and opening one by name. */
#include "vm/device/device.h"

#include "exec_cpu/cpu.h"
#include "vm/buffer/buffer.h"
#include "vm/module/module.h"
#include "vm/sched/batch.h"

#include <stdio.h>
#include <string.h>

enum { MAX_QUEUES = 16 };

/* Names that the command lines promise, though a build may lack their executors. */
static const struct {
    const char *name, *reason;
} optional[] = {
    {"cuda", "this build has no CUDA executor"},
    {"vulkan", "this build has no Vulkan executor"},
};

static void describe(const vm_driver *driver, uint32_t index, kvm_device_info *info) {
    *info = (kvm_device_info){.size = sizeof *info};
    if (driver->device_count) {
        driver->executor->describe(driver->self, index, info);
    } else {
        info->kind = KVM_DEVICE_OTHER;
        bc_copy_text(info->absent, sizeof info->absent, driver->absent);
    }
    if (info->name[0]) return;
    if (driver->device_count > 1)
        (void)snprintf(info->name, sizeof info->name, "%s:%u", driver->name, index);
    else
        bc_copy_text(info->name, sizeof info->name, driver->name);
}

static kvm_status list(kvm_vm *vm, uint32_t index, kvm_device_info *info, kvm_error *error) {
    kvm_status status = vm_drivers_search_path(vm, error);
    uint32_t rest = index;
    for (vm_link *link = vm->drivers.first; link && !status; link = link->next) {
        vm_driver *driver = VM_ITEM(link, vm_driver, link);
        if (driver->is_checker) continue;
        status = vm_driver_open(driver, error);
        uint32_t entries = driver->device_count ? driver->device_count : 1;
        if (!status && rest < entries) {
            if (driver->is_open && driver->executor == &cpu_executor) cpu_probe(driver->self);
            describe(driver, rest, info);
            return KVM_OK;
        }
        rest -= entries;
    }
    return status ? status
                  : bc_fail(error, KVM_ERROR_NO_DEVICE, "the list of devices has no entry %u", index);
}

kvm_status kvm_device_list(kvm_vm *vm, uint32_t index, kvm_device_info *info, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    kvm_device_info found;
    uv_mutex_lock(&vm->drivers_lock);
    status = list(vm, index, &found, error);
    uv_mutex_unlock(&vm->drivers_lock);
    return status ? status : vm_write_sized(info, &found, sizeof found, "kvm_device_info", error);
}

kvm_status kvm_device_describe(const kvm_device *device, kvm_device_info *info, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(device), "device", error);
    return status ? status : vm_write_sized(info, &device->info, sizeof *info, "kvm_device_info", error);
}

static void free_device(kvm_device *device) {
    const kvm_allocator *allocator = &device->vm->options.allocator;
    uv_cond_destroy(&device->workers.wake_up);
    uv_mutex_destroy(&device->load_lock);
    vm_free(allocator, device->batches);
    vm_free(allocator, device);
}

void vm_device_close(kvm_device *device) {
    (void)vm_driver_enter(device->executor);
    if (device->executor->close_device) device->executor->close_device(device->handle);
    vm_driver_leave(device->executor);
    free_device(device);
}

static kvm_device *new_device(kvm_vm *vm, const vm_driver *driver, uint32_t index) {
    kvm_device *device = vm_alloc(&vm->options.allocator, sizeof *device);
    if (!device) return NULL;
    *device =
        (kvm_device){.vm = vm, .driver = driver, .executor = driver->executor, .index = index, .queues = 1};
    describe(driver, index, &device->info);
    if (!uv_mutex_init(&device->load_lock)) {
        if (!uv_cond_init(&device->workers.wake_up)) return device;
        uv_mutex_destroy(&device->load_lock);
    }
    vm_free(&vm->options.allocator, device);
    return NULL;
}

static kvm_status open_device(kvm_vm *vm, const vm_driver *driver, uint32_t index, kvm_device **found,
                              kvm_error *error) {
    for (vm_link *link = vm->devices.first; link; link = link->next) {
        kvm_device *device = VM_ITEM(link, kvm_device, link);
        if (device->driver != driver || device->index != index || vm_is_lost(device)) continue;
        *found = device;
        return KVM_OK;
    }
    kvm_device *device = new_device(vm, driver, index);
    if (!device) return bc_out_of_memory(error);
    (void)vm_driver_enter(driver->executor);
    kvm_status status =
        driver->executor->open_device(driver->self, index, &device->handle, &device->queues, error);
    vm_driver_leave(driver->executor);
    if (status) {
        free_device(device);
        return status;
    }
    device->queues = !device->queues ? 1 : device->queues < MAX_QUEUES ? device->queues : MAX_QUEUES;
    if (driver->executor->execute) {
        device->batches = vm_alloc(&vm->options.allocator, device->queues * vm_batch_size());
        if (!device->batches) {
            vm_device_close(device);
            return bc_out_of_memory(error);
        }
    }
    if (vm_has_own_memory(device) && device->info.kind == KVM_DEVICE_GPU) {
        vm_lock(vm);
        vm_add_memory(vm, device->info.memory_bytes);
        vm_unlock(vm);
    }
    vm_list_append(&vm->devices, &device->link);
    *found = device;
    return KVM_OK;
}

static kvm_status check_module(const kvm_device_info *info, const kvm_module *module, kvm_error *error) {
    kvm_status status = KVM_OK;
    for (uint32_t i = 0; module && !status && i < module->code->functions.count; i++)
        if (module->functions[i].code->kind == KVM_KERNEL)
            status = vm_device_check(info, &module->functions[i], error);
    return status;
}

static kvm_status open_for(kvm_vm *vm, const vm_driver *driver, uint32_t index, const kvm_module *module,
                           kvm_device **device, kvm_error *error) {
    kvm_device_info info;
    describe(driver, index, &info);
    kvm_status status = check_module(&info, module, error);
    return status ? status : open_device(vm, driver, index, device, error);
}

static kvm_status absent(const char *name, const char *reason, kvm_error *error) {
    return bc_fail(error, KVM_ERROR_NO_DEVICE, "device '%s' is absent: %s", name, reason);
}

static kvm_status unknown(const kvm_vm *vm, const char *name, kvm_error *error) {
    for (size_t i = 0; i < BC_COUNT(optional); i++) {
        size_t length = strlen(optional[i].name);
        if (!strncmp(name, optional[i].name, length) && (!name[length] || name[length] == ':'))
            return absent(name, optional[i].reason, error);
    }
    bc_fail(error, KVM_ERROR_ARGUMENT, "no device is called '%s'", name);
    bc_hint(error, "choose from: auto");
    for (const vm_link *link = vm->drivers.first; link; link = link->next) {
        const vm_driver *driver = VM_ITEM(link, vm_driver, link);
        if (driver->executor && !driver->is_checker) bc_hint(error, "%s, %s", error->hint, driver->name);
    }
    return KVM_ERROR_ARGUMENT;
}

/* The number after the colon; 0 if there is no colon. */
static bool parse_index(const char *suffix, uint32_t *index) {
    enum { MAX_DIGITS = 9 };
    *index = 0;
    if (!*suffix++) return true;
    size_t digits = strspn(suffix, "0123456789");
    if (!digits || digits > MAX_DIGITS || suffix[digits]) return false;
    for (; *suffix; suffix++) *index = *index * 10 + (uint32_t)(*suffix - '0');
    return true;
}

static bool find_own_name(const vm_driver *driver, const char *name, uint32_t *index) {
    for (*index = 0; *index < driver->device_count; ++*index) {
        kvm_device_info info;
        describe(driver, *index, &info);
        if (!strcmp(info.name, name)) return true;
    }
    return false;
}

/* The open driver of a device's name, if it has any device; else NULL, and an error. */
static vm_driver *find_driver(kvm_vm *vm, const char *name, kvm_error *error) {
    size_t length = strcspn(name, ":");
    kvm_status status = vm_driver_named(vm, name, length) ? KVM_OK : vm_drivers_search_path(vm, error);
    vm_driver *driver = status ? NULL : vm_driver_named(vm, name, length);
    if (!status) status = driver ? vm_driver_open(driver, error) : unknown(vm, name, error);
    if (!status && driver && !driver->device_count) status = absent(name, driver->absent, error);
    error->status = status;
    return status ? NULL : driver;
}

static kvm_status find_named(kvm_vm *vm, const char *name, const kvm_module *module, kvm_device **device,
                             kvm_error *error) {
    const vm_driver *driver = find_driver(vm, name, error);
    if (!driver) return error->status;
    uint32_t index;
    for (index = 0; index < CPU_DEVICES; index++)
        if (!strcmp(name, cpu_device_names[index])) return open_for(vm, driver, index, module, device, error);
    if (!find_own_name(driver, name, &index) && !parse_index(name + strlen(driver->name), &index))
        return unknown(vm, name, error);
    if (index >= driver->device_count)
        return bc_fail(error, KVM_ERROR_NO_DEVICE, "device '%s' is absent: the last one is %s:%u", name,
                       driver->name, driver->device_count - 1);
    return open_for(vm, driver, index, module, device, error);
}

/* A GPU may have 64-bit atomics for arrays alone. Only translating a kernel shows where it uses them. */
static kvm_status try_doubtful_kernels(kvm_device *device, const kvm_module *module, kvm_error *error) {
    kvm_status status = KVM_OK;
    for (uint32_t i = 0; module && !status && i < module->code->functions.count; i++) {
        const bc_function *code = module->functions[i].code;
        void *loaded;
        if (code->kind == KVM_KERNEL && code->facts.shared_bytes &&
            (code->facts.features & KVM_FEATURE_ATOMIC64))
            status = vm_device_load(device, &module->functions[i], &loaded, error);
    }
    return status;
}

/* `notice` gets the reason against the first GPU that is passed over. */
static kvm_status find_best(kvm_vm *vm, const kvm_module *module, kvm_device **device, kvm_error *notice,
                            kvm_error *error) {
    kvm_status status = vm_drivers_search_path(vm, error);
    for (vm_link *link = vm->drivers.first; link && !status; link = link->next) {
        vm_driver *driver = VM_ITEM(link, vm_driver, link);
        if (!driver->executor || !driver->executor->finds_gpus) continue;
        if (driver->executor->may_find_gpus && !driver->executor->may_find_gpus()) continue;
        status = vm_driver_open(driver, error);
        if (driver->is_inherited && !notice->status)
            bc_fail(notice, KVM_ERROR_NO_DEVICE, "not using %s: %s", driver->name, driver->absent);
        for (uint32_t i = 0; i < driver->device_count; i++) {
            kvm_device_info info;
            describe(driver, i, &info);
            if (info.kind != KVM_DEVICE_GPU) continue;
            kvm_status refusal = open_for(vm, driver, i, module, device, error);
            if (!refusal) refusal = try_doubtful_kernels(*device, module, error);
            if (!refusal) return KVM_OK;
            *device = NULL;
            if (!notice->status) bc_fail(notice, refusal, "not using %s: %s", info.name, error->message);
        }
    }
    return status ? status : find_named(vm, "cpu", module, device, error);
}

kvm_status kvm_device_find(kvm_vm *vm, const char *name, const kvm_module *module, kvm_device **device,
                           kvm_error *error) {
    if (device) *device = NULL;
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    if (!device) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the device is NULL");
    if (module && module->vm != vm)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the module belongs to another VM");
    if (!name) name = vm->options.device;
    kvm_error why = {0}, notice = {0};
    uv_mutex_lock(&vm->drivers_lock);
    status = strcmp(name, "auto") ? find_named(vm, name, module, device, &why)
                                  : find_best(vm, module, device, &notice, &why);
    uv_mutex_unlock(&vm->drivers_lock);
    if (notice.status && vm->options.on_notice) vm->options.on_notice(vm->options.user, notice.message);
    why.status = status;
    if (status && error) *error = why;
    return status;
}

static kvm_status find_memory(kvm_vm *vm, const char *name, uint64_t address, kvm_device **device,
                              kvm_error *error) {
    const vm_driver *driver = find_driver(vm, name, error);
    if (!driver) return error->status;
    const kvm_sharing *sharing = vm_sharing_of(driver->executor);
    if (!sharing)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED, "executor '%s' shares no memory", driver->name);
    uint32_t index = 0;
    (void)vm_driver_enter(driver->executor);
    kvm_status status = sharing->locate(driver->self, address, &index, error);
    vm_driver_leave(driver->executor);
    if (!status && index >= driver->device_count)
        status = absent(name, "the memory is on none of them", error);
    return status ? status : open_device(vm, driver, index, device, error);
}

kvm_status kvm_device_find_memory(kvm_vm *vm, const char *executor, uint64_t address, kvm_device **device,
                                  kvm_error *error) {
    if (device) *device = NULL;
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    if (!executor || !device)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the executor's name or the place for the device is NULL");
    kvm_error why = {0};
    uv_mutex_lock(&vm->drivers_lock);
    why.status = find_memory(vm, executor, address, device, &why);
    uv_mutex_unlock(&vm->drivers_lock);
    if (why.status && error) *error = why;
    return why.status;
}

kvm_status vm_validate_checks(uint64_t checks, kvm_error *error) {
    if (checks <= KVM_CHECK_ALL) return KVM_OK;
    return bc_fail(error, KVM_ERROR_ARGUMENT, "the options' `checks` has a bit that is no kvm_check");
}

static kvm_status find_checker(kvm_vm *vm, uint64_t checks, kvm_device **device, kvm_error *error) {
    kvm_status status = vm_validate_checks(checks, error);
    if (status) return status;
    uv_mutex_lock(&vm->drivers_lock);
    vm_driver *driver = vm_checking_driver(vm);
    status = driver ? vm_driver_open(driver, error) : KVM_ERROR_MEMORY;
    if (!status) status = open_device(vm, driver, (uint32_t)checks, device, error);
    uv_mutex_unlock(&vm->drivers_lock);
    return driver ? status : bc_out_of_memory(error);
}

kvm_status vm_device_choose(kvm_module *module, const kvm_run_options *options, kvm_device **device,
                            kvm_error *error) {
    kvm_run_options chosen;
    kvm_status status = vm_read_sized(&chosen, sizeof chosen, options, "kvm_run_options", error);
    if (status) return status;
    if (chosen.device && chosen.device->vm != module->vm)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the device belongs to another VM");
    uint64_t checks = chosen.checks | module->vm->options.checks;
    if (checks) return find_checker(module->vm, checks, device, error);
    *device = chosen.device ? chosen.device : atomic_load(&module->default_device);
    if (chosen.device || (*device && !vm_is_lost(*device))) return KVM_OK;
    /* A named device answers for each kernel as it is launched. */
    bool is_auto = !strcmp(module->vm->options.device, "auto");
    status = kvm_device_find(module->vm, NULL, is_auto ? module : NULL, device, error);
    if (!status) atomic_store(&module->default_device, *device);
    return status;
}
