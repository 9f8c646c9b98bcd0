/* Fills in templates. */
#include "exec_cuda/ptx/writer.h"

#include <string.h>

const char *ptx_type_name(kvm_scalar type) {
    static const char *const names[BC_SCALAR_LIMIT] = {
        [KVM_BOOL] = "pred", [KVM_I32] = "s32", [KVM_U32] = "u32", [KVM_I64] = "s64", [KVM_U64] = "u64",
        [KVM_F32] = "f32",   [KVM_F64] = "f64", [KVM_I8] = "s8",   [KVM_U8] = "u8",   [KVM_I16] = "s16",
        [KVM_U16] = "u16",   [KVM_F16] = "b16", [KVM_BF16] = "b16"};
    return names[type];
}

static const char *meaning(const ptx_writer *w, char letter) {
    const bc_inst *inst = w->inst;
    switch (letter) {
    case 'd': return w->values[inst->dst[0]].text;
    case 'v': return w->values[inst->src[inst->src_count - 1]].text;
    case 't': return ptx_type_name(w->type);
    case 'b': return w->type == KVM_BOOL ? "pred" : bc_is_64(w->type) ? "b64" : "b32";
    case 's': return bc_is_64(w->type) ? "s64" : "s32";
    case 'T': return ptx_type_name(bc_scalar_of(w->code, inst->dst[0]));
    case 'r': return w->kernel->function->fast ? "" : ".rn";
    case 'm': return w->space;
    case 'a': return w->address;
    case 'x': return w->extra;
    default: break;
    }
    unsigned k = (unsigned)(letter - '0');
    return k < PTX_OPERANDS && w->replaced[k] ? w->replaced[k] : w->values[inst->src[k]].text;
}

static void append(ptx_writer *w, const char *text) {
    bc_append(w->arena, &w->text, text, strlen(text));
}

void ptx_write(ptx_writer *w, const char *pattern) {
    append(w, "\t");
    for (;;) {
        size_t length = strcspn(pattern, "$;");
        bc_append(w->arena, &w->text, pattern, length);
        pattern += length;
        if (!*pattern) break;
        append(w, *pattern == ';' ? ";\n\t" : meaning(w, pattern[1]));
        pattern += 2;
    }
    append(w, ";\n");
}
