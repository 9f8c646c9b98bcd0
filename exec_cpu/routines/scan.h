/* What scan.c shares with its loops, which are compiled for each instruction set. */
#ifndef EXEC_CPU_ROUTINES_SCAN_H
#define EXEC_CPU_ROUTINES_SCAN_H

#include "exec_cpu/routines/routines.h"

enum { CPU_SCAN_ROW = 32 };

typedef struct cpu_scanning cpu_scanning;

/* Scans the stretches of one ticket. */
typedef void cpu_scan_loop(cpu_scanning *s, const kvm_job *job, uint32_t ticket);
cpu_scan_loop cpu_scan_stretches_generic, cpu_scan_stretches_avx2, cpu_scan_stretches_avx512;

struct cpu_scanning {
    const kvm_services *services;
    cpu_scan_loop *loop;
    kvm_scalar type;
    bool is_exclusive;
    void *items;
    size_t count, stretch;
    uint32_t ticket_count;
    atomic_uint next_ticket;
    atomic_uint carried_to; /* the ticket whose turn it is to use `carried` */
    uint64_t carried;
};

/* False if the launch is stopped first. */
bool cpu_await_carry(cpu_scanning *s, const kvm_job *job, uint32_t ticket);

#endif
