/* Gradients. A tape records a VM's work, and then gives the derivatives of its results by its inputs.
 * The rules at the top of kvm.h hold here too.
 *
 * A tape records every launch, host function, fill, copy and upload that any thread submits to its VM. What
 * is downloaded and uploaded again counts as a constant. Recording changes no result, and a gradient changes
 * no buffer. Wrapped memory is a buffer like any other, for as long as it stays wrapped.
 *
 * While a tape records, a submission waits until the host function before it has ended. So one from a
 * callback gives KVM_ERROR_STATE. */
#ifndef KVMRT_TAPE_H
#define KVMRT_TAPE_H

#include <kvmrt/kvm.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kvm_tape kvm_tape;

typedef struct kvm_tape_options {
    size_t size;
    /* Up to so many bytes, the tape keeps all that a gradient will read. Beyond that it keeps checkpoints,
     * and a gradient runs the work between them again. 0: 96 MiB, or a quarter of a lower `max_memory`. */
    uint64_t ample_bytes;
} kvm_tape_options;

/* Makes a tape that is recording. Several may record at once. */
KVM_API kvm_status kvm_tape_begin(kvm_vm *vm, const kvm_tape_options *options, kvm_tape **tape,
                                  kvm_error *error);

/* Stops recording, if it has not stopped. A tape that runs out of memory does not disturb the work: its
 * gradients give that error. */
KVM_API kvm_status kvm_tape_end(kvm_tape *tape, kvm_error *error);

/* Also ends it, which a callback cannot. No gradient of it may be in progress. */
KVM_API void kvm_tape_release(kvm_tape *tape);

/* Some floats on a tape: an array, a number, or else an argument or a result of a host function. */
typedef struct kvm_variable {
    kvm_value array; /* all zeros for the other kinds */
    uint64_t number; /* from kvm_tape_note_number, and never an input; 0 for the other kinds */
    uint64_t call;   /* the kvm_event_id of the host function; 0: the last on the tape */
    uint32_t index;  /* of its argument or result, which is a scalar or a vector */
} kvm_variable;

/* ---- Floats in your own code. These tell all the tapes that are recording, and touch no array. ---- */

typedef struct kvm_term {
    kvm_variable from;  /* a number, a result, or an array of one float as it is now */
    uint32_t component; /* of a result */
    double slope;       /* the derivative by it */
} kvm_term;

/* Gives a **number**, which stands for a float that you have computed from the terms. It goes back to the
 * tapes in a later term, in `kvm_run_options.numbers`, in a store, or as an output. The number 0 is a
 * constant, and so is any that is older than a tape. */
KVM_API kvm_status kvm_tape_note_number(kvm_vm *vm, const kvm_term *terms, size_t count, uint64_t *number,
                                        kvm_error *error);

/* Says that you have just put a number's float into an array of one float. `value` points to it, as stored.
 */
KVM_API kvm_status kvm_tape_note_store(const kvm_value *array, const void *value, uint64_t number,
                                       kvm_error *error);

/* Says that you have carried values from one array into another, by derivatives that you do not know. A
 * gradient that would pass that way is then refused. Of `options`, which may be NULL, only the place counts.
 */
KVM_API kvm_status kvm_tape_note_detour(const kvm_value *to, const kvm_value *from,
                                        const kvm_run_options *options, kvm_error *error);

/* ---- Gradients ---- */

/* The derivative of the loss by a result, or by what an array held at the tape's end. */
typedef struct kvm_seed {
    kvm_variable output;
    kvm_value adjoint; /* of the output's type and shape; or all zeros if the output is the loss itself */
} kvm_seed;

typedef struct kvm_gradient_options {
    size_t size;
    /* Asked on the calling thread, about every 20 ms. True ends the call with KVM_ERROR_CANCELLED,
     * once the earlier work that it depends on has ended. It may cancel that work. */
    bool (*should_stop)(void *user);
    void *user;
    uint64_t checks; /* kvm_check bits for its launches. With 0, each is checked as the recorded one was */
} kvm_gradient_options;

/* Gives the derivative of the loss by each input: by an argument, or by what an array held at the tape's
 * start. For an array that was made later, that is what it first held, or was first filled with.
 *
 * Each gradient has its input's type and shape, but f32 for 16-bit floats. The caller releases the buffer of
 * each that is an array. The tape must have ended, and may be used again. The call waits.
 * KVM_ERROR_REFUSED: the gradient passes through a line that cannot be differentiated. */
KVM_API kvm_status kvm_tape_gradient(const kvm_tape *tape, const kvm_seed *seeds, size_t seed_count,
                                     const kvm_variable *inputs, kvm_value *gradients, size_t input_count,
                                     const kvm_gradient_options *options, kvm_error *error);

#ifdef __cplusplus
}
#endif

#endif
