/* Loads, stores and atomics. */
#include "exec_cuda/ptx/writer.h"

#include <stdio.h>

enum { WIDEST_ACCESS = 16, LAST_FOLDED_INDEX = 1 << 16, MAX_ADDRESS_TEXT = 32 };

static bool is_half(kvm_scalar type) {
    return type == KVM_F16 || type == KVM_BF16;
}

/* How many components one instruction can move. Halves count too, since the passes may retype them as u16. */
static unsigned vector_width(kvm_type type) {
    if (type.components % 2) return 1;
    return type.components % 4 || 4 * bc_scalar_size(type.scalar) > WIDEST_ACCESS ? 2 : 4;
}

static const ptx_value *array_of(const ptx_writer *w) {
    return &w->values[w->inst->src[0]];
}

/* Leaves the element's address in this instruction's own register. */
static void write_element_address(ptx_writer *w, uint32_t at, unsigned element_size) {
    const char *base = array_of(w)->text, *index = w->values[w->inst->src[1]].text;
    bool is_wide = bc_is_64(bc_scalar_of(w->code, w->inst->src[1])),
         is_shared = array_of(w)->space == PTX_SHARED;
    bc_address from = w->addresses[at];
    PTX_PRINT(w, "\t.reg .b%d %%a%u;\n", is_shared ? 32 : 64, at);
    if (is_shared) {
        if (is_wide) ptx_write(w, "cvt.u32.u64 %t, $1");
        PTX_PRINT(w, "\tmad.lo.u32 %%a%u, %s, %u, %s;\n", at, is_wide ? "%t" : index, element_size, base);
    } else if (from.step != BC_NONE) {
        PTX_PRINT(w, "\tmul.lo.s32 %%t, %s, %d;\n", w->values[from.step].text, from.factor);
        PTX_PRINT(w, "\tmul.wide.s32 %%w, %%t, %u;\n\tadd.u64 %%a%u, %%a%u, %%w;\n", element_size, at,
                  from.anchor);
    } else {
        PTX_PRINT(w, "\tmul.%s %%w, %s, %u;\n", is_wide ? "lo.u64" : "wide.u32", index, element_size);
        PTX_PRINT(w, "\tadd.u64 %%a%u, %s, %%w;\n", at, base);
    }
}

static void write_address(ptx_writer *w, kvm_type type, char text[MAX_ADDRESS_TEXT]) {
    const bc_value *index = &w->code->values.at[w->inst->src[1]];
    uint32_t at = (uint32_t)(w->inst - w->code->insts.at);
    int size = (int)bc_element_size(type),
        offset = (int)(bc_access_component(w->inst) * bc_scalar_size(type.scalar));
    bc_address from = w->addresses[at];
    if (index->kind == BC_CONSTANT && index->bits <= LAST_FOLDED_INDEX) {
        (void)snprintf(text, MAX_ADDRESS_TEXT, "[%s+%d]", array_of(w)->text,
                       (int)index->bits * size + offset);
    } else if (from.anchor != BC_NONE && from.step == BC_NONE) {
        (void)snprintf(text, MAX_ADDRESS_TEXT, "[%%a%u+%d]", from.anchor, from.factor * size + offset);
    } else {
        write_element_address(w, at, (unsigned)size);
        (void)snprintf(text, MAX_ADDRESS_TEXT, "[%%a%u+%d]", at, offset);
    }
}

/* Whether this instruction and the next `width - 1` move neighbouring components of one element. */
static bool starts_vector(const ptx_writer *w, unsigned width) {
    const bc_inst *first = w->inst, *end = w->code->insts.at + w->code->insts.count;
    if (bc_access_component(first) % width || (size_t)(end - first) < width) return false;
    for (unsigned k = 1; k < width; k++) {
        const bc_inst *next = first + k;
        if (next->op != first->op || next->src[0] != first->src[0] || next->src[1] != first->src[1] ||
            bc_access_component(next) != bc_access_component(first) + k)
            return false;
        for (const bc_inst *earlier = first; first->op == BC_LOAD && earlier < next; earlier++)
            if (earlier->dst[0] == next->dst[0] || earlier->dst[0] == first->src[1]) return false;
    }
    return true;
}

static unsigned count_merged(const ptx_writer *w, kvm_type type) {
    unsigned width = array_of(w)->is_aligned && !is_half(type.scalar) ? vector_width(type) : 1;
    while (width > 1 && !starts_vector(w, width)) width /= 2;
    return width;
}

static void write_vector(ptx_writer *w, unsigned width) {
    bool loads = w->inst->op == BC_LOAD;
    bc_buffer list = {0};
    for (const bc_inst *inst = w->inst; inst < w->inst + width; inst++)
        bc_appendf(w->arena, &list, "%s%s", inst == w->inst ? "{" : ", ",
                   w->values[loads ? inst->dst[0] : inst->src[2]].text);
    w->extra = list.at;
    if (loads)
        ptx_write(w, width == 2 ? "ld.$m.v2.$t $x}, $a" : "ld.$m.v4.$t $x}, $a");
    else
        ptx_write(w, width == 2 ? "st.$m.v2.$t $a, $x}" : "st.$m.v4.$t $a, $x}");
}

static const char *load_pattern(kvm_scalar type) {
    if (type == KVM_F16) return "ld.$m.b16 %h, $a; cvt.f32.f16 $d, %h";
    return type == KVM_BF16 ? "ld.$m.u16 %t, $a; shl.b32 $d, %t, 16" : "ld.$m.$t $d, $a";
}

