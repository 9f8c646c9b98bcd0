/* The layout of DLPack's tensors, major version 1. */
#ifndef TOOLS_PYTHON_DLPACK_H
#define TOOLS_PYTHON_DLPACK_H

#include <stdint.h>

enum { DLPACK_MAJOR = 1 };
enum {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_COMPLEX = 5,
    DLPACK_BOOL = 6
};
enum { DLPACK_READ_ONLY = 1, DLPACK_IS_COPY = 2 };

typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL if it is row-major */
    uint64_t byte_offset;
} dlpack_tensor;

/* A capsule named "dltensor" points to one of these. */
typedef struct dlpack_managed {
    dlpack_tensor tensor;
    void *manager;
    void (*deleter)(struct dlpack_managed *self);
} dlpack_managed;

/* And one named "dltensor_versioned" to this. */
typedef struct dlpack_versioned {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

#endif
