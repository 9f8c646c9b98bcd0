/* kvm: reads the command line, and hands it to a command. */
#include "tools/common/choices.h"
#include "tools/common/options.h"
#include "tools/common/process.h"
#include "tools/kvm/command.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const char program_name[] = "kvm";

enum {
    OUTPUT,
    ENTRY,
    GRAD,
    THREADS,
    BLOCKS,
    DEVICE,
    COMPARE,
    CHECK,
    TARGET,
    AFTER,
    DEFINE,
    INCLUDE_DIR,
    TIMEOUT,
    CPU_THREADS,
    MAX_MEMORY,
    TIME,
    TRACE,
    JSON,
    HELP,
    VERSION,
    OPTION_COUNT
};

static const option options[OPTION_COUNT] = {
    [OUTPUT] = {'o', "--output", "NAME=FILE", "save a result or written array, and do not print it"},
    [ENTRY] = {0, "--entry", "NAME", "what to run; default: main, else the only kernel"},
    [GRAD] = {0, "--grad", "NAME[,NAME...]", "add d_NAME, the first result's derivative by NAME"},
    [THREADS] = {0, "--threads", "X[,Y[,Z]]", "launch a kernel with exactly this many threads"},
    [BLOCKS] = {0, "--blocks", "X[,Y[,Z]]", "launch a kernel with this many whole blocks"},
    [DEVICE] = {0, "--device", "NAME", "see 'kvm devices'; default: $KVM_DEVICE, else auto"},
    [COMPARE] = {0, "--compare", NULL, "run on each device; show the first difference"},
    [CHECK] = {0, "--check", "[=races|nan]", "run on the CPU, and fail at a race or a stored NaN"},
    [TARGET] = {0, "--target", "cpu|ptx|spirv", "what emit writes, to standard output or -o FILE"},
    [AFTER] = {0, "--after", "PASS", "make emit list the code after a pass, or after all"},
    [DEFINE] = {'D', "--define", "NAME=VALUE", "override a const of a source"},
    [INCLUDE_DIR] = {'I', "--include-dir", "DIR", "look for a source's includes here too"},
    [TIMEOUT] = {0, "--timeout", "SECONDS", "stop the run after this long"},
    [CPU_THREADS] = {0, "--cpu-threads", "N", "run kernels on at most N threads of the CPU"},
    [MAX_MEMORY] = {0, "--max-memory", "SIZE", "the most that arrays may take, such as 512M"},
    [TIME] = {0, "--time", NULL, "report each kernel's time on standard error"},
    [TRACE] = {0, "--trace", "FILE", "write a timeline that Perfetto opens"},
    [JSON] = {0, "--json", NULL, "make --time and the listings machine-readable"},
    [HELP] = {'h', "--help", NULL, "show this text"},
    [VERSION] = {0, "--version", NULL, "show the version"},
};

#define BIT(option) (1U << (option))

typedef struct command {
    const char *name, *operands, *help;
    bool takes_program;
    unsigned options;
    exit_status (*perform)(request *asked);
} command;

static const command run_command = {.takes_program = true, .options = ~0U, .perform = command_run};

static const command commands[] = {
    {"info", "PROG", "list a program's entries and their parameters", true,
     BIT(ENTRY) | BIT(DEFINE) | BIT(INCLUDE_DIR) | BIT(JSON), command_info},
    {"devices", "", "list the devices, and why any is absent", false, BIT(JSON), command_devices},
    {"selftest", "[--device NAME]", "check that each device gives right answers", false, BIT(DEVICE),
     command_selftest},
    {"emit", "PROG --target T", "write what the compiler makes of a kernel", true,
     BIT(TARGET) | BIT(AFTER) | BIT(ENTRY) | BIT(OUTPUT) | BIT(DEFINE) | BIT(INCLUDE_DIR), command_emit},
    {"cache", "info|clear", "describe or empty the cache of translations", false, BIT(JSON), command_cache},
};

typedef struct command_line {
    request asked;
    const command *chosen;
    unsigned given;
} command_line;

