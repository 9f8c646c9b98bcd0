/* The disassembler's text is readable, and assembles to the same code. */
#include "tests/unit/assembling.h"

#include <glob.h>

static void check_round_trip(const assembly *a) {
    assembly again =
        accepted(assemble_with((assembly){.arena = a->arena, .path = a->path, .text = a->listing.at}));
    ck_assert_msg(same_bytes(a->stripped, again.stripped), "%s changes:\n%.2000s", a->path, a->listing.at);
}

/* Each is its own listing. */
static const char *const listings[] = {
    "const A: i8x2[2, 1] = -128, 127, 0, 1\n"
    "const B: f16[4] = 0.5, -inf, nan:0x1, -0.0\n"
    "const C: f64[3] = 5e-324, -nan, 1e+16\n",

    "kernel k(a: in f32x3[,], n: u32 = 7, v: f32x2 = vec 1.0, -2.5) block 8, 4 fast\n"
    "    shared s: u32[4, 2]\n"
    "    z = load a[gid.y - 1, n + 2].z\n"
    "    old = atomic.cas s[4294967295, 1:u64], 0, lane\n"
    "    whole = bdim\n"
    "    whole.y = warp.shfl warp, 3\n"
    "end\n",

    "func f(n: i32) -> (i32, bool)\n"
    "    while lt n, 10\n"
    "        if eq n, 1\n"
    "            continue if true\n"
    "        else if to.bool false\n"
    "            return 1, true if gt n, 2\n"
    "        else\n"
    "            assert ne n, 3, \"{{x}} \\\"\\\\\\t\\x1b\"\n"
    "        end\n"
    "    end\n"
    "    for i: u64 in 9, 0, -18446744073709551615\n"
    "    end\n"
    "    return n, false\n"
    "end\n",

    "host main(x: in f32[]) -> (y: in f32[])\n"
    "    a: u64 = add 1, 2\n"
    "    b = lt 1:u64, 2:u64\n"
    "    c = to.f32 5:i32\n"
    "    d = shl a, 1:u32\n"
    "    e: f64x2 = 0.0\n"
    "    %0 = bits.f32 1:u32\n"
    "    print \"{} {} {{}}\", 1, 0.1:f64\n"
    "    y: in f32[] = alloc f32[3]\n"
    "    y = x\n"
    "    return y\n"
    "end\n",

    "func end(add: i32) -> i32\n"
    "    if = add\n"
    "    end = add add, if\n"
    "    return if if eq end, if\n"
    "    return end\n"
    "end\n",
};

START_TEST(a_listing_reads_as_it_was_written)
{ ck_assert_str_eq(accepted(assemble(listings[_i])).listing.at, listings[_i]); }
END_TEST

START_TEST(an_empty_module_has_a_listing)
{
    assembly a = accepted(assemble("const UNUSED = 1"));
    check_round_trip(&a);
}
END_TEST

/* Another front end may name its registers anything. */
START_TEST(names_that_cannot_be_written_become_numbers)
{
    static const char *const names[] = {"same", "gid", "true", "T", "p"};
    assembly a = accepted(assemble(
        "const T: i32[] = 1\nhost main(p: i32)\na = 1\nb = 2\nfor c in a, b\nd = add c, p\nend\nend"));
    bc_code *code = &a.module->functions.at[0].code;
    for (uint32_t i = 1; i < code->values.count; i++)
        if (bc_is_register(code, i)) code->values.at[i].name = names[_i];
    bc_buffer listing = {0};
    asm_disassemble(test_arena, a.module, &listing);
    accepted(assemble(listing.at));
    assert_holds(listing.at, _i ? "for %2 in %0, %1\n        %3 = add %2, p"
                                : "for %1 in same, %0\n        %2 = add %1, p");
}
END_TEST

static glob_t find_sources(const char *const *patterns, size_t count) {
    const char *root = getenv("KVM_SOURCE_ROOT");
    ck_assert_ptr_nonnull(root);
    glob_t found = {0};
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(
            glob(bc_sprintf(test_arena, "%s/%s", root, patterns[i]), i ? GLOB_APPEND : 0, NULL, &found), 0);
    return found;
}

START_TEST(every_program_makes_the_round_trip)
{
    static const char *const patterns[] = {"examples/*.kasm", "tests/conformance/*/*.kasm"};
    glob_t found = find_sources(patterns, BC_COUNT(patterns));
    for (size_t i = 0; i < found.gl_pathc; i++) {
        assembly a =
            assemble_with((assembly){.arena = bc_arena_child(test_arena), .path = found.gl_pathv[i]});
        if (a.status == KVM_OK || !a.text || !strstr(a.text, "; exit: 2")) {
            accepted(a);
            check_round_trip(&a);
        }
        bc_arena_free(a.arena);
    }
    globfree(&found);
}
END_TEST

static uint32_t next_random(uint64_t *state, size_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 33) % limit);
}

/* Replaces a few bytes with a few from elsewhere. Sized exactly, so that the sanitizer sees a read past it.
 */
static assembly damaged(const assembly *original, uint64_t *state) {
    size_t size = original->size, at = next_random(state, size), from = next_random(state, size);
    size_t cut = next_random(state, 50) ? next_random(state, 8) : size, added = next_random(state, 8);
    if (cut > size - at) cut = size - at;
    if (added > size - from) added = size - from;
    assembly a = {.arena = bc_arena_child(test_arena), .path = original->path, .size = size - cut + added};
    char *text = bc_alloc(a.arena, a.size + !a.size, 1);
    memcpy(text, original->text, at);
    memcpy(text + at, original->text + from, added);
    memcpy(text + at + added, original->text + at + cut, size - at - cut);
    a.text = text;
    return a;
}

START_TEST(damaged_text_is_refused_or_makes_the_round_trip)
{
    assembly original = accepted(assemble(listings[_i]));
    uint64_t state = 1;
    for (int i = 0; i < 3000; i++) {
        assembly a = assemble_with(damaged(&original, &state));
        if (a.status == KVM_OK)
            check_round_trip(&a);
        else
            ck_assert(a.status == KVM_ERROR_MODULE && a.diagnostics.count > 0);
        bc_arena_free(a.arena);
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("assembler listing");
    TCase *tests = add_case_with_arena(suite, "all");
    tcase_add_loop_test(tests, a_listing_reads_as_it_was_written, 0, BC_COUNT(listings));
    tcase_add_test(tests, an_empty_module_has_a_listing);
    tcase_add_loop_test(tests, names_that_cannot_be_written_become_numbers, 0, 5);
    tcase_add_test(tests, every_program_makes_the_round_trip);
    tcase_add_loop_test(tests, damaged_text_is_refused_or_makes_the_round_trip, 0, BC_COUNT(listings));
    return run_suite(suite);
}
