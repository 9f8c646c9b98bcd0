/* Shader modules and pipelines. Layouts and caches hold nothing. */
#include "tests/vulkan_standin/driver/driver.h"

#include <stdlib.h>
#include <string.h>

struct VkShaderModule_T {
    size_t count;
    uint32_t words[];
};

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *shader) {
    *shader = new_items(1, sizeof **shader + info->codeSize);
    (*shader)->count = info->codeSize / sizeof(uint32_t);
    memcpy((*shader)->words, info->pCode, info->codeSize);
    return VK_SUCCESS;
}

void vkDestroyShaderModule(VkDevice device, VkShaderModule shader, const VkAllocationCallbacks *allocator) {
    free(shader);
}

static void check_stage(const VkPipelineShaderStageCreateInfo *stage, const module *m) {
    bool wants_full_subgroups = stage->flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (wants_full_subgroups && m->threads % SUBGROUP_SIZE)
        refuse("full subgroups in a workgroup of %u", m->threads);
    if (stage->pNext && is_modest()) refuse("no pipeline may set the size of its subgroups");
    if (m->numbers_subgroups && !(wants_full_subgroups && (stage->pNext || is_modest())))
        refuse("the module numbers its threads by subgroup, but the pipeline does not fix their size");
    if (m->threads > MAX_THREADS || m->shared_bytes > MAX_SHARED_BYTES) refuse("the workgroup is too large");
}

VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *infos,
                                  const VkAllocationCallbacks *allocator, VkPipeline *pipelines) {
    for (uint32_t i = 0; i < count; i++) {
        const VkPipelineShaderStageCreateInfo *stage = &infos[i].stage;
        pipelines[i] = new_items(1, sizeof *pipelines[i]);
        pipelines[i]->module = module_decode(stage->module->words, stage->module->count);
        check_stage(stage, pipelines[i]->module);
    }
    return VK_SUCCESS;
}

void vkDestroyPipeline(VkDevice device, VkPipeline pipeline, const VkAllocationCallbacks *allocator) {
    if (pipeline) module_free(pipeline->module);
    free(pipeline);
}

VkResult vkCreatePipelineLayout(VkDevice device, const VkPipelineLayoutCreateInfo *info,
                                const VkAllocationCallbacks *allocator, VkPipelineLayout *layout) {
    *layout = new_items(1, 1);
    return VK_SUCCESS;
}

void vkDestroyPipelineLayout(VkDevice device, VkPipelineLayout layout,
                             const VkAllocationCallbacks *allocator) {
    free(layout);
}

VkResult vkCreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                               const VkAllocationCallbacks *allocator, VkPipelineCache *cache) {
    *cache = new_items(1, 1);
    return VK_SUCCESS;
}

void vkDestroyPipelineCache(VkDevice device, VkPipelineCache cache, const VkAllocationCallbacks *allocator) {
    free(cache);
}

VkResult vkGetPipelineCacheData(VkDevice device, VkPipelineCache cache, size_t *size, void *data) {
    *size = 0;
    return VK_SUCCESS;
}
