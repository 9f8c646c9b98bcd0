/* A kernel's cache key changes with all that can shape its translation, and with nothing else. */
#include "bytecode/format/key.h"
#include "tests/unit/assembling.h"

static const char program[] = "\n"
                              "\n"
                              "\n"
                              "const T: f32[2, 1] = 1.0, 2.0\n"
                              "func inner(v: f32) -> f32\n"
                              "    t = load T[1, 0]\n"
                              "    r = add v, t\n"
                              "    return r\n"
                              "end\n"
                              "func outer(v: f32) -> f32\n"
                              "    r = call inner(v)\n"
                              "    return r\n"
                              "end\n"
                              "kernel k(x: inout f32x2[], n: u32 = 1) block 64\n"
                              "    v = load x[gid.x].y\n"
                              "    w = call outer(v)\n"
                              "    assert true, \"holds\"\n"
                              "    print \"{} {}\", w, 7\n"
                              "end\n"
                              "host main()\n"
                              "    print \"unrelated\"\n"
                              "end\n";

static const struct {
    const char *from, *to;
    bool matters;
} edits[] = {
    {"1.0, 2.0", "1.0, 3.0", true},
    {"f32[2, 1]", "f32[1, 2]", true},
    {"f32[2, 1]", "f16[2, 1]", true},
    {"add v, t", "sub v, t", true},
    {"add v, t", "add t, v", true},
    {"block 64", "block 32", true},
    {"block 64", "block 64, 2", true},
    {"block 64", "block 64 fast", true},
    {"inout f32x2", "in f32x2", true},
    {"f32x2[]", "f32x3[]", true},
    {"n: u32", "m: u32", true},
    {"].y", "].x", true},
    {"[gid.x]", "[gid.y]", true},
    {"call outer", "call inner", true},
    {"holds", "helds", true},
    {"w, 7", "w, 8", true},
    {"    assert", "     assert", true},
    {"    assert", "\n    assert", true},
    {"u32 = 1", "u32 = 2", false},
    {"unrelated", "other", false},
    {"block 64", "block 64 ; a comment", false},
    {"\n\n\n", "\nfunc first()\nend\n", false},
    {"\n\n\n", "const FIRST: u8[1] = 1\n\n\n", true},
    {"host main()", "const LAST: u8[1] = 1\nhost main()", false},
};

static bc_buffer key_of(const char *path, const char *text) {
    const bc_module *module = accepted(assemble_with((assembly){.path = path, .text = text})).module;
    uint32_t kernel = 0;
    while (module->functions.at[kernel].kind != KVM_KERNEL) kernel++;
    bc_buffer key = {0};
    bc_kernel_key(test_arena, module, kernel, &key);
    return key;
}

START_TEST(an_edit_changes_the_key_if_it_matters)
{
    const char *at = strstr(program, edits[_i].from);
    ck_assert_ptr_nonnull(at);
    const char *edited = bc_sprintf(test_arena, "%.*s%s%s", (int)(at - program), program, edits[_i].to,
                                    at + strlen(edits[_i].from));
    ck_assert_msg(same_bytes(key_of("a.kasm", program), key_of("a.kasm", edited)) != edits[_i].matters, "%s",
                  edits[_i].to);
}

START_TEST(the_file_is_part_of_the_key)
{ ck_assert(!same_bytes(key_of("a.kasm", program), key_of("b.kasm", program))); }

int main(void) {
    Suite *suite = suite_create("key");
    TCase *tests = add_case_with_arena(suite, "key");
    tcase_add_loop_test(tests, an_edit_changes_the_key_if_it_matters, 0, BC_COUNT(edits));
    tcase_add_test(tests, the_file_is_part_of_the_key);
    return run_suite(suite);
}
