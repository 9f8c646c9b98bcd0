/* The unified address space: device allocations, a module's global variables, and pinned host memory.
 * Device addresses mean nothing to the host, have gaps between them, and are never given out twice. */
#ifndef CUDA_STANDIN_MACHINE_REGIONS_H
#define CUDA_STANDIN_MACHINE_REGIONS_H

#include "tests/cuda_standin/base.h"

typedef enum region_kind { REGION_DEVICE, REGION_VARIABLE, REGION_PINNED } region_kind;

typedef struct region {
    uint64_t address, size;
    uint8_t *bytes;
    region_kind kind;
    int device;
    bool is_borrowed; /* pinned where the caller had it */
} region;

typedef struct address_space {
    region *regions; /* sorted by address */
    size_t count;
    uint64_t used; /* of the device addresses */
} address_space;

/* A region of garbage, valid until the next change to `space`. NULL if the host refuses that much. */
const region *region_add(address_space *space, region_kind kind, int device, uint64_t size);
/* Pins bytes of the caller's. False if any of them are in a region. */
bool region_borrow(address_space *space, int device, uint8_t *bytes, uint64_t size);
void region_remove(address_space *space, const region *gone);
/* The region that holds this address, or NULL. */
const region *region_find(const address_space *space, uint64_t address);

static inline bool region_holds(const region *r, uint64_t address, uint64_t size) {
    return address - r->address < r->size && size <= r->size - (address - r->address);
}

#endif
