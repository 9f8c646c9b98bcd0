/* kasm: assembles source into a module, and disassembles one. */
#include "tools/common/files.h"
#include "tools/common/options.h"
#include "tools/common/process.h"
#include "tools/common/program.h"
#include "tools/kasm/depfile.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char program_name[] = "kasm";

enum { OUTPUT, DEFINE, INCLUDE_DIR, STRIP, DEPFILE, DISASSEMBLE, HELP, VERSION };

static const option options[] = {
    [OUTPUT] = {'o', "--output", "FILE", "where to write; default: PROG.kbc"},
    [DEFINE] = {'D', "--define", "NAME=VALUE", "override a const of the source"},
    [INCLUDE_DIR] = {'I', "--include-dir", "DIR", "look for includes here too"},
    [STRIP] = {0, "--strip", NULL, "leave out the line table"},
    [DEPFILE] = {0, "--depfile", "FILE", "write a Make rule that lists the sources"},
    [DISASSEMBLE] = {'d', "--disassemble", NULL, "print text that assembles to the same code"},
    [HELP] = {'h', "--help", NULL, "show this text"},
    [VERSION] = {0, "--version", NULL, "show the version"},
};

typedef struct job {
    program code;
    const char *output_path, *depfile_path;
    char *default_path;
    bool given[COUNT_OF(options)];
    output out, depfile;
    kvm_vm *vm;
} job;

static void print_help(void) {
    puts("usage: kasm PROG.kasm [-o PROG.kbc] [-D NAME=VALUE] [-I DIR] [OPTION ...]\n"
         "       kasm -d PROG.kbc [-o FILE]\n\n"
         "Assembles and verifies compute kernels into one portable module, which kvm runs.\n"
         "PROG may also be a compute shader in GLSL (.comp) or SPIR-V (.spv).\n\n"
         "options:");
    options_print(options, COUNT_OF(options));
    puts("\nA file named - is standard input or output.\n"
         "Exit status: 0 done, 1 the output could not be written, 2 bad usage or input.");
}

static exit_status read_command_line(job *work, char **words) {
    option_reader reader = {.table = options, .count = COUNT_OF(options), .next = words};
    char *value = NULL;
    for (int found; (found = option_next(&reader, &value)) != OPTION_END;) {
        if (found >= 0) work->given[found] = true;
        switch (found) {
        case OPTION_BAD: return EXIT_BAD_INPUT;
        case OPTION_OPERAND:
            if (work->code.path)
                return FAIL(EXIT_BAD_INPUT, "one file at a time: got '%s' and '%s'", work->code.path, value);
            work->code.path = value;
            break;
        case OUTPUT: work->output_path = value; break;
        case DEPFILE: work->depfile_path = value; break;
        case DEFINE: TRY(word_list_add(&work->code.defines, value)); break;
        case INCLUDE_DIR: TRY(word_list_add(&work->code.include_dirs, value)); break;
        case HELP:
        case VERSION: return EXIT_DONE;
        default: break;
        }
    }
    if (work->given[STRIP] && work->given[DISASSEMBLE])
        return FAIL(EXIT_BAD_INPUT, "--strip does not go with -d: text has no line table");
    if (work->code.path) return EXIT_DONE;
    say_error("no file to assemble");
    say_hint("usage: kasm PROG.kasm [-o PROG.kbc]; see 'kasm --help'");
    return EXIT_BAD_INPUT;
}

static exit_status choose_output_path(job *work) {
    const char *source = work->code.path;
    if (work->output_path) return EXIT_DONE;
    if (work->given[DISASSEMBLE] || strcmp(source, "-") == 0) {
        work->output_path = "-";
        return EXIT_DONE;
    }
    char *path;
    if (asprintf(&path, "%.*s.kbc", (int)(path_extension(source) - source), source) < 0)
        return OUT_OF_MEMORY();
    work->output_path = work->default_path = path;
    return EXIT_DONE;
}

static exit_status plan_output(job *work) {
    output *out = &work->out;
    TRY(choose_output_path(work));
    TRY(output_plan(out, work->output_path));
    bool binary = !work->given[DISASSEMBLE];
    if (output_replaces(out, work->code.path))
        return FAIL(EXIT_BAD_INPUT, "the output '%s' would overwrite the input", out->path);
    TRY(program_protect(&work->code, out, !binary));
    if (!binary || out->descriptor < 0 || !isatty(out->descriptor)) return EXIT_DONE;
    say_error("a module is binary, and the output is a terminal");
    say_hint("name a file with -o");
    return EXIT_BAD_INPUT;
}

static exit_status write_depfile(job *work) {
    output *depfile = &work->depfile;
    if (!strcmp(work->out.path, "-"))
        return FAIL(EXIT_BAD_INPUT, "--depfile needs an output file for its rule: name one with -o");
    TRY(output_plan(depfile, work->depfile_path));
    TRY(program_protect(&work->code, depfile, false));
    if (outputs_collide(depfile, &work->out))
        return FAIL(EXIT_BAD_INPUT, "the depfile '%s' would overwrite the output", depfile->path);
    TRY(output_open(depfile));
    TRY(depfile_write(depfile->file, work->out.path, &work->code));
    return output_close(depfile);
}

static exit_status translate(job *work) {
    kvm_error error;
    if (kvm_vm_create(NULL, &work->vm, &error) != KVM_OK) return fail_with(&error);
    TRY(program_load(&work->code, work->vm));
    TRY(plan_output(work));
    if (work->depfile_path) TRY(write_depfile(work));

    kvm_module_form form = work->given[DISASSEMBLE] ? KVM_FORM_TEXT
                           : work->given[STRIP]     ? KVM_FORM_STRIPPED
                                                    : KVM_FORM_BYTECODE;
    TRY(output_open(&work->out));
    kvm_status status = kvm_module_write(work->code.module, form, output_write, &work->out, &error);
    TRY(output_close(&work->out));
    if (status != KVM_OK) return fail_with(&error);
    if (work->depfile_path) TRY(output_commit(&work->depfile));
    return output_commit(&work->out);
}

static exit_status perform(job *work) {
    if (work->given[HELP])
        print_help();
    else if (work->given[VERSION])
        printf("%s %s\n", program_name, kvm_version());
    else
        return translate(work);
    return finish_stream(stdout);
}

int main(int argc, char **argv) {
    process_start();
    job work = {0};
    exit_status status = read_command_line(&work, argv + (argc > 0));
    if (status == EXIT_DONE) status = perform(&work);
    output_release(&work.out);
    output_release(&work.depfile);
    free(work.default_path);
    program_release(&work.code);
    kvm_vm_release(work.vm);
    return (int)status;
}
