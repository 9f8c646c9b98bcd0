/* Where two singular values or eigenvalues are equal, their vectors may **turn** within their plane. A value
 * that this changes depends on the **basis** that the decomposition happened to choose:
 *
 *     u @ v.T,  u @ diag(log(s)) @ v.T,  det(u)           are invariant
 *     u,  outer(u0, u0) - outer(u1, u1),  u @ diag(t) @ v.T    are not, for a loaded t
 *
 * Whether a value is invariant is a question about polynomials. A **trial** answers it as the Schwartz-Zippel
 * test does: it computes the code twice modulo a prime, from arbitrary inputs, once with the vectors turned.
 * Any other operation is a hash of its operands, and a branch mixes its arms. So a trial may miss that a
 * value is invariant, but takes a changing one for invariant only by a chance of about 2^-32 for each degree.
 */
#ifndef BYTECODE_GRADIENT_BASES_H
#define BYTECODE_GRADIENT_BASES_H

#include "bytecode/gradient/spectra.h"
#include "bytecode/gradient/tree.h"

typedef struct ad_trial ad_trial;

/* Turns the results of a decomposition, whose values in that plane are equal. The nodes in `is_opaque`, which
 * may be NULL, count as inputs. */
const ad_trial *ad_try_turning(const ad_tree *tree, const ad_node *call, const ad_spectrum *spectrum,
                               unsigned plane, const bool *is_opaque);

bool ad_is_invariant(const ad_trial *trial, const ad_node *node);

/* Whether the node stores a scalar of u or v to its place in a matrix of a parameter. */
bool ad_stores_basis(const ad_trial *trial, const ad_node *node);

/* For bc_dependence.bases. */
uint64_t ad_find_stored_bases(const ad_tree *tree);

/* For bc_adjoint.shown_planes, once the activity is known. */
unsigned ad_find_shown_planes(const ad_tree *tree, uint64_t bases);

#endif
