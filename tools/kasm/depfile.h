/* A rule for Make, Ninja or CMake that says which files an output was made from. */
#ifndef TOOLS_KASM_DEPFILE_H
#define TOOLS_KASM_DEPFILE_H

#include "tools/common/program.h"

exit_status depfile_write(FILE *file, const char *target, const program *code);

#endif
