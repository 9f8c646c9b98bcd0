/* Memory with one lifetime, freed all at once.
 *
 * Allocation never returns NULL: when it fails, control leaves for the innermost bc_try on the arena's
 * root, as Lua's errors do. So code under bc_try keeps everything that it owns in arenas, and holds no
 * lock or file while it allocates. One thread at a time uses a family of arenas. */
#ifndef BYTECODE_SUPPORT_ARENA_H
#define BYTECODE_SUPPORT_ARENA_H

#include <kvmrt/types.h>
#include <stdarg.h>

#define BC_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define BC_COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct bc_arena bc_arena;

/* realloc and free. */
extern const kvm_allocator bc_libc_allocator;

/* A root arena, or NULL. The allocator is copied. */
bc_arena *bc_arena_new(const kvm_allocator *allocator);

/* Scratch space: freed by bc_arena_free, or else with its parent. */
bc_arena *bc_arena_child(bc_arena *parent);

/* Accepts NULL. */
void bc_arena_free(bc_arena *arena);

/* Runs `body`. Returns KVM_OK, KVM_ERROR_MEMORY, or the status given to bc_throw. Calls may nest. */
kvm_status bc_try(bc_arena *arena, void (*body)(void *context), void *context);
_Noreturn void bc_throw(bc_arena *arena, kvm_status status);

/* Zeroed, and aligned for any scalar. */
void *bc_alloc(bc_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define BC_NEW(arena, type, count) ((type *)bc_alloc(arena, count, sizeof(type)))

void *bc_duplicate(bc_arena *arena, const void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
char *bc_strndup(bc_arena *arena, const char *text, size_t length);
char *bc_sprintf(bc_arena *arena, const char *format, ...) BC_PRINTF(2, 3);
char *bc_vsprintf(bc_arena *arena, const char *format, va_list arguments) BC_PRINTF(2, 0);

/* A growing array. All zeros is empty. Growing moves the items, and must always name the same arena. */
#define BC_LIST(type)             \
    struct {                      \
        type *at;                 \
        uint32_t count, capacity; \
    }

void *bc_grow(bc_arena *arena, void *items, uint32_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

/* NOLINTBEGIN(bugprone-sizeof-expression,bugprone-macro-parentheses): items may be pointers; `type` declares
 */
#define BC_RESERVE(arena, list, extra)                                                                    \
    ((list).at && (size_t)(list).count + (extra) <= (list).capacity                                       \
         ? (void)0                                                                                        \
         : (void)((list).at = bc_grow(arena, (list).at, &(list).capacity, (size_t)(list).count + (extra), \
                                      sizeof *(list).at)))

/* The item is evaluated after the list has grown, and must not touch the list. */
#define BC_PUSH(arena, list, ...) \
    (BC_RESERVE(arena, list, 1), (void)((list).at[(list).count++] = __VA_ARGS__))

#define BC_EACH(type, item, list) \
    for (type *item = (list).at; item && item < (list).at + (list).count; item++)
/* NOLINTEND(bugprone-sizeof-expression,bugprone-macro-parentheses) */

/* Bytes or text. A NUL follows them once anything has been appended. */
typedef BC_LIST(char) bc_buffer;

void bc_append(bc_arena *arena, bc_buffer *buffer, const void *bytes, size_t size);
void bc_appendf(bc_arena *arena, bc_buffer *buffer, const char *format, ...) BC_PRINTF(3, 4);

#endif
