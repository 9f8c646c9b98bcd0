/* One run of the entry on one device, and how two such runs differ. */
#ifndef TOOLS_KVM_TRIAL_H
#define TOOLS_KVM_TRIAL_H

#include "tools/kvm/entry.h"
#include "tools/kvm/transcript.h"

typedef struct trial {
    kvm_device *device;
    kvm_value *args, *returned;
    kvm_status status;
    kvm_error error;
    transcript printed; /* kept only for --compare */
} trial;

/* Gives a trial of zeros room for results, and `args` with a copy of each array that the entry may write.
 * Release it even if this fails. */
exit_status trial_fork(trial *made, kvm_vm *vm, const entry *callee, const kvm_value *args);
void trial_release(trial *made, const entry *callee);

/* Whether it ended in a way that the program decides, and so should on every device. */
static inline bool trial_has_verdict(const trial *done) {
    return done->status == KVM_OK || done->status == KVM_ERROR_TRAP || done->status == KVM_ERROR_REFUSED;
}

/* Fails with the first difference between two trials that have verdicts. */
exit_status trials_compare(const entry *callee, const trial *a, const trial *b);

#endif
