/* Opening a logical device, and building pipelines on it. */
#include "exec_vulkan/driver/connection.h"

#include "exec_vulkan/spirv/spirv.h"

static kvm_status create_layout(vk_connection *c, kvm_error *error) {
    VkPushConstantRange range = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                 .size =
                                     sizeof(vks_push_head) + vks_pushed_argument_bytes(&c->adapter->profile)};
    VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &range};
    return VK_CALL(c->vk, CreatePipelineLayout, error, c->handle, &info, NULL, &c->layout);
}

kvm_status vk_connection_open(vk_connection *c, const vk_instance *instance, const vk_adapter *adapter,
                              const kvm_allocator *allocator, kvm_error *error) {
    *c = (vk_connection){.adapter = adapter, .allocator = allocator, .vk = instance->vk};
    if (uv_mutex_init(&c->lock)) return bc_out_of_memory(error);
    kvm_status status = vk_adapter_connect(instance, adapter, &c->handle, error);
    if (!status) status = vk_load_device_functions(&c->vk, c->handle, error);
    if (!status) status = create_layout(c, error);
    if (!status) return KVM_OK;
    if (c->vk.DestroyDevice) c->vk.DestroyDevice(c->handle, NULL);
    uv_mutex_destroy(&c->lock);
    return status;
}

void vk_connection_close(vk_connection *c) {
    vk_free_spare(c);
    c->vk.DestroyPipelineLayout(c->handle, c->layout, NULL);
    c->vk.DestroyDevice(c->handle, NULL);
    uv_mutex_destroy(&c->lock);
}

static kvm_status compile(const vk_connection *c, const vk_pipeline_source *source, VkPipelineCache cache,
                          VkPipeline *pipeline, kvm_error *error) {
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = source->word_count * sizeof *source->words,
                                     .pCode = source->words};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = c->layout};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo warps = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = BC_WARP_SIZE};
    if (source->uses_warps) {
        info.stage.pNext = c->adapter->sets_subgroup_size ? &warps : NULL;
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
    kvm_status status = VK_CALL(c->vk, CreateShaderModule, error, c->handle, &code, NULL, &info.stage.module);
    if (status) return status;
    status = VK_CALL(c->vk, CreateComputePipelines, error, c->handle, cache, 1, &info, NULL, pipeline);
    c->vk.DestroyShaderModule(c->handle, info.stage.module, NULL);
    return status;
}

/* NULL if the driver keeps nothing but the header, or anything fails: that costs only time. */
static void *read_cache(const vk_connection *c, VkPipelineCache cache, size_t *size) {
    if (c->vk.GetPipelineCacheData(c->handle, cache, size, NULL) != VK_SUCCESS) return NULL;
    void *data = *size > sizeof(VkPipelineCacheHeaderVersionOne) ? vk_new(c->allocator, *size) : NULL;
    if (data && c->vk.GetPipelineCacheData(c->handle, cache, size, data) == VK_SUCCESS) return data;
    vk_delete(c->allocator, data);
    return NULL;
}

kvm_status vk_pipeline_create(const vk_connection *c, const vk_pipeline_source *source, VkPipeline *pipeline,
                              void **new_data, size_t *new_size, kvm_error *error) {
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = source->data_size,
                                      .pInitialData = source->data};
    VkPipelineCache cache;
    if (new_data) *new_data = NULL;
    kvm_status status = VK_CALL(c->vk, CreatePipelineCache, error, c->handle, &info, NULL, &cache);
    if (status) return status;
    status = compile(c, source, cache, pipeline, error);
    if (!status && new_data) *new_data = read_cache(c, cache, new_size);
    c->vk.DestroyPipelineCache(c->handle, cache, NULL);
    return status;
}
