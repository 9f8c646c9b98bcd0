/* The binary form of SPIR-V: an instruction's first word holds its length above its opcode. */
#include "exec_vulkan/spirv/writer.h"

#include <assert.h>
#include <string.h>

enum { VERSION_1_5 = 0x00010500, ONE_WORD = 1 << 16, MAX_GLOBAL_OPERANDS = 4 };

static void append(bc_arena *arena, spv_words *to, const uint32_t *words, size_t count) {
    if (!count) return;
    BC_RESERVE(arena, *to, count);
    memcpy(to->at + to->count, words, count * sizeof *words);
    to->count += (uint32_t)count;
}

void spv_add_words(spv_writer *w, spv_section section, uint32_t start, const uint32_t *words, size_t count) {
    append(w->arena, &w->sections[section], words, count);
    w->sections[section].at[start] += (uint32_t)count * ONE_WORD;
}

void spv_add_text(spv_writer *w, spv_section section, uint32_t start, const char *text) {
    size_t length = strlen(text);
    for (size_t at = 0; at <= length; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        spv_add_words(w, section, start, &word, 1);
    }
}

void spv_put(spv_writer *w, spv_section section, SpvOp op, const uint32_t *operands, size_t count) {
    BC_PUSH(w->arena, w->sections[section], (uint32_t)(count + 1) * ONE_WORD | op);
    append(w->arena, &w->sections[section], operands, count);
}

spv_id spv_result(spv_writer *w, spv_section section, SpvOp op, spv_id type, const uint32_t *operands,
                  size_t count) {
    uint32_t start = w->sections[section].count, head[] = {type, spv_new_id(w)};
    spv_put(w, section, op, type ? head : head + 1, type ? 2 : 1);
    spv_add_words(w, section, start, operands, count);
    return head[1];
}

spv_id spv_global(spv_writer *w, SpvOp op, spv_id type, const uint32_t *operands, size_t count) {
    uint32_t key[2 + MAX_GLOBAL_OPERANDS] = {op, type};
    assert(count <= MAX_GLOBAL_OPERANDS);
    for (size_t i = 0; i < count; i++) key[2 + i] = operands[i];
    spv_id *id = bc_map_slot(w->arena, &w->written, key, (2 + count) * sizeof *key);
    if (!*id) *id = spv_result(w, SPV_GLOBALS, op, type, operands, count);
    return *id;
}

static bool is_new(spv_writer *w, const void *key, size_t size) {
    uint32_t *seen = bc_map_slot(w->arena, &w->written, key, size);
    if (*seen) return false;
    *seen = 1;
    return true;
}

void spv_need(spv_writer *w, SpvCapability capability) {
    uint32_t key[] = {SpvOpCapability, capability};
    if (is_new(w, key, sizeof key)) SPV_PUT(w, SPV_CAPABILITIES, SpvOpCapability, capability);
}

void spv_need_extension(spv_writer *w, const char *name) {
    if (!is_new(w, name, strlen(name))) return;
    uint32_t start = w->sections[SPV_EXTENSIONS].count;
    spv_put(w, SPV_EXTENSIONS, SpvOpExtension, NULL, 0);
    spv_add_text(w, SPV_EXTENSIONS, start, name);
}

spv_words spv_join(const spv_writer *w) {
    spv_words module = {0};
    append(w->arena, &module, SPV_OPERANDS(SpvMagicNumber, VERSION_1_5, 0, w->last_id + 1, 0));
    for (spv_section s = 0; s < SPV_SECTION_COUNT; s++)
        append(w->arena, &module, w->sections[s].at, w->sections[s].count);
    return module;
}
