/* Each mistake gives one error, at the right characters, with its fix. */
#include "tests/unit/assembling.h"

typedef struct mistake {
    const char *text; /* backquotes stand around what must be underlined */
    const char *message, *hint;
} mistake;

static const char preamble[] = "const LIMIT = 4\n"
                               "func twice(x: f32, by: f32 = 2) -> f32\nreturn x\nend\n"
                               "kernel run(o: out f32[])\nend\n"
                               "host main(a: f32, b: f32, count: u32, data: inout f32[], v: f32x2)\n";

static const mistake statements[] = {
    {"c = `mull` a, b\nd = add c, c", "unknown instruction 'mull'", "'mul'"},
    {"c = `lod` data[0]", "unknown instruction", "'load'"},
    {"c = `warp.shufl` a, 1", "unknown instruction", "'warp.shfl'"},
    {"c = `add.f32` a, b", "unknown instruction", "write 'add'"},
    {"c = add `cuont`, 1\nd = add cuont, c", "unknown name 'cuont'", "'count'"},
    {"c = add count, `limit`", "unknown name", "'LIMIT'"},
    {"total = add `total`, 1", "unknown name", "assigned before it is read"},
    {"for i in 0, 4\nend\nc = `i`", "unknown name", "only in its loop"},
    {"c = call `twise`(a)", "unknown function", "'twice'"},
    {"c: `float` = 1", "unknown type", "'f32'"},
    {"c = to.`f33` a", "unknown type", "'f32'"},
    {"c = to.`u8` count", "only for the elements", "u32"},
    {"`#` one", "found '#'", "';'"},
    {"c = load data[0]`[`1]", "one pair of brackets", "a[i, j]"},
    {"if true\n`elif` false\nend", "unknown instruction", "else if"},
    {"if true\n`endif`", "closed by 'end'", ""},
    {"if true\nelse`:`\nend", "found ':'", "leave it out"},
    {"if true\nelse\n`else`\nend", "already has its 'else'", ""},
    {"if true\nloop\n`else`\nend\nend", "has no 'if'", "'loop' on line 9"},
    {"for i in `range`(3)\nprint \"{}\", i\nend", "no 'range'", "for i in 0, n"},
    {"for `a` in 0, 3\nend", "cannot share its name", ""},
    {"while `count`\nend", "must be a bool", "x != 0"},
    {"if `eq v, v`\nend", "boolx2", "'all'"},
    {"c = add a, `mul` a, b", "cannot be an operand", "mul(...)"},
    {"c = `add` a", "takes 2 operands, but has 1", ""},
    {"add a, a, `b`", "takes 2 operands, but has 3", "before '='"},
    {"c = add a `b`", "found 'b'", "commas"},
    {"c = add a,\n`d` = 1", "expected an operand", "ends in a comma"},
    {"`sqrt` a", "gives 1 result", "r = sqrt"},
    {"c = `store` data[0], a", "gives no result", ""},
    {"r = `rand.u32` 1", "gives 2 results", "r, state"},
    {"c = call `twice()`", "argument for 'x: f32'", ""},
    {"c = call twice(a, b, `a`)", "takes 2 arguments", ""},
    {"launch run(data) `4`", "'threads', 'blocks' or 'cover'", ""},
    {"launch run(data) threads 1, 2, 3, `4`", "at most 3", ""},
    {"return `a`", "has 0 results", "->"},
    {"c = `0xffffffff`", "does not fit i32", "i64"},
    {"c = add count, `-1`", "does not fit u32", ""},
    {"c = add count, `1.0`", "not an integer", "to.f32"},
    {"c = add a, `1e39`", "does not fit f32", "f64"},
    {"c = add a, `1.0f`", "not a number", "1.5e-3"},
    {"`a` = to.i32 b", "'a' is f32, but 'to.i32' gives i32", "another name"},
    {"`data` = alloc i32[4]", "gives i32[]", "another name"},
    {"`a`: f64 = 1", "already f32", "another name"},
    {"`gid` = 1", "reserved", ""},
    {"`LIMIT` = 1", "is a constant", ""},
    {"`w.x` = 1\nw.y = 2", "assigned whole", "vec"},
    {"c = `v.z`", "has no .z", ""},
    {"c = load `a`[0]", "needs an array", ""},
    {"c = len data, `count`", "literal or a constant", ""},
    {"print `\"open`", "never closed", ""},
    {"print \"\xc3\xa9\xe2\x82\xac`\\q`\"", "unknown escape", "\\n"},
    {"print \"`\xe9`\"", "byte 0xe9", "UTF-8"},
    {"print `a`", "starts with its text", "{}"},
    {"c =`\xc2\xa0`1", "unexpected character", "no-break space"},
    {"c`\xc2\xa0`= 1", "unexpected character", "no-break space"},
    {"c = neg`\xc2\xa0`a", "unexpected character", "no-break space"},
    {"yi = fma`\xc2\xa0`a, b, a", "unexpected character", "no-break space"},
    {"c = `\x1b`[2J", "byte 0x1b", ""},
    {"`const` INNER = 1\nc = INNER", "top level", ""},
    /* Expressions. */
    {"c = `count / 2`", "both integers", "write '//' to round down, or 'f32(count) / 2'"},
    {"c = a + `1 / 2`", "both integers", "'//'"},
    {"c = a + `1 // 0`", "by zero", ""},
    {"c = 1 // `one` more", "unknown name", "';'"},
    {"i = 1\nc = i + `count`", "'i' is i32, and 'count' is u32", "i32(count), or u32(i)"},
    {"i: i64 = 1\nc = i < `count`", "do not mix", "i64(count)"},
    {"s = 0\ns += `0.75`", "cannot be assigned", "'s = 0.0' on line 8"},
    {"i = 1\nfor k in i, `len(data)`\nend", "must be i32", "i32(len(data))"},
    {"`count /= 2`", "'count' is u32", "'//='"},
    {"for i in 0, `data[0]`\nend", "bound must be an integer", "i32(data[0])"},
    {"c = count * `1000000000000`", "does not fit u32", "i64(...)"},
    {"s = 0\ns = `0.75`", "cannot be assigned", "'s = 0.0'"},
    {"s = 0\ns += `data[0]`", "'s' is i32, and cannot be assigned 'data[0]', which is f32", "'s = 0.0'"},
    {"s = 0.0\ns += `f64(a)`", "f64", "'s: f64 = 0.0'"},
    {"s = 0.0\ns += `v`", "f32x2", "'s: f32x2 = 0.0'"},
    {"data[0] = `f64(a) * 2`", "cannot be assigned", "f32(f64(a) * 2)"},
    {"count = `a`", "cannot be assigned", "u32(a)"},
    {"c = twice(`f64(a)`)", "the argument for 'x' must be f32", "f32(f64(a))"},
    {"c = data[`a * 2`]", "index must be an integer", "i32(a * 2)"},
    {"c = data[0, `1`]", "takes 1 index, not 2", ""},
    {"c = data[1`:`2]", "no slices", "loop"},
    {"c = `data` + 1", "takes no array", "data[i]"},
    {"c = `data.shape`[0]", "is an array", "len(a)"},
    {"c = `a`[0]", "needs an array, a vector or a matrix", ""},
    {"c = v[`2`]", "the vector has length 2", "from 0"},
    {"c = v[`-1`]", "out of bounds", "from 0"},
    {"c = `v.xyz`", "has no .z", ""},
    {"c = v.`rg`", "unknown component", "x, y, z and w"},
    {"`v.xx` = 1", "twice", ""},
    {"c = `v.norm`()", "unknown function", "length(v)"},
    {"c = (v + v).`norm`()", "no methods", "length(v)"},
    {"c = `norm`(v)", "unknown function", "'length'"},
    {"c = `normalise`(v)", "unknown function", "'normalize'"},
    {"c = `float`(count)", "unknown function", "'f32'"},
    {"c = `svd`(eye(2))", "unknown function", "std/linalg.kasm"},
    {"c = `a`(b + 1)", "unknown function", "'*'"},
    {"c = v + `vec(a, a, a)`", "'v' is f32x2 and 'vec(a, a, a)' is f32x3", "v.xy"},
    {"c = eye(2) * `v`", "one shape", "'@'"},
    {"c = eye(3) @ `v`", "needs 3 components", ""},
    {"c = `2` @ v", "vectors and matrices", "'*'"},
    {"c = mat(`1`, 2, 3, 4)", "a vector for each row", "mat(vec(a, b)"},
    {"c = det(`mat(v, v, v)`)", "square matrix", ""},
    {"c = eye(`count`)", "constant from 2 to 4", ""},
    {"c = `vec(v, v, a)`", "not 5", ""},
    {"m = eye(2)\nc = add `m`, m", "takes no matrix", "m + n"},
    {"m = eye(2)\nc = m.`x`", "has no '.x'", "m[i, j]"},
    {"c = `a` ^ 2", "takes integers", "'**'"},
    {"c = `count ** count`", "constant exponent", "1 << b"},
    {"c = (`a > 0`) * b", "takes numbers", "i32(a > 0)"},
    {"if a > 0 `&`& b > 0\nend", "found '&'", "'and'"},
    {"if a `=` b\nend", "found '='", "'=='"},
    {"if `!`true\nend", "found '!'", "'not'"},
    {"if `v > 0`\nend", "boolx2", "'all'"},
    {"if a > 0 and `count`\nend", "must be a bool", "x != 0"},
    {"c = a > 0 `?` a : b", "found '?'", "a if c else b"},
    {"c = a `if` b > 0", "found 'if'", "a if c else b"},
    {"c = `[`1, 2]", "found '['", "vec(1, 2, 3)"},
    {"c = (1`,` 2)", "no tuples", "vec(a, b)"},
    {"c = `1, 2`", "2 values for 1 destination", "vec("},
    {"c = (a\n  + `1 / 2`)", "both integers", ""},
    {"round = a\nc = `round` - 1", "both a value and an instruction", "(round) - 1"},
    {"floor = a\nc = `floor`+1", "both a value and an instruction", "floor(+1)"},
    {"c = 2 `a`", "found 'a'", "operator"},
    {"c, d, e = `v`", "3 destinations", ""},
    {"c = twice(a, b`=`2)", "has no name", "in order"},
    {"c = `sqrt(a, b)`", "takes 1 argument, but is given 2", ""},
    {"c = 1 + `rand.u32(1)`", "gives 2 results", "a, b = f(x)"},
    {"`sqrt(a)`", "is not used", "r = sqrt"},
    {"`a + 1`", "is not used", "'+='"},
    {"`total` += 1", "unknown name", "assigned before"},
    {"atomic.add(`a`, 1)", "needs an array's element", "a[i]"},
    {"h = alloc f32[2, 2]\n`h[0]` = data", "whole row", "copy a[t], b"},
    /* The verifier's, placed by the assembler. */
    {"\tc = load data[`a`]", "index must be an integer", "to.i32"},
    {"c = load data[`a + 1`]", "index must be an integer", "to.i32"},
    {"c = fma a,\n  b, `count`", "u32", "to.f32"},
    {"print \"\xf0\x9f\x98\x80{:x}\", `v.y`", "f32", ""},
    {"if true\nc = 1\nend\nc = add `c`, 1", "unassigned", ""},
};

