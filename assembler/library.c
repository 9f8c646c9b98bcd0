/* Reading the library for each type, and keeping it out of a program's way. */
#include "assembler/library.h"

#include "bytecode/compare.h"

#include <string.h>

static const char SECTION[] = "$for $T in", PLACEHOLDER[] = "$T", PRIVATE_PREFIX[] = "std_";

const asm_library_file *asm_find_library_file(const char *name) {
    for (const asm_library_file *file = asm_library_files; file->name; file++)
        if (!strcmp(file->name, name)) return file;
    return NULL;
}

bool asm_is_library_file(const char *name) {
    return asm_find_library_file(name) != NULL;
}

const char *asm_library_hint(bc_arena *arena) {
    bc_buffer hint = {0};
    for (const asm_library_file *file = asm_library_files; file->name; file++)
        if (strcmp(file->name, "std/common.kasm") != 0)
            bc_appendf(arena, &hint, "%s%s", hint.count ? ", " : "the library has ", file->name);
    return hint.at;
}

static bool is_type_name(const char *text, size_t length) {
    for (kvm_scalar s = KVM_BOOL; s <= KVM_BF16; s++)
        if (strlen(bc_scalar_name(s)) == length && !memcmp(bc_scalar_name(s), text, length)) return true;
    return false;
}

/* For a func that is chosen by the type of its matrix. */
static const char *matrix_func_hint(bc_arena *arena, const char *name, size_t length) {
    const char *header =
        bc_sprintf(arena, "\nfunc %.*s_$Tx", (int)(length < ASM_MAX_QUOTE ? length : ASM_MAX_QUOTE), name);
    for (const asm_library_file *file = asm_library_files; file->name; file++)
        if (strstr(file->text, header))
            return bc_sprintf(arena, "include \"%s\" gives %.*s(m), for a matrix of floats, 2 by 2 or 3 by 3",
                              file->name, (int)length, name);
    return NULL;
}

const char *asm_library_function_hint(bc_arena *arena, const char *name, size_t length) {
    static const char HOST[] = "\nhost ";
    for (const asm_library_file *file = asm_library_files; file->name; file++) {
        for (const char *stem = file->text; (stem = strstr(stem, HOST));) {
            stem += strlen(HOST);
            size_t size = strcspn(stem, "$") - 1; /* up to "_$T" */
            if (size > length || memcmp(stem, name, size) != 0) continue;
            if (size < length && (name[size] != '_' || !is_type_name(name + size + 1, length - size - 1)))
                continue;
            return bc_sprintf(arena,
                              "include \"%s\" gives %.*s_T, where T is the elements' type, such as i32",
                              file->name, (int)size, stem);
        }
    }
    return matrix_func_hint(arena, name, length);
}

/* ---- One text for each type ---- */

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

static bool lists_type(const char *line, size_t length, kvm_scalar type) {
    asm_lexer lexer = asm_start_lexer(0, line, (uint32_t)length, '\n');
    while (type != KVM_NO_TYPE && !asm_ends_statement(lexer.token))
        if (asm_token_is(asm_advance(&lexer), bc_scalar_name(type))) return true;
    return false;
}

static void append_replaced(bc_arena *arena, bc_buffer *out, const char *line, size_t length,
                            kvm_scalar type) {
    const char *end = line + length;
    for (const char *mark;
         type != KVM_NO_TYPE && (mark = memmem(line, (size_t)(end - line), PLACEHOLDER, strlen(PLACEHOLDER)));
         line = mark + strlen(PLACEHOLDER))
        bc_appendf(arena, out, "%.*s%s", (int)(mark - line), line, bc_scalar_name(type));
    bc_append(arena, out, line, (size_t)(end - line));
}

bc_buffer asm_library_text(bc_arena *arena, const asm_library_file *file, kvm_scalar type) {
    bc_buffer out = {0};
    bool applies = type == KVM_NO_TYPE, says_something = applies;
    for (const char *line = file->text; *line;) {
        size_t length = strcspn(line, "\n");
        if (starts_with(line, SECTION))
            applies = lists_type(line, length, type);
        else if (applies)
            append_replaced(arena, &out, line, length, type);
        says_something |= applies;
        bc_append(arena, &out, "\n", 1);
        line += length + (line[length] == '\n');
    }
    return says_something ? out : (bc_buffer){0};
}

/* ---- Unused functions ---- */

typedef BC_LIST(const asm_symbol *) symbol_list;

