/* Compiled for each instruction set, like interp/simd/. */
#include "exec_cpu/interp/simd/simd.h"
#include "exec_cpu/routines/scan.h"

enum { ROW = CPU_SCAN_ROW };

/* Signed sums wrap, and so have the bits of unsigned ones. Adding IDENTITY changes no bit. */
#define ITEM uint32_t
#define ITEM_BYTES 4
#define IDENTITY 0
#define FOR_ITEM(name) name##_u32
#include "exec_cpu/routines/scan_rows.h"

#define ITEM uint64_t
#define ITEM_BYTES 8
#define IDENTITY 0
#define FOR_ITEM(name) name##_u64
#include "exec_cpu/routines/scan_rows.h" /* NOLINT(readability-duplicate-include) */

#define ITEM float
#define ITEM_BYTES 4
#define IDENTITY (-0.0f)
#define FOR_ITEM(name) name##_f32
#include "exec_cpu/routines/scan_rows.h" /* NOLINT(readability-duplicate-include) */

#define ITEM double
#define ITEM_BYTES 8
#define IDENTITY (-0.0)
#define FOR_ITEM(name) name##_f64
#include "exec_cpu/routines/scan_rows.h" /* NOLINT(readability-duplicate-include) */

void FOR_ISA(cpu_scan_stretches)(cpu_scanning *s, const kvm_job *job, uint32_t ticket) {
    cpu_scan_loop *loop = s->type == KVM_F32   ? take_stretches_f32
                          : s->type == KVM_F64 ? take_stretches_f64
                          : bc_is_64(s->type)  ? take_stretches_u64
                                               : take_stretches_u32;
    loop(s, job, ticket);
}