static const mistake declarations[] = {
    {"`kernal` k()\nx = 1\nend", "found 'kernal'", "'kernel'"},
    {"`print` \"a\"\nprint \"b\"", "found 'print'", "host main()"},
    {"host main()\nend\n`end`", "nothing to close", ""},
    {"`host` main()\nsync\nfunc f()\nend", "has no 'end'", ""},
    {"host main()\n  `if` true\n    loop\n      break\n    end\nend", "'if' has no 'end'", ""},
    {"kernel k(x: `f32[]`)\nv = load x[0]\nend", "'in', 'out' or 'inout'", "x: in f32[]"},
    {"kernel k(x: in f32[`4`], n: u32)\nv = load x[n]\nend\nhost h()\nlaunch k(1, 2) threads 1\nend",
     "expected ']'", "no sizes"},
    {"kernel k(x: in `bool`[])\nend", "cannot hold bool", "u8"},
    {"kernel k(x: in `f32[,,,,`])\nend", "at most 4 dimensions", ""},
    {"kernel f(`x`)\nend", "a type after 'x'", "n: u32"},
    {"kernel k(a: in f32[,])\nv = `a[0]`\nend", "takes 2 indices, not 1", "host function"},
    {"kernel k(a: inout u8[])\n`a[0]` += 1\nend", "is atomic", "a[0] = a[0] + ..."},
    {"kernel k(a: out f32[])\nv = 2 * `a`[0]\nend", "cannot be read", "inout"},
    {"kernel k(a: in f32x2x3[], b: out f32x3x2[])\nb[0] = `a[0]`\nend", "f32x2x3", ""},
    {"func f(a: in f32x2x2[])\nend\nkernel k(a: in f32x2x2[], b: in f32[])\nf(a, `b`)\nend",
     "takes 1 argument", ""},
    {"func f(m: f32x2x2 = `0`)\nend", "cannot have a default", ""},
    {"kernel k(c: bool)\nif c\nm = eye(2)\nend\nx = `m[0, 0]`\nend", "unassigned", ""},
    {"kernel k(c: bool)\nif c\nm = eye(3)\nend\nx = `m`\nend", "'m' is read here", ""},
    {"func f(h: f32 = `1 / 2`)\nend", "dropped its remainder", "1.0 / 2"},
    {"const G: `f32x2` = 0, -9.8", "one scalar", "const G: f32x2[]"},
    {"const G = `vec`(0, -9.8)", "cannot call 'vec'", "a table"},
    {"const R = 1 + `sqrt`(2)", "cannot call 'sqrt'", "in a func"},
    {"func f(x: f32, `x`: f32)\nend", "already a parameter", ""},
    {"const N = 1\nfunc f(`N`: f32)\nend", "constant 'N'", ""},
    {"func f() `fast`\nend", "only a kernel", ""},
    {"kernel k() `blocks` 4\nend", "unknown option", "'block'"},
    {"kernel `k`() block 1025\nend", "1024", ""},
    {"func `lane`()\nend", "reserved", ""},
    {"const A = B\nconst B = `A` + 1\nconst C = A\nhost h()\nx = C\nend", "A -> B -> A", ""},
    {"const WIDTH = 1\nconst A = `WIDHT`", "not a literal", "'WIDTH'"},
    {"const A = 2 + `1 / 0`", "by zero", ""},
    {"const A = `2 ** 0.5`", "no exact value", "function"},
    {"const A = 7 // `two`", "not a literal", "';'"},
    {"const A = 1`,` 2", "one value", "f32[]"},
    {"const T: `i32x2[2]` = 1, 2, 3\nhost h()\nx = load T[0]\nend", "needs 4 values, but the table has 3",
     ""},
    {"const T: u8[] = 1, `256`", "0 to 255", ""},
    {"const T: u8[] = 1,\n`host` h()\nend\nhost g()\ncall h()\nend", "not a literal", "ends in a comma"},
};

