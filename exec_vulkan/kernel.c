/* Translating variants through the cache, and holding them to the device's limits. */
#include "exec_vulkan/kernel.h"

#include "bytecode/support/words.h"
#include "exec_vulkan/spirv/spirv.h"

#include <string.h>

/* The bytes of a cache key. SPIR-V depends on the profile alone, so its key has zeros for the identity. */
typedef struct recipe {
    vk_identity identity;
    vks_profile profile;
    uint8_t checks, pace, unaligned;
    char skipped_passes[sizeof((bc_settings *)NULL)->skipped];
} recipe;

static kvm_cache_key make_key(const vk_device *d, const vk_kernel *k, bc_gpu_variant which, bool for_pipeline,
                              recipe *r) {
    memset(r, 0, sizeof *r);
    if (for_pipeline) r->identity = d->adapter.identity;
    r->profile = d->findings.profile;
    r->checks = (uint8_t)which.checks;
    r->pace = (uint8_t)which.pace;
    r->unaligned = (uint8_t)which.unaligned;
    memcpy(r->skipped_passes, ((const bc_settings *)k->source->settings)->skipped, sizeof r->skipped_passes);
    return (kvm_cache_key){.kernel = k->source, .bytes = r, .size = sizeof *r};
}

static size_t words_offset(const bc_gpu_interface *interface) {
    return (interface->size + sizeof(uint32_t) - 1) / sizeof(uint32_t) * sizeof(uint32_t);
}

typedef struct translation {
    bc_arena *arena;
    const kvm_kernel_source *source;
    bc_gpu_variant which;
    const vks_profile *profile;
    kvm_error *error;
    vks_kernel result;
} translation;

static void compile(void *context) {
    translation *t = context;
    t->result = vks_compile(t->arena, t->source->internal, t->source->function, t->which, t->profile,
                            t->source->settings, t->error);
}

static kvm_status out_of_memory(const kvm_kernel_source *source, kvm_error *error) {
    bc_fail(error, KVM_ERROR_MEMORY, "out of memory while translating '%s'", source->name);
    return KVM_ERROR_MEMORY;
}

/* The caller frees the arena, whatever the status. */
static kvm_status run_translation(const kvm_services *services, translation *t) {
    t->arena = bc_arena_new(&services->allocator);
    kvm_status status = t->arena ? bc_try(t->arena, compile, t) : KVM_ERROR_MEMORY;
    return status == KVM_ERROR_MEMORY ? out_of_memory(t->source, t->error) : status;
}

/* An entry is the interface, then the words. */
static kvm_status make_entry(const vk_device *d, const vk_kernel *k, bc_gpu_variant which, void **entry,
                             size_t *size, kvm_error *error) {
    translation t = {.source = k->source, .which = which, .profile = &d->findings.profile, .error = error};
    kvm_status status = run_translation(d->services, &t);
    if (!status) {
        size_t offset = words_offset(t.result.interface), bytes = t.result.words.count * sizeof(uint32_t);
        *size = offset + bytes;
        *entry = vk_new(&d->services->allocator, *size);
        if (*entry) {
            memcpy(*entry, t.result.interface, t.result.interface->size);
            memcpy((char *)*entry + offset, t.result.words.at, bytes);
        } else {
            status = out_of_memory(k->source, error);
        }
    }
    bc_arena_free(t.arena);
    return status;
}

static kvm_status check_limits(const vk_device *d, const vk_kernel *k, const bc_gpu_interface *interface,
                               kvm_error *error) {
    const char *name = k->source->name;
    if (interface->shared_bytes > d->adapter.max_shared_bytes)
        return bc_fail(
            error, KVM_ERROR_UNSUPPORTED,
            "kernel '%s' needs %u bytes of shared memory with its warp and block instructions, and "
            "device '%s' has %u",
            name, interface->shared_bytes, d->name, d->adapter.max_shared_bytes);
    if (interface->upkeep + VK_SPARE_ITERATIONS >= d->findings.loop_limit)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                       "kernel '%s' needs %u loop iterations between two pauses, and the driver of device "
                       "'%s' allows %u",
                       name, interface->upkeep + VK_SPARE_ITERATIONS, d->name, d->findings.loop_limit);
    return KVM_OK;
}

