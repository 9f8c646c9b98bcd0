/* Prints the median warm time, in ms, of turning one workload into SPIR-V.
 *
 *   PROGRAM kvmrt   WORKLOAD FILE   from a loaded .kasm file, through kvm_emit
 *   PROGRAM shaderc WORKLOAD FILE   from GLSL that is already preprocessed, with no optimiser
 */
#include "../bench.h"

#include <kvmrt/kvm.h>
#include <shaderc/shaderc.h>
#include <string.h>

enum { RUNS = 301 };

static bool discard(void *user, const void *bytes, size_t size) {
    (void)user, (void)bytes, (void)size;
    return true;
}

static void time_kvmrt(const char *name, const char *path, double *times) {
    kvm_vm *vm;
    kvm_module *module;
    kvm_error error;
    if (kvm_vm_create(NULL, &vm, &error) || kvm_module_from_file(vm, path, NULL, &module, &error))
        fail(path, error.message);
    for (int run = 0; run < RUNS; run++) {
        double start = now_ms();
        if (kvm_emit(kvm_module_find(module, name), "spirv", discard, NULL, &error))
            fail(path, error.message);
        times[run] = now_ms() - start;
    }
    kvm_module_release(module);
    kvm_vm_release(vm);
}

static void time_shaderc(const char *path, double *times) {
    static char text[1 << 16];
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, "cannot be read");
    size_t size = fread(text, 1, sizeof text, file);
    fclose(file);
    shaderc_compiler_t compiler = allocated(shaderc_compiler_initialize());
    for (int run = 0; run < RUNS; run++) {
        double start = now_ms();
        shaderc_compilation_result_t result =
            shaderc_compile_into_spv(compiler, text, size, shaderc_compute_shader, path, "main", NULL);
        times[run] = now_ms() - start;
        if (shaderc_result_get_compilation_status(result))
            fail(path, shaderc_result_get_error_message(result));
        shaderc_result_release(result);
    }
    shaderc_compiler_release(compiler);
}

int main(int argc, char **argv) {
    if (argc != 4) fail("usage", "PROGRAM kvmrt|shaderc WORKLOAD FILE");
    double times[RUNS];
    if (strcmp(argv[1], "kvmrt") == 0)
        time_kvmrt(argv[2], argv[3], times);
    else
        time_shaderc(argv[3], times);
    printf("%.6f\n", median(times, RUNS));
    return 0;
}
