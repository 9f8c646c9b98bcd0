/* The file format: the golden file, and files that are cut or damaged. */
#include "bytecode/lower.h"
#include "bytecode/support/error.h"
#include "bytecode/verify/verify.h"
#include "exec_cpu/interp/handlers.h"
#include "tests/unit/assembling.h"

#include <xxhash.h>

static bc_buffer golden_named(const char *name) {
    const char *root = getenv("KVM_SOURCE_ROOT");
    ck_assert_ptr_nonnull(root);
    bc_buffer bytes = {0};
    ck_assert_int_eq(asm_read_file(test_arena,
                                   bc_sprintf(test_arena, "%s/tests/conformance/golden/%s.kbc", root, name),
                                   &bytes, NULL),
                     KVM_OK);
    return bytes;
}

static bc_buffer golden(void) {
    return golden_named("version1");
}

typedef struct loading {
    const char *bytes;
    size_t size;
    bc_arena *arena;
    bc_module *module;
    kvm_error error;
} loading;

/* Whatever verifies must also lower and compile. */
static void load_and_compile(void *context) {
    loading *l = context;
    bc_faults faults = {0};
    l->module = bc_read(l->arena, l->bytes, l->size, &l->error);
    if (!bc_verify(l->module, &faults)) {
        ck_assert_msg(faults.count > 0, "refused without a reason");
        bc_throw(l->arena, bc_fail(&l->error, KVM_ERROR_MODULE, "%s", faults.at[0].message));
    }
    for (uint32_t f = 0; f < l->module->functions.count; f++) {
        kvm_function_kind kind = l->module->functions.at[f].kind;
        if (kind == KVM_HOST) bc_lower_host(l->arena, l->module, f, NULL, &l->error);
        if (kind == KVM_KERNEL)
            cpu_compile(l->arena, &(kvm_kernel_source){.internal = l->module, .function = f},
                        (cpu_variant){.checks = BC_CHECKED}, &cpu_isa_generic, &l->error);
    }
}

/* Works on a copy of exactly the right size, so that a sanitizer sees any read past the end. */
static kvm_status load(const char *bytes, size_t size, bool mend_checksum, kvm_error *error) {
    char *copy = malloc(size ? size : 1);
    ck_assert_ptr_nonnull(copy);
    memcpy(copy, bytes, size);
    if (mend_checksum && size >= BC_HEADER_SIZE) {
        uint64_t checksum = XXH3_64bits(copy + BC_HEADER_SIZE, size - BC_HEADER_SIZE);
        memcpy(copy + BC_CHECKSUM_OFFSET, &checksum, sizeof checksum);
    }
    loading l = {.bytes = copy, .size = size, .arena = bc_arena_new(&bc_libc_allocator)};
    kvm_status status = bc_try(l.arena, load_and_compile, &l);
    *error = l.error;
    bc_arena_free(l.arena);
    free(copy);
    return status;
}

static const char *const versions[] = {"version1", "version2"};

static bc_module *load_golden(const char *name) {
    bc_buffer bytes = golden_named(name);
    loading l = {.bytes = bytes.at, .size = bytes.count, .arena = test_arena};
    ck_assert_msg(bc_try(test_arena, load_and_compile, &l) == KVM_OK, "%s", l.error.message);
    return l.module;
}

START_TEST(the_golden_file_is_as_released)
{
    bc_buffer bytes = golden();
    ck_assert_uint_eq(XXH3_64bits(bytes.at, bytes.count), 0x7d8fa1e13a7cb9f3);
    bytes = golden_named("version2");
    ck_assert_uint_eq(XXH3_64bits(bytes.at, bytes.count), 0x63ce16460f547308);
}
END_TEST

START_TEST(the_golden_file_uses_every_opcode_type_and_built_in)
{
    bool ops[BC_OP_LIMIT] = {false}, scalars[BC_SCALAR_LIMIT] = {false}, builtins[BC_BUILTIN_LIMIT] = {false};
    const bc_module *module = load_golden("version1"), *second = load_golden("version2");
    BC_EACH (const bc_function, function, second->functions)
        ops[BC_ROW] |= bc_contains(&function->code, BC_ROW);
    const bc_module *derivatives = load_golden("derivatives");
    BC_EACH (const bc_function, function, derivatives->functions)
        ops[BC_STOP_GRADIENT] |= bc_contains(&function->code, BC_STOP_GRADIENT);
    ck_assert_uint_eq(derivatives->functions.at[0].adjoint, 2);
    BC_EACH (const bc_function, function, module->functions) {
        BC_EACH (const bc_inst, inst, function->code.insts) ops[inst->op] = true;
        BC_EACH (const bc_value, value, function->code.values) {
            scalars[value->type.scalar] = true;
            if (value->kind == BC_BUILTIN) builtins[value->bits] = true;
        }
    }
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++)
        ck_assert_msg(ops[op] || !bc_ops[op].mnemonic, "no golden file uses '%s'", bc_ops[op].mnemonic);
    for (unsigned s = KVM_BOOL; s < BC_SCALAR_LIMIT; s++)
        ck_assert_msg(scalars[s], "no golden file uses %s", bc_scalar_name(s));
    for (unsigned b = 0; b < BC_BUILTIN_LIMIT; b++)
        ck_assert_msg(builtins[b], "no golden file uses %s", bc_builtin_names[b]);
}
END_TEST

