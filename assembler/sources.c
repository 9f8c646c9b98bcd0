/* Reading files, and finding those that a source includes. */
#include "assembler/diagnostics.h"
#include "assembler/library.h"
#include "assembler/shaders.h"
#include "bytecode/format/format.h"
#include "bytecode/support/error.h"
#include "bytecode/support/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 16 << 10, MAX_MIB = BC_MAX_MODULE_BYTES >> 20, MAX_CHAIN_NOTES = 20 };

typedef struct reading {
    bc_arena *arena;
    int descriptor;
    bc_buffer *out;
    size_t total;
    int cause; /* an errno */
} reading;

static void read_to_end(void *context) {
    reading *r = context;
    while (r->total <= BC_MAX_MODULE_BYTES) {
        BC_RESERVE(r->arena, *r->out, READ_SIZE + 1);
        ssize_t size = read(r->descriptor, r->out->at + r->out->count, READ_SIZE);
        if (size < 0 && errno == EINTR) continue;
        if (size < 0) r->cause = errno;
        if (size <= 0) break;
        r->out->count += (uint32_t)size;
        r->total += (size_t)size;
    }
    r->out->at[r->out->count] = '\0';
}

static kvm_status fail_to_read(kvm_error *error, const char *path, int cause) {
    char buffer[128];
    return bc_fail(error, KVM_ERROR_FILE, "cannot read %s: %s", path,
                   cause == EISDIR ? "it is a folder" : strerror_r(cause, buffer, sizeof buffer));
}

kvm_status asm_read_file(bc_arena *arena, const char *path, bc_buffer *out, kvm_error *error) {
    reading r = {.arena = arena, .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY), .out = out};
    if (r.descriptor < 0) return fail_to_read(error, path, errno);
    kvm_status status = bc_try(arena, read_to_end, &r);
    close(r.descriptor);
    if (status != KVM_OK) return bc_out_of_memory(error);
    if (r.cause) return fail_to_read(error, path, r.cause);
    if (r.total > BC_MAX_MODULE_BYTES)
        return bc_fail(error, KVM_ERROR_MODULE, "%s is larger than the limit of %d MiB", path, MAX_MIB);
    return KVM_OK;
}

static bool is_utf16(const char *text, size_t size) {
    if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) return true;
    size_t pairs = size < 512 ? size / 2 : 256, half_empty = 0;
    for (size_t i = 0; i < pairs; i++) half_empty += !text[2 * i] != !text[2 * i + 1];
    return pairs >= 4 && half_empty == pairs;
}

/* A lone CR ends a line only in a file that has no other line breaks. */
static char newline_of(const char *text, size_t size) {
    if (size < 2 || memchr(text, '\n', size - 1)) return '\n';
    return memchr(text, '\r', size - 1 - (text[size - 1] == '\n')) ? '\r' : '\n';
}

/* Editors disagree on whether a lone CR among LFs ends a line, so what follows one may or may not be code. */
static void reject_lone_cr(asm_context *as, uint32_t file) {
    const asm_source *source = &as->sources.at[file];
    if (source->newline != '\n' || !memchr(source->text, '\r', source->size)) return;
    asm_span cr = {.file = file, .line = 1};
    bool follows_text = false;
    for (uint32_t at = 0; at < source->size; at++) {
        char c = source->text[at];
        bool is_text = c != ' ' && (c < '\t' || c > '\r');
        if (is_text && c != ';' && cr.length) {
            asm_report(as, cr, "make it a line break, or remove it",
                       "there is a carriage return (CR) inside this line, but the file's lines end in LF");
            return;
        }
        if (c == '\r' && follows_text) cr = (asm_span){file, cr.line, at, 1};
        if (is_text || c == '\n') {
            follows_text = is_text;
            cr.length = 0;
        }
        cr.line += c == '\n';
    }
}

