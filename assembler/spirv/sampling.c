/* Sampling and gathering, by Vulkan's formulas, in plain f32 arithmetic. An image has one level of detail, so
 * what chooses a level has no effect. */
#include "assembler/spirv/images.h"

enum { MAX_TAPS = 1 << SPV_MAX_COORDINATES };

/* What an instruction asks for. */
typedef struct lookup {
    bc_ref coordinates[SPV_MAX_COORDINATES + 1]; /* an array of cubes has a direction, and a layer */
    bc_ref reference;                            /* to compare a depth with, or BC_NONE */
    bool gathers;
    uint32_t gathered_channel;
    spv_image_operands operands;
} lookup;

/* A lookup in one image. Its integers are i32. */
typedef struct footprint {
    spv_importer *im;
    const spv_pointer *image;
    const spv_sampler *sampler;
    const lookup *asked;
    uint32_t axes;
    bc_ref lengths[SPV_MAX_COORDINATES];
    bc_ref first[SPV_MAX_COORDINATES], weights[SPV_MAX_COORDINATES]; /* of the texel behind the first */
    bc_ref layer, face;                                              /* BC_NONE where there is none */
} footprint;

typedef struct tap {
    bc_ref texel[SPV_CHANNELS];
    bc_ref is_corner; /* of a cube, where only three texels meet; else BC_NONE */
} tap;

static bc_ref pick(spv_importer *im, bc_ref condition, bc_ref yes, bc_ref no) {
    return spv_op3(im, BC_SELECT, condition, yes, no);
}

static bc_ref negated_if(spv_importer *im, bc_ref condition, bc_ref x) {
    return pick(im, condition, spv_op1(im, BC_NEG, x), x);
}

static bc_ref clamp_index(spv_importer *im, bc_ref index, bc_ref length) {
    index = spv_op_int(im, BC_MAX, index, 0);
    return spv_op2(im, BC_MIN, index, spv_op_int(im, BC_SUB, length, 1));
}

/* ---- Cubes. The faces are +x, -x, +y, -y, +z and -z. ---- */

typedef struct face_point {
    bc_ref face, s, t;
    bc_ref distance; /* from the cube's centre to the face, in the units of `s` and `t` */
} face_point;

/* For floats or integers. */
static face_point project(spv_importer *im, const bc_ref *direction) {
    bc_ref x = direction[0], y = direction[1], z = direction[2], sizes[3];
    for (uint32_t k = 0; k < 3; k++) sizes[k] = spv_op1(im, BC_ABS, direction[k]);
    bc_ref on_z = spv_op2(im, BC_LE, spv_op2(im, BC_MAX, sizes[0], sizes[1]), sizes[2]);
    bc_ref on_y = spv_op2(im, BC_LE, sizes[0], sizes[1]);
    bc_ref major = pick(im, on_z, z, pick(im, on_y, y, x));
    bc_ref is_back = spv_op2(im, BC_LT, major, bc_constant(im->b.code, bc_scalar_of(im->b.code, x), 0));
    bc_ref signed_x = negated_if(im, is_back, x), signed_z = negated_if(im, is_back, z);
    bc_ref down = spv_op1(im, BC_NEG, y), pair = pick(im, on_y, spv_u32(im, 2), spv_u32(im, 0));
    pair = pick(im, on_z, spv_u32(im, 4), pair);
    face_point point;
    point.face = spv_to(im, KVM_I32, spv_op2(im, BC_ADD, pair, spv_to(im, KVM_U32, is_back)));
    point.s = pick(im, on_z, signed_x, pick(im, on_y, x, spv_op1(im, BC_NEG, signed_z)));
    point.t = pick(im, on_z, down, pick(im, on_y, signed_z, down));
    point.distance = spv_op1(im, BC_ABS, major);
    return point;
}

static void unproject(spv_importer *im, face_point point, bc_ref *direction) {
    bc_ref on_x = spv_op_int(im, BC_LT, point.face, 2), on_z = spv_op_int(im, BC_GE, point.face, 4);
    bc_ref is_back = spv_op_int(im, BC_NE, spv_op_int(im, BC_AND, point.face, 1), 0);
    bc_ref major = negated_if(im, is_back, point.distance), down = spv_op1(im, BC_NEG, point.t);
    bc_ref s = negated_if(im, is_back, point.s), t = negated_if(im, is_back, point.t);
    bc_ref back = spv_op1(im, BC_NEG, s);
    direction[0] = pick(im, on_x, major, pick(im, on_z, s, point.s));
    direction[1] = pick(im, on_x, down, pick(im, on_z, down, major));
    direction[2] = pick(im, on_x, back, pick(im, on_z, major, t));
}

