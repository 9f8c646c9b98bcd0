/* Messages keep byte offsets until they are delivered; only then are columns counted. */
#include "assembler/diagnostics.h"

#include "assembler/shaders.h"
#include "bytecode/support/error.h"
#include "bytecode/support/utf8.h"
#include "bytecode/verify/verify.h"

#include <string.h>

enum { MAX_LINE_CHARACTERS = 500, MAX_GUESSED_LENGTH = 48, MAX_COMPARISONS = 2000000, EDIT_COST = 3 };

static void add_message(asm_context *as, kvm_severity severity, asm_span span, const char *text,
                        const char *hint) {
    BC_PUSH(as->arena, as->messages, (asm_message){severity, span, text, hint ? hint : ""});
    as->error_count += severity == KVM_SEVERITY_ERROR;
}

void asm_report(asm_context *as, asm_span span, const char *hint, const char *format, ...) {
    if (asm_has_enough_errors(as)) return;
    va_list arguments;
    va_start(arguments, format);
    add_message(as, KVM_SEVERITY_ERROR, span, bc_vsprintf(as->arena, format, arguments), hint);
    va_end(arguments);
}

void asm_note(asm_context *as, asm_span span, const char *format, ...) {
    if (asm_has_enough_errors(as)) return;
    va_list arguments;
    va_start(arguments, format);
    add_message(as, KVM_SEVERITY_NOTE, span, bc_vsprintf(as->arena, format, arguments), NULL);
    va_end(arguments);
}

void asm_fail(asm_context *as, asm_span span, const char *hint, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = bc_vsprintf(as->arena, format, arguments);
    va_end(arguments);
    asm_report(as, span, hint, "%s", text);
    asm_give_up(as);
}

void asm_give_up(asm_context *as) {
    bc_throw(as->arena, KVM_ERROR_MODULE);
}

bool asm_attempt(asm_context *as, void (*read)(void *context), void *context) {
    kvm_status status = bc_try(as->arena, read, context);
    if (status != KVM_OK && status != KVM_ERROR_MODULE) bc_throw(as->arena, status);
    return status == KVM_OK;
}

/* ---- Places ---- */

static uint32_t line_start(const asm_source *source, uint32_t offset) {
    while (offset && source->text[offset - 1] != source->newline) offset--;
    return offset;
}

/* A malformed byte counts as one character. */
static uint32_t count_characters(const char *text, size_t size) {
    uint32_t count = 0;
    for (size_t at = 0; at < size; count++) {
        size_t step = bc_utf8_size(text + at, size - at);
        at += step ? step : 1;
    }
    return count;
}

static uint32_t column_of(const asm_source *source, uint32_t offset) {
    uint32_t start = line_start(source, offset);
    return 1 + count_characters(source->text + start, offset - start);
}

/* Counts from the place before, since one long line may hold thousands. */
static uint32_t move_cursor(asm_context *as, asm_span span) {
    const asm_source *source = &as->sources.at[span.file];
    asm_cursor *cursor = &as->cursor;
    uint32_t from = cursor->span.offset;
    if (cursor->span.file != span.file || cursor->span.line != span.line)
        cursor->column = column_of(source, span.offset);
    else if (from <= span.offset)
        cursor->column += count_characters(source->text + from, span.offset - from);
    else
        cursor->column -= count_characters(source->text + span.offset, from - span.offset);
    cursor->span = span;
    return cursor->column;
}

bc_loc asm_loc_of(asm_context *as, asm_span span) {
    uint32_t column = move_cursor(as, span);
    bc_loc loc = {span.line, column <= UINT16_MAX ? (uint16_t)column : 0, (uint16_t)span.file};
    return asm_origin_of(as, loc);
}

/* Control characters, and those that reorder text, would let a source take over the terminal. */
static bool is_printable(const char *text, size_t size) {
    const unsigned char *c = (const unsigned char *)text;
    if (size == 1) return c[0] >= ' ' && c[0] != 0x7f;
    if (size == 2) return c[0] != 0xc2 || c[1] >= 0xa0;
    if (size == 3 && c[0] == 0xe2)
        return !(c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) &&
               !(c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9);
    return size != 0;
}

/* One character for each of the text's, up to `limit`. */
static const char *printable(bc_arena *arena, const char *text, size_t size, uint32_t limit) {
    bc_buffer out = {0};
    size_t at = 0;
    for (uint32_t count = 0; at < size && count < limit; count++) {
        size_t step = bc_utf8_size(text + at, size - at);
        if (is_printable(text + at, step))
            bc_append(arena, &out, text + at, step);
        else
            bc_append(arena, &out, text[at] >= '\t' && text[at] <= '\r' ? " " : "?", 1);
        at += step ? step : 1;
    }
    bc_append(arena, &out, "...", at < size ? 3 : 0);
    return out.at;
}

