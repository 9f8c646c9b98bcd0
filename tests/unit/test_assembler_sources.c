/* Files: their encodings and line breaks, includes, and running out of memory. */
#include "tests/unit/assembling.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *folder;

static void enter_new_folder(void) {
    const char *parent = getenv("TMPDIR");
    folder = mkdtemp(bc_sprintf(test_arena, "%s/kasm-XXXXXX", parent ? parent : "/tmp"));
    ck_assert(folder && chdir(folder) == 0 && mkdir("lib", 0700) == 0 && mkdir("extra", 0700) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    ck_assert(chdir("/") == 0 && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static assembly assemble_file(const char *path) {
    return assemble_with((assembly){.path = path});
}

static const char plain[] = "const T: i32[] = 1, ; first\n"
                            "\n"
                            " 2\n"
                            "host main() ; first\n"
                            " print \"a;b {}\", 1\n"
                            "end\n";

static assembly variant(const char *old, const char *replacement, size_t size) {
    bc_buffer text = {0};
    for (const char *at = plain; *at;) {
        bool matches = !strncmp(at, old, strlen(old));
        bc_append(test_arena, &text, matches ? replacement : at, matches ? size : 1);
        at += matches ? strlen(old) : 1;
    }
    return accepted(assemble_with((assembly){.text = text.at, .size = text.count}));
}

START_TEST(how_a_file_was_saved_changes_no_byte)
{
    static const char *const changes[][2] = {{"\n", "\r\n"},
                                             {"\n", "\r"},
                                             {"\n", "\r\r\n"},
                                             {"\n", " \t\n"},
                                             {"\n ", "\n\t"},
                                             {"const", "\xef\xbb\xbf"
                                                       "const"},
                                             {"end\n", "end"},
                                             {"end\n", "end;"},
                                             {"end\n", "end\r"},
                                             {"end\n", "end\n\n\f\n"}};
    bc_buffer expected = accepted(assemble(plain)).bytes;
    for (size_t i = 0; i < BC_COUNT(changes); i++)
        ck_assert_msg(
            same_bytes(variant(changes[i][0], changes[i][1], strlen(changes[i][1])).bytes, expected),
            "change %zu", i);
    char bytes[256];
    for (int i = 0; i < 256; i++) bytes[i] = (char)(i == '\n' || i == '\r' ? '"' : i);
    ck_assert(same_bytes(variant("first", bytes, sizeof bytes).bytes, expected));
}
END_TEST

START_TEST(what_is_no_source_is_named)
{
    char wide[2 * sizeof plain + 1] = "\xff\xfe";
    for (size_t i = 0; plain[i]; i++) wide[2 + 2 * i] = plain[i];
    size_t size = 2 * strlen(plain);
    assert_holds(assemble_with((assembly){.text = wide, .size = size + 2}).error.message, "UTF-16");
    assert_holds(assemble_with((assembly){.text = wide + 2, .size = size}).error.message, "UTF-16");
    bc_buffer module = assemble(plain).bytes;
    assert_holds(assemble_with((assembly){.text = module.at, .size = module.count}).error.message,
                 "assembled module");
    assert_holds(assemble("").error.message, "empty");
    assert_holds(assemble("\xef\xbb\xbf; only a comment\n\n").error.message, "empty");
    accepted(assemble("const ONLY = 1"));
}
END_TEST

START_TEST(a_file_that_cannot_be_read_is_named)
{
    assembly a = assemble_file("absent.kasm");
    ck_assert_int_eq(a.status, KVM_ERROR_FILE);
    assert_holds(a.error.message, "absent.kasm");
    assert_holds(assemble_file("lib").error.message, "folder");
    a = assemble_file("/dev/zero");
    ck_assert_int_eq(a.status, KVM_ERROR_MODULE);
    assert_holds(a.error.message, "64 MiB");
}
END_TEST

static void write_project(void) {
    write_file("main.kasm", "include \"lib/a.kasm\"\ninclude \"./lib/b.kasm\"\ninclude \"lib/link.kasm\"\n"
                            "host main()\nx = call a()\nend");
    write_file("lib/a.kasm", "include \"b.kasm\"\ninclude \"c.kasm\"\nfunc a() -> i32\nreturn B\nend\n");
    write_file("lib/b.kasm", "const B = C + 1\nconst TABLE: f32[] = 1e30 / B\n");
    write_file("extra/b.kasm", "not the nearest");
    write_file("extra/c.kasm", "const C = 41\n");
    ck_assert_int_eq(symlink("b.kasm", "lib/link.kasm"), 0);
}

static assembly assemble_project(bc_arena *arena, const char *path, const char *extra) {
    const char *folders[] = {"nowhere", extra};
    return assemble_with(
        (assembly){.arena = arena,
                   .path = path,
                   .options = {.include_dirs = folders, .include_dir_count = BC_COUNT(folders)}});
}

START_TEST(an_include_is_found_and_read_once)
{
    write_project();
    assembly here = accepted(assemble_project(NULL, "main.kasm", "extra"));
    assert_holds(here.listing.at, "return 42\n");
    ck_assert_int_eq(chdir("lib"), 0);
    assembly there = accepted(assemble_project(NULL, "../main.kasm", "../extra/"));
    ck_assert(same_bytes(here.bytes, there.bytes));
    static const bc_file files[] = {{"main.kasm", "../main.kasm"},
                                    {"lib/a.kasm", "../lib/a.kasm"},
                                    {"lib/b.kasm", "../lib/b.kasm"},
                                    {"c.kasm", "../extra/c.kasm"}};
    ck_assert_uint_eq(there.module->files.count, BC_COUNT(files));
    for (size_t i = 0; i < BC_COUNT(files); i++) {
        ck_assert_str_eq(there.module->files.at[i].name, files[i].name);
        ck_assert_str_eq(there.module->files.at[i].path, files[i].path);
    }
}
END_TEST

START_TEST(a_file_name_is_stored_as_utf8)
{
    assembly a = accepted(assemble_with((assembly){.path = "d/caf\xe9-\xc3\xa9.kasm", .text = plain}));
    ck_assert_str_eq(a.module->files.at[0].name, "caf?-\xc3\xa9.kasm");
}
END_TEST

START_TEST(an_error_in_an_include_stands_where_it_is_included)
{
    write_file("lib/bad.kasm", "\n\n\n\n\n\n\n\nconst B = ?\n");
    assembly a = assemble("const A = ?\ninclude \"lib/bad.kasm\"\nconst C = ?\n");
    ck_assert_uint_eq(a.diagnostics.count, 3);
    ck_assert_str_eq(a.diagnostics.at[1].file, "lib/bad.kasm");
    ck_assert_uint_eq(a.diagnostics.at[1].line, 9);
    ck_assert_str_eq(a.diagnostics.at[1].source_line, "const B = ?");
}
END_TEST

START_TEST(a_bad_include_is_a_located_error)
{
    write_file("a.kasm", "include \"lib/b.kasm\"\n");
    write_file("lib/b.kasm", "\ninclude \"../a.kasm\"\n");
    assembly cycle = assemble_file("a.kasm");
    ck_assert_str_eq(cycle.error.message, "include cycle: a.kasm -> lib/b.kasm -> a.kasm");
    ck_assert_str_eq(cycle.error.at.file, "lib/b.kasm");
    ck_assert_uint_eq(cycle.error.at.line, 2);
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    static const char *const bad[][2] = {{"absent", "No such file"},
                                         {"lib", "folder"},
                                         {"/dev/zero", "device"},
                                         {"pipe", "pipe, not a file"},
                                         {"", "empty"}};
    for (size_t i = 0; i < BC_COUNT(bad); i++) {
        assembly a = assemble(bc_sprintf(test_arena, "\ninclude \"%s\"", bad[i][0]));
        assert_holds(a.error.message, bad[i][1]);
        ck_assert(a.status == KVM_ERROR_MODULE && a.error.at.line == 2 && a.error.at.column == 9);
    }
}
END_TEST

START_TEST(includes_count_towards_the_size_limit)
{
    const char *text = "include \"big.kasm\"\n";
    off_t room = BC_MAX_MODULE_BYTES - (off_t)strlen(text);
    write_file("big.kasm", "const A = 1 ;");
    ck_assert_int_eq(truncate("big.kasm", room), 0);
    accepted(assemble(text));
    ck_assert_int_eq(truncate("big.kasm", room + 1), 0);
    assert_holds(assemble(text).error.message, "64 MiB");
}
END_TEST

START_TEST(includes_nest_deeply)
{
    for (int i = 0; i < 2000; i++)
        write_file(bc_sprintf(test_arena, "%d.kasm", i),
                   bc_sprintf(test_arena, "include \"%d.kasm\"", i + 1));
    write_file("2000.kasm", "const A = 1");
    ck_assert_uint_eq(accepted(assemble_file("0.kasm")).module->files.count, 2001);
}
END_TEST

typedef struct failing {
    long calls_left, live_blocks;
} failing;

static void *resize_or_fail(void *user, void *block, size_t size) {
    failing *f = user;
    if (size && f->calls_left-- == 0) return NULL;
    f->live_blocks += !block - !size;
    return bc_libc_allocator.resize(NULL, block, size);
}

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDERR_FILENO);
    ck_assert(descriptor >= 0 && close(descriptor) == 0);
    return descriptor;
}

START_TEST(any_allocation_may_fail)
{
    write_project();
    const char *lines =
        repeated(_i ? "x = add x, 1\nv = ad x\n" : "x = add x, 1\nif lt x, 9\nprint \"{}\", 1e30\nend\n", 90);
    write_file("extra/c.kasm", bc_sprintf(test_arena, "const C = 41\nhost more(x: i32)\n%send", lines));
    int descriptor = lowest_free_descriptor();
    kvm_status status = KVM_ERROR_MEMORY;
    long calls = 0;
    while (status == KVM_ERROR_MEMORY) {
        failing f = {.calls_left = ++calls};
        bc_arena *arena = bc_arena_new(&(kvm_allocator){resize_or_fail, &f});
        status = assemble_project(arena, "main.kasm", "extra").status;
        bc_arena_free(arena);
        ck_assert_int_eq(f.live_blocks, 0);
        ck_assert_int_eq(status == KVM_ERROR_MEMORY, f.calls_left < 0);
    }
    ck_assert_int_eq(status, _i ? KVM_ERROR_MODULE : KVM_OK);
    ck_assert_int_gt(calls, 20);
    ck_assert_int_eq(lowest_free_descriptor(), descriptor);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("assembler sources");
    TCase *tests = add_case_with_arena(suite, "all");
    tcase_add_checked_fixture(tests, enter_new_folder, remove_folder);
    tcase_add_test(tests, how_a_file_was_saved_changes_no_byte);
    tcase_add_test(tests, what_is_no_source_is_named);
    tcase_add_test(tests, a_file_that_cannot_be_read_is_named);
    tcase_add_test(tests, an_include_is_found_and_read_once);
    tcase_add_test(tests, a_file_name_is_stored_as_utf8);
    tcase_add_test(tests, an_error_in_an_include_stands_where_it_is_included);
    tcase_add_test(tests, a_bad_include_is_a_located_error);
    tcase_add_test(tests, includes_count_towards_the_size_limit);
    tcase_add_test(tests, includes_nest_deeply);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 2);
    return run_suite(suite);
}