static uint32_t characters_between(const char *from, const char *to) {
    uint32_t count = 0;
    for (; from < to; from++) count += (*from & 0xc0) != 0x80;
    return count;
}

static void check_mistake(const char *marked, const mistake *expected) {
    const char *open = strchr(marked, '`'), *close = strrchr(marked, '`'), *line_start = marked;
    uint32_t line = 1;
    for (const char *c = marked; c < open; c++)
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    assembly a = assemble(bc_sprintf(test_arena, "%.*s%.*s%s", (int)(open - marked), marked,
                                     (int)(close - open - 1), open + 1, close + 1));
    ck_assert_msg(a.status == KVM_ERROR_MODULE && a.diagnostics.count == 1, "%u errors for %s",
                  a.diagnostics.count, expected->text);
    const kvm_diagnostic *d = a.diagnostics.at;
    assert_holds(d->message, expected->message);
    assert_holds(d->hint, expected->hint);
    ck_assert_msg(d->line == line && d->column == 1 + characters_between(line_start, open) &&
                      d->length == characters_between(open + 1, close),
                  "%u:%u+%u for %s", d->line, d->column, d->length, expected->text);
    ck_assert_str_eq(a.error.message, d->message);
    ck_assert_str_eq(a.error.hint, d->hint);
    ck_assert_str_eq(a.error.at.file, "test.kasm");
    ck_assert(a.error.at.line == d->line && a.error.at.column == d->column);
}

