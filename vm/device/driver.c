/* The executors that a VM knows: built in, registered, or found in $KVM_EXECUTOR_PATH. */
#include "bytecode/gpu/gpu.h"
#include "exec_cpu/check/check.h"
#include "exec_cpu/cpu.h"
#include "exec_cuda/executor.h"
#include "exec_vulkan/vulkan.h"
#include "vm/buffer/scratch.h"
#include "vm/cache/cache.h"
#include "vm/device/device.h"
#include "vm/output/lines.h"
#include "vm/output/timeline.h"
#include "vm/sched/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_EXECUTOR_VERSION = 2 };

static const kvm_executor *const built_in[] = {
    &cpu_executor,
#ifdef VM_HAS_CUDA
    &cuda_executor,
#endif
#ifdef VM_HAS_VULKAN
    &vulkan_executor,
#endif
    NULL,
};

vm_driver *vm_driver_named(const kvm_vm *vm, const char *name, size_t length) {
    vm_driver *broken = NULL;
    for (vm_link *link = vm->drivers.first; link; link = link->next) {
        vm_driver *driver = VM_ITEM(link, vm_driver, link);
        if (driver->is_checker || strlen(driver->name) != length || memcmp(driver->name, name, length) != 0)
            continue;
        if (driver->executor) return driver;
        broken = driver;
    }
    return broken;
}

static const char *missing_entry(const kvm_executor *e) {
    if (!e->open) return "open";
    if (!e->close) return "close";
    if (!e->describe) return "describe";
    if (!e->open_device) return "open_device";
    if (!e->load) return "load";
    if (!e->unload) return "unload";
    if (!e->emit != !e->target) return e->emit ? "target" : "emit";
    const kvm_sharing *s = vm_sharing_of(e);
    if (s && !(s->locate && s->import_memory && s->address_of && s->follow_stream && s->lead_stream))
        return "sharing";
    if (e->execute) return e->allocate && !e->free ? "free" : NULL;
    if (!e->plan) return e->run ? "plan" : "execute";
    return e->run ? NULL : "run";
}

static kvm_status check_table(const kvm_vm *vm, const kvm_executor *executor, kvm_error *error) {
    if (!executor) return bc_fail(error, KVM_ERROR_ARGUMENT, "the executor is NULL");
    if (!executor->version) return bc_fail(error, KVM_ERROR_ARGUMENT, "the executor's version is not set");
    if (executor->version < OLDEST_EXECUTOR_VERSION || executor->version > KVM_EXECUTOR_VERSION)
        return bc_fail(error, KVM_ERROR_VERSION,
                       "the executor has version %u, and this library knows %d to %d", executor->version,
                       OLDEST_EXECUTOR_VERSION, KVM_EXECUTOR_VERSION);
    const char *name = executor->name;
    if (!name || !*name || strchr(name, ':') || strlen(name) >= sizeof((vm_driver *)NULL)->name)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "an executor's name has 1 to %zu characters, and no colon",
                       sizeof((vm_driver *)NULL)->name - 1);
    const vm_driver *namesake = vm_driver_named(vm, name, strlen(name));
    if ((namesake && namesake->executor) || !strcmp(name, "auto"))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the name '%s' is taken", name);
    const char *missing = missing_entry(executor);
    return missing ? bc_fail(error, KVM_ERROR_ARGUMENT, "executor '%s' lacks '%s'", name, missing) : KVM_OK;
}

static void pass_on_notice(const kvm_services *services, const char *text) {
    kvm_vm *vm = vm_driver_of(services)->vm;
    vm_lock(vm);
    vm_notify(vm, text);
    vm_unlock(vm);
}

static vm_driver *add_driver(kvm_vm *vm, const kvm_executor *executor, const char *name) {
    vm_driver *driver = vm_alloc(&vm->options.allocator, sizeof *driver);
    if (!driver) return NULL;
    driver->vm = vm;
    driver->services = (kvm_services){.version = KVM_EXECUTOR_VERSION,
                                      .cpu_threads = vm->options.cpu_threads,
                                      .allocator = vm->options.allocator,
                                      .print = vm_lines_add,
                                      .drop_lines = vm_lines_drop,
                                      .translated = vm_timeline_translated,
                                      .progress = vm_progress_report,
                                      .notice = pass_on_notice,
                                      .cache_find = vm_cache_find,
                                      .cache_store = vm_cache_store,
                                      .scratch_room = vm_scratch_room,
                                      .take_scratch = vm_scratch_lend,
                                      .return_scratch = vm_scratch_return};
    driver->executor = executor;
    bc_copy_text(driver->name, sizeof driver->name, name);
    vm_list_append(&vm->drivers, &driver->link);
    return driver;
}

kvm_status vm_read_settings(bc_settings *settings, kvm_error *error) {
    const char *skipped = getenv("KVM_SKIP_PASSES");
    uint32_t checks;
    kvm_status status = bc_read_setting("KVM_CHECK_PASSES", 0, 1, &checks, error);
    if (status) return status;
    *settings = (bc_settings){.checks = checks};
    return bc_skip_passes(settings, skipped ? skipped : "",
                          (const bc_pass *[]){cpu_passes, cpu_routine_passes, bc_gpu_passes, NULL}, error);
}

bool vm_drivers_init(kvm_vm *vm) {
    for (size_t i = 0; built_in[i]; i++) {
        vm_driver *driver = add_driver(vm, built_in[i], built_in[i]->name);
        if (!driver) return false;
        driver->is_built_in = true;
        driver->has_accumulator = built_in[i] == &cpu_executor;
    }
    return true;
}

