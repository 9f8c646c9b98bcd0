/* What surrounds the code: capabilities, the entry point and its execution modes. */
#include "bytecode/support/error.h"
#include "exec_vulkan/spirv/translator.h"

/* From the specification's universal limits. */
enum { MAX_ID = 4194302, MAX_VARIABLES = 524287, MAX_GLOBALS = 65000, WORDS_PER_VARIABLE = 4 };

static vks_id begin_module(vks_translator *t) {
    vks_writer *w = &t->w;
    vks_need(w, SpvCapabilityShader);
    vks_need(w, SpvCapabilityVulkanMemoryModel);
    vks_need(w, SpvCapabilityPhysicalStorageBufferAddresses);
    t->glsl = vks_result(w, VKS_PREAMBLE, SpvOpExtInstImport, 0, NULL, 0);
    vks_add_text(w, VKS_PREAMBLE, 0, "GLSL.std.450");
    VKS_PUT(w, VKS_PREAMBLE, SpvOpMemoryModel, SpvAddressingModelPhysicalStorageBuffer64,
            SpvMemoryModelVulkan);

    vks_id nothing = vks_global(w, SpvOpTypeVoid, 0, NULL, 0);
    vks_id signature = vks_global(w, SpvOpTypeFunction, 0, &nothing, 1);
    vks_id entry = vks_result(w, VKS_VARIABLES, SpvOpFunction, nothing,
                              VKS_OPERANDS(SpvFunctionControlMaskNone, signature));
    vks_result(w, VKS_VARIABLES, SpvOpLabel, 0, NULL, 0);
    return entry;
}

static void set_mode(vks_writer *w, vks_id entry, SpvCapability capability, SpvExecutionMode mode,
                     uint32_t bits) {
    vks_need(w, capability);
    VKS_PUT(w, VKS_MODES, SpvOpExecutionMode, entry, mode, bits);
}

static void set_float_modes(vks_translator *t, vks_id entry, kvm_scalar type) {
    const vks_float_profile *floats = vks_floats(t->profile, type);
    uint32_t bits = 8 * bc_scalar_size(type);
    if (!t->types[type]) return;
    if (floats->keeps_specials)
        set_mode(&t->w, entry, SpvCapabilitySignedZeroInfNanPreserve,
                 SpvExecutionModeSignedZeroInfNanPreserve, bits);
    if (t->source->fast) return;
    if (floats->rounds_to_even)
        set_mode(&t->w, entry, SpvCapabilityRoundingModeRTE, SpvExecutionModeRoundingModeRTE, bits);
    if (floats->keeps_subnormals)
        set_mode(&t->w, entry, SpvCapabilityDenormPreserve, SpvExecutionModeDenormPreserve, bits);
}

/* Core Vulkan brings lanes together again only where the whole workgroup is, and a warp may be on its own. */
static void ask_to_reconverge(vks_writer *w, vks_id entry) {
    vks_need_extension(w, "SPV_KHR_subgroup_uniform_control_flow");
    VKS_PUT(w, VKS_MODES, SpvOpExecutionMode, entry, SpvExecutionModeSubgroupUniformControlFlowKHR);
}

static void end_module(vks_translator *t, vks_id entry) {
    vks_writer *w = &t->w;
    vks_put(w, VKS_BODY, SpvOpFunctionEnd, NULL, 0);
    uint32_t start = w->sections[VKS_PREAMBLE].count;
    VKS_PUT(w, VKS_PREAMBLE, SpvOpEntryPoint, SpvExecutionModelGLCompute, entry);
    vks_add_text(w, VKS_PREAMBLE, start, "main");
    vks_add_words(w, VKS_PREAMBLE, start, t->globals.at, t->globals.count);
    VKS_PUT(w, VKS_MODES, SpvOpExecutionMode, entry, SpvExecutionModeLocalSize, t->source->threads, 1, 1);
    if (t->source->uses_warps && t->profile->reconverges) ask_to_reconverge(w, entry);
    set_float_modes(t, entry, KVM_F32);
    set_float_modes(t, entry, KVM_F64);
}

/* Mesa's software driver silently ignores conditions below 80 levels. */
enum { MAX_SOFTWARE_NESTING = 78 };

static const char *limit_passed(const vks_translator *t) {
    if (t->profile->is_software && t->nesting > MAX_SOFTWARE_NESTING)
        return "78 levels of nesting that a software driver has; each 'continue' in a loop counts as one";
    if (t->w.last_id > MAX_ID) return "4,194,303 ids";
    if (t->w.sections[VKS_VARIABLES].count / WORDS_PER_VARIABLE > MAX_VARIABLES) return "524,287 variables";
    return t->globals.count > MAX_GLOBALS ? "65,000 shared arrays" : NULL;
}

vks_words vks_translate(bc_arena *arena, const vks_source *source, const vks_profile *profile,
                        kvm_error *error) {
    vks_translator t = {.w.arena = arena, .source = source, .code = source->code, .profile = profile};
    vks_id entry = begin_module(&t);
    vks_prepare_values(&t);
    vks_write_body(&t);
    const char *limit = limit_passed(&t);
    if (limit)
        bc_throw(arena, bc_fail(error, KVM_ERROR_UNSUPPORTED, "as SPIR-V, the kernel is past the limit of %s",
                                limit));
    end_module(&t, entry);
    return vks_join(&t.w);
}
