/* From a kernel to PTX. Our cache holds that text. The driver keeps the machine code in a cache of its own,
 * and knows best when that is stale. */
#include "exec_cuda/kernel.h"

#include <string.h>

/* The bytes of a cache key. */
typedef struct recipe {
    uint32_t capability, checks, pace, unaligned;
    char skipped_passes[sizeof((bc_settings *)NULL)->skipped];
} recipe;

/* A cache entry is this, then the interface, the entry's name and the text. */
typedef struct entry_head {
    uint64_t dynamic_shared_bytes;
} entry_head;

typedef struct translation {
    const kvm_kernel_source *source;
    const ptx_options *options;
    bc_arena *arena;
    ptx_module *ptx;
    kvm_error *error;
} translation;

static void translate(void *context) {
    const translation *t = context;
    ptx_options options = *t->options;
    options.settings = t->source->settings;
    *t->ptx = ptx_translate(t->arena, t->source->internal, t->source->function, &options, t->error);
}

kvm_status cuda_translate(const kvm_services *services, const kvm_kernel_source *source,
                          const ptx_options *options, bc_arena **arena, ptx_module *ptx, kvm_error *error) {
    *arena = bc_arena_new(&services->allocator);
    translation t = {source, options, *arena, ptx, error};
    kvm_status status = *arena ? bc_try(*arena, translate, &t) : KVM_ERROR_MEMORY;
    if (!status) return KVM_OK;
    bc_arena_free(*arena);
    *arena = NULL;
    if (status == KVM_ERROR_MEMORY)
        bc_fail(error, status, "out of memory while translating '%s'", source->name);
    else if (status == KVM_ERROR_STATE && error->status != status)
        bc_fail(error, status, "a bug in kvmrt left '%s' with an instruction that PTX lacks", source->name);
    return status;
}

/* NULL if memory is short. */
static void *pack(const kvm_services *services, const ptx_module *ptx, size_t *size) {
    size_t name_size = strlen(ptx->entry) + 1;
    *size = sizeof(entry_head) + ptx->interface->size + name_size + ptx->text.count + 1;
    entry_head *head = cuda_host_alloc(services, *size);
    if (!head) return NULL;
    head->dynamic_shared_bytes = ptx->dynamic_shared_bytes;
    char *name = (char *)memcpy(head + 1, ptx->interface, ptx->interface->size) + ptx->interface->size;
    memcpy(name, ptx->entry, name_size);
    memcpy(name + name_size, ptx->text.at, ptx->text.count);
    return head;
}

static cuda_translation unpack(entry_head *head, bool was_cached) {
    const bc_gpu_interface *interface = (const bc_gpu_interface *)(head + 1);
    const char *name = (const char *)interface + interface->size;
    return (cuda_translation){.bytes = head,
                              .interface = interface,
                              .entry = name,
                              .text = name + strlen(name) + 1,
                              .dynamic_shared_bytes = (uint32_t)head->dynamic_shared_bytes,
                              .was_cached = was_cached};
}

kvm_status cuda_find_translation(const cuda_device *device, const kvm_kernel_source *source,
                                 bc_gpu_variant variant, cuda_translation *found, kvm_error *error) {
    const kvm_services *services = device->services;
    recipe r = {cuda_capability(device->gpu), variant.checks, variant.pace, variant.unaligned != 0, {0}};
    memcpy(r.skipped_passes, ((const bc_settings *)source->settings)->skipped, sizeof r.skipped_passes);
    kvm_cache_key key = {.kernel = source, .bytes = &r, .size = sizeof r};
    void *entry;
    size_t size;
    bool was_cached = !variant.constants && services->cache_find(services, &key, &entry, &size);
    if (!was_cached) {
        bc_arena *arena;
        ptx_module ptx;
        ptx_options options = {.capability = r.capability, .variant = variant};
        kvm_status status = cuda_translate(services, source, &options, &arena, &ptx, error);
        if (status) return status;
        entry = pack(services, &ptx, &size);
        bc_arena_free(arena);
        if (!entry) return bc_out_of_memory(error);
        if (!variant.constants) services->cache_store(services, &key, entry, size);
    }
    *found = unpack(entry, was_cached);
    return KVM_OK;
}
