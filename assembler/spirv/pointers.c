/* Following a path of indices into a variable. Nothing traps until the pointer is used. */
#include "assembler/spirv/importer.h"

spv_pointer spv_pointer_at(spv_importer *im, uint32_t k) {
    const spv_pointer *pointer = spv_id_at(im, k)->is.pointer;
    SPV_NEED(im, pointer, "an operand is no pointer");
    const spv_storage *storage = pointer->storage;
    spv_usage *usage = spv_usage_of(im, storage->variable);
    if (!usage->is_used) usage->first_use = im->b.loc;
    usage->is_used = true;
    if (storage->kind != SPV_REFUSED) return *pointer;
    const char *name = spv_identifier(im, storage->variable->notes.name);
    if (name) spv_refuse(im, "'%s' cannot be imported: %s are not supported", name, storage->unsupported);
    spv_refuse(im, "%s are not supported", storage->unsupported);
}

void spv_pointer_result(spv_importer *im, spv_pointer pointer) {
    spv_id *result = spv_id_at(im, 2);
    SPV_NEED(im, !result->is.storage, "an id is defined twice");
    result->is.pointer = bc_duplicate(im->scratch, &pointer, 1, sizeof pointer);
}

uint32_t spv_word_size(const spv_importer *im, const spv_storage *storage) {
    return bc_scalar_size(bc_scalar_of(im->b.code, *storage->refs));
}

/* ---- Steps ---- */

static bc_ref as_unsigned(spv_importer *im, bc_ref index) {
    return spv_to(im, bc_unsigned(bc_scalar_of(im->b.code, index)), index);
}

/* Returns the index as a u32. */
static bc_ref check(spv_importer *im, spv_pointer *p, bc_ref index) {
    bc_ref fits = spv_op_int(im, BC_LT, as_unsigned(im, index), p->type->length);
    uint64_t holds;
    if (!spv_is_known(im, fits, &holds) || !holds) {
        spv_check added = {fits, index, p->type, p->storage->count_setting, p->checks};
        p->checks = bc_duplicate(im->scratch, &added, 1, sizeof added);
    }
    return spv_to(im, KVM_U32, index);
}

static bc_ref plus(spv_importer *im, bc_ref sum, bc_ref term) {
    return sum == BC_NONE ? term : spv_op2(im, BC_ADD, sum, term);
}

static void step_by_scalars(spv_importer *im, spv_pointer *p, bc_ref index) {
    uint64_t known;
    if (spv_is_known(im, index, &known) && known < p->type->length) {
        p->offset += known * p->type->element->scalars;
    } else if (p->type->kind == SPV_VECTOR) {
        p->component = check(im, p, index);
        p->components = p->type->length;
    } else {
        SPV_NEED(im, im->is_survey, "an index is constant only at times");
        spv_usage_of(im, p->storage->variable)->is_indexed = true;
    }
}

static void step_by_dimension(spv_importer *im, spv_pointer *p, bc_ref index) {
    if (p->rank < KVM_MAX_RANK) {
        bool folds_more = p->rank == KVM_MAX_RANK - 1 && p->type->depth > 1;
        p->indices[p->rank++] = folds_more ? check(im, p, index) : index;
        return;
    }
    bc_ref *last = &p->indices[KVM_MAX_RANK - 1];
    *last = spv_op_int(im, BC_MUL, *last, p->type->length);
    *last = spv_op2(im, BC_ADD, *last, check(im, p, index));
}

static uint32_t stride_of(const spv_pointer *p, bool is_column) {
    const spv_type *type = p->type;
    if (!type->scalar) return type->notes->array_stride;
    bool is_row_major = p->layout && p->layout->is_row_major;
    bool crosses = type->kind == SPV_MATRIX ? !is_row_major : is_column && is_row_major;
    return crosses && p->layout ? p->layout->matrix_stride : type->scalar->width / 8;
}

static void step_by_bytes(spv_importer *im, spv_pointer *p, bc_ref index) {
    uint32_t stride = stride_of(p, p->layout && p->layout->matrix_stride);
    SPV_NEED(im, stride, "an array or matrix in a buffer has no stride");
    uint32_t size = spv_word_size(im, p->storage), unit = stride % size ? stride : stride / size;
    if (p->type->kind == SPV_RUNTIME_ARRAY) {
        /* An offset that wrapped might pass the array's own check. */
        index = spv_to(im, KVM_U32,
                       spv_op_int(im, BC_MIN, as_unsigned(im, index), (UINT32_MAX - INT32_MAX / 2) / unit));
    } else {
        index = check(im, p, index);
    }
    uint64_t known;
    if (spv_is_known(im, index, &known))
        p->offset += known * stride;
    else if (stride % size)
        p->bytes = plus(im, p->bytes, spv_op_int(im, BC_MUL, index, unit));
    else
        p->words = plus(im, p->words, spv_op_int(im, BC_MUL, index, unit));
}

static void step_to_member(spv_importer *im, spv_pointer *p, bc_ref index) {
    uint64_t known;
    SPV_NEED(im, spv_is_known(im, index, &known) && known < p->type->length, "a struct has no such member");
    const spv_member *member = &p->type->members[known];
    spv_storage_kind kind = p->storage->kind;
    if (kind == SPV_MEMBERS)
        p->storage = &p->storage->members[known];
    else
        p->offset += kind == SPV_LEAVES  ? member->first_leaf
                     : kind == SPV_WORDS ? member->notes->offset
                                         : member->first_scalar;
    p->layout = member->notes;
    p->type = member->type;
}

