#include "bytecode/gradient/spectra.h"

#include <string.h>

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* A matrix is a vector for each row. A module from elsewhere may use the library's names for anything. */
static bool are_vectors(const bc_param *params, uint32_t count, kvm_type like) {
    for (uint32_t k = 0; k < count; k++)
        if (!bc_same_shape(params[k].type, like)) return false;
    return !like.rank && bc_is_float(like.scalar);
}

ad_spectrum ad_spectrum_of(const bc_module *module, uint32_t func) {
    const bc_function *function = &module->functions.at[func];
    const char *name = module->functions.at[function->adjoint - 1].name;
    bool is_svd = starts_with(name, "std_svd_adjoint_");
    if (!is_svd && !starts_with(name, "std_eigen_adjoint_")) return (ad_spectrum){0};
    unsigned side = function->params.count, cells = side * side;
    if (side < 2 || side > AD_MOST_SIDE || function->results.count != (1u + is_svd) * side + 1)
        return (ad_spectrum){0};
    kvm_type row = function->params.at[0].type;
    if (row.components != side || !are_vectors(function->params.at, side, row) ||
        !are_vectors(function->results.at, function->results.count, row))
        return (ad_spectrum){0};

    ad_spectrum found = is_svd ? (ad_spectrum){.side = side, .values = cells, .v = cells + side}
                               : (ad_spectrum){.side = side, .u = side, .v = side};
    for (unsigned j = 1; j < side; j++) {
        for (unsigned i = 0; i < j; i++) {
            found.pairs[found.pair_count++] = (ad_pair){i, j, 1};
            if (is_svd) found.pairs[found.pair_count++] = (ad_pair){i, j, -1};
        }
    }
    return found;
}

bc_ref ad_gap(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results, ad_pair pair) {
    const bc_ref *values = results + spectrum->values;
    return bc_op2(b, BC_SUB, bc_op_float(b, BC_MUL, values[pair.j], pair.sign), values[pair.i]);
}

bc_ref ad_largest_value(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results) {
    const bc_ref *values = results + spectrum->values;
    bc_ref first = bc_op1(b, BC_ABS, values[0]);
    bc_ref size = bc_op2(b, BC_MAX, first, bc_op1(b, BC_ABS, values[spectrum->side - 1]));
    bc_ref is_zero = bc_op_float(b, BC_EQ, size, 0);
    return bc_op3(b, BC_SELECT, is_zero, bc_float(b, bc_scalar_of(b->code, size), 1), size);
}

/* It must agree with the library's std_over_gap to the bit. */
bc_ref ad_is_close(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results, ad_pair pair) {
    bc_ref gap = ad_gap(b, spectrum, results, pair);
    bc_ref share = bc_op2(b, BC_DIV, gap, ad_largest_value(b, spectrum, results));
    bc_ref square = bc_op2(b, BC_MUL, share, share);
    return bc_op_float(b, BC_EQ, bc_op_float(b, BC_ADD, square, 16), 16);
}

bc_ref ad_has_close_pair(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results) {
    bc_ref any = bc_int(b, KVM_BOOL, false);
    for (unsigned k = 0; k < spectrum->pair_count; k++)
        any = bc_op2(b, BC_OR, any, ad_is_close(b, spectrum, results, spectrum->pairs[k]));
    return any;
}