START_TEST(a_bad_statement_is_one_error)
{ check_mistake(bc_sprintf(test_arena, "%s%s\nend\n", preamble, statements[_i].text), &statements[_i]); }
END_TEST

START_TEST(a_bad_declaration_is_one_error)
{ check_mistake(declarations[_i].text, &declarations[_i]); }
END_TEST

START_TEST(errors_of_every_stage_come_in_source_order)
{
    assembly a = assemble("kernel k(x: in f32[])\n"
                          "    store x[0], 1\n"
                          "    a = ad 1, 2\n"
                          "    b = add a, missing\n"
                          "    c = load x[1.5]\n"
                          "end\n"
                          "const N = 1 / 0\n"
                          "func k()\n"
                          "end\n"
                          "func f(n: int)\n"
                          "end\n");
    static const uint32_t lines[] = {2, 3, 4, 5, 7, 8, 1, 10};
    ck_assert_uint_eq(a.diagnostics.count, BC_COUNT(lines));
    for (size_t i = 0; i < BC_COUNT(lines); i++) {
        ck_assert_uint_eq(a.diagnostics.at[i].line, lines[i]);
        ck_assert_int_eq(a.diagnostics.at[i].severity,
                         lines[i] == 1 ? KVM_SEVERITY_NOTE : KVM_SEVERITY_ERROR);
    }
    ck_assert_str_eq(a.diagnostics.at[1].source_line, "    a = ad 1, 2");
    ck_assert_uint_eq(a.error.at.line, 2);
}
END_TEST

