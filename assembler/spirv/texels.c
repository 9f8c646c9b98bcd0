/* The formats of images, and loading and storing one texel. */
#include "assembler/spirv/images.h"

#define FORMAT(name, number, scalar, channels, encoding) \
    { name, SpvImageFormat##number, KVM_##scalar, channels, SPV_##encoding }

/* The formats of 1, 2 and 4 channels of one kind. */
#define FAMILY(name, number, scalar, encoding)              \
    FORMAT("rgba" name, Rgba##number, scalar, 4, encoding), \
        FORMAT("rg" name, Rg##number, scalar, 2, encoding), FORMAT("r" name, R##number, scalar, 1, encoding)

/* The first that suits a texel's type is the default. */
static const spv_format formats[] = {
    FAMILY("32f", 32f, F32, AS_STORED),
    FAMILY("16f", 16f, F16, AS_STORED),
    FAMILY("8", 8, U8, NORMALIZED),
    FAMILY("16", 16, U16, NORMALIZED),
    FAMILY("8_snorm", 8Snorm, I8, NORMALIZED),
    FAMILY("16_snorm", 16Snorm, I16, NORMALIZED),
    FAMILY("32i", 32i, I32, AS_STORED),
    FAMILY("16i", 16i, I16, AS_STORED),
    FAMILY("8i", 8i, I8, AS_STORED),
    FAMILY("32ui", 32ui, U32, AS_STORED),
    FAMILY("16ui", 16ui, U16, AS_STORED),
    FAMILY("8ui", 8ui, U8, AS_STORED),
    FORMAT("r64i", R64i, I64, 1, AS_STORED),
    FORMAT("r64ui", R64ui, U64, 1, AS_STORED),
    FORMAT("r11f_g11f_b10f", R11fG11fB10f, F16, 3, R11G11B10),
    FORMAT("rgb10_a2", Rgb10A2, F32, 4, RGB10A2),
    FORMAT("rgb10_a2ui", Rgb10a2ui, U16, 4, RGB10A2),
    FORMAT("rgb32f", Unknown, F32, 3, AS_STORED),
    FORMAT("rgb8", Unknown, U8, 3, NORMALIZED),
    FORMAT("srgb8_alpha8", Unknown, U8, 4, SRGB),
    FORMAT("srgb8", Unknown, U8, 3, SRGB),
};

static bool is_normalized(const spv_format *format) {
    return format->encoding == SPV_NORMALIZED || format->encoding == SPV_SRGB;
}

/* Of a channel, as the shader sees it. */
static kvm_scalar register_type(const spv_format *format) {
    return is_normalized(format) ? KVM_F32 : bc_widened(format->scalar);
}

const spv_format *spv_format_of(spv_importer *im, const spv_type *image, const char *name) {
    const spv_format *suiting[BC_COUNT(formats)];
    const char *names[BC_COUNT(formats)], *define = spv_find_setting(im, name, "format");
    uint32_t count = 0;
    for (const spv_format *f = formats; f < formats + BC_COUNT(formats); f++) {
        if (register_type(f) != spv_register_type(image->image.channel)) continue;
        if (image->image.format != SpvImageFormatUnknown && image->image.format != f->number) continue;
        if (image->image.is_depth && f->channels > 1) continue;
        if (image->image.is_storage && f->encoding == SPV_SRGB) continue;
        names[count] = f->name;
        suiting[count++] = f;
    }
    if (!count) return NULL;
    return suiting[define ? spv_read_choice(im, define, names, count) : 0];
}

const kvm_layout *spv_texel_layout(spv_importer *im, const spv_format *format) {
    kvm_layout *vector = BC_NEW(im->module->arena, kvm_layout, 2), *scalar = vector + 1;
    *scalar = (kvm_layout){.name = format->channels > 1 ? "" : format->name, .scalar = format->scalar};
    *vector = (kvm_layout){.name = format->name,
                           .kind = KVM_LAYOUT_ARRAY,
                           .length = format->channels,
                           .stride = bc_scalar_size(format->scalar),
                           .parts = scalar};
    return format->channels > 1 ? vector : scalar;
}

uint32_t spv_image_axes(const spv_type *image) {
    SpvDim dim = image->image.dim;
    return dim == SpvDim1D || dim == SpvDimBuffer ? 1 : dim == SpvDim3D ? 3 : 2;
}

uint32_t spv_image_rank(const spv_type *image) {
    return spv_image_axes(image) + (image->image.is_arrayed || image->image.dim == SpvDimCube);
}

bc_ref spv_image_length(spv_importer *im, const spv_pointer *image, uint32_t coordinate) {
    return spv_length(im, *image->storage->refs, spv_image_rank(image->type) - 1 - coordinate);
}

spv_pointer spv_texel_pointer(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates) {
    kvm_scalar stored = image->storage->format->scalar, wide = bc_widened(stored);
    spv_type *channel = BC_NEW(im->scratch, spv_type, 1);
    *channel = (spv_type){.kind = bc_is_float(wide) ? SPV_FLOAT : SPV_INT,
                          .notes = image->type->notes,
                          .scalar = channel,
                          .scalars = 1,
                          .leaves = 1,
                          .width = 8 * bc_scalar_size(stored),
                          .is_signed = bc_is_signed(wide)};
    spv_pointer p = *image;
    p.type = channel;
    p.rank = spv_image_rank(image->type);
    for (uint32_t k = 0; k < p.rank; k++) p.indices[p.rank - 1 - k] = coordinates[k];
    return p;
}

void spv_blank_texel(spv_importer *im, const spv_pointer *image, bc_ref *texel) {
    const spv_format *format = image->storage->format;
    for (uint32_t k = 0; k < SPV_CHANNELS; k++)
        texel[k] = spv_to(im, register_type(format), spv_u32(im, k == 3 && format->channels < 4));
}

/* The greatest integer that a channel holds. */
static int64_t full_scale(const spv_format *format, uint32_t channel) {
    if (format->encoding == SPV_RGB10A2) return channel < 3 ? 1023 : 3;
    return (1LL << (8 * bc_scalar_size(format->scalar) - bc_is_signed(bc_widened(format->scalar)))) - 1;
}

static bc_ref linear_from_srgb(spv_importer *im, bc_ref x) {
    bc_ref base = spv_op2(im, BC_DIV, spv_op2(im, BC_ADD, x, spv_like(im, x, 0.055)), spv_like(im, x, 1.055));
    bc_ref curved = spv_op2(im, BC_POW, base, spv_like(im, x, 2.4));
    bc_ref straight = spv_op2(im, BC_DIV, x, spv_like(im, x, 12.92));
    return spv_op3(im, BC_SELECT, spv_op2(im, BC_LE, x, spv_like(im, x, 0.04045)), straight, curved);
}

void spv_load_texel(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates, bc_ref *texel) {
    const spv_format *format = image->storage->format;
    spv_pointer p = spv_texel_pointer(im, image, coordinates);
    for (uint32_t k = 0; k < format->channels; k++) {
        p.offset = k;
        bc_ref x = spv_access(im, &p, BC_LOAD, BC_NONE, BC_NONE);
        if (is_normalized(format)) {
            x = spv_to(im, KVM_F32, x);
            x = spv_op2(im, BC_DIV, x, spv_like(im, x, (double)full_scale(format, k)));
            if (p.type->is_signed) x = spv_op2(im, BC_MAX, x, spv_like(im, x, -1));
        }
        texel[k] = format->encoding == SPV_SRGB && k < 3 ? linear_from_srgb(im, x) : x;
    }
}

/* These floats are halves without a sign, and with fewer bits of fraction. As Vulkan allows, they round
 * toward zero, which is done before the half could round up. */
static bc_ref to_small_float(spv_importer *im, bc_ref x, uint32_t channel) {
    int fraction_bits = channel < 2 ? 6 : 5;
    double greatest = 0x1p16 - (1 << (15 - fraction_bits)), steps = 1 << (14 + fraction_bits);
    bc_ref size = spv_op2(im, BC_MIN, spv_op2(im, BC_MAX, x, spv_like(im, x, 0)), spv_like(im, x, greatest));
    bc_ref normal = spv_op_int(im, BC_AND, spv_bits(im, KVM_U32, size), -(1 << (23 - fraction_bits)));
    bc_ref tiny = spv_op1(im, BC_FLOOR, spv_op2(im, BC_MUL, size, spv_like(im, x, steps)));
    tiny = spv_op2(im, BC_MUL, tiny, spv_like(im, x, 1 / steps));
    bc_ref is_tiny = spv_op2(im, BC_LT, size, spv_like(im, x, 0x1p-14));
    size = spv_op3(im, BC_SELECT, is_tiny, tiny, spv_bits(im, KVM_F32, normal));
    /* NaN and positive infinity stay. */
    return spv_op3(im, BC_SELECT, spv_op2(im, BC_LE, x, spv_like(im, x, 0x1.fffffep127)), size, x);
}

static bc_ref encode(spv_importer *im, const spv_format *format, uint32_t channel, bc_ref x) {
    kvm_scalar wide = bc_widened(format->scalar);
    if (format->encoding == SPV_R11G11B10) return to_small_float(im, x, channel);
    if (format->encoding == SPV_AS_STORED && (wide == format->scalar || wide == KVM_F32)) return x;
    int64_t most = full_scale(format, channel);
    if (register_type(format) != KVM_F32) {
        x = spv_op_int(im, BC_MIN, x, most);
        return bc_is_signed(wide) ? spv_op_int(im, BC_MAX, x, -most - 1) : x;
    }
    /* Rounding comes first, since the conversion makes 0 of a NaN. */
    bc_ref scale = spv_like(im, x, (double)most);
    x = spv_to(im, KVM_I32, spv_op1(im, BC_ROUND, spv_op2(im, BC_MUL, x, scale)));
    x = spv_op_int(im, BC_MIN, spv_op_int(im, BC_MAX, x, bc_is_signed(wide) ? -most : 0), most);
    x = spv_to(im, wide, x);
    return wide == KVM_F32 ? spv_op2(im, BC_DIV, x, scale) : x;
}

void spv_store_texel(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates, spv_value texel) {
    const spv_format *format = image->storage->format;
    spv_pointer p = spv_texel_pointer(im, image, coordinates);
    bc_ref blank[SPV_CHANNELS];
    spv_blank_texel(im, image, blank);
    for (uint32_t k = 0; k < format->channels; k++) {
        bc_ref x = k < texel.type->scalars ? spv_to(im, register_type(format), texel.parts[k]) : blank[k];
        p.offset = k;
        spv_access(im, &p, BC_STORE, BC_NONE, encode(im, format, k, x));
    }
}
