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

static void *load(const char *path, const char *symbol, char *why, size_t why_size) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *found = library ? dlsym(library, symbol) : NULL;
    if (!found) (void)snprintf(why, why_size, "%s", dlerror());
    if (library) dlclose(library);
    return found;
}

void *bc_find_plugin(const char *file, const char *build_folder, const char *symbol, char *why,
                     size_t why_size) {
    char own[PATH_MAX], path[2 * PATH_MAX];
    struct stat self = {0}, candidate;
    if (!find_own_file(own) || stat(own, &self) != 0)
        strcpy(own, "/"); /* NOLINT(clang-analyzer-security.*) */
    *strrchr(own, '/') = '\0';
    /* Installed beside the library, installed with the program, built, and where it was meant to go. */
    const char *const folders[][3] = {{own, "/", "kvmrt"},
                                      {own, "/../", BC_PLUGIN_FOLDER},
                                      {own, "/../", build_folder},
                                      {"", "", BC_INSTALLED_PLUGIN_FOLDER}};
    for (size_t i = 0; i < BC_COUNT(folders); i++) {
        (void)snprintf(path, sizeof path, "%s%s%s/%s", folders[i][0], folders[i][1], folders[i][2], file);
        if (stat(path, &candidate) != 0) continue;
        /* A folder beside a program may be one that anybody can write to. */
        if (!candidate.st_uid || candidate.st_uid == self.st_uid || candidate.st_uid == geteuid())
            return load(path, symbol, why, why_size);
    }
    (void)snprintf(why, why_size, "it is not installed beside %s", own);
    return NULL;
}
