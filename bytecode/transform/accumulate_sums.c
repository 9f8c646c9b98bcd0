/* Sends a kernel's terms to the accumulator of accumulator.kasm. Each sum gets its scratch as a companion.
 *
 *     atomic.add y[i, j], v     becomes     unused = load y[i, j]        ; traps as the atomic would
 *                                           cell = i * (len y, 1) + j
 *                                           has_room = call add_term(y_companion, cell, bits of v)
 *                                           assert has_room */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/transform/accumulator.h"
#include "bytecode/transform/atomics.h"
#include "bytecode/transform/transform.h"

static bc_ref first_cell(bc_builder *b, const bc_inst *atomic) {
    bc_ref array = atomic->src[0], cell = bc_to(b, KVM_U32, atomic->src[1]);
    kvm_type type = bc_type_of(b->code, array);
    for (unsigned d = 1; d < type.rank; d++) {
        bc_ref length = bc_temporary(b, KVM_U32), index = bc_to(b, KVM_U32, atomic->src[1 + d]);
        bc_emit(b, BC_LEN, length, array, BC_NONE, BC_NONE)->aux = d;
        cell = bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, cell, length), index);
    }
    return bc_op_int(b, BC_ADD, bc_op_int(b, BC_MUL, cell, type.components), bc_access_component(atomic));
}

static void add_term(bc_builder *b, uint32_t func, bc_ref scratch, bc_ref cell, bc_ref term) {
    bc_ref bits = bc_to(b, KVM_U64, bc_bits(b, bc_unsigned(bc_scalar_of(b->code, term)), term));
    bc_ref has_room = bc_temporary(b, KVM_BOOL);
    bc_emit(b, BC_CALL, has_room, scratch, cell, bits)->aux = func;
    bc_emit(b, BC_ASSERT, BC_NONE, has_room, BC_NONE, BC_NONE)->text = BC_SCRATCH_IS_FULL;
}

/* A loop over the components keeps one copy of the accumulator's code, which drivers are slow to compile. */
static void add_components(bc_builder *b, uint32_t func, bc_ref scratch, bc_ref cell, bc_ref value,
                           unsigned count) {
    bc_ref k = bc_temporary(b, KVM_U32), term = bc_component(b->code, value, 0);
    bc_emit(b, BC_FOR, k, bc_int(b, KVM_U32, 0), bc_int(b, KVM_U32, count), bc_int(b, KVM_U32, 1));
    for (unsigned c = 1; c < count; c++)
        term = bc_op3(b, BC_SELECT, bc_op_int(b, BC_EQ, k, c), bc_component(b->code, value, c), term);
    add_term(b, func, scratch, bc_op2(b, BC_ADD, cell, k), term);
    bc_end(b);
}

static bool rewrite(bc_builder *b, const bc_inst *atomic, bc_ref scratch, void *context) {
    const uint32_t *add_funcs = context;
    kvm_type array = bc_type_of(b->code, atomic->src[0]);
    bc_ref unused = bc_temporary(b, array.scalar), value = atomic->src[atomic->src_count - 1];
    bc_inst load = {.op = BC_LOAD,
                    .dst_count = 1,
                    .src_count = atomic->src_count - 1,
                    .aux = array.components > 1,
                    .dst = &unused,
                    .src = atomic->src};
    bc_emit_copy(b, &load);

    uint32_t func = add_funcs[array.scalar == KVM_F64];
    bc_ref cell = first_cell(b, atomic);
    if (atomic->aux || array.components == 1)
        add_term(b, func, scratch, cell, value);
    else
        add_components(b, func, scratch, cell, value, array.components);
    if (atomic->dst_count) bc_assign(b, atomic->dst[0], bc_constant(b->code, array.scalar, 0));
    return true;
}

static bool has_sum_of(const bc_function *kernel, kvm_scalar type) {
    for (uint32_t p = 0; p < kernel->params.count; p++)
        if (bc_is_sum(kernel, p) && kernel->params.at[p].type.scalar == type) return true;
    return false;
}

static const bc_module *assemble_for(bc_arena *arena, bc_assembler *assemble, kvm_scalar type) {
    const char *defines[] = {bc_sprintf(arena, "WORDS=%u", bc_accumulator_words(type)), "WIDTH=64",
                             "FRACTION=52", "TOP_EXPONENT=2047"};
    return assemble(arena, bc_accumulator_text, defines, type == KVM_F64 ? BC_COUNT(defines) : 1);
}

bc_accumulation bc_accumulate_sums(bc_arena *arena, const bc_module *source, uint32_t kernel,
                                   bc_assembler *assemble, kvm_error *error) {
    bc_accumulation made = {.source = &source->functions.at[kernel]};
    bc_transform t = bc_begin_transform(arena, source, kernel);
    uint32_t add_funcs[2] = {0};
    for (unsigned is_f64 = 0; is_f64 < 2; is_f64++) {
        kvm_scalar type = is_f64 ? KVM_F64 : KVM_F32;
        if (!has_sum_of(made.source, type)) continue;
        const bc_module *library = assemble_for(arena, assemble, type);
        add_funcs[is_f64] = bc_link_function(&t, library, "add_term");
        made.finish[is_f64] = bc_link_function(&t, library, "finish_sums");
    }
    bc_rewriter rewriter = {.access = KVM_IN,
                            .companion = {.scalar = KVM_U32, .components = 1, .rank = 2, .access = KVM_INOUT},
                            .rewrite = rewrite,
                            .context = add_funcs};
    made.kernel = bc_copy_function(&t, kernel, made.source->array_uses->sums, &rewriter);
    made.module = bc_end_transform(&t, "to make its sums exact on this device", error);
    return made;
}
