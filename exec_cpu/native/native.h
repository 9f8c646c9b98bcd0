/* The native tier, as the library sees it. LLVM runs in a program of its own, compiler/, so that it can
 * neither crash its host, nor hold up its exit, nor stay in its memory. */
#ifndef EXEC_CPU_NATIVE_NATIVE_H
#define EXEC_CPU_NATIVE_NATIVE_H

#include "exec_cpu/cpu.h"
#include "exec_cpu/interp/handlers.h"
#include "exec_cpu/native/protocol.h"

#include <limits.h>
#include <sys/types.h>

/* ---- frame.c ---- */

/* A program of one step, which calls compiled code. Its batches are those of the interpreted one. */
typedef struct cpu_native_program {
    cpu_program program; /* first, so that a batch leads here */
    uint32_t *places;    /* for each value; see cpu_request_value */
    uint32_t *lengths;   /* for each LEN: its place */
    uint32_t exchange, collective;
    cpu_entry *entry;
} cpu_native_program;

/* Runs under bc_try, in the kernel's arena. NULL if the kernel is too large to compile. */
cpu_native_program *cpu_plan_native(const cpu_program *interpreted);

/* ---- call.c ---- */

cpu_handler cpu_call_native;

/* ---- request.c ---- */

/* Runs under bc_try. */
void cpu_write_request(bc_arena *arena, const cpu_native_program *native, cpu_target target,
                       cpu_product product, bc_buffer *out);
/* Why bytes from the compiler program are no whole, good cpu_reply; or NULL. */
const char *cpu_reply_failure(const void *bytes, size_t size);

/* ---- process.c ---- */

typedef struct cpu_toolchain {
    char path[PATH_MAX];
    struct {
        char llvm[16];
        int64_t size, seconds, nanoseconds;
    } identity; /* changes with the compiler program */
    cpu_target target;
    bool is_expected; /* this build and this processor have native code, so a user should hear why not */
} cpu_toolchain;

/* Returns why there is none, or NULL. */
const char *cpu_find_toolchain(const cpu_isa *isa, cpu_toolchain *toolchain);

/* Starts the program to see whether it can, as without LLVM it cannot. Else leaves `why` alone. */
void cpu_probe_toolchain(const cpu_toolchain *toolchain, char *why, size_t size);

/* One run of the compiler program. */
typedef struct cpu_compilation {
    pid_t process;
    int socket, errors; /* its standard input and standard error */
    const char *unsent; /* borrowed */
    size_t unsent_size;
    bc_buffer reply;
} cpu_compilation;

/* Returns 0 or an errno. */
int cpu_start_compilation(cpu_compilation *c, const cpu_toolchain *toolchain, const void *request,
                          size_t size);
/* Under bc_try. Moves what bytes it can within the time, and returns whether no more will come. */
bool cpu_advance_compilation(cpu_compilation *c, bc_arena *arena, int wait_ms);
/* The first line of a program that has ended without a reply, as from the dynamic loader; false if none. */
bool cpu_read_complaint(const cpu_compilation *c, char *text, size_t size);
/* Kills the program if it still runs. */
void cpu_end_compilation(cpu_compilation *c);

/* ---- tiers.c ---- */

/* What the kernels of one device share. */
typedef struct cpu_tiering {
    const kvm_services *services;
    const cpu_toolchain *toolchain; /* NULL: only interpret */
    const char *missing;            /* why there is no toolchain where one is expected, or NULL */
    bool *has_notified;             /* atomic: the user has heard that kernels stay interpreted */
    cpu_policy policy;
    uint64_t forced_switch; /* if not 0, a kernel changes tier after just this many batches */
} cpu_tiering;

/* One variant of a kernel, in both tiers. */
typedef struct cpu_tiers cpu_tiers;

/* Runs under bc_try, in the kernel's arena. Starts nothing. */
cpu_tiers *cpu_new_tiers(const cpu_tiering *tiering, const kvm_kernel_source *source,
                         const cpu_program *interpreted);
/* Frees the kernel's arena too. Never waits for a compilation. */
void cpu_free_tiers(cpu_tiers *tiers);

const cpu_program *cpu_interpreted(const cpu_tiers *tiers);

/* An executor's `plan` and `run`. `terms` is as in a cpu_batch. */
kvm_status cpu_plan_tiers(cpu_tiers *tiers, const kvm_job *job, kvm_plan *plan, kvm_error *error);
kvm_status cpu_run_tiers(kvm_job *job, cpu_tiers *tiers, cpu_terms *const *terms, uint64_t first,
                         uint64_t count, void *scratch, kvm_error *error);

#endif
