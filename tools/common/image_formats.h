/* What kvm and the Python package both ask about a shader's image. */
#ifndef TOOLS_COMMON_IMAGE_FORMATS_H
#define TOOLS_COMMON_IMAGE_FORMATS_H

#include <kvmrt/kvm.h>
#include <string.h>

/* Whether the parameter is an image whose texels the shader sees as floats, as with rgba8. */
static inline bool param_is_float_image(const kvm_param_info *param) {
    const kvm_binding *binding = param->binding;
    /* Only the formats of integers, such as r32i and rgba8ui, have that letter. */
    return binding && binding->resource >= KVM_STORAGE_IMAGE && !strchr(binding->layout.name, 'i');
}

#endif
