/* An image is an array of texels, whose dimensions are its coordinates in reverse: [layer or z, y, x]. */
#ifndef ASSEMBLER_SPIRV_IMAGES_H
#define ASSEMBLER_SPIRV_IMAGES_H

#include "assembler/spirv/importer.h"

enum { SPV_CHANNELS = 4, SPV_MAX_COORDINATES = 3, SPV_CUBE_FACES = 6 };

typedef enum spv_encoding {
    SPV_AS_STORED,
    SPV_NORMALIZED, /* an integer stands for its share of the type's greatest value */
    SPV_SRGB,       /* likewise, and then sRGB's curve makes all but alpha linear; only for sampling */
    /* The formats that pack a texel into a word. Their channels are held in a type that has all their values.
     */
    SPV_R11G11B10,
    SPV_RGB10A2
} spv_encoding;

typedef struct spv_format {
    const char *name;
    SpvImageFormat number;
    kvm_scalar scalar;
    uint8_t channels;
    spv_encoding encoding;
} spv_format;

/* The optional operands of an image instruction. Each has no type if it is absent. */
typedef struct spv_image_operands {
    spv_value lod, offset, gather_offsets;
} spv_image_operands;

/* ---- texels.c ---- */

/* The declared format, or else the one that a define or the texel's type gives. */
const spv_format *spv_format_of(spv_importer *im, const spv_type *image, const char *name);
const kvm_layout *spv_texel_layout(spv_importer *im, const spv_format *format);

/* The coordinates that filtering and offsets apply to, and those with a layer or a face. */
uint32_t spv_image_axes(const spv_type *image);
uint32_t spv_image_rank(const spv_type *image);

/* `image` points at one image. The length is a u32, and the coordinates are checked as any index is. */
bc_ref spv_image_length(spv_importer *im, const spv_pointer *image, uint32_t coordinate);
spv_pointer spv_texel_pointer(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates);

/* Leaves the channels that the format lacks as they are. */
void spv_load_texel(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates, bc_ref *texel);
void spv_store_texel(spv_importer *im, const spv_pointer *image, const bc_ref *coordinates, spv_value texel);

/* Zeros, but for an alpha of 1 if the format has none. */
void spv_blank_texel(spv_importer *im, const spv_pointer *image, bc_ref *texel);

/* ---- images.c ---- */

spv_pointer spv_image_at(spv_importer *im, uint32_t k);
spv_image_operands spv_image_operands_at(spv_importer *im, uint32_t k);

/* Runs `read` on the image that the pointer chooses, and makes what it gives the current result. */
void spv_read_image(spv_importer *im, const spv_pointer *image, spv_action *read, void *context);

/* ---- sampling.c ---- */

bool spv_sample(spv_importer *im);

#endif
