/* SPIR-V's types. One that cannot be imported is refused only where it is used, since that has a line. */
#include "assembler/spirv/importer.h"

const spv_type *spv_type_at(spv_importer *im, uint32_t k) {
    const spv_type *type = spv_id_at(im, k)->is.type;
    SPV_NEED(im, type, "an id that should be a type is none");
    return type;
}

kvm_scalar spv_register_type(const spv_type *scalar) {
    if (scalar->kind == SPV_BOOL) return KVM_BOOL;
    if (scalar->kind == SPV_FLOAT) return scalar->width == 64 ? KVM_F64 : KVM_F32;
    if (scalar->width == 64) return scalar->is_signed ? KVM_I64 : KVM_U64;
    return scalar->is_signed ? KVM_I32 : KVM_U32;
}

kvm_scalar spv_memory_type(const spv_type *scalar) {
    if (scalar->kind == SPV_BOOL) return KVM_U32;
    if (scalar->width >= 32) return spv_register_type(scalar);
    if (scalar->kind == SPV_FLOAT) return KVM_F16;
    if (scalar->width == 16) return scalar->is_signed ? KVM_I16 : KVM_U16;
    return scalar->is_signed ? KVM_I8 : KVM_U8;
}

const spv_type *spv_child(spv_importer *im, const spv_type *type, uint64_t index, uint32_t *first_scalar) {
    SPV_NEED(im, index < type->length, "an index is outside its composite");
    spv_charge(im, 1);
    *first_scalar =
        type->members ? type->members[index].first_scalar : (uint32_t)index * type->element->scalars;
    return type->members ? type->members[index].type : type->element;
}

static uint32_t capped(uint64_t count) {
    return count > SPV_MAX_SCALARS ? SPV_MAX_SCALARS + 1 : (uint32_t)count;
}

static void contain(spv_importer *im, spv_type *type, const spv_type *child) {
    if (child->depth == SPV_MAX_TYPE_DEPTH)
        spv_refuse(im, "a type is nested deeper than the limit of %d levels", SPV_MAX_TYPE_DEPTH);
    if (type->depth <= child->depth) type->depth = child->depth + 1;
    type->is_opaque |= child->is_opaque;
    if (!type->unsupported)
        type->unsupported = child->kind == SPV_POINTER ? "variable pointers" : child->unsupported;
}

static void make_scalar(spv_importer *im, spv_type *type, spv_kind kind) {
    uint32_t width = kind == SPV_BOOL ? 32 : spv_word(im, 2);
    SPV_NEED(im, width == 16 || width == 32 || width == 64 || (width == 8 && kind == SPV_INT),
             "a number's width is not 8, 16, 32 or 64");
    *type = (spv_type){.kind = kind, .scalar = type, .scalars = 1, .leaves = 1, .width = width};
    type->is_signed = kind == SPV_INT && spv_word(im, 3);
    if (kind == SPV_FLOAT && im->inst.count > 3) type->unsupported = "floats other than IEEE 754's";
}

static void make_sequence(spv_importer *im, spv_type *type, spv_kind kind, uint32_t length) {
    const spv_type *element = spv_type_at(im, 2);
    *type = (spv_type){.kind = kind, .element = element, .length = length, .leaves = element->leaves};
    type->scalars = capped(kind == SPV_RUNTIME_ARRAY ? UINT64_MAX : (uint64_t)length * element->scalars);
    contain(im, type, element);
    if (kind == SPV_ARRAY && (!length || length > INT32_MAX))
        type->unsupported = bc_sprintf(im->scratch, "arrays of length %d", (int32_t)length);
    if (kind != SPV_VECTOR && kind != SPV_MATRIX) return;
    SPV_NEED(im, length >= 2 && length <= 4, "a vector or matrix does not have 2 to 4 parts");
    SPV_NEED(im, kind == SPV_VECTOR ? element->scalar == element : element->kind == SPV_VECTOR,
             "a vector or matrix has parts of the wrong type");
    type->scalar = element->scalar;
}

