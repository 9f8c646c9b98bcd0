/* Reading the limits of control groups, versions 1 and 2. */
#include "vm/support/quota.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef uint64_t limit_reader(const char *folder, bool is_v2);

/* Gives empty text if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, size - 1);
    if (descriptor >= 0) (void)close(descriptor);
    text[length > 0 ? length : 0] = '\0';
    return text;
}

/* "max" and -1 mean that there is no limit. */
static uint64_t limit_in(const char *text) {
    return *text > '0' && *text <= '9' ? strtoull(text, NULL, 10) : UINT64_MAX;
}

static uint64_t read_cores(const char *folder, bool is_v2) {
    char text[64];
    uint64_t time = limit_in(read_text(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof text));
    if (time == UINT64_MAX) return time;
    const char *space = strchr(text, ' ');
    uint64_t period = limit_in(space ? space + 1 : read_text(folder, "cpu.cfs_period_us", text, sizeof text));
    return period == UINT64_MAX ? period : (time - 1) / period + 1;
}

static uint64_t read_memory(const char *folder, bool is_v2) {
    char text[64];
    return limit_in(read_text(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", text, sizeof text));
}

/* A group is held to its parents' limits too. In a container its own folder may be the mount itself. */
static uint64_t least_along(const char *root, const char *controllers, const char *group,
                            limit_reader *read_limit) {
    char folder[PATH_MAX];
    int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
    if (length >= (int)sizeof folder) return UINT64_MAX;
    char *below_mount = folder + length - strlen(group);
    for (uint64_t least = UINT64_MAX;;) {
        uint64_t limit = read_limit(folder, !*controllers);
        if (limit < least) least = limit;
        char *slash = strrchr(below_mount, '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

static bool lists(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && !memcmp(list, name, length)) return true;
    }
    return false;
}

/* A line is "number:controllers:/group", with no controllers in version 2. */
static uint64_t quota(const char *root, const char *controller, limit_reader *read_limit) {
    char text[PATH_MAX], *rest = read_text(root, "proc/self/cgroup", text, sizeof text);
    uint64_t least = UINT64_MAX;
    for (char *line; (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !lists(controllers, controller))) continue;
        uint64_t limit = least_along(root, controllers, strcmp(line, "/") ? line : "", read_limit);
        if (limit < least) least = limit;
    }
    return least;
}

uint64_t vm_quota_cores(const char *root) {
    return quota(root, "cpu", read_cores);
}

uint64_t vm_quota_memory(const char *root) {
    return quota(root, "memory", read_memory);
}
