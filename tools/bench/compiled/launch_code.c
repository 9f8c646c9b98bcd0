/* Writes the code that a launch would give to an H100's driver, or to RADV on an RDNA2 GPU, with the kernel
 * made `fast`. Prints the variant's pace, and "warps" if it needs subgroups of 32.
 *
 *   PROGRAM ptx|spirv OUTPUT FILE KERNEL THREADS ARGUMENT...
 *
 * The threads and each array's shape are written as 64x32. A scalar is written as its bits.
 */
#include "assembler/assembler.h"
#include "exec_cuda/ptx/ptx.h"
#include "exec_vulkan/spirv/spirv.h"
#include "tools/bench/bench.h"
#include "vm/gpu/pacing.h"

#include <string.h>

typedef struct request {
    bc_arena *arena;
    bool is_ptx;
    char **words; /* from OUTPUT on */
    int word_count;
    bc_module *module;
    uint32_t function;
    kvm_error error;
} request;

typedef struct translation {
    const bc_gpu_interface *interface;
    const void *bytes;
    size_t size;
} translation;

/* What Mesa 22.3 reports of the GPU, and what the probes should find there. */
static vks_profile radv_profile(void) {
    const vks_float_profile floats = {
        .keeps_specials = true, .rounds_to_even = true, .keeps_subnormals = true, .fuses = true};
    return (vks_profile){.f32 = floats,
                         .f64 = floats,
                         .has_f64 = true,
                         .has_atomic64 = true,
                         .has_8_bits = true,
                         .has_16_bits = true,
                         .has_small_arrays = true,
                         .has_warps = true,
                         .reconverges = true,
                         .miscompiles_integers = true};
}

static translation translate(request *r, bc_gpu_variant variant) {
    if (r->is_ptx) {
        ptx_options options = {.capability = 90, .variant = variant};
        ptx_module ptx = ptx_translate(r->arena, r->module, r->function, &options, &r->error);
        return (translation){ptx.interface, ptx.text.at, ptx.text.count};
    }
    vks_profile profile = radv_profile();
    vks_kernel spirv = vks_compile(r->arena, r->module, r->function, variant, &profile, NULL, &r->error);
    return (translation){spirv.interface, spirv.words.at, spirv.words.count * sizeof *spirv.words.at};
}

static const uint32_t *parse_shape(bc_arena *arena, char *text) {
    uint32_t *shape = BC_NEW(arena, uint32_t, KVM_MAX_RANK);
    for (unsigned d = 0; d < KVM_MAX_RANK; d++)
        shape[d] = *text ? (uint32_t)strtoul(text + (*text == 'x'), &text, 10) : 1;
    return shape;
}

static bc_function *load_kernel(request *r, const char *path, const char *name) {
    bc_buffer text = {0};
    if (asm_read_file(r->arena, path, &text, &r->error)) fail(path, r->error.message);
    r->module = asm_assemble(r->arena, path, text.at, text.count, &(asm_options){0}, &r->error);
    for (r->function = 0; r->function < r->module->functions.count; r->function++)
        if (strcmp(r->module->functions.at[r->function].name, name) == 0)
            return &r->module->functions.at[r->function];
    fail(name, "is no kernel");
}

static void write_code(void *context) {
    enum { OUTPUT, SOURCE, KERNEL, THREADS, ARGUMENTS };
    request *r = context;
    bc_function *kernel = load_kernel(r, r->words[SOURCE], r->words[KERNEL]);
    kernel->fast = true;
    if ((uint32_t)r->word_count != ARGUMENTS + kernel->params.count)
        fail(kernel->name, "has other parameters");
    bc_argument *args = BC_NEW(r->arena, bc_argument, kernel->params.count);
    for (uint32_t p = 0; p < kernel->params.count; p++) {
        const uint32_t *shape = parse_shape(r->arena, r->words[ARGUMENTS + p]);
        uint64_t *bits = BC_NEW(r->arena, uint64_t, KVM_MAX_RANK);
        bits[0] = shape[0];
        args[p] = (bc_argument){.shape = shape, .bits = bits};
    }
    bc_gpu_launch launch = {kernel, parse_shape(r->arena, r->words[THREADS]), args};
    gpu_policy policy = r->is_ptx ? GPU_CUDA_POLICY : GPU_VULKAN_POLICY;
    bc_gpu_variant variant = bc_gpu_choose_variant(translate(r, BC_GPU_FIRST_VARIANT).interface, &launch,
                                                   policy.short_iterations, policy.long_pace);
    translation code = translate(r, variant);
    FILE *file = fopen(r->words[OUTPUT], "wb");
    if (!file || fwrite(code.bytes, 1, code.size, file) != code.size || fclose(file))
        fail(r->words[OUTPUT], "cannot be written");
    static const char *const paces[] = {
        [BC_GPU_SHORT] = "short", [BC_GPU_POLLED] = "polled", [BC_GPU_RESUMABLE] = "resumable"};
    printf("%s%s\n", paces[variant.pace], code.interface->uses_native_warps ? " warps" : "");
}

int main(int argc, char **argv) {
    if (argc < 6) fail("usage", "PROGRAM ptx|spirv OUTPUT FILE KERNEL THREADS ARGUMENT...");
    request r = {.arena = allocated(bc_arena_new(&bc_libc_allocator)),
                 .is_ptx = strcmp(argv[1], "ptx") == 0,
                 .words = argv + 2,
                 .word_count = argc - 2};
    if (bc_try(r.arena, write_code, &r)) fail(argv[3], r.error.message);
    bc_arena_free(r.arena);
    return 0;
}
