/* Loads, stores and the accesses that atomics are made of, for each kind of storage. */
#include "assembler/spirv/importer.h"
#include "bytecode/eval.h"
#include "bytecode/marks.h"

typedef struct element {
    bc_ref array;
    uint32_t rank, part;
    const bc_ref *indices;
    bool is_robust;
    const char *mark; /* NULL unless only the bits of `mask` are meant */
    bc_ref mask;
} element;

static bool gives_value(bc_op op) {
    return op != BC_STORE && op != BC_ATOMIC_STORE;
}

static bc_ref emit_instruction(spv_importer *im, bc_op op, element e, bc_ref expected, bc_ref value,
                               bool wants_old) {
    kvm_type array = bc_type_of(im->b.code, e.array);
    if (op == BC_ATOMIC_LOAD && array.access == KVM_IN) op = BC_LOAD;
    bc_ref result = wants_old ? bc_temporary(&im->b, bc_widened(array.scalar)) : BC_NONE;
    if (e.mark)
        bc_emit(&im->b, BC_ASSERT, BC_NONE, bc_int(&im->b, KVM_BOOL, true), e.mask, BC_NONE)->text = e.mark;
    bc_inst *inst = bc_add_inst(im->b.code, op, wants_old, 1 + e.rank + bc_access_value_count(op), im->b.loc);
    inst->aux = e.part;
    if (wants_old) inst->dst[0] = result;
    inst->src[0] = e.array;
    memcpy(inst->src + 1, e.indices, e.rank * sizeof *e.indices);
    if (op == BC_ATOMIC_CAS) inst->src[1 + e.rank] = expected;
    if (value != BC_NONE) inst->src[inst->src_count - 1] = value;
    return result;
}

static bc_ref is_in_bounds(spv_importer *im, element e) {
    bc_ref inside = BC_NONE;
    for (uint32_t d = 0; d < e.rank; d++) {
        kvm_scalar type = bc_unsigned(bc_scalar_of(im->b.code, e.indices[d]));
        bc_ref length = spv_to(im, type, spv_length(im, e.array, d));
        inside = spv_both(im, inside, spv_op2(im, BC_LT, spv_to(im, type, e.indices[d]), length));
    }
    return inside;
}

static bc_ref emit_access(spv_importer *im, bc_op op, element e, bc_ref expected, bc_ref value,
                          bool wants_old) {
    if (!e.is_robust) return emit_instruction(im, op, e, expected, value, wants_old);
    bc_ref zero = bc_constant(im->b.code, bc_widened(bc_scalar_of(im->b.code, e.array)), 0);
    bc_ref result = wants_old ? bc_variable(&im->b, zero) : BC_NONE;
    bc_if(&im->b, is_in_bounds(im, e));
    bc_ref old = emit_instruction(im, op, e, expected, value, wants_old);
    if (wants_old) bc_assign(&im->b, result, old);
    bc_end(&im->b);
    return result;
}

/* What an atomic leaves in place of `old`. */
static bc_ref updated(spv_importer *im, bc_op op, bc_ref old, bc_ref expected, bc_ref value) {
    static const bc_op combining[] = {
        [BC_ATOMIC_ADD] = BC_ADD, [BC_ATOMIC_MIN] = BC_MIN, [BC_ATOMIC_MAX] = BC_MAX,
        [BC_ATOMIC_AND] = BC_AND, [BC_ATOMIC_OR] = BC_OR,   [BC_ATOMIC_XOR] = BC_XOR};
    if (op == BC_ATOMIC_CAS) return spv_op3(im, BC_SELECT, spv_op2(im, BC_EQ, old, expected), value, old);
    return op == BC_ATOMIC_XCHG || op == BC_ATOMIC_STORE ? value : spv_op2(im, combining[op], old, value);
}

/* For an atomic whose meaning depends on another type than the array's. It works on the bits: on all of an
 * element's, or else on the 32 that start at `shift`. Gives the old element. */
