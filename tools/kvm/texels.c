#include "tools/kvm/texels.h"

#include "tools/arrays/internal.h"
#include "tools/common/image_formats.h"
#include "tools/common/messages.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The integer that stands for 1.0; 0 if integers stand for themselves, as in rgba8ui, or there are none. */
static uint32_t full_scale_of(const kvm_param_info *param) {
    if (!param_is_float_image(param)) return 0;
    kvm_scalar scalar = (kvm_scalar)param->type.scalar;
    return scalar == KVM_U8    ? UINT8_MAX
           : scalar == KVM_U16 ? UINT16_MAX
           : scalar == KVM_I8  ? INT8_MAX
           : scalar == KVM_I16 ? INT16_MAX
                               : 0;
}

static bool make_doubles(const array *values, array *doubles, kvm_error *error) {
    *doubles = (array){.scalar = KVM_F64, .axes = values->axes};
    memcpy(doubles->shape, values->shape, sizeof doubles->shape);
    doubles->data = doubles->owned = calloc(array_count(values) + 1, sizeof(double));
    if (!doubles->owned) return ARRAY_NO_MEMORY(error);
    return array_convert(values, KVM_F64, doubles->owned, &(uint64_t){0}, error);
}

/* NumPy holds a picture in these types, but also counts and heights, which must not be scaled. */
static bool check_unambiguous(const kvm_param_info *param, const array *values, kvm_error *error) {
    bool is_bytes = values->scalar == KVM_U8;
    if (!param_is_float_image(param) || values->scalar == param->type.scalar) return true;
    if (!is_bytes && values->scalar != KVM_U16) return true;
    return ARRAY_BAD(
        error,
        "for an image of the format %s, %s may be a picture's samples or plain numbers: save the "
        "array as floats, divided by %d if it is a picture",
        param->binding->layout.name, is_bytes ? "uint8" : "uint16", is_bytes ? UINT8_MAX : UINT16_MAX);
}

bool texels_from_fractions(const kvm_param_info *param, int picture_depth, array *values, kvm_error *error) {
    if (!picture_depth && !check_unambiguous(param, values, error)) return false;
    uint32_t full_scale = full_scale_of(param), given_scale = (1U << picture_depth) - 1;
    if (!full_scale || given_scale == full_scale || !(picture_depth || scalar_is_float(values->scalar)))
        return true;
    values->full_scale = given_scale;
    array scaled;
    bool done = make_doubles(values, &scaled, error);
    array_release(values);
    *values = scaled;
    double *each = scaled.owned,
           least = param->type.scalar == KVM_I8 || param->type.scalar == KVM_I16 ? -1 : 0;
    for (uint64_t left = done ? array_count(values) : 0; left; left--, each++) {
        if (!(*each >= least && *each <= 1))
            return ARRAY_BAD(error,
                             "a float for an image of the format %s must be from %g to 1, and one is %g",
                             param->binding->layout.name, least, *each);
        *each = rint(*each * full_scale);
    }
    if (done && given_scale > full_scale)
        say_note("%s: the picture's samples of %d bits are rounded to the format %s", param->name,
                 picture_depth, param->binding->layout.name);
    return done;
}

bool texels_to_fractions(const kvm_param_info *param, int picture_depth, const array *values,
                         array *fractions, kvm_error *error) {
    array texels = *values;
    texels.full_scale = full_scale_of(param);
    texels.owned = NULL;
    *fractions = texels;
    return !texels.full_scale || texels.full_scale == (1U << picture_depth) - 1 ||
           make_doubles(&texels, fractions, error);
}
