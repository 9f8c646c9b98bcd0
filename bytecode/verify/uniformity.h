/* Checks that the whole block provably reaches each barrier together. */
#ifndef BYTECODE_VERIFY_UNIFORMITY_H
#define BYTECODE_VERIFY_UNIFORMITY_H

#include "bytecode/analysis/flow.h"
#include "bytecode/verify/checker.h"

/* Checks the kernel or func at c->at, whose scalar code `flow` describes, and summarises a func. */
void bc_check_uniformity(bc_checker *c, bc_flow *flow);

#endif