static bc_ref retry(spv_importer *im, bc_op op, element e, bc_ref shift, bc_ref expected, bc_ref value) {
    kvm_scalar stored = bc_scalar_of(im->b.code, e.array), type = bc_scalar_of(im->b.code, value);
    bc_ref old = bc_variable(&im->b, emit_access(im, BC_ATOMIC_LOAD, e, BC_NONE, BC_NONE, true));
    bc_loop(&im->b);
    bc_ref bits = shift == BC_NONE ? old : spv_to(im, KVM_U32, spv_op2(im, BC_SHR, old, shift));
    bc_ref wanted = spv_bits(im, bc_scalar_of(im->b.code, bits),
                             updated(im, op, spv_bits(im, type, bits), expected, value));
    if (shift != BC_NONE) {
        bc_ref change = spv_to(im, stored, spv_op2(im, BC_XOR, bits, wanted));
        wanted = spv_op2(im, BC_XOR, old, spv_op2(im, BC_SHL, change, shift));
    }
    bc_ref seen = emit_access(im, BC_ATOMIC_CAS, e, old, wanted, true);
    bc_break(&im->b, spv_op2(im, BC_EQ, seen, old));
    bc_assign(&im->b, old, seen);
    bc_end(&im->b);
    return old;
}

static bc_ref reinterpret(spv_importer *im, kvm_scalar type, bc_ref x) {
    if (x == BC_NONE) return x;
    bool has_float = bc_is_float(type) || bc_is_float(bc_scalar_of(im->b.code, x));
    return has_float ? spv_bits(im, type, x) : spv_to(im, type, x);
}

static bc_ref access_element(spv_importer *im, const spv_pointer *p, bc_op op, element e, bc_ref expected,
                             bc_ref value) {
    kvm_scalar stored = bc_widened(bc_scalar_of(im->b.code, e.array));
    kvm_scalar type = value == BC_NONE ? stored : bc_scalar_of(im->b.code, value);
    bool computes = op == BC_ATOMIC_MIN || op == BC_ATOMIC_MAX || (op == BC_ATOMIC_ADD && bc_is_float(type));
    if (p->storage->is_volatile && p->type->width >= 32 && !bc_op_is(op, BC_IS_ATOMIC))
        op = op == BC_LOAD ? BC_ATOMIC_LOAD : BC_ATOMIC_STORE;
    bc_ref old;
    if (computes && type != stored) {
        old = retry(im, op, e, BC_NONE, BC_NONE, value);
    } else {
        expected = reinterpret(im, stored, expected);
        old = emit_access(im, op, e, expected, reinterpret(im, stored, value), gives_value(op));
    }
    return reinterpret(im, spv_register_type(p->type), old);
}

static bc_ref access_typed(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref expected, bc_ref value) {
    element e = {*p->storage->refs, p->rank, .indices = p->indices, .is_robust = p->is_robust};
    if (bc_type_of(im->b.code, e.array).components > 1) e.part = (uint32_t)p->offset + 1;
    if (p->component == BC_NONE) return access_element(im, p, op, e, expected, value);
    bc_ref result = bc_variable(&im->b, bc_constant(im->b.code, spv_register_type(p->type), 0));
    for (e.part = 1; e.part <= p->components; e.part++) {
        bc_if(&im->b, spv_op_int(im, BC_EQ, p->component, e.part - 1));
        bc_ref old = access_element(im, p, op, e, expected, value);
        if (old != BC_NONE) bc_assign(&im->b, result, old);
        bc_end(&im->b);
    }
    return result;
}

/* Other threads may be writing the rest of the word. */
static bc_ref access_narrow(spv_importer *im, const spv_pointer *p, bc_op op, element e, bc_ref byte,
                            bc_ref expected, bc_ref value) {
    kvm_scalar stored = bc_scalar_of(im->b.code, e.array);
    bc_ref shift = spv_op_int(im, BC_SHL, spv_op_int(im, BC_AND, byte, bc_scalar_size(stored) - 1), 3), word;
    if (op != BC_LOAD || p->storage->has_views || spv_usage_of(im, p->storage->variable)->is_written) {
        e.mark = bc_op_is(op, BC_IS_ATOMIC) || p->storage->is_volatile ? BC_ATOMIC_PART : BC_PLAIN_PART;
        e.mask = spv_op2(im, BC_SHL, bc_int(&im->b, stored, (1LL << p->type->width) - 1), shift);
        if (op == BC_LOAD) op = BC_ATOMIC_LOAD;
    }
    if (op == BC_STORE) {
        emit_access(im, BC_ATOMIC_AND, e, BC_NONE, spv_op1(im, BC_NOT, e.mask), false);
        bc_ref bits = spv_to(im, stored, spv_encode(im, p->type, value));
        return emit_access(im, BC_ATOMIC_OR, e, BC_NONE, spv_op2(im, BC_SHL, bits, shift), false);
    }
    if (value == BC_NONE)
        word = emit_access(im, op, e, BC_NONE, BC_NONE, true);
    else
        word = retry(im, op, e, shift, expected, value);
    return spv_decode(im, p->type, spv_op2(im, BC_SHR, word, shift));
}

