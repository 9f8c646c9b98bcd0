/* Loading, writing and inspecting modules, and the API's texts. */
#include "tests/api/fixture.h"

#include <kvmrt/reader.h>
#include <stdio.h>
#include <unistd.h>

static const char source[] = "const T: u8[2] = 5, 6\n"
                             "func one() -> u32\n"
                             "    return 1\n"
                             "end\n"
                             "kernel tile(a: out f64x2[,]) block 8, 4\n"
                             "    shared s: f32[10]\n"
                             "    barrier\n"
                             "    v: f64x2 = vec 1.0, 2.0\n"
                             "    store a[0, 0], v\n"
                             "end\n"
                             "host main(n: u32 = 3) -> (size: u32)\n"
                             "    size = load T[n]\n"
                             "    return size\n"
                             "end\n";

typedef struct file {
    char bytes[4096];
    size_t size;
} file;

static bool append(void *user, const void *bytes, size_t size) {
    file *f = user;
    if (size > sizeof f->bytes - f->size) return false;
    memcpy(f->bytes + f->size, bytes, size);
    f->size += size;
    return true;
}

static file written(const kvm_module *from, kvm_module_form form) {
    file f = {.size = 0};
    OK(kvm_module_write(from, form, append, &f, &error));
    return f;
}

START_TEST(reflection_gives_the_signatures)
{
    start_with(NULL, source);
    const kvm_function *tile = kvm_module_function(module, 0), *host = kvm_module_function(module, 1);
    ck_assert(tile == kvm_module_find(module, "tile") && host == kvm_module_find(module, "main"));
    ck_assert(!kvm_module_function(module, 2) && !kvm_module_find(module, "one"));
    ck_assert_uint_eq(kvm_module_format_version(module), 1);

    kvm_function_info info = {.size = sizeof info};
    OK(kvm_function_describe(tile, &info, &error));
    ck_assert(info.kind == KVM_KERNEL && info.block[0] == 8 && info.block[1] == 4 && info.block[2] == 1);
    ck_assert(info.shared_bytes == 40 && info.needs_whole_blocks && (info.features & KVM_FEATURE_F64));

    kvm_param_info param = {.size = sizeof param};
    char text[16];
    OK(kvm_function_param(tile, 0, &param, &error));
    ck_assert_uint_eq(kvm_format_type(text, sizeof text, param.type), 8);
    ck_assert_str_eq(text, "f64x2[,]");
    ck_assert(param.type.access == KVM_OUT && !param.default_value);
    OK(kvm_function_param(host, 0, &param, &error));
    ck_assert(param.default_value && param.default_value->as.u32[0] == 3);
    OK(kvm_function_result(host, 0, &param, &error));
    ck_assert_str_eq(param.name, "size");
    FAILS(kvm_function_result(host, 1, &param, &error), KVM_ERROR_ARGUMENT, "no result 1");
}
END_TEST

START_TEST(every_form_loads_again)
{
    start_with(NULL, source);
    file f = written(module, _i), stripped = written(module, KVM_FORM_STRIPPED);
    kvm_module *again;
    OK(kvm_module_from_memory(vm, f.bytes, f.size, NULL, &again, &error));
    f = written(again, KVM_FORM_STRIPPED);
    kvm_module_release(again);
    ck_assert_uint_eq(f.size, stripped.size);
    ck_assert_mem_eq(f.bytes, stripped.bytes, f.size);
    f.size = sizeof f.bytes;
    FAILS(kvm_module_write(module, _i, append, &f, &error), KVM_ERROR_FILE, "written");
}
END_TEST

static kvm_status load_file(const char *path, const void *bytes, size_t size, kvm_module **loaded) {
    FILE *stream = fopen(path, "wb");
    ck_assert(stream && fwrite(bytes, 1, size, stream) == size && !fclose(stream));
    kvm_status status = kvm_module_from_file(vm, path, NULL, loaded, &error);
    ck_assert_int_eq(unlink(path), 0);
    return status;
}

START_TEST(files_name_their_faults_and_their_sources)
{
    start_with(NULL, source);
    char folder[] = "/tmp/kvmrt-test-XXXXXX", path[64];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/a.kbc", folder);
    kvm_module *loaded;
    FAILS(kvm_module_from_file(vm, folder, NULL, &loaded, &error), KVM_ERROR_FILE, folder);
    FAILS(kvm_module_from_file(vm, path, NULL, &loaded, &error), KVM_ERROR_FILE, path);
    FAILS(load_file(path, "", 0, &loaded), KVM_ERROR_MODULE, "empty");
    FAILS(load_file(path, source, strlen(source), &loaded), KVM_ERROR_MODULE, "");
    ck_assert_str_eq(error.at.file, path);
    file f = written(module, KVM_FORM_BYTECODE);
    OK(load_file(path, f.bytes, f.size, &loaded));
    ck_assert_int_eq(rmdir(folder), 0);

    kvm_value size;
    FAILS(kvm_call(kvm_module_find(loaded, "main"), NULL, 0, &size, 1, NULL, NULL, &error), KVM_ERROR_TRAP,
          "T[3]");
    snprintf(path, sizeof path, "%s/test.kasm", folder);
    ck_assert_str_eq(error.at.file, path);
    kvm_module_release(loaded);
}
END_TEST