static kvm_status translate(const vk_device *d, vk_kernel *k, bc_gpu_variant which, kvm_error *error) {
    const kvm_services *services = d->services;
    uint64_t start = uv_hrtime();
    recipe r;
    kvm_cache_key key = make_key(d, k, which, false, &r);
    void *entry;
    size_t size;
    bool was_cached = !which.constants && services->cache_find(services, &key, &entry, &size);
    if (!was_cached) {
        kvm_status status = make_entry(d, k, which, &entry, &size, error);
        if (status) return status;
        if (!which.constants) services->cache_store(services, &key, entry, size);
    }
    kvm_status status = check_limits(d, k, entry, error);
    vk_variant *v = status ? NULL : vk_new(&services->allocator, sizeof *v);
    if (!v || !bc_add_variant(&k->variants, &services->allocator, &which, sizeof which, v)) {
        vk_delete(&services->allocator, v);
        vk_delete(&services->allocator, entry);
        return status ? status : out_of_memory(k->source, error);
    }
    v->entry = entry;
    gpu_start_program(&v->base, entry, &d->traits);
    v->word_count = (size - words_offset(entry)) / sizeof(uint32_t);
    v->translation_ns = uv_hrtime() - start;
    v->was_cached = was_cached;
    return KVM_OK;
}

static kvm_status create_pipeline(const vk_device *d, vk_kernel *k, bc_gpu_variant which, kvm_error *error) {
    const kvm_services *services = d->services;
    vk_variant *v = vk_variant_of(k, which);
    uint64_t start = uv_hrtime();
    recipe r;
    kvm_cache_key key = make_key(d, k, which, true, &r);
    vk_pipeline_source source = {.words = (const uint32_t *)((char *)v->entry + words_offset(v->entry)),
                                 .word_count = v->word_count,
                                 .uses_warps = v->base.interface->uses_native_warps};
    void *data = NULL;
    size_t size = 0;
    bool is_cached = !which.constants && services->cache_find(services, &key, &data, &size);
    bool stores = !which.constants && !is_cached;
    if (is_cached) source.data = data, source.data_size = size;
    VkPipeline pipeline;
    kvm_status status =
        vk_pipeline_create(&d->connection, &source, &pipeline, stores ? &data : NULL, &size, error);
    if (stores && data) services->cache_store(services, &key, data, size);
    vk_delete(&services->allocator, data);
    if (status) return status;
    v->pipeline = pipeline;
    services->translated(services, d->name, k->source, v->translation_ns + uv_hrtime() - start,
                         v->was_cached);
    return KVM_OK;
}

static kvm_status upload_table(vk_device *d, vk_kernel *k, uint32_t number, kvm_error *error) {
    const bc_table *table = &k->base.module->tables.at[number];
    if (k->table_addresses[number] || !table->size) return KVM_OK;
    kvm_status status =
        k->tables[number] ? KVM_OK : vk_allocate(&d->connection, table->size, &k->tables[number], error);
    if (status) return status;
    vk_place place = vk_place_in(k->tables[number], 0);
    status = vk_upload(&d->stream, place, table->data, table->size, error);
    if (!status) status = vk_finish(&d->stream, error);
    if (!status) k->table_addresses[number] = vk_address(place);
    return status;
}

kvm_status vk_kernel_prepare(vk_device *d, vk_kernel *k, bc_gpu_variant which, kvm_error *error) {
    kvm_status status = vk_variant_of(k, which) ? KVM_OK : translate(d, k, which, error);
    const vk_variant *v = vk_variant_of(k, which);
    for (uint32_t i = 0; !status && i < v->base.interface->inputs.count; i++) {
        const bc_gpu_input *input = &bc_gpu_inputs(v->base.interface)[i];
        if (input->kind == BC_GPU_TABLE) status = upload_table(d, k, input->index, error);
    }
    return status ? status : create_pipeline(d, k, which, error);
}

