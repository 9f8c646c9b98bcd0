/* The parts of the Vulkan executor that need no driver: dividing chunks, and what a profile trusts. */
#include "bytecode/support/arena.h"
#include "exec_vulkan/driver/spans.h"
#include "exec_vulkan/spirv/spirv.h"
#include "tests/unit/assembling.h"

enum { CHUNK = 1 << 16, SLOTS = 64 };

static vk_span *take(vk_spans *spans, uint64_t size) {
    vk_span *span = vk_spans_take(spans, size);
    if (span && span->size > size) vk_spans_cut(spans, span, size, calloc(1, sizeof *span));
    return span;
}

static void mark(bool *in_use, const vk_span *span, bool taken) {
    ck_assert_uint_le(span->offset + span->size, CHUNK);
    bool was_right = true;
    for (uint64_t at = span->offset; at < span->offset + span->size; at++) {
        was_right &= in_use[at] != taken;
        in_use[at] = taken;
    }
    ck_assert(was_right);
}

static void give(vk_spans *spans, bool *in_use, vk_span *span) {
    mark(in_use, span, false);
    vk_spans_absorb(spans, span, &bc_libc_allocator);
    vk_spans_give(spans, span);
}

START_TEST(spans_never_overlap_and_merge_again)
{
    static bool in_use[CHUNK];
    vk_spans spans = {0};
    vk_span *slots[SLOTS] = {0}, *whole = calloc(1, sizeof *whole);
    whole->size = CHUNK;
    vk_spans_give(&spans, whole);
    uint32_t random = 1;
    for (int step = 0; step < 10000; step++) {
        random = random * 1664525 + 1013904223;
        vk_span **slot = &slots[random >> 26];
        uint64_t size = 1 + (random >> 8) % 1000;
        if (*slot) give(&spans, in_use, *slot);
        *slot = *slot ? NULL : take(&spans, size);
        if (!*slot) continue;
        ck_assert_uint_eq((*slot)->size, size);
        mark(in_use, *slot, true);
    }
    for (int i = 0; i < SLOTS; i++)
        if (slots[i]) give(&spans, in_use, slots[i]);
    ck_assert_ptr_null(vk_spans_take(&spans, CHUNK + 1));
    whole = vk_spans_take(&spans, CHUNK);
    ck_assert_ptr_nonnull(whole);
    ck_assert_ptr_null(vk_spans_take(&spans, 1));
    free(whole);
}
END_TEST

typedef struct translation {
    const bc_module *module;
    vks_profile profile;
    uint32_t checks;
    kvm_error error;
} translation;

static void translate(void *context) {
    translation *t = context;
    vks_kernel kernel =
        vks_compile(test_arena, t->module, 0, BC_GPU_FIRST_VARIANT, &t->profile, NULL, &t->error);
    t->checks = kernel.interface->sites.count;
}

static bool is_checked(const char *body, vks_profile profile) {
    const char *source = bc_sprintf(
        test_arena,
        "const T: u32[9] = 1,2,3,4,5,6,7,8,9\nconst S: u32[3] = 1,2,4\nkernel k(y: inout u32[])\n%s\nend\n",
        body);
    translation t = {.module = accepted(assemble(source)).module, .profile = profile};
    ck_assert_msg(bc_try(test_arena, translate, &t) == KVM_OK, "%s", t.error.message);
    return t.checks;
}

START_TEST(a_faulty_driver_keeps_its_checks_but_a_gpu_trusts_an_edge)
{
    const vks_profile sound = {0}, gpu = {.miscompiles_integers = true},
                      software = {.miscompiles_integers = true, .is_software = true};
    const char *clamped = "y[gid.x] = T[min(gid.x, 8)]",
               *edge = "return if gid.x == 0\ny[gid.x] = y[gid.x] + y[gid.x - 1]";
    ck_assert(!is_checked(clamped, sound) && is_checked(clamped, gpu) && is_checked(clamped, software));
    ck_assert(!is_checked(edge, sound) && !is_checked(edge, gpu) && is_checked(edge, software));
}
END_TEST

START_TEST(a_table_that_needs_no_memory_keeps_only_the_checks_that_can_fail)
{
    const vks_profile software = {.miscompiles_integers = true, .is_software = true};
    ck_assert(!is_checked("y[gid.x] = S[mulhi(y[gid.x], 3)]", software));
    ck_assert(is_checked("y[gid.x] = S[mulhi(y[gid.x], 4)]", software));
    ck_assert(is_checked("i = mulhi(y[gid.x], 3)\ny[gid.x] = S[i] + T[i]", software));
}
END_TEST

int main(void) {
    Suite *suite = suite_create("vulkan parts");
    TCase *all = add_case_with_arena(suite, "all");
    tcase_add_test(all, spans_never_overlap_and_merge_again);
    tcase_add_test(all, a_faulty_driver_keeps_its_checks_but_a_gpu_trusts_an_edge);
    tcase_add_test(all, a_table_that_needs_no_memory_keeps_only_the_checks_that_can_fail);
    return run_suite(suite);
}
