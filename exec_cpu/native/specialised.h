/* When the CPU uses a specialised variant; see bytecode/specialise.h. tiers.c has these.
 *
 * The general variant always reaches its last tier first, so that specialising delays no result, and a launch
 * with other values has good code to fall back on. */
#ifndef EXEC_CPU_NATIVE_SPECIALISED_H
#define EXEC_CPU_NATIVE_SPECIALISED_H

#include "bytecode/specialise.h"
#include "exec_cpu/native/native.h"

/* These two finish a new variant. The first runs under bc_try. If `forced` is not 0, a kernel is specialised
 * after just that many launches, whatever its tier. */
void cpu_make_general(cpu_tiers *tiers, uint32_t forced);
void cpu_make_specialised(cpu_tiers *tiers, const cpu_tiers *general);

/* For a launch of a general variant; or NULL. */
const bc_constants *cpu_choose_constants(cpu_tiers *tiers, const kvm_job *job, const bc_argument *args);

/* Whether a specialised variant has caught up with the general one's tier. If not, takes it a stage further.
 */
bool cpu_has_caught_up(cpu_tiers *tiers, const cpu_tiers *general, const kvm_job *job);

#endif
