/* The one function of the GLSL module, which keeps shaderc and its C++ out of the library. */
#ifndef ASSEMBLER_GLSL_COMPILER_H
#define ASSEMBLER_GLSL_COMPILER_H

#include <kvmrt/types.h>

typedef struct glsl_text {
    const char *name; /* NULL for an include that failed; the text then says why */
    const char *text;
    size_t size;
} glsl_text;

/* The callbacks must return normally. They run on another thread, while the caller waits. */
typedef struct glsl_job {
    glsl_text source;
    const char *const *macros; /* "NAME" or "NAME=VALUE" */
    size_t macro_count;
    glsl_text (*include)(void *user, const char *written, const char *parent, size_t depth);
    void (*finish)(void *user, bool compiled, const char *bytes, size_t size); /* SPIR-V, or else messages */
    void *user;
} glsl_job;

/* Calls `finish` unless memory runs out. The name changes whenever the structs do. */
KVM_API void kvmrt_compile_glsl_1(const glsl_job *job);
#define GLSL_ENTRY_NAME "kvmrt_compile_glsl_1"

#endif
