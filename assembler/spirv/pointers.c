/* Following a path of indices into a variable. Nothing traps until the pointer is used. */
#include "assembler/spirv/importer.h"

spv_pointer spv_pointer_at(spv_importer *im, uint32_t k) {
    const spv_pointer *pointer = spv_id_at(im, k)->is.pointer;
    SPV_NEED(im, pointer, "an operand is no pointer");
    const spv_storage *storage = pointer->storage;
    spv_usage_of(im, storage->variable)->is_used = true;
    if (storage->kind != SPV_REFUSED) return *pointer;
    const char *name = spv_identifier(im, storage->variable->notes.name);
    if (name) spv_refuse(im, "'%s' cannot be imported: %s are not supported", name, storage->unsupported);
    spv_refuse(im, "%s are not supported", storage->unsupported);
}

static bc_ref as_unsigned(spv_importer *im, bc_ref index) {
    return spv_to(im, bc_unsigned(bc_scalar_of(im->b.code, index)), index);
}

/* Returns the index as a u32. */
static bc_ref check(spv_importer *im, spv_pointer *p, bc_ref index) {
    bc_ref fits = spv_op_int(im, BC_LT, as_unsigned(im, index), p->type->length);
    uint64_t holds;
    if (!spv_is_known(im, fits, &holds) || !holds)
        p->in_bounds = p->in_bounds == BC_NONE ? fits : spv_op2(im, BC_AND, p->in_bounds, fits);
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
    uint32_t unit = stride % 4 ? stride : stride / 4;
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
    else if (stride % 4)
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

spv_pointer spv_step(spv_importer *im, spv_pointer p, bc_ref index) {
    spv_storage_kind kind = p.storage->kind;
    spv_charge(im, 1);
    p.is_inner = true;
    if (p.type->members) {
        step_to_member(im, &p, index);
        return p;
    }
    SPV_NEED(im, p.type->element, "an access chain has too many indices");
    if (kind == SPV_WORDS)
        step_by_bytes(im, &p, index);
    else if (kind == SPV_LEAVES || (kind == SPV_TYPED && !p.rank))
        step_by_dimension(im, &p, index);
    else
        step_by_scalars(im, &p, index);
    p.type = p.type->element;
    return p;
}

void spv_access_chain(spv_importer *im) {
    spv_pointer *p = BC_NEW(im->scratch, spv_pointer, 1);
    *p = spv_pointer_at(im, 3);
    for (uint32_t k = 4; k < im->inst.count; k++) {
        bc_ref index = spv_scalar_at(im, k);
        SPV_NEED(im, bc_is_int(bc_scalar_of(im->b.code, index)), "an index is no integer");
        *p = spv_step(im, *p, index);
    }
    spv_id *result = spv_id_at(im, 2);
    SPV_NEED(im, !result->is.storage, "an id is defined twice");
    result->is.pointer = p;
}

void spv_array_length(spv_importer *im) {
    spv_pointer p = spv_step(im, spv_pointer_at(im, 3), spv_u32(im, spv_word(im, 4)));
    spv_storage_kind kind = p.storage->kind;
    SPV_NEED(im, p.type->kind == SPV_RUNTIME_ARRAY && (kind == SPV_TYPED || kind == SPV_WORDS),
             "a length is taken of no run-time array");
    bc_ref length = bc_temporary(&im->b, KVM_U32);
    bc_emit(&im->b, BC_LEN, length, *p.storage->refs, BC_NONE, BC_NONE);
    if (kind == SPV_WORDS) {
        uint32_t stride = p.type->notes->array_stride, unit = (stride | p.offset) % 4 ? 1 : 4;
        SPV_NEED(im, stride, "an array in a buffer has no stride");
        int64_t start = (uint32_t)p.offset / unit;
        length = spv_op_int(im, BC_MAX, spv_op_int(im, BC_MUL, length, 4 / unit), start);
        length = spv_op_int(im, BC_DIV, spv_op_int(im, BC_SUB, length, start), stride / unit);
    }
    spv_value result = spv_numbers_result(im);
    result.parts[0] = spv_fit(im, result.type->scalar, length);
}