static const char *store_pattern(kvm_scalar type) {
    if (type == KVM_F16) return "cvt.rn.f16.f32 %h, $2; st.$m.b16 $a, %h";
    return type == KVM_BF16 ? "cvt.rn.bf16.f32 %h, $2; st.$m.b16 $a, %h" : "st.$m.$t $a, $2";
}

static void write_atomic_load_or_store(ptx_writer *w) {
    ptx_space space = array_of(w)->space;
    bool loads = w->inst->op == BC_ATOMIC_LOAD;
    if (ptx_has(w, PTX_VOLTA)) {
        w->extra = space == PTX_SHARED ? "cta" : space == PTX_HOST ? "sys" : "gpu";
        ptx_write(w, loads ? "ld.relaxed.$x.$m.$t $d, $a" : "st.relaxed.$x.$m.$t $a, $2");
    } else if (loads) {
        ptx_write(w, "ld.volatile.$m.$t $d, $a");
    } else {
        /* Before Volta, a store to shared memory is not ordered with the atomics on it. */
        w->extra = bc_is_64(w->type) ? "%w" : "%t";
        ptx_write(w, "atom.$m.exch.$b $x, $a, $2");
    }
}

/* In global memory, the hardware's f32 addition flushes subnormals. That changes no sum with an addend of
 * 2^-100 or more. A smaller one takes a compare-and-swap loop, which also ends once the sum would change
 * nothing. Its first guess is -0, the only value that adding a zero can change, so a zero takes one trip. */
static void write_exact_float_add(ptx_writer *w) {
    w->extra = bc_sprintf(w->arena, "%td", w->inst - w->code->insts.at);
    PTX_PRINT(w, "\t{\n");
    ptx_write(w, ".reg .b32 %guess, %seen, %sum; .reg .pred %same");
    ptx_write(w, "abs.f32 %sum, $2; setp.lt.f32 %q, %sum, 0f0D800000; @%q bra small$x");
    ptx_write(w, w->inst->dst_count ? "atom.global.add.f32 %seen, $a, $2" : "red.global.add.f32 $a, $2");
    PTX_PRINT(w, "\tbra added%s;\nsmall%s:\n", w->extra, w->extra);
    ptx_write(w, "mov.b32 %seen, 0x80000000; mov.f32 %sum, $2");
    PTX_PRINT(w, "retry%s:\n", w->extra);
    ptx_write(w, "mov.b32 %guess, %seen; atom.global.cas.b32 %seen, $a, %guess, %sum");
    ptx_write(w, "setp.eq.b32 %q, %seen, %guess; add.rn.f32 %sum, %seen, $2");
    ptx_write(w, "setp.eq.b32 %same, %sum, %seen; or.pred %q, %q, %same; @!%q bra retry$x");
    PTX_PRINT(w, "added%s:\n", w->extra);
    if (w->inst->dst_count) ptx_write(w, "mov.b32 $d, %seen");
    PTX_PRINT(w, "\t}\n");
}

static bool would_flush(const ptx_writer *w) {
    return w->inst->op == BC_ATOMIC_ADD && w->type == KVM_F32 && array_of(w)->space != PTX_SHARED &&
           !w->kernel->function->fast;
}

static void write_atomic(ptx_writer *w) {
    bc_op op = w->inst->op;
    if (op == BC_ATOMIC_LOAD || op == BC_ATOMIC_STORE) {
        write_atomic_load_or_store(w);
        return;
    }
    if (would_flush(w)) {
        write_exact_float_add(w);
        return;
    }
    bool is_arithmetic = op == BC_ATOMIC_ADD || op == BC_ATOMIC_MIN || op == BC_ATOMIC_MAX;
    const char *name = op == BC_ATOMIC_XCHG ? "exch" : bc_ops[op].mnemonic + sizeof "atomic";
    const char *old = w->inst->dst_count ? "$d" : bc_is_64(w->type) ? "%w" : "%t";
    const char *type = !is_arithmetic ? "$b" : op == BC_ATOMIC_ADD && w->type == KVM_I64 ? "u64" : "$t";
    char pattern[64];
    if (w->inst->dst_count || op == BC_ATOMIC_XCHG || op == BC_ATOMIC_CAS)
        (void)snprintf(pattern, sizeof pattern, "atom.$m.%s.%s %s, $a, $2%s", name, type, old,
                       op == BC_ATOMIC_CAS ? ", $3" : "");
    else
        (void)snprintf(pattern, sizeof pattern, "red.$m.%s.%s $a, $2", name, type);
    ptx_write(w, pattern);
}

unsigned ptx_write_access(ptx_writer *w) {
    static const char *const spaces[] = {[PTX_GLOBAL] = "global",
                                         [PTX_READ_ONLY] = "global.nc",
                                         [PTX_HOST] = "global",
                                         [PTX_SHARED] = "shared",
                                         [PTX_LOCAL] = "local"};
    bc_op op = w->inst->op;
    kvm_type type = bc_type_of(w->code, w->inst->src[0]);
    ptx_space space = array_of(w)->space;
    char address[MAX_ADDRESS_TEXT];
    write_address(w, type, address);
    w->type = type.scalar;
    w->address = address;
    w->space = spaces[space == PTX_READ_ONLY && op != BC_LOAD ? PTX_GLOBAL : space];
    unsigned width = bc_op_is(op, BC_IS_ATOMIC) ? 1 : count_merged(w, type);
    if (bc_op_is(op, BC_IS_ATOMIC))
        write_atomic(w);
    else if (width > 1)
        write_vector(w, width);
    else
        ptx_write(w, op == BC_LOAD ? load_pattern(type.scalar) : store_pattern(type.scalar));
    w->address = NULL;
    return width;
}
