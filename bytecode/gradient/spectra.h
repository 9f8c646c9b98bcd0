/* The part of the derivative of `svd` and `eigen` that std/linalg.kasm leaves to the transformation.
 *
 * Turning two vectors within their plane changes the loss at some rate, the **torque**. The derivative by the
 * matrix has a term for each pair: its torque over the gap between its values. Where the values are
 * **close**, that is 0 / 0, and no adjoint that arrives holds the limit. The library leaves such terms out.
 */
#ifndef BYTECODE_GRADIENT_SPECTRA_H
#define BYTECODE_GRADIENT_SPECTRA_H

#include "bytecode/builder.h"
#include "bytecode/module.h"

enum { AD_MOST_SIDE = 3, AD_MOST_PAIRS = 6, AD_MOST_SPECTRUM_SCALARS = 21 };

/* Columns i and j. With a sign of -1 they turn one way in u and the other in v, and their gap is a sum. */
typedef struct ad_pair {
    unsigned i, j;
    int sign;
} ad_pair;

/* The planes of columns 0 and 1, 0 and 2, and 1 and 2 have the numbers 0 to 2. */
static inline unsigned ad_plane_of(ad_pair pair) {
    return pair.i + pair.j - 1;
}

static inline ad_pair ad_pair_in(unsigned plane) {
    return (ad_pair){plane / 2, 1 + (plane > 0), 1};
}

/* The results of a decomposition, as places among their scalars. For `eigen`, v is u. */
typedef struct ad_spectrum {
    unsigned side; /* 0 for any other func */
    unsigned u, values, v;
    unsigned pair_count;
    ad_pair pairs[AD_MOST_PAIRS];
} ad_spectrum;

ad_spectrum ad_spectrum_of(const bc_module *module, uint32_t func);

static inline bool ad_is_value(const ad_spectrum *spectrum, unsigned place) {
    return place - spectrum->values < spectrum->side;
}

/* These take the registers of the results. */
bc_ref ad_gap(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results, ad_pair pair);
bc_ref ad_largest_value(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results);
bc_ref ad_is_close(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results, ad_pair pair);
bc_ref ad_has_close_pair(bc_builder *b, const ad_spectrum *spectrum, const bc_ref *results);

#endif
