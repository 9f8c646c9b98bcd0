/* Loads a program, and finds the source line of an error in it. */
#include "tools/common/program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Enough for the library to see that an endless input is past its limit. */
static const size_t MOST_BYTES = ((size_t)64 << 20) + 1;

exit_status word_list_add(word_list *list, char *word) {
    if ((list->count & (list->count - 1)) == 0) {
        char **grown = realloc(list->items, (list->count ? 2 * list->count : 1) * sizeof *grown);
        if (!grown) return OUT_OF_MEMORY();
        list->items = grown;
    }
    list->items[list->count++] = word;
    return EXIT_DONE;
}

static void on_diagnostic(void *user, const kvm_diagnostic *diagnostic) {
    *(bool *)user = true;
    say_diagnostic(diagnostic);
}

exit_status program_load(program *code, kvm_vm *vm) {
    bool explained = false;
    kvm_module_options options = {.size = sizeof options,
                                  .defines = (const char *const *)code->defines.items,
                                  .define_count = code->defines.count,
                                  .include_dirs = (const char *const *)code->include_dirs.items,
                                  .include_dir_count = code->include_dirs.count,
                                  .on_diagnostic = on_diagnostic,
                                  .user = &explained};
    kvm_error error;
    kvm_status status;
    if (strcmp(code->path, "-") == 0) {
        unsigned char *bytes;
        size_t size;
        TRY(read_file(code->path, MOST_BYTES, &bytes, &size));
        options.name = "<stdin>";
        status = kvm_module_from_memory(vm, bytes, size, &options, &code->module, &error);
        free(bytes);
    } else {
        status = kvm_module_from_file(vm, code->path, &options, &code->module, &error);
    }
    if (status == KVM_OK) return EXIT_DONE;
    if (!explained || status == KVM_ERROR_MEMORY) say_library_error(&error, NULL);
    return exit_status_of(status);
}

static bool has_source_extension(const char *path) {
    const char *extension = path_extension(path);
    return !strcmp(extension, ".kasm") || !strcmp(extension, ".comp") || !strcmp(extension, ".glsl");
}

static bool have_one_stem(const char *a, const char *b) {
    a += path_folder_length(a);
    b += path_folder_length(b);
    size_t length = (size_t)(path_extension(a) - a);
    return path_extension(b) == b + length && !memcmp(a, b, length);
}

/* A module may have been moved away from its sources, or stripped of their names. */
static bool may_be_source_of_module(const program *code, const char *path) {
    if (has_source_extension(code->path) || !has_source_extension(path) || access(path, F_OK) != 0)
        return false;
    const char *source = code->path;
    for (uint32_t i = 0; source && !have_one_stem(source, path); i++)
        source = kvm_module_file(code->module, i);
    return source != NULL;
}

static bool overwrites_source(const program *code, const output *out) {
    const char *source;
    for (uint32_t i = 0; (source = kvm_module_file(code->module, i)); i++)
        if (output_replaces(out, source)) return true;
    return may_be_source_of_module(code, out->target);
}

exit_status program_protect(const program *code, const output *out, bool is_listing) {
    if (output_replaces(out, code->path))
        say_error("the output '%s' would overwrite the program", out->path);
    else if (overwrites_source(code, out))
        say_error("the output '%s' would overwrite a source of the program", out->path);
    else if (has_source_extension(out->target) &&
             !(is_listing && !strcmp(path_extension(out->target), ".kasm")))
        say_error("the output '%s' would be written in the place of a source", out->path);
    else
        return EXIT_DONE;
    say_hint("name another file");
    return EXIT_BAD_INPUT;
}

static bool is_regular(const char *path, struct stat *status) {
    return stat(path, status) == 0 && S_ISREG(status->st_mode);
}

/* Ours, or SPIR-V in either byte order. */
static bool is_bytecode(const char *path) {
    static const char magics[][4] = {{'\x89', 'K', 'B', 'C'}, {3, 2, 0x23, 7}, {7, 0x23, 2, 3}};
    unsigned char *bytes;
    size_t size;
    if (read_file(path, sizeof *magics, &bytes, &size) != EXIT_DONE) return true;
    bool found = false;
    for (size_t i = 0; i < sizeof magics / sizeof *magics && size == sizeof *magics; i++)
        found |= memcmp(bytes, magics[i], size) == 0;
    free(bytes);
    return found;
}

static bool is_later(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A module names its own sources, so it is shown no file but a .kasm or a shader. */
static FILE *open_source(const char *program_path, const char *name) {
    struct stat module, source;
    if (strcmp(program_path, "-") == 0 || !is_regular(program_path, &module) || !is_regular(name, &source))
        return NULL;
    bool fits_module = has_source_extension(name) && !is_later(source.st_mtim, module.st_mtim);
    return fits_module || !is_bytecode(program_path) ? fopen(name, "rb") : NULL;
}

/* The caller frees it. NULL if there is no such line. */
static char *read_line(FILE *file, uint32_t number) {
    char *line = NULL;
    size_t capacity = 0;
    for (uint32_t i = 0; i < number; i++) {
        if (getline(&line, &capacity, file) < 0) {
            free(line);
            return NULL;
        }
    }
    if (!line) return NULL;
    line[strcspn(line, "\r\n")] = '\0';
    if (number == 1 && strncmp(line, "\xef\xbb\xbf", 3) == 0) memmove(line, line + 3, strlen(line + 3) + 1);
    return line;
}

void program_say_error(const program *code, const kvm_error *error) {
    FILE *source = error->at.line ? open_source(code->path, error->at.file) : NULL;
    char *line = source ? read_line(source, error->at.line) : NULL;
    say_library_error(error, line);
    free(line);
    if (source) fclose(source);
}

void program_release(program *code) {
    kvm_module_release(code->module);
    free(code->defines.items);
    free(code->include_dirs.items);
}
