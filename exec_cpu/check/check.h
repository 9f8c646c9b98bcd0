/* The executor that looks for races and NaNs; docs/checking.md gives its rules.
 *
 * It interprets a kernel as it was written, with no optional pass, on one thread and one block after another.
 * So a finding is the same every time, and the other CPU code needs no hook for it. */
#ifndef EXEC_CPU_CHECK_CHECK_H
#define EXEC_CPU_CHECK_CHECK_H

#include <kvmrt/executor.h>

/* A device's index is the kvm_check bits that it applies. */
extern const kvm_executor chk_executor;

#endif
