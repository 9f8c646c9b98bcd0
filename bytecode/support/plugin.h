/* Finding the library's modules and programs, wherever it has been built, installed or moved. */
#ifndef BYTECODE_SUPPORT_PLUGIN_H
#define BYTECODE_SUPPORT_PLUGIN_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Looks in each folder, which is absolute or relative to the library's own, for a file that no stranger owns.
 */
bool bc_find_companion(const char *file, const char *const *folders, size_t count, char path[PATH_MAX]);

/* Loads a module for good, and returns one of its symbols; or NULL, with the reason in `why`.
 * `build_folder` is where the module is made, from the top of the build. */
void *bc_find_plugin(const char *file, const char *build_folder, const char *symbol, char *why,
                     size_t why_size);

#endif
