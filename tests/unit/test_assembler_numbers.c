/* Literals and constants are exact, and round once. The C library's strtod and strtof are the reference. */
#include "bytecode/eval.h"
#include "tests/unit/assembling.h"

#include <math.h>
#include <stdio.h>

typedef union scalar {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
} scalar;

static kvm_status parse(const char *text, kvm_scalar type, uint64_t *bits) {
    scalar value = {.u64 = 0};
    kvm_status status = asm_parse_scalar(test_arena, text, type, &value, NULL);
    unsigned size = bc_scalar_size(type);
    *bits = size == 1 ? value.u8 : size == 2 ? value.u16 : size == 4 ? value.u32 : value.u64;
    return status;
}

static void expect_bits(const char *text, kvm_scalar type, bool fits, uint64_t expected) {
    uint64_t bits;
    kvm_status status = parse(text, type, &bits);
    if (fits ? status != KVM_OK || bits != expected : status != KVM_ERROR_ARGUMENT)
        ck_abort_msg("%.200s as %s: status %d, bits %llx, expected %llx", text, bc_scalar_name(type), status,
                     (unsigned long long)bits, (unsigned long long)expected);
}

static void expect_as_libc(const char *text) {
    float narrow = strtof(text, NULL);
    double wide = strtod(text, NULL);
    expect_bits(text, KVM_F32, !isinf(narrow), bc_f32_bits(narrow));
    expect_bits(text, KVM_F64, !isinf(wide), bc_f64_bits(wide));
}

static uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state ^ *state >> 29;
}

START_TEST(floats_round_as_libc_does)
{
    /* clang-format off */
    static const char *const edges[] = {
        "0.0", "-0.0", "0e999999999999", "1.", ".5", "+2.5", "0.1", "16777217", "16777219", "1e23", "8.5E-3",
        "9007199254740993", "0x1p-4", "0X1.8P1", "0x.8p0", "0x1p-149", "0x1p-150", "0x1p-1074", "0x1p-1075",
        "0x1.8p-1075", "2.2250738585072011e-308", "3.4028235e38", "3.4028236e38", "0x1.fffffefffp127",
        "0x1.ffffffp127", "1.7976931348623158e308", "1.7976931348623159e308", "1e-400", "-1e-400", "1e400",
        "1.00000005960464477539062500000000000001", "18446744073709551616", "0xffffffffffffffffffff"};
    /* clang-format on */
    for (size_t i = 0; i < BC_COUNT(edges); i++) expect_as_libc(edges[i]);
    uint64_t state = 1;
    for (int i = 0; i < 20000; i++) {
        char text[64];
        int range = i % 2 ? 40 : 330, exponent = (int)(next_random(&state) % (2 * (uint64_t)range)) - range;
        (void)snprintf(text, sizeof text, "%d.%llue%d", i % 10,
                       (unsigned long long)(next_random(&state) >> i % 64), exponent);
        expect_as_libc(text);
    }
}
END_TEST

/* Rounding through f64 first would lose the last digit that decides each of these. */
START_TEST(just_past_a_tie_rounds_up)
{
    expect_bits("0x1.000001p-150", KVM_F32, true, 1);
    uint64_t state = 2;
    for (int i = 0; i < 2000; i++) {
        uint32_t low = (uint32_t)(next_random(&state) % 0x7f7fffff);
        double tie = ((double)bc_f32(low) + bc_f32(low + 1)) / 2;
        expect_bits(bc_sprintf(test_arena, "%.160f", tie), KVM_F32, true, low + (low & 1));
        expect_bits(bc_sprintf(test_arena, "%.160f1", tie), KVM_F32, true, low + 1);
    }
}
END_TEST

static double half_value(unsigned bits) {
    return bits < 1024 ? ldexp(bits, -24) : ldexp(1024 + bits % 1024, (int)(bits / 1024) - 25);
}

