/* The terms of close pairs (spectra.h) in a kernel's backward code. */
#ifndef BYTECODE_GRADIENT_TURNS_H
#define BYTECODE_GRADIENT_TURNS_H

#include "bytecode/gradient/spectra.h"
#include "bytecode/gradient/stage.h"

/* The **cone** of a decomposition is the arithmetic that follows from its results, within its region. Its
 * values leave through **sinks**, which cannot run twice, and at the region's end. */
typedef struct ad_cone {
    struct ad_cone *next; /* of those whose regions are being reversed */
    const ad_node *call;
    ad_spectrum spectrum;
    uint8_t *marks;   /* for each node: what it follows from */
    bool has_vectors; /* that are active */
    bool mixes;       /* the values may scale the vectors */
    unsigned lost;    /* a bit for each plane whose turn may show outside the cone */
    bc_ref *inflows; /* for each node: the part of its adjoint that comes from outside the cone, or BC_NONE */
} ad_cone;

/* ---- cones.c ---- */

/* The adjoints of what the call's region gives must be set. NULL unless the call is a decomposition. */
ad_cone *ad_find_cone(ad_tree *tree, const bc_adjoint_request *request, const ad_node *call);

bool ad_follows_values(const ad_cone *cone, const ad_node *node);

/* What a node takes out of the cone, if it is a sink. None is listed twice. */
ad_nodes ad_list_leaving(ad_tree *tree, const ad_cone *cone, const ad_node *node);

/* ---- turns.c ---- */

/* Adds the cones of the region's own calls to the stage's, before the region is reversed. */
void ad_open_cones(ad_stage *s, const ad_region *region);

/* Comes before the backward code of these nodes with SUB, and behind it with ADD. */
void ad_meter_sinks(ad_stage *s, ad_node *const *nodes, uint32_t count, bc_op op);

/* Adds the terms of a call's close pairs to the adjoints of its arguments, which must have registers. */
void ad_reverse_close_pairs(ad_stage *s, const ad_node *call);

#endif
