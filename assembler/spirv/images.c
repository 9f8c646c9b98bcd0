/* The instructions that name one texel or ask for an image's size. An image as a value is a pointer to its
 * variable. As in OpenGL, a texel outside the image reads as blank, and is not written. */
#include "assembler/spirv/images.h"

spv_pointer spv_image_at(spv_importer *im, uint32_t k) {
    spv_pointer image = spv_pointer_at(im, k);
    SPV_NEED(im, image.type->kind == SPV_IMAGE && image.storage->format, "an operand is no image");
    return image;
}

spv_image_operands spv_image_operands_at(spv_importer *im, uint32_t k) {
    spv_image_operands found = {0};
    uint32_t mask = k < im->inst.count ? spv_word(im, k++) : 0;
    if (mask & SpvImageOperandsBiasMask) k++;
    if (mask & SpvImageOperandsLodMask) found.lod = spv_numbers_at(im, k++);
    if (mask & SpvImageOperandsGradMask) k += 2;
    if (mask & (SpvImageOperandsConstOffsetMask | SpvImageOperandsOffsetMask))
        found.offset = spv_numbers_at(im, k++);
    if (mask & SpvImageOperandsConstOffsetsMask) found.gather_offsets = spv_value_at(im, k);
    if (mask & SpvImageOperandsOffsetsMask) found.gather_offsets = spv_value_at(im, im->inst.count - 1);
    return found;
}

void spv_read_image(spv_importer *im, const spv_pointer *image, spv_action *read, void *context) {
    bc_ref texel[SPV_CHANNELS];
    spv_blank_texel(im, image, texel);
    spv_check_bounds(im, image);
    spv_for_chosen(im, image, read, context, texel, SPV_CHANNELS);
    spv_value result = spv_numbers_result(im);
    SPV_NEED(im, result.type->scalars <= SPV_CHANNELS, "a texel has too many components");
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = spv_fit(im, result.type->scalar, texel[k]);
}

typedef struct texel_access {
    bc_ref coordinates[SPV_MAX_COORDINATES];
    spv_value value; /* to store */
} texel_access;

static texel_access access_at(spv_importer *im, const spv_pointer *image, uint32_t k,
                              spv_image_operands operands) {
    texel_access access = {0};
    spv_value given = spv_numbers_at(im, k);
    for (uint32_t axis = 0; axis < spv_image_rank(image->type); axis++) {
        bc_ref x = spv_to(im, KVM_U32, spv_integer(im, given, axis, true));
        if (operands.offset.type && axis < spv_image_axes(image->type))
            x = spv_op2(im, BC_ADD, x, spv_to(im, KVM_U32, spv_integer(im, operands.offset, axis, true)));
        access.coordinates[axis] = x;
    }
    if (operands.lod.type)
        spv_assert(im, spv_op_int(im, BC_EQ, spv_integer(im, operands.lod, 0, true), 0),
                   "an image has no level of detail but 0");
    return access;
}

static bc_ref is_inside(spv_importer *im, const spv_pointer *image, const texel_access *access) {
    bc_ref inside = BC_NONE;
    for (uint32_t axis = 0; axis < spv_image_rank(image->type); axis++)
        inside = spv_both(im, inside,
                          spv_op2(im, BC_LT, access->coordinates[axis], spv_image_length(im, image, axis)));
    return inside;
}

static void load(spv_importer *im, const spv_pointer *image, void *context, bc_ref *texel) {
    const texel_access *access = context;
    uint32_t channels = image->storage->format->channels;
    bc_ref loaded[SPV_CHANNELS];
    for (uint32_t k = 0; k < channels; k++) texel[k] = bc_variable(&im->b, texel[k]);
    bc_if(&im->b, is_inside(im, image, access));
    spv_load_texel(im, image, access->coordinates, loaded);
    for (uint32_t k = 0; k < channels; k++) bc_assign(&im->b, texel[k], loaded[k]);
    bc_end(&im->b);
}

