/* Finding the library's separately loaded modules, wherever it has been built, installed or moved. */
#ifndef BYTECODE_SUPPORT_PLUGIN_H
#define BYTECODE_SUPPORT_PLUGIN_H

#include <stddef.h>

/* Loads a module for good, and returns one of its symbols; or NULL, with the reason in `why`.
 * `build_folder` is where the module is made, from the top of the build. */
void *bc_find_plugin(const char *file, const char *build_folder, const char *symbol, char *why,
                     size_t why_size);

#endif
