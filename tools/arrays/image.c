/* PNG pictures as arrays of rows, columns and channels. Samples are never gamma-corrected. */
#include "tools/arrays/internal.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNATURE_SIZE = 8, MAX_CHANNELS = 4, BEST_DEFLATE_RATIO = 1032 };

static const char *const channel_names[] = {"", "grey", "grey and alpha", "RGB", "RGBA"};

/* What libpng's callbacks reach, and what must outlive its longjmp. */
typedef struct png_job {
    kvm_error *error;
    const char *failure; /* how a message from libpng starts */
    const unsigned char *next, *end;
    kvm_writer writer;
    void *user;
    unsigned char *row;
} png_job;

static void on_error(png_structp png, png_const_charp message) {
    png_job *job = png_get_error_ptr(png);
    array_set_error(job->error, job->writer ? KVM_ERROR_FILE : KVM_ERROR_ARGUMENT, "%s: %s", job->failure,
                    message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png;
    (void)message;
}

bool image_suits(kvm_type type, kvm_error *error) {
    if (type.rank == 2 || (type.rank == 3 && type.components == 1)) return true;
    array_set_error(error, KVM_ERROR_ARGUMENT, "%s cannot be a picture", name_of_type(type).text);
    array_set_hint(error, "a picture is T[,] (grey), Tx2[,] to Tx4[,], or T[,,] with the channels last");
    return false;
}

/* ---- Reading ---- */

bool image_recognise(const unsigned char *bytes, size_t size) {
    return size >= SIGNATURE_SIZE && png_sig_cmp(bytes, 0, SIGNATURE_SIZE) == 0;
}

static void on_read(png_structp png, png_bytep to, size_t size) {
    png_job *job = png_get_io_ptr(png);
    if (size > (size_t)(job->end - job->next)) png_error(png, "it is cut short");
    memcpy(to, job->next, size);
    job->next += size;
}

static bool decode_rows(png_structp png, png_infop info, png_job *job, array *values) {
    png_set_read_fn(png, job, on_read);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    uint32_t height = png_get_image_height(png, info);
    /* A few bytes must not be able to claim terabytes. */
    if (saturating_product(png_get_rowbytes(png, info), height) / BEST_DEFLATE_RATIO >
        (size_t)(job->end - job->next))
        png_error(png, "it is cut short");

    png_set_expand(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size_t row_size = png_get_rowbytes(png, info);
    unsigned char *samples = calloc(height, row_size);
    if (!samples) return ARRAY_NO_MEMORY(job->error);
    *values = (array){.scalar = png_get_bit_depth(png, info) == 16 ? KVM_U16 : KVM_U8,
                      .axes = 3,
                      .shape = {height, png_get_image_width(png, info), png_get_channels(png, info)},
                      .data = samples,
                      .owned = samples};
    for (int pass = 0; pass < passes; pass++)
        for (uint32_t row = 0; row < height; row++) png_read_row(png, samples + row * row_size, NULL);
    png_read_end(png, NULL);
    return true;
}

static bool decode_or_unwind(png_structp png, png_infop info, png_job *job, array *values) {
    if (setjmp(png_jmpbuf(png))) return false;
    return decode_rows(png, info, job, values);
}

/* Returns what the change would lose, or NULL. An even number of channels ends with alpha. */
static const char *change_pixel(const unsigned char *from, size_t from_channels, unsigned char *to,
                                size_t to_channels, size_t size) {
    static const unsigned char opaque[] = {0xff, 0xff};
    size_t colour_step = from_channels >= 3 ? size : 0;
    const unsigned char *alpha = from_channels % 2 == 0 ? from + (from_channels - 1) * size : opaque;
    for (size_t colour = 0; colour < 3; colour++) {
        if (colour == 0 || to_channels >= 3)
            memcpy(to + colour * size, from + colour * colour_step, size);
        else if (memcmp(from, from + colour * colour_step, size) != 0)
            return "colour";
    }
    if (to_channels % 2 == 0)
        memcpy(to + (to_channels - 1) * size, alpha, size);
    else if (memcmp(alpha, opaque, size) != 0)
        return "transparency";
    return NULL;
}

static bool change_channels(array *values, kvm_type type, kvm_error *error) {
    size_t from = values->shape[2], to = type.components, size = kvm_scalar_size(values->scalar);
    size_t pixels = values->shape[0] * values->shape[1];
    unsigned char *changed = calloc(pixels, to * size);
    if (!changed) return ARRAY_NO_MEMORY(error);
    for (size_t i = 0; i < pixels; i++) {
        const char *lost =
            change_pixel(values->data + i * from * size, from, changed + i * to * size, to, size);
        if (!lost) continue;
        free(changed);
        array_set_error(error, KVM_ERROR_ARGUMENT, "the picture is %s, and %s (%s) would lose its %s",
                        channel_names[from], name_of_type(type).text, channel_names[to], lost);
        type.components = (uint8_t)from;
        array_set_hint(error, "make the parameter %s, or convert the picture", name_of_type(type).text);
        return false;
    }
    free(values->owned);
    values->data = values->owned = changed;
    values->shape[2] = to;
    return true;
}

bool image_read(const unsigned char *bytes, size_t size, kvm_type type, array *values, kvm_error *error) {
    *values = (array){0};
    if (size == 0) return ARRAY_BAD(error, "the file is empty");
    if (!image_recognise(bytes, size)) return content_refuse(bytes, size, "a PNG file", error);
    if (!image_suits(type, error)) return false;

    png_job job = {.error = error, .failure = "the PNG file is damaged", .next = bytes, .end = bytes + size};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &job, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    bool done = info ? decode_or_unwind(png, info, &job, values) : ARRAY_NO_MEMORY(error);
    png_destroy_read_struct(&png, &info, NULL);
    if (done && type.rank == 2 && values->shape[2] != type.components)
        done = change_channels(values, type, error);
    if (!done) {
        array_release(values);
        return false;
    }
    if (type.rank == 2 && type.components == 1) values->axes = 2;
    if (scalar_is_float((kvm_scalar)type.scalar))
        values->full_scale = values->scalar == KVM_U16 ? UINT16_MAX : UINT8_MAX;
    return true;
}

/* ---- Writing ---- */

static void on_write(png_structp png, png_bytep bytes, size_t size) {
    png_job *job = png_get_io_ptr(png);
    if (!job->writer(job->user, bytes, size)) png_error(png, "the write failed");
}

static void on_flush(png_structp png) {
    (void)png;
}

static unsigned sample_of(kvm_scalar scalar, const void *from, unsigned full_scale, uint64_t *clamped) {
    double value = (double)scalar_load(scalar, from);
    if (scalar_is_float(scalar)) value = floor(value * full_scale + 0.5);
    if (value >= 0 && value <= full_scale) return (unsigned)value;
    ++*clamped;
    return value > 0 ? full_scale : 0;
}

static size_t channels_of(const array *values) {
    return values->axes == 3 ? values->shape[2] : 1;
}

static void encode_rows(png_structp png, png_infop info, png_job *job, const array *values, int depth,
                        uint64_t *clamped) {
    static const int colour_types[] = {0, PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGB_ALPHA};
    png_set_write_fn(png, job, on_write, on_flush);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png, info, (png_uint_32)values->shape[1], (png_uint_32)values->shape[0], depth,
                 colour_types[channels_of(values)], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    const unsigned char *from = values->data;
    size_t size = kvm_scalar_size(values->scalar), row_samples = values->shape[1] * channels_of(values);
    for (uint64_t row = 0; row < values->shape[0]; row++) {
        unsigned char *to = job->row;
        for (size_t i = 0; i < row_samples; i++, from += size) {
            unsigned sample = sample_of(values->scalar, from, (1U << depth) - 1, clamped);
            if (depth == 16) *to++ = (unsigned char)(sample >> 8);
            *to++ = (unsigned char)sample;
        }
        png_write_row(png, job->row);
    }
    png_write_end(png, NULL);
}

static bool encode_or_unwind(png_structp png, png_infop info, png_job *job, const array *values, int depth,
                             uint64_t *clamped) {
    if (setjmp(png_jmpbuf(png))) return false;
    encode_rows(png, info, job, values, depth, clamped);
    return true;
}

bool image_write(const array *values, int depth, kvm_writer writer, void *user, uint64_t *clamped,
                 kvm_error *error) {
    size_t height = values->shape[0], width = values->shape[1], channels = channels_of(values);
    *clamped = 0;
    if (height == 0 || width == 0 || channels == 0 || height > PNG_UINT_31_MAX || width > PNG_UINT_31_MAX ||
        channels > MAX_CHANNELS)
        return ARRAY_BAD(
            error, "the shape is %s, but a picture has 1 to 2^31 - 1 rows and columns, and 1 to 4 channels",
            name_of_shape(values).text);

    png_job job = {.error = error, .failure = "cannot make the PNG file", .writer = writer, .user = user};
    job.row = calloc(width * channels, (size_t)depth / 8);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &job, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    bool done =
        info && job.row ? encode_or_unwind(png, info, &job, values, depth, clamped) : ARRAY_NO_MEMORY(error);
    png_destroy_write_struct(&png, &info);
    free(job.row);
    return done;
}