static bc_ref access_wide(spv_importer *im, const spv_pointer *p, element low, bc_ref value) {
    bc_ref next = spv_op_int(im, BC_ADD, *low.indices, 1);
    element high = low;
    high.indices = &next;
    if (value == BC_NONE) {
        bc_ref bits = spv_to(im, KVM_U64, emit_access(im, BC_LOAD, low, BC_NONE, BC_NONE, true));
        bc_ref upper = spv_to(im, KVM_U64, emit_access(im, BC_LOAD, high, BC_NONE, BC_NONE, true));
        return spv_decode(im, p->type, spv_op2(im, BC_OR, bits, spv_op_int(im, BC_SHL, upper, 32)));
    }
    bc_ref bits = spv_encode(im, p->type, value);
    emit_access(im, BC_STORE, low, BC_NONE, spv_to(im, KVM_U32, bits), false);
    return emit_access(im, BC_STORE, high, BC_NONE, spv_to(im, KVM_U32, spv_op_int(im, BC_SHR, bits, 32)),
                       false);
}

static bc_ref access_words(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref expected, bc_ref value) {
    uint32_t size = spv_word_size(im, p->storage);
    bc_ref byte = spv_u32(im, p->offset % size),
           word = spv_u32(im, p->offset / size > UINT32_MAX ? UINT32_MAX : p->offset / size);
    if (p->words != BC_NONE) word = p->offset < size ? p->words : spv_op2(im, BC_ADD, p->words, word);
    if (p->bytes != BC_NONE) {
        byte = spv_op2(im, BC_ADD, p->bytes, byte);
        word = spv_op2(im, BC_ADD, word, spv_op_int(im, BC_SHR, byte, __builtin_ctz(size)));
    }
    element e = {*p->storage->refs, 1, .indices = &word, .is_robust = p->is_robust};
    if (p->type->width == 8 * size) return access_element(im, p, op, e, expected, value);
    if (p->type->width < 8 * size) return access_narrow(im, p, op, e, byte, expected, value);
    if (bc_op_is(op, BC_IS_ATOMIC))
        spv_refuse(im, "64-bit atomics are supported only in shared memory, and in a buffer that holds one "
                       "run-time array of scalars or vectors");
    return access_wide(im, p, e, value);
}

static bc_ref access_registers(spv_importer *im, const spv_pointer *p, bc_ref value) {
    const spv_storage *storage = p->storage;
    if (storage->kind == SPV_BUILTIN) {
        SPV_NEED(im, value == BC_NONE, "a built-in is written");
        return spv_choose(im, spv_read_builtin(im, storage->variable).parts + p->offset, p->components,
                          p->component);
    }
    const bc_ref *refs = storage->refs + p->offset;
    if (value == BC_NONE) return bc_variable(&im->b, spv_choose(im, refs, p->components, p->component));
    if (p->component == BC_NONE) bc_assign(&im->b, *refs, value);
    for (uint32_t k = 0; k < p->components; k++)
        bc_emit(&im->b, BC_SELECT, refs[k], spv_op_int(im, BC_EQ, p->component, k), value, refs[k]);
    return BC_NONE;
}

static bc_ref access_leaf(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref expected, bc_ref value) {
    bc_ref zero = spv_u32(im, 0);
    element e = {p->storage->refs[p->offset], p->rank ? p->rank : 1, .indices = p->rank ? p->indices : &zero};
    return access_element(im, p, op, e, expected, value);
}

static bc_ref access_storage(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref expected,
                             bc_ref value) {
    spv_usage *usage = spv_usage_of(im, p->storage->variable);
    usage->is_read |= gives_value(op);
    usage->is_written |= op != BC_LOAD && op != BC_ATOMIC_LOAD;
    usage->has_wide_atomic |= bc_op_is(op, BC_IS_ATOMIC) && p->type->width == 64;
    if (p->storage->is_read) *p->storage->is_read = true;
    /* A table would show its constant even where that has not been stored. */
    usage->is_changed |= op == BC_LOAD ? im->is_survey && !usage->is_set : op != BC_STORE;
    switch (p->storage->kind) {
    case SPV_LEAVES: return access_leaf(im, p, op, expected, value);
    case SPV_TYPED: return access_typed(im, p, op, expected, value);
    case SPV_WORDS: return access_words(im, p, op, expected, value);
    default: SPV_NEED(im, !bc_op_is(op, BC_IS_ATOMIC), "an atomic is used on a private variable");
    }
    return access_registers(im, p, value);
}

