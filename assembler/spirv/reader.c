/* The words of a SPIR-V module: checked access to them, and one sweep that notes where everything is. */
#include "assembler/spirv/importer.h"
#include "bytecode/support/utf8.h"

#include <string.h>

enum { HEADER_WORDS = 5, NEWEST_VERSION = 0x10600, MAX_NAME = 200 };

void spv_refuse(spv_importer *im, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *im->fault = (spv_fault){im->b.loc, bc_vsprintf(im->request->module->arena, format, arguments)};
    va_end(arguments);
    bc_throw(im->arena, KVM_ERROR_MODULE);
}

void spv_corrupt(spv_importer *im, const char *why) {
    spv_refuse(im, "the SPIR-V module is corrupt at byte %llu: %s", 4ULL * im->inst.at, why);
}

void spv_refuse_instruction(spv_importer *im) {
    static const struct {
        SpvOp first, last;
        const char *what;
    } families[] = {
        {SpvOpImageQueryFormat, SpvOpImageQuerySamples, "queries of an image's level, samples or format"},
        {SpvOpImageSparseSampleImplicitLod, SpvOpImageSparseTexelsResident, "sparse images"},
        {SpvOpImageSparseRead, SpvOpImageSparseRead, "sparse images"},
        {SpvOpPtrAccessChain, SpvOpPtrAccessChain, "variable pointers"},
        {SpvOpPtrEqual, SpvOpPtrDiff, "variable pointers"},
        {SpvOpConvertPtrToU, SpvOpConvertPtrToU, "pointers (buffer references)"},
        {SpvOpConvertUToPtr, SpvOpConvertUToPtr, "pointers (buffer references)"},
        {SpvOpDPdx, SpvOpFwidthCoarse, "derivatives"},
        {SpvOpDecorationGroup, SpvOpGroupMemberDecorate, "decoration groups"},
        {SpvOpGroupAll, SpvOpGroupSMax, "AMD's group operations"},
        {SpvOpGroupIAddNonUniformAMD, SpvOpGroupSMaxNonUniformAMD, "AMD's group operations"},
        {SpvOpConvertUToAccelerationStructureKHR, SpvOpConvertUToAccelerationStructureKHR, "ray queries"},
        {SpvOpReadClockKHR, SpvOpReadClockKHR, "clocks"},
        {SpvOpRayQueryInitializeKHR, SpvOpRayQueryGetIntersectionTypeKHR, "ray queries"},
        {SpvOpTypeCooperativeMatrixNV, SpvOpCooperativeMatrixLengthNV, "cooperative matrices"},
        {4456, 4460, "cooperative matrices"}, /* KHR, which older headers lack */
        {5288, 5293, "cooperative vectors"},  /* likewise */
        {SpvOpGroupNonUniformPartitionNV, SpvOpGroupNonUniformPartitionNV, "subgroup partitions"},
    };
    for (size_t i = 0; i < BC_COUNT(families); i++)
        if (im->inst.op >= families[i].first && im->inst.op <= families[i].last)
            spv_refuse(im, "%s are not supported", families[i].what);
    spv_refuse(im, "the SPIR-V instruction with opcode %u, at byte %llu, is not supported", im->inst.op,
               4ULL * im->inst.at);
}

void spv_charge(spv_importer *im, uint64_t steps) {
    if (steps > im->budget || (im->b.code && im->b.code->insts.count > 2 * BC_MAX_KERNEL_INSTS))
        spv_refuse(im, "with its calls and composites written out, the shader is past the limit of 1,000,000 "
                       "instructions");
    im->budget -= steps;
}

uint32_t spv_fetch(spv_importer *im, uint32_t at) {
    im->inst.at = at;
    uint32_t count = at < im->word_count ? im->words[at] >> SpvWordCountShift : 1;
    if (at >= im->word_count || count > im->word_count - at)
        spv_refuse(im, "the SPIR-V module is cut short: it ends within an instruction");
    SPV_NEED(im, count, "an instruction has no words");
    im->inst = (spv_inst){im->words + at, count, at, im->words[at] & SpvOpCodeMask};
    spv_charge(im, 1 + count / 8);
    return at + count;
}

uint32_t spv_word(spv_importer *im, uint32_t k) {
    SPV_NEED(im, k < im->inst.count, "an instruction has too few operands");
    return im->inst.words[k];
}

const char *spv_string(spv_importer *im, uint32_t k) {
    spv_word(im, k);
    const char *text = (const char *)(im->inst.words + k);
    SPV_NEED(im, memchr(text, 0, 4 * (size_t)(im->inst.count - k)), "a string has no end");
    return text;
}