vm_driver *vm_checking_driver(kvm_vm *vm) {
    for (vm_link *link = vm->drivers.first; link; link = link->next)
        if (VM_ITEM(link, vm_driver, link)->is_checker) return VM_ITEM(link, vm_driver, link);
    vm_driver *driver = add_driver(vm, &chk_executor, chk_executor.name);
    if (driver) driver->is_built_in = driver->is_checker = driver->has_accumulator = true;
    return driver;
}

kvm_status kvm_executor_register(kvm_vm *vm, const kvm_executor *executor, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    uv_mutex_lock(&vm->drivers_lock);
    status = check_table(vm, executor, error);
    if (!status && !add_driver(vm, executor, executor->name)) status = bc_out_of_memory(error);
    uv_mutex_unlock(&vm->drivers_lock);
    return status;
}

static const kvm_executor *open_library(const kvm_vm *vm, vm_driver *driver, const char *path,
                                        kvm_error *why) {
    void *symbol;
    driver->has_library = true;
    if (uv_dlopen(path, &driver->library)) {
        bc_fail(why, KVM_ERROR_FILE, "%s", uv_dlerror(&driver->library));
        return NULL;
    }
    if (uv_dlsym(&driver->library, "kvm_executor_entry", &symbol) || !symbol) {
        bc_fail(why, KVM_ERROR_FILE, "%s does not define kvm_executor_entry", path);
        return NULL;
    }
    const kvm_executor *(*entry)(void);
    memcpy(&entry, &symbol, sizeof entry);
    const kvm_executor *executor = entry();
    if (!check_table(vm, executor, why)) return executor;
    bc_fail(why, why->status, "%s: %s", path, why->message);
    return NULL;
}

static bool is_library(const char *file) {
    const char *dot = strrchr(file, '.');
    return dot && dot != file && (!strcmp(dot, ".so") || !strcmp(dot, ".dylib"));
}

/* One that is unusable stays in the list, under its file's name, to say why. */
static bool add_library(kvm_vm *vm, const char *folder, const char *file) {
    vm_driver *driver = add_driver(vm, NULL, file);
    if (!driver) return false;
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", folder, file);
    kvm_error why;
    driver->executor = open_library(vm, driver, path, &why);
    if (driver->executor)
        bc_copy_text(driver->name, sizeof driver->name, driver->executor->name);
    else
        bc_copy_text(driver->absent, sizeof driver->absent, why.message);
    return true;
}

static bool search_folder(kvm_vm *vm, const char *folder) {
    uv_fs_t request;
    bool has_memory = true;
    if (uv_fs_scandir(NULL, &request, folder, 0, NULL) >= 0)
        for (uv_dirent_t file; has_memory && uv_fs_scandir_next(&request, &file) != UV_EOF;)
            if (is_library(file.name)) has_memory = add_library(vm, folder, file.name);
    uv_fs_req_cleanup(&request);
    return has_memory;
}

static void remove_drivers_after(kvm_vm *vm, const vm_link *last_kept) {
    while (vm->drivers.last != last_kept) {
        vm_driver *driver = VM_ITEM(vm->drivers.last, vm_driver, link);
        vm_list_remove(&vm->drivers, &driver->link);
        if (driver->is_open) {
            (void)vm_driver_enter(driver->executor);
            driver->executor->close(driver->self);
            vm_driver_leave(driver->executor);
        }
        if (driver->has_library) uv_dlclose(&driver->library);
        vm_free(&vm->options.allocator, driver);
    }
}

kvm_status vm_drivers_search_path(kvm_vm *vm, kvm_error *error) {
    const vm_link *last_before = vm->drivers.last;
    for (const char *rest = vm->searched_path ? NULL : vm_trusted_variable("KVM_EXECUTOR_PATH");
         rest && *rest;) {
        char folder[PATH_MAX];
        size_t length = strcspn(rest, ":");
        if (length && length < sizeof folder) {
            memcpy(folder, rest, length);
            folder[length] = '\0';
            if (!search_folder(vm, folder)) {
                remove_drivers_after(vm, last_before);
                return bc_out_of_memory(error);
            }
        }
        rest += length + (rest[length] == ':');
    }
    vm->searched_path = true;
    return KVM_OK;
}

kvm_status vm_driver_open(vm_driver *driver, kvm_error *error) {
    if (driver->is_open || driver->absent[0]) return KVM_OK;
    kvm_error why = {0};
    uint32_t count = 0;
    if (!vm_driver_enter(driver->executor)) {
        bc_copy_text(driver->absent, sizeof driver->absent,
                     "this process was forked while another thread was in a GPU's driver; spawn it instead");
        driver->is_inherited = true;
        return KVM_OK;
    }
    kvm_status status = driver->executor->open(&driver->services, &driver->self, &count, &why);
    vm_driver_leave(driver->executor);
    if (status == KVM_ERROR_MEMORY) return bc_out_of_memory(error);
    driver->is_open = !status;
    driver->device_count = status ? 0 : count;
    if (!driver->device_count)
        bc_copy_text(driver->absent, sizeof driver->absent,
                     why.message[0] ? why.message : "it found no device");
    return KVM_OK;
}

void vm_drivers_close(kvm_vm *vm) {
    for (vm_link *link; (link = vm_list_pop(&vm->devices));) vm_device_close(VM_ITEM(link, kvm_device, link));
    remove_drivers_after(vm, NULL);
}
