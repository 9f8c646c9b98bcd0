#include "bytecode/support/arena.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { RED_ZONE = 0 };
#endif

/* An allocation of LARGE bytes or more has a block to itself, so that a list can grow in place. */
enum { CHUNK = 16 << 10, LARGE = 2 << 10 };

typedef struct block {
    alignas(max_align_t) struct block *next;
    struct block **link;
} block;

typedef struct handler {
    jmp_buf jump;
    volatile kvm_status status;
} handler;

struct bc_arena {
    kvm_allocator allocator;
    block *blocks;
    char *spare;
    size_t spare_size;
    bc_arena *root, *children, *sibling, **link;
    handler *handler;
};

static void *libc_resize(void *user, void *memory, size_t size) {
    (void)user;
    if (size) return realloc(memory, size);
    free(memory);
    return NULL;
}

const kvm_allocator bc_libc_allocator = {.resize = libc_resize};

bc_arena *bc_arena_new(const kvm_allocator *allocator) {
    bc_arena *arena = allocator->resize(allocator->user, NULL, sizeof *arena);
    if (arena) *arena = (bc_arena){.allocator = *allocator, .root = arena};
    return arena;
}

bc_arena *bc_arena_child(bc_arena *parent) {
    bc_arena *child = bc_arena_new(&parent->allocator);
    if (!child) bc_throw(parent, KVM_ERROR_MEMORY);
    child->root = parent->root;
    child->sibling = parent->children;
    child->link = &parent->children;
    if (child->sibling) child->sibling->link = &child->sibling;
    parent->children = child;
    return child;
}

static void free_family(bc_arena *arena) {
    kvm_allocator allocator = arena->allocator;
    for (bc_arena *child = arena->children, *next; child; child = next) {
        next = child->sibling;
        free_family(child);
    }
    for (block *b = arena->blocks, *next; b; b = next) {
        next = b->next;
        allocator.resize(allocator.user, b, 0);
    }
    allocator.resize(allocator.user, arena, 0);
}

void bc_arena_free(bc_arena *arena) {
    if (!arena) return;
    if (arena->link) *arena->link = arena->sibling;
    if (arena->sibling) arena->sibling->link = arena->link;
    free_family(arena);
}

kvm_status bc_try(bc_arena *arena, void (*body)(void *context), void *context) {
    bc_arena *root = arena->root;
    handler *outer = root->handler;
    handler inner;
    inner.status = KVM_OK;
    root->handler = &inner;
    if (!setjmp(inner.jump)) body(context);
    root->handler = outer;
    return inner.status;
}

void bc_throw(bc_arena *arena, kvm_status status) {
    arena->root->handler->status = status;
    longjmp(arena->root->handler->jump, 1);
}

/* Makes a block of `size` bytes, or resizes `old`. */
static void *resize_block(bc_arena *arena, block *old, size_t size) {
    block *b = arena->allocator.resize(arena->allocator.user, old, sizeof *b + size);
    if (!b) bc_throw(arena, KVM_ERROR_MEMORY);
    if (!old) *b = (block){.next = arena->blocks, .link = &arena->blocks};
    *b->link = b;
    if (b->next) b->next->link = &b->next;
    return b + 1;
}

static size_t total_size(bc_arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX - sizeof(block))
        bc_throw(arena, KVM_ERROR_MEMORY);
    return total;
}

static void *take(bc_arena *arena, size_t size) {
    if (size >= LARGE) return resize_block(arena, NULL, size);
    size_t room = (size + RED_ZONE + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->spare || room > arena->spare_size) {
        arena->spare = resize_block(arena, NULL, CHUNK);
        arena->spare_size = CHUNK;
        ASAN_POISON_MEMORY_REGION(arena->spare, CHUNK);
    }
    void *memory = arena->spare;
    arena->spare += room;
    arena->spare_size -= room;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *bc_alloc(bc_arena *arena, size_t count, size_t size) {
    size_t total = total_size(arena, count, size);
    return memset(take(arena, total), 0, total);
}

void *bc_duplicate(bc_arena *arena, const void *items, size_t count, size_t size) {
    size_t total = total_size(arena, count, size);
    void *copy = take(arena, total);
    return total ? memcpy(copy, items, total) : copy;
}

char *bc_strndup(bc_arena *arena, const char *text, size_t length) {
    char *copy = bc_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, text, length) : copy;
}

static size_t printed_length(const char *format, va_list arguments) BC_PRINTF(1, 0);
static size_t printed_length(const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    return length < 0 ? 0 : (size_t)length;
}

char *bc_vsprintf(bc_arena *arena, const char *format, va_list arguments) {
    size_t size = printed_length(format, arguments) + 1;
    char *text = bc_alloc(arena, size, 1);
    (void)vsnprintf(text, size, format, arguments);
    return text;
}

char *bc_sprintf(bc_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = bc_vsprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void *bc_grow(bc_arena *arena, void *items, uint32_t *capacity, size_t needed, size_t size) {
    if (needed > UINT32_MAX / 2) bc_throw(arena, KVM_ERROR_MEMORY);
    size_t count = (size_t)*capacity + *capacity / 2 + 4;
    if (count < needed) count = needed;
    size_t old_size = *capacity * size, new_size = total_size(arena, count, size);
    void *grown;
    if (old_size >= LARGE) {
        grown = resize_block(arena, (block *)items - 1, new_size);
    } else {
        grown = take(arena, new_size);
        if (old_size) memcpy(grown, items, old_size);
    }
    *capacity = (uint32_t)count;
    return grown;
}

void bc_append(bc_arena *arena, bc_buffer *buffer, const void *bytes, size_t size) {
    BC_RESERVE(arena, *buffer, size + 1);
    if (size) memcpy(buffer->at + buffer->count, bytes, size);
    buffer->count += (uint32_t)size;
    buffer->at[buffer->count] = '\0';
}

void bc_appendf(bc_arena *arena, bc_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = printed_length(format, arguments);
    va_end(arguments);
    BC_RESERVE(arena, *buffer, length + 1);
    va_start(arguments, format);
    (void)vsnprintf(buffer->at + buffer->count, length + 1, format, arguments);
    va_end(arguments);
    buffer->count += (uint32_t)length;
}