kvm_status vk_kernel_load(vk_device *d, const kvm_kernel_source *source, vk_kernel **kernel,
                          kvm_error *error) {
    const bc_module *module = source->internal;
    size_t tables = module->tables.count;
    vk_kernel *k =
        vk_new(&d->services->allocator, sizeof *k + tables * (sizeof(uint64_t) + sizeof(vk_span *)));
    if (!k) return bc_out_of_memory(error);
    k->source = source;
    k->base = (gpu_kernel){.module = module, .function = &module->functions.at[source->function]};
    k->table_addresses = (uint64_t *)(k + 1);
    k->tables = (vk_span **)(k->table_addresses + tables);
    kvm_status status = translate(d, k, BC_GPU_FIRST_VARIANT, error);
    if (status) {
        vk_kernel_unload(d, k);
        return status;
    }
    k->base.first = vk_variant_of(k, BC_GPU_FIRST_VARIANT)->base.interface;
    *kernel = k;
    return KVM_OK;
}

void vk_kernel_unload(vk_device *d, vk_kernel *k) {
    vk_connection *c = &d->connection;
    for (vk_variant *v; (v = bc_take_variant(&k->variants, &d->services->allocator));) {
        if (v->pipeline) c->vk.DestroyPipeline(c->handle, v->pipeline, NULL);
        vk_delete(c->allocator, v->entry);
        vk_delete(c->allocator, v);
    }
    for (uint32_t i = 0; i < k->base.module->tables.count; i++) vk_free(c, k->tables[i]);
    vk_delete(c->allocator, k);
}

/* A desktop GPU that promises exact arithmetic wherever Vulkan lets it. */
static vks_profile typical_profile(void) {
    const vks_float_profile floats = {.keeps_specials = true,
                                      .rounds_to_even = true,
                                      .keeps_subnormals = true,
                                      .adds_in_buffers = true,
                                      .adds_in_shared = true,
                                      .fuses = true};
    return (vks_profile){.f32 = floats,
                         .f64 = floats,
                         .has_f64 = true,
                         .has_atomic64 = true,
                         .has_shared_atomic64 = true,
                         .has_8_bits = true,
                         .has_16_bits = true,
                         .has_small_arrays = true,
                         .has_warps = true,
                         .reconverges = true};
}

static kvm_status choose(const char *words, vks_profile *profile, bc_gpu_variant *which, kvm_error *error) {
    for (bc_word word; (word = bc_next_word(&words)).length;) {
        if (bc_word_is(word, "minimal")) {
            *profile = (vks_profile){.has_shared_atomic64 = true,
                                     .misfolds = true,
                                     .miscompiles_integers = true,
                                     .is_software = true,
                                     .loads_for_no_lane = true};
        } else if (bc_word_is(word, "resumable")) {
            which->pace = BC_GPU_RESUMABLE;
        } else if (bc_word_is(word, "unchecked")) {
            which->checks = BC_UNCHECKED;
        } else if (bc_word_is(word, "unaligned")) {
            which->unaligned = true;
        } else if (bc_word_is(word, "wide")) {
            which->checks = BC_WIDE;
        } else {
            bc_fail(error, KVM_ERROR_ARGUMENT, "target 'spirv' has no variant '%.*s'", word.length, word.at);
            bc_hint(error, "choose from: minimal, resumable, unaligned, unchecked, wide");
            return KVM_ERROR_ARGUMENT;
        }
    }
    return KVM_OK;
}

kvm_status vk_emit(const kvm_services *services, const kvm_kernel_source *source, const char *variant,
                   kvm_writer writer, void *user, kvm_error *error) {
    vks_profile profile = typical_profile();
    translation t = {.source = source,
                     .which = {.checks = BC_CHECKED, .pace = BC_GPU_SHORT},
                     .profile = &profile,
                     .error = error};
    kvm_status status = choose(variant, &profile, &t.which, error);
    if (status) return status;
    status = run_translation(services, &t);
    if (!status && !writer(user, t.result.words.at, t.result.words.count * sizeof(uint32_t)))
        status = bc_fail(error, KVM_ERROR_FILE, "the module could not be written");
    bc_arena_free(t.arena);
    return status;
}