/* A texel just past an edge is the first one of the next face. Counted in half texels from the cube's centre,
 * it lies farther along that face's axis than along its own. */
static void cross_edge(const footprint *f, bc_ref *at, tap *found) {
    spv_importer *im = f->im;
    bc_ref size = f->lengths[0], centred[2], direction[3];
    for (uint32_t k = 0; k < 2; k++) {
        bc_ref twice = spv_op_int(im, BC_ADD, spv_op_int(im, BC_SHL, at[k], 1), 1);
        centred[k] = spv_op2(im, BC_SUB, twice, size);
        bc_ref is_past = spv_op2(im, BC_LT, size, spv_op1(im, BC_ABS, centred[k]));
        found->is_corner = spv_both(im, found->is_corner, is_past);
    }
    unproject(im, (face_point){f->face, centred[0], centred[1], size}, direction);
    face_point point = project(im, direction);
    at[0] = spv_op_int(im, BC_SHR, spv_op2(im, BC_ADD, point.s, size), 1);
    at[1] = spv_op_int(im, BC_SHR, spv_op2(im, BC_ADD, point.t, size), 1);
    at[2] = point.face;
}

static void fill_corner(spv_importer *im, tap *taps, uint32_t channels) {
    for (uint32_t c = 0; c < channels && bc_is_float(bc_scalar_of(im->b.code, taps->texel[c])); c++) {
        bc_ref zero = spv_like(im, taps->texel[c], 0), sum = zero;
        for (tap *t = taps; t < taps + 4; t++)
            sum = spv_op2(im, BC_ADD, sum, pick(im, t->is_corner, zero, t->texel[c]));
        bc_ref mean = spv_op2(im, BC_DIV, sum, spv_like(im, sum, 3));
        for (tap *t = taps; t < taps + 4; t++) t->texel[c] = pick(im, t->is_corner, mean, t->texel[c]);
    }
}

/* ---- Texels ---- */

static bc_ref wrap(spv_importer *im, spv_address address, bc_ref index, bc_ref length) {
    if (address == SPV_REPEAT) return spv_op2(im, BC_MOD, index, length);
    if (address != SPV_MIRROR) return clamp_index(im, index, length);
    bc_ref period = spv_op_int(im, BC_SHL, length, 1), ahead = spv_op2(im, BC_MOD, index, period);
    return spv_op2(im, BC_MIN, ahead, spv_op2(im, BC_SUB, spv_op_int(im, BC_SUB, period, 1), ahead));
}

/* The texel that is so many steps from the footprint's first. */
static tap take_tap(const footprint *f, const bc_ref *steps, bool has_neighbours) {
    spv_importer *im = f->im;
    tap found = {.is_corner = BC_NONE};
    bc_ref at[SPV_MAX_COORDINATES] = {BC_NONE, BC_NONE, f->face}, inside = BC_NONE, blank[SPV_CHANNELS];
    for (uint32_t k = 0; k < f->axes; k++) at[k] = spv_op2(im, BC_ADD, f->first[k], steps[k]);
    if (f->face != BC_NONE && has_neighbours) cross_edge(f, at, &found);
    spv_address address = f->face == BC_NONE ? f->sampler->address : SPV_CLAMP;
    for (uint32_t k = 0; k < f->axes; k++) {
        bc_ref wrapped = wrap(im, address, at[k], f->lengths[k]);
        if (address == SPV_BORDER) inside = spv_both(im, inside, spv_op2(im, BC_EQ, wrapped, at[k]));
        at[k] = wrapped;
    }
    if (f->layer != BC_NONE)
        at[f->axes] = f->face == BC_NONE ? f->layer : spv_op2(im, BC_ADD, f->layer, at[2]);
    spv_blank_texel(im, f->image, blank);
    spv_blank_texel(im, f->image, found.texel);
    spv_load_texel(im, f->image, at, found.texel);
    for (uint32_t c = 0; inside != BC_NONE && c < f->image->storage->format->channels; c++)
        found.texel[c] = pick(im, inside, found.texel[c], blank[c]);
    if (f->asked->reference != BC_NONE)
        found.texel[0] =
            spv_to(im, KVM_F32, spv_op2(im, f->sampler->compare, f->asked->reference, found.texel[0]));
    return found;
}