static void make_struct(spv_importer *im, spv_type *type) {
    uint32_t id = spv_word(im, 1), count = im->inst.count - 2;
    spv_member *members = BC_NEW(im->scratch, spv_member, count);
    *type = (spv_type){.kind = SPV_STRUCT, .members = members, .length = count};
    spv_charge(im, count);
    for (uint32_t k = 0; k < count; k++) {
        const spv_type *member = spv_type_at(im, 2 + k);
        members[k] = (spv_member){member, spv_member_notes(im, id, k), type->scalars, type->leaves};
        type->scalars = capped((uint64_t)type->scalars + member->scalars);
        type->leaves = capped((uint64_t)type->leaves + member->leaves);
        contain(im, type, member);
    }
}

static void make_image(spv_importer *im, spv_type *type) {
    *type = (spv_type){.kind = SPV_IMAGE,
                       .is_opaque = true,
                       .image = {.channel = spv_type_at(im, 2),
                                 .dim = spv_word(im, 3),
                                 .is_depth = spv_word(im, 4) == 1,
                                 .is_arrayed = spv_word(im, 5),
                                 .is_storage = spv_word(im, 7) == 2,
                                 .format = spv_word(im, 8)}};
    spv_kind channel = type->image.channel->kind;
    if (spv_word(im, 6))
        type->unsupported = "multisampled images";
    else if (spv_word(im, 3) > SpvDimBuffer)
        type->unsupported = "input attachments";
    else if (channel != SPV_INT && channel != SPV_FLOAT)
        type->unsupported = "images without a type of texel";
    SPV_NEED(im, type->image.dim != SpvDim3D || !type->image.is_arrayed, "a 3D image has layers");
}

bool spv_declare_type(spv_importer *im) {
    spv_type *type = BC_NEW(im->scratch, spv_type, 1);
    switch (im->inst.op) {
    case SpvOpTypeBool: make_scalar(im, type, SPV_BOOL); break;
    case SpvOpTypeInt: make_scalar(im, type, SPV_INT); break;
    case SpvOpTypeFloat: make_scalar(im, type, SPV_FLOAT); break;
    case SpvOpTypeVector: make_sequence(im, type, SPV_VECTOR, spv_word(im, 3)); break;
    case SpvOpTypeMatrix: make_sequence(im, type, SPV_MATRIX, spv_word(im, 3)); break;
    case SpvOpTypeArray: make_sequence(im, type, SPV_ARRAY, spv_constant_at(im, 3)); break;
    case SpvOpTypeRuntimeArray: make_sequence(im, type, SPV_RUNTIME_ARRAY, 0); break;
    case SpvOpTypeStruct: make_struct(im, type); break;
    case SpvOpTypeVoid:
    case SpvOpTypeFunction: break;
    case SpvOpTypePointer:
        if (spv_word(im, 2) != SpvStorageClassPhysicalStorageBuffer) {
            *type = (spv_type){.kind = SPV_POINTER, .element = spv_type_at(im, 3)};
            break;
        }
        /* fallthrough */
    case SpvOpTypeForwardPointer: type->unsupported = "pointers (buffer references)"; break;
    case SpvOpTypeImage: make_image(im, type); break;
    case SpvOpTypeSampler: *type = (spv_type){.kind = SPV_SAMPLER, .is_opaque = true}; break;
    case SpvOpTypeSampledImage:
        *type = *spv_type_at(im, 2);
        SPV_NEED(im, type->kind == SPV_IMAGE, "a sampled image's type is no image");
        type->image.has_sampler = true;
        break;
    case SpvOpTypeRayQueryKHR: type->unsupported = "ray queries"; break;
    case SpvOpTypeAccelerationStructureKHR: type->unsupported = "acceleration structures"; break;
    case SpvOpTypeCooperativeMatrixNV: type->unsupported = "cooperative matrices"; break;
    default: return false;
    }
    spv_id *id = spv_id_at(im, 1);
    type->notes = &id->notes;
    id->is.type = type;
    return true;
}
