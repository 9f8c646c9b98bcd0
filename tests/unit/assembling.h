/* What the assembler's tests share: running it, and looking at what came of it. */
#ifndef TESTS_UNIT_ASSEMBLING_H
#define TESTS_UNIT_ASSEMBLING_H

#include "assembler/assembler.h"
#include "bytecode/format/format.h"
#include "tests/unit/harness.h"

#include <string.h>

typedef struct assembly {
    const char *path, *text; /* no text: the file is read */
    size_t size;
    asm_options options;

    bc_arena *arena;
    kvm_status status;
    kvm_error error;
    bc_module *module;
    bc_buffer bytes, stripped, listing;
    BC_LIST(kvm_diagnostic) diagnostics;
} assembly;

/* Everything that a test makes lives here, until the test ends. */
static bc_arena *test_arena;

static inline void open_test_arena(void) {
    test_arena = bc_arena_new(&bc_libc_allocator);
    ck_assert_ptr_nonnull(test_arena);
}

static inline void close_test_arena(void) {
    bc_arena_free(test_arena);
}

static inline TCase *add_case_with_arena(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, open_test_arena, close_test_arena);
    suite_add_tcase(suite, tests);
    return tests;
}

static inline void keep_diagnostic(void *user, const kvm_diagnostic *diagnostic) {
    assembly *a = user;
    kvm_diagnostic copy = *diagnostic;
    const char **texts[] = {&copy.file, &copy.message, &copy.hint, &copy.source_line};
    for (size_t i = 0; i < BC_COUNT(texts); i++) *texts[i] = bc_sprintf(a->arena, "%s", *texts[i]);
    BC_PUSH(a->arena, a->diagnostics, copy);
}

static inline void assemble_and_list(void *context) {
    assembly *a = context;
    if (!a->text) {
        bc_buffer text = {0};
        kvm_status status = asm_read_file(a->arena, a->path, &text, &a->error);
        if (status != KVM_OK) bc_throw(a->arena, status);
        a->text = text.at;
        a->size = text.count;
    }
    a->options.on_diagnostic = keep_diagnostic;
    a->options.user = a;
    a->module = asm_assemble(a->arena, a->path, a->text, a->size, &a->options, &a->error);
    bc_write(a->arena, a->module, false, &a->bytes, &a->error);
    bc_write(a->arena, a->module, true, &a->stripped, &a->error);
    asm_disassemble(a->arena, a->module, &a->listing);
}

static inline assembly assemble_with(assembly a) {
    if (!a.arena) a.arena = test_arena;
    if (!a.path) a.path = "test.kasm";
    if (a.text && !a.size) a.size = strlen(a.text);
    a.status = bc_try(a.arena, assemble_and_list, &a);
    return a;
}

static inline assembly assemble(const char *text) {
    return assemble_with((assembly){.text = text});
}

/* The lines become the body of `host main()`, from line 2 on. */
static inline const char *in_main(const char *lines) {
    return bc_sprintf(test_arena, "host main()\n%s\nend\n", lines);
}

static inline assembly accepted(assembly a) {
    ck_assert_msg(a.status == KVM_OK, "%s:%u:%u: %s\n%.300s", a.path, a.error.at.line, a.error.at.column,
                  a.error.message, a.text);
    return a;
}

static inline bool same_bytes(bc_buffer a, bc_buffer b) {
    return a.count == b.count && a.at && b.at && memcmp(a.at, b.at, a.count) == 0;
}

static inline void assert_holds(const char *text, const char *part) {
    ck_assert_msg(text && strstr(text, part), "\"%.1000s\" lacks \"%s\"", text, part);
}

static inline const char *repeated(const char *text, size_t count) {
    bc_buffer out = {0};
    bc_append(test_arena, &out, "", 0);
    while (count--) bc_append(test_arena, &out, text, strlen(text));
    return out.at;
}

#endif