static void print_help(void) {
    puts("usage: kvm PROG [NAME=VALUE ...] [-o NAME=FILE ...] [OPTION ...]\n"
         "       kvm COMMAND [OPTION ...]\n\n"
         "Verifies and runs PROG, a module (.kbc), a source (.kasm),\n"
         "or a compute shader in GLSL (.comp) or SPIR-V (.spv).\n\n"
         "commands:");
    for (const command *row = commands; row < commands + COUNT_OF(commands); row++)
        printf("  %s %-*s %s\n", row->name, 25 - (int)strlen(row->name), row->operands, row->help);
    puts("\nvalues:\n"
         "  n=10  a=2.5  on=true       a scalar, written as in the language\n"
         "  x=1,2,3  m='[[1,2],[3,4]]' a vector or an array\n"
         "  y=zeros:4x5                an array of zeros\n"
         "  x=x.npy  x=x.png  x=x.bin  an array from a file; x.bin:4x5 gives a shape\n\n"
         "options:");
    options_print(options, OPTION_COUNT);
    puts("\nexamples:\n"
         "  kvm walk.kbc steps=100\n"
         "  kvm prog.kbc --entry saxpy --threads 1000 a=2 x=x.npy y=zeros:1000 -o y=y.npy\n\n"
         "Exit status: 0 done, 1 failed while running, 2 bad usage or input,\n"
         "3 the device is absent or cannot run this, 130 interrupted.");
}

static exit_status bad_value(int found, const char *value, const char *wanted) {
    return FAIL(EXIT_BAD_INPUT, "%s takes %s, not '%s'", options[found].name, wanted, value);
}

static exit_status read_grid(int found, const char *value, request *asked) {
    uint64_t size[3] = {1, 1, 1};
    const char *next = value;
    for (size_t axis = 0; axis < COUNT_OF(size) && read_count(&next, &size[axis]); axis++) {
        if (size[axis] > UINT32_MAX)
            return FAIL(EXIT_BAD_INPUT, "%s %s: the limit is %u threads an axis", options[found].name, value,
                        UINT32_MAX);
        if (*next == '\0') {
            asked->has_grid = true;
            asked->grid = (kvm_grid){found == BLOCKS ? KVM_GRID_BLOCKS : KVM_GRID_THREADS, (uint32_t)size[0],
                                     (uint32_t)size[1], (uint32_t)size[2]};
            return EXIT_DONE;
        }
        if (*next++ != ',') break;
    }
    return bad_value(found, value, "one to three whole numbers, as in 1000 or 640,480");
}

/* Returns what follows the number, or NULL if there is no decimal number above 0. */
static const char *read_positive(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    bool decimal = (size_t)(end - text) <= strspn(text, "0123456789.eE+-");
    return decimal && isfinite(*number) && *number > 0 ? end : NULL;
}

static bool read_size(const char *text, uint64_t *size) {
    static const char units[] = "KMGT";
    double number;
    const char *rest = read_positive(text, &number);
    if (!rest) return false;
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        number = ldexp(number, 10 * (int)(unit - units + 1));
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    if (number < 1 || number >= 0x1p64 || (*rest && strcasecmp(rest, "B") != 0)) return false;
    *size = (uint64_t)number;
    return true;
}

static exit_status read_checks(const char *value, request *asked) {
    uint32_t named = !value                    ? KVM_CHECK_ALL
                     : !strcmp(value, "races") ? KVM_CHECK_RACES
                     : !strcmp(value, "nan")   ? KVM_CHECK_NAN
                                               : 0;
    asked->checks |= named;
    return named ? EXIT_DONE : bad_value(CHECK, value, "'races' or 'nan', or no value for both");
}

static exit_status take_option(request *asked, int found, char *value) {
    const char *rest = value;
    uint64_t count;
    switch (found) {
    case OUTPUT: return word_list_add(&asked->outputs, value);
    case GRAD: return word_list_add(&asked->gradients, value);
    case DEFINE: return word_list_add(&asked->code.defines, value);
    case INCLUDE_DIR: return word_list_add(&asked->code.include_dirs, value);
    case THREADS:
    case BLOCKS: return read_grid(found, value, asked);
    case CHECK: return read_checks(value, asked);
    case ENTRY: asked->entry = value; break;
    case DEVICE: asked->device = value; break;
    case TRACE: asked->trace_path = value; break;
    case TARGET: asked->target = value; break;
    case AFTER: asked->after = value; break;
    case COMPARE: asked->compare = true; break;
    case TIME: asked->time = true; break;
    case JSON: asked->json = true; break;
    case TIMEOUT:
        rest = read_positive(value, &asked->timeout_seconds);
        if (!rest || *rest) return bad_value(found, value, "a number of seconds above 0");
        break;
    case CPU_THREADS:
        if (!read_count(&rest, &count) || *rest || count == 0 || count > UINT32_MAX)
            return bad_value(found, value, "a whole number above 0");
        asked->cpu_threads = (uint32_t)count;
        break;
    case MAX_MEMORY:
        if (!read_size(value, &asked->max_memory))
            return bad_value(found, value, "a size such as 512M or 1.5G");
        break;
    default: break;
    }
    return EXIT_DONE;
}

