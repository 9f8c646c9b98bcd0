/* The executor table of Vulkan, and the list of its devices. */
#include "exec_vulkan/vulkan.h"

#include "exec_vulkan/execute.h"
#include "exec_vulkan/kernel.h"

#include <stdio.h>
#include <string.h>

enum { MAX_DEVICES = 64 };

typedef struct driver {
    const kvm_services *services;
    vk_settings settings;
    vk_instance instance;
    vk_device *devices[MAX_DEVICES]; /* the best first */
    uint32_t count;
} driver;

static kvm_device_kind kind_of(const vk_adapter *adapter) {
    return adapter->type == VK_PHYSICAL_DEVICE_TYPE_CPU     ? KVM_DEVICE_SOFTWARE
           : adapter->type == VK_PHYSICAL_DEVICE_TYPE_OTHER ? KVM_DEVICE_OTHER
                                                            : KVM_DEVICE_GPU;
}

static int merit(const vk_device *d) {
    return d->adapter.type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 2
                                                                   : kind_of(&d->adapter) == KVM_DEVICE_GPU;
}

static kvm_status add_device(driver *self, VkPhysicalDevice handle, kvm_error *error) {
    const kvm_allocator *allocator = &self->services->allocator;
    vk_device *d = vk_new(allocator, sizeof *d);
    if (!d) return bc_out_of_memory(error);
    kvm_status status = vk_adapter_query(&self->instance, handle, allocator, &d->adapter, error);
    if (status) {
        vk_delete(allocator, d);
        return status;
    }
    d->services = self->services;
    d->instance = &self->instance;
    d->settings = &self->settings;
    vk_restrict_profile(d->settings, &d->adapter.profile);
    uint32_t at = self->count++;
    for (; at && merit(self->devices[at - 1]) < merit(d); at--) self->devices[at] = self->devices[at - 1];
    self->devices[at] = d;
    return KVM_OK;
}

/* A device that cannot be used is left out, and gives the reason if none remains. */
static kvm_status find_devices(driver *self, kvm_error *error) {
    VkPhysicalDevice handles[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    kvm_status status =
        VK_CALL(self->instance.vk, EnumeratePhysicalDevices, error, self->instance.handle, &count, handles);
    if (status) return error->status = KVM_ERROR_NO_DEVICE;
    bc_fail(error, KVM_ERROR_NO_DEVICE, "the Vulkan drivers found no device");
    for (uint32_t i = 0; i < count; i++)
        if (add_device(self, handles[i], error) == KVM_ERROR_MEMORY) return KVM_ERROR_MEMORY;
    for (uint32_t i = 0; i < self->count; i++)
        (void)snprintf(self->devices[i]->name, sizeof self->devices[i]->name, "vulkan:%u", i);
    return self->count ? KVM_OK : KVM_ERROR_NO_DEVICE;
}

static void close_executor(void *context) {
    driver *self = context;
    for (uint32_t i = 0; i < self->count; i++) {
        for (vk_device *d = self->devices[i], *former; d; d = former) {
            former = d->former;
            vk_device_close(d);
            vk_delete(&self->services->allocator, d);
        }
    }
    vk_instance_close(&self->instance);
    vk_delete(&self->services->allocator, self);
}

static kvm_status open_executor(const kvm_services *services, void **opened, uint32_t *device_count,
                                kvm_error *error) {
    driver *self = vk_new(&services->allocator, sizeof *self);
    if (!self) return bc_out_of_memory(error);
    self->services = services;
    kvm_status status = vk_read_settings(&self->settings, error);
    if (!status) status = vk_instance_open(&self->instance, error);
    if (status) {
        vk_delete(&services->allocator, self);
        return status;
    }
    status = find_devices(self, error);
    if (status) {
        close_executor(self);
        return status;
    }
    *opened = self;
    *device_count = self->count;
    return KVM_OK;
}

/* A device whose probes fail keeps its number, and says why here and when it is opened. */
static void describe(void *self, uint32_t index, kvm_device_info *info) {
    vk_device *d = ((driver *)self)->devices[index];
    const vk_adapter *adapter = &d->adapter;
    kvm_error why;
    bool is_probed = vk_device_probe(d, &why) == KVM_OK;
    const vks_profile *profile = is_probed ? &d->findings.profile : &adapter->profile;
    bc_copy_text(info->name, sizeof info->name, d->name);
    if (is_probed)
        (void)snprintf(info->description, sizeof info->description, "%.220s, %s warps", adapter->description,
                       profile->has_warps ? "native" : "emulated");
    else
        (void)snprintf(info->description, sizeof info->description, "%.80s, unusable: %.160s",
                       adapter->description, why.message);
    info->kind = kind_of(adapter);
    info->features = KVM_FEATURE_INT64 | (profile->has_f64 ? KVM_FEATURE_F64 : 0) |
                     (profile->has_atomic64 ? KVM_FEATURE_ATOMIC64 : 0);
    info->max_block_threads = adapter->max_block_threads;
    info->max_shared_bytes = adapter->max_shared_bytes;
    info->memory_bytes = vk_adapter_memory(adapter);
    info->max_array_bytes = adapter->max_allocation;
    info->flushes_f32_subnormals = profile->f32.flushes;
    info->flushes_f64_subnormals = profile->f64.flushes;
}

/* The lost one stays, for the kernels and spans that still name it. */
static vk_device *new_successor(vk_device *lost) {
    vk_device *d = vk_new(&lost->services->allocator, sizeof *d);
    if (!d) return NULL;
    *d = (vk_device){.services = lost->services,
                     .instance = lost->instance,
                     .settings = lost->settings,
                     .adapter = lost->adapter,
                     .is_probed = true,
                     .findings = lost->findings,
                     .former = lost};
    memcpy(d->name, lost->name, sizeof d->name);
    return d;
}

static kvm_status open_device(void *self, uint32_t index, void **device, uint32_t *queues, kvm_error *error) {
    vk_device **current = &((driver *)self)->devices[index];
    vk_device *d = (*current)->is_given ? new_successor(*current) : *current;
    (void)queues;
    if (!d) return bc_out_of_memory(error);
    *device = *current = d;
    kvm_status status = vk_device_probe(d, error);
    if (!status) status = vk_device_open(d, error);
    if (!status) vk_start_queue(d);
    d->is_given = !status;
    return status;
}

static bool is_lost(void *device) {
    return ((vk_device *)device)->stream.is_lost;
}

static kvm_status load(void *device, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    vk_kernel *kernel = NULL;
    kvm_status status = vk_kernel_load(device, source, &kernel, error);
    *loaded = kernel;
    return status;
}

static void unload(void *device, void *kernel) {
    vk_kernel_unload(device, kernel);
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    (void)queue;
    return vk_execute(device, commands, count, done, error);
}

static kvm_status allocate(void *device, uint64_t size, void **memory, kvm_error *error) {
    vk_span *span = NULL;
    kvm_status status = vk_allocate(&((vk_device *)device)->connection, size, &span, error);
    *memory = span;
    return status;
}

static void free_memory(void *device, void *memory) {
    vk_free(&((vk_device *)device)->connection, memory);
}

const kvm_executor vulkan_executor = {
    .version = KVM_EXECUTOR_VERSION,
    .name = "vulkan",
    .finds_gpus = true,
    .open = open_executor,
    .close = close_executor,
    .describe = describe,
    .open_device = open_device,
    .load = load,
    .unload = unload,
    .execute = execute,
    .allocate = allocate,
    .free = free_memory,
    .target = "spirv",
    .emit = vk_emit,
    .may_find_gpus = vk_may_have_gpu,
    .is_lost = is_lost,
};