/* Reports why a file is no source text, if it is not. */
static bool is_source_text(asm_context *as, uint32_t file, const char *text, size_t size) {
    asm_span whole = {.file = file};
    if (size > BC_MAX_MODULE_BYTES - as->source_bytes)
        asm_report(as, whole, NULL, "the source, with its includes, is larger than the limit of %d MiB",
                   MAX_MIB);
    else if (is_utf16(text, size))
        asm_report(as, whole, "save it as UTF-8", "this file is UTF-16 text");
    else if (size >= BC_MAGIC_SIZE && !memcmp(text, BC_MAGIC, BC_MAGIC_SIZE))
        asm_report(as, whole, "kasm -d turns a module into source text", "this file is an assembled module");
    else
        return true;
    return false;
}

static uint32_t add_source(asm_context *as, bc_file names, const char *text, size_t size, asm_source source) {
    uint32_t file = as->sources.count;
    if (!is_source_text(as, file, text, size)) size = 0;
    as->source_bytes += size;
    size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
    source.text = size ? text + mark : "";
    source.size = (uint32_t)(size - mark);
    source.newline = newline_of(source.text, source.size);
    BC_PUSH(as->arena, as->sources, source);
    BC_PUSH(as->module->arena, as->module->files, names);
    return file;
}

/* A shader is imported whole, and leaves the lexer nothing to read. */
static void open_source(asm_context *as, bc_file names, const char *text, size_t size, asm_source source) {
    asm_language language = asm_language_of(names.path, text, size);
    uint32_t errors = as->error_count;
    source.is_open = true;
    source.is_shader = language != ASM_KASM;
    uint32_t file = add_source(as, names, text, language == ASM_SPIRV ? 0 : size, source);
    if (source.is_shader && as->error_count == errors) asm_import_shader(as, file, text, size);
    if (!source.is_shader) reject_lone_cr(as, file);
    source = as->sources.at[file];
    as->lexer = asm_start_lexer(file, source.text, source.is_shader ? 0 : source.size, source.newline);
}

/* The index, plus one, of the source that was read from this file. */
static uint32_t *source_slot(asm_context *as, const struct stat *info) {
    uint64_t id[] = {info->st_dev, info->st_ino};
    return bc_map_slot(as->arena, &as->source_ids, id, sizeof id);
}

static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash + 1 - path) : 0;
}

/* A module holds only UTF-8, and a file's name may be any bytes. */
static const char *storable_text(bc_arena *arena, const char *path) {
    size_t length = strlen(path);
    char *name = bc_strndup(arena, path, length);
    for (size_t at = 0; at < length; at += bc_utf8_size(name + at, length - at))
        if (!bc_utf8_size(name + at, length - at)) name[at] = '?';
    return name;
}

static const char *storable_name(bc_arena *arena, const char *path) {
    return storable_text(arena, path + folder_length(path));
}

void asm_open_main(asm_context *as, const char *path, const char *text, size_t size) {
    struct stat info;
    if (stat(path, &info) == 0) *source_slot(as, &info) = 1;
    bc_arena *arena = as->module->arena;
    bc_file names = {.name = storable_name(arena, path), .path = bc_strndup(arena, path, strlen(path))};
    open_source(as, names, text, size, (asm_source){0});
}

static const char *beside(bc_arena *arena, const char *neighbour, const char *written) {
    return bc_sprintf(arena, "%.*s%s", *written == '/' ? 0 : (int)folder_length(neighbour), neighbour,
                      written);
}

/* A shader's include has no span of its own. */
static const char *quoted(asm_context *as, const char *written, asm_span span) {
    return span.length ? asm_text_of(as, span)
                       : bc_sprintf(as->arena, "\"%s\"", asm_printable(as->arena, written));
}

/* Without a path, and with errno set, if there is no such file. */
static bc_file search_folders(asm_context *as, const char *written, asm_span span, struct stat *info) {
    bc_arena *arena = as->module->arena;
    bc_file parent = as->module->files.at[span.file];
    const char *nearest = beside(arena, parent.path, written);
    if (stat(nearest, info) == 0) return (bc_file){beside(arena, parent.name, written), nearest};
    int cause = errno;
    for (size_t i = 0; i < as->options->include_dir_count && *written != '/'; i++) {
        const char *folder = as->options->include_dirs[i];
        bool needs_slash = folder_length(folder) < strlen(folder);
        const char *path = bc_sprintf(arena, "%s%s%s", folder, needs_slash ? "/" : "", written);
        if (stat(path, info) == 0) return (bc_file){written, path};
    }
    errno = cause;
    return (bc_file){0};
}