START_TEST(errors_stop_at_a_hundred)
{
    ck_assert_uint_eq(assemble(in_main(repeated("wrong\n", 100))).diagnostics.count, 100);
    assembly a = assemble(in_main(repeated("wrong\n", 100000)));
    ck_assert_uint_eq(a.diagnostics.count, 101);
    ck_assert_uint_eq(a.diagnostics.at[99].line, 101);
    ck_assert_int_eq(a.diagnostics.at[100].severity, KVM_SEVERITY_NOTE);
}
END_TEST

START_TEST(a_source_line_is_safe_and_short)
{
    assembly a = assemble(in_main("\twrong ; \x1b[2J \xff \xc2\x9b \xe2\x80\xae \xc3\xa9\r"));
    ck_assert_str_eq(a.diagnostics.at[0].source_line, " wrong ; ?[2J ? ? ? \xc3\xa9");
    a = assemble(
        in_main(bc_sprintf(test_arena, "%s ; %s", repeated("w", 100000), repeated("\xc3\xa9", 100000))));
    const kvm_diagnostic *d = a.diagnostics.at;
    ck_assert(strlen(d->source_line) < 600 && strlen(d->message) < 200 &&
              d->length <= strlen(d->source_line));
    a = assemble(in_main(bc_sprintf(test_arena, "%swrong", repeated(" ", 70000))));
    ck_assert_uint_eq(a.diagnostics.at[0].column, 70001);
    ck_assert_str_eq(a.diagnostics.at[0].source_line, "");
}
END_TEST

static assembly printing(size_t count) {
    return assemble(
        in_main(bc_sprintf(test_arena, "print \"%s\"%s", repeated("{}", count), repeated(", 1", count))));
}

static assembly nesting(size_t depth) {
    return assemble(
        in_main(bc_sprintf(test_arena, "%s%s", repeated("if true\n", depth), repeated("end\n", depth))));
}

static assembly with_params(const char *kind, int count) {
    bc_buffer text = {0};
    bc_appendf(test_arena, &text, "%s f(", kind);
    for (int i = 0; i < count; i++) bc_appendf(test_arena, &text, "%sp%d: u32", i ? ", " : "", i);
    bc_appendf(test_arena, &text, ")\nend");
    return assemble(text.at);
}

static assembly computing(const char *before, const char *after, size_t count) {
    return assemble(in_main(
        bc_sprintf(test_arena, "x = 1.0\ny = %sx%s", repeated(before, count), repeated(after, count))));
}