static void step_to_resource(spv_importer *im, spv_pointer *p, bc_ref index) {
    uint64_t known;
    bool is_fixed = spv_is_known(im, index, &known) && known < p->type->length;
    if (!is_fixed) p->choice = check(im, p, index);
    p->storage = &p->storage->members[is_fixed ? known : 0];
}

spv_pointer spv_step(spv_importer *im, spv_pointer p, bc_ref index) {
    spv_storage_kind kind = p.storage->kind;
    spv_charge(im, 1);
    p.is_inner = true;
    if (p.type->members) {
        step_to_member(im, &p, index);
        return p;
    }
    SPV_NEED(im, p.type->element, "an access chain has too many indices");
    if (kind == SPV_ELEMENTS)
        step_to_resource(im, &p, index);
    else if (kind == SPV_WORDS)
        step_by_bytes(im, &p, index);
    else if (kind == SPV_LEAVES || (kind == SPV_TYPED && !p.rank))
        step_by_dimension(im, &p, index);
    else
        step_by_scalars(im, &p, index);
    p.type = p.type->element;
    return p;
}

void spv_access_chain(spv_importer *im) {
    spv_pointer p = spv_pointer_at(im, 3);
    for (uint32_t k = 4; k < im->inst.count; k++) {
        bc_ref index = spv_scalar_at(im, k);
        SPV_NEED(im, bc_is_int(bc_scalar_of(im->b.code, index)), "an index is no integer");
        p = spv_step(im, p, index);
    }
    spv_pointer_result(im, p);
}

/* ---- Uses ---- */

static void assert_checks(spv_importer *im, const spv_check *c) {
    if (!c) return;
    assert_checks(im, c->outer);
    bc_arena *arena = im->module->arena;
    spv_kind kind = c->type->kind;
    bc_inst *inst = bc_emit(&im->b, BC_ASSERT, BC_NONE, c->holds, c->index, BC_NONE);
    inst->aux = 1;
    inst->text = bc_sprintf(arena, "the index {} is outside its %s, which has length %u",
                            kind == SPV_VECTOR   ? "vector"
                            : kind == SPV_MATRIX ? "matrix"
                                                 : "array",
                            c->type->length);
    if (c->count_setting)
        inst->text = bc_sprintf(arena, "%s: set that with -D %s=N", inst->text, c->count_setting);
}

void spv_check_bounds(spv_importer *im, const spv_pointer *p) {
    if (!p->is_robust || p->storage->kind == SPV_REGISTERS) assert_checks(im, p->checks);
}

void spv_for_chosen(spv_importer *im, const spv_pointer *p, spv_action *action, void *context,
                    bc_ref *results, uint32_t count) {
    bc_ref is_in_bounds = BC_NONE;
    for (const spv_check *c = p->is_robust ? p->checks : NULL; c; c = c->outer)
        is_in_bounds = spv_both(im, is_in_bounds, c->holds);
    if (p->choice == BC_NONE && is_in_bounds == BC_NONE) {
        action(im, p, context, results);
        return;
    }
    const bc_ref *initial = bc_duplicate(im->scratch, results, count, sizeof *results);
    for (uint32_t k = 0; k < count; k++) results[k] = bc_variable(&im->b, results[k]);
    spv_pointer chosen = *p;
    chosen.choice = BC_NONE;
    chosen.checks = NULL;
    for (uint32_t n = 0; chosen.storage; n++) {
        bc_ref *found = bc_duplicate(im->scratch, initial, count, sizeof *found);
        bc_if(&im->b, p->choice == BC_NONE ? is_in_bounds
                                           : spv_both(im, is_in_bounds, spv_op_int(im, BC_EQ, p->choice, n)));
        action(im, &chosen, context, found);
        for (uint32_t k = 0; k < count; k++) bc_assign(&im->b, results[k], found[k]);
        bc_end(&im->b);
        spv_charge(im, 1);
        chosen.storage = p->choice == BC_NONE ? NULL : chosen.storage->next;
    }
}

static void count_elements(spv_importer *im, const spv_pointer *p, void *context, bc_ref *length) {
    (void)context;
    *length = spv_length(im, *p->storage->refs, 0);
    if (p->storage->kind != SPV_WORDS) return;
    uint32_t stride = p->type->notes->array_stride, size = spv_word_size(im, p->storage);
    uint32_t unit = (stride | p->offset) % size ? 1 : size;
    SPV_NEED(im, stride, "an array in a buffer has no stride");
    int64_t start = (uint32_t)p->offset / unit;
    *length = spv_op_int(im, BC_MAX, spv_op_int(im, BC_MUL, *length, size / unit), start);
    *length = spv_op_int(im, BC_DIV, spv_op_int(im, BC_SUB, *length, start), stride / unit);
}

void spv_array_length(spv_importer *im) {
    spv_pointer p = spv_step(im, spv_pointer_at(im, 3), spv_u32(im, spv_word(im, 4)));
    spv_storage_kind kind = p.storage->kind;
    SPV_NEED(im, p.type->kind == SPV_RUNTIME_ARRAY && (kind == SPV_TYPED || kind == SPV_WORDS),
             "a length is taken of no run-time array");
    bc_ref length = spv_u32(im, 0);
    spv_check_bounds(im, &p);
    spv_for_chosen(im, &p, count_elements, NULL, &length, 1);
    spv_value result = spv_numbers_result(im);
    result.parts[0] = spv_fit(im, result.type->scalar, length);
}
