/* From a verified kernel to code that a GPU executor translates one instruction at a time.
 * dispatch.h has the host's side: variants, slices, arguments and reports.
 *
 * GPU code is lowered code (see lower.h) in which nothing traps, prints or needs setting up.
 *
 * Values
 *   - code.params are the inputs, in the order of the interface's: numbers (never a bool) and arrays.
 *   - The only built-ins are the components of BC_LID and BC_BID, and they are the hardware's: the thread in
 *     its workgroup, and the workgroup in its dispatch. Without `has_3d_ids`, only lid.x appears. With native
 *     warps, the thread whose number in the workgroup (x fastest) is n must be lane n % 32 of warp n / 32.
 *   - Shared and local arrays start with any contents; `bits` counts their elements. Ignore those that no
 *     instruction names. There are tables only under `keeps_tables`.
 *   - Take an array's type from its value, not from the function: it may have become integers of the same
 *     size, or 32-bit words. Memory that is read as words must be padded to a whole word.
 *   - A register may be assigned many times. One that some path leaves unassigned may hold anything there.
 *
 * Instructions: none of BC_CASES_NOT_ON_GPU, and math and RAND_U32 only where `keeps` says so.
 *   - Flow is as in lowered code; RETURN may stand anywhere. Instructions may follow a jump.
 *   - Every access is in bounds. Its index, a u32 below 2^31 or a u64, counts elements.
 *   - Atomics are relaxed, at the device's scope (the workgroup's for a shared array), and never on a local
 *     array. ATOMIC_LOAD must see other threads' writes, and on the stop word the host's. FENCE is
 *     acquire-release for all memory.
 *   - A shift's count is below the width, and an integer divisor is never 0.
 *   - BARRIER orders all memory in the workgroup. Every thread of the workgroup reaches the same one, except,
 *     under `barriers_ignore_exits`, those that have returned.
 *   - A warp instruction has one more operand, its last: the u32 mask of its members. Exactly those lanes
 *     run it, all with that mask. Three are needed, and only with native warps:
 *         u32 = WARP_BALLOT bool, mask     0 in the bits of lanes that are no members
 *         u32 = WARP_SHFL u32, lane, mask  the lane is a member
 *         WARP_SYNC mask
 *   - Whatever bc_gpu_target.has denies is gone, or is used only as that comment says. */
#ifndef BYTECODE_GPU_GPU_H
#define BYTECODE_GPU_GPU_H

#include "bytecode/gpu/dispatch.h"

/* An operation that a device may lack. */
typedef struct bc_gpu_need {
    bc_op op;
    kvm_scalar type;   /* of the first operand; for an access, of the array */
    kvm_scalar result; /* for TO */
    bool shared;       /* an access to a shared or local array */
    bool fast;         /* the kernel is `fast` */
} bc_gpu_need;

typedef struct bc_gpu_target {
    bool (*keeps)(bc_op op, kvm_scalar type, bool fast); /* as in bc_target */
    const bc_settings *settings;                         /* likewise */
    bc_distrust distrusts_arithmetic;                    /* likewise */

    /* Whether the executor does this exactly as bc_eval does. NULL denies everything. It is asked about:
     *
     *   DIV SQRT FMA       floats, unless `fast`. Denied, DIV and SQRT may remain, as estimates on normal
     *                      numbers that need only Vulkan's precision
     *   MIN MAX            floats
     *   COPYSIGN NEG ABS   floats
     *   ISNAN ISINF ROUND  floats
     *   TO                 float to integer. Denied, it remains for operands that fit the result
     *   TO                 a 64-bit integer to f32. Denied, it remains where it may round twice
     *   DIV REM MOD        signed. Denied, DIV remains but never as MIN / -1; the others go
     *   ROTL MULHI CLZ CTZ POPCNT BREV   every integer type
     *   PACK_F16 UNPACK_F16
     *   LOAD               a storage-only type; stands for STORE too. Denied f16 and bf16 become u16, denied
     *                      i8 and i16 become u8 and u16, and those two become words
     *   ATOMIC_*           floats. If one on an array is denied, the array becomes integers
     *   ATOMIC_MIN ATOMIC_MAX   integers
     *   WARP_ALL WARP_ANY  with native warps
     *   WARP_MATCH WARP_ADD WARP_MIN WARP_MAX   likewise, and only i32 and u32
     *   BLOCK_ANY BLOCK_ALL   a BARRIER with a result, among the threads that attend it */
    bool (*has)(const void *device, bc_gpu_need need);
    const void *device;

    bool native_warps;          /* the hardware runs 32 lanes together; else warps are emulated */
    bool needs_whole_warps;     /* ...but only in a workgroup whose width is a multiple of 32 */
    bool barriers_ignore_exits; /* a barrier does not wait for a thread that has returned */
    bool has_3d_ids;            /* a workgroup may have the block's shape, if at most 64 deep */
    bool has_f64;               /* the passes may use f64 for an f32's sake */
    bool rounds_loosely;        /* FLOOR and CEIL may give a zero of either sign, and TRUNC is not trusted */
    bool truncates_wrongly;     /* so even a `fast` kernel does without TRUNC and ROUND */
    bool keeps_tables;          /* the executor writes tables into its code; else they are inputs */
    bool never_skips_arms;      /* it masks lanes where a GPU would branch, so a select is always cheaper */
    bool pays_for_untaken_arms; /* so rare accesses leave their loops, and traps are recorded in one place */
    bool overlaps_loads;        /* it gains from loads in flight, and has no limit on loops: not software */
    bool keeps_order; /* its compiler starts few loads earlier than they stand. AMD's needs no such help */
    /* A trip of a loop counts as one iteration for each so many instructions. 0 means 64, which suits a
     * driver whose limit on loops keeps fuel scarce. */
    uint32_t iteration_instructions;
} bc_gpu_target;

typedef struct bc_gpu_kernel {
    const bc_module *module;
    const bc_function *function;
    bc_code code;
    const bc_gpu_interface *interface;
} bc_gpu_kernel;

/* Runs under bc_try, and fails, as bc_lower_host does. */
bc_gpu_kernel *bc_lower_for_gpu(bc_arena *arena, const bc_module *module, uint32_t function,
                                const bc_gpu_target *target, bc_gpu_variant variant, kvm_error *error);

extern const bc_pass bc_gpu_passes[];

#endif
