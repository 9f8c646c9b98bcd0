/* The default float environment: round to nearest, keep subnormals, trap on nothing. The host program may
 * have chosen another, which it gets back with its flags as they were. */
#ifndef VM_SUPPORT_FLOATS_H
#define VM_SUPPORT_FLOATS_H

#include <fenv.h>
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

typedef struct vm_floats {
    bool replaced;
    uint32_t mxcsr;
    fenv_t saved;
} vm_floats;

static inline void vm_floats_enter(vm_floats *floats) {
#if defined(__x86_64__)
    /* Saving the x87 unit's state takes longer than a small launch, so look first. */
    enum { DEFAULT_MXCSR = 0x1f80, MXCSR_FLAGS = 0x3f, DEFAULT_X87 = 0x37f };
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    floats->mxcsr = _mm_getcsr();
    floats->replaced = (floats->mxcsr & ~MXCSR_FLAGS) != DEFAULT_MXCSR || x87 != DEFAULT_X87;
    if (!floats->replaced) return;
#endif
    (void)fegetenv(&floats->saved);
    (void)fesetenv(FE_DFL_ENV);
}

static inline void vm_floats_leave(const vm_floats *floats) {
#if defined(__x86_64__)
    if (!floats->replaced) {
        if (_mm_getcsr() != floats->mxcsr) _mm_setcsr(floats->mxcsr);
        return;
    }
#endif
    (void)fesetenv(&floats->saved);
}

#endif
