/* The names of the array formats. */
#include "tools/kvm/array_path.h"

#include "tools/common/files.h"

#include <string.h>
#include <strings.h>

static const char *const names[] = {[FORMAT_NPY] = "npy",
                                    [FORMAT_PNG] = "png",
                                    [FORMAT_PNG8] = "png8",
                                    [FORMAT_PNG16] = "png16",
                                    [FORMAT_BIN] = "bin"};

array_format array_format_of(const char **path) {
    for (size_t format = FORMAT_NPY; format < COUNT_OF(names); format++) {
        size_t length = strlen(names[format]);
        if (strncmp(*path, names[format], length) != 0 || (*path)[length] != ':') continue;
        *path += length + 1;
        return (array_format)format;
    }
    const char *extension = path_extension(*path);
    if (!*extension) return FORMAT_UNSTATED;
    for (size_t format = FORMAT_NPY; format < COUNT_OF(names); format++)
        if (format != FORMAT_PNG8 && format != FORMAT_PNG16 && strcasecmp(extension + 1, names[format]) == 0)
            return (array_format)format;
    return FORMAT_UNKNOWN;
}
