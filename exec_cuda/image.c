/* From PTX to a loaded module. Compiling takes far longer than writing the PTX, so the cache holds compiled
 * images, and their key is the text itself with the driver and the GPU's model. */
#include "exec_cuda/kernel.h"

#include <stdio.h>
#include <string.h>

enum { LOG_BYTES = 512, MAX_KEY_HEAD = 256 + PATH_MAX };

static kvm_status load_image(cuda_device *device, const void *image, size_t size, CUmodule *module,
                             kvm_error *error) {
    CUmodule loaded;
    uv_rwlock_wrlock(&device->stall);
    CUresult result = device->api->cuModuleLoadData(&loaded, image);
    uv_rwlock_wrunlock(&device->stall);
    if (result == CUDA_SUCCESS) *module = loaded;
    return cuda_check(device->api, result, error, "cuModuleLoadData of %zu bytes", size);
}

/* The driver takes its options' numbers in the place of pointers. */
static void *as_option(uintptr_t number) {
    void *value;
    memcpy(&value, &number, sizeof value);
    return value;
}

static kvm_status link_image(const cuda_api *api, CUlinkState link, const ptx_module *ptx, void **image,
                             size_t *size, kvm_error *error) {
    size_t bytes = (size_t)ptx->text.count + 1;
    kvm_status status = cuda_check(
        api, api->cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx->text.at, bytes, ptx->entry, 0, NULL, NULL),
        error, "cuLinkAddData of %zu bytes of PTX", bytes);
    if (status) return status;
    return cuda_check(api, api->cuLinkComplete(link, image, size), error, "cuLinkComplete of %s", ptx->entry);
}

static kvm_status compile(cuda_device *device, const ptx_module *ptx, const kvm_cache_key *key,
                          CUmodule *module, kvm_error *error) {
    const cuda_api *api = device->api;
    char log[LOG_BYTES] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, as_option(sizeof log - 1), as_option(1)};
    CUlinkState link;
    kvm_status status = cuda_check(api, api->cuLinkCreate(BC_COUNT(options), options, values, &link), error,
                                   "cuLinkCreate for %s", ptx->entry);
    if (status) return status;
    void *image = NULL;
    size_t size = 0;
    status = link_image(api, link, ptx, &image, &size, error);
    if (status && log[0]) bc_hint(error, "the compiler says: %.*s", (int)strcspn(log, "\n"), log);
    if (!status) status = load_image(device, image, size, module, error);
    if (!status) device->services->cache_store(device->services, key, image, size);
    cuda_lose_unless_done(device, api->cuLinkDestroy(link), "cuLinkDestroy");
    return status;
}

kvm_status cuda_load_module(cuda_device *device, const ptx_module *ptx, CUmodule *module, bool *cache_hit,
                            kvm_error *error) {
    const kvm_services *services = device->services;
    char *bytes = cuda_host_alloc(services, (size_t)MAX_KEY_HEAD + ptx->text.count);
    if (!bytes) return bc_out_of_memory(error);
    size_t head = (size_t)snprintf(bytes, MAX_KEY_HEAD, "image %d %s sm_%u %s\n", device->api->version,
                                   device->api->path, cuda_capability(device->gpu), device->gpu->model);
    memcpy(bytes + head, ptx->text.at, ptx->text.count);
    kvm_cache_key key = {.bytes = bytes, .size = head + ptx->text.count};

    void *image = NULL;
    size_t size;
    /* An image that the driver no longer takes is compiled afresh. */
    *cache_hit = services->cache_find(services, &key, &image, &size) &&
                 load_image(device, image, size, module, NULL) == KVM_OK;
    cuda_host_free(services, image);
    kvm_status status = *cache_hit ? KVM_OK : compile(device, ptx, &key, module, error);
    cuda_host_free(services, bytes);
    return status;
}