/* Keeps every function that a word of this function's text names. */
static void keep_named(asm_context *as, const asm_symbol *function, symbol_list *unread) {
    asm_lexer lexer = function->start;
    do {
        for (asm_token word; !asm_ends_statement(word = asm_advance(&lexer));) {
            asm_symbol *named = word.kind == ASM_WORD ? asm_symbol_named(as, word) : NULL;
            if (!named || !named->is_unused) continue;
            named->is_unused = false;
            BC_PUSH(as->arena, *unread, named);
        }
    } while (lexer.token.kind != ASM_END_OF_FILE && asm_classify(&lexer) != ASM_FUNCTION);
}

void asm_drop_unused_library(asm_context *as) {
    if (!as->library_files.count) return;
    symbol_list unread = {0};
    bool has_own = false;
    BC_EACH (const asm_symbol, symbol, as->symbols) {
        if (symbol->kind != ASM_SYMBOL_FUNCTION || symbol->is_library) continue;
        has_own = true;
        if (!symbol->is_imported) BC_PUSH(as->arena, unread, symbol);
    }
    BC_EACH (asm_symbol, symbol, as->symbols)
        symbol->is_unused = has_own && symbol->is_library && symbol->kind == ASM_SYMBOL_FUNCTION;
    while (unread.count) keep_named(as, unread.at[--unread.count], &unread);
}

/* ---- Parameters ---- */

static bool names_table(const asm_context *as, const char *name) {
    const asm_symbol *symbol = asm_find_symbol(as, name, strlen(name));
    return symbol && symbol->kind == ASM_SYMBOL_TABLE;
}

void asm_rename_library_params(asm_context *as) {
    BC_EACH (bc_function, function, as->module->functions) {
        const asm_layout *layout = &as->layouts.at[function - as->module->functions.at];
        if (layout->is_imported || !as->sources.at[layout->header.span.file].is_library) continue;
        for (uint32_t k = 0; k < function->params.count; k++) {
            const char **name = &function->params.at[k].name;
            while (names_table(as, *name))
                *name = bc_sprintf(as->module->arena, "%s%s", PRIVATE_PREFIX, *name);
            function->code.values.at[function->code.params.at[k]].name = *name;
        }
    }
}

/* ---- Recognising the library's code in a module ---- */

typedef struct comparison {
    bc_arena *arena;
    const bc_module *module;
    uint32_t func;
    bool is_same;
} comparison;

/* A program that only calls the func. std_NAME_T is in std/NAME.kasm. */
static bc_buffer write_caller(bc_arena *arena, const bc_function *func) {
    const char *stem = func->name + strlen(PRIVATE_PREFIX);
    bc_buffer text = {0};
    bc_appendf(arena, &text, "include \"std/%.*s.kasm\"\nhost caller(", (int)strcspn(stem, "_"), stem);
    for (uint32_t p = 0; p < func->params.count; p++) {
        kvm_type type = func->params.at[p].type;
        bc_appendf(arena, &text, "%sp%u: %s%s", p ? ", " : "", p, type.rank ? "inout " : "",
                   bc_type_name(type).text);
    }
    bc_appendf(arena, &text, ")\n%s(", func->name);
    for (uint32_t p = 0; p < func->params.count; p++) bc_appendf(arena, &text, "%sp%u", p ? ", " : "", p);
    bc_appendf(arena, &text, ")\nend\n");
    return text;
}

static void compare_with_library(void *context) {
    comparison *c = context;
    const bc_function *func = &c->module->functions.at[c->func];
    bc_buffer text = write_caller(c->arena, func);
    kvm_error error;
    const bc_module *library = asm_assemble(c->arena, "<built in>", text.at, text.count,
                                            &(asm_options){.refuses_includes = true}, &error);
    for (uint32_t f = 0; f < library->functions.count; f++)
        if (!strcmp(library->functions.at[f].name, func->name))
            c->is_same = bc_same_function(c->arena, library, f, c->module, c->func);
}

bool asm_is_library_func(bc_arena *arena, const bc_module *module, uint32_t func) {
    const bc_function *function = &module->functions.at[func];
    if (function->kind != KVM_FUNC || !starts_with(function->name, PRIVATE_PREFIX)) return false;
    comparison c = {.arena = bc_arena_child(arena), .module = module, .func = func};
    /* A func with other parameters makes a caller that does not assemble. */
    kvm_status status = bc_try(c.arena, compare_with_library, &c);
    bc_arena_free(c.arena);
    if (status == KVM_ERROR_MEMORY) bc_throw(arena, status);
    return c.is_same;
}
