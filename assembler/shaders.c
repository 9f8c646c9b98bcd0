/* Imports a shader into an assembly, where its kernels are then like any others. */
#include "assembler/shaders.h"

#include "assembler/diagnostics.h"
#include "assembler/glsl/glsl.h"
#include "assembler/spirv/import.h"
#include "bytecode/support/error.h"

#include <string.h>

static const char *extension_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && !strchr(dot, '/') ? dot : "";
}

static const char *other_stage(const char *path) {
    static const char *const stages[][2] = {{".vert", "vertex"},
                                            {".frag", "fragment"},
                                            {".geom", "geometry"},
                                            {".tesc", "tessellation control"},
                                            {".tese", "tessellation evaluation"},
                                            {".mesh", "mesh"},
                                            {".task", "task"},
                                            {".rgen", "ray tracing"}};
    for (size_t i = 0; i < BC_COUNT(stages); i++)
        if (!strcmp(extension_of(path), stages[i][0])) return stages[i][1];
    return NULL;
}

static bool starts_with(const char *at, const char *end, const char *text) {
    return (size_t)(end - at) >= strlen(text) && !memcmp(at, text, strlen(text));
}

/* GLSL allows only space and comments before its #version. */
static bool opens_with_version(const char *at, const char *end) {
    if (starts_with(at, end, "\xef\xbb\xbf")) at += 3;
    while (at < end) {
        if (starts_with(at, end, "//")) {
            while (at < end && *at != '\n' && *at != '\r') at++;
        } else if (starts_with(at, end, "/*")) {
            at = memmem(at + 2, (size_t)(end - at - 2), "*/", 2);
            at = at ? at + 2 : end;
        } else if (*at == ' ' || (*at >= '\t' && *at <= '\r')) {
            at++;
        } else {
            break;
        }
    }
    return starts_with(at, end, "#version");
}

asm_language asm_language_of(const char *path, const char *text, size_t size) {
    const char *extension = extension_of(path);
    if (spv_has_magic(text, size) || !strcmp(extension, ".spv")) return ASM_SPIRV;
    bool has_version = size && opens_with_version(text, text + size);
    return has_version || !strcmp(extension, ".comp") || !strcmp(extension, ".glsl") || other_stage(path)
               ? ASM_GLSL
               : ASM_KASM;
}

uint32_t asm_shader_file(asm_context *as, uint32_t shader, const char *name) {
    const uint32_t *slot = bc_map_find(&as->shader_files, name, strlen(name));
    if (slot) return *slot - 1;
    if (!*name || as->sources.count == BC_MAX_FILES) return shader;
    return asm_add_unread_source(as, name, shader);
}

asm_span asm_span_of_line(const asm_context *as, bc_loc loc) {
    const asm_source *source = &as->sources.at[loc.file];
    const char *at = source->text, *end = at + source->size;
    for (uint32_t line = 1; line < loc.line && at < end; line++) {
        at = memchr(at, source->newline, (size_t)(end - at));
        at = at ? at + 1 : end;
    }
    while (at < end && (*at == ' ' || *at == '\t')) at++;
    const char *stop = memchr(at, source->newline, (size_t)(end - at));
    return (asm_span){loc.file, loc.line, (uint32_t)(at - source->text),
                      (uint32_t)((stop ? stop : end) - at)};
}

typedef struct shader {
    asm_context *as;
    uint32_t file;
    const char *bytes;
    size_t size;
} shader;

static uint16_t find_file(void *user, const char *name) {
    const shader *s = user;
    return (uint16_t)asm_shader_file(s->as, s->file, name);
}

/* "blur.comp.spv" gives "blur". */
static const char *stem_of(bc_arena *arena, const char *name) {
    const char *slash = strrchr(name, '/');
    if (slash) name = slash + 1;
    if (*name == '<') return "main";
    char *stem = bc_strndup(arena, name, strlen(name) - strlen(extension_of(name)));
    if (!strcmp(extension_of(stem), ".comp")) *strrchr(stem, '.') = '\0';
    return stem;
}

static void declare_kernel(asm_context *as, uint32_t index) {
    const bc_function *kernel = &as->module->functions.at[index];
    asm_symbol symbol = {.name = kernel->name,
                         .span = asm_span_of_line(as, kernel->loc),
                         .kind = ASM_SYMBOL_FUNCTION,
                         .state = ASM_READY,
                         .index = index,
                         .is_imported = true};
    const asm_symbol *first = asm_find_symbol(as, kernel->name, strlen(kernel->name));
    BC_PUSH(as->arena, as->layouts, (asm_layout){.is_imported = true, .is_faulty = first != NULL});
    if (first) {
        asm_report(as, symbol.span, "a shader's kernel is named after its file", "'%s' is already defined",
                   kernel->name);
        asm_note(as, first->span, "its first definition is here");
        return;
    }
    BC_PUSH(as->arena, as->symbols, symbol);
    *bc_map_slot(as->arena, &as->symbol_names, kernel->name, strlen(kernel->name)) = as->symbols.count;
}

static void import(void *context) {
    shader *s = context;
    asm_context *as = s->as;
    bc_file names = as->module->files.at[s->file];
    if (asm_language_of(names.path, s->bytes, s->size) == ASM_GLSL) {
        if (other_stage(names.path))
            asm_fail(as, (asm_span){.file = s->file}, NULL,
                     "%s shaders are not supported: only compute shaders are", other_stage(names.path));
        *bc_map_slot(as->arena, &as->shader_files, names.path, strlen(names.path)) = s->file + 1;
        bc_buffer compiled = asm_compile_glsl(as, s->file);
        s->bytes = compiled.at;
        s->size = compiled.count;
    }
    spv_request request = {.module = as->module,
                           .name = stem_of(as->arena, names.name),
                           .bytes = s->bytes,
                           .size = s->size,
                           .file = (uint16_t)s->file,
                           .find_file = find_file,
                           .user = s,
                           .defines = as->options->defines,
                           .defines_used = as->defines_used,
                           .define_count = as->options->define_count};
    uint32_t first = as->module->functions.count;
    spv_fault fault = {0};
    kvm_status status = spv_import(&request, &fault);
    if (status == KVM_ERROR_ARGUMENT) bc_throw(as->arena, bc_fail(as->error, status, "%s", fault.message));
    if (status) asm_fail(as, asm_span_of_line(as, fault.loc), NULL, "%s", fault.message);
    for (uint32_t f = first; f < as->module->functions.count && !asm_has_enough_errors(as); f++)
        declare_kernel(as, f);
}

void asm_import_shader(asm_context *as, uint32_t file, const char *bytes, size_t size) {
    asm_attempt(as, import, &(shader){as, file, bytes, size});
}
