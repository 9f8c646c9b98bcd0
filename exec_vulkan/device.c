/* Settings, and opening and probing a device no sooner than necessary. */
#include "exec_vulkan/device.h"

#include "bytecode/support/words.h"

#include <stdlib.h>
#include <string.h>

/* Fewer than this would leave no fuel beside a kernel's upkeep. */
enum { LEAST_LOOP_LIMIT = 1024 };

/* False if the list has a name that is not known. */
static bool take_out(const char *list, vks_profile *p) {
    const struct {
        const char *name;
        bool *flags[4];
    } features[] = {
        {"f64", {&p->has_f64, &p->f64.adds_in_buffers, &p->f64.adds_in_shared}},
        {"atomic64", {&p->has_atomic64, &p->has_shared_atomic64}},
        {"narrow", {&p->has_8_bits, &p->has_16_bits}},
        {"float-atomics",
         {&p->f32.adds_in_buffers, &p->f32.adds_in_shared, &p->f64.adds_in_buffers, &p->f64.adds_in_shared}},
        {"fma", {&p->f32.fuses, &p->f64.fuses}},
        {"subgroups", {&p->has_warps, &p->reconverges}},
    };
    for (bc_word word; (word = bc_next_word(&list)).length;) {
        size_t i = 0;
        while (i < BC_COUNT(features) && !bc_word_is(word, features[i].name)) i++;
        if (i == BC_COUNT(features)) return false;
        for (size_t k = 0; k < BC_COUNT(features[i].flags) && features[i].flags[k]; k++)
            *features[i].flags[k] = false;
    }
    return true;
}

void vk_restrict_profile(const vk_settings *settings, vks_profile *profile) {
    take_out(settings->unused_features, profile);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

kvm_status vk_read_settings(vk_settings *settings, kvm_error *error) {
    *settings = (vk_settings){0};
    bc_copy_text(settings->unused_features, sizeof settings->unused_features, variable("KVM_VULKAN_WITHOUT"));
    if (!take_out(settings->unused_features, &(vks_profile){0}))
        return bc_fail(
            error, KVM_ERROR_ARGUMENT,
            "KVM_VULKAN_WITHOUT is '%s'; it takes f64, atomic64, narrow, float-atomics, fma and subgroups",
            settings->unused_features);
    return gpu_read_settings(&settings->forced, error);
}

kvm_status vk_device_open(vk_device *d, kvm_error *error) {
    if (d->is_open) return KVM_OK;
    kvm_status status =
        vk_connection_open(&d->connection, d->instance, &d->adapter, &d->services->allocator, error);
    if (status) return status;
    d->is_open = true;
    status = vk_stream_open(&d->stream, &d->connection, error);
    if (status) vk_device_close(d);
    return status;
}

void vk_device_close(vk_device *d) {
    if (!d->is_open) return;
    vk_stream_close(&d->stream);
    gpu_queue_close(&d->queue);
    vk_connection_close(&d->connection);
    d->is_open = false;
}

void vk_device_release_lost(vk_device *d) {
    vk_chunk_destroy(&d->connection, &d->stream.staging);
    vk_release_lost_memory(&d->connection);
}

static bool find_cached_findings(vk_device *d, const kvm_cache_key *key) {
    void *value;
    size_t size;
    if (!d->services->cache_find(d->services, key, &value, &size)) return false;
    if (size == sizeof d->findings) memcpy(&d->findings, value, size);
    vk_delete(&d->services->allocator, value);
    return size == sizeof d->findings;
}

static kvm_status run_probes(vk_device *d, const kvm_cache_key *key, kvm_error *error) {
    d->findings.profile = d->adapter.profile;
    kvm_status status = vk_device_open(d, error);
    if (!status) status = vk_probe(&d->connection, &d->stream, &d->findings, error);
    if (!status && d->findings.loop_limit < LEAST_LOOP_LIMIT)
        status = bc_fail(error, KVM_ERROR_DEVICE, "the driver ends a loop after %u iterations",
                         d->findings.loop_limit);
    if (status)
        vk_device_close(d);
    else
        d->services->cache_store(d->services, key, &d->findings, sizeof d->findings);
    return status;
}

kvm_status vk_device_probe(vk_device *d, kvm_error *error) {
    if (d->is_probed) return KVM_OK;
    unsigned char bytes[sizeof(vk_identity) + sizeof(vks_profile)];
    memcpy(bytes, &d->adapter.identity, sizeof(vk_identity));
    memcpy(bytes + sizeof(vk_identity), &d->adapter.profile, sizeof(vks_profile));
    kvm_cache_key key = {.bytes = bytes, .size = sizeof bytes};
    kvm_status status = find_cached_findings(d, &key) ? KVM_OK : run_probes(d, &key, error);
    vk_restrict_profile(d->settings, &d->findings.profile);
    d->is_probed = !status;
    return status;
}
