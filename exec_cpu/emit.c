/* `kvm emit --target cpu`: the lowered code that both tiers run, or what LLVM makes of it. */
#include "exec_cpu/emit.h"

#include "bytecode/listing.h"
#include "bytecode/support/error.h"
#include "bytecode/support/words.h"
#include "exec_cpu/isa.h"
#include "exec_cpu/native/native.h"

#include <stdlib.h>
#include <uv.h>

typedef struct emission {
    bc_arena *arena;
    const kvm_kernel_source *source;
    const char *words;
    const cpu_isa *isa;
    kvm_error *error;

    cpu_variant variant;
    bool is_native;
    cpu_product product;
    cpu_compilation compilation;
    const char *text;
    size_t size;
} emission;

static void choose(emission *e, bc_word word) {
    if (bc_word_is(word, "plan") || bc_word_is(word, "llvm") || bc_word_is(word, "asm")) {
        e->is_native = true;
        e->product = *word.at == 'p' ? CPU_PLAN : *word.at == 'l' ? CPU_LLVM_IR : CPU_ASSEMBLY;
    } else if (bc_word_is(word, "unchecked")) {
        e->variant.checks = BC_UNCHECKED;
    } else if (bc_word_is(word, "wide")) {
        e->variant.checks = BC_WIDE;
    } else if (bc_word_is(word, "rows")) {
        e->variant.rows = CPU_LONGEST_ROWS;
    } else {
        bc_fail(e->error, KVM_ERROR_ARGUMENT, "target 'cpu' has no variant '%.*s'", word.length, word.at);
        bc_hint(e->error, "choose from: plan, llvm, asm, unchecked, wide, rows");
        bc_throw(e->arena, KVM_ERROR_ARGUMENT);
    }
}

static _Noreturn void refuse(const emission *e, const char *why) {
    bc_throw(e->arena, bc_fail(e->error, KVM_ERROR_UNSUPPORTED, "cannot compile '%s' to native code: %s",
                               e->source->name, why));
}

static void compile_natively(emission *e, const cpu_program *program) {
    enum { WAIT_MS = 1000 };
    cpu_toolchain *toolchain = BC_NEW(e->arena, cpu_toolchain, 1);
    const char *why = cpu_find_toolchain(e->isa, toolchain);
    if (why) refuse(e, why);
    const cpu_native_program *native = cpu_plan_native(program);
    if (!native) refuse(e, "it is too large, and is always interpreted");
    bc_buffer request = {0};
    cpu_write_request(e->arena, native, toolchain->target, e->product, &request);
    int failure = cpu_start_compilation(&e->compilation, toolchain, request.at, request.count);
    if (failure) refuse(e, uv_strerror(-failure));
    while (!cpu_advance_compilation(&e->compilation, e->arena, WAIT_MS)) continue;
    const char *bytes = e->compilation.reply.at;
    why = cpu_reply_failure(bytes, e->compilation.reply.count);
    if (why) refuse(e, why);
    e->text = bytes + sizeof(cpu_reply);
    e->size = e->compilation.reply.count - sizeof(cpu_reply);
}

static void translate(void *context) {
    emission *e = context;
    for (bc_word word; (word = bc_next_word(&e->words)).length;) choose(e, word);
    const cpu_program *program = cpu_compile(e->arena, e->source, e->variant, e->isa, e->error);
    if (e->is_native) {
        compile_natively(e, program);
        return;
    }
    bc_buffer listing = {0};
    bc_list_code(e->arena, &program->kernel->code, &listing);
    e->text = listing.at;
    e->size = listing.count;
}

kvm_status cpu_emit(const kvm_services *services, const kvm_kernel_source *source, const char *words,
                    kvm_writer writer, void *user, kvm_error *error) {
    emission e = {.source = source, .words = words, .error = error, .variant = {.checks = BC_CHECKED}};
    kvm_status status = cpu_choose_isa(getenv("KVM_CPU_ISA"), &e.isa, error);
    if (status) return status;
    e.arena = bc_arena_new(&services->allocator);
    status = e.arena ? bc_try(e.arena, translate, &e) : KVM_ERROR_MEMORY;
    if (status == KVM_ERROR_MEMORY) bc_out_of_memory(error);
    if (!status && !writer(user, e.text, e.size)) status = KVM_ERROR_FILE;
    cpu_end_compilation(&e.compilation);
    bc_arena_free(e.arena);
    return status;
}
