/* Copies and fills. Whatever the host reads or writes goes through the staging buffer. */
#include "exec_vulkan/driver/stream.h"

#include <string.h>

/* A pattern is written out to about this many bytes, and then doubled on the device. */
enum { PATTERN_BYTES = 4096 };

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static vk_place after(vk_place place, uint64_t bytes) {
    return (vk_place){place.chunk, place.offset + bytes};
}

kvm_status vk_copy(vk_stream *s, vk_place to, vk_place from, uint64_t size, kvm_error *error) {
    vk_use uses[] = {{vk_address(to), size, true}, {vk_address(from), size, false}};
    kvm_status status = vk_begin_command(s, uses, BC_COUNT(uses), error);
    VkBufferCopy region = {.srcOffset = from.offset, .dstOffset = to.offset, .size = size};
    if (!status) s->c->vk.CmdCopyBuffer(s->commands, from.chunk->buffer, to.chunk->buffer, 1, &region);
    return status;
}

/* A long transfer goes through the halves of the staging buffer in turn, so that the host fills or empties
 * one while the device copies the other. Each piece is a submission. */
enum { PIECE_BYTES = VK_MAX_STAGED_BYTES / 2 };

static vk_place half_for(vk_place staged, uint64_t done) {
    return after(staged, done % VK_MAX_STAGED_BYTES);
}

kvm_status vk_upload(vk_stream *s, vk_place to, const void *from, uint64_t size, kvm_error *error) {
    vk_place staged;
    kvm_status status = vk_stage(s, least(size, VK_MAX_STAGED_BYTES), &staged, error);
    for (uint64_t done = 0; !status && done < size; done += PIECE_BYTES) {
        if (done) status = vk_submit(s, error);
        if (!status && done) status = vk_await(s, s->submissions - 1, error);
        if (status) break;
        uint64_t piece = least(size - done, PIECE_BYTES);
        memcpy(vk_bytes(half_for(staged, done)), (const char *)from + done, piece);
        status = vk_copy(s, after(to, done), half_for(staged, done), piece, error);
    }
    return status;
}

static kvm_status request_piece(vk_stream *s, vk_place staged, vk_place from, uint64_t done, uint64_t size,
                                kvm_error *error) {
    kvm_status status =
        vk_copy(s, half_for(staged, done), after(from, done), least(size - done, PIECE_BYTES), error);
    return status ? status : vk_submit(s, error);
}

kvm_status vk_download(vk_stream *s, void *to, vk_place from, uint64_t size, kvm_error *error) {
    vk_place staged;
    kvm_status status = vk_stage(s, least(size, VK_MAX_STAGED_BYTES), &staged, error);
    if (!status) status = request_piece(s, staged, from, 0, size, error);
    for (uint64_t done = 0; !status && done < size; done += PIECE_BYTES) {
        uint64_t awaited = s->submissions;
        if (size - done > PIECE_BYTES)
            status = request_piece(s, staged, from, done + PIECE_BYTES, size, error);
        if (!status) status = vk_await(s, awaited, error);
        if (!status)
            memcpy((char *)to + done, vk_bytes(half_for(staged, done)), least(size - done, PIECE_BYTES));
    }
    return status ? status : vk_finish(s, error);
}

static void repeat(unsigned char *to, uint64_t size, const unsigned char *pattern, uint32_t pattern_size) {
    for (uint64_t i = 0; i < size; i++) to[i] = pattern[i % pattern_size];
}

/* Whether repeating the pattern is the same as repeating `*word`. */
static bool is_one_word(const unsigned char *pattern, uint32_t pattern_size, uint32_t *word) {
    unsigned char bytes[sizeof *word];
    repeat(bytes, sizeof bytes, pattern, pattern_size);
    memcpy(word, bytes, sizeof bytes);
    for (size_t i = 0; i < pattern_size * sizeof bytes; i++)
        if (pattern[i % pattern_size] != bytes[i % sizeof bytes]) return false;
    return true;
}

kvm_status vk_fill(vk_stream *s, vk_place to, uint64_t size, const void *pattern, uint32_t pattern_size,
                   kvm_error *error) {
    uint32_t word;
    kvm_status status;
    if ((to.offset | size) % sizeof word == 0 && is_one_word(pattern, pattern_size, &word)) {
        status = vk_begin_command(s, &(vk_use){vk_address(to), size, true}, 1, error);
        if (!status) s->c->vk.CmdFillBuffer(s->commands, to.chunk->buffer, to.offset, size, word);
        return status;
    }
    uint64_t done = least(size, PATTERN_BYTES - PATTERN_BYTES % pattern_size);
    vk_place staged;
    status = vk_stage(s, done, &staged, error);
    if (status) return status;
    repeat(vk_bytes(staged), done, pattern, pattern_size);
    status = vk_copy(s, to, staged, done, error);
    for (; !status && done < size; done *= 2)
        status = vk_copy(s, after(to, done), to, least(done, size - done), error);
    return status;
}