START_TEST(every_tie_of_a_16_bit_float)
{
    kvm_scalar type = _i ? KVM_BF16 : KVM_F16;
    unsigned infinity = _i ? 0x7f80 : 0x7c00;
    for (unsigned low = 0; low < infinity; low++) {
        double below = _i ? bc_f32(low << 16) : half_value(low);
        double above = !_i ? half_value(low + 1) : low + 1 < infinity ? bc_f32((low + 1) << 16) : 0x1p128;
        double tie = (below + above) / 2,
               values[] = {below, nextafter(tie, 0), tie, nextafter(tie, INFINITY)};
        unsigned expected[] = {low, low, low + (low & 1), low + 1};
        for (size_t k = 0; k < BC_COUNT(values); k++) {
            char text[40];
            (void)snprintf(text, sizeof text, "%a", values[k]);
            expect_bits(text, type, expected[k] < infinity, expected[k]);
        }
    }
}
END_TEST

static const struct {
    kvm_scalar type;
    const char *below, *lowest, *highest, *above;
    uint64_t lowest_bits, highest_bits;
} ranges[] = {
    {KVM_I8, "-129", "-128", "127", "128", 0x80, 0x7f},
    {KVM_U8, "-1", "-0", "0xff", "256", 0, 0xff},
    {KVM_I16, "-32769", "-32768", "32767", "0x8000", 0x8000, 0x7fff},
    {KVM_U16, "-1", "0", "65535", "65536", 0, 0xffff},
    {KVM_I32, "-2147483649", "-0x80000000", "2147483647", "0x80000000", 0x80000000, 0x7fffffff},
    {KVM_U32, "-1", "000", "4294967295", "4294967296", 0, 0xffffffff},
    {KVM_I64, "-9223372036854775809", "-9223372036854775808", "9223372036854775807", "9223372036854775808",
     UINT64_C(1) << 63, INT64_MAX},
    {KVM_U64, "-1", "0", "18446744073709551615", "18446744073709551616", 0, UINT64_MAX},
    {KVM_BOOL, "0", "false", "true", "1", 0, 1},
    {KVM_F32, "true", "-inf", "nan", "nan:0x800000", 0xff800000, 0x7fc00000},
    {KVM_F16, "nan:0", "-nan", "nan:0x3ff", "65520", 0xfe00, 0x7fff},
};

START_TEST(a_type_holds_its_range_and_no_more)
{
    expect_bits(ranges[_i].below, ranges[_i].type, false, 0);
    expect_bits(ranges[_i].lowest, ranges[_i].type, true, ranges[_i].lowest_bits);
    expect_bits(ranges[_i].highest, ranges[_i].type, true, ranges[_i].highest_bits);
    expect_bits(ranges[_i].above, ranges[_i].type, false, 0);
}
END_TEST

START_TEST(other_text_is_refused_and_writes_nothing)
{
    static const char *const texts[] = {
        "",    "-",  ".",  "1e",  "1e+",   "0x",  "0x1p",     "1.0f",  "1_000",
        "1,5", " 1", "1 ", "--1", "1.2.3", "0b1", "infinity", "-true", "1e99999999999999999999"};
    for (size_t i = 0; i < BC_COUNT(texts); i++) expect_bits(texts[i], KVM_F64, false, 0);
    kvm_error error;
    uint8_t byte = 7;
    ck_assert_int_eq(asm_parse_scalar(test_arena, "300", KVM_U8, &byte, &error), KVM_ERROR_ARGUMENT);
    ck_assert_str_eq(error.message, "'300' does not fit u8, which holds 0 to 255");
    ck_assert_int_eq(asm_parse_scalar(test_arena, "1.0", KVM_U8, &byte, &error), KVM_ERROR_ARGUMENT);
    ck_assert_int_eq(asm_parse_scalar(test_arena, "1", KVM_NO_TYPE, &byte, &error), KVM_ERROR_ARGUMENT);
    ck_assert_uint_eq(byte, 7);
}
END_TEST