const char *asm_printable(bc_arena *arena, const char *text) {
    return printable(arena, text, strlen(text), MAX_LINE_CHARACTERS);
}

const char *asm_text_of(asm_context *as, asm_span span) {
    return printable(as->arena, as->sources.at[span.file].text + span.offset, span.length, ASM_MAX_QUOTE);
}

static void locate(asm_context *as, asm_span span, kvm_diagnostic *diagnostic) {
    const asm_source *source = &as->sources.at[span.file];
    uint32_t start = line_start(source, span.offset), end = span.offset;
    while (end < source->size && source->text[end] != source->newline) end++;
    if (end > span.offset && source->text[end - 1] == '\r') end--;
    uint32_t length = span.length < end - span.offset ? span.length : end - span.offset;
    diagnostic->column = column_of(source, span.offset);
    diagnostic->length = length ? count_characters(source->text + span.offset, length) : 1;
    if (diagnostic->column > MAX_LINE_CHARACTERS) return;
    diagnostic->source_line = printable(as->arena, source->text + start, end - start, MAX_LINE_CHARACTERS);
    uint32_t room = MAX_LINE_CHARACTERS + 1 - diagnostic->column;
    if (diagnostic->length > room) diagnostic->length = room;
}

/* ---- The verifier's faults ---- */

/* A site's results come first, and a value that is also read is more likely at fault there. */
static asm_span span_of_value(const asm_context *as, const bc_code *code, const asm_site *site,
                              bc_ref value) {
    asm_span span = site->span;
    bool found = false;
    for (uint32_t k = site->mark_count; k-- && value < code->values.count;) {
        const asm_mark *mark = &as->marks.at[site->first_mark + k];
        if (mark->value == value) return mark->span;
        if (found || bc_whole(code, mark->value) != bc_whole(code, value)) continue;
        span = mark->span;
        found = true;
    }
    return span;
}

static asm_span span_of_fault(const asm_context *as, const bc_fault *fault) {
    if (fault->function == BC_NONE) return (asm_span){0};
    const bc_function *function = &as->module->functions.at[fault->function];
    const asm_layout *layout = &as->layouts.at[fault->function];
    if (layout->is_imported) return asm_span_of_line(as, fault->loc);
    if (fault->inst < function->code.insts.count)
        return span_of_value(as, &function->code, &as->sites.at[layout->first_site + fault->inst],
                             fault->value);
    if (fault->loc.line != function->loc.line && fault->loc.line == layout->end.line) return layout->end;
    return span_of_value(as, &function->code, &layout->header, fault->value);
}

/* A missing `return`, say, may be the very statement that could not be read. */
static bool may_follow_from_error(const asm_context *as, const bc_fault *fault) {
    return fault->function != BC_NONE && fault->inst == BC_NONE && as->layouts.at[fault->function].is_faulty;
}

/* The verifier's hints are about kasm. */
static const char *hint_for(const asm_context *as, const bc_fault *fault) {
    if (fault->function == BC_NONE || !as->layouts.at[fault->function].is_imported) return fault->hint;
    const bc_code *code = &as->module->functions.at[fault->function].code;
    bool is_barrier =
        *fault->hint && fault->inst < code->insts.count && code->insts.at[fault->inst].op == BC_BARRIER;
    return is_barrier
               ? "put the work under an 'if', and keep the barrier outside it and ahead of any 'return'"
               : "";
}

/* The verifier sees a matrix as its rows, and finds the same fault in each. */
static bool repeats(const asm_context *as, const bc_fault *fault, const bc_fault *last) {
    if (!last || !*fault->hint || strcmp(fault->hint, last->hint) != 0) return false;
    asm_span a = span_of_fault(as, fault), b = span_of_fault(as, last);
    return a.line && a.file == b.file && a.offset == b.offset && a.length == b.length;
}

void asm_verify(asm_context *as) {
    bc_faults faults = {0};
    if (bc_verify(as->module, &faults)) return;
    bool dropped = false;
    const bc_fault *last_error = NULL;
    BC_EACH (const bc_fault, fault, faults) {
        if (fault->severity == KVM_SEVERITY_ERROR) {
            dropped = may_follow_from_error(as, fault) || repeats(as, fault, last_error);
            last_error = fault;
        }
        if (dropped) continue;
        add_message(as, fault->severity, span_of_fault(as, fault), fault->message, hint_for(as, fault));
        if (fault->severity == KVM_SEVERITY_ERROR && fault->function != BC_NONE &&
            as->layouts.at[fault->function].call.line)
            add_message(as, KVM_SEVERITY_NOTE, as->layouts.at[fault->function].call,
                        "the func is written out for this call", NULL);
    }
}

/* ---- Delivery ---- */

/* An included file stands where its `include` does. */
static bool comes_before(const asm_context *as, asm_span a, asm_span b) {
    while (a.file != b.file) {
        const asm_source *in_a = &as->sources.at[a.file], *in_b = &as->sources.at[b.file];
        if (in_a->depth >= in_b->depth)
            a = in_a->included_at;
        else
            b = in_b->included_at;
    }
    return a.offset < b.offset;
}