spv_id *spv_find(spv_importer *im, uint32_t number) {
    SPV_NEED(im, number && number < im->bound, "an id is outside the module's bound");
    uint32_t *slot = bc_map_slot(im->arena, &im->id_slots, &number, sizeof number);
    if (!*slot) {
        spv_id *id = BC_NEW(im->arena, spv_id, 1);
        id->number = number;
        BC_PUSH(im->arena, im->ids, id);
        *slot = im->ids.count;
    }
    spv_id *id = im->ids.at[*slot - 1];
    if (id->is.pass != im->pass) id->is = (struct spv_meaning){.pass = im->pass};
    return id;
}

spv_id *spv_id_at(spv_importer *im, uint32_t k) {
    return spv_find(im, spv_word(im, k));
}

static spv_notes *member_notes(spv_importer *im, uint32_t type, uint32_t member) {
    uint32_t key[] = {type, member}, *slot = bc_map_slot(im->arena, &im->member_slots, key, sizeof key);
    if (!*slot) {
        spv_notes *notes = BC_NEW(im->arena, spv_notes, 1);
        BC_PUSH(im->arena, im->member_notes, notes);
        *slot = im->member_notes.count;
    }
    return im->member_notes.at[*slot - 1];
}

const spv_notes *spv_member_notes(spv_importer *im, uint32_t type, uint32_t member) {
    return member_notes(im, type, member);
}

const char *spv_identifier(spv_importer *im, const char *name) {
    if (!name || strnlen(name, MAX_NAME) == MAX_NAME || !bc_is_identifier(name)) return NULL;
    return bc_strndup(im->module->arena, name, strlen(name));
}

void spv_set_line(spv_importer *im, spv_id *file, uint32_t line, uint32_t column) {
    SPV_NEED(im, file->text, "a line's file is no string");
    if (!file->file) file->file = 1U + im->request->find_file(im->request->user, file->text);
    if (line)
        im->b.loc = (bc_loc){line, column <= UINT16_MAX ? (uint16_t)column : 0, (uint16_t)(file->file - 1)};
}

void spv_go_to_line_of(spv_importer *im, const spv_id *id) {
    if (!id->line_at) return;
    spv_inst current = im->inst;
    spv_fetch(im, id->line_at);
    spv_set_line(im, spv_id_at(im, 1), spv_word(im, 2), 0);
    im->inst = current;
}

static void decorate(spv_importer *im, spv_notes *notes, uint32_t k) {
    switch (spv_word(im, k)) {
    case SpvDecorationBuiltIn:
        notes->is_builtin = true;
        notes->builtin = spv_word(im, k + 1);
        break;
    case SpvDecorationSpecId:
        notes->has_spec_id = true;
        notes->spec_id = spv_word(im, k + 1);
        break;
    case SpvDecorationDescriptorSet: notes->set = spv_word(im, k + 1); break;
    case SpvDecorationBinding: notes->binding = spv_word(im, k + 1); break;
    case SpvDecorationOffset: notes->offset = spv_word(im, k + 1); break;
    case SpvDecorationArrayStride: notes->array_stride = spv_word(im, k + 1); break;
    case SpvDecorationMatrixStride: notes->matrix_stride = spv_word(im, k + 1); break;
    case SpvDecorationBlock: notes->is_block = true; break;
    case SpvDecorationBufferBlock: notes->is_buffer_block = true; break;
    case SpvDecorationRowMajor: notes->is_row_major = true; break;
    case SpvDecorationNonWritable: notes->is_readonly = true; break;
    case SpvDecorationNonReadable: notes->is_writeonly = true; break;
    case SpvDecorationVolatile: notes->is_volatile = true; break;
    case SpvDecorationFPRoundingMode:
        if (spv_word(im, k + 1) != SpvFPRoundingModeRTE)
            spv_refuse(im, "rounding modes other than to nearest even are not supported");
        break;
    default: break;
    }
}

static spv_id *define_here(spv_importer *im, uint32_t k, uint32_t line_at) {
    spv_id *id = spv_id_at(im, k);
    SPV_NEED(im, !id->at, "an id is defined twice");
    id->at = im->inst.at;
    id->line_at = line_at;
    return id;
}

static const char *utf8_string(spv_importer *im, uint32_t k) {
    const char *text = spv_string(im, k);
    size_t length = strlen(text);
    char *copy = bc_strndup(im->arena, text, length);
    for (size_t at = 0; at < length; at += bc_utf8_size(copy + at, length - at))
        if (!bc_utf8_size(copy + at, length - at)) copy[at] = '?';
    return copy;
}