/* The constant that the first instruction of the first function copies. */
static uint64_t first_constant(assembly a) {
    const bc_code *code = &accepted(a).module->functions.at[0].code;
    ck_assert_int_eq(code->insts.at[0].op, BC_COPY);
    return code->values.at[code->insts.at[0].src[0]].bits;
}

static const struct {
    const char *constants, *statement;
    uint64_t bits;
} values[] = {
    {"const X = 2 + 3 * 4 - (1 - 2) * -2", "x = X", 12},
    {"const X = 100 - 10 - 1 - 64 / 4 / 2", "x = X", 81},
    {"const X = -7 / 2", "x = X", 0xfffffffd},
    {"const X = -(0 / -2)", "x: f32 = X", 0},
    {"const X = 7 / 2.0", "x = X", 0x40600000},
    {"const X = 0.1 + 0.2", "x: f64 = X", 0x3fd3333333333333},
    {"const X = 1.0 / 3 * 3", "x: f64 = X", 0x3ff0000000000000},
    {"const X = 1e300 * 1e300 / 1e599 + 1e-500 - 1e-500", "x: f64 = X", 0x4024000000000000},
    {"const X = 0x10000000000000000 * 0x10000000000000001 / 0x100000000000000000", "x: u64 = X",
     0x1000000000000000},
    {"const X = Y * 2\nconst Y = Z + 1\nconst Z = 20", "x = -X", 0xffffffd6},
    {"const X = -0.0", "x = X", 0x80000000},
    {"const X = -0.0 - 0.0", "x = X", 0x80000000},
    {"const X = -1.5 + 1.5", "x = X", 0},
    {"const X = 0.0 * -3", "x = X", 0x80000000},
    {"const X = -1 / 0.0", "x = X", 0xff800000},
    {"const X = 1 / -inf", "x = X", 0x80000000},
    {"const X = 5 - inf", "x = X", 0xff800000},
    {"const X = inf - inf", "x = X", 0x7fc00000},
    {"const X = 0 * inf", "x = X", 0x7fc00000},
    {"const X = true", "x = X", 1},
    {"const X: f64 = 1", "x = X", 0x3ff0000000000000},
    {"const Y: f32 = 0.1\nconst X = Y", "x: f64 = X", 0x3fb99999a0000000},
    {"const Y: f32 = 0x1.1p-149\nconst X = Y", "x: f64 = X", 0x36a0000000000000},
    {"", "x = 5000000000:u64", 5000000000},
    {"", "x = to.i32 0xffffffff", 0xffffffff},
    {"", "x = to.u32 -1", 0xffffffff},
    {"", "x = to.u32 0x123456789abcdef012", 0xbcdef012},
    {"", "x = to.i32 -2.9", 0xfffffffe},
    {"", "x = to.u32 -2.9", 0},
    {"", "x = to.i32 1e30", 0x7fffffff},
    {"", "x = to.i64 -inf", 0x8000000000000000},
    {"", "x = to.u64 nan", 0},
    {"", "x = to.i32 16777217.0", 16777217},
    {"", "x = to.f64 0.1", 0x3fb999999999999a},
    {"", "x = to.f32 1e39", 0x7f800000},
    {"", "x = to.f32 true", 0x3f800000},
    {"", "x = to.bool 1e-999", 1},
    {"", "x = to.bool -0.0", 0},
};

START_TEST(a_value_is_exact_until_it_is_used)
{
    const char *text = bc_sprintf(test_arena, "%s%s", in_main(values[_i].statement), values[_i].constants);
    ck_assert_uint_eq(first_constant(assemble(text)), values[_i].bits);
}
END_TEST