/* The index of each error in source order; its notes follow it in the list of messages. */
static uint32_t *sorted_errors(const asm_context *as) {
    uint32_t *order = BC_NEW(as->arena, uint32_t, as->error_count), count = 0;
    for (uint32_t i = 0; i < as->messages.count; i++) {
        if (as->messages.at[i].severity != KVM_SEVERITY_ERROR) continue;
        uint32_t k = count++;
        for (; k && comes_before(as, as->messages.at[i].span, as->messages.at[order[k - 1]].span); k--)
            order[k] = order[k - 1];
        order[k] = i;
    }
    return order;
}

static void deliver(asm_context *as, const asm_message *message, bool is_first) {
    kvm_diagnostic diagnostic = {.severity = message->severity,
                                 .line = message->span.line,
                                 .file = as->module->files.at[message->span.file].path,
                                 .message = message->text,
                                 .hint = message->hint,
                                 .source_line = ""};
    if (diagnostic.line && as->sources.at[message->span.file].size) locate(as, message->span, &diagnostic);
    if (as->options->on_diagnostic) as->options->on_diagnostic(as->options->user, &diagnostic);
    if (!is_first || !as->error) return;
    bc_fail(as->error, KVM_ERROR_MODULE, "%s", diagnostic.message);
    bc_hint(as->error, "%s", diagnostic.hint);
    as->error->at.line = diagnostic.line;
    as->error->at.column = diagnostic.column;
    bc_copy_text(as->error->at.file, sizeof as->error->at.file, diagnostic.file);
}

void asm_deliver(asm_context *as) {
    const uint32_t *order = sorted_errors(as);
    for (uint32_t i = 0; i < as->error_count && i < ASM_MAX_ERRORS; i++) {
        uint32_t k = order[i];
        deliver(as, &as->messages.at[k], i == 0);
        while (++k < as->messages.count && as->messages.at[k].severity == KVM_SEVERITY_NOTE)
            deliver(as, &as->messages.at[k], false);
    }
    if (!asm_has_enough_errors(as)) return;
    const char *text = bc_sprintf(as->arena, "there are more errors; only %d are shown", ASM_MAX_ERRORS);
    deliver(as, &(asm_message){.severity = KVM_SEVERITY_NOTE, .text = text, .hint = ""}, false);
}

/* ---- "Did you mean" ---- */

static unsigned least(unsigned a, unsigned b) {
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours. A change of case is free. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    unsigned rows[3][MAX_GUESSED_LENGTH + 1] = {{0}};
    for (unsigned i = 0; i <= a_length; i++) {
        unsigned *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (unsigned k = 0; k <= b_length; k++) {
            row[k] = i + k;
            if (!i || !k) continue;
            row[k] = least(least(above[k], row[k - 1]) + 1,
                           above[k - 1] + ((a[i - 1] | 0x20) != (b[k - 1] | 0x20)));
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
                row[k] = least(row[k], two_above[k - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

asm_guess asm_start_guess(asm_context *as, const char *text, size_t length) {
    return (asm_guess){as, text, length, NULL, EDIT_COST * (length < 2 ? 1 : length < 6 ? 2 : 3)};
}

static bool may_compare(const asm_guess *guess) {
    return guess->as->comparisons < MAX_COMPARISONS && guess->length <= MAX_GUESSED_LENGTH;
}

void asm_consider(asm_guess *guess, const char *name) {
    if (!name || !*name || !guess->length || !may_compare(guess)) return;
    guess->as->comparisons++;
    size_t length = strnlen(name, MAX_GUESSED_LENGTH + 1);
    size_t gap = length > guess->length ? length - guess->length : guess->length - length;
    if (length > MAX_GUESSED_LENGTH || EDIT_COST * gap >= guess->distance) return;
    if (!gap && !memcmp(name, guess->text, length)) return;
    /* The first and last letters are seldom the wrong ones, so they break ties. */
    unsigned distance = EDIT_COST * edit_distance(guess->text, guess->length, name, length) +
                        (*name != *guess->text) + (name[length - 1] != guess->text[guess->length - 1]);
    if (distance >= guess->distance) return;
    guess->best = name;
    guess->distance = distance;
}

void asm_consider_symbols(asm_guess *guess, asm_symbol_kind kind) {
    BC_EACH (const asm_symbol, symbol, guess->as->symbols)
        if (symbol->kind == kind && (!symbol->is_library || kind == ASM_SYMBOL_FUNCTION))
            asm_consider(guess, symbol->name);
}

const char *asm_guess_hint(const asm_guess *guess, const char *otherwise) {
    return guess->best ? bc_sprintf(guess->as->arena, "did you mean '%s'?", guess->best) : otherwise;
}