START_TEST(writing_what_was_read_gives_the_same_bytes)
{
    bc_buffer written = {0};
    bc_write(test_arena, load_golden(versions[_i]), false, &written, NULL);
    ck_assert(same_bytes(written, golden_named(versions[_i])));
    ck_assert_int_eq(written.at[BC_VERSION_OFFSET], _i + 1);
}
END_TEST

START_TEST(a_file_cannot_use_more_than_its_version_has)
{
    bc_buffer bytes = golden_named("version2");
    kvm_error error;
    bytes.at[BC_VERSION_OFFSET] = 1;
    ck_assert_int_eq(load(bytes.at, bytes.count, true, &error), KVM_ERROR_MODULE);
    assert_holds(error.message, "version 1");
}
END_TEST

START_TEST(a_file_cut_anywhere_is_refused)
{
    bc_buffer bytes = golden();
    kvm_error error;
    for (size_t size = 0; size < bytes.count; size++) {
        ck_assert_msg(load(bytes.at, size, _i, &error) == KVM_ERROR_MODULE, "cut at %zu", size);
        assert_holds(error.message, size ? "cut short" : "empty");
    }
}
END_TEST

START_TEST(a_changed_byte_anywhere_is_refused)
{
    bc_buffer bytes = golden();
    kvm_error error;
    for (size_t at = 0; at < bytes.count; at++) {
        bytes.at[at] ^= 0x10;
        bool in_version = at >= BC_VERSION_OFFSET && at < BC_CHECKSUM_OFFSET;
        ck_assert_int_eq(load(bytes.at, bytes.count, false, &error),
                         in_version ? KVM_ERROR_VERSION : KVM_ERROR_MODULE);
        bytes.at[at] ^= 0x10;
    }
}
END_TEST

static const struct { uint8_t add, flip; } damages[] = {{1, 0}, {255, 0}, {0, 0x80}, {0, 0x14}};

/* Many such changes give another valid program, such as one with a different name or constant. */
START_TEST(a_changed_byte_under_a_mended_checksum_is_refused_or_valid)
{
    static const char *const names[] = {"version1", "bindings", "version2", "derivatives"};
    bc_buffer bytes = golden_named(names[(size_t)_i / BC_COUNT(damages)]);
    size_t how = (size_t)_i % BC_COUNT(damages);
    size_t refused = 0;
    kvm_error error;
    for (size_t at = BC_HEADER_SIZE; at < bytes.count; at++) {
        char was = bytes.at[at];
        bytes.at[at] = (char)((was + damages[how].add) ^ damages[how].flip);
        kvm_status status = load(bytes.at, bytes.count, true, &error);
        ck_assert_msg(status == KVM_OK || (status == KVM_ERROR_MODULE && *error.message),
                      "byte %zu: status %d", at, status);
        refused += status != KVM_OK;
        bytes.at[at] = was;
    }
    ck_assert_uint_gt(refused, bytes.count / 3);
}
END_TEST

START_TEST(the_golden_bindings_are_read_and_written_again)
{
    bc_buffer bytes = golden_named("bindings"), written = {0};
    ck_assert_uint_eq(XXH3_64bits(bytes.at, bytes.count), 0x6a3d152ba48fc456);
    loading l = {.bytes = bytes.at, .size = bytes.count, .arena = test_arena};
    ck_assert_int_eq(bc_try(test_arena, load_and_compile, &l), KVM_OK);
    const bc_param *params = l.module->functions.at[0].params.at;
    ck_assert(params[1].binding->resource == KVM_PUSH_CONSTANT && params[1].binding->layout.offset == 8);
    ck_assert(params[3].binding->is_packed && params[3].binding->layout.stride == 16);
    const kvm_binding *buffer = params[4].binding;
    const kvm_layout *items = &buffer->layout.parts[1], *total = &items->parts->parts[3];
    ck_assert(buffer->resource == KVM_STORAGE_BUFFER && buffer->set == 2 && buffer->binding == 3);
    ck_assert(items->offset == 16 && items->length == 0 && items->stride == 32);
    ck_assert(!strcmp(total->name, "total") && total->offset == 16 && total->scalar == KVM_F64);
    bc_write(test_arena, l.module, false, &written, NULL);
    ck_assert(same_bytes(written, bytes));
}
END_TEST

