/* The limits of the language. Each may rise in a later release; none may fall. */
#ifndef BYTECODE_LIMITS_H
#define BYTECODE_LIMITS_H

enum {
    BC_MAX_MODULE_BYTES = 64 << 20, /* a source, includes and all, or a module */
    BC_MAX_KERNEL_INSTS = 1000000,  /* after inlining */
    BC_MAX_KERNEL_MATH = 50000,     /* after inlining, a vector's components each */
    BC_MAX_NESTING = 48,            /* after inlining */
    BC_MAX_KERNEL_PARAMS = 64,
    BC_MAX_OPERANDS = 255, /* the parameters or results of other functions; the values of a print */
    BC_MAX_SHARED_BYTES = 48 << 10,
    BC_MAX_LOCAL_BYTES = 256 << 10,
    BC_MAX_BLOCK_THREADS = 1024,
    BC_MAX_PRINT_BYTES = 16 << 20, /* by one launch */
    BC_MAX_FIELD_WIDTH = 1024,     /* a print field's width or precision */
    BC_MAX_FILES = 65535,
    BC_WARP_SIZE = 32,
    BC_DEFAULT_BLOCK = 256,

    /* What lowering may make of the above: it adds levels, and a math function is many instructions. */
    BC_MAX_TRANSFORMED_PARAMS = 2 * BC_MAX_KERNEL_PARAMS, /* a transformation may give each a companion */
    BC_MAX_LOWERED_NESTING = 128,
    BC_MAX_LOWERED_INSTS = 16000000
};

#endif
