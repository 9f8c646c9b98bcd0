/* Atomics on elements that only one thread touches.
 *
 *     atomic.add y[gid.x], v     becomes     old = load y[gid.x]
 *                                            new = add old, v
 *                                            store y[gid.x], new */
#include "bytecode/eval.h"
#include "bytecode/transform/atomics.h"
#include "bytecode/transform/transform.h"

/* A load into `value`, or a store of it, at the atomic's element. */
static void emit_access(bc_builder *b, bc_op op, const bc_inst *atomic, bc_ref value) {
    unsigned place = 1u + bc_type_of(b->code, atomic->src[0]).rank;
    bc_inst *access = bc_add_inst(b->code, op, op == BC_LOAD, place + (op == BC_STORE), b->loc);
    access->aux = atomic->aux;
    memcpy(access->src, atomic->src, place * sizeof *access->src);
    *(op == BC_LOAD ? access->dst : access->src + place) = value;
}

static bc_ref updated(bc_builder *b, const bc_inst *atomic, bc_ref old) {
    bc_ref operand = atomic->src[atomic->src_count - 1];
    if (atomic->op == BC_ATOMIC_CAS)
        return bc_op3(b, BC_SELECT, bc_op2(b, BC_EQ, old, atomic->src[atomic->src_count - 2]), operand, old);
    if (bc_atomic_operation(atomic->op) == BC_NOP) return operand;
    bc_ref result = bc_add_register(b->code, bc_type_of(b->code, old), NULL);
    bc_emit(b, bc_atomic_operation(atomic->op), result, old, operand, BC_NONE);
    return result;
}

static bool rewrite(bc_builder *b, const bc_inst *access, bc_ref companion, void *context) {
    (void)companion, (void)context;
    if (!bc_op_is(access->op, BC_IS_ATOMIC)) return false;
    kvm_type array = bc_type_of(b->code, access->src[0]);
    bc_ref old =
        bc_add_register(b->code, bc_vector_type(array.scalar, access->aux ? 1 : array.components), NULL);
    emit_access(b, BC_LOAD, access, old);
    if (access->op != BC_ATOMIC_LOAD) emit_access(b, BC_STORE, access, updated(b, access, old));
    if (access->dst_count) bc_assign(b, access->dst[0], old);
    return true;
}

bc_module *bc_make_updates_plain(bc_arena *arena, const bc_module *source, uint32_t kernel, uint64_t arrays,
                                 kvm_error *error) {
    bc_transform t = bc_begin_transform(arena, source, kernel);
    bc_copy_function(&t, kernel, arrays, &(bc_rewriter){.access = KVM_INOUT, .rewrite = rewrite});
    return bc_end_transform(&t, "to make its atomics plain", error);
}
