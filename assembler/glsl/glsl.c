/* The library's side of the GLSL module. It reads the includes itself, so that errors can show their lines.
 */
#include "assembler/glsl/glsl.h"

#include "assembler/diagnostics.h"
#include "assembler/glsl/compiler.h"
#include "assembler/glsl/dialects.h"
#include "assembler/glsl/expansion.h"
#include "assembler/glsl/scanner.h"
#include "assembler/shaders.h"
#include "bytecode/support/fork_guard.h"
#include "bytecode/support/plugin.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INCLUDE_DEPTH = 64, MAX_INCLUDES = 1 << 16, MAX_DECLARATION = 1024 };

typedef struct compilation {
    asm_context *as;
    uint32_t file;
    bool *is_constant; /* for each define: it names a specialization constant, and so is no macro */
    bool has_stale_macro;
    kvm_status status; /* of the callbacks */
    uint32_t includes;
    glsl_expansion *expansion;
    bool is_too_large; /* an include has been refused for that, at its own line */

    const char *written, *parent; /* the arguments of a callback, and its result */
    glsl_text text;

    bool compiled;
    bc_buffer output;
} compilation;

static const char *find_word(const char *text, const char *from, const char *end, const char *word,
                             size_t length) {
    for (; length && (from = memmem(from, (size_t)(end - from), word, length)); from++)
        if ((from == text || !glsl_is_in_word(from[-1])) &&
            (from + length == end || !glsl_is_in_word(from[length])))
            return from;
    return NULL;
}

/* Whether the text has `constant_id ...) ... NAME =`, where a macro of that name would break it. */
static bool declares_constant(const asm_source *source, const char *name, size_t length) {
    const char *text = source->text, *end = text + source->size;
    for (const char *at = text; (at = find_word(text, at, end, "constant_id", strlen("constant_id"))); at++) {
        const char *stop = end - at > MAX_DECLARATION ? at + MAX_DECLARATION : end;
        const char *close = memchr(at, ')', (size_t)(stop - at));
        const char *equals = close ? memchr(close, '=', (size_t)(stop - close)) : NULL;
        if (!equals) continue;
        while (equals > close && !glsl_is_in_word(equals[-1])) equals--;
        if ((size_t)(equals - close) > length && find_word(text, equals - length, equals, name, length))
            return true;
    }
    return false;
}

/* Such a define is never a macro, and is refused unless the importer finds a constant for it. */
static bool names_block_size(const char *define) {
    return !strncmp(define, "local_size_", strlen("local_size_"));
}

static bool has_word(const char *text, size_t size, const char *word, size_t length) {
    return find_word(text, text, text + size, word, length);
}

/* Whether `##` may make the name of a word of the source and something more. */
static bool may_paste(const asm_source *source, const char *name, size_t length) {
    if (!memmem(source->text, source->size, "##", 2)) return false;
    for (size_t cut = 2; cut < length; cut++)
        if (has_word(source->text, source->size, name, cut)) return true;
    return false;
}

/* A macro may also be used by the value of another. */
static void mark_used_by_defines(asm_context *as) {
    for (size_t i = 0; i < as->options->define_count; i++) {
        const char *define = as->options->defines[i];
        for (size_t k = 0; k < as->options->define_count && !names_block_size(define); k++) {
            const char *value = strchr(as->options->defines[k], '=');
            if (value && k != i && !(*define >= '0' && *define <= '9'))
                as->defines_used[i] |= has_word(value, strlen(value), define, strcspn(define, "="));
        }
    }
}

static void sort_defines(compilation *c, uint32_t file) {
    asm_context *as = c->as;
    const asm_source *source = &as->sources.at[file];
    for (size_t i = 0; i < as->options->define_count; i++) {
        const char *define = as->options->defines[i];
        size_t length = strcspn(define, "=");
        if (c->is_constant[i] || names_block_size(define) || (*define >= '0' && *define <= '9')) continue;
        as->defines_used[i] |= may_paste(source, define, length);
        if (!has_word(source->text, source->size, define, length)) continue;
        c->is_constant[i] = declares_constant(source, define, length);
        c->has_stale_macro |= c->is_constant[i];
        as->defines_used[i] = true;
    }
}

static glsl_text text_of(const asm_context *as, uint32_t file) {
    glsl_text text = {.name = as->module->files.at[file].path};
    glsl_normalize(as->arena, &as->sources.at[file], &text);
    return text;
}

static void read_include(void *context) {
    compilation *c = context;
    asm_context *as = c->as;
    uint32_t parent = asm_shader_file(as, c->file, c->parent);
    uint32_t file = asm_open_shader_include(as, c->written, (asm_span){.file = parent});
    sort_defines(c, file);
    c->is_too_large = true;
    glsl_measure_source(c->expansion, file);
    c->is_too_large = false;
    c->text = text_of(as, file);
}

/* The compiler knows the line, so the error goes back through it. */
static glsl_text on_include(void *user, const char *written, const char *parent, size_t depth) {
    compilation *c = user;
    asm_context *as = c->as;
    uint32_t messages = as->messages.count, errors = as->error_count;
    const char *why = "there are too many includes, or they form a cycle";
    if (!c->is_too_large && depth <= MAX_INCLUDE_DEPTH && c->includes++ < MAX_INCLUDES) {
        c->written = written;
        c->parent = parent;
        kvm_status status = bc_try(as->arena, read_include, c);
        if (status == KVM_OK) return c->text;
        if (status != KVM_ERROR_MODULE) c->status = status;
        if (c->is_too_large) return (glsl_text){NULL, why, strlen(why)};
        if (as->messages.count > messages) why = as->messages.at[messages].text;
        as->messages.count = messages;
        as->error_count = errors;
    } else {
        c->includes = MAX_INCLUDES;
    }
    return (glsl_text){NULL, why, strlen(why)};
}