static void store(spv_importer *im, const spv_pointer *image, void *context, bc_ref *results) {
    (void)results;
    const texel_access *access = context;
    bc_if(&im->b, is_inside(im, image, access));
    spv_store_texel(im, image, access->coordinates, access->value);
    bc_end(&im->b);
}

static void read_texel(spv_importer *im) {
    spv_pointer image = spv_image_at(im, 3);
    texel_access access = access_at(im, &image, 4, spv_image_operands_at(im, 5));
    spv_read_image(im, &image, load, &access);
}

static void write_texel(spv_importer *im) {
    spv_pointer image = spv_image_at(im, 1);
    texel_access access = access_at(im, &image, 2, spv_image_operands_at(im, 4));
    access.value = spv_numbers_at(im, 3);
    spv_check_bounds(im, &image);
    spv_for_chosen(im, &image, store, &access, NULL, 0);
}

static void point_at_texel(spv_importer *im) {
    spv_pointer image = spv_image_at(im, 3);
    const spv_format *format = image.storage->format;
    if (format->channels > 1 || bc_is_storage_only(format->scalar))
        spv_refuse(im, "atomics on an image of the format %s are not supported", format->name);
    spv_check_bounds(im, &image);
    spv_pointer texel =
        spv_texel_pointer(im, &image, access_at(im, &image, 4, (spv_image_operands){0}).coordinates);
    texel.is_robust = true;
    spv_pointer_result(im, texel);
}

static void measure(spv_importer *im, const spv_pointer *image, void *context, bc_ref *lengths) {
    (void)context;
    for (uint32_t axis = 0; axis < spv_image_rank(image->type); axis++)
        lengths[axis] = spv_image_length(im, image, axis);
}

static void query_size(spv_importer *im) {
    spv_pointer image = spv_image_at(im, 3);
    bc_ref zero = spv_u32(im, 0), lengths[SPV_MAX_COORDINATES] = {zero, zero, zero};
    bc_ref lod =
        im->inst.op == SpvOpImageQuerySizeLod ? spv_integer(im, spv_value_at(im, 4), 0, false) : zero;
    spv_check_bounds(im, &image);
    spv_for_chosen(im, &image, measure, NULL, lengths, SPV_MAX_COORDINATES);
    for (uint32_t axis = 0; lod != zero && axis < spv_image_axes(image.type); axis++)
        lengths[axis] = spv_op_int(im, BC_MAX, spv_op2(im, BC_SHR, lengths[axis], lod), 1);
    spv_value result = spv_numbers_result(im);
    SPV_NEED(im, result.type->scalars <= SPV_MAX_COORDINATES, "a size has too many components");
    for (uint32_t k = 0; k < result.type->scalars; k++) {
        bool counts_cubes = k == 2 && image.type->image.dim == SpvDimCube;
        bc_ref length = spv_op_int(im, BC_DIV, lengths[k], counts_cubes ? SPV_CUBE_FACES : 1);
        result.parts[k] = spv_fit(im, result.type->scalar, length);
    }
}

static void combine_with_sampler(spv_importer *im) {
    spv_pointer image = spv_image_at(im, 3);
    image.sampler = spv_pointer_at(im, 4).storage->sampler;
    spv_pointer_result(im, image);
}

bool spv_image(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpImage: spv_pointer_result(im, spv_image_at(im, 3)); break;
    case SpvOpSampledImage: combine_with_sampler(im); break;
    case SpvOpImageRead:
    case SpvOpImageFetch: read_texel(im); break;
    case SpvOpImageWrite: write_texel(im); break;
    case SpvOpImageTexelPointer: point_at_texel(im); break;
    case SpvOpImageQuerySize:
    case SpvOpImageQuerySizeLod: query_size(im); break;
    case SpvOpImageQueryLevels: {
        spv_image_at(im, 3);
        spv_value result = spv_numbers_result(im);
        result.parts[0] = spv_fit(im, result.type->scalar, spv_u32(im, 1));
        break;
    }
    default: return spv_sample(im);
    }
    return true;
}
