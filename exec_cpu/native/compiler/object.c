/* From LLVM's module to bytes that run at any address: a few passes, machine code, and a very small linker.
 * The code calls nothing but through its parameters, so all that needs linking is its own constants. */
#include "exec_cpu/native/compiler/generator.h"

#include <elf.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#define TRIPLE "x86_64-unknown-linux-gnu"
/* What the library has checked for. */
#define AVX2 "+avx2,+fma,+bmi,+bmi2,+popcnt,+f16c,+fast-gather"
#define AVX512 AVX2 ",+avx512f,+evex512,+avx512dq,+avx512cd,+avx512bw,+avx512vl"

/* The bytecode's passes have done most of the work. InstCombine would narrow the masks. */
#define PASSES                                                                                             \
    "function(simplifycfg,mem2reg,adce,early-cse,simplifycfg,adce,loop-mssa(licm),loop(loop-unroll-full)," \
    "correlated-propagation,early-cse,simplifycfg,sroa<preserve-cfg>,loop-mssa(licm),sink)"

static void set_attribute(ir function, const char *name, const char *value) {
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateStringAttribute(LLVMGetGlobalContext(), name, (unsigned)strlen(name),
                                                      value, (unsigned)strlen(value)));
}

static const char *compile(generator *g, LLVMMemoryBufferRef *object) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    char *message;
    LLVMTargetRef target;
    if (LLVMVerifyModule(g->module, LLVMReturnStatusAction, &message)) return message;
    if (LLVMGetTargetFromTriple(TRIPLE, &target, &message)) return message;
    const cpu_target *wanted = &g->request->target;
    const char *features = wanted->has_byte_permutes ? AVX512 ",+avx512vbmi"
                           : wanted->has_avx512      ? AVX512
                                                     : AVX2;
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
        target, TRIPLE, "x86-64", features, LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMSetTarget(g->module, TRIPLE);
    LLVMSetModuleDataLayout(g->module, LLVMCreateTargetDataLayout(machine));
    set_attribute(g->function, "tune-cpu", LLVMGetHostCPUName());
    set_attribute(g->function, "min-legal-vector-width", "512");
    set_attribute(g->function, "prefer-vector-width", "512");
    set_attribute(g->function, "probe-stack", "inline-asm");
    set_attribute(g->function, "no-builtins", "");
    set_attribute(g->function, "frame-pointer", "all"); /* without one, spilled vectors are not aligned */
    LLVMErrorRef error = LLVMRunPasses(g->module, PASSES, machine, LLVMCreatePassBuilderOptions());
    if (error) return LLVMGetErrorMessage(error);
    if (g->request->product == CPU_LLVM_IR) {
        const char *text = LLVMPrintModuleToString(g->module);
        *object = LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), "", false);
        return NULL;
    }
    LLVMCodeGenFileType type = g->request->product == CPU_ASSEMBLY ? LLVMAssemblyFile : LLVMObjectFile;
    return LLVMTargetMachineEmitToMemoryBuffer(machine, g->module, type, &message, object) ? message : NULL;
}

typedef struct linker {
    bc_arena *arena;
    const char *file;
    const Elf64_Shdr *sections;
    uint32_t *starts; /* for each section: where it is in the image, or 0 */
    bc_buffer *image;
} linker;

static const char *relocate(const linker *l, const Elf64_Shdr *section) {
    const Elf64_Shdr *symbol_table = &l->sections[section->sh_link];
    const Elf64_Sym *symbols = (const void *)(l->file + symbol_table->sh_offset);
    const Elf64_Rela *relocations = (const void *)(l->file + section->sh_offset);
    for (const Elf64_Rela *r = relocations; r < relocations + section->sh_size / sizeof *r; r++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(r->r_info)];
        if (ELF64_R_TYPE(r->r_info) != R_X86_64_PC32 || symbol->st_shndx == SHN_UNDEF)
            return bc_sprintf(l->arena, "cannot link to '%s'",
                              l->file + l->sections[symbol_table->sh_link].sh_offset + symbol->st_name);
        uint64_t at = l->starts[section->sh_info] + r->r_offset;
        uint32_t distance =
            (uint32_t)(l->starts[symbol->st_shndx] + symbol->st_value + (uint64_t)r->r_addend - at);
        memcpy(l->image->at + at, &distance, sizeof distance);
    }
    return NULL;
}

static const char *link_image(bc_arena *arena, const char *file, bc_buffer *image) {
    enum { ALIGNMENT = 64 };
    const Elf64_Ehdr *head = (const void *)file;
    linker l = {arena, file, (const void *)(file + head->e_shoff), BC_NEW(arena, uint32_t, head->e_shnum),
                image};
    for (unsigned s = 0; s < head->e_shnum; s++) {
        const Elf64_Shdr *section = &l.sections[s];
        if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC)) continue;
        while (image->count % ALIGNMENT) bc_append(arena, image, "", 1);
        l.starts[s] = image->count;
        if (section->sh_flags & SHF_EXECINSTR) ((cpu_reply *)image->at)->entry = image->count;
        bc_append(arena, image, file + section->sh_offset, section->sh_size);
    }
    const char *failure = NULL;
    for (unsigned s = 0; s < head->e_shnum && !failure; s++)
        if (l.sections[s].sh_type == SHT_RELA && l.starts[l.sections[s].sh_info])
            failure = relocate(&l, &l.sections[s]);
    return failure;
}

const char *gen_object(generator *g, bc_buffer *reply) {
    LLVMMemoryBufferRef object = NULL;
    const char *failure = compile(g, &object);
    if (failure) return failure;
    const char *bytes = LLVMGetBufferStart(object);
    size_t size = LLVMGetBufferSize(object);
    if (g->request->product == CPU_MACHINE_CODE)
        return link_image(g->arena, bc_duplicate(g->arena, bytes, size, 1), reply);
    bc_append(g->arena, reply, bytes, size);
    return NULL;
}