static void index_global(spv_importer *im, uint32_t line_at) {
    switch (im->inst.op) {
    case SpvOpString:
    case SpvOpExtInstImport: define_here(im, 1, 0)->text = utf8_string(im, 2); break;
    case SpvOpName: spv_id_at(im, 1)->notes.name = spv_string(im, 2); break;
    case SpvOpMemberName: member_notes(im, spv_word(im, 1), spv_word(im, 2))->name = spv_string(im, 3); break;
    case SpvOpMemberDecorate: decorate(im, member_notes(im, spv_word(im, 1), spv_word(im, 2)), 3); break;
    case SpvOpDecorate:
        decorate(im, &spv_id_at(im, 1)->notes, 2);
        if (spv_word(im, 2) == SpvDecorationBuiltIn && spv_word(im, 3) == SpvBuiltInWorkgroupSize)
            im->workgroup_size = spv_id_at(im, 1);
        break;
    case SpvOpEntryPoint: BC_PUSH(im->arena, im->entry_points, im->inst.at); break;
    case SpvOpExecutionMode:
    case SpvOpExecutionModeId: BC_PUSH(im->arena, im->modes, im->inst.at); break;
    case SpvOpMemoryModel:
        if (spv_word(im, 2) == SpvMemoryModelOpenCL) spv_refuse(im, "OpenCL kernels are not supported");
        break;
    case SpvOpSource:
    case SpvOpSourceContinued: {
        uint32_t k = im->inst.op == SpvOpSource ? 4 : 1;
        const char *text = k < im->inst.count ? spv_string(im, k) : "";
        BC_PUSH(im->arena, im->unread_sources, text);
        break;
    }
    /* What a capability or an extension allows is judged where it is used. */
    case SpvOpCapability:
    case SpvOpExtension:
    case SpvOpNop:
    case SpvOpSourceExtension:
    case SpvOpModuleProcessed:
    case SpvOpDecorateId:
    case SpvOpDecorateString:
    case SpvOpMemberDecorateString: break;
    case SpvOpVariable:
    case SpvOpExtInst:
    case SpvOpSpecConstantComposite: define_here(im, 2, line_at); /* fallthrough */
    default: BC_PUSH(im->arena, im->globals, im->inst.at);
    }
}

bool spv_has_magic(const void *bytes, size_t size) {
    return size >= 4 && (!memcmp(bytes, "\x03\x02\x23\x07", 4) || !memcmp(bytes, "\x07\x23\x02\x03", 4));
}

static void read_header(spv_importer *im) {
    size_t size = im->request->size;
    if (!spv_has_magic(im->request->bytes, size))
        spv_refuse(im, "this is no SPIR-V module: it does not start with the magic number");
    if (size > BC_MAX_MODULE_BYTES) spv_refuse(im, "the SPIR-V module is larger than the limit of 64 MiB");
    if (size % 4 || size / 4 < HEADER_WORDS)
        spv_refuse(im, "the SPIR-V module is cut short: it has %zu bytes", size);
    uint32_t *words = bc_duplicate(im->arena, im->request->bytes, size / 4, 4);
    im->words = words;
    im->word_count = (uint32_t)(size / 4);
    if (words[0] != SpvMagicNumber)
        for (uint32_t i = 0; i < im->word_count; i++) words[i] = __builtin_bswap32(words[i]);
    if (words[1] >> 16 != 1 || words[1] > NEWEST_VERSION)
        spv_refuse(im, "SPIR-V %u.%u is not supported: only 1.0 to 1.6 are", words[1] >> 16,
                   words[1] >> 8 & 0xff);
    im->bound = words[3];
}

void spv_index(spv_importer *im) {
    read_header(im);
    spv_id *function = NULL;
    for (uint32_t at = HEADER_WORDS, line_at = 0; at < im->word_count;) {
        at = spv_fetch(im, at);
        SpvOp op = im->inst.op;
        if (op == SpvOpLine || op == SpvOpNoLine) {
            line_at = op == SpvOpLine ? im->inst.at : 0;
            if (function && !function->line_at) function->line_at = line_at;
        } else if (op == SpvOpFunction) {
            SPV_NEED(im, !function, "a function starts within another");
            function = define_here(im, 2, line_at);
        } else if (!function) {
            index_global(im, line_at);
        } else if (op == SpvOpLabel) {
            define_here(im, 1, 0);
        } else if (op == SpvOpFunctionEnd) {
            function = NULL;
            line_at = 0;
        }
    }
    if (function) spv_refuse(im, "the SPIR-V module is cut short: it ends within a function");
}
