/* The binary form of SPIR-V: an instruction's first word holds its length above its opcode. */
#include "exec_vulkan/spirv/writer.h"

#include <assert.h>
#include <string.h>

enum { VERSION_1_5 = 0x00010500, ONE_WORD = 1 << 16, MAX_GLOBAL_OPERANDS = 4 };

static void append(bc_arena *arena, vks_words *to, const uint32_t *words, size_t count) {
    if (!count) return;
    BC_RESERVE(arena, *to, count);
    memcpy(to->at + to->count, words, count * sizeof *words);
    to->count += (uint32_t)count;
}

void vks_add_words(vks_writer *w, vks_section section, uint32_t start, const uint32_t *words, size_t count) {
    append(w->arena, &w->sections[section], words, count);
    w->sections[section].at[start] += (uint32_t)count * ONE_WORD;
}

void vks_add_text(vks_writer *w, vks_section section, uint32_t start, const char *text) {
    size_t length = strlen(text);
    for (size_t at = 0; at <= length; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        vks_add_words(w, section, start, &word, 1);
    }
}

/* Returns where its operands go. */
static uint32_t *add_instruction(vks_writer *w, vks_section section, SpvOp op, size_t count) {
    vks_words *to = &w->sections[section];
    BC_RESERVE(w->arena, *to, count + 1);
    uint32_t *words = to->at + to->count;
    to->count += (uint32_t)count + 1;
    words[0] = (uint32_t)(count + 1) * ONE_WORD | op;
    return words + 1;
}

void vks_put(vks_writer *w, vks_section section, SpvOp op, const uint32_t *operands, size_t count) {
    uint32_t *words = add_instruction(w, section, op, count);
    if (count) memcpy(words, operands, count * sizeof *words);
}

vks_id vks_result(vks_writer *w, vks_section section, SpvOp op, vks_id type, const uint32_t *operands,
                  size_t count) {
    uint32_t *words = add_instruction(w, section, op, count + (type ? 2 : 1));
    if (type) *words++ = type;
    if (count) memcpy(words + 1, operands, count * sizeof *words);
    return words[0] = vks_new_id(w);
}

vks_id vks_global(vks_writer *w, SpvOp op, vks_id type, const uint32_t *operands, size_t count) {
    uint32_t key[2 + MAX_GLOBAL_OPERANDS] = {op, type};
    assert(count <= MAX_GLOBAL_OPERANDS);
    for (size_t i = 0; i < count; i++) key[2 + i] = operands[i];
    vks_id *id = bc_map_slot(w->arena, &w->written, key, (2 + count) * sizeof *key);
    if (!*id) *id = vks_result(w, VKS_GLOBALS, op, type, operands, count);
    return *id;
}

static bool is_new(vks_writer *w, const void *key, size_t size) {
    uint32_t *seen = bc_map_slot(w->arena, &w->written, key, size);
    if (*seen) return false;
    *seen = 1;
    return true;
}

void vks_need(vks_writer *w, SpvCapability capability) {
    uint32_t key[] = {SpvOpCapability, capability};
    if (is_new(w, key, sizeof key)) VKS_PUT(w, VKS_CAPABILITIES, SpvOpCapability, capability);
}

void vks_need_extension(vks_writer *w, const char *name) {
    if (!is_new(w, name, strlen(name))) return;
    uint32_t start = w->sections[VKS_EXTENSIONS].count;
    vks_put(w, VKS_EXTENSIONS, SpvOpExtension, NULL, 0);
    vks_add_text(w, VKS_EXTENSIONS, start, name);
}

vks_words vks_join(const vks_writer *w) {
    vks_words module = {0};
    append(w->arena, &module, VKS_OPERANDS(SpvMagicNumber, VERSION_1_5, 0, w->last_id + 1, 0));
    for (vks_section s = 0; s < VKS_SECTION_COUNT; s++)
        append(w->arena, &module, w->sections[s].at, w->sections[s].count);
    return module;
}
