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
    {"c = `twice`(a)", "unknown instruction", "call twice"},
    {"`run`(data)", "unknown instruction", "launch run"},
    {"c: `float` = 1", "unknown type", "'f32'"},
    {"c = to.`f33` a", "unknown type", "'f32'"},
    {"c = to.`u8` count", "only for the elements", "u32"},
    {"c = a `+` b\nprint \"{}\", c", "found '+'", "add a, b"},
    {"a `*`= 2", "expected '='", "mul a, b"},
    {"if a `<`= b\nelse\nend", "found '<'", "le a, b"},
    {"c = `-`a", "sign", "neg a"},
    {"c = 1 `/`/ one", "found '/'", "';'"},
    {"`#` one", "found '#'", "';'"},
    {"data`[`0] = a", "expected '='", "store a[i], v"},
    {"c = data`[`0]", "found '['", "load a[i]"},
    {"c = load data[0]`[`1]", "one pair of brackets", "a[i, j]"},
    {"c = load data[count + `count`]", "offset", "add or sub"},
    {"if true\n`elif` false\nend", "unknown instruction", "else if"},
    {"if true\n`endif`", "closed by 'end'", ""},
    {"if true\nelse`:`\nend", "found ':'", "leave it out"},
    {"if `(`true) {\nend", "no brackets", ""},
    {"if true\nelse\n`else`\nend", "already has its 'else'", ""},
    {"if true\nloop\n`else`\nend\nend", "has no 'if'", "'loop' on line 9"},
    {"for i in `range`(3)\nprint \"{}\", i\nend", "no 'range'", "for i in 0, n"},
    {"for `a` in 0, 3\nend", "cannot share its name", ""},
    {"while `count`\nend", "must be a bool", "ne x, 0"},
    {"if `eq v, v`\nend", "boolx2", "'all'"},
    {"c = add a, `mul` a, b", "cannot be an operand", "register"},
    {"c = sqrt`(`a)", "no brackets", ""},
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
    {"c = v.`xy`", "unknown component", ""},
    {"c = load `a`[0]", "needs an array", ""},
    {"c = len data, `count`", "literal or a constant", ""},
    {"print `\"open`", "never closed", ""},
    {"print \"\xc3\xa9\xe2\x82\xac`\\q`\"", "unknown escape", "\\n"},
    {"print \"`\xe9`\"", "byte 0xe9", "UTF-8"},
    {"print `a`", "starts with its text", "{}"},
    {"c =`\xc2\xa0`1", "unexpected character", "no-break space"},
    {"c = `\x1b`[2J", "byte 0x1b", ""},
    {"`const` INNER = 1\nc = INNER", "top level", ""},
    /* The verifier's, placed by the assembler. */
    {"\tc = load data[`a`]", "index must be an integer", "to.i32"},
    {"c = load data[`a` + 1]", "index must be an integer", "to.i32"},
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
    {"func f(`x`) -> f32\nreturn x\nend", "a type after 'x'", "n: u32"},
    {"func f(x: f32, `x`: f32)\nend", "already a parameter", ""},
    {"const N = 1\nfunc f(`N`: f32)\nend", "constant 'N'", ""},
    {"func f() `fast`\nend", "only a kernel", ""},
    {"kernel k() `blocks` 4\nend", "unknown option", "'block'"},
    {"kernel `k`() block 1025\nend", "1024", ""},
    {"func `lane`()\nend", "reserved", ""},
    {"const A = B\nconst B = `A` + 1\nconst C = A\nhost h()\nx = C\nend", "A -> B -> A", ""},
    {"const WIDTH = 1\nconst A = `WIDHT`", "not a literal", "'WIDTH'"},
    {"const A = 2 + `1 / 0`", "by zero", ""},
    {"const A = 7 `%` 2", "only + - * /", ""},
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
    tcase_add_test(tests, each_limit_holds_at_its_edge);
    return run_suite(suite);
}