static bool is_binding(const char *word) {
    size_t length = strcspn(word, "=/.");
    return length > 0 && word[length] == '=';
}

/* After "--", the first operand is the program whatever it looks like. */
static exit_status take_operand(command_line *line, char *word, bool options_ended) {
    request *asked = &line->asked;
    bool wants_program = !asked->code.path && line->chosen->takes_program;
    if (line->chosen == &run_command && wants_program && !options_ended && asked->arguments.count == 0) {
        for (const command *row = commands; row < commands + COUNT_OF(commands); row++) {
            if (strcmp(word, row->name) != 0) continue;
            line->chosen = row;
            return EXIT_DONE;
        }
    }
    if (wants_program && (options_ended || line->chosen != &run_command || !is_binding(word))) {
        asked->code.path = word;
        return EXIT_DONE;
    }
    if (line->chosen == &run_command) return word_list_add(&asked->arguments, word);
    if (line->chosen->perform == command_cache && !asked->action) {
        asked->action = word;
        return EXIT_DONE;
    }
    return FAIL(EXIT_BAD_INPUT, "'kvm %s' does not take '%s'", line->chosen->name, word);
}

static exit_status refuse_unknown_command(const char *word) {
    say_error("there is no command or file '%s'", word);
    choices known = {.word = word};
    for (size_t i = 0; i < COUNT_OF(commands); i++) choices_add(&known, commands[i].name, NULL);
    choices_explain(&known, "commands");
    return EXIT_BAD_INPUT;
}

static exit_status check_whole(const command_line *line) {
    const request *asked = &line->asked;
    const char *path = asked->code.path;
    if (line->chosen == &run_command && (asked->target || asked->after))
        return FAIL(EXIT_BAD_INPUT, "%s goes with 'kvm emit'", asked->target ? "--target" : "--after");
    for (int i = 0; i < OPTION_COUNT; i++)
        if (line->given & ~line->chosen->options & BIT(i))
            return FAIL(EXIT_BAD_INPUT, "'kvm %s' does not take %s", line->chosen->name, options[i].name);
    if (line->chosen->takes_program && !path) {
        say_error("no program is named");
        say_hint("give a .kbc or .kasm file; see 'kvm --help'");
        return EXIT_BAD_INPUT;
    }
    if (line->chosen != &run_command) return EXIT_DONE;
    if (path && isalpha((unsigned char)path[0]) && !strpbrk(path, "./") && access(path, F_OK) != 0)
        return refuse_unknown_command(path);
    if (line->given & BIT(THREADS) && line->given & BIT(BLOCKS))
        return FAIL(EXIT_BAD_INPUT, "give --threads or --blocks, not both");
    if (asked->json && !asked->time) return FAIL(EXIT_BAD_INPUT, "--json goes with --time, info or devices");
    return EXIT_DONE;
}

static exit_status obey(command_line *line, char **words) {
    option_reader reader = {.table = options, .count = OPTION_COUNT, .next = words};
    char *value = NULL;
    for (int found; (found = option_next(&reader, &value)) != OPTION_END;) {
        switch (found) {
        case OPTION_BAD: return EXIT_BAD_INPUT;
        case OPTION_OPERAND: TRY(take_operand(line, value, reader.options_ended)); break;
        case HELP: print_help(); return EXIT_DONE;
        case VERSION: printf("%s %s\n", program_name, kvm_version()); return EXIT_DONE;
        default: line->given |= BIT(found); TRY(take_option(&line->asked, found, value));
        }
    }
    TRY(check_whole(line));
    return line->chosen->perform(&line->asked);
}

int main(int argc, char **argv) {
    process_start();
    command_line line = {.chosen = &run_command};
    exit_status status = obey(&line, argv + (argc > 0));
    if (status == EXIT_DONE) status = finish_stream(stdout);
    program_release(&line.asked.code);
    free(line.asked.arguments.items);
    free(line.asked.outputs.items);
    free(line.asked.gradients.items);
    fflush(stdout);
    process_pass_on_interrupt((int)status);
    return (int)status;
}