static const char *missing_file_hint(asm_context *as, const char *written, const char *otherwise) {
    return strncmp(written, "std/", strlen("std/")) ? otherwise : asm_library_hint(as->arena);
}

static bc_file find_include(asm_context *as, const char *written, asm_span span, struct stat *info) {
    bc_file names = search_folders(as, written, span, info);
    if (names.path) return names;
    char buffer[128];
    const char *cause = strerror_r(errno, buffer, sizeof buffer);
    const char *hint = "an include is looked for beside the file that names it, then in each -I folder";
    asm_fail(as, span, missing_file_hint(as, written, hint), "cannot include %s: %s",
             quoted(as, written, span), cause);
}

static _Noreturn void fail_on_cycle(asm_context *as, uint32_t target, asm_span span) {
    const bc_file *files = as->module->files.at;
    uint32_t first = as->sources.at[target].depth, length = as->sources.at[span.file].depth - first;
    asm_span *chain = BC_NEW(as->arena, asm_span, length + 1);
    chain[length] = span;
    for (uint32_t i = length; i--;) chain[i] = as->sources.at[chain[i + 1].file].included_at;
    bc_buffer names = {0};
    for (uint32_t i = 0; i <= length && i <= MAX_CHAIN_NOTES; i++)
        bc_appendf(as->arena, &names, "%s -> ", i < MAX_CHAIN_NOTES ? files[chain[i].file].path : "...");
    asm_report(as, span, "remove one include: a name from any file is visible in all of them",
               "include cycle: %s%s", names.at, files[target].path);
    for (uint32_t i = 0; i < length && i < MAX_CHAIN_NOTES; i++)
        asm_note(as, chain[i], "%s is included here", files[chain[i + 1].file].path);
    asm_give_up(as);
}

/* Reads into a scratch arena first, so that each of many small files keeps only its own size. */
static const char *read_include(asm_context *as, const char *path, asm_span span, size_t *size) {
    bc_arena *scratch = bc_arena_child(as->arena);
    bc_buffer contents = {0};
    kvm_error error;
    kvm_status status = asm_read_file(scratch, path, &contents, &error);
    if (status == KVM_ERROR_MEMORY) bc_throw(as->arena, status);
    *size = contents.count;
    const char *text = status == KVM_OK ? bc_duplicate(as->arena, contents.at, contents.count, 1) : NULL;
    bc_arena_free(scratch);
    if (!text) asm_fail(as, span, NULL, "%s", error.message);
    return text;
}

static bc_file find_regular_file(asm_context *as, const char *written, asm_span span, struct stat *info) {
    if (!*written) asm_fail(as, span, NULL, "the name of the file is empty");
    if (as->options->refuses_includes)
        asm_fail(as, span,
                 missing_file_hint(as, written, "give the module a name or an include folder in its options"),
                 "cannot include %s: source in memory reads no files unless it is told where",
                 quoted(as, written, span));
    bc_file names = find_include(as, written, span, info);
    if (!S_ISREG(info->st_mode))
        asm_fail(as, span, NULL, "cannot include %s: it is %s", quoted(as, written, span),
                 S_ISDIR(info->st_mode) ? "a folder" : "a device or a pipe, not a file");
    return names;
}

static void check_file_count(asm_context *as, uint32_t more, asm_span span) {
    if (as->sources.count + more > BC_MAX_FILES)
        asm_fail(as, span, NULL, "a source has at most %d files", BC_MAX_FILES);
}

static void check_room(asm_context *as, const char *written, asm_span span, const struct stat *info) {
    check_file_count(as, 1, span);
    if ((uint64_t)info->st_size > BC_MAX_MODULE_BYTES - as->source_bytes)
        asm_fail(as, span, NULL, "with %s, the source is larger than the limit of %d MiB",
                 quoted(as, written, span), MAX_MIB);
}

