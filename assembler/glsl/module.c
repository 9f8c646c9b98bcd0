/* GLSL to SPIR-V through shaderc: unoptimised, with names and lines. */
#include "assembler/glsl/compiler.h"

#include <pthread.h>
#include <shaderc/shaderc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* glslang recurses for each operator of a chain, and the caller's thread may have little room. */
enum { STACK_BYTES = 64 << 20 };

static shaderc_include_result *resolve(void *user, const char *written, int type, const char *parent,
                                       size_t depth) {
    (void)type;
    const glsl_job *job = user;
    shaderc_include_result *result = malloc(sizeof *result);
    if (!result) return NULL;
    glsl_text found = job->include(job->user, written, parent, depth);
    const char *name = found.name ? found.name : "";
    *result = (shaderc_include_result){name, strlen(name), found.text, found.size, NULL};
    return result;
}

static void release(void *user, shaderc_include_result *result) {
    (void)user;
    free(result);
}

static void set_options(shaderc_compile_options_t options, const glsl_job *job) {
    shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
                                           shaderc_env_version_vulkan_1_2);
    shaderc_compile_options_set_generate_debug_info(options);
    shaderc_compile_options_set_suppress_warnings(options);
    shaderc_compile_options_set_auto_bind_uniforms(options, true);
    shaderc_compile_options_set_auto_map_locations(options, true);
    shaderc_compile_options_set_limit(options, shaderc_limit_max_compute_work_group_size_z, 1024);
    shaderc_compile_options_set_limit(options, shaderc_limit_max_atomic_counter_bindings, 1024);
    shaderc_compile_options_set_limit(options, shaderc_limit_max_combined_texture_image_units, 1024);
    shaderc_compile_options_set_include_callbacks(options, resolve, release, (void *)job);
    for (size_t i = 0; i < job->macro_count; i++) {
        const char *macro = job->macros[i];
        size_t length = strcspn(macro, "=");
        const char *value = macro[length] ? macro + length + 1 : "1";
        shaderc_compile_options_add_macro_definition(options, macro, length, value, strlen(value));
    }
}

static shaderc_compilation_result_t translate(shaderc_compiler_t compiler, shaderc_compile_options_t options,
                                              const glsl_job *job) {
    return shaderc_compile_into_spv(compiler, job->source.text, job->source.size,
                                    shaderc_glsl_default_compute_shader, job->source.name, "main", options);
}

static bool says(shaderc_compilation_result_t result, const char *text) {
    return result && strstr(shaderc_result_get_error_message(result), text);
}

/* Vulkan has neither uniforms outside a block nor atomic counters. A shader that OpenGL does not take either
 * keeps Vulkan's errors. */
static shaderc_compilation_result_t
translate_for_either(shaderc_compiler_t compiler, shaderc_compile_options_t options, const glsl_job *job) {
    shaderc_compilation_result_t for_vulkan = translate(compiler, options, job);
    if (!says(for_vulkan, "not allowed when using GLSL for Vulkan")) return for_vulkan;
    shaderc_compile_options_set_target_env(options, shaderc_target_env_opengl,
                                           shaderc_env_version_opengl_4_5);
    shaderc_compile_options_set_target_spirv(options, shaderc_spirv_version_1_5);
    shaderc_compilation_result_t for_opengl = translate(compiler, options, job);
    bool needs_vulkan = says(for_opengl, "only allowed when using GLSL for Vulkan");
    shaderc_result_release(needs_vulkan ? for_opengl : for_vulkan);
    return needs_vulkan ? for_vulkan : for_opengl;
}

/* glslang parses its built-in functions again whenever the last compiler has been released, which takes many
 * times as long as most shaders do. So one compiler serves the process, and the module is never unloaded. */
static shaderc_compiler_t shared_compiler(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static shaderc_compiler_t shared;
    pthread_mutex_lock(&lock);
    if (!shared) shared = shaderc_compiler_initialize();
    shaderc_compiler_t compiler = shared;
    pthread_mutex_unlock(&lock);
    return compiler;
}

static void *compile(void *context) {
    const glsl_job *job = context;
    shaderc_compiler_t compiler = shared_compiler();
    shaderc_compile_options_t options = shaderc_compile_options_initialize();
    shaderc_compilation_result_t result = NULL;
    if (compiler && options) {
        set_options(options, job);
        result = translate_for_either(compiler, options, job);
    }
    if (result && shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success) {
        job->finish(job->user, true, shaderc_result_get_bytes(result), shaderc_result_get_length(result));
    } else if (result) {
        const char *messages = shaderc_result_get_error_message(result);
        job->finish(job->user, false, messages, strlen(messages));
    }
    shaderc_result_release(result);
    shaderc_compile_options_release(options);
    return NULL;
}

void kvmrt_compile_glsl_1(const glsl_job *job) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool has_started = !pthread_attr_setstacksize(&attributes, STACK_BYTES) &&
                       !pthread_create(&thread, &attributes, compile, (void *)job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started) pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}