static void keep_output(void *context) {
    compilation *c = context;
    bc_append(c->as->arena, &c->output, c->text.text, c->text.size);
}

static void on_finish(void *user, bool compiled, const char *bytes, size_t size) {
    compilation *c = user;
    c->compiled = compiled;
    c->text = (glsl_text){NULL, bytes, size};
    if (bc_try(c->as->arena, keep_output, c) != KVM_OK) c->status = KVM_ERROR_MEMORY;
}

/* Errors quote their line, which must not show what a file holds that is no shader at all. */
static bool is_named_as_shader(const char *path) {
    static const char *const extensions[] = {".glsl",  ".comp",    ".h",   ".inc",
                                             ".glslh", ".glslinc", ".hpp", ".inl"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < BC_COUNT(extensions); i++)
        if (!strcmp(dot, extensions[i])) return true;
    return false;
}

/* A line reads "FILE:LINE: error: TEXT", or has no LINE. */
static void report_line(asm_context *as, uint32_t file, char *line) {
    char *marker = strstr(line, ": error: ");
    if (!marker) return;
    const char *text = marker + strlen(": error: ");
    *marker = '\0';
    char *colon = strrchr(line, ':'), *end = NULL;
    unsigned long number = colon ? strtoul(colon + 1, &end, 10) : 0;
    if (!colon || *end || number > INT32_MAX) number = 0;
    if (number) *colon = '\0';
    if (!strncmp(text, "'' : ", strlen("'' : "))) text += strlen("'' : ");
    text += strspn(text, " ");
    if (as->error_count && !strncmp(text, "compilation terminated", strlen("compilation terminated"))) return;
    bc_loc loc = {.line = (uint32_t)number,
                  .file = (uint16_t)(number ? asm_shader_file(as, file, line) : file)};
    if (loc.file == file || !as->sources.at[loc.file].size ||
        is_named_as_shader(as->module->files.at[loc.file].path))
        asm_report(as, asm_span_of_line(as, loc), NULL, "%s", asm_printable(as->arena, text));
    else
        asm_report(as, (asm_span){.file = loc.file}, "if it is GLSL, name it .glsl to see its errors",
                   "line %u of this included file does not compile", loc.line);
}

static _Noreturn void report_errors(const compilation *c) {
    asm_context *as = c->as;
    uint32_t before = as->error_count;
    for (char *line = c->output.at, *next; line && !asm_has_enough_errors(as); line = next) {
        next = strchr(line, '\n');
        if (next) *next++ = '\0';
        report_line(as, c->file, line);
    }
    if (as->error_count > before) asm_give_up(as);
    asm_fail(as, (asm_span){.file = c->file}, NULL, "the shader does not compile: %s",
             asm_printable(as->arena, c->output.at));
}

static void compile(compilation *c, void (*compiler)(const glsl_job *)) {
    asm_context *as = c->as;
    const char **macros = BC_NEW(as->arena, const char *, as->options->define_count);
    glsl_job job = {.source = text_of(as, c->file),
                    .macros = macros,
                    .include = on_include,
                    .finish = on_finish,
                    .user = c};
    for (size_t i = 0; i < as->options->define_count; i++) {
        const char *define = as->options->defines[i],
                   *name = bc_strndup(as->arena, define, strcspn(define, "="));
        if (c->is_constant[i] || !bc_is_identifier(name) || names_block_size(name)) continue;
        macros[job.macro_count++] = define;
    }
    bc_arena *scratch = bc_arena_child(as->arena);
    c->expansion = glsl_start_expansion(as, scratch, macros, job.macro_count);
    glsl_measure_source(c->expansion, c->file);
    c->has_stale_macro = false;
    c->includes = 0;
    c->output = (bc_buffer){0};
    static bc_fork_guard guard;
    if (!bc_fork_guard_enter(&guard))
        asm_fail(as, (asm_span){.file = c->file}, "compile shaders before forking, or spawn the child",
                 "this process was forked while another thread was compiling GLSL");
    compiler(&job);
    bc_fork_guard_leave(&guard);
    bc_arena_free(scratch);
    if (c->status || !c->output.at) bc_throw(as->arena, c->status ? c->status : KVM_ERROR_MEMORY);
    if (c->is_too_large) asm_give_up(as);
}

bc_buffer asm_compile_glsl(asm_context *as, uint32_t file) {
    char why[512];
    void *entry = bc_find_plugin("kvmrt-glsl.so", "assembler/glsl", GLSL_ENTRY_NAME, why, sizeof why);
    if (!entry)
        asm_fail(
            as, (asm_span){.file = file},
            "build kvmrt where shaderc is installed, or compile the shader with glslc and give the .spv file",
            "GLSL needs the module kvmrt-glsl.so: %s", why);
    void (*compiler)(const glsl_job *);
    memcpy(&compiler, &entry, sizeof entry);
    compilation c = {
        .as = as, .file = file, .is_constant = BC_NEW(as->arena, bool, as->options->define_count)};
    mark_used_by_defines(as);
    sort_defines(&c, file);
    do compile(&c, compiler);
    while (c.has_stale_macro);
    if (!c.compiled) report_errors(&c);
    return c.output;
}