/* Each is the end of a layout in the golden file, and what its last byte becomes. */
static const struct {
    const char *bytes;
    size_t size;
    char last;
} bad_layouts[] = {
    {"items\x10\1\0\x20", 9, 16}, /* elements that overlap */
    {"\5items\x10", 7, 2},        /* a run-time array within the header */
    {"total\x10\0\7", 8, 0},      /* no type */
    {"total\x10", 6, 8},          /* members that overlap */
    {"\2at\0\1\3", 6, 0},         /* a run-time array in an element */
};

START_TEST(an_impossible_layout_is_refused)
{
    bc_buffer bytes = golden_named("bindings");
    char *at = memmem(bytes.at, bytes.count, bad_layouts[_i].bytes, bad_layouts[_i].size);
    ck_assert_ptr_nonnull(at);
    at[bad_layouts[_i].size - 1] = bad_layouts[_i].last;
    kvm_error error;
    ck_assert_int_eq(load(bytes.at, bytes.count, true, &error), KVM_ERROR_MODULE);
    assert_holds(error.message, "layout cannot be that of its parameter");
}
END_TEST

START_TEST(a_newer_version_is_refused_by_name)
{
    bc_buffer bytes = golden();
    kvm_error error;
    bytes.at[BC_VERSION_OFFSET] = 99;
    ck_assert_int_eq(load(bytes.at, bytes.count, true, &error), KVM_ERROR_VERSION);
    assert_holds(error.message, "version 99");
}
END_TEST

static bc_buffer with_first_section(const char *tag, uint32_t size) {
    bc_buffer bytes = golden(), out = {0};
    bc_append(test_arena, &out, bytes.at, BC_HEADER_SIZE);
    bc_append(test_arena, &out, tag, BC_TAG_SIZE);
    bc_append(test_arena, &out, &size, sizeof size);
    bc_append(test_arena, &out, bc_alloc(test_arena, size, 1), size);
    bc_append(test_arena, &out, bytes.at + BC_HEADER_SIZE, bytes.count - BC_HEADER_SIZE);
    return out;
}

START_TEST(an_unknown_section_is_skipped_only_if_it_is_optional)
{
    kvm_error error;
    bc_buffer optional = with_first_section("news", 5), required = with_first_section("NEWS", 5);
    ck_assert_int_eq(load(optional.at, optional.count, true, &error), KVM_OK);
    ck_assert_int_eq(load(required.at, required.count, true, &error), KVM_ERROR_MODULE);
    assert_holds(error.message, "required section is unknown");
}
END_TEST

START_TEST(a_module_may_be_64_mib_and_no_more)
{
    kvm_error error;
    uint32_t room = BC_MAX_MODULE_BYTES - golden().count - BC_TAG_SIZE - sizeof(uint32_t);
    bc_buffer bytes = with_first_section("padd", room + (uint32_t)_i);
    ck_assert_int_eq(load(bytes.at, bytes.count, true, &error), _i ? KVM_ERROR_MODULE : KVM_OK);
    if (_i) assert_holds(error.message, "64 MiB");
}
END_TEST

int main(void) {
    Suite *suite = suite_create("format");
    TCase *tests = add_case_with_arena(suite, "format");
    tcase_add_test(tests, the_golden_file_is_as_released);
    tcase_add_test(tests, the_golden_file_uses_every_opcode_type_and_built_in);
    tcase_add_loop_test(tests, writing_what_was_read_gives_the_same_bytes, 0, BC_COUNT(versions));
    tcase_add_test(tests, a_file_cannot_use_more_than_its_version_has);
    tcase_add_loop_test(tests, a_file_cut_anywhere_is_refused, 0, 2);
    tcase_add_test(tests, a_changed_byte_anywhere_is_refused);
    tcase_add_loop_test(tests, a_changed_byte_under_a_mended_checksum_is_refused_or_valid, 0,
                        4 * BC_COUNT(damages));
    tcase_add_test(tests, the_golden_bindings_are_read_and_written_again);
    tcase_add_loop_test(tests, an_impossible_layout_is_refused, 0, BC_COUNT(bad_layouts));
    tcase_add_test(tests, a_newer_version_is_refused_by_name);
    tcase_add_test(tests, an_unknown_section_is_skipped_only_if_it_is_optional);
    tcase_add_loop_test(tests, a_module_may_be_64_mib_and_no_more, 0, 2);
    return run_suite(suite);
}