static void note_line(void *user, const kvm_diagnostic *diagnostic) {
    *(uint32_t *)user = *(uint32_t *)user * 10 + diagnostic->line;
}

START_TEST(every_fault_is_reported_and_the_first_is_the_error)
{
    start();
    uint32_t lines = 0;
    kvm_module_options options = {.size = sizeof options, .on_diagnostic = note_line, .user = &lines};
    kvm_module *loaded;
    FAILS(kvm_module_from_source(vm, "kernel k()\nfrob\nx = 1\nfrob\nend\n", &options, &loaded, &error),
          KVM_ERROR_MODULE, "frob");
    ck_assert(lines == 24 && error.at.line == 2 && !loaded);
}
END_TEST

START_TEST(the_reader_shows_the_code_as_written)
{
    start_with(NULL, source);
    file f = written(module, KVM_FORM_BYTECODE);
    kvm_reader *reader;
    FAILS(kvm_reader_open(f.bytes, f.size - 1, NULL, &reader, &error), KVM_ERROR_MODULE, "");
    OK(kvm_reader_open(f.bytes, f.size, NULL, &reader, &error));
    kvm_code_function function;
    kvm_code_instruction load;
    kvm_code_value array;
    kvm_code_table table;
    kvm_place place;
    ck_assert(kvm_reader_function(reader, 2, &function) && kvm_reader_instruction(reader, 2, 0, &load));
    ck_assert_str_eq(function.name, "main");
    ck_assert(load.opcode == KVM_OP_LOAD && load.operand_count == 2 &&
              load.operands[1] == function.params[0]);
    ck_assert(kvm_reader_value(reader, 2, load.operands[0], &array) && array.kind == KVM_VALUE_TABLE);
    ck_assert(kvm_reader_table(reader, (uint32_t)array.bits, &table) && table.size == 2);
    ck_assert_mem_eq(table.data, "\5\6", 2);
    ck_assert(kvm_reader_place(reader, 2, 0, &place) && place.line == 12);
    ck_assert(!kvm_reader_function(reader, 3, &function) && !kvm_reader_table(reader, 1, &table));
    ck_assert(!kvm_reader_value(reader, 2, function.value_count, &array));
    ck_assert(!kvm_reader_instruction(reader, 2, function.instruction_count, &load));
    kvm_reader_close(reader);
}
END_TEST

START_TEST(scalars_and_errors_become_text)
{
    char text[256];
    uint16_t half;
    OK(kvm_parse_scalar("-1.5", KVM_F16, &half, &error));
    ck_assert_uint_eq(half, 0xbe00);
    ck_assert_uint_eq(kvm_format_scalar(text, 3, KVM_F16, &half), 4);
    ck_assert_str_eq(text, "-1");
    FAILS(kvm_parse_scalar("65536", KVM_U16, &half, &error), KVM_ERROR_ARGUMENT, "");

    kvm_error trap = {.status = KVM_ERROR_TRAP,
                      .has_thread = 1,
                      .thread = {7, 0, 0},
                      .at = {3, 5, "a.kasm"},
                      .launch = {9, 1, "b.kasm"},
                      .function = "k",
                      .message = "what",
                      .hint = "how"};
    size_t length = kvm_format_error(text, sizeof text, &trap);
    ck_assert_str_eq(
        text,
        "a.kasm:3:5: error: what\n  in kernel 'k', thread (7, 0, 0)\n  launched at b.kasm:9:1\n  hint: how");
    ck_assert(length == strlen(text) && length == kvm_format_error(NULL, 0, &trap));
}
END_TEST

START_TEST(source_in_memory_finds_the_library)
{
    start_with(NULL, "include \"std/scan.kasm\"\n");
    kvm_buffer *x = counting(100, 1);
    OK(call("scan_inclusive_u32", (kvm_value[]){whole(x)}, 1));
    ck_assert_uint_eq(element(x, 99), 5050);
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "modules");
    tcase_add_test(tests, reflection_gives_the_signatures);
    tcase_add_loop_test(tests, every_form_loads_again, KVM_FORM_BYTECODE, KVM_FORM_TEXT + 1);
    tcase_add_test(tests, files_name_their_faults_and_their_sources);
    tcase_add_test(tests, every_fault_is_reported_and_the_first_is_the_error);
    tcase_add_test(tests, the_reader_shows_the_code_as_written);
    tcase_add_test(tests, scalars_and_errors_become_text);
    tcase_add_test(tests, source_in_memory_finds_the_library);
    return run_suite(suite);
}