/* A file of the program's own comes before one of the library's. */
static bool names_library(asm_context *as, const char *written, asm_span span) {
    if (!asm_is_library_file(written)) return false;
    return as->sources.at[span.file].is_library || as->options->refuses_includes ||
           !search_folders(as, written, span, &(struct stat){0}).path;
}

/* Each type's text is a source that the next type's includes, so that the sweep reads them in order. */
static void open_library(asm_context *as, const asm_library_file *file, asm_span span) {
    uint32_t *is_read = bc_map_slot(as->arena, &as->library_files, file->name, strlen(file->name));
    if (*is_read) return;
    check_file_count(as, KVM_BF16 + 1, span);
    *is_read = 1;
    for (int type = KVM_BF16; type >= KVM_NO_TYPE; type--) {
        bc_buffer text = asm_library_text(as->arena, file, (kvm_scalar)type);
        if (!text.count) continue;
        as->sources.at[span.file].resume = as->lexer;
        asm_source source = {
            .depth = as->sources.at[span.file].depth + 1, .included_at = span, .is_library = true};
        open_source(as, (bc_file){file->name, file->name}, text.at, text.count, source);
        span = as->lexer.token.span;
    }
}

/* Errors quote their line, which must not show what a file holds that is no source at all. */
static void check_included_source(asm_context *as, const char *written, asm_span span) {
    const char *dot = strrchr(written, '.');
    uint32_t line = dot && !strcmp(dot, ".kasm") ? 0 : asm_first_stray_line(as->lexer);
    if (!line) return;
    asm_source *source = &as->sources.at[as->lexer.token.span.file];
    source->size = 0;
    source->is_open = false;
    asm_fail(as, span, "if it is one, name it .kasm to see its errors",
             "%s is not a kasm source: its line %u starts no declaration", quoted(as, written, span), line);
}

void asm_open_include(asm_context *as, const char *written, asm_span span) {
    if (names_library(as, written, span)) {
        open_library(as, asm_find_library_file(written), span);
        return;
    }
    struct stat info;
    bc_file names = find_regular_file(as, written, span, &info);
    uint32_t *slot = source_slot(as, &info);
    if (*slot && as->sources.at[*slot - 1].is_open) fail_on_cycle(as, *slot - 1, span);
    if (*slot) return;
    check_room(as, written, span, &info);
    size_t size;
    const char *text = read_include(as, names.path, span, &size);
    *slot = as->sources.count + 1;
    as->sources.at[span.file].resume = as->lexer;
    open_source(as, names, text, size,
                (asm_source){.depth = as->sources.at[span.file].depth + 1, .included_at = span});
    check_included_source(as, written, span);
}

static uint32_t add_shader_source(asm_context *as, bc_file names, const char *text, size_t size,
                                  uint32_t parent) {
    asm_source source = {
        .depth = as->sources.at[parent].depth + 1, .included_at.file = parent, .is_shader = true};
    return add_source(as, names, text, size, source);
}

uint32_t asm_open_shader_include(asm_context *as, const char *written, asm_span span) {
    struct stat info;
    bc_file names = find_regular_file(as, written, span, &info);
    const uint32_t *known = bc_map_find(&as->shader_files, names.path, strlen(names.path));
    if (known && as->sources.at[*known - 1].size) return *known - 1;
    check_room(as, written, span, &info);
    size_t size;
    const char *text = read_include(as, names.path, span, &size);
    names.name = storable_text(as->module->arena, names.name);
    uint32_t file = add_shader_source(as, names, text, size, span.file);
    *bc_map_slot(as->arena, &as->shader_files, names.path, strlen(names.path)) = file + 1;
    return file;
}

uint32_t asm_add_unread_source(asm_context *as, const char *path, uint32_t parent) {
    bc_arena *arena = as->module->arena;
    const char *shown = asm_printable(arena, path);
    const char *name = shown[folder_length(shown)] ? storable_name(arena, shown) : shown;
    uint32_t file = add_shader_source(as, (bc_file){name, shown}, "", 0, parent);
    *bc_map_slot(as->arena, &as->shader_files, path, strlen(path)) = file + 1;
    return file;
}
