/* The vocabulary of every kvmrt header: statuses, errors, types and the allocator.
 * No number or layout here ever changes; enumerations only grow. */
#ifndef KVMRT_TYPES_H
#define KVMRT_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define KVM_API __attribute__((visibility("default")))
#else
#define KVM_API
#endif

typedef enum kvm_status {
    KVM_OK = 0,
    KVM_PENDING = 1,            /* not an error: the wait ended before the work did */
    KVM_ERROR_ARGUMENT = 2,     /* a null handle, a wrong type, a range outside its buffer */
    KVM_ERROR_STATE = 3,        /* a wait in a callback, a mapped buffer, a forked child */
    KVM_ERROR_MEMORY = 4,       /* an allocation failed, or would pass `max_memory` */
    KVM_ERROR_FILE = 5,         /* a file cannot be read or written */
    KVM_ERROR_MODULE = 6,       /* a source or module is malformed, or does not verify */
    KVM_ERROR_VERSION = 7,      /* a module or executor is newer than this library */
    KVM_ERROR_TRAP = 8,         /* a bad index, a zero divisor, a bad step or a failed assert */
    KVM_ERROR_REFUSED = 9,      /* a launch or copy that the language forbids */
    KVM_ERROR_CANCELLED = 10,   /* the work, or work that it needed, was cancelled */
    KVM_ERROR_NO_DEVICE = 11,   /* the device is absent */
    KVM_ERROR_UNSUPPORTED = 12, /* the device lacks a feature, or offers less than the module needs */
    KVM_ERROR_DEVICE = 13       /* a driver call failed, or the device is lost */
} kvm_status;

/* A place in a source file. Lines and columns count from 1; line 0 means unknown. */
typedef struct kvm_place {
    uint32_t line, column;
    char file[1024];
} kvm_place;

/* What went wrong. The caller owns it and there is nothing to free. Texts are UTF-8, end in a NUL,
 * are empty where they do not apply, and are cut if they do not fit. */
typedef struct kvm_error {
    kvm_status status;
    uint32_t has_thread;
    uint32_t thread[3]; /* the `gid` of a thread that trapped */
    uint32_t reserved0;
    uint64_t submission; /* the kvm_event_id of the work that failed first, or 0 */
    kvm_place at;        /* the instruction at fault */
    kvm_place call;      /* if that is in a func: the `call` in the kernel or host function that led to it */
    kvm_place launch;    /* the `launch` line that queued it */
    char function[256];  /* the kernel or host function */
    char message[1024];
    char hint[256]; /* how to mend it */
    uint64_t reserved[16];
} kvm_error;

typedef enum kvm_severity {
    KVM_SEVERITY_ERROR = 0,
    KVM_SEVERITY_NOTE = 1 /* explains the error before it */
} kvm_severity;

/* One of the faults found in a source or module. Its texts are never NULL, and live for the callback. */
typedef struct kvm_diagnostic {
    kvm_severity severity;
    uint32_t line, column; /* from 1, the column in characters; 0 if unknown */
    uint32_t length;       /* characters to underline; 0 if unknown */
    const char *file;
    const char *message;
    const char *hint;
    const char *source_line; /* without its line break; empty if the source is not at hand */
} kvm_diagnostic;

/* These are also the file format's type numbers. */
typedef enum kvm_scalar {
    KVM_NO_TYPE = 0,
    KVM_BOOL = 1,
    KVM_I32 = 2,
    KVM_U32 = 3,
    KVM_I64 = 4,
    KVM_U64 = 5,
    KVM_F32 = 6,
    KVM_F64 = 7,
    /* array elements only */
    KVM_I8 = 8,
    KVM_U8 = 9,
    KVM_I16 = 10,
    KVM_U16 = 11,
    KVM_F16 = 12,
    KVM_BF16 = 13
} kvm_scalar;

typedef enum kvm_access { KVM_IN = 1, KVM_OUT = 2, KVM_INOUT = 3 } kvm_access;

enum { KVM_MAX_RANK = 4, KVM_MAX_COMPONENTS = 4 };

/* `in f32x3[,]` is {KVM_F32, 3, 2, KVM_IN}, and `u32` is {KVM_U32, 1, 0, 0}. */
typedef struct kvm_type {
    uint8_t scalar;     /* a kvm_scalar */
    uint8_t components; /* 1, or 2 to 4 for a vector */
    uint8_t rank;       /* 0, or 1 to 4 for an array */
    uint8_t access;     /* a kvm_access for an array, else 0 */
} kvm_type;

typedef enum kvm_layout_kind {
    KVM_LAYOUT_SCALAR = 0,
    KVM_LAYOUT_ARRAY =
        1, /* also a vector; and a matrix, by its rows if it is row-major, else by its columns */
    KVM_LAYOUT_STRUCT = 2
} kvm_layout_kind;

/* The most levels below a parameter's layout, and the most parts on all of them together. */
enum { KVM_MAX_LAYOUT_DEPTH = 16, KVM_MAX_LAYOUT_PARTS = 1 << 16 };

/* A type as a shader lays it out. It takes less than 4 GiB, but for a run-time array: that is either the
 * whole layout, or its last member. A bool is a u32. */
typedef struct kvm_layout {
    const char *name; /* a member's; else, or if the shader has no names, empty */
    kvm_layout_kind kind;
    kvm_scalar scalar;              /* a scalar's type */
    uint32_t offset;                /* bytes from the start of the struct or block that it is a member of */
    uint32_t length;                /* a struct's members, or an array's elements: 0 for a run-time array */
    uint32_t stride;                /* bytes from one element to the next */
    const struct kvm_layout *parts; /* a struct's members, or an array's element */
} kvm_layout;

typedef enum kvm_resource {
    KVM_PUSH_CONSTANT = 0,
    KVM_UNIFORM_BUFFER = 1,
    KVM_STORAGE_BUFFER = 2,
    KVM_STORAGE_IMAGE = 3,
    KVM_SAMPLED_IMAGE = 4
} kvm_resource;

/* What a parameter was in the shader that its kernel came from: a block, one member of a block, or an
 * image. An image's layout is that of one texel, and has the name of its format, such as "rgba8". */
typedef struct kvm_binding {
    kvm_resource resource;
    uint32_t set, binding; /* zeros for a push constant */
    bool is_packed; /* the parameter holds the layout's scalars without padding; else its bytes, as words */
    kvm_layout layout;
} kvm_binding;

typedef enum kvm_function_kind { KVM_FUNC = 0, KVM_KERNEL = 1, KVM_HOST = 2 } kvm_function_kind;

/* What a kernel may need and a device may lack. */
typedef enum kvm_feature {
    KVM_FEATURE_F64 = 1 << 0,
    KVM_FEATURE_INT64 = 1 << 1,
    KVM_FEATURE_ATOMIC64 = 1 << 2
} kvm_feature;

/* `resize` works as realloc does, frees when `size` is 0, and is called from any thread. */
typedef struct kvm_allocator {
    void *(*resize)(void *user, void *block, size_t size);
    void *user;
} kvm_allocator;

#endif
