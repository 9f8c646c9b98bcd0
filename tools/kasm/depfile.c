#include "tools/kasm/depfile.h"

#include <string.h>
#include <sys/stat.h>

static exit_status put_path(FILE *file, const char *before, const char *path, const char *after) {
    /* Make would read these as syntax, and has no escape for them that Ninja shares. */
    if (strpbrk(path, "\n\r\t\\;=|"))
        return FAIL(EXIT_BAD_INPUT,
                    "a depfile cannot name '%s': its path has a tab, a line break or one of \\ ; = |", path);
    fputs(before, file);
    for (; *path; path++) {
        if (strchr(" #:", *path)) fputc('\\', file);
        if (*path == '$') fputc('$', file);
        fputc(*path, file);
    }
    fputs(after, file);
    return EXIT_DONE;
}

/* A module also names the built-in library's sources, which are no files. */
static exit_status put_includes(FILE *file, const program *code, const char *before, const char *after) {
    const char *path;
    for (uint32_t i = 1; (path = kvm_module_file(code->module, i)); i++) {
        struct stat status;
        if (!stat(path, &status) && S_ISREG(status.st_mode)) TRY(put_path(file, before, path, after));
    }
    return EXIT_DONE;
}

exit_status depfile_write(FILE *file, const char *target, const program *code) {
    TRY(put_path(file, "", target, ":"));
    if (strcmp(code->path, "-") != 0) TRY(put_path(file, " ", code->path, ""));
    TRY(put_includes(file, code, " \\\n  ", ""));
    fputc('\n', file);
    /* With an empty rule for each include, Make goes on when one has been removed. */
    return put_includes(file, code, "", ":\n");
}