/* Bit k of a tap's number is its step along axis k. */
static void take_taps(const footprint *f, uint32_t count, tap *taps) {
    for (uint32_t n = 0; n < count; n++) {
        bc_ref steps[SPV_MAX_COORDINATES];
        for (uint32_t k = 0; k < SPV_MAX_COORDINATES; k++) steps[k] = bc_int(&f->im->b, KVM_I32, n >> k & 1);
        taps[n] = take_tap(f, steps, count > 1);
    }
    if (taps->is_corner != BC_NONE) fill_corner(f->im, taps, f->image->storage->format->channels);
}

static void filter(const footprint *f, bool is_linear, bc_ref *texel) {
    spv_importer *im = f->im;
    tap taps[MAX_TAPS];
    uint32_t count = is_linear ? 1U << f->axes : 1;
    take_taps(f, count, taps);
    for (uint32_t axis = 0; count > 1; axis++, count /= 2) {
        for (size_t n = 0; n < count / 2; n++) {
            for (uint32_t c = 0; c < f->image->storage->format->channels; c++) {
                bc_ref low = taps[2 * n].texel[c], rise = spv_op2(im, BC_SUB, taps[2 * n + 1].texel[c], low);
                taps[n].texel[c] = spv_op2(im, BC_ADD, low, spv_op2(im, BC_MUL, rise, f->weights[axis]));
            }
        }
    }
    for (uint32_t c = 0; c < SPV_CHANNELS; c++) texel[c] = taps->texel[c];
}

static void gather(const footprint *f, bc_ref *values) {
    static const uint8_t order[] = {2, 3, 1, 0};
    spv_importer *im = f->im;
    spv_value offsets = f->asked->operands.gather_offsets;
    tap taps[4];
    SPV_NEED(im, f->axes == 2, "a gather's image does not have two dimensions");
    if (!offsets.type) take_taps(f, 4, taps);
    for (uint32_t n = 0; offsets.type && n < 4; n++) {
        bc_ref steps[SPV_MAX_COORDINATES] = {0};
        for (uint32_t k = 0; k < 2; k++) steps[k] = spv_to(im, KVM_I32, spv_part(im, offsets, 2 * n + k));
        taps[order[n]] = take_tap(f, steps, false);
    }
    for (uint32_t n = 0; n < 4; n++) values[n] = taps[order[n]].texel[f->asked->gathered_channel];
}

/* ---- Coordinates ---- */

static void measure(footprint *f) {
    spv_importer *im = f->im;
    const spv_type *type = f->image->type;
    bc_ref is_filled = BC_NONE;
    for (uint32_t k = 0; k < spv_image_rank(type); k++) {
        f->lengths[k] = spv_to(im, KVM_I32, spv_image_length(im, f->image, k));
        is_filled = spv_both(im, is_filled, spv_op_int(im, BC_GT, f->lengths[k], 0));
    }
    spv_assert(im, is_filled, "a sampled image must have from 1 to 2^31 - 1 texels along each axis");
    if (type->image.dim != SpvDimCube) return;
    bc_ref is_square = spv_op2(im, BC_EQ, f->lengths[0], f->lengths[1]);
    bc_ref spare = spv_op_int(im, BC_REM, f->lengths[2], SPV_CUBE_FACES);
    spv_assert(im, spv_both(im, is_square, spv_op_int(im, BC_EQ, spare, 0)),
               "a cube must have 6 square faces");
}

static void choose_layer(footprint *f) {
    spv_importer *im = f->im;
    bool is_cube = f->image->type->image.dim == SpvDimCube;
    int faces = is_cube ? SPV_CUBE_FACES : 1;
    bc_ref layer = spv_to(im, KVM_I32, spv_op1(im, BC_ROUND, f->asked->coordinates[f->axes + is_cube]));
    layer = clamp_index(im, layer, spv_op_int(im, BC_DIV, f->lengths[f->axes], faces));
    f->layer = spv_op_int(im, BC_MUL, layer, faces);
}

