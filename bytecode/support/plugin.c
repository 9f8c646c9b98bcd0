#include "bytecode/support/plugin.h"

#include "bytecode/support/arena.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The shared library that holds this code, or else the program. */
static bool find_own_file(char path[PATH_MAX]) {
    static const char anchor = 0;
    Dl_info info;
    struct link_map *map = NULL;
    bool is_library = dladdr1(&anchor, &info, (void **)&map, RTLD_DL_LINKMAP) && map && *map->l_name;
    return realpath(is_library ? map->l_name : "/proc/self/exe", path);
}

bool bc_find_companion(const char *file, const char *const *folders, size_t count, char path[PATH_MAX]) {
    char own[PATH_MAX];
    struct stat self, found;
    bool knows_own = find_own_file(own) && !stat(own, &self);
    if (knows_own) strrchr(own, '/')[1] = '\0';
    for (size_t i = 0; i < count; i++) {
        bool is_absolute = *folders[i] == '/';
        if (!is_absolute && !knows_own) continue;
        int length = snprintf(path, PATH_MAX, "%s%s/%s", is_absolute ? "" : own, folders[i], file);
        if (length < 0 || length >= PATH_MAX || stat(path, &found) || !S_ISREG(found.st_mode)) continue;
        /* A folder beside a program may be one that anybody can write to. */
        if (!found.st_uid || found.st_uid == geteuid() || (knows_own && found.st_uid == self.st_uid))
            return true;
    }
    return false;
}

static void *load(const char *path, const char *symbol, char *why, size_t why_size) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *found = library ? dlsym(library, symbol) : NULL;
    if (!found) (void)snprintf(why, why_size, "%s", dlerror());
    if (library) dlclose(library);
    return found;
}

void *bc_find_plugin(const char *file, const char *build_folder, const char *symbol, char *why,
                     size_t why_size) {
    char built[PATH_MAX], path[PATH_MAX];
    (void)snprintf(built, sizeof built, "../%s", build_folder);
    /* Installed beside the library, installed with the program, built, and where it was meant to go. */
    const char *const folders[] = {"kvmrt", "../" BC_PLUGIN_FOLDER, built, BC_INSTALLED_PLUGIN_FOLDER};
    if (bc_find_companion(file, folders, BC_COUNT(folders), path)) return load(path, symbol, why, why_size);
    (void)snprintf(why, why_size, "it is not installed beside %s",
                   find_own_file(path) ? path : "the library");
    return NULL;
}
