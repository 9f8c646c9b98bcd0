#include "exec_cpu/isa.h"

#include "bytecode/support/error.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports knows it. */
static bool has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

/* These match the compiler flags in meson.build. */
static const cpu_isa *avx2(void) {
    __builtin_cpu_init();
    bool has = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
               __builtin_cpu_supports("popcnt") && has_f16c();
    return has ? &cpu_isa_avx2 : NULL;
}

static const cpu_isa *avx512(void) {
    bool has = avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
    return has ? &cpu_isa_avx512 : NULL;
}

void cpu_brand(char *text, size_t size) {
    unsigned words[13] = {0}, *w = words;
    for (unsigned leaf = 0x80000002; leaf <= 0x80000004 && __get_cpuid(leaf, w, w + 1, w + 2, w + 3); leaf++)
        w += 4;
    char *brand = (char *)words;
    for (size_t length = strlen(brand); length && brand[length - 1] == ' ';) brand[--length] = '\0';
    bc_copy_text(text, size, *brand ? brand + strspn(brand, " ") : "CPU");
}
#else
static const cpu_isa *avx2(void) {
    return NULL;
}

static const cpu_isa *avx512(void) {
    return NULL;
}

void cpu_brand(char *text, size_t size) {
    bc_copy_text(text, size, "CPU");
}
#endif

kvm_status cpu_choose_isa(const char *name, const cpu_isa **isa, kvm_error *error) {
    const struct {
        const char *name;
        const cpu_isa *isa;
    } best_first[] = {{"avx512", avx512()}, {"avx2", avx2()}, {"generic", &cpu_isa_generic}};
    bool forced = name && *name;
    for (size_t k = 0; k < BC_COUNT(best_first); k++) {
        *isa = best_first[k].isa;
        if (forced ? strcmp(name, best_first[k].name) != 0 : !*isa) continue;
        return *isa ? KVM_OK
                    : bc_fail(error, KVM_ERROR_NO_DEVICE,
                              "KVM_CPU_ISA asks for %s, which this processor lacks", name);
    }
    return bc_fail(error, KVM_ERROR_NO_DEVICE, "KVM_CPU_ISA is '%.100s', and must be avx512, avx2 or generic",
                   name);
}