static void place(footprint *f, bool has_neighbours) {
    spv_importer *im = f->im;
    SpvDim dim = f->image->type->image.dim;
    const bc_ref *given = f->asked->coordinates;
    bc_ref half = bc_float(&im->b, KVM_F32, 0.5), at[SPV_MAX_COORDINATES] = {given[0], given[1], given[2]};
    if (dim == SpvDimCube) {
        face_point point = project(im, given);
        f->face = point.face;
        for (uint32_t k = 0; k < 2; k++) {
            bc_ref slope = spv_op2(im, BC_DIV, k ? point.t : point.s, point.distance);
            at[k] = spv_op2(im, BC_ADD, spv_op2(im, BC_MUL, slope, half), half);
        }
    }
    for (uint32_t k = 0; k < f->axes; k++) {
        bc_ref x = dim == SpvDimRect ? at[k] : spv_op2(im, BC_MUL, at[k], spv_to(im, KVM_F32, f->lengths[k]));
        if (has_neighbours) x = spv_op2(im, BC_SUB, x, half);
        bc_ref whole = spv_op1(im, BC_FLOOR, x);
        f->weights[k] = spv_op2(im, BC_SUB, x, whole);
        /* So far out, every address mode has lost its precision. The limit keeps steps from wrapping. */
        f->first[k] = spv_op_int(im, BC_MIN, spv_to(im, KVM_I32, whole), INT32_MAX - INT16_MAX);
        f->first[k] = spv_op_int(im, BC_MAX, f->first[k], INT16_MAX - INT32_MAX);
        if (!f->asked->operands.offset.type) continue;
        bc_ref offset = spv_to(im, KVM_I32, spv_integer(im, f->asked->operands.offset, k, true));
        f->first[k] = spv_op2(im, BC_ADD, f->first[k], offset);
    }
}

static void look_up(spv_importer *im, const spv_pointer *image, void *context, bc_ref *texel) {
    footprint f = {.im = im,
                   .image = image,
                   .sampler = image->sampler ? image->sampler : image->storage->sampler,
                   .asked = context,
                   .axes = spv_image_axes(image->type),
                   .layer = BC_NONE,
                   .face = BC_NONE};
    SPV_NEED(im, f.sampler, "an image is sampled without a sampler");
    bool is_linear = !f.sampler->is_nearest && image->type->image.channel->kind == SPV_FLOAT;
    measure(&f);
    if (image->type->image.is_arrayed) choose_layer(&f);
    place(&f, is_linear || f.asked->gathers);
    if (f.asked->gathers)
        gather(&f, texel);
    else
        filter(&f, is_linear, texel);
}

static bc_ref float_part(spv_importer *im, uint32_t operand, uint32_t k) {
    return spv_to(im, KVM_F32, spv_part(im, spv_numbers_at(im, operand), k));
}

static void sample(spv_importer *im, bool gathers, bool compares, bool is_projective) {
    spv_pointer image = spv_image_at(im, 3);
    lookup asked = {.reference = compares ? float_part(im, 5, 0) : BC_NONE,
                    .gathers = gathers,
                    .gathered_channel = gathers && !compares ? spv_constant_at(im, 5) : 0,
                    .operands = spv_image_operands_at(im, gathers || compares ? 6 : 5)};
    SPV_NEED(im, asked.gathered_channel < SPV_CHANNELS, "a gather names no channel");
    uint32_t count =
        spv_image_axes(image.type) + (image.type->image.dim == SpvDimCube) + image.type->image.is_arrayed;
    for (uint32_t k = 0; k < count; k++) asked.coordinates[k] = float_part(im, 4, k);
    if (is_projective) {
        bc_ref divisor = float_part(im, 4, count);
        for (uint32_t k = 0; k < count; k++)
            asked.coordinates[k] = spv_op2(im, BC_DIV, asked.coordinates[k], divisor);
        if (compares) asked.reference = spv_op2(im, BC_DIV, asked.reference, divisor);
    }
    spv_read_image(im, &image, look_up, &asked);
}

bool spv_sample(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpImageSampleImplicitLod:
    case SpvOpImageSampleExplicitLod: sample(im, false, false, false); break;
    case SpvOpImageSampleDrefImplicitLod:
    case SpvOpImageSampleDrefExplicitLod: sample(im, false, true, false); break;
    case SpvOpImageSampleProjImplicitLod:
    case SpvOpImageSampleProjExplicitLod: sample(im, false, false, true); break;
    case SpvOpImageSampleProjDrefImplicitLod:
    case SpvOpImageSampleProjDrefExplicitLod: sample(im, false, true, true); break;
    case SpvOpImageGather: sample(im, true, false, false); break;
    case SpvOpImageDrefGather: sample(im, true, true, false); break;
    default: return false;
    }
    return true;
}