typedef struct access {
    bc_op op;
    bc_ref expected, value;
} access;

/* From a uniform's argument, or from its initializer if none was given. */
static bc_ref load_given_or_initial(spv_importer *im, const spv_pointer *p) {
    spv_storage table = *p->storage;
    table.refs = &(bc_ref){*table.initial};
    spv_pointer initial = *p;
    initial.storage = &table;
    bc_ref result = bc_temporary(&im->b, spv_register_type(p->type));
    bc_if(&im->b, spv_op_int(im, BC_EQ, spv_length(im, *p->storage->refs, 0), 0));
    bc_assign(&im->b, result, access_storage(im, &initial, BC_LOAD, BC_NONE, BC_NONE));
    bc_else(&im->b);
    bc_assign(&im->b, result, access_storage(im, p, BC_LOAD, BC_NONE, BC_NONE));
    bc_end(&im->b);
    return result;
}

static void access_chosen(spv_importer *im, const spv_pointer *p, void *context, bc_ref *result) {
    const access *a = context;
    bc_ref old = p->storage->initial && a->op == BC_LOAD
                     ? load_given_or_initial(im, p)
                     : access_storage(im, p, a->op, a->expected, a->value);
    if (gives_value(a->op)) *result = old;
}

bc_ref spv_access(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref expected, bc_ref value) {
    bc_ref result = gives_value(op) ? bc_constant(im->b.code, spv_register_type(p->type), 0) : BC_NONE;
    spv_for_chosen(im, p, access_chosen, &(access){op, expected, value}, &result, gives_value(op));
    return result;
}

static void transfer(spv_importer *im, const spv_pointer *p, bc_op op, bc_ref *parts) {
    const spv_type *type = p->type;
    if (type->scalar == type && op == BC_LOAD) *parts = spv_access(im, p, op, BC_NONE, BC_NONE);
    if (type->scalar == type && op == BC_STORE) spv_access(im, p, op, BC_NONE, *parts);
    for (uint32_t k = 0, first; k < type->length; k++) {
        spv_child(im, type, k, &first);
        spv_pointer child = spv_step(im, *p, spv_u32(im, k));
        transfer(im, &child, op, parts + first);
    }
}

void spv_load(spv_importer *im, spv_pointer p, bc_ref *parts) {
    spv_check_bounds(im, &p);
    transfer(im, &p, BC_LOAD, parts);
}

void spv_store(spv_importer *im, spv_pointer p, spv_value value) {
    SPV_NEED(im, p.type->scalars == value.type->scalars, "a stored value has the wrong type");
    spv_usage_of(im, p.storage->variable)->is_changed = true;
    spv_check_bounds(im, &p);
    transfer(im, &p, BC_STORE, value.parts);
}

void spv_store_id(spv_importer *im, spv_pointer p, uint32_t k) {
    spv_value value = spv_value_at(im, k);
    spv_usage *usage = spv_usage_of(im, p.storage->variable);
    const spv_id *id = spv_id_at(im, k);
    if (p.storage->is_table) return;
    if (!im->is_survey || !id->is.is_constant || p.is_inner ||
        (usage->constant && usage->constant != id->number)) {
        spv_store(im, p, value);
        return;
    }
    if (!usage->is_set) BC_PUSH(im->scratch, im->set_variables, usage);
    usage->is_set = usage->is_written = true;
    usage->constant = id->number;
}

bool spv_memory(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpVariable: spv_declare_variable(im); return true;
    case SpvOpAccessChain:
    case SpvOpInBoundsAccessChain: spv_access_chain(im); return true;
    case SpvOpArrayLength: spv_array_length(im); return true;
    case SpvOpStore: spv_store_id(im, spv_pointer_at(im, 1), 2); return true;
    case SpvOpLoad: {
        spv_pointer from = spv_pointer_at(im, 3);
        if (from.type->is_opaque) {
            spv_pointer_result(im, from);
            return true;
        }
        spv_value result = spv_result(im);
        SPV_NEED(im, from.type->scalars == result.type->scalars, "a loaded value has the wrong type");
        spv_load(im, from, result.parts);
        return true;
    }
    case SpvOpCopyMemory: {
        spv_pointer from = spv_pointer_at(im, 2);
        spv_value value = spv_new_value(im, from.type);
        spv_load(im, from, value.parts);
        spv_store(im, spv_pointer_at(im, 1), value);
        return true;
    }
    default: return false;
    }
}
