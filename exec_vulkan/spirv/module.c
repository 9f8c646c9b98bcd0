/* What surrounds the code: capabilities, the entry point and its execution modes. */
#include "bytecode/support/error.h"
#include "exec_vulkan/spirv/translator.h"

/* From the specification's universal limits. */
enum { MAX_ID = 4194302, MAX_VARIABLES = 524287, MAX_GLOBALS = 65000, WORDS_PER_VARIABLE = 4 };

static spv_id begin_module(spv_translator *t) {
    spv_writer *w = &t->w;
    spv_need(w, SpvCapabilityShader);
    spv_need(w, SpvCapabilityVulkanMemoryModel);
    spv_need(w, SpvCapabilityPhysicalStorageBufferAddresses);
    t->glsl = spv_result(w, SPV_PREAMBLE, SpvOpExtInstImport, 0, NULL, 0);
    spv_add_text(w, SPV_PREAMBLE, 0, "GLSL.std.450");
    SPV_PUT(w, SPV_PREAMBLE, SpvOpMemoryModel, SpvAddressingModelPhysicalStorageBuffer64,
            SpvMemoryModelVulkan);

    spv_id nothing = spv_global(w, SpvOpTypeVoid, 0, NULL, 0);
    spv_id signature = spv_global(w, SpvOpTypeFunction, 0, &nothing, 1);
    spv_id entry = spv_result(w, SPV_VARIABLES, SpvOpFunction, nothing,
                              SPV_OPERANDS(SpvFunctionControlMaskNone, signature));
    spv_result(w, SPV_VARIABLES, SpvOpLabel, 0, NULL, 0);
    return entry;
}

static void set_mode(spv_writer *w, spv_id entry, SpvCapability capability, SpvExecutionMode mode,
                     uint32_t bits) {
    spv_need(w, capability);
    SPV_PUT(w, SPV_MODES, SpvOpExecutionMode, entry, mode, bits);
}

static void set_float_modes(spv_translator *t, spv_id entry, kvm_scalar type) {
    const spv_float_profile *floats = spv_floats(t->profile, type);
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

static void end_module(spv_translator *t, spv_id entry) {
    spv_writer *w = &t->w;
    spv_put(w, SPV_BODY, SpvOpFunctionEnd, NULL, 0);
    uint32_t start = w->sections[SPV_PREAMBLE].count;
    SPV_PUT(w, SPV_PREAMBLE, SpvOpEntryPoint, SpvExecutionModelGLCompute, entry);
    spv_add_text(w, SPV_PREAMBLE, start, "main");
    spv_add_words(w, SPV_PREAMBLE, start, t->globals.at, t->globals.count);
    SPV_PUT(w, SPV_MODES, SpvOpExecutionMode, entry, SpvExecutionModeLocalSize, t->source->threads, 1, 1);
    set_float_modes(t, entry, KVM_F32);
    set_float_modes(t, entry, KVM_F64);
}

/* Mesa's software driver silently ignores conditions below 80 levels. */
enum { MAX_SOFTWARE_NESTING = 78 };

static const char *limit_passed(const spv_translator *t) {
    if (t->profile->limits_nesting && t->nesting > MAX_SOFTWARE_NESTING)
        return "78 levels of nesting that a software driver has; each `continue` in a loop counts as one";
    if (t->w.last_id > MAX_ID) return "4,194,303 ids";
    if (t->w.sections[SPV_VARIABLES].count / WORDS_PER_VARIABLE > MAX_VARIABLES) return "524,287 variables";
    return t->globals.count > MAX_GLOBALS ? "65,000 shared arrays" : NULL;
}

spv_words spv_translate(bc_arena *arena, const spv_source *source, const spv_profile *profile,
                        kvm_error *error) {
    spv_translator t = {.w.arena = arena, .source = source, .code = source->code, .profile = profile};
    spv_id entry = begin_module(&t);
    spv_prepare_values(&t);
    spv_write_body(&t);
    const char *limit = limit_passed(&t);
    if (limit)
        bc_throw(arena, bc_fail(error, KVM_ERROR_UNSUPPORTED, "as SPIR-V, the kernel is past the limit of %s",
                                limit));
    end_module(&t, entry);
    return spv_join(&t.w);
}
