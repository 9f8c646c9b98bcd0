/* #[compute]                                =>    (nothing)
 * #version 330 compatibility                      #version 450 core
 * #extension GL_NV_shader_atomic_float            #extension GL_EXT_shader_atomic_float
 * layout(shared), layout(packed)                  layout(std140)
 *
 * OpenGL leaves those two layouts to the driver, which may choose std140. */
#include "assembler/glsl/dialects.h"

#include "assembler/glsl/scanner.h"

#include <string.h>

typedef struct editor {
    bc_arena *arena;
    const asm_source *source;
    glsl_scanner scanner;
    bc_buffer edited;
    const char *rest; /* of the source, behind the last edit */
} editor;

static bool is(glsl_token token, const char *text) {
    return token.length == strlen(text) && !memcmp(token.start, text, token.length);
}

static void replace(editor *e, glsl_token token, const char *text) {
    bc_append(e->arena, &e->edited, e->rest, (size_t)(token.start - e->rest));
    bc_append(e->arena, &e->edited, text, strlen(text));
    e->rest = token.start + token.length;
}

static bool mentions(const editor *e, const char *text) {
    return memmem(e->source->text, e->source->size, text, strlen(text));
}

/* The compiler knows these extensions only in later versions than drivers do. */
static bool is_too_early(const editor *e, glsl_token version) {
    if (version.length != strlen("450")) return false;
    return (memcmp(version.start, "420", version.length) < 0 && mentions(e, "GL_ARB_compute_shader")) ||
           (memcmp(version.start, "450", version.length) < 0 && mentions(e, "GL_NV_shader_atomic_"));
}

static void edit_version(editor *e) {
    glsl_token version = glsl_scan(&e->scanner), profile = version.length ? glsl_scan(&e->scanner) : version;
    if (!is(profile, "es") && is_too_early(e, version)) replace(e, version, "450");
    if (is(profile, "compatibility")) replace(e, profile, "core");
}

static void edit_directive(editor *e) {
    glsl_token name = glsl_scan(&e->scanner);
    if (is(name, "version")) edit_version(e);
    if (!is(name, "extension")) return;
    glsl_token extension = glsl_scan(&e->scanner);
    if (is(extension, "GL_NV_shader_atomic_float") || is(extension, "GL_NV_shader_atomic_float64"))
        replace(e, extension, "GL_EXT_shader_atomic_float");
}

/* A qualifier follows the bracket or a comma. Elsewhere, `packed` may be a constant's name. */
static void edit_layout(editor *e) {
    bool starts_qualifier = false;
    for (unsigned depth = 0; e->scanner.at < e->scanner.end;) {
        glsl_token token = glsl_scan(&e->scanner);
        if (!token.length) continue;
        depth += is(token, "(");
        if (!depth || (is(token, ")") && !--depth)) return;
        if (starts_qualifier && (is(token, "shared") || is(token, "packed"))) replace(e, token, "std140");
        starts_qualifier = depth == 1 && (is(token, "(") || is(token, ","));
    }
}

void glsl_normalize(bc_arena *arena, const asm_source *source, glsl_text *text) {
    static const char godot[] = "#[compute]";
    const char *end = source->text + source->size;
    editor e = {arena, source, {source->text, end, source->newline, 1}, {0}, source->text};
    while (e.scanner.at < end) {
        glsl_token token = glsl_scan(&e.scanner);
        if (is(token, "layout"))
            edit_layout(&e);
        else if (is(token, "#") && glsl_skip(&e.scanner, godot + 1))
            replace(&e, (glsl_token){token.start, strlen(godot)}, "");
        else if (is(token, "#"))
            edit_directive(&e);
    }
    bool is_edited = e.rest != source->text;
    if (is_edited) replace(&e, (glsl_token){end, 0}, "");
    text->text = is_edited ? e.edited.at : source->text;
    text->size = is_edited ? e.edited.count : source->size;
}
