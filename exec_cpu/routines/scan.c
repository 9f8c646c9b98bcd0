/* Running sums that read memory once. The additions are exactly those of std/scan.kasm, so floats keep their
 * bits: that totals each stretch, scans the totals a warp's width at a time, and then scans each stretch.
 *
 * Here a thread takes the stretches of one such row of totals together. It totals them, waits for the sum of
 * the rows before, passes the new sum on, and scans them while they are still in its cache. */
#include "exec_cpu/routines/scan.h"

#include "bytecode/support/error.h"

#include <sched.h>

/* As in std/scan.kasm. */
enum { ROW = CPU_SCAN_ROW, MOST_STRETCHES = 16384, LEAST_STRETCH = 2048 };

/* Every earlier ticket is with a thread that is running. */
bool cpu_await_carry(cpu_scanning *s, const kvm_job *job, uint32_t ticket) {
    while (atomic_load_explicit(&s->carried_to, memory_order_acquire) != ticket) {
        if (cpu_is_stopped(job)) return false;
        (void)sched_yield();
    }
    return true;
}

static kvm_status run(const kvm_job *job, void *state, void *scratch) {
    cpu_scanning *s = state;
    (void)scratch;
    for (uint32_t k; cpu_take_ticket(job, &s->next_ticket, s->ticket_count, &k);) s->loop(s, job, k);
    return KVM_OK;
}

static kvm_status end_scan(kvm_job *job, kvm_plan *plan, kvm_error *error) {
    const kvm_allocator *allocator = &((const cpu_scanning *)plan->state)->services->allocator;
    (void)job, (void)error;
    allocator->resize(allocator->user, plan->state, 0);
    return KVM_OK;
}

static cpu_scan_loop *loop_for(const cpu_isa *isa) {
#ifdef __x86_64__
    if (isa == &cpu_isa_avx512) return cpu_scan_stretches_avx512;
    if (isa == &cpu_isa_avx2) return cpu_scan_stretches_avx2;
#endif
    (void)isa;
    return cpu_scan_stretches_generic;
}

static kvm_status plan_scan(const kvm_services *services, const cpu_isa *isa, kvm_scalar type,
                            const kvm_job *job, kvm_plan *plan, kvm_error *error) {
    cpu_scanning *s = services->allocator.resize(services->allocator.user, NULL, sizeof *s);
    if (!s) return bc_out_of_memory(error);
    size_t count = job->args[0].shape[0];
    size_t stretch = cpu_count_parts(cpu_count_parts(count, MOST_STRETCHES), ROW) * ROW;
    if (stretch < LEAST_STRETCH) stretch = LEAST_STRETCH;
    *s = (cpu_scanning){.services = services,
                        .loop = loop_for(isa),
                        .type = type,
                        .is_exclusive = job->args[1].bits[0],
                        .items = cpu_bytes_of(&job->args[0]),
                        .count = count,
                        .stretch = stretch,
                        .ticket_count = (uint32_t)cpu_count_parts(count, ROW * stretch)};
    *plan =
        (kvm_plan){.pieces = cpu_least(s->ticket_count, services->cpu_threads), .state = s, .then = end_scan};
    return KVM_OK;
}

const cpu_routine cpu_scan = {plan_scan, run};
