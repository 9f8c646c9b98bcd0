/* Parameters that are matrices, or arrays of them, as the command line and Python show them. */
#ifndef TOOLS_COMMON_MATRICES_H
#define TOOLS_COMMON_MATRICES_H

#include <kvmrt/kvm.h>
#include <stdio.h>

static inline bool param_is_matrix(const kvm_param_info *param) {
    return param->rows && !param->type.rank;
}

/* How many parameters the user gives as one, from this one on: a matrix has one for each row. */
static inline uint32_t param_width(const kvm_param_info *param) {
    return param_is_matrix(param) ? param->rows : 1;
}

static inline uint32_t param_columns(const kvm_param_info *param) {
    return param->type.rank && param->rows ? param->type.components / param->rows : param->type.components;
}

/* As kvm_format_type, but "f32x3x3[]" for matrices. */
static inline void param_format_type(char *out, size_t size, const kvm_param_info *param) {
    kvm_type scalars = param->type;
    if (param->rows) scalars.components = 1;
    char name[32];
    int length = (int)kvm_format_type(name, sizeof name, scalars) - (scalars.rank ? scalars.rank + 1 : 0);
    if (param->rows)
        (void)snprintf(out, size, "%.*sx%ux%u%s", length, name, param->rows, param_columns(param),
                       name + length);
    else
        (void)snprintf(out, size, "%s", name);
}

#endif