START_TEST(a_long_chain_of_constants_needs_no_deep_stack)
{
    bc_buffer text = {0};
    for (int i = 0; i < 100000; i++) bc_appendf(test_arena, &text, "const C%d = C%d + 0.1\n", i, i + 1);
    bc_appendf(test_arena, &text, "const C100000 = 0\n%s", in_main("x: f64 = C0"));
    ck_assert_uint_eq(first_constant(assemble(text.at)), bc_f64_bits(10000.0));
}
END_TEST

static assembly with_brackets(size_t depth) {
    return assemble(bc_sprintf(test_arena, "const X = %s7%s\n%s", repeated("(", depth), repeated(")", depth),
                               in_main("x = X")));
}

START_TEST(limits_are_named)
{
    ck_assert_uint_eq(first_constant(with_brackets(64)), 7);
    assert_holds(with_brackets(65).error.message, "at most 64 deep");
    ck_assert_uint_eq(
        first_constant(assemble(in_main(bc_sprintf(test_arena, "x = to.u32 0x%s", repeated("f", 2048))))),
        UINT32_MAX);
    assert_holds(assemble(bc_sprintf(test_arena, "const X = 0x1%s", repeated("0", 2048))).error.message,
                 "8192 bits");
    assembly endless =
        assemble(bc_sprintf(test_arena, "const A = 1e2000\nconst B = A%s", repeated(" * 1", 1000000)));
    assert_holds(endless.error.message, "2^26 steps");
    assert_holds(assemble("const A = 1e2000\nconst B = A * A").error.message, "8192 bits");
}
END_TEST

static assembly with_define(const char *define) {
    const char *defines[] = {"N=1", define};
    return assemble_with(
        (assembly){.text = "const N = 4\nconst SCALE = 1.0\nconst BYTES: u32 = 0\nconst T: u8[] = 1\n"
                           "const X = N * 10 + SCALE / 2 + BYTES\nhost main()\nx = X\nend",
                   .options = {.defines = defines, .define_count = BC_COUNT(defines)}});
}

START_TEST(a_define_overrides_a_constant)
{
    ck_assert_uint_eq(first_constant(with_define("N=-0x10")), bc_f32_bits(-159.5F));
    ck_assert_uint_eq(first_constant(with_define("SCALE=3")), bc_f32_bits(11.5F));
    ck_assert_uint_eq(first_constant(with_define("BYTES=100")), bc_f32_bits(110.5F));
    static const char *const bad[][2] = {{"SCLAE=2", "it has N, SCALE, BYTES, X"},
                                         {"T=2", "no scalar constant 'T'"},
                                         {"N", "no value"},
                                         {"N=", "not a number"},
                                         {"N=1+1", "not a number"},
                                         {"BYTES=-1", "does not fit u32"}};
    for (size_t i = 0; i < BC_COUNT(bad); i++) {
        assembly a = with_define(bad[i][0]);
        ck_assert_int_eq(a.status, KVM_ERROR_ARGUMENT);
        assert_holds(a.error.message, bad[i][1]);
    }
    assert_holds(with_define("SCLAE=2").error.hint, "'SCALE'");
}
END_TEST

int main(void) {
    Suite *suite = suite_create("assembler numbers");
    TCase *tests = add_case_with_arena(suite, "all");
    tcase_add_test(tests, floats_round_as_libc_does);
    tcase_add_test(tests, just_past_a_tie_rounds_up);
    tcase_add_loop_test(tests, every_tie_of_a_16_bit_float, 0, 2);
    tcase_add_loop_test(tests, a_type_holds_its_range_and_no_more, 0, BC_COUNT(ranges));
    tcase_add_test(tests, other_text_is_refused_and_writes_nothing);
    tcase_add_loop_test(tests, a_value_is_exact_until_it_is_used, 0, BC_COUNT(values));
    tcase_add_test(tests, a_long_chain_of_constants_needs_no_deep_stack);
    tcase_add_test(tests, limits_are_named);
    tcase_add_test(tests, a_define_overrides_a_constant);
    return run_suite(suite);
}
