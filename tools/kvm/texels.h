/* In a shader's image of a format such as rgba8, an integer stands for a fraction. Pictures and floats are
 * scaled to match. Both functions leave any other array as it is, and fill in `error` if they return false.
 */
#ifndef TOOLS_KVM_TEXELS_H
#define TOOLS_KVM_TEXELS_H

#include "tools/arrays/array.h"

/* `picture_depth` is 8 or 16 if the values are a picture's samples, else 0. */
bool texels_from_fractions(const kvm_param_info *param, int picture_depth, array *values, kvm_error *error);

/* For saving as a picture. The caller releases `fractions`, which may share the memory of `values`. */
bool texels_to_fractions(const kvm_param_info *param, int picture_depth, const array *values,
                         array *fractions, kvm_error *error);

#endif
