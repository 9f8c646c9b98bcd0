/* Launches that have exact sums. accumulator.h says how they work. */
#ifndef EXEC_CPU_SUMS_SUMS_H
#define EXEC_CPU_SUMS_SUMS_H

#include "exec_cpu/native/native.h"

/* Wraps the plan that cpu_plan_tiers made, so that the sums are rounded into their arrays after it. */
kvm_status cpu_plan_sums(const kvm_services *services, const kvm_job *job, kvm_plan *plan, kvm_error *error);

/* The executor's `run` for such a plan. */
kvm_status cpu_run_sums(kvm_job *job, void *state, uint64_t first, uint64_t count, void *scratch,
                        kvm_error *error);

#endif
