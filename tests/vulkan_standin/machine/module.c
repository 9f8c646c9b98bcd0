#include "tests/vulkan_standin/machine/module.h"

#include <stdlib.h>
#include <string.h>

enum { ID_BOUND_WORD = 3, HEADER_WORDS = 5 };

static void set_mode(module *m, const uint32_t *inst) {
    if (inst[2] == SpvExecutionModeLocalSize) m->threads = inst[3] * inst[4] * inst[5];
    if (inst[2] == SpvExecutionModeDenormPreserve && inst[3] == 32) m->keeps_f32_subnormals = true;
}

static void decorate(module *m, const uint32_t *inst) {
    if (inst[2] != SpvDecorationBuiltIn) return;
    m->ids[inst[1]].builtin = inst[3];
    m->numbers_subgroups |= inst[3] == SpvBuiltInSubgroupId;
}

/* The push constants come first. Any other block has one member, and lies in a buffer. */
static void decorate_member(module *m, const uint32_t *inst) {
    if (inst[3] == SpvDecorationOffset && inst[2] == m->member_count)
        m->member_offsets[m->member_count++] = inst[4];
}

static void place_variable(module *m, uint32_t id) {
    const definition *variable = &m->ids[id];
    uint32_t *used = variable->storage == SpvStorageClassWorkgroup ? &m->shared_bytes : &m->private_bytes;
    m->initial_values[id] = *used;
    *used += (variable->size + 7) & ~7u;
}

/* An instruction with a type and a result. */
static void define_value(module *m, const uint32_t *inst) {
    definition *value = &m->ids[inst[2]];
    SpvBuiltIn builtin = opcode_of(inst) == SpvOpLoad ? m->ids[inst[3]].builtin : value->builtin;
    *value = m->ids[inst[1]];
    value->builtin = builtin;
    uint64_t *initial = &m->initial_values[inst[2]];
    switch (opcode_of(inst)) {
    case SpvOpConstant: *initial = inst[3] | (value->bits == 64 ? (uint64_t)inst[4] << 32 : 0); break;
    case SpvOpConstantTrue: *initial = 1; break;
    case SpvOpConstantFalse: *initial = 0; break;
    case SpvOpVariable: place_variable(m, inst[2]); break;
    default: break;
    }
}

static void decode_instruction(module *m, const uint32_t *inst) {
    definition *ids = m->ids;
    switch (opcode_of(inst)) {
    case SpvOpExecutionMode: set_mode(m, inst); break;
    case SpvOpDecorate: decorate(m, inst); break;
    case SpvOpMemberDecorate: decorate_member(m, inst); break;
    case SpvOpTypeBool: ids[inst[1]] = (definition){.bits = 1, .size = 1}; break;
    case SpvOpTypeInt:
    case SpvOpTypeFloat: ids[inst[1]] = (definition){.bits = inst[2], .size = inst[2] / 8}; break;
    case SpvOpTypeArray: ids[inst[1]].size = ids[inst[2]].size * (uint32_t)m->initial_values[inst[3]]; break;
    case SpvOpTypePointer:
        ids[inst[1]] = (definition){.bits = 64, .size = ids[inst[3]].size, .storage = inst[2]};
        break;
    case SpvOpTypeVector:
    case SpvOpTypeStruct: ids[inst[1]].bits = 64; break;
    case SpvOpLabel:
        ids[inst[1]].position = (uint32_t)(inst - m->words);
        if (!m->entry_label) m->entry_label = inst[1];
        break;
    /* These define no value. */
    case SpvOpAtomicStore:
    case SpvOpBranch:
    case SpvOpBranchConditional:
    case SpvOpCapability:
    case SpvOpControlBarrier:
    case SpvOpEntryPoint:
    case SpvOpExtension:
    case SpvOpExtInstImport:
    case SpvOpFunctionEnd:
    case SpvOpLoopMerge:
    case SpvOpMemoryBarrier:
    case SpvOpMemoryModel:
    case SpvOpReturn:
    case SpvOpSelectionMerge:
    case SpvOpStore:
    case SpvOpTypeFunction:
    case SpvOpTypeVoid:
    case SpvOpUnreachable: break;
    default: define_value(m, inst); break;
    }
}

module *module_decode(const uint32_t *words, size_t count) {
    module *m = new_items(1, sizeof *m);
    m->words = memcpy(new_items(count, sizeof *words), words, count * sizeof *words);
    m->id_count = words[ID_BOUND_WORD];
    m->ids = new_items(m->id_count, sizeof *m->ids);
    m->initial_values = new_items(m->id_count, sizeof *m->initial_values);
    memset(m->initial_values, GARBAGE, m->id_count * sizeof *m->initial_values);
    for (const uint32_t *inst = m->words + HEADER_WORDS; inst < m->words + count; inst += length_of(inst))
        decode_instruction(m, inst);
    return m;
}

void module_free(module *m) {
    if (!m) return;
    free(m->words);
    free(m->ids);
    free(m->initial_values);
    free(m);
}
