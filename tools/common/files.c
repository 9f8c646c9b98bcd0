/* Whole-file input, and output through a temporary file and a rename. */
#include "tools/common/files.h"

#include "tools/common/options.h"
#include "tools/common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_TEMPORARY_TRIES = 100, FIRST_READ_BYTES = 64 << 10 };

/* Returns 0 or an errno value. */
static int read_all(int descriptor, size_t limit, unsigned char **bytes, size_t *size) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return errno;
    size_t capacity = 0, wanted = status.st_size > 0 ? (size_t)status.st_size + 1 : FIRST_READ_BYTES;
    while (*size < limit) {
        if (*size == capacity) {
            capacity = wanted < limit ? wanted : limit;
            unsigned char *grown = realloc(*bytes, capacity);
            if (!grown) return ENOMEM;
            *bytes = grown;
            wanted = capacity <= SIZE_MAX / 2 ? capacity * 2 : SIZE_MAX;
        }
        ssize_t got = read(descriptor, *bytes + *size, capacity - *size);
        if (got == 0) break;
        if (got < 0 && errno != EINTR) return errno;
        if (got > 0) *size += (size_t)got;
    }
    return 0;
}

exit_status read_file(const char *path, size_t limit, unsigned char **bytes, size_t *size) {
    *bytes = NULL;
    *size = 0;
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    int cause = descriptor < 0 ? errno : read_all(descriptor, limit, bytes, size);
    if (descriptor >= 0) close(descriptor);
    if (cause == 0) return EXIT_DONE;
    free(*bytes);
    *bytes = NULL;
    return FAIL(cause == ENOMEM ? EXIT_FAILED : EXIT_BAD_INPUT, "cannot read '%s': %s", path,
                strerror(cause));
}

size_t path_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

const char *path_extension(const char *path) {
    const char *dot = strrchr(path + path_folder_length(path), '.');
    return dot ? dot : path + strlen(path);
}

/* The path of `name` in the folder that holds `path`. */
static char *beside(const char *path, const char *name) {
    char *joined;
    int folder_length = name[0] == '/' ? 0 : (int)path_folder_length(path);
    return asprintf(&joined, "%.*s%s", folder_length, path, name) < 0 ? NULL : joined;
}

static int descriptor_named(const char *path) {
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0) return STDERR_FILENO;
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0) continue;
        const char *digits = path + strlen(folders[i]);
        uint64_t number;
        if (read_count(&digits, &number) && !*digits && number <= INT_MAX) return (int)number;
    }
    return -1;
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static int follow_links(output *out) {
    out->target = strdup(out->path);
    for (int links = 0; out->target; links++) {
        out->descriptor = descriptor_named(out->target);
        char link[PATH_MAX];
        ssize_t length = out->descriptor < 0 ? readlink(out->target, link, sizeof link - 1) : -1;
        if (length < 0) return 0;
        if (links == MAX_LINKS) return ELOOP;
        link[length] = '\0';
        char *next = beside(out->target, link);
        free(out->target);
        out->target = next;
    }
    return ENOMEM;
}

static int check_folder(const char *target) {
    char *folder = beside(target, ".");
    if (!folder) return ENOMEM;
    int cause = faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) == 0 ? 0 : errno;
    free(folder);
    return cause;
}

static int check_target(output *out) {
    if (out->descriptor >= 0) {
        out->is_stream = true;
        int flags = fcntl(out->descriptor, F_GETFL);
        return flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    }
    struct stat status;
    if (stat(out->target, &status) != 0) return errno == ENOENT ? check_folder(out->target) : errno;
    if (S_ISDIR(status.st_mode)) return EISDIR;
    if (faccessat(AT_FDCWD, out->target, W_OK, AT_EACCESS) != 0) return errno;
    out->is_stream = !S_ISREG(status.st_mode);
    return out->is_stream ? 0 : check_folder(out->target);
}