START_TEST(an_expression_has_limits)
{
    static const char *const nests[][2] = {
        {"(", ")"}, {"- ", ""}, {"abs(", ")"}, {"x ** ", ""}, {"x if true else ", ""}, {"x + (", ")"}};
    for (size_t i = 0; i < BC_COUNT(nests); i++) {
        accepted(computing(nests[i][0], nests[i][1], 200));
        assert_holds(computing(nests[i][0], nests[i][1], 201).error.message, "200 levels");
        ck_assert_uint_eq(computing(nests[i][0], nests[i][1], 100000).diagnostics.count, 1);
    }
    assert_holds(computing("not ", "", 100000).error.message, "200 levels");
    accepted(computing("x + ", "", 9997));
    assert_holds(computing("x + ", "", 9998).error.message, "10,000");
}
END_TEST

START_TEST(an_unfinished_line_spoils_only_itself)
{
    assembly a = assemble(in_main("a = (1 + 2\nb = 1 +\nc = wrong"));
    ck_assert_uint_eq(a.diagnostics.count, 3);
    for (uint32_t k = 0; k < 3; k++) ck_assert_uint_eq(a.diagnostics.at[k].line, 2 + k);
    assert_holds(a.diagnostics.at[1].hint, "in brackets");
}
END_TEST

START_TEST(a_weak_value_is_evaluated_again_only_once)
{ accepted(computing("vec(0.1, 0.2).x * f64(", ")", 90)); }
END_TEST

START_TEST(an_error_in_a_func_without_types_has_a_note_at_the_call)
{
    assembly a = assemble("func half(x)\n"
                          "    return x / 2\n"
                          "end\n"
                          "host main()\n"
                          "    a = half(1.0) + half(3)\n"
                          "    b = half(4) + a\n"
                          "end\n");
    ck_assert_uint_eq(a.diagnostics.count, 2);
    ck_assert(a.diagnostics.at[0].line == 2 && a.diagnostics.at[0].column == 12);
    ck_assert(a.diagnostics.at[1].line == 5 && a.diagnostics.at[1].column == 21);
    assert_holds(a.diagnostics.at[1].message, "with (i32)");
    assert_holds(assemble("func f(x)\nreturn f(x)\nend\nhost main()\nf(1)\nend").error.message, "recursive");
    bc_buffer chain = {0};
    for (int i = 0; i < 5000; i++)
        bc_appendf(test_arena, &chain, "func f%d(x)\nreturn f%d(x)\nend\n", i, i + 1);
    bc_appendf(test_arena, &chain, "host main()\nf0(1)\nend");
    assert_holds(assemble(chain.at).error.message, "too deeply");
}
END_TEST

START_TEST(each_limit_holds_at_its_edge)
{
    accepted(printing(255));
    assert_holds(printing(256).error.message, "255");
    accepted(nesting(48));
    assert_holds(nesting(49).error.message, "48");
    ck_assert_uint_eq(nesting(100000).diagnostics.count, 1);
    accepted(with_params("kernel", 64));
    assert_holds(with_params("kernel", 65).error.message, "64");
    accepted(with_params("func", 255));
    assert_holds(with_params("func", 256).error.message, "255");
}
END_TEST

int main(void) {
    Suite *suite = suite_create("assembler errors");
    TCase *tests = add_case_with_arena(suite, "all");
    tcase_add_loop_test(tests, a_bad_statement_is_one_error, 0, BC_COUNT(statements));
    tcase_add_loop_test(tests, a_bad_declaration_is_one_error, 0, BC_COUNT(declarations));
    tcase_add_test(tests, errors_of_every_stage_come_in_source_order);
    tcase_add_test(tests, errors_stop_at_a_hundred);
    tcase_add_test(tests, a_source_line_is_safe_and_short);
    tcase_add_test(tests, an_expression_has_limits);
    tcase_add_test(tests, an_unfinished_line_spoils_only_itself);
    tcase_add_test(tests, a_weak_value_is_evaluated_again_only_once);
    tcase_add_test(tests, an_error_in_a_func_without_types_has_a_note_at_the_call);
    tcase_add_test(tests, each_limit_holds_at_its_edge);
    return run_suite(suite);
}