static exit_status fail_to_write(const output *out, exit_status status, int cause) {
    if (out->descriptor == STDOUT_FILENO) return fail_stream(stdout, cause);
    return FAIL(status, "cannot write '%s': %s", out->path, strerror(cause));
}

exit_status output_plan(output *out, const char *path) {
    *out = (output){.path = path, .descriptor = -1};
    int cause = follow_links(out);
    if (cause == 0) cause = check_target(out);
    return cause ? fail_to_write(out, cause == ENOMEM ? EXIT_FAILED : EXIT_BAD_INPUT, cause) : EXIT_DONE;
}

static bool same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool output_replaces(const output *out, const char *path) {
    struct stat old, other;
    if ((out->descriptor >= 0 ? fstat(out->descriptor, &old) : stat(out->target, &old)) != 0) return false;
    if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &other) : stat(path, &other)) != 0) return false;
    return S_ISREG(old.st_mode) && old.st_dev == other.st_dev && old.st_ino == other.st_ino;
}

bool outputs_collide(const output *a, const output *b) {
    if (a->is_stream && b->is_stream) return false;
    if (a->is_stream || b->is_stream)
        return a->is_stream ? output_replaces(a, b->target) : output_replaces(b, a->target);
    if (strcmp(a->target + path_folder_length(a->target), b->target + path_folder_length(b->target)) != 0)
        return false;
    char *a_folder = beside(a->target, "."), *b_folder = beside(b->target, ".");
    bool same = same_file(a_folder, b_folder);
    free(a_folder);
    free(b_folder);
    return same;
}

/* Returns as open does. A file that is replaced keeps its permissions. */
static int create_temporary(output *out) {
    static unsigned serial;
    struct stat old;
    bool replacing = stat(out->target, &old) == 0;
    for (int tries = 0; tries < MAX_TEMPORARY_TRIES; tries++) {
        char name[64];
        snprintf(name, sizeof name, ".%s-%ld-%u.tmp", program_name, (long)getpid(), serial++);
        char *path = beside(out->target, name);
        if (!path) return -1;
        int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replacing ? 0600 : 0666);
        if (descriptor >= 0) {
            out->temporary = path;
            if (replacing) fchmod(descriptor, old.st_mode & 0777); /* some file systems have none to keep */
            if (process_track_temporary(path)) return descriptor;
            close(descriptor);
            return -1;
        }
        free(path);
        if (errno != EEXIST) break;
    }
    return -1;
}

exit_status output_open(output *out) {
    int descriptor = out->descriptor >= 0 ? fcntl(out->descriptor, F_DUPFD_CLOEXEC, 0)
                     : out->is_stream     ? open(out->target, O_WRONLY | O_NOCTTY | O_CLOEXEC)
                                          : create_temporary(out);
    if (descriptor >= 0) out->file = fdopen(descriptor, "wb");
    if (out->file) return EXIT_DONE;
    int cause = errno;
    if (descriptor >= 0) close(descriptor);
    return fail_to_write(out, EXIT_FAILED, cause);
}

bool output_write(void *user, const void *bytes, size_t size) {
    output *out = user;
    if (!out->failure && size > 0 && fwrite(bytes, 1, size, out->file) != size)
        out->failure = errno ? errno : EIO;
    return !out->failure;
}

exit_status output_close(output *out) {
    if (fclose(out->file) != 0 && !out->failure) out->failure = errno;
    out->file = NULL;
    return out->failure ? fail_to_write(out, EXIT_FAILED, out->failure) : EXIT_DONE;
}

exit_status output_commit(output *out) {
    if (!out->temporary) return EXIT_DONE;
    if (rename(out->temporary, out->target) != 0) return fail_to_write(out, EXIT_FAILED, errno);
    free(out->temporary);
    out->temporary = NULL;
    return EXIT_DONE;
}

void output_release(output *out) {
    if (out->file) fclose(out->file);
    if (out->temporary) unlink(out->temporary);
    free(out->temporary);
    free(out->target);
    *out = (output){0};
}
